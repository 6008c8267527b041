"""Showing a tile's values."""

from .. import isa
from .._recorder import recorder
from .._storage import SHARED_HBM
from .._tensor import NkiTensor
from ..isa import _operands
from ._memory import in_sbuf


def copy_out(label: str | None, value: NkiTensor) -> None:
    """Copies a tile, as it is at this point, to an output that the caller does not get."""
    active = recorder()
    copied = active.add(f"shown_{value.name}", active.here(), value.dtype, value.shape, SHARED_HBM, "output")
    isa.dma_copy(NkiTensor._whole(copied), in_sbuf(value))
    active.shown.append((label, active.core.number, copied))


def device_print(print_prefix: str, tensor: NkiTensor) -> None:
    """Prints the values that a tensor has here, once the kernel has run; in a dynamic loop, the last round's."""
    copy_out(str(print_prefix), _operands.tensor(tensor, "tensor"))
