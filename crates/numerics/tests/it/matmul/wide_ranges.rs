//! Operands whose values lie so far apart that fp32 can sum their products only after scaling, or not at all.

use hadal_numerics::matmul::{Array, Product, Reading, Store};
use hadal_numerics::{Format, Row, Simd};

use super::shares::{columns, exact_sums};
use super::{Banks, Kind, Random, Side};

const BF16: [(Format, Reading); 2] = [(Format::Bf16, Reading::Value); 2];
const COLUMNS: usize = 64;
const ELEMENTS: usize = 27;

fn check(weights: &Side, moving: &Side, what: &str) {
    let wanted = exact_sums(weights, moving);
    let offsets = Vec::from_iter((0..moving.offsets.len() as u32).map(|element| 4 * element));
    for simd in Simd::available() {
        let (mut array, mut states) = (Array::default(), vec![Banks::new(0); wanted.len()]);
        array.load(simd, &weights.operand(), 0, 0);
        let mut psum = vec![vec![Row::ZERO; offsets.len()]; wanted.len()];
        let product = Product { simd, array: &array, first_rows: 0, moving: &moving.operand(), store: Store::F32 };
        product.run(&mut columns(&mut psum, &mut states, &offsets));
        assert!(psum == wanted, "{simd:?} {what}");
        if weights.reading == Reading::Value && weights.values[5][40][0].is_finite() {
            assert_eq!(array.weight(5, 40), weights.values[5][40][0].to_bits(), "{simd:?} {what}");
        }
    }
}

fn sides(random: &mut Random, formats: [(Format, Reading); 2], rows: usize) -> [Side; 2] {
    [(COLUMNS, formats[0]), (ELEMENTS, formats[1])]
        .map(|(count, format)| Side::new(random, Kind::Single, [rows, count], format, 0))
}

#[derive(Clone, Copy, Debug)]
enum Mix {
    Ordinary,
    /// One value in 16 has about this exponent.
    Some(i32),
    /// The same, but most others are zeros, so that some sums have nothing else.
    Sparse(i32),
    /// The same, but only in the first quadrant of columns.
    First(i32),
    /// Every exponent up to 0, as a softmax gives.
    Falling,
    Specials,
    AnyExponent,
}

impl Mix {
    fn code(self, random: &mut Random, format: Format, place: usize) -> u32 {
        let (is_rare, any) = (random.below(16) == 0, random.below(280) as i32);
        let exponent = match self {
            Self::Some(exponent) | Self::Sparse(exponent) if is_rare => exponent,
            Self::First(exponent) if is_rare && place < 32 => exponent,
            Self::Sparse(_) if random.below(16) > 0 => return 0,
            Self::Falling => -any / 2,
            Self::AnyExponent => any - 152,
            _ => 0,
        };
        random.code(format, exponent, matches!(self, Self::Specials)) as u32
    }
}

#[test]
fn every_mix_of_magnitudes_is_summed_exactly() {
    use Mix::*;
    let fp32 = |part| [(Format::F32, part), (Format::F32, Reading::LowAndHigh)];
    let mixes =
        [Ordinary, Some(-127), Some(126), Sparse(-127), Sparse(-112), First(-127), Falling, Specials, AnyExponent];
    let random = &mut Random(17);
    for pair in mixes.into_iter().flat_map(|first| mixes.map(|second| [first, second])) {
        let (formats, rows) =
            (random.one_of(&[BF16, BF16, fp32(Reading::Low), fp32(Reading::High)]), random.one_of(&[32, 41, 64]));
        let mut sides = sides(random, formats, rows);
        for (side, mix) in sides.iter_mut().zip(pair) {
            let format = side.format;
            side.fill(|_, place| mix.code(random, format, place));
        }
        check(&sides[0], &sides[1], &format!("{pair:?} {formats:?} {rows}"));
    }
}

#[test]
fn a_faint_product_that_breaks_a_tie_is_not_lost() {
    let [mut weights, mut moving] = sides(&mut Random(18), BF16, 32);
    // Each product is half a last place of the next, and the least subnormals' product tips them all over their ties.
    let step = |row: usize, first: u32| [1].into_iter().chain((0..11).map(|it| (first + 12 * it) << 7)).nth(row);
    weights.fill(|row, _| step(row, 5).unwrap_or(0));
    moving.fill(|row, _| step(row, 6).unwrap_or(0));
    assert_eq!(exact_sums(&weights, &moving)[0][0], Row::splat(0.125f32.next_up().to_bits()));
    check(&weights, &moving, "a ladder");
}

#[test]
fn a_sum_of_subnormal_products_alone_keeps_its_sign() {
    let [mut weights, mut moving] = sides(&mut Random(19), BF16, 32);
    weights.fill(|row, _| [0x8003, 0x3f80, 0x3f80, 0].get(row).copied().unwrap_or(0));
    moving.fill(|row, _| [0x0005, 0, 0, 0x3f80].get(row).copied().unwrap_or(0));
    assert_eq!(exact_sums(&weights, &moving)[0][0], Row::splat((-0f32).to_bits()));
    check(&weights, &moving, "signs");
}
