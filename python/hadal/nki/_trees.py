"""Walking over nested arguments and results."""

import copy
import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ._object import NKIObject


def parts(value: Any) -> list[tuple[Any, Any]] | None:
    """What a container or an object of fields holds, each with its index or name. Anything else has no parts."""
    if isinstance(value, tuple | list):
        return list(enumerate(value))
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, NKIObject | SimpleNamespace):
        return list(vars(value).items())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return None


def rebuilt(value: Any, name: str, leaf: Callable[[Any, str], Any]) -> Any:
    """A copy in which `leaf` has replaced everything that has no parts. It is told a name for each."""
    held = parts(value)
    if held is None:
        return leaf(value, name)
    made = {key: rebuilt(part, f"{name}_{key}", leaf) for key, part in held}
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", type(value))(made.values())
    duplicate = copy.copy(value)
    for key, part in made.items():
        (dict.__setitem__ if isinstance(value, dict) else object.__setattr__)(duplicate, key, part)
    return duplicate
