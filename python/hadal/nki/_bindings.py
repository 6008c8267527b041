"""The variables outside a kernel that its code names. A cached program holds only while none is assigned anew."""

import sys
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from ._source import PACKAGE

_ABSENT = object()
# Installed code is taken not to change.
_INSTALLED = (PACKAGE, *(f"{prefix}/lib/" for prefix in {sys.prefix, sys.base_prefix}))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


class Bindings:
    def __init__(self, kernel: object, constants: Iterable[object]) -> None:
        self._variables: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._cells: list[tuple[CellType, Any]] = []
        waiting, seen = [kernel, *constants], set()
        while waiting:
            value = waiting.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, FunctionType):
                if value is kernel or not value.__code__.co_filename.startswith(_INSTALLED):
                    waiting += self._note(value)
            elif isinstance(value, type):
                waiting += vars(value).values()
            elif callable(value):
                waiting += (getattr(value, name, None) for name in ("func", "__func__"))

    def _note(self, function: FunctionType) -> list[Any]:
        """Notes what a function names, in its module and in the modules and classes that it names, and gives that."""
        names = set(_names(function.__code__))
        cells = [(cell, _contents(cell)) for cell in function.__closure__ or ()]
        self._cells += cells
        found = [value for _, value in cells]
        found += self._note_in(function, function.__globals__, names)
        for holder in list(found):
            file = vars(holder).get("__file__") if isinstance(holder, ModuleType) else None
            if isinstance(holder, type) or (isinstance(file, str) and not file.startswith(_INSTALLED)):
                found += self._note_in(holder, vars(holder), names)
        return found

    def _note_in(self, holder: object, scope: Any, names: set[str]) -> list[Any]:
        identity = id(scope if isinstance(scope, dict) else holder)
        held = {(identity, name): (scope, name, scope[name]) for name in names if name in scope}
        self._variables |= held
        return [value for _, _, value in held.values()]

    def hold(self) -> bool:
        return all(scope.get(name, _ABSENT) is value for scope, name, value in self._variables.values()) and all(
            _contents(cell) is value for cell, value in self._cells
        )
