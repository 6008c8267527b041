"""Loading and running programs."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _hadal
from ._arrays import Arrays, TensorSpec, lend, result
from ._reports import Check, Profile
from ._world import World, count_of_ranks, warn_of


class Settings(TypedDict, total=False):
    """As the flags of `hadal run`."""

    schedule: str | int
    threads: int
    stochastic_rounding: int
    budget: int
    unchecked: bool


class Program:
    """A program that is decoded once, and can run any number of times and from any thread.

    Its methods take inputs by keyword, or in a mapping if their names are not identifiers: NumPy arrays, or anything
    that offers DLPack. They are never written. With none, an assembly file's own values serve.
    """

    def __init__(self, native: _hadal.Program, name: str) -> None:
        self._native, self._name = native, name
        self.target = native.target()
        self.inputs, self.outputs = (
            {name: TensorSpec(np.dtype(dtype), tuple(shape)) for name, dtype, shape in side}
            for side in native.tensors()
        )

    def __repr__(self) -> str:
        return (
            f"<hadal.Program {self._name!r} for {self.target}: {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"
        )

    def on_ranks(self, ranks: int) -> World:
        """So many ranks that all run this program."""
        return World([self] * count_of_ranks(ranks))

    def run(self, inputs: Arrays | None = None, /, **named: Any) -> dict[str, NDArray[Any]]:
        """Runs it, and returns the outputs by name. Unless AWS's compiler made it, a finding raises `ProgramFault`."""
        (outputs,), unconfirmed = self.on_ranks(1)._run(inputs, named)
        warn_of(unconfirmed)
        return outputs

    @overload
    def dump(self, what: str, inputs: Arrays | None = None, /, **named: Any) -> NDArray[Any]: ...
    @overload
    def dump(
        self, what: list[str] | tuple[str, ...], inputs: Arrays | None = None, /, **named: Any
    ) -> list[NDArray[Any]]: ...
    def dump(
        self, what: str | Sequence[str], inputs: Arrays | None = None, /, **named: Any
    ) -> NDArray[Any] | list[NDArray[Any]]:
        """Runs it, and returns the memory that `WHAT[@WHEN]` names, as in `hadal run --dump`. A list gives a list."""
        world = self.on_ranks(1)
        with lend(world._by_rank(inputs, named)) as given:
            dumps, unconfirmed = world._native.dump(given, [what] if isinstance(what, str) else list(what))
        warn_of(unconfirmed)
        arrays = [result(it, TensorSpec(np.dtype(dtype), tuple(shape))) for (_, dtype, shape), it in dumps]
        return arrays[0] if isinstance(what, str) else arrays

    def check(self, inputs: Arrays | None = None, /, **named: Any) -> Check:
        """Looks for its bugs. With no inputs it draws some, and does not look for NaNs."""
        return self.on_ranks(1).check(inputs, **named)

    def profile(
        self,
        inputs: Arrays | None = None,
        trace: str | PathLike[str] | None = None,
        /,
        *,
        advice: bool = True,
        **named: Any,
    ) -> Profile:
        """Predicts its time on the chip, beside a device trace if one is given, and says what to change.

        Inputs matter only if they steer it. Without `advice` it is quicker.
        """
        return self.on_ranks(1).profile(inputs, trace, advice=advice, **named)

    def disassemble(self) -> str:
        """The listing of `hadal dis`."""
        return self._native.listing()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes it as a NEFF, or as assembly to a `.hasm`. A file that it was loaded from is refused."""
        self._native.save(path)


def _complete(settings: Settings) -> dict[str, Any]:
    complete: dict[str, Any] = dict.fromkeys(Settings.__annotations__)
    if unknown := settings.keys() - complete.keys():
        raise TypeError(f"there is no setting {min(unknown)!r}; the settings are {', '.join(complete)}")
    complete.update(settings)
    return complete | {"schedule": None if complete["schedule"] is None else str(complete["schedule"])}


def load(source: str | PathLike[str] | bytes, **settings: Unpack[Settings]) -> Program:
    """Loads a NEFF, a `wrapped_neff.hlo`, the bytes of either, an unpacked NEFF folder or an assembly file."""
    if isinstance(source, bytes):
        return Program(_hadal.Program.from_bytes(source, _complete(settings)), "<bytes>")
    return Program(_hadal.Program.open(source, _complete(settings)), Path(source).name)


def assemble(text: str, name: str | PathLike[str] = "<text>", **settings: Unpack[Settings]) -> Program:
    """Assembles a program. Messages and source lines use `name`."""
    return Program(_hadal.Program.assemble(text, name, _complete(settings)), fspath(name))
