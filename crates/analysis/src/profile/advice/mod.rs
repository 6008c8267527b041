//! Advice. Each kind finds the steps that have its fault, repairs them all in a variant of the plan, and promises what
//! one simulation of that variant saves.

mod overlap;
mod precision;
mod repair;
mod tiles;
mod waste;

use hadal_files::one_line;
use hadal_machine::observe::Agent;
use serde::Serialize;

use super::model::{Plan, Timeline, Variant, Work};
use super::report::{Memory, Origin};
use super::study::{Family, Study};

/// A fault is repaired if its steps have this share of the critical path, and reported if that saves this share.
const LEAST_SHARE: f64 = 0.02;
/// The lines and tensors that an item lists.
const MOST_PLACES: usize = 16;

/// One thing to change in a program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// Its kind, such as `short-transfers`. A profile has at most one item of each.
    pub kind: &'static str,
    /// Where the fault is, what it is, and what to do.
    pub message: String,
    /// What the program would gain from this change alone.
    pub saves_ns: u64,
    /// The source lines that have the fault, as `FILE:LINE`, the costliest first.
    pub lines: Vec<String>,
    /// The tensors that they move or compute on.
    pub tensors: Vec<String>,
}

/// A fault, and the plan without it.
struct Remedy<'a> {
    kind: &'static str,
    /// The families that have it, the costliest first. The words are about that one.
    culprits: Vec<usize>,
    problem: String,
    cure: &'static str,
    repaired: Variant<'a>,
}

pub(super) struct Adviser<'a> {
    pub plan: &'a Plan<'a>,
    pub study: &'a Study<'a>,
    pub timeline: &'a Timeline,
    pub sbuf: &'a Memory,
}

impl<'a> Adviser<'a> {
    /// Largest saving first. `estimate` is the plan's own.
    pub fn advise(&self, estimate: f64) -> Vec<Advice> {
        let kinds: [fn(&Self) -> Option<Remedy<'a>>; 9] = [
            Self::short_transfers,
            Self::many_transfers,
            Self::few_partitions,
            Self::small_tiles,
            Self::transposes,
            Self::wide_types,
            Self::reloads,
            Self::spills,
            Self::overlap,
        ];
        let mut advice = Vec::from_iter(kinds.into_iter().filter_map(|kind| {
            let remedy = kind(self)?;
            let saving = estimate - remedy.repaired.estimate();
            (saving >= LEAST_SHARE * estimate && saving >= 1.0).then(|| self.word(&remedy, saving))
        }));
        advice.sort_by_key(|item| std::cmp::Reverse(item.saves_ns));
        advice
    }

