use crate::Folder;

/// The answers to the commands of a script, which are separated by semicolons.
fn answers(folder: &Folder, program: &str, script: &str) -> Vec<String> {
    folder.write("script", script.replace("; ", "\r\n"));
    let (status, printed) = folder.shell(&format!("hadal debug {program} <script"));
    assert_eq!(status, 0, "{printed}");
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
fn a_mistake_gets_a_hint_and_loses_nothing() {
    last_has("brake pe:1", "did you mean `break`");
    last_has("regs", "did you mean `registers`");
    last_has("break pe:99", "has 4 instructions");
    last_has("print y[200,0]", "has no element");
    last_has("break pe:2; step 2; stpe; print; core 7; who; c", "breakpoint 1");
}
