"""Times `hadal firmware matrix` against `sha256sum`, on libraries with the real one's getters and sizes."""

import random
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import Case, Measure, time_process

PUBLISHED = Path(__file__).parents[1] / "crates/firmware/src/published.txt"
GETTERS = 386
LOG_LINE = 0xB00
DEFAULT = 0x31E3

# Loads, stores, constants, arithmetic, branches, calls, frames and bundles. The last two are rare, and look
# like parts of a dispatch: `srli a2, a2, 6` and `jx a2`.
INSTRUCTIONS = {
    "2841": 120, "3921": 80, "422400": 60, "a40800a45808": 60, "0c93": 60, "32a09f": 40, "22c2bf": 60, "2d03": 80,
    "3022c0": 20, "3022a0": 20, "162200": 40, "661202": 20, "27b302": 10, "46b300": 30, "250100": 60, "366100": 10,
    "1df0": 10, "4f80a08011c32021": 100, "4fff4241560241000000000000000000": 60, "202641": 1, "a00200": 1,
}  # fmt: skip


def instruction_mix(rng: random.Random, size: int) -> bytes:
    encodings = [bytes.fromhex(text) for text in INSTRUCTIONS]
    chosen = rng.choices(encodings, list(INSTRUCTIONS.values()), k=size // 4)
    return b"".join(code[:4] + rng.randbytes(len(code) - 4) if len(code) >= 8 else code for code in chosen)


def code_image(rng: random.Random, mix: bytes, size: int) -> bytes:
    """Every image shares stretches of one mix, at offsets of its own, as recompiled code does."""
    stretches = (mix[at + rng.randrange(64) :][:0x1000] for at in range(0, size, 0x1000))
    code = bytearray(b"".join(stretches)[:size])
    for at, text in [
        (0, "067d00 000000 867e00 000000 a0716980"),
        (0x1F8, "040000 049000 a00000 000000 005200"),
        (0x2EFE, "a40800 a4000b 250100 2821 22c2d0 32a0ba 27b302 46b300 340800 340008 3022a0 2802 a00200"),
    ]:
        code[at : at + len(bytes.fromhex(text))] = bytes.fromhex(text)
    return bytes(code)


def data_image(rng: random.Random, size: int, logs: bool) -> bytes:
    header = struct.pack("<I20x8I", 0x6099CB34, *[0x1000] * 4, *[0xFFFFFF] * 4).ljust(0x800, b"\0")
    table = struct.pack("<187I", *(0x3000 + slot if rng.random() < 0.4 else DEFAULT for slot in range(187)))
    form = "S: Handler{}\n\0S: step {} of %d, at 0x%x\n\0" if logs else "function_{}\0file_{}.cpp\0"
    lines = "".join(form.format(line + rng.randrange(2), line) for line in range(size // 100))
    text = ("S: Dispatch opcode=0x%x\n\0" if logs else "") + lines
    return ((header + table).ljust(LOG_LINE, b"\0") + text.encode()).ljust(size, b"\0")[:size]


def image(rng: random.Random, mix: bytes, name: str, size: int) -> bytes:
    if size and name.endswith(("IRAM", "SRAM")):
        return code_image(rng, mix, size)
    if size and name.endswith("DRAM"):
        return data_image(rng, size, "DEBUG" in name)
    if name.endswith("CAM"):
        return b"".join(struct.pack("<4I", opcode, 0xFF, 1, 0) for opcode in range(40)).ljust(size, b"\0")
    return rng.randbytes(size)


def sizes() -> dict[str, int]:
    """Each getter of the real library, and the size of its image."""
    getters: dict[str, int] = {}
    for line in PUBLISHED.read_text().splitlines():
        if not line.startswith("#"):
            stem, *images = line.split()
            if not stem.endswith("PROF"):
                getters = {f"{stem}_{region}": 0 for region in ("IRAM", "DRAM", "SRAM", "EXTRAM")} | getters
            getters |= {f"{stem}_{text.split(':')[0]}": int(text.split(":")[1], 16) for text in images}
    assert len(getters) == GETTERS
    return getters


def build_library(folder: Path, scale: int) -> Path:
    rng, getters = random.Random(4), sizes()
    mix = instruction_mix(rng, scale * max(getters.values()) + 0x2000)
    source = ['asm(".section .rodata; blobs: .incbin \\"blobs\\"; .text");', "#pragma GCC visibility push(hidden)"]
    with (folder / "blobs").open("wb") as blobs:
        for name, size in getters.items():
            source.append(f'asm("{name} = blobs + {blobs.tell()}"); extern const char {name}[];')
            body = f"*data = {name}; *size = {size * scale};"
            source.append(f"void {name}_get(const void **data, unsigned long *size) {{ {body} }}")
            blobs.write(image(rng, mix, name, size * scale))
    library = folder / f"libfirmware_{scale}.so"
    command = ["cc", "-O2", "-fPIC", "-shared", "-x", "c", "-", "-o", library.name]
    subprocess.run(command, input="\n".join(source), text=True, cwd=folder, check=True)
    return library


def matrix(library: Path) -> Measure:
    return lambda build: time_process([build.command, "firmware", "matrix", library])


def cases(scratch: Path) -> Iterator[Case]:
    small, large = build_library(scratch, 1), build_library(scratch, 10)
    yield Case(
        "`firmware matrix` on 10 MB", matrix(small), "`sha256sum`", lambda _: time_process(["sha256sum", small]), 5
    )
    yield Case(
        "`firmware matrix` on 100 MB", matrix(large), "Ten runs on 10 MB", lambda build: 10 * matrix(small)(build), 1.5
    )
