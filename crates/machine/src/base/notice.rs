//! What a core tells the host without ending the run.

use std::collections::BTreeMap;
use std::fmt;

use super::error::Site;

/// The different notices that a core keeps: this many notifications, and as many others.
const MOST_KEPT: usize = 1024;

/// One of IEEE 754's exception flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FloatFlag {
    /// The operation has no meaningful result, or has met a signalling NaN.
    Invalid,
    /// A finite number was divided by zero.
    DivideByZero,
    /// The result is too large.
    Overflow,
    /// The result is below the normal range, and was rounded.
    Underflow,
    /// The result was rounded.
    Inexact,
}

/// What a [`Notice`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum NoticeKind {
    /// The sequencer's own arithmetic has raised a flag.
    FloatError(FloatFlag),
    /// An update has taken this semaphore below 0 or above 2³² - 1, and it has wrapped round.
    SemaphoreOverflow(u8),
    /// The engine has halted.
    Halt,
    /// The program has emitted a notification.
    Notification {
        /// The instruction's hint.
        hint: u16,
        /// The 48 bits of a custom notification.
        payload: Option<u64>,
    },
}

impl fmt::Display for NoticeKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::FloatError(flag) => {
                let name = ["invalid operation", "division by zero", "overflow", "underflow", "inexact"][flag as usize];
                write!(f, "FP Error: {name}")
            }
            Self::SemaphoreOverflow(index) => write!(f, "semaphore {index} has wrapped round"),
            Self::Halt => f.write_str("the engine has halted"),
            Self::Notification { hint, payload: None } => write!(f, "notification {hint}"),
            Self::Notification { hint, payload: Some(payload) } => write!(f, "notification {hint} with {payload:#x}"),
        }
    }
}

/// Something that an instruction has reported, once or many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// The instruction.
    pub site: Site,
    /// What it has reported.
    pub kind: NoticeKind,
    /// How often.
    pub count: u64,
}

/// A core's notices, in bounded memory.
#[derive(Default)]
pub(crate) struct Notices {
    /// In the order of their first reports.
    pub kept: Vec<Notice>,
    pub dropped: u64,
    positions: BTreeMap<(Site, NoticeKind), usize>,
    /// How many of those kept are errors, and how many notifications: a flood of these must not hide those.
    totals: [usize; 2],
}

impl Notices {
    pub fn add(&mut self, site: Site, kind: NoticeKind) {
        let total = &mut self.totals[usize::from(matches!(kind, NoticeKind::Notification { .. }))];
        match self.positions.get(&(site, kind)) {
            Some(&position) => self.kept[position].count += 1,
            None if *total == MOST_KEPT => self.dropped += 1,
            None => {
                *total += 1;
                self.positions.insert((site, kind), self.kept.len());
                self.kept.push(Notice { site, kind, count: 1 });
            }
        }
    }
}
