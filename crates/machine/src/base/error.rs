//! Why a run stops, whose fault that is, and where.

use std::fmt;

use hadal_files::one_line;
use hadal_isa::Engine;
use serde::{Deserialize, Serialize};

/// One instruction of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The physical core.
    pub core: usize,
    /// The engine whose stream holds it.
    #[serde(with = "EngineName")]
    pub engine: Engine,
    /// Its position in that stream, from 0.
    pub index: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Engine")]
enum EngineName {
    Pe,
    Act,
    Pool,
    Dve,
    Sp,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "core {} {} #{}", self.core, self.engine, self.index)
    }
}

/// The classes of error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An opcode that is not on its engine's roster.
    BadOpcode,
    /// A known opcode with operands that the chip does not allow.
    IllegalInstruction,
    /// An integer division by zero on a sequencer.
    IntDivZero,
    /// An address or an index outside its memory or its bound.
    OutOfBounds,
    /// Engines or ranks wait for something that can no longer happen.
    Deadlock,
    /// Ranks, or the two cores of one, have started collectives that do not fit together.
    Mismatch,
    /// A rank has finished without doing its part in a collective.
    Absent,
    /// A loop has used up the run's instruction budget.
    Budget,
    /// The program uses something that Hadal does not model.
    Gap,
    /// The program's file, or an input, cannot be used.
    Input,
    /// The process or the thread of another rank has gone.
    PeerLost,
    /// It has not answered in time.
    PeerTimeout,
}

impl ErrorKind {
    /// The command line's exit status: 1 if the program is at fault, 2 for bad input or a lost rank, 3 for a gap in Hadal.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Input | Self::PeerLost | Self::PeerTimeout => 2,
            Self::Gap => 3,
            _ => 1,
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::BadOpcode => "Bad Opcode",
            Self::IllegalInstruction => "Illegal Instruction",
            Self::IntDivZero => "Int Div Zero",
            Self::OutOfBounds => "out of bounds",
            Self::Deadlock => "deadlock",
            Self::Mismatch => "collectives differ",
            Self::Absent => "a rank never arrives",
            Self::Budget => "instruction budget used up",
            Self::Gap => "not modelled",
            Self::Input => "bad input",
            Self::PeerLost => "a rank is lost",
            Self::PeerTimeout => "a rank does not answer",
        })
    }
}

/// A program that cannot be loaded, or a run that cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    cause: Cause,
    /// The instruction, and its description for people.
    place: Option<(Site, String)>,
    rank: Option<usize>,
    parties: Vec<(usize, Site)>,
}

impl Error {
    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// The cause, without the class or the place.
    pub fn message(&self) -> &str {
        &self.cause.0.1
    }

    /// The instruction at fault, if there is one.
    pub fn site(&self) -> Option<Site> {
        self.place.as_ref().map(|(site, _)| *site)
    }

    /// The rank at fault, if the run has several and it is one of them alone.
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }

    /// Of an error between ranks, each instruction that its message names, with its rank.
    pub fn parties(&self) -> &[(usize, Site)] {
        &self.parties
    }

    pub(crate) fn on_rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// The message has several lines, and any text from a file in it has been escaped.
    pub(crate) fn among_ranks(kind: ErrorKind, message: String, parties: Vec<(usize, Site)>) -> Self {
        Self { parties, ..Cause(Box::new((kind, message))).into() }
    }

    /// Engines wait for what cannot happen. `who_waits` has a line or two for each.
    pub(crate) fn deadlock(who_waits: &str) -> Self {
        Cause(Box::new((ErrorKind::Deadlock, format!("no engine can go on{who_waits}")))).into()
    }

    /// An error of the kind [`ErrorKind::Input`].
    pub fn input(message: impl fmt::Display) -> Self {
        Cause(Box::new((ErrorKind::Input, message.to_string()))).into()
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self { cause, place: None, rank: None, parties: Vec::new() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rank = self.rank.map(|rank| format!("rank {rank} ")).unwrap_or_default();
        if !rank.is_empty() && self.place.is_none() && self.parties.is_empty() {
            write!(f, "{}: ", rank.trim_end())?;
        }
        match self.kind() {
            ErrorKind::PeerLost | ErrorKind::PeerTimeout => write!(f, "{}: {}", self.kind(), self.message())?,
            ErrorKind::Input => write!(f, "{}", self.message())?,
            ErrorKind::Gap => write!(f, "not modelled by Hadal: {}", self.message())?,
            kind => write!(f, "the program is at fault: {kind}: {}", self.message())?,
        }
        self.place.iter().try_for_each(|(_, description)| write!(f, "\n  at {rank}{description}"))
    }
}

impl std::error::Error for Error {}

/// An error that does not yet know its instruction. It is boxed to keep the handlers' results small.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cause(Box<(ErrorKind, String)>);

pub(crate) type Result<T, E = Cause> = std::result::Result<T, E>;

impl Cause {
    /// Names in the message come from a file, so their control characters are escaped.
    #[cold]
    pub fn new(kind: ErrorKind, message: fmt::Arguments) -> Self {
        Self(Box::new((kind, one_line(&message.to_string()).to_string())))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    #[cold]
    pub fn at(self, site: Site, description: String) -> Error {
        Error { place: Some((site, description)), ..self.into() }
    }
}

/// A [`Cause`] of the named kind.
macro_rules! cause {
    ($kind:ident, $($message:tt)+) => {
        $crate::base::error::Cause::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an error of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err(cause!($kind, $($message)+).into()),
        }
    };
}

/// A rule of the chip: to break it is the fault Illegal Instruction.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => { ensure!($condition, IllegalInstruction, $($message)+) };
}

/// A limit of the model. The message names what lies beyond it.
macro_rules! modelled {
    ($condition:expr, $($message:tt)+) => { ensure!($condition, Gap, $($message)+) };
}
