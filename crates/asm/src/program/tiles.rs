//! The statement that names a piece of on-chip memory.

use hadal_isa::Space;
use hadal_neff::{SourceLine, Tile, TileMemory};

use super::{Program, Statement, numbered};
use crate::error::{Parsed, Problem, require};
use crate::language::cursor::unknown_option;
use crate::tensor_bytes;

const USAGE: &str = "write `.tile NAME TYPE[PARTITIONS, ...] at=PLACE`, as in `.tile acc f32[128, 512] at=psum+0x800`";

impl Statement<'_, '_> {
    /// `sbuf.p32+0x100`, as a memory, a partition and an offset.
    fn location(&mut self) -> Parsed<(TileMemory, u32, u32)> {
        let at = self.cursor.at();
        let memory = match self.cursor.keyword("sbuf or psum")?.as_str() {
            "sbuf" => TileMemory::Sbuf,
            "psum" => TileMemory::Psum,
            _ => return Err(Problem::new(at, "a tile lies in sbuf or psum")),
        };
        let partition =
            if self.cursor.eat(".") { self.cursor.word().and_then(|word| numbered(word, 'p')) } else { Some(0) };
        let partition = partition.ok_or_else(|| Problem::new(at, "write a partition as in `sbuf.p32`"))?;
        Ok((memory, partition.into(), if self.cursor.eat("+") { self.integer()? } else { 0 }))
    }
}

impl Program<'_, '_> {
    pub fn tile(&mut self, statement: &mut Statement) -> Parsed {
        let (geometry, start) = (self.generation()?.geometry(), statement.start);
        let name = statement.cursor.name()?.into_owned();
        // A type that Hadal does not know is just a name.
        let (format, dtype) = match statement.cursor.rest().starts_with('"') {
            true => (None, statement.cursor.name()?.into_owned()),
            false => statement.dtype().map(|format| (Some(format), format.name().to_owned()))?,
        };
        let shape = statement.shape()?;
        let (mut place, mut width) = (None, None);
        let mut line = SourceLine::new(self.file.clone(), statement.place.line);
        while let Some((at, key)) = statement.cursor.option() {
            match key.as_str() {
                "at" => place = Some(statement.location()?),
                "bytes" => width = Some(statement.integer()?),
                "file" => line.file = statement.cursor.name()?.into(),
                "line" => line.line = statement.integer()?,
                "kernel" => line.kernel = Some(statement.cursor.name()?.into()),
                _ => return Err(unknown_option(at, &key).hint("the options are at, bytes, file, line and kernel")),
            }
        }
        let (Some((memory, first, offset)), [count, free @ ..]) = (place, &shape[..]) else {
            return Err(Problem::new(start, "a tile needs a shape and a place").hint(USAGE));
        };
        let width: u64 = match (width, format) {
            (Some(width), _) => width,
            (_, Some(format)) => tensor_bytes(format, free).map_err(Problem::at(start))?,
            _ => return Err(Problem::new(start, "a type in quotation marks needs `bytes=`, the bytes in a partition")),
        };
        let space = if memory == TileMemory::Sbuf { Space::Sbuf } else { Space::Psum };
        let (partitions, size) = (geometry.partitions, geometry.partition_bytes(space));
        let (last, end) = (count.saturating_add(first.into()), width.saturating_add(offset.into()));
        let inside = last <= partitions.into() && end <= size.into();
        require!(inside, start, "the tile does not lie in {space}, which has {partitions} partitions of {size} bytes");
        let (partitions, bytes, line) = (first..last as u32, offset..end as u32, Some(line));
        let tile = Tile { name, memory, partitions, bytes, dtype, shape, line };
        for core in self.selected() {
            let id = self.builder.cores[core].tile(tile.clone()).map_err(Problem::at(start))?;
            self.cores[core].tiles.add(&tile.name, id);
        }
        Ok(())
    }
}
