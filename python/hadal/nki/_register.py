"""Registers, and the loops on the chip that they steer."""

import re
import sys
from typing import Any, NoReturn

from ._errors import KernelError, fail
from ._recorder import Loop, recorder

_WHILE = re.compile(r"while\s*\(?\s*[\w.\[\]'\"]+\s*\)?\s*:")


class VirtualRegister:
    """A 32-bit integer whose value is known only on the chip. `nisa.register_alloc` makes one.

    It can bound a dynamic loop, be the condition of a `while`, or be the `scalar_offset` of a view.
    """

    __slots__ = ("_core", "_number", "_is_index", "_is_set")

    def __init__(self, is_index: bool = False) -> None:
        self._core = core = recorder().core
        self._number, self._is_index, self._is_set = core.registers, is_index, is_index
        core.registers += 1

    def __repr__(self) -> str:
        return f"<register {self._number}>"

    def _read(self) -> int:
        if self._core is not recorder().core:
            fail("this register belongs to another call of a kernel, or to the other core; allocate it in this one")
        if not self._is_set:
            fail("this register has no value yet; give it one with nisa.register_move or nisa.register_load")
        return self._number

    def _write(self) -> int:
        if self._is_index:
            fail("a loop's index is read-only; copy it to a register of your own with nisa.register_move")
        self._is_set = True
        return self._read()

    def __bool__(self) -> bool:
        # Python tests a `while` once before the body and once after it, which open and close the loop.
        active, frame = recorder(), sys._getframe(1)
        line = active.here()
        owner = (id(frame), line)
        if active.core.loops and active.core.loops[-1].owner == owner:
            close_loop(owner, self)
            return False
        if (text := active.lines[line].text) and not _WHILE.match(text):
            fail("only `while register:` can test a register; for an `if`, use a dynamic loop of zero or one rounds")
        open_loop(owner, "while", {"condition": self._read()})
        return True

    def _unknown(self, *others: object) -> NoReturn:
        fail(
            "a register's value is known only on the chip; loop on it with nl.fori_loop, index with it through "
            "`scalar_offset`, or compute in a tile and use nisa.register_load"
        )

    __index__ = __int__ = __float__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __mod__ = _unknown

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float):
            self._unknown()
        return self is other

    __hash__ = object.__hash__


def open_loop(owner: object, kind: str, fields: dict[str, Any]) -> None:
    active = recorder()
    core = active.core
    if core.keeps_order:
        fail("a dynamic loop cannot be inside nl.no_reorder(); put the block inside the loop's body")
    active.emit(kind, fields)
    core.loops += (Loop(owner, core.calls[-1][0], fields.get("condition")),)


def close_loop(owner: object, condition: VirtualRegister | None = None) -> None:
    active = recorder()
    loop = active.core.loops[-1]
    if loop.owner != owner:
        left_early(loop)
    if condition is not None and condition._read() != loop.condition:
        active.emit("register_move", {"dst": loop.condition, "src": {"register": condition._read()}})
    active.emit("end", {})
    active.core.loops = active.core.loops[:-1]


def left_early(loop: Loop) -> NoReturn:
    message = "`break` and `return` cannot leave a dynamic loop; end it through its bound or its condition"
    raise KernelError(message, recorder().lines[loop.line])
