//! The names that a program's source gave to on-chip memory, semaphores and registers. AWS's compiler keeps none of
//! them, so they are in a member of Hadal's own.

use std::fmt::{Display, from_fn};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, error};
use crate::{Archive, Core, Error, SourceLine, json, limits};

/// The member, in each core's directory.
pub(crate) const MEMBER: &str = "hadal_names.json";
const PARTITIONS: u32 = 128;

/// What a core's source called things. None of it changes how the program runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceNames {
    /// Semaphores' names and numbers.
    pub semaphores: Vec<(String, u8)>,
    /// Registers' names and numbers.
    pub registers: Vec<(String, u8)>,
    /// The tiles, by id. Of two that take turns at an address, the earlier has the lower id.
    pub tiles: Vec<Tile>,
    /// For each engine, the tiles that its instructions touch.
    pub touches: [Touches; 5],
}

/// One of a core's two memories.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TileMemory {
    /// The state buffer.
    Sbuf,
    /// The partial-sum buffer.
    Psum,
}

/// A named piece of on-chip memory. Tiles may share a name, and may take turns at the same addresses.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tile {
    /// What the source calls it.
    pub name: String,
    /// Where it lies.
    pub memory: TileMemory,
    /// Its partitions.
    pub partitions: Range<u32>,
    /// Its bytes within each of them.
    pub bytes: Range<u32>,
    /// The element type, spelled as in [`crate::Tensor::dtype`].
    pub dtype: String,
    /// The shape. Its first axis is the partitions.
    pub shape: Vec<u64>,
    /// The line that made it.
    pub line: Option<SourceLine>,
}

impl Tile {
    /// Whether this byte of this partition is the tile's.
    pub fn contains(&self, memory: TileMemory, partition: u32, byte: u32) -> bool {
        self.memory == memory && self.partitions.contains(&partition) && self.bytes.contains(&byte)
    }

