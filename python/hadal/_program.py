"""Loading and running programs."""

import json
import warnings
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _hadal
from ._arrays import Arrays, TensorSpec, lend, result
from ._errors import InputError, Unconfirmed
from ._reports import Check, Finding, Profile


class Settings(TypedDict, total=False):
    """As the flags of `hadal run`."""

    schedule: str | int
    threads: int
    stochastic_rounding: int
    budget: int
    unchecked: bool


def _warn(unconfirmed: str | None) -> None:
    if unconfirmed is not None:
        warnings.warn(unconfirmed, Unconfirmed, stacklevel=3)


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

    def run(self, inputs: Arrays | None = None, /, **named: Any) -> dict[str, NDArray[Any]]:
        """Runs it, and returns the outputs by name. Unless AWS's compiler made it, a finding raises `ProgramFault`."""
        with lend(inputs, named) as given:
            outputs, unconfirmed = self._native.run(given)
        _warn(unconfirmed)
        return {name: result(it, spec) for (name, spec), it in zip(self.outputs.items(), outputs, strict=True)}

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
        with lend(inputs, named) as given:
            dumps, unconfirmed = self._native.dump(given, [what] if isinstance(what, str) else list(what))
        _warn(unconfirmed)
        arrays = [result(it, TensorSpec(np.dtype(dtype), tuple(shape))) for (_, dtype, shape), it in dumps]
        return arrays[0] if isinstance(what, str) else arrays

    def check(self, inputs: Arrays | None = None, /, **named: Any) -> Check:
        """Looks for its bugs. With no inputs it draws some, and does not look for NaNs."""
        with lend(inputs, named) as given:
            text, descriptions = self._native.check(given)
        report = json.loads(text)
        pairs = zip(report["findings"], descriptions, strict=True)
        return Check(
            [Finding(it["kind"], it["message"], it, description) for it, description in pairs], report["notes"]
        )

    def profile(
        self, inputs: Arrays | None = None, trace: str | PathLike[str] | None = None, /, **named: Any
    ) -> Profile:
        """Predicts its time on the chip, beside a device trace if one is given. Inputs matter only if they steer it."""
        try:
            recorded = None if trace is None else Path(trace).read_bytes()
        except OSError as why:
            raise InputError(str(why)) from why

        def render(form: str) -> tuple[str, str]:
            with lend(inputs, named) as given:
                return self._native.profile(given, recorded, form, self._name)

        return Profile(render)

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
