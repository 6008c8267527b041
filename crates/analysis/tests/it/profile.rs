use hadal_analysis::{Analysis, Profile};
use serde_json::{Value, json};

fn with_profile<T>(text: &str, look: impl FnOnce(Profile) -> T) -> T {
    let (program, inputs) = crate::assembled(text);
    look(Analysis::new(&program, inputs).profile().unwrap())
}

fn report(text: &str) -> Value {
    with_profile(text, |profile| json!(profile))
}

fn ns(text: &str) -> f64 {
    with_profile(text, |profile| profile.estimated_ns() as f64)
}

/// What each further turn of `body` adds, once the engine is warm.
fn interval(engine: &str, body: &str) -> f64 {
    let time = |turns| ns(&format!(".engine {engine}\n.repeat {turns}\n{body}\n.end"));
    (time(400) - time(200)) / 200.0
}

fn assert_near(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() < 0.03, "{actual} is not near {expected}");
}

const MATMUL: &str = "ldweights src=sbuf+254[128:-1] dtype=bf16\nmatmul dst=psum[512] src=sbuf[512] dtype=bf16 first";
const ADD: &str = "tensor_tensor op=add dst=sbuf[512] src0=sbuf+0x800[512] src1=sbuf+0x1000[512]";

#[test]
fn engines_run_at_their_measured_rates() {
    // A load hides behind the stream before it, which takes a cycle of 2.4 GHz for each column.
    assert_near(interval("pe", MATMUL), 512.0 / 2.4);
    assert_near(interval("dve", ADD), (512.0 + 65.0) / 0.96);
}

#[test]
fn pe_starts_at_half_rate() {
    let throttled = |turns| {
        let times = &report(&format!(".engine pe\n.repeat {turns}\n{MATMUL}\n.end"))["predicted"];
        times["pe_throttled_ns"].as_f64().unwrap() / times["time_ns"].as_f64().unwrap()
    };
    assert!(throttled(4) > 0.9 && throttled(400) < 0.1);
}

#[test]
fn queues_share_the_bandwidth() {
    let time = |issuers: &[&str]| {
        let load = ".repeat 100\ndma dst=sbuf[8192,128:{PARTITION}] src=x[8192,128] semaphore=s16\n.end";
        let loads = String::from_iter(issuers.iter().map(|engine| format!(".engine {engine}\n{load}\n")));
        ns(&format!(".input x u8[1048576]\n{loads}nop wait=s16>={}", 1600 * issuers.len()))
    };
    assert_near(time(&["sp", "act"]), 2.0 * time(&["sp"]));
}

#[test]
fn the_critical_path_follows_waits_and_sums_to_the_whole() {
    let text =
        |wait| format!(".engine dve\n{ADD} update=s6+1\n.engine act\ncopy dst=sbuf+0x4000[4096] src=sbuf[4096] {wait}");
    assert!(ns(&text("wait=s6>=1")) > ns(&text("")) + 512.0);
    let times = &report(&text("wait=s6>=1"))["predicted"];
    let lines = times["critical_path"]["by_line"].as_array().unwrap();
    assert_eq!(Vec::from_iter(lines.iter().map(|it| &it["name"])), ["test.hasm:5", "test.hasm:3"]);
    assert_near(lines.iter().map(|it| it["ns"].as_f64().unwrap()).sum(), times["time_ns"].as_f64().unwrap());
}

#[test]
fn it_counts_operations_bytes_and_memory() {
    let load = "dma dst=sbuf[1024,128:{PARTITION}] src=x[1024,128] semaphore=s16";
    let all = report(&format!(".input x bf16[128, 512]\n.engine sp\n{load}\n.engine pe\nnop wait=s16>=16\n{MATMUL}"));
    let figures = json!([
        all["operations"],
        all["hbm_bytes"],
        all["roofline"]["intensity"],
        all["sbuf"]["peak"],
        all["psum"]["peak"]
    ]);
    assert_eq!(figures, json!([2 * 128 * 128 * 512, 128 * 1024, 128.0, 1024, 2048]));
    assert_eq!((&all["executed"], &all["validated"]), (&json!(false), &json!(true)));
}

#[test]
fn data_that_steers_the_program_is_computed() {
    let text = |turns| {
        format!(
            ".input n i32[1] = {turns}
             .engine dve
                 load data=r2 address=n dtype=i32
             again:
                 {ADD}
                 alu op=add dst=r1 src0=r1 imm=1
                 branch condition=lt left=r1 right=r2 target=again"
        )
    };
    assert_eq!(report(&text(1))["executed"], true);
    assert_near(ns(&text(200)), 2.0 * ns(&text(100)));
}

#[test]
fn perfetto_gets_a_track_for_each_engine_and_an_arrow_for_a_wait() {
    let mut file = Vec::new();
    let text = format!(".engine dve\n{ADD} update=s6+1\n.engine act\ncopy dst=sbuf+0x4000[4] src=sbuf[4] wait=s6>=1");
    with_profile(&text, |profile| profile.write_perfetto(&mut file)).unwrap();
    let trace: Value = serde_json::from_slice(&file).unwrap();
    let events =
        |phase: &'static str| trace["traceEvents"].as_array().unwrap().iter().filter(move |it| it["ph"] == phase);
    assert_eq!(["X", "s", "f"].map(|phase| events(phase).count()), [2, 1, 1]);
    assert_eq!(events("M").filter(|it| it["name"] == "thread_name").count(), 2);
}

#[test]
fn names_from_a_program_stay_text_in_the_page() {
    let page =
        with_profile(&format!(".engine dve\n.source \"</script><img>\" 1\n{ADD}"), |profile| profile.html("<img>"));
    assert!(!page.contains("<img>") && page.contains("img"));
}

#[test]
fn a_newline_in_a_source_files_name_stays_text() {
    let loaded = hadal_asm::assemble(&format!(".target trn2\n.engine dve\n{ADD}"), "a\nforged.hasm").unwrap();
    let program = hadal_machine::Program::new(loaded.neff).unwrap();
    let text = Analysis::new(&program, Vec::new()).profile().unwrap().to_string();
    assert!(text.contains("a\\nforged.hasm:3"), "{text}");
}
