"""Times a scalar loop on SP against the same loop in CPython."""

from collections.abc import Iterator
from pathlib import Path

from harness import Case, best

TURNS = 10_000_000
PROGRAM = f"""
.target trn2
.engine sp
again:
    alu op=add dst=r2 src0=r2 src1=r1
    alu op=xor dst=r2 src0=r2 imm=85
    alu op=add dst=r1 src0=r1 imm=1
    branch condition=lt left=r1 imm={TURNS} target=again
"""


def loop() -> int:
    total = turn = 0
    while turn < TURNS:
        total = (total + turn) ^ 85
        turn += 1
    return total


def cases(scratch: Path) -> Iterator[Case]:
    work, peer = "A scalar loop on a sequencer", "The same loop in CPython"
    yield Case(work, lambda build: build.time_assembly(scratch, PROGRAM), peer, lambda _: best(loop), 1 / 3)
