//! Hands what a step has recorded to the observer.

use hadal_isa::Overlap;

use super::observer::{Observer, Step};
use super::view::View;
use crate::base::agent::Agent;
use crate::base::error::Site;
use crate::base::values::Values;
use crate::datapath::record::{Event, Record};
use crate::image::transfer::Transfer;

/// An observer, with what it is being told and what it has asked for.
pub(crate) struct Watch<'o> {
    pub observer: &'o mut dyn Observer,
    pub record: Record,
    pub paused: bool,
}

/// What an observer is told of a step besides its record.
#[derive(Clone, Copy)]
pub(crate) struct Actor {
    pub agent: Agent,
    pub site: Site,
    pub overlap: Overlap,
    pub transposes: bool,
    pub keeps_order: bool,
}

impl Actor {
    pub fn of_queue(queue: usize, site: Site, transfer: &Transfer) -> Self {
        let (transposes, keeps_order) = (transfer.transposes(), transfer.keeps_order());
        Self { agent: Agent::Queue(queue), site, overlap: Overlap::Pipelined, transposes, keeps_order }
    }
}

impl<'o> Watch<'o> {
    pub fn new(observer: &'o mut dyn Observer) -> Self {
        Self { record: Record { skips_nans: !observer.needs_nans(), ..Record::default() }, observer, paused: false }
    }

    pub fn before(&mut self, actor: Actor, view: &View) {
        self.record.values = Values::default();
        self.observer.before(&step(actor, &self.record), view);
    }

    pub fn after(&mut self, actor: Actor, view: &View) {
        self.tell_events(actor.agent, actor.site);
        self.observer.after(&step(actor, &self.record), view);
    }

    pub fn tell_events(&mut self, agent: Agent, site: Site) {
        for event in self.record.events.drain(..) {
            match event {
                Event::Passed(wait) => self.observer.passed(site, wait),
                Event::Issued(queue) => self.observer.issued(site, queue),
                Event::Signalled(core, update) => self.observer.signalled(agent, site, core, update),
            }
        }
    }

    /// Tells of the last events of an instruction or a transfer, and returns whether to pause.
    pub fn complete(&mut self, agent: Agent, site: Site, view: &View) -> bool {
        self.tell_events(agent, site);
        self.paused |= self.observer.pauses(view);
        self.paused
    }
}

fn step(Actor { agent, site, overlap, transposes, keeps_order }: Actor, record: &Record) -> Step<'_> {
    Step {
        agent,
        site,
        accesses: &record.accesses,
        state: &record.state,
        values: record.values,
        overlap,
        transposes,
        keeps_order,
    }
}
