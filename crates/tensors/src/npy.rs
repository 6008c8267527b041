//! The header of NumPy's format. The crates for it refuse `f1`, which is how NumPy saves e5m2.

use std::io::{self, Read, Write};

use crate::error::error;
use crate::{Element, Layout, MxType, Result, Tensor};

const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// NumPy's own limit on the length of a header.
const HEADER_BYTES: usize = 10_000;
/// The data starts on a multiple of this.
const ALIGNMENT: usize = 64;

/// Reads up to the data, and returns its layout and its offset.
pub(crate) fn read_header(reader: &mut impl Read) -> Result<(Layout, usize)> {
    let mut take = |count: usize| {
        let mut bytes = vec![0; count];
        reader.read_exact(&mut bytes).map(|()| bytes).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => error!("the file is empty or cut short: it ends within the .npy header"),
            _ => error!("{cause}"),
        })
    };
    let start = take(8)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some(version) => return Err(error!("version {} of the .npy format is not known", version[0])),
        None if start == b"version " => return Err(error!("this is a Git LFS pointer; run `git lfs pull`")),
        None if start.starts_with(b"PK") => return Err(error!("this is a zip archive; if an .npz, name it so")),
        None => return Err(error!("this is not a .npy file")),
    };
    let length = take(length_bytes)?.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    if length > HEADER_BYTES {
        return Err(error!("a .npy header of {length} bytes is over the limit of {HEADER_BYTES}"));
    }
    Ok((parse(&String::from_utf8_lossy(&take(length)?))?, start.len() + length_bytes + length))
}

/// Interprets `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
fn parse(dictionary: &str) -> Result<Layout> {
    let text = dictionary.replace('"', "'").replace(char::is_whitespace, "");
    let value = |key: &str| text.split_once(&format!("'{key}':")).map_or("", |(_, rest)| rest);
    let between = |key, open, close| Some(value(key).strip_prefix(open)?.split_once(close)?.0);
    let malformed = |key| error!("the .npy header has no valid `{key}`");
    // An `x4` array is one of records with a single field, which is named after the type.
    let field = between("descr", '[', ']').map(|fields| Vec::from_iter(fields.split('\'')));
    let (mx, dtype) = match field.as_deref() {
        None => (None, between("descr", '\'', '\'').ok_or_else(|| malformed("descr"))?),
        Some(&["(", name, ",", dtype, ")"]) if MxType::from_name(name).is_some() => (MxType::from_name(name), dtype),
        Some(_) => return Err(error!("the array holds records, not numbers")),
    };
    let axes = between("shape", '(', ')').ok_or_else(|| malformed("shape"))?.split_terminator(',');
    // Python 2 wrote an L after each length.
    let shape: Result<Vec<usize>, _> = axes.map(|axis| axis.trim_end_matches('L').parse()).collect();
    let fortran_order = match value("fortran_order") {
        order if order.starts_with("True") => true,
        order if order.starts_with("False") => false,
        _ => return Err(malformed("fortran_order")),
    };
    let layout = Layout::numpy(dtype, shape.map_err(|_| malformed("shape"))?)?;
    let element = mx.map(Element::Mx).filter(|mx| mx.bytes() == layout.element.bytes()).unwrap_or(layout.element);
    Ok(Layout { element, fortran_order, ..layout })
}

pub(crate) fn write(tensor: &Tensor, writer: &mut impl Write) -> io::Result<()> {
    let element = tensor.spec().element();
    let order = if element.bytes() == 1 || element.numpy().starts_with('V') { '|' } else { '<' };
    let shape = String::from_iter(tensor.spec().shape.iter().map(|axis| format!("{axis}, ")));
    let dictionary = format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({shape}), }}", element.numpy());
    let before = MAGIC.len() + 4;
    let padded = (before + dictionary.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
    let length = u16::try_from(padded + 1).map_err(io::Error::other)?.to_le_bytes();
    writer.write_all(&[MAGIC, &[1, 0][..], &length, format!("{dictionary:padded$}\n").as_bytes()].concat())?;
    writer.write_all(tensor.as_bytes())
}
