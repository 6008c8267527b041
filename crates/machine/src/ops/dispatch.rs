//! Sends each instruction to its handler.

use hadal_isa::{AluOp, Events, Form, Instruction, Membership, Op, opcode_name};

use super::vector::arithmetic::Family::{Arithmetic, Bitwise};
use super::vector::operands::Order::{Straight, Transposed};
use super::vector::{
    accumulate, batch_norm, compress, copy, elementwise, gather, positions, ramp, random, reduce, search, select,
    shuffle, wide,
};
use super::{activation, collective, control, dma, pe};
use crate::base::error::{Cause, Result};
use crate::image::activation_tables::set_named;
use crate::lower::events::check_events;
use crate::lower::kernel::{Kernel, nothing};
use crate::lower::lowering::Lowering;
use crate::lower::register_op::RegisterOp;

/// A lowered instruction, without what its [`Lowering`] has collected.
pub(crate) struct Lowered {
    pub events: Events,
    pub kernel: Result<Kernel>,
    /// Its row of the table; `None` if no row explains it.
    pub form: Option<&'static Form>,
    pub has_breakpoint: bool,
}

pub(crate) fn lower(cx: &mut Lowering) -> Lowered {
    let instruction = Instruction::decode_at(cx.generation, cx.stream(), cx.site.index);
    let (events, kernel) = match admit(cx, &instruction) {
        Ok(()) => (collective::trigger::engine_events(cx, &instruction), dispatch(cx, &instruction)),
        Err(cause) => (Events::default(), Err(cause)),
    };
    Lowered { events, kernel, form: instruction.op.form(), has_breakpoint: instruction.has_breakpoint() }
}

/// Checks the opcode and the events block, which every engine's sequencer does alike.
fn admit(cx: &Lowering, instruction: &Instruction) -> Result<()> {
    let (generation, engine, opcode) = (cx.generation, cx.site.engine, instruction.opcode());
    let name = || name_of(opcode);
    ensure!(generation.engines().contains(&engine), BadOpcode, "{generation} has no {engine} engine");
    let membership = match instruction.op.form() {
        Some(form) => form.membership(generation, engine),
        None => generation.membership(engine, opcode),
    };
    ensure!(membership != Membership::Absent, BadOpcode, "{} is not on the roster of {generation}'s {engine}", name());
    modelled!(membership != Membership::Unknown, "{} on {engine}: its engines are not public", name());
    if let Op::Raw(raw) = &instruction.op {
        let byte = raw.stray_byte().ok_or_else(|| cause!(Gap, "{}", name()))?;
        return Err(cause!(Gap, "{} with the value {:#04x} in byte {byte}", name(), raw.bytes()[byte]));
    }
    check_events(generation, instruction.events)
}

