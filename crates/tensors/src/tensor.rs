//! A tensor's declaration, and a buffer that conforms to one.

use std::fmt;

use bytes::Bytes;
use hadal_numerics::Format;
use memmap2::MmapMut;

use crate::{Element, Error, MxType, Result};

/// What a program declares of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorSpec {
    /// The name by which it is bound.
    pub name: String,
    /// The type of its elements; for an MX tensor, the integers that hold them.
    pub format: Format,
    /// The type of an MX tensor.
    pub mx: Option<MxType>,
    /// Its axes, outermost first.
    pub shape: Vec<usize>,
}

impl TensorSpec {
    /// A declaration.
    pub fn new(name: impl Into<String>, format: Format, shape: impl Into<Vec<usize>>) -> Self {
        Self { name: name.into(), format, mx: None, shape: shape.into() }
    }

    /// A declaration whose type is called `dtype` in a NEFF, if Hadal knows that type.
    pub fn with_dtype(name: impl Into<String>, dtype: &str, shape: impl Into<Vec<usize>>) -> Option<Self> {
        let mx = MxType::from_name(dtype);
        let format = if dtype == "bool" { Some(Format::U8) } else { Format::from_name(dtype) };
        Some(Self { mx, ..Self::new(name, format.or(mx.map(MxType::storage))?, shape) })
    }

    /// The name of its type.
    pub fn dtype(&self) -> &'static str {
        self.mx.map_or(self.format.name(), MxType::name)
    }

    pub(crate) fn element(&self) -> Element {
        self.mx.map_or(Element::Chip(self.format), Element::Mx)
    }

    /// Its axes, of which the last counts each value of an `x4` element.
    pub(crate) fn shape_of_values(&self) -> Vec<usize> {
        match (self.element().values().1, self.shape.split_last()) {
            (1, _) => self.shape.clone(),
            (each, Some((last, outer))) => [outer, &[last.saturating_mul(each)]].concat(),
            (each, None) => vec![each],
        }
    }

    /// The number of elements, or `usize::MAX` if there are more.
    pub fn elements(&self) -> usize {
        elements(&self.shape)
    }

    /// The size of the elements together, or `usize::MAX` if it is larger.
    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.format.bytes())
    }
}

pub(crate) fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &axis| count.saturating_mul(axis))
}

/// The index along each axis of the element at `position` in C order.
pub(crate) fn coordinates(shape: &[usize], mut position: usize) -> Vec<usize> {
    let mut coordinates = shape.to_vec();
    for axis in coordinates.iter_mut().rev() {
        (*axis, position) = (position % *axis, position / *axis);
    }
    coordinates
}

/// Prints the type and the shape: `float32[128, 512]`.
impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape)
    }
}

/// The elements of a [`TensorSpec`], in C order and little-endian, at any alignment.
pub struct Tensor {
    spec: TensorSpec,
    storage: Storage,
}

enum Storage {
    Heap(Vec<u8>),
    Pages(MmapMut),
    /// Read-only: a file's mapping, or memory that is someone else's.
    Shared(Bytes),
}

/// From this size on, a buffer gets its own mapping, whose page faults huge pages make fewer.
const HUGE_PAGE: usize = 2 << 20;

impl Tensor {
    /// All zero. A large one takes memory only as it is written.
    pub fn zeros(spec: TensorSpec) -> Result<Self> {
        let storage = if spec.bytes() < HUGE_PAGE {
            Storage::Heap(vec![0; spec.bytes()])
        } else {
            let pages = MmapMut::map_anon(spec.bytes())
                .map_err(|_| Error::new(format_args!("there is not enough memory for `{}`, a {spec}", spec.name)))?;
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
            Storage::Pages(pages)
        };
        Ok(Self { spec, storage })
    }

    /// Takes the elements' bytes without copying them: a `Vec<u8>`, or any owner through [`Bytes::from_owner`].
    pub fn from_bytes(spec: TensorSpec, bytes: impl Into<Bytes>) -> Result<Self> {
        let bytes = bytes.into();
        if bytes.len() != spec.bytes() {
            let (name, wanted, given) = (&spec.name, spec.bytes(), bytes.len());
            return Err(Error::new(format_args!("`{name}` is a {spec} of {wanted} bytes, but {given} were given")));
        }
        Ok(Self { spec, storage: Storage::Shared(bytes) })
    }

    /// Its name, type and shape.
    pub fn spec(&self) -> &TensorSpec {
        &self.spec
    }

    /// The elements.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(bytes) => bytes,
            Storage::Pages(pages) => pages,
            Storage::Shared(bytes) => bytes,
        }
    }

    /// The elements, to write. Mapped or shared ones are copied first, so their source never changes.
    pub fn as_bytes_mut(&mut self) -> Result<&mut [u8]> {
        match self.storage {
            Storage::Heap(ref mut bytes) => Ok(bytes),
            Storage::Pages(ref mut pages) => Ok(pages),
            Storage::Shared(ref bytes) => {
                let mut copy = Self::zeros(self.spec.clone())?;
                copy.as_bytes_mut()?.copy_from_slice(bytes);
                *self = copy;
                self.as_bytes_mut()
            }
        }
    }

    /// The elements as a handle that is cheap to clone. Nothing is copied.
    pub fn into_bytes(self) -> Bytes {
        match self.storage {
            Storage::Heap(bytes) => bytes.into(),
            Storage::Pages(pages) => Bytes::from_owner(pages),
            Storage::Shared(bytes) => bytes,
        }
    }

    /// A second tensor with the same elements. Nothing is copied until one of the two is written.
    pub fn share(&mut self) -> Self {
        let storage = std::mem::replace(&mut self.storage, Storage::Heap(Vec::new()));
        let bytes = Self { spec: self.spec.clone(), storage }.into_bytes();
        self.storage = Storage::Shared(bytes.clone());
        Self { spec: self.spec.clone(), storage: Storage::Shared(bytes) }
    }

    /// The same bytes under another declaration of the same size, as for an output that aliases an input.
    pub fn reinterpret(self, spec: TensorSpec) -> Result<Self> {
        if spec.bytes() == self.spec.bytes() {
            return Ok(Self { spec, storage: self.storage });
        }
        Self::from_bytes(spec, self.into_bytes())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.spec.name, self.spec)
    }
}
