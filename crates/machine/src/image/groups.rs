//! Which ranks take part in a collective, by the sets of groups and of pairs that a core declares.

use std::collections::{BTreeMap, BTreeSet};

use hadal_neff::Collectives;

use crate::base::error::Result;

/// The most sets of groups that the runtime takes.
const MOST_SETS: usize = 16;

/// A rank, and how many there are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub rank: usize,
    pub ranks: usize,
}

/// The groups of a set; none if it stands for all ranks. A file without sets has that one as set 0.
fn groups_of(declared: &Collectives, set: u16) -> Result<&[Vec<u32>]> {
    let sets = &declared.replica_groups;
    match sets.get(usize::from(set)) {
        Some(groups) if groups.iter().any(|group| !group.is_empty()) => Ok(groups),
        None if set > 0 => Err(cause!(IllegalInstruction, "there is no set {set} of replica groups")),
        _ => Ok(&[]),
    }
}

/// Checks what does not depend on the number of ranks.
pub(crate) fn check_groups(declared: &Collectives, set: u16) -> Result<()> {
    let count = declared.replica_groups.len();
    require!(count <= MOST_SETS, "there are {count} sets of replica groups, and the runtime takes {MOST_SETS}");
    let mut seen = BTreeSet::new();
    for rank in groups_of(declared, set)?.iter().flatten() {
        require!(seen.insert(rank), "set {set} of replica groups lists rank {rank} twice");
    }
    Ok(())
}

/// The members of the rank's group, by position.
pub(crate) fn group(declared: &Collectives, set: u16, Seat { rank, ranks }: Seat) -> Result<Vec<usize>> {
    let groups = groups_of(declared, set)?;
    if groups.is_empty() {
        return Ok((0..ranks).collect());
    }
    let own = groups.iter().find(|group| group.contains(&(rank as u32)));
    let own = own.ok_or_else(|| cause!(IllegalInstruction, "rank {rank} is in no group of set {set}"))?;
    Ok(own.iter().map(|&member| member as usize).collect())
}

/// By source, the target that a set of pairs gives it.
pub(crate) fn targets(declared: &Collectives, set: u16) -> Result<BTreeMap<u32, u32>> {
    let pairs = declared.src_target_pairs.get(usize::from(set));
    let pairs = pairs.ok_or_else(|| cause!(IllegalInstruction, "there is no set {set} of source-target pairs"))?;
    let targets = BTreeMap::from_iter(pairs.iter().map(|&[source, target]| (source, target)));
    let receivers = BTreeSet::from_iter(targets.values());
    let are_cycles = targets.len() == pairs.len() && receivers.into_iter().eq(targets.keys());
    require!(are_cycles, "the source-target pairs of set {set} do not form cycles");
    Ok(targets)
}

/// The cycle that a rank is in, from its lowest rank on; `None` if the rank is in no pair.
pub(crate) fn cycle(targets: &BTreeMap<u32, u32>, rank: usize) -> Option<Vec<usize>> {
    let next = |from: &usize| targets.get(&(*from as u32)).map(|&target| target as usize);
    let others = std::iter::successors(Some(next(&rank)?), next).take_while(|&member| member != rank);
    let mut members = Vec::from_iter(others.chain([rank]));
    let lowest = (0..members.len()).min_by_key(|&position| members[position])?;
    members.rotate_left(lowest);
    Some(members)
}
