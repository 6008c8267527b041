//! Races within a core, and the advice on them.

use hadal_analysis::Analysis;
use hadal_machine::{Options, Schedule};
use serde_json::{Value, json};

use super::{around, findings, none, note, only};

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
fn the_races_of_one_line_are_one_finding() {
    let text = ".repeat i < 5\n.engine dve\nmemset dst=sbuf+{16*i}[4]\n.engine pool\nmemset dst=sbuf+{16*i}[4]\n.end";
    assert_eq!(only("race", text)["occurrences"], 5);
}

/// POOL fills a tile three times, and ACT copies it to the output.
fn reused_tile(read: &str, last_write: &str) -> String {
    let fill = |value, events| format!("memset dst=sbuf+0x200[4] value={value} update=s8+1 {events}");
    let (first, second, third) = (fill(1, ""), fill(2, ""), fill(3, last_write));
    around("1", "nop wait=s4>=1")
        + &format!("\n.engine pool\n{first}\n{second}\n{third}")
        + &format!("\n.engine act\nnop wait=s8>=1\ncopy dst=sbuf+0x100[4] src=sbuf+0x200[4] update=s4+1 {read}")
}

#[test]
fn a_race_names_each_writer_that_the_read_could_have_meant_and_prefers_no_schedule() {
    none(&reused_tile("wait=s8>=2", "wait=s4>=1"));
    for schedule in [Schedule::Eager, Schedule::Lazy, Schedule::Seeded(1), Schedule::Seeded(2)] {
        let ((program, inputs), mut options) = (crate::assembled(&reused_tile("", "")), Options::default());
        options.schedule = schedule;
        let [race] = Analysis::new(&program, inputs).options(&options).check().unwrap().findings.try_into().unwrap();
        let mut writers = Vec::from_iter(race.instructions.iter().filter(|it| it.engine == "POOL").map(|it| it.index));
        writers.sort();
        assert_eq!((writers, &json!(race)["wait"]), (vec![0, 1, 2], &Value::Null));
        let mut remarks = race.remarks;
        remarks.sort();
        let expected = [
            "#0 writes, put wait=s4>=1 on core 0 POOL #1",
            "#1 writes, put wait=s8>=2 on core 0 ACT #1, and put wait=s4>=1 on core 0 POOL #2",
            "#2 writes, put wait=s8>=3 on core 0 ACT #1",
        ];
        assert_eq!(remarks, expected.map(|it| format!("if the read is meant to see what core 0 POOL {it}")));
    }
}

#[test]
fn the_races_of_one_missing_wait_are_one_finding() {
    let work = "copy dst=sbuf+0x100[4] src=sbuf[4];
                tensor_tensor op=add dst=sbuf+0x100[4] src0=sbuf+0x100[4] src1=sbuf[4];
                reciprocal dst=sbuf[4] src=sbuf[4]";
    let race = only("race", &around("1", work).replace("nop wait=s16>=16", ""));
    assert_eq!((&race["occurrences"], &race["instructions"][1]["index"]), (&json!(3), &json!(0)));
}

#[test]
fn one_wait_is_advised_for_reads_of_several_loads() {
    let text = ".input x f32[8]
                .engine sp\ndma dst=sbuf[16] src=x[16] semaphore=s16\ndma dst=sbuf+0x10[16] src=x+16[16] semaphore=s16
                .engine dve\ncopy dst=sbuf+0x100[4] src=sbuf[4]\nreciprocal dst=sbuf+0x200[4] src=sbuf+0x10[4]";
    assert_eq!(only("race", text)["wait"], "s16>=32");
}

#[test]
fn a_race_is_found_where_every_wrong_value_gives_the_same_output() {
    let work = "tensor_tensor op=eq dst=sbuf+0x100[4] src0=sbuf[4] src1=sbuf+0x200[4]";
    only("race", &(around("3", work) + "\n.engine pool\nmemset dst=sbuf+0x200[4] value=0x40400000 wait=s16>=16"));
}

#[test]
fn one_race_does_not_hide_another() {
    // Garbage in the predicate would have `x` cover what the other racing read gives.
    let work = "copy dst=sbuf+0x100[4] src=sbuf+0x200[4];
                copy_predicated dst=sbuf+0x100[4] src0=sbuf+0x300[4] src1=sbuf[4] src0_type=u8";
    let fills =
        "\n.engine pool\nmemset dst=sbuf+0x200[4]\n.engine act\ncopy dst=sbuf+0x300[1] src=sbuf[1] wait=s16>=16";
    let found = findings(&(around("0", work) + fills));
    assert!(found.iter().any(|it| it["kind"] == "race" && it["instructions"][0]["engine"] == "POOL"), "{found:#?}");
}

#[test]
fn a_race_on_bytes_that_reach_no_output_is_a_note() {
    let text = |live: &str, racing: &str| {
        around(
            "1",
            &format!(
                "memset dst=sbuf+0x10[8]; copy dst=sbuf+0x300[12] src=sbuf[12]; copy dst=sbuf+0x100[4] src={live}"
            ),
        ) + "\n.engine pool\n"
            + racing
    };
    let (one, other) = ("memset dst=sbuf+0x10[4]", "memset dst=sbuf+0x20[4]");
    assert!(note(&text("sbuf+0x300[4]", one)).starts_with("race that reaches no output"));
    only("race", &text("sbuf+0x310[4]", one));
    // The later race is harmless, and must not hide the earlier one.
    for racing in [format!("{one}\n{other}"), format!("{other}\n{one}")] {
        assert!(findings(&text("sbuf+0x310[4]", &racing)).iter().any(|it| it["kind"] == "race"));
    }
}
