//! How a command ends when it does not succeed.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

/// An exit status and what to tell the user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    /// Empty when the command has already said all there is to say.
    pub message: String,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    /// Wrong usage, or a file that cannot be read or written.
    pub fn input(message: impl Display) -> Self {
        Self { status: 2, message: message.to_string() }
    }

    /// Prints the message, which leaves only the status.
    pub fn told(self) -> Self {
        if !self.message.is_empty() {
            eprintln!("error: {}", crate::terminal::plain(&self.message));
        }
        self.silent()
    }

    pub fn silent(self) -> Self {
        Self { message: String::new(), ..self }
    }

    pub fn verdict(&self) -> Verdict {
        match self.status {
            1 => Verdict::Fault,
            3 => Verdict::Gap,
            _ => Verdict::Refused,
        }
    }
}

/// How the work on one program ended, gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Fault,
    Mismatch,
    /// A file or a flag cannot be used.
    Refused,
    Gap,
    Ok,
}

impl Verdict {
    pub fn outcome(self, message: String) -> Outcome {
        let status = match self {
            Self::Ok => return Ok(()),
            Self::Fault | Self::Mismatch => 1,
            Self::Refused => 2,
            Self::Gap => 3,
        };
        Err(Failure { status, message })
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl From<hadal_machine::Error> for Failure {
    fn from(error: hadal_machine::Error) -> Self {
        Self { status: error.kind().exit_status(), message: error.to_string() }
    }
}

impl From<hadal_analysis::Error> for Failure {
    fn from(error: hadal_analysis::Error) -> Self {
        Self { status: error.exit_status(), message: error.to_string() }
    }
}

impl From<hadal_tensors::Error> for Failure {
    fn from(error: hadal_tensors::Error) -> Self {
        Self::input(error)
    }
}

impl From<hadal_files::Error> for Failure {
    fn from(error: hadal_files::Error) -> Self {
        Self::input(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // The reader of a pipe, such as `head`, has seen enough.
            io::ErrorKind::BrokenPipe => Self { status: 0, message: String::new() },
            _ => Self::input(error),
        }
    }
}
