use hadal_analysis::Analysis;
use hadal_machine::{Options, Schedule};
use serde_json::{Value, json};

/// The findings, whose kinds must not depend on the schedule.
fn findings(text: &str) -> Vec<Value> {
    let [eager, others @ ..] = [Schedule::Eager, Schedule::Lazy, Schedule::Seeded(3)].map(|schedule| {
        let ((program, inputs), mut options) = (crate::assembled(text), Options::default());
        options.schedule = schedule;
        let findings = Analysis::new(&program, inputs).options(&options).check().unwrap().findings;
        Vec::from_iter(findings.iter().map(|finding| json!(finding)))
    });
    for other in others {
        assert_eq!(other.first().map(|it| &it["kind"]), eager.first().map(|it| &it["kind"]));
    }
    eager
}

fn only(kind: &str, text: &str) -> Value {
    let mut all = findings(text);
    assert!(all.len() == 1 && all[0]["kind"] == kind, "{all:#?}");
    all.remove(0)
}

fn none(text: &str) {
    assert_eq!(findings(text), [Value::Null; 0]);
}

/// Loads `x` to SBUF's start, and stores `y` from 0x100 once DVE has done its work.
fn around(x: &str, dve: &str) -> String {
    format!(
        ".input x f32[2, 4] = {x}
         .output y f32[2, 4]
         .engine sp
             dma dst=sbuf[16,2:{{PARTITION}}] src=x[16,2] semaphore=s16
             dma dst=y[16,2] src=sbuf+0x100[16,2:{{PARTITION}}] semaphore=s17 wait=s7>=1
         .engine dve
             nop wait=s16>=16
             {}
             drain update=s7+1",
        dve.replace(';', "\ndrain\n")
    )
}

#[test]
fn a_race_names_both_instructions_the_bytes_and_the_missing_wait() {
    let race = only(
        "race",
        ".engine dve\nmemset dst=sbuf+0x40[8] update=s6+1\n.engine act\ncopy dst=sbuf+0x100[4] src=sbuf+0x50[4]",
    );
    assert_eq!([0, 1].map(|it| race["instructions"][it]["source"].clone()), ["test.hasm:3", "test.hasm:5"]);
    assert_eq!(race["at"], json!({"memory": "SBUF", "core": 0, "partitions": [0, 127], "bytes": [0x50, 0x5f]}));
    assert_eq!(race["wait"], "s6>=1");
}

#[test]
fn an_update_in_place_is_told_to_wait_for_its_load() {
    let text = ".input x f32[4]
                .engine sp\ndma dst=sbuf[16] src=x[16] semaphore=s16
                .engine dve\ntensor_scalar dst=sbuf[4] src=sbuf[4] op0=add imm0=1 update=s6+1";
    assert_eq!(only("race", text)["wait"], "s16>=16");
}

#[test]
fn interleaved_bytes_and_chains_of_waits_are_no_race() {
    none(".engine dve\nmemset dst=sbuf[8:2]\n.engine pool\nmemset dst=sbuf+4[8:2]");
    none(
        ".engine dve\nmemset dst=sbuf[8] update=s6+1
         .engine sp\nnop wait=s6>=1 update=s7+1
         .engine pool\nmemset dst=sbuf[8] wait=s7>=1",
    );
}

#[test]
fn a_count_proves_only_the_transfers_without_which_it_cannot_be_reached() {
    let text = |issuer, count| {
        format!(
            ".input x f32[4]
             .engine sp\ndma dst=sbuf[16] src=x[16] semaphore=s16
             .engine {issuer}\ndma dst=sbuf+0x10[16] src=x[16] semaphore=s16
             .engine dve\ncopy dst=sbuf+0x100[4] src=sbuf[4] wait=s16>={count}"
        )
    };
    none(&text("sp", 16));
    only("race", &text("act", 16));
    none(&text("act", 32));
}

