"""Times a repeated call of a small matmul through C and through Python, against the Rust library.

It needs `cargo build --release --lib --examples`, and the Python package in a release build.
"""

import ctypes
import functools
import subprocess
from pathlib import Path

import numpy
from peers import Result, assemble, best

import hadal as package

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
    return best(lambda: call("nrt_execute", model, tensors, tensors), CALLS)


def compare(hadal: Path, neff: Path) -> list[Result]:
    program, rng = package.load(neff), numpy.random.default_rng(0)
    specs = program.inputs | program.outputs
    arrays = {name: rng.uniform(-1, 1, shape).astype(dtype) for name, (dtype, shape) in specs.items()}
    inputs, peer = {name: arrays[name] for name in program.inputs}, numpy.ones((256, 128), numpy.float32)
    rust = float(subprocess.run([hadal.parent / "examples/repeat", neff], check=True, capture_output=True).stdout)
    c = time_libnrt(
        hadal.with_name("libnrt.so"), neff.read_bytes(), {name: it.tobytes() for name, it in arrays.items()}
    )
    python = best(lambda: program.run(inputs), CALLS)
    limit = 1.2 + best(functools.partial(numpy.matmul, peer.T.copy(), peer), CALLS) / rust
    return [
        ("a call through libnrt / through Rust", c / rust, limit),
        ("a call through Python / through Rust", python / rust, limit),
    ]


def measure(hadal: Path, scratch: Path) -> list[Result]:
    return compare(hadal, assemble(hadal, scratch, "small", PROGRAM))
