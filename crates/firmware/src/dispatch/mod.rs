//! Finds where a firmware dispatches on the opcode, and which opcodes it accepts.
//!
//! Bundles hide branches, so control flow often does not reach a dispatch. It is found by its bytes instead.

mod chain;
mod indexed;
mod table;

use std::collections::BTreeSet;

use memchr::memmem;
use serde::Serialize;

pub(crate) use self::table::Table;
use crate::layout::DATA_BASE;
use crate::xtensa::{Code, Effect, Instruction, Op, Operand};

const LOG_LINES: [&str; 2] = ["S: Dispatch opcode=", "P%i: Dispatch opcode="];
const MOST_LOG_LINES: usize = 16;
/// Opcodes have nine bits at most.
const OPCODES: i32 = 0x200;
/// Bounds the work on an image that is nothing but near misses.
const MOST_CANDIDATES: usize = 8192;
/// How many instructions may lie between two steps of a sequence.
const MOST_BETWEEN: usize = 24;
/// Without an anchor, a shorter dispatch is too like any other `switch`; a longer one beats a table of unknown index.
const FEWEST_UNANCHORED: usize = 4;
const CONVINCING: usize = 8;

/// The two images of one build.
#[derive(Clone, Copy)]
pub(crate) struct Images<'a> {
    pub code: Code<'a>,
    pub data: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Style {
    CompareChain,
    BiasedTable,
    BaseSubtraction,
    /// A jump table whose index is not understood.
    Table,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Site {
    pub address: u32,
    pub style: Style,
    pub opcodes: BTreeSet<u32>,
    /// Arms whose constant a bundle hides.
    pub hidden_arms: usize,
    pub table: Option<Table>,
}

impl Site {
    fn width(&self) -> usize {
        self.opcodes.len().max(self.table.as_ref().map_or(0, |table| table.slots.len()))
    }

    /// After a log call that is more likely an `if` than a dispatch.
    fn is_one_comparison(&self) -> bool {
        self.style == Style::CompareChain && self.opcodes.len() == 1
    }

    /// Whether it could be the same dispatch as `other`, compiled for another fetch mode.
    fn is_twin_of(&self, other: &Self) -> bool {
        let shape = |table: &Table| (table.bias, table.entries.len());
        match (&self.table, &other.table) {
            (Some(own), Some(theirs)) => self.style == other.style && shape(own) == shape(theirs),
            _ => self.style == other.style && self.opcodes == other.opcodes,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Dispatch {
    pub style: Style,
    /// Whether its sites follow the dispatch's log call. If not, they are the widest that the image has.
    pub anchored: bool,
    /// Those that any site accepts; `None` where the style does not tell.
    pub opcodes: Option<BTreeSet<u32>>,
    /// The live slots of the table, where there is one.
    pub slots: Option<Vec<usize>>,
    pub sites: Vec<Site>,
}

impl Dispatch {
    pub fn find(images: Images) -> Option<Self> {
        let mut sites = anchored_sites(images);
        let mut anchored = true;
        if sites.iter().all(Site::is_one_comparison) {
            let mut shaped = indexed::scan(images);
            shaped.extend(chain::scan(images.code));
            shaped.retain(|site| site.width() >= FEWEST_UNANCHORED);
            if !shaped.is_empty() {
                (sites, anchored) = (shaped, false);
            }
        }
        sites.sort_by_key(|site| site.address);
        sites.dedup_by_key(|site| site.address);
        let rank =
            |site: &&Site| (site.style != Style::Table && (anchored || site.width() >= CONVINCING), site.width());
        let main = sites.iter().rev().max_by_key(rank)?.clone();
        sites.retain(|site| site.is_twin_of(&main) || anchored && !site.is_one_comparison());
        let opcodes: BTreeSet<_> = sites.iter().flat_map(|site| &site.opcodes).copied().collect();
        let opcodes = (!opcodes.is_empty()).then_some(opcodes);
        Some(Self { style: main.style, anchored, opcodes, slots: main.table.map(|table| table.slots), sites })
    }

    /// The arms whose constant no site shows.
    pub fn hidden_arms(&self) -> usize {
        let telling = self.sites.iter().filter(|site| site.style == self.style);
        telling.map(|site| site.hidden_arms).min().unwrap_or(0)
    }
}

/// The offsets of the line that is logged before each dispatch.
pub(crate) fn log_lines(data: &[u8]) -> impl Iterator<Item = usize> {
    LOG_LINES.iter().flat_map(|line| memmem::find_iter(data, line).take(MOST_LOG_LINES))
}

fn anchored_sites(images: Images) -> Vec<Site> {
    let calls = log_lines(images.data).flat_map(|offset| log_calls(images.code, DATA_BASE.wrapping_add(offset as u32)));
    let mut sites = Vec::new();
    for start in calls.take(MOST_CANDIDATES) {
        if let Some(site) = indexed::read(images, start) {
            sites.push(site);
        } else if let Some((site, end)) = chain::read(images.code, start) {
            sites.push(site);
            // A few opcodes may be compared before the rest go through a table.
            sites.extend(indexed::read(images, end).filter(|site| site.style == Style::BiasedTable));
        }
    }
    sites
}

/// The address after each call that is passed `address`.
fn log_calls(code: Code, address: u32) -> Vec<u32> {
    let low_half = (address as u16).to_le_bytes();
    let after_call = |offset: usize| {
        let load = code.decode(code.address(offset.checked_sub(1)?)).filter(|load| load.op == Op::Const16)?;
        // The high half is another `const16` shortly before, unless that is in a bundle.
        let mut earlier = (3..48).filter_map(|back| code.decode(load.address.wrapping_sub(back)));
        let high_half = [load.operands()[0], Operand::Number((address >> 16) as i32)];
        let is_whole = earlier.any(|high| high.op == Op::Const16 && high.operands()[..2] == high_half);
        let mut following = straight(code, load.next()).take(if is_whole { MOST_BETWEEN } else { 1 });
        following.find(|call| call.effect() == Effect::Call).map(Instruction::next)
    };
    memmem::find_iter(code.bytes, &low_half).take(MOST_CANDIDATES * 16).filter_map(after_call).collect()
}

/// The instructions from `address` on, through each `j` and past each branch.
fn straight(code: Code, address: u32) -> impl Iterator<Item = Instruction> {
    std::iter::successors(code.decode(address), move |last| match last.effect() {
        Effect::Stop => None,
        Effect::Jump => code.decode(last.target()?),
        _ => code.decode(last.next()),
    })
}

/// The tables of code addresses in the data, in order: those of the dispatch, and any other run of addresses.
pub(crate) fn tables(images: Images, dispatch: Option<&Dispatch>) -> Vec<Table> {
    let sites = dispatch.iter().flat_map(|dispatch| &dispatch.sites);
    let mut tables: Vec<_> = sites.filter_map(|site| site.table.clone()).collect();
    tables.extend(table::runs(images, &tables));
    tables.sort_by_key(|table| table.offset);
    tables.dedup_by_key(|table| table.offset);
    tables
}

/// Addresses that are known to be code although control flow may not reach them.
pub(crate) fn roots(images: Images, dispatch: Option<&Dispatch>, tables: &[Table]) -> Vec<u32> {
    let switches = indexed::scan(images);
    let sites = dispatch.iter().flat_map(|dispatch| &dispatch.sites).chain(&switches);
    let known = sites.flat_map(|site| site.table.iter().flat_map(|table| &table.entries).chain([&site.address]));
    // A run that no code is known to index may be mere numbers, unless it leads to functions.
    let is_function = |address: &&u32| images.code.decode(**address).is_some_and(|first| first.op == Op::Entry);
    known.chain(tables.iter().flat_map(|table| &table.entries).filter(is_function)).copied().collect()
}
