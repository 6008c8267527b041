//! Predicts a program's time on the chip, and reads what a chip has measured.

mod advice;
mod figures;
mod flow;
mod model;
mod occupancy;
mod page;
mod perfetto;
mod ranks;
mod report;
mod study;
mod text;

use std::num::NonZeroUsize;
use std::thread;

use hadal_machine::observe::Step;
use hadal_machine::{Engine, Program, Site};

pub use self::advice::Advice;
use self::advice::Adviser;
use self::figures::Figures;
use self::flow::Flow;
pub use self::model::{Calibration, Fit};
use self::model::{Plan, Prediction, Timeline, Trace, Witness, Work, predict};
use self::occupancy::Occupancy;
pub use self::page::Sources;
use self::ranks::{Communication, Peer};
use self::report::Report;
use self::study::Study;
use crate::{Analysis, Error};

/// The instructions of a stream whose source lines pay for a thread to decode them.
const LONG_STREAM: usize = 1 << 12;

/// A program's predicted time, where that goes, and what to change. It serialises to the JSON of `hadal profile`, and
/// displays as its text.
pub struct Profile<'p> {
    plan: Plan<'p>,
    study: Option<Study<'p>>,
    report: Report,
    predicted: Timeline,
    measured: Option<Timeline>,
    peers: Vec<Peer<'p>>,
}

/// How much a profile works out. Each level includes the one before it, and takes longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The time and the critical path.
    Time,
    /// The figures of each line and tensor, and the page's map of memory.
    Figures,
    /// What to change.
    Advice,
}

impl Detail {
    /// The least that gives advice, if that is wanted, and a whole page, if that is.
    pub fn of(has_advice: bool, has_page: bool) -> Self {
        match (has_advice, has_page) {
            (true, _) => Self::Advice,
            (false, true) => Self::Figures,
            (false, false) => Self::Time,
        }
    }
}

/// What a profile keeps of the memory that a run touches.
struct Accesses {
    occupancy: Occupancy,
    flow: Option<Flow>,
}

impl Accesses {
    fn new(program: &Program, detail: Detail) -> Self {
        Self { occupancy: Occupancy::new(program), flow: (detail >= Detail::Figures).then(Flow::default) }
    }
}

impl Witness for Accesses {
    fn see(&mut self, task: u32, work: &Work, step: &Step) {
        self.occupancy.see(task, work, step);
        if let Some(flow) = &mut self.flow {
            flow.see(task, work, step);
        }
    }
}

impl<'p> Analysis<'p> {
    /// Predicts the program's time, and says what to change. It computes nothing unless data can steer the program.
    ///
    /// Several ranks are timed together, and the one that keeps the others waiting is described in detail.
    pub fn profile(&mut self) -> Result<Profile<'p>, Error> {
        self.profile_with(Detail::Advice)
    }

    /// The same, with only so much detail.
    pub fn profile_with(&mut self, detail: Detail) -> Result<Profile<'p>, Error> {
        self.profile_from(None, detail)
    }

    /// The same for an analysis of one program, which is `rank` of `ranks`. The others are taken never to be late.
    pub fn profile_as(&mut self, rank: usize, ranks: usize, detail: Detail) -> Result<Profile<'p>, Error> {
        self.profile_from(Some((rank, ranks)), detail)
    }

    fn profile_from(&mut self, seat: Option<(usize, usize)>, detail: Detail) -> Result<Profile<'p>, Error> {
        let mut accesses = Vec::from_iter(self.ranks.iter().map(|rank| Accesses::new(rank.program, detail)));
        let (mut predictions, mut plans) = thread::scope(|scope| {
            if self.options.threads != Some(NonZeroUsize::MIN) {
                decode_lines_meanwhile(scope, self.ranks[0].program);
            }
            Plan::record_ranks(self, seat, &mut accesses).map(|plans| (predict(&plans), plans))
        })?;
        let communication = Communication::new(&plans, &predictions);
        let own = communication.as_ref().map_or(0, |it| it.rank - plans[0].rank);
        let mut profile = Profile::new(plans.remove(own), accesses.remove(own), predictions.remove(own), detail);
        profile.peers =
            plans.into_iter().zip(predictions).map(|(plan, it)| Peer { plan, timeline: it.timeline }).collect();
        profile.report.communication = communication;
        Ok(profile)
    }
}

/// A report needs the source lines, which are otherwise decoded only when it asks for the first.
fn decode_lines_meanwhile<'s>(scope: &'s thread::Scope<'s, '_>, program: &'s Program) {
    let starts = (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| Site { core, engine, index: 0 }));
    if starts.clone().any(|start| program.instruction_count(start.core, start.engine) >= LONG_STREAM) {
        drop(thread::Builder::new().spawn_scoped(scope, || starts.for_each(|start| _ = program.source_line(start))));
    }
}

impl<'p> Profile<'p> {
    fn new(plan: Plan<'p>, accesses: Accesses, prediction: Prediction, detail: Detail) -> Self {
        let mut report = Report::new(&plan, &accesses.occupancy, &prediction);
        let Prediction { estimate, timeline, .. } = prediction;
        let study = accesses.flow.map(|flow| Study::new(&plan, flow, &timeline));
        if let Some(study) = &study {
            let adviser = Adviser { plan: &plan, study, timeline: &timeline, sbuf: &report.sbuf };
            // A saving is found on this rank alone.
            let alone = || if plan.ranks > 1 { plan.variant().estimate() } else { estimate };
            report.advice = (detail == Detail::Advice).then(|| adviser.advise(alone()));
            report.figures = Some(Figures::new(&plan, study, &timeline));
        }
        Self { plan, study, report, predicted: timeline, measured: None, peers: Vec::new() }
    }
}

impl Profile<'_> {
    /// The predicted time from the start of the program's first instruction to the end of its last.
    pub fn estimated_ns(&self) -> u64 {
        self.report.estimated_ns
    }

    /// The same time in a device trace, once one has been added.
    pub fn measured_ns(&self) -> Option<u64> {
        self.report.measured_ns
    }

    /// The rank that it describes in detail.
    pub fn rank(&self) -> usize {
        self.plan.rank
    }

    /// What to change, the largest saving first.
    pub fn advice(&self) -> &[Advice] {
        self.report.advice.as_deref().unwrap_or_default()
    }

    /// Sets the contents of a device trace (an NTFF file) beside the prediction.
    pub fn add_trace(&mut self, file: &[u8]) -> Result<(), Error> {
        let trace = Trace::read(file, self.plan.program)?;
        let measured = self.plan.measure(&trace);
        self.report.add_measured(&self.plan, &measured, &trace);
        self.measured = Some(measured);
        Ok(())
    }

    fn timelines(&self) -> impl Iterator<Item = (&'static str, &Timeline)> {
        [("predicted", &self.predicted)].into_iter().chain(self.measured.iter().map(|it| ("measured", it)))
    }
}

impl serde::Serialize for Profile<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.report.serialize(serializer)
    }
}
