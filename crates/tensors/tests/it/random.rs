use hadal_tensors::{Format, Tensor, TensorSpec};

fn draw(name: &str, format: Format, count: usize, seed: u64) -> Vec<f32> {
    let tensor = Tensor::random(TensorSpec::new(name, format, [count]), seed).unwrap();
    let code = |bytes: &[u8]| bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
    tensor.as_bytes().chunks(format.bytes()).map(|bytes| format.decode(code(bytes))).collect()
}

#[test]
fn values_fill_their_range_and_stay_inside_it() {
    for format in Format::ALL {
        let values = draw("x", format, 20_001, 1);
        let share = |test: &dyn Fn(f32) -> bool| values.iter().filter(|&&value| test(value)).count() as f32 / 20_001.0;
        if format.is_integer() {
            assert_eq!(share(&|value| [0.0, 1.0, 2.0].contains(&value)), 1.0, "{format}");
            assert!([0.0, 1.0, 2.0].iter().all(|&index| share(&|value| value == index) > 0.31), "{format}");
        } else {
            assert_eq!(share(&|value| (-1.0..1.0).contains(&value)), 1.0, "{format}");
            assert!((share(&f32::is_sign_negative) - 0.5).abs() < 0.02, "{format}");
            assert!(share(&|value| value >= 0.5) > 0.23, "{format}");
        }
    }
}

#[test]
fn values_depend_on_the_seed_and_the_name() {
    let values = draw("x", Format::F32, 1 << 19, 1);
    assert_eq!(values[..100], draw("x", Format::F32, 100, 1));
    assert_ne!(values[..100], values[1 << 18..][..100]);
    assert_ne!(values[..100], draw("y", Format::F32, 100, 1));
    assert_ne!(values[..100], draw("x", Format::F32, 100, 2));
}
