use hadal_numerics::alu::{Alu, FloatOp, IntegerOp, Operand};
use hadal_numerics::{CANONICAL_NAN, LANES, Row, Simd};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn every_operation() -> impl Iterator<Item = Alu> {
    let integers = IntegerOp::ALL.into_iter().flat_map(|op| [8, 32].map(|bits| Alu::Integer(op, bits)));
    FloatOp::ALL.into_iter().map(Alu::Float).chain(integers).chain([Alu::Bypass])
}

/// Rows in which zeros, infinities, NaNs, equal values and shift counts are common.
pub fn rows(count: usize) -> impl Strategy<Value = Vec<Row>> {
    let edges = vec![0, 1 << 31, 0x7f80_0000, 0xff80_0000, 0x7f80_0001, 0xffc1_2345, u32::MAX];
    let small = (-4i8..4).prop_map(|value| f32::from(value).to_bits());
    let word = prop_oneof![1 => proptest::sample::select(edges), 3 => small, 1 => 0u32..70, 3 => any::<u32>()];
    proptest::collection::vec(proptest::array::uniform32(word).prop_map(Row), count)
}

#[test]
fn float_operations_give_the_values_worked_by_hand() {
    use FloatOp::*;
    let nan = f32::from_bits(CANONICAL_NAN);
    for (op, a, b, wanted) in [
        (Subtract, 1.0, 3.0, -2.0),
        (Divide, 1.0, 3.0, f32::from_bits(0x3eaa_aaab)),
        (Add, f32::INFINITY, f32::NEG_INFINITY, nan),
        (Multiply, f32::MIN_POSITIVE, 0.5, f32::from_bits(0x0040_0000)),
        (Max, -2.0, -3.0, -2.0),
        (Max, -0.0, 0.0, 0.0),
        (Max, 0.0, -0.0, 0.0),
        (Max, -nan, 1.0, nan),
        (Max, -1.0, nan, nan),
        (Min, 2.0, -3.0, -3.0),
        (Min, 0.0, -0.0, -0.0),
        (Min, 1.0, nan, nan),
        (And, 2.0, -0.5, 1.0),
        (Or, -0.0, 0.0, 0.0),
        (Xor, nan, 1.0, 0.0),
        (Eq, 0.0, -0.0, 1.0),
        (Ne, nan, nan, 1.0),
        (Ge, nan, 0.0, 0.0),
        (AbsDiff, 1.0, 3.5, 2.5),
        (AbsMax, -5.0, 3.0, -5.0),
        (AbsMax, 1.0, -1.0, -1.0),
        (AbsMax, nan, 1.0, nan),
        (AbsMax, 1.0, nan, nan),
        (AbsMin, -5.0, -3.0, -3.0),
        (AbsMin, -2.0, 3.0, -2.0),
        (AbsMin, -1.0, 1.0, 1.0),
        (AbsMin, nan, 1.0, nan),
        (Pow, -2.0, 3.0, -8.0),
        (Mod, -7.5, 2.0, -1.5),
        (Relu, -3.0, 9.0, 0.0),
        (Square, -3.0, 0.0, 9.0),
        (Rsqrt, 2.0, 0.0, std::f32::consts::FRAC_1_SQRT_2),
        (Exp, 1.0, 0.0, std::f32::consts::E),
    ] {
        assert_eq!(Alu::Float(op).apply(f32::to_bits(a), f32::to_bits(b)), f32::to_bits(wanted), "{op:?} {a} {b}");
    }
}