/// It has no arm for the rest, so a new row of the table does not compile until it has one.
fn dispatch(cx: &mut Lowering, instruction: &Instruction) -> Result<Kernel> {
    let op = &instruction.op;
    match op {
        Op::Ldweights(op) => pe::load::weights(cx, op),
        Op::LdweightsMx(op) => pe::load::microscaled(cx, op),
        Op::LdTags(op) => pe::load::tags(cx, op),
        Op::ConvLutLoad(op) => pe::load::conversion_table(cx, op),
        Op::Matmul(op) => pe::multiply::dense(cx, op),
        Op::MatmulMx(op) => pe::multiply::microscaled(cx, op),
        Op::MatmulSparse(op) => pe::multiply::sparse(cx, op),
        Op::PeManageSeed(op) => pe::seed::manage(cx, op),
        Op::PeRegWrite(_) => Err(cause!(Gap, "pe_reg_write: neither its layout nor its registers are public")),
        Op::LdweightsV5(_) => Err(cause!(Gap, "ldweights on v5: how it packs the tile's size is not public")),
        Op::MatmulV5(_) => Err(cause!(Gap, "matmul on v5: where its results go is not public")),

        Op::Activate(op) => activation::activate::activate(cx, op),
        Op::Activate2(op) => activation::activate::activate2(cx, op),
        Op::ActivateQuantize(op) => activation::activate::quantize(cx, op),
        Op::ActivationTableLoad(op) => activation::state::load_tables(cx, op.set.into()),
        Op::LoadFunctionSet(op) => {
            set_named(cx.core(), op.name.as_bytes()).and_then(|set| activation::state::load_tables(cx, set))
        }
        Op::ActivationReadAccumulator(op) => activation::state::read_accumulator(cx, op),

        Op::Copy(op) => copy::copy(cx, op),
        Op::Cast(op) => copy::cast(cx, op),
        Op::Memset(op) => copy::memset(cx, op),

        Op::Reciprocal(op) => elementwise::reciprocal(cx, op),
        Op::TensorTensor(op) => elementwise::tensor_tensor(cx, op, Arithmetic),
        Op::TensorTensorBitwise(op) => elementwise::tensor_tensor(cx, op, Bitwise),
        Op::TensorTensorAddBf16(op) => elementwise::tensor_tensor_bf16(cx, op, AluOp::ADD),
        Op::TensorTensorMultiplyBf16(op) => elementwise::tensor_tensor_bf16(cx, op, AluOp::MULTIPLY),
        Op::TensorTensorSubtractBf16(op) => elementwise::tensor_tensor_bf16(cx, op, AluOp::SUBTRACT),
        Op::ExtendedTensorTensor(op) => elementwise::extended_tensor_tensor(cx, op),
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

        Op::TopK(op) => positions::top_k(cx, op),
        Op::NonzeroWithCount(op) => positions::nonzero_with_count(cx, op),
        Op::GetSequenceBounds(op) => positions::sequence_bounds(cx, op),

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

        Op::EventSemaphore(op) => control::signals::event_semaphore(cx, *op),
        Op::RangeClear(op) => control::signals::range_clear(cx, op),
        Op::Nop(op) => control::signals::announce(cx, op.notification, op.hint),
        // Instructions run whole and are not prefetched, so there is nothing to wait for or to drop.
        Op::Drain(op) => control::signals::announce(cx, op.notification, op.hint),
        Op::Flush(op) => control::signals::flush(cx, op),
        Op::Notify(op) => control::signals::notify(cx, op),
        Op::Halt(op) => control::signals::halt(op),
        Op::SetOrderingMode(op) => control::signals::set_ordering_mode(op),
        Op::EngineNop(_) | Op::ExtendedNop(_) | Op::Label(_) | Op::BranchPrefetchHint(_) | Op::BranchHint(_) => {
            cx.register_op(RegisterOp::Nothing)
        }

        Op::Move(op) => control::registers::copy(cx, op),
        Op::MoveShape(op) => control::registers::move_shape(cx, op),
        Op::Alu(op) => control::alu::lower(cx, op),

        Op::Branch(op) => control::branch::compare_and_branch(cx, op),
        Op::FunctionBegin(_) => control::branch::skip_function(cx),
        Op::FunctionCall(op) => control::branch::call(cx, op),
        Op::FunctionReturn(_) => control::branch::function_return(cx),
        Op::EngineBarrier(_) => control::barrier::engines(cx),
        Op::CoreBarrier(op) => control::barrier::cores(cx, op),

        Op::TensorLoad(op) => control::memory::Elements::at_address(cx, op).and_then(|it| it.load(cx, &op.data)),
        Op::TensorStore(op) => control::memory::Elements::at_address(cx, op).and_then(|it| it.store(cx, &op.data)),
        Op::Load(op) => control::memory::Elements::in_variable(cx, op).and_then(|it| it.load(cx, &op.data)),
        Op::Store(op) => control::memory::Elements::in_variable(cx, op).and_then(|it| it.store(cx, &op.data)),
        Op::Write(op) => control::memory::write(cx, op),
        Op::PollSem(op) => control::memory::poll(cx, op),

        Op::Request(op) => control::signals::request(cx, op),
        Op::TensorCompletion(op) => cx.variable(op.variable).and_then(|_| nothing()),
        // A library matters only to the instructions that call into it, and those are refused.
        Op::ModifyPoolConfig(_) => nothing(),
        Op::CustomOpHeader(_) | Op::CustomOpPayload(_) | Op::Extended(_) => {
            Err(gap(op, "custom operators are code for Pool's own processors, which Hadal does not emulate"))
        }
        Op::TriggerCollective2(op) => collective::trigger::extended(cx, op, instruction.events.update()),
        Op::TriggerCollective(op) => collective::trigger::older(cx, op, instruction.events.update()),
        Op::TriggerAllReduce(op) => collective::trigger::all_reduce(cx, op, instruction.events.update()),
        Op::SendReceive(op) => collective::trigger::send_receive(cx, op, instruction.events.update()),
        Op::Sb2sbCollective(op) => collective::swap::lower(cx, op),
        Op::RankId(op) => collective::rank::in_ring(cx, op),
        Op::GidLoad(op) => collective::rank::own(cx, op),
        // The trigger before it has already used the one, and the loader makes a no-op of the other.
        Op::CollectiveExtension(_) | Op::DmaBarrier(_) => nothing(),

        Op::DmaTrigger(op) => dma::blocks::trigger(cx, op),
        Op::DmaRearm(op) => dma::blocks::rearm(cx, op),
        Op::DmaSwapQueueSet(op) => dma::blocks::swap(cx, op),
        Op::Dma(op) => dma::generated::pseudo(cx, op),
        Op::Extension(_) => dma::generated::extension(cx),
        Op::DmaMemcpy(op) => dma::generated::memcpy(cx, op),
        Op::DmaIndirect(op) => dma::generated::indirect(cx, op),
        Op::DmaTranspose(op) => dma::generated::transpose(cx, op),
        Op::DmaGatherTranspose(op) => dma::generated::gather_transpose(cx, op),
        Op::DmaMemcpy2(op) => dma::generated::memcpy2(cx, op),
        Op::DmaImmediate(_) => Err(cause!(Gap, "dma_immediate: the format of a raw descriptor is not public")),
        Op::DmaAddressList(op) => dma::address_list::transfer(cx, op),
        Op::RangeCheck(op) => dma::address_list::range_check(cx, op),

        Op::WeightMask(_)
        | Op::WeightShift(_)
        | Op::ActivateMultipass(_)
        | Op::RegLoad(_)
        | Op::RegStore(_)
        | Op::RegShuffle(_)
        | Op::TensorScalarPtrMulti(_)
        | Op::MaxPoolSelect(_)
        | Op::TensorScalarPtrMultiBitwise(_)
        | Op::TensorScalarImmLoad(_)
        | Op::TensorScalarImmLoadBitwise(_)
        | Op::RoiAlign(_)
        | Op::Rand(_)
        | Op::EmbeddingUpdate(_)
        | Op::LoadPoolArgument(_)
        | Op::TensorDequantize(_)
        | Op::JpegDecode(_)
        | Op::TensorScalarPtrMultiDual(_)
        | Op::TensorScalarPtrMultiDualBitwise(_)
        | Op::BatchNormParamLoad2(_)
        | Op::BatchNormGradAccumulate2(_)
        | Op::Sort(_)
        | Op::TensorReduceRangeCheck(_)
        | Op::TestEventSem(_)
        | Op::CompactControl(_)
        | Op::UcodeConfig(_)
        | Op::SemaphoreSet(_)
        | Op::ReadVariableAddress(_)
        | Op::TriggerEmbeddingUpdate(_)
        | Op::TriggerJpegDecode(_)
        | Op::CptcDecode(_)
        | Op::Hint(_)
        | Op::TensorTensorIntWide(_)
        | Op::TensorScalarIntWide(_)
        | Op::RemoteDma(_)
        | Op::RemoteDma2(_)
        | Op::Raw(_) => Err(cause!(Gap, "{}", name_of(instruction.opcode()))),
    }
}

fn gap(op: &Op, reason: &str) -> Cause {
    cause!(Gap, "{}: {reason}", op.form().map_or("", |form| form.mnemonic()))
}

fn name_of(opcode: u8) -> String {
    opcode_name(opcode).map_or_else(|| format!("opcode {opcode:#04x}"), |name| format!("{name} ({opcode:#04x})"))
}
