"""An open NeuronCore: runs, checks and profiles compiled Trainium programs on a CPU."""

from ._arrays import TensorSpec
from ._errors import Error, InputError, NotModelled, ProgramFault, Unconfirmed
from ._firmware import firmware_diff
from ._program import Program, assemble, load
from ._reports import Check, Finding, Profile

__all__ = [
    "Check",
    "Error",
    "Finding",
    "InputError",
    "NotModelled",
    "Profile",
    "Program",
    "ProgramFault",
    "TensorSpec",
    "Unconfirmed",
    "assemble",
    "firmware_diff",
    "load",
]
