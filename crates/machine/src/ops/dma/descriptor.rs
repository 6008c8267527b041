//! Checks the sides of a transfer against their memories, and makes descriptors of them.

use std::ops::Range;

use hadal_isa::Combine;
use hadal_numerics::Format;

use crate::base::error::Result;
use crate::base::region::Axis;
use crate::image::loaded::Image;
use crate::image::placement::{Place, Pointer};
use crate::image::shape::{PARTITION, Shape};
use crate::image::side::{Side, Store};
use crate::image::transfer::{Arithmetic, Fold, Move, TransposeTile};

/// What a side may visit beyond the size of its memory, by going over the same bytes again.
const MOST_REPEATED_BYTES: u64 = 64 << 20;

/// A side as an instruction or a descriptor gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub pointer: Pointer,
    pub run: u64,
    pub axes: [Axis; 3],
    pub format: Format,
    /// Registers give its offset.
    pub is_steered: bool,
}

fn extent(start: u64, run: u64, axes: &[Axis]) -> Range<i128> {
    let first = i128::from(start)..i128::from(start) + i128::from(run);
    axes.iter().map(|axis| axis.reach()).fold(first, |extent, (below, above)| extent.start + below..extent.end + above)
}

impl Operand {
    pub fn bytes(&self) -> u64 {
        self.axes.iter().fold(self.run, |bytes, axis| bytes.saturating_mul(axis.count))
    }

    /// The offsets that it spans in its variable.
    pub fn extent(&self) -> Range<i128> {
        extent(self.pointer.offset, self.run, &self.axes)
    }

    /// The name of its memory.
    pub fn memory<'p>(&self, image: &'p Image) -> &'p str {
        match self.pointer.place {
            Place::Sbuf { .. } => "SBUF",
            Place::Hbm(window) => image.name_of(window),
        }
    }

    /// The side, if it stays inside its variable. It must not be empty.
    pub fn check(&self, image: &Image) -> Result<Side> {
        let size = match self.pointer.place {
            Place::Sbuf { .. } => 0,
            Place::Hbm(window) => window.size,
        };
        let (store, start, axes) = match self.pointer.place {
            Place::Sbuf { core } => {
                let (start, axes) = self.in_partitions(image)?;
                (Store::Sbuf { core }, start, axes)
            }
            Place::Hbm(window) => {
                let (Range { start, end }, name) = (self.extent(), self.memory(image));
                let inside = start >= 0 && end <= size.into();
                ensure!(inside, OutOfBounds, "a transfer spans bytes {start} to {end} of `{name}`, which has {size}");
                (Store::Hbm { buffer: window.buffer }, window.offset + self.pointer.offset, self.axes)
            }
        };
        let bytes = self.bytes();
        modelled!(
            bytes <= size.saturating_add(MOST_REPEATED_BYTES),
            "a transfer of {bytes} bytes that keeps repeating"
        );
        Ok(Side { store, shape: Shape::new(start, self.run, &axes), format: self.format })
    }

    /// Separates each step into partitions and bytes, by where its second turn lands.
    fn in_partitions(&self, image: &Image) -> Result<(u64, [Axis; 3])> {
        let geometry = image.generation.geometry();
        let (stride, size) = (u64::from(geometry.sbuf_stride), geometry.sbuf_bytes);
        let (partition, offset) = (self.pointer.offset / stride, self.pointer.offset % stride);
        let across = self.axes.map(|axis| Axis { step: (offset as i64 + axis.step).div_euclid(stride as i64), ..axis });
        let along: [Axis; 3] =
            std::array::from_fn(|it| Axis { step: self.axes[it].step - across[it].step * stride as i64, ..across[it] });

        let Range { start, end } = extent(partition, 1, &across);
        let (inside, last) = (start >= 0 && end <= geometry.partitions.into(), end - 1);
        ensure!(inside, OutOfBounds, "a transfer spans partitions {start} to {last} of SBUF");
        let Range { start, end } = extent(offset, self.run, &along);
        let inside = start >= 0 && end <= size.into();
        ensure!(inside, OutOfBounds, "a transfer spans bytes {start} to {end} of an SBUF partition, which has {size}");
        let join = |it: usize| match along[it] {
            Axis { count: 1, .. } => Axis::ONCE,
            axis => Axis { step: across[it].step * PARTITION + axis.step, ..axis },
        };
        Ok((partition * PARTITION as u64 + offset, std::array::from_fn(join)))
    }
}

