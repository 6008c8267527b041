//! The state of one physical core that its sequencing needs. Its memories and its engines' data are in the storage.

use hadal_executor::Claim;
use hadal_isa::{Engine, Update};
use hadal_numerics::LANES;

use super::lanes::GatherTable;
use super::on_chip::Span;
use super::pe::PeState;
use super::queues::Queues;
use super::semaphores::Semaphores;
use super::sequencer::Sequencer;
use super::storage::Storage;
use crate::base::agent::Blocker;
use crate::base::error::Site;
use crate::base::notice::{NoticeKind, Notices};
use crate::base::options::Options;
use crate::base::stop::Stop;
use crate::image::loaded::Image;

/// What the body of the present instruction can touch.
#[derive(Default)]
pub(crate) struct Reach {
    /// With the reads before the writes.
    pub spans: Vec<Span>,
    pub has_lane_state: bool,
    /// Working space.
    claims: Vec<Claim>,
}

impl Reach {
    #[inline]
    pub fn set(&mut self, spans: &[Span], has_lane_state: bool) {
        self.spans.clear();
        self.spans.extend_from_slice(spans);
        self.has_lane_state = has_lane_state;
    }

    /// Gives the spans their garbage, and lists their claims with some `others`.
    #[inline]
    pub fn prepare(&mut self, storage: &mut Storage, stream: usize, others: &[Claim]) -> &[Claim] {
        self.spans.iter().for_each(|&span| storage.prepare_span(span, stream));
        self.claims.clear();
        self.claims.extend(self.spans.iter().map(|span| span.claim()).chain(others.iter().copied()));
        &self.claims
    }
}

/// One physical core.
pub(crate) struct Core {
    pub index: usize,
    pub reach: Reach,
    pub semaphores: Semaphores,
    sequencers: [Sequencer; 5],
    pub queues: Queues,
    pub pe: PeState,
    /// What `load_mask` has loaded.
    pub lane_mask: Option<[u8; LANES]>,
    pub gather_table: Option<GatherTable>,
    /// The position of the set of activation tables that was loaded last.
    pub activation_set: Option<usize>,
    /// Updates for other cores, which get them at the end of the round.
    pub outbox: Vec<(Site, usize, Update)>,
    pub notices: Notices,
    /// The bodies that it has sequenced.
    pub bodies: u64,
    /// A stop that the caller has not been told of. The core waits until then.
    pub stop: Option<Stop>,
    /// The work of the instructions executed so far.
    pub work: u64,
}

impl Core {
    pub fn new(image: &Image, index: usize) -> Self {
        Self {
            index,
            reach: Reach::default(),
            semaphores: Semaphores::CLEAR,
            sequencers: Engine::ALL.map(|engine| Sequencer::new(image.stream(index, engine).len())),
            queues: Queues::new(image.cores[index].queues.names.len()),
            pe: PeState::default(),
            lane_mask: None,
            gather_table: None,
            activation_set: None,
            outbox: Vec::new(),
            notices: Notices::default(),
            bodies: 0,
            stop: None,
            work: 0,
        }
    }

    /// Makes a resolved update that comes from the instruction at `site`.
    #[inline]
    pub fn apply(&mut self, site: Site, update: Update) {
        if self.semaphores.apply(update) {
            self.notices.add(site, NoticeKind::SemaphoreOverflow(update.index));
        }
    }

    #[inline]
    pub fn sequencer(&self, engine: Engine) -> &Sequencer {
        &self.sequencers[engine as usize]
    }

    #[inline]
    pub fn sequencer_mut(&mut self, engine: Engine) -> &mut Sequencer {
        &mut self.sequencers[engine as usize]
    }

    #[inline]
    pub fn has_cleared(&self, options: &Options, blocker: Blocker) -> bool {
        match blocker {
            Blocker::Wait(wait) => self.semaphores.holds(wait),
            Blocker::Credit(queue) => self.queues.has_credit(queue, options),
        }
    }
}
