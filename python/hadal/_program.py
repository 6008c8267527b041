"""Loading and running programs."""

import functools
import json
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _hadal
from ._errors import InputError
from ._reports import Check, Finding, Profile

Arrays = Mapping[str, Any]
Given = dict[str, tuple[NDArray[np.uint8], str, str, tuple[int, ...]]]


class Settings(TypedDict, total=False):
    """As the flags of `hadal run`."""

    schedule: str | int
    threads: int
    stochastic_rounding: int
    budget: int


class TensorSpec(NamedTuple):
    """What a program declares of an input or an output."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@functools.cache
def _names(dtype: np.dtype[Any]) -> tuple[str, str]:
    return dtype.name, dtype.str


def _given(inputs: Arrays | None, named: Arrays) -> Given:
    given: Given = {}
    for name, value in [*(inputs or {}).items(), *named.items()]:
        is_foreign = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")
        array = np.asarray(_dlpack.view(name, value) if is_foreign else value, order="C")
        if name in given or array.dtype.hasobject:
            raise InputError(f"`{name}` " + ("is given twice" if name in given else "holds objects, not numbers"))
        given[name] = (array.reshape(-1).view(np.uint8), *_names(array.dtype), array.shape)
    return given


class Program:
    """A program that is decoded once, and can run any number of times and from any thread.

    Its methods take inputs by keyword, or in a mapping if their names are not identifiers: NumPy arrays, or anything
    that offers DLPack. They are never written. With none, an assembly file's own values serve.
    """

    def __init__(self, native: _hadal.Program, name: str) -> None:
        self._native, self._name = native, name
        self.target = native.target()
        self.inputs, self.outputs = (
            {
                name: TensorSpec(np.dtype(dtype.replace("float32r", "float32")), tuple(shape))
                for name, dtype, shape in side
            }
            for side in native.tensors()
        )

    def __repr__(self) -> str:
        return (
            f"<hadal.Program {self._name!r} for {self.target}: {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"
        )

    def run(self, inputs: Arrays | None = None, /, **named: Any) -> dict[str, NDArray[Any]]:
        """Runs it, and returns the outputs by name."""
        pairs = zip(self.outputs.items(), self._native.run(_given(inputs, named)), strict=True)
        return {name: np.asarray(output).view(dtype).reshape(shape) for (name, (dtype, shape)), output in pairs}

    def check(self, inputs: Arrays | None = None, /, **named: Any) -> Check:
        """Looks for its bugs. With no inputs it draws some, and does not look for NaNs."""
        text, descriptions = self._native.check(_given(inputs, named))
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
        given = _given(inputs, named)
        return Profile(lambda form: self._native.profile(given, recorded, form, self._name))

    def disassemble(self) -> str:
        """The listing of `hadal dis`."""
        return self._native.listing()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes it as a NEFF."""
        self._native.save(path)


def _complete(settings: Settings) -> dict[str, Any]:
    complete: dict[str, Any] = dict.fromkeys(Settings.__annotations__)
    if unknown := settings.keys() - complete.keys():
        raise TypeError(f"there is no setting {min(unknown)!r}; the settings are {', '.join(complete)}")
    complete.update(settings)
    return complete | {"schedule": None if complete["schedule"] is None else str(complete["schedule"])}


def load(source: str | PathLike[str] | bytes, **settings: Unpack[Settings]) -> Program:
    """Loads a NEFF, an unpacked NEFF folder, an assembly file, or the bytes of a NEFF."""
    if isinstance(source, bytes):
        return Program(_hadal.Program.from_bytes(source, _complete(settings)), "<bytes>")
    return Program(_hadal.Program.open(source, _complete(settings)), Path(source).name)


def assemble(text: str, name: str | PathLike[str] = "<text>", **settings: Unpack[Settings]) -> Program:
    """Assembles a program. Messages and source lines use `name`."""
    return Program(_hadal.Program.assemble(text, name, _complete(settings)), fspath(name))
