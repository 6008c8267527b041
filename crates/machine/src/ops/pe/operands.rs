//! Where in the array an instruction works, and the operand that it streams from SBUF.

use hadal_executor::Reader;
use hadal_isa::{Dtype, Fp32Mode, MxPattern, Pattern, PerformanceMode, Space};
use hadal_numerics::matmul::{Cell, Elements, Operand, QUAD, QUADRANTS, Reading, SCALE_GROUP};
use hadal_numerics::{Format, LANES, LaneMask, Row, Simd};

use crate::base::error::Result;
use crate::base::region::Use;
use crate::base::values::has_nan_at;
use crate::datapath::tile::Tile;
use crate::lower::lowering::Lowering;
use crate::lower::microscaled::microscaled_operand;
use crate::state::pe::{ArrayTile, Band, Packing};

fn band(mask: u8, count: u8, what: &str) -> Result<Band> {
    require!(matches!(mask, 0x1 | 0x2 | 0x4 | 0x8 | 0x3 | 0xc | 0xf), "{mask:#x} is not a group of {what}");
    let most = mask.count_ones() * LANES as u32;
    require!((1..=most).contains(&count.into()), "the group {mask:#x} has 1 to {most} {what}, not {count}");
    Ok(Band { first: mask.trailing_zeros() as usize, count })
}

pub(crate) fn array_tile(
    cx: &Lowering,
    [rows, columns]: [u8; 2],
    [row_group, column_group]: [u8; 2],
) -> Result<ArrayTile> {
    require!(
        column_group != 0x8 || cx.capabilities().last_column_tile,
        "{} cannot use the column group 0x8",
        cx.generation
    );
    Ok(ArrayTile { rows: band(row_group, rows, "rows")?, columns: band(column_group, columns, "columns")? })
}

/// For the modes that cannot tile columns.
pub(crate) fn full_width(cx: &Lowering, sizes: [u8; 2], groups: [u8; 2]) -> Result<ArrayTile> {
    require!(groups[1] == 0xf, "this mode needs the column group 0xf, not {:#x}", groups[1]);
    array_tile(cx, sizes, groups)
}

#[derive(Clone, Copy)]
enum Cells {
    Single,
    Pair { stride: i32 },
    Quad { scales: Tile, first_lane: usize },
    Choice { count: usize, stride: i32 },
}

/// The fields that Ldweights and Matmul have alike.
pub(crate) struct Mode {
    pub dtype: Dtype,
    pub fp32: Fp32Mode,
    pub transposes: bool,
    pub performance: PerformanceMode,
    pub zero_points: [u8; 2],
}

impl Mode {
    pub fn plain(dtype: Dtype, fp32: Fp32Mode) -> Self {
        Self { dtype, fp32, transposes: false, performance: PerformanceMode::NONE, zero_points: [0; 2] }
    }

    fn reading(&self, cx: &Lowering, format: Format) -> Result<Reading> {
        let (chip, generation) = (cx.capabilities(), cx.generation);
        require!(self.fp32.is_known(), "{} is not an fp32 mode", self.fp32);
        require!(format != Format::Tf32, "a tf32 operand has the type fp32 and the fp32 mode high");
        require!(format != Format::F32 || self.fp32 != Fp32Mode::NONE, "an fp32 operand needs an fp32 mode");
        require!(format == Format::F32 || self.fp32 == Fp32Mode::NONE, "{format} cannot have an fp32 mode");
        modelled!(format != Format::E2m1, "a 4-bit operand that is not microscaled");
        require!(!self.transposes || chip.transpose_mode, "{generation} has no transpose mode");
        let is_byte = format == Format::U8 && chip.integer_matmul;
        require!(is_byte || !format.is_integer(), "{generation}'s PE cannot take {format}");
        let [zero, other] = self.zero_points;
        require!(is_byte || self.zero_points == [0; 2], "only uint8 operands have zero points");
        modelled!(zero == other, "unequal zero points: which is whose is not public");
        Ok(match self.fp32 {
            _ if self.transposes => Reading::Value,
            Fp32Mode::LOW => Reading::Low,
            Fp32Mode::HIGH => Reading::High,
            Fp32Mode::LOW_HIGH => Reading::LowAndHigh,
            _ if is_byte => Reading::Less(zero),
            _ => Reading::Value,
        })
    }
}

/// An operand in SBUF. Its tile has one element for each cell that it fills or feeds.
#[derive(Clone, Copy)]
pub(crate) struct Streamed {
    pub tile: Tile,
    pub format: Format,
    pub reading: Reading,
    values: Cells,
}

