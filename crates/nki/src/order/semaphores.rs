//! Turns dependences into waits and updates.
//!
//! Each engine and each queue counts its completions in one semaphore. A step waits for the count of the latest step
//! that it needs of each, unless its engine already knows that count to have been reached, perhaps through another's
//! waits. Where a loop opens or closes, all engines meet and the counts go back to zero, so every round has the same.

use std::ops::Range;

use hadal_isa::layout::{Drain, EventSemaphore, Nop};
use hadal_isa::{Engine, Events, Instruction, Op, UpdateMode, Wait, WaitMode};

use super::dependences::{Graph, Need};
use crate::code::{Agent, CORE_BARRIER, Code, Step};

/// An engine's result can be read without a wait once this many more of its instructions have been issued.
const PIPELINE: u32 = 8;
/// The engines count their arrivals at a meeting in this semaphore, and SP lets each go through one of those after it.
const ARRIVED: u8 = CORE_BARRIER + 1;
const OTHERS: [Engine; 4] = [Engine::Pe, Engine::Act, Engine::Pool, Engine::Dve];

/// An instruction in its stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    pub instruction: Instruction,
    /// The position of the call that it belongs to.
    pub call: u32,
    /// It does the work of that call, and does not only prepare or wait for it.
    pub touches_tiles: bool,
}

/// For each agent, how many of its steps in this region are known to be complete.
type Clock = [u32; Agent::COUNT];

/// The name of each semaphore that a program can use.
pub(crate) fn names() -> impl Iterator<Item = (String, u8)> {
    let go = OTHERS.map(|engine| (format!("{}_go", engine.name().to_lowercase()), go(engine)));
    let others = [("cores".into(), CORE_BARRIER), ("arrived".into(), ARRIVED)];
    Agent::all().map(|agent| (agent.name(), agent.semaphore())).chain(others).chain(go)
}

fn go(engine: Engine) -> u8 {
    ARRIVED + 1 + engine as u8
}

/// Each engine's instructions.
pub(crate) fn run(code: &Code, graph: &Graph, order: &[u32]) -> [Vec<Placed>; 5] {
    let (mut streams, mut done) = (Streams::default(), 0);
    for region in &code.regions {
        code.steps[done..region.start].iter().for_each(|step| streams.step(step, Events::default()));
        let totals = streams.region(&code.steps, graph, region.clone(), &order[region.clone()]);
        let call = code.steps[region.end - 1].call;
        if region.end < code.steps.len() {
            streams.meet(&totals, call)
        } else {
            streams.finish(&totals, call)
        }
        done = region.end;
    }
    code.steps[done..].iter().for_each(|step| streams.step(step, Events::default()));
    streams.0
}

#[derive(Default)]
struct Streams([Vec<Placed>; 5]);

fn at_least(index: u8, value: u32) -> Wait {
    Wait { mode: WaitMode::GE, index, value }
}

fn waiting(wait: Option<Wait>) -> Events {
    let Wait { mode, index, value } = wait.unwrap_or_default();
    Events { wait_mode: mode, wait_index: index, value, ..Events::default() }
}

fn raising(index: u8, events: Events) -> Events {
    Events { update_mode: UpdateMode::INCREMENT, update_index: index, ..events }
}

/// Waits for a count, and takes it off the semaphore.
fn taking(index: u8, count: u32) -> Events {
    Events { update_mode: UpdateMode::SUBTRACT, update_index: index, ..waiting(Some(at_least(index, count))) }
}

impl Streams {
    fn step(&mut self, step: &Step, events: Events) {
        let touches_tiles = !step.is_extension() && !matches!(step.op, Op::Move(_) | Op::Alu(_) | Op::LoadMask(_));
        self.0[step.engine as usize].push(Placed {
            instruction: Instruction::new(step.op, events),
            call: step.call,
            touches_tiles,
        });
    }

    fn add(&mut self, engine: Engine, op: Op, events: Events, call: u32) {
        self.0[engine as usize].push(Placed { instruction: Instruction::new(op, events), call, touches_tiles: false });
    }

    fn wait(&mut self, engine: Engine, waits: &[Wait], call: u32) {
        for pair in waits.chunks(2) {
            let op = Op::EventSemaphore(EventSemaphore {
                wait2: pair.get(1).copied().unwrap_or_default(),
                ..Default::default()
            });
            self.add(engine, op, waiting(Some(pair[0])), call);
        }
    }

