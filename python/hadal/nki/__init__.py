"""NKI, the kernel language of AWS Trainium, compiled for Hadal's model of the chip and run on it.

Import it under this name, or call `install` so that `import nki` gives it.
"""

from . import collectives, dtype, isa, language, typing
from ._errors import KernelError, KernelWarning, SpillWarning, Unsupported, UnwrittenWarning
from ._install import install
from ._kernel import Kernel, KernelOnRanks, build, explain, jit, record, simulate
from ._launch import KernelProgram, KernelWorld
from ._peek import peek
from ._tensor import NkiTensor as tensor

__version__ = "0.6.0"

__all__ = [
    "Kernel",
    "KernelError",
    "KernelOnRanks",
    "KernelProgram",
    "KernelWarning",
    "KernelWorld",
    "SpillWarning",
    "Unsupported",
    "UnwrittenWarning",
    "build",
    "collectives",
    "dtype",
    "explain",
    "install",
    "isa",
    "jit",
    "language",
    "peek",
    "record",
    "simulate",
    "tensor",
    "typing",
]
