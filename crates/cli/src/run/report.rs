//! What `hadal run` says of one run.

use std::fmt;

use hadal_analysis::{Finding, Findings};
use hadal_asm::Mismatch;
use hadal_files::one_line;
use hadal_machine::{Error, ErrorKind, Unconfirmed};
use hadal_tensors::{Comparison, TensorSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::watch::Match;
use crate::failure::{Failure, Outcome, Verdict};
use crate::info::{Declared, name_width};

const NOTHING_SAVED: &str = "\n  nothing was saved";

#[derive(Serialize)]
pub struct Report {
    pub status: Verdict,
    pub outputs: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The fault or the gap that an assembly file expects, and that came.
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_stop: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cam: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unconfirmed: Vec<Value>,
    /// What the run met that Hadal does not model.
    #[serde(skip)]
    pub gap: Option<String>,
    /// Each rank's lines for people.
    #[serde(skip)]
    texts: Vec<(Option<usize>, String)>,
}

/// One rank's part of the report, in a form that can go to another process.
#[derive(Serialize, Deserialize)]
pub struct Account {
    /// `None` for the only one.
    rank: Option<usize>,
    text: String,
    notices: Vec<String>,
    cam: Vec<Value>,
    unconfirmed: Vec<Value>,
    outputs: Vec<Value>,
    complaints: Vec<String>,
}

fn ranked(rank: Option<usize>, entry: impl Serialize) -> Value {
    let mut entry = json!(entry);
    rank.into_iter().for_each(|rank| entry["rank"] = rank.into());
    entry
}

impl Account {
    /// Of what a run shows besides its outputs, however it ends.
    pub fn new(rank: Option<usize>, notices: Vec<String>, cam: &[Match], unconfirmed: &[Unconfirmed]) -> Self {
        let lines =
            notices.iter().map(|notice| format!("notice: {notice}\n")).chain(cam.iter().map(|it| format!("{it}\n")));
        let doubt = |Unconfirmed { what, site, count, .. }: &Unconfirmed| json!({"what": what, "count": count, "core": site.core, "engine": site.engine.name(), "index": site.index});
        let mut account = Self {
            rank,
            text: lines.collect(),
            notices: Vec::new(),
            cam: cam.iter().map(|entry| ranked(rank, entry)).collect(),
            unconfirmed: unconfirmed.iter().map(|it| ranked(rank, doubt(it))).collect(),
            outputs: Vec::new(),
            complaints: Vec::new(),
        };
        account.notices = notices.iter().map(|notice| account.attributed(notice)).collect();
        account
    }

    pub fn with_outputs(mut self, outputs: &[Output]) -> Self {
        let width = name_width(outputs.iter().map(|output| output.declared.name));
        for output @ Output { declared, remarks, complaint, .. } in outputs {
            self.text.extend([format!("{}  {}", declared.text(width), remarks.join("; ")).trim_end(), "\n"]);
            self.outputs.push(ranked(self.rank, output));
            self.complaints.extend(complaint.as_ref().map(|complaint| self.attributed(complaint)));
        }
        if outputs.is_empty() {
            self.text.push_str("finished; the program has no outputs\n");
        }
        self
    }

    fn attributed(&self, text: &str) -> String {
        self.rank.map_or_else(|| text.into(), |rank| format!("rank {rank}: {text}"))
    }
}

/// One sentence on the instructions and fields of a run that no real program has confirmed, if there are any.
pub fn unconfirmed(all: &[Unconfirmed]) -> Option<String> {
    rested_on(all.iter().map(|it| it.what.as_str()).collect())
}

fn rested_on(all: Vec<&str>) -> Option<String> {
    (!all.is_empty()).then(|| format!("the run rested on what no real program has confirmed: {}", all.join(", ")))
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

impl Report {
    /// Of a run that has ended, and that has files to save if `saving`.
    pub fn of(accounts: Vec<Account>, saving: bool) -> Self {
        let (mut report, mut complaints) =
            (Self { error: None, ..Self::failed(Verdict::Ok, String::new()) }, Vec::new());
        for mut account in accounts {
            complaints.append(&mut account.complaints);
            report.outputs.append(&mut account.outputs);
            report.notices.append(&mut account.notices);
            report.cam.append(&mut account.cam);
            account.unconfirmed.retain(|new| report.unconfirmed.iter().all(|known| known["what"] != new["what"]));
            report.unconfirmed.append(&mut account.unconfirmed);
            report.texts.push((account.rank, account.text));
        }
        if let Some(first) = complaints.first() {
            let others = match complaints.len() {
                1 => String::new(),
                count => format!("\n  {count} of {} outputs are not as expected", report.outputs.len()),
            };
            report.error = Some(format!("{first}{others}{}", if saving { NOTHING_SAVED } else { "" }));
            report.status = Verdict::Mismatch;
        }
        report
    }

    /// Of a run that has ended early, or with findings, or both: a race may well be the cause of a fault.
    pub fn of_trouble(failure: Option<Error>, found: Findings, accounts: Vec<Account>, saving: bool) -> Self {
        let text = found.to_string();
        let Self { status, error, gap, .. } = match failure {
            Some(error) if found.findings.is_empty() => error.into(),
            Some(error) => Self { error: Some(format!("{error}\n\n{}", text.trim_end())), ..error.into() },
            None => {
                let saved = if saving { NOTHING_SAVED } else { "" };
                Self::failed(Verdict::Fault, format!("{}; --unchecked skips the checks{saved}", text.trim_end()))
            }
        };
        Self { status, error, gap, findings: found.findings, ..Self::of(accounts, false) }
    }

    pub fn of_expected_stop(message: Option<String>) -> Self {
        Self { expected_stop: message, ..Self::of(Vec::new(), false) }
    }

    pub fn failed(status: Verdict, message: String) -> Self {
        let (outputs, findings, notices, cam, unconfirmed, texts) = Default::default();
        let error = Some(message);
        Self { status, outputs, error, expected_stop: None, findings, notices, cam, unconfirmed, gap: None, texts }
    }

    pub fn unconfirmed(&self) -> Option<String> {
        rested_on(self.unconfirmed.iter().filter_map(|it| it["what"].as_str()).collect())
    }

    pub fn outcome(self) -> Outcome {
        self.status.outcome(self.error.unwrap_or_default())
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self::failed(failure.verdict(), failure.message)
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self { gap: (error.kind() == ErrorKind::Gap).then(|| error.message().into()), ..Failure::from(error).into() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for alike in self.texts.chunk_by(|one, next| one.1 == next.1).filter(|alike| !alike[0].1.is_empty()) {
            match alike {
                [(Some(rank), _)] => writeln!(f, "rank {rank}:")?,
                [(Some(first), _), .., (Some(last), _)] => writeln!(f, "ranks {first} to {last}, each:")?,
                _ => {}
            }
            let margin = if alike[0].0.is_some() { "  " } else { "" };
            alike[0].1.lines().try_for_each(|line| writeln!(f, "{margin}{line}"))?;
        }
        self.expected_stop.iter().try_for_each(|message| writeln!(f, "stopped as the file expects: {message}"))
    }
}
