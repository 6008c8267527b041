//! Lets the caller's observer watch a checked run.

use hadal_machine::Site;
use hadal_machine::observe::{Agent, Observer, Step, Update, View, Wait};

/// Tells two observers of everything, and pauses when either asks.
pub(super) struct Both<'a, 'b, First>(pub &'a mut First, pub Option<&'a mut (dyn Observer + 'b)>);

impl<First: Observer> Observer for Both<'_, '_, First> {
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        self.0.breaks_at(site, view) | self.1.as_mut().is_some_and(|it| it.breaks_at(site, view))
    }

    fn passed(&mut self, site: Site, wait: Wait) {
        self.0.passed(site, wait);
        self.1.iter_mut().for_each(|it| it.passed(site, wait));
    }

    fn before(&mut self, step: &Step, view: &View) {
        self.0.before(step, view);
        self.1.iter_mut().for_each(|it| it.before(step, view));
    }

    fn issued(&mut self, site: Site, queue: usize) {
        self.0.issued(site, queue);
        self.1.iter_mut().for_each(|it| it.issued(site, queue));
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.0.after(step, view);
        self.1.iter_mut().for_each(|it| it.after(step, view));
    }

    fn signalled(&mut self, agent: Agent, site: Site, core: usize, update: Update) {
        self.0.signalled(agent, site, core, update);
        self.1.iter_mut().for_each(|it| it.signalled(agent, site, core, update));
    }

    fn pauses(&mut self, view: &View) -> bool {
        self.0.pauses(view) | self.1.as_mut().is_some_and(|it| it.pauses(view))
    }
}
