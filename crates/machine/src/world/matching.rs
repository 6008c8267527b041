//! Finds the collectives that all their members have reached. They are matched by order alone, as on the chip.

use super::mail::Mail;
use super::status::{Arrival, Status};
use crate::base::collective::{Collective, CollectiveKind as Kind};

/// A collective that can be carried out.
pub(crate) struct Match<'s> {
    /// By position; of a send or a receive, only its own rank.
    pub arrivals: Vec<(usize, &'s Arrival)>,
}

impl<'s> Match<'s> {
    pub fn first(&self) -> &'s Arrival {
        self.arrivals[0].1
    }

    /// A member that asks for something else than the first does, and what differs.
    pub fn dissent(&self) -> Option<((usize, &'s Arrival), &'static str)> {
        self.arrivals[1..].iter().find_map(|&(rank, other)| Some(((rank, other), difference(self.first(), other)?)))
    }
}

/// A member's own collective on the stream, if it is among the same members.
pub(crate) fn counterpart<'s>(statuses: &'s [Status], arrival: &Arrival, member: usize) -> Option<&'s Arrival> {
    let other = statuses[member].on(arrival.collective().stream)?;
    (other.members == arrival.members && !is_mail(other)).then_some(other)
}

pub(crate) fn is_mail(arrival: &Arrival) -> bool {
    matches!(arrival.collective().kind, Kind::Send | Kind::Receive)
}

pub(crate) fn matches<'s>(statuses: &'s [Status], mail: &Mail) -> Vec<Match<'s>> {
    let arrivals = statuses.iter().enumerate().flat_map(|(rank, it)| it.arrivals.iter().map(move |it| (rank, it)));
    let complete = |(rank, arrival): (usize, &'s Arrival)| match arrival.collective().kind {
        Kind::Send => Some(vec![(rank, arrival)]),
        Kind::Receive => mail.oldest(&arrival.members).map(|_| vec![(rank, arrival)]),
        _ if arrival.members[0] != rank => None,
        _ => arrival.members.iter().map(|&member| Some((member, counterpart(statuses, arrival, member)?))).collect(),
    };
    arrivals.filter_map(complete).map(|arrivals| Match { arrivals }).collect()
}

/// The first thing in which two ranks' collectives differ, other than their members.
pub(crate) fn difference(one: &Arrival, other: &Arrival) -> Option<&'static str> {
    let of_parts = |((_, one), (_, other)): (&(_, Collective), &(_, Collective))| {
        let differences = [
            (one.kind != other.kind, "kind"),
            (one.format != other.format, "type"),
            (one.reduction != other.reduction, "operator"),
            (one.in_sbuf.is_some() != other.in_sbuf.is_some(), "memory"),
            (one.sizes != other.sizes && one.kind != Kind::AllToAllV, "size"),
            (one.in_sbuf != other.in_sbuf, "shape"),
            (one.channel != other.channel, "channel"),
        ];
        differences.into_iter().find_map(|(differs, what)| differs.then_some(what))
    };
    let found = one.parts.iter().zip(&other.parts).find_map(of_parts);
    found.or((one.parts.len() != other.parts.len()).then_some("number of cores"))
}
