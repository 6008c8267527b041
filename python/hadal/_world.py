"""Running, checking and profiling the programs of one rank or of many."""

import json
import operator
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _hadal
from ._arrays import Arrays, lend, result
from ._errors import InputError, Unconfirmed
from ._reports import Check, Finding, Profile

if TYPE_CHECKING:
    from ._program import Program


class PerRank:
    """An input or an argument that differs between ranks: one value for each, in the order of the ranks."""

    __slots__ = ("values",)

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = tuple(values)

    def __repr__(self) -> str:
        return f"<hadal.PerRank of {len(self.values)} values>"


def on_rank(value: Any, name: str, rank: int, ranks: int) -> Any:
    """What one rank gets of an input or an argument."""
    if not isinstance(value, PerRank):
        return value
    if len(value.values) != ranks:
        raise InputError(f"`{name}` has values for {len(value.values)} ranks, but the run has {ranks}")
    return value.values[rank]


def count_of_ranks(ranks: int) -> int:
    if not 1 <= operator.index(ranks) <= _hadal.MOST_RANKS:
        raise InputError(f"a run has 1 to {_hadal.MOST_RANKS} ranks, and not {ranks}")
    return operator.index(ranks)


def warn_of(unconfirmed: str | None) -> None:
    """Warns at the line that called the caller."""
    if unconfirmed is not None:
        warnings.warn(unconfirmed, Unconfirmed, stacklevel=3)


class World:
    """A program for each rank, which run together and meet in their collectives. Rank 0's settings hold for all.

    Its methods take inputs as those of `Program` do. All ranks read one copy of each, unless it is a `PerRank`. A rank
    gets only the inputs that its program has.
    """

    def __init__(self, programs: Iterable["Program"]) -> None:
        self.programs = tuple(programs)
        count_of_ranks(len(self.programs))
        if strays := [it for it in self.programs if not isinstance(getattr(it, "_native", None), _hadal.Program)]:
            raise InputError(f"a world is made of programs, such as `hadal.load` gives, and not of {strays[0]!r}")
        self._native = _hadal.World([program._native for program in self.programs])

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(repr(program._name) for program in self.programs))
        return f"<hadal.World of {len(self.programs)} ranks: {names}>"

    def _by_rank(self, inputs: Arrays | None, named: Arrays) -> list[Arrays]:
        if twice := named.keys() & (inputs or {}).keys():
            raise InputError(f"`{min(twice)}` is given twice")
        given, ranks = {**(inputs or {}), **named}, len(self.programs)
        # A name that no program has goes to the ranks all the same, which refuse it.
        known = {name for program in self.programs for name in program.inputs}
        return [
            {
                name: on_rank(value, name, rank, ranks)
                for name, value in given.items()
                if name in program.inputs or name not in known
            }
            for rank, program in enumerate(self.programs)
        ]

    def _results(self, outputs: list[list[Any]]) -> list[dict[str, NDArray[Any]]]:
        return [
            {name: result(it, spec) for (name, spec), it in zip(program.outputs.items(), own, strict=True)}
            for program, own in zip(self.programs, outputs, strict=True)
        ]

    def _run(self, inputs: Arrays | None, named: Arrays) -> tuple[list[dict[str, NDArray[Any]]], str | None]:
        with lend(self._by_rank(inputs, named)) as given:
            outputs, unconfirmed = self._native.run(given)
        return self._results(outputs), unconfirmed

    def run(self, inputs: Arrays | None = None, /, **named: Any) -> list[dict[str, NDArray[Any]]]:
        """Runs all ranks, and returns the outputs of each by name. Ranks that disagree raise `ProgramFault`."""
        outputs, unconfirmed = self._run(inputs, named)
        warn_of(unconfirmed)
        return outputs

    def check(self, inputs: Arrays | None = None, /, **named: Any) -> Check:
        """Looks for bugs within the ranks and between them."""
        with lend(self._by_rank(inputs, named)) as given:
            text, descriptions = self._native.check(given)
        report = json.loads(text)
        pairs = zip(report["findings"], descriptions, strict=True)
        return Check(
            [Finding(it["kind"], it["message"], it, description) for it, description in pairs], report["notes"]
        )

    def profile(
        self,
        inputs: Arrays | None = None,
        trace: str | PathLike[str] | None = None,
        /,
        *,
        advice: bool = True,
        **named: Any,
    ) -> Profile:
        """Predicts the time of all ranks together."""
        try:
            recorded = None if trace is None else Path(trace).read_bytes()
        except OSError as why:
            raise InputError(str(why)) from why

        def render(form: str) -> tuple[str, str]:
            with lend(self._by_rank(inputs, named)) as given:
                return self._native.profile(given, recorded, advice, form, self.programs[0]._name)

        return Profile(render)
