//! Gives each virtual register a physical one, which has the same number on every engine that needs its value.

use std::collections::{BTreeMap, HashMap};

use hadal_isa::Engine;

use crate::error::{Error, Result};
use crate::kernel::{Call, loops};
use crate::record::{Dynamic, Op, Register, Word};

/// The registers below this one are scratch within a bundle.
pub(super) const FIRST: u8 = 16;
const COUNT: u8 = 64;
const EVERY_ENGINE: u8 = 0b11111;

/// A virtual register, or the one that holds the upper bound of the loop that opens at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Holder {
    Virtual(Register),
    Bound(usize),
}

#[derive(Default)]
pub(super) struct Registers {
    numbers: HashMap<Holder, u8>,
    /// A bit for each engine that reads the register, or one that is copied from it.
    readers: HashMap<Register, u8>,
}

impl Registers {
    pub fn assign(calls: &mut [Call]) -> Result<Self> {
        let (mut this, mut lives, mut copies) =
            (Self::default(), BTreeMap::<Holder, (usize, usize)>::new(), Vec::new());
        let (mut ahead, mut open) = (loops(calls).into_iter().peekable(), Vec::<(usize, usize)>::new());
        for (position, call) in calls.iter_mut().enumerate() {
            open.pop_if(|innermost| innermost.1 < position);
            open.extend(ahead.next_if(|next| next.0 == position));
            let mut mention = |holder: Holder, engines: u8| {
                // What is read before it is written, or was written before a loop, must last for all its rounds.
                let first =
                    if engines == 0 { position } else { open.first().map_or(position, |outermost| outermost.0) };
                let life = lives.entry(holder).or_insert((first, position));
                life.1 = open.iter().find(|it| it.0 >= life.0).map_or(position, |it| it.1).max(life.1);
                if let Holder::Virtual(register) = holder {
                    *this.readers.entry(register).or_default() |= engines;
                }
            };
            let engine = 1 << issuer(&call.op) as u8;
            match call.op {
                Op::RegisterMove { dst, src } => {
                    if let Word::Register(src) = src {
                        mention(Holder::Virtual(src), engine);
                        copies.push((dst, src));
                    }
                    mention(Holder::Virtual(dst), 0);
                }
                Op::RegisterLoad { dst, .. } | Op::RankId { dst, .. } => mention(Holder::Virtual(dst), 0),
                Op::RegisterStore { src, .. } => mention(Holder::Virtual(src), engine),
                Op::While { condition } => mention(Holder::Virtual(condition), EVERY_ENGINE),
                Op::For { index, start, stop, .. } => {
                    [Holder::Virtual(index), Holder::Bound(position)].into_iter().for_each(|it| mention(it, 0));
                    mention(Holder::Virtual(index), EVERY_ENGINE);
                    for word in [start, stop] {
                        if let Word::Register(register) = word {
                            mention(Holder::Virtual(register), EVERY_ENGINE);
                        }
                    }
                }
                _ => {}
            }
            let engines = if matches!(call.op, Op::RegisterLoad { .. }) { EVERY_ENGINE } else { engine };
            call.op.each_view(|view, _| {
                if let Some(&Dynamic::Register { index, .. }) = view.dynamic.as_deref() {
                    mention(Holder::Virtual(index), engines);
                }
            });
        }
        this.follow(&copies);

        let mut lives = Vec::from_iter(lives);
        lives.sort_by_key(|&(_, life)| life);
        let mut busy_until = [None; (COUNT - FIRST) as usize];
        for (holder, (start, end)) in lives {
            let (number, until) =
                (FIRST..).zip(&mut busy_until).min_by_key(|(_, until)| **until).expect("there are registers");
            if until.is_some_and(|until| until >= start) {
                let message = format!("more than {} registers are live here; load fewer at once", COUNT - FIRST);
                return Err(Error::kernel(calls[start].line, message));
            }
            *until = Some(end);
            this.numbers.insert(holder, number);
        }
        Ok(this)
    }

    /// An engine that reads a copy needs the original too.
    fn follow(&mut self, copies: &[(Register, Register)]) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (dst, src) in copies.iter().rev() {
                let (wanted, has) = (self.readers[dst], self.readers.entry(*src).or_default());
                changed |= wanted & !*has != 0;
                *has |= wanted;
            }
        }
    }

    pub fn number(&self, holder: Holder) -> u8 {
        self.numbers[&holder]
    }

    pub fn engines(&self, register: Register) -> impl Iterator<Item = Engine> + use<> {
        let readers = self.readers[&register];
        Engine::ALL.into_iter().filter(move |&engine| readers >> engine as u8 & 1 != 0)
    }
}

/// The engine whose sequencer reads the registers of a call.
fn issuer(op: &Op) -> Engine {
    match op {
        Op::DmaCopy { engine, .. } => engine.engine(),
        Op::DmaTranspose { .. } | Op::DmaCompute { .. } => Engine::Pool,
        _ => op.engine().map_or(Engine::Sp, |engine| engine.engine()),
    }
}