impl Streamed {
    pub fn dense(cx: &mut Lowering, at: &Pattern<3>, mode: &Mode, place: ArrayTile) -> Result<Self> {
        let format = cx.format(mode.dtype)?;
        let (reading, mut tile) = (mode.reading(cx, format)?, streamed(cx, at, format, place)?);
        let values = match mode.performance {
            PerformanceMode::NONE => Cells::Single,
            PerformanceMode::DOUBLE_ROW => {
                require!(cx.capabilities().double_row, "{} has no double-row mode", cx.generation);
                require!(
                    matches!(mode.dtype, Dtype::E4M3 | Dtype::E5M2),
                    "double row takes e4m3 or e5m2, not {format}"
                );
                require!(!mode.transposes, "double row cannot transpose");
                // AWS documents the pair as the outermost dimension, which decides if others have a count of 2 too.
                let axis = tile.counts.iter().rposition(|&count| count == 2).filter(|_| tile.list.is_none());
                let axis = axis.ok_or_else(|| cause!(Gap, "a double-row operand without a dimension of count 2"))?;
                tile.counts[axis] = 1;
                Cells::Pair { stride: tile.steps[axis] }
            }
            other if other.is_known() => {
                return Err(cause!(Gap, "the mode {other}: its operands' layout is not public"));
            }
            other => return Err(cause!(IllegalInstruction, "{other} is not a performance mode")),
        };
        Ok(Self { tile, format, reading, values })
    }

    /// Weights that each have their tag in the two bytes after them.
    pub fn tagged(cx: &mut Lowering, at: &Pattern<3>, mode: &Mode, place: ArrayTile) -> Result<Self> {
        require!(cx.capabilities().tagged_weights, "{} cannot load tags with the weights", cx.generation);
        require!(!mode.transposes && mode.performance == PerformanceMode::NONE, "tagged weights take no other mode");
        require!(
            matches!(mode.dtype, Dtype::BF16 | Dtype::FP16),
            "tagged weights are bf16 or fp16, not {}",
            mode.dtype
        );
        let format = cx.format(mode.dtype)?;
        let reading = mode.reading(cx, format)?;
        Ok(Self { tile: streamed(cx, at, Format::U32, place)?, format, reading, values: Cells::Single })
    }

    /// The moving side of a sparse product, whose last dimension runs over the values on offer.
    pub fn choices(cx: &mut Lowering, at: &Pattern<4>, mode: &Mode, place: ArrayTile) -> Result<Self> {
        let format = cx.format(mode.dtype)?;
        let (reading, mut tile) = (mode.reading(cx, format)?, streamed(cx, at, format, place)?);
        let count = usize::from(std::mem::replace(&mut tile.counts[3], 1));
        require!((2..=QUAD).contains(&count), "a partition offers 2 to 4 values to the tags, not {count}");
        Ok(Self { tile, format, reading, values: Cells::Choice { count, stride: tile.steps[3] } })
    }

    pub fn microscaled(cx: &mut Lowering, at: &MxPattern, dtype: Dtype, place: ArrayTile) -> Result<Self> {
        let format = match dtype {
            Dtype::E4M3 => Format::E4m3Fn,
            Dtype::E5M2 => Format::E5m2,
            Dtype::E2M1 => Format::E2m1,
            _ => return Err(cause!(IllegalInstruction, "a microscaled operand cannot be {dtype}")),
        };
        let ArrayTile { rows, columns } = place;
        require!(
            usize::from(rows.count) % LANES == 0,
            "a microscaled tile has whole groups of 32 rows, not {}",
            rows.count
        );
        require!(columns.count % 2 == 0, "a microscaled tile has an even number of columns, not {}", columns.count);
        let [tile, scales] = microscaled_operand(cx, at, format, rows.count, Use::Read)?;
        check_streamed(&tile, place)?;
        let values = Cells::Quad { scales, first_lane: at.scale_partition.into() };
        Ok(Self { tile, format, reading: Reading::Value, values })
    }

    pub fn packing(&self) -> Packing {
        match self.values {
            Cells::Single | Cells::Choice { .. } => Packing::Plain,
            Cells::Pair { .. } => Packing::DoubleRow,
            Cells::Quad { .. } => Packing::Microscaled,
        }
    }

