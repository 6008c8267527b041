//! Memory that nothing wrote.

use serde_json::json;

use super::{around, around_act, none, only, report};

#[test]
fn unwritten_memory_is_a_finding_only_if_an_output_depends_on_it() {
    let add = "copy dst=sbuf+0x300[4] src=sbuf+0x200[4]; tensor_tensor op=add dst=sbuf+0x100[4] src0=sbuf[4] src1=sbuf+0x300[4]";
    let found = only("uninitialised", &around("1", add));
    assert_eq!((&found["instructions"][0]["index"], &found["at"]["bytes"]), (&json!(1), &json!([0x200, 0x20f])));
    none(&around("1", "copy dst=sbuf+0x100[8] src=sbuf[8]"));
    none(&around("1", &add.replace("; ", "; memset dst=sbuf+0x300[4]; ")));
}

#[test]
fn an_output_must_be_written_unless_it_aliases_an_input() {
    let text = |alias| {
        format!(
            ".input x f32[4]\n.output y f32[4] {alias}\n.engine sp\ndma dst=y[12] src=x[12] semaphore=s16\nnop wait=s16>=16"
        )
    };
    assert_eq!(only("unwritten-output", &text(""))["at"], json!({"memory": "HBM", "tensor": "y", "bytes": [12, 15]}));
    none(&text("alias=x"));
}

#[test]
fn no_operation_hides_that_it_reads_unwritten_memory() {
    for op in ["max", "min", "multiply", "eq", "ne"] {
        // One element alone is unwritten, and its partner is zero or huge.
        for x in ["0", "1e6", "-1e6"] {
            let work = format!(
                "copy dst=sbuf+0x100[4] src=sbuf[4];
                 tensor_tensor op={op} dst=sbuf+0x100[1] src0=sbuf[1] src1=sbuf+0x200[1] lanes=1"
            );
            assert_eq!(only("uninitialised", &around(x, &work))["at"]["bytes"], json!([0x200, 0x203]));
        }
    }
}

#[test]
fn an_uninitialised_read_names_the_later_readers_of_the_same_bytes() {
    let found = only(
        "uninitialised",
        &around("1", "copy dst=sbuf+0x300[4] src=sbuf+0x200[4]; copy dst=sbuf+0x100[4] src=sbuf+0x200[4]"),
    );
    assert_eq!(json!([found["instructions"][0]["index"], found["instructions"][1]["index"]]), json!([1, 3]));
}

#[test]
fn an_accumulator_must_be_reset_before_its_sum_is_used() {
    let text = |command| {
        let sum = format!("activate function=relu dst=sbuf+0x100[4] src=sbuf[4] accumulator={command}");
        around_act("1", &format!("{sum}; activation_read_accumulator dst=sbuf+0x100[1]"))
    };
    assert_eq!(only("uninitialised", &text("accumulate"))["instructions"][0]["index"], 3);
    none(&text("reset_accumulate"));
}

#[test]
fn a_fault_is_traced_to_the_unwritten_index_that_causes_it() {
    let text = around("1", "indirect_copy dst=sbuf+0x100[4] data=sbuf index=sbuf+0x200 count=4 table_size=4 lanes=16")
        .replace(".engine dve", ".engine pool");
    let kinds = Vec::from_iter(report(&text).findings.iter().map(|it| it.kind.name()));
    assert_eq!(kinds, ["uninitialised", "out-of-bounds"]);
}

#[test]
fn unwritten_memory_is_also_tried_as_all_zeros() {
    let work = "copy dst=sbuf+0x100[4] src=sbuf[4];
                tensor_scalar dst=sbuf+0x400[64] src=sbuf+0x200[64] op0=eq imm0=0 lanes=1;
                tensor_reduce op=min dst=sbuf+0x100[1] src=sbuf+0x400[64] lanes=1";
    only("uninitialised", &around("1", work));
}

#[test]
fn a_test_for_equality_may_read_unwritten_memory_only_if_those_answers_go_unused() {
    let text = |kept: &str| {
        around(
            "1",
            &format!("tensor_scalar dst=sbuf+0x200[8] src=sbuf[8] op0=eq imm0=5; copy dst=sbuf+0x100[4] src={kept}"),
        )
    };
    none(&text("sbuf+0x200[4]"));
    assert_eq!(only("uninitialised", &text("sbuf+0x204[4]"))["instructions"][0]["index"], 1);
}

#[test]
fn an_accumulator_must_be_reset_in_every_lane_that_is_used() {
    let text = |lanes| {
        let sum =
            format!("activate function=relu dst=sbuf+0x200[4] src=sbuf[4] accumulator=reset_accumulate lanes={lanes}");
        around_act(
            "1",
            &format!(
                "{sum}; copy dst=sbuf+0x100[4] src=sbuf[4]; activation_read_accumulator dst=sbuf+0x100[1] lanes=2"
            ),
        )
    };
    only("uninitialised", &text(1));
    none(&text(2));
}

#[test]
fn unwritten_memory_that_cannot_reach_an_output_costs_no_further_run() {
    let reports = |work: &str| {
        // Each run reports its progress when it meets this.
        let collective = "\n.temporary sum f32[8]\n.engine pool
                          trigger_collective2 kind=all_reduce op=add src=x[8] dtype=f32\ncollective_extension dst=sum[8]";
        let ((program, inputs), mut reports) = (crate::assembled(&(around("1", work) + collective)), 0);
        let count = |_| {
            reports += 1;
            true
        };
        assert!(hadal_analysis::Analysis::new(&program, inputs).progress(count).check().unwrap().findings.is_empty());
        reports
    };
    let padded = "tensor_scalar dst=sbuf+0x200[8] src=sbuf[8] op0=add imm0=1; copy dst=sbuf+0x100[8] src=sbuf+0x200[8]";
    let masked = "memset dst=sbuf+0x400[4] value=1; copy_predicated dst=sbuf+0x100[4] src0=sbuf+0x400[4] src1=sbuf[4] src0_type=u32";
    let once = reports("copy dst=sbuf+0x100[4] src=sbuf[4]");
    assert_eq!(reports(padded), once);
    assert!(reports(&format!("copy dst=sbuf+0x100[4] src=sbuf+0x200[4]; {masked}")) > once);
}
