use hadal_analysis::{Analysis, Findings};
use hadal_machine::{ErrorKind, Fill, Options, Schedule};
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

fn report(text: &str) -> Findings {
    let (program, inputs) = crate::assembled(text);
    Analysis::new(&program, inputs).check().unwrap()
}

/// The one note of a program that has no findings.
#[track_caller]
fn note(text: &str) -> String {
    none(text);
    let [note] = report(text).notes.try_into().unwrap();
    note
}

#[track_caller]
fn only(kind: &str, text: &str) -> Value {
    let mut all = findings(text);
    assert!(all.len() == 1 && all[0]["kind"] == kind, "{all:#?}");
    all.remove(0)
}

#[track_caller]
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
             nop wait=s17>=16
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

/// Core 0 copies `x` to `y`, and core 1 copies that to `z`.
fn relay(after: &str, before: &str) -> String {
    format!(
        ".input x f32[4]\n.output y f32[4]\n.output z f32[4]
         .core 0\n.engine sp\ndma dst=y[16] src=x[16] semaphore=s16\nnop wait=s16>=16\n{after}
         .core 1\n.engine sp\n{before}\ndma dst=z[16] src=y[16] semaphore=s16\nnop wait=s16>=16"
    )
}

#[test]
fn cores_race_in_hbm_unless_a_barrier_lies_between() {
    assert_eq!(only("race", &relay("", ""))["at"]["tensor"], "y");
    none(&relay("core_barrier", "core_barrier"));
}

#[test]
fn two_cores_may_write_the_same_values_without_an_order() {
    let text = |second: &str| {
        let core = |core, source| {
            format!(
                ".core {core}\n.engine sp\ndma dst=y[16] src={source}[16] semaphore=s16
                 dma dst=z+{{16 * {core}}}[16] src=y[16] semaphore=s16 wait=s16>=16\nnop wait=s16>=32\n"
            )
        };
        let head = ".input x f32[8] = 1, 2, 3, 4, 1, 2, 3, 5\n.output y f32[4]\n.output z f32[8]\n";
        format!("{head}{}{}", core(0, "x"), core(1, second))
    };
    assert!(note(&text("x")).contains("the same values"));
    assert!(findings(&text("x+16")).iter().any(|it| it["kind"] == "race"));
}

#[test]
fn a_core_may_update_an_input_that_the_other_reads_with_a_weight_of_zero() {
    let text = |weight: f32, alias: &str| {
        format!(
            ".input cache f32[4] = 1, 2, 3, 4\n.input new f32[4] = 5\n.output kept f32[4] {alias}\n.output y f32[4]
             .core 0\n.engine sp\ndma dst=kept[16] src=new[16] semaphore=s16\nnop wait=s16>=16
             .core 1\n.engine sp\ndma dst=sbuf[16] src=kept[16] semaphore=s16
             dma dst=y[16] src=sbuf+64[16] semaphore=s17 wait=s6>=1\nnop wait=s17>=16
             .engine dve\ntensor_scalar dst=sbuf+64[4] src=sbuf[4] op0=multiply imm0={weight:?} lanes=1 wait=s16>=16 update=s6+1"
        )
    };
    assert!(note(&text(0.0, "alias=cache")).contains("race"));
    for racy in [text(0.5, "alias=cache"), text(0.0, "")] {
        assert!(findings(&racy).iter().any(|it| it["kind"] == "race"));
    }
}

#[test]
fn the_barriers_of_two_cores_must_pair_up() {
    let [one, other] =
        [[1, 2], [2, 1]].map(|[first, second]| format!("core_barrier id={first}\ncore_barrier id={second}"));
    assert_eq!(only("barrier", &relay(&one, &other))["ids"], json!([1, 2]));
    none(&relay(&one, &one));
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
    let text = |alias| {
        format!(
            ".input x f32[4]\n.output y f32[4] {alias}\n.engine sp\ndma dst=y[12] src=x[12] semaphore=s16\nnop wait=s16>=16"
        )
    };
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
}

#[test]
fn out_of_bounds_names_the_tensor_and_its_limit() {
    let found = only("out-of-bounds", ".input x f32[4]\n.engine sp\ndma dst=sbuf[16] src=x+8[16] semaphore=s16");
    assert_eq!(found["message"], "a transfer spans bytes 8 to 24 of `x`, which has 16");
}

