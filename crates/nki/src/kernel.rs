//! The kernel that the passes rewrite: the record's calls, which gradually come to fit the chip.

use std::ops::Range;

use hadal_isa::{Generation, Space};

use crate::error::{Error, Result};
use crate::record::{Home, LineId, Op, Record, Storage, StorageId, Type, View};

/// The bytes of an SBUF partition that the chip keeps for descriptors, and from v3 those that the runtime keeps.
const DESCRIPTOR_SCRATCH: u32 = 16_384;
const RUNTIME_BYTES: u32 = 8;

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub line: LineId,
    /// The position of the recorded call that it comes from.
    pub origin: u32,
    pub op: Op,
    pub flags: PsumFlags,
}

/// What a matmul does to PSUM's written marks before it starts, and whether it ends its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PsumFlags {
    pub first: bool,
    pub onto: bool,
    pub last: bool,
    /// The marks of 2 to this power of banks are changed.
    pub zero_region: u8,
}

impl Call {
    pub fn new(line: LineId, origin: u32, op: Op) -> Self {
        Self { line, origin, op, flags: PsumFlags::default() }
    }

    /// Another call from the same place.
    pub fn with(&self, op: Op) -> Self {
        Self::new(self.line, self.origin, op)
    }
}

/// A storage, and what the passes have decided about it.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub storage: Storage,
    /// On chip, its first byte in each partition, once it has one.
    pub address: Option<u32>,
    /// The compiler made it.
    pub is_temporary: bool,
    /// It is read where nothing has written it.
    pub is_exposed: bool,
}

impl Tile {
    pub fn space(&self) -> Option<Space> {
        match self.storage.home {
            Home::Sbuf(_) => Some(Space::Sbuf),
            Home::Psum(_) => Some(Space::Psum),
            _ => None,
        }
    }

    /// The partition and the byte that the kernel chose for it.
    pub fn explicit(&self) -> Option<(u8, u32)> {
        match self.storage.home {
            Home::Sbuf(address) | Home::Psum(address) => address,
            _ => None,
        }
    }

    /// Its bytes: on chip, those in each partition.
    pub fn bytes(&self) -> u64 {
        let axes = self.storage.shape.iter().skip(usize::from(self.space().is_some()));
        axes.product::<u64>() * self.storage.dtype.bytes()
    }

    pub fn partitions(&self) -> Range<u8> {
        let first = self.explicit().map_or(0, |(partition, _)| partition);
        first..first + self.storage.shape.first().map_or(1, |&count| count as u8)
    }
}

/// The tiles and tensors of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Tiles(pub Vec<Tile>);

impl std::ops::Index<StorageId> for Tiles {
    type Output = Tile;

    fn index(&self, id: StorageId) -> &Tile {
        &self.0[id as usize]
    }
}

impl std::ops::IndexMut<StorageId> for Tiles {
    fn index_mut(&mut self, id: StorageId) -> &mut Tile {
        &mut self.0[id as usize]
    }
}

impl Tiles {
    pub fn push(&mut self, tile: Tile) -> StorageId {
        self.0.push(tile);
        self.0.len() as StorageId - 1
    }

    pub fn space(&self, view: &View) -> Option<Space> {
        self[view.storage].space()
    }

    /// A new storage of the compiler's own, which is local to any loop, and a view of all of it.
    pub fn temporary(&mut self, name: &str, line: LineId, home: Home, dtype: Type, shape: Vec<u64>) -> View {
        let mut dims: Vec<_> = shape.iter().map(|&count| (1, count)).collect();
        let on_chip = matches!(home, Home::Sbuf(_) | Home::Psum(_));
        for axis in (usize::from(on_chip)..dims.len().saturating_sub(1)).rev() {
            dims[axis].0 = dims[axis + 1].0 * dims[axis + 1].1 as i64;
        }
        let storage = Storage { name: name.into(), line, born: u32::MAX, dtype, shape, home };
        let storage = self.push(Tile { storage, address: None, is_temporary: true, is_exposed: false });
        View { storage, dtype, partition: 0, offset: 0, dims, dynamic: None }
    }

    /// One of the two words of each partition from [`Settings::unused_sbuf`] on.
    pub fn spare_word(&mut self, name: &str, line: LineId, address: u32) -> View {
        let word = self.temporary(name, line, Home::Sbuf(Some((0, address))), Type::Uint32, vec![128, 1]);
        self[word.storage].address = Some(address);
        word
    }

