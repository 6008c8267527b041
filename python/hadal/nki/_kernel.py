"""`jit` and the other ways to call a kernel."""

import contextlib
import copy
import functools
import gc
import inspect
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Self, overload

from .. import _hadal
from .._errors import InputError
from .._world import count_of_ranks, on_rank
from . import _launch, _settings
from ._arguments import Arguments
from ._bindings import Bindings
from ._compiled import Compiled
from ._errors import KernelError, fail
from ._launch import KernelProgram, KernelWorld, Rank
from ._recorder import ACTIVE, Schedule
from ._results import check_writable, hand_back
from ._source import Line, users_frames
from ._trace import Trace, trace
from ._trees import rebuilt

Function = Callable[..., Any]

CACHED_PROGRAMS = 128

# In the order of their last use.
_cache: dict[Hashable, tuple[Compiled, Bindings]] = {}
_cache_lock = threading.Lock()


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """A record is many small objects that all stay alive, which the collector would visit again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Kernel:
    """What `jit` makes. Call it to run it on one core, or as `kernel[2](…)` on two."""

    def __init__(self, function: Function, legacy: bool = False) -> None:
        if not callable(function):
            raise InputError(f"a kernel is a function, and not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self.func = function
        self._legacy = legacy
        self._grid: int | None = None
        self._schedule: Schedule = ()

    def __repr__(self) -> str:
        return f"<kernel {self._definition().function}{f'[{self._grid}]' if self._grid else ''}>"

    def __getitem__(self, cores: int | tuple[int]) -> Self:
        """The same kernel, on 1 or 2 cores."""
        count = cores[0] if isinstance(cores, tuple) and len(cores) == 1 else cores
        if count not in (1, 2):
            fail(f"a kernel runs on 1 or 2 cores, and not on {cores!r}; loop over the rest of the work within it")
        made = copy.copy(self)
        made._grid = 1 if count == 1 else 2
        return made

    def with_schedule(self, edges: Schedule) -> Self:
        """The same kernel, in which the call with each pair's first `name` waits for the one or more of its second."""
        made = copy.copy(self)
        made._schedule = tuple((later, it if isinstance(it, str) else tuple(it)) for later, it in edges)
        return made

    def on_ranks(self, ranks: int) -> "KernelOnRanks":
        """The same kernel on so many ranks at once, between which `nki.collectives` pass data."""
        return KernelOnRanks(self, count_of_ranks(ranks))

    def _definition(self) -> Line:
        function = inspect.unwrap(getattr(self.func, "func", self.func))
        code = getattr(function, "__code__", None)
        return Line(code.co_filename, code.co_firstlineno, code.co_name) if code else Line("<kernel>", 0, "kernel")

    def _trace(self, arguments: Arguments, settings: _settings.Settings) -> tuple[dict[str, Any], Trace]:
        if self._grid == 2 and settings.generation < 3:
            fail("two cores need trn2 or later, and the target is trn1; call the kernel without [2]")
        return trace(arguments, self._definition(), settings, self._grid, self._legacy, self._schedule)

    def _compiled(self, arguments: Arguments) -> Compiled:
        settings = _settings.current()
        key = (self.func, self._legacy, self._grid, self._schedule, settings, arguments.key)
        with _cache_lock:
            entry = _cache.pop(key, None)
        if entry is None or not entry[1].hold():
            with _without_collections():
                entry = Compiled(*self._trace(arguments, settings)), Bindings(self.func, arguments.functions)
        if arguments.key is not None:
            with _cache_lock:
                _cache[key] = entry
                if len(_cache) > CACHED_PROGRAMS:
                    del _cache[next(iter(_cache))]
        return entry[0]

    def _ranks(self, each: Sequence[Arguments]) -> list[Rank]:
        """Ranks whose arguments have the same shapes and constants share one program."""
        found: dict[Hashable, Compiled] = {}
        keys = [index if arguments.key is None else arguments.key for index, arguments in enumerate(each)]
        return [
            Rank(found.get(key) or found.setdefault(key, self._compiled(arguments)), arguments)
            for key, arguments in zip(keys, each, strict=True)
        ]

    def _run(self, each: Sequence[Arguments]) -> list[Any]:
        try:
            ranks = self._ranks(each)
            check_writable([(compiled.trace, arguments) for compiled, arguments in ranks])
            outputs = _launch.run(ranks)
        except KernelError as error:
            raise error.with_traceback(users_frames(error.__traceback__)) from None
        results = []
        for number, ((compiled, arguments), own) in enumerate(zip(ranks, outputs, strict=True)):
            for shown in compiled.trace.shown:
                print(shown.text(own, self._grid or 1, number if len(ranks) > 1 else None), end="")
            results.append(hand_back(compiled.trace, arguments, own))
        return results

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:
            return self.func(*args, **kwargs)
        return self._run([Arguments(self.func, args, kwargs)])[0]


