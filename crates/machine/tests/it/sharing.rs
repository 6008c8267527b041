//! Instructions that differ only in their events are lowered once, and each still acts by itself.

use hadal_machine::observe::{Memory, Region, Space};
use hadal_machine::{Engine, Machine, Options, Stop};

use crate::assembled;

const STEP: &str = "tensor_scalar dst=sbuf[1] src=sbuf[1] op0=add imm0=1";

#[test]
fn each_has_its_own_wait_update_and_breakpoint() {
    let program = assembled(&format!(
        ".target trn2
         .engine dve
             memset dst=sbuf[1]
             {STEP}
             {STEP} update=s4+1
             {STEP} breakpoint wait=s5>=1
             {STEP}
         .engine pool
             tensor_scalar dst=sbuf[1] src=sbuf[1] op0=multiply imm0=10 wait=s4>=1 update=s5+1"
    ));
    let mut machine = Machine::new(&program, Vec::new(), &Options::default()).unwrap();
    let region = Region::contiguous(Memory::OnChip { core: 0, space: Space::Sbuf }, 1, 0, 4);
    let mut next = || {
        let stop = std::iter::repeat_with(|| machine.advance(None).unwrap()).find(|stop| *stop != Stop::Running);
        (stop.unwrap(), f32::from_le_bytes(machine.view(0).read(&region).unwrap().try_into().unwrap()))
    };
    assert!(matches!(next(), (Stop::InstructionBreak(site), 20.0) if (site.engine, site.index) == (Engine::Dve, 3)));
    assert_eq!(next(), (Stop::Finished, 22.0));
}

#[test]
fn each_is_refused_by_itself() {
    let wrong = "copy dst=sbuf[2] src=sbuf[1]";
    let program =
        assembled(&format!(".target trn2\n.engine dve\n{STEP}\n{STEP} wait=s4>=r200\n{STEP}\n{wrong}\n{wrong}"));
    assert_eq!(Vec::from_iter(program.refusals().map(|error| error.site().unwrap().index)), [1, 3, 4]);
}

#[test]
fn each_counts_among_the_unconfirmed() {
    let narrow = "memset dst=sbuf[1] dtype=i8";
    let program = assembled(&format!(".target trn2\n.engine dve\n{narrow}\nmemset dst=sbuf[1]\n{narrow}\n{narrow}"));
    let unconfirmed = crate::finished(&program, &Options::default()).unconfirmed();
    assert_eq!(Vec::from_iter(unconfirmed.iter().map(|it| (it.site.index, it.count))), [(0, 3)]);
}
