//! Sums in f64, rounded to 24 bits at each step: right for any operands, and many times slower than the others.

use super::block::{Block, Term};
use super::chain::{TREE_DEPTH, chains};
use crate::matmul::operand::EXCESS;
use crate::matmul::operand::exponent_range::ExponentRange;
use crate::matmul::operand::stationary::Panel;
use crate::subnormal::power_of_two;
use crate::{LANES, Row, Simd};

type Lanes = [f64; LANES];

macro_rules! lanes {
    (|$lane:ident| $value:expr) => {{
        let mut result = [0.0; LANES];
        for $lane in 0..LANES {
            result[$lane] = $value;
        }
        result
    }};
}

/// One element's sums, times `2^exponent`.
#[inline(never)]
pub(crate) fn sum(simd: Simd, block: &Block, panels: &[Panel], element: usize, exponent: i32) -> Row {
    macro_rules! product {
        ($quadrant:ident, $row:ident, $plane:expr) => {{
            let x = block.moving[$quadrant][$plane][element].floats()[$row];
            times(panels[$quadrant].planes[$plane][$row].floats(), x.into())
        }};
    }
    // Each kind of term has a loop of its own, so that the sums stay in registers.
    macro_rules! root {
        ($microscaled:literal, |$quadrant:ident, $row:ident| $term:expr) => {
            simd.run(
                #[inline(always)]
                || {
                    root(
                        block.rows,
                        $microscaled,
                        exponent,
                        #[inline(always)]
                        |$quadrant, $row| $term,
                    )
                },
            )
        };
    }
    match block.term {
        Term::Product => root!(false, |quadrant, row| product!(quadrant, row, 0)),
        Term::Pair => root!(false, |quadrant, row| add::<11>(product!(quadrant, row, 0), product!(quadrant, row, 1))),
        Term::Quad | Term::ExactQuad => root!(true, |quadrant, row| {
            let first = add::<11>(product!(quadrant, row, 0), product!(quadrant, row, 1));
            let quad = add::<11>(first, add::<11>(product!(quadrant, row, 2), product!(quadrant, row, 3)));
            let (panel, moving) = (&panels[quadrant], &block.moving[quadrant]);
            let has_excess = panel.range == ExponentRange::UNBOUNDED;
            let weights = if has_excess { panel.planes[EXCESS][row].floats() } else { &[1.0; LANES] };
            let x = if block.has_excess[quadrant] { moving[EXCESS][element].floats()[row] } else { 1.0 };
            let excess = times(weights, x.into());
            lanes!(|lane| quad[lane] * excess[lane])
        }),
        Term::Chosen => {
            let choices = block.choices(simd, element);
            root!(false, |quadrant, row| {
                let (weights, tags) = (panels[quadrant].planes[0][row].floats(), panels[quadrant].tags[row].0);
                lanes!(|lane| f64::from(weights[lane]) * f64::from(choices[row].floats()[tags[lane] as usize % LANES]))
            })
        }
    }
}

#[inline(always)]
fn times(weights: &[f32; LANES], x: f64) -> Lanes {
    lanes!(|lane| f64::from(weights[lane]) * x)
}

/// `term` gets a quadrant and a row in it.
#[inline(always)]
fn root(rows: usize, microscaled: bool, exponent: i32, term: impl Fn(usize, usize) -> Lanes) -> Row {
    let mut tree = [[0.0; LANES]; TREE_DEPTH];
    for chain in chains(rows, microscaled) {
        let mut sum = [0.0; LANES];
        for run in chain.runs(microscaled) {
            for row in run {
                sum = add::<24>(sum, term(chain.quadrant, row));
            }
        }
        for waiting in tree[chain.merges.clone()].iter().rev() {
            sum = add::<24>(*waiting, sum);
        }
        tree[chain.merges.start] = sum;
    }
    Row::from_fn(|lane| ((tree[0][lane] * power_of_two(exponent)) as f32).to_bits())
}

/// Sums rounded to `BITS` significant bits, ties to even. Rounding to 53 bits first does no harm, as no addend has
/// more than `BITS`. Infinities pass unchanged, and so do NaNs, whose payloads come from fp32.
#[inline(always)]
fn add<const BITS: u32>(a: Lanes, b: Lanes) -> Lanes {
    let dropped = f64::MANTISSA_DIGITS - BITS;
    lanes!(|lane| {
        let bits = (a[lane] + b[lane]).to_bits();
        f64::from_bits(bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped)
    })
}
