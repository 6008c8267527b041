//! The checker.

mod comparisons;
mod hazards;
mod nans;
mod order;
mod races;
mod ranks;
mod runs;
mod unwritten;

use hadal_analysis::{Analysis, Findings};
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

/// Loads `x` to SBUF's start, and stores `y` from 0x100 once ACT has done its work.
fn around_act(x: &str, act: &str) -> String {
    around(x, &format!("activation_table_load set=0; {act}")).replace(".engine dve", ".engine act")
}
