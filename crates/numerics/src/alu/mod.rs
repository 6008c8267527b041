//! The ALU of the vector engines: operations on single values, and kernels that apply them to rows.

mod float;
mod integer;
mod moments;
mod search;

pub use float::FloatOp;
pub use integer::IntegerOp;
pub use moments::Moments;
pub use search::{Largest, Matches, SLOTS};

use crate::subnormal::{has_tiny, in_f64};
use crate::vector::{Kernel, Vector, dispatch};
use crate::{Row, Simd, canonical};

/// An operation on the 32-bit words of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    /// The first operand's bits.
    Bypass,
    /// In fp32. Any NaN that it yields is the canonical one.
    Float(FloatOp),
    /// In integers of this many bits, at most 32.
    Integer(IntegerOp, u32),
}

/// Where a kernel finds an operand of each result.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// In the row at the result's position.
    Each(&'a [Row]),
    /// In this one row.
    Same(&'a Row),
    /// In the row that the result replaces.
    InPlace,
}

impl Operand<'_> {
    #[inline(always)]
    fn at<'a>(&'a self, position: usize, replaced: &'a Row) -> &'a Row {
        match self {
            Self::Each(rows) => &rows[position],
            Self::Same(row) => row,
            Self::InPlace => replaced,
        }
    }
}

/// Expands `$kernel` once for each operation listed, so that its lanes vectorise, and once for all the others.
macro_rules! specialise {
    ($alu:ident, $simd:ident, [$($float:ident)*], [$($integer:ident)*], |$word:ident| $kernel:expr) => {
        match $alu {
            $(Alu::Float(FloatOp::$float) => {
                specialise!($simd, $word, |a, b| Alu::Float(FloatOp::$float).raw(a, b), $kernel)
            })*
            $(Alu::Integer(IntegerOp::$integer, 32) => {
                specialise!($simd, $word, |a, b| Alu::Integer(IntegerOp::$integer, 32).raw(a, b), $kernel)
            })*
            _ => {
                let $word = |a, b| $alu.apply(a, b);
                $kernel
            }
        }
    };
    ($simd:ident, $word:ident, |$a:ident, $b:ident| $result:expr, $kernel:expr) => {
        $simd.run(#[inline(always)] || {
            let $word = inlined(#[inline(always)] |$a, $b| $result);
            $kernel
        })
    };
}

/// Lets a closure that is bound to a name have an attribute.
#[inline(always)]
fn inlined<F: Fn(u32, u32) -> u32>(closure: F) -> F {
    closure
}

impl Alu {
    /// The definition: one lane's result.
    #[inline(never)]
    pub fn apply(self, a: u32, b: u32) -> u32 {
        match self {
            Self::Float(_) => canonical(f32::from_bits(self.raw(a, b))),
            _ => self.raw(a, b),
        }
    }

    /// [`Self::apply`], but with the host's NaNs.
    #[inline(always)]
    fn raw(self, a: u32, b: u32) -> u32 {
        match self {
            Self::Bypass => a,
            Self::Float(op) => op.apply(f32::from_bits(a), f32::from_bits(b)).to_bits(),
            Self::Integer(op, bits) => op.apply(a.into(), b.into(), bits) as u32,
        }
    }

    /// `results[i] = a[i] op b[i]`.
    pub fn map(self, simd: Simd, a: Operand, b: Operand, results: &mut [Row]) {
        match (self, a) {
            (Self::Bypass, Operand::Each(rows)) => results.copy_from_slice(&rows[..results.len()]),
            (Self::Bypass, Operand::Same(row)) => results.fill(*row),
            (Self::Bypass, Operand::InPlace) => {}
            (Self::Float(FloatOp::Multiply), _) => dispatch(simd, Multiply::<false> { a, b, results }),
            (Self::Float(FloatOp::Square), _) => dispatch(simd, Multiply::<false> { a, b: a, results }),
            (Self::Float(FloatOp::Divide), _) => dispatch(simd, Multiply::<true> { a, b, results }),
            (Self::Float(_), _) => specialise!(
                self,
                simd,
                [Add Subtract Max Min And Or Xor Eq Ne Gt Ge Le Lt AbsDiff AbsMax AbsMin Abs Relu Rsqrt],
                [],
                |word| map::<true>(a, b, results, word)
            ),
            (Self::Integer(..), _) => specialise!(
                self,
                simd,
                [],
                [Not And Or Xor ShiftLeft ShiftRight UnsignedShiftRight Add Subtract Multiply],
                |word| map::<false>(a, b, results, word)
            ),
        }
    }

    /// Folds `rows`, in order, in as many equal runs as there are `results`. Each run starts from its result if
    /// `resume`, and otherwise from its own first row. `AbsMax` and `AbsMin` give a magnitude here: AWS documents a
    /// signed result only between two operands.
    pub fn fold(self, simd: Simd, rows: &[Row], results: &mut [Row], resume: bool) {
        match self {
            Self::Float(FloatOp::Max | FloatOp::Min) => {
                specialise!(self, simd, [Max Min], [], |word| fold::<true, true>(rows, results, resume, word));
            }
            Self::Float(_) => {
                specialise!(self, simd, [Add Multiply AbsMax], [], |word| fold::<true, false>(rows, results, resume, word));
            }
            _ => specialise!(self, simd, [], [And Or Xor], |word| fold::<false, false>(rows, results, resume, word)),
        }
        let magnitude = match self {
            Self::Float(FloatOp::AbsMax | FloatOp::AbsMin) => Self::Float(FloatOp::Abs),
            Self::Integer(IntegerOp::AbsMax | IntegerOp::AbsMin, bits) => Self::Integer(IntegerOp::Abs, bits),
            _ => return,
        };
        magnitude.map(simd, Operand::InPlace, Operand::InPlace, results);
    }
}

