//! Several ranks, in one process and spread over threads that share only a link.

use hadal_analysis::{Analysis, Checks};
use hadal_machine::{Link, Options, Program, Schedule, Tensor};
use serde_json::{Value, json};

fn copied(inputs: &[Tensor]) -> Vec<Tensor> {
    inputs.iter().map(|it| Tensor::from_bytes(it.spec().clone(), it.as_bytes().to_vec()).unwrap()).collect()
}

fn copies<'p>(program: &'p Program, inputs: &[Tensor], ranks: usize) -> Vec<(&'p Program, Vec<Tensor>)> {
    (0..ranks).map(|_| (program, copied(inputs))).collect()
}

/// The report, which must be the same however the ranks are spread, and have the same kinds under another schedule.
fn report(texts: &[String]) -> Value {
    let ranks = Vec::from_iter(texts.iter().map(|text| crate::assembled(text)));
    let [here, lazy] = [Schedule::Eager, Schedule::Lazy].map(|schedule| {
        let mut options = Options::default();
        options.schedule = schedule;
        let ranks = ranks.iter().map(|(program, inputs)| (program, copied(inputs))).collect();
        json!(Analysis::of_ranks(ranks).options(&options).check().unwrap())
    });
    assert_eq!(here["findings"][0]["kind"], lazy["findings"][0]["kind"]);
    std::thread::scope(|scope| {
        for ((program, inputs), transport) in ranks.iter().zip(hadal_transport::Threads::connect(texts.len())) {
            let here = &here;
            scope.spawn(move || {
                assert_eq!(
                    &json!(Analysis::joined(program, copied(inputs), &Link::new(transport)).check().unwrap()),
                    here
                );
            });
        }
    });
    here
}

#[track_caller]
fn only(kind: &str, texts: &[String]) -> Value {
    let report = report(texts);
    let all = report["findings"].as_array().unwrap();
    assert!(all.len() == 1 && all[0]["kind"] == kind, "{all:#?}");
    all[0].clone()
}

#[track_caller]
fn none(texts: &[String]) {
    assert_eq!(report(texts)["findings"], json!([]));
}

/// The rank, the mnemonic and the line of each instruction of a finding.
fn named(finding: &Value) -> Vec<String> {
    let name = |it: &Value| {
        let (text, source) = (it["text"].as_str().unwrap(), it["source"].as_str().unwrap());
        format!("{} {} {}", it["rank"], text.split(' ').next().unwrap(), source.strip_prefix("test.hasm:").unwrap())
    };
    finding["instructions"].as_array().unwrap().iter().map(name).collect()
}

const SUM: &str = "trigger_collective2 kind=all_reduce op=add src=mine[4] dtype=f32 wait=s17>=16 update=s8+1";

