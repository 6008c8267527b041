"""One call of a kernel, on one rank or on many."""

import functools
import json
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _hadal
from .._arrays import Arrays, lend
from .._dlpack import is_narrow
from .._program import Program
from .._resident import Resident
from .._world import World
from . import _findings
from ._arguments import Arguments
from ._compiled import Compiled
from ._errors import warn
from ._results import Outputs


class Rank(NamedTuple):
    """One rank's part in a call."""

    compiled: Compiled
    arguments: Arguments


def _inputs(ranks: Sequence[Rank]) -> list[Arrays]:
    """Each rank's arrays by name, as the types that its program declares. What ranks share stays one object."""
    made: dict[int, NDArray[Any] | Resident] = {}

    def of(rank: Rank) -> Arrays:
        arrays = {}
        declared = rank.compiled.program.inputs.items()
        for (name, spec), given, array in zip(declared, rank.arguments.given, rank.arguments.arrays, strict=True):
            if isinstance(given, Resident) and spec == (array.dtype, array.shape):
                made[id(given)] = given
            elif id(given) not in made:
                native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
                made[id(given)] = native.view(spec.dtype).reshape(spec.shape)
            arrays[name] = made[id(given)]
        return arrays

    return [of(rank) for rank in ranks]


class _WorldWithInputs(World):
    def __init__(self, programs: Sequence[Program], arrays: list[Arrays]) -> None:
        super().__init__(programs)
        self._arrays = arrays

    def _by_rank(self, inputs: Arrays | None, named: Arrays) -> list[Arrays]:
        return self._arrays if inputs is None and not named else super()._by_rank(inputs, named)


class KernelProgram(Program):
    """A compiled kernel. Given no inputs, its methods take the arrays that it was built with.

    `spills` says, for each core and memory that was too small, where that was and which tiles were live.
    """

    def __init__(self, compiled: Compiled, arrays: Arrays) -> None:
        super().__init__(compiled.program._native, compiled.trace.definition.function)
        self.spills = [f"{line}: {message}" for message, line, _ in compiled.spills]
        self._arrays = arrays

    def on_ranks(self, ranks: int) -> World:
        programs = super().on_ranks(ranks).programs
        return _WorldWithInputs(programs, [self._arrays] * len(programs))

    def save_inputs(self, folder: str | PathLike[str]) -> None:
        """Writes each array that it was built with to `NAME.npy` there, for the command line's `--inputs`."""
        for name, value in self._arrays.items():
            array = value._array if isinstance(value, Resident) else value
            np.save(Path(folder, f"{name}.npy"), array.view(f"V{array.itemsize}") if is_narrow(array.dtype) else array)


class KernelWorld(_WorldWithInputs):
    """A kernel that is compiled for some ranks. Given no inputs, its methods take the arrays that it was built with."""

    programs: tuple[KernelProgram, ...]

    def __init__(self, ranks: Sequence[Rank]) -> None:
        arrays = _inputs(ranks)
        super().__init__([KernelProgram(rank.compiled, own) for rank, own in zip(ranks, arrays, strict=True)], arrays)


# Each is told of a call once it has first run, and of what that rested on that no real program has confirmed.
listeners: list[Callable[[KernelWorld, str | None], None]] = []


def run(ranks: Sequence[Rank], warns: bool = True) -> list[Outputs]:
    """Checks the run too, unless these programs have passed together and no data can steer them differently."""
    traces, first = [rank.compiled.trace for rank in ranks], ranks[0].compiled
    company = tuple(rank.compiled.serial for rank in ranks)
    is_first, world = company not in first.passed_with, World(rank.compiled.program for rank in ranks)
    for trace in traces:
        _findings.check_ranks(trace, len(ranks))
    with lend(_inputs(ranks)) as given:
        ran = _hadal.run_nki(world._native, given, is_first or any(trace.is_steered for trace in traces))
    if ran["failure"]:
        raise _findings.failure(traces, **ran["failure"])
    judge = functools.partial(_findings.judge, traces)
    for message, line, kind in filter(None, [judge(json.loads(details), *rest) for details, *rest in ran["findings"]]):
        if warns and (line, kind) not in first.said:
            warn(message, line, kind)
            first.said.add((line, kind))
    if is_first and warns:
        for listener in listeners:
            listener(KernelWorld(ranks), ran["unconfirmed"])
    first.passed_with.add(company)
    return world._results(ran["outputs"])
