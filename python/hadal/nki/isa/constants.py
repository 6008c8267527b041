"""The enums of `nki.isa`. A member's name or value serves in its place."""

from enum import Enum, IntEnum


class engine(Enum):
    """An engine of a NeuronCore. With `unknown`, the compiler chooses."""

    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class reduce_cmd(Enum):
    """What a call does with its engine's accumulator: nothing, clear it, add to it, both, or load it and add."""

    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class dge_mode(Enum):
    """Who makes a transfer's descriptors: the GpSimd engine, the hardware, or the runtime before the kernel starts."""

    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class oob_mode(Enum):
    """What a transfer does with a dynamic index that is out of bounds."""

    error = 0
    skip = 1


class matmul_perf_mode(Enum):
    """With `double_row`, an fp8 matmul sums over two rows in each partition, at twice the rate."""

    none = "none"
    double_row = "double_row"


class nc_version(IntEnum):
    """The generation of a NeuronCore: Trn1 and Inf2, Trn2, and Trn3."""

    gen2 = 2
    gen3 = 3
    gen4 = 4


class dma_engine(Enum):
    """What carries a `sendrecv`."""

    dma = 1
    gpsimd_dma = 2


tensor_engine = engine.tensor
vector_engine = engine.vector
scalar_engine = engine.scalar
gpsimd_engine = engine.gpsimd
unknown_engine = engine.unknown