    /// Its first byte as assembly spells it, such as `sbuf.p32+0x100`.
    pub fn place(&self) -> impl Display {
        from_fn(move |f| {
            f.write_str(if self.memory == TileMemory::Sbuf { "sbuf" } else { "psum" })?;
            if self.partitions.start != 0 {
                write!(f, ".p{}", self.partitions.start)?;
            }
            if self.bytes.start == 0 { Ok(()) } else { write!(f, "+{:#x}", self.bytes.start) }
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        let meet = |one: &Range<u32>, other: &Range<u32>| one.start < other.end && other.start < one.end;
        self.memory == other.memory && meet(&self.partitions, &other.partitions) && meet(&self.bytes, &other.bytes)
    }

    /// Refuses a tile that is empty, or whose shape does not go with its place.
    pub fn check(&self) -> Result<()> {
        let Self { name, partitions, bytes, shape, .. } = self;
        ensure!(!partitions.is_empty() && !bytes.is_empty(), "the tile {name:?} is empty");
        ensure!(partitions.end <= PARTITIONS, "the tile {name:?} goes beyond the last partition");
        ensure!(
            shape.first() == Some(&(partitions.len() as u64)),
            "the first axis of the tile {name:?} is not its partitions"
        );
        let elements = shape[1..].iter().fold(1u64, |product, &length| product.saturating_mul(length.max(1)));
        // The narrowest elements have four bits.
        ensure!(
            elements <= 2 * bytes.len() as u64 && shape.len() <= limits::AXES,
            "the shape of the tile {name:?} is too large for its {} bytes in a partition",
            bytes.len()
        );
        Ok(())
    }
}

/// Pairs of an instruction's index and the id of a tile that it touches, in order of the instructions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touches(pub Vec<(u32, u32)>);

impl Touches {
    /// The ids of the tiles that an instruction touches.
    pub fn of(&self, index: usize) -> impl Iterator<Item = u32> + Clone {
        let rest = &self.0[self.0.partition_point(|&(at, _)| (at as usize) < index)..];
        rest.iter().take_while(move |&&(at, _)| at as usize == index).map(|&(_, tile)| tile)
    }
}

impl SourceNames {
    /// The tiles that an instruction touches, with their ids.
    pub fn tiles_of(&self, engine: usize, index: usize) -> impl Iterator<Item = (u32, &Tile)> + Clone {
        self.touches[engine].of(index).map(|id| (id, &self.tiles[id as usize]))
    }

    /// The tile that a byte of on-chip memory belongs to, as far as this instruction is concerned.
    pub fn tile_at(&self, engine: usize, index: usize, memory: TileMemory, partition: u32, byte: u32) -> Option<&Tile> {
        self.tiles_of(engine, index).map(|(_, tile)| tile).find(|tile| tile.contains(memory, partition, byte))
    }

    /// The tiles of a name, with their ids. A loop makes one in each round.
    pub fn tiles_named(&self, name: &str) -> impl DoubleEndedIterator<Item = (u32, &Tile)> + Clone {
        self.tiles.iter().enumerate().filter(move |(_, tile)| tile.name == name).map(|(id, tile)| (id as u32, tile))
    }

    /// The names of an instruction's tiles, as they stand behind it in a message: `  [acc, weights]`, or nothing.
    pub fn mention(&self, engine: usize, index: usize) -> impl Display {
        from_fn(move |f| {
            let names =
                Vec::from_iter(self.tiles_of(engine, index).map(|(_, tile)| tile.name.escape_debug().to_string()));
            if names.is_empty() { Ok(()) } else { write!(f, "  [{}]", names.join(", ")) }
        })
    }

    /// The tiles that a user can mean: all of a name, or for `NAME@N` the one with that number, counted from 0.
    pub fn called(&self, text: &str) -> Vec<(u32, &Tile)> {
        let all = Vec::from_iter(self.tiles_named(text));
        let numbered = || {
            let (name, number) = text.rsplit_once('@')?;
            self.tiles_named(name).nth(number.parse().ok()?)
        };
        if all.is_empty() { Vec::from_iter(numbered()) } else { all }
    }

    /// The latest of the tiles so [called](Self::called) that has been touched, once each engine has run the
    /// instructions before its index in `done`. It is an error if a later tile has taken its memory.
    pub fn current(&self, text: &str, done: [usize; 5]) -> Result<&Tile> {
        let mut touched = vec![false; self.tiles.len()];
        for (Touches(pairs), done) in self.touches.iter().zip(done) {
            let past = pairs.iter().take_while(|&&(index, _)| (index as usize) < done);
            past.for_each(|&(_, id)| touched[id as usize] = true);
        }
        let latest = self.called(text).into_iter().rfind(|&(id, _)| touched[id as usize]);
        let (id, tile) = latest.ok_or_else(|| error!("no instruction has touched this tile yet"))?;
        let mut later = self.tiles.iter().zip(&touched).skip(id as usize + 1);
        match later.rfind(|&(other, &touched)| touched && other.overlaps(tile)) {
            Some((other, _)) => Err(error!("its memory, at {}, now holds the tile {:?}", tile.place(), other.name)),
            None => Ok(tile),
        }
    }

    /// The member that holds them.
    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::new)
    }
}

pub(crate) fn read(archive: &Archive, member: &str) -> Result<SourceNames> {
    if archive.get(member).is_none() { Ok(SourceNames::default()) } else { json::parse(archive, member) }
}

pub(crate) fn check(core: &Core) -> Result<()> {
    let SourceNames { tiles, touches, .. } = &core.names;
    tiles.iter().try_for_each(Tile::check)?;
    for Touches(pairs) in touches {
        ensure!(
            pairs.iter().all(|&(_, tile)| (tile as usize) < tiles.len()),
            "it refers to a tile that does not exist"
        );
        ensure!(pairs.is_sorted_by_key(|&(index, _)| index), "its instructions are out of order");
    }
    Ok(())
}

impl Core {
    /// The member that holds its [`SourceNames`].
    pub fn names_member(&self) -> String {
        format!("{}/{MEMBER}", self.name)
    }
}
