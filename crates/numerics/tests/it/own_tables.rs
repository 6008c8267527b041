//! Hadal's own tables against their functions, and against what the manual says of them.

use std::f64::consts::PI;

use hadal_numerics::activation::{ValidRange, generate};

use crate::activation::function;

/// One fp32 value in this many is tried, in each range.
const STRIDE: usize = 4099;

fn sigmoid(x: f64) -> f64 {
    0.5 + 0.5 * (0.5 * x).tanh()
}

/// Written apart from the generator's definitions: derivatives are taken numerically.
fn reference(name: &str, x: f64) -> f64 {
    match name {
        "sigmoid" => sigmoid(x),
        "tanh" => x.tanh(),
        "exp" => x.exp(),
        "sqrt" => x.sqrt(),
        "softplus" => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        "ln" => x.ln(),
        "sin" => x.sin(),
        "erf" => libm::erf(x),
        "gelu" => 0.5 * x * (1.0 + libm::erf(x / 2f64.sqrt())),
        "mish" => x * reference("softplus", x).tanh(),
        "gelu_tanh" => 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        "gelu_sigmoid" => x * sigmoid(1.702 * x),
        "arctan" => x.atan(),
        "rsqrt" | "abs_rsqrt" => x.abs().sqrt().recip(),
        "silu" => x * sigmoid(x),
        "reciprocal" => x.recip(),
        _ => {
            let (of, step) = (name.strip_suffix("_derivative").unwrap(), 1e-4 * x.abs().max(1.0));
            (reference(of, x + step) - reference(of, x - step)) / (2.0 * step)
        }
    }
}

fn number(text: &str) -> f64 {
    match text.split_once("2^") {
        Some((sign, exponent)) => 2f64.powi(exponent.parse().unwrap()) * if sign == "-" { -1.0 } else { 1.0 },
        None => text.parse().unwrap(),
    }
}

#[test]
fn the_manual_gives_the_measured_errors() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/activation.md")).unwrap();
    let rows = manual.lines().skip_while(|line| !line.starts_with("| Id | Function | Buckets")).skip(2);
    let (mut wrong, mut ids) = (Vec::new(), Vec::new());
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim().trim_matches('`')));
        let ["", id, name, buckets, range, floor, error, ""] = cells[..] else { panic!("{row}") };
        let (id, floor) = (id.parse().unwrap(), number(floor).max(f32::MIN_POSITIVE.into()));
        let (low, high) = range.split_once(" to ").unwrap_or(("-inf", "inf"));
        let (range, files) = (number(low)..number(high), generate(&[id]).unwrap());
        let function = function(&files, id).unwrap();
        let inputs = (0..=u32::MAX).step_by(STRIDE).map(f32::from_bits).filter(|&x| range.contains(&x.into()));
        // Beyond these bounds a sparser sample serves, as nothing there is finely divided.
        let inputs = inputs.enumerate().filter(|(index, x)| index % 16 == 0 || (1e-3..1e3).contains(&x.abs()));
        let errors = inputs.map(|(_, x)| {
            let exact = reference(name, x.into());
            (f64::from(function.evaluate(x, 0.0)) - exact).abs() / exact.abs().max(floor)
        });
        let measured =
            (format!("{}", files.buckets.len() / 32), format!("{:.1e}", errors.max_by(f64::total_cmp).unwrap()));
        assert!(measured.1.parse::<f64>().unwrap() < 1e-5, "{name} is off by {}", measured.1);
        if (measured.0.as_str(), measured.1.as_str()) != (buckets, error) {
            wrong.push(format!("{row} should have {} and {}", measured.0, measured.1));
        }
        ids.push(id);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    ids.dedup();
    let fitted = (0..=u8::MAX).filter(|&id| generate(&[id]).unwrap().buckets.len() > 2 * 32);
    assert_eq!(ids, Vec::from_iter(fitted));
}

