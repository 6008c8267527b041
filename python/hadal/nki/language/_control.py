"""Loops, cores, and the order of instructions."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import isa
from .._errors import fail
from .._layout import integer
from .._recorder import ACTIVE, recorder
from .._register import VirtualRegister, close_loop, open_loop
from .._tensor import NkiTensor
from .._view import DynamicSlice
from ..isa._registers import number_or_register, register

Bound = int | VirtualRegister


def ds(start: Bound | NkiTensor, size: int) -> Any:
    """The slice of `size` elements from `start`, which may be a register or a 1 × 1 tile."""
    if isinstance(start, VirtualRegister | NkiTensor):
        return DynamicSlice(start, size)
    if start < 0:
        fail(f"`start` is {start}, but must not be negative")
    return slice(start, start + size)


def static_range(start: int, stop: int | None = None, step: int = 1) -> range:
    """Python's `range`: the loop is unrolled while the kernel is built."""
    first, end = (0, start) if stop is None else (start, stop)
    return range(integer(first, "the start"), integer(end, "the end"), integer(step, "the step"))


affine_range = sequential_range = static_range


def _open(lower: Bound, upper: Bound, step: int) -> VirtualRegister:
    if not 0 < integer(step, "`step`") < 2**31:
        fail(f"`step` is {step}, but a dynamic loop must count upwards")
    bounds = {"start": number_or_register(lower, "the start"), "stop": number_or_register(upper, "the end")}
    index = VirtualRegister(is_index=True)
    open_loop(id(index), "for", {"index": index._read(), **bounds, "step": int(step)})
    return index


def dynamic_range(start: Bound, stop: Bound | None = None, step: int = 1) -> Iterator[VirtualRegister]:
    """A loop that runs on the chip, between integers or registers. Its body is evaluated once, with a register."""
    index = _open(0, start, step) if stop is None else _open(start, stop, step)
    yield index
    close_loop(id(index))


def fori_loop(lower: Bound, upper: Bound, body_fun: Callable[[VirtualRegister], object], step: int = 1) -> None:
    """Runs `body_fun(i)` on the chip for `i` in `range(lower, upper, step)`. Keep what a round leaves in tiles."""
    index = _open(lower, upper, step)
    body_fun(index)
    close_loop(id(index))


def while_loop(init: VirtualRegister, body_fun: Callable[[VirtualRegister], VirtualRegister]) -> None:
    """Runs `r = body_fun(r)` on the chip for as long as the register `r` is not zero, starting from `init`."""
    condition = isa.register_alloc(register(init, "init"))
    open_loop(id(condition), "while", {"condition": condition._read()})
    close_loop(id(condition), register(body_fun(condition), "what the body returns"))


@contextlib.contextmanager
def no_reorder() -> Iterator[None]:
    """Within this block, each engine runs its instructions in the order in which they are written."""
    core = recorder().core
    start = len(core.calls)
    core.keeps_order += 1
    try:
        yield
    finally:
        core.keeps_order -= 1
    if not core.keeps_order:
        core.no_reorder.append((start, len(core.calls)))


def _grid() -> int | None:
    active = ACTIVE.get()
    return active.grid if active else None


def program_ndim() -> int:
    """1 if the kernel was called as `kernel[n](…)`, and otherwise 0."""
    return int(_grid() is not None)


def num_programs(axes: int | Sequence[int] | None = 0) -> int:
    """The number of cores that run the kernel."""
    return (_grid() or 1) if axes is None or 0 in (axes if isinstance(axes, Sequence) else (axes,)) else 1


def program_id(axis: int = 0) -> int:
    """The core that this evaluation of the kernel is for: 0 or 1."""
    active = ACTIVE.get()
    return active.core.number if active and axis == 0 else 0
