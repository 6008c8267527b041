//! Says why ranks cannot go on, and names the instructions on each side.

use std::fmt::Write;

use super::mail::Mail;
use super::matching::{Match, counterpart, is_mail};
use super::meeting::Venue;
use super::status::{Arrival, Course, Status};
use crate::base::collective::CollectiveKind as Kind;
use crate::base::error::{Error, ErrorKind, Site};
use crate::run::machine::Machine;

/// The ranks of a chain or a cycle of waits that are shown.
const MOST_SHOWN: usize = 8;

/// What a rank has to say. Only its own process can put that into words, since only that has its program.
enum Testimony {
    /// What it does at an instruction.
    At(Site, String),
    /// What its engines and its streams wait for.
    Waits,
    /// How it has come to its end.
    Finished,
}

pub(crate) struct Verdict {
    kind: ErrorKind,
    headline: String,
    /// The rank that is stuck by itself, if one is.
    culprit: Option<usize>,
    testimonies: Vec<(usize, Testimony)>,
}

/// `[0, 1, 2]`, or `[0 to 63]` for a long run.
fn listed(members: &[usize]) -> String {
    match members {
        [first, _, _, _, _, .., last] if members.iter().copied().eq(*first..=*last) => format!("[{first} to {last}]"),
        _ => format!("{members:?}"),
    }
}

fn starts(rank: usize, arrival: &Arrival) -> (usize, Testimony) {
    let (collective, members) = (arrival.collective(), &arrival.members);
    let mut what = format!("starts: {collective}");
    for (site, other) in arrival.parts[1..].iter().filter(|(_, other)| other != collective) {
        let _ = write!(what, ", and on core {}: {other},", site.core);
    }
    let _ = match collective.kind {
        Kind::Receive => write!(what, " from rank {}", members[0]),
        _ => write!(what, " among ranks {}", listed(members)),
    };
    if collective.stream > 0 {
        let _ = write!(what, ", on stream {}", collective.stream);
    }
    (rank, Testimony::At(arrival.site(), what))
}

impl Verdict {
    fn new(kind: ErrorKind, headline: String, testimonies: impl Into<Vec<(usize, Testimony)>>) -> Self {
        Self { kind, headline, culprit: None, testimonies: testimonies.into() }
    }

    fn mismatch(what: &str, sides: [(usize, Testimony); 2]) -> Self {
        let (one, other) = (sides[0].0, sides[1].0);
        let headline = format!(
            "ranks {one} and {other} differ in the {what} of a collective, or in the order of their collectives"
        );
        Self::new(ErrorKind::Mismatch, headline, sides)
    }

    /// On members that have all arrived, but do not ask for the same.
    pub fn on_match(found: &Match, mail: &Mail) -> Option<Self> {
        let (rank, first) = found.arrivals[0];
        if first.collective().kind == Kind::Receive {
            let letter =
                mail.oldest(&first.members).filter(|letter| letter.size != first.collective().sizes[0].source)?;
            let sent = Testimony::At(letter.site, format!("has sent {} bytes to rank {rank}", letter.size));
            return Some(Self::mismatch("size", [(first.members[0], sent), starts(rank, first)]));
        }
        let ((other_rank, other), what) = found.dissent()?;
        Some(Self::mismatch(what, [starts(rank, first), starts(other_rank, other)]))
    }

    /// On ranks that have all finished.
    pub fn on_end(mail: &Mail) -> Option<Self> {
        let ([sender, receiver], letter) = mail.any()?;
        let sent = Testimony::At(letter.site, format!("has sent {} bytes to rank {receiver}", letter.size));
        let headline = format!("rank {receiver} has finished without receiving what rank {sender} has sent");
        Some(Self::new(ErrorKind::Absent, headline, [(sender, sent), (receiver, Testimony::Finished)]))
    }

    /// On ranks of which none can go on, and some have not finished.
    pub fn on_stall(statuses: &[Status]) -> Self {
        let all = || (0..statuses.len()).flat_map(|rank| awaited(statuses, rank).map(move |it| (rank, it)));
        let disagreement = all().find_map(|(rank, (arrival, member))| {
            let other = statuses[member].on(arrival.collective().stream)?;
            let what = if is_mail(arrival) || is_mail(other) { "kind" } else { "members" };
            let is_cycle = is_mail(arrival) && is_mail(other);
            (other.members.contains(&rank) && !is_cycle)
                .then(|| Self::mismatch(what, [starts(rank, arrival), starts(member, other)]))
        });
        let absence = || {
            let (rank, (arrival, member)) =
                all().find(|(_, (_, member))| statuses[*member].course == Course::Finished)?;
            let headline = format!("rank {member} has finished, and rank {rank} waits for it in a collective");
            Some(Self::new(ErrorKind::Absent, headline, [starts(rank, arrival), (member, Testimony::Finished)]))
        };
        disagreement.or_else(absence).unwrap_or_else(|| {
            let stalled = statuses.iter().take_while(|status| status.course == Course::Finished).count();
            Self::deadlock(statuses, all().next().map_or(stalled, |(rank, _)| rank))
        })
    }

