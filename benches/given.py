"""Measures a given NEFF. A `module.hlo.pb` beside it makes XLA its peer; otherwise that is `sgemm`."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (it names bfloat16 and fp8 to NumPy)
import numpy
from harness import THREADS, Argument, Build, Case, Measure, peak_memory, time_process
from sgemm import time_sgemm, time_sgemm_operations

HEADER_BYTES = 1024
MIB = 1 << 20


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


def time_xla(module: Path) -> float | None:
    argv: list[str | Path] = [sys.executable, Path(__file__).with_name("xla.py"), module]
    printed = subprocess.run(argv, capture_output=True, check=True).stdout
    return float(printed) if printed.strip() else None


def timed(*arguments: Argument) -> Measure:
    return lambda build: time_process([build.command, *arguments])


def weighed(*arguments: Argument) -> Measure:
    return lambda build: peak_memory([build.command, *arguments])


def cases(scratch: Path, build: Build, neff: Path) -> Iterator[Case]:
    def case(work: str, own: Measure, peer_name: str, peer: Measure, limit: float | None, again: bool = False) -> Case:
        row, name = f"{work}, the median of {{count}}", f"{work}: {neff.parent.name}/{neff.name}"
        return Case(row, own, peer_name, peer, limit, name, compares_builds=not again)

    info, inputs = json.loads(build.output("info", neff, "--json")), scratch / "inputs"
    inputs.mkdir()
    save_inputs(info["inputs"], inputs)
    flags: list[Argument] = [neff, "--inputs", inputs, "--threads", THREADS]
    run: list[Argument] = ["run", *flags, "--output", scratch / "outputs"]
    # It draws inputs of its own and so traces no NaN, which those of the run may give.
    check: list[Argument] = ["check", neff, "--threads", THREADS]
    limit: float | None
    profile = json.loads(build.output("profile", *flags, "--json"))
    operations, module = profile["operations"], neff.with_name("module.hlo.pb")

    if module.exists() and (xla := time_xla(module)):
        yield case("`run` on networks", timed(*run), "XLA's CPU back end", lambda _: xla, 3)
    elif not module.exists() and operations > 1e10:
        # The chip makes an fp32 product from four products of parts, and so must Hadal.
        is_fp32 = any(tensor["dtype"] == "float32" for tensor in info["inputs"])
        work, limit = ("`run` on large fp32 kernels", None) if is_fp32 else ("`run` on large 16-bit kernels", 2)
        yield case(
            work, timed(*run), "`sgemm` on as many operations", lambda _: time_sgemm_operations(operations), limit
        )
        if shapes := product_shapes(info["inputs"], operations):
            work, peer = "`run` on plain matmuls", "`sgemm` on the same shapes"
            yield case(work, timed(*run), peer, lambda _: time_sgemm(*shapes, repeats=1), 1.25, again=True)
    else:
        yield case("`run` on other programs", timed(*run), "`info`", timed("info", neff), None)

    payload = scratch / "payload.gz"
    payload.write_bytes(neff.read_bytes()[HEADER_BYTES:])
    if payload.read_bytes().startswith(b"\x1f\x8b"):
        yield case("`info`", timed("info", neff), "`gzip -d`", lambda _: time_process(["gzip", "-dc", payload]), 2)
    room = info["written_bytes"] + 256 * MIB
    yield case("The memory of `run`", weighed(*run), "Its outputs and scratch, plus 256 MiB", lambda _: room, 1)
    work, limit = ("`check` on networks", 2.5) if module.exists() else ("`check` on other programs", 5)
    yield case(work, timed(*check), "`run`", timed(*run), limit)
    drawn = weighed("run", neff, "--random", 0, "--threads", THREADS)
    yield case("The memory of `check`", weighed(*check), "That of `run`", drawn, 3)
    work, limit = ("that must run the program", None) if profile["executed"] else ("that computes nothing", 2.5)

    def brief(build: Build) -> float:
        return timed("profile", *flags, "--json", *build.no_advice)(build)

    yield case(f"`profile --no-advice` {work}", brief, "`info`", timed("info", neff), limit)
    if (items := len(profile["advice"])) and not profile["executed"]:
        peer_name = "`profile --no-advice`, once and again for each item"
        own = timed("profile", *flags, "--json")
        yield case("`profile` with advice", own, peer_name, lambda build: (1 + items) * brief(build), 1, again=True)
