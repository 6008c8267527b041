//! Tables, evaluated by the kernels and by a plain reading of their files.

use hadal_numerics::activation::{Error, Files, Function, Operands, Set, generate};
use hadal_numerics::{Dither, LANES, Row, Simd, canonical};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const EDGES: [u32; 8] = [0, 1, 0x7f_ffff, 0x80_0000, 0x3f80_0000, 0x7f7f_ffff, 0x7f80_0000, 0x7fa0_1234];

pub fn function(files: &Files, id: u8) -> Result<Function, Error> {
    Set::parse(&files.profile, &files.buckets, &files.control)?.function(id).unwrap()
}

fn record(files: &Files) -> Value {
    serde_json::from_slice::<Value>(&files.profile).unwrap()["profile_meta_data"][0].take()
}

fn edited(mut files: Files, changes: Value) -> Files {
    let mut profile: Value = serde_json::from_slice(&files.profile).unwrap();
    profile["profile_meta_data"][0].as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    files.profile = serde_json::to_vec(&profile).unwrap();
    files
}

/// The format's definition, straight from the files.
fn by_definition(files: &Files, record: &Value, input: f32, alpha: f32) -> u32 {
    let key = |name: &str| record[name].as_i64().unwrap();
    match input {
        0.0 => return key("fzero_result") as u32,
        f32::INFINITY => return key("fpinf_result") as u32,
        f32::NEG_INFINITY => return key("fninf_result") as u32,
        _ if input.is_nan() => return key("fnan_result") as u32,
        _ if key("func_id") == 4 => return canonical(if input > 0.0 { input } else { alpha * input }),
        _ => {}
    }
    let negative = if key("symmetry_opt_en") == 0 { input < 0.0 } else { key("symmetry_opt_use_neg_region") != 0 };
    let (side, u) = if negative { ("neg", -input.abs()) } else { ("pos", input.abs()) };
    let sided = |name: &str| key(&name.replace('S', side));
    let word = |file: &[u8], at: i64| u32::from_le_bytes(file[at as usize..][..4].try_into().unwrap());
    let (e, m) = (i64::from(u.to_bits() >> 23 & 0xff), i64::from(u.to_bits() & 0x7f_ffff));
    let bucket = if (e, m) >= (sided("large_S_signal_exp_threshold"), sided("large_S_signal_mantissa_threshold")) {
        sided("S_large_signal_pwl_control")
    } else if e < sided("small_S_signal_exp_threshold") {
        sided("S_small_signal_pwl_control")
    } else {
        let entry = i64::from(word(&files.control, 32 * (sided("pwl_control_base_S") + e - 127 - key("exp_offset"))));
        (entry & 0x7ff) + (m >> (entry >> 11 & 31) & ((1 << (entry >> 16 & 15)) - 1))
    };
    let [d0, d1, d2, d3, centre] = [0, 4, 8, 12, 16].map(|at| f32::from_bits(word(&files.buckets, 32 * bucket + at)));
    let t = u - centre;
    let y = t.mul_add(t.mul_add(t.mul_add(d3, d2), d1), d0);
    let mirrored =
        if key("sym_invert_sign_point") == 0 { y } else { -y } + f32::from_bits(key("symmetry_point") as u32);
    canonical(if u == input { y } else { mirrored })
}

