"""A kernel that is compiled for one set of shapes, types and constants."""

import itertools
import linecache
import os
from typing import Any

from .. import _hadal
from .._program import Program, _complete
from . import _findings
from ._errors import KernelError, KernelWarning, SpillWarning, Unsupported, warn
from ._trace import Trace

_serials = itertools.count()


class Compiled:
    def __init__(self, record: dict[str, Any], trace: Trace) -> None:
        self.trace, self.serial = trace, next(_serials)
        texts = [(file, "".join(linecache.getlines(file))) for file in {line.file for line in trace.lines}]
        try:
            native, spills = _hadal.compile_nki(record, texts, _complete({}))
        except _hadal.CompileError as error:
            fault, line, message = error.args
            if fault == "record":
                raise _findings.own_bug(trace, message) from None
            kind = KernelError if fault == "kernel" else Unsupported
            raise kind(message, trace.definition if line is None else trace.lines[line]) from None
        self.program = Program(native, trace.definition.function)
        self.spills: list[_findings.Warning] = [(message, trace.lines[line], SpillWarning) for line, message in spills]
        # The runs in which it has passed its check as rank 0, each as the serials of all ranks' programs.
        self.passed_with: set[tuple[int, ...]] = set()
        # The warnings that those have given.
        self.said: set[tuple[object, ...]] = set()
        for spill in self.spills:
            warn(*spill)
        if os.environ.get("NKI_PRECISE_FP") == "0":
            warn(
                "NKI_PRECISE_FP=0 has no effect: Hadal always rounds as the chip does", trace.definition, KernelWarning
            )