#[test]
fn an_engine_must_wait_for_its_own_result_while_that_is_in_flight() {
    let text = |between: usize, wait| {
        let others = "memset dst=sbuf+0x200[4]\n".repeat(between);
        format!(".engine dve\nmemset dst=sbuf[4] update=s6+1\n{others}copy dst=sbuf+0x100[4] src=sbuf[4] {wait}")
    };
    only("race", &text(6, ""));
    none(&text(7, ""));
    none(&text(0, "wait=s6>=1"));
}

#[test]
fn cores_race_in_hbm_unless_a_barrier_lies_between() {
    let text = |barrier| {
        format!(
            ".output y f32[4]
             .core 0\n.engine sp\ndma dst=y[16] src=sbuf[16] semaphore=s16\nnop wait=s16>=16\n{barrier}
             .core 1\n.engine sp\n{barrier}\ndma dst=sbuf[16] src=y[16] semaphore=s16"
        )
    };
    let races = |text: String| findings(&text).iter().filter(|it| it["at"]["tensor"] == "y").count();
    assert_eq!([races(text("")), races(text("core_barrier"))], [1, 0]);
}

#[test]
fn the_races_of_one_line_are_one_finding() {
    let text = ".repeat i < 5\n.engine dve\nmemset dst=sbuf+{16*i}[4]\n.engine pool\nmemset dst=sbuf+{16*i}[4]\n.end";
    assert_eq!(only("race", text)["occurrences"], 5);
}

#[test]
fn a_deadlock_gives_the_most_that_a_semaphore_can_reach_or_the_cycle() {
    let short = only("deadlock", ".engine dve\nnop update=s6+1\nnop wait=s6>=3\nnop update=s6+1");
    let waiter = json!({"core": 0, "engine": "DVE", "semaphore": 6, "threshold": 3, "value": 1, "most": 2});
    assert_eq!((&short["waiters"], &short["cycle"]), (&json!([waiter]), &json!([])));
    let cycle = only("deadlock", ".engine pe\nnop wait=s6>=1 update=s5+1\n.engine dve\nnop wait=s5>=1 update=s6+1");
    assert_eq!(cycle["cycle"], json!(["core 0 PE", "core 0 DVE"]));
}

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
    let text =
        |alias| format!(".input x f32[4]\n.output y f32[4] {alias}\n.engine sp\ndma dst=y[12] src=x[12] semaphore=s16");
    assert_eq!(only("unwritten-output", &text(""))["at"], json!({"memory": "HBM", "tensor": "y", "bytes": [12, 15]}));
    none(&text("alias=x"));
}

#[test]
fn a_nan_is_traced_to_the_first_instruction_whose_result_reaches_an_output() {
    let work = "reciprocal dst=sbuf+0x200[4] src=sbuf[4];
                reciprocal dst=sbuf+0x300[4] src=sbuf[4];
                tensor_tensor op=subtract dst=sbuf+0x100[4] src0=sbuf+0x300[4] src1=sbuf+0x300[4]";
    let nan = only("nan", &around("1, 1, 1, 1, 1, 1, 0, 1", work));
    assert_eq!(
        json!([nan["instructions"][0]["index"], nan["lane"], nan["element"], nan["value"]]),
        json!([3, 1, 2, "inf"])
    );
    assert_eq!(nan["operands"], json!(["sbuf+0x0 is 0.0"]));
    none(&around("1", work));
}

#[test]
fn masking_with_minus_infinity_is_no_finding() {
    none(&around("1", "tensor_scalar dst=sbuf+0x100[4] src=sbuf[4] op0=add imm0=-inf"));
    none(&around("1, -inf, repeat(6, 1)", "copy dst=sbuf+0x100[4] src=sbuf[4]"));
    only("nan", &around("1, nan, repeat(6, 1)", "copy dst=sbuf+0x100[4] src=sbuf[4]"));
}

#[test]
fn out_of_bounds_names_the_tensor_and_its_limit() {
    let found = only("out-of-bounds", ".input x f32[4]\n.engine sp\ndma dst=sbuf[16] src=x+8[16] semaphore=s16");
    assert_eq!(found["message"], "a transfer spans bytes 8 to 24 of `x`, which has 16");
}
