"""`neuronxcc.nki.compiler`. Its decorators steer AWS's compiler, and change nothing here."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import TypeVar

from .._errors import Refused
from .._storage import PSUM, SBUF
from ..language import no_reorder as no_reorder

T = TypeVar("T")


def skip_middle_end_transformations(func: T) -> T:
    """The kernel, unchanged."""
    return func


enable_stack_allocator = force_auto_alloc = skip_middle_end_transformations


def _allocators(memory: str, automatic: Callable[[], object]) -> SimpleNamespace:
    advice = f"pass buffer=nl.{memory}, and let the compiler place the tile"
    refused = {name: Refused(f"{memory}.{name}", advice) for name in ("alloc", "mod_alloc")}
    return SimpleNamespace(auto_alloc=automatic, **refused)


sbuf = _allocators("sbuf", lambda: SBUF)
psum = _allocators("psum", lambda: PSUM)
