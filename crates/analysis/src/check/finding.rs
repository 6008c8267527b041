//! What a check reports.

use std::fmt;
use std::ops::Range;

use hadal_machine::observe::Memory;
use hadal_machine::{ErrorKind, Program, Site};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Mention;

/// The findings of one kind that the text shows.
const SHOWN: usize = 20;

/// The kinds of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Two accesses to the same bytes, one of them a write, that no wait orders.
    Race,
    /// Engines wait for what can no longer happen.
    Deadlock,
    /// An output depends on memory that nothing wrote.
    Uninitialised,
    /// Bytes of an output are never written.
    UnwrittenOutput,
    /// A NaN or an infinity reaches an output.
    Nan,
    /// An index or an address lies outside its memory.
    OutOfBounds,
    /// Any other fault that ends the run.
    Fault,
}

impl Kind {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["race", "deadlock", "uninitialised", "unwritten-output", "nan", "out-of-bounds", "fault"][self as usize]
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One cause of trouble.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What is wrong.
    pub message: String,
    /// The instructions involved, in the order in which the message has them.
    pub instructions: Vec<Mention>,
    /// Further lines: operands, waits, or what would mend it.
    pub remarks: Vec<String>,
    /// How often the same cause was met.
    pub occurrences: usize,
    /// The facts of the message, for programs.
    #[serde(flatten)]
    details: Map<String, Value>,
}

impl Finding {
    pub(super) fn new(kind: Kind, message: String, program: &Program, sites: &[Site]) -> Self {
        let instructions = sites.iter().map(|&site| Mention::new(program, site)).collect();
        Self { kind, message, instructions, remarks: Vec::new(), occurrences: 1, details: Map::new() }
    }

    pub(super) fn of_fault(program: &Program, error: &hadal_machine::Error) -> Self {
        let (kind, message) = match error.kind() {
            ErrorKind::OutOfBounds => (Kind::OutOfBounds, error.message().into()),
            other => (Kind::Fault, format!("{other}: {}", error.message())),
        };
        Self::new(kind, message, program, error.site().as_slice())
    }

    pub(super) fn with(mut self, key: &str, value: Value) -> Self {
        self.details.insert(key.into(), value);
        self
    }

    pub(super) fn remarks(self, remarks: impl IntoIterator<Item = String>) -> Self {
        Self { remarks: remarks.into_iter().collect(), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}: {}", self.kind.name(), self.message)?;
        self.instructions.iter().try_for_each(|instruction| writeln!(f, "  {instruction}"))?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "  {remark}"))?;
        if self.occurrences > 1 {
            writeln!(f, "  and {} more of the same cause", self.occurrences - 1)?;
        }
        Ok(())
    }
}

/// The result of a check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// The bugs, grouped by cause.
    pub findings: Vec<Finding>,
    /// What was not looked for, and why.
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
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        match self.findings.len() {
            0 => writeln!(f, "no findings"),
            1 => writeln!(f, "1 finding"),
            count => writeln!(f, "{count} findings"),
        }
    }
}

/// A stretch of bytes in some partitions.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub memory: Memory,
    pub partitions: u128,
    pub bytes: Range<u64>,
}

impl Stretch {
    fn lanes(&self) -> [u32; 2] {
        [self.partitions.trailing_zeros(), 127 - self.partitions.leading_zeros()]
    }

    pub fn text(&self, program: &Program) -> String {
        let ([low, high], first, last) = (self.lanes(), self.bytes.start, self.bytes.end - 1);
        let lanes = if low == high { format!("partition {low}") } else { format!("partitions {low} to {high}") };
        match self.memory {
            Memory::Hbm(buffer) => format!("bytes {first} to {last} of `{}`", program.buffers()[buffer].name),
            Memory::OnChip { space, .. } => format!("{space} bytes {first:#x} to {last:#x} of {lanes}"),
        }
    }

    pub fn json(&self, program: &Program) -> Value {
        let bytes = [self.bytes.start, self.bytes.end - 1];
        match self.memory {
            Memory::Hbm(buffer) => json!({"memory": "HBM", "tensor": program.buffers()[buffer].name, "bytes": bytes}),
            Memory::OnChip { core, space } => {
                json!({"memory": space.to_string(), "core": core, "partitions": self.lanes(), "bytes": bytes})
            }
        }
    }
}
