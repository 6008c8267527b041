"""The value of any tile after any line of a kernel."""

import ast
import functools
import linecache
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from numpy.typing import NDArray

from .._errors import InputError
from . import _launch, _settings
from ._compiled import Compiled
from ._errors import warn
from ._kernel import Function, KernelOnRanks, as_kernel, split
from ._launch import Rank
from ._recorder import recorder
from ._tensor import NkiTensor
from .language._print import copy_out


def _statement(file: str, line: int) -> range:
    """The lines of the smallest statement that has this one."""
    source = "".join(linecache.getlines(file))
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt))
    spans = (range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in nodes)
    return min((span for span in spans if line in span), key=len, default=range(line, line + 1))


def _watched(function: Function, expression: str, file: str, line: int, core: int) -> Function:
    """The function, with the tile copied out whenever Python leaves the statement at that line."""
    wanted = os.path.abspath(file)
    statement = functools.cache(_statement)

    def enter(frame: FrameType, event: str, argument: object) -> Any:
        code = frame.f_code
        # A comprehension within the statement has a frame of its own.
        if os.path.abspath(code.co_filename) != wanted or code.co_name.startswith("<"):
            return None
        lines, was_inside = statement(code.co_filename, line), False

        def step(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal was_inside
            is_inside = event == "line" and frame.f_lineno in lines
            if was_inside and not is_inside and event != "exception":
                copy_out(None, _evaluate(expression, frame, line))
            was_inside = is_inside
            return step

        return step

    @functools.wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        previous = sys.gettrace()
        sys.settrace(enter if recorder().core.number == core else previous)
        try:
            return function(*args, **kwargs)
        finally:
            sys.settrace(previous)

    return traced


def _evaluate(expression: str, frame: FrameType, line: int) -> NkiTensor:
    try:
        value = eval(expression, frame.f_globals, frame.f_locals)
    except (NameError, SyntaxError):
        value = None
    if not isinstance(value, NkiTensor):
        tiles = ", ".join(name for name, it in frame.f_locals.items() if isinstance(it, NkiTensor))
        raise InputError(f"`{expression}` is no tile after line {line}; the tiles there are {tiles}")
    return value


def peek(
    kernel: Function, tile: str, line: int, file: str | os.PathLike[str] | None = None, core: int = 0, rank: int = 0
) -> Callable[..., list[NDArray[Any]]]:
    """A function that runs the kernel, and gives what `tile` held after `line`, once for each time that it ran.

    `tile` is a variable, or any expression for a view. `line` is in `file`, which is that of the kernel unless given.
    The arguments are left as they are.
    """
    made, ranks = (kernel.kernel, kernel.ranks) if isinstance(kernel, KernelOnRanks) else (as_kernel(kernel), 1)
    if rank not in range(ranks):
        raise InputError(f"there is no rank {rank} among {ranks}")
    path = made._definition().file if file is None else os.fspath(file)
    watched = _watched(made.func, tile, path, line, core)

    def run(*args: Any, **kwargs: Any) -> list[NDArray[Any]]:
        each = split(kernel, args, kwargs)[1]
        arguments = each.pop(rank).of(watched)
        record, trace = made._trace(arguments, _settings.current())
        copies = [shown for shown in trace.shown if shown.label is None]
        if not copies:
            raise InputError(f"line {line} of {path} does not run on core {core} in this call")
        others = made._ranks(each)
        everyone = [*others[:rank], Rank(Compiled(record, trace), arguments), *others[rank:]]
        outputs = _launch.run(everyone, warns=False)[rank]
        arrays, lost = zip(*(shown.arrays(outputs) for shown in copies), strict=True)
        if any(lost):
            warn(
                f"there was no room for the last {sum(lost)} values of `{tile}`",
                trace.definition._replace(file=path, number=line),
            )
        return [array for each in arrays for array in each]

    return run
