//! Predicts a program's time on the chip, and reads what a chip has measured.

mod html;
mod model;
mod occupancy;
mod perfetto;
mod report;
mod text;

use self::model::{Plan, Prediction, Timeline, Trace};
use self::occupancy::Occupancy;
use self::report::Report;
use crate::{Analysis, Error};

/// A program's predicted time, and where that goes. It serialises to the JSON of `hadal profile`, and displays as its
/// text.
pub struct Profile<'p> {
    plan: Plan<'p>,
    report: Report,
    predicted: Timeline,
    measured: Option<Timeline>,
}

impl<'p> Analysis<'p> {
    /// Predicts the program's time. It computes nothing unless data can steer the program.
    pub fn profile(&mut self) -> Result<Profile<'p>, Error> {
        let mut occupancy = Occupancy::new(self.program);
        let plan = Plan::record(self, &mut occupancy)?;
        let Prediction { estimate, timeline: predicted, .. } = plan.variant().predict();
        Ok(Profile { report: Report::new(&plan, &occupancy, estimate, &predicted), plan, predicted, measured: None })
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
