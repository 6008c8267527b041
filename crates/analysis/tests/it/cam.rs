use hadal_analysis::cam::{Cam, Entry};
use hadal_machine::{Engine, Generation, Machine, Options, Stop};

#[test]
fn the_defaults_are_as_many_as_were_published() {
    let count = |generation, engine| Entry::defaults(generation, engine).len();
    assert_eq!(
        [Generation::Cayman, Generation::Mariana, Generation::Maverick].map(|it| count(it, Engine::Pe)),
        [47, 22, 19]
    );
    assert_eq!(Entry::defaults(Generation::Mariana, Engine::Sp), [Entry::CATCH_ALL]);
}

#[test]
fn an_instruction_counts_under_the_first_enabled_entry_that_matches() {
    let text =
        ".engine sp\nagain:\nalu op=add dst=r1 src0=r1 imm=1\nbranch condition=lt left=r1 imm=5 target=again\nnop";
    let (program, inputs) = crate::assembled(text);
    let entry = |key, mask, enabled| Entry { key, mask, enabled };
    let entries = vec![entry(0xa4, 0xff, false), entry(0xa8, 0xfe, true), entry(0xa9, 0xff, true), Entry::CATCH_ALL];
    let mut cam = Cam::with_entries(&program, |_| entries.clone());
    let mut machine = Machine::new(&program, inputs, &Options::default()).unwrap();
    while machine.advance(Some(&mut cam)).unwrap() != Stop::Finished {}
    assert_eq!(Vec::from_iter(cam.counts(0, Engine::Sp).iter().map(|it| it.1)), [0, 10, 0, 1]);
}
