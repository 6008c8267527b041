"""Times single instructions on 128 x 512 fp32 against NumPy on the same arrays."""

import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy
from harness import Case, Measure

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


def own(scratch: Path, instruction: str, engine: str = "dve", first: str = "nop") -> Measure:
    return lambda build: build.time_assembly(scratch, PROGRAM % (engine, first, COUNT, instruction))


def peer(call: Callable[[], object]) -> Measure:
    return lambda _: timeit.timeit(call, number=COUNT)


def cases(scratch: Path) -> Iterator[Case]:
    a, b, out = numpy.random.default_rng(0).uniform(-4, 4, (3, 128, 512)).astype(numpy.float32)
    column, half = out[:, 0].copy(), out.astype(numpy.float16)
    kinds: list[tuple[str, str, Callable[[], object]]] = [
        ("add", f"tensor_tensor op=add {BINARY}", lambda: numpy.add(a, b, out=out)),
        ("maximum", f"tensor_tensor op=max {BINARY}", lambda: numpy.maximum(a, b, out=out)),
        ("scale", f"tensor_scalar {UNARY} op0=multiply imm0=3", lambda: numpy.multiply(a, 3, out=out)),
        ("copy", f"copy {UNARY}", lambda: numpy.copyto(out, a)),
        ("cast to fp16", f"cast {UNARY} dst_type=f16", lambda: numpy.copyto(half, a)),
        ("reciprocal", f"reciprocal {UNARY}", lambda: numpy.reciprocal(a, out=out)),
        ("sum of rows", f"tensor_reduce op=add {FOLD}", lambda: a.sum(1, out=column)),
        ("maximum of rows", f"tensor_reduce op=max {FOLD}", lambda: a.max(1, out=column)),
    ]
    work = f"The slowest of {{count}} vector instructions, {COUNT:,} times on 128 × 512 fp32"
    for name, instruction, call in kinds:
        name = f"The vector engine's {name}"
        yield Case(work, own(scratch, instruction), "As many calls of NumPy", peer(call), 1, name, max)
    exp = own(scratch, f"activate function=exp {UNARY}", "act", "activation_table_load set=0")
    yield Case("`exp` from a table, on the same tile", exp, "`numpy.exp`", peer(lambda: numpy.exp(a, out=out)), 2)
