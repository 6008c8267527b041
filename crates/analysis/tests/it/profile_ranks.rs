//! The time of collectives, and of several ranks together.

use hadal_analysis::{Analysis, Detail, Profile};
use hadal_machine::Program;
use serde_json::{Value, json};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const WORK: &str = "copy dst=sbuf+0x8000[4096] src=sbuf[4096]";

fn with_profile<T>(programs: &[&Program], look: impl FnOnce(Profile) -> T) -> T {
    look(Analysis::of_ranks(programs.iter().map(|&it| (it, Vec::new())).collect()).profile().unwrap())
}

fn report(texts: &[&str]) -> Value {
    let programs = Vec::from_iter(texts.iter().map(|text| crate::assembled(text).0));
    with_profile(&Vec::from_iter(&programs), |profile| json!(profile))
}

/// On two cores, as the benchmark ran. The sizes are in bytes, and the operands in HBM or in SBUF.
fn collective(head: &str, fields: &str, [source, destination]: [usize; 2], in_sbuf: bool) -> String {
    let operand = |name: &str, offset: usize, bytes: usize| match in_sbuf {
        true => format!("sbuf+{offset}[{},128:{{PARTITION / 4}}]", bytes / 4 / 128 / 2),
        false => format!("{name}[{}]", bytes / 4),
    };
    let (src, dst) = (operand("a", 0, source), operand("b", 0x10000, destination));
    format!(
        "{head}\n.output a u8[{source}]\n.output b u8[{destination}]\n.repeat core < 2\n.core core\n.engine pool
         trigger_collective2 {fields} src={src} dtype=f32 update=s8+1\ncollective_extension dst={dst}\nnop wait=s8>=1\n.end"
    )
}

fn all_reduce(bytes: usize) -> String {
    format!(
        ".temporary a u8[{bytes}]\n.temporary b u8[{bytes}]\n.engine pool
         trigger_collective2 kind=all_reduce op=add src=a[{0}] dtype=f32 wait=s6>={{BEFORE}} update=s8+1
         collective_extension dst=b[{0}]\nnop wait=s8>=1",
        bytes / 4
    )
}

/// DVE works for some turns before an all-reduce, and for some beside it.
fn rank(before: usize, beside: usize) -> String {
    let turns = before + beside;
    format!(".let BEFORE = {before}\n{}\n.engine dve\n.repeat {turns}\n{WORK} update=s6+1\n.end", all_reduce(MIB))
}

fn ns(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual / expected - 1.0).abs() < tolerance, "{actual} is not near {expected}");
}

#[test]
fn collectives_take_their_published_times() {
    let (sum, gather, permute) = ("kind=all_reduce op=add", "kind=all_gather", "kind=ring_permute");
    let cases = [
        (".groups [[0, 1]]", sum, [4 * KIB; 2], false, 9.7),
        (".groups [[0, 1]]", sum, [16 * MIB; 2], false, 353.0),
        (".groups [[0, 1, 2, 3]]", sum, [MIB; 2], false, 22.7),
        (".groups [[0, 4], [1, 5], [2, 6], [3, 7]]", sum, [16 * KIB; 2], false, 30.9),
        (".groups [[0, 1, 2, 3, 4, 5, 6, 7]]", sum, [16 * MIB; 2], false, 271.0),
        (".groups [[0, 1, 2, 3]]", sum, [MIB; 2], true, 37.4),
        (".groups [[0, 1, 2, 3, 4, 5, 6, 7]]", sum, [MIB; 2], true, 126.0),
        (".groups [[0, 1]]", gather, [MIB, 2 * MIB], true, 33.9),
        (".groups [[0, 1, 2, 3]]", gather, [16 * KIB, 64 * KIB], true, 11.7),
        (".groups [[0, 1, 2, 3]]", permute, [MIB; 2], false, 29.4),
    ];
    for (groups, fields, sizes, in_sbuf, microseconds) in cases {
        let report = report(&[&collective(groups, fields, sizes, in_sbuf)]);
        assert_near(ns(&report["estimated_ns"]), 1e3 * microseconds, 0.05);
        assert_eq!(report["doubts"][0]["topic"], "collectives");
    }
    let on_trn1 = crate::assembled(&format!(".target trn1\n.let BEFORE = 0\n{}", all_reduce(32 * MIB))).0;
    let profile = Analysis::new(&on_trn1, Vec::new()).profile_as(5, 32, Detail::Time).unwrap();
    assert_near(profile.estimated_ns() as f64, 2.27e6, 0.15);
}

