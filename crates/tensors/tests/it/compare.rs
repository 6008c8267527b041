use hadal_tensors::{Comparison, Format, Layout, Reference, Tolerance};

use crate::{floats, tensor};

fn compare(actual: &[f32], expected: &[f32], absolute: f64, relative: f64) -> Comparison {
    let [actual, expected] = [actual, expected].map(|of| tensor("y", Format::F32, &[2, of.len() / 2], floats(of)));
    actual.compare(&expected, Tolerance { absolute, relative }).unwrap()
}

#[test]
fn reports_the_count_and_the_largest_error() {
    let (mut actual, expected) = (vec![2.0; 100_000], vec![2.0; 100_000]);
    (actual[3], actual[50_007], actual[99_999]) = (2.25, 2.5, 1.5);
    assert_eq!(
        compare(&actual, &expected, 0.0, 0.0).to_string(),
        "3 of 100000 elements differ; the largest error is 5.000e-1 at [1, 7]: 2.5, expected 2"
    );
    assert_eq!(compare(&actual, &expected, 0.25, 0.0).differing, 2);
    assert_eq!(compare(&actual, &expected, 0.25, 0.125).differing, 0);
}

#[test]
fn points_at_an_element_that_differs() {
    let comparison = compare(&[1001.0, 0.5], &[1000.0, 0.25], 0.0, 0.01);
    assert_eq!((comparison.differing, comparison.largest.unwrap().index), (1, vec![1, 0]));
}

#[test]
fn no_tolerance_excuses_a_misplaced_nan_or_infinity() {
    let (nan, inf) = (f32::NAN, f32::INFINITY);
    for expected in [[-nan, inf, 0.0, 1.0], [nan, inf, -0.0, 1.0]] {
        let comparison = compare(&[nan, inf, -0.0, 1.0], &expected, 0.0, 0.0);
        assert_eq!(comparison.to_string(), "equal; 1 of 4 elements are NaN on both sides");
    }
    assert_eq!(compare(&[nan, 1.0, inf, 1.0], &[1.0, nan, -inf, inf], 1e30, 1.0).differing, 4);
}

#[test]
fn long_integers_are_compared_exactly() {
    let [one, other] = [1u64 << 60, (1 << 60) + 1].map(|of| tensor("y", Format::U64, &[1], of.to_le_bytes().into()));
    assert_eq!(one.compare(&other, Tolerance::default()).unwrap().differing, 1);
}

#[test]
fn a_reference_is_not_rounded_to_the_type_of_the_tensor() {
    // An infinity, 0 and 1.5.
    let actual = tensor("y", Format::F16, &[3], vec![0, 0x7c, 0, 0, 0, 0x3e]);
    let reference =
        Reference::from_array(actual.spec(), &Layout::numpy("<f4", [3]).unwrap(), floats(&[7e9, 1e-9, 1.5]));
    let differing = |absolute| {
        actual.compare_with(reference.as_ref().unwrap(), Tolerance { absolute, relative: 0.01 }).unwrap().differing
    };
    assert_eq!([differing(0.0), differing(1e-6)], [2, 1]);
}