    /// Returns what each agent's semaphore comes to.
    fn region(&mut self, steps: &[Step], graph: &Graph, region: Range<usize>, order: &[u32]) -> Clock {
        let local = |step: u32| step as usize - region.start;
        let (mut clocks, mut known) = (vec![Clock::default(); region.len()], [Clock::default(); 5]);
        let (mut issued, mut signals, mut waits) = (Clock::default(), vec![false; region.len()], Vec::new());
        let mut needed = Vec::new();
        for &id in order {
            let (step, known) = (&steps[id as usize], &mut known[steps[id as usize].engine as usize]);
            let rank = |step: u32| clocks[local(step)][steps[step as usize].agent.index()];
            needed.extend(
                graph.before(id as usize).iter().filter(|edge| region.contains(&(edge.from as usize))).filter_map(
                    |edge| {
                        let is_near = || issued[step.agent.index()] + 1 - rank(edge.from) < PIPELINE;
                        (edge.need == Need::Completion || edge.need == Need::OwnResult && is_near())
                            .then_some(edge.from)
                    },
                ),
            );
            // The step that knows most goes first, since waiting for it may make other waits needless.
            needed.sort_unstable_by_key(|&from| clocks[local(from)].iter().sum::<u32>());
            while let Some(from) = needed.pop() {
                let agent = steps[from as usize].agent.index();
                if known[agent] < rank(from) {
                    known.iter_mut().zip(clocks[local(from)]).for_each(|(known, theirs)| *known = theirs.max(*known));
                    waits.push((id, from));
                    signals[local(from)] = true;
                }
            }
            issued[step.agent.index()] += 1;
            clocks[local(id)] = *known;
            clocks[local(id)][step.agent.index()] = issued[step.agent.index()];
        }

        let (mut totals, mut counts, mut waits) =
            (Clock::default(), vec![0; region.len()], waits.into_iter().peekable());
        let mut pending = Vec::new();
        for &id in order {
            let (step, is_engine) = (&steps[id as usize], matches!(steps[id as usize].agent, Agent::Engine(_)));
            while let Some((_, from)) = waits.next_if(|&(to, _)| to == id) {
                pending.push(at_least(steps[from as usize].agent.semaphore(), counts[local(from)]));
            }
            // The wait that is likely to be met last stays on the instruction itself.
            pending.reverse();
            let mut events = waiting(pending.pop());
            self.wait(step.engine, &std::mem::take(&mut pending), step.call);
            if signals[local(id)] || !is_engine {
                totals[step.agent.index()] += step.agent.increment();
                counts[local(id)] = totals[step.agent.index()];
                // A transfer names its semaphore among its operands.
                if is_engine || step.agent == Agent::Collectives {
                    events = raising(step.agent.semaphore(), events);
                }
            }
            self.step(step, events);
        }
        totals
    }

    /// The program ends when its last transfers have landed.
    fn finish(&mut self, totals: &Clock, call: u32) {
        let queues = Agent::all().filter(|agent| !matches!(agent, Agent::Engine(_)) && totals[agent.index()] > 0);
        let waits = Vec::from_iter(queues.map(|agent| at_least(agent.semaphore(), totals[agent.index()])));
        self.wait(Engine::Sp, &waits, call);
    }

    /// Once every engine has arrived, none is waiting for a count, so SP can take them off.
    fn meet(&mut self, totals: &Clock, call: u32) {
        let nop = Op::Nop(Nop::default());
        for engine in OTHERS {
            self.add(engine, Op::Drain(Drain::default()), raising(ARRIVED, Events::default()), call);
            self.add(engine, nop, taking(go(engine), 1), call);
        }
        self.add(Engine::Sp, nop, taking(ARRIVED, OTHERS.len() as u32), call);
        for agent in Agent::all().filter(|agent| totals[agent.index()] > 0) {
            self.add(Engine::Sp, nop, taking(agent.semaphore(), totals[agent.index()]), call);
        }
        OTHERS.into_iter().for_each(|engine| self.add(Engine::Sp, nop, raising(go(engine), Events::default()), call));
    }
}
