//! The names that a program's source gave to on-chip memory, semaphores and registers. AWS's compiler keeps none of
//! them, so they are in a member of Hadal's own.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::{Archive, Core, SourceLine, json, limits};

/// The member, in each core's directory.
pub(crate) const MEMBER: &str = "hadal_names.json";

/// What a core's source called things. None of it changes how the program runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceNames {
    /// Semaphores' names and numbers.
    pub semaphores: Vec<(String, u8)>,
    /// Registers' names and numbers.
    pub registers: Vec<(String, u8)>,
    /// The tiles, by id.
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

    /// Refuses a tile that is empty, or whose shape does not go with its place.
    pub fn check(&self) -> Result<()> {
        let Self { name, partitions, bytes, shape, .. } = self;
        ensure!(!partitions.is_empty() && !bytes.is_empty(), "the tile {name:?} is empty");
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
}

pub(crate) fn read(archive: &Archive, member: &str) -> Result<SourceNames> {
    if archive.get(member).is_none() { Ok(SourceNames::default()) } else { json::parse(archive, member) }
}

pub(crate) fn check(core: &Core) -> Result<()> {
    let SourceNames { tiles, touches, .. } = &core.names;
    tiles.iter().try_for_each(Tile::check)?;
    for (Touches(pairs), stream) in touches.iter().zip(&core.streams) {
        let count = stream.len();
        let exist = pairs.iter().all(|&(index, tile)| (index as usize) < count && (tile as usize) < tiles.len());
        ensure!(exist, "it refers to a tile or an instruction that does not exist");
        ensure!(pairs.is_sorted_by_key(|&(index, _)| index), "its instructions are out of order");
    }
    Ok(())
}