/// `results[i] = if test[i] != 0 { then[i] } else { otherwise[i] }`, on bits.
pub fn select(simd: Simd, test: Operand, then: Operand, otherwise: Operand, results: &mut [Row]) {
    simd.run(
        #[inline(always)]
        || {
            for (position, result) in results.iter_mut().enumerate() {
                let (test, a, b) =
                    (test.at(position, result), then.at(position, result), otherwise.at(position, result));
                *result = Row::from_fn(
                    #[inline(always)]
                    |lane| if test.0[lane] != 0 { a.0[lane] } else { b.0[lane] },
                );
            }
        },
    );
}

#[inline(always)]
fn settled<const FLOAT: bool>(word: u32) -> u32 {
    if FLOAT { canonical(f32::from_bits(word)) } else { word }
}

#[inline(always)]
fn map<const FLOAT: bool>(a: Operand, b: Operand, results: &mut [Row], word: impl Fn(u32, u32) -> u32) {
    map_rows(
        a,
        b,
        results,
        #[inline(always)]
        |a, b| {
            Row::from_fn(
                #[inline(always)]
                |lane| settled::<FLOAT>(word(a.0[lane], b.0[lane])),
            )
        },
    );
}

/// Products or quotients. Rows with tiny values go through f64.
struct Multiply<'a, 'r, const DIVIDES: bool> {
    a: Operand<'a>,
    b: Operand<'a>,
    results: &'r mut [Row],
}

impl<const DIVIDES: bool> Kernel for Multiply<'_, '_, DIVIDES> {
    #[inline(always)]
    fn run<V: Vector, const PARTS: usize, const TILE: usize, const PACKED_TILE: usize>(self) {
        map_rows(
            self.a,
            self.b,
            self.results,
            #[inline(always)]
            |a, b| {
                let mut results = *V::parts::<PARTS>(a);
                if has_tiny::<V, PARTS, 2>([b, a]) {
                    let wide = in_f64(a, b, |x, y| if DIVIDES { x / y } else { x * y });
                    for (result, wide) in results.iter_mut().zip(V::parts::<PARTS>(&wide)) {
                        *result = wide.canonical();
                    }
                } else {
                    for (result, &b) in results.iter_mut().zip(V::parts::<PARTS>(b)) {
                        *result = if DIVIDES { result.div(b) } else { result.mul(b) }.canonical();
                    }
                }
                bytemuck::cast(results)
            },
        );
    }
}

#[inline(always)]
fn map_rows(a: Operand, b: Operand, results: &mut [Row], row: impl Fn(&Row, &Row) -> Row) {
    macro_rules! each {
        ($a:expr, $b:expr) => {
            for (position, result) in results.iter_mut().enumerate() {
                // Or else the compiler vectorises across rows, with gathers.
                std::hint::black_box(());
                let (a, b) = ($a, $b);
                *result = row(a.at(position, result), b.at(position, result));
            }
        };
    }
    // The usual forms have loops of their own, which do not ask at each row where its operands are.
    match (a, b) {
        (Operand::Each(a), Operand::Each(b)) => each!(Operand::Each(a), Operand::Each(b)),
        (Operand::Each(a), Operand::Same(&b)) => each!(Operand::Each(a), Operand::Same(&b)),
        _ => each!(a, b),
    }
}

/// A fold `IN_ANY_ORDER` joins four rows before they meet the running value, and so need not wait for each result.
#[inline(always)]
fn fold<const FLOAT: bool, const IN_ANY_ORDER: bool>(
    rows: &[Row],
    results: &mut [Row],
    resume: bool,
    word: impl Fn(u32, u32) -> u32,
) {
    let Some(length) = rows.len().checked_div(results.len()).filter(|&length| length > 0) else { return };
    for (run, result) in rows.chunks_exact(length).zip(results) {
        let (mut running, rest) = if resume { (*result, run) } else { (run[0], &run[1..]) };
        let (fours, rest) = if IN_ANY_ORDER { rest.as_chunks() } else { (&[][..], rest) };
        for [a, b, c, d] in fours {
            // Or else the compiler vectorises across rows, with gathers.
            std::hint::black_box(());
            running = Row::from_fn(
                #[inline(always)]
                |lane| word(running.0[lane], word(word(a.0[lane], b.0[lane]), word(c.0[lane], d.0[lane]))),
            );
        }
        for row in rest {
            running = Row::from_fn(
                #[inline(always)]
                |lane| word(running.0[lane], row.0[lane]),
            );
        }
        // No operation looks at a NaN's bits, so settling them once is enough.
        *result = Row::from_fn(
            #[inline(always)]
            |lane| settled::<FLOAT>(running.0[lane]),
        );
    }
}
