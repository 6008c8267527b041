//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::io;

/// An exit status and what to tell the user.
#[derive(Debug)]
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
