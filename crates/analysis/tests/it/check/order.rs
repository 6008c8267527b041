//! Two cores, barriers, stores and deadlocks.

use serde_json::json;

use super::{around, findings, none, note, only};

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
fn a_deadlock_gives_the_most_that_a_semaphore_can_reach_or_the_cycle() {
    let short = only("deadlock", ".engine dve\nnop update=s6+1\nnop wait=s6>=3\nnop update=s6+1");
    let waiter = json!({"core": 0, "engine": "DVE", "semaphore": 6, "threshold": 3, "value": 1, "most": 2});
    assert_eq!((&short["waiters"], &short["cycle"]), (&json!([waiter]), &json!([])));
    let cycle = only("deadlock", ".engine pe\nnop wait=s6>=1 update=s5+1\n.engine dve\nnop wait=s5>=1 update=s6+1");
    assert_eq!(cycle["cycle"], json!(["core 0 PE", "core 0 DVE"]));
}

#[test]
fn something_must_wait_for_a_store_to_an_output() {
    let text = around("1", "copy dst=sbuf+0x100[4] src=sbuf[4]");
    let found = only("unawaited-store", &text.replace("nop wait=s17>=16", ""));
    assert_eq!(json!([found["tensor"], found["wait"]]), json!(["y", "s17>=16"]));
    none(&(text.replace("nop wait=s17>=16", "") + "\n.engine pool\nnop wait=s17>=16"));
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
