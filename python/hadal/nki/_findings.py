"""Turning what a run found into errors and warnings at the kernel's lines."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._errors import Error
from ._errors import KernelError, KernelWarning, Unsupported, UnwrittenWarning
from ._source import Line
from ._trace import Trace, output_name

Warning = tuple[str, Line, type[KernelWarning]]

_ZEROS = "if the kernel relies on zeros there, set HADAL_UNWRITTEN=zeros"


def _lines(traces: Sequence[Trace], sources: Iterable[str | None]) -> list[Line]:
    known = {str(line): line for trace in {id(it): it for it in traces}.values() for line in trace.lines}
    return list(dict.fromkeys(known[source] for source in sources if source in known))


def own_bug(trace: Trace, details: str) -> Error:
    return Error(
        f"Hadal has compiled `{trace.definition.function}` wrongly. This is a bug in Hadal and not in the kernel; "
        f"please report it.\n{details}"
    )


def check_ranks(trace: Trace, ranks: int) -> None:
    highest, line = trace.highest_rank
    if highest >= ranks:
        advice = f"call the kernel as kernel.on_ranks({highest + 1})(…)"
        raise KernelError(
            f"this names rank {highest}, but the run ends at rank {ranks - 1}; {advice}", trace.lines[line]
        )


def failure(traces: Sequence[Trace], status: int, message: str, sources: list[str], is_between_ranks: bool) -> Error:
    """What ended a run early, given its exit status on the command line."""
    if message.startswith("deadlock") and not is_between_ranks:
        meetings = _lines(traces, re.findall(r"core_barrier .* \((.*)\)", message))
        if not meetings:
            return own_bug(traces[0], message)
        return KernelError("the other core never comes here; give both cores' dynamic loops the same rounds", *meetings)
    return (Unsupported if status == 3 else KernelError)(message, *_lines(traces, sources) or [traces[0].definition])


def judge(traces: Sequence[Trace], finding: dict[str, Any], text: str, tiles: list[str]) -> Warning | None:
    """Raises the error that a finding is, or gives the warning, if it deserves one."""
    kind, message, instructions = finding["kind"], finding["message"], finding["instructions"]
    trace = traces[finding.get("ranks", [0])[0]]
    lines = _lines(traces, (it["source"] for it in instructions)) or [trace.definition]
    if kind == "race" and len({it["core"] for it in instructions[:2]}) == 2:
        places = [(_lines(traces, [it["source"]]) or lines)[0] for it in instructions[:2]]
        who = " and ".join(f"core {it['core']} at {line}" for it, line in zip(instructions, places, strict=False))
        advice = "give each core its own part, or put nisa.core_barrier between the two"
        raise KernelError(f"a race between {who}: {message}; {advice}", *dict.fromkeys(places))
    if kind == "uninitialised" and "accumulator" in message.partition("`")[0]:
        advice = "start the reduction with reduce_cmd=nisa.reduce_cmd.reset_reduce"
        return f"a result depends on an accumulator that nothing has reset; {advice}", lines[0], UnwrittenWarning
    if kind == "uninitialised":
        # The compiler fills a tile that is read too early from one of its own, which has this name.
        if tiles[1:] == ["unwritten"] or tiles[:-1] == ["unwritten"]:
            message = f"this line reads a part of `{tiles[tiles[0] == 'unwritten']}` that nothing has written"
        return (
            f"a result depends on unwritten memory: {message}; write it first, or, {_ZEROS}",
            lines[0],
            UnwrittenWarning,
        )
    if kind == "unwritten-output":
        if any(f"`{shown.values.name}`" in message for shown in trace.shown):
            return None
        made = (trace.lines[it.line] for it in trace.outputs if f"`{output_name(it)}`" in message)
        return f"{message}; write all of it, or, {_ZEROS}", next(made, lines[0]), UnwrittenWarning
    if kind == "out-of-range":
        # Hadal's own result looks right there, so a test that compares it would pass.
        raise KernelError(f"{message}; the chip gives a wrong value there, so reduce the argument", lines[0])
    raise own_bug(trace, text)
