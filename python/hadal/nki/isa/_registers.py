"""Instructions on registers."""

from typing import Any

from .._errors import fail
from .._recorder import Instruction, recorder
from .._register import VirtualRegister
from .._tensor import NkiTensor
from .._types import INTEGERS
from ._gpsimd import word
from ._operands import typed
from ._transfers import source, target


def register(value: Any, role: str) -> VirtualRegister:
    if not isinstance(value, VirtualRegister):
        fail(f"`{role}` is {value!r}, but must be a register; make one with nisa.register_alloc")
    return value


def number_or_register(value: Any, role: str) -> dict[str, int]:
    if isinstance(value, NkiTensor):
        fail(f"`{role}` is a tile, but must be an integer or a register; load it with nisa.register_load")
    return {"register": value._read()} if isinstance(value, VirtualRegister) else {"number": word(value, role)}


def _one_integer(value: NkiTensor, role: str) -> None:
    if value.size != 1:
        fail(f"`{role}` is {value.shape}, but a register holds one element; index that one")
    typed(value, role, INTEGERS)


def register_alloc(x: int | VirtualRegister | NkiTensor | None = None) -> VirtualRegister:
    """A new register, with a first value if one is given."""
    made = VirtualRegister()
    if isinstance(x, NkiTensor):
        register_load(made, x)
    elif x is not None:
        register_move(made, x)
    return made


def register_move(
    dst: VirtualRegister, src: int | VirtualRegister | None = None, *, imm: int | None = None
) -> Instruction:
    """Sets a register to an integer or to another register's value. `imm` is NKI 0.2's name for `src`."""
    value = number_or_register(imm if src is None else src, "src")
    return recorder().emit("register_move", {"dst": register(dst, "dst")._write(), "src": value})


def register_load(dst: VirtualRegister, src: NkiTensor) -> Instruction:
    """Loads one integer from SBUF or HBM."""
    recorded = source(src, "src")
    _one_integer(src, "src")
    recorder().is_steered = True
    return recorder().emit("register_load", {"dst": register(dst, "dst")._write(), "src": recorded})


def register_store(dst: NkiTensor, src: VirtualRegister) -> Instruction:
    """Stores a register in one integer of SBUF or HBM."""
    recorded = target(dst)
    _one_integer(dst, "dst")
    return recorder().emit("register_store", {"dst": recorded, "src": register(src, "src")._read()})