/// Checks the scalar form and every kernel on edge values, arbitrary bits, and values near 1.
fn check(files: &Files, id: u8, seed: u64) {
    let (function, record, mut random) = (function(files, id).unwrap(), record(files), Dither::new(seed, 0));
    let moderate = |row: Row| Row(row.0.map(|bits| (bits & 0x87ff_ffff) + 0x3b80_0000));
    let mut rows = vec![Row::from_fn(|lane| EDGES[lane % 8] | (lane as u32 / 8 % 2) << 31)];
    rows.extend((0..10).map(|row| if row < 3 { random.draw() } else { moderate(random.draw()) }));
    // Tiny values, and those whose `exp` is subnormal.
    rows.push(Row(random.draw().0.map(|bits| bits & 0x81ff_ffff)));
    rows.push(Row::from_fn(|lane| (-86.0 - 0.57 * lane as f32).to_bits()));
    let (scales, biases) = (moderate(random.draw()), moderate(random.draw()));
    // The first half of the lanes get their inputs unchanged.
    let half = |neutral: f32, row: Row| Row::from_fn(|lane| if lane < 16 { neutral.to_bits() } else { row.0[lane] });
    for scale in [half(1.0, scales), Row::splat(1f32.to_bits())] {
        let operands = Operands { scale, bias: half(-0.0, biases), alpha: moderate(random.draw()) };
        let expect = |row: &Row, lane: usize| {
            let input = row.floats()[lane].mul_add(operands.scale.floats()[lane], operands.bias.floats()[lane]);
            let (alpha, of) = (operands.alpha.floats()[lane], format!("function {id} of {input:e}"));
            let expected = by_definition(files, &record, input, alpha);
            assert_eq!(function.evaluate(input, alpha).to_bits(), expected, "{of}");
            expected
        };
        let expected = Vec::from_iter(rows.iter().map(|row| Row::from_fn(|lane| expect(row, lane))));
        for simd in Simd::available() {
            let mut results = vec![Row::ZERO; rows.len()];
            function.apply(simd, &operands, &rows, &mut results);
            assert_eq!(results, expected, "function {id} with {}", simd.name());
        }
    }
}

fn defined() -> impl Iterator<Item = (u8, Files)> {
    (0..=u8::MAX).map(|id| (id, generate(&[id]).unwrap())).filter(|(_, files)| !files.buckets.is_empty())
}

#[test]
fn kernels_follow_the_definition_for_every_own_table() {
    // Under a name like AWS's, a table gets no range reduction.
    let foreign = defined().map(|(id, files)| (id, edited(files, json!({"func_name": "f_40p"}))));
    assert_eq!(foreign.inspect(|(id, files)| check(files, *id, 1)).count(), 36);
}

#[test]
fn kernels_reduce_the_range_as_the_scalar_form_does() {
    let mut random = Dither::new(2, 0);
    let rows = Vec::from_iter((0..20).map(|_| random.draw()));
    let operands = Operands { scale: Row::splat(3f32.to_bits()), bias: Row::ZERO, alpha: Row::ZERO };
    for id in [8, 10, 29, 34, 129] {
        let function = function(&generate(&[id]).unwrap(), id).unwrap();
        let expect = |row: &Row| Row(row.floats().map(|x| function.evaluate(3.0 * x, 0.0).to_bits()));
        for simd in Simd::available() {
            let mut results = vec![Row::ZERO; rows.len()];
            function.apply(simd, &operands, &rows, &mut results);
            assert_eq!(results, Vec::from_iter(rows.iter().map(expect)), "function {id} with {}", simd.name());
        }
    }
}

#[test]
fn a_shortcut_rests_on_the_table_and_not_on_the_id() {
    let changes = [
        json!({"fzero_result": 1}),
        json!({"fnan_result": 0}),
        json!({"fpinf_result": 0x7f7f_0000}),
        json!({"fninf_result": 5}),
        json!({"symmetry_opt_en": 1}),
        json!({"symmetry_opt_en": 1, "symmetry_opt_use_neg_region": 1, "symmetry_point": 0x3f80_0000}),
        json!({"large_neg_signal_mantissa_threshold": 2, "small_neg_signal_exp_threshold": 1}),
    ];
    for id in [2, 30, 128] {
        let plain = generate(&[id]).unwrap();
        changes.iter().for_each(|change| check(&edited(plain.clone(), change.clone()), id, 2));
        for (word, value) in (0..16).flat_map(|word| [(word, -0.0), (word, 0.5f32)]) {
            let mut files = plain.clone();
            files.buckets[4 * word..][..4].copy_from_slice(&value.to_le_bytes());
            check(&files, id, 3);
        }
    }
}

#[test]
fn the_cubic_and_the_scale_are_fused() {
    // (1 + 2^-12)^2 - (1 + 2^-11) is 2^-24, all of which a rounded product loses.
    let (factor, addend) = (1.0 + 2f32.powi(-12), -1.0 - 2f32.powi(-11));
    let mut files = generate(&[128]).unwrap();
    let operands =
        Operands { scale: Row::splat(factor.to_bits()), bias: Row::splat(addend.to_bits()), alpha: Row::ZERO };
    let mut rows = [Row::ZERO];
    function(&files, 128).unwrap().apply(Simd::best(), &operands, &[operands.scale], &mut rows);
    assert_eq!(*rows[0].floats(), [2f32.powi(-24); LANES]);
    files.buckets[..8].copy_from_slice(bytemuck::bytes_of(&[addend, factor]));
    assert_eq!(function(&files, 128).unwrap().evaluate(factor, 0.0), 2f32.powi(-24));
}

