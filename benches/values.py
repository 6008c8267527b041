"""Times programs on tiny, subnormal and non-finite values against the same programs on ordinary ones."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy
from harness import THREADS, Build, Case, Measure, time_process
from numpy.typing import NDArray

SHAPE = 128, 1024
PROGRAM = """
.target trn2
.input x %(type)s[128, 1024]
.let BYTES = %(bytes)d
.engine sp
    dma dst=sbuf[{1024 * BYTES},128:{PARTITION}] src=x[{1024 * BYTES},128] semaphore=s16
%(body)s
"""
# The weights are the input's last columns, and the moving operand is its first ones.
MATMULS = """
.engine pe
    nop wait=s16>=16
.repeat i < %(count)d
%(product)s
.end
"""
# Each turn takes 128 queries against 512 keys, and the powers then meet the values twice: once on either side.
ATTENTION = """
.engine act
    activation_table_load set=0
.engine pe
    nop wait=s16>=16
.repeat i < %(count)d
.engine pe
%(scores)s
    nop update=s4+1
    nop wait=s6>={i + 1}
%(moving)s
%(standing)s
.engine dve
    tensor_reduce op=max negate dst=sbuf+0x2000[1] src=psum[512] wait=s4>={i + 1} update=s5+1
.engine act
    activate function=exp dst=sbuf+0x3000[512] dst_type=%(type)s src=psum[512] bias=sbuf+0x2000 \
        wait=s5>={i + 1} update=s6+1
.end
"""
# A name, the type in assembly and in NumPy, and the fields of each pass's load and matmul.
TYPES: list[tuple[str, str, Any, list[tuple[str, str]]]] = [
    ("bf16", "bf16", ml_dtypes.bfloat16, [("dtype=bf16", "dtype=bf16")]),
    ("fp32", "f32", numpy.float32, [(f"fp32_mode={part}", "fp32_mode=low_high") for part in ("low", "high")]),
]
LIMIT = 1.5
# Of normal inputs: one that makes a softmax span all of fp32, and one that keeps it near 1.
SIGMAS = 2, 0.2


def product(passes: list[tuple[str, str]], weights: str, moving: str, bank: int) -> str:
    return "\n".join(
        f"ldweights src=sbuf+{{{weights} + 127 * BYTES}}[128:-1] {load}\n"
        f"matmul dst=psum+{2048 * bank}[512] src=sbuf+{moving}[512] {multiply} first={int(number == 0)}"
        for number, (load, multiply) in enumerate(passes)
    )


def run(scratch: Path, kind: str, body: str, name: str, values: NDArray[Any]) -> Measure:
    inputs = scratch / f"{kind}-{name}.npy"
    numpy.save(inputs, values)
    text = PROGRAM % {"type": kind, "bytes": values.itemsize, "body": body}
    return lambda build: build.time_assembly(scratch, text, "--input", f"x={inputs}")


def cases(scratch: Path) -> Iterator[Case]:
    random = numpy.random.default_rng(0)
    normal, is_rare = random.standard_normal(SHAPE), random.random(SHAPE) < 0.01
    for label, kind, dtype, passes in TYPES:
        count, plain = 1600 // len(passes) ** 2, product(passes, "896 * BYTES", "0", 0)

        body = MATMULS % {"count": count, "product": plain}
        ordinary = run(scratch, kind, body, "ordinary", normal.astype(dtype))
        for name, factor in [("subnormals", 1e-39), ("infinities", numpy.inf)]:
            unusual = run(scratch, kind, body, name, numpy.where(is_rare, normal * factor, normal).astype(dtype))
            work = f"Matmuls with 1% {name} on both sides, the slower of bf16 and fp32"
            yield Case(work, unusual, "The same with none", ordinary, LIMIT, f"{label} matmuls with {name}", max)

        moving, standing = product(passes, "512 * BYTES", "0x3000", 1), product(passes, "0x3000", "0", 2)
        body = ATTENTION % {"type": kind, "count": count // 3, "scores": plain, "moving": moving, "standing": standing}
        wide, mild = (run(scratch, kind, body, f"{sigma}", (sigma * normal).astype(dtype)) for sigma in SIGMAS)
        work = "A softmax between matmuls on inputs with σ = 2, the slower of bf16 and fp32"
        yield Case(work, wide, "The same with σ = 0.2", mild, LIMIT, f"{label} softmax with σ = 2", max)


def of_attention(scratch: Path, build: Build, neff: Path) -> Iterator[Case]:
    """The same for a given NEFF, if its inputs are named as queries, keys and values."""
    inputs = json.loads(build.output("info", neff, "--json"))["inputs"]
    if sorted(tensor["name"][0].lower() for tensor in inputs) != ["k", "q", "v"]:
        return

    def measure(sigma: float) -> Measure:
        folder, random = scratch / f"{sigma}", numpy.random.default_rng(0)
        folder.mkdir()
        for tensor in inputs:
            values = sigma * random.standard_normal(tensor["shape"])
            numpy.save(folder / f"{tensor['name']}.npy", values.astype(tensor["dtype"]))
        return lambda build: time_process([build.command, "run", neff, "--inputs", folder, "--threads", THREADS], 3)

    wide, mild = map(measure, SIGMAS)
    work, name = "Attention on inputs with σ = 2, the slowest of {count}", f"Attention with σ = 2: {neff.parent.name}"
    yield Case(work, wide, "The same with σ = 0.2", mild, LIMIT, name, max)
