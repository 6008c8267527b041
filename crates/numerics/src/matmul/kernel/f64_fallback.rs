//! Sums in f64, rounded to 24 bits at each step: right for any operands, and several times slower than the others.

use super::block::{Block, Term};
use super::chain::{TREE_DEPTH, chains};
use crate::matmul::operand::EXCESS;
use crate::matmul::operand::stationary::Panel;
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

/// Fills `sums` with the block's sums.
pub(crate) fn sum(simd: Simd, block: &Block, panels: &[Panel], sums: &mut [Row]) {
    simd.run(
        #[inline(always)]
        || {
            for (element, sum) in sums[..block.elements].iter_mut().enumerate() {
                for (sum, root) in sum.floats_mut().iter_mut().zip(root(simd, block, panels, element)) {
                    *sum = root as f32;
                }
            }
        },
    );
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
                let excess = product!(EXCESS);
                lanes!(|lane| quad[lane] * excess[lane])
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
