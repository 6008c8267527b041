//! The runtime's environment variables, and its log.

use std::collections::BTreeSet;
use std::io::Write;

use hadal_machine::Options;

use crate::status::{Failure, Outcome, Status, ensure};

/// The cores of the instance that the library stands for.
pub const CORES: u32 = 64;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &str, parse: impl Fn(&str) -> Option<T>) -> Outcome<Option<T>> {
    let refusal = |value: &str| Failure::new(Status::INVALID, format_args!("{name} cannot be `{value}`"));
    variable(name).map(|value| parse(&value).ok_or_else(|| refusal(&value))).transpose()
}

fn is_on(name: &str) -> Outcome<bool> {
    let truth = |text: &str| ["0", "1", "false", "true"].iter().position(|it| *it == text).map(|it| it % 2 == 1);
    Ok(parsed(name, truth)?.unwrap_or(false))
}

/// `3`, `0-3` or `0,2,4-7`.
fn count_cores(list: &str) -> Option<u32> {
    let mut cores = BTreeSet::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        cores.extend((first <= last && last < CORES).then_some(first..=last)?);
    }
    Some(cores.len() as u32)
}

pub fn visible_cores() -> Outcome<u32> {
    let listed = parsed("NEURON_RT_VISIBLE_CORES", count_cores)?;
    let count = listed.or(parsed("NEURON_RT_NUM_CORES", |text| text.parse().ok())?.filter(|&count| count > 0));
    ensure!(count.is_none_or(|count| count <= CORES), INVALID, "there are only {CORES} cores");
    Ok(count.unwrap_or(CORES))
}

/// How a model is run. The variables are read when it is loaded.
pub struct Settings {
    pub options: Options,
    pub checks: bool,
}

impl Settings {
    pub fn read() -> Outcome<Self> {
        let (mut options, seed) =
            (Options::default(), parsed("NEURON_RT_STOCHASTIC_ROUNDING_SEED", |it| it.parse().ok())?);
        options.stochastic_rounding = is_on("NEURON_RT_STOCHASTIC_ROUNDING_EN")?.then_some(seed.unwrap_or(0));
        options.threads = parsed("HADAL_THREADS", |text| text.parse().ok())?;
        Ok(Self { options, checks: is_on("HADAL_CHECK")? })
    }
}

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    Warning,
    Info,
}

/// Writes to standard error, if the runtime's log level lets it.
pub fn log(level: Level, function: &str, message: &str) {
    let allowed = match variable("NEURON_RT_LOG_LEVEL").as_deref() {
        Some("off" | "none") => return,
        Some("warn" | "warning") => Level::Warning,
        Some("info" | "debug" | "trace") => Level::Info,
        _ => Level::Error,
    };
    if level as usize <= allowed as usize {
        let plain = |it: char| if it.is_control() && it != '\n' { it.escape_default().to_string() } else { it.into() };
        let (level, message) =
            (["ERROR", "WARNING", "INFO"][level as usize], String::from_iter(message.trim_end().chars().map(plain)));
        let _ = std::io::stderr().write_all(format!("{level} hadal:{function} {message}\n").as_bytes());
    }
}
