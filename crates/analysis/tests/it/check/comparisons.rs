//! Comparisons of unwritten memory, which give the same answer to nearly all garbage.

use serde_json::json;

use super::{around, around_act, none, only};

const COPY: &str = "copy dst=sbuf+0x300[8] src=sbuf+0x200[8]";

#[test]
fn unwritten_memory_is_followed_to_a_comparison_and_both_are_named() {
    let moved = [COPY, "tensor_scalar dst=sbuf+0x300[8] src=sbuf+0x200[8] op0=max imm0=2"];
    let tests = [
        "tensor_scalar dst=sbuf+0x100[4] src=sbuf+0x300[4] op0=eq imm0=5",
        "tensor_tensor dst=sbuf+0x100[4] src0=sbuf[4] src1=sbuf+0x300[4] op=ne",
        "tensor_scalar dst=sbuf+0x100[4] src=sbuf[4] op0=eq imm0=sbuf+0x300",
        "scalar_tensor_tensor dst=sbuf+0x100[4] src0=sbuf[4] src1=sbuf+0x300[4] op0=add scalar=1 op1=eq",
    ];
    for (moved, test) in moved.into_iter().flat_map(|moved| tests.map(|test| (moved, test))) {
        let found = only("uninitialised", &around("5", &format!("{moved}; {test}")));
        let named = [0, 1].map(|it| found["instructions"][it]["index"].clone());
        assert_eq!(json!([named, found["at"]["bytes"]]), json!([[1, 3], [0x200, 0x21f]]), "{test}");
    }
}

#[test]
fn it_is_followed_through_a_spill() {
    let text = around("1", "nop wait=s18>=32; tensor_scalar dst=sbuf+0x100[4] src=sbuf+0x300[4] op0=eq imm0=5");
    let spill = ".engine act
                 dma dst=spill[16,2] src=sbuf+0x200[16,2:{PARTITION}] semaphore=s18
                 dma dst=sbuf+0x300[16,2:{PARTITION}] src=spill[16,2] semaphore=s18";
    only("uninitialised", &format!(".temporary spill f32[8]\n{text}\n{spill}"));
}

#[test]
fn a_test_for_a_narrow_range_hides_nothing() {
    let work = "tensor_scalar dst=sbuf+0x400[4] src=sbuf+0x300[4] op0=gt imm0=3;
                tensor_scalar dst=sbuf+0x500[4] src=sbuf+0x300[4] op0=lt imm0=5;
                tensor_tensor dst=sbuf+0x100[4] src0=sbuf+0x400[4] src1=sbuf+0x500[4] op=multiply";
    only("uninitialised", &around("1", &format!("{COPY}; {work}")));
}

#[test]
fn a_clamp_of_integers_is_a_comparison() {
    let distance = |kind| {
        format!("tensor_scalar dst=sbuf+0x300[8] src=sbuf+0x200[8] op0=abs_diff imm0=5 src_type=i32 dst_type={kind}")
    };
    for kind in ["i32", "f32"] {
        let clamp = format!("tensor_scalar dst=sbuf+0x100[4] src=sbuf+0x300[4] op0=min imm0=1 src_type={kind}");
        let text = |before: &str, after: &str| around("1", &format!("{before}; {}; {clamp}; {after}", distance(kind)));
        let found = only("uninitialised", &text("nop", "nop"));
        assert_eq!(found["at"]["bytes"], json!([0x200, 0x21f]), "{kind}");
        none(&text("memset dst=sbuf+0x200[4]", "nop"));
        none(&text("nop", "tensor_scalar dst=sbuf+0x100[4] src=sbuf+0x100[4] op0=multiply imm0=0"));
    }
    let peak = "activate function=abs dst=sbuf+0x300[4] src=sbuf+0x200[4] src_type=i32 bias=-5;
                activate function=relu dst=sbuf+0x100[4] src=sbuf+0x300[4] scale=-1 bias=1";
    only("uninitialised", &around_act("1", peak));
}

#[test]
fn a_difference_that_is_tested_for_zero_is_a_comparison() {
    let text = |test: &str| {
        let difference = "tensor_scalar_bitwise dst=sbuf+0x400[4] src=sbuf+0x200[4] op0=xor imm0=5 dtype=u32";
        around("1", &format!("{difference}; memset dst=sbuf+0x100[4]; {test}"))
    };
    only("uninitialised", &text("copy_predicated dst=sbuf+0x100[4] src0=sbuf+0x400[4] src1=sbuf[4] src0_type=u32"));
    let both =
        |other| format!("tensor_tensor op=logical_and dst=sbuf+0x100[4] src0=sbuf+0x400[4] src1={other} src0_type=u32");
    only("uninitialised", &text(&both("sbuf[4]")));
    none(&text(&both("sbuf+0x100[4]")));
}

#[test]
fn answers_are_followed_through_the_accumulator_and_through_a_search() {
    let count = "tensor_scalar_cache_reduce dst=sbuf+0x400[4] src=sbuf+0x300[4] op0=eq imm0=5 op1=add accumulator=reset_accumulate;
                 copy dst=sbuf+0x100[4] src=sbuf[4]; dve_read_accumulator dst=sbuf+0x100[1]";
    let search = "match_value_load src=sbuf[8:0]; find_index8 dst=sbuf+0x100[8] src=sbuf+0x300[8] dst_type=u32";
    for work in [count, search] {
        only("uninitialised", &around("5", &format!("{COPY}; {work}")));
    }
}

#[test]
fn a_branch_must_not_test_unwritten_memory() {
    let text = |written: &str| {
        let branch = "tensor_load data=r1 address=sbuf+0x300 dtype=i32; branch condition=eq left=r1 imm=5 target=skip";
        around("1", &format!("{written}; {COPY}; {branch}; copy dst=sbuf+0x100[4] src=sbuf[4]\nskip:"))
    };
    only("uninitialised", &text("nop"));
    none(&text("memset dst=sbuf+0x200[1]"));
}

#[test]
fn garbage_that_is_masked_before_a_comparison_is_no_finding() {
    let work = "memset dst=sbuf+0x400[4] value=1;
                copy_predicated dst=sbuf+0x300[4] src0=sbuf+0x400[4] src1=sbuf[4] src0_type=u32;
                tensor_scalar dst=sbuf+0x500[8] src=sbuf+0x300[8] op0=eq imm0=5";
    let text = |kept: &str| around("1", &format!("{COPY}; {work}; copy dst=sbuf+0x100[4] src={kept}"));
    none(&text("sbuf+0x500[4]"));
    only("uninitialised", &text("sbuf+0x504[4]"));
}
