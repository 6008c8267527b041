//! Folds along the free axis and across lanes.

use std::slice;

use hadal_isa::layout::{CrossLaneReduce, Pool, TensorReduce};
use hadal_isa::{AluOp, CrossLaneOp, Dtype, PoolOp, ReduceSpan};
use hadal_numerics::alu::Operand::{InPlace, Same};
use hadal_numerics::alu::{Alu, FloatOp};
use hadal_numerics::transpose::transpose;
use hadal_numerics::{LANES, LaneMask, Row};

use super::arithmetic::{Family, decode, scale};
use super::operands::{Order, STREAM, holds, input, output, paired, stream};
use crate::base::error::Result;
use crate::datapath::group::{Group, buffers};
use crate::datapath::tile::Tile;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::Lowering;

/// A fold of each window of a source, from its first element and in stream order.
struct Reduction {
    src: Tile,
    dst: Tile,
    alu: Alu,
    window: usize,
    /// Multiplies each result.
    factor: f32,
}

impl Reduction {
    fn new(cx: &mut Lowering, op: &TensorReduce, family: Family) -> Result<Self> {
        let (domain, [alu]) = decode(cx, family, [op.op], &[op.src_type, op.dst_type])?;
        modelled!(!op.negate || !domain.is_raw(), "the negation of raw bits");
        let src = input(cx, &op.src, op.src_type, op.lanes)?.bits_if(domain.is_raw());
        let dst = output(cx, &op.dst, op.dst_type, op.lanes)?.bits_if(domain.is_raw());
        Ok(Self { src, dst, alu, window: window(&src, op.span)?, factor: if op.negate { -1.0 } else { 1.0 } })
    }

    fn kernel(self, order: Order) -> Result<Kernel> {
        holds(&self.dst, self.src.elements() / self.window, "the destination")?;
        order.check(&self.src)?;
        grouped(self.src.lanes, move |group| self.run(group, order))
    }

    fn run(&self, group: &mut Group, order: Order) {
        let (simd, window) = (group.port.simd, self.window);
        let [buffer, results] = buffers(group.scratch, [STREAM, self.dst.elements()]);
        let (mut done, mut seen) = (0, 0);
        stream(&group.port, &self.src, order, buffer, |mut rows| {
            while !rows.is_empty() {
                // Either whole windows, or a part of one.
                let windows = if seen == 0 { rows.len() / window } else { 0 };
                let (taken, rest) = rows.split_at((windows * window).max(rows.len().min(window - seen)));
                self.alu.fold(simd, taken, &mut results[done..done + windows.max(1)], seen > 0);
                (done, seen, rows) = (done + (seen + taken.len()) / window, (seen + taken.len()) % window, rest);
            }
        });
        scale(simd, results, self.factor);
        group.port.write(&self.dst, results, &mut group.state.dither);
    }
}

/// The elements in the dimensions that a span covers.
pub(crate) fn window(src: &Tile, span: ReduceSpan) -> Result<usize> {
    let dimensions = span.dimensions().ok_or_else(|| cause!(IllegalInstruction, "{span} is not a span"))?;
    Ok(src.counts[..dimensions].iter().map(|&count| usize::from(count)).product())
}

pub(crate) fn tensor_reduce(cx: &mut Lowering, op: &TensorReduce, family: Family, order: Order) -> Result<Kernel> {
    Reduction::new(cx, op, family)?.kernel(order)
}

/// The forms of v2 whose opcode gives the operation.
pub(crate) fn tensor_reduce_bf16(cx: &mut Lowering, op: &TensorReduce, implied: AluOp) -> Result<Kernel> {
    require!(op.src_type == Dtype::BF16, "the source must be bf16");
    modelled!([implied, AluOp::BYPASS].contains(&op.op), "the operation {} where the opcode says {implied}", op.op);
    let mut general = *op;
    general.op = implied;
    tensor_reduce(cx, &general, Family::Arithmetic, Order::Straight)
}

