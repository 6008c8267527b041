"""What is known of each type, and how other libraries' types map onto NKI's."""

import functools
from typing import Any

import ml_dtypes  # noqa: F401  (it names bfloat16 and fp8 to NumPy)
import numpy as np

from ._errors import fail

WIDTH = {
    **dict.fromkeys(("float32", "tfloat32", "int32", "uint32", "float8_e4m3fn_x4", "float8_e5m2_x4"), 4),
    **dict.fromkeys(("bfloat16", "float16", "int16", "uint16", "float4_e2m1fn_x4"), 2),
    **dict.fromkeys(("float8_e4m3", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "int8", "uint8", "bool"), 1),
}
INTEGERS = frozenset(("int8", "int16", "int32", "uint8", "uint16", "uint32", "bool"))
FP8 = frozenset(("float8_e4m3", "float8_e4m3fn", "float8_e5m2"))
WIDE_FLOATS = frozenset(("float32", "tfloat32"))
FLOATS = FP8 | WIDE_FLOATS | {"bfloat16", "float16"}
PACKED = frozenset(("float8_e4m3fn_x4", "float8_e5m2_x4", "float4_e2m1fn_x4"))
MX_SCALES = frozenset(("uint8", "float8_e8m0fnu"))


@functools.cache
def name_of(dtype: Any) -> str:
    """The name of a type of NumPy, PyTorch or JAX. A packed type is a record whose one field bears its name."""
    if isinstance(dtype, str):
        return str(dtype)
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        described = np.dtype(dtype)
    except TypeError:
        return str(dtype)
    if described.names and len(described.names) == 1:
        return str(described.names[0])
    return str(described if str(described) in WIDTH else described.name)


class LooseType(str):
    """A type's name that also equals NumPy's type, which is what the older style's types were."""

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, name_of(other) if isinstance(other, type | np.dtype) else other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def itemsize(self) -> int:
        return WIDTH[self]


LOOSE = {name: LooseType(name) for name in WIDTH}


def nki_type(dtype: Any) -> str:
    if isinstance(dtype, str) and dtype in WIDTH:
        return str(dtype)
    name = name_of(dtype) if getattr(dtype, "__hash__", None) and dtype is not None else repr(dtype)
    if name not in WIDTH:
        fail(f"`{name}` is no type of the chip; use one such as nl.float32, nl.bfloat16 or nl.int32")
    return name


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name in PACKED:
        return np.dtype([(name, f"<u{WIDTH[name]}")])
    return np.dtype("float32" if name == "tfloat32" else name)


def promote(first: str, second: str) -> str:
    """The type of an operation's result: the wider one, a float before an integer, and 32 bits to settle a tie."""
    if first == second:
        return first
    if (first in INTEGERS) != (second in INTEGERS):
        return second if first in INTEGERS else first
    if WIDTH[first] != WIDTH[second]:
        return max(first, second, key=WIDTH.__getitem__)
    return "int32" if first in INTEGERS else "float32"
