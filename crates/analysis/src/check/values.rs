//! The elements that some bytes hold.

use hadal_machine::Format;

/// How many elements some bytes hold.
pub(super) fn element_count(format: Format, bytes: usize) -> usize {
    bytes * 8 / format.bits() as usize
}

/// The bits of an element. Two of 4 bits share a byte, the first in its low half.
fn code(format: Format, bytes: &[u8], position: usize) -> u64 {
    match format.bits() {
        4 => u64::from(bytes[position / 2] >> (position % 2 * 4) & 0xf),
        _ => {
            bytes[position * format.bytes()..][..format.bytes()].iter().rfold(0, |code, &it| code << 8 | u64::from(it))
        }
    }
}

pub(super) fn value(format: Format, bytes: &[u8], position: usize) -> f32 {
    format.decode(code(format, bytes, position))
}

/// An element as text, exact in its own type.
pub(super) fn element_text(format: Format, bytes: &[u8], position: usize) -> String {
    match format.is_integer() {
        true => format.integer(code(format, bytes, position)).to_string(),
        false => format!("{:?}", value(format, bytes, position)),
    }
}

/// The positions and values of the elements that are not finite.
pub(super) fn not_finite(format: Format, bytes: &[u8]) -> impl Iterator<Item = (usize, f32)> {
    // The top byte of each such element has its three highest exponent bits set.
    let tops = bytes.iter().skip(format.bytes() - 1).step_by(format.bytes());
    let may_have_any = !format.is_integer() && tops.fold(false, |any, top| any | (top & 0x70 == 0x70));
    let count = if may_have_any { element_count(format, bytes.len()) } else { 0 };
    (0..count).map(move |position| (position, value(format, bytes, position))).filter(|(_, value)| !value.is_finite())
}