#[test]
fn a_nan_that_comes_with_an_input_names_the_input_and_the_position() {
    for (value, work) in [("nan", "copy"), ("inf", "copy"), ("nan", "reciprocal")] {
        let found = only(
            "nan",
            &around(&format!("repeat(6, 1), {value}, {value}"), &format!("{work} dst=sbuf+0x100[4] src=sbuf[4]")),
        );
        assert_eq!(json!([found["input"], found["position"]]), json!(["x", [1, 2]]));
        assert!(found["message"].as_str().unwrap().starts_with("the input `x` has"));
    }
    none(&around("repeat(7, 1), nan", "copy dst=sbuf+0x100[4] src=sbuf[4:0]"));
}

#[test]
fn a_nan_that_reaches_no_output_is_a_note() {
    let work = "memset dst=sbuf+0x200[4] value=0x7f800000;
                tensor_tensor op=subtract dst=sbuf+0x300[4] src0=sbuf+0x200[4] src1=sbuf+0x200[4];
                copy dst=sbuf+0x100[4] src=sbuf[4]";
    assert!(note(&around("1", work)).contains("DVE #3: tensor_tensor"));
}

#[test]
fn an_infinity_that_vanishes_is_not_blamed() {
    // The first overflow reaches no output, because 1 / inf is 0.
    let work = "tensor_tensor op=multiply dst=sbuf+0x200[4] src0=sbuf[4] src1=sbuf[4];
                reciprocal dst=sbuf+0x300[4] src=sbuf+0x200[4];
                tensor_tensor op=multiply dst=sbuf+0x400[4] src0=sbuf[4] src1=sbuf[4];
                tensor_tensor op=add dst=sbuf+0x100[4] src0=sbuf+0x400[4] src1=sbuf+0x300[4]";
    let found = only("nan", &around("1e30", work));
    assert_eq!((&found["instructions"][0]["index"], &found["operands"][0]), (&json!(5), &json!("sbuf+0x0 is 1e30")));
}

#[test]
fn a_nan_in_microscaled_data_is_blamed_on_the_quantisation() {
    let text = ".fp8 emax_fp8_e4m3=8
                .input x bf16[128, 8] = 1.9375
                .output y f32[2, 2]
                .engine sp
                    dma dst=sbuf[16,128:{PARTITION}] src=x[16,128] semaphore=s16
                    dma dst=y[8,2] src=sbuf+0x300[8,2:{PARTITION}] semaphore=s17 wait=s6>=2
                    nop wait=s17>=16
                .engine pe
                    ldweights_mx src=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) columns=2 wait=s6>=1
                    matmul_mx dst=psum[2] src=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) columns=2 first update=s5+1
                .engine dve
                    quantize_mx dst=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) src=sbuf[8] wait=s16>=16 update=s6+1
                    copy dst=sbuf+0x300[2] src=psum[2] lanes=2 wait=s5>=1 update=s6+1";
    let found = only("nan", &format!(".target trn3\n{text}"));
    assert!(found["instructions"][0]["text"].as_str().unwrap().starts_with("quantize_mx"), "{found:#}");
    assert_eq!(json!([found["value"], found["operands"]]), json!(["NaN", ["sbuf+0x0 is 1.9375"]]));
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

