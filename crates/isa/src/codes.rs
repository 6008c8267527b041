//! Coded fields. Each is a byte with named constants, so that a code without a name survives.

use std::fmt;

use crate::field::{Kind, word};

/// The names of one kind of code. A code's first name is the one that is printed.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Names(pub &'static [(u8, &'static str)]);

impl Names {
    pub fn name(&self, code: u8) -> Option<&'static str> {
        self.0.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
    }

    pub fn show(&self, code: u8) -> String {
        self.name(code).map_or_else(|| format!("{code:#04x}"), str::to_ascii_lowercase)
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $type:ident { $($(#[$note:meta])* $name:ident = $code:literal $(| $alias:literal)*),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(pub u8);

        impl $type {
            $(
                #[doc = concat!("Code ", stringify!($code), ".")]
                $(#[$note])*
                pub const $name: Self = Self($code);
            )*

            pub(crate) const NAMES: Names = Names(&[$(($code, stringify!($name)), $(($code, $alias),)*)*]);

            /// Whether the code has a name.
            pub fn is_known(self) -> bool {
                Self::NAMES.name(self.0).is_some()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&Self::NAMES.show(self.0))
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        word!($type, 8, Kind::Code(&Self::NAMES), |bits| Self(bits as u8), |code: Self| code.0.into());
    )*};
}

codes! {
    /// A data type.
    Dtype {
        /// As the result of a Matmul it means fp32.
        NONE = 0x00,
        U64 = 0x01 | "uint64", I8 = 0x02 | "int8", U8 = 0x03 | "uint8", I16 = 0x04 | "int16", U16 = 0x05 | "uint16",
        BF16 = 0x06 | "bfloat16", FP16 = 0x07 | "float16" | "f16", I32 = 0x08 | "int32", U32 = 0x09 | "uint32",
        FP32 = 0x0a | "float32" | "f32",
        /// An fp32 rounded for the PE, also called tf32.
        FP32R = 0x0b | "tf32" | "float32r",
        I64 = 0x0c | "int64", E3M4 = 0x0d | "float8e3",
        /// Either variant: the legacy one, or OCP's.
        E4M3 = 0x0e | "float8e4",
        E5M2 = 0x0f | "float8e5", E2M1 = 0x10 | "fp4", E2M5 = 0x11, I4 = 0x12 | "int4",
        E8M0 = 0x13, E7M1 = 0x14, E6M2 = 0x15, E5M3 = 0x16,
        CPTC1 = 0x19, CPTC2 = 0x1a, CPTC3 = 0x1b, CPTC4 = 0x1c, CPTC5 = 0x1d, CPTC6 = 0x1e, CPTC7 = 0x1f,
    }

    /// An operation of the vector engines' and the sequencer's ALUs.
    AluOp {
        BYPASS = 0x00, NOT = 0x01, ARITH_SHIFT_LEFT = 0x02, ARITH_SHIFT_RIGHT = 0x03,
        ADD = 0x04, SUBTRACT = 0x05 | "sub", MULTIPLY = 0x06 | "mul" | "mult", DIVIDE = 0x07 | "div",
        MAX = 0x08, MIN = 0x09, AND = 0x0a, OR = 0x0b, XOR = 0x0c,
        LOGICAL_AND = 0x0d, LOGICAL_OR = 0x0e, LOGICAL_XOR = 0x0f,
        SHIFT_LEFT = 0x10 | "shl", SHIFT_RIGHT = 0x11 | "shr",
        EQ = 0x12, GT = 0x13, GE = 0x14, LE = 0x15, LT = 0x16, ABS_DIFF = 0x17, NE = 0x18,
        ABS = 0x19, POW = 0x1a, MOD = 0x1b, CRC32 = 0x1c, RSQRT = 0x1d,
        ABS_MAX = 0x20, ABS_MIN = 0x21, RELU = 0x22, SQUARE = 0x23, CLAMP = 0x24,
        INT_ADD = 0xc4, INT_MULTIPLY = 0xc5, INT_SUBTRACT = 0xc6, INT_DIVIDE = 0xc7, INT_MOD = 0xc8,
        INT_EQ = 0xc9, INT_NE = 0xca, INT_ABS_MAX = 0xcb, INT_ABS_MIN = 0xcc, INT_ABS_DIFF = 0xcd, INT_ABS = 0xce,
        INT_MAX = 0xcf, INT_MIN = 0xd0, INT_GT = 0xd1, INT_GE = 0xd2, INT_LE = 0xd3, INT_LT = 0xd4,
        UINT_MAX = 0xd5, UINT_MIN = 0xd6, UINT_GT = 0xd7, UINT_GE = 0xd8, UINT_LE = 0xd9, UINT_LT = 0xda,
        UINT_MULTIPLY = 0xdb, UINT_DIVIDE = 0xdc, UINT_MOD = 0xdd,
        INT_ARGMAX = 0xde, INT_ARGMIN = 0xdf, UINT_ARGMAX = 0xe0, UINT_ARGMIN = 0xe1,
    }

    /// What an instruction waits for.
    WaitMode {
        NONE = 0x00, EQ = 0x01, LT = 0x02, LE = 0x03, GT = 0x04, GE = 0x05,
        EVENT_SET = 0x06, EVENT_SET_THEN_CLEAR = 0x07, EVENT_CLEAR = 0x0e, EVENT_CLEAR_THEN_SET = 0x0f,
        EQ_REGISTER = 0x81, LT_REGISTER = 0x82, LE_REGISTER = 0x83, GT_REGISTER = 0x84, GE_REGISTER = 0x85,
        EQ_OFFSET = 0x91, LT_OFFSET = 0x92, LE_OFFSET = 0x93, GT_OFFSET = 0x94, GE_OFFSET = 0x95,
        /// No wait, and the instruction may pass earlier waits.
        UNORDERED = 0xfe,
    }

    /// What an instruction does to a semaphore or an event, on completion unless the name says otherwise.
    UpdateMode {
        NONE = 0x00,
        SET_EVENT = 0x11, CLEAR_EVENT = 0x12, INCREMENT = 0x13, DECREMENT = 0x14,
        ADD = 0x15, SUBTRACT = 0x17, WRITE = 0x19, ADD_REGISTER = 0x95, SUBTRACT_REGISTER = 0x97, WRITE_REGISTER = 0x99,
        SET_EVENT_ON_READ = 0x01, CLEAR_EVENT_ON_READ = 0x02, INCREMENT_ON_READ = 0x03, DECREMENT_ON_READ = 0x04,
        ADD_ON_READ = 0x05, SUBTRACT_ON_READ = 0x07, WRITE_ON_READ = 0x09,
        ADD_REGISTER_ON_READ = 0x85, SUBTRACT_REGISTER_ON_READ = 0x87, WRITE_REGISTER_ON_READ = 0x89,
    }

    /// What an instruction does with its engine's accumulator.
    Accumulator { IDLE = 0, RESET = 1, ACCUMULATE = 2, RESET_ACCUMULATE = 3, LOAD_ACCUMULATE = 4 }

    /// An activation function, by the id that a table set gives it.
    Function {
        IDENTITY = 1, RELU = 2, LEAKY_RELU = 3, PARAMETRIC_RELU = 4, SIGMOID = 5, TANH = 6, EXP = 7, SQRT = 8,
        SOFTPLUS = 9, LN = 10, IDENTITY_DERIVATIVE = 11, RELU_DERIVATIVE = 12, LEAKY_RELU_DERIVATIVE = 13,
        SIGMOID_DERIVATIVE = 14, TANH_DERIVATIVE = 15, SIN = 19, ERF = 21, ERF_DERIVATIVE = 22, GELU = 23, MISH = 24,
        GELU_TANH = 25, GELU_SIGMOID = 26, ARCTAN = 28, RSQRT = 29, SQUARE = 30, SIGN = 31, GELU_DERIVATIVE = 32,
        ABS = 33, ABS_RSQRT = 34, IS_FINITE = 35, SILU = 36, SILU_DERIVATIVE = 37, GELU_SIGMOID_DERIVATIVE = 38,
        COPY = 128, RECIPROCAL = 129, ZERO = 130,
    }

    /// How many of the fastest dimensions a reduction folds.
    ReduceSpan { NONE = 0, X = 2, XY = 3, XYZ = 4, XYZW = 5 }

    /// The fold of a window reduction.
    PoolOp { MAX = 1, AVERAGE = 2 }

    /// The fold of a reduction across lanes.
    CrossLaneOp { ADD = 0, AVERAGE = 1, MAX = 2, OR = 3, AND = 4, XOR = 5 }

    /// How AffineSelect compares its ramp with zero.
    RampTest { GT = 0, GE = 1, EQ = 2, NE = 3 }

    /// Which elements SparsityCompress keeps. The codes are the reverse of the ALU's.
    Extreme { MIN = 0x08, MAX = 0x09, ABS_MIN = 0x20, ABS_MAX = 0x21 }

    /// Which parts of an fp32 operand take part in a pass of the PE.
    Fp32Mode { NONE = 0, LOW = 1, HIGH = 2, LOW_HIGH = 3 }

    /// How the PE doubles its rate.
    PerformanceMode { NONE = 0, DOUBLE_ROW = 1, DOUBLE_COLUMN = 2, DOUBLE_PIXEL = 3 }

    /// What happens to the PE's stochastic-rounding state.
    SeedMode { NONE = 0, LOAD = 1, SAVE = 2 }

    /// The arrangement of an MX operand on v5.
    MxMode { NONE = 0, QUAD = 1, QUAD_INTERLEAVED = 2, QUAD_TILED = 3, OCT = 4, OCT_INTERLEAVED = 5, OCT_TILED = 6 }

    /// The comparison of a branch.
    Condition { ALWAYS = 0, LT = 1, LE = 2, EQ = 3, NE = 4, GE = 5, GT = 6 }

    /// Where a branch finds its target.
    TargetMode {
        ABSOLUTE = 0, REGISTER = 1, REGISTER_OFFSET = 2,
        /// In a NEFF the target is then a label.
        RELATIVE = 3,
        RELATIVE_REGISTER = 4,
    }

    /// The kind of record that an instruction emits.
    Notification { NONE = 0, EXPLICIT = 1, CUSTOM = 2 }

    /// How much of the instruction cache a flush drops.
    FlushScope { ALL = 0, ALL_BUT_L1 = 1, PART_OF_L1 = 2 }

    /// What a range clear clears.
    ClearMode { EVENTS = 0, SEMAPHORES = 1, MASK = 2 }

    /// Whether an engine may overlap its instructions.
    OrderingMode { RELAXED = 0, STRONG = 1 }

    /// The direction of a MoveShape.
    ShapeMove { IMMEDIATE = 0, FROM_REGISTERS = 1, TO_REGISTERS = 2 }

    /// What a TestEventSem does.
    TestMode { READ_SEMAPHORES = 0, READ_EVENTS = 1, UPDATE_SEMAPHORES = 2, UPDATE_EVENTS = 3, CONDITIONAL = 4 }

    /// What a request to the loader asks for.
    Request { EXIT = 1, RELOAD_LIBRARY = 2, RANK_IN_GROUP = 3 }

    /// The kind of a generated transfer.
    DmaKind { COPY = 0, INDIRECT = 1, TRANSPOSE = 2, GATHER_TRANSPOSE = 3 }

    /// Which sides of an indirect transfer are indexed.
    Indexing { GATHER = 0, SCATTER = 1, BOTH = 2 }

    /// How a transfer combines its data with the destination's.
    Combine { OVERWRITE = 0, ADD = 1, MULTIPLY = 2, MAX = 3, MIN = 4 }

    /// What a collective does.
    CollectiveKind {
        ALL_REDUCE = 1, REDUCE_SCATTER = 2, ALL_GATHER = 3, ALL_TO_ALL = 4, PERMUTE = 5, PERMUTE_REDUCE = 6,
        RING_PERMUTE = 7, RING_PERMUTE_REDUCE = 8,
        /// An all-to-all whose sizes come from a table.
        ALL_TO_ALL_V = 9,
    }

    /// How a collective combines elements. The codes are the ALU's.
    CollectiveOp { NONE = 0, ADD = 4, MULTIPLY = 6, MAX = 8, MIN = 9 }

    /// The axis along which a collective splits or joins operands in SBUF.
    CollectiveAxis { FREE = 0, PARTITION = 1 }

    /// The place of a collective in a chain.
    Chain { ALONE = 0, FIRST = 1, MIDDLE = 2, LAST = 3 }

    /// Where a swap between SBUFs sends its source.
    SwapMode { LOCAL = 0, SWAP = 1 }
}

impl Dtype {
    /// A microscaled e4m3 is always OCP's variant, so there it has that name too.
    pub(crate) const MX_NAMES: Names = Names(&{
        let mut names = [(Self::E4M3.0, "e4m3fn"); Self::NAMES.0.len() + 1];
        names.split_at_mut(Self::NAMES.0.len()).0.copy_from_slice(Self::NAMES.0);
        names
    });

    /// The width of a value in bits, if the code is that of a type.
    pub fn bits(self) -> Option<u32> {
        Some(match self {
            Self::U64 | Self::I64 => 64,
            Self::I32 | Self::U32 | Self::FP32 | Self::FP32R => 32,
            Self::I16 | Self::U16 | Self::BF16 | Self::FP16 => 16,
            Self::I8 | Self::U8 | Self::E3M4 | Self::E4M3 | Self::E5M2 | Self::E2M5 | Self(0x13..=0x16) => 8,
            Self::E2M1 | Self::I4 => 4,
            Self(0x19..=0x1f) => u32::from(self.0 & 7),
            _ => return None,
        })
    }

    /// Whether it is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is an integer type.
    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }
}

impl AluOp {
    /// Whether a vector engine runs it on raw bits.
    pub fn is_bitwise(self) -> bool {
        matches!(self.0, 0x01..=0x03 | 0x0a..=0x0c | 0x10 | 0x11 | 0x1c)
    }

    /// Whether a vector engine runs it in exact integers.
    pub fn is_integer(self) -> bool {
        (Self::INT_ADD..=Self::UINT_ARGMIN).contains(&self)
    }

    /// Whether a generation with these capabilities has it.
    pub fn exists(self, capabilities: &crate::Capabilities) -> bool {
        match self.0 {
            0x00..=0x1d | 0xc4..=0xc6 => true,
            0x20..=0x23 => capabilities.extended_alu,
            0x24 => capabilities.clamp_alu,
            0xc7..=0xe1 => capabilities.integer_alu,
            _ => false,
        }
    }
}

impl ReduceSpan {
    /// The number of dimensions folded, from 1 to 4, if the code is valid.
    pub fn dimensions(self) -> Option<usize> {
        (Self::X..=Self::XYZW).contains(&self).then(|| usize::from(self.0) - 1)
    }
}
