use crate::Folder;

/// The answers to the commands of a script, which are separated by semicolons.
fn answers(folder: &Folder, program: &str, script: &str) -> Vec<String> {
    answers_with_status(folder, program, script, 0)
}

#[track_caller]
fn answers_with_status(folder: &Folder, program: &str, script: &str, expected: i32) -> Vec<String> {
    folder.write("script", script.replace("; ", "\r\n"));
    let (status, printed) = folder.shell(&format!("hadal debug {program} <script"));
    assert_eq!(status, expected, "{printed}");
    printed.split("(hadal) ").skip(1).map(|part| part.split_once('\n').unwrap().1.into()).collect()
}

#[track_caller]
fn last_has(script: &str, text: &str) {
    let answers = answers(&Folder::new(), "examples/matmul.hasm", script);
    assert!(answers.last().unwrap().contains(text), "{script}: {answers:#?}");
}

#[test]
fn each_kind_of_breakpoint_stops_the_run() {
    last_has("break pe:2; continue", "breakpoint 1, before core 0 PE #2");
    last_has("break MATMUL; c; c", "breakpoint 1, before core 0 PE #3");
    last_has("break matmul.hasm:41; c", "breakpoint 1, before core 0 DVE #0");
    last_has("break s16 >= 48; c; semaphores", "s16 = 48");
    last_has("break write y[3,5]; c", "the transfer of core 0 SP #4");
    last_has("break pe:2; delete 1; c", "the program has finished");
}

#[test]
fn it_shows_the_state() {
    last_has("step all 99", "the program has finished");
    last_has("step pe", "waits for");
    last_has("step sp; queues", "SP #0");
    last_has("break pe:1; c; weights", "float32[128, 128]");
    last_has("break dve:0; c; print dve src0", "float32[128, 64]");
    last_has("c; who psum.p3+0x10", "PE #3");
    last_has("break pe:2; c; who psum.p3+0x10", "PE #1");
    last_has("who y[0,0]", "nothing has written it");
}

#[test]
fn stepping_back_restores_every_earlier_state() {
    let look = "where; registers; semaphores; queues; print sbuf:f32[2,4]";
    for schedule in ["eager", "lazy", "5"] {
        let script = format!(
            "step sp 3; step 17; {look}; step 9; step all; continue; back 1000; step sp 3; step 30; back 13; {look}"
        );
        let all = answers(&Folder::new(), &format!("examples/double_buffer.hasm --schedule {schedule}"), &script);
        assert_eq!(all[2..7], all[all.len() - 5..], "{schedule}");
    }
}

#[test]
fn a_saved_variable_is_what_a_run_gives() {
    let folder = Folder::new();
    answers(&folder, "examples/matmul.hasm", "continue; save y 'my y.npy'");
    folder.gives("hadal run examples/matmul.hasm --expect 'my y.npy'", 0, &["as the file expects"]);
}

#[test]
fn a_mistake_gets_a_hint_loses_nothing_and_fails_the_script() {
    let mistakes = [
        ("brake pe:1", "did you mean `break`"),
        ("regs", "did you mean `registers`"),
        ("break pe:99", "has 4 instructions"),
        ("print y[200,0]", "has no element"),
        ("save y script/y.npy", "script"),
        ("break pe:2; step 2; stpe; print; core 7; who; c", "breakpoint 1"),
    ];
    for (script, text) in mistakes {
        let answers = answers_with_status(&Folder::new(), "examples/matmul.hasm", script, 2);
        assert!(answers.last().unwrap().contains(text), "{script}: {answers:#?}");
    }
}

#[test]
fn a_script_that_meets_a_fault_goes_on_and_then_fails() {
    let folder = Folder::new();
    for body in ["nop wait=s9>=1", "dma dst=sbuf[16] src=sbuf+0x38000[16] semaphore=s16"] {
        folder.write("stops.hasm", format!(".target trn2\n.engine sp\nnop\n{body}"));
        let answers = answers_with_status(&folder, "stops.hasm", "continue; back; where; quit", 1);
        assert!(answers[2].contains("core 0 SP #"), "{answers:#?}");
        answers_with_status(&folder, "stops.hasm", "step", 0);
        answers_with_status(&folder, "stops.hasm", "step all 9", 1);
    }
}

