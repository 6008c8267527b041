"""Showing a tile's values."""

from .. import isa
from .._recorder import recorder
from .._shown import Shown
from .._storage import SHARED_HBM
from .._tensor import NkiTensor
from ..isa import _operands
from ._memory import in_sbuf, zeros

# How many rounds a dynamic loop will have is not known, so there is room for this many, or for this many bytes.
MOST_ROUNDS = 1024
MOST_BYTES = 1 << 24


def copy_out(label: str | None, value: NkiTensor) -> None:
    """Copies a tile, as it is at this point, to an output that the caller does not get."""
    active = recorder()

    def output(name: str, dtype: str, shape: tuple[int, ...]) -> NkiTensor:
        return NkiTensor._whole(active.add(f"{name}_{value.name}", active.here(), dtype, shape, SHARED_HBM, "output"))

    if not active.core.loops:
        values = output("shown", value.dtype, value.shape)
        isa.dma_copy(values, in_sbuf(value))
        active.shown.append(Shown(label, active.core.number, values._storage, None))
        return
    room = max(min(MOST_ROUNDS, MOST_BYTES // (value.size * value.itemsize)), 1)
    values, rounds = output("shown", value.dtype, (room, *value.shape)), output("rounds", "int32", (1, 1))
    with active.core.at_start():
        count = zeros((1, 1), "int32", name="rounds")
        isa.dma_copy(rounds, count)
    isa.dma_copy(values.select(0, count), in_sbuf(value), oob_mode=isa.oob_mode.skip)
    isa.tensor_scalar(count, count, "add", 1)
    isa.dma_copy(rounds, count)
    active.shown.append(Shown(label, active.core.number, values._storage, rounds._storage))


def device_print(print_prefix: str, tensor: NkiTensor) -> None:
    """Prints the values that a tile or tensor has at this point, once the kernel has run."""
    copy_out(str(print_prefix), _operands.tensor(tensor, "tensor"))
