//! The processes of a run: this one alone, or all that an MPI launcher has started.

use std::cell::Cell;
use std::num::NonZeroUsize;

use hadal_machine::{ErrorKind, Link};
use hadal_transport::Mpi;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Outcome};
use crate::setup::processors;

#[derive(Default)]
pub struct Job {
    link: Option<Link>,
    /// This process's share of the host's processors, if it shares them.
    pub threads: Option<NonZeroUsize>,
    /// The other processes may not know that this one has failed.
    has_strayed: Cell<bool>,
}

impl Job {
    pub fn on_mpi() -> Outcome<Self> {
        let mpi = Mpi::join().map_err(Failure::input)?;
        let share = |here: usize| NonZeroUsize::new(processors().get() / here.max(1)).unwrap_or(NonZeroUsize::MIN);
        Ok(Self { threads: mpi.ranks_on_this_host().map(share), link: Some(Link::new(mpi)), ..Self::default() })
    }

    pub fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }

    /// Whether this process reports how the run has ended. One does so for all.
    pub fn speaks(&self) -> bool {
        self.has_strayed.get() || self.link().is_none_or(|link| link.rank() == 0)
    }

    /// What every process has, or else the first one's failure.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: Outcome<Vec<T>>) -> Outcome<Vec<T>> {
        let Some(link) = self.link() else { return own };
        let all = link.all_gather(own).inspect_err(|_| self.has_strayed.set(true))?;
        Ok(all.into_iter().collect::<Outcome<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Succeeds only if every process has.
    pub fn agree<T>(&self, own: Outcome<T>) -> Outcome<T> {
        self.gather::<()>(own.as_ref().map(|_| Vec::new()).map_err(Failure::clone)).and(own)
    }

    /// Notes an error of the run. The machine's own come in all processes alike, unless one of them is lost.
    pub fn note(&self, error: &hadal_analysis::Error) {
        let is_common = matches!(error, hadal_analysis::Error::Run(it) if it.kind() != ErrorKind::PeerLost);
        self.has_strayed.set(!is_common);
    }

    /// Leaves an MPI job together with the others.
    pub fn leave(self) -> Outcome {
        match self.link {
            // To drop it would wait for the others. If this process just ends, the launcher ends them.
            Some(link) if self.has_strayed.get() => std::mem::forget(link),
            // A launcher ends all processes once one has failed, so none leaves before the report is out.
            Some(link) => _ = link.all_gather(())?,
            None => {}
        }
        Ok(())
    }
}
