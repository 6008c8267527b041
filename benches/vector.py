"""Times single instructions on 128 x 512 fp32 against NumPy on the same arrays."""

import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy
from peers import Result, assemble, ratio_in_turns, time_run

COUNT = 20000
PROGRAM = """
.target trn2
.constant x f32[128, 1024] = random(1, -4, 4)
.engine sp
    dma dst=sbuf[4096,128:{PARTITION}] src=x[4096,128] semaphore=s16
.engine %s
    %s wait=s16>=16
.repeat %d
    %s
.end
"""
UNARY = "dst=sbuf+0x1000[512] src=sbuf[512]"
BINARY = "dst=sbuf+0x1000[512] src0=sbuf[512] src1=sbuf+0x800[512]"
FOLD = "dst=sbuf+0x1000[1] src=sbuf[512]"


def measure(hadal: Path, scratch: Path) -> list[Result]:
    a, b, out = numpy.random.default_rng(0).uniform(-4, 4, (3, 128, 512)).astype(numpy.float32)
    column, half = out[:, 0].copy(), out.astype(numpy.float16)
    cases: list[tuple[str, str, Callable[[], object], float]] = [
        ("add", f"tensor_tensor op=add {BINARY}", lambda: numpy.add(a, b, out=out), 1),
        ("maximum", f"tensor_tensor op=max {BINARY}", lambda: numpy.maximum(a, b, out=out), 1),
        ("scale", f"tensor_scalar {UNARY} op0=multiply imm0=3", lambda: numpy.multiply(a, 3, out=out), 1),
        ("copy", f"copy {UNARY}", lambda: numpy.copyto(out, a), 1),
        ("cast to fp16", f"cast {UNARY} dst_type=f16", lambda: numpy.copyto(half, a), 1),
        ("reciprocal", f"reciprocal {UNARY}", lambda: numpy.reciprocal(a, out=out), 1),
        ("sum of rows", f"tensor_reduce op=add {FOLD}", lambda: a.sum(1, out=column), 1),
        ("maximum of rows", f"tensor_reduce op=max {FOLD}", lambda: a.max(1, out=column), 1),
        ("exp", f"activate function=exp {UNARY}", lambda: numpy.exp(a, out=out), 2),
    ]
    results = []
    for label, instruction, peer, limit in cases:
        engine, first = ("act", "activation_table_load set=0") if label == "exp" else ("dve", "nop")
        neff = assemble(hadal, scratch, "loop", PROGRAM % (engine, first, COUNT, instruction))
        own, other = partial(time_run, hadal, neff, repeats=1), partial(timeit.timeit, peer, number=COUNT)
        results.append((f"{label}, 128 x 512 / NumPy", ratio_in_turns(own, other, turns=5), limit))
    return results
