"""Names for annotations. They have no effect."""

from typing import Any


class tensor:
    """A tensor. It may be subscripted with a shape."""

    def __class_getitem__(cls, shape: Any) -> type["tensor"]:
        return cls


class mutable_tensor(tensor):
    """A tensor that the kernel writes."""
