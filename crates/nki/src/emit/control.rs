//! What sequencers do: registers, loops, and meeting the other core.

use hadal_isa::layout::{CompareBranch, CoreBarrier, Label, Move};
use hadal_isa::{AluOp, Condition, Dtype, Engine, Op as Instruction, Space};
use hadal_neff::DmaOp;

use super::Emitter;
use super::collective::rank_id;
use super::registers::Holder;
use crate::code::{Agent, CORE_BARRIER, Guard, Guarded};
use crate::error::{Error, Result};
use crate::kernel::Call;
use crate::record::{Op, Register, View, Word};

pub(super) struct OpenLoop {
    /// The label of its test. That of its exit is the next.
    top: u32,
    /// Its index register, and the step.
    counter: Option<(u8, u32)>,
}

impl<'k> Emitter<'k> {
    pub(super) fn control(&mut self, op: &Op) -> Result {
        match *op {
            Op::RegisterMove { dst, src } => {
                for engine in self.registers.engines(dst) {
                    self.begin(engine);
                    self.copy_word(self.number(dst), src);
                }
            }
            Op::RegisterLoad { dst, ref src } => {
                for engine in self.registers.engines(dst) {
                    self.begin(engine);
                    self.load(self.number(dst), src)?;
                }
            }
            Op::RankId { dst, ring } => {
                for engine in self.registers.engines(dst) {
                    self.begin(engine);
                    self.push(rank_id(self.number(dst), ring));
                }
            }
            Op::RegisterStore { ref dst, src } => {
                self.begin(Engine::Sp);
                self.element(self.number(src), dst).map(|op| self.push(Instruction::TensorStore(op)))?;
            }
            Op::For { index, start, stop, step } => {
                let (left, right) = (self.number(index), self.registers.number(Holder::Bound(self.position)));
                let exit = CompareBranch {
                    condition: Condition::GE,
                    left,
                    right,
                    by_register: true,
                    dtype: Dtype::I32,
                    ..Default::default()
                };
                self.open_loop(exit, Some((left, step)), &[(right, stop), (left, start)]);
            }
            Op::While { condition } => self.open_loop(
                CompareBranch { condition: Condition::EQ, left: self.number(condition), ..Default::default() },
                None,
                &[],
            ),
            Op::End {} => self.close_loop(),
            Op::CoreBarrier { ref data } => self.meet(op, Agent::Engine(Engine::Pool), data).map(drop)?,
            Op::Sendrecv { ref src, ref dst, .. } => {
                // The barrier tells the other core that `dst` is free, and the other core's transfer completes it.
                let Op::Sendrecv { dst: theirs, .. } = &self.meet(op, Agent::Inbox, dst)?.op else {
                    return self.misplaced(op);
                };
                let (target, remote) = (self.variables.peer_sbuf(self.core), Some(Agent::Inbox.semaphore()));
                self.block(Engine::Pool, DmaOp::Copy, theirs, target, std::slice::from_ref(src), remote)?;
            }
            ref other => return self.misplaced(other),
        }
        Ok(())
    }

    fn number(&self, register: Register) -> u8 {
        self.registers.number(Holder::Virtual(register))
    }

    fn copy_word(&mut self, dst: u8, src: Word) {
        match src {
            Word::Number(number) => self.set(dst, number as u32),
            Word::Register(src) => {
                let mut op = Move { count: 1, ..Move::default() };
                (op.dst[0], op.src[0]) = (dst, self.number(src));
                self.push(Instruction::Move(op));
            }
        }
    }

    /// Every engine runs the same steps between two regions.
    fn on_every_engine(&mut self, emit: impl Fn(&mut Self)) {
        self.close_region();
        for engine in Engine::ALL {
            self.begin(engine);
            emit(self);
        }
        self.region = self.code.steps.len();
    }

    fn open_loop(&mut self, exit: CompareBranch, counter: Option<(u8, u32)>, settings: &[(u8, Word)]) {
        let top = self.labels;
        self.labels += 2;
        self.loops.push(OpenLoop { top, counter });
        self.on_every_engine(|this| {
            settings.iter().for_each(|&(register, word)| this.copy_word(register, word));
            this.push(Instruction::Label(Label { id: top, align: false }));
            this.push(Instruction::Branch(CompareBranch { target: (top + 1).into(), ..exit }));
        });
    }

    fn close_loop(&mut self) {
        let Some(OpenLoop { top, counter }) = self.loops.pop() else { return };
        self.on_every_engine(|this| {
            if let Some((index, step)) = counter {
                this.alu(AluOp::ADD, Dtype::I32, [index, 0], [index, 0], step.into());
            }
            this.push(Instruction::Branch(CompareBranch { target: top.into(), ..Default::default() }));
            this.push(Instruction::Label(Label { id: top + 1, align: false }));
        });
    }

    /// Opens a bundle with a barrier that stands for a write of a view. Returns the other core's call that it meets.
    fn meet(&mut self, op: &Op, agent: Agent, view: &View) -> Result<&'k Call> {
        let theirs = self.cross(op)?;
        self.barrier(agent, Vec::from_iter(self.guard(view, true)));
        Ok(theirs)
    }

    /// Moves on to the other core's call that this one meets.
    pub(super) fn cross(&mut self, op: &Op) -> Result<&'k Call> {
        let theirs = self.crossings.get(self.crossed).copied();
        let pairs = |call: &&Call| match (op, &call.op) {
            (Op::Sendrecv { pipe_id, .. }, Op::Sendrecv { pipe_id: other, .. }) => pipe_id == other,
            (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
        };
        let Some(theirs) = theirs.filter(pairs) else {
            let there =
                theirs.map_or("has no more of them".into(), |call| format!("is at {}", self.settings.place(call.line)));
            let message = format!(
                "both cores must come to their barriers, exchanges and collectives in the same order, but when core {} is here, the other {there}",
                self.core
            );
            return Err(Error::kernel(self.line, message));
        };
        self.crossed += 1;
        Ok(theirs)
    }

    pub(super) fn guard(&self, view: &View, writes: bool) -> Option<Guard> {
        let memory = match self.tiles.space(view) {
            None => Guarded::Tensor(view.storage),
            Some(Space::Sbuf) => {
                let (extent, address) =
                    (view.free().extent(), i64::from(self.tiles[view.storage].address.unwrap_or(0)));
                Guarded::Sbuf(address + extent.start..address + extent.end, view.partitions())
            }
            Some(Space::Psum) => return None,
        };
        Some(Guard { memory, writes })
    }

    /// Opens a bundle with a barrier between the cores.
    pub(super) fn barrier(&mut self, agent: Agent, guards: Vec<Guard>) {
        let barrier = CoreBarrier { semaphore: CORE_BARRIER.into(), id: self.barriers };
        self.begin(Engine::Pool);
        self.push_for(agent, Instruction::CoreBarrier(barrier)).guards = guards.into();
        self.barriers += 1;
    }
}
