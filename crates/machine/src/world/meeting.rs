//! Carries out a collective on the ranks of this process: reads all sources, writes all destinations, and updates.

use std::ops::Range;

use super::link::Link;
use super::mail::{Letter, MOST_WAITING, Mail};
use super::matching::Match;
use super::member::Member;
use super::movement::{Arithmetic, Buffers, Locals, Movement};
use super::routes::{End, Route, fixed, variable};
use super::status::queues_of;
use crate::base::collective::{CollectiveKind as Kind, Meeting};
use crate::base::error::Error;
use crate::base::values::Values;
use crate::run::machine::Machine;
use crate::run::observer::Observer;

/// Where the other ranks are.
pub(crate) enum Peers {
    Here,
    Linked(Link),
    /// Nowhere. They arrive with the one rank that is here, and give what it gives.
    Imagined,
}

impl Peers {
    pub fn link(&self) -> Option<&Link> {
        if let Self::Linked(link) = self { Some(link) } else { None }
    }
}

/// The ranks of this process, and what they keep between collectives.
pub(crate) struct Venue<'p> {
    pub machines: Vec<Machine<'p>>,
    pub peers: Peers,
    pub mail: Mail,
    /// The position among the machines of one whose observer has asked for a pause.
    pub paused: Option<usize>,
    meetings: u64,
    buffers: Buffers,
}

impl<'p> Venue<'p> {
    pub fn new(machines: Vec<Machine<'p>>, peers: Peers) -> Self {
        Self { machines, peers, mail: Mail::default(), paused: None, meetings: 0, buffers: Buffers::default() }
    }

    /// The position of a rank among the machines, if it is here.
    pub fn local(&self, rank: usize) -> Option<usize> {
        rank.checked_sub(self.machines[0].rank()).filter(|&index| index < self.machines.len())
    }

    /// Fails only if the link does. A fault stays with the machine that is to blame, until its next status.
    pub fn carry_out(&mut self, found: &Match, observers: &mut [&mut dyn Observer]) -> Result<(), Error> {
        let (first, ranks) = (found.first(), &found.first().members);
        let (kind, stream) = (first.collective().kind, first.collective().stream);
        let mut letter = if kind == Kind::Receive { self.collect(ranks)? } else { None };
        let id = letter.as_ref().map_or(self.meetings, |letter| letter.id);
        self.meetings += 1;

        let locals = Vec::from_iter(found.arrivals.iter().filter_map(|&(rank, _)| self.local(rank)));
        for part in 0..first.parts.len() {
            let mut members = Vec::from_iter(locals.iter().map(|&index| self.member(index, stream, part, ranks)));
            let Some(routes) = self.plan(&mut members, kind, ranks)? else { return Ok(()) };
            members.iter().for_each(|member| self.begin(member, id, None, observers));
            match kind {
                Kind::Send => self.post(found, id, members.first()),
                Kind::Receive => {
                    for (member, letter) in members.iter().zip(letter.take()) {
                        member.receive(&mut self.machines[member.index], &letter.bytes);
                    }
                }
                _ => self.move_bytes(&mut members, &routes, ranks)?,
            }
            members.iter().for_each(|member| self.finish(member, observers));
        }
        for index in locals {
            let queues = Vec::from_iter(queues_of(&self.machines[index], stream));
            for part in first.parts.len()..queues.len() {
                let follower = self.member(index, stream, part, ranks).without_operands();
                self.begin(&follower, id, Some(queues[0].1), observers);
                self.finish(&follower, observers);
            }
        }
        Ok(())
    }

    fn member(&self, index: usize, stream: usize, part: usize, ranks: &[usize]) -> Member {
        let machine = &self.machines[index];
        let (core, queue) = queues_of(machine, stream).nth(part).expect("an arrival has a part for each core at most");
        Member::new(machine, index, ranks.iter().take_while(|&&rank| rank != machine.rank()).count(), core, queue)
    }

    /// For each buffer, its routes; `None` after a fault.
    fn plan(&mut self, members: &mut [Member], kind: Kind, ranks: &[usize]) -> Result<Option<Vec<Vec<Route>>>, Error> {
        let Some(collective) = members.first().map(|member| member.part().collective.clone()) else {
            return Ok(Some(Vec::new()));
        };
        match kind {
            Kind::AllToAllV => {}
            Kind::Send | Kind::Receive => return Ok(Some(Vec::new())),
            _ if self.machines[0].is_dry() => return Ok(Some(Vec::new())),
            _ => return Ok(Some(collective.sizes.iter().map(|&sizes| fixed(kind, ranks.len(), sizes)).collect())),
        }
        let mut tables = Vec::from_iter(members.iter().map(|it| it.table(&mut self.machines[it.index], ranks.len())));
        match &self.peers {
            Peers::Here => {}
            Peers::Linked(link) => tables = link.gather_among(ranks, tables.remove(0))?,
            Peers::Imagined => tables = vec![tables.remove(0); ranks.len()],
        }
        match variable(&tables, ranks, collective.format.bytes() as u64) {
            Ok(routes) => {
                members.iter_mut().for_each(|member| member.follow(&routes, &tables));
                Ok(Some(vec![routes]))
            }
            Err((position, why)) => {
                let is_alone = matches!(self.peers, Peers::Imagined);
                for member in members.iter().filter(|member| is_alone || member.position == position) {
                    self.machines[member.index].fail(member.site, cause!(OutOfBounds, "{why}"));
                }
                Ok(None)
            }
        }
    }