#[test]
fn a_row_with_subnormals_is_rounded_once_too() {
    let (function, random) = (function(&generate(&[128]).unwrap(), 128).unwrap(), &mut Dither::new(4, 0));
    for _ in 0..200 {
        // Products of 13-bit values often lie on a tie, which an addend far below f64's last place must break.
        let [mut x, scale] = [(); 2].map(|()| Row(random.draw().0.map(|bits| bits & 0x807f_f800 | 0x3f80_0000)));
        let bias = Row(random.draw().0.map(|bits| bits & 0xbfff_ffff));
        x.0[0] = 5;
        let wanted = Row::from_fn(|lane| x.floats()[lane].mul_add(scale.floats()[lane], bias.floats()[lane]).to_bits());
        for simd in Simd::available() {
            let mut results = [Row::ZERO];
            function.apply(simd, &Operands { scale, bias, alpha: Row::ZERO }, &[x], &mut results);
            assert_eq!(results, [wanted], "{}", simd.name());
        }
    }
}

#[test]
fn tables_that_cannot_be_used_are_refused_by_cause() {
    let refusal = |files: &Files| function(files, 7).unwrap_err().to_string();
    let exp = generate(&[7]).unwrap();
    assert_eq!(function(&edited(exp.clone(), json!({"use_multipass": true})), 7).unwrap_err(), Error::Multipass);
    assert!(refusal(&edited(exp.clone(), json!({"exp_offset": 0}))).contains("control entry -6"));
    assert!(refusal(&Files { buckets: exp.buckets[..3200].to_vec(), ..exp.clone() }).contains("uses bucket"));
    assert!(refusal(&Files { control: vec![0; 3], ..exp.clone() }).contains("control entries"));
    assert!(refusal(&Files { profile: b"{".to_vec(), ..exp }).contains("bad JSON"));
    assert!(generate(&[7, 29, 129]).unwrap_err().to_string().contains("rsqrt"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn kernels_follow_the_definition_for_any_table(
        seed: u64,
        results: [u32; 5],
        flags: [bool; 3],
        small in 0..140u32,
        large in (110..260u32, 0..0x90_0000u32),
    ) {
        let mut random = Dither::new(seed, 1);
        let mut words = |rows| Vec::from_iter((0..rows).flat_map(|_| random.draw().0));
        // Runs of up to 32 buckets, from any of the first 64, chosen by any bits.
        let control = words(64).into_iter().map(|bits| bits & 0x5_f83f);
        let buckets = words(24).into_iter().map(|bits| if bits % 16 == 0 { bits } else { bits & 0x81ff_ffff | 0x3e00_0000 });
        let mut record = record(&generate(&[7]).unwrap());
        record.as_object_mut().unwrap().extend(json!({
            "fzero_result": results[0], "fnan_result": results[1], "fpinf_result": results[2],
            "fninf_result": results[3], "symmetry_point": results[4] & 0xbfff_ffff,
            "symmetry_opt_en": u8::from(flags[0]), "symmetry_opt_use_neg_region": u8::from(flags[1]),
            "sym_invert_sign_point": u8::from(flags[2]),
            "exp_offset": -127, "pwl_control_base_pos": 0, "pwl_control_base_neg": 1,
            "small_pos_signal_exp_threshold": small, "pos_small_signal_pwl_control": 3,
            "neg_small_signal_pwl_control": 4, "pos_large_signal_pwl_control": 5, "neg_large_signal_pwl_control": 6,
            "large_neg_signal_exp_threshold": large.0, "large_neg_signal_mantissa_threshold": large.1,
        }).as_object().unwrap().clone());
        let files = Files {
            profile: serde_json::to_vec(&json!({"profile_meta_data": [record], "ctl_entry_cnt": 256})).unwrap(),
            buckets: buckets.flat_map(u32::to_le_bytes).collect(),
            control: control.flat_map(u32::to_le_bytes).collect(),
        };
        check(&files, 7, seed);
    }
}
