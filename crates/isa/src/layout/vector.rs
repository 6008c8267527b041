//! Layouts of the vector and Pool engines.

use crate::field::*;
use crate::operand::INDIRECT;
use crate::*;

layouts! {
    /// Copy, Cast, Reciprocal, StreamShuffle and StreamTranspose.
    Unary {
        dst: Pattern<4> = tensor(44), "The results";
        src: Pattern<4> = tensor(12), "The input";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
        masked: bool = at(38), "A transpose writes only the lanes that the mask allows";
    }

    /// TensorReduce and its relatives.
    TensorReduce {
        op: AluOp = at(36).required(), "The fold";
        span: ReduceSpan = at(37).or(2).confirmed(&[2, 3]), "The dimensions folded";
        dst: Pattern<4> = tensor(44), "The results";
        src: Pattern<4> = tensor(12), "The input";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
        negate: bool = at(35), "Negates each result";
    }

    /// The reduction of windows.
    Pool {
        op: PoolOp = at(36).required().confirmed(&[PoolOp::MAX.0]), "The fold";
        span: ReduceSpan = at(37).or(3), "The dimensions of a window";
        scale: f32 = at(40).or(ONE), "Multiplies the sum of an average";
        dst: Pattern<4> = tensor(44), "The results";
        src: Pattern<4> = tensor(12), "The input";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// CrossLaneReduce.
    CrossLaneReduce {
        op: CrossLaneOp = at(35).required().unconfirmed(), "The fold";
        dst: Pattern<4> = tensor(44), "The results, in one partition";
        src: Pattern<4> = tensor(12), "The input";
        per_position: bool = at(36).confirmed(&[1]), "One result for each position, not one for everything";
        scale: f32 = at(40), "Multiplies each element of an average";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions read";
    }

    /// TensorTensor, the predicated copies and the last step of batch-norm's backward pass.
    TensorTensor {
        op: AluOp = at(14), "The operation";
        dst: Pattern<3> = tensor(48), "The results";
        src0: Pattern<3> = tensor(16), "The first operand; the predicate of a predicated copy";
        src1: Pattern<3> = tensor(32), "The second operand";
        src0_type: Dtype = dtype(12).low(), "The type of the first operand";
        src1_type: Dtype = dtype(12).high(), "The type of the second operand";
        dst_type: Dtype = dtype(13), "The type of the results";
        lanes: u8 = lanes(15), "The partitions used";
    }

    /// The instruction of a library of Pool's code that does nothing.
    ExtendedNop {
        flags: u8 = at(13).hex(), "Whether it reads and writes, and on how many partitions";
    }

    /// The sum or the product of two tensors, by a library of Pool's code.
    ExtendedTensorTensor {
        op: AluOp = at(16).required(), "add or multiply";
        dst: Pattern<2> = tensor(44), "The results";
        src0: Pattern<2> = tensor(20), "The first operand";
        src1: Pattern<2> = tensor(32), "The second operand";
        src0_type: Dtype = dtype(14).low(), "The type of the first operand";
        src1_type: Dtype = dtype(14).high(), "The type of the second operand";
        dst_type: Dtype = dtype(15), "The type of the results";
        sixteens: u8 = at(13).bits(3, 3), "The partitions used, divided by 16; 0 means all";
        reads: bool = at(13).bit(0).or(1), "Says that it reads memory";
        writes: bool = at(13).bit(2).or(1), "Says that it writes memory";
        function: u8 = at(12).or(2), "Its number in the library";
    }

    /// Memset and Rng.
    Memset {
        dst: Pattern<4> = tensor(44).elements(28), "The elements written";
        value: u32 = at(40).of_type(32), "The bits of the value, in the low bytes";
        dtype: Dtype = dtype(32), "Its type";
        lanes: u8 = lanes(34), "The partitions used";
        count: u32 = at(28), "The number of elements of dst";
    }

    /// TensorScalar and its relatives.
    TensorScalar {
        dst: Pattern<3> = tensor(48), "The results";
        src: Pattern<3> = tensor(16), "The input";
        op0: AluOp = at(36), "The first operation";
        imm0: Scalar = scalar(40, 35).scalar_for(36), "Its scalar";
        op1: AluOp = at(37), "The second operation, or the fold";
        imm1: Scalar = scalar(44, 39).scalar_for(37), "Its scalar, or what the accumulator loads";
        swap0: bool = at(38).bit(0), "Exchanges the operands of op0";
        swap1: bool = at(38).bit(1), "Exchanges the operands of op1";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
        accumulator: Accumulator = at(12), "What happens to the accumulator";
    }

    /// The load of the lane mask.
    LoadMask {
        mask: [u8; 32] = at(32).or(255).required(),
            "For each output lane of 32, the input lane; 255 leaves it unwritten";
    }

    /// The load of 32 bytes of parameters.
    LoadParameters {
        position: u16 = at(12), "Where they go";
        data: [u32; 8] = at(32).hex(), "The parameters";
    }

    /// TensorScalarAddr.
    TensorScalarAddr {
        dst: Pattern<2> = tensor(52), "The results";
        src: Pattern<2> = tensor(12), "The input";
        op0: AluOp = at(44), "The first operation, in 64-bit integers";
        imm0: Scalar<u64> = scalar(24, 42).shown_as(Kind::Scalar(Number::Signed)), "Its scalar";
        op1: AluOp = at(45), "The second operation";
        imm1: Scalar<u64> = scalar(32, 43).shown_as(Kind::Scalar(Number::Signed)), "Its scalar";
        swap0: bool = at(47).bit(0), "Exchanges the operands of op0";
        swap1: bool = at(47).bit(1), "Exchanges the operands of op1";
        imm0_type: Dtype = at(40).low().or_type(Dtype::I32), "The type of imm0";
        imm1_type: Dtype = at(40).high().or_type(Dtype::U64), "The type of imm1";
        src_type: Dtype = dtype(41).low().or_type(Dtype::I32), "The type of the input";
        dst_type: Dtype = dtype(41).high().or_type(Dtype::U64), "The type of the results";
        lanes: u8 = lanes(46), "The partitions used";
    }

    /// CopyPredicatedScalar.
    CopyPredicatedScalar {
        dst: Pattern<3> = tensor(48), "Takes the scalar where the predicate holds";
        predicate: Pattern<3> = tensor(16), "The predicate";
        scalar: Scalar = scalar(44, 43).scalar_of_type(at(41)), "The bits of the value";
        invert: bool = at(33), "Inverts the predicate";
        predicate_type: Dtype = at(32).or_type(Dtype::U8), "The type of the predicate";
        scalar_type: Dtype = dtype(41), "The type of the scalar";
        dst_type: Dtype = dtype(42), "The type of the destination";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// TensorScalarSelect.
    TensorScalarSelect {
        dst: Pattern<3> = tensor(48), "The results";
        src: Pattern<3> = tensor(16), "The data for lanes whose predicate holds";
        scalar: Scalar = scalar(40, 38).scalar_of_type(at(34)), "The bits of the value for the other lanes";
        predicate: Scalar = scalar(44, 39).scalar_of_type(at(35)), "The predicate of each lane";
        invert: bool = at(32), "Inverts the predicate";
        dtype: Dtype = dtype(34), "The type of the data, the scalar and the results";
        predicate_type: Dtype = at(35).or_type(Dtype::U8), "The type of the predicate";
        lanes: u8 = lanes(33), "The partitions used";
    }

    /// Max8, FindIndex8 and batch-norm's aggregate.
    Summary {
        dst: Pattern<2> = tensor(48), "The few results of each lane";
        src: Pattern<4> = tensor(12), "The input";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// Batch-norm statistics.
    BatchNormStats {
        dst: Pattern<2> = tensor(48), "Count, mean and sum of squared deviations: even elements, then odd";
        src: Pattern<4> = tensor(12), "The input";
        even_count: f32 = at(40), "The number of even-numbered elements";
        odd_count: f32 = at(44), "The number of odd-numbered elements";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// The sums of batch-norm's backward pass.
    BatchNormGradAccumulate {
        dst: Pattern<1> = tensor(48), "The three sums";
        src0: Pattern<3> = tensor(16), "The activations";
        src1: Pattern<3> = tensor(32), "Their gradients";
        mean: u32 = at(12).address().required(), "Where each lane's mean is";
        inverse_deviation: u32 = at(56).address().required(), "Where each lane's 1/sqrt(variance + epsilon) is";
        src0_type: Dtype = dtype(60).low(), "The type of the activations";
        src1_type: Dtype = dtype(60).high(), "The type of the gradients";
        dst_type: Dtype = dtype(62), "The type of the sums";
        scalar_type: Dtype = at(61).or_type(Dtype::FP32), "The type of the mean and the inverse deviation";
        lanes: u8 = lanes(63), "The partitions used";
    }

    /// The load of the parameters of batch-norm's backward pass.
    BatchNormParamLoad {
        src: Pattern<2> = tensor(16), "Three values for each lane";
        count: f32 = at(28), "The number of elements in the batch";
        mean: Scalar = scalar(44, 48), "The mean";
        dtype: Dtype = dtype(32), "The type of the values";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// MatchValueLoad.
    MatchValueLoad {
        src: Pattern<2> = tensor(16), "Eight values; the first read goes to the last slot";
        dtype: Dtype = dtype(32), "Their type";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// MatchReplace8.
    MatchReplace8 {
        value: f32 = at(40).required(), "Replaces each element that matches";
        dst: Pattern<4> = tensor(44), "The results";
        src: Pattern<4> = tensor(12), "The input";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// ReadIndices.
    ReadIndices {
        dst: Pattern<4> = tensor(44).elements(28), "The eight positions matched";
        dtype: Dtype = dtype(32).or_type(Dtype::U32), "Their type";
        lanes: u8 = lanes(34), "The partitions used";
        count: u32 = at(28), "The number of elements of dst";
    }

    /// TopK.
    TopK {
        values: Pattern<1> = tensor(40).elements(16), "The k largest values, ascending";
        indices: Pattern<1> = tensor(48), "Their indices, as u32";
        src: Pattern<3> = tensor(24), "The input; element i is in lane i mod 16, at position i div 16";
        n: u32 = at(20).required(), "The number of elements in each 16 lanes";
        dtype: Dtype = dtype(12).or_type(Dtype::BF16), "The type of the input and the values, always bf16";
        lanes: u8 = lanes(13), "The partitions used, a multiple of 16";
        k: u32 = at(16), "The number of elements of values";
    }

    /// NonzeroWithCount.
    NonzeroWithCount {
        dst: Pattern<3> = tensor(44), "The positions, the padding and then the count";
        src: Pattern<3> = tensor(16), "The input";
        base: Scalar = scalar(32, 15).shown_as(Kind::Scalar(Number::Signed)), "Is added to each position";
        padding: Scalar = scalar(40, 36).shown_as(Kind::Scalar(Number::Signed)), "Follows the last position";
        src_type: Dtype = dtype(13), "The type of the input, i32 or fp32";
        dst_type: Dtype = at(14).or_type(Dtype::I32), "The type of the results, always i32";
        lanes: u8 = lanes(12), "The partitions spanned, of which every 16th is used";
    }

    /// GetSequenceBounds.
    SequenceBounds {
        dst: Pattern<3> = tensor(32), "The start of each element's sequence, and then the end of each";
        src: Pattern<3> = tensor(16), "The id of each element's sequence; 0 is padding";
        src_type: Dtype = dtype(14), "The type of the ids, i32 or fp32";
        dst_type: Dtype = dtype(15), "The type of the results, i32 or fp32";
        lanes: u8 = lanes(12).or(1), "Always 1";
    }

    /// Iota.
    Iota {
        dst: Pattern<4> = tensor(44), "The results";
        ramp: Pattern<4> = tensor(12).shown_as(Kind::Ramp), "A signed base in place of the address, steps and counts";
        multiplier: i32 = at(36), "What each lane adds to the one before";
        dtype: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// AffineSelect.
    AffineSelect {
        test: RampTest = at(14).required().confirmed(&[RampTest::NE.0]), "How the ramp is compared with zero";
        dst: Pattern<2> = tensor(48), "The results";
        src: Pattern<2> = tensor(36), "The data for positions that pass";
        fill: u8 = register(15).required(), "The register with the fp32 value for the others";
        ramp: Pattern<4> = tensor(16).shown_as(Kind::Ramp), "A signed base in place of the address, steps and counts";
        multiplier: i32 = at(60), "What each lane adds to the one before";
        src_type: Dtype = dtype(13).low(), "The type of the data";
        dst_type: Dtype = dtype(13).high(), "The type of the results";
        lanes: u8 = lanes(12), "The partitions used";
    }

    /// PoolBufferLoad.
    PoolBufferLoad {
        src: Pattern<4> = tensor(12), "The table of each lane";
        first_index: u32 = at(40).unconfirmed(), "The index of its first entry";
        index_mask: u32 = at(44).hex().or(0x1ff), "The bits of an index that pick an entry";
        dtype: Dtype = dtype(32), "The type of the entries";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// Gather.
    Gather {
        dst: Pattern<4> = tensor(44), "The entries found";
        indices: Pattern<4> = tensor(12), "The indices";
        fill: u32 = at(40).of_type(33), "The bits written for a miss";
        skip_misses: bool = at(36).unconfirmed(), "A miss writes nothing";
        release: bool = at(37), "Releases the buffer afterwards";
        index_type: Dtype = at(32).or_type(Dtype::U32), "The type of the indices";
        dtype: Dtype = dtype(33), "The type of the entries";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// IndirectCopy.
    IndirectCopy {
        dst: Pattern<4> = tensor(44), "The elements gathered";
        index: u32 = at(12).shown_as(Kind::Address(INDIRECT)).required(), "The index list, with the indirect bit set";
        data: u32 = at(16).address().required(), "The table of each lane";
        count: u16 = at(20).required(), "The number of elements written";
        run: u8 = at(35).or(1), "The elements copied for each index";
        table_size: u16 = at(38).required(), "The number of elements in the table";
        src_type: Dtype = dtype(32), "The type of the table";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// ScalarTensorTensor, the scan and SelectReduce.
    ScalarTensorTensor {
        dst: Pattern<2> = tensor(48), "The results";
        src0: Pattern<2> = tensor(12), "The first tensor; the predicate of a select";
        op0: AluOp = at(36), "Combines it with the scalar";
        scalar: Scalar = scalar(60, 39).scalar_for(36), "The scalar, or the start of a scan";
        op1: AluOp = at(37), "Combines that with the second tensor";
        src1: Pattern<2> = tensor(24), "The second tensor";
        swap0: bool = at(38).bit(0), "Exchanges the operands of op0; inverts the predicate of a select";
        swap1: bool = at(38).bit(1), "Exchanges the operands of op1";
        src0_type: Dtype = dtype(40).low(), "The type of the first tensor";
        src1_type: Dtype = dtype(40).high(), "The type of the second tensor";
        dst_type: Dtype = dtype(41), "The type of the results";
        scalar_type: Dtype = at(43).or_type(Dtype::FP32), "The type of the scalar";
        lanes: u8 = lanes(42), "The partitions used";
        accumulator: Accumulator = at(44), "What happens to the accumulator";
    }

    /// RangeSelect.
    RangeSelect {
        dst: Pattern<2> = tensor(48), "The results";
        src: Pattern<2> = tensor(24), "The data for positions within both bounds";
        start: f32 = at(16), "The position of the first element";
        compare0: AluOp = at(36).required(), "Compares a position with bound0";
        bound0: Scalar = scalar(40, 38), "The first bound";
        compare1: AluOp = at(37).required(), "Compares a position with bound1";
        bound1: Scalar = scalar(44, 39), "The second bound";
        fill: f32 = at(20).or(f32::MIN.to_bits() as u64), "The value for the other positions";
        src_type: Dtype = dtype(13).low(), "The type of the data";
        dst_type: Dtype = dtype(13).high(), "The type of the results";
        lanes: u8 = lanes(12), "The partitions used";
        accumulator: Accumulator = at(14), "What happens to the accumulator";
        reduce: AluOp = at(15).or(AluOp::MAX.0 as u64), "The fold, always max";
    }

    /// QuantizeMx.
    QuantizeMx {
        dst: MxPattern = at(48).required(), "The fp8 values and their scales";
        src: Pattern<3> = tensor(16), "The input";
        src_type: Dtype = at(34).or_type(Dtype::BF16), "The type of the input";
        dst_type: Dtype = at(35).microscaled(), "The type of the results";
        lanes: u8 = lanes(33), "The partitions used";
    }

    /// SparsityCompress, writing records.
    SparsityCompress {
        op: Extreme = at(36).required(), "Which four elements of a block are kept";
        span: ReduceSpan = at(37).or(2), "The dimensions of a block";
        dst: Pattern<3> = tensor(48), "Records, with the value in the low half and the tag in the high";
        src: Pattern<3> = tensor(16), "The input";
        transpose: bool = at(13), "Transposes the input first";
        src_type: Dtype = dtype(12), "The type of the input";
        data_type: Dtype = dtype(32), "The type of the values kept";
        record_type: Dtype = at(33).or_type(Dtype::U32), "The type of a record";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// SparsityCompress, writing values and tags apart.
    SparsityCompressTag {
        op: Extreme = at(36).required(), "Which four elements of a block are kept";
        span: ReduceSpan = at(37).or(2), "The dimensions of a block";
        dst: Pattern<2> = tensor(40), "The values kept";
        tags: Pattern<2> = tensor(52), "Their positions in the block";
        src: Pattern<2> = tensor(20), "The input";
        pack_tags: bool = at(14), "Packs four tags into each word";
        transpose: bool = at(13), "Transposes the input first";
        src_type: Dtype = dtype(12), "The type of the input";
        data_type: Dtype = dtype(32), "The type of the values kept";
        tag_type: Dtype = at(33).or_type(Dtype::U16), "The type of the tags";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// Dropout.
    Dropout {
        rate: Scalar = scalar(44, 35).required(), "The threshold for a draw from [0, 1)";
        keep: bool = at(43), "The rate is the share kept, not the share zeroed";
        rate_type: Dtype = at(36), "The type of the rate; none means fp32";
        dst: Pattern<3> = tensor(48), "The results";
        src: Pattern<3> = tensor(16), "The input";
        src_type: Dtype = dtype(32), "The type of the input";
        dst_type: Dtype = dtype(33), "The type of the results";
        lanes: u8 = lanes(34), "The partitions used";
    }

    /// Rand2.
    Rand2 {
        dst: Pattern<3> = tensor(48), "The numbers drawn";
        min: Scalar = scalar(40, 38), "The lower end of their range";
        max: Scalar = scalar(44, 39).or(ONE), "The upper end";
        dtype: Dtype = dtype(32), "Their type";
        lanes: u8 = lanes(34), "The partitions used";
        algorithm: u8 = at(12).or(3), "The generator, always 3";
        distribution: u8 = at(14).or(1), "Always 1";
    }

    /// The save of the random generators' state.
    RandGetState {
        dst: Pattern<4> = tensor(44), "The state of each lane";
        dtype: Dtype = dtype(32).or_type(Dtype::U32), "The type of its words";
        lanes: u8 = lanes(34), "The partitions used";
        algorithm: u8 = at(12).or(3), "The generator, always 3";
    }

    /// The load of the random generators' state.
    RandSetState {
        src: Pattern<1> = tensor(32), "The state of each lane";
        algorithm: u8 = at(12).or(3), "The generator, always 3";
    }
}
