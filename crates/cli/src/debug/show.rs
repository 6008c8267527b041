//! The state of a machine, as text.

use hadal_machine::observe::{Blocker, View};
use hadal_machine::{Engine, Format, Machine, Site, TensorSpec, World};

use super::watcher::Deed;

/// Of more rows or columns than twice this, only the first and the last so many are shown.
const EDGE: usize = 4;

pub fn lines(lines: impl IntoIterator<Item = String>, if_none: &str) -> String {
    let text = String::from_iter(lines.into_iter().map(|line| line + "\n"));
    if text.is_empty() { format!("{if_none}\n") } else { text }
}

/// What goes before anything of a rank's, unless that is the only one.
pub fn rank(world: &World, rank: usize) -> String {
    if world.ranks() > 1 { format!("rank {rank} ") } else { String::new() }
}

pub fn instruction(world: &World, own: usize, site: Site) -> String {
    rank(world, own) + &world.machines()[own].program().describe(site)
}

pub fn deed(world: &World, Deed { step, rank, site, maker }: Deed) -> String {
    format!("step {step}, {maker}{}", instruction(world, rank, site))
}

/// How far a rank is, in one line.
pub fn standing(machine: &Machine) -> String {
    let (program, rank) = (machine.program(), machine.rank());
    let views = || (0..program.cores()).map(|core| machine.view(core));
    let mut pending = views()
        .flat_map(|view| (0..program.queues(view.core()).len()).flat_map(move |it| Vec::from_iter(view.pending(it))));
    let is_running = views().any(|view| Engine::ALL.iter().any(|&engine| view.position(engine).is_some()));
    match pending.find(|&site| program.collectives().any(|collective| collective == site)) {
        Some(site) => format!("rank {rank} has started {}", program.describe(site)),
        None if is_running => format!("rank {rank} is in no collective"),
        None => format!("rank {rank} has finished"),
    }
}

pub fn engine(view: &View, engine: Engine) -> String {
    let (program, core) = (view.program(), view.core());
    let Some(site) = view.position(engine) else { return format!("core {core} {engine} has finished") };
    let state = match view.blocker(engine) {
        _ if view.is_halted(engine) => "halted".into(),
        Some(Blocker::Wait(wait)) => format!("waits for {}", view.explain(wait)),
        Some(Blocker::Credit(queue)) => format!("waits for credit on {}", program.queues(core)[queue]),
        _ => "ready".into(),
    };
    format!("{}\n    {state}", program.describe(site))
}

pub fn listing(view: &View, around: Site) -> String {
    let (program, present) = (view.program(), view.position(around.engine));
    let indices =
        around.index.saturating_sub(4)..(around.index + 6).min(program.instruction_count(around.core, around.engine));
    let line = |site| format!("{} {}", if Some(site) == present { '>' } else { ' ' }, program.describe(site));
    lines(indices.map(|index| line(Site { index, ..around })), "the stream is empty")
}

pub fn registers(view: &View, engines: impl Iterator<Item = Engine>) -> String {
    let of = |engine| {
        view.registers(engine)
            .iter()
            .zip(0..)
            .filter(|(value, _)| **value != 0)
            .map(move |(value, number)| format!("{engine} r{number} = {value} ({value:#x})"))
    };
    lines(engines.flat_map(of), "all are 0")
}

pub fn semaphores(view: &View) -> String {
    let counts = view
        .semaphores()
        .iter()
        .zip(0..)
        .filter(|(value, _)| **value != 0)
        .map(|(value, it)| format!("s{it} = {value}"));
    let events = view.events().iter().zip(0..).filter(|(is_set, _)| **is_set).map(|(_, it)| format!("e{it} is set"));
    lines(counts.chain(events), "all are 0")
}

pub fn queues(view: &View) -> String {
    let program = view.program();
    let of = |(queue, name)| view.pending(queue).map(move |site| format!("{name}: {}", program.describe(site)));
    lines(program.queues(view.core()).iter().enumerate().flat_map(of), "no transfer is in flight")
}

/// The array up to its last loaded row and column, as fp32. Cells that no load has filled are NaN.
pub fn weights(view: &View) -> Option<(TensorSpec, Vec<u8>)> {
    let cells = |rows, columns| (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)));
    let loaded = cells(128, 128).filter(|&(row, column)| view.weight(row, column).is_some());
    let (row, column) = loaded.reduce(|most, cell| (most.0.max(cell.0), most.1.max(cell.1)))?;
    let values =
        cells(row + 1, column + 1).flat_map(|(row, column)| view.weight(row, column).unwrap_or(f32::NAN).to_le_bytes());
    Some((TensorSpec::new("weights", Format::F32, [row + 1, column + 1]), values.collect()))
}

/// The positions to show of so many, with `None` where some are left out.
fn shown(count: usize) -> Vec<Option<usize>> {
    match count > 2 * EDGE {
        true => (0..EDGE).map(Some).chain([None]).chain((count - EDGE..count).map(Some)).collect(),
        false => (0..count).map(Some).collect(),
    }
}

/// Each row runs along the last axis.
pub fn array(spec: &TensorSpec, bytes: &[u8]) -> String {
    let (format, columns) = (spec.format, spec.shape.last().map_or(1, |&last| last.max(1)));
    let value = |position: usize| {
        let code = bytes[position * format.bytes()..][..format.bytes()]
            .iter()
            .rfold(0, |code, &byte| code << 8 | u64::from(byte));
        if format.is_integer() { format.integer(code).to_string() } else { format!("{:?}", format.decode(code)) }
    };
    let cells = |row: usize| {
        Vec::from_iter(shown(columns).into_iter().map(|it| it.map_or("…".into(), |it| value(row * columns + it))))
    };
    let rows = Vec::from_iter(shown(spec.elements() / columns).into_iter().map(|row| row.map(|row| (row, cells(row)))));
    let width = rows.iter().flatten().flat_map(|(_, cells)| cells).map(|cell| cell.chars().count()).max().unwrap_or(0);
    let line = |(row, cells): (usize, Vec<String>)| {
        cells.iter().fold(format!("{row:>5}:"), |line, cell| format!("{line} {cell:>width$}"))
    };
    format!(
        "{} {spec}\n{}",
        spec.name,
        lines(rows.into_iter().map(|row| row.map_or("    …".into(), line)), "it is empty")
    )
}
