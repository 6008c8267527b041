"""Times a repeated call of a small matmul through C and through Python, against the Rust library.

It needs `cargo build --release --lib --bins --examples`, and the Python package in a release build.
"""

import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy
from harness import Build, Case, best

CALLS = 1000
# z = x.T @ y, with a contraction of 256.
PROGRAM = """
.target trn2
.input x f16[256, 128]
.input y f16[256, 128]
.output z f16[128, 128]
.engine sp
    dma dst=sbuf[256,128:{PARTITION},2:256] src=x[256,128,2] semaphore=s16
    dma dst=sbuf+0x400[256,128:{PARTITION},2:256] src=y[256,128,2] semaphore=s16
    dma dst=z[256,128] src=sbuf+0x800[256,128:{PARTITION}] semaphore=s17 wait=s6>=1
    nop wait=s17>=16
.engine pe
.repeat k < 2
    ldweights src=sbuf+{256*k + 254}[128:-1] dtype=f16 wait=s16>=32
    matmul dst=psum[128] src=sbuf+{0x400 + 256*k}[128] dtype=f16 first={k == 0} update=s5+1
.end
.engine dve
    cast dst=sbuf+0x800[128] dst_type=f16 src=psum[128] wait=s5>=2 update=s6+1
"""


def time_libnrt(library: Path, neff: bytes, arrays: dict[str, bytes]) -> float:
    nrt = ctypes.CDLL(str(library))

    def call(name: str, *arguments: object) -> None:
        if status := getattr(nrt, name)(*arguments):
            raise RuntimeError(f"{name} gives the status {status}")

    def made(name: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        call(name, *arguments, ctypes.byref(handle))
        return handle

    call("nrt_init", 1, b"", b"")
    model = made("nrt_load", neff, ctypes.c_size_t(len(neff)), 0, 1)
    tensors = made("nrt_allocate_tensor_set")
    for name, data in arrays.items():
        size = ctypes.c_size_t(len(data))
        tensor = made("nrt_tensor_allocate", 0, 0, size, None)
        call("nrt_tensor_write", tensor, data, ctypes.c_size_t(0), size)
        call("nrt_add_tensor_to_tensor_set", tensors, name.encode(), tensor)
    seconds = best(lambda: call("nrt_execute", model, tensors, tensors), CALLS)
    nrt.nrt_close()
    return seconds


def cases(scratch: Path) -> Iterator[Case]:
    x, y = numpy.random.default_rng(0).uniform(-1, 1, (2, 256, 128)).astype(numpy.float16)
    left, right = x.T.astype(numpy.float32, order="C"), y.astype(numpy.float32)

    def rust(build: Build) -> float:
        argv = [build.command.parent / "examples/repeat", build.assemble(scratch, PROGRAM)]
        return float(subprocess.run(argv, check=True, capture_output=True).stdout)

    def c(build: Build) -> float:
        arrays = {"x": x.tobytes(), "y": y.tobytes(), "z": bytes(2 * 128 * 128)}
        return time_libnrt(build.command.with_name("libnrt.so"), build.assemble(scratch, PROGRAM).read_bytes(), arrays)

    def python(build: Build) -> float:
        import hadal

        program = hadal.load(build.assemble(scratch, PROGRAM), unchecked=True)
        return best(lambda: program.run({"x": x, "y": y}), CALLS)

    peer, allowance = "The Rust library", ("one `numpy.matmul`", lambda: best(lambda: left @ right, CALLS))
    yield Case("A small matmul through libnrt", c, peer, rust, 1.2, allowance=allowance)
    yield Case("A small matmul through Python", python, peer, rust, 1.2, allowance=allowance, compares_builds=False)
