//! The instructions of the vector and Pool engines, and those that the activation engine shares with them.

mod accumulate;
mod arithmetic;
mod batch_norm;
mod compress;
mod copy;
mod elementwise;
mod gather;
mod operands;
mod ramp;
mod random;
mod reduce;
mod search;
mod select;
mod shuffle;
mod wide;

use hadal_isa::{AluOp, Op};
use hadal_numerics::LANES;
use hadal_numerics::alu::Matches;

use self::arithmetic::Family::{Arithmetic, Bitwise};
use self::operands::Order::{Straight, Transposed};
pub(crate) use self::random::Generator;
use crate::error::Result;
use crate::lowering::{Kernel, Lowering, nothing};

/// What a core keeps from one of these instructions to the next.
#[derive(Default)]
pub(crate) struct State {
    mask: Option<[u8; LANES]>,
    table: Option<gather::Table>,
}

/// What 32 lanes of an engine keep for them.
#[derive(Default)]
pub(crate) struct LaneState {
    matches: Matches,
    batch_norm: batch_norm::Parameters,
    table: Vec<hadal_numerics::Row>,
    pub generator: Option<random::Generator>,
}

pub(crate) fn lower(cx: &mut Lowering, op: &Op) -> Option<Result<Kernel>> {
    Some(match op {
        Op::Copy(op) => copy::copy(cx, op),
        Op::Cast(op) => copy::cast(cx, op),
        Op::Memset(op) => copy::memset(cx, op),

        Op::Reciprocal(op) => elementwise::reciprocal(cx, op),
        Op::TensorTensor(op) => elementwise::tensor_tensor(cx, op, Arithmetic),
        Op::TensorTensorBitwise(op) => elementwise::tensor_tensor(cx, op, Bitwise),
        Op::TensorTensorAddBf16(op) => elementwise::tensor_tensor_bf16(cx, op, AluOp::ADD),
        Op::TensorTensorMultiplyBf16(op) => elementwise::tensor_tensor_bf16(cx, op, AluOp::MULTIPLY),
        Op::TensorTensorSubtractBf16(op) => elementwise::tensor_tensor_bf16(cx, op, AluOp::SUBTRACT),
        Op::TensorScalar(op) => elementwise::tensor_scalar(cx, op, Arithmetic, Straight),
        Op::TensorScalarBitwise(op) => elementwise::tensor_scalar(cx, op, Bitwise, Straight),
        Op::TransposeTensorScalar(op) => elementwise::tensor_scalar(cx, op, Arithmetic, Transposed),
        Op::TensorScalarPtr(op) => elementwise::tensor_scalar_ptr(cx, op, Arithmetic),
        Op::TensorScalarPtrBitwise(op) => elementwise::tensor_scalar_ptr(cx, op, Bitwise),
        Op::ScalarTensorTensor(op) => elementwise::scalar_tensor_tensor(cx, op, Arithmetic),
        Op::ScalarTensorTensorBitwise(op) => elementwise::scalar_tensor_tensor(cx, op, Bitwise),
        Op::TensorTensorScan(op) => elementwise::scan(cx, op),
        Op::TensorScalarAddr(op) => wide::tensor_scalar_addr(cx, op),

        Op::TensorScalarCacheReduce(op) => accumulate::cache_reduce(cx, op),
        Op::TensorScalarCacheCumulative(op) => accumulate::cache_cumulative(cx, op),
        Op::Exponential(op) => accumulate::exponential(cx, op),
        Op::DveReadAccumulator(op) => accumulate::read(cx, op),

        Op::TensorReduce(op) => reduce::tensor_reduce(cx, op, Arithmetic, Straight),
        Op::TensorReduceBitwise(op) => reduce::tensor_reduce(cx, op, Bitwise, Straight),
        Op::TransposeTensorReduce(op) => reduce::tensor_reduce(cx, op, Arithmetic, Transposed),
        Op::TransposeTensorReduceBitwise(op) => reduce::tensor_reduce(cx, op, Bitwise, Transposed),
        Op::TensorReduceAddBf16(op) => reduce::tensor_reduce_bf16(cx, op, AluOp::ADD),
        Op::TensorReduceMaxBf16(op) => reduce::tensor_reduce_bf16(cx, op, AluOp::MAX),
        Op::Pool(op) => reduce::pool(cx, op),
        Op::TensorCumulative(op) => reduce::cumulative(cx, op, Arithmetic),
        Op::TensorCumulativeBitwise(op) => reduce::cumulative(cx, op, Bitwise),
        Op::CrossLaneReduce(op) => reduce::cross_lane(cx, op, Arithmetic),
        Op::CrossLaneReduceBitwise(op) => reduce::cross_lane(cx, op, Bitwise),

        Op::LoadMask(op) => shuffle::load_mask(cx, op),
        Op::StreamShuffle(op) => shuffle::shuffle(cx, op),
        Op::StreamTranspose(op) => shuffle::transpose(cx, op),

        Op::CopyPredicated(op) => select::copy_predicated(cx, op),
        Op::CastPredicated(op) => select::cast_predicated(cx, op),
        Op::CopyPredicatedScalar(op) => select::copy_predicated_scalar(cx, op),
        Op::TensorScalarSelect(op) => select::tensor_scalar_select(cx, op),
        Op::SelectReduce(op) => select::select_reduce(cx, op),
        Op::RangeSelect(op) => select::range_select(cx, op),
        Op::Iota(op) => ramp::iota(cx, op),
        Op::AffineSelect(op) => ramp::affine_select(cx, op),

        Op::Max8(op) => search::max8(cx, op),
        Op::MatchValueLoad(op) => search::match_value_load(cx, op),
        Op::FindIndex8(op) => search::find_index8(cx, op),
        Op::MatchReplace8(op) => search::match_replace8(cx, op),
        Op::ReadIndices(op) => search::read_indices(cx, op),

        Op::PoolBufferLoad(op) => gather::buffer_load(cx, op),
        Op::Gather(op) => gather::gather(cx, op),
        Op::IndirectCopy(op) => gather::indirect_copy(cx, op),

        Op::BatchNormStats(op) => batch_norm::statistics(cx, op),
        Op::BatchNormStats2(op) => batch_norm::statistics2(cx, op, Straight),
        Op::TransposeBatchNormStats2(op) => batch_norm::statistics2(cx, op, Transposed),
        Op::BatchNormAggregate(op) => batch_norm::aggregate(cx, op),
        Op::BatchNormGradAccumulate(op) => batch_norm::gradient_sums(cx, op),
        Op::BatchNormParamLoad(op) => batch_norm::load_parameters(cx, op),
        Op::BatchNormBackProp(op) => batch_norm::back_propagate(cx, op),
        // The reciprocals that it loads stand for divisions, which the statistics do themselves.
        Op::LoadParameterRam(_) => nothing(),

        Op::QuantizeMx(op) => compress::quantize_mx(cx, op),
        Op::SparsityCompress(op) => compress::records(cx, op),
        Op::SparsityCompressTag(op) => compress::values_and_tags(cx, op),
        Op::Rng(op) => random::rng(cx, op),
        Op::Rand2(op) => random::uniform(cx, op),
        Op::Dropout(op) => random::dropout(cx, op),
        Op::RandGetState(op) => random::get_state(cx, op),
        Op::RandSetState(op) => random::set_state(cx, op),
        Op::SetRngSeed(op) => random::set_seed(cx, op),
        _ => return None,
    })
}
