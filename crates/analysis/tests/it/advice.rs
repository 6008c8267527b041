//! Advice and figures for programs in assembly. The Python tests have twins in NKI for every kind.

use hadal_analysis::{Analysis, Detail};
use serde_json::{Value, json};

fn report(text: &str) -> Value {
    let (program, inputs) = crate::assembled(text);
    json!(Analysis::new(&program, inputs).profile().unwrap())
}

fn saving(report: &Value, kind: &str) -> f64 {
    let of_kind = report["advice"].as_array().unwrap().iter().filter(|item| item["kind"] == kind);
    of_kind.map(|item| item["saves_ns"].as_f64().unwrap()).sum()
}

#[track_caller]
fn assert_twins(kind: &str, slow: &str, mended: &str) {
    let [slow, mended] = [slow, mended].map(report);
    let [before, after] = [&slow, &mended].map(|it| it["estimated_ns"].as_f64().unwrap());
    let promised = saving(&slow, kind);
    assert!((promised / (before - after) - 1.0).abs() < 0.25, "{before} became {after}: {:#}", slow["advice"]);
    assert!(saving(&mended, kind) <= 0.05 * after, "{after}: {:#}", mended["advice"]);
}

/// Loads 1 MiB in transfers of this shape. `apart` is the step between runs in HBM.
fn loads(partitions: u32, row: u32, run: u32, apart: u32) -> String {
    let (count, runs) = ((1 << 20) / (partitions * row), partitions * row / run);
    format!(
        ".input x u8[8388608]
         .engine sp
         .repeat i < {count}
         dma dst=sbuf[{row},{partitions}:{{PARTITION}}] src=x+{{i * {}}}[{run},{runs}:{apart}] semaphore=s16
         .end
         nop wait=s16>={}",
        runs * apart,
        16 * count
    )
}

#[test]
fn transfers_are_short_narrow_or_on_few_partitions() {
    assert_twins("short-transfers", &loads(128, 2048, 16, 64), &loads(128, 2048, 2048, 2048));
    assert_twins("short-transfers", &loads(128, 64, 64, 64), &loads(128, 8192, 8192, 8192));
    assert_twins("few-partitions", &loads(4, 32768, 32768, 32768), &loads(128, 2048, 2048, 2048));
}

fn products(width: u32, load: &str, multiply: &str) -> String {
    let step = format!("{load}\nmatmul dst=psum[{width}] src=sbuf+0x1000[{width}] {multiply} first");
    format!(".engine pe\n.repeat {}\n{step}\n.end", 65536 / width)
}

#[test]
fn products_are_narrow_or_in_fp32() {
    let narrow = |width| products(width, "ldweights src=sbuf+254[128:-1] dtype=bf16", "dtype=bf16");
    assert_twins("small-tiles", &narrow(8), &narrow(512));
    let passes = "ldweights src=sbuf+508[128:-1] fp32_mode=low
                  matmul dst=psum[512] src=sbuf+0x1000[512] fp32_mode=low_high first
                  ldweights src=sbuf+508[128:-1] fp32_mode=high";
    assert_twins("wide-types", &products(512, passes, "fp32_mode=low_high"), &narrow(512));
}

/// Doubles 16 tiles of 512 KiB. A load waits for the store that is `buffers` rounds older, and DVE for `wait`.
fn rounds(buffers: u32, wait: &str) -> String {
    format!(
        ".input x f32[16, 128, 1024]
         .output y f32[16, 128, 1024]
         .repeat t < 16
         .let AT = t % {buffers} * 4096
         .engine sp
         dma dst=sbuf+{{AT}}[4096,128:{{PARTITION}}] src=x+{{t * 524288}}[4096,128] semaphore=s16 wait=s17>={{16 * max(t + 1 - {buffers}, 0)}}
         .engine dve
         tensor_tensor op=add dst=sbuf+{{AT}}[1024] src0=sbuf+{{AT}}[1024] src1=sbuf+{{AT}}[1024] wait=s16>={{16 * ({wait})}} update=s6+1
         .engine act
         dma dst=y+{{t * 524288}}[4096,128] src=sbuf+{{AT}}[4096,128:{{PARTITION}}] semaphore=s17 wait=s6>={{t + 1}}
         .end
         nop wait=s17>=256"
    )
}

