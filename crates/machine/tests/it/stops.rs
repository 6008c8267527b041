//! The conditions that return control to the caller, and what a run reports on its way.

use hadal_machine::observe::{Agent, Memory, Region, Space};
use hadal_machine::{Engine, FloatFlag, Machine, NoticeKind, Options, Program, Site, Stop};

use crate::assembled;

fn on_sp(instructions: &str) -> Program {
    assembled(&format!(".target trn2\n.engine sp\n{instructions}"))
}

fn start(program: &Program) -> Machine<'_> {
    Machine::new(program, Vec::new(), &Options::default()).unwrap()
}

fn site(index: usize) -> Site {
    Site { core: 0, engine: Engine::Sp, index }
}

fn r1(machine: &Machine) -> u32 {
    machine.view(0).registers(Engine::Sp)[1]
}

#[test]
fn an_instruction_break_comes_before_its_instruction() {
    let program = on_sp("move dst=r1 imm=1\nmove dst=r1 imm=2 breakpoint");
    let mut machine = start(&program);
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::InstructionBreak(site(1))), 1));
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::Finished), 2));
}

#[test]
fn an_external_break_stops_a_loop_which_then_goes_on() {
    let program = on_sp("again:\nalu op=add dst=r1 src0=r1 imm=1\nbranch condition=lt left=r1 imm=50000 target=again");
    let mut machine = start(&program);
    assert_eq!(machine.advance(None), Ok(Stop::Running));
    let before = r1(&machine);
    machine.break_handle().raise();
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::ExternalBreak), before));
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::Finished), 50_000));
}

#[test]
fn entering_strong_order_is_a_stop() {
    let program = on_sp("set_ordering_mode mode=strong\nset_ordering_mode mode=strong\nmove dst=r1 imm=1");
    let mut machine = start(&program);
    assert_eq!(machine.advance(None), Ok(Stop::StrongOrder(site(0))));
    assert!(machine.view(0).is_strongly_ordered(Engine::Sp));
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::Finished), 1));
}

#[test]
fn a_halted_engine_resumes_with_its_next_instruction() {
    let program = on_sp("halt\nmove dst=r1 imm=1");
    let mut machine = start(&program);
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::Halted(site(0))), 0));
    assert!(machine.resume(0, Engine::Sp));
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::Finished), 1));
}

#[test]
fn float_errors_and_notifications_are_reported() {
    let program = on_sp("move dst=r1 imm=1.0 dtype=f32\nalu op=divide dst=r1 src0=r1 src1=r2 dtype=f32\nnotify hint=7");
    let mut machine = start(&program);
    assert_eq!(machine.advance(None), Ok(Stop::Finished));
    let notices = Vec::from_iter(machine.view(0).notices().iter().map(|notice| (notice.site, notice.kind)));
    let notification = NoticeKind::Notification { hint: 7, payload: None };
    assert_eq!(notices, [(site(1), NoticeKind::FloatError(FloatFlag::DivideByZero)), (site(2), notification)]);
}

#[test]
fn a_caller_can_write_memory_between_steps() {
    let program = on_sp("nop\ntensor_load data=r1 address=sbuf.p33+0x10");
    let mut machine = start(&program);
    let word = |offset| Region::contiguous(Memory::OnChip { core: 0, space: Space::Sbuf }, 1 << 33, offset, 4);
    assert_eq!(machine.step(0, Agent::Engine(Engine::Sp), None), Ok(true));
    machine.write(&word(0x10), &[1, 2, 0, 0]).unwrap();
    assert!(machine.write(&word(0x38000), &[0; 4]).is_err());
    assert_eq!((machine.advance(None), r1(&machine)), (Ok(Stop::Finished), 0x201));
}
