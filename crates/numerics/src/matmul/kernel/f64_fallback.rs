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
    simd.run(
        #[inline(always)]
        || {
            let (roots, factor) = (root(simd, block, panels, element), power_of_two(exponent));
            Row::from_fn(|lane| ((roots[lane] * factor) as f32).to_bits())
        },
    )
}

#[inline(always)]
fn root(simd: Simd, block: &Block, panels: &[Panel], element: usize) -> Lanes {
    let microscaled = matches!(block.term, Term::Quad | Term::ExactQuad);
    let choices = (block.term == Term::Chosen).then(|| block.choices(simd, element));
    let mut tree = [[0.0; LANES]; TREE_DEPTH];
    for chain in chains(block.rows, microscaled) {
        let (panel, moving) = (&panels[chain.quadrant], &block.moving[chain.quadrant]);
        let mut sum = [0.0; LANES];
        for row in chain.runs(microscaled).flatten() {
            macro_rules! product {
                ($plane:expr) => {{
                    let (weights, x) = (panel.planes[$plane][row].floats(), moving[$plane][element].floats()[row]);
                    lanes!(|lane| f64::from(weights[lane]) * f64::from(x))
                }};
            }
            let term = if let Some(choices) = &choices {
                let (weights, tags, choices) =
                    (panel.planes[0][row].floats(), panel.tags[row].0, choices[row].floats());
                lanes!(|lane| f64::from(weights[lane]) * f64::from(choices[tags[lane] as usize % LANES]))
            } else if microscaled {
                let quad = add::<11>(add::<11>(product!(0), product!(1)), add::<11>(product!(2), product!(3)));
                let has_excess = panel.range == ExponentRange::UNBOUNDED;
                let weights = if has_excess { panel.planes[EXCESS][row].floats() } else { &[1.0; LANES] };
                let x = if block.has_excess[chain.quadrant] { moving[EXCESS][element].floats()[row] } else { 1.0 };
                lanes!(|lane| quad[lane] * f64::from(weights[lane]) * f64::from(x))
            } else if block.term == Term::Pair {
                add::<11>(product!(0), product!(1))
            } else {
                product!(0)
            };
            sum = add::<24>(sum, term);
        }
        for waiting in tree[chain.merges.clone()].iter().rev() {
            sum = add::<24>(*waiting, sum);
        }
        tree[chain.merges.start] = sum;
    }
    tree[0]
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