#[test]
fn a_collective_starts_when_its_last_member_arrives() {
    let (early, late) = (rank(0, 0), rank(20, 0));
    let (together, alike) = (report(&[&early, &late, &early]), report(&[&late, &late, &late]));
    assert_eq!(together["estimated_ns"], alike["estimated_ns"]);
    assert_eq!((&together["rank"], &together["world_size"]), (&json!(1), &json!(3)));
    let [first, second] = [0, 1].map(|rank| &together["ranks"][rank]);
    assert_eq!((&first["time_ns"], &second["waiting_ns"]), (&second["time_ns"], &json!(0)));
    assert_near(
        ns(&first["waiting_ns"]),
        ns(&report(&[&format!(".engine dve\n.repeat 20\n{WORK}\n.end")])["estimated_ns"]),
        0.01,
    );
}

#[test]
fn it_says_how_much_communication_nothing_overlaps() {
    let times = |beside| report(&[&*rank(0, beside); 2])["ranks"][0].clone();
    let [bare, half, hidden] = [0, 5, 20].map(times);
    assert_eq!((&bare["exposed_ns"], &hidden["exposed_ns"]), (&bare["communication_ns"], &json!(0)));
    assert_near(ns(&half["exposed_ns"]), ns(&half["communication_ns"]) / 2.0, 0.1);
}

#[test]
fn a_rank_without_peers_is_timed_as_it_would_be_with_them() {
    let text = collective("", "kind=all_gather", [MIB, 4 * MIB], false);
    let (alone, all) = (report(&[&text]), report(&[&*text; 4]));
    assert_eq!((&alone["estimated_ns"], &alone["world_size"]), (&all["estimated_ns"], &json!(4)));
    assert_eq!(alone["predicted"]["critical_path"]["by_cause"][0]["name"], "a collective that nothing overlaps");
}

#[test]
fn a_receive_waits_for_its_send_but_not_the_other_way() {
    let end = |before: usize, fields: &str| {
        format!(
            ".temporary a u8[64]\n.engine dve\n.repeat {before}\n{WORK} update=s6+1\n.end\n.engine pool
             send_receive {fields} variable=a size=64 wait=s6>={before} update=s8+1\nnop wait=s8>=1"
        )
    };
    let waits = |sender, receiver| {
        let report = report(&[&end(sender, "send peer=1"), &end(receiver, "peer=0")]);
        [0, 1].map(|rank| ns(&report["ranks"][rank]["waiting_ns"]) > 0.0)
    };
    assert_eq!([waits(20, 0), waits(0, 20)], [[false, true], [false, false]]);
}

#[test]
fn two_cores_swap_a_tile_in_the_published_time() {
    let swaps = |turns| {
        let swap = "sb2sb_collective dst=sbuf+0x100[16] src=sbuf[16] dtype=f32";
        ns(
            &report(&[&format!(".repeat core < 2\n.core core\n.engine pool\n.repeat {turns}\n{swap}\n.end\n.end")])["estimated_ns"],
        )
    };
    assert_near((swaps(20) - swaps(10)) / 10.0, 850.0, 0.15);
}

#[test]
fn perfetto_and_the_text_have_each_rank() {
    let (program, mut file) = (crate::assembled(&rank(1, 0)).0, Vec::new());
    let text = with_profile(&[&program; 3], |profile| profile.write_perfetto(&mut file).map(|()| profile.to_string()))
        .unwrap();
    let trace: Value = serde_json::from_slice(&file).unwrap();
    let processes = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == "process_name");
    let mut names =
        Vec::from_iter(processes.map(|it| (it["pid"].as_u64().unwrap(), it["args"]["name"].as_str().unwrap())));
    names.dedup();
    assert_eq!(
        names,
        [(1, "rank 0, core 0, predicted"), (2, "rank 1, core 0, predicted"), (3, "rank 2, core 0, predicted")]
    );
    assert!(text.contains("not overlapped") && text.contains("  rank 2"), "{text}");
}

#[test]
fn a_run_lasts_until_its_collectives_have_ended() {
    let awaited = format!(".target trn2\n.let BEFORE = 0\n{}", all_reduce(4 * KIB));
    let [awaited, left] = [awaited.clone(), awaited.replace("nop wait=s8>=1", "")]
        .map(|text| report(&[&text, &text])["estimated_ns"].as_f64().unwrap());
    assert!(left > 0.9 * awaited && left <= awaited, "{left} and {awaited}");
}
