//! The runtime's environment variables, and its log.

use std::io::Write;
use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, Instant};

use hadal_machine::Options;

use crate::status::{Failure, Outcome, Status, ensure};

/// The cores of the instance that the library stands for.
pub const CORES: u32 = 64;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

fn parsed<T>(name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Outcome<Option<T>> {
    let refusal = |value: &str| Failure::new(Status::INVALID, format_args!("{name} is `{value}`, but takes {wanted}"));
    variable(name).map(|value| parse(&value).ok_or_else(|| refusal(&value))).transpose()
}

fn number<T: FromStr>(name: &str) -> Outcome<Option<T>> {
    parsed(name, "a whole number", |text| text.parse().ok())
}

fn is_on(name: &str) -> Outcome<bool> {
    let truth = |text: &str| ["0", "1", "false", "true"].iter().position(|it| *it == text).map(|it| it % 2 == 1);
    Ok(parsed(name, "true or false", truth)?.unwrap_or(false))
}

/// `3`, `0-3` or `0,1,2-7`. The cores must follow each other, in rising order.
fn count_cores(list: &str) -> Option<u32> {
    let mut cores: Option<Range<u32>> = None;
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        let before = cores.unwrap_or(first..first);
        cores = Some((first == before.end && first <= last && last < CORES).then(|| before.start..last + 1)?);
    }
    cores.map(|cores| cores.end - cores.start)
}

pub fn visible_cores() -> Outcome<u32> {
    let range = format!("consecutive cores in rising order, from 0 to {}", CORES - 1);
    if let Some(count) = parsed("NEURON_RT_VISIBLE_CORES", &range, count_cores)? {
        return Ok(count);
    }
    let count = number("NEURON_RT_NUM_CORES")?.filter(|&count| count > 0).unwrap_or(CORES);
    ensure!(count <= CORES, INVALID, "there are only {CORES} cores");
    Ok(count)
}

/// The physical cores in each logical one, if the client has chosen.
pub fn logical_core_size() -> Outcome<Option<u32>> {
    parsed("NEURON_LOGICAL_NC_CONFIG", "1 or 2", |text| text.parse().ok().filter(|size| (1..=2).contains(size)))
}

/// The name of the job that this process's ranks belong to. The address is never looked up or reached.
pub fn root() -> Outcome<String> {
    let name = |text: &str| {
        let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
        let host = if ["127.0.0.1", "[::1]"].contains(&host) { "localhost" } else { host };
        Some(format!("{host}:{}", port.parse::<u16>().ok()?))
    };
    let unset = "ranks find each other by NEURON_RT_ROOT_COMM_ID, which is not set; set it to localhost:61239, say";
    parsed("NEURON_RT_ROOT_COMM_ID", "`host:port`", name)?.ok_or_else(|| Failure::new(Status::INVALID, unset))
}

/// `NEURON_RT_EXEC_TIMEOUT`, where 0 means no limit.
#[derive(Clone, Copy)]
pub struct Timeout(Option<Duration>);

impl Timeout {
    /// The runtime's default. Emulation is far slower than the chip, so here it limits only a wait for other ranks.
    const DEFAULT: Duration = Duration::from_secs(600);

    pub fn read() -> Outcome<Self> {
        Ok(Self(number("NEURON_RT_EXEC_TIMEOUT")?.map(Duration::from_secs)))
    }

    pub fn is_over(self, started: Instant) -> bool {
        self.0.is_some_and(|limit| !limit.is_zero() && started.elapsed() >= limit)
    }

    pub fn has_waited_out(self, waited: Duration) -> bool {
        self.0.is_none() && waited >= Self::DEFAULT
    }
}

/// How a model is loaded and run. The variables are read when it is loaded.
pub struct Settings {
    pub options: Options,
    pub checks: bool,
    pub validates_hash: bool,
    pub timeout: Timeout,
}

impl Settings {
    pub fn read() -> Outcome<Self> {
        let (mut options, seed) = (Options::default(), number("NEURON_RT_STOCHASTIC_ROUNDING_SEED")?);
        options.stochastic_rounding = is_on("NEURON_RT_STOCHASTIC_ROUNDING_EN")?.then_some(seed.unwrap_or(0));
        options.threads = parsed("HADAL_THREADS", "a number above 0", |text| text.parse().ok())?;
        Ok(Self {
            options,
            checks: is_on("HADAL_CHECK")?,
            validates_hash: is_on("NEURON_RT_VALIDATE_HASH")?,
            timeout: Timeout::read()?,
        })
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
    let allowed = match variable("NEURON_RT_LOG_LEVEL_NRT").or_else(|| variable("NEURON_RT_LOG_LEVEL")).as_deref() {
        Some("quiet" | "off" | "none") => return,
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
