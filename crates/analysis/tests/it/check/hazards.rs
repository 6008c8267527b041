//! Single instructions whose results the chip does not promise.

use serde_json::json;

use super::{around, around_act, findings, none, note, only};

#[test]
fn an_argument_out_of_range_is_a_finding_if_it_reaches_an_output() {
    let sine = |to| format!("activate function=sin dst=sbuf+{to}[4] src=sbuf[4]");
    let found = only("out-of-range", &around_act("repeat(6, 1), 9, 1", &sine("0x100")));
    assert_eq!(json!([found["argument"], found["lane"], found["element"]]), json!([9.0, 1, 2]));
    none(&around_act("3", &sine("0x100")));
    let unused = format!("{}; copy dst=sbuf+0x100[4] src=sbuf[4]", sine("0x200"));
    assert!(note(&around_act("9", &unused)).starts_with("out-of-range that reaches no output"));
    let both = format!("{};\n{}", sine("0x200"), sine("0x100"));
    assert_eq!(only("out-of-range", &around_act("9", &both))["instructions"][0]["index"], 5);
}

#[test]
fn a_copy_must_not_take_its_bias_from_memory() {
    let text = |function, bias| {
        around_act("1", &format!("activate function={function} dst=sbuf+0x100[4] src=sbuf[4] bias={bias}"))
    };
    assert_eq!(only("ignored-operand", &text("copy", "sbuf+4"))["at"]["bytes"], json!([4, 7]));
    none(&text("copy", "10"));
    none(&text("identity", "sbuf+4"));
}

#[test]
fn a_product_must_not_depend_on_marks_left_in_psum() {
    let product = |flags| format!("matmul dst=psum[4] src=sbuf[4] dtype=bf16 rows=2 columns=2 {flags}");
    let text = |dve: &str, earlier: &str, flags| {
        let (product, copy) = (product(flags), "copy dst=sbuf+0x100[4] src=psum[4] lanes=2 wait=s5>=2");
        let pe = format!("ldweights src=sbuf[2] dtype=bf16 rows=2 columns=2 wait=s16>=16\n{earlier} update=s5+1");
        around("1", &format!("nop wait=s5>=1; {dve} update=s6+1; {copy}"))
            + &format!("\n.engine pe\n{pe}\n{product} wait=s6>=1 update=s5+1")
    };
    let (hundred, opened) = ("memset dst=psum[4] value=0x42c80000", product("first"));
    only("psum-marks", &text("nop", "nop", ""));
    only("psum-marks", &text(hundred, "nop", ""));
    only("psum-marks", &text(hundred, &opened, ""));
    none(&text("memset dst=psum[4]", "nop", ""));
    none(&text(hundred, "nop", "first"));
    none(&text("nop", &opened.replace("psum[", "psum+0x40["), ""));
    none(&format!(".target trn3\n{}", text(hundred, "nop", "onto")));
}

/// PE makes two products into the same place, and DVE does something between them.
fn between_products(target: &str, place: &str, dve: &str) -> String {
    let product = format!("matmul {place} src=sbuf[4] dtype=bf16 rows=2 columns=2 update=s5+1");
    let work = format!("nop wait=s5>=1; {dve} update=s6+1; nop wait=s5>=2; copy dst=sbuf+0x100[4] src=psum[4] lanes=2");
    format!(
        ".target {target}\n{}\n.engine pe\nldweights src=sbuf[2] dtype=bf16 rows=2 columns=2 wait=s16>=16
         {product} first\n{product} wait=s6>=1",
        around("1.1", &work)
    )
}

#[test]
fn the_lanes_that_a_shuffle_skips_keep_their_marks() {
    let text = |mask| {
        let shuffle =
            format!("load_mask mask=[{mask}{}]; stream_shuffle dst=psum[4] src=sbuf[4] lanes=32", ",255".repeat(29));
        between_products("trn2", "dst=psum[4]", &shuffle)
    };
    none(&text("255,255,0"));
    only("psum-marks", &text("255,0,255"));
}

#[test]
fn a_write_leaves_the_marks_of_the_bf16_beside_it() {
    let text = |offset| {
        let fill = format!("copy dst=psum+{offset}[4:2] src=sbuf[4] dtype=bf16 lanes=2");
        between_products("trn3", "dst=psum[4:2] dst_type=bf16", &fill)
    };
    none(&text(2));
    assert_eq!(findings(&text(0))[0]["kind"], "psum-marks");
}
