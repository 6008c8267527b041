//! The generations of NeuronCore, as data.

use std::fmt;
use std::str::FromStr;

use crate::{Engine, UnknownName};

/// A generation of NeuronCore, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// v2: Trainium1 and Inferentia2.
    Sunda,
    /// v3: Trainium2.
    Cayman,
    /// v4: Trainium3.
    Mariana,
    /// v4+: a revision of v4 with the same instruction set.
    MarianaPlus,
    /// v5.
    Maverick,
}

/// The sizes and addresses of a core's memories, and the size of its PE array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Geometry {
    /// Partitions of SBUF and of PSUM, and rows of the PE array.
    pub partitions: u32,
    /// Bytes of storage in an SBUF partition.
    pub sbuf_bytes: u32,
    /// Distance between the addresses of two SBUF partitions; a power of two.
    pub sbuf_stride: u32,
    /// The address of PSUM, which is also where SBUF's addresses end.
    pub psum_base: u32,
    /// Bytes of storage in a PSUM partition; 0 where the address map has no PSUM.
    pub psum_bytes: u32,
    /// Distance between the addresses of two PSUM partitions; a power of two.
    pub psum_stride: u32,
    /// Bytes of one PSUM bank in a partition.
    pub psum_bank: u32,
    /// Columns of the PE array.
    pub array_columns: u32,
}

/// What a generation can do, beyond having an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// One-bit events, with their wait and update modes.
    pub events: bool,
    /// Waits against a register plus an offset, and the wait that may pass earlier ones.
    pub offset_waits: bool,
    /// The address of each physical core's semaphore block; empty where it is not public.
    pub semaphore_blocks: &'static [u64],
    /// Two cores that run one program: the core barrier and remote semaphores.
    pub core_pairs: bool,
    /// Hardware descriptor generation, transposing DMA and gather-transpose.
    pub hardware_dma: bool,
    /// The DMA fast path, whose issuer waits for credit.
    pub dma_fast_path: bool,
    /// The integer ALU operations from 0xc7 on.
    pub integer_alu: bool,
    /// The ALU operations abs-max, abs-min, relu and square.
    pub extended_alu: bool,
    /// ACT's `tensor_scalar` has more operations than a multiplication followed by an addition.
    pub act_alu: bool,
    /// The ALU's symmetric clamp.
    pub clamp_alu: bool,
    /// Indirect patterns in the operands of any compute instruction.
    pub indirect_operands: bool,
    /// OCP fp8 and fp4 formats, governed by a NEFF's `fp8_conversion_config`.
    pub ocp_formats: bool,
    /// Engines other than PE may write types narrower than four bytes to PSUM.
    pub narrow_psum_writes: bool,
    /// PE multiplies uint8, with zero points.
    pub integer_matmul: bool,
    /// PE has a bit-exact transpose mode.
    pub transpose_mode: bool,
    /// PE has the double-row mode.
    pub double_row: bool,
    /// PE can use the last 32 columns as a tile of their own.
    pub last_column_tile: bool,
    /// PE can write bf16 to PSUM.
    pub bf16_psum: bool,
    /// A group of Matmuls can open by adding to what PSUM holds.
    pub accumulate_onto_psum: bool,
    /// The most PSUM banks that one Matmul can write, and that a zero region can span.
    pub matmul_banks: u32,
    /// Ldweights can load sparsity tags together with the weights.
    pub tagged_weights: bool,
    /// Ldweights and Matmul have v5's repacked layouts.
    pub repacked_pe: bool,
}

const V2_GEOMETRY: Geometry = Geometry {
    partitions: 128,
    sbuf_bytes: 0x30000,
    sbuf_stride: 0x40000,
    psum_base: 0x200_0000,
    psum_bytes: 0x4000,
    psum_stride: 0x8000,
    psum_bank: 2048,
    array_columns: 128,
};
const V3_GEOMETRY: Geometry = Geometry { sbuf_bytes: 0x38000, ..V2_GEOMETRY };
const V4_GEOMETRY: Geometry = Geometry { sbuf_bytes: 0x40000, ..V2_GEOMETRY };
const V5_GEOMETRY: Geometry = Geometry {
    sbuf_bytes: 0x80000,
    sbuf_stride: 0x10_0000,
    psum_base: 0x800_0000,
    psum_bytes: 0,
    array_columns: 256,
    ..V2_GEOMETRY
};

