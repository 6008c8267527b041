"""Every function of the older style takes `mask=`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import Unsupported, fail

T = TypeVar("T")


def unmasked(function: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(function)
    def _call(*args: Any, mask: object = None, **kwargs: Any) -> T:
        if mask is not None:
            fail("Hadal does not have `mask=`; slice the tiles to the part that is wanted", Unsupported)
        return function(*args, **kwargs)

    return _call
