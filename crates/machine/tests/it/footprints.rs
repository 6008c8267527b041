//! A footprint covers all that its instruction and its transfer do in any run.

use hadal_machine::observe::{Access, Agent, Meeting, Memory, Observer, State, Step, Update, Use, View};
use hadal_machine::{Engine, Options, Program, Site, Stop};

use crate::{assembled, test_programs, world};

fn covers(outer: &Access, inner: &Access) -> bool {
    let (own, other) = (&outer.region, &inner.region);
    own.memory == other.memory
        && other.partitions & !own.partitions == 0
        && own.extent().start <= other.extent().start
        && other.extent().end <= own.extent().end
        && (inner.usage == Use::Read || outer.usage != Use::Read)
}

struct Auditor<'p> {
    program: &'p Program,
    registers: Vec<u32>,
    inexact: usize,
    /// Core 0 has done this step for its core.
    follows: bool,
}

impl Observer for Auditor<'_> {
    fn before(&mut self, step: &Step, view: &View) {
        self.registers = view.registers(step.site.engine).to_vec();
    }

    fn after(&mut self, step: &Step, view: &View) {
        let (footprint, place) = (self.program.footprint(step.site), self.program.describe(step.site));
        let promised = match step.agent {
            Agent::Engine(_) => &footprint.accesses,
            Agent::Queue(_) => &footprint.transfer.as_ref().expect(&place).accesses,
        };
        if std::mem::take(&mut self.follows) {
            assert!(step.accesses.is_empty(), "{place}");
        } else if footprint.is_exact {
            assert!(step.accesses == promised, "{place}");
        } else {
            self.inexact += 1;
            assert!(step.accesses.iter().all(|access| promised.iter().any(|it| covers(it, access))), "{place}");
        }
        for (number, (old, new)) in self.registers.iter().zip(view.registers(step.site.engine)).enumerate() {
            assert!(old == new || footprint.registers_written >> number & 1 != 0, "r{number} in {place}");
        }
    }

    fn met(&mut self, _: Site, _: usize, meeting: &Meeting) {
        self.follows = meeting.follows.is_some();
    }

    fn issued(&mut self, site: Site, queue: usize) {
        assert_eq!(self.program.footprint(site).transfer.map(|transfer| transfer.queue), Some(queue));
    }

    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {
        if let Agent::Queue(_) = agent {
            assert!(self.program.footprint(site).transfer.unwrap().updates.contains(&(core, update)));
        }
    }
}

#[test]
fn footprints_cover_the_steps_of_every_test_program() {
    let mut inexact = 0;
    for loaded in test_programs().iter().filter(|loaded| loaded.stop.is_none()) {
        let program = Program::new(loaded.neff.clone()).unwrap();
        let auditor = |_| Auditor { program: &program, registers: Vec::new(), inexact: 0, follows: false };
        let mut auditors = Vec::from_iter((0..program.ranks()).map(auditor));
        let mut observers = Vec::from_iter(auditors.iter_mut().map(|auditor| auditor as &mut dyn Observer));
        let mut world = world(loaded, &program, &Options::default()).unwrap();
        while world.advance(&mut observers).unwrap() != Stop::Finished {}
        inexact += auditors[0].inexact;
    }
    assert!(inexact > 0);
}

#[test]
fn hidden_state_is_part_of_a_footprint() {
    let program = assembled(
        ".target trn2
         .engine pe
             ldweights src=sbuf.p64[32] dtype=bf16 rows=64 row_group=0xc columns=32 column_group=1
             matmul dst=psum+0x810[4] src=sbuf.p64[4] dtype=bf16 rows=64 row_group=0xc columns=32 column_group=1 first
         .engine act
             activate function=exp dst=sbuf[4] src=sbuf[4] accumulator=accumulate",
    );
    let state = |engine, index| {
        Vec::from_iter(program.footprint(Site { core: 0, engine, index }).state.iter().map(|it| (it.usage, it.state)))
    };
    let (weights, marks) =
        (State::Weights { rows: 0xc, columns: 1 }, |start, end| State::Marks { quadrants: 1, start, end });
    assert_eq!(state(Engine::Pe, 0), [(Use::Write, weights)]);
    let opened = [(Use::Read, weights), (Use::Write, marks(0x800, 0x1000)), (Use::Update, marks(0x810, 0x820))];
    assert_eq!(state(Engine::Pe, 1), opened);
    assert_eq!(state(Engine::Act, 0), [(Use::Read, State::ActivationTables), (Use::Update, State::Accumulator)]);
}

#[test]
fn a_register_widens_only_its_own_operand() {
    let program = assembled(
        ".target trn2
         .input x f32[64]
         .input other f32[64]
         .engine sp
             dma dst=sbuf+8[16] src=table(x)+r5[16] semaphore=s16 wait=s3>=r7",
    );
    let footprint = program.footprint(Site { core: 0, engine: Engine::Sp, index: 0 });
    assert_eq!((footprint.is_exact, footprint.registers_read, footprint.waits.len()), (false, 1 << 5 | 1 << 7, 1));
    let accesses = footprint.transfer.unwrap().accesses;
    let extents = Vec::from_iter(accesses.iter().map(|access| (access.usage, access.region.extent())));
    assert_eq!((extents, accesses[0].region.memory), (vec![(Use::Read, 0..256), (Use::Update, 8..24)], Memory::Hbm(0)));
}
