"""The memory behind tiles and tensors."""

import math
from enum import Enum
from typing import Any

from ._types import WIDTH

PARTITIONS = 128
QUADRANT = 32
PSUM_BANKS = 8
PSUM_BANK_BYTES = 2048
PSUM_BYTES = PSUM_BANKS * PSUM_BANK_BYTES
SBUF_BYTES = {2: 192 * 1024, 3: 224 * 1024, 4: 256 * 1024}


def usable_sbuf(generation: int) -> int:
    """The bytes of a partition, less the scratch for descriptors and, from Trn2 on, the runtime's own."""
    return SBUF_BYTES[generation] - 16384 - (8 if generation > 2 else 0)


class MemoryRegion(Enum):
    """Where a tensor lies."""

    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"

    def __repr__(self) -> str:
        return f"nl.{self.name}"


SBUF, PSUM, PRIVATE_HBM, SHARED_HBM = MemoryRegion


class Storage:
    __slots__ = (
        *("id", "name", "line", "born", "dtype", "shape", "buffer", "home", "on_chip", "pitch", "base"),
        *("uses", "written", "returned", "holds_values", "made_by", "is_test", "closed"),
    )

    def __init__(
        self, id: int, name: str, line: int, born: int, dtype: str, shape: tuple[int, ...], buffer: MemoryRegion
    ) -> None:
        self.id, self.name, self.line, self.born = id, name, line, born
        self.dtype, self.shape, self.buffer = dtype, shape, buffer
        self.home: Any = None
        self.on_chip = buffer is SBUF or buffer is PSUM
        # The bytes of one partition, or of the whole in HBM.
        self.pitch = math.prod(shape[1:] if self.on_chip else shape) * WIDTH[dtype]
        # Its first partition, if the kernel chose one.
        self.base = 0
        self.uses = 0
        self.written = self.returned = False
        # Whether something other than a matmul or a fill with zero wrote it, so that a matmul cannot add to it.
        self.holds_values = False
        # The call that filled all of it, if it is a function's result or was made full of zeros.
        self.made_by = -1
        # Whether it is a comparison's result, which a Python `if` must not take for true.
        self.is_test = False
        # Whether the evaluation that made it has ended.
        self.closed = False

    def record(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "line": self.line,
            "born": self.born,
            "dtype": self.dtype,
            "shape": self.shape,
            "home": self.home,
        }
