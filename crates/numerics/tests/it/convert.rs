use hadal_numerics::convert::{Rounding, Target, load, store};
use hadal_numerics::{Dither, Format, LANES, LaneMask, Overflow, Row, Simd};

const OVERFLOWS: [Overflow; 2] = [Overflow::Infinity, Overflow::Saturate];

fn narrow_formats() -> impl Iterator<Item = Format> {
    Format::ALL.into_iter().filter(|format| format.bits() <= 16)
}

fn rows(words: &[u32]) -> Vec<Row> {
    words.chunks(LANES).map(|chunk| Row::from_fn(|lane| chunk[lane % chunk.len()])).collect()
}

/// Stores `values` as consecutive elements, and returns the code that each became.
fn stored(simd: Simd, format: Format, values: &[Row], rounding: Rounding) -> Vec<u64> {
    let bytes = format.bytes();
    let offsets: Vec<u32> = (0..values.len()).map(|i| (i * bytes) as u32).collect();
    let mut memory = vec![Row::ZERO; 2 * values.len()];
    store(simd, format, values, Target { memory: &mut memory, offsets: &offsets, lanes: LaneMask::ALL }, rounding);
    let byte = |lane: usize, at: usize| u64::from(memory[at / 4].0[lane].to_le_bytes()[at % 4]);
    let code = |i: usize| (0..bytes).map(|b| byte(i % LANES, i / LANES * bytes + b) << (8 * b)).sum();
    (0..values.len() * LANES).map(code).collect()
}

#[test]
fn limits_and_special_values_are_the_published_ones() {
    use Format::*;
    for (format, code, value) in [
        (F16, 0x7bff, 65504.0),
        (F16, 0x0001, 5.960_464_5e-8),
        (Bf16, 0xc049, -3.140_625),
        (E5m2, 0x7b, 57344.0),
        (E5m2, 0x7c, f32::INFINITY),
        (E4m3, 0x77, 240.0),
        (E4m3, 0xf8, f32::NEG_INFINITY),
        (E4m3Fn, 0x7e, 448.0),
        (E4m3Fn, 0x01, 0.001_953_125),
        (E3m4, 0x6f, 15.5),
        (E2m1, 0x1, 0.5),
        (E2m1, 0xf, -6.0),
    ] {
        assert_eq!(format.decode(code), value, "{format} {code:#x}");
    }
    for (format, value, plain, saturating) in [
        (Bf16, f32::MIN, 0xff80, 0xff80),
        (Bf16, -f32::NAN, 0x7fc0, 0x7fc0),
        (F16, 65520.0, 0x7c00, 0x7c00),
        (F16, f32::NAN, 0x7e00, 0x7e00),
        (E5m2, 1e9, 0x7c, 0x7b),
        (E5m2, f32::NAN, 0x7e, 0x7e),
        (E4m3, 248.0, 0x78, 0x77),
        (E4m3Fn, 464.0, 0x7e, 0x7e),
        (E4m3Fn, 465.0, 0x7f, 0x7e),
        (E2m1, -100.0, 0xf, 0xf),
        (E2m1, f32::NAN, 0, 0),
        (Tf32, f32::from_bits(0x3f80_1800), 0x3f80_2000, 0x3f80_2000),
        (I8, 2.5, 2, 2),
        (I8, -3.5, 0xfc, 0xfc),
        (U8, 300.0, 255, 255),
        (U16, -1.0, 0, 0),
        (I32, 3e9, 0x7fff_ffff, 0x7fff_ffff),
        (I32, -f32::NAN, 0x8000_0000, 0x8000_0000),
        (U64, f32::NAN, u64::MAX, u64::MAX),
    ] {
        assert_eq!(
            OVERFLOWS.map(|overflow| format.encode_f32(value, overflow)),
            [plain, saturating],
            "{format} {value}"
        );
    }
}