/// Loads `x` to SBUF's start, and stores `y` from 0x100 once ACT has done its work.
fn around_act(x: &str, act: &str) -> String {
    around(x, &format!("activation_table_load set=0; {act}")).replace(".engine dve", ".engine act")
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

#[test]
fn something_must_wait_for_a_store_to_an_output() {
    let text = around("1", "copy dst=sbuf+0x100[4] src=sbuf[4]");
    let found = only("unawaited-store", &text.replace("nop wait=s17>=16", ""));
    assert_eq!(json!([found["tensor"], found["wait"]]), json!(["y", "s17>=16"]));
    none(&(text.replace("nop wait=s17>=16", "") + "\n.engine pool\nnop wait=s17>=16"));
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

#[test]
fn a_checked_run_gives_the_outputs_and_excuses_unwritten_memory_that_reads_as_zeros() {
    let text = around("2", "tensor_tensor op=add dst=sbuf+0x100[4] src0=sbuf[4] src1=sbuf+0x200[4]");
    let run = |fill| {
        let ((program, inputs), mut options) = (crate::assembled(&text), Options::default());
        options.unwritten = Some(fill);
        let run = Analysis::new(&program, inputs).options(&options).checked_run(None).unwrap();
        (run.report.findings.len(), run.machine.into_outputs()[0].as_bytes() == 2f32.to_le_bytes().repeat(8))
    };
    assert_eq!([Fill::NAN, Fill::ZEROS].map(run), [(1, false), (0, true)]);
}

#[test]
fn a_fault_is_traced_to_the_unwritten_index_that_causes_it() {
    let text = around("1", "indirect_copy dst=sbuf+0x100[4] data=sbuf index=sbuf+0x200 count=4 table_size=4 lanes=16")
        .replace(".engine dve", ".engine pool");
    let kinds = Vec::from_iter(report(&text).findings.iter().map(|it| it.kind.name()));
    assert_eq!(kinds, ["uninitialised", "out-of-bounds"]);
}

#[test]
fn an_endless_loop_ends_as_the_budgets_fault() {
    let text = ".input x f32[4]\n.output y f32[4]\n.engine sp\nagain:\ndma dst=y[16] src=x[16] semaphore=s16
                branch condition=lt left=r1 imm=1 target=again";
    let ((program, inputs), mut options) = (crate::assembled(text), Options::default());
    options.budget = 10_000;
    let run = Analysis::new(&program, inputs).options(&options).checked_run(None).unwrap();
    assert_eq!(run.failure.map(|it| it.kind()), Some(ErrorKind::Budget));
}

#[test]
fn a_newline_in_a_source_files_name_stays_text() {
    let text = format!(".target trn2\n{}", around("1", "copy dst=sbuf+0x100[4] src=sbuf+0x200[4]"));
    let loaded = hadal_asm::assemble(&text, "a\nno findings\n.hasm").unwrap();
    let program = hadal_machine::Program::new(loaded.neff).unwrap();
    let report = Analysis::new(&program, crate::inputs(&program, &loaded.inputs)).check().unwrap().to_string();
    assert!(report.contains("a\\nno findings\\n.hasm") && !report.contains("\nno findings"), "{report}");
}

#[test]
fn a_wait_for_a_part_of_a_transfers_count_proves_nothing() {
    let text = around("1", "copy dst=sbuf+0x100[4] src=sbuf[4]");
    for count in [1, 15] {
        only("unawaited-store", &text.replace("s17>=16", &format!("s17>={count}")));
        only("race", &text.replace("s16>=16", &format!("s16>={count}")));
    }
}

#[test]
fn a_checked_run_reports_an_argument_out_of_range() {
    let kinds = |x| {
        let (program, inputs) = crate::assembled(&around_act(x, "activate function=sin dst=sbuf+0x100[4] src=sbuf[4]"));
        let run = Analysis::new(&program, inputs).checked_run(None).unwrap();
        Vec::from_iter(run.report.findings.iter().map(|it| it.kind.name()))
    };
    assert_eq!(["9", "3"].map(kinds), [vec!["out-of-range"], vec![]]);
}

#[test]
fn unwritten_memory_is_also_tried_as_all_zeros() {
    let work = "copy dst=sbuf+0x100[4] src=sbuf[4];
                tensor_scalar dst=sbuf+0x400[64] src=sbuf+0x200[64] op0=eq imm0=0 lanes=1;
                tensor_reduce op=min dst=sbuf+0x100[1] src=sbuf+0x400[64] lanes=1";
    only("uninitialised", &around("1", work));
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
fn a_row_that_both_cores_scatter_to_many_times_is_one_race() {
    let core = |core| {
        format!(
            ".core {core}\n.engine dve\nmemset dst=sbuf[2] update=s6+1\n.engine pool\nnop wait=s6>=1\n.repeat 2
             dma_indirect indexing=scatter dst=table(y) dst_run=4 dst_count=128 dst_step=4 dst_indices=sbuf \
                 src=sbuf+4 src_run=4 src_count=128 src_step={{PARTITION}} semaphore=s17
             .end\nnop wait=s17>=32\n"
        )
    };
    assert!(note(&format!(".output y f32[1]\n{}{}", core(0), core(1))).contains("the same values"));
}
