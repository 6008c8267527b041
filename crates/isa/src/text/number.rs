//! Numbers. A decimal is a value of the field's type; a hexadecimal number is its bits.

use std::fmt::{self, Formatter};
use std::ops::RangeInclusive;

use super::cursor::{Cursor, Parsed};
use crate::field::{Bytes, Number};
use crate::{AluOp, Dtype};

/// A number format, once the fields that it depends on are known.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Hex,
    Unsigned,
    Signed,
    /// An integer type of this many bits, which may be narrower than its slot.
    Integer {
        bits: u32,
        signed: bool,
    },
    Float {
        exponent: u32,
        fraction: u32,
    },
}

const FP32: Format = Format::Float { exponent: 8, fraction: 23 };

impl Number {
    pub(super) fn format(self, bytes: &Bytes, slot_bits: u32) -> Format {
        match self {
            Self::Hex => Format::Hex,
            Self::Unsigned => Format::Unsigned,
            Self::Signed => Format::Signed,
            Self::Float => FP32,
            Self::OfOperation(field) => match AluOp(field.get(bytes) as u8) {
                op if op.is_bitwise() || op.is_integer() => Format::Integer { bits: slot_bits, signed: true },
                _ => FP32,
            },
            Self::OfType(field) => match Dtype(field.get(bytes) as u8) {
                Dtype::FP32 | Dtype::FP32R => FP32,
                Dtype::BF16 => Format::Float { exponent: 8, fraction: 7 },
                Dtype::FP16 => Format::Float { exponent: 5, fraction: 10 },
                Dtype::E5M2 => Format::Float { exponent: 5, fraction: 2 },
                Dtype::E4M3 => Format::Float { exponent: 4, fraction: 3 },
                Dtype::E3M4 => Format::Float { exponent: 3, fraction: 4 },
                dtype => match dtype.bits() {
                    Some(bits) if dtype.is_integer() => {
                        Format::Integer { bits: bits.min(slot_bits), signed: dtype.is_signed() }
                    }
                    _ => Format::Hex,
                },
            },
        }
    }
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

pub(super) fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// Prints an integer, in hexadecimal where it is large and round, as addresses and strides are.
pub(super) fn print_integer(f: &mut Formatter, value: i128) -> fmt::Result {
    let (sign, size) = (if value < 0 { "-" } else { "" }, value.unsigned_abs());
    if size >= 0x10000 && size % 0x100 == 0 { write!(f, "{sign}{size:#x}") } else { write!(f, "{value}") }
}

impl Format {
    pub fn print(self, f: &mut Formatter, value: u64, slot_bits: u32) -> fmt::Result {
        match self {
            Self::Unsigned => print_integer(f, value.into()),
            Self::Signed => print_integer(f, sign_extend(value, slot_bits).into()),
            Self::Integer { bits, signed } if value <= ones(bits) => {
                print_integer(f, if signed { sign_extend(value, bits).into() } else { value.into() })
            }
            Self::Float { exponent, fraction } if let Some(float) = widen(value, exponent, fraction) => {
                write!(f, "{float:?}")
            }
            _ => write!(f, "{value:#x}"),
        }
    }

