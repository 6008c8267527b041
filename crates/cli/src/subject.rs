//! A variable, a tile, or a range of SBUF or PSUM, as a user names it.

use std::collections::HashMap;
use std::str::FromStr;

use hadal_machine::observe::{Memory, Region, Space};
use hadal_machine::{Engine, Format, Program};
use hadal_neff::{Tile, TileMemory};
use hadal_tensors::TensorSpec;
use serde::Deserialize;

const PARTITIONS: usize = 128;

/// `NAME`, `NAME:TYPE[SHAPE]` or `sbuf.p32+0x100:TYPE[SHAPE]`.
#[derive(Clone)]
pub struct Subject {
    pub what: String,
    pub typed: Option<(Format, Vec<usize>)>,
}

/// When memory is looked at. That decides which of the tiles of a name is meant.
#[derive(Clone, Copy)]
pub enum Moment {
    /// Any time: the first of them.
    Any,
    /// Just after this instruction, which must touch the tile.
    After(Engine, usize),
    /// With each engine at this index of its stream.
    At([usize; 5]),
}

impl Moment {
    pub const END: Self = Self::At([usize::MAX; 5]);
}

pub fn number(text: &str) -> Result<usize, String> {
    let (digits, radix) = text.trim().strip_prefix("0x").map_or((text.trim(), 10), |digits| (digits, 16));
    usize::from_str_radix(digits, radix).map_err(|_| format!("`{text}` is not a number"))
}

/// `bf16[128,512]`
fn type_and_shape(text: &str) -> Result<(Format, Vec<usize>), String> {
    let (name, axes) = text.trim_end_matches(']').split_once('[').ok_or("write the type as TYPE[SHAPE]")?;
    let format =
        hadal_asm::format_named(&name.to_ascii_lowercase()).ok_or_else(|| format!("`{name}` is not a type"))?;
    Ok((format, axes.split_terminator(',').map(number).collect::<Result<_, _>>()?))
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A variable's own name may have colons.
        Ok(match text.rsplit_once(':').filter(|_| text.ends_with(']')) {
            Some((what, typed)) => Self { what: what.into(), typed: Some(type_and_shape(typed)?) },
            None => Self { what: text.into(), typed: None },
        })
    }
}

impl Subject {
    /// Its core, type and bytes. Without a core, a name is that of the first core that has it.
    pub fn locate(
        &self,
        program: &Program,
        core: Option<usize>,
        moment: Moment,
    ) -> Result<(usize, TensorSpec, Region), String> {
        if core.is_some_and(|core| core >= program.cores()) {
            return Err(format!("the program's last core is {}", program.cores() - 1));
        }
        let cores = core.map_or(0..program.cores(), |core| core..core + 1);
        let core = cores.clone().find(|&core| is_name(program, core, &self.what)).unwrap_or(cores.start);
        let (spec, region) = match program.variable(core, &self.what) {
            Some(region) => (self.variable_spec(program, core, region.run)?, region),
            None if is_name(program, core, &self.what) => self.in_tile(core, self.tile(program, core, moment)?)?,
            None => self.range(program, core)?,
        };
        Ok((core, spec, region))
    }

