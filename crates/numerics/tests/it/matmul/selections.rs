//! Moving operands like an identity matrix, whose sums are not all computed.

use hadal_numerics::matmul::{Array, Columns, Product, Reading, Store};
use hadal_numerics::{Format, Overflow, Row, Simd, canonical};

use super::{Banks, Kind, Random, Side, model};

const ELEMENTS: usize = 53;

fn check(weights: &Side, moving: &Side, case: &str) {
    let (columns, tags) = (weights.offsets.len(), vec![vec![Row::ZERO; weights.offsets.len()]; 4]);
    let places = || (0..columns).flat_map(|column| (0..ELEMENTS).map(move |element| (column, element)));
    let wanted = Vec::from_iter(places().map(|(m, n)| canonical(model(weights, moving, moving.reading, &tags, m, n))));
    let offsets = Vec::from_iter((0..ELEMENTS as u32).map(|element| 4 * element));
    for simd in Simd::available() {
        let (mut array, mut psum) = (Array::default(), vec![vec![Row::splat(7); ELEMENTS]; columns.div_ceil(32)]);
        array.load(simd, &weights.operand(), 0, 0);
        let mut banks = vec![Banks::new(0); psum.len()];
        let parts = psum.iter_mut().zip(&mut banks).enumerate().map(|(quadrant, (memory, banks))| {
            let lanes = (columns - 32 * quadrant).min(32);
            Columns { quadrant, lanes, memory, offsets: &offsets, state: banks.state() }
        });
        let product = Product { simd, array: &array, first_rows: 0, moving: &moving.operand(), store: Store::F32 };
        product.run(&mut Vec::from_iter(parts));
        let got = Vec::from_iter(places().map(|(m, n)| psum[m / 32][n].0[m % 32]));
        assert!(got == wanted, "{case} in {:?} with {simd:?}", moving.format);
    }
}

#[test]
fn elements_with_one_value_give_the_sums_of_all_rows() {
    let random = &mut Random(21);
    let cases = [
        (Format::Bf16, [Reading::Value; 2], [128, 32]),
        (Format::F16, [Reading::Value; 2], [70, 12]),
        (Format::E5m2, [Reading::Value; 2], [40, 64]),
        (Format::F32, [Reading::High, Reading::LowAndHigh], [33, 37]),
    ];
    for (format, readings, [rows, columns]) in cases {
        let code = |value| format.encode(value, Overflow::Infinity) as u32;
        let mut weights = Side::new(random, Kind::Single, [rows, columns], (format, readings[0]), 0);
        let mut moving = Side::new(random, Kind::Single, [rows, ELEMENTS], (format, readings[1]), 0);
        weights.fill(|_, _| random.code(format, 0, false) as u32);
        // The product of each of these is -0, and its sum is not.
        (0..rows).for_each(|row| weights.set(row, 1, code(-0.0)));
        moving.fill(|row, element| code(if row == 7 * element % rows && element != 9 { 1.7 } else { 0.0 }));
        moving.set(2, 5, code(-0.0));
        moving.set(28, 4, code(f64::INFINITY));
        check(&weights, &moving, "one value each");

        moving.set(1, 30, code(3.0));
        check(&weights, &moving, "two values in a later block");
        weights.set(3, 2, code(1e-39));
        check(&weights, &moving, "a tiny weight");
        weights.set(3, 2, code(1.0));
        weights.set(rows - 1, columns - 1, code(f64::NEG_INFINITY));
        check(&weights, &moving, "an infinite weight, which the zeros make NaNs of");
    }
}
