//! Scalar operands: one value for all lanes, or one in memory for each.

use hadal_numerics::Row;

use super::group::Group;
use super::tile::Tile;

#[derive(Clone, Copy)]
pub(crate) enum PerLane {
    Inline(u32),
    Pointer(Tile),
}

impl PerLane {
    /// The same scalar, moved as raw bits.
    pub fn bits(self) -> Self {
        match self {
            Self::Pointer(tile) => Self::Pointer(tile.bits()),
            inline => inline,
        }
    }

    pub fn row(&self, group: &Group) -> Row {
        let mut value = [Row::ZERO];
        match self {
            Self::Inline(bits) => {
                value = [Row::splat(*bits)];
                if f32::from_bits(*bits).is_nan() {
                    group.port.note_operands(&value);
                }
            }
            Self::Pointer(tile) => group.port.read(tile, &mut value),
        }
        value[0]
    }
}
