"""Evaluating a kernel once for each core, which gives the record that the compiler takes."""

import itertools
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import isa, language
from ._arguments import Arguments
from ._collective import check_operands
from ._errors import KernelError, Unsupported, warn
from ._recorder import ACTIVE, Core, Instruction, Recorder, Schedule
from ._register import left_early
from ._settings import Settings
from ._shown import Shown
from ._source import Line, users_frames
from ._storage import PRIVATE_HBM, SHARED_HBM, Storage
from ._tensor import NkiTensor
from ._trees import rebuilt
from .language._memory import in_sbuf

_WRONG_CALL = re.compile(r"(?:NkiTensor\.)?(\w+)\(\) (got|missing|takes) .*")
_ADVICE = {
    "'mask'": "Hadal has no masks, so slice the tiles to the part that is wanted",
    "'dtype'": "the result has the type of `dst`",
    "'dst'": "`nki.isa` writes to a `dst` that you make with nl.ndarray, and only `neuronxcc.nki.isa` returns tiles",
}


@dataclass(frozen=True)
class Trace:
    """What is kept of an evaluation, to hand a run's outputs back and to name its lines."""

    definition: Line
    lines: list[Line]
    inputs: list[Storage]
    outputs: list[Storage]
    returned: Any
    shown: list[Shown]
    is_steered: bool
    # The highest rank that a collective names, and that collective's line.
    highest_rank: tuple[int, int]


def output_name(storage: Storage) -> str:
    return str(storage.home["in_place"]) if isinstance(storage.home, dict) else storage.name


def _evaluate(evaluate: Callable[[list[Any]], Any], tensors: list[NkiTensor]) -> Any:
    try:
        return evaluate(tensors)
    except TypeError as error:
        match = _WRONG_CALL.fullmatch(str(error))
        frames = users_frames(error.__traceback__)
        if not (frames and match and any(hasattr(place, match[1]) for place in (isa, language, NkiTensor))):
            raise
        frame, number = list(traceback.walk_tb(frames))[-1]
        advice = next((text for word, text in _ADVICE.items() if word in str(error)), "see its docstring")
        kind = Unsupported if "'mask'" in str(error) else KernelError
        line = Line(frame.f_code.co_filename, number, frame.f_code.co_name)
        raise kind(f"{error}; {advice}", line).with_traceback(error.__traceback__) from None


def _hand_back(active: Recorder, value: Any, definition: Line) -> Any:
    """Makes a returned tensor an output."""
    if isinstance(value, Instruction):
        raise KernelError(
            "the kernel returns what a `nisa` call returned; return a tensor in nl.shared_hbm", definition
        )
    if not isinstance(value, NkiTensor):
        return value
    storage = value._storage
    line = active.lines[storage.line]
    if value._dynamic:
        raise KernelError("the kernel returns a view with a dynamic index; copy that to a tensor in HBM", line)
    if storage.buffer is not SHARED_HBM and storage.home != "input" and not active.legacy and not active.core.number:
        warn(f"`{storage.name}` is returned, so AWS's compiler wants it made with buffer=nl.shared_hbm", line)
    if storage.on_chip or "constant" in storage.home:
        first = len(active.core.calls)
        # With two cores, the first one's tile is the result.
        made = active.add(storage.name, storage.line, value.dtype, value.shape, SHARED_HBM, "private")
        if active.core.number:
            return NkiTensor._whole(made)
        isa.dma_copy(NkiTensor._whole(made), in_sbuf(value))
        active.core.calls[first:] = [(storage.line, call) for _, call in active.core.calls[first:]]
        value, storage = NkiTensor._whole(made), made
    if storage.home == "input":
        storage.returned = True
    elif not active.core.number:
        storage.home = "output"
    return value


def _order(core: Core, schedule: Schedule, definition: Line) -> None:
    for later, earlier in schedule:
        names = [earlier] if isinstance(earlier, str) else list(earlier)
        if unknown := [name for name in (later, *names) if name not in core.named]:
            raise KernelError(f"the schedule names {unknown[0]!r}, but no `nisa` call has that `name`", definition)
        core.named[later].depends_on(*(core.named[name] for name in names))