    pub fn parse(self, cursor: &mut Cursor, slot_bits: u32) -> Parsed<u64> {
        let whole = i128::from(ones(slot_bits));
        let is_hex = cursor.peek_word().get(..2).is_some_and(|prefix| prefix.eq_ignore_ascii_case("0x"));
        let (range, bits) = match self {
            Self::Signed => (-(whole + 1) / 2..=whole / 2, slot_bits),
            Self::Integer { bits, .. } if !is_hex => (-(1 << (bits - 1))..=ones(bits).into(), bits),
            Self::Float { exponent, fraction } if !is_hex => return float(cursor, exponent, fraction),
            _ => (0..=whole, slot_bits),
        };
        Ok(integer(cursor, range)? as u64 & ones(bits))
    }
}

/// Reads an integer: decimal, `0x` or `0b`, with `_` allowed among the digits.
pub(super) fn integer(cursor: &mut Cursor, range: RangeInclusive<i128>) -> Parsed<i128> {
    let start = *cursor;
    let sign = if cursor.eat("-") { -1 } else { 1 };
    let radix = if cursor.eat("0x") {
        16
    } else if cursor.eat("0b") {
        2
    } else {
        10
    };
    let mut digits = cursor.word().chars().filter(|&character| character != '_').peekable();
    let size = digits.peek().copied().and_then(|_| {
        digits.try_fold(0i128, |size, digit| {
            Some(size.saturating_mul(radix.into()).saturating_add(digit.to_digit(radix)?.into()))
        })
    });
    match size {
        Some(size) if range.contains(&(sign * size)) => Ok(sign * size),
        Some(_) => start.error(format_args!("this number must be from {} to {}", range.start(), range.end())),
        None => start.expected("an integer"),
    }
}

pub(super) fn unsigned(cursor: &mut Cursor, most: impl Into<i128>) -> Parsed<u64> {
    Ok(integer(cursor, 0..=most.into())? as u64)
}

/// The value of a float's bits, unless a decimal would hide what they are: a NaN, a code whose meaning depends on
/// the variant of fp8, or an fp32 subnormal, which is more likely an integer.
fn widen(bits: u64, exponent_bits: u32, fraction_bits: u32) -> Option<f32> {
    let (sign, fraction) = (bits >> (exponent_bits + fraction_bits), bits & ones(fraction_bits));
    let exponent = bits >> fraction_bits & ones(exponent_bits);
    let unit = |exponent: u64| 2f64.powi(exponent as i32 - ones(exponent_bits - 1) as i32 - fraction_bits as i32);
    let size = match exponent {
        _ if sign > 1 => return None,
        0 if fraction != 0 && exponent_bits == 8 => return None,
        0 => fraction as f64 * unit(1),
        _ if exponent < ones(exponent_bits) => (fraction | 1 << fraction_bits) as f64 * unit(exponent),
        _ if fraction == 0 && exponent_bits > 4 => f64::INFINITY,
        _ => return None,
    };
    Some(if sign == 0 { size as f32 } else { -size as f32 })
}

/// Reads a decimal, `inf` or `nan`, and rounds it to nearest even.
fn float(cursor: &mut Cursor, exponent_bits: u32, fraction_bits: u32) -> Parsed<u64> {
    let start = *cursor;
    let text = cursor.take_while(|character| character.is_ascii_alphanumeric() || "._+-".contains(character));
    let digits = text.replace('_', "");
    // Reading straight to fp32 avoids rounding twice.
    let value = if fraction_bits == 23 { digits.parse::<f32>().map(f64::from) } else { digits.parse() };
    let Ok(value) = value else { return start.expected("a number") };
    let (sign, infinity) = (u64::from(value.is_sign_negative()), ones(exponent_bits) << fraction_bits);
    let size = if text.contains(|character: char| character.is_ascii_digit()) {
        let lowest = 1 - ones(exponent_bits - 1) as i32;
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(lowest, 128);
        let units = (value.abs() / 2f64.powi(exponent - fraction_bits as i32)).round_ties_even() as u64;
        let size = units.saturating_add(((exponent - lowest) as u64) << fraction_bits);
        if size >= infinity {
            return start.error("this number is too large for its type; write `inf`, or its bits in hexadecimal");
        }
        size
    } else {
        infinity | u64::from(value.is_nan()) << (fraction_bits - 1)
    };
    Ok(sign << (exponent_bits + fraction_bits) | size)
}

/// Whether a number comes next, counting `inf` and `nan`.
pub(super) fn at_literal(cursor: &Cursor) -> bool {
    cursor.at_number() || is_float_name(cursor.peek_word())
}

pub(super) fn is_float_name(word: &str) -> bool {
    ["inf", "nan"].iter().any(|name| name.eq_ignore_ascii_case(word))
}