#[test]
fn save_never_replaces_the_program() {
    let (folder, text) = (Folder::new(), ".target trn2\n.input x f32[4] = 1");
    folder.write("program.hasm", text);
    std::os::unix::fs::symlink("program.hasm", folder.path("link.npy")).unwrap();
    answers_with_status(&folder, "program.hasm", "save x link.npy", 2);
    assert_eq!(folder.read("program.hasm"), text.as_bytes());
}

#[test]
fn microscaled_operands_are_printed_in_their_own_type() {
    let folder = Folder::new();
    let operand = "src=mx(data=sbuf,scale=sbuf+0x100,count=8)";
    let text = format!(
        ".target trn3\n.engine dve\nmemset dst=sbuf[2] value=0x38383838\n.engine pe
         ldweights_mx {operand} dtype=e4m3 columns=2\nldweights_mx {operand} dtype=e2m1 columns=2"
    );
    folder.write("mx.hasm", text);
    let answers = answers(&folder, "mx.hasm", "step dve; print pe:0 src0; print pe:1 src0");
    assert!(answers[1].contains("e4m3fn[128, 8]\n    0: 1.0 1.0 1.0 1.0 1.0"), "{}", answers[1]);
    assert!(answers[2].contains("[128, 8]\n    0: -0.0  1.5 -0.0  1.5"), "{}", answers[2]);
}

#[test]
fn each_result_of_an_instruction_has_its_own_name() {
    let folder = Folder::new();
    let quantize = "quantize_mx dst=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) src=sbuf[8]";
    folder.write("mx.hasm", format!(".target trn3\n.engine dve\n{quantize}"));
    let answers = answers(&folder, "mx.hasm", "print dve:0 dst");
    assert!(answers[0].starts_with("dst0 ") && answers[0].contains("\ndst1 "), "{}", answers[0]);
}

const RANKS: &str = "examples/all_reduce.hasm --ranks 3";

#[test]
fn a_breakpoint_is_for_the_chosen_rank_or_for_all() {
    let script = "rank 1; break sp:1; break trigger_collective2; c; c; c; rank; c; print y[1]; where; delete; c; rank";
    let answers = answers(&Folder::new(), RANKS, script);
    assert_eq!(answers[1], "breakpoint 1: core 0 SP #1 on rank 1\n");
    for (answer, rank) in answers[3..6].iter().zip(0..) {
        assert!(answer.starts_with(&format!("breakpoint 2, before rank {rank} core 0 POOL #0")), "{answer}");
    }
    assert!(
        answers[6].contains("rank 1 has started core 0 POOL #0") && answers[6].contains("rank 2 is in no collective")
    );
    assert!(answers[7].starts_with("breakpoint 1, before rank 1 core 0 SP #1"), "{answers:#?}");
    assert!(answers[8].contains("NaN") && answers[9].starts_with("rank 1 core 0"), "{answers:#?}");
    assert_eq!(answers[12].matches("has finished").count(), 3);
}

#[test]
fn a_collective_is_one_step_that_can_be_undone() {
    let script = "rank 2; break write sum; c; print sum[7]; who sum; back; print sum[7]; step; print sum[7]; delete; step all 99; step all 99; print y[1]; rank 3";
    let answers = answers_with_status(&Folder::new(), RANKS, script, 2);
    assert!([2, 4].iter().all(|&it| answers[it].contains("the collective of rank 2 core 0 POOL #0")), "{answers:#?}");
    assert!(
        answers[3].ends_with(" 64\n") && answers[6].ends_with(" 127\n") && answers[8] == answers[3],
        "{answers:#?}"
    );
    assert!(answers[12].contains("3.0") && answers[13].starts_with("the last rank is 2\n"), "{answers:#?}");
}