    /// Whether a value or a scale is a NaN.
    pub fn has_nan<const N: usize>(&self, simd: Simd, sbuf: Reader<N>) -> bool {
        let (count, stride) = match self.values {
            Cells::Single => (1, 0),
            Cells::Pair { stride } => (2, stride),
            Cells::Quad { .. } => (self.tile.format.bytes(), 1),
            Cells::Choice { count, stride } => (count, stride),
        };
        let mut space = Vec::new();
        let offsets = find_offsets(&mut space, &self.tile, sbuf, false);
        let in_values = (0..self.tile.groups()).any(|group| {
            let (rows, lanes) = (sbuf.get(self.tile.part(group)), self.tile.lanes_of(group));
            let shifted = |value| offsets[group].iter().map(move |at| at.wrapping_add_signed(value as i32 * stride));
            (0..count).any(|value| has_nan_at(simd, self.format, rows, shifted(value), lanes))
        });
        let Cells::Quad { scales, first_lane } = self.values else { return in_values };
        let offsets = find_offsets(&mut space, &scales, sbuf, false);
        let lanes = LaneMask::of(first_lane..first_lane + LANES / SCALE_GROUP);
        in_values
            || (0..scales.groups()).any(|group| {
                let rows: &[Row] = sbuf.get(scales.part(group));
                offsets[group].iter().any(|&at| {
                    let byte =
                        |lane: usize| rows[at as usize / Row::WORD].0[lane].to_le_bytes()[at as usize % Row::WORD];
                    LaneMask::from_fn(|lane| byte(lane) == u8::MAX).0 & lanes.0 != 0
                })
            })
    }

    /// The values that each partition offers, if the product is sparse.
    pub fn on_offer(&self) -> Option<usize> {
        if let Cells::Choice { count, .. } = self.values { Some(count) } else { None }
    }

    /// Finds the elements. A load takes them last first.
    pub fn operand<'a, const N: usize>(
        &self,
        sbuf: Reader<'a, N>,
        space: [&'a mut Vec<u32>; 2],
        reversed: bool,
    ) -> Operand<'a> {
        let [for_data, for_scales] = space;
        let elements = |tile: &Tile, space| find_elements(space, tile, sbuf, reversed);
        let cell = match self.values {
            Cells::Single => Cell::Single,
            Cells::Pair { stride } => Cell::Pair { stride },
            Cells::Quad { scales, first_lane } => Cell::Quad { scales: elements(&scales, for_scales), first_lane },
            Cells::Choice { count, stride } => Cell::Choice { count, stride },
        };
        let Self { tile, format, reading, .. } = *self;
        Operand { data: elements(&tile, for_data), rows: tile.lanes.into(), format, reading, cell }
    }
}

pub(crate) fn streamed<const N: usize>(
    cx: &mut Lowering,
    at: &Pattern<N>,
    format: Format,
    place: ArrayTile,
) -> Result<Tile> {
    let tile = cx.operand(at, format, place.rows.count, Use::Read)?;
    require!(tile.list.is_none() || format.bits() <= 16 && !format.is_integer(), "PE cannot gather {format}");
    check_streamed(&tile, place).map(|()| tile)
}

fn check_streamed(tile: &Tile, place: ArrayTile) -> Result<()> {
    require!(tile.space == Space::Sbuf, "PE reads only SBUF");
    let [at, first] = [tile.quadrant.into(), place.rows.first].map(|quadrant| quadrant * LANES);
    require!(at == first, "the source starts in partition {at}, but its row group in row {first}");
    require!(tile.list.is_none() || first + place.columns.first == 0, "an indirect operand needs the tile at (0, 0)");
    Ok(())
}

/// The elements in each of a tile's quadrants, counted from its first. `space` holds their offsets.
pub(crate) fn find_elements<'a, const N: usize>(
    space: &'a mut Vec<u32>,
    tile: &Tile,
    sbuf: Reader<'a, N>,
    reversed: bool,
) -> [Elements<'a>; QUADRANTS] {
    let offsets = find_offsets(space, tile, sbuf, reversed);
    let memory = |group: usize| if group < tile.groups() { sbuf.get(tile.part(group)) } else { &[] };
    std::array::from_fn(|group| Elements { memory: memory(group), offsets: offsets[group] })
}

/// The offsets in each of the tile's quadrants, which differ only if it is indirect. `space` holds them.
pub(crate) fn find_offsets<'s, const N: usize>(
    space: &'s mut Vec<u32>,
    tile: &Tile,
    sbuf: Reader<N>,
    reversed: bool,
) -> [&'s [u32]; QUADRANTS] {
    let (elements, lists) = (tile.elements(), if tile.list.is_some() { tile.groups() } else { 1 });
    space.resize(elements * lists, 0);
    for (group, offsets) in space.chunks_mut(elements).enumerate() {
        match tile.list {
            None => tile.walk().fill(offsets),
            Some(list) => {
                let entries = sbuf.get(list.window.read().in_plane(usize::from(list.quadrant) + group));
                offsets.iter_mut().zip(0..).for_each(|(it, position)| *it = tile.indexed(list, entries, 0, position));
            }
        }
        if reversed {
            offsets.reverse();
        }
    }
    std::array::from_fn(|group| &space[group % lists * elements..][..elements])
}