    fn tile<'p>(&self, program: &'p Program, core: usize, moment: Moment) -> Result<&'p Tile, String> {
        let names = &program.neff().cores[core].names;
        let called = names.called(&self.what);
        match moment {
            Moment::Any => Ok(called[0].1),
            Moment::At(done) => names.current(&self.what, done).map_err(|cause| cause.to_string()),
            Moment::After(engine, index) => {
                let own = names.tiles_of(engine as usize, index).find(|tile| called.contains(tile));
                let hint = "`hadal dis` shows the tiles of each instruction";
                own.map(|(_, tile)| tile).ok_or_else(|| format!("{engine} #{index} does not touch this tile; {hint}"))
            }
        }
    }

    /// As it was typed, or as the tile was declared, or else as bytes.
    fn in_tile(&self, core: usize, tile: &Tile) -> Result<(TensorSpec, Region), String> {
        let (partitions, width) = (tile.partitions.len(), tile.bytes.len());
        let fits = |spec: &TensorSpec| {
            spec.shape.first().is_some_and(|rows| (1..=partitions).contains(rows) && spec.bytes() / rows <= width)
        };
        let shape = Vec::from_iter(tile.shape.iter().map(|&length| length as usize));
        let spec = match self.typed.clone() {
            Some((format, shape)) => Some(TensorSpec::new(&self.what, format, shape))
                .filter(fits)
                .ok_or_else(|| format!("that does not fit in the tile's {partitions} partitions of {width} bytes"))?,
            None => TensorSpec::with_dtype(&self.what, &tile.dtype, shape)
                .filter(fits)
                .unwrap_or_else(|| TensorSpec::new(&self.what, Format::U8, [partitions, width])),
        };
        let space = if tile.memory == TileMemory::Sbuf { Space::Sbuf } else { Space::Psum };
        let (rows, memory) = (spec.shape[0], Memory::OnChip { core, space });
        let (mask, run) = (lanes(tile.partitions.start as usize, rows), (spec.bytes() / rows) as u64);
        Ok((spec, Region::contiguous(memory, mask, tile.bytes.start.into(), run)))
    }

    /// As it was typed, or as the NEFF describes it, or else as bytes.
    fn variable_spec(&self, program: &Program, core: usize, size: u64) -> Result<TensorSpec, String> {
        let spec = |(format, shape)| TensorSpec::new(&self.what, format, shape);
        let fits = |spec: &TensorSpec| spec.bytes() as u64 == size;
        if let Some(typed) = self.typed.clone().map(spec) {
            return if fits(&typed) { Ok(typed) } else { Err(format!("its {size} bytes are not a {typed}")) };
        }
        let declared = program.inputs().iter().chain(program.outputs()).find(|spec| spec.name == self.what).cloned();
        let described = declared.or_else(|| described(program, core, &self.what).map(spec));
        Ok(described.filter(fits).unwrap_or_else(|| spec((Format::U8, vec![size as usize]))))
    }

    /// `sbuf.p32+0x100`
    fn range(&self, program: &Program, core: usize) -> Result<(TensorSpec, Region), String> {
        let place = self.what.to_ascii_lowercase();
        let (place, offset) = place.split_once('+').unwrap_or((&place, "0"));
        let (space, first) = match place.split_once(".p").unwrap_or((place, "0")) {
            ("sbuf", first) => (Space::Sbuf, number(first)?),
            ("psum", first) => (Space::Psum, number(first)?),
            _ => return Err("it is neither a variable or a tile, as `hadal dis` lists them, nor a place".into()),
        };
        let typed = self.typed.clone().filter(|(_, shape)| !shape.is_empty());
        let (format, shape) = typed.ok_or("give it a type and a shape, as in sbuf+0x100:bf16[128,512]")?;
        let (partitions, run) = (shape[0], TensorSpec::new("", format, &shape[1..]).bytes());
        let (offset, size) = (number(offset)?, program.generation().geometry().partition_bytes(space) as usize);
        if partitions == 0 || first.saturating_add(partitions) > PARTITIONS || offset.saturating_add(run) > size {
            return Err(format!("it does not lie in {space}, which has {PARTITIONS} partitions of {size} bytes"));
        }
        let (memory, mask) = (Memory::OnChip { core, space }, lanes(first, partitions));
        Ok((TensorSpec::new(&self.what, format, shape), Region::contiguous(memory, mask, offset as u64, run as u64)))
    }
}

/// Whether a core has a variable or a tile that is called so.
pub fn is_name(program: &Program, core: usize, name: &str) -> bool {
    program.variable(core, name).is_some() || !program.neff().cores[core].names.called(name).is_empty()
}

fn lanes(first: usize, count: usize) -> u128 {
    u128::MAX >> (PARTITIONS - count) << first
}

/// A variable's type and shape in the core's `tensor_map.json`, which a NEFF need not have.
fn described(program: &Program, core: usize, name: &str) -> Option<(Format, Vec<usize>)> {
    #[derive(Deserialize)]
    struct Entry {
        dtype: String,
        tf_shape: Vec<usize>,
    }
    let member = program.neff().member(&format!("{}/tensor_map.json", program.neff().cores[core].name))?;
    let mut entries: HashMap<String, serde_json::Value> = serde_json::from_slice(member).ok()?;
    let entry = Entry::deserialize(entries.remove(name)?).ok()?;
    Some((Format::from_name(&entry.dtype)?, entry.tf_shape))
}
