//! The model against figures that were measured on chips, or that AWS documents.

use hadal_analysis::{Analysis, Detail};
use serde_json::{Value, json};

fn report(target: &str, text: &str) -> Value {
    let text = format!(".target {target}\n.input x u8[4194304]\n.output y u8[4194304]\n{text}");
    let program = hadal_machine::Program::new(hadal_asm::assemble(&text, "test.hasm").unwrap().neff).unwrap();
    json!(Analysis::new(&program, Vec::new()).profile_with(Detail::Time).unwrap())
}

fn ns(target: &str, text: &str) -> f64 {
    report(target, text)["estimated_ns"].as_f64().unwrap()
}

fn repeated(engine: &str, body: &str, turns: usize) -> String {
    let transfers = body.matches("semaphore=s16").count() * turns;
    format!(".engine {engine}\n.repeat {turns}\n{body}\n.end\nnop wait=s16>={}", 16 * transfers)
}

/// What each further turn of `body` adds, once the engine is warm.
fn interval(target: &str, engine: &str, body: &str) -> f64 {
    (ns(target, &repeated(engine, body, 200)) - ns(target, &repeated(engine, body, 100))) / 100.0
}

/// The cycles that each further element takes.
fn rate(target: &str, engine: &str, ghz: f64, body: impl Fn(usize) -> String) -> f64 {
    (interval(target, engine, &body(2048)) - interval(target, engine, &body(1024))) * ghz / 1024.0
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() < 0.15, "{actual} is not within 15% of {expected}");
}

fn top_cause(report: &Value) -> &str {
    report["predicted"]["critical_path"]["by_cause"][0]["name"].as_str().unwrap()
}

fn load(bytes: usize, partitions: usize) -> String {
    format!("dma dst=sbuf[{bytes},{partitions}:{{PARTITION}}] src=x[{bytes},{partitions}] semaphore=s16")
}

fn store(bytes: usize) -> String {
    format!("dma dst=y[{bytes},128] src=sbuf[{bytes},128:{{PARTITION}}] semaphore=s16")
}

fn matmul(dtype: &str, moving: usize) -> String {
    format!("ldweights src=sbuf[128] dtype={dtype}\nmatmul dst=psum[{moving}] src=sbuf[{moving}] dtype={dtype} first")
}

#[test]
fn a_transfer_uses_a_dma_engine_for_each_eight_partitions() {
    assert_near(interval("trn2", "sp", &load(8192, 4)), 1416.0);
    assert_near(interval("trn2", "sp", &load(8192, 8)), 2.0 * 1416.0);
    assert_near(interval("trn2", "sp", &load(8192, 128)), 2.0 * 1416.0);
    assert_eq!(top_cause(&report("trn2", &repeated("sp", &load(8192, 4), 20))), "DMA on few partitions");
}

#[test]
fn transfers_on_different_partitions_use_different_engines() {
    let both = format!("{}\n{}", load(8192, 8), load(8192, 8).replace("sbuf", "sbuf.p64"));
    assert_near(interval("trn2", "sp", &both), interval("trn2", "sp", &load(8192, 8)));
}

#[test]
fn short_runs_are_told_from_bandwidth() {
    let gather = "dma dst=sbuf[1024,128:{PARTITION}] src=x[4,32768:16] semaphore=s16";
    assert_eq!(top_cause(&report("trn2", &repeated("sp", gather, 4))), "DMA in short runs");
    assert_eq!(top_cause(&report("trn2", &repeated("sp", &load(16384, 128), 4))), "DMA bandwidth");
}

#[test]
fn products_on_different_tiles_of_the_array_overlap() {
    let tile = |column: usize| {
        let fields = format!("dtype=bf16 columns=32 column_group={}", 1 << column);
        format!("ldweights src=sbuf[32] {fields}\nmatmul dst=psum.p{}[512] src=sbuf[512] {fields} first\n", 32 * column)
    };
    let [one, different, same] =
        [&[0][..], &[0, 1, 2, 3], &[0; 4]].map(|it| String::from_iter(it.iter().map(|&it| tile(it))));
    assert_near(interval("trn2", "pe", &different), interval("trn2", "pe", &one));
    assert_near(interval("trn2", "pe", &same), 4.0 * interval("trn2", "pe", &one));
}

#[test]
fn narrow_types_have_their_documented_rates() {
    let copy =
        |dtype, step| move |count| format!("copy dst=sbuf+0x8000[{count}] src=sbuf[{count}:{step}] dtype={dtype}");
    assert_near(rate("trn2", "dve", 0.96, copy("bf16", 1)), 0.25);
    assert_near(rate("trn2", "dve", 0.96, copy("bf16", 2)), 0.5);
    assert_near(rate("trn3", "dve", 1.2, copy("e4m3", 1)), 0.25);
    assert_near(rate("trn3", "act", 1.2, copy("e4m3", 1)), 0.5);
}