const V2: Capabilities = Capabilities {
    events: true,
    offset_waits: false,
    semaphore_blocks: &[],
    core_pairs: false,
    hardware_dma: false,
    dma_fast_path: false,
    integer_alu: false,
    extended_alu: false,
    act_alu: false,
    clamp_alu: false,
    indirect_operands: false,
    ocp_formats: false,
    narrow_psum_writes: false,
    integer_matmul: true,
    transpose_mode: false,
    double_row: false,
    last_column_tile: false,
    bf16_psum: false,
    accumulate_onto_psum: false,
    matmul_banks: 1,
    tagged_weights: false,
    repacked_pe: false,
};
const V3: Capabilities = Capabilities {
    semaphore_blocks: &[
        0x0028_0270_0000,
        0x0038_0270_0000,
        0x0068_0270_0000,
        0x0078_0270_0000,
        0x8028_0270_0000,
        0x8038_0270_0000,
        0x8068_0270_0000,
        0x8078_0270_0000,
    ],
    core_pairs: true,
    hardware_dma: true,
    integer_alu: true,
    integer_matmul: false,
    transpose_mode: true,
    double_row: true,
    last_column_tile: true,
    ..V2
};
const V4: Capabilities = Capabilities {
    semaphore_blocks: &[],
    extended_alu: true,
    act_alu: true,
    indirect_operands: true,
    ocp_formats: true,
    narrow_psum_writes: true,
    bf16_psum: true,
    accumulate_onto_psum: true,
    matmul_banks: 8,
    tagged_weights: true,
    ..V3
};
const V4_PLUS: Capabilities = Capabilities { dma_fast_path: true, ..V4 };
const V5: Capabilities =
    Capabilities { events: false, offset_waits: true, clamp_alu: true, repacked_pe: true, ..V4_PLUS };

struct Description {
    /// The code name, the version, then any other names.
    names: &'static [&'static str],
    geometry: Geometry,
    capabilities: Capabilities,
    engines: &'static [Engine],
}

static DESCRIPTIONS: [Description; 5] = [
    Description {
        names: &["sunda", "v2", "trn1", "trn1n", "inf2", "trainium1", "inferentia2"],
        geometry: V2_GEOMETRY,
        capabilities: V2,
        engines: &Engine::ALL,
    },
    Description {
        names: &["cayman", "v3", "trn2", "trainium2"],
        geometry: V3_GEOMETRY,
        capabilities: V3,
        engines: &Engine::ALL,
    },
    Description {
        names: &["mariana", "v4", "trn3", "trainium3"],
        geometry: V4_GEOMETRY,
        capabilities: V4,
        engines: &Engine::ALL,
    },
    Description {
        names: &["mariana_plus", "v4+", "mariana-plus", "marianaplus", "mariana+"],
        geometry: V4_GEOMETRY,
        capabilities: V4_PLUS,
        engines: &Engine::ALL,
    },
    Description {
        names: &["maverick", "v5"],
        geometry: V5_GEOMETRY,
        capabilities: V5,
        engines: &[Engine::Pe, Engine::Pool, Engine::Dve, Engine::Sp],
    },
];

impl Generation {
    /// Every generation, oldest first.
    pub const ALL: [Self; 5] = [Self::Sunda, Self::Cayman, Self::Mariana, Self::MarianaPlus, Self::Maverick];

    /// The code name in lower case, such as `mariana_plus`.
    pub fn name(self) -> &'static str {
        self.description().names[0]
    }

    /// The NeuronCore version, such as `v4+`.
    pub fn version(self) -> &'static str {
        self.description().names[1]
    }

    /// The first product with this core, such as `trn2`, where one is known.
    pub fn product(self) -> Option<&'static str> {
        self.description().names.iter().copied().find(|name| name.starts_with("trn"))
    }

    /// Its memories and its array.
    #[inline]
    pub fn geometry(self) -> &'static Geometry {
        &self.description().geometry
    }

    /// What it can do, beyond having an opcode.
    #[inline]
    pub fn capabilities(self) -> &'static Capabilities {
        &self.description().capabilities
    }

    /// The engines that it has.
    pub fn engines(self) -> &'static [Engine] {
        self.description().engines
    }

    #[inline]
    fn description(self) -> &'static Description {
        &DESCRIPTIONS[self as usize]
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Generation {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let named = |one: &Self| one.description().names.iter().any(|known| known.eq_ignore_ascii_case(name));
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownName {
            kind: "generation",
            name: name.into(),
            choices: "sunda (trn1, inf2, v2), cayman (trn2, v3), mariana (trn3, v4), mariana_plus (v4+), maverick (v5)",
        })
    }
}