    fn family(&self, family: usize) -> &'a Family {
        &self.study.families[family]
    }

    fn first(&self, family: usize) -> u32 {
        self.family(family).tasks[0]
    }

    fn count(&self, family: usize) -> usize {
        self.family(family).tasks.len()
    }

    fn work(&self, family: usize) -> Work {
        self.plan.tasks[self.first(family) as usize].work
    }

    fn families(&self) -> std::ops::Range<usize> {
        0..self.study.families.len()
    }

    /// A family's time on the critical path. A product answers for the loads of its weights.
    fn critical(&self, family: usize) -> f64 {
        let own = self.family(family);
        own.critical
            + self
                .weights(family)
                .map(|it| self.family(it).critical / self.family(it).consumers.len() as f64)
                .sum::<f64>()
    }

    fn weights(&self, family: usize) -> impl Iterator<Item = usize> {
        self.family(family).producers.iter().map(|it| it.0).filter(|&it| matches!(self.work(it), Work::Weights(_)))
    }

    /// The families that have a fault, the costliest first, if they matter.
    fn culprits(&self, has_fault: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut culprits =
            Vec::from_iter(self.families().filter(|&it| has_fault(it)).map(|it| (it, self.critical(it))));
        culprits.sort_by(|one, other| other.1.total_cmp(&one.1));
        let matters = culprits.iter().map(|it| it.1).sum::<f64>() > LEAST_SHARE * self.timeline.length;
        matters.then(|| culprits.into_iter().map(|it| it.0).collect())
    }

    /// The tensor that a family moves, or else the nearest that its operands come from.
    fn tensor(&self, family: usize) -> Option<&'a str> {
        let upstream = self.reach(&[family], |it| self.family(it).producers.iter().map(|it| it.0).collect());
        let moved = |family| self.study.tensor(self.first(family)).filter(|_| !self.is_identity(family));
        Some(&self.study.tensors[upstream.into_iter().find_map(moved)?])
    }

    /// Whether it only serves transposes, as their moving operand.
    fn is_identity(&self, family: usize) -> bool {
        let is_transpose = |it| self.family(it).transposes && matches!(self.work(it), Work::Product(_));
        let users = &self.family(family).consumers;
        matches!(self.work(family), Work::Transfer(_)) && !users.is_empty() && users.iter().all(|it| is_transpose(it.0))
    }

    /// Some families and all that `next` leads to from them, the nearest first.
    fn reach(&self, start: &[usize], next: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
        let (mut reached, mut seen, mut done) = (start.to_vec(), vec![false; self.families().len()], 0);
        start.iter().for_each(|&it| seen[it] = true);
        while let Some(&family) = reached.get(done) {
            reached.extend(next(family).into_iter().filter(|&it| !std::mem::replace(&mut seen[it], true)));
            done += 1;
        }
        reached
    }

    fn line(&self, origin: usize) -> Option<String> {
        let origin = self.study.origins[origin];
        matches!(origin, Origin::Line(..)).then(|| origin.name())
    }

    /// A family in words, such as "the loads of `x` at k.py:7".
    fn subject(&self, family: usize) -> String {
        let (task, tensor) = (self.first(family), self.tensor(family).map(one_line));
        let site = self.plan.tasks[task as usize].site;
        let (steps, link) = match (self.work(family), self.plan.agent(task), self.study.ends(task)) {
            (Work::Collective(_), ..) => ("collective".into(), "on"),
            (_, Agent::Queue(_), [Some(_), None]) => ("load".into(), "of"),
            (_, Agent::Queue(_), [None, Some(_)]) => ("store".into(), "to"),
            (_, Agent::Queue(_), _) => ("transfer".into(), "of"),
            (Work::Product(_), ..) if self.family(family).transposes => ("transpose".into(), ""),
            (Work::Product(_), ..) => ("matmul".into(), ""),
            _ => {
                let opcode = self.plan.program.instruction(site).and_then(|it| hadal_isa::opcode_name(it.opcode()));
                (format!("{} {} instruction", site.engine, opcode.unwrap_or_default()), "")
            }
        };
        let steps = match self.count(family) {
            1 => format!("the {steps}"),
            count => format!("the {count} {steps}s"),
        };
        let line = self.line(self.study.origin(task));
        let tensor = match tensor {
            Some(name) if self.study.tensor(task).is_some() => format!(" {link} `{name}`"),
            Some(name) if line.is_none() => format!(" on data from `{name}`"),
            _ => String::new(),
        };
        match line {
            Some(line) => format!("{steps}{tensor} at {}", one_line(line.rsplit('/').next().unwrap_or_default())),
            None => format!("{steps}{tensor} (first at {} #{})", site.engine, site.index),
        }
    }

    fn word(&self, remedy: &Remedy, saving: f64) -> Advice {
        let culprits = || remedy.culprits.iter().copied().take(MOST_PLACES);
        let origins = culprits().flat_map(|it| &self.family(it).tasks).map(|&task| self.study.origin(task));
        let lines = distinct(origins).into_iter().filter_map(|origin| self.line(origin)).collect();
        let tensors = distinct(culprits().filter_map(|it| self.tensor(it))).into_iter().map(String::from).collect();
        let mut message = format!("{}. {}", remedy.problem, remedy.cure);
        message[..1].make_ascii_uppercase();
        if let Some(next) = remedy.culprits.get(1).map(|&it| self.subject(it)).filter(|it| !remedy.problem.contains(it))
        {
            let more = Some(remedy.culprits.len() - 2).filter(|&it| it > 0).map(|it| format!(", and {it} more"));
            message += &format!(" The saving also counts {next}{}.", more.unwrap_or_default());
        }
        Advice { kind: remedy.kind, message, saves_ns: saving.round() as u64, lines, tensors }
    }
}

fn distinct<T: PartialEq>(names: impl Iterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for name in names {
        if found.len() == MOST_PLACES {
            break;
        } else if !found.contains(&name) {
            found.push(name);
        }
    }
    found
}
