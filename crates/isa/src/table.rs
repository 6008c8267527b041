//! The table of instructions. Everything else in this crate is derived from it and from the layouts.

use crate::facts::{Nans, Overlap, Timing};
use crate::field::Bytes;
use crate::form::{Basis::*, Form, Frame};
use crate::instruction::Raw;
use crate::layout::{self, Layout};
use crate::roster::sets::*;
use crate::{Dtype, Generation};

fn repacked(generation: Generation, _: &Bytes) -> bool {
    generation.capabilities().repacked_pe
}

fn compressed(_: Generation, bytes: &Bytes) -> bool {
    (Dtype::CPTC1..=Dtype::CPTC7).contains(&Dtype(bytes[47]))
}

fn function_0(_: Generation, bytes: &Bytes) -> bool {
    bytes[12] == 0
}

fn function_2(_: Generation, bytes: &Bytes) -> bool {
    bytes[12] == 2
}

/// A row is `opcode mnemonic Variant(Layout), generations, engines, basis, (Timing, Nans), summary;`.
///
/// - Where an opcode has several rows, all but the last have `if guard` or `after opcode` to say when it applies.
/// - `in Frame` marks a row without the usual header and events.
/// - `[ENGINE from GENERATIONS]` follows the engines if one of them got the instruction later than the others.
/// - An [`Overlap`] follows the [`Nans`] of an instruction that is not pipelined.
/// - An instruction that Hadal does not run has `()` for those facts.
macro_rules! instructions {
    ($(
        $opcode:literal $mnemonic:ident $variant:ident($layout:ident) $(in $frame:ident)? $(if $guard:ident)?
        $(after $before:literal)?,
        $generations:expr, $engines:expr, $([$($late:ident from $since:ident),+],)? $basis:ident,
        ($($timing:ident, $nans:ident $(, $overlap:ident)?)?), $summary:literal;
    )*) => {
        /// What an instruction does, with its operands.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Op {
            $(#[doc = concat!(stringify!($opcode), ": ", $summary, ".")] $variant(layout::$layout),)*
            /// An opcode that is not in the table, or an instruction with a bit set that no field explains.
            Raw(Raw),
        }

        enum Row {
            $($variant,)*
        }

        pub(crate) static FORMS: &[Form] = &[$(Form {
            opcode: $opcode,
            after: [$(Some($before),)? None][0],
            mnemonic: stringify!($mnemonic),
            summary: $summary,
            basis: $basis,
            generations: $generations,
            engines: $engines,
            late_engines: &[$($(($late, $since)),+)?],
            timing: [$(Timing::$timing,)? Timing::Unmodelled][0],
            nans: [$(Nans::$nans,)? Nans::NoFloats][0],
            overlap: [$($(Overlap::$overlap,)?)? Overlap::Pipelined][0],
            frame: [$(Frame::$frame,)? Frame::Standard][0],
            fields: layout::$layout::FIELDS,
        },)*];

        impl Op {
            /// Reads the operands, dropping any bit that no field explains.
            #[inline]
            pub(crate) fn read(generation: Generation, preceding: Option<u8>, bytes: &Bytes) -> Option<Self> {
                match bytes[0] {
                    $($opcode $(if $guard(generation, bytes))? $(if preceding == Some($before))? => {
                        Some(Self::$variant(Layout::read(bytes)))
                    })*
                    _ => None,
                }
            }

            pub(crate) fn write(&self, bytes: &mut Bytes) {
                match self {
                    $(Self::$variant(operands) => operands.write(bytes),)*
                    Self::Raw(raw) => *bytes = *raw.bytes(),
                }
            }

            /// Its position in [`Form::all`]; `None` if it is raw.
            #[inline]
            pub(crate) fn row(&self) -> Option<usize> {
                match self {
                    $(Self::$variant(_) => Some(Row::$variant as usize),)*
                    Self::Raw(_) => None,
                }
            }

            /// Its row of the table; `None` if it is raw.
            #[inline]
            pub fn form(&self) -> Option<&'static Form> {
                self.row().map(|row| &FORMS[row])
            }
        }
    };
}

