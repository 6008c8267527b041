//! A DMA descriptor as JSON spells it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use smallvec::{SmallVec, smallvec};

use crate::engine::Names;
use crate::error::{Result, ensure, error};
use crate::{Descriptor, DmaOp, DmaType, Pattern};

/// A string that is borrowed from the file unless it has escapes.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Deserialize)]
pub(crate) struct Entry<'a> {
    #[serde(borrow)]
    from: Option<Text<'a>>,
    from_dtype: Option<Text<'a>>,
    from_off: Option<u64>,
    from_sizes: Option<Dimensions>,
    from_steps: Option<Dimensions>,
    op: Option<Text<'a>>,
    to: Option<Text<'a>>,
    to_dtype: Option<Text<'a>>,
    to_off: Option<u64>,
    to_sizes: Option<Dimensions>,
    to_steps: Option<Dimensions>,
    from_arr: Option<Vec<Entry<'a>>>,
    scale: Option<f64>,
    scale_dtype: Option<Text<'a>>,
    constant: Option<f64>,
    constant_dtype: Option<Text<'a>>,
    transpose_op: Option<Text<'a>>,
    transpose_shape: Option<[u32; 4]>,
    transpose_element_size: Option<u8>,
}

/// The first four entries of a list, and how many it has.
#[derive(Default)]
struct Dimensions {
    values: [i64; 4],
    count: usize,
}

impl<'de> Deserialize<'de> for Dimensions {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Dimensions {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of integers")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(value) = list.next_element()? {
            if let Some(slot) = self.values.get_mut(self.count) {
                *slot = value;
            }
            self.count += 1;
        }
        Ok(self)
    }
}

/// The five keys of one side.
type Side<'a> =
    (&'a Option<Text<'a>>, &'a Option<Text<'a>>, Option<u64>, &'a Option<Dimensions>, &'a Option<Dimensions>);

struct Resolver<'a, 'b> {
    names: &'a mut Names<'b>,
    /// What was met that is not understood.
    unknown: Option<String>,
}

impl Entry<'_> {
    pub fn resolve(&self, names: &mut Names) -> Result<Descriptor> {
        let mut resolver = Resolver { names, unknown: None };
        let to = resolver.pattern("to", (&self.to, &self.to_dtype, self.to_off, &self.to_sizes, &self.to_steps))?;
        let from: SmallVec<[_; 1]> = match &self.from_arr {
            Some(sources) => sources.iter().map(|source| resolver.source(source, self.scale)).collect::<Result<_>>()?,
            None => smallvec![resolver.source(self, None)?],
        };
        let op = resolver.unknown.map_or_else(|| self.op(), |unknown| Ok(DmaOp::Unknown(unknown.into())))?;
        Descriptor::new(op, &from, to)
    }

    fn op(&self) -> Result<DmaOp> {
        let constant = self.constant.filter(|_| self.constant_dtype.is_some());
        let name = self.op.as_ref().map(|op| &*op.0);
        Ok(match (name, self.transpose_op.as_ref().map(|order| &*order.0)) {
            (None | Some("copy"), None) => DmaOp::Copy,
            (Some("cast"), None) => DmaOp::Cast,
            (Some("add"), None) => DmaOp::Add,
            (Some("fma"), None) => DmaOp::Fma,
            (Some("min"), None) => DmaOp::Min(constant),
            (Some("max"), None) => DmaOp::Max(constant),
            (Some("transpose"), None | Some("WZXY")) | (None | Some("copy"), Some("WZXY")) => {
                let (shape, element_size) = (self.transpose_shape.zip(self.transpose_element_size))
                    .ok_or_else(|| error!("a transpose needs transpose_shape and transpose_element_size"))?;
                DmaOp::Transpose { shape, element_size }
            }
            (Some(name), None) => DmaOp::Unknown(format!("the operation {name:?}").into()),
            (name, Some(order)) => {
                DmaOp::Unknown(format!("{:?} with the transpose {order:?}", name.unwrap_or("copy")).into())
            }
        })
    }
}

impl Resolver<'_, '_> {
    fn source(&mut self, entry: &Entry, shared_scale: Option<f64>) -> Result<Pattern> {
        let Entry { from, from_dtype, from_off, from_sizes, from_steps, scale, scale_dtype, .. } = entry;
        if let Some(Text(dtype)) = scale_dtype.as_ref().filter(|dtype| dtype.0 != "float32") {
            self.unknown = Some(format!("a scale of type {dtype:?}"));
        }
        let pattern = self.pattern("from", (from, from_dtype, *from_off, from_sizes, from_steps))?;
        Ok(Pattern { scale: scale.or(shared_scale).unwrap_or(1.0) as f32, ..pattern })
    }

    fn pattern(&mut self, side: &str, (name, dtype, offset, sizes, steps): Side) -> Result<Pattern> {
        let (Some(name), Some(sizes), Some(steps)) = (name, sizes, steps) else {
            return Err(error!("a descriptor lacks {side}, {side}_sizes or {side}_steps"));
        };
        ensure!(
            sizes.count == steps.count && sizes.count > 0,
            "{side}_sizes and {side}_steps are empty or differ in length"
        );
        if sizes.count > 4 {
            self.unknown = Some(format!("a pattern of {} dimensions", sizes.count));
        }
        let dtype = dtype.as_ref().map_or(DmaType::U8, |Text(name)| {
            DmaType::from_name(name).unwrap_or_else(|| {
                self.unknown = Some(format!("the type {name:?}"));
                DmaType::U8
            })
        });
        let (variable, rank) = (self.names.variable(&name.0)?, sizes.count.min(4));
        ensure!(sizes.values.iter().all(|&size| size >= 0), "{side}_sizes has a negative entry");
        let dimensions: [_; 4] = std::array::from_fn(|axis| (sizes.values[axis] as u64, steps.values[axis]));
        Pattern::new(variable, offset.unwrap_or(0), dtype, &dimensions[..rank]).map_err(|error| error.within(side))
    }
}
