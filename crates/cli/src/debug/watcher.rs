//! Counts the steps of all ranks, and stops them at breakpoints.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hadal_machine::observe::{Agent, Meeting, Observer, Region, Step, Use, View};
use hadal_machine::{Error, Site, Stop, World};

use super::breakpoint::{Breakpoint, overlap};

/// An instruction, or the transfer or the collective that it issued.
#[derive(Clone, Copy)]
pub struct Deed {
    pub step: u64,
    pub rank: usize,
    pub site: Site,
    /// What goes before the instruction, in words.
    pub maker: &'static str,
}

#[derive(Default)]
pub struct Watcher {
    /// Each with the rank that was chosen when it was set.
    pub breakpoints: Vec<Option<(usize, Breakpoint)>>,
    /// The position of the breakpoint that was hit, and the rank that hit it.
    pub hit: Option<(usize, usize)>,
    pub last: Option<Deed>,
    pub interrupted: Arc<AtomicBool>,
    pub steps: u64,
    pub until: u64,
    pub to_the_brink: bool,
    /// The instruction that the run has stopped before.
    pub brink: Option<Site>,
    /// Bytes of a rank to follow, and their last writer.
    pub followed: Option<(usize, Region, Option<Deed>)>,
    /// The rank that is acting.
    pub rank: usize,
    /// Collectives are being carried out. Nothing can stop the ranks between those, so they are one step.
    is_meeting: bool,
}

impl Watcher {
    /// Lets the world run for a short while.
    pub fn advance(&mut self, world: &mut World) -> Result<Stop, Error> {
        let shared = Mutex::new(&mut *self);
        let mut seats = Vec::from_iter((0..world.ranks()).map(|rank| Seat(rank, &shared)));
        let stop = world.advance(&mut Vec::from_iter(seats.iter_mut().map(|seat| seat as _)));
        self.is_meeting = false;
        stop
    }

    fn test(&mut self, mut holds: impl FnMut(&mut Breakpoint) -> bool) -> bool {
        for (number, entry) in self.breakpoints.iter_mut().enumerate() {
            let own = entry.as_mut().filter(|(rank, breakpoint)| *rank == self.rank || breakpoint.is_everywhere());
            self.hit = self.hit.or(own.is_some_and(|(_, breakpoint)| holds(breakpoint)).then_some((number, self.rank)));
        }
        self.hit.is_some()
    }
}

impl Observer for Watcher {
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        let breaks = self.steps >= self.until || self.test(|it| it.is_before(site, view.program()));
        self.brink = breaks.then_some(site);
        breaks
    }

    fn met(&mut self, _: Site, _: usize, _: &Meeting) {
        self.steps += u64::from(!std::mem::replace(&mut self.is_meeting, true));
    }

    fn after(&mut self, step: &Step, _: &View) {
        let maker = match step.agent {
            _ if self.is_meeting => "the collective of ",
            Agent::Queue(_) => "the transfer of ",
            Agent::Engine(_) => "",
        };
        let deed = Deed { step: self.steps + u64::from(!self.is_meeting), rank: self.rank, site: step.site, maker };
        // Of the ranks that meet, the one to show is that which has hit a breakpoint.
        self.last = self.last.filter(|_| self.is_meeting && self.hit.is_some()).or(Some(deed));
        let writes =
            |region: &Region| step.accesses.iter().any(|it| it.usage != Use::Read && overlap(&it.region, region));
        if let Some((.., writer)) =
            self.followed.as_mut().filter(|(rank, region, _)| *rank == deed.rank && writes(region))
        {
            *writer = Some(deed);
        }
        self.test(|breakpoint| matches!(breakpoint, Breakpoint::Write(_, region) if writes(region)));
    }

    fn pauses(&mut self, view: &View) -> bool {
        self.steps += u64::from(!self.is_meeting);
        let is_hit = self.test(|breakpoint| breakpoint.has_come_true(view));
        is_hit || self.steps >= self.until && !self.to_the_brink || self.interrupted.load(Ordering::Relaxed)
    }
}

/// One rank's access to the watcher.
struct Seat<'s, 'w>(usize, &'s Mutex<&'w mut Watcher>);

impl<'w> Seat<'_, 'w> {
    fn watcher(&self) -> MutexGuard<'_, &'w mut Watcher> {
        let mut watcher = self.1.lock().unwrap_or_else(PoisonError::into_inner);
        watcher.rank = self.0;
        watcher
    }
}

impl Observer for Seat<'_, '_> {
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        self.watcher().breaks_at(site, view)
    }

    fn met(&mut self, site: Site, queue: usize, meeting: &Meeting) {
        self.watcher().met(site, queue, meeting);
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.watcher().after(step, view);
    }

    fn pauses(&mut self, view: &View) -> bool {
        self.watcher().pauses(view)
    }
}
