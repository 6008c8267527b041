//! Gives each tile an address, for as long as it lives. When SBUF is full, tiles wait in HBM; when PSUM is, in SBUF.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use hadal_isa::Space;

use super::banks::Banks;
use super::liveness::{Life, lives};
use super::space::{Addresses, Fit};
use super::stack;
use crate::error::{Error, Result};
use crate::kernel::{Call, Kernel, Settings, Tile, Tiles, insert};
use crate::record::{DgeMode, Home, LineId, Op, StorageId, Type, View, Wish};

/// What a transposing transfer needs of its destination.
const ALIGNMENT: u32 = 32;
/// The most groups of live tiles that a message lists.
const LISTED: usize = 8;

/// The tiles that one core had to move out of one memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spills {
    /// The line at which the memory was first full.
    pub line: LineId,
    /// How often a tile had to leave.
    pub count: usize,
    /// What happened, with the tiles that were live at that line.
    pub message: String,
}

pub(crate) fn run(kernel: &mut Kernel) -> Result<Vec<Spills>> {
    let Kernel { settings, tiles, cores } = kernel;
    let mut spills = Vec::new();
    for core in cores {
        // What leaves PSUM needs room in SBUF.
        for space in [Space::Psum, Space::Sbuf] {
            if space == Space::Sbuf {
                stack::run(&mut core.calls, tiles, settings.capacity(space).into());
            }
            let (lives, bank) = (lives(&mut core.calls, tiles, space), settings.generation.geometry().psum_bank);
            let attempt =
                |fit, alignment| Allocator::new(settings, tiles, space, &lives, fit, alignment).plan(&core.calls);
            // The roomiest way comes first. Tiles that share a bank of PSUM also share the clearing of its marks.
            let mut plan = attempt(Fit::Next, if space == Space::Psum { bank } else { ALIGNMENT });
            let spilled = |plan: &Result<Plan>| {
                plan.as_ref().map_or(usize::MAX, |plan| plan.spills.as_ref().map_or(0, |it| it.count))
            };
            for alignment in [bank, ALIGNMENT].into_iter().skip(usize::from(space == Space::Sbuf)) {
                if spilled(&plan) > 0 {
                    plan = std::cmp::min_by_key(plan, attempt(Fit::First, alignment), spilled);
                }
            }
            let plan = plan?;
            if let Some(spilled) = plan.spills.as_ref().filter(|_| !settings.spills) {
                return Err(Error::kernel(spilled.line, &spilled.message));
            }
            spills.extend(plan.spills.clone());
            plan.apply(&mut core.calls, tiles, space);
        }
    }
    Ok(spills)
}

/// A stay of a tile at one address.
struct Stay {
    tile: StorageId,
    address: u32,
    /// The position before which it arrives.
    from: usize,
    /// If it is spilled, the position after which it leaves.
    until: Option<usize>,
}

#[derive(Default)]
struct Plan {
    /// In the order of their arrivals.
    stays: Vec<Stay>,
    spills: Option<Spills>,
}

struct Allocator<'k> {
    settings: &'k Settings,
    tiles: &'k Tiles,
    space: Space,
    lives: &'k BTreeMap<StorageId, Life>,
    addresses: Addresses,
    banks: Option<Banks>,
    /// For each tile in the memory: its stay, and the index of its current or its last span.
    resident: HashMap<StorageId, (usize, usize)>,
    plan: Plan,
}

impl<'k> Allocator<'k> {
    fn new(
        settings: &'k Settings,
        tiles: &'k Tiles,
        space: Space,
        lives: &'k BTreeMap<StorageId, Life>,
        fit: Fit,
        alignment: u32,
    ) -> Self {
        let explicit = lives.iter().filter_map(|(&id, life)| {
            let (tile, (start, end)) = (&tiles[id], life.whole());
            let (_, byte) = tile.explicit()?;
            // It may be reading what an earlier tile left at its address.
            Some(((if tile.is_exposed { 0 } else { start }, end), byte..byte + tile.bytes() as u32))
        });
        let bank = if space == Space::Psum { settings.generation.geometry().psum_bank } else { ALIGNMENT };
        let (addresses, banks) = (
            Addresses::new(fit, alignment, bank, explicit.collect()),
            (space == Space::Psum && fit == Fit::Next).then(Banks::default),
        );
        Self { settings, tiles, space, lives, addresses, banks, resident: HashMap::new(), plan: Plan::default() }
    }

