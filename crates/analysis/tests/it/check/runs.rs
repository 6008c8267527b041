//! Checked runs, and runs that fail.

use hadal_analysis::{Analysis, Checks};
use hadal_machine::{ErrorKind, Fill, Options};

use super::{around, around_act, only};

#[test]
fn out_of_bounds_names_the_tensor_and_its_limit() {
    let found = only("out-of-bounds", ".input x f32[4]\n.engine sp\ndma dst=sbuf[16] src=x+8[16] semaphore=s16");
    assert_eq!(found["message"], "a transfer spans bytes 8 to 24 of `x`, which has 16");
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
fn a_checked_run_reports_an_argument_out_of_range() {
    let kinds = |checks, x| {
        let (program, inputs) = crate::assembled(&around_act(x, "activate function=sin dst=sbuf+0x100[4] src=sbuf[4]"));
        let run = Analysis::new(&program, inputs).run_with(checks, &mut []).unwrap();
        Vec::from_iter(run.report.findings.iter().map(|it| it.kind.name()))
    };
    for checks in [Checks::All, Checks::Ranges] {
        assert_eq!(["9", "3"].map(|x| kinds(checks, x)), [vec!["out-of-range"], vec![]]);
    }
}
