"""Times each mode of the tensor engine against `sgemm` on the same number of operations."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from harness import Build, Case
from sgemm import time_sgemm_operations

PROGRAM = """
.target trn3
.constant values %(type)s[128, 8192] = random(1, -4, 4)
.constant scales u8[128, 512] = randint(2, 120, 130)
.engine sp
    dma dst=sbuf[4096,128:{PARTITION}] src=values[4096,128] semaphore=s16
    dma dst=sbuf+0x8000[512,128:{PARTITION}] src=scales[512,128] semaphore=s16
.engine pe
    nop wait=s16>=32
.repeat i < %(count)d
    %(load)s
    .repeat bank < 4
    %(multiply)s dst=psum+{2048*bank}[512] first={i %% 8 == 0}
    .end
.end
"""
SMALL_TILES = """
.target trn2
.constant values f16[128, 2048] = random(1, -4, 4)
.engine sp
    dma dst=sbuf[4096,128:{PARTITION}] src=values[4096,128] semaphore=s16
.engine pe
    nop wait=s16>=16
.repeat i < %(count)d
    ldweights src=sbuf+{18 * 127 + 2 * (i %% 9)}[128:-9] dtype=f16
    matmul dst=psum[%(elements)d] src=sbuf+{0xc00 + 2 * (i %% 9)}[%(elements)d] dtype=f16 first={i %% 9 == 0}
.end
"""
OPERATIONS = 2e11
AVX2_LIMIT = 1.15


def plain(dtype: str) -> tuple[str, str]:
    return f"ldweights src=sbuf+0x800[128:-1] dtype={dtype}", f"matmul src=sbuf[512] dtype={dtype}"


def microscaled(dtype: str) -> tuple[str, str]:
    load, multiply = (f"src=mx(data=sbuf,scale=sbuf+0x8000,count={4 * quads}) dtype={dtype}" for quads in (128, 512))
    return f"ldweights_mx {load}", f"matmul_mx {multiply}"


DOUBLE_ROW = (
    "ldweights src=sbuf+0x800[128:-1,2:128] dtype=e4m3 performance=double_row",
    "matmul src=sbuf[512,2] dtype=e4m3 performance=double_row",
)
# A label, the type, the two instructions, the products in each cell, and the limit.
MODES = [
    ("bf16", "bf16", plain("bf16"), 1, 1.25),
    ("fp8", "e4m3", plain("e4m3"), 1, 1.25),
    ("MXFP4", "e2m1", microscaled("e2m1"), 4, 2.0),
    ("MXFP8", "e4m3fn", microscaled("e4m3"), 4, 6.0),
    ("double-row fp8", "e4m3", DOUBLE_ROW, 2, 6.0),
]


def case(
    scratch: Path,
    label: str,
    dtype: str,
    instructions: tuple[str, str],
    products: int,
    limit: float,
    avx2: bool = False,
) -> Case:
    each = 4 * 2 * 128 * 128 * 512 * products
    count = round(OPERATIONS / limit / each)
    text = PROGRAM % {"type": dtype, "count": count, "load": instructions[0], "multiply": instructions[1]}

    def own(build: Build) -> float:
        with patch.dict(os.environ, {"HADAL_SIMD": "avx2"} if avx2 else {}):
            return build.time_assembly(scratch, text)

    return Case(
        f"The tensor engine in {label}{', with AVX2' if avx2 else ''}",
        own,
        f"`sgemm`{' with AVX2' if avx2 else ''} on as many operations",
        lambda _: time_sgemm_operations(count * each, "Haswell" if avx2 else None),
        limit,
    )


def small_tiles(scratch: Path) -> Case:
    """As in a 3 × 3 convolution of a narrow image: each ninth weight, and one line of pixels for each load."""
    count, elements = 20000, 14
    text = SMALL_TILES % {"count": count, "elements": elements}
    return Case(
        f"The tensor engine in fp16, with new weights for every {elements} elements",
        lambda build: build.time_assembly(scratch, text),
        "`sgemm` on as many operations",
        lambda _: time_sgemm_operations(count * 2 * 128 * 128 * elements),
    )


def cases(scratch: Path) -> Iterator[Case]:
    yield from (case(scratch, *mode) for mode in MODES)
    if platform.machine() == "x86_64":
        for label, dtype, instructions, products, _ in MODES[:2]:
            yield case(scratch, label, dtype, instructions, products, AVX2_LIMIT, avx2=True)
    yield small_tiles(scratch)
