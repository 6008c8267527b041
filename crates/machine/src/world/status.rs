//! What a rank tells the others between rounds. Every process draws the same conclusions from all of these.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::collective::Collective;
use crate::base::error::{Error, ErrorKind, Site};
use crate::image::transfer::Transfer;
use crate::run::machine::Machine;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Course {
    Running,
    /// Only a collective can let it go on.
    Stalled,
    Finished,
}

/// A collective at the head of its stream, on every core of its rank that has collectives.
#[derive(Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub members: Vec<usize>,
    /// By core, the instruction and the part of each that has operands of its own: core 0 in HBM, and all in SBUF.
    pub parts: Vec<(Site, Collective)>,
}

impl Arrival {
    pub fn site(&self) -> Site {
        self.parts[0].0
    }

    pub fn collective(&self) -> &Collective {
        &self.parts[0].1
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub course: Course,
    pub arrivals: Vec<Arrival>,
}

impl Status {
    pub fn of(machine: &Machine) -> Result<Self, Error> {
        machine.failure.clone().map_or(Ok(()), Err)?;
        let streams = machine.program().image.cores[0].queues.streams.len();
        let arrivals =
            (0..streams).filter_map(|stream| arrival(machine, stream).transpose()).collect::<Result<_, _>>()?;
        let course = match (machine.has_finished(), machine.is_blocked()) {
            (true, _) => Course::Finished,
            (_, true) => Course::Stalled,
            _ => Course::Running,
        };
        Ok(Self { course, arrivals })
    }

    pub fn on(&self, stream: usize) -> Option<&Arrival> {
        self.arrivals.iter().find(|arrival| arrival.collective().stream == stream)
    }
}

/// For each core that has collectives, its queue for a stream.
pub(crate) fn queues_of<'p>(machine: &Machine<'p>, stream: usize) -> impl Iterator<Item = (usize, usize)> + use<'p> {
    let cores = machine.program().image.cores.iter().enumerate();
    cores.filter_map(move |(core, image)| Some((core, image.queues.streams.clone().nth(stream)?)))
}

pub(crate) fn head<'m>(machine: &'m Machine, core: usize, queue: usize) -> Option<&'m (Site, Arc<Transfer>)> {
    machine.cores[core].core.queues.head(queue)
}

fn arrival(machine: &Machine, stream: usize) -> Result<Option<Arrival>, Error> {
    let part =
        |(core, queue)| head(machine, core, queue).and_then(|(site, it)| Some((*site, it.collective.as_deref()?)));
    let Some(parts) = queues_of(machine, stream).map(part).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let (first_site, first) = parts[0];
    let rank = machine.rank();
    let is_in_sbuf = first.collective.in_sbuf.is_some();
    for &(site, other) in &parts[1..] {
        let both_in_sbuf = is_in_sbuf && other.collective.in_sbuf.is_some();
        let agree = if both_in_sbuf {
            first.collective.kind == other.collective.kind
        } else {
            first.collective == other.collective
        };
        if !agree || first.members != other.members {
            let [one, two] = [(first_site, first), (site, other)].map(|(site, part)| {
                let (collective, members, place) = (&part.collective, &part.members, machine.program().describe(site));
                format!(
                    "\n  core {} starts: {collective} among ranks {members:?}\n    at rank {rank} {place}",
                    site.core
                )
            });
            let message = format!("the two cores of a rank start different collectives{one}{two}");
            return Err(Error::among_ranks(ErrorKind::Mismatch, message, vec![(rank, first_site), (rank, site)]));
        }
    }
    let own = parts.iter().take(if is_in_sbuf { parts.len() } else { 1 });
    Ok(Some(Arrival {
        members: first.members.clone(),
        parts: own.map(|(site, it)| (*site, it.collective.clone())).collect(),
    }))
}
