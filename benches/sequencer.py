"""Times a scalar loop on SP against the same loop in CPython."""

from pathlib import Path

from peers import Result, assemble, best, time_run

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


def measure(hadal: Path, scratch: Path) -> list[Result]:
    seconds = time_run(hadal, assemble(hadal, scratch, "loop", PROGRAM))
    return [("scalar loop on SP / CPython", seconds / best(loop, 3), 1 / 3)]
