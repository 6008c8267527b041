//! Chooses the engine of each call that leaves it open, and who makes each transfer's descriptors.

use hadal_isa::{Generation, Space};

use crate::kernel::{Kernel, Settings, Tiles};
use crate::record::{DgeMode, Op, Operator, Type, View, Wish};

/// The cycles that an instruction takes beyond its elements, roughly.
const OVERHEAD: u64 = 128;
/// The cycles for an element that is written more than some bytes from the one before it, likewise.
const SCATTER: u64 = 4;
const NEAR: i64 = 16;

/// The cycles that have been given to the two engines that can empty PSUM.
#[derive(Default)]
struct Load {
    scalar: u64,
    vector: u64,
}

pub(crate) fn run(kernel: &mut Kernel) {
    let (settings, tiles) = (&kernel.settings, &kernel.tiles);
    for core in &mut kernel.cores {
        let mut load = Load::default();
        for call in &mut core.calls {
            choose(settings, tiles, &load, &mut call.op);
            load.add(&mut call.op);
        }
    }
}

fn choose(settings: &Settings, tiles: &Tiles, load: &Load, op: &mut Op) {
    let generation = settings.generation;
    let in_psum = |view: &View| tiles.space(view) == Some(Space::Psum);
    match op {
        Op::TensorCopy { dst, src, engine: engine @ Wish::Unknown } => {
            let can_use_act =
                generation != Generation::Sunda && in_psum(src) && !in_psum(dst) && !src.dtype.code().is_integer();
            *engine = if can_use_act && load.scalar < load.vector { Wish::Scalar } else { Wish::Vector };
        }
        Op::TensorTensor { dst, data1, data2, op, engine: engine @ Wish::Unknown } => {
            let is_whole = |view: &View| matches!(view.dtype, Type::Int32 | Type::Uint32) && !in_psum(view);
            let is_exact = is_whole(dst) && is_whole(data1) && is_whole(data2) && !op.code().is_bitwise();
            *engine = if is_exact || *op == Operator::Power { Wish::Gpsimd } else { Wish::Vector };
        }
        Op::TensorScalar { op0, op1, engine: engine @ Wish::Unknown, .. } => {
            let needs_pool = [op0, op1].iter().any(|op| matches!(op, Operator::Rsqrt | Operator::Power));
            *engine = if needs_pool { Wish::Gpsimd } else { Wish::Vector };
        }
        Op::Memset { engine: engine @ Wish::Unknown, .. } | Op::Rng { engine: engine @ Wish::Unknown, .. } => {
            *engine = Wish::Vector
        }
        Op::RandSetState { engine: engine @ Wish::Unknown, .. }
        | Op::RandGetState { engine: engine @ Wish::Unknown, .. } => *engine = Wish::Gpsimd,
        Op::DmaCopy { dst, src, dge_mode, engine, .. } => {
            let is_dynamic = dst.dynamic.is_some() || src.dynamic.is_some();
            let has_hardware = generation.capabilities().hardware_dma && dst.dtype == src.dtype;
            *dge_mode = match *dge_mode {
                _ if dst.has_vector_offset() || src.has_vector_offset() => DgeMode::Swdge,
                DgeMode::Unknown | DgeMode::None if is_dynamic => DgeMode::Swdge,
                DgeMode::Unknown if settings.legacy => DgeMode::None,
                DgeMode::Unknown if has_hardware && tiles.space(src).is_none() => DgeMode::Hwdge,
                DgeMode::Unknown => DgeMode::Swdge,
                asked => asked,
            };
            *engine = match (*dge_mode, *engine) {
                (DgeMode::Hwdge, Wish::Scalar) => Wish::Scalar,
                (DgeMode::Hwdge, _) => Wish::Sync,
                (DgeMode::Swdge, _) => Wish::Gpsimd,
                _ => static_issuer(tiles, src),
            };
        }
        _ => {}
    }
}

/// A store waits for its data, so it must not hold up the engine that starts loads. AWS's compiler does likewise.
pub(crate) fn static_issuer(tiles: &Tiles, src: &View) -> Wish {
    if tiles.space(src).is_some() { Wish::Gpsimd } else { Wish::Sync }
}

impl Load {
    fn add(&mut self, op: &mut Op) {
        let load = match op.engine() {
            Some(Wish::Scalar) => &mut self.scalar,
            Some(Wish::Vector) => &mut self.vector,
            _ => return,
        };
        let mut longest = 0;
        op.each_operand(|view, role| {
            let scatters = role.writes() && view.free().loops.first().is_some_and(|it| it.step.abs() > NEAR);
            longest = longest.max(view.width() * if scatters { SCATTER } else { 1 });
        });
        *load += longest + OVERHEAD;
    }
}

impl Op {
    /// The engine whose datapath computes it; `None` for transfers and for what sequencers do.
    pub(crate) fn engine(&self) -> Option<Wish> {
        use Op::*;
        Some(match self {
            NcMatmul { .. } | NcMatmulMx { .. } => Wish::Tensor,
            Activation { .. } | Activate2 { .. } => Wish::Scalar,
            NcTranspose { engine, .. }
            | TensorCopy { engine, .. }
            | Memset { engine, .. }
            | TensorTensor { engine, .. }
            | TensorScalar { engine, .. }
            | Rng { engine, .. }
            | RandSetState { engine, .. }
            | RandGetState { engine, .. } => *engine,
            ScalarTensorTensor { .. }
            | TensorReduce { .. }
            | TensorScalarReduce { .. }
            | TensorScalarCumulative { .. }
            | TensorTensorScan { .. }
            | Reciprocal { .. }
            | Exponential { .. }
            | TensorCopyPredicated { .. }
            | SelectReduce { .. }
            | RangeSelect { .. }
            | BnStats { .. }
            | BnAggr { .. }
            | Max8 { .. }
            | NcFindIndex8 { .. }
            | NcMatchReplace8 { .. }
            | NcStreamShuffle { .. }
            | QuantizeMx { .. }
            | Dropout { .. }
            | SetRngSeed { .. }
            | Rand2 { .. } => Wish::Vector,
            Iota { .. }
            | AffineSelect { .. }
            | TensorPartitionReduce { .. }
            | LocalGather { .. }
            | NcNGather { .. }
            | NonzeroWithCount { .. }
            | SequenceBounds { .. }
            | Topk { .. } => Wish::Gpsimd,
            DmaCopy { .. }
            | DmaTranspose { .. }
            | DmaCompute { .. }
            | Sendrecv { .. }
            | CoreBarrier { .. }
            | Collective { .. }
            | RankId { .. }
            | RegisterMove { .. }
            | RegisterLoad { .. }
            | RegisterStore { .. }
            | For { .. }
            | While { .. }
            | End {} => return None,
        })
    }
}
