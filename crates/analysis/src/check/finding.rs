//! What a check reports.

use std::fmt;

use hadal_files::one_line;
use hadal_machine::{Program, Site};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Mention;

/// The text shows this many findings of one kind, and this many instructions of one finding.
const SHOWN: usize = 20;

/// The kinds of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Two accesses to the same bytes, one of them a write, that no wait orders.
    Race,
    /// No engine waits for a transfer to an output, so the host may read that too early.
    UnawaitedStore,
    /// Two cores meet at barriers that have different ids.
    Barrier,
    /// Engines or ranks wait for what can no longer happen.
    Deadlock,
    /// An output depends on memory that nothing wrote.
    Uninitialised,
    /// Bytes of an output are never written.
    UnwrittenOutput,
    /// Whether a product is stored or added depends on marks that something else left in PSUM.
    PsumMarks,
    /// An instruction has an operand that a chip is known to ignore.
    IgnoredOperand,
    /// An output depends on an activation of an argument outside the function's valid range.
    OutOfRange,
    /// A NaN or an infinity reaches an output.
    Nan,
    /// An index or an address lies outside its memory.
    OutOfBounds,
    /// Any other fault that ends the run.
    Fault,
    /// Ranks, or the two cores of one, start collectives that do not fit together.
    CollectiveMismatch,
    /// A rank finishes without doing its part in a collective.
    AbsentRank,
}

impl Kind {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Race => "race",
            Self::UnawaitedStore => "unawaited-store",
            Self::Barrier => "barrier",
            Self::Deadlock => "deadlock",
            Self::Uninitialised => "uninitialised",
            Self::UnwrittenOutput => "unwritten-output",
            Self::PsumMarks => "psum-marks",
            Self::IgnoredOperand => "ignored-operand",
            Self::OutOfRange => "out-of-range",
            Self::Nan => "nan",
            Self::OutOfBounds => "out-of-bounds",
            Self::Fault => "fault",
            Self::CollectiveMismatch => "collective-mismatch",
            Self::AbsentRank => "absent-rank",
        }
    }
}

/// A wait until a semaphore has reached a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Threshold {
    pub semaphore: u8,
    pub count: u64,
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "s{}>={}", self.semaphore, self.count)
    }
}

/// An order between two instructions that a program lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MissingWait {
    /// The instruction that has to wait.
    pub waiter: Mention,
    /// The instruction, or the transfer, that it has to wait for.
    pub awaited: Mention,
    /// The wait that does it, if the program has a suitable update already.
    pub wait: Option<Threshold>,
    /// The waiter has no room for another wait, so that goes on a `nop` before it.
    pub needs_nop: bool,
    /// If the waiter is in a loop, the round that the wait is for, from 1. Its other rounds need other counts.
    pub round: Option<u32>,
}

/// One way to end a race.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remedy {
    /// What the program's author must have meant for this to be right; `None` if nothing else can have been meant.
    pub condition: Option<String>,
    /// The waits to add.
    pub waits: Vec<MissingWait>,
}

/// One cause of trouble.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What is wrong.
    pub message: String,
    /// The instructions involved: those of the message in its order, and then any others.
    pub instructions: Vec<Mention>,
    /// Further lines: operands, waits, or what would mend it.
    pub remarks: Vec<String>,
    /// For a race, the ways to end it, the likeliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
    /// How often the same cause was met.
    pub occurrences: usize,
    /// If the run has several ranks, those that have it. The rest is about the first of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<usize>,
    /// The facts of the message, for programs.
    #[serde(flatten)]
    details: Map<String, Value>,
}

impl Finding {
    pub(super) fn new(kind: Kind, message: String, program: &Program, sites: &[Site]) -> Self {
        let instructions = sites.iter().map(|&site| Mention::new(program, site)).collect();
        let (remarks, remedies, ranks, details) = Default::default();
        Self { kind, message, instructions, remarks, remedies, occurrences: 1, ranks, details }
    }

    /// Says that it is a rank's, as are its instructions unless they name another.
    pub(super) fn on(mut self, rank: Option<usize>) -> Self {
        let waits = self.remedies.iter_mut().flat_map(|remedy| &mut remedy.waits);
        let mentions = waits.flat_map(|wait| [&mut wait.waiter, &mut wait.awaited]).chain(&mut self.instructions);
        mentions.for_each(|mention| mention.rank = mention.rank.or(rank));
        self.ranks.extend(rank);
        self
    }

    /// Adds those of some instructions that it does not name yet.
    pub(super) fn naming(mut self, mentions: impl IntoIterator<Item = Mention>) -> Self {
        for mention in mentions {
            self.instructions.extend((!self.instructions.contains(&mention)).then_some(mention));
        }
        self
    }

    pub(super) fn with(mut self, key: &str, value: Value) -> Self {
        self.details.insert(key.into(), value);
        self
    }

    pub(super) fn remarks(self, remarks: impl IntoIterator<Item = String>) -> Self {
        Self { remarks: remarks.into_iter().collect(), ..self }
    }

    pub(super) fn occurrences(self, occurrences: usize) -> Self {
        Self { occurrences, ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}: {}", self.kind.name(), one_line(&self.message))?;
        self.instructions.iter().take(SHOWN).try_for_each(|instruction| writeln!(f, "  {instruction}"))?;
        if self.instructions.len() > SHOWN {
            writeln!(f, "  and {} more instructions, which the JSON lists", self.instructions.len() - SHOWN)?;
        }
        self.remarks.iter().try_for_each(|remark| writeln!(f, "  {}", one_line(remark)))?;
        if self.occurrences > 1 {
            writeln!(f, "  and {} more of the same cause", self.occurrences - 1)?;
        }
        if !self.ranks.is_empty() {
            writeln!(f, "  on {}", ranks_text(&self.ranks))?;
        }
        Ok(())
    }
}

/// The result of a check.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// The bugs, grouped by cause.
    pub findings: Vec<Finding>,
    /// What is suspicious but reaches no output, and what was not looked for.
    pub notes: Vec<String>,
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for same in self.findings.chunk_by(|one, other| one.kind == other.kind) {
            same.iter().take(SHOWN).try_for_each(|finding| writeln!(f, "{finding}"))?;
            if same.len() > SHOWN {
                writeln!(f, "and {} more of this kind, which the JSON lists\n", same.len() - SHOWN)?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {}", one_line(note)))?;
        match self.findings.len() {
            0 => writeln!(f, "no findings"),
            1 => writeln!(f, "1 finding"),
            count => writeln!(f, "{count} findings"),
        }
    }
}

/// Some ranks, in rising order, as `rank 2` or `ranks 0 to 3, 8`.
pub(super) fn ranks_text(ranks: &[usize]) -> String {
    let stretches = ranks.chunk_by(|one, next| one + 1 == *next).flat_map(|stretch| match stretch {
        [first, _, .., last] => vec![format!("{first} to {last}")],
        few => few.iter().map(ToString::to_string).collect(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, Vec::from_iter(stretches).join(", "))
}

/// What makes instructions count as one cause: their opcode and their source line.
pub(super) type Cause<'p> = (Option<u8>, Option<(&'p str, u32)>);

pub(super) fn cause(program: &Program, site: Site) -> Cause<'_> {
    (program.instruction(site).map(|it| it.opcode()), program.source_line(site).map(|it| (&*it.file, it.line)))
}

/// Sorts items into groups that have the same key. Groups and items keep the order in which they first come.
pub(super) fn grouped<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut positions) = (Vec::<Vec<T>>::new(), std::collections::HashMap::new());
    for item in items {
        let position = *positions.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(item);
    }
    groups
}
