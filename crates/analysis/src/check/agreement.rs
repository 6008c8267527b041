//! How ranks in several processes come to the same decisions. Each process keeps the traces of its own ranks, and every
//! further run needs them all. So whatever chooses such a run goes through here, in the same order in every process.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use hadal_machine::{Link, Site};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::least_count;
use crate::{Analysis, Error, Mention};

/// Things that the ranks of this process have, each with its rank's position among those.
pub(super) type Local<T> = Vec<(usize, T)>;

impl Analysis<'_> {
    /// How many ranks the run has, here and elsewhere.
    pub(super) fn world_size(&self) -> usize {
        self.link.as_ref().map_or(self.ranks.len(), Link::ranks)
    }

    /// The number of the rank at a position among those of this process.
    pub(super) fn rank(&self, local: usize) -> usize {
        self.link.as_ref().map_or(0, Link::rank) + local
    }

    /// The same as reports give it, which is not at all for the only rank.
    pub(super) fn label(&self, local: usize) -> Option<usize> {
        (self.world_size() > 1).then(|| self.rank(local))
    }

    /// The position of a rank among those of this process.
    pub(super) fn local(&self, rank: usize) -> Option<usize> {
        rank.checked_sub(self.rank(0)).filter(|&local| local < self.ranks.len())
    }

    /// The values of all processes, in the order of their ranks.
    pub(super) fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>, Error> {
        match &self.link {
            Some(link) => Ok(link.all_gather(own)?),
            None => Ok(vec![own]),
        }
    }

    pub(super) fn any(&self, holds: bool) -> Result<bool, Error> {
        Ok(self.gather(holds)?.contains(&true))
    }

    pub(super) fn sum(&self, own: usize) -> Result<usize, Error> {
        Ok(self.gather(own)?.into_iter().sum())
    }

    /// The value of the first process that has one.
    pub(super) fn first<T: Serialize + DeserializeOwned>(&self, own: Option<T>) -> Result<Option<T>, Error> {
        Ok(self.gather(own)?.into_iter().flatten().next())
    }

    /// The ranks, here and elsewhere, that have any of some things.
    pub(super) fn owners<T>(&self, things: &[(usize, T)]) -> Result<Vec<usize>, Error> {
        let mut own = Vec::from_iter(things.iter().map(|(local, _)| self.rank(*local)));
        own.dedup();
        Ok(self.gather(own)?.concat())
    }

    /// Instructions of any ranks. Only a rank's own process has its program.
    pub(super) fn mentions(&self, places: &[(usize, Site)]) -> Result<Vec<Mention>, Error> {
        let own = places.iter().enumerate().filter_map(|(position, &(rank, site))| {
            let local = self.local(rank)?;
            Some((position, Mention { rank: self.label(local), ..Mention::new(self.ranks[local].program, site) }))
        });
        let mut all = self.gather(Vec::from_iter(own))?.concat();
        all.sort_by_key(|(position, _)| *position);
        Ok(all.into_iter().map(|(_, mention)| mention).collect())
    }

    /// Sorts things, which come rank by rank, into groups that have the same key. Every process gets the same groups,
    /// in the order in which they first come, with its own part of each. So a further run serves all ranks at once, and
    /// the number of runs does not grow with theirs.
    pub(super) fn pool<T, K: Hash>(
        &self,
        things: impl IntoIterator<Item = (usize, T)>,
        key: impl Fn(usize, &T) -> K,
    ) -> Result<Vec<Local<T>>, Error> {
        let (mut keys, mut groups) = (Vec::new(), HashMap::<_, Local<T>>::new());
        for (local, thing) in things {
            let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(key(local, &thing));
            keys.extend((!groups.contains_key(&key)).then_some(key));
            groups.entry(key).or_default().push((local, thing));
        }
        let all = super::finding::grouped(self.gather(keys)?.concat(), |key| *key);
        Ok(all.iter().map(|same| groups.remove(&same[0]).unwrap_or_default()).collect())
    }
}

/// The first of some ranks for which `holds` does, given that it does for the last, and for all after one for which it does.
pub(super) fn first_rank(ranks: &[usize], mut holds: impl FnMut(usize) -> Result<bool, Error>) -> Result<usize, Error> {
    Ok(ranks[least_count(ranks.len(), |count| holds(ranks[count - 1]))? - 1])
}
