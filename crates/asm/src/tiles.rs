//! How text names tiles. Several can have one name, so `acc@2` is the third that is called `acc`.

use std::collections::HashMap;
use std::fmt::{Display, from_fn};

use hadal_neff::Tile;

use crate::TensorType;
use crate::error::{Parsed, Problem};
use crate::language::cursor::{Cursor, in_quotes, quoted};
use crate::language::expression::Scope;

/// The ids of the tiles of each name, in rising order.
#[derive(Default)]
pub struct TileNames(HashMap<String, Vec<u32>>);

impl TileNames {
    pub fn of(tiles: &[Tile]) -> Self {
        let mut names = Self::default();
        tiles.iter().zip(0..).for_each(|(tile, id)| names.add(&tile.name, id));
        names
    }

    pub fn add(&mut self, name: &str, id: u32) {
        self.0.entry(name.to_owned()).or_default().push(id);
    }

    /// Reads `NAME@NUMBER`, or `NAME` for the latest tile of that name.
    pub fn read(&self, cursor: &mut Cursor, scope: &Scope) -> Parsed<u32> {
        let (at, name) = (cursor.at(), cursor.name()?);
        let unknown = || Problem::new(at, format_args!("no earlier tile is called `{name}`"));
        let ids = self.0.get(&*name).ok_or_else(unknown)?;
        let last = ids.len() - 1;
        let number = if cursor.eat("@") { scope.integer(cursor)? } else { last };
        ids.get(number).copied().ok_or_else(|| Problem::new(at, format_args!("the last of these is `{name}@{last}`")))
    }

    /// A tile's name, with its number if others share the name.
    pub fn spell(&self, id: u32, tile: &Tile) -> impl Display {
        from_fn(move |f| match &self.0[&tile.name][..] {
            [_] => f.write_str(&quoted(&tile.name)),
            ids => write!(f, "{}@{}", quoted(&tile.name), ids.partition_point(|&other| other < id)),
        })
    }

    /// The same for several, with commas between them.
    pub fn list<'a>(&self, tiles: impl Iterator<Item = (u32, &'a Tile)>) -> String {
        Vec::from_iter(tiles.map(|(id, tile)| self.spell(id, tile).to_string())).join(", ")
    }
}

/// What follows the name in a `.tile`, but for the source line.
pub fn layout(tile: &Tile) -> impl Display {
    from_fn(move |f| {
        let format = TensorType::named(&tile.dtype).filter(|format| format.name() == tile.dtype);
        match format {
            Some(format) => f.write_str(format.short_name())?,
            None => f.write_str(&in_quotes(&tile.dtype))?,
        }
        write!(f, "{:?} at={}", tile.shape, tile.place())?;
        let implied = format.and_then(|format| crate::tensor_bytes(format, &tile.shape[1..]).ok());
        if implied == Some(tile.bytes.len() as u64) { Ok(()) } else { write!(f, " bytes={}", tile.bytes.len()) }
    })
}
