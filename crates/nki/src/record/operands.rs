//! Which views a call has, and what it does to each.

use super::{Collective, KNOWN_COUNTS, Op, Scalar, View};

/// What a call does to a view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Read,
    Write,
    /// Writes it so that old contents can live on.
    Update,
    /// Reads MX scales, which lie in four partitions of each quadrant that the data has.
    ReadScales {
        lanes: u8,
    },
    WriteScales {
        lanes: u8,
    },
}

impl Role {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::ReadScales { .. })
    }
}

/// A field of a call that may hold views.
trait Operand {
    fn views(&mut self) -> &mut [View];
}

impl Operand for View {
    fn views(&mut self) -> &mut [View] {
        std::slice::from_mut(self)
    }
}

impl Operand for Option<View> {
    fn views(&mut self) -> &mut [View] {
        self.as_mut_slice()
    }
}

impl Operand for Vec<View> {
    fn views(&mut self) -> &mut [View] {
        self
    }
}

impl Operand for Scalar {
    fn views(&mut self) -> &mut [View] {
        match self {
            Self::Tile(view) => view.views(),
            Self::Number(_) => &mut [],
        }
    }
}

impl Operand for Option<Scalar> {
    fn views(&mut self) -> &mut [View] {
        self.as_mut().map_or(&mut [], Operand::views)
    }
}

impl Op {
    /// Visits every view, those that are read first. Tiles of indices are among them.
    pub(crate) fn each_view(&mut self, mut visit: impl FnMut(&mut View, Role)) {
        self.each_operand(|view, role| {
            if let Some(index) = view.index_mut() {
                visit(index, Role::Read);
            }
            visit(view, role);
        });
    }

    /// Visits the call's own operands, those that are read first.
    pub(crate) fn each_operand(&mut self, mut visit: impl FnMut(&mut View, Role)) {
        use Role::*;
        macro_rules! roles {
            ($($role:expr => $($field:ident),+);+) => {{
                $(let role = $role; $($field.views().iter_mut().for_each(|view| visit(view, role));)+)+
            }};
        }
        let unless = |partial: bool| if partial { Update } else { Write };
        match self {
            Self::NcMatmul { dst, stationary, moving, .. } => roles!(Read => stationary, moving; Write => dst),
            Self::NcMatmulMx { dst, stationary, moving, stationary_scale, moving_scale, .. } => {
                let scales = ReadScales { lanes: moving.lanes() };
                roles!(Read => stationary, moving; scales => stationary_scale, moving_scale; Write => dst)
            }
            Self::Activation { dst, data, bias, scale, reduce_res, .. } => {
                roles!(Read => data, bias, scale; Write => dst, reduce_res)
            }
            Self::Activate2 { dst, data, imm0, imm1, relu_param, reduce_res, .. } => {
                roles!(Read => data, imm0, imm1, relu_param; Write => dst, reduce_res)
            }
            Self::NcTranspose { dst, data: src, .. }
            | Self::TensorCopy { dst, src, .. }
            | Self::TensorReduce { dst, data: src, .. }
            | Self::Reciprocal { dst, data: src }
            | Self::BnStats { dst, data: src }
            | Self::BnAggr { dst, data: src }
            | Self::Max8 { dst, src }
            | Self::AffineSelect { dst, on_true_tile: src, .. }
            | Self::TensorPartitionReduce { dst, data: src, .. }
            | Self::SequenceBounds { dst, segment_ids: src }
            | Self::Sendrecv { dst, src, .. } => roles!(Read => src; Write => dst),
            Self::TensorTensor { dst, data1: one, data2: other, .. }
            | Self::NcFindIndex8 { dst, data: one, vals: other }
            | Self::LocalGather { dst, src_buffer: one, index: other, .. }
            | Self::NcNGather { dst, data: one, indices: other } => roles!(Read => one, other; Write => dst),
            Self::TensorScalar { dst, data, operand0, operand1, .. }
            | Self::TensorScalarCumulative { dst, src: data, imm0: operand0, imm1: operand1, .. } => {
                roles!(Read => data, operand0, operand1; Write => dst)
            }
            Self::ScalarTensorTensor { dst, data, operand0, operand1, .. }
            | Self::TensorTensorScan { dst, data0: data, initial: operand0, data1: operand1, .. } => {
                roles!(Read => data, operand0, operand1; Write => dst)
            }
            Self::TensorScalarReduce { dst, data, operand0: one, reduce_init: other, reduce_res, .. }
            | Self::Exponential { dst, src: data, max_value: one, reduce_init: other, reduce_res, .. }
            | Self::RangeSelect { dst, on_true_tile: data, bound0: one, bound1: other, reduce_res, .. } => {
                roles!(Read => data, one, other; Write => dst, reduce_res)
            }
            Self::TensorCopyPredicated { dst, src, predicate, .. } => roles!(Read => src, predicate; Update => dst),
            Self::SelectReduce { dst, predicate, on_true, on_false, reduce_res, .. } => {
                roles!(Read => predicate, on_true, on_false; Write => dst, reduce_res)
            }
            Self::NcMatchReplace8 { dst, data, vals, dst_idx, .. } => roles!(Read => data, vals; Write => dst, dst_idx),
            Self::NcStreamShuffle { dst, src, shuffle_mask } => {
                let skips = shuffle_mask.iter().take(dst.lanes().into()).any(|&lane| lane >= 32);
                roles!(Read => src; unless(skips) => dst)
            }
            Self::QuantizeMx { dst, src, dst_scale } => {
                let scales = WriteScales { lanes: src.lanes() };
                roles!(Read => src; Write => dst; scales => dst_scale)
            }
            Self::Dropout { dst, data, prob } => roles!(Read => data, prob; Write => dst),
            Self::Rand2 { dst, min, max } => roles!(Read => min, max; Write => dst),
            Self::Memset { dst, .. }
            | Self::Rng { dst, .. }
            | Self::RandGetState { dst, .. }
            | Self::Iota { dst, .. }
            | Self::RegisterStore { dst, .. } => roles!(Write => dst),
            Self::SetRngSeed { src_seeds: src }
            | Self::RandSetState { src_seeds: src, .. }
            | Self::RegisterLoad { src, .. }
            | Self::CoreBarrier { data: src } => roles!(Read => src),
            Self::NonzeroWithCount { dst, src, .. } => roles!(Read => src; Update => dst),
            Self::Topk { val_dst, idx_dst, src, .. } => roles!(Read => src; Write => val_dst, idx_dst),
            Self::DmaCopy { dst, src, skip, .. } | Self::DmaTranspose { dst, src, skip, .. } => {
                let may_skip = *skip && src.dynamic.is_some();
                roles!(Read => src; unless(may_skip) => dst)
            }
            Self::DmaCompute { dst, srcs, .. } => roles!(Read => srcs; Write => dst),
            Self::Collective { kind, dst, src, src1, rows, .. } => {
                let second = if *kind == Collective::AllToAllV && *rows & KNOWN_COUNTS == 0 { Update } else { Read };
                roles!(Read => src; second => src1; Write => dst)
            }
            Self::RankId { .. } | Self::RegisterMove { .. } | Self::For { .. } | Self::While { .. } | Self::End {} => {}
        }
    }
}
