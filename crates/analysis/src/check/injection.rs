//! Garbage, and how it gets into a run.

use hadal_machine::observe::{Memory, Observer, Region, View};
use hadal_machine::{Fill, Machine};

use super::instrument::Instrument;
use super::span::Span;
use crate::Error;

/// What to put into memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Garbage {
    /// Survives all arithmetic, even a product with zero.
    Nan,
    /// Huge values of either sign and zeros, which a maximum, a minimum or a predicate cannot all ignore. In the three
    /// rotations, each word has each of them once.
    Mixed(u64),
    /// Values of an ordinary size, which a weight of zero cancels.
    Finite,
    /// The injection's own bytes, or NaNs if it has none.
    Given,
}

impl Garbage {
    pub const ALL: [Self; 4] = [Self::Nan, Self::Mixed(0), Self::Mixed(1), Self::Mixed(2)];

    /// The bytes for a span, partition by partition.
    fn bytes(self, span: &Span) -> Vec<u8> {
        let byte = |partition: usize, offset: u64| match self {
            Self::Nan | Self::Given => Fill::NAN.0.to_le_bytes()[offset as usize % 4],
            Self::Finite => Fill::FINITE.0.to_le_bytes()[offset as usize % 4],
            Self::Mixed(rotation) => {
                let hash = (offset / 4 * 128 + partition as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
                [0x7b, 0xfb, 0][((hash + rotation) % 3) as usize]
            }
        };
        span.region().lanes().flat_map(|partition| span.bytes.clone().map(move |at| byte(partition, at))).collect()
    }
}

/// Where and when garbage goes into a run. A tick is the number of instructions and transfers that are complete.
#[derive(Clone)]
pub(super) struct Injection {
    tick: u64,
    spans: Vec<Span>,
    /// Those of the spans that get their contents back one step later.
    restored: Vec<Span>,
    /// Bytes for the spans, one after another.
    pub given: Option<Vec<u8>>,
}

impl Injection {
    pub fn at_the_start(spans: Vec<Span>) -> Self {
        Self { tick: 0, spans, restored: Vec::new(), given: None }
    }

    /// Replaces the results of the step that starts at a tick.
    pub fn after(tick: u64, spans: Vec<Span>) -> Self {
        Self { tick: tick + 1, spans, restored: Vec::new(), given: None }
    }

    /// Only the step that starts at a tick sees the garbage, except where that step also writes.
    pub fn during(tick: u64, spans: Vec<Span>, written: impl Iterator<Item = Span>) -> Self {
        let mut restored = spans.clone();
        written.for_each(|written| restored.retain(|span| !span.overlaps(&written)));
        Self { tick, spans, restored, given: None }
    }
}

/// Makes the injections of one rank.
pub(super) struct Injector<'i> {
    /// The latest first.
    due: Vec<&'i Injection>,
    garbage: Garbage,
    tick: u64,
    /// The contents that go back after the next step, and the tick at which they were taken.
    saved: (Vec<(Region, Vec<u8>)>, u64),
}

impl<'i> Injector<'i> {
    /// For a run that is left alone.
    pub fn none() -> &'i mut [Self] {
        &mut []
    }

    /// One for each of some ranks.
    pub fn each(ranks: usize, injections: &'i [(usize, Injection)], garbage: Garbage) -> Vec<Self> {
        let mut all =
            Vec::from_iter((0..ranks).map(|_| Self { due: Vec::new(), garbage, tick: 0, saved: (Vec::new(), 0) }));
        injections.iter().rev().for_each(|(local, injection)| all[*local].due.push(injection));
        all.iter_mut().for_each(|injector| injector.due.sort_by_key(|it| std::cmp::Reverse(it.tick)));
        all
    }
}

impl Observer for Injector<'_> {
    fn pauses(&mut self, _: &View) -> bool {
        self.tick += 1;
        !self.saved.0.is_empty() || self.due.last().is_some_and(|next| next.tick <= self.tick)
    }
}

impl Instrument for Injector<'_> {
    fn act(&mut self, machine: &mut Machine) -> Result<(), Error> {
        if self.saved.1 < self.tick {
            self.saved.0.drain(..).try_for_each(|(region, bytes)| machine.write(&region, &bytes))?;
            self.saved.1 = self.tick;
        }
        let due = self.due.split_off(self.due.partition_point(|it| it.tick > self.tick));
        let contents = |span: &Span| {
            let core = if let Memory::OnChip { core, .. } = span.memory { core } else { 0 };
            Some((span.region(), machine.view(core).read(&span.region())?))
        };
        self.saved.0.extend(due.iter().flat_map(|it| &it.restored).filter_map(contents));
        for injection in due.iter().rev() {
            let mut given = injection.given.as_deref().filter(|_| self.garbage == Garbage::Given);
            for span in &injection.spans {
                let size = span.region().run as usize * span.partitions.count_ones() as usize;
                let own = given.as_mut().and_then(|rest| rest.split_off(..size));
                machine.write(&span.region(), &own.map_or_else(|| self.garbage.bytes(span), <[u8]>::to_vec))?;
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.due.is_empty() && self.saved.0.is_empty()
    }
}
