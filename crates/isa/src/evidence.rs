//! What no real program has confirmed.

use std::fmt;
use std::sync::LazyLock;

use crate::codes::Names;
use crate::field::{Field, Kind};
use crate::operand::{INDIRECT, REGISTER};
use crate::{AluOp, Basis, Bound, Dtype, Form, Generation, Op};

/// The codes that real programs have, of the kinds that many instructions share.
const CONFIRMED_CODES: [(Names, &[u8]); 3] = {
    use {AluOp as A, Dtype as D};
    const TYPES: &[u8] = &[D::NONE.0, D::U64.0, D::U8.0, D::U16.0, D::BF16.0, D::FP16.0, D::I32.0, D::U32.0, D::FP32.0];
    const OPERATIONS: &[u8] = &[
        A::BYPASS.0,
        A::ARITH_SHIFT_RIGHT.0,
        A::ADD.0,
        A::SUBTRACT.0,
        A::MULTIPLY.0,
        A::MAX.0,
        A::MIN.0,
        A::LOGICAL_XOR.0,
        A::EQ.0,
        A::GT.0,
        A::GE.0,
        A::LT.0,
        A::NE.0,
        A::INT_ADD.0,
    ];
    [(D::NAMES, TYPES), (D::MX_NAMES, &[]), (A::NAMES, OPERATIONS)]
};

/// An instruction, or a value of one of its fields, that is known only from documents or from third-party notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Doubt {
    mnemonic: &'static str,
    field: Option<(&'static str, Reason)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Reason {
    Named(&'static str),
    Number(u64),
    Form(&'static str),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.mnemonic)?;
        match self.field {
            None => Ok(()),
            Some((field, Reason::Named(name))) => write!(f, " {field}={}", name.to_ascii_lowercase()),
            Some((field, Reason::Number(value))) => write!(f, " {field}={value}"),
            Some((field, Reason::Form(form))) => write!(f, " {field} {form}"),
        }
    }
}

/// A field that can be in doubt, with its confirmed values if those are what decides.
type Check = (&'static Field, Option<&'static [u8]>);

fn check_of(field: &'static Field) -> Option<Check> {
    let shared = || CONFIRMED_CODES.iter().find(|(names, _)| matches!(field.kind, Kind::Code(own) if own == names));
    let values = field.confirmed.or_else(|| shared().map(|(_, values)| *values));
    (values.is_some() || matches!(field.kind, Kind::Pattern(_) | Kind::Scalar(_) | Kind::Bound))
        .then_some((field, values))
}

fn reason(&(field, values): &Check, bytes: &[u8; 64]) -> Option<Reason> {
    let form = |holds: bool, words| holds.then_some(Reason::Form(words));
    match (field.kind, values) {
        (kind, Some(values)) => {
            let value = field.span.get(bytes);
            let name = || if let Kind::Code(names) = kind { names.name(value as u8) } else { None };
            let is_confirmed = values.iter().any(|&known| value == known.into());
            (!is_confirmed).then(|| name().map_or(Reason::Number(value), Reason::Named))
        }
        (Kind::Pattern(_), _) => {
            let mode = u32::from(bytes[field.span.byte + 3]) << 24;
            form(mode & INDIRECT != 0, "through indices").or(form(mode & REGISTER != 0, "through a register"))
        }
        (Kind::Scalar(_), _) => form(field.parts[0].get(bytes) == 2, "through a register"),
        _ => form(Bound(field.span.get(bytes) as u8).skips(), "that skips"),
    }
}

/// What no real program has confirmed of an encoded instruction: the whole of it, or else values of its fields.
pub fn doubts(generation: Generation, bytes: &[u8; 64]) -> impl Iterator<Item = Doubt> {
    static CHECKS: LazyLock<Vec<Vec<Check>>> =
        LazyLock::new(|| Form::all().iter().map(|form| form.fields.iter().filter_map(check_of).collect()).collect());
    Op::read(generation, None, bytes).and_then(|op| op.row()).into_iter().flat_map(move |row| {
        let Form { mnemonic, basis, .. } = Form::all()[row];
        let whole = (basis > Basis::Programs).then_some(Doubt { mnemonic, field: None });
        let of_field =
            move |check: &Check| Some(Doubt { mnemonic, field: Some((check.0.name, reason(check, bytes)?)) });
        whole.into_iter().chain(CHECKS[row].iter().take_while(move |_| whole.is_none()).filter_map(of_field))
    })
}
