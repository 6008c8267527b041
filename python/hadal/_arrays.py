"""Lending arrays to a run, and taking its results."""

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _dlpack
from ._errors import InputError
from ._resident import Resident

Arrays = Mapping[str, Any]
# An array's bytes in C order, its type's name and code in NumPy, and its shape.
Lent = tuple[NDArray[np.uint8], str, str, tuple[int, ...]]
# The arrays of a run, and for each rank the position among them of each input.
Given = tuple[list[Lent], list[dict[str, int]]]

# Copying a smaller array is about as quick as locking it, and leaves it free for other threads.
LOCKED_FROM_BYTES = 1 << 18


class TensorSpec(NamedTuple):
    """What a program declares of an input or an output."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def result(output: Any, spec: TensorSpec) -> NDArray[Any]:
    """An array that takes over the bytes of a native output."""
    return _dlpack.shareable(np.asarray(output).view(spec.dtype).reshape(spec.shape))


@dataclass
class _Loan:
    """The runs that read one block of memory, and the arrays over it that they have made read-only."""

    runs: int = 0
    arrays: list[NDArray[Any]] = field(default_factory=list)


_loans: dict[int, _Loan] = {}
_loans_lock = threading.Lock()


@contextmanager
def _locked(array: NDArray[Any]) -> Iterator[None]:
    """Makes an array read-only for a while, if it is the whole of a block of memory that NumPy owns.

    The native side copies what stays writable, since another thread could change it once the GIL is released.
    """
    chain = [array]
    while isinstance(chain[0].base, np.ndarray):
        chain.insert(0, chain[0].base)
    owner = chain[0]
    with _loans_lock:
        loan = _loans.get(id(owner))
        if loan is None and owner.flags.owndata and owner.flags.writeable and owner.nbytes == array.nbytes:
            loan = _loans[id(owner)] = _Loan()
        if loan is not None:
            loan.runs += 1
            loan.arrays += [link for link in chain if link.flags.writeable]
            for link in chain:
                link.flags.writeable = False
    try:
        yield
    finally:
        if loan is not None:
            with _loans_lock:
                loan.runs -= 1
                for link in _loans.pop(id(owner)).arrays if loan.runs == 0 else []:
                    link.flags.writeable = True


@functools.cache
def _names(dtype: np.dtype[Any]) -> tuple[str, str]:
    """A packed type is a record whose one field bears the type's name."""
    return ", ".join(dtype.names) if dtype.names else dtype.name, dtype.str


def _described(array: NDArray[Any]) -> Lent:
    return (array.ravel().view(np.uint8), *_names(array.dtype), array.shape)


def _lent(name: str, value: Any, locks: ExitStack) -> Lent:
    if isinstance(value, Resident):
        return _described(value._array)
    try:
        array = np.asanyarray(_dlpack.view(name, value) if _dlpack.is_foreign(value) else value, order="C")
    except ValueError as why:
        raise why if isinstance(why, InputError) else InputError(f"`{name}`: {why}") from None
    if array.dtype.hasobject:
        raise InputError(f"`{name}` holds objects, not numbers")
    # A read-only array may be so only for another run, and must then stay so for this one too.
    if array.nbytes >= LOCKED_FROM_BYTES or not array.flags.writeable:
        locks.enter_context(_locked(array))
    return _described(np.asarray(array))


@contextmanager
def lend(ranks: Sequence[Arrays]) -> Iterator[Given]:
    """Each rank's arrays as the native side takes them, valid until the block ends. One object is lent once."""
    arrays: list[Lent] = []
    positions: dict[int, int] = {}
    with ExitStack() as locks:
        for inputs in ranks:
            for name, value in inputs.items():
                if positions.setdefault(id(value), len(arrays)) == len(arrays):
                    arrays.append(_lent(name, value, locks))
        yield arrays, [{name: positions[id(value)] for name, value in inputs.items()} for inputs in ranks]
