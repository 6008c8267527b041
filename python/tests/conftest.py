from pathlib import Path

import pytest

import hadal


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def copier():
    """Makes a program that copies a 2 x 3 tensor of a type."""

    def make(dtype, width, name="x"):
        return hadal.assemble(f"""
            .target trn2
            .input "{name}" {dtype}[2, 3]
            .output y {dtype}[2, 3]
            .engine sp
            dma dst=y[{6 * width}] src="{name}"[{6 * width}] semaphore=s16
            nop wait=s16>=16
        """)

    return make
