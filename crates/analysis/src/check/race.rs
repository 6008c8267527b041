//! Races in words, grouped by cause, with the wait that would order them.

use std::collections::HashMap;

use hadal_machine::observe::Agent;
use serde_json::json;

use super::finding::{Finding, Kind};
use super::history::{Act, Conflict, History};
use super::ledger::Touch;
use super::order::Order;

/// How far ahead to look for an update that could announce an access.
const LOOK_AHEAD: usize = 1 << 14;

pub(super) fn findings(history: &History) -> Vec<Finding> {
    let (mut order, mut findings, mut causes) = (Order::new(history), Vec::<Finding>::new(), HashMap::new());
    for race in order.races() {
        let mut cause = [race.earlier, race.later].map(|touch| {
            let (program, site) = (history.program, history.events[touch.event as usize].site);
            let line = program.source_line(site).map(|line| (&*line.file, line.line));
            (touch.agent, touch.writes, program.instruction(site).map(|it| it.opcode()), line)
        });
        cause.sort();
        let position = *causes.entry(cause).or_insert(findings.len());
        match findings.get_mut(position) {
            Some(finding) => finding.occurrences += 1,
            None => findings.push(describe(history, &order, race)),
        }
    }
    findings
}

fn describe(history: &History, order: &Order, race: &Conflict) -> Finding {
    let program = history.program;
    // A read of bytes that had no contents was surely meant to follow their write.
    let is_early = race.later.writes && history.read_unwritten(race.earlier.event, &race.at);
    let is_reversed = is_early && race.earlier.agent != race.later.agent;
    let pair = if is_reversed { [race.later, race.earlier] } else { [race.earlier, race.later] };
    let sites = pair.map(|touch| history.events[touch.event as usize].site);
    let [first, second] = [0, 1].map(|which| {
        let is_transfer = matches!(history.agents[pair[which].agent as usize].1, Agent::Queue(_));
        let (who, verb) = (sites[which], if pair[which].writes { "writes" } else { "reads" });
        format!("{}{who} {verb}", if is_transfer { "the transfer of " } else { "" })
    });
    let message = format!("{first} {}, and {second} them; no wait orders the two", race.at.text(program));

    let wait = wait_for(history, order, pair[0]).filter(|_| sites[0].core == sites[1].core);
    let mut remarks = vec![match &wait {
        Some(wait) => format!("to order them, put wait={wait} on the second"),
        None if sites[0].core != sites[1].core => "to order them, put a core barrier between them".into(),
        None => "to order them, give the first an update and make the second wait for it".into(),
    }];
    let could_be_reversed = !pair[0].writes && wait.is_some();
    let other = wait_for(history, order, pair[1]).filter(|_| could_be_reversed);
    remarks.extend(other.map(|wait| format!("or, if the read is meant to see the write, wait={wait} on the first")));
    let finding = Finding::new(Kind::Race, message, program, &sites).remarks(remarks);
    finding.with("at", race.at.json(program)).with("writes", json!(pair.map(|it| it.writes))).with("wait", json!(wait))
}

/// The wait that the next update of an access's agent satisfies.
fn wait_for(history: &History, order: &Order, touch: Touch) -> Option<String> {
    let later = history.events[touch.event as usize..].iter().zip(touch.event..).take(LOOK_AHEAD);
    later.filter(|(event, _)| event.agent == touch.agent).find_map(|(event, position)| match event.act {
        Act::Signal { core, update, is_early } if usize::from(core) == event.site.core && !is_early => {
            Some(format!("s{}>={}", update.index, order.values.get(&position)?))
        }
        _ => None,
    })
}