/// Each rank squares `x` on DVE (line 12), and `y` is the sum of those squares (line 14).
fn program() -> String {
    format!(
        ".input x f32[4] = 1, 2, 3, 4
         .output y f32[4]
         .temporary mine f32[8]
         .temporary sum f32[8]
         .engine sp
             dma dst=sbuf[16] src=x[16] semaphore=s16
             dma dst=mine[16] src=sbuf+0x100[16] semaphore=s17 wait=s6>=1
             dma dst=y[16] src=sum[16] semaphore=s18 wait=s8>=1
             nop wait=s18>=16
         .engine dve
             tensor_tensor op=multiply dst=sbuf+0x100[4] src0=sbuf[4] src1=sbuf[4] lanes=1 wait=s16>=16 update=s6+1
         .engine pool
             {SUM}
             collective_extension dst=sum[4]"
    )
}

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(program(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

/// Three ranks, of which rank 1 has these edits.
fn with_one(edits: &[(&str, &str)]) -> [String; 3] {
    [program(), edited(edits), program()]
}

#[test]
fn a_checked_run_gives_the_outputs_of_every_rank() {
    none(&with_one(&[]));
    let (program, inputs) = crate::assembled(&program());
    let run = Analysis::of_ranks(copies(&program, &inputs, 3)).run_with(Checks::Suitable, &mut []).unwrap();
    assert!(run.failure.is_none() && run.report.findings.is_empty());
    let outputs = Vec::from_iter(run.into_machines().into_iter().map(|it| it.into_outputs()[0].as_bytes().to_vec()));
    assert_eq!(outputs, vec![[3f32, 12.0, 27.0, 48.0].map(f32::to_le_bytes).concat(); 3]);
}

#[test]
fn ranks_that_ask_for_different_collectives_are_both_named() {
    let differences: [(_, &[_]); 5] = [
        ("kind", &[("all_reduce op=add src=mine[4]", "all_gather src=mine[2]"), ("sum[4]", "sum[6]")]),
        ("operator", &[("op=add", "op=max")]),
        ("type", &[("dtype=f32", "dtype=bf16")]),
        ("size", &[("mine[4]", "mine[2]"), ("sum[4]", "sum[2]")]),
        ("members", &[(".engine sp", ".groups [[0, 1], [2]]\n.engine sp")]),
    ];
    for (what, edits) in differences {
        let found = only("collective-mismatch", &with_one(edits));
        assert!(found["message"].as_str().unwrap().contains(what), "{found:#}");
        let line = if what == "members" { 15 } else { 14 };
        assert_eq!(named(&found), ["0 trigger_collective2 14".into(), format!("1 trigger_collective2 {line}")]);
    }
}

#[test]
fn a_rank_that_never_arrives_is_named_with_one_that_waits() {
    let skips = format!("branch target=done update=s8+1\n{SUM}");
    let found =
        only("absent-rank", &with_one(&[(SUM, &skips), ("dst=sum[4]", "dst=sum[4]\ndone:"), ("src=sum", "src=x")]));
    assert_eq!(named(&found), ["0 trigger_collective2 14", "1 trigger_collective2 15"]);
}

#[test]
fn a_rank_that_hangs_is_explained_with_one_that_waits_for_it() {
    let found = only("deadlock", &with_one(&[("s16>=16", "s16>=32")]));
    assert_eq!(found["message"], "core 0 DVE waits for what nothing can bring about");
    assert_eq!(found["ranks"], json!([1]));
    assert!(
        ["1 tensor_tensor 12", "0 trigger_collective2 14"].iter().all(|it| named(&found).contains(&it.to_string()))
    );
}

#[test]
fn ranks_that_each_receive_first_wait_in_a_cycle() {
    let rank = |peer| {
        format!(
            ".temporary mine f32[4]\n.engine pool
             send_receive peer={peer} variable=mine size=16 update=s8+1
             send_receive send peer={peer} variable=mine size=16 wait=s8>=1"
        )
    };
    let found = only("deadlock", &[1, 0].map(rank));
    assert_eq!(found["ranks"], json!([0, 1]));
    assert_eq!(named(&found), ["0 send_receive 4", "0 send_receive 5", "1 send_receive 4", "1 send_receive 5"]);
}

#[test]
fn a_buffer_that_is_touched_while_its_collective_runs_is_one_race_for_all_ranks() {
    for (wait, tensor) in [("wait=s17>=16", "mine"), ("wait=s8>=1", "sum")] {
        let found = only("race", &vec![edited(&[(wait, "")]); 3]);
        assert_eq!(json!([found["ranks"], found["at"]["tensor"]]), json!([[0, 1, 2], tensor]));
        assert!(found["message"].as_str().unwrap().contains("the collective of core 0 POOL #0"));
        assert!(found["remarks"].to_string().contains(wait), "{found:#}");
    }
    assert_eq!(only("race", &with_one(&[("wait=s8>=1", "")]))["ranks"], json!([1]));
}

#[test]
fn a_race_is_a_finding_if_it_reaches_the_output_of_another_rank() {
    let rank = |edits: &[_]| edited(&[edits, &[("src=sum", "src=x")]].concat());
    let racy = rank(&[("wait=s16>=16", "")]);
    assert_eq!(only("race", &[program(), racy.clone()])["ranks"], json!([1]));
    let unused = report(&[rank(&[]), racy]);
    assert!(unused["notes"][0].as_str().unwrap().starts_with("on rank 1, race that reaches no output"), "{unused:#}");
}

/// Core 1 fills the source and uses the result of the collective, which core 0 carries out.
fn two_cores(barriers: [&str; 2]) -> String {
    let trigger =
        "trigger_collective2 kind=all_reduce op=add src=mine[4] dtype=f32 update=s8+1\ncollective_extension dst=sum[4]";
    format!(
        ".input x f32[4] = 1\n.output y f32[4]\n.output mine f32[4]\n.output sum f32[4]
         .core 0\n.engine pool\n{}\n{trigger}\nnop wait=s8>=1
         .core 1\n.engine pool\ndma dst=mine[16] src=x[16] semaphore=s16\nnop wait=s16>=16\n{}\n{trigger}
         dma dst=y[16] src=sum[16] semaphore=s17 wait=s8>=1\nnop wait=s17>=16",
        barriers[0], barriers[1]
    )
}

#[test]
fn the_cores_of_a_rank_need_a_barrier_before_a_collective_and_equal_ids() {
    none(&vec![two_cores(["core_barrier"; 2]); 2]);
    let race = only("race", &vec![two_cores([""; 2]); 2]);
    assert!(race["remarks"].to_string().contains("core barrier"), "{race:#}");
    let unequal = only("barrier", &[two_cores(["core_barrier"; 2]), two_cores(["core_barrier", "core_barrier id=1"])]);
    assert_eq!(json!([unequal["ranks"], unequal["ids"]]), json!([[1], [0, 1]]));
}

const ROUTE: [&str; 2] = ["1 trigger_collective2 14", "0 trigger_collective2 14"];

#[test]
fn unwritten_data_is_traced_back_through_a_collective() {
    let found = only("uninitialised", &with_one(&[("src1=sbuf[4]", "src1=sbuf+4[4]"), ("src=sum", "src=x")]));
    assert_eq!(named(&found), [&["1 tensor_tensor 12"], &ROUTE[..]].concat());
    assert!(found["remarks"][0].as_str().unwrap().contains("`y` change on rank 0, and so do outputs of rank 2"));
}

#[test]
fn a_collective_may_carry_padding_that_no_rank_uses() {
    let padded = edited(&[("mine[4]", "mine[8]"), ("sum[4]", "sum[8]")]);
    none(&vec![padded.clone(); 3]);
    let found = only("uninitialised", &[padded.clone(), padded.replace("src=sum[", "src=sum+4[")]);
    assert_eq!(named(&found)[0], "0 trigger_collective2 14");
}

#[test]
fn unwritten_data_is_traced_from_a_comparison_on_another_rank() {
    let compares = "dma dst=sbuf+0x200[16] src=sum[16] semaphore=s19 wait=s8>=1\ndma dst=y[16] src=sbuf+0x300[16] semaphore=s18 wait=s6>=2";
    let receiver = edited(&[("dma dst=y[16] src=sum[16] semaphore=s18 wait=s8>=1", compares)])
        + "\n.engine dve\ntensor_scalar dst=sbuf+0x300[4] src=sbuf+0x200[4] op0=eq imm0=5 lanes=1 wait=s19>=16 update=s6+1";
    let found = only("uninitialised", &[receiver, edited(&[("src1=sbuf[4]", "src1=sbuf+4[4]"), ("src=sum", "src=x")])]);
    assert_eq!(named(&found), ["1 tensor_tensor 12", "0 tensor_scalar 18"]);
}

#[test]
fn nothing_survives_in_the_scratch_of_a_collective() {
    let rank = |stored: &str| {
        let scratch = "dst=sum[4] scratch=sbuf scratch_bytes=8 scratch_partitions=1";
        edited(&[("dst=sum[4]", scratch), ("src=sum[16]", stored)])
    };
    none(&[rank("src=sum[16]"), rank("src=sbuf+0x100[16]")]);
    let found = only("uninitialised", &[rank("src=sum[16]"), rank("src=sbuf[16]")]);
    assert_eq!(json!([named(&found), found["at"]["bytes"]]), json!([["1 trigger_collective2 14"], [0, 7]]));
}

#[test]
fn a_nan_is_traced_back_through_a_collective() {
    let made = only("nan", &with_one(&[("= 1, 2", "= 1e30, 2")]));
    assert_eq!(named(&made), [&["1 tensor_tensor 12"], &ROUTE[..]].concat());
    let given = only("nan", &with_one(&[("= 1, 2", "= 1, nan")]));
    assert_eq!(
        json!([given["ranks"], given["input"], given["position"], named(&given)]),
        json!([[1], "x", [1], ROUTE])
    );
}

#[test]
fn a_collective_can_overflow_and_can_carry_a_mask() {
    assert_eq!(named(&only("nan", &vec![edited(&[("= 1, 2", "= 1.5e19, 2")]); 2]))[0], "0 trigger_collective2 14");
    none(&with_one(&[("= 1, 2", "= -inf, 2"), ("op=multiply", "op=add")]));
}

#[test]
fn a_run_waits_for_its_collectives_by_itself() {
    none(&vec![
        edited(&[
            ("dst=sum[4]", "dst=y[4]"),
            ("dma dst=y[16] src=sum[16] semaphore=s18 wait=s8>=1", ""),
            ("nop wait=s18>=16", "")
        ]);
        2
    ]);
}

#[test]
fn a_fault_names_its_rank() {
    assert_eq!(named(&only("out-of-bounds", &with_one(&[("src=x[", "src=x+8[")]))), ["1 dma 7"]);
}

#[test]
fn the_further_runs_do_not_grow_with_the_ranks() {
    let (program, inputs) = crate::assembled(&edited(&[("mine[4]", "mine[8]"), ("sum[4]", "sum[8]")]));
    let [few, many] = [2, 16].map(|ranks| {
        let mut rounds = 0;
        let count = |_| {
            rounds += 1;
            true
        };
        Analysis::of_ranks(copies(&program, &inputs, ranks)).progress(count).check().unwrap();
        rounds
    });
    assert!(few > 0 && few == many, "{few} and {many}");
}

#[test]
fn two_engines_must_order_their_collectives_on_one_stream() {
    let text = |wait: &str| {
        format!(
            ".target trn2\n.constant c f32[4] = 1\n.output y f32[2, 4]
             .engine sp
                 trigger_collective2 kind=all_reduce op=add src=c[4] dtype=f32 update=s8+1
                 collective_extension dst=y[4]
             .engine pool
                 trigger_collective2 kind=all_reduce op=max src=c[4] dtype=f32 {wait}
                 collective_extension dst=y+16[4]"
        )
    };
    only("race", &[text(""), text("")]);
    none(&[text("wait=s8>=1"), text("wait=s8>=1")]);
}

#[test]
fn a_swap_must_wait_for_its_source_on_either_core() {
    let text = |hasty: usize| {
        let core = |core: usize| {
            let wait = if core == hasty { "" } else { "wait=s6>=1" };
            format!(
                ".core {core}\n.engine pool
                 memset dst=sbuf[4] value=1.0 lanes=1 update=s6+1
                 sb2sb_collective dst=sbuf+0x40[4] src=sbuf[4] dtype=f32 lanes=1 {wait} update=s5+1
                 dma dst=y+{}[16] src=sbuf+0x40[16] semaphore=s17 wait=s5>=1
                 nop wait=s17>=16\n",
                16 * core
            )
        };
        [format!(".target trn2\n.output y f32[2, 4]\n{}{}", core(0), core(1))]
    };
    (0..2).for_each(|hasty| _ = only("race", &text(hasty)));
    none(&text(2));
}
