"""`neuronxcc.nki`, the older style of NKI, in which instructions return their results. It is a layer over the newer."""

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, overload

from .. import typing
from .._kernel import Function, Kernel, build
from .._tensor import NkiTensor as tensor
from . import compiler, isa, language


def _kernel(function: Function) -> Kernel:
    return function if isinstance(function, Kernel) else Kernel(function, legacy=True)


@overload
def jit(func: Function, **options: Any) -> Kernel: ...
@overload
def jit(func: None = None, **options: Any) -> Callable[[Function], Kernel]: ...
def jit(func: Function | None = None, **options: Any) -> Kernel | Callable[[Function], Kernel]:
    """Makes a function a kernel. AWS's options are accepted and ignored."""
    return _kernel if func is None else _kernel(func)


baremetal = profile = trace = jit


def simulate_kernel(kernel: Function, *args: Any, **kwargs: Any) -> Any:
    """Runs a kernel."""
    return _kernel(kernel)(*args, **kwargs)


class Benchmark:
    """Calling it runs a kernel and predicts its time.

    Afterwards, `benchmark_result.nc_latency.get_latency_percentile(p)` gives that time in microseconds, for any `p`.
    """

    def __init__(self, kernel: Function) -> None:
        self._kernel = _kernel(kernel)
        self.benchmark_result: SimpleNamespace | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        profile = build(self._kernel, *args, **kwargs).profile(advice=False)
        microseconds = profile.estimated_ns / 1000
        latency = SimpleNamespace(get_latency_percentile=lambda percentile: microseconds)
        self.benchmark_result = SimpleNamespace(nc_latency=latency)
        print(f"{self._kernel!r}:", str(profile).partition("\n\n")[0], sep="\n", file=sys.stderr)
        return self._kernel(*args, **kwargs)


def benchmark(kernel: Function | None = None, **options: Any) -> Benchmark | type[Benchmark]:
    """Wraps a kernel so that a call also predicts its time. AWS's options are accepted and ignored."""
    return Benchmark if kernel is None else Benchmark(kernel)


__all__ = [
    "baremetal",
    "benchmark",
    "compiler",
    "isa",
    "jit",
    "language",
    "profile",
    "simulate_kernel",
    "tensor",
    "trace",
    "typing",
]