def _pair_meetings(active: Recorder) -> None:
    def by_channel(core: Core) -> dict[str, list[tuple[str, int]]]:
        channels: dict[str, list[tuple[str, int]]] = {}
        for meeting in core.meetings:
            channels.setdefault(meeting[0].rpartition(" ")[2], []).append(meeting)
        return channels

    first, second = map(by_channel, active.cores)
    for channel in first | second:
        for pair in itertools.zip_longest(first.get(channel, ()), second.get(channel, ())):
            if None in pair or pair[0][0] != pair[1][0]:
                doing = [f"a {meeting[0]}" if meeting else "none" for meeting in pair]
                raise KernelError(
                    f"core 0 has {doing[0]} where core 1 has {doing[1]}; both cores must make the same calls",
                    *dict.fromkeys(active.lines[meeting[1]] for meeting in pair if meeting),
                )


def _name_uniquely(inputs: list[Storage], storages: list[Storage]) -> None:
    taken: dict[str, int] = {}

    def unique(name: str) -> str:
        name = stem = re.sub(r"[^A-Za-z0-9_]", "_", name)
        while name in taken:
            taken[stem] += 1
            name = f"{stem}_{taken[stem]}"
        taken[name] = 1
        return name

    for storage in (*inputs, *(it for it in storages if it.home == "output")):
        storage.name = unique(storage.name)
    for storage in inputs:
        if storage.written or storage.returned:
            storage.home = {"in_place": unique(f"{storage.name}_out")}


def _is_steered(active: Recorder, first_uses: dict[Storage, int]) -> bool:
    """Whether other data could give a check other findings. `first_uses` counts core 0's uses of each argument.

    An index into an argument cannot: all of that is written, and only a second core could race for it.
    """

    def is_harmless(storage: Storage) -> bool:
        return storage in first_uses and not (storage.written and 0 < first_uses[storage] < storage.uses)

    return active.is_steered or any(active.skips or not is_harmless(storage) for storage in active.indexed)


def trace(
    arguments: Arguments, definition: Line, settings: Settings, grid: int | None, legacy: bool, schedule: Schedule
) -> tuple[dict[str, Any], Trace]:
    active = Recorder(settings, grid, legacy)
    described, evaluate = arguments.evaluator()
    buffer, line = SHARED_HBM if grid == 2 else PRIVATE_HBM, active.line_id(definition)
    inputs = [active.add(name, line, dtype, shape, buffer, "input") for name, dtype, shape in described]
    cores, returned = [], []
    token = ACTIVE.set(active)
    try:
        for number in range(grid or 1):
            if number:
                active.core = Core(number)
                active.cores.append(active.core)
            result = _evaluate(evaluate, [NkiTensor._whole(storage) for storage in inputs])
            if active.core.loops:
                left_early(active.core.loops[-1])
            returned.append(rebuilt(result, "", lambda value, _: _hand_back(active, value, definition)))
            _order(active.core, schedule, definition)
            cores.append(active.core.record())
            if not number:
                first_uses = {storage: storage.uses for storage in inputs}
            for storage in active.core.storages:
                storage.closed = storage.on_chip or storage.home == "private"
    finally:
        ACTIVE.reset(token)
        for storage in active.storages:
            storage.closed = True
    if grid == 2:
        _pair_meetings(active)
    check_operands(active)
    _name_uniquely(inputs, active.storages)
    record = {
        "name": definition.function,
        "target": settings.target,
        "e4m3fn": bool(active.e4m3) and "float8_e4m3" not in active.e4m3,
        "mx_headroom": settings.release >= 5,
        "spills": settings.spills,
        "legacy": legacy,
        "lines": [tuple(line) for line in active.lines],
        "storages": [storage.record() for storage in active.storages],
        "replica_groups": list(active.replica_groups),
        "source_target_pairs": list(active.source_target_pairs),
        "cores": cores,
    }
    outputs = [storage for storage in active.storages if storage.home == "output"]
    is_steered = _is_steered(active, first_uses)
    return record, Trace(
        definition, active.lines, inputs, outputs, returned[0], active.shown, is_steered, active.highest_rank
    )
