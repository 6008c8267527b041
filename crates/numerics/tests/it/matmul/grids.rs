//! Moving operands that lie as lines of an image, at every place in a word.

use hadal_numerics::matmul::{Array, Elements, Operand, Product, Reading, Store};
use hadal_numerics::{Format, Row, Simd};

use super::shares::{Psum, columns, exact_sums};
use super::{Banks, Kind, Random, Side};

const ELEMENTS: usize = 120;

fn lines(first: usize, length: usize, stride: isize, count: usize) -> Vec<usize> {
    (0..count).map(|at| first.wrapping_add_signed((at / length) as isize * stride) + at % length).collect()
}

/// Which of the elements an operand takes.
fn layouts() -> Vec<Vec<usize>> {
    let mut almost = lines(1, 20, 21, 100);
    almost[77] = 3;
    let mut all = vec![lines(0, 8, 9, 101), lines(2, 7, 8, 60), lines(80, 37, -39, 111), lines(5, 50, 0, 99), almost];
    all.extend((0..4).flat_map(|first| [lines(first, 116, 0, 116), lines(first, 53, 55, 106), lines(first, 2, 0, 2)]));
    all
}

/// Each element's sums are its own, wherever it lies and whatever shares its word.
fn check(weights: &Side, moving: &Side) {
    let sums = exact_sums(weights, moving);
    for simd in Simd::available() {
        let mut array = Array::default();
        array.load(simd, &weights.operand(), 0, 0);
        for taken in layouts() {
            let sources: Vec<_> = taken.iter().map(|&element| moving.offsets[element]).collect();
            let data = moving.memory.each_ref().map(|memory| Elements { memory, offsets: &sources });
            let operand = Operand { data, ..moving.operand() };
            let offsets: Vec<_> = (0..taken.len() as u32).map(|element| 4 * element).collect();
            let (mut psum, mut states) = (vec![vec![Row::ZERO; taken.len()]; 2], vec![Banks::new(0); 2]);
            let product = Product { simd, array: &array, first_rows: 0, moving: &operand, store: Store::F32 };
            product.run(&mut columns(&mut psum, &mut states, &offsets));
            let wanted: Psum = sums.iter().map(|rows| taken.iter().map(|&element| rows[element]).collect()).collect();
            assert!(psum == wanted, "{simd:?} {:?} {taken:?}", moving.format);
        }
    }
}

#[test]
fn lines_give_the_sums_of_their_elements() {
    let random = &mut Random(13);
    for (format, rows) in [(Format::Bf16, 128), (Format::F16, 128), (Format::E4m3, 64), (Format::E3m4, 32)] {
        let [weights, mut moving] =
            [64, ELEMENTS].map(|count| Side::new(random, Kind::Single, [rows, count], (format, Reading::Value), 0));
        // A NaN in the last quadrant, which is met when the others' sums have been made.
        moving.set(rows - 1, 54, (1 << format.bits()) - 1);
        check(&weights, &moving);
    }
}

#[test]
fn lines_of_fp32_give_the_sums_of_both_parts() {
    let random = &mut Random(16);
    let mut weights = Side::new(random, Kind::Single, [64, 64], (Format::F32, Reading::Low), 0);
    let mut moving = Side::new(random, Kind::Single, [64, ELEMENTS], (Format::F32, Reading::LowAndHigh), 0);
    weights.fill(|_, _| random.code(Format::F32, 0, false) as u32);
    moving.fill(|_, element| if element == 100 { 0x1234 } else { random.code(Format::F32, 0, false) as u32 });
    check(&weights, &moving);
}

#[test]
fn single_values_at_the_edges_of_fp32_are_summed_exactly() {
    let bf16 = (Format::Bf16, Reading::Value);
    // Element `n` has two values of exponent `first + n` alone. Their products overflow and cancel, or lose bits.
    for (weight, first, codes) in [(0x5fff, 135, [0x7f, 0x807e]), (0x1fff, 0, [0x7f, 0x01])] {
        let random = &mut Random(14);
        let [mut weights, mut moving] = [64, ELEMENTS].map(|n| Side::new(random, Kind::Single, [32, n], bf16, 0));
        for row in 0..32 {
            (0..64).for_each(|column| weights.set(row, column, weight));
            for element in 0..ELEMENTS {
                moving.set(row, element, codes.get(row).map_or(0, |code| code | (first + element as u32) << 7));
            }
        }
        check(&weights, &moving);
    }
}

/// Every weight is `weight`, and every element has `values` in its first rows and zeros in the rest.
fn check_uniform(format: Format, weight: u32, values: &[u32]) {
    let random = &mut Random(15);
    let [mut weights, mut moving] =
        [64, ELEMENTS].map(|count| Side::new(random, Kind::Single, [32, count], (format, Reading::Value), 0));
    for row in 0..32 {
        (0..64).for_each(|column| weights.set(row, column, weight));
        (0..ELEMENTS).for_each(|element| moving.set(row, element, values.get(row).copied().unwrap_or(0)));
    }
    check(&weights, &moving);
}

#[test]
fn subnormal_weights_and_sums_are_kept() {
    check_uniform(Format::Bf16, 0x0055, &[0x6481, 0x64c3]);
    for exponent in [56, 69, 78, 79] {
        check_uniform(Format::Bf16, 0x1fff, &[exponent << 7 | 0x7f, exponent << 7 | 0x807e]);
    }
}

#[test]
fn weights_of_a_byte_may_be_infinite_or_nan() {
    for weight in [0x7c, 0xfc, 0x7d] {
        check_uniform(Format::E5m2, weight, &[0x3c; 32]);
        check_uniform(Format::E5m2, weight, &[0x3c]);
    }
}