class KernelOnRanks:
    """What `kernel.on_ranks(n)` gives. A call returns a list, with the result of each rank.

    All ranks share each argument, but for any part of it that is a `hadal.PerRank`.
    """

    def __init__(self, kernel: Kernel, ranks: int) -> None:
        self.kernel, self.ranks = kernel, ranks

    def __repr__(self) -> str:
        return f"{repr(self.kernel)[:-1]} on {self.ranks} ranks>"

    def __getitem__(self, cores: int | tuple[int]) -> "KernelOnRanks":
        """The same, with 1 or 2 cores in each rank."""
        return self.kernel[cores].on_ranks(self.ranks)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Arguments]:
        def own(value: Any, name: str, rank: int) -> Any:
            return rebuilt(value, name, lambda part, path: on_rank(part, path, rank, self.ranks))

        return [
            Arguments(
                self.kernel.func,
                own(args, "argument", rank),
                {name: own(value, name, rank) for name, value in kwargs.items()},
            )
            for rank in range(self.ranks)
        ]

    def __call__(self, /, *args: Any, **kwargs: Any) -> list[Any]:
        if ACTIVE.get() is not None:
            fail("`on_ranks` starts a run, so it cannot be within a kernel; put it last, on the outermost kernel")
        return self.kernel._run(self._arguments(args, kwargs))


def as_kernel(kernel: Function) -> Kernel:
    return kernel if isinstance(kernel, Kernel) else Kernel(kernel)


@overload
def jit(fn: Function, **options: Any) -> Kernel: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Function], Kernel]: ...
def jit(fn: Function | None = None, **options: Any) -> Kernel | Callable[[Function], Kernel]:
    """Makes a function a kernel. Called within another kernel, it is inlined. AWS's options are ignored."""
    return as_kernel if fn is None else as_kernel(fn)


def simulate(kernel: Function) -> Kernel:
    """The kernel itself, since every call runs on Hadal's model of the chip. It takes plain functions too."""
    return as_kernel(kernel)


def split(kernel: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Kernel, list[Arguments]]:
    """The kernel that a call is of, and the arguments of each of its ranks."""
    if isinstance(kernel, KernelOnRanks):
        return kernel.kernel, kernel._arguments(args, kwargs)
    made = as_kernel(kernel)
    return made, [Arguments(made.func, args, kwargs)]


@overload
def build(kernel: KernelOnRanks, /, *args: Any, **kwargs: Any) -> KernelWorld: ...
@overload
def build(kernel: Function, /, *args: Any, **kwargs: Any) -> KernelProgram: ...
def build(kernel: Function, /, *args: Any, **kwargs: Any) -> KernelProgram | KernelWorld:
    """The program for this call, without running it: to check, profile, list or save. `kernel` may be `kernel[2]`.

    For `kernel.on_ranks(n)` it is a `hadal.World`, whose `programs` are those of the ranks.
    """
    made, each = split(kernel, args, kwargs)
    world = KernelWorld(made._ranks(each))
    return world if isinstance(kernel, KernelOnRanks) else world.programs[0]


def explain(kernel: Function, /, *args: Any, after: str = "psum", **kwargs: Any) -> str:
    """This call's instructions, one to a line, as they are `after` a pass of the compiler."""
    try:
        return _hadal.explain_nki(record(kernel, *args, **kwargs), after)
    except _hadal.CompileError as error:
        raise KernelError(error.args[2]) from None


def record(kernel: Function, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """What the compiler is given for this call: the tiles and each core's calls on rank 0. Its form may change."""
    made, each = split(kernel, args, kwargs)
    with _without_collections():
        return made._trace(each[0], _settings.current())[0]
