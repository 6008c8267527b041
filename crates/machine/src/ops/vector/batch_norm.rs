//! Batch normalisation: its statistics, and its backward pass.

use std::slice;

use hadal_isa::layout::{BatchNormGradAccumulate, BatchNormParamLoad, BatchNormStats, Summary, TensorTensor};
use hadal_isa::{AluOp, ScalarForm};
use hadal_numerics::alu::Operand::{Each, InPlace, Same};
use hadal_numerics::alu::{Alu, FloatOp, Moments};
use hadal_numerics::{Format, Row};

use super::operands::{Order, STREAM, holds, input, one_in_psum, output, paired, stream};
use crate::base::error::Result;
use crate::base::footprint::State;
use crate::base::region::Use;
use crate::datapath::group::buffers;
use crate::datapath::per_lane::PerLane;
use crate::datapath::port::BLOCK;
use crate::lower::kernel::{Kernel, grouped};
use crate::lower::lowering::{Lowering, pointer};

/// The most elements that one instruction takes statistics of.
const LONGEST: usize = 512;

const ADD: Alu = Alu::Float(FloatOp::Add);

const SUBTRACT: Alu = Alu::Float(FloatOp::Subtract);

const MULTIPLY: Alu = Alu::Float(FloatOp::Multiply);

pub(crate) fn statistics(cx: &mut Lowering, op: &BatchNormStats) -> Result<Kernel> {
    triples(cx, op, Order::Straight, [op.src.elements() as f32])
}

/// The even-numbered elements and the odd ones apart, under the counts that the instruction gives.
pub(crate) fn statistics2(cx: &mut Lowering, op: &BatchNormStats, order: Order) -> Result<Kernel> {
    triples(cx, op, order, [op.even_count, op.odd_count])
}

/// Deals the elements into `N` sets, and writes the count, the mean and the sum of squared deviations of each.
fn triples<const N: usize>(cx: &mut Lowering, op: &BatchNormStats, order: Order, counts: [f32; N]) -> Result<Kernel> {
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    require!(src.elements() <= LONGEST, "statistics take at most {LONGEST} elements, not {}", src.elements());
    holds(&dst, 3 * N, "the destination")?;
    order.check(&src)?;
    grouped(op.lanes, move |group| {
        let ([buffer], mut sets, mut seen) = (buffers(group.scratch, [STREAM]), counts.map(|_| Moments::default()), 0);
        stream(&group.port, &src, order, buffer, |rows| {
            for skipped in 0..N {
                sets[(seen + skipped) % N].add(group.port.simd, rows.iter().skip(skipped).step_by(N));
            }
            seen += rows.len();
        });
        let triple = |set: usize| [Row::splat(counts[set].to_bits()), sets[set].mean(), sets[set].squared_deviations()];
        let results: [[Row; 3]; N] = std::array::from_fn(triple);
        group.port.write(&dst, results.as_flattened(), &mut group.state.dither);
    })
}

