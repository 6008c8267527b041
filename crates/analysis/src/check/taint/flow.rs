//! Which of an instruction's results each element of its sources can change.

use hadal_isa::{Op, PerformanceMode};
use hadal_machine::observe::{Step, View};

/// How the sources of an instruction reach its results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::check) enum Flow {
    /// Each reaches those at the same part of the walk, in its own lane: one to one, a window to one, or a scalar to
    /// all. It also reaches the accumulator, if that is used.
    Along,
    /// Each can reach all in its own lane, and so can the accumulator.
    InLane,
    /// Each reaches those at the same part of the walk, in every lane.
    AcrossLanes,
    /// The first element fills the last column of the array.
    Columns,
    /// Each can reach all, and the weights or the accumulator.
    Anywhere,
}

impl Flow {
    /// `None` if the sources may do more than that: reach other state, steer the program, or make it fail. That is
    /// always a safe answer, and only costs further runs.
    pub fn of(step: &Step, view: &View) -> Option<Self> {
        let op = view.program().instruction(step.site)?.op;
        // Indices are sources too, and can make the run fail. What they reach is not among an instruction's operands.
        let is_direct = match &op {
            Op::StreamShuffle(op) | Op::StreamTranspose(op) => !op.src.is_indirect() && !op.dst.is_indirect(),
            _ => view.operands(step.site) == step.accesses,
        };
        Self::with_direct_operands(&op).filter(|_| is_direct)
    }

    fn with_direct_operands(op: &Op) -> Option<Self> {
        Some(match op {
            Op::Ldweights(op) if op.tagged => return None,
            Op::Ldweights(op) if op.performance == PerformanceMode::NONE => Self::Columns,
            Op::Matmul(op) if op.performance == PerformanceMode::NONE => Self::AcrossLanes,
            Op::CrossLaneReduce(_) | Op::CrossLaneReduceBitwise(_) => Self::AcrossLanes,

            Op::Activate(_)
            | Op::Activate2(_)
            | Op::ActivateQuantize(_)
            | Op::Copy(_)
            | Op::Cast(_)
            | Op::Reciprocal(_)
            | Op::Exponential(_)
            | Op::TensorTensor(_)
            | Op::TensorTensorBitwise(_)
            | Op::TensorTensorAddBf16(_)
            | Op::TensorTensorMultiplyBf16(_)
            | Op::TensorTensorSubtractBf16(_)
            | Op::TensorScalar(_)
            | Op::TensorScalarBitwise(_)
            | Op::TensorScalarPtr(_)
            | Op::TensorScalarPtrBitwise(_)
            | Op::TensorScalarCacheReduce(_)
            | Op::ScalarTensorTensor(_)
            | Op::ScalarTensorTensorBitwise(_)
            | Op::CopyPredicated(_)
            | Op::CastPredicated(_)
            | Op::CopyPredicatedScalar(_)
            | Op::TensorScalarSelect(_)
            | Op::SelectReduce(_)
            | Op::RangeSelect(_)
            | Op::AffineSelect(_)
            | Op::TensorReduce(_)
            | Op::TensorReduceBitwise(_)
            | Op::TensorReduceAddBf16(_)
            | Op::TensorReduceMaxBf16(_)
            | Op::Pool(_) => Self::Along,

            Op::ActivationReadAccumulator(_)
            | Op::DveReadAccumulator(_)
            | Op::TensorScalarCacheCumulative(_)
            | Op::TensorTensorScan(_)
            | Op::TensorCumulative(_)
            | Op::TensorCumulativeBitwise(_)
            | Op::Max8(_)
            | Op::BatchNormStats(_)
            | Op::BatchNormStats2(_)
            | Op::BatchNormAggregate(_) => Self::InLane,

            Op::Ldweights(_)
            | Op::LdweightsMx(_)
            | Op::Matmul(_)
            | Op::MatmulMx(_)
            | Op::MatmulSparse(_)
            | Op::QuantizeMx(_)
            | Op::StreamShuffle(_)
            | Op::StreamTranspose(_)
            | Op::TransposeTensorScalar(_)
            | Op::TransposeTensorReduce(_)
            | Op::TransposeTensorReduceBitwise(_)
            | Op::TransposeBatchNormStats2(_) => Self::Anywhere,
            _ => return None,
        })
    }
}
