use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::language::cursor::escaped;

/// Why a program cannot be read or assembled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A NEFF or a folder is at fault.
    #[error(transparent)]
    Neff(#[from] hadal_neff::Error),
    /// A file as a whole is at fault.
    #[error("{}: {cause}", escaped(&path.to_string_lossy()))]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A line of assembly is at fault.
    #[error(transparent)]
    Syntax(Box<Diagnostic>),
    /// The program has something that one assembly file cannot hold.
    #[error("an assembly file cannot hold {0}; write an editable folder instead")]
    Inexpressible(String),
    /// The caller said not to go on.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn file(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::File { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }
}

/// A mistake in a line of assembly.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The file.
    pub path: PathBuf,
    /// The line, counted from 1.
    pub line: usize,
    /// The character in it, counted from 1.
    pub column: usize,
    /// The line's text.
    pub text: String,
    /// What is wrong.
    pub message: String,
    /// What would be right.
    pub hint: Option<String>,
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CONTEXT: usize = 120;
        let Self { path, line, column, text, message, hint } = self;
        let skipped = (column - 1).saturating_sub(CONTEXT);
        let visible = |character: char| if character.is_control() { ' ' } else { character };
        let excerpt: String = text.chars().skip(skipped).take(2 * CONTEXT).map(visible).collect();
        let margin = line.to_string().len();
        writeln!(f, "{}:{line}:{column}: {}", escaped(&path.to_string_lossy()), escaped(message))?;
        write!(f, " {line} | {excerpt}\n {:margin$} | {:>indent$}", "", "^", indent = column - skipped)?;
        hint.iter().try_for_each(|hint| write!(f, "\nhint: {}", escaped(hint)))
    }
}

/// A mistake at a byte offset of the text being read.
#[derive(Debug)]
pub(crate) struct Problem {
    pub at: usize,
    pub message: String,
    pub hint: Option<String>,
}

pub(crate) type Parsed<T = ()> = Result<T, Problem>;

impl Problem {
    pub fn new(at: usize, message: impl Display) -> Self {
        Self { at, message: message.to_string(), hint: None }
    }

    /// For `map_err`: places what the builder or a library refuses.
    pub fn at<E: Display>(at: usize) -> impl Fn(E) -> Self {
        move |cause| Self::new(at, cause)
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: self.hint.or_else(|| Some(hint.to_string())), ..self }
    }

    pub fn shifted(self, by: usize) -> Self {
        Self { at: self.at + by, ..self }
    }

    pub fn locate(self, path: &Path, text: &str) -> Error {
        let (before, after) = text.split_at(text.floor_char_boundary(self.at));
        let start = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let end = after.split(['\n', '\r']).next().unwrap_or_default();
        Error::Syntax(Box::new(Diagnostic {
            path: path.to_owned(),
            line: before.matches(['\n', '\r']).count() - before.matches("\r\n").count() + 1,
            column: start.chars().count() + 1,
            text: format!("{start}{end}"),
            message: self.message,
            hint: self.hint,
        }))
    }
}

/// Returns a [`Problem`] at an offset unless a condition holds.
macro_rules! require {
    ($condition:expr, $at:expr, $($format:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Problem::new($at, format_args!($($format)*)));
        }
    };
}

pub(crate) use require;
