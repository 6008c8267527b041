"""Which chip a kernel is built for."""

from .. import _settings
from .._recorder import ACTIVE
from .constants import nc_version


def get_nc_version() -> nc_version:
    """The target's generation. Generations compare with `<` and `>=`."""
    active = ACTIVE.get()
    return nc_version(active.generation if active else _settings.generation())


def get_nc_sub_version() -> int:
    """The revision within the generation. Hadal builds for the first, which is 0."""
    return 0