    fn move_bytes(&mut self, members: &mut [Member], routes: &[Vec<Route>], ranks: &[usize]) -> Result<(), Error> {
        let Some(first) = members.first().filter(|_| !routes.is_empty()) else { return Ok(()) };
        let (collective, shared) = (&first.part().collective, &self.machines[first.index].run.shared);
        let (overflow, is_watched) = (shared.image.cores[first.core].overflow(), shared.options.watch_values);
        let arithmetic = collective.reduction.map(|reduction| Arithmetic {
            reduction,
            format: collective.format,
            overflow,
            is_watched,
        });
        let mut by_position = vec![matches!(self.peers, Peers::Imagined).then_some(0); ranks.len()];
        members.iter().enumerate().for_each(|(slot, member)| by_position[member.position] = Some(slot));
        members.iter_mut().for_each(|member| member.keep_sources(&self.machines[member.index]));
        for (buffer, routes) in routes.iter().enumerate() {
            let locals = &mut Gathered { machines: &mut self.machines, members, by_position: &by_position, buffer };
            Movement { locals, ranks, link: self.peers.link(), arithmetic, buffers: &mut self.buffers }
                .carry(routes)?;
        }
        Ok(())
    }

    /// Every process notes a send, and the sender's keeps its bytes.
    fn post(&mut self, found: &Match, id: u64, sender: Option<&Member>) {
        let (site, size) = (found.first().site(), found.first().collective().sizes[0].source);
        let mut bytes = Vec::new();
        if let Some(sender) = sender {
            let machine = &mut self.machines[sender.index];
            if self.mail.waiting + size > MOST_WAITING {
                return machine
                    .fail(site, cause!(Gap, "more than {MOST_WAITING} bytes that are sent and not yet received"));
            }
            bytes = sender.send(machine);
        }
        if !matches!(self.peers, Peers::Imagined) {
            self.mail.post(&found.first().members, Letter { id, site, size, bytes });
        }
    }

    /// The oldest letter between two ranks, brought to the receiver's process.
    fn collect(&mut self, ends: &[usize]) -> Result<Option<Letter>, Error> {
        let Some(mut letter) = self.mail.take(ends) else { return Ok(None) };
        match self.peers.link() {
            Some(link) if link.rank() == ends[0] => link.exchange(&[(ends[1], &letter.bytes)], &mut [])?,
            Some(link) if link.rank() == ends[1] => {
                letter.bytes = vec![0; letter.size as usize];
                link.exchange(&[], &mut [(ends[0], &mut letter.bytes)])?;
            }
            _ => {}
        }
        Ok(Some(letter))
    }

    fn begin(&mut self, member: &Member, id: u64, follows: Option<usize>, observers: &mut [&mut dyn Observer]) {
        let meeting = Meeting { id, collective: &member.part().collective, members: &member.part().members, follows };
        member.begin(
            &mut self.machines[member.index],
            &meeting,
            observers.get_mut(member.index).map(|it| &mut **it as _),
        );
    }

    fn finish(&mut self, member: &Member, observers: &mut [&mut dyn Observer]) {
        if member.finish(&mut self.machines[member.index], observers.get_mut(member.index).map(|it| &mut **it as _)) {
            self.paused.get_or_insert(member.index);
        }
    }
}

/// The members that are here, at work on one buffer.
struct Gathered<'a, 'p> {
    machines: &'a mut [Machine<'p>],
    members: &'a mut [Member],
    /// The member that is, or that stands in for, each position.
    by_position: &'a [Option<usize>],
    buffer: usize,
}

impl Locals for Gathered<'_, '_> {
    fn has(&self, position: usize) -> bool {
        self.by_position[position].is_some()
    }

    fn read<'b>(&'b mut self, end: End, range: Range<u64>, staging: &'b mut Vec<u8>) -> &'b [u8] {
        let member = &self.members[self.by_position[end.position].expect("it is here")];
        let range = end.offset + range.start..end.offset + range.end;
        member.read(&mut self.machines[member.index], self.buffer, end.is_second, range, staging)
    }

    fn write(&mut self, end: End, range: Range<u64>, bytes: &[u8], values: Values) {
        let member = &mut self.members[self.by_position[end.position].expect("it is here")];
        if member.position == end.position {
            member.write(&mut self.machines[member.index], self.buffer, end.offset + range.start, bytes);
            member.values.include(values);
        }
    }
}
