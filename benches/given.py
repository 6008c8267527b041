"""Measures a given NEFF. A `module.hlo.pb` beside it makes XLA its peer; otherwise that is `sgemm`."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (it names bfloat16 and fp8 to NumPy)
import numpy
from peers import (
    THREADS,
    UNLIMITED,
    Argument,
    Result,
    peak_memory,
    ratio_in_turns,
    time_process,
    time_sgemm,
    time_sgemm_operations,
)

HEADER_BYTES = 1024
MIB = 1 << 20


def report(hadal: Path, *arguments: Argument) -> Any:
    return json.loads(subprocess.run([hadal, *map(str, arguments), "--json"], check=True, capture_output=True).stdout)


def save_inputs(tensors: list[dict[str, Any]], folder: Path) -> None:
    """Floats are positive, so that variances have roots, and integers are zero, which is always an index."""
    values = numpy.random.default_rng(0).uniform(0.25, 1, MIB + 1)
    for tensor in tensors:
        dtype = numpy.dtype(tensor["dtype"].replace("float32r", "float32"))
        numpy.save(folder / f"{tensor['name']}.npy", numpy.resize(values.astype(dtype), tensor["shape"]))


def product_shapes(inputs: list[dict[str, Any]], operations: int) -> tuple[int, int, int] | None:
    """The sizes m, k and n, if all that a program multiplies is one 16-bit matrix of its inputs by another."""
    match [tensor["shape"] for tensor in inputs if tensor["dtype"] in ("float16", "bfloat16")]:
        case [[m, k], [rows, n]] if k == rows and operations == 2 * m * k * n:
            return m, k, n
    return None


def measure(hadal: Path, scratch: Path, neff: Path) -> list[Result]:
    info, inputs = report(hadal, "info", neff), scratch / "inputs"
    inputs.mkdir()
    save_inputs(info["inputs"], inputs)
    flags: list[Argument] = [neff, "--inputs", inputs, "--threads", THREADS]
    run: list[Argument] = [hadal, "run", *flags, "--output", scratch / "outputs"]
    # It draws inputs of its own and so traces no NaN, which those of the run may give.
    check: list[Argument] = [hadal, "check", neff, "--threads", THREADS]
    drawn: list[Argument] = [neff, "--random", 0, "--threads", THREADS]
    seconds, loading, profile = (
        time_process(run, 3),
        time_process([hadal, "info", neff]),
        report(hadal, "profile", *flags),
    )

    results, module = [], neff.with_name("module.hlo.pb")
    if module.exists():
        peer = subprocess.run(
            [sys.executable, Path(__file__).with_name("xla.py"), module], capture_output=True, check=True
        )
        results += [("run / XLA", seconds / float(peer.stdout), 3.0)] if peer.stdout.strip() else []
    elif profile["operations"] > 1e10:
        ratio = ratio_in_turns(lambda: time_process(run, 2), lambda: time_sgemm_operations(profile["operations"]))
        # An fp32 product is four products of parts.
        is_fp32 = any(tensor["dtype"] == "float32" for tensor in info["inputs"])
        results.append(("run / sgemm, fp32", ratio, UNLIMITED) if is_fp32 else ("run / sgemm", ratio, 2.0))
        if shapes := product_shapes(info["inputs"], profile["operations"]):
            ratio = ratio_in_turns(lambda: time_process(run, 1), lambda: time_sgemm(*shapes, repeats=1))
            results.append(("run / sgemm on the same shapes", ratio, 1.25))

    payload = scratch / "payload.gz"
    payload.write_bytes(neff.read_bytes()[HEADER_BYTES:])
    if payload.read_bytes().startswith(b"\x1f\x8b"):
        results.append(("info / gzip -d", loading / time_process(["gzip", "-dc", payload]), 2.0))
    memory = peak_memory(run)
    profiling = time_process([hadal, "profile", *flags, "--json"], 3)
    return [
        *results,
        ("memory / (outputs and scratch + 256 MiB)", memory / (info["written_bytes"] + 256 * MIB), 1.0),
        ("check / run", time_process(check, 2) / seconds, 5.0),
        ("memory of check / of run", peak_memory(check) / max(peak_memory([hadal, "run", *drawn]), MIB), 3.0),
        ("profile / info, with data", profiling / loading, UNLIMITED)
        if profile["executed"]
        else ("profile / info", profiling / loading, 3.0),
    ]
