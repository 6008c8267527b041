//! The numbers that expressions compute with, and their operators.

use std::fmt;

use hadal_numerics::{Format, Overflow};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
    /// Written in hexadecimal or binary: an integer in arithmetic, but the very bits of an element.
    Bits(u64),
    /// An element of a tensor, which keeps its bits where the type stays the same.
    Element(Format, u64),
}

/// What is wrong with a computation.
pub type Computed = Result<Number, &'static str>;

const OVERFLOW: &str = "the integer is too large";

const SHORT_NAMES: [(&str, Format); 21] = {
    use Format::*;
    [
        ("u8", U8),
        ("i8", I8),
        ("u16", U16),
        ("i16", I16),
        ("u32", U32),
        ("i32", I32),
        ("u64", U64),
        ("i64", I64),
        ("bf16", Bf16),
        ("f16", F16),
        ("f32", F32),
        ("tf32", Tf32),
        ("e3m4", E3m4),
        ("e4m3", E4m3),
        ("e4m3fn", E4m3Fn),
        ("e5m2", E5m2),
        ("e2m1", E2m1),
        ("fp16", F16),
        ("fp32", F32),
        ("fp32r", Tf32),
        ("f32r", Tf32),
    ]
};

pub const TYPE_NAMES: &str = "the types are f32 tf32 bf16 f16 e4m3 e4m3fn e5m2 e3m4 e2m1, u8 to u64 and i8 to i64";

/// The type with this short or NumPy name, given in lower case.
pub fn format_named(name: &str) -> Option<Format> {
    SHORT_NAMES.iter().find(|(short, _)| *short == name).map(|&(_, format)| format).or_else(|| Format::from_name(name))
}

pub fn short_name(format: Format) -> &'static str {
    SHORT_NAMES.iter().find(|(_, known)| *known == format).map_or(format.name(), |(short, _)| short)
}

impl Number {
    /// The number as an integer, if its type is an integer type.
    fn exact(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Bits(bits) => Some(bits.into()),
            Self::Element(format, code) if format.is_integer() => Some(format.integer(code)),
            _ => None,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Float(float) => float,
            Self::Element(format, code) if !format.is_integer() => format.decode(code).into(),
            _ => self.exact().unwrap_or_default() as f64,
        }
    }

    pub fn integer(self) -> Result<i128, &'static str> {
        let whole = || Some(self.float()).filter(|float| float.fract() == 0.0 && float.abs() < 1e38);
        self.exact().or_else(|| Some(whole()? as i128)).ok_or("expected a whole number")
    }

    /// The plain value, without any claim to be bits.
    pub fn value(self) -> Self {
        self.exact().map_or_else(|| Self::Float(self.float()), Self::Integer)
    }

    /// The code of an element with this value. Floats round to nearest even; integers must fit.
    pub fn code(self, format: Format) -> Result<u64, String> {
        let mask = u64::MAX >> (64 - format.bits());
        let code = match self {
            Self::Bits(bits) => Some(bits).filter(|&bits| bits <= mask),
            Self::Element(same, code) if same == format => Some(code),
            _ if format.is_integer() => {
                self.integer().ok().filter(|&n| format.integer(n as u64) == n).map(|n| n as u64 & mask)
            }
            _ => Some(format.encode(self.float(), Overflow::Infinity)),
        };
        code.ok_or_else(|| format!("{self} is not a value of type {}", short_name(format)))
    }

    /// Whether an element with this code has lost the value altogether, and is not just rounded.
    pub fn overflows(self, format: Format, code: u64) -> bool {
        /// The format has no infinity, so it gives 6 for what would round to 8 or more.
        const E2M1_OVERFLOW: f64 = 7.0;
        let (value, kept) = (self.float(), format.decode(code));
        let is_same_kind = (kept.is_nan(), kept.is_infinite()) == (value.is_nan(), value.is_infinite());
        let is_past_e2m1 = format == Format::E2m1 && value.abs() >= E2M1_OVERFLOW;
        !format.is_integer() && !matches!(self, Self::Bits(_)) && (!is_same_kind || is_past_e2m1)
    }

    pub fn negated(self) -> Computed {
        match self.exact() {
            Some(integer) => integer.checked_neg().map(Self::Integer).ok_or(OVERFLOW),
            None => Ok(Self::Float(-self.float())),
        }
    }

    fn compare(self, other: Self) -> Option<std::cmp::Ordering> {
        self.exact()
            .zip(other.exact())
            .map_or_else(|| self.float().partial_cmp(&other.float()), |(a, b)| Some(a.cmp(&b)))
    }

    /// Integers stay integers; anything else is computed in float64.
    fn arithmetic(self, other: Self, exact: fn(i128, i128) -> Option<i128>, float: fn(f64, f64) -> f64) -> Computed {
        match self.exact().zip(other.exact()) {
            Some((a, b)) => exact(a, b).map(Self::Integer).ok_or(OVERFLOW),
            None => Ok(Self::Float(float(self.float(), other.float()))),
        }
    }

    fn bitwise(self, other: Self, operation: fn(i128, i128) -> Option<i128>) -> Computed {
        operation(self.integer()?, other.integer()?).map(Self::Integer).ok_or("the shift is out of range")
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, self.exact()) {
            (Self::Bits(bits), _) => write!(f, "{bits:#x}"),
            (_, Some(integer)) => write!(f, "{integer}"),
            (Self::Element(..), None) => write!(f, "{:?}", self.float() as f32),
            (_, None) => write!(f, "{:?}", self.float()),
        }
    }
}