/// Merges such triples into a mean and a variance.
pub(crate) fn aggregate(cx: &mut Lowering, op: &Summary) -> Result<Kernel> {
    let src = input(cx, &op.src, op.src_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    require!(src.elements() % 3 == 0, "{} elements are not whole triples", src.elements());
    holds(&dst, 2, "the destination")?;
    grouped(op.lanes, move |group| {
        let (mut moments, mut walk, mut triple) = (Moments::default(), src.walk(), [Row::ZERO; 3]);
        for _ in 0..src.elements() / 3 {
            group.port.load(&src, &mut walk, &mut triple);
            moments.merge(&triple);
        }
        group.port.write(&dst, &[moments.mean(), moments.variance()], &mut group.state.dither);
    })
}

/// With `d = x - mean`: the sums of `dy`, of `dy * d * r * r` and of `dy * d * r`.
pub(crate) fn gradient_sums(cx: &mut Lowering, op: &BatchNormGradAccumulate) -> Result<Kernel> {
    let x = input(cx, &op.src0, op.src0_type, op.lanes)?;
    let dy = input(cx, &op.src1, op.src1_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    one_in_psum(&[&x, &dy])?;
    holds(&dy, x.elements(), "the gradient")?;
    holds(&dst, 3, "the destination")?;
    let mut scalar = |at| input(cx, &pointer(ScalarForm::<u32>::Pointer(at))?, op.scalar_type, op.lanes);
    let (mean, r) = (PerLane::Pointer(scalar(op.mean)?), PerLane::Pointer(scalar(op.inverse_deviation)?));
    grouped(op.lanes, move |group| {
        let (simd, mean, r) = (group.port.simd, mean.row(group), r.row(group));
        let [terms, gradients] = buffers(group.scratch, [BLOCK; 2]);
        let (mut x_walk, mut dy_walk, mut sums) = (x.walk(), dy.walk(), [Row::ZERO; 3]);
        for done in (0..x.elements()).step_by(BLOCK) {
            let length = BLOCK.min(x.elements() - done);
            let (terms, dy) = (&mut terms[..length], group.port.view(&dy, &mut dy_walk, &mut gradients[..length]));
            let mut sum = |index: usize, rows: &[Row]| ADD.fold(simd, rows, slice::from_mut(&mut sums[index]), true);
            sum(0, dy);
            group.port.load(&x, &mut x_walk, terms);
            SUBTRACT.map(simd, InPlace, Same(&mean), terms);
            MULTIPLY.map(simd, InPlace, Each(dy), terms);
            for index in [2, 1] {
                MULTIPLY.map(simd, InPlace, Same(&r), terms);
                sum(index, terms);
            }
        }
        group.port.write(&dst, &sums, &mut group.state.dither);
    })
}

pub(crate) fn load_parameters(cx: &mut Lowering, op: &BatchNormParamLoad) -> Result<Kernel> {
    let src = input(cx, &op.src, op.dtype, op.lanes)?;
    holds(&src, 3, "the source")?;
    let (mean, count) = (cx.per_lane(op.mean.form(), Format::F32, op.lanes)?, op.count);
    cx.record.uses(Use::Write, State::BatchNorm);
    grouped(op.lanes, move |group| {
        let mut loaded = [Row::ZERO, Row::ZERO, Row::ZERO, Row::splat(count.to_bits()), mean.row(group)];
        group.port.read(&src, &mut loaded[..3]);
        for (held, loaded) in group.state.batch_norm.iter_mut().zip(&loaded) {
            group.port.mask.merge(held, loaded);
        }
    })
}

/// `dst = a * (count * dy - b - (x - mean) * c)`.
pub(crate) fn back_propagate(cx: &mut Lowering, op: &TensorTensor) -> Result<Kernel> {
    modelled!(op.op == AluOp::BYPASS, "the operation {} in batch_norm_back_prop", op.op);
    let x = input(cx, &op.src0, op.src0_type, op.lanes)?;
    let dy = input(cx, &op.src1, op.src1_type, op.lanes)?;
    let dst = output(cx, &op.dst, op.dst_type, op.lanes)?;
    paired(&[&x, &dy], &dst)?;
    cx.record.uses(Use::Read, State::BatchNorm);
    grouped(op.lanes, move |group| {
        group.port.note_operands(&group.state.batch_norm);
        let (simd, mut terms) = (group.port.simd, [Row::ZERO; BLOCK]);
        group.map([&x, &dy], &dst, |state, [x, dy], results| {
            let ([a, b, c, count, mean], terms) = (&state.batch_norm, &mut terms[..x.len()]);
            SUBTRACT.map(simd, Each(x), Same(mean), terms);
            MULTIPLY.map(simd, InPlace, Same(c), terms);
            MULTIPLY.map(simd, Each(dy), Same(count), results);
            SUBTRACT.map(simd, InPlace, Same(b), results);
            SUBTRACT.map(simd, InPlace, Each(terms), results);
            MULTIPLY.map(simd, InPlace, Same(a), results);
        });
    })
}
