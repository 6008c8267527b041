//! The calls that a record can hold. Operands have the names that `nki.isa` gives them.

use serde::Deserialize;

use super::{Dim, Register, View};

/// A number, or a tile with one value for each partition.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Scalar {
    Number(f64),
    Tile(View),
}

/// A number or a register, written as `{"number": 5}` or `{"register": 5}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Word {
    Number(i64),
    Register(Register),
}

macro_rules! names {
    ($($(#[$doc:meta])* $type:ident { $($name:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(missing_docs)]
        pub enum $type { $($name),* }
    )*};
}

names! {
    /// The engine that a call asks for.
    Wish { Unknown, Tensor, Vector, Scalar, Gpsimd, Sync }
    /// Who makes the descriptors of a transfer.
    DgeMode { Unknown, Swdge, Hwdge, None }
    /// What a call does with its engine's accumulator.
    ReduceCmd { Idle, Reset, Reduce, ResetReduce, LoadReduce }
    /// What a collective does.
    Collective { AllReduce, ReduceScatter, AllGather, AllToAll, AllToAllV, Permute, RingPermute, RingPermuteReduce }
    /// An operator of the vector engines.
    Operator {
        Bypass, Invert, BitwiseAnd, BitwiseOr, BitwiseXor, LeftShift, RightShift, Add, Subtract, Multiply, Maximum,
        Minimum, Equal, NotEqual, GreaterEqual, Greater, LessEqual, Less, LogicalAnd, LogicalOr, LogicalXor, Power,
        AbsMax, AbsMin, Abs, Square, Relu, Rsqrt, Average,
    }
    /// An activation function.
    Activation {
        Copy, Square, Sigmoid, Relu, Prelu, Gelu, GeluDx, GeluApprxTanh, GeluApprxSigmoid, GeluApprxSigmoidDx, Silu,
        SiluDx, Tanh, Softplus, Mish, Erf, ErfDx, Exp, Log, Sin, Arctan, Sqrt, Rsqrt, Reciprocal, Sign, Abs,
    }
}

/// A step round the ring of a set of replica groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[allow(missing_docs)]
pub struct Ring {
    pub set: u16,
    pub channel: u16,
    pub iteration: u16,
}

/// The bit of a collective's `rows` that says that its table's counts of received elements are not to be written.
pub(crate) const KNOWN_COUNTS: u8 = 1 << 2;

/// A tile of the PE array: its first row and column, and then its numbers of rows and columns.
pub type Tiling = ((u8, u8), (u8, u8));

/// One call. It is written as `{"tensor_copy": {"dst": …, "src": …, "engine": "unknown"}}`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Op {
    /// With `double_row`, the second dimension of each input is the pair.
    NcMatmul {
        dst: View,
        stationary: View,
        moving: View,
        is_stationary_onezero: bool,
        is_moving_onezero: bool,
        is_transpose: bool,
        accumulate: Option<bool>,
        tiling: Option<Tiling>,
        double_row: bool,
    },
    /// A scale's first partition says where in each quadrant the scales lie.
    NcMatmulMx {
        dst: View,
        stationary: View,
        moving: View,
        stationary_scale: View,
        moving_scale: View,
        accumulate: Option<bool>,
        tiling: Option<Tiling>,
    },
    NcTranspose {
        dst: View,
        data: View,
        engine: Wish,
    },

    /// Also `activation_reduce`.
    Activation {
        dst: View,
        op: Activation,
        data: View,
        bias: Option<Scalar>,
        scale: Scalar,
        reduce_res: Option<View>,
        reduce_cmd: ReduceCmd,
    },
    Activate2 {
        dst: View,
        op: Activation,
        data: View,
        imm0: Scalar,
        imm1: Scalar,
        op0: Operator,
        op1: Operator,
        relu_param: Scalar,
        reverse0: bool,
        reverse1: bool,
        reduce_op: Option<Operator>,
        reduce_res: Option<View>,
        reduce_cmd: ReduceCmd,
    },

    TensorCopy {
        dst: View,
        src: View,
        engine: Wish,
    },
    Memset {
        dst: View,
        value: f64,
        engine: Wish,
    },
    TensorTensor {
        dst: View,
        data1: View,
        data2: View,
        op: Operator,
        engine: Wish,
    },
    /// An unused `op1` is `bypass`, and an unused operand is 0.
    TensorScalar {
        dst: View,
        data: View,
        op0: Operator,
        operand0: Scalar,
        reverse0: bool,
        op1: Operator,
        operand1: Scalar,
        reverse1: bool,
        engine: Wish,
    },
    ScalarTensorTensor {
        dst: View,
        data: View,
        op0: Operator,
        operand0: Scalar,
        op1: Operator,
        operand1: View,
        reverse0: bool,
        reverse1: bool,
    },
    /// `axes` counts the trailing dimensions of `data` that are reduced.
    TensorReduce {
        dst: View,
        op: Operator,
        data: View,
        axes: u8,
        negate: bool,
    },
    TensorScalarReduce {
        dst: View,
        data: View,
        op0: Operator,
        operand0: Scalar,
        reduce_op: Operator,
        reduce_res: Option<View>,
        reverse0: bool,
        reduce_cmd: ReduceCmd,
        reduce_init: Scalar,
        reduce_res_negate: bool,
    },
    TensorScalarCumulative {
        dst: View,
        src: View,
        op0: Operator,
        op1: Operator,
        imm0: Scalar,
        imm1: Scalar,
        reduce_cmd: ReduceCmd,
    },
    TensorTensorScan {
        dst: View,
        data0: View,
        data1: View,
        initial: Scalar,
        op0: Operator,
        op1: Operator,
        reverse0: bool,
        reverse1: bool,
    },
    Reciprocal {
        dst: View,
        data: View,
    },
    Exponential {
        dst: View,
        src: View,
        max_value: Scalar,
        reduce_res: Option<View>,
        reduce_cmd: ReduceCmd,
        reduce_init: Scalar,
    },
    /// `src` is a number or a whole tile.
    TensorCopyPredicated {
        dst: View,
        src: Scalar,
        predicate: View,
        reverse_pred: bool,
    },
    SelectReduce {
        dst: View,
        predicate: View,
        on_true: View,
        on_false: Scalar,
        reduce_res: Option<View>,
        reduce_cmd: ReduceCmd,
        reverse_pred: bool,
    },
    RangeSelect {
        dst: View,
        on_true_tile: View,
        comp_op0: Operator,
        comp_op1: Operator,
        bound0: Scalar,
        bound1: Scalar,
        reduce_cmd: ReduceCmd,
        reduce_res: Option<View>,
        range_start: i64,
    },
    BnStats {
        dst: View,
        data: View,
    },
    BnAggr {
        dst: View,
        data: View,
    },
    Max8 {
        dst: View,
        src: View,
    },
    NcFindIndex8 {
        dst: View,
        data: View,
        vals: View,
    },
    NcMatchReplace8 {
        dst: View,
        data: View,
        vals: View,
        imm: f64,
        dst_idx: Option<View>,
    },
    /// The mask has 32 entries.
    NcStreamShuffle {
        dst: View,
        src: View,
        shuffle_mask: Vec<u8>,
    },
    QuantizeMx {
        dst: View,
        src: View,
        dst_scale: View,
    },
    Dropout {
        dst: View,
        data: View,
        prob: Scalar,
    },
    Rng {
        dst: View,
        engine: Wish,
    },
    SetRngSeed {
        src_seeds: View,
    },
    RandSetState {
        src_seeds: View,
        engine: Wish,
    },
    RandGetState {
        dst: View,
        engine: Wish,
    },
    Rand2 {
        dst: View,
        min: Scalar,
        max: Scalar,
    },

    Iota {
        dst: View,
        pattern: Vec<Dim>,
        offset: i64,
        channel_multiplier: i64,
    },
    AffineSelect {
        dst: View,
        pattern: Vec<Dim>,
        channel_multiplier: i64,
        on_true_tile: View,
        on_false_value: f64,
        cmp_op: Operator,
        offset: i64,
    },
    TensorPartitionReduce {
        dst: View,
        op: Operator,
        data: View,
    },
    LocalGather {
        dst: View,
        src_buffer: View,
        index: View,
        num_elem_per_idx: u8,
        num_valid_indices: u16,
    },
    NcNGather {
        dst: View,
        data: View,
        indices: View,
    },
    NonzeroWithCount {
        dst: View,
        src: View,
        index_offset: i32,
        padding_val: i32,
    },
    SequenceBounds {
        dst: View,
        segment_ids: View,
    },
    Topk {
        val_dst: View,
        idx_dst: View,
        src: View,
        n: u32,
    },

    /// `skip` is `oob_mode.skip`.
    DmaCopy {
        dst: View,
        src: View,
        skip: bool,
        dge_mode: DgeMode,
        engine: Wish,
    },
    /// The first and the last dimension of `src` change places.
    DmaTranspose {
        dst: View,
        src: View,
        skip: bool,
        dge_mode: DgeMode,
    },
    DmaCompute {
        dst: View,
        srcs: Vec<View>,
        skip: bool,
    },
    /// An exchange with the other core. One with the core itself is recorded as a `dma_copy`.
    Sendrecv {
        src: View,
        dst: View,
        pipe_id: i64,
    },
    CoreBarrier {
        data: View,
    },
    /// One source and one destination of a call of `nki.collectives`. Views in HBM are contiguous.
    Collective {
        kind: Collective,
        op: Option<Operator>,
        dst: View,
        src: View,
        /// The second source of a ring that reduces, or the table of `all_to_all_v`.
        src1: Option<View>,
        set: u16,
        channel: u16,
        /// Tiles are split or joined along their partitions.
        by_partitions: bool,
        /// A bit for each row of the table that the kernel supplies.
        rows: u8,
    },
    /// The rank's number; with a ring, the position whose data it holds.
    RankId {
        dst: Register,
        ring: Option<Ring>,
    },

    /// Also `register_alloc` with a value.
    RegisterMove {
        dst: Register,
        src: Word,
    },
    RegisterLoad {
        dst: Register,
        src: View,
    },
    RegisterStore {
        dst: View,
        src: Register,
    },
    /// Opens a loop on the chip. Its bounds are read once, before the first round.
    For {
        index: Register,
        start: Word,
        stop: Word,
        step: u32,
    },
    /// Opens a loop that runs while the register is not zero.
    While {
        condition: Register,
    },
    /// Closes the innermost loop.
    End {},
}
