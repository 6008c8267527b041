"""The state of one evaluation of a kernel: the calls of the core that is running, and all storages so far."""

import bisect
import contextlib
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple, Self

from ._errors import KernelError, fail
from ._settings import Settings
from ._shown import Shown
from ._source import PACKAGE, Line, line_of, user_frame, variable
from ._storage import PRIVATE_HBM, SHARED_HBM, MemoryRegion, Storage
from ._types import LOOSE

Call = tuple[int, dict[str, dict[str, Any]]]
Schedule = Sequence[tuple[str, str | Sequence[str]]]


class Site(NamedTuple):
    """A call in the user's code."""

    line: int
    variable: str | None


class Loop(NamedTuple):
    """A loop on the chip that is being recorded. `owner` is whatever may close it."""

    owner: object
    line: int
    condition: int | None = None


class Core:
    """What is recorded of one core."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.calls: list[Call] = []
        self.no_reorder: list[tuple[int, int]] = []
        self.edges: list[tuple[int, int]] = []
        self.named: dict[str, Instruction] = {}
        self.loops: tuple[Loop, ...] = ()
        self.keeps_order = 0
        self.registers = 0
        # Calls to drop, each with the storage that it fills if that must have no other use.
        self.superseded: list[tuple[int, Storage | None]] = []
        # The tensors in HBM that it made, by memory and name, to pair those of the two cores.
        self.in_hbm: dict[tuple[MemoryRegion, str], list[Storage]] = {}
        self.identities: dict[tuple[int, str], Any] = {}
        # What the other core must do too, each with its line.
        self.meetings: list[tuple[str, int]] = []
        self.storages: list[Storage] = []
        self._prologue: list[Call] = []

    @contextlib.contextmanager
    def at_start(self) -> Iterator[None]:
        """What is made and called within this block comes before all else, and so outside any loop."""
        calls, storages = len(self.calls), len(self.storages)
        yield
        self._prologue += self.calls[calls:]
        for storage in self.storages[storages:]:
            storage.born = storage.made_by = -1
        del self.calls[calls:]

    def record(self) -> dict[str, Any]:
        dropped = sorted({call for call, filled in self.superseded if filled is None or filled.uses == 1})
        calls, no_reorder, edges = self.calls, self.no_reorder, self.edges
        if dropped or self._prologue:
            gone = set(dropped)
            calls = self._prologue + [call for index, call in enumerate(calls) if index not in gone]

            def moved(index: int) -> int:
                return len(self._prologue) + index - bisect.bisect_left(dropped, index) if index >= 0 else 0

            no_reorder = [(moved(start), moved(end)) for start, end in no_reorder]
            edges = [(moved(first), moved(second)) for first, second in edges]
            for storage in self.storages:
                storage.born = moved(storage.born)
        return {"calls": calls, "no_reorder": no_reorder, "edges": edges}


class Instruction:
    """A call that has been recorded. Every `nki.isa` function returns one."""

    __slots__ = ("_core", "_index", "_loops")

    def __init__(self, core: Core, index: int) -> None:
        self._core, self._index, self._loops = core, index, core.loops

    def depends_on(self, *producers: "Instruction") -> Self:
        """Makes this call wait for those others, which must not be inside a dynamic loop that it is outside."""
        for producer in producers:
            if not isinstance(producer, Instruction) or producer._core is not self._core:
                fail("it takes what `nisa` calls of this kernel returned")
            if self._loops[: len(producer._loops)] != producer._loops:
                fail("a call cannot wait for one in a dynamic loop that it is outside; move one of them")
            self._core.edges.append((producer._index, self._index))
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        fail("`nisa` functions write to `dst` and return no tile; use the tile that you passed as `dst`")


class Recorder:
    def __init__(self, settings: Settings, grid: int | None, legacy: bool) -> None:
        self.settings, self.generation, self.grid, self.legacy = settings, settings.generation, grid, legacy
        self.lines: list[Line] = []
        self.storages: list[Storage] = []
        self.cores = [Core(0)]
        self.core = self.cores[0]
        # The first line to compute in each of the types that share fp8's e4m3 code.
        self.e4m3: dict[str, int] = {}
        self.constants: dict[tuple[str, tuple[int, ...], bytes], Storage] = {}
        self.shown: list[Shown] = []
        # The sets that collectives name, each with its number, and their tensors in HBM, each with a line.
        self.replica_groups: dict[tuple[tuple[int, ...], ...], int] = {}
        self.source_target_pairs: dict[tuple[tuple[int, ...], ...], int] = {}
        self.collective_operands: dict[Storage, int] = {}
        self.highest_rank = (0, 0)
        # Whether data decides a branch, or what a gather takes.
        self.is_steered = False
        # What data chooses a part of, and whether a transfer is skipped if there is no such part.
        self.indexed: set[Storage] = set()
        self.skips = False
        self._ids: dict[Line, int] = {}
        # By the identity of a function's code, since hashing code is slow: each of its calls, or `None` for
        # a function of ours. `_codes` keeps those identities from being used again.
        self._sites: dict[int, dict[int, Site] | None] = {}
        self._codes: list[CodeType] = []

    def line_id(self, line: Line) -> int:
        found = self._ids.get(line)
        if found is None:
            found = self._ids[line] = len(self.lines)
            self.lines.append(line)
        return found

    def _site(self, frame: FrameType) -> Site:
        """The user's call that `frame` is, or came from."""
        while True:
            code = frame.f_code
            try:
                sites = self._sites[id(code)]
            except KeyError:
                self._codes.append(code)
                sites = self._sites[id(code)] = None if code.co_filename.startswith(PACKAGE) else {}
            if sites is not None:
                found = sites.get(frame.f_lasti)
                if found is None:
                    found = sites[frame.f_lasti] = Site(self.line_id(line_of(frame)), variable(frame))
                return found
            assert frame.f_back, "the user's code calls the kernel"
            frame = frame.f_back

    def here(self) -> int:
        """The user's line that is running."""
        return self._site(sys._getframe(2)).line

    def _name(self, site: Site) -> str:
        """The variable that takes what a call makes, in its function or in a caller that it is returned to."""
        name = site.variable
        if name is None:
            frame = user_frame(sys._getframe(1))[0]
            while name is None and frame.f_back and not frame.f_back.f_code.co_filename.startswith(PACKAGE):
                frame = frame.f_back
                name = self._site(frame).variable
        return name or "result"

    def name_here(self) -> str:
        return self._name(self._site(sys._getframe(2)))

    def add(self, name: str, line: int, dtype: str, shape: tuple[int, ...], buffer: MemoryRegion, home: Any) -> Storage:
        core = self.core
        dtype = LOOSE[dtype] if self.legacy else dtype
        storage = Storage(len(self.storages), name, line, len(core.calls), dtype, shape, buffer)
        storage.home = home
        self.storages.append(storage)
        core.storages.append(storage)
        return storage

    def allocate(self, name: str, dtype: str, shape: tuple[int, ...], buffer: MemoryRegion, home: Any) -> Storage:
        site = self._site(sys._getframe(2))
        line = site.line
        if buffer is not SHARED_HBM and buffer is not PRIVATE_HBM:
            return self.add(name or self._name(site), line, dtype, shape, buffer, home)
        mine = self.core.in_hbm.setdefault((buffer, name), [])
        theirs = self.cores[0].in_hbm.get((buffer, name), []) if self.core.number else []
        storage = theirs[len(mine)] if len(mine) < len(theirs) else None
        # A result is one tensor for both cores, even if it was made private.
        if storage is None or storage.home == "private":
            storage = self.add(name or self._name(site), line, dtype, shape, buffer, home)
        elif (storage.dtype, storage.shape) != (dtype, shape):
            raise KernelError(
                f"core 1 makes a shared tensor of {dtype} {shape} where core 0 made one of {storage.dtype} "
                f"{storage.shape}; make the same ones in the same order on both cores, or give each a `name`",
                self.lines[line],
                self.lines[storage.line],
            )
        mine.append(storage)
        return storage

    def emit(self, kind: str, fields: dict[str, Any], name: str | None = None) -> Instruction:
        core = self.core
        instruction = Instruction(core, len(core.calls))
        core.calls.append((self._site(sys._getframe(2)).line, {kind: fields}))
        if name:
            core.named[name] = instruction
        return instruction

    def meet(self, what: str) -> None:
        """Notes that the last call needs its like on the other core."""
        self.core.meetings.append((what, self.core.calls[-1][0]))

    def need(self, generation: int, what: str = "it") -> None:
        if self.generation < generation:
            fail(
                f"{what} needs trn{generation - 1} or later, and the target is {self.settings.target}; "
                "do without it, or set NEURON_PLATFORM_TARGET_OVERRIDE"
            )

    def computes_in(self, dtype: str) -> None:
        if dtype not in self.e4m3:
            line = self.e4m3[dtype] = self.here()
            other = self.e4m3.get({"float8_e4m3": "float8_e4m3fn", "float8_e4m3fn": "float8_e4m3"}.get(dtype, ""))
            if other is not None:
                message = "one kernel cannot compute in both float8_e4m3 and float8_e4m3fn; use one of them throughout"
                raise KernelError(message, self.lines[line], self.lines[other])


ACTIVE: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def recorder() -> Recorder:
    active = ACTIVE.get()
    if active is None:
        fail("it works only inside a kernel; decorate the function with @nki.jit, or call it through nki.simulate")
    return active