#[test]
fn pool_takes_four_cycles_for_a_reciprocal_root() {
    let root = |count| format!("tensor_scalar op0=rsqrt dst=sbuf+0x8000[{count}] src=sbuf[{count}]");
    assert_near(rate("trn2", "pool", 1.2, root), 4.0);
    assert_near(rate("trn1", "pool", 1.4, root), 4.0);
}

#[test]
fn trainium3_multiplies_at_its_published_rates() {
    let tflops =
        |depth: f64, body: &str| 2.0 * (2.0 * 128.0 * 128.0 * 512.0 * depth) / interval("trn3", "pe", body) / 1e3;
    let microscaled = |dtype| {
        format!(
            "ldweights_mx src=mx(data=sbuf,scale=sbuf+0x4000,count=512) dtype={dtype}\nmatmul_mx dst=psum[512] src=mx(data=sbuf,scale=sbuf+0x4000,count=2048) dtype={dtype} first"
        )
    };
    assert_near(tflops(1.0, &matmul("bf16", 512)), 155.6);
    assert_near(tflops(4.0, &microscaled("e4m3")), (533.0 + 574.0) / 2.0);
    assert_near(tflops(4.0, &microscaled("e2m1")), 622.0);
}

#[test]
fn trainium3_moves_bytes_at_its_published_rates() {
    // They are of two cores together, in TB/s.
    let rate = |body: &str| 2.0 * 128.0 * 16384.0 / interval("trn3", "sp", body) / 1e3;
    assert_near(rate(&load(16384, 128)), 1.12);
    assert_near(rate(&store(16384)), 1.20);
    assert_near(2.0 * rate("dma dst=y[16384,128] src=x[16384,128] semaphore=s16"), 1.00);
}

#[test]
fn inferentia2_has_its_measured_delays() {
    let (alone, nop) = (|text: &str| ns("trn1", text), ns("trn1", ".engine pool\nnop"));
    let lead = alone(&format!(".engine pool\n{}", store(256))) - nop;
    assert_near(lead, 655.0);
    assert_near(alone(&repeated("pool", &load(256, 128), 1)) - lead - nop, 864.0);
    assert_near(alone(&repeated("pool", &store(256), 1)) - lead, 1272.0);
    assert_near(alone(".engine act\nactivation_table_load set=0"), 368.0);
    for (moving, product, activation) in [(128, 210.0, 248.0), (512, 346.0, 522.0)] {
        assert_near(alone(&format!(".engine pe\n{}", matmul("f16", moving))), product);
        let activate = format!("activate function=exp dst=sbuf[{moving}] src=psum[{moving}] bias=sbuf+0x8000");
        assert_near(alone(&format!(".engine act\nactivation_table_load set=0\n{activate}")) - 368.0, activation);
    }
}

#[test]
fn writes_of_a_few_bytes_to_one_line_of_hbm_take_turns() {
    // As traced: 11 to 13 µs, against 1.4 for whole rows.
    assert_near(ns("trn2", &repeated("pool", &store(2), 1)), 1190.0 + 12000.0);
    assert!(ns("trn2", &repeated("pool", &store(256), 1)) < 3000.0);
}

#[test]
fn a_long_stream_of_pools_transfers_delays_other_engines() {
    let chain = ".repeat turn < 200\nmemset dst=sbuf+0x8000[4] wait=s6>={turn} update=s6+1\n.end";
    let loads = |engine| repeated(engine, &load(256, 128), 120);
    let with = |engine| report("trn2", &format!("{}\n.engine dve\nnop wait=s16>=1280\n{chain}", loads(engine)));
    let [pool, sp] = ["pool", "sp"].map(with);
    assert!(pool["estimated_ns"].as_f64() > sp["estimated_ns"].as_f64().map(|it| 1.3 * it));
    assert_eq!(pool["doubts"][0]["topic"], "backlog");
    assert!(pool["low_ns"].as_f64() < sp["estimated_ns"].as_f64().map(|it| 1.1 * it));
}

#[test]
fn an_assumed_cost_counts_if_it_could_change_the_path() {
    let beside = |turns| {
        let pool =
            repeated("pool", "tensor_tensor op=add dst=sbuf[512] src0=sbuf+0x800[512] src1=sbuf+0x1000[512]", turns);
        report("trn2", &format!("{pool}\n{}", repeated("dve", "copy dst=sbuf+0x8000[4096] src=sbuf+0x4000[4096]", 100)))
    };
    let (near, far) = (beside(120), beside(20));
    assert_eq!((top_cause(&near), &near["assumed_share"]), ("DVE is busy", &json!(0.0)));
    assert_eq!((&near["estimated_ns"], &near["low_ns"]), (&far["estimated_ns"], &far["low_ns"]));
    assert_eq!((&near["doubts"][0]["topic"], &far["doubts"]), (&json!("pool-arithmetic"), &json!([])));
    let over = |report: &Value| report["high_ns"].as_f64().unwrap() / report["estimated_ns"].as_f64().unwrap();
    assert!(over(&near) > 2.0 && over(&far) < 1.15);
}
