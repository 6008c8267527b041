//! What `hadal run` sees of a run besides its outputs: notices, and the matches of the profiler's CAM.

use std::fmt;

use hadal_analysis::cam::{self, Cam, Entry};
use hadal_machine::observe::{Observer, Step, View};
use hadal_machine::{Engine, Machine, Program, Site};
use serde::Serialize;

use super::dump::Dumps;
use crate::failure::{Failure, Outcome};

/// `KEY` or `KEY/MASK`, in hexadecimal.
pub fn cam_entry(text: &str) -> Result<Entry, &'static str> {
    let (key, mask) = text.split_once('/').unwrap_or((text, "ff"));
    let word = |digits: &str| u32::from_str_radix(digits.to_ascii_lowercase().trim_start_matches("0x"), 16).ok();
    word(key)
        .zip(word(mask))
        .map(|(key, mask)| Entry { key, mask, enabled: true })
        .ok_or("write KEY[/MASK] in hexadecimal")
}

pub struct Watch {
    pub dumps: Dumps,
    cam: Option<Cam>,
}

impl Watch {
    pub fn new(program: &Program, dumps: Dumps, cam: bool, entries: &[Entry]) -> Outcome<Self> {
        let cam = match entries.len() {
            0 => cam.then(|| Cam::new(program)),
            cam::ENTRIES.. => return Err(Failure::input("a CAM has 63 entries before its catch-all")),
            _ => Some(Cam::with_entries(program, |_| [entries, &[Entry::CATCH_ALL]].concat())),
        };
        Ok(Self { dumps, cam })
    }

    /// Watching slows a run, so it is left out unless something needs it.
    pub fn is_needed(&self) -> bool {
        self.cam.is_some() || self.dumps.are_due_early()
    }

    pub fn matches(&self, program: &Program) -> Vec<Match> {
        let mut matches = Vec::new();
        for (core, engine) in (0..program.cores()).flat_map(|core| Engine::ALL.map(|engine| (core, engine))) {
            let counts = self.cam.iter().flat_map(|cam| cam.counts(core, engine)).enumerate();
            let counted =
                counts.map(|(slot, &(entry, count))| Match { core, engine: engine.name(), slot, entry, count });
            matches.extend(counted.filter(|it| it.count > 0));
        }
        matches
    }
}

impl Observer for Watch {
    fn breaks_at(&mut self, site: Site, view: &View) -> bool {
        self.cam.as_mut().is_some_and(|cam| cam.breaks_at(site, view))
    }

    fn after(&mut self, step: &Step, view: &View) {
        self.dumps.after(step, view);
    }
}

#[derive(Serialize)]
pub struct Match {
    core: usize,
    engine: &'static str,
    slot: usize,
    #[serde(flatten)]
    entry: Entry,
    count: u64,
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { core, engine, slot, entry: Entry { key, mask, .. }, count } = *self;
        let name = match mask {
            0 => "catch-all",
            0xff => hadal_isa::opcode_name(key as u8).unwrap_or_default(),
            _ => "",
        };
        write!(f, "cam  core {core} {engine:<4} slot {slot:>2}  {key:#04x}/{mask:#04x} {count:>10}  {name}")
    }
}

/// What the cores have reported, a line each.
pub fn notices(machine: &Machine, program: &Program) -> Vec<String> {
    let mut lines = Vec::new();
    for view in (0..program.cores()).map(|core| machine.view(core)) {
        lines.extend(view.notices().iter().map(|notice| {
            let times = if notice.count > 1 { format!(", {} times", notice.count) } else { String::new() };
            format!("{}{times}, at {}", notice.kind, program.describe(notice.site))
        }));
        lines.extend(Some(view.dropped_notices()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    }
    lines
}