#[test]
fn simple_functions_and_limits_are_exact() {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let inputs = [-inf, -4.0, 0.0, 4.0, inf, nan];
    for (id, results) in [
        (1, [-inf, -4.0, 0.0, 4.0, inf, nan]),
        (2, [0.0, 0.0, 0.0, 4.0, inf, nan]),
        (3, [-inf, -0.04, 0.0, 4.0, inf, nan]),
        (4, [-inf, -1.0, 0.0, 4.0, inf, nan]),
        (7, [0.0, (-4f64).exp() as f32, 1.0, 4f64.exp() as f32, inf, nan]),
        (8, [nan, nan, 0.0, 2.0, inf, nan]),
        (10, [nan, nan, -inf, 4f64.ln() as f32, inf, nan]),
        (11, [1.0, 1.0, 1.0, 1.0, 1.0, nan]),
        (12, [0.0, 0.0, 1.0, 1.0, 1.0, nan]),
        (13, [0.01, 0.01, 1.0, 1.0, 1.0, nan]),
        (21, [-1.0, -1.0, 0.0, 1.0, 1.0, nan]),
        (29, [nan, nan, inf, 0.5, 0.0, nan]),
        (30, [inf, 16.0, 0.0, 16.0, inf, nan]),
        (31, [-1.0, -1.0, 0.0, 1.0, 1.0, nan]),
        (33, [inf, 4.0, 0.0, 4.0, inf, nan]),
        (34, [0.0, 0.5, inf, 0.5, 0.0, nan]),
        (35, [0.0, 1.0, 1.0, 1.0, 0.0, 0.0]),
        (128, [-inf, -4.0, 0.0, 4.0, inf, nan]),
        (129, [-0.0, -0.25, inf, 0.25, 0.0, nan]),
        (130, [0.0; 6]),
    ] {
        let function = function(&generate(&[id]).unwrap(), id).unwrap();
        assert_eq!(inputs.map(|x| function.evaluate(x, 0.25).to_bits()), results.map(f32::to_bits), "function {id}");
    }
}

#[test]
fn the_documented_ranges_are_accurate_to_their_ends() {
    let power = |exponent| 2f32.powi(exponent);
    for (id, name, least, most) in [
        (8, "sqrt", power(-116), power(118)),
        (10, "ln", power(-64), power(64)),
        (19, "sin", -PI as f32, PI as f32),
        (28, "arctan", -PI as f32 / 2.0, PI as f32 / 2.0),
        (29, "rsqrt", power(-87), power(97)),
        (34, "abs_rsqrt", -power(97), -power(-87)),
        (129, "reciprocal", -power(42), -power(-42)),
    ] {
        let function = function(&generate(&[id]).unwrap(), id).unwrap();
        let range = function.valid_range().unwrap();
        assert_eq!(Some(range), ValidRange::of(id));
        assert!([least, most, 0.0, f32::INFINITY, f32::NAN].iter().all(|&x| range.contains(x)), "{name}");
        assert!(!range.contains(least.next_down()) && !range.contains(most.next_up()), "{name}");
        let inputs = [least, most, 1.99 * power(-86), 1e-12, -1e-12, 1e20, 1f32.next_up(), 1f32.next_down()];
        for x in inputs.into_iter().filter(|&x| range.contains(x)) {
            let (result, exact) = (f64::from(function.evaluate(x, 0.0)), reference(name, x.into()));
            let floor = if name == "sin" { 1.0 } else { 0.0 };
            assert!((result - exact).abs() <= 1e-5 * exact.abs().max(floor), "{name}({x:e}) is {result}");
        }
    }
    assert_eq!(ValidRange::of(7), None);
}

/// Stored assembly files rely on these sizes for their functions to fit in one set.
#[test]
fn no_table_outgrows_its_released_size() {
    #[rustfmt::skip]
    let released = [
        (5, 101), (6, 29), (7, 781), (8, 470), (9, 90), (10, 429), (14, 71), (15, 72), (19, 133), (21, 24), (22, 94),
        (23, 91), (24, 102), (25, 87), (26, 106), (28, 65), (29, 765), (32, 56), (34, 764), (36, 106), (37, 76),
        (38, 66), (129, 842),
    ];
    for (id, buckets) in released {
        assert!(generate(&[id]).unwrap().buckets.len() / 32 <= buckets, "function {id}");
    }
}