    /// All of a tile on chip, as whole words. An allocated tile is padded to them.
    pub fn words(&self, storage: StorageId) -> View {
        let tile = &self[storage];
        let dims = vec![(1, tile.partitions().len() as u64), (1, tile.bytes().div_ceil(4))];
        View { storage, dtype: Type::Uint32, partition: tile.partitions().start, offset: 0, dims, dynamic: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Core {
    pub calls: Vec<Call>,
    /// Ranges of origins whose calls keep their order on each engine.
    pub no_reorder: Vec<(u32, u32)>,
    /// Pairs of origins, of which the second waits for the first.
    pub edges: Vec<(u32, u32)>,
}

/// What holds for a whole kernel, and no pass changes.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub name: String,
    pub generation: Generation,
    pub e4m3fn: bool,
    pub mx_headroom: bool,
    pub spills: bool,
    pub legacy: bool,
    pub lines: Vec<(String, u32, String)>,
    pub replica_groups: Vec<Vec<Vec<u32>>>,
    pub source_target_pairs: Vec<Vec<[u32; 2]>>,
}

impl Settings {
    /// The bytes of a partition that a kernel's tiles can use.
    pub fn capacity(&self, space: Space) -> u32 {
        let runtime = if self.generation == Generation::Sunda { 0 } else { RUNTIME_BYTES };
        let kept = if space == Space::Sbuf { DESCRIPTOR_SCRATCH + runtime } else { 0 };
        self.generation.geometry().partition_bytes(space) - kept
    }

    /// The first of the bytes at the end of SBUF that no tile is ever given.
    pub fn unused_sbuf(&self) -> u32 {
        self.generation.geometry().sbuf_bytes - RUNTIME_BYTES
    }

    /// A line as `file:number`.
    pub fn place(&self, line: LineId) -> String {
        let (file, number, _) = &self.lines[line as usize];
        format!("{file}:{number}")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub settings: Settings,
    pub tiles: Tiles,
    pub cores: Vec<Core>,
}

impl Kernel {
    /// From here on, a view's first partition counts from the memory's and not from its tile's.
    pub fn new(record: Record) -> Result<Self> {
        let Record { name, target, e4m3fn, mx_headroom, spills, legacy, lines, storages, cores, .. } = record;
        let Record { replica_groups, source_target_pairs, .. } = record;
        let generation = target.parse().map_err(Error::record)?;
        let settings = Settings {
            name,
            generation,
            e4m3fn,
            mx_headroom,
            spills,
            legacy,
            lines,
            replica_groups,
            source_target_pairs,
        };
        let tile = |storage| Tile { storage, address: None, is_temporary: false, is_exposed: false };
        let mut tiles = Tiles(storages.into_iter().map(tile).collect());
        tiles.0.iter_mut().for_each(|tile| tile.address = tile.explicit().map(|(_, byte)| byte));

        let known = |line: LineId| (line as usize) < settings.lines.len();
        let mut is_sound = (1..=2).contains(&cores.len()) && tiles.0.iter().all(|tile| known(tile.storage.line));
        let mut core = |core: crate::record::Core| {
            let mut calls: Vec<_> =
                (0..).zip(core.calls).map(|(origin, (line, op))| Call::new(line, origin, op)).collect();
            let mut depth = 0i64;
            for call in &mut calls {
                depth += i64::from(call.op.opens_loop()) - i64::from(call.op == Op::End {});
                is_sound &= depth >= 0 && known(call.line);
                call.op.each_view(|view, _| match tiles.0.get(view.storage as usize) {
                    Some(tile) if !view.dims.is_empty() && view.dims.iter().all(|&(_, count)| count > 0) => {
                        view.partition += tile.explicit().map_or(0, |(partition, _)| partition);
                    }
                    _ => is_sound = false,
                });
            }
            is_sound &= depth == 0;
            Core { calls, no_reorder: core.no_reorder, edges: core.edges }
        };
        let cores = cores.into_iter().map(&mut core).collect();
        match is_sound {
            true => Ok(Self { settings, tiles, cores }),
            false => Err(Error::record("the record has an empty view, an open loop, or an unknown line or storage")),
        }
    }
}

impl Op {
    pub(crate) fn opens_loop(&self) -> bool {
        matches!(self, Self::For { .. } | Self::While { .. })
    }
}

/// The positions at which each loop opens and closes, in the order of opening.
pub(crate) fn loops(calls: &[Call]) -> Vec<(usize, usize)> {
    let (mut all, mut open) = (Vec::new(), Vec::new());
    for (position, call) in calls.iter().enumerate() {
        if call.op.opens_loop() {
            open.push(all.len());
            all.push((position, position));
        } else if call.op == (Op::End {})
            && let Some(innermost) = open.pop()
        {
            all[innermost].1 = position;
        }
    }
    all
}

/// Follows a walk through the calls, and knows which loops are open.
pub(crate) struct Nest {
    ahead: std::iter::Peekable<std::vec::IntoIter<OpenLoop>>,
    open: Vec<OpenLoop>,
}

#[derive(Clone, Copy)]
struct OpenLoop {
    start: usize,
    end: usize,
    origin: u32,
}

impl Nest {
    pub fn new(calls: &[Call]) -> Self {
        let all = loops(calls).into_iter().map(|(start, end)| OpenLoop { start, end, origin: calls[start].origin });
        Self { ahead: all.collect::<Vec<_>>().into_iter().peekable(), open: Vec::new() }
    }

    /// Moves on to the next call.
    pub fn reach(&mut self, position: usize) {
        self.open.pop_if(|innermost| innermost.end < position);
        self.open.extend(self.ahead.next_if(|next| next.start == position));
    }

    /// The first and last positions of the outermost open loop that a tile was made before.
    pub fn around(&self, tile: &Tile) -> Option<(usize, usize)> {
        self.open.iter().find(|open| tile.storage.born <= open.origin).map(|open| (open.start, open.end))
    }
}

/// Adds calls, each before the one at its position. Those for one position keep their order.
pub(crate) fn insert(calls: &mut Vec<Call>, mut additions: Vec<(usize, Call)>) {
    if additions.is_empty() {
        return;
    }
    additions.sort_by_key(|(position, _)| *position);
    let mut merged = Vec::with_capacity(calls.len() + additions.len());
    let mut additions = additions.into_iter().peekable();
    for (position, call) in calls.drain(..).enumerate() {
        merged.extend(std::iter::from_fn(|| additions.next_if(|(at, _)| *at == position)).map(|(_, call)| call));
        merged.push(call);
    }
    merged.extend(additions.map(|(_, call)| call));
    *calls = merged;
}