#[test]
fn integer_operations_give_the_values_worked_by_hand() {
    use IntegerOp::*;
    for (op, a, b, bits, wanted) in [
        (Not, 0x0f, 0, 8, 0xf0),
        (ShiftLeft, 0x81, 1, 8, 0x02),
        (ShiftLeft, 1, 256, 8, 0),
        (ShiftRight, 0x8000, 15, 16, 0xffff),
        (ShiftRight, 0x8000_0000, 99, 32, 0xffff_ffff),
        (UnsignedShiftRight, 0x8000, 15, 16, 1),
        (Add, u64::MAX, 2, 64, 1),
        (Multiply, 0x1_0001, 0x1_0001, 32, 0x2_0001),
        (Divide, 0xf9, 2, 8, 0xfd),
        (Divide, 1 << 63, u64::MAX, 64, 1 << 63),
        (Divide, 5, 0, 16, 0xffff),
        (Mod, 0xf9, 2, 8, 0xff),
        (UnsignedMod, 0xf9, 2, 8, 1),
        (UnsignedMod, 7, 0, 8, 7),
        (AbsDiff, 0x80, 0x7f, 8, 0xff),
        (AbsMax, 0xfb, 3, 8, 0xfb),
        (AbsMax, 1, 0xff, 8, 0xff),
        (AbsMin, 0xfe, 3, 8, 0xfe),
        (AbsMin, 0xff, 1, 8, 1),
        (Max, 0xff, 1, 8, 1),
        (UnsignedMax, 0xff, 1, 8, 0xff),
        (Lt, 0xff, 1, 8, 1),
        (UnsignedLt, 0xff, 1, 8, 0),
    ] {
        assert_eq!(op.apply(a, b, bits), wanted, "{op:?} {a:#x} {b:#x} in {bits} bits");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn maps_agree_with_the_definition(a in rows(3), b in rows(3)) {
        for (alu, simd) in every_operation().flat_map(|alu| Simd::available().into_iter().map(move |simd| (alu, simd))) {
            let wanted = |i: usize, j: usize| Row::from_fn(|lane| alu.apply(a[i].0[lane], b[j].0[lane]));
            let mut results = b.clone();
            alu.map(simd, Operand::Each(&a), Operand::InPlace, &mut results);
            prop_assert_eq!(results, [0, 1, 2].map(|i| wanted(i, i)), "{:?} {:?}", alu, simd);
            let mut results = a.clone();
            alu.map(simd, Operand::InPlace, Operand::Same(&b[1]), &mut results);
            prop_assert_eq!(results, [0, 1, 2].map(|i| wanted(i, 1)), "{:?} {:?}", alu, simd);
        }
    }

    /// Such rows are computed in another way than those with tiny values, which the others nearly all have.
    #[test]
    fn products_of_ordinary_values_agree_with_the_definition(rows in rows(4)) {
        let lifted = |word: u32| if word << 1 == 0 { word } else { word | 0x2000_0000 };
        let rows = Vec::from_iter(rows.iter().map(|row| Row(row.0.map(lifted))));
        for alu in [FloatOp::Multiply, FloatOp::Divide, FloatOp::Square].map(Alu::Float) {
            let wanted = [0, 1].map(|i| Row::from_fn(|lane| alu.apply(rows[i].0[lane], rows[2 + i].0[lane])));
            for simd in Simd::available() {
                let mut results = [Row::ZERO; 2];
                alu.map(simd, Operand::Each(&rows[..2]), Operand::Each(&rows[2..]), &mut results);
                prop_assert_eq!(results, wanted, "{:?} {:?}", alu, simd);
            }
        }
    }

    #[test]
    fn folds_run_in_stream_order(rows in rows(14), start in rows(2), resume: bool) {
        for (alu, simd) in every_operation().flat_map(|alu| Simd::available().into_iter().map(move |simd| (alu, simd))) {
            let mut results = start.clone();
            alu.fold(simd, &rows, &mut results, resume);
            for (run, lane) in (0..2).flat_map(|run| (0..LANES).map(move |lane| (run, lane))) {
                let stream = resume.then_some(&start[run]).into_iter().chain(&rows[7 * run..][..7]);
                let wanted = stream.map(|row| row.0[lane]).reduce(|a, b| alu.apply(a, b));
                let wanted = wanted.map(|word| match alu {
                    Alu::Float(FloatOp::AbsMax | FloatOp::AbsMin) => word & 0x7fff_ffff,
                    Alu::Integer(IntegerOp::AbsMax | IntegerOp::AbsMin, bits) => {
                        Alu::Integer(IntegerOp::Abs, bits).apply(word, 0)
                    }
                    _ => word,
                });
                prop_assert_eq!(Some(results[run].0[lane]), wanted, "{:?} {:?}", alu, simd);
            }
        }
    }
}
