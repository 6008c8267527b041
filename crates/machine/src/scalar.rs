//! Scalar operands: one value for all lanes, or one in memory for each.

use hadal_isa::{Pattern, ScalarForm};
use hadal_numerics::{Format, Row};

use crate::error::Result;
use crate::lanes::Group;
use crate::lowering::Lowering;
use crate::observe::Use;
use crate::tile::Tile;

/// The top bit of an address word, which takes the address from a register.
const FROM_REGISTER: u32 = 1 << 31;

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

/// The one element that a scalar in memory is.
pub(crate) fn pointer<T>(scalar: ScalarForm<T>) -> Result<Pattern<1>> {
    let address = match scalar {
        ScalarForm::Pointer(address) => address,
        ScalarForm::Register(register) => FROM_REGISTER | u32::from(register),
        ScalarForm::Unknown(source) => return Err(cause!(Gap, "a scalar whose source byte is {source}")),
        ScalarForm::Inline(_) => return Err(cause!(IllegalInstruction, "this scalar must be in memory")),
    };
    Ok(Pattern { address, steps: [0], counts: [1] })
}

impl Lowering<'_> {
    pub fn per_lane(&mut self, scalar: ScalarForm, format: Format, lanes: u8) -> Result<PerLane> {
        match scalar {
            ScalarForm::Inline(bits) => Ok(PerLane::Inline(bits)),
            _ => self.operand(&pointer(scalar)?, format, lanes, Use::Read).map(PerLane::Pointer),
        }
    }
}
