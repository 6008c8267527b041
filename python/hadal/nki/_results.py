"""Handing a run's outputs back, as the kind of array that the caller gave."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dlpack import shareable
from .._errors import InputError
from .._resident import Resident
from ._arguments import Arguments, is_torch
from ._tensor import NkiTensor
from ._trace import Trace, output_name
from ._trees import rebuilt
from ._types import PACKED, WIDTH, name_of, numpy_type

Outputs = dict[str, NDArray[Any]]


def _seen_through(outputs: Outputs, view: NkiTensor) -> NDArray[Any]:
    array, dtype = outputs[output_name(view._storage)], numpy_type(view.dtype)
    steps = [step * dtype.itemsize for step in view._steps]
    seen: NDArray[Any] = np.ndarray(view.shape, dtype, array.reshape(-1).view(np.uint8), view._start, steps)
    return seen if seen.flags.c_contiguous else seen.copy()


def _to_torch(array: NDArray[Any]) -> Any:
    torch, name = sys.modules["torch"], name_of(array.dtype)
    # PyTorch lacks the e4m3 that ends at 240, whose finite values have the same bits in the other.
    name = f"uint{8 * WIDTH[name]}" if name in PACKED else "float8_e4m3fn" if name == "float8_e4m3" else name
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))


def _converter(arguments: Arguments) -> Callable[[NDArray[Any]], Any]:
    for given in arguments.given:
        if is_torch(given):
            return _to_torch
        if type(given).__module__.startswith("jax"):
            return sys.modules["jax.numpy"].asarray  # type: ignore[no-any-return]
    return shareable


def check_writable(ranks: Sequence[tuple[Trace, Arguments]]) -> None:
    everything = [
        (rank, *each)
        for rank, (trace, arguments) in enumerate(ranks)
        for each in zip(trace.inputs, arguments.given, arguments.arrays, strict=True)
    ]
    uses = Counter(id(given) for _, _, given, _ in everything)
    for rank, storage, given, array in everything:
        # Nothing shares a resident tensor's memory, unless it is given twice.
        if not storage.written or (isinstance(given, Resident) and uses[id(given)] == 1):
            continue
        if isinstance(given, np.ndarray) and not given.flags.writeable:
            raise InputError(f"the kernel writes `{storage.name}`, which is read-only; pass a copy")
        for other_rank, other, _, other_array in everything:
            if (other_rank != rank or other is not storage) and np.shares_memory(array, other_array):
                whose, advice = (
                    ("", "a copy") if other_rank == rank else (f" of rank {other_rank}", "a PerRank of copies")
                )
                raise InputError(
                    f"the kernel writes `{storage.name}`, which overlaps `{other.name}`{whose}; pass {advice}"
                )


def hand_back(trace: Trace, arguments: Arguments, outputs: Outputs) -> Any:
    """Changes the written arguments in place, and gives what the kernel returned."""
    changed = {}
    for storage, given in zip(trace.inputs, arguments.given, strict=True):
        if storage.written and is_torch(given):
            given.detach().copy_(_to_torch(_seen_through(outputs, NkiTensor._whole(storage))).reshape(given.shape))
            changed[storage] = given
        elif storage.written and isinstance(given, np.ndarray):
            given[...] = outputs[output_name(storage)].view(given.dtype.newbyteorder("=")).reshape(given.shape)
            changed[storage] = given
        elif storage.written and isinstance(given, Resident):
            given._hold(np.asarray(outputs[output_name(storage)]).view(given.dtype).reshape(given.shape))
            changed[storage] = given
    convert = _converter(arguments)

    def leaf(value: Any, _: str) -> Any:
        if not isinstance(value, NkiTensor):
            return value
        if value._storage in changed and value._place() == NkiTensor._whole(value._storage)._place():
            return changed[value._storage]
        seen = _seen_through(outputs, value)
        return convert(seen.copy() if isinstance(changed.get(value._storage), Resident) else seen)

    return rebuilt(trace.returned, "", leaf)
