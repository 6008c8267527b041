//! Explains a hang: who waits for what, and who could still bring it about.

use hadal_isa::{Op, UpdateMode, WaitMode};
use hadal_machine::observe::{Blocker, Wait};
use hadal_machine::{Engine, Machine, Program, Site};
use serde_json::json;

use super::finding::{Finding, Kind};

struct Waiter {
    site: Site,
    wait: Wait,
    value: u32,
    /// `None` if a loop, a register or a store leaves it open.
    most: Option<u64>,
    /// The positions of the waiters that have updates of it still to make.
    suppliers: Vec<usize>,
    /// A collective that has been started, and would update it.
    collective: Option<Site>,
}

impl Waiter {
    fn is_for_event(&self) -> bool {
        self.wait.mode > WaitMode::GE
    }

    /// Adds what the instructions after `from` can do to the semaphore. Returns whether they touch it.
    fn count_updates(&mut self, program: &Program, from: Site) -> bool {
        let sites =
            |first| (first..program.instruction_count(from.core, from.engine)).map(move |index| Site { index, ..from });
        let jumps =
            |site| matches!(program.instruction(site).map(|it| it.op), Some(Op::Branch(_) | Op::FunctionCall(_)));
        let (loops, mut touches) = (sites(0).any(jumps), false);
        for (core, update) in sites(if loops { 0 } else { from.index }).flat_map(|site| program.updates(site)) {
            let mode = update.mode.on_completion();
            let is_event = matches!(mode, UpdateMode::SET_EVENT | UpdateMode::CLEAR_EVENT);
            if (core, update.index, is_event) != (self.site.core, self.wait.index, self.is_for_event()) {
                continue;
            }
            touches = true;
            self.most = self.most.and_then(|most| match mode {
                UpdateMode::DECREMENT | UpdateMode::SUBTRACT | UpdateMode::SUBTRACT_REGISTER => Some(most),
                UpdateMode::WRITE => Some(most.max(update.value.into())),
                UpdateMode::INCREMENT if !loops => Some(most + 1),
                UpdateMode::ADD if !loops => Some(most + u64::from(update.value)),
                _ => None,
            });
        }
        touches
    }

    /// Adds what a collective that is not complete would do to the semaphore.
    fn count_collective(&mut self, program: &Program, site: Site) {
        let mut updates = program.updates(site).into_iter();
        if !self.is_for_event()
            && updates.any(|(core, update)| (core, update.index) == (self.site.core, self.wait.index))
        {
            (self.most, self.collective) = (self.most.map(|most| most + 1), self.collective.or(Some(site)));
        }
    }

    fn is_hopeless(&self) -> bool {
        let needs = u64::from(self.wait.value) + u64::from(self.wait.mode == WaitMode::GT);
        let rises = matches!(self.wait.mode, WaitMode::GE | WaitMode::GT | WaitMode::EQ);
        self.suppliers.is_empty() && self.collective.is_none() || rises && self.most.is_some_and(|most| most < needs)
    }

    fn text(&self) -> String {
        let Wait { mode, index, value } = self.wait;
        let relation = match mode {
            WaitMode::EVENT_SET | WaitMode::EVENT_SET_THEN_CLEAR => return format!("event {index} to be set"),
            WaitMode::EVENT_CLEAR | WaitMode::EVENT_CLEAR_THEN_SET => return format!("event {index} to be clear"),
            WaitMode(code) => ["", "==", "<", "<=", ">"].get(usize::from(code)).unwrap_or(&">="),
        };
        let most = self.most.map(|most| format!(" and can reach at most {most}")).unwrap_or_default();
        format!("s{index}{relation}{value}, which is at {}{most}", self.value)
    }
}

fn name(site: Site) -> String {
    format!("core {} {}", site.core, site.engine)
}

pub(super) fn finding(machine: &Machine) -> Finding {
    let program = machine.program();
    let engines = (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| (machine.view(core), engine)));
    let mut waiters = Vec::from_iter(engines.filter_map(|(view, engine)| {
        let (site, Blocker::Wait(wait)) = view.position(engine).zip(view.blocker(engine))? else { return None };
        let value = view.semaphores()[usize::from(wait.index)];
        Some(Waiter { site, wait, value, most: Some(value.into()), suppliers: Vec::new(), collective: None })
    }));
    let sites = Vec::from_iter(waiters.iter().map(|waiter| waiter.site));
    // Every transfer has landed by now, so what the queues hold are collectives.
    let queues = (0..program.cores()).flat_map(|core| (0..program.queues(core).len()).map(move |queue| (core, queue)));
    let started = Vec::from_iter(queues.flat_map(|(core, queue)| Vec::from_iter(machine.view(core).pending(queue))));
    for waiter in &mut waiters {
        started.iter().for_each(|&site| waiter.count_collective(program, site));
        waiter.suppliers = (0..sites.len()).filter(|&other| waiter.count_updates(program, sites[other])).collect();
    }

    let cycle = (0..waiters.len()).find_map(|start| cycle(&waiters, &mut vec![start])).unwrap_or_default();
    let cycle = Vec::from_iter(cycle.iter().map(|&waiter| name(sites[waiter])));
    let message = match waiters.iter().find(|waiter| waiter.is_hopeless()) {
        Some(waiter) => format!("{} waits for what nothing can bring about", name(waiter.site)),
        None if cycle.is_empty() => "no engine can go on".into(),
        None => format!("{} waits for {}", cycle.join(" waits for "), cycle[0]),
    };
    let remarks = waiters.iter().map(|waiter| {
        let suppliers = Vec::from_iter(waiter.suppliers.iter().map(|&other| name(sites[other]))).join(" and ");
        let from = match waiter.collective {
            Some(site) => format!("the collective of {site} would update it"),
            None if suppliers.is_empty() => "no update is left".into(),
            None => format!("updates are left on {suppliers}"),
        };
        format!("{} waits for {}; {from}", name(waiter.site), waiter.text())
    });
    let facts = Vec::from_iter(waiters.iter().map(|it @ Waiter { site, wait, value, most, .. }| {
        let (core, engine) = (site.core, site.engine.name());
        match it.is_for_event() {
            true => json!({"core": core, "engine": engine, "event": wait.index}),
            false => json!({
                "core": core, "engine": engine, "semaphore": wait.index, "threshold": wait.value, "value": value, "most": most,
            }),
        }
    }));
    let heads =
        Vec::from_iter((0..program.cores()).filter_map(|core| started.iter().find(|site| site.core == core).copied()));
    let incomplete =
        heads.iter().map(|site| format!("{site} has started a collective that the other core or another rank has not"));
    Finding::new(Kind::Deadlock, message, program, &[&sites[..], &heads].concat())
        .remarks(remarks.chain(incomplete))
        .with("waiters", json!(facts))
        .with("cycle", json!(cycle))
}

/// Extends a path of waiters, each supplied by the next, until it comes back to its start.
fn cycle(waiters: &[Waiter], path: &mut Vec<usize>) -> Option<Vec<usize>> {
    let last = &waiters[*path.last()?];
    last.suppliers.iter().filter(|_| !last.is_hopeless()).find_map(|&next| {
        if path.contains(&next) {
            return (next == path[0]).then(|| path.clone());
        }
        path.push(next);
        let found = cycle(waiters, path);
        path.pop();
        found
    })
}