#[test]
fn one_buffer_or_a_coarse_wait_keeps_stages_apart() {
    assert_twins("no-overlap", &rounds(1, "t + 1"), &rounds(4, "t + 1"));
    assert_eq!(saving(&report(&rounds(2, "t + 1")), "no-overlap"), 0.0);
    let reciprocals = |wait| {
        let add = "tensor_tensor op=add dst=sbuf+{AT}[1024] src0=sbuf+{AT}[1024] src1=sbuf+{AT}[1024]";
        rounds(16, wait).replace(add, "reciprocal dst=sbuf+{AT}[400] src=sbuf+{AT}[400]")
    };
    assert_twins("no-overlap", &reciprocals("16"), &reciprocals("t + 1"));
}

#[test]
fn the_figures_count_reloads_spills_fill_and_transposes() {
    let all = report(
        ".input w bf16[128, 128]
         .scratch parked u8[32768]
         .engine sp
         .repeat i < 3
         dma dst=sbuf[256,128:{PARTITION}] src=w[256,128] semaphore=s16
         .end
         dma dst=parked[256,128] src=sbuf[256,128:{PARTITION}] semaphore=s16 wait=s16>=48
         dma dst=sbuf[256,128:{PARTITION}] src=parked[256,128] semaphore=s16 wait=s16>=64
         .engine pe
         ldweights src=sbuf+254[128:-1] dtype=bf16 wait=s16>=80
         matmul dst=psum[128] src=sbuf[128] dtype=bf16 first
         ldweights src=sbuf+254[128:-1] dtype=bf16 transpose
         matmul dst=psum+0x800[128] src=sbuf[128] dtype=bf16 first transpose",
    );
    let figures = &all["figures"];
    let [w, parked] = [0, 1].map(|at| &figures["tensors"][at]);
    let of_w =
        json!([w["name"], w["times_loaded"], w["reloaded_bytes"], w["mean_transfer_bytes"], w["mean_run_bytes"]]);
    assert_eq!(of_w, json!(["w", 3.0, 65536, 32768, 256]));
    assert_eq!(json!([parked["spilled_bytes"], parked["reloaded_bytes"]]), json!([65536, 0]));
    assert_eq!(json!([figures["tile_fill"], figures["transpose_share"]]), json!([0.25, 0.5]));
    let line = figures["lines"].as_array().unwrap().iter().find(|line| line["name"] == "test.hasm:6").unwrap();
    assert_eq!(json!([line["transfers"], line["reloaded_bytes"]]), json!([3, 65536]));
}

#[test]
fn reloads_of_more_than_sbuf_holds_are_not_all_promised() {
    // 256 tiles of 4 KiB in each partition, twice over.
    let all = report(
        ".input x u8[134217728]
         .engine sp
         .repeat i < 512
         dma dst=sbuf[4096,128:{PARTITION}] src=x+{i % 256 * 524288}[4096,128] semaphore=s16
         .end
         nop wait=s16>=8192",
    );
    let share = saving(&all, "reloads") / all["estimated_ns"].as_f64().unwrap();
    assert!((0.09..0.12).contains(&share), "{share}");
}

#[test]
fn an_item_names_its_line_and_tensor_and_less_detail_leaves_it_out() {
    let text = loads(128, 64, 64, 64);
    let item = &report(&text)["advice"][0];
    assert_eq!(json!([item["lines"], item["tensors"]]), json!([["test.hasm:5"], ["x"]]));
    assert!(item["message"].as_str().unwrap().contains("128 loads of `x` at test.hasm:5"), "{item}");
    let (program, inputs) = crate::assembled(&text);
    let brief = json!(Analysis::new(&program, inputs).profile_with(Detail::Time).unwrap());
    assert_eq!((brief.get("advice"), &brief["estimated_ns"]), (None, &report(&text)["estimated_ns"]));
}
