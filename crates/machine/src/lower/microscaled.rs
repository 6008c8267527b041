//! The operands of the microscaled formats, which PE reads and DVE writes.

use hadal_isa::{Indirect, MxPattern, Pattern, Space};
use hadal_numerics::matmul::{QUAD, SCALE_GROUP};
use hadal_numerics::{Format, LANES};

use super::lowering::Lowering;
use crate::base::error::Result;
use crate::base::region::Use;
use crate::datapath::tile::Tile;

/// The quads and the scale bytes of a microscaled operand.
pub(crate) fn microscaled_operand(
    cx: &mut Lowering,
    at: &MxPattern,
    format: Format,
    lanes: u8,
    usage: Use,
) -> Result<[Tile; 2]> {
    let quad = if format == Format::E2m1 { Format::U16 } else { Format::U32 };
    let (quads, first_lane) = (at.count / QUAD as u16, at.scale_partition);
    require!(usize::from(at.count) % QUAD == 0, "{} values are not whole quads", at.count);
    require!(matches!(first_lane, 0 | 4 | 8 | 12), "scales start in partition 0, 4, 8 or 12, not {first_lane}");
    let [data, scales] = if let Some(word) = at.index {
        let form = Indirect { index: hadal_isa::Addressing::of(word), data: at.data, count: quads };
        let data = cx.indirect_operand(word, form, quad, lanes, usage)?;
        let list = data.list.filter(|_| usage == Use::Read).ok_or_else(|| cause!(Gap, "a microscaled scatter"))?;
        [data, cx.indexed_by(list, at.scale, quads, Format::U8, lanes, usage)?]
    } else {
        require!(at.step.unsigned_abs() == 1, "the step of a microscaled operand is 1 or -1, not {}", at.step);
        let walk = |address| Pattern { address, steps: [at.step.into()], counts: [quads] };
        let data = cx.operand(&walk(at.data), quad, lanes, usage)?;
        cx.record.retype_last_access(format);
        let scales = cx.validate(&walk(at.scale), Format::U8, lanes, usage)?;
        let mut access = scales.access(cx.site.core, usage);
        let scaled = access.region.lanes().step_by(SCALE_GROUP);
        let lane_of = |first: usize| first - first % LANES + usize::from(first_lane) + first % LANES / SCALE_GROUP;
        access.region.partitions = scaled.fold(0, |all, first| all | 1 << lane_of(first));
        cx.record.touch(access);
        [data, scales]
    };
    require!([data.space, scales.space] == [Space::Sbuf; 2], "a microscaled operand lies in SBUF");
    Ok([data, scales])
}
