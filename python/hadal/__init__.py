"""An open NeuronCore: runs, checks and profiles compiled Trainium programs on a CPU."""

import importlib
from typing import TYPE_CHECKING

from ._arrays import TensorSpec
from ._errors import Error, InputError, NotModelled, ProgramFault, Unconfirmed
from ._firmware import firmware_diff
from ._program import Program, assemble, load
from ._reports import Advice, Check, Finding, Profile
from ._resident import Resident
from ._world import PerRank, World

if TYPE_CHECKING:
    from . import nki as nki
else:

    def __getattr__(name: str) -> object:
        """`hadal.nki` is loaded when it is first named, since programs that only run NEFFs do not need it."""
        if name != "nki":
            raise AttributeError(f"module 'hadal' has no attribute {name!r}")
        return importlib.import_module(".nki", __name__)


__all__ = [
    "Advice",
    "Check",
    "Error",
    "Finding",
    "InputError",
    "NotModelled",
    "PerRank",
    "Profile",
    "Program",
    "ProgramFault",
    "Resident",
    "TensorSpec",
    "Unconfirmed",
    "World",
    "assemble",
    "firmware_diff",
    "load",
]
