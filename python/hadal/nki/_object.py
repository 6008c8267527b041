"""`NKIObject`, the base of a kernel's own classes."""

import dataclasses
import functools
import inspect
from typing import Any, cast, dataclass_transform


@functools.cache
def _fields(cls: type) -> tuple[str, ...]:
    """The annotated attributes of a class and its bases, and then those that only have a value."""
    bases = [base for base in reversed(cls.__mro__) if base not in (object, NKIObject)]
    annotations = {name: kind for base in bases for name, kind in inspect.get_annotations(base).items()}
    plain = [
        name
        for base in bases
        for name, value in vars(base).items()
        if not name.startswith("__") and not hasattr(value, "__get__") and not isinstance(value, type)
    ]
    return tuple(name for name in dict.fromkeys([*annotations, *plain]) if "ClassVar" not in str(annotations.get(name)))


@functools.cache
def _is_built_by_fields(cls: type) -> bool:
    """Whether it has no `__init__` but the one that `@dataclass` wrote, if that."""
    initialise = inspect.getattr_static(cls, "__init__")
    is_generated = dataclasses.is_dataclass(cls) and initialise.__code__.co_filename == "<string>"
    return is_generated or initialise is NKIObject.__init__


class _Builder(type):
    # `@dataclass` writes an `__init__` that is stricter than NKI, so the fields are filled before it would be called.
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if not _is_built_by_fields(cls):
            return super().__call__(*args, **kwargs)
        names = _fields(cls)
        if len(args) > len(names):
            raise TypeError(f"{cls.__name__} has {len(names)} fields, but {len(args)} were given")
        given = dict(zip(names, args, strict=False))
        for name in kwargs:
            if name in given or (names and name not in names):
                raise TypeError(
                    f"{cls.__name__} " + ("was given twice its" if name in given else "has no") + f" field {name!r}"
                )
        made: Any = object.__new__(cast(type[object], cls))
        declared = getattr(cls, "__dataclass_fields__", {})
        for name in names:
            if name not in given and name not in kwargs:
                given[name] = _default(declared.get(name, getattr(cls, name, None)))
        for name, value in (given | kwargs).items():
            object.__setattr__(made, name, value)
        if hasattr(made, "__post_init__"):
            made.__post_init__()
        return made


def _default(declared: Any) -> Any:
    if not isinstance(declared, dataclasses.Field):
        return declared
    if declared.default_factory is not dataclasses.MISSING:
        return declared.default_factory()
    return None if declared.default is dataclasses.MISSING else declared.default


@dataclass_transform()
class NKIObject(metaclass=_Builder):
    """Derive a kernel's classes from this. They are built like dataclasses, with or without the decorator.

    A class attribute is a field even without an annotation, and a field that is left out is `None`.
    """

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
