//! A race in words, and the ways to end it. Which write a read is meant to see is not in the program, so a remedy
//! states its condition, unless only one order gives the read any contents at all.

use std::collections::HashSet;

use hadal_isa::{Instruction, UpdateMode, WaitMode};
use hadal_machine::Site;
use serde_json::json;

use super::Group;
use super::pairs::Races;
use crate::Mention;
use crate::check::finding::{Finding, Kind, MissingWait, Remedy, grouped};
use crate::check::shadow::starts_filled;
use crate::check::span::{Span, intersection};

/// The writers, besides the first and the last, that get a remedy of their own.
const MOST_BETWEEN: usize = 14;

impl Races<'_> {
    pub(super) fn describe(&self, group: &Group) -> Finding {
        let (program, pair) = (self.trace.program, group.edge.pair);
        let mut accesses = pair.accesses;
        accesses.sort_by_key(|&access| !self.log[access].stamp.writes);
        let [first, second] = accesses.map(|access| self.log[access].stamp);
        let (at, verb) = (Span::covering(&pair.shared), if second.writes { "writes" } else { "reads" });
        let (one, other) = (self.trace.name(first), self.trace.name(second));
        let message = format!(
            "{one} writes {}, and {other} {verb} them; no wait orders the two",
            at.text_at(program, self.trace.site(second))
        );

        let (writers, remedies) = match second.writes {
            true => (Vec::new(), self.orders_of_two_writes(group)),
            false => self.orders_of_a_read(group, accesses[1]),
        };
        let (mut sites, mut seen) = (vec![self.trace.site(first), self.trace.site(second)], HashSet::new());
        seen.extend(sites.clone());
        sites.extend(writers.iter().map(|&writer| self.site(writer)).filter(|&site| seen.insert(site)));

        let certain = match &remedies[..] {
            [Remedy { condition: None, waits }] if waits.len() == 1 && waits[0].round.is_none() => {
                waits[0].wait.map(|wait| wait.to_string())
            }
            _ => None,
        };
        let steps = group.pairs.iter().map(|pair| pair.accesses.map(|access| self.log[access].stamp.event));
        let mut finding = Finding::new(Kind::Race, message, program, &sites)
            .remarks(remedies.iter().map(sentence))
            .occurrences(steps.collect::<HashSet<_>>().len());
        finding.remedies = remedies;
        finding.with("at", at.json(program)).with("writes", json!([true, second.writes])).with("wait", json!(certain))
    }

    /// An instruction has one wait, which shares its value with the update.
    pub(super) fn has_room_for_a_wait(&self, site: Site) -> bool {
        self.trace.program.instruction(site).is_some_and(|Instruction { events, .. }| {
            events.wait_mode == WaitMode::NONE && matches!(events.update_mode, UpdateMode::NONE | UpdateMode::INCREMENT)
        })
    }

    fn site(&self, access: usize) -> Site {
        self.trace.site(self.log[access].stamp)
    }

    fn name(&self, access: usize) -> String {
        self.trace.name(self.log[access].stamp) + &in_round(self.round(access))
    }

    fn missing_wait(&self, waiter: usize, awaited: usize) -> MissingWait {
        let wait = self.order.wait_for(self.log[awaited].stamp, self.site(waiter).core, self.moment(waiter).dispatch());
        let round = self.round(waiter);
        let [waiter, awaited] = [waiter, awaited].map(|access| Mention::new(self.trace.program, self.site(access)));
        MissingWait { needs_nop: !self.has_room_for_a_wait(waiter.site), waiter, awaited, wait, round }
    }

    fn orders_of_two_writes(&self, Group { edge, .. }: &Group) -> Vec<Remedy> {
        let remedy = |(first, last)| Remedy {
            condition: Some(format!("{} is meant to write last", self.name(last))),
            waits: vec![self.missing_wait(last, first)],
        };
        [(edge.awaited, edge.waiter), (edge.waiter, edge.awaited)].map(remedy).into()
    }

    /// The last write, of those that are certain to precede a read, to any of these bytes.
    fn earlier_writer(&self, read: usize, bytes: &[Span]) -> Option<usize> {
        let (hull, stamp) = (Span::covering(bytes), self.log[read].stamp);
        (0..read).rev().find(|&access| {
            let it = &self.log[access];
            it.stamp.writes
                && it.stamp.event != stamp.event
                && it.hull.overlaps(&hull)
                && self.completes_by(access, read)
                && intersection(&it.region, &self.log[read].region).iter().any(|span| span.overlaps(&hull))
        })
    }

    pub(super) fn has_earlier_contents(&self, read: usize, bytes: &[Span]) -> bool {
        !self.is_complete
            || starts_filled(self.trace.program, bytes[0].memory)
            || self.earlier_writer(read, bytes).is_some()
    }

    /// The writers that a read could have meant, and a remedy for each place that it could have among them.
    fn orders_of_a_read(&self, group: &Group, read: usize) -> (Vec<usize>, Vec<Remedy>) {
        let stamp = self.log[read].stamp;
        let is_the_read = |access: usize| self.log[access].stamp == stamp;
        let mut writes = Vec::from_iter(self.pairs.iter().filter_map(|pair| match pair.accesses {
            [writer, reader] | [reader, writer] if is_the_read(reader) => Some((writer, Span::covering(&pair.shared))),
            _ => None,
        }));
        // The writes of the read's own engine can only come before it.
        let is_foreign = |writer: usize| self.log[writer].stamp.agent != stamp.agent;
        writes.sort_by_key(|&(writer, _)| (is_foreign(writer), writer));
        writes.dedup_by_key(|(writer, _)| self.log[*writer].stamp.event);
        let writers = Vec::from_iter(writes.iter().map(|&(writer, _)| writer));
        let (own, all) = (writers.partition_point(|&writer| !is_foreign(writer)), writers.len());

        // Each place is the number of writers that come before the read.
        let mut places = vec![all];
        let would_move_a_read = group.pairs.iter().filter(|pair| self.orders(group.edge, pair)).any(|pair| {
            let mut reads = pair.accesses.into_iter().filter(|&access| !self.log[access].stamp.writes);
            reads.any(|other| self.has_earlier_contents(other, &pair.shared))
        });
        if own < all && would_move_a_read {
            places.insert(usize::from(is_the_read(group.edge.waiter)), own);
        }
        let wait = |place: usize| self.missing_wait(read, writers[place]).wait;
        let overwrites = |place: usize| writes[..place].iter().rev().any(|(_, span)| span.overlaps(&writes[place].1));
        let between = (own + 1..all).rev().filter(|&place| overwrites(place) && wait(place - 1) != wait(place));
        places.extend(between.take(MOST_BETWEEN));

        let earlier = self.earlier_writer(read, &group.edge.pair.shared).filter(|_| own == 0);
        let remedy = |&place: &usize| {
            let (before, after) = writers.split_at(place);
            let meant = match before.last().copied().or(earlier) {
                Some(writer) => format!("what {} writes", self.name(writer)),
                None => "what was there before".into(),
            };
            let condition = (places.len() > 1).then(|| format!("the read is meant to see {meant}"));
            // The same wait may have to serve the reads that follow.
            let further = Some(group.edge.awaited).filter(|_| after.is_empty() && is_the_read(group.edge.waiter));
            let mut before = Vec::from_iter(before.iter().copied().chain(further));
            before.sort_unstable();
            Remedy { condition, waits: self.waits_around(read, &before, after) }
        };
        let remedies = places.iter().map(remedy).collect();
        (earlier.into_iter().chain(writers.iter().rev().copied()).chain([group.edge.awaited]).collect(), remedies)
    }

    /// The fewest waits that put a read after some writers and before others.
    fn waits_around(&self, read: usize, before: &[usize], after: &[usize]) -> Vec<MissingWait> {
        let by_agent = |writers: &[usize]| grouped(writers.iter().copied(), |&writer| self.log[writer].stamp.agent);
        let lasts = Vec::from_iter(by_agent(before).iter().filter_map(|own| own.last().copied()));
        let firsts = Vec::from_iter(by_agent(after).iter().map(|own| own[0]));
        let is_needed = |&&one: &&usize| !lasts.iter().any(|&other| other != one && self.completes_by(one, other));
        let is_free = |&&one: &&usize| {
            !firsts.iter().any(|&other| other != one && self.moment(one).is_held_back_with(self.moment(other)))
        };
        let on_the_read = lasts.iter().filter(is_needed).enumerate().map(|(earlier, &writer)| {
            let wait = self.missing_wait(read, writer);
            MissingWait { needs_nop: wait.needs_nop || earlier > 0, ..wait }
        });
        on_the_read.chain(firsts.iter().filter(is_free).map(|&writer| self.missing_wait(writer, read))).collect()
    }
}

fn in_round(round: Option<u32>) -> String {
    round.map(|round| format!(" in its round {round}")).unwrap_or_default()
}

fn sentence(Remedy { condition, waits }: &Remedy) -> String {
    let edit = |MissingWait { waiter, awaited, wait, needs_nop, round }: &MissingWait| {
        let (waiter, awaited) = (waiter.site, awaited.site);
        match wait {
            Some(wait) if round.is_some() => format!("make {waiter}{} wait for {wait}", in_round(*round)),
            Some(wait) if *needs_nop => format!("put `nop wait={wait}` before {waiter}"),
            Some(wait) => format!("put wait={wait} on {waiter}"),
            None if waiter.core != awaited.core => {
                format!("put a core barrier after {awaited} and before {waiter}")
            }
            None => format!("give {awaited} an update that {waiter} waits for"),
        }
    };
    let edits = Vec::from_iter(waits.iter().map(edit)).join(", and ");
    condition.as_ref().map_or_else(|| format!("to order them, {edits}"), |condition| format!("if {condition}, {edits}"))
}
