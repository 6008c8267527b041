//! What `hadal run` says of one run.

use std::fmt;

use hadal_analysis::{Finding, Findings};
use hadal_asm::Mismatch;
use hadal_files::one_line;
use hadal_machine::{Error, ErrorKind, Unconfirmed};
use hadal_tensors::{Comparison, TensorSpec};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::watch::Match;
use crate::failure::{Failure, Outcome, Verdict};
use crate::info::{Declared, name_width};

const NOTHING_SAVED: &str = "\n  nothing was saved";

#[derive(Serialize)]
pub struct Report<'a> {
    pub status: Verdict,
    pub outputs: Vec<Output<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The fault or the gap that an assembly file expects, and that came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_stop: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub seen: Sightings,
    /// What the run met that Hadal does not model.
    #[serde(skip)]
    pub gap: Option<String>,
}

/// What a run shows besides its outputs, however it ends.
#[derive(Default, Serialize)]
pub struct Sightings {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cam: Vec<Match>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "serialize_unconfirmed")]
    pub unconfirmed: Vec<Unconfirmed>,
}

fn serialize_unconfirmed<S: Serializer>(all: &[Unconfirmed], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(|Unconfirmed { what, site, count, .. }| {
        json!({"what": what, "count": count, "core": site.core, "engine": site.engine.name(), "index": site.index})
    }))
}

/// One sentence on the instructions and fields of a run that no real program has confirmed, if there are any.
pub fn unconfirmed(all: &[Unconfirmed]) -> Option<String> {
    let list = Vec::from_iter(all.iter().map(|it| it.what.as_str())).join(", ");
    (!all.is_empty()).then(|| format!("the run rested on what no real program has confirmed: {list}"))
}

#[derive(Serialize)]
pub struct Output<'a> {
    #[serde(flatten)]
    declared: Declared<'a>,
    /// Absent if nothing was expected of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    differing: Option<usize>,
    /// The elements that are NaN on both sides.
    #[serde(skip_serializing_if = "Option::is_none")]
    nans: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    largest: Option<Largest>,
    #[serde(skip)]
    remarks: Vec<String>,
    #[serde(skip)]
    complaint: Option<String>,
}

#[derive(Serialize)]
struct Largest {
    error: f64,
    index: Vec<usize>,
    actual: f64,
    expected: f64,
}

impl<'a> Output<'a> {
    pub fn new(spec: &'a TensorSpec) -> Self {
        Self {
            declared: spec.into(),
            matches: None,
            differing: None,
            nans: None,
            largest: None,
            remarks: Vec::new(),
            complaint: None,
        }
    }

    /// Notes the comparison with `--expect`, or that it has no array for this output.
    pub fn compared(&mut self, comparison: Option<Comparison>) {
        let Some(comparison) = comparison else { return self.remarks.push("not compared: --expect lacks it".into()) };
        let complaint = (comparison.differing > 0).then(|| format!("`{}`: {comparison}", one_line(self.declared.name)));
        self.judged(comparison.to_string(), complaint);
        (self.differing, self.nans) = (Some(comparison.differing), Some(comparison.nans));
        self.largest = (comparison.largest).map(|it| Largest {
            error: it.error,
            index: it.index,
            actual: it.actual,
            expected: it.expected,
        });
    }

    /// Notes the check of an assembly file's `.expect`.
    pub fn checked(&mut self, result: Result<(), Mismatch>) {
        let remark = if result.is_ok() { "as the file expects" } else { "not as the file expects" };
        self.judged(remark.into(), result.err().map(|mismatch| one_line(&mismatch.to_string())));
    }

    fn judged(&mut self, remark: String, complaint: Option<String>) {
        self.remarks.push(remark);
        self.complaint = self.complaint.take().or(complaint);
        self.matches = Some(self.complaint.is_none());
    }
}

impl<'a> Report<'a> {
    /// Of a run that has ended, and that has files to save if `saving`.
    pub fn of(outputs: Vec<Output<'a>>, saving: bool) -> Self {
        let mut complaints = outputs.iter().filter_map(|output| output.complaint.clone());
        let error = complaints.next().map(|first| {
            let others = match complaints.count() {
                0 => String::new(),
                others => format!("\n  {} of {} outputs are not as expected", others + 1, outputs.len()),
            };
            format!("{first}{others}{}", if saving { NOTHING_SAVED } else { "" })
        });
        let status = if error.is_some() { Verdict::Mismatch } else { Verdict::Ok };
        Self {
            status,
            outputs,
            error,
            expected_stop: None,
            findings: Vec::new(),
            seen: Sightings::default(),
            gap: None,
        }
    }

    /// Of a run that has ended early, or with findings, or both: a race may well be the cause of a fault.
    pub fn of_trouble(failure: Option<Error>, found: Findings, saving: bool) -> Self {
        let text = found.to_string();
        let report = match failure {
            Some(error) if found.findings.is_empty() => error.into(),
            Some(error) => Self { error: Some(format!("{error}\n\n{}", text.trim_end())), ..error.into() },
            None => {
                let saved = if saving { NOTHING_SAVED } else { "" };
                Self::failed(Verdict::Fault, format!("{}; --unchecked skips the checks{saved}", text.trim_end()))
            }
        };
        Self { findings: found.findings, ..report }
    }

    pub fn failed(status: Verdict, message: String) -> Self {
        Self { status, error: Some(message), ..Self::of(Vec::new(), false) }
    }

    pub fn outcome(self) -> Outcome {
        self.status.outcome(self.error.unwrap_or_default())
    }
}

impl From<Failure> for Report<'_> {
    fn from(failure: Failure) -> Self {
        Self::failed(failure.verdict(), failure.message)
    }
}

impl From<Error> for Report<'_> {
    fn from(error: Error) -> Self {
        Self { gap: (error.kind() == ErrorKind::Gap).then(|| error.message().into()), ..Failure::from(error).into() }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.seen.notices.iter().try_for_each(|notice| writeln!(f, "notice: {notice}"))?;
        self.seen.cam.iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        if let Some(message) = &self.expected_stop {
            return writeln!(f, "stopped as the file expects: {message}");
        }
        if self.status == Verdict::Ok && self.outputs.is_empty() {
            return writeln!(f, "finished; the program has no outputs");
        }
        let width = name_width(self.outputs.iter().map(|output| output.declared.name));
        self.outputs.iter().try_for_each(|Output { declared, remarks, .. }| {
            writeln!(f, "{}", format!("{}  {}", declared.text(width), remarks.join("; ")).trim_end())
        })
    }
}
