"""A kernel that is compiled for one set of shapes, types and constants."""

import json
import os
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _hadal
from .._arrays import Arrays, lend, result
from .._dlpack import is_narrow
from .._program import Program, _complete
from .._reports import Check, Profile
from . import _findings
from ._arguments import Arguments
from ._errors import KernelError, KernelWarning, SpillWarning, Unsupported, warn
from ._results import Outputs
from ._trace import Trace


class KernelProgram(Program):
    """A compiled kernel. Given no inputs, its methods take the arrays that it was built with.

    `spills` says, for each core and memory that was too small, where that was and which tiles were live.
    """

    def __init__(self, compiled: "Compiled", arguments: Arguments) -> None:
        super().__init__(compiled.native, compiled.trace.definition.function)
        self.spills = [f"{line}: {message}" for message, line, _ in compiled.spills]
        self._arrays = compiled.inputs(arguments)

    def _or_own(self, inputs: Arrays | None, named: Arrays) -> Arrays | None:
        return self._arrays if inputs is None and not named else inputs

    def run(self, inputs: Arrays | None = None, /, **named: Any) -> dict[str, NDArray[Any]]:
        return super().run(self._or_own(inputs, named), **named)

    def check(self, inputs: Arrays | None = None, /, **named: Any) -> Check:
        return super().check(self._or_own(inputs, named), **named)

    def profile(
        self, inputs: Arrays | None = None, trace: str | PathLike[str] | None = None, /, **named: Any
    ) -> Profile:
        return super().profile(self._or_own(inputs, named), trace, **named)

    def save_inputs(self, folder: str | PathLike[str]) -> None:
        """Writes each array that it was built with to `NAME.npy` there, for the command line's `--inputs`."""
        for name, array in self._arrays.items():
            np.save(Path(folder, f"{name}.npy"), array.view(f"V{array.itemsize}") if is_narrow(array.dtype) else array)


# Each is told of a program once its first call has run, and of what that rested on that no real program has confirmed.
listeners: list[Callable[[KernelProgram, str | None], None]] = []


class Compiled:
    def __init__(self, record: dict[str, Any], trace: Trace) -> None:
        self.trace = trace
        try:
            self.native, spills = _hadal.compile_nki(record, _complete({}))
        except _hadal.CompileError as error:
            fault, line, message = error.args
            if fault == "record":
                raise _findings.own_bug(trace, message) from None
            kind = KernelError if fault == "kernel" else Unsupported
            raise kind(message, trace.definition if line is None else trace.lines[line]) from None
        self._program = Program(self.native, trace.definition.function)
        self.spills: list[_findings.Warning] = [(message, trace.lines[line], SpillWarning) for line, message in spills]
        self._has_passed = False
        self._said: set[tuple[object, ...]] = set()
        for spill in self.spills:
            warn(*spill)
        if os.environ.get("NKI_PRECISE_FP") == "0":
            warn(
                "NKI_PRECISE_FP=0 has no effect: Hadal always rounds as the chip does", trace.definition, KernelWarning
            )

    def inputs(self, arguments: Arguments) -> Arrays:
        """The arrays by name, each as the type that the program declares for it."""
        return {
            name: (array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")))
            .view(spec.dtype)
            .reshape(spec.shape)
            for (name, spec), array in zip(self._program.inputs.items(), arguments.arrays, strict=True)
        }

    def run(self, arguments: Arguments, warns: bool = True) -> Outputs:
        """Checks the run too, unless one has passed and no data can steer another differently."""
        is_first = not self._has_passed
        with lend(self.inputs(arguments), {}) as given:
            ran = _hadal.run_nki(self.native, given, is_first or self.trace.is_steered)
        if ran["failure"]:
            raise _findings.failure(self.trace, *ran["failure"])
        notes = [_findings.judge(self.trace, json.loads(details), *rest) for details, *rest in ran["findings"]]
        for message, line, kind in filter(None, notes):
            if warns and (line, kind) not in self._said:
                warn(message, line, kind)
                self._said.add((line, kind))
        if is_first and warns:
            for listener in listeners:
                listener(KernelProgram(self, arguments), ran["unconfirmed"])
        self._has_passed = True
        outputs = zip(self._program.outputs.items(), ran["outputs"], strict=True)
        return {name: result(it, spec) for (name, spec), it in outputs}