instructions! {
    0x01 ldweights LdweightsV5(LdweightsV5) if repacked, V5, PE, Notes, (), "Loads a tile of weights, in v5's layout";
    0x01 ldweights Ldweights(Ldweights), V2_ON & !V5, PE, Silicon, (ArrayLoad, Moves),
        "Loads a tile of weights into the array";
    0x02 matmul MatmulV5(MatmulV5) if repacked, V5, PE, Notes, (), "Multiplies by the weights, in v5's layout";
    0x02 matmul Matmul(Matmul), V2_ON & !V5, PE, Silicon, (Product, Computes),
        "Multiplies a tensor by the weights, into PSUM";
    0x03 pe_reg_write PeRegWrite(Opaque), V2_ON, PE, Notes, (), "Writes a configuration register of the PE";
    0x04 weight_mask WeightMask(Opaque), V2 | V5, PE, Notes, (), "Known by name only";
    0x05 weight_shift WeightShift(Opaque), V2 | V5, PE, Notes, (), "Known by name only";
    0x06 ldtags LdTags(LdTags), V3_ON, PE, Notes, (ArrayLoad, NoFloats), "Loads the tags of sparse weights";
    0x07 matmul_sparse MatmulSparse(MatmulSparse), V3_ON, PE, Notes, (Product, Computes),
        "Multiplies by sparse weights";
    0x08 pe_manage_seed PeManageSeed(PeManageSeed), V4_ON, PE, Notes, (ArrayLoad, NoFloats),
        "Loads or saves the rounding state of PSUM";
    0x09 ldweights_mx LdweightsMx(LdweightsMx), V4_ON, PE, Documentation, (ArrayLoad, Moves),
        "Loads microscaled weights";
    0x0a matmul_mx MatmulMx(MatmulMx), V4_ON, PE, Silicon, (Product, Computes), "Multiplies microscaled operands";

    0x21 activate Activate(Activate), V2_ON, ACT, Silicon, (Activation, Computes),
        "Applies a tabulated function after a scale and a bias";
    0x22 activate_quantize ActivateQuantize(ActivateQuantize), V2_ON, ACT, Notes, (LikeStream, Computes),
        "Activates, then scales and shifts";
    0x23 activation_table_load ActivationTableLoad(TableLoad), V2_ON, ACT, Programs, (TableLoad, NoFloats),
        "Loads a set of activation tables";
    0x24 activation_read_accumulator ActivationReadAccumulator(ReadAccumulator), V2_ON, ACT, Programs,
        (Stream, Computes), "Writes out the activation engine's accumulator";
    0x25 activate2 Activate2(Activate2), V4_ON, ACT, Documentation, (Activation, Computes),
        "Activates after two ALU operations, with a fold";
    0x26 activate_multipass ActivateMultipass(Opaque), V5, DVE, Notes, (), "Activates, reading an earlier pass too";
    0x30 exponential Exponential(TensorScalar), V4_ON, DVE, Documentation, (FourPerCycle, Computes),
        "exp(x - imm0), summed in the accumulator";

    0x41 tensor_tensor TensorTensor(TensorTensor), V2_ON, POOL | DVE, Programs, (TwoTensors, Computes),
        "Combines two tensors";
    0x42 tensor_reduce TensorReduce(TensorReduce), V2_ON, DVE, Silicon, (Reduce, Computes),
        "Folds the fastest dimensions";
    0x43 tensor_scalar TensorScalar(TensorScalar), V2_ON, ACT | POOL | DVE, Programs, (Copy, Computes),
        "Applies up to two scalars";
    0x44 tensor_scalar_ptr TensorScalarPtr(TensorScalar), V2_ON, ACT | POOL, Notes, (LikeStream, Computes),
        "tensor_scalar with two pointers";
    0x45 pool Pool(Pool), V2_ON, POOL | DVE, Programs, (LikeStream, Computes),
        "Takes the maximum or average of windows";
    0x46 copy Copy(Unary), V2_ON, ACT | POOL | DVE, [ACT from V3_ON], Programs, (Copy, Moves), "Moves bits";
    0x47 cast Cast(Unary), V2_ON, ACT | POOL | DVE, [ACT from V3_ON], Programs, (Copy, Computes),
        "Converts to another type";
    0x48 reciprocal Reciprocal(Unary), V2_ON, DVE, Silicon, (Reciprocal, Computes), "1/x, correctly rounded";
    0x49 memset Memset(Memset), V2_ON, POOL | DVE, Programs, (Fill, Fills), "Fills a tensor with one value";
    0x4a reg_load RegLoad(Opaque), V2_ON, UNKNOWN, Notes, (), "Known by name only";
    0x4b reg_store RegStore(Memset), V2_ON, UNKNOWN, Notes, (), "Known by name and layout only";
    0x4c reg_shuffle RegShuffle(Opaque), V2_ON, UNKNOWN, Notes, (), "Known by name only";
    0x4d rng Rng(Memset), V2_ON, POOL | DVE, [POOL from V3_ON], Documentation, (LikeStream, NoFloats),
        "Fills a tensor with random bits";
    0x4e tensor_cumulative TensorCumulative(TensorReduce), V2_ON, DVE, Notes, (LikeStream, Computes),
        "Writes each running value of a fold";
    0x4f tensor_scalar_ptr_multi TensorScalarPtrMulti(Opaque), V2_ON, UNKNOWN, Notes, (), "Known by name only";
    0x51 tensor_tensor_bitwise TensorTensorBitwise(TensorTensor), V2_ON, POOL | DVE, Documentation,
        (TwoTensors, NoFloats), "tensor_tensor on raw bits";
    0x52 tensor_reduce_bitwise TensorReduceBitwise(TensorReduce), V2_ON, POOL | DVE, Documentation, (Stream, NoFloats),
        "tensor_reduce on raw bits";
    0x53 tensor_scalar_bitwise TensorScalarBitwise(TensorScalar), V2_ON, POOL | DVE, Programs, (Copy, NoFloats),
        "tensor_scalar on raw bits";
    0x54 tensor_scalar_ptr_bitwise TensorScalarPtrBitwise(TensorScalar), V2_ON, POOL, Notes, (LikeStream, NoFloats),
        "tensor_scalar_ptr on raw bits";
    0x58 max_pool_select MaxPoolSelect(Pool), V2_ON, POOL | DVE, Notes, (), "Known by name and layout only";
    0x59 top_k TopK(TopK), V3_ON, POOL, Documentation, (TopK, Moves), "The largest values of 16 lanes, ascending";
    0x5e tensor_cumulative_bitwise TensorCumulativeBitwise(TensorReduce), V2_ON, DVE, Notes, (LikeStream, NoFloats),
        "tensor_cumulative on raw bits";
    0x5f tensor_scalar_ptr_multi_bitwise TensorScalarPtrMultiBitwise(Opaque), V2_ON, UNKNOWN, Notes, (),
        "Known by name only";

    0x60 batch_norm_stats BatchNormStats(BatchNormStats), V2_ON, DVE, Notes, (LikeStream, Computes),
        "Count, mean and squared deviations";
    0x61 batch_norm_stats2 BatchNormStats2(BatchNormStats), V2_ON, DVE, Documentation, (Stream, Computes),
        "The same, for even and odd elements apart";
    0x62 batch_norm_aggregate BatchNormAggregate(Summary), V2_ON, DVE, Documentation, (Aggregate, Computes),
        "Merges statistics into a mean and a variance";
    0x63 batch_norm_grad_accumulate BatchNormGradAccumulate(BatchNormGradAccumulate), V2_ON, DVE, Programs,
        (LikeStream, Computes), "The three sums of the backward pass";
    0x64 batch_norm_param_load BatchNormParamLoad(BatchNormParamLoad), V2_ON, DVE, Programs, (LikeStream, Moves),
        "Loads the parameters of the backward pass";
    0x65 batch_norm_back_prop BatchNormBackProp(TensorTensor), V2_ON, DVE, Programs, (LikeStream, Computes),
        "The gradient of the input";
    0x66 load_parameter_ram LoadParameterRam(LoadParameters), V2_ON, DVE, Notes, (Pipeline, NoFloats),
        "Loads reciprocals for statistics";
    0x67 pool_buffer_load PoolBufferLoad(PoolBufferLoad), V2_ON, POOL, Programs, (LikeStream, Moves),
        "Loads the table of a gather";
    0x68 gather Gather(Gather), V2_ON, POOL, Programs, (LikeStream, Fills), "Looks indices up in that table";
    0x69 load_mask LoadMask(LoadMask), V2_ON, DVE, Programs, (Pipeline, NoFloats), "Loads the lane mask";
    0x6a stream_shuffle StreamShuffle(Unary), V2_ON, DVE, Programs, (Stream, Moves),
        "Permutes lanes within groups of 32";
    0x6b stream_transpose StreamTranspose(Unary), V2_ON, DVE, Programs, (Stream, Moves),
        "Transposes blocks of 32 by 32";
    0x6c max8 Max8(Summary), V2_ON, DVE, Programs, (Stream, Computes), "The eight largest values, ascending";
    0x6d match_value_load MatchValueLoad(MatchValueLoad), V2_ON, DVE, Programs, (LikeStream, Moves),
        "Loads eight values to match";
    0x6e find_index8 FindIndex8(Summary), V2_ON, DVE, Programs, (Stream, NoFloats), "The positions of those values";
    0x6f match_replace8 MatchReplace8(MatchReplace8), V2_ON, DVE, Programs, (Stream, Fills), "Replaces those values";
    0x70 tensor_scalar_imm_load TensorScalarImmLoad(Opaque), V2_ON, DVE, Notes, (), "Known by name only";
    0x71 tensor_scalar_imm_load_bitwise TensorScalarImmLoadBitwise(Opaque), V2_ON, DVE, Notes, (), "Known by name only";
    0x72 copy_predicated CopyPredicated(TensorTensor), V2_ON, DVE, Programs, (Stream, Moves),
        "Copies where a predicate holds";
    0x73 roi_align RoiAlign(Opaque), V2_ON, UNKNOWN, Notes, (), "Known by name only";
    0x74 tensor_scalar_addr TensorScalarAddr(TensorScalarAddr), V2_ON, POOL, Programs, (LikeStream, NoFloats),
        "Computes 64-bit addresses";
    0x76 rand Rand(Opaque), V2_ON, UNKNOWN, Notes, (), "Known by name only";
    0x77 rand_get_state RandGetState(RandGetState), V2_ON, ACT | POOL | DVE, [POOL from V3_ON, DVE from V4_ON],
        Documentation, (LikeStream, NoFloats), "Saves the random generators' state";
    0x78 rand_set_state RandSetState(RandSetState), V2_ON, ACT | POOL | DVE, [POOL from V3_ON, DVE from V4_ON],
        Documentation, (LikeStream, NoFloats), "Loads the random generators' state";
    0x79 embedding_update EmbeddingUpdate(Opaque), V2_ON, POOL, Notes, (), "Updates rows of an embedding table";
    0x7a load_pool_argument LoadPoolArgument(LoadParameters), V2_ON, POOL, Notes, (), "Known by name and layout only";
    0x7b tensor_dequantize TensorDequantize(Opaque), V2_ON, POOL, Notes, (), "Widens quantised values";
    0x7c cross_lane_reduce CrossLaneReduce(CrossLaneReduce), V2_ON, POOL, Programs, (LikeStream, Computes),
        "Folds across partitions";
    0x7d cross_lane_reduce_bitwise CrossLaneReduceBitwise(CrossLaneReduce), V2_ON, POOL, Notes, (LikeStream, NoFloats),
        "cross_lane_reduce on raw bits";
    0x7e iota Iota(Iota), V2_ON, POOL, Programs, (Ramp, Computes), "Writes an affine ramp";
    0x7f dropout Dropout(Dropout), V2_ON, DVE, Notes, (Stream, Moves), "Zeroes elements at random";

    0x81 jpeg_decode JpegDecode(Opaque), V3_ON, UNKNOWN, Notes, (), "Known by name only";
    0x82 transpose_batch_norm_stats2 TransposeBatchNormStats2(BatchNormStats), V2_ON, DVE, Notes,
        (LikeStream, Computes), "batch_norm_stats2 after a stream_transpose";
    0x83 transpose_tensor_reduce TransposeTensorReduce(TensorReduce), V2_ON, DVE, Notes, (LikeStream, Computes),
        "tensor_reduce after a stream_transpose";
    0x84 transpose_tensor_reduce_bitwise TransposeTensorReduceBitwise(TensorReduce), V2_ON, DVE, Notes,
        (LikeStream, NoFloats), "The same on raw bits";
    0x85 custom_op_header CustomOpHeader(Opaque), V2_ON, POOL, Notes, (), "Calls a custom operator";
    0x86 custom_op_payload CustomOpPayload(Opaque), V2_ON, POOL, Notes, (), "An argument of a custom operator";
    0x87 tensor_scalar_ptr_multi_dual TensorScalarPtrMultiDual(Opaque), V2, UNKNOWN, Notes, (), "Known by name only";
    0x88 tensor_scalar_ptr_multi_dual_bitwise TensorScalarPtrMultiDualBitwise(Opaque), V2, UNKNOWN, Notes, (),
        "Known by name only";
    0x8a tensor_tensor_add_bf16 TensorTensorAddBf16(TensorTensor), V2, DVE, Notes, (LikeStream, Computes),
        "Adds two bf16 tensors";
    0x8b tensor_tensor_multiply_bf16 TensorTensorMultiplyBf16(TensorTensor), V2, DVE, Notes, (LikeStream, Computes),
        "Multiplies them";
    0x8c tensor_reduce_add_bf16 TensorReduceAddBf16(TensorReduce), V2, DVE, Programs, (ReduceBf16, Computes),
        "Sums a bf16 tensor";
    0x8d tensor_reduce_max_bf16 TensorReduceMaxBf16(TensorReduce), V2, DVE, Notes, (ReduceBf16, Computes),
        "Takes its maximum";
    0x8e batch_norm_param_load2 BatchNormParamLoad2(Opaque), V2_ON, DVE, Notes, (), "A newer batch_norm_param_load";
    0x8f tensor_tensor_subtract_bf16 TensorTensorSubtractBf16(TensorTensor), V2, DVE, Notes, (LikeStream, Computes),
        "Subtracts two bf16 tensors";
    0x92 affine_select AffineSelect(AffineSelect), V2_ON, POOL, Programs, (Ramp, Fills),
        "Keeps elements where a ramp passes a test";
    0x93 transpose_tensor_scalar TransposeTensorScalar(TensorScalar), V2_ON, DVE, Notes, (LikeStream, Computes),
        "tensor_scalar after a stream_transpose";
    0x94 batch_norm_grad_accumulate2 BatchNormGradAccumulate2(Opaque), V2_ON, DVE, Notes, (),
        "A newer batch_norm_grad_accumulate";
    0x95 modify_pool_config ModifyPoolConfig(Opaque), V2_ON, POOL, Programs, (Control, NoFloats),
        "Loads or unloads a library of Pool code";
    0x96 sort Sort(Opaque), V2_ON, POOL, Notes, (), "Sorts";
    0x98 tensor_scalar_select TensorScalarSelect(TensorScalarSelect), V2_ON, DVE, Notes, (LikeStream, Fills),
        "Takes the data or a scalar, lane by lane";
    0x99 cast_predicated CastPredicated(TensorTensor), V2_ON, DVE, Documentation, (Stream, Computes),
        "Casts where a predicate holds";
    0x9a tensor_scalar_cache_reduce TensorScalarCacheReduce(TensorScalar), V2_ON, DVE, Documentation,
        (Stream, Computes), "Applies a scalar and folds the results into the accumulator";
    0x9b dve_read_accumulator DveReadAccumulator(ReadAccumulator), V2_ON, DVE, Documentation, (Stream, Computes),
        "Writes out the vector engine's accumulator";
    0x9c tensor_reduce_range_check TensorReduceRangeCheck(Opaque), V2_ON, UNKNOWN, Notes, (), "Known by name only";
    0x9d scalar_tensor_tensor ScalarTensorTensor(ScalarTensorTensor), V2_ON, DVE, Documentation, (Stream, Computes),
        "(src0 op0 scalar) op1 src1";
    0x9e scalar_tensor_tensor_bitwise ScalarTensorTensorBitwise(ScalarTensorTensor), V2_ON, DVE, Documentation,
        (Stream, NoFloats), "The same on raw bits";

    0x9f engine_nop EngineNop(Empty), V2_ON, ALL, Notes, (Pipeline, NoFloats),
        "Passes through the datapath, for its wait and update";
    0xa0 event_semaphore EventSemaphore(EventSemaphore), V2_ON, ALL, Programs, (Signal, NoFloats),
        "Two waits and two updates";
    0xa1 halt Halt(Nop), V2_ON, ALL, Programs, (Control, NoFloats), "Stops the engine until it is resumed";
    0xa2 drain Drain(Drain), V2_ON, ALL, Programs, (Control, NoFloats, Drains),
        "Waits for the engine's earlier instructions";
    0xa3 flush Flush(Flush), V2_ON, ALL, Notes, (Control, NoFloats), "Drops prefetched instructions";
    0xa4 nop Nop(Nop), V2_ON, ALL, Programs, (Signal, NoFloats), "Only waits and updates";
    0xa5 write Write(Write), V2_ON, ALL, Programs, (ScalarStore, Moves, Synchronous),
        "Stores up to two immediates at device addresses";
    0xa6 notify Notify(Notify), V2_ON, ALL, Programs, (Control, NoFloats), "Emits a notification";
    0xa7 move Move(Move), V2_ON, ALL, Programs, (Register, Moves), "Sets up to eight registers";
    0xa8 alu Alu(Alu), V2_ON, ALL, Programs, (Register, Computes), "Scalar arithmetic in 32 or 64 bits";
    0xa9 branch Branch(CompareBranch), V2_ON, ALL, Programs, (Control, NoFloats), "Compares, and branches";
    0xaa tensor_load TensorLoad(TensorAccess), V2_ON, ALL, Programs, (ScalarLoad, Moves, Synchronous),
        "Loads registers from a device address";
    0xab tensor_store TensorStore(TensorAccess), V2_ON, ALL, Programs, (ScalarStore, Moves, Synchronous),
        "Stores at a device address";
    0xb0 range_clear RangeClear(RangeClear), V2_ON, ALL, Programs, (Control, NoFloats),
        "Clears many events or semaphores";
    0xb1 set_ordering_mode SetOrderingMode(SetOrderingMode), V2_ON, ALL, Programs, (Signal, NoFloats),
        "Allows or forbids overlap";
    0xb2 move_shape MoveShape(MoveShape), V2_ON, ALL, Notes, (Control, NoFloats), "Fills or reads shape registers";
    0xb3 poll_sem PollSem(PollSem), V2_ON, ALL, Notes, (ScalarLoad, NoFloats, Synchronous),
        "Folds semaphores into a register and writes the fold back";
    0xb4 test_event_sem TestEventSem(TestEventSem), V4_ON, UNKNOWN, Notes, (),
        "Reads or updates many semaphores or events";
    0xb5 branch_prefetch_hint BranchPrefetchHint(BranchPrefetchHint), V2_ON, ALL, Notes, (Control, NoFloats),
        "Prefetches a branch's target";
    0xb6 compact_control CompactControl(CompactControl) in Bare, V5, UNKNOWN, Notes, (),
        "Fifteen small scalar operations";
    0xb7 ucode_config UcodeConfig(Opaque), V3_ON, UNKNOWN, Notes, (), "Known by name only";

    0xb8 dma_memcpy DmaMemcpy(DmaMemcpy), V2_ON, ALL & !DVE, Notes, (Descriptors, Computes),
        "A generated copy, as loaded";
    0xb9 dma_memcpy2 DmaMemcpy2(DmaMemcpy2) in WaitOnly, V5, ALL, Notes, (Descriptors, Moves),
        "A copy with read and write semaphores";
    0xba dma_immediate DmaImmediate(DmaImmediate) in WaitOnly, V5, ALL, Notes, (), "Pushes ready-made descriptors";
    0xbb dma_indirect DmaIndirect(DmaIndirect), V2_ON, POOL, Notes, (Descriptors, Computes),
        "A generated gather or scatter, as loaded";
    0xbc range_select RangeSelect(RangeSelect), V3_ON, DVE, Documentation, (Stream, Fills),
        "Keeps elements by their position";
    0xbd dma_transpose DmaTranspose(DmaTranspose), V3_ON, ALL & !DVE, Notes, (Descriptors, Moves),
        "A generated transpose, as loaded";
    0xbe get_sequence_bounds GetSequenceBounds(SequenceBounds), V3_ON, POOL, Documentation,
        (LikeStream, NoFloats), "Finds the bounds of packed sequences";
    0xbf sb2sb_collective Sb2sbCollective(Sb2sbCollective), V3_ON, POOL, Notes, (Control, Moves),
        "Swaps a tensor with the other core";

    0xc1 dma_trigger DmaTrigger(DmaTrigger), V2_ON, PSEUDO, Programs, (Trigger, Computes),
        "Starts a static block of descriptors";
    0xc2 dma_rearm DmaRearm(DmaRearm), V2_ON, PSEUDO, Notes, (Control, NoFloats), "Rewinds a queue";
    0xc3 dma_barrier DmaBarrier(DmaBarrier), V2_ON, PSEUDO, Notes, (Signal, NoFloats),
        "A barrier for transfers, which the loader drops";
    0xc4 dma_address_list DmaAddressList(DmaAddressList), V2_ON, PSEUDO, Programs, (Descriptors, Moves),
        "Gathers or scatters by address";
    0xc5 semaphore_set SemaphoreSet(Opaque), V2_ON, PSEUDO, Notes, (), "Known by name only";
    0xc6 load_function_set LoadFunctionSet(LoadFunctionSet), V2_ON, PSEUDO, Notes, (TableLoad, NoFloats),
        "Loads activation tables by name";
    0xc7 trigger_all_reduce TriggerAllReduce(TriggerAllReduce), V2_ON, PSEUDO, Notes, (Trigger, Computes),
        "Starts an all-reduce, in the oldest form";
    0xc8 trigger_collective TriggerCollective(TriggerCollective), V2_ON, PSEUDO, Notes, (Trigger, Computes),
        "Starts a collective, in the older form";
    0xc9 read_variable_address ReadVariableAddress(Opaque), V2_ON, PSEUDO, Notes, (), "Known by name only";
    0xca trigger_embedding_update TriggerEmbeddingUpdate(Opaque), V2_ON, PSEUDO, Notes, (),
        "Becomes an embedding_update";
    0xcb send_receive SendReceive(SendReceive), V2_ON, PSEUDO, Notes, (Trigger, Computes),
        "Sends to or receives from another rank";
    0xcc label Label(Label), V2_ON, PSEUDO, Programs, (Free, NoFloats), "Names the next instruction";
    0xcd store Store(VariableAccess), V2_ON, PSEUDO, Notes, (ScalarStore, Moves, Synchronous), "Stores into a variable";
    0xce load Load(VariableAccess), V2_ON, PSEUDO, Programs, (ScalarLoad, Moves, Synchronous),
        "Loads registers from a variable";
    0xcf dma_swap_queue_set DmaSwapQueueSet(DmaSwapQueueSet), V2_ON, PSEUDO, Notes, (Control, NoFloats, Drains),
        "Switches a queue to an instance";
    0xd0 set_rng_seed SetRngSeed(SetRngSeed), V2_ON, PSEUDO, Notes, (Control, NoFloats), "Seeds the random generator";
    0xd1 function FunctionBegin(FunctionBegin), V2_ON, PSEUDO, Notes, (Free, NoFloats), "Starts the body of a function";
    0xd2 return FunctionReturn(Empty), V2_ON, PSEUDO, Notes, (Control, NoFloats, Drains),
        "Meets the other engines and returns";
    0xd3 call FunctionCall(FunctionCall), V2_ON, PSEUDO, Notes, (Control, NoFloats), "Calls a function";
    0xd4 dma Dma(Dma), V2_ON, PSEUDO, Programs, (Descriptors, Computes), "A generated transfer";
    0xd5 engine_barrier EngineBarrier(Empty), V2_ON, PSEUDO, Notes, (Control, NoFloats, Drains),
        "Meets the core's other engines";
    0xd6 range_check RangeCheck(RangeCheck), V2_ON, PSEUDO, Programs, (LikeStream, NoFloats, Synchronous),
        "Checks a list of addresses";
    0xd7 trigger_jpeg_decode TriggerJpegDecode(Opaque), V3_ON, PSEUDO, Notes, (), "Becomes a jpeg_decode";
    0xd8 core_barrier CoreBarrier(CoreBarrier), V2_ON, PSEUDO, Programs, (Control, NoFloats), "Meets the other core";
    0xd9 trigger_collective2 TriggerCollective2(TriggerCollective2), V2_ON, PSEUDO, Notes, (Trigger, Computes),
        "Starts a collective, with an extension";
    0xda collective_extension CollectiveExtension(CollectiveExtension) in Bare after 0xd9, V2_ON, PSEUDO, Notes,
        (Free, NoFloats), "More operands for the collective before";
    0xda extension Extension(DmaExtension) in Bare, V2_ON, PSEUDO, Programs, (Free, NoFloats),
        "More operands for the transfer before";
    0xdb rank_id RankId(RankId), V2_ON, PSEUDO, Notes, (Control, NoFloats),
        "Loads whose data a ring has brought here";
    0xdc gid_load GidLoad(GidLoad), V2_ON, PSEUDO, Notes, (Control, NoFloats), "Loads the program's rank";
    0xdd branch_hint BranchHint(BranchHint), V2_ON, PSEUDO, Notes, (Control, NoFloats),
        "Becomes a branch_prefetch_hint";
    0xde tensor_completion TensorCompletion(TensorCompletion), V2_ON, PSEUDO, Notes, (Control, NoFloats),
        "A notice about a variable";
    0xdf request Request(LoaderRequest), V2_ON, PSEUDO, Notes, (Control, NoFloats),
        "Exits, reloads a library or asks for a rank";

    0xe0 sparsity_compress SparsityCompress(SparsityCompress), V4_ON, DVE, Notes, (LikeStream, Computes),
        "Keeps four of each block, tagged";
    0xe1 sparsity_compress_tag SparsityCompressTag(SparsityCompressTag), V4_ON, DVE, Notes, (LikeStream, Computes),
        "The same, with the tags apart";
    0xe2 rand2 Rand2(Rand2), V4_ON, DVE, Notes, (LikeStream, Computes), "Draws uniform numbers";
    0xe3 quantize_mx QuantizeMx(QuantizeMx), V4_ON, DVE, Documentation, (FourPerCycle, Computes),
        "Converts to microscaled fp8";
    0xe4 cptc_decode CptcDecode(ConvLutLoad) if compressed, V3_ON, POOL, Notes, (), "Decodes a compressed tensor";
    0xe4 conv_lut_load ConvLutLoad(ConvLutLoad), V4_ON, PE, Notes, (ArrayLoad, NoFloats),
        "Loads each row's table for 4-bit inputs";
    0xe5 tensor_tensor_scan TensorTensorScan(ScalarTensorTensor), V2_ON, DVE, Documentation, (Scan, Computes),
        "s = (src0 op0 s) op1 src1, along the stream";
    0xe6 tensor_scalar_cache_cumulative TensorScalarCacheCumulative(TensorScalar), V2_ON, DVE, Documentation,
        (Stream, Computes), "Applies a scalar and writes each running value of the accumulator";
    0xe7 indirect_copy IndirectCopy(IndirectCopy), V2_ON, POOL, Documentation, (LikeStream, Moves),
        "Gathers by a list that 16 lanes share";
    0xe8 copy_predicated_scalar CopyPredicatedScalar(CopyPredicatedScalar), V2_ON, DVE, Programs, (Stream, Fills),
        "Writes a scalar where a predicate holds";
    0xe9 read_indices ReadIndices(ReadIndices), V3_ON, DVE, Notes, (LikeStream, NoFloats),
        "The positions that match_replace8 matched";
    0xea select_reduce SelectReduce(ScalarTensorTensor), V2_ON, DVE, Documentation, (Stream, Fills),
        "Takes the data or a scalar, with a running maximum";
    0xeb hint Hint(Opaque), V3_ON, UNKNOWN, Notes, (), "Known by name only";
    0xf0 extended_nop ExtendedNop(ExtendedNop) if function_0, V2_ON, POOL, Notes, (Pipeline, NoFloats),
        "A loaded library's no-op";
    0xf0 extended_tensor_tensor ExtendedTensorTensor(ExtendedTensorTensor) if function_2, V2_ON, POOL, Notes,
        (LikeStream, Computes), "A loaded library's sum or product of two tensors";
    0xf0 extended Extended(Opaque), V2_ON, POOL, Notes, (), "Any other instruction of a loaded library";
    0xf1 dma_gather_transpose DmaGatherTranspose(DmaGatherTranspose), V3_ON, POOL, Notes, (Descriptors, Moves),
        "A generated gather-transpose, as loaded";
    0xf2 nonzero_with_count NonzeroWithCount(NonzeroWithCount), V3_ON, POOL, Documentation,
        (LikeStream, NoFloats), "Lists the positions that are not zero";
    0xf3 tensor_tensor_int_wide TensorTensorIntWide(Opaque), V5, POOL, Notes, (), "A 64-bit result in two halves";
    0xf4 tensor_scalar_int_wide TensorScalarIntWide(Opaque), V5, DVE, Notes, (), "The same, with a scalar";
    0xf9 remote_dma RemoteDma(Opaque), V3_ON, UNKNOWN, Notes, (), "A copy to or from another device";
    0xfa remote_dma2 RemoteDma2(Opaque), V3_ON, UNKNOWN, Notes, (), "Another such copy";
}