pub type Operator = fn(Number, Number) -> Computed;

pub const ADD: Operator = |a, b| a.arithmetic(b, i128::checked_add, |a, b| a + b);
pub const SUBTRACT: Operator = |a, b| a.arithmetic(b, i128::checked_sub, |a, b| a - b);
pub const MULTIPLY: Operator = |a, b| a.arithmetic(b, i128::checked_mul, |a, b| a * b);
pub const MIN: Operator = |a, b| a.arithmetic(b, |a, b| Some(a.min(b)), f64::min);
pub const MAX: Operator = |a, b| a.arithmetic(b, |a, b| Some(a.max(b)), f64::max);

const FLOOR_DIVIDE: Operator = |a, b| {
    if b.float() == 0.0 {
        return Err("division by zero");
    }
    let floor = |a: i128, b| Some(a.checked_div(b)? - i128::from(a % b != 0 && (a < 0) != (b < 0)));
    a.arithmetic(b, floor, |a, b| (a / b).floor())
};

const POWER: Operator = |a, b| {
    let exact = a.exact().zip(b.exact()).and_then(|(a, b)| a.checked_pow(b.try_into().ok()?));
    Ok(exact.map_or_else(|| Number::Float(a.float().powf(b.float())), Number::Integer))
};

fn truth(holds: bool) -> Computed {
    Ok(Number::Integer(holds.into()))
}

pub const COMPARISON_PRECEDENCE: u8 = 1;
pub const POWER_PRECEDENCE: u8 = 8;

/// Python's operators and precedences. A sign comes before any sign that it starts with.
pub const OPERATORS: [(&str, u8, Operator); 18] = [
    ("**", POWER_PRECEDENCE, POWER),
    ("*", 7, MULTIPLY),
    ("//", 7, FLOOR_DIVIDE),
    ("/", 7, |a, b| Ok(Number::Float(a.float() / b.float()))),
    ("%", 7, |a, b| SUBTRACT(a, MULTIPLY(FLOOR_DIVIDE(a, b)?, b)?)),
    ("+", 6, ADD),
    ("-", 6, SUBTRACT),
    ("<<", 5, |a, b| a.bitwise(b, |a, b| a.checked_mul(2i128.checked_pow(b.try_into().ok()?)?))),
    (">>", 5, |a, b| a.bitwise(b, |a, b| a.checked_shr(b.try_into().ok()?))),
    ("&", 4, |a, b| a.bitwise(b, |a, b| Some(a & b))),
    ("^", 3, |a, b| a.bitwise(b, |a, b| Some(a ^ b))),
    ("|", 2, |a, b| a.bitwise(b, |a, b| Some(a | b))),
    ("==", COMPARISON_PRECEDENCE, |a, b| truth(a.compare(b).is_some_and(|order| order.is_eq()))),
    ("!=", COMPARISON_PRECEDENCE, |a, b| truth(a.compare(b).is_none_or(|order| order.is_ne()))),
    ("<=", COMPARISON_PRECEDENCE, |a, b| truth(a.compare(b).is_some_and(|order| order.is_le()))),
    (">=", COMPARISON_PRECEDENCE, |a, b| truth(a.compare(b).is_some_and(|order| order.is_ge()))),
    ("<", COMPARISON_PRECEDENCE, |a, b| truth(a.compare(b).is_some_and(|order| order.is_lt()))),
    (">", COMPARISON_PRECEDENCE, |a, b| truth(a.compare(b).is_some_and(|order| order.is_gt()))),
];

/// The function of one argument with this name.
pub fn function(name: &str) -> Option<fn(Number) -> Computed> {
    Some(match name {
        "abs" => |x| x.exact().map_or(Ok(Number::Float(x.float().abs())), |_| MAX(x, x.negated()?)),
        "floor" => |x| x.arithmetic(x, |x, _| Some(x), |x, _| x.floor()),
        "round" => |x| x.arithmetic(x, |x, _| Some(x), |x, _| x.round_ties_even()),
        "sqrt" => |x| Ok(Number::Float(x.float().sqrt())),
        "exp" => |x| Ok(Number::Float(x.float().exp())),
        "log" => |x| Ok(Number::Float(x.float().ln())),
        "log2" => |x| Ok(Number::Float(x.float().log2())),
        "tanh" => |x| Ok(Number::Float(x.float().tanh())),
        "sin" => |x| Ok(Number::Float(x.float().sin())),
        "bits" => |x| match x {
            Number::Element(_, code) => Ok(Number::Bits(code)),
            _ => x.integer()?.try_into().map(Number::Bits).map_err(|_| "bits cannot be negative or wider than 64"),
        },
        _ => return None,
    })
}
