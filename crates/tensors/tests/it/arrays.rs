use hadal_tensors::{Bytes, Format, Layout, Result, Tensor, TensorSpec};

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
    let values = [1.0 + 1.0 / 256.0, 1.0 + 3.0 / 256.0, 1e39, 1.0 + 1.0 / 256.0 + 1e-12];
    let codes = conform("<f8", &[4], doubles(&values), Format::Bf16, &[4]).unwrap();
    assert_eq!(codes, [0x80, 0x3f, 0x82, 0x3f, 0x80, 0x7f, 0x81, 0x3f]);
}

#[test]
fn raw_types_are_bfloat16_and_the_declared_byte() {
    assert_eq!(conform("|V2", &[1], vec![0xc0, 0x3f], Format::F32, &[1]).unwrap(), floats(&[1.5]));
    assert_eq!(conform("<V1", &[2], vec![0x7a, 1], Format::E4m3, &[2]).unwrap(), [0x7a, 1]);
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
