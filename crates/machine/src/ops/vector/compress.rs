//! The instructions that prepare PE's operands: microscaled and sparse.

use hadal_isa::layout::{QuantizeMx, SparsityCompress, SparsityCompressTag};
use hadal_isa::{Dtype, Extreme, ReduceSpan};
use hadal_numerics::matmul::{QUAD, SCALE_GROUP, quantize};
use hadal_numerics::{Format, LANES, LaneMask, Row};

use super::operands::{Order, holds, input, output};
use super::reduce::window;
use crate::base::error::Result;
use crate::base::region::Use;
use crate::datapath::group::{Group, buffers};
use crate::datapath::port::Port;
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;
use crate::lower::microscaled::microscaled_operand;

/// The elements that a block keeps, and the most that it can have: a tag has four bits.
const KEPT: usize = 4;

const LONGEST_BLOCK: usize = 16;

pub(crate) fn quantize_mx(cx: &mut Lowering, op: &QuantizeMx) -> Result<Kernel> {
    require!(matches!(op.src_type, Dtype::BF16 | Dtype::FP16), "the source is bf16 or fp16, not {}", op.src_type);
    let (format, top) = match op.dst_type {
        Dtype::E4M3 => (Format::E4m3Fn, cx.core_image.fp8.emax_fp8_e4m3),
        Dtype::E5M2 => (Format::E5m2, cx.core_image.fp8.emax_fp8_e5m2),
        other => return Err(cause!(IllegalInstruction, "the results are e4m3 or e5m2, not {other}")),
    };
    require!(usize::from(op.lanes) % SCALE_GROUP == 0, "{} lanes are not whole blocks of 8", op.lanes);
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let [quads, scales] = microscaled_operand(cx, &op.dst, format, op.lanes, Use::Write)?;
    let dst = Tile { format, steps: [1, quads.steps[0], 0, 0], counts: [QUAD as u16, quads.counts[0], 1, 1], ..quads };
    holds(&dst, src.elements(), "the destination")?;
    let first_lane = usize::from(op.dst.scale_partition);
    grouped(op.lanes, move |Group { port, state, scratch, .. }| {
        let [values, bytes] = buffers(scratch, [src.elements(), scales.elements()]);
        port.read(&src, values);
        quantize(port.simd, values, top, bytes, first_lane);
        port.write(&dst, values, &mut state.dither);
        port.mask = LaneMask::of(first_lane..first_lane + port.mask.0.count_ones() as usize / SCALE_GROUP);
        port.write(&scales.bits(), bytes, &mut state.dither);
    })
}

/// The choice of each block's four most extreme elements.
#[derive(Clone, Copy)]
struct Compression {
    src: Tile,
    order: Order,
    block: usize,
    /// Is larger for a more extreme element.
    key: fn(f32) -> f32,
}

impl Compression {
    fn new(src: Tile, op: Extreme, span: ReduceSpan, transposes: bool) -> Result<Self> {
        let key: fn(f32) -> f32 = match op {
            Extreme::MAX => |x| x,
            Extreme::MIN => |x| -x,
            Extreme::ABS_MAX => f32::abs,
            Extreme::ABS_MIN => |x| -x.abs(),
            other => return Err(cause!(IllegalInstruction, "{other} does not choose elements")),
        };
        let (order, block) = (if transposes { Order::Transposed } else { Order::Straight }, window(&src, span)?);
        order.check(&src)?;
        require!((KEPT..=LONGEST_BLOCK).contains(&block), "a block has 4 to 16 elements, not {block}");
        Ok(Self { src, order, block, key })
    }

    fn kept(&self) -> usize {
        self.src.elements() / self.block * KEPT
    }

    /// The values kept and their positions, least extreme first. Of equals, the earlier is the more extreme.
    fn run<'s>(&self, port: &Port, scratch: &'s mut Vec<Row>) -> [&'s mut [Row]; 2] {
        let (all, kept) = (self.src.elements(), self.kept());
        let [loaded, arranged, values, tags] = buffers(scratch, [all, all, kept, kept]);
        port.read(&self.src, loaded);
        for (number, block) in self.order.arrange(port.simd, loaded, arranged).chunks(self.block).enumerate() {
            for lane in 0..LANES {
                let key = |position: usize| (self.key)(block[position].floats()[lane]) + 0.0;
                let mut ranking: [usize; LONGEST_BLOCK] = std::array::from_fn(|position| position);
                ranking[..self.block].sort_by(|&one, &other| key(other).total_cmp(&key(one)));
                for (slot, &position) in (number * KEPT..).zip(ranking[..KEPT].iter().rev()) {
                    (values[slot].0[lane], tags[slot].0[lane]) = (block[position].0[lane], position as u32);
                }
            }
        }
        [values, tags]
    }
}

/// Each result is a record: the value in its low half, and the tag in its high half.
pub(crate) fn records(cx: &mut Lowering, op: &SparsityCompress) -> Result<Kernel> {
    let compression = Compression::new(input(cx, &op.src, op.src_type, op.lanes)?, op.op, op.span, op.transpose)?;
    let (format, dst) = (cx.format(op.data_type)?, output(cx, &op.dst, op.record_type, op.lanes)?.bits());
    let fits = matches!(op.record_type, Dtype::U16 | Dtype::U32) && dst.format.bits() == 2 * format.bits();
    require!(fits, "a record of {} cannot hold {format} and a tag", op.record_type);
    holds(&dst, compression.kept(), "the destination")?;
    grouped(op.lanes, move |Group { port, state, scratch, .. }| {
        let [values, tags] = compression.run(port, scratch);
        for (value, tag) in values.iter_mut().zip(tags) {
            let code = |lane: usize| format.encode_f32(value.floats()[lane], port.overflow) as u32;
            *value = Row::from_fn(|lane| code(lane) | tag.0[lane] << format.bits());
        }
        port.write(&dst, values, &mut state.dither);
    })
}

pub(crate) fn values_and_tags(cx: &mut Lowering, op: &SparsityCompressTag) -> Result<Kernel> {
    let compression = Compression::new(input(cx, &op.src, op.src_type, op.lanes)?, op.op, op.span, op.transpose)?;
    let dst = output(cx, &op.dst, op.data_type, op.lanes)?;
    let tag_dst = output(cx, &op.tags, op.tag_type, op.lanes)?.bits();
    let per_word = if op.pack_tags { KEPT } else { 1 };
    require!(
        op.tag_type.is_integer() && (per_word == 1 || tag_dst.format.bits() == 16),
        "tags cannot be {}",
        op.tag_type
    );
    holds(&dst, compression.kept(), "the destination")?;
    holds(&tag_dst, compression.kept() / per_word, "the destination of the tags")?;
    grouped(op.lanes, move |Group { port, state, scratch, .. }| {
        let [values, tags] = compression.run(port, scratch);
        for word in 0..tag_dst.elements() {
            let parts = &tags[word * per_word..][..per_word];
            tags[word] = Row::from_fn(|lane| parts.iter().rfold(0, |packed, tag| packed << 4 | tag.0[lane]));
        }
        port.write(&dst, values, &mut state.dither);
        port.write(&tag_dst, &tags[..tag_dst.elements()], &mut state.dither);
    })
}