/// A copy, a cast, or either one combined with what the destination holds. `None` if it moves nothing.
pub(crate) fn copy_move(image: &Image, from: &Operand, to: &Operand, combine: Combine) -> Result<Option<Move>> {
    let fold = match combine {
        Combine::OVERWRITE if from.format == to.format => {
            let sides = equal_sides(image, from, to)?;
            return Ok(sides.map(|(from, to)| Move::Copy { from, to }));
        }
        Combine::OVERWRITE => return arithmetic_move(image, Fold::Add, None, &[(*from, 1.0)], to),
        Combine::ADD => Fold::Add,
        Combine::MULTIPLY => Fold::Multiply,
        Combine::MAX => Fold::Max,
        Combine::MIN => Fold::Min,
        _ => return Err(cause!(IllegalInstruction, "{combine} is not a way to combine")),
    };
    arithmetic_move(image, fold, None, &[(*to, 1.0), (*from, 1.0)], to)
}

/// The fold of `initial` and of each source times its scale.
pub(crate) fn arithmetic_move(
    image: &Image,
    fold: Fold,
    initial: Option<f32>,
    sources: &[(Operand, f32)],
    to: &Operand,
) -> Result<Option<Move>> {
    let elements = |side: &Operand| {
        let (bytes, format) = (side.bytes(), side.format);
        require!(format.bits() >= 8, "a transfer cannot convert {format}");
        require!(bytes % format.bytes() as u64 == 0, "{bytes} bytes are not whole elements of {format}");
        Result::<u64>::Ok(bytes / format.bytes() as u64)
    };
    let written = elements(to)?;
    for (source, _) in sources {
        let read = elements(source)?;
        require!(read == written, "a transfer reads {read} elements and writes {written}");
    }
    if written == 0 {
        return Ok(None);
    }
    let sources = sources.iter().map(|(source, scale)| Ok((source.check(image)?, *scale))).collect::<Result<_>>()?;
    Ok(Some(Move::Arithmetic(Box::new(Arithmetic { fold, initial, sources, to: to.check(image)? }))))
}

pub(crate) fn transpose_move(image: &Image, from: &Operand, to: &Operand, tile: TransposeTile) -> Result<Option<Move>> {
    let TransposeTile { rows, columns, element_bytes } = tile;
    require!(image.generation.capabilities().hardware_dma, "{} has no transposing DMA", image.generation);
    modelled!(matches!(element_bytes, 2 | 4), "a transpose of {element_bytes}-byte elements");
    modelled!(rows <= 1 << 12 && columns <= 1 << 8, "a transpose of tiles of {rows} by {columns}");
    let whole_tiles = from.bytes().checked_rem((rows * columns * element_bytes) as u64) == Some(0);
    require!(whole_tiles, "{} bytes are not whole tiles of {rows} by {columns}", from.bytes());
    Ok(equal_sides(image, from, to)?.map(|(from, to)| Move::Transpose { from, to, tile }))
}

fn equal_sides(image: &Image, from: &Operand, to: &Operand) -> Result<Option<(Side, Side)>> {
    let (read, written) = (from.bytes(), to.bytes());
    require!(read == written, "a transfer reads {read} bytes and writes {written}");
    if read == 0 { Ok(None) } else { Ok(Some((from.check(image)?, to.check(image)?))) }
}
