//! Runs all ranks, with an instrument of the checker on each and any further observers beside those.

use hadal_machine::observe::{Agent, Meeting, Observer, Step, Update, View, Wait};
use hadal_machine::{Machine, Site, Stop, World};

use crate::{Analysis, Error};

/// An observer that can also change its machine.
pub(super) trait Instrument: Observer {
    /// Is called at the start, and after any pause.
    fn act(&mut self, _: &mut Machine) -> Result<(), Error> {
        Ok(())
    }

    /// Whether the run can go on without it, which is faster.
    fn is_done(&self) -> bool {
        false
    }
}

/// How a run has ended.
pub(super) enum End {
    Finished,
    Failed(hadal_machine::Error),
    /// It has used up its rounds.
    Cut,
}

pub(super) fn observers(all: &mut [impl Observer]) -> Vec<&mut dyn Observer> {
    all.iter_mut().map(|observer| observer as _).collect()
}

impl Analysis<'_> {
    /// Runs past every pause. There is an instrument for each rank of this process, and at most as many observers.
    pub(super) fn conduct(
        &mut self,
        world: &mut World,
        instruments: &mut [impl Instrument],
        others: &mut [&mut dyn Observer],
        most_rounds: u64,
    ) -> Result<End, Error> {
        while world.rounds() < most_rounds {
            instruments.iter_mut().zip(world.machines_mut()).try_for_each(|(it, machine)| it.act(machine))?;
            let stop = if instruments.iter().all(Instrument::is_done) {
                self.round(world, others)
            } else {
                let mut others = others.iter_mut();
                let mut both = Vec::from_iter(instruments.iter_mut().map(|instrument| {
                    Both([(!instrument.is_done()).then_some(instrument as _), others.next().map(|it| &mut **it as _)])
                }));
                self.round(world, &mut observers(&mut both))
            };
            match stop {
                Ok(Stop::Finished) => return Ok(End::Finished),
                Ok(_) => {}
                Err(Error::Run(failure)) => return Ok(End::Failed(failure)),
                Err(error) => return Err(error),
            }
        }
        Ok(End::Cut)
    }
}

/// Tells two observers of everything, and pauses when either asks.
struct Both<'a>([Option<&'a mut dyn Observer>; 2]);

impl<'a> Both<'a> {
    fn each(&mut self) -> impl Iterator<Item = &mut &'a mut dyn Observer> {
        self.0.iter_mut().flatten()
    }
}

impl Observer for Both<'_> {
    fn needs_nans(&self) -> bool {
        self.0.iter().flatten().any(|it| it.needs_nans())
    }

    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        self.each().fold(false, |any, it| any | it.breaks_at(site, view))
    }

    fn passed(&mut self, site: Site, wait: Wait) {
        self.each().for_each(|it| it.passed(site, wait));
    }

    fn before(&mut self, step: &Step, view: &View) {
        self.each().for_each(|it| it.before(step, view));
    }

    fn issued(&mut self, site: Site, queue: usize) {
        self.each().for_each(|it| it.issued(site, queue));
    }

    fn met(&mut self, site: Site, queue: usize, meeting: &Meeting) {
        self.each().for_each(|it| it.met(site, queue, meeting));
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.each().for_each(|it| it.after(step, view));
    }

    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {
        self.each().for_each(|it| it.signalled(agent, site, core, update));
    }

    fn pauses(&mut self, view: &View) -> bool {
        self.each().fold(false, |any, it| any | it.pauses(view))
    }
}
