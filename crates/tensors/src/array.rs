//! From a caller's array to the tensor that a program declares.

use bytes::Bytes;
use hadal_numerics::Format;

use crate::tensor::coordinates;
use crate::{Element, Layout, MxType, Result, Tensor, TensorSpec, fortran, mx, threads};

/// Elements that one thread converts at a time.
const CHUNK: usize = 1 << 16;

impl Layout {
    /// The bytes of an array that can stand for `spec`, little-endian and in C order, and the type to read them as.
    pub(crate) fn arrange(&self, spec: &TensorSpec, bytes: Bytes) -> Result<(Element, Bytes)> {
        let (element, width) = (self.check(spec)?, self.element.bytes());
        if bytes.len() != self.bytes() {
            return Err(self.refusal(spec, format_args!("it has {} bytes, not {}", bytes.len(), self.bytes())));
        }
        let reordered = self.fortran_order && self.shape.iter().filter(|&&axis| axis != 1).count() > 1;
        if !(reordered || self.big_endian && width > 1) {
            return Ok((element, bytes));
        }
        let mut plain = Tensor::zeros(TensorSpec::new(&spec.name, Format::U8, [bytes.len()]))?;
        let copy = plain.as_bytes_mut()?;
        if reordered {
            fortran::to_c_order(&self.shape, width, &bytes, copy);
        } else {
            copy.copy_from_slice(&bytes);
        }
        if self.big_endian {
            copy.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok((element, plain.into_bytes()))
    }

    /// Refuses bytes of no named format that show themselves not to be of the declared one.
    pub(crate) fn check_codes(&self, spec: &TensorSpec, read_as: Element, bytes: &[u8]) -> Result<()> {
        let (position, why) = match (self.element, read_as) {
            (Element::Raw(1) | Element::Unnamed, Element::Chip(Format::E4m3)) => (
                bytes.iter().position(|code| (0x78..0x7f).contains(&(code & 0x7f))),
                "as float8_e4m3fn is beyond 240, which float8_e4m3 cannot hold; if you mean an infinity or a NaN, \
                 save the array as float32",
            ),
            (Element::Raw(1) | Element::Unnamed, Element::Chip(Format::E2m1)) => {
                (bytes.iter().position(|&code| code > 0xf), "is not the code of a 4-bit float")
            }
            _ => return Ok(()),
        };
        let Some(position) = position else { return Ok(()) };
        let (place, code) = (coordinates(&self.shape, position), bytes[position]);
        Err(self.refusal(spec, format_args!("its element {place:?} is the byte {code:#04x}, which {why}")))
    }
}

impl Tensor {
    /// The tensor that an array stands for. Bytes that already fit the declaration are kept, not copied.
    ///
    /// Floats round to nearest even, and one that would overflow is refused. An integer type takes only values that it
    /// holds exactly, or 64-bit integers as pairs of words where it declares twice as many. The shapes may differ by
    /// axes of length 1 and by merged axes.
    pub fn from_array(spec: TensorSpec, layout: &Layout, bytes: impl Into<Bytes>) -> Result<Self> {
        let (element, bytes) = layout.arrange(&spec, bytes.into())?;
        layout.check_codes(&spec, element, &bytes)?;
        if element == spec.element() {
            return Self::from_bytes(spec, bytes);
        }
        let ((from, each), (to, _), bytes) = (element.values(), spec.element().values(), element.unpack(&bytes));
        let size = bytes.len() / from.bytes() * to.bytes();
        let mut values = Self::zeros(TensorSpec::new(&spec.name, Format::U8, [size]))?;
        let Some(misfit) = convert(from, &bytes, to, values.as_bytes_mut()?) else { return values.pack(spec) };
        let (place, value) = (coordinates(&layout.shape, misfit / each), from.value(&bytes, misfit));
        Err(layout.refusal(&spec, format_args!("its element {place:?} is {value}, which {to} cannot hold")))
    }

    /// The tensor of `spec` whose values this one holds, each in whole bytes.
    pub(crate) fn pack(self, spec: TensorSpec) -> Result<Self> {
        match spec.mx {
            Some(MxType::E2m1X4) => Self::from_bytes(spec, mx::join_nibbles(self.as_bytes())),
            _ => self.reinterpret(spec),
        }
    }
}

/// Returns the position of the first value that the new type cannot hold.
fn convert(old: Element, from: &[u8], new: Element, to: &mut [u8]) -> Option<usize> {
    let chunks = from.chunks(CHUNK * old.bytes()).zip(to.chunks_mut(CHUNK * new.bytes()));
    let misfits = threads::map(chunks, |chunk, (from, to)| {
        for (index, to) in to.chunks_exact_mut(new.bytes()).enumerate() {
            let Some(code) = old.value(from, index).encode(new) else { return Some(chunk * CHUNK + index) };
            to.iter_mut().zip(code.to_le_bytes()).for_each(|(byte, part)| *byte = part);
        }
        None
    });
    misfits.into_iter().flatten().next()
}