pub(crate) fn pool(cx: &mut Lowering, op: &Pool) -> Result<Kernel> {
    let (fold, factor) = match op.op {
        PoolOp::MAX => (FloatOp::Max, 1.0),
        PoolOp::AVERAGE => (FloatOp::Add, op.scale),
        other => return Err(cause!(IllegalInstruction, "{other} is not a pooling operation")),
    };
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    Reduction { src, dst, alu: Alu::Float(fold), window: window(&src, op.span)?, factor }.kernel(Order::Straight)
}

/// Writes each running value of a reduction.
pub(crate) fn cumulative(cx: &mut Lowering, op: &TensorReduce, family: Family) -> Result<Kernel> {
    let Reduction { src, dst, alu, window, factor } = Reduction::new(cx, op, family)?;
    paired(&[&src], &dst)?;
    grouped(op.lanes, move |group| {
        let (simd, mut running, mut positions) = (group.port.simd, Row::ZERO, (0..window).cycle());
        group.map([&src], &dst, |_, [x], results| {
            for ((x, result), position) in x.iter().zip(&mut *results).zip(&mut positions) {
                match position {
                    0 => running = *x,
                    _ => alu.map(simd, InPlace, Same(x), slice::from_mut(&mut running)),
                }
                *result = running;
            }
            scale(simd, results, factor);
        });
    })
}

/// Folds the lanes in order at each position, and then perhaps the positions in order.
pub(crate) fn cross_lane(cx: &mut Lowering, op: &CrossLaneReduce, family: Family) -> Result<Kernel> {
    let code = match op.op {
        CrossLaneOp::ADD | CrossLaneOp::AVERAGE => AluOp::ADD,
        CrossLaneOp::MAX => AluOp::MAX,
        CrossLaneOp::OR => AluOp::OR,
        CrossLaneOp::AND => AluOp::AND,
        CrossLaneOp::XOR => AluOp::XOR,
        other => return Err(cause!(IllegalInstruction, "{other} is not a fold across lanes")),
    };
    let (domain, [alu]) = decode(cx, family, [code], &[op.src_type, op.dst_type])?;
    let src = input(cx, &op.src, op.src_type, op.lanes)?.bits_if(domain.is_raw());
    let dst = output(cx, &op.dst, op.dst_type, 1)?.bits_if(domain.is_raw());
    let (per_position, factor) = (op.per_position, if op.op == CrossLaneOp::AVERAGE { op.scale } else { 1.0 });
    holds(&dst, if per_position { src.elements() } else { 1 }, "the destination")?;
    modelled!(src.list.is_none(), "an indirect source in a fold across lanes");
    // A lone group has every quadrant, and here takes the part of each in turn.
    grouped(1, move |Group { port, state, scratch, .. }| {
        let [block, lanes, folds] = buffers(scratch, [LANES, LANES, src.elements().div_ceil(LANES)]);
        for group in 0..src.groups() {
            port.group = group;
            let (mut walk, used) = (src.walk(), LANES.min(usize::from(src.lanes) - group * LANES));
            port.mask = LaneMask::of(0..used);
            for (fold, first) in folds.iter_mut().zip((0..).step_by(LANES)) {
                let positions = port.view(&src, &mut walk, &mut block[..LANES.min(src.elements() - first)]);
                transpose(port.simd, positions, &mut lanes[..used]);
                scale(port.simd, &mut lanes[..used], factor);
                alu.fold(port.simd, &lanes[..used], slice::from_mut(fold), group > 0);
            }
        }
        (port.group, port.mask) = (0, LaneMask::of(0..1));
        let folds: &[u32] = &bytemuck::cast_slice(folds)[..src.elements()];
        let total = if per_position { None } else { folds.iter().copied().reduce(|a, b| alu.apply(a, b)) };
        let mut walk = dst.walk();
        for results in total.as_ref().map_or(folds, slice::from_ref).chunks(LANES) {
            block.iter_mut().zip(results).for_each(|(row, &result)| row.0[0] = result);
            port.store(&dst, &mut walk, &block[..results.len()], &mut state.dither);
        }
    })
}
