"""The arguments of a call: which are arrays, and what tells one call's program from another's."""

import inspect
from collections.abc import Callable, Hashable
from enum import Enum
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _dlpack
from .._errors import InputError
from .._resident import Resident
from .._world import PerRank
from ._trees import parts, rebuilt
from ._types import WIDTH, name_of

_PLAIN = (int, bool, str, type(None))


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | Resident) or _dlpack.is_foreign(value)


def is_torch(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "detach")


class Input(NamedTuple):
    """Stands for an array among the arguments while a kernel is evaluated."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class Arguments:
    """`arrays` are those among the arguments, in order. `key` is `None` if a constant cannot be compared."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function, self._args, self._kwargs = function, args, kwargs
        self.given: list[Any] = []
        self.arrays: list[NDArray[Any]] = []
        self.functions: list[object] = []
        self._is_comparable = True
        key = tuple(map(self._key, args)), tuple([(name, self._key(value)) for name, value in kwargs.items()])
        self.key: Hashable | None = key if self._is_comparable else None

    def _key(self, value: Any) -> Hashable:
        kind: Any = type(value)
        if kind in _PLAIN:
            return kind, value
        if is_array(value):
            array = value
            if isinstance(value, Resident):
                array = value._array
            elif kind is not np.ndarray:
                name = f"array {len(self.arrays) + 1}"
                shared = value.resolve_neg() if is_torch(value) else value
                array = np.asarray(value) if isinstance(value, np.ndarray) else _dlpack.view(name, shared)
            self.given.append(value)
            self.arrays.append(array)
            return array.dtype, array.shape
        if isinstance(value, float | np.generic):
            # 0.0 equals -0.0, and a NaN does not equal itself.
            return kind, repr(value)
        if (held := parts(value)) is not None:
            return kind, tuple([(name, self._key(part)) for name, part in held])
        if kind is PerRank:
            raise InputError("a PerRank is for a call of `kernel.on_ranks(n)`, and cannot hold another")
        if callable(value):
            self.functions.append(value)
        is_fixed = (
            hasattr(value, "__wrapped__") or isinstance(value, Enum | type | ModuleType) or inspect.isroutine(value)
        )
        if kind.__hash__ is None or (kind.__hash__ is object.__hash__ and hasattr(value, "__dict__") and not is_fixed):
            self._is_comparable = False
        return kind, value

    def of(self, function: Callable[..., Any]) -> "Arguments":
        """The same arguments, for another function."""
        return Arguments(function, self._args, self._kwargs)

    def evaluator(self) -> tuple[list[Input], Callable[[list[Any]], Any]]:
        """The arrays' descriptions, and a function that calls the kernel with other values in their places."""
        inputs: list[Input] = []

        def describe(value: Any, name: str) -> None:
            if is_array(value):
                array = self.arrays[len(inputs)]
                inputs.append(Input(name, name_of(array.dtype), array.shape or (1,)))
                if inputs[-1].dtype not in WIDTH:
                    narrower = "float32" if array.dtype.kind in "fc" else "int32"
                    raise InputError(f"`{name}` is {array.dtype}, which the chip lacks; convert it to {narrower}")
                if not array.size:
                    raise InputError(f"`{name}` has the shape {array.shape}, but a tensor cannot be empty")

        positional = [
            it.name for it in inspect.signature(self._function).parameters.values() if it.kind < it.VAR_POSITIONAL
        ]
        for index, value in enumerate(self._args):
            rebuilt(value, positional[index] if index < len(positional) else f"argument_{index}", describe)
        for name, value in self._kwargs.items():
            rebuilt(value, name, describe)

        def evaluate(tensors: list[Any]) -> Any:
            left = iter(tensors)
            args, kwargs = rebuilt((self._args, self._kwargs), "", lambda it, _: next(left) if is_array(it) else it)
            return self._function(*args, **kwargs)

        return inputs, evaluate
