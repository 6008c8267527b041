//! All the state of one physical core.

use hadal_isa::{Engine, Update};
use hadal_numerics::LANES;

use super::generators::CoreGenerators;
use super::lanes::{GatherTable, Lanes};
use super::on_chip::OnChip;
use super::pe::PeState;
use super::queues::Queues;
use super::semaphores::Semaphores;
use super::sequencer::Sequencer;
use crate::base::agent::Blocker;
use crate::base::error::{Error, Result, Site};
use crate::base::notice::{NoticeKind, Notices};
use crate::base::options::{Fill, Options};
use crate::base::stop::Stop;
use crate::base::values::Nans;
use crate::image::loaded::Image;

/// The work from which huge pages pay for being zeroed.
const HUGE_PAGE_WORK: u64 = 1 << 21;

/// One physical core.
pub(crate) struct Core {
    pub index: usize,
    pub memory: OnChip,
    pub semaphores: Semaphores,
    sequencers: [Sequencer; 5],
    pub queues: Queues,
    pub lanes: Lanes,
    pub pe: PeState,
    /// What `load_mask` has loaded.
    pub lane_mask: Option<[u8; LANES]>,
    pub gather_table: Option<GatherTable>,
    /// The position of the set of activation tables that was loaded last.
    pub activation_set: Option<usize>,
    /// Updates for other cores, which get them at the end of the round.
    pub outbox: Vec<(Site, usize, Update)>,
    pub notices: Notices,
    pub nans: Nans,
    /// A stop that the caller has not been told of. The core waits until then.
    pub stop: Option<Stop>,
    /// The work of the instructions executed so far.
    pub work: u64,
}

impl Core {
    /// `work` is an estimate of what it will execute.
    pub fn new(image: &Image, index: usize, work: u64, options: &Options, fill: Fill) -> Result<Self, Error> {
        Ok(Self {
            index,
            memory: OnChip::new(image.generation.geometry(), fill, work >= HUGE_PAGE_WORK)?,
            semaphores: Semaphores::CLEAR,
            sequencers: Engine::ALL.map(|engine| Sequencer::new(image.stream(index, engine).len())),
            queues: Queues::new(image.cores[index].queues.names.len()),
            lanes: Lanes::new(options.stochastic_rounding.unwrap_or(0), index, fill),
            pe: PeState::new(options.stochastic_rounding.unwrap_or(0), index, fill),
            lane_mask: None,
            gather_table: None,
            activation_set: None,
            outbox: Vec::new(),
            notices: Notices::default(),
            nans: Nans::default(),
            stop: None,
            work: 0,
        })
    }

    pub fn generators(&self) -> CoreGenerators {
        let lanes = self.lanes.states().map(|state| (state.dither, state.generator.clone())).collect();
        let psum = self.pe.psum_states.iter().flat_map(|it| it.generators.as_flattened()).copied().collect();
        CoreGenerators { lanes, psum }
    }

    pub fn set_generators(&mut self, CoreGenerators { lanes, psum }: &CoreGenerators) {
        for (state, saved) in self.lanes.states_mut().zip(lanes) {
            (state.dither, state.generator) = saved.clone();
        }
        let own = self.pe.psum_states.iter_mut().flat_map(|it| it.generators.as_flattened_mut());
        own.zip(psum).for_each(|(own, saved)| *own = *saved);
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