    fn plan(mut self, calls: &[Call]) -> Result<Plan> {
        let automatic = || self.lives.iter().filter(|(id, _)| self.tiles[**id].explicit().is_none());
        let mut needs: Vec<_> = automatic()
            .flat_map(|(&id, life)| life.spans.iter().enumerate().map(move |(index, span)| (span.0, id, index)))
            .collect();
        let mut ends: Vec<_> = automatic().map(|(&id, life)| (life.whole().1, id)).collect();
        needs.sort_unstable();
        ends.sort_unstable();
        let mut ends = ends.into_iter().peekable();
        for needed in needs.chunk_by(|one, next| one.0 == next.0) {
            let position = needed[0].0;
            while let Some((_, id)) = ends.next_if(|&(end, _)| end < position) {
                self.leave(id);
            }
            // None of these may be evicted for another.
            for &(_, id, span) in needed {
                self.resident.entry(id).and_modify(|(_, current)| *current = span);
            }
            for &(_, id, span) in needed {
                if !self.resident.contains_key(&id) {
                    self.place(id, span, position, calls[position].line)?;
                }
            }
        }
        Ok(self.plan)
    }

    fn leave(&mut self, id: StorageId) -> Option<(usize, usize)> {
        self.resident.remove(&id).inspect(|&(stay, _)| self.addresses.release(self.plan.stays[stay].address))
    }

    /// When a resident tile is needed again; `None` if it is needed now, or is a sum that a matmul will add to.
    fn next_use(&self, id: StorageId, position: usize) -> Option<usize> {
        let (life, (_, span)) = (&self.lives[&id], self.resident[&id]);
        let can_leave = life.spans[span].1 < position && life.last_matmul.is_none_or(|matmul| matmul < position);
        life.spans.get(span + 1).filter(|_| can_leave).map(|next| next.0)
    }

    fn place(&mut self, id: StorageId, span: usize, position: usize, line: LineId) -> Result {
        let (tile, rest) = (&self.tiles[id], (position, self.lives[&id].whole().1));
        let (bytes, limit) =
            (tile.bytes().next_multiple_of(4).min(u32::MAX as u64 / 2) as u32, self.settings.capacity(self.space));
        // A kernel that places its own tiles may leave no room for ours, which then borrow the descriptors' scratch.
        let borrowed = || {
            self.addresses
                .find(bytes, rest, self.settings.unused_sbuf())
                .filter(|_| tile.is_temporary && self.space == Space::Sbuf)
        };
        let (made_at, bank) = (tile.storage.line, self.settings.generation.geometry().psum_bank);
        let banks_at = |start: u32| (start / bank) as usize..(start + bytes).div_ceil(bank) as usize;
        let found = match &self.banks {
            Some(banks) => self
                .addresses
                .free_banks(bytes, rest, limit)
                .min_by_key(|&start| banks_at(start).map(|it| banks.reluctance(it, made_at, position)).max()),
            None => self.addresses.find(bytes, rest, limit),
        };
        let address = match found {
            Some(address) => address,
            None => match self.addresses.find_by_eviction(bytes, rest, limit, |id| self.next_use(id, position)) {
                Some((address, evicted)) => {
                    self.evict(&evicted, id, line);
                    address
                }
                None => borrowed().ok_or_else(|| Error::kernel(line, self.no_room(id)))?,
            },
        };
        self.addresses.take(address, bytes, id);
        self.banks.iter_mut().for_each(|banks| banks.give(banks_at(address), made_at, rest.1));
        self.resident.insert(id, (self.plan.stays.len(), span));
        self.plan.stays.push(Stay { tile: id, address, from: position, until: None });
        Ok(())
    }

    fn evict(&mut self, evicted: &[StorageId], wanted: StorageId, line: LineId) {
        let refuge = if self.space == Space::Psum { "SBUF" } else { "HBM" };
        let message = || {
            format!(
                "{}, so tiles are spilled to {refuge}. Use smaller tiles, or fewer at once.{}",
                self.full(wanted),
                self.live()
            )
        };
        let spills = self.plan.spills.clone().unwrap_or_else(|| Spills { line, count: 0, message: message() });
        self.plan.spills = Some(Spills { count: spills.count + evicted.len(), ..spills });
        for &id in evicted {
            if let Some((stay, span)) = self.leave(id) {
                self.plan.stays[stay].until = Some(self.lives[&id].spans[span].1);
            }
        }
    }

