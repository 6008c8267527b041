use hadal_tensors::{Bytes, Element, Format, Layout, Result, Tensor, TensorSpec};

use crate::{assert_mentions, floats};

fn conform(dtype: &str, given: &[usize], bytes: Vec<u8>, format: Format, declared: &[usize]) -> Result<Vec<u8>> {
    let tensor = Tensor::from_array(TensorSpec::new("x", format, declared), &Layout::numpy(dtype, given)?, bytes)?;
    Ok(tensor.as_bytes().to_vec())
}

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn longs(values: &[i64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

#[test]
fn bytes_that_fit_are_not_copied() {
    let bytes = Bytes::from(floats(&[1.0, 2.0]));
    let layout = Layout::numpy("<f4", [1, 2]).unwrap();
    let tensor = Tensor::from_array(TensorSpec::new("x", Format::F32, [2]), &layout, bytes.clone()).unwrap();
    assert_eq!(tensor.as_bytes().as_ptr(), bytes.as_ptr());
}

#[test]
fn wider_floats_round_once_to_nearest_even() {
    // The last is a tie only after rounding to fp32.
    let values = [1.0 + 1.0 / 256.0, 1.0 + 3.0 / 256.0, f64::INFINITY, 1.0 + 1.0 / 256.0 + 1e-12];
    let codes = conform("<f8", &[4], doubles(&values), Format::Bf16, &[4]).unwrap();
    assert_eq!(codes, [0x80, 0x3f, 0x82, 0x3f, 0x80, 0x7f, 0x81, 0x3f]);
}

#[test]
fn raw_types_are_bfloat16_and_the_declared_byte() {
    assert_eq!(conform("|V2", &[1], vec![0xc0, 0x3f], Format::F32, &[1]).unwrap(), floats(&[1.5]));
    assert_eq!(conform("<V1", &[2], vec![0x77, 1], Format::E4m3, &[2]).unwrap(), [0x77, 1]);
    assert_eq!(conform("<f1", &[1], vec![0x3e], Format::F32, &[1]).unwrap(), floats(&[1.5]));
    assert_mentions(conform("|V1", &[1], vec![1], Format::F32, &[1]).unwrap_err(), &["which 8-bit format"]);
    assert_mentions(conform("<u2", &[1], vec![1, 0], Format::Bf16, &[1]).unwrap_err(), &["values or bits", "V2"]);
}

#[test]
fn long_integers_become_words_or_values() {
    let values = longs(&[-2, 1 << 32]);
    for declared in [&[4][..], &[2, 2]] {
        assert_eq!(conform("<i8", &[2], values.clone(), Format::I32, declared).unwrap(), values);
    }
    assert_eq!(conform(">i8", &[], vec![1, 2, 3, 4, 5, 6, 7, 8], Format::I32, &[2]).unwrap(), [8, 7, 6, 5, 4, 3, 2, 1]);
    assert_eq!(conform("<i8", &[2], longs(&[-2, 3]), Format::I16, &[2]).unwrap(), [0xfe, 0xff, 3, 0]);
    assert_eq!(conform("<i8", &[1], longs(&[3]), Format::F32, &[1]).unwrap(), floats(&[3.0]));
    assert_eq!(conform("|b1", &[3], vec![0, 1, 255], Format::U8, &[3]).unwrap(), [0, 1, 1]);
}

#[test]
fn an_integer_type_takes_only_what_it_holds() {
    assert_eq!(conform("<f8", &[1], doubles(&[7.0]), Format::U8, &[1]).unwrap(), [7]);
    let refusal = |dtype, bytes| conform(dtype, &[1, 2], bytes, Format::U32, &[2]).unwrap_err();
    assert_mentions(refusal("<i8", longs(&[0, -1])), &["[0, 1] is -1", "uint32"]);
    assert_mentions(refusal("<i8", longs(&[1 << 32, 0])), &["[0, 0] is 4294967296"]);
    for value in [0.5, f64::NAN, f64::INFINITY, 1e300] {
        assert_mentions(refusal("<f8", doubles(&[1.0, value])), &["[0, 1]", "cannot hold"]);
    }
}

#[test]
fn shapes_may_differ_only_by_merged_axes() {
    let with = |given: &[usize]| conform("|u1", given, vec![0; given.iter().product()], Format::U8, &[2, 3, 4]);
    for given in [&[24][..], &[1, 2, 3, 1, 4, 1], &[6, 4], &[24, 1], &[2, 3, 2, 2]] {
        assert!(with(given).is_ok(), "{given:?}");
    }
    assert_mentions(with(&[2, 4, 3]).unwrap_err(), &["`x`", "[2, 3, 4]", "[2, 4, 3]", "transposed"]);
    assert_mentions(with(&[4, 6]).unwrap_err(), &["transposed"]);
    assert_mentions(with(&[25]).unwrap_err(), &["`x`", "[2, 3, 4]", "[25]", "25 elements, not 24"]);
}

#[test]
fn fortran_order_and_big_endian_are_undone() {
    let shape = [35, 2, 1, 3, 40];
    let mut stored = vec![0u16; 35 * 2 * 3 * 40];
    for position in 0..stored.len() {
        let (a, b, c, d) = (position / 240, position / 120 % 2, position / 40 % 3, position % 40);
        stored[a + 35 * (b + 2 * (c + 3 * d))] = position as u16;
    }
    let mut layout = Layout::numpy(">u2", shape).unwrap();
    layout.fortran_order = true;
    let bytes = Vec::from_iter(stored.iter().flat_map(|value| value.to_be_bytes()));
    let tensor = Tensor::from_array(TensorSpec::new("x", Format::U16, shape), &layout, bytes).unwrap();
    assert!(tensor.as_bytes().iter().copied().eq((0..stored.len() as u16).flat_map(u16::to_le_bytes)));
}

#[test]
fn no_finite_value_becomes_an_infinity_or_a_nan() {
    use Format::*;
    // The largest value that rounds into each type, and the least that does not.
    let limits = [(F16, 65519.9, 65520.0), (Bf16, 3.39e38, 3.4e38), (F32, 3.4e38, 1e39), (E4m3, 247.9, 248.0)];
    let narrow = [(E4m3Fn, 464.0, 464.1), (E5m2, 61439.0, 61440.0), (E3m4, 15.7, 15.75), (E2m1, 6.9, 7.0)];
    for (format, held, beyond) in limits.into_iter().chain(narrow) {
        assert!(conform("<f8", &[2], doubles(&[held, -held]), format, &[2]).is_ok(), "{format}");
        let refusal = conform("<f8", &[3], doubles(&[0.0, -beyond, beyond]), format, &[3]).unwrap_err();
        assert_mentions(refusal, &["element [1] is -", "cannot hold", format.name()]);
    }
    assert_mentions(conform("<i8", &[1], longs(&[70_000]), F16, &[1]).unwrap_err(), &["[0] is 70000"]);
    assert!(conform("<f8", &[2], doubles(&[f64::NAN, f64::INFINITY]), E4m3, &[2]).is_ok());
    assert!(conform("<f8", &[1], doubles(&[f64::INFINITY]), E4m3Fn, &[1]).is_err());
    assert!(conform("<f8", &[1], doubles(&[f64::NAN]), E2m1, &[1]).is_err());
}

#[test]
fn eight_bit_floats_are_not_taken_for_another_type() {
    // 240, 256, 288 and 448 as e4m3fn.
    let (codes, spec) = (vec![0x77, 0x78, 0x79, 0x7e], TensorSpec::new("x", Format::E4m3, [4]));
    let named = Layout::new(Element::Chip(Format::E4m3Fn), [4]);
    for layout in [named, Layout::numpy("<V1", [4]).unwrap(), Layout::numpy("|V1", [4]).unwrap()] {
        assert_mentions(Tensor::from_array(spec.clone(), &layout, codes.clone()).unwrap_err(), &["[1]", "cannot hold"]);
    }
    for format in [Format::I8, Format::U8, Format::E5m2, Format::E2m1] {
        assert!(conform("<V1", &[1], vec![0x38], format, &[1]).is_err(), "{format}");
    }
}

#[test]
fn mx_tensors_take_their_words_or_their_values() {
    let with = |dtype: &str, given: Layout, bytes: Vec<u8>| {
        let tensor = Tensor::from_array(TensorSpec::with_dtype("x", dtype, [1, 1]).unwrap(), &given, bytes);
        tensor.map(|tensor| tensor.as_bytes().to_vec())
    };
    let numpy = |dtype, count| Layout::numpy(dtype, [1, count]).unwrap();
    for (dtype, words, bits) in [
        ("float8_e4m3fn_x4", "<u4", &[0x38, 0x40, 0xb0, 0x4c][..]),
        ("float8_e5m2_x4", "|V4", &[0x3c, 0x40, 0xb8, 0x46]),
        ("float4_e2m1fn_x4", "<u2", &[0x42, 0x79]),
    ] {
        assert_eq!(with(dtype, numpy("<f4", 4), floats(&[1.0, 2.0, -0.5, 6.0])).unwrap(), bits);
        assert_eq!(with(dtype, numpy(words, 1), bits.into()).unwrap(), bits);
        assert_mentions(with(dtype, numpy("<f4", 1), floats(&[1.0])).unwrap_err(), &[dtype, "1 elements, not 4"]);
        assert_mentions(with(dtype, numpy("<f4", 4), floats(&[0.0, 1e6, 0.0, 0.0])).unwrap_err(), &["cannot hold"]);
    }
    assert_eq!(with("float4_e2m1fn_x4", Layout::new(Element::F4, [4]), vec![0x42, 0x79]).unwrap(), [0x42, 0x79]);
    let scale = |value| with("float8_e8m0fnu", numpy("<f8", 1), doubles(&[value]));
    assert_eq!([0.25, 2f64.powi(-127), f64::NAN].map(|value| scale(value).unwrap()[0]), [125, 0, 255]);
    assert!([3.0, 0.0, -1.0, 2f64.powi(128)].into_iter().all(|value| scale(value).is_err()));
    assert_eq!(with("float8_e8m0fnu", numpy("|u1", 1), vec![127]).unwrap(), [127]);
}