#[test]
fn every_code_of_16_bits_or_fewer_widens_and_comes_back() {
    // Finite fp8 values have a path of their own.
    for (format, only_finite) in narrow_formats().flat_map(|format| [(format, false), (format, true)]) {
        let codes = Vec::from_iter(
            (0..1u32 << format.bits()).filter(|&code| !only_finite || format.decode(code.into()).is_finite()),
        );
        // In the top of its word, above other elements.
        let at = (4 - format.bytes()) as u32;
        let memory = rows(&codes.iter().map(|code| code << (8 * at) | 0xa5).collect::<Vec<_>>());
        let offsets: Vec<u32> = (0..memory.len() as u32).map(|i| 4 * i + at).collect();
        for simd in Simd::available() {
            let mut values = memory.clone();
            load(simd, format, &memory, &offsets, &mut values);
            for (&code, &bits) in codes.iter().zip(values.iter().flat_map(|row| &row.0)) {
                let value = format.decode(code.into());
                assert_eq!(bits, value.to_bits(), "{simd:?} {format} {code:#x}");
                assert!(value.is_nan() || format.encode_f32(value, Overflow::Infinity) == u64::from(code));
            }
        }
    }
}

#[test]
fn every_tie_goes_to_the_even_code_and_its_neighbours_to_the_nearest() {
    for format in narrow_formats().filter(|format| !format.is_integer()) {
        for code in (0..(1 << (format.bits() - 1)) - 1).filter(|&code| format.decode(code + 1).is_finite()) {
            let tie = f32::midpoint(format.decode(code), format.decode(code + 1));
            let codes = [tie.next_down(), tie, tie.next_up()].map(|x| format.encode_f32(x, Overflow::Infinity));
            assert_eq!(codes, [code, code + (code & 1), code + 1], "{format} {tie}");
        }
    }
}

#[test]
fn the_kernels_narrow_as_the_definitions_do() {
    // Every bf16 value, every value and tie of fp16, and the fp32 values beside them.
    let ties = (0..0x7c00).map(|code| f32::midpoint(Format::F16.decode(code), Format::F16.decode(code + 1)).to_bits());
    let centres = (0..1 << 16).map(|code| code << 16).chain(ties).chain((0..1 << 15).map(|code| code << 17 | 0x8000));
    let mut words: Vec<u32> = centres.flat_map(|bits: u32| [bits.wrapping_sub(1), bits, bits + 1]).collect();
    words.extend((0..1 << 16).map(|code| Format::F16.decode(code).to_bits()));
    let values = rows(&words);
    for format in Format::ALL {
        for overflow in OVERFLOWS.into_iter().take(if format.bits() == 8 { 2 } else { 1 }) {
            let wanted: Vec<u64> = words.iter().map(|&x| format.encode_f32(f32::from_bits(x), overflow)).collect();
            for simd in Simd::available() {
                let got = stored(simd, format, &values, Rounding { overflow, dither: None });
                let wrong = wanted.iter().zip(&got).position(|(wanted, got)| wanted != got);
                assert_eq!(wrong.map(|i| (words[i], got[i])), None, "{simd:?} {format} {overflow:?}");
            }
        }
    }
}

#[test]
fn a_store_leaves_other_lanes_and_other_bytes_alone() {
    for simd in Simd::available() {
        let mut memory = [Row::splat(0x1122_3344)];
        let target = Target { memory: &mut memory, offsets: &[2], lanes: LaneMask::of(1..3) };
        store(simd, Format::Bf16, &[Row::splat(1f32.to_bits())], target, Rounding::default());
        assert_eq!(memory[0].0[..4], [0x1122_3344, 0x3f80_3344, 0x3f80_3344, 0x1122_3344]);
    }
}

#[test]
fn stochastic_rounding_is_unbiased() {
    for (format, value) in [(Format::Bf16, 1.001f32), (Format::F16, -3e-8), (Format::E4m3, 17.3)] {
        let rounding = Rounding { overflow: Overflow::Infinity, dither: Some(&mut Dither::new(7, 0)) };
        let codes = stored(Simd::best(), format, &[Row::splat(value.to_bits()); 1024], rounding);
        let (low, high) = (*codes.iter().min().unwrap(), *codes.iter().max().unwrap());
        assert_eq!(high, low + 1, "{format}");
        let mean = codes.iter().map(|&code| f64::from(format.decode(code))).sum::<f64>() / codes.len() as f64;
        let last_place = f64::from(format.decode(high) - format.decode(low)).abs();
        assert!((mean - f64::from(value)).abs() < 0.01 * last_place, "{format}: {mean}");
    }
}
