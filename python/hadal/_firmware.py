"""The firmware of the engines' sequencers."""

import json
from os import PathLike
from typing import Any

from . import _hadal


def firmware_diff(
    library: str | PathLike[str], old: str, new: str, *, new_library: str | PathLike[str] | None = None
) -> dict[str, Any]:
    """What `hadal firmware diff --json` reports of two cores, such as `CAYMAN/PE` and `MARIANA/PE`."""
    return dict(json.loads(_hadal.firmware_diff(library, old, new_library or library, new)))