    /// Follows the waits from one rank, to a cycle or to a rank that is stuck by itself.
    fn deadlock(statuses: &[Status], mut rank: usize) -> Self {
        let mut chain: Vec<(usize, &Arrival, usize)> = Vec::new();
        while let Some((arrival, member)) =
            awaited(statuses, rank).next().filter(|_| chain.iter().all(|it| it.0 != rank))
        {
            chain.push((rank, arrival, member));
            rank = member;
        }
        let cycle = chain.iter().position(|link| link.0 == rank);
        let chain = &chain[cycle.unwrap_or(chain.len().saturating_sub(1))..];
        let mut testimonies = Vec::new();
        for &(rank, arrival, member) in chain.iter().take(MOST_SHOWN) {
            if let (_, Testimony::At(site, what)) = starts(rank, arrival) {
                testimonies.push((rank, Testimony::At(site, format!("{what}, and waits for rank {member}"))));
            }
            testimonies.extend(cycle.map(|_| (rank, Testimony::Waits)));
        }
        let headline = match (cycle, chain) {
            (Some(_), _) => {
                format!("ranks {} wait for each other in a cycle", listed(&Vec::from_iter(chain.iter().map(|it| it.0))))
            }
            (None, []) => format!("no engine of rank {rank} can go on"),
            (None, _) => format!("rank {rank} never arrives at a collective, since none of its engines can go on"),
        };
        let culprit = cycle.is_none().then_some(rank);
        testimonies.extend(culprit.map(|rank| (rank, Testimony::Waits)));
        Self { culprit, ..Self::new(ErrorKind::Deadlock, headline, testimonies) }
    }

    /// The same error in every process.
    pub fn into_error(self, venue: &Venue) -> Error {
        let told = |(rank, testimony): &(usize, Testimony)| Some(testimony.tell(&venue.machines[venue.local(*rank)?]));
        let mut all = vec![Vec::from_iter(self.testimonies.iter().map(told))];
        if let Some(link) = venue.peers.link() {
            match link.all_gather(all.remove(0)) {
                Ok(gathered) => all = gathered,
                Err(error) => return error,
            }
        }
        let (mut message, mut parties) = (self.headline, Vec::new());
        for (position, (rank, _)) in self.testimonies.iter().enumerate() {
            for (text, sites) in all.iter().filter_map(|told| told.get(position)?.as_ref()) {
                message.push_str(text);
                parties.extend(sites.iter().map(|&site| (*rank, site)));
            }
        }
        let error = Error::among_ranks(self.kind, message, parties);
        self.culprit.into_iter().fold(error, Error::on_rank)
    }
}

/// Each collective at which a rank waits, with each member that is missing there.
fn awaited(statuses: &[Status], rank: usize) -> impl Iterator<Item = (&Arrival, usize)> {
    statuses[rank].arrivals.iter().flat_map(move |arrival| {
        let is_missing = move |&&member: &&usize| {
            member != rank && (is_mail(arrival) || counterpart(statuses, arrival, member).is_none())
        };
        arrival.members.iter().filter(is_missing).map(move |&member| (arrival, member))
    })
}

impl Testimony {
    /// Its lines of the message, and the instructions that they name.
    fn tell(&self, machine: &Machine) -> (String, Vec<Site>) {
        let (rank, program) = (machine.rank(), machine.program());
        let at = |site: Site, what: &str| {
            (format!("\n  rank {rank} {what}\n    at rank {rank} {}", program.describe(site)), vec![site])
        };
        match self {
            Self::At(site, what) => at(*site, what),
            Self::Waits => machine.who_waits(&format!("rank {rank} ")),
            Self::Finished => {
                let has_run = |site: &Site| machine.cores[site.core].core.sequencer(site.engine).executed[site.index];
                match (program.collectives().find(|site| !has_run(site)), machine.last_collective()) {
                    (Some(site), _) => at(site, "has finished without reaching this collective"),
                    (None, Some(site)) => at(site, "has finished, and its last collective was"),
                    (None, None) => {
                        (format!("\n  rank {rank} has finished, and its program has no collective"), Vec::new())
                    }
                }
            }
        }
    }
}