    fn full(&self, wanted: StorageId) -> String {
        let (tile, space) = (&self.tiles[wanted], self.space);
        let (name, bytes, capacity) = (&tile.storage.name, tile.bytes(), self.settings.capacity(space));
        format!("{space} has no room for `{name}`, which needs {bytes} of each partition's {capacity} bytes")
    }

    fn no_room(&self, wanted: StorageId) -> String {
        let why = match self.space {
            Space::Sbuf => "are needed here, or throughout a loop on the chip, or have explicit addresses",
            Space::Psum => "are needed here, or still have matmuls to come, or have explicit addresses",
        };
        format!(
            "{}; the tiles in its way {why}. Use smaller tiles, or fewer at once.{}",
            self.full(wanted),
            self.live()
        )
    }

    /// The resident tiles by name and line, those that take most room first.
    fn live(&self) -> String {
        let mut groups = BTreeMap::<_, (u64, usize)>::new();
        for tile in self.addresses.tiles().map(|id| &self.tiles[id]) {
            let (bytes, count) = groups.entry((&tile.storage.name, tile.storage.line)).or_default();
            (*bytes, *count) = (*bytes + tile.bytes(), *count + 1);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|&(_, (bytes, _))| std::cmp::Reverse(bytes));
        let mut text = String::from(if groups.is_empty() { "" } else { " These tiles are live:" });
        for ((name, line), (bytes, count)) in groups.iter().take(LISTED) {
            let _ = write!(text, "\n  {bytes:>7} bytes: {count} × `{name}`, made at {}", self.settings.place(*line));
        }
        if groups.len() > LISTED {
            let _ = write!(text, "\n  and tiles from {} more lines", groups.len() - LISTED);
        }
        text
    }
}

impl Plan {
    /// A tile that comes back from a spill does so as a new one, so that each has one address.
    fn apply(self, calls: &mut Vec<Call>, tiles: &mut Tiles, space: Space) {
        if self.spills.is_none() {
            return self.stays.iter().for_each(|stay| tiles[stay.tile].address = Some(stay.address));
        }
        let (mut current, mut refuges) = (HashMap::new(), HashMap::<StorageId, View>::new());
        let (mut stores, mut loads) = (Vec::new(), Vec::new());
        let (mut stays, mut leaving) = (self.stays.iter().peekable(), BTreeMap::<usize, Vec<StorageId>>::new());
        // The tiles whose refuge holds what they hold.
        let mut clean = std::collections::HashSet::new();
        for (position, call) in calls.iter_mut().enumerate() {
            while let Some(stay) = stays.next_if(|stay| stay.from == position) {
                let mut id = stay.tile;
                if let Some(refuge) = refuges.get(&stay.tile) {
                    id = tiles.push(tiles[stay.tile].clone());
                    loads.push((position, call.with(moved(space, tiles.words(id), refuge.clone(), Wish::Sync))));
                }
                tiles[id].address = Some(stay.address);
                current.insert(stay.tile, id);
                stay.until.iter().for_each(|&until| leaving.entry(until).or_default().push(stay.tile));
            }
            call.op.each_view(|view, role| {
                if role.writes() {
                    clean.remove(&view.storage);
                }
                view.storage = current.get(&view.storage).copied().unwrap_or(view.storage);
            });
            for id in leaving.remove(&position).into_iter().flatten().filter(|&id| clean.insert(id)) {
                let refuge = refuges.entry(id).or_insert_with(|| refuge(tiles, id)).clone();
                stores.push((position + 1, call.with(moved(space, refuge, tiles.words(current[&id]), Wish::Gpsimd))));
            }
        }
        stores.append(&mut loads);
        insert(calls, stores);
    }
}

/// Where a tile waits while it is spilled.
fn refuge(tiles: &mut Tiles, id: StorageId) -> View {
    let Tile { storage, .. } = tiles[id].clone();
    let home = if tiles[id].space() == Some(Space::Psum) { Home::Sbuf(None) } else { Home::Private };
    let shape = tiles.words(id).dims.iter().map(|&(_, count)| count).collect();
    let view = tiles.temporary(&format!("{}.spill", storage.name), storage.line, home, Type::Uint32, shape);
    tiles[view.storage].storage.born = storage.born;
    view
}

fn moved(space: Space, dst: View, src: View, issuer: Wish) -> Op {
    match space {
        Space::Psum => Op::TensorCopy { dst, src, engine: Wish::Vector },
        Space::Sbuf => Op::DmaCopy { dst, src, skip: false, dge_mode: DgeMode::None, engine: issuer },
    }
}
