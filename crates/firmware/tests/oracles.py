"""Checks the Xtensa decoder against GNU objdump and Capstone, and on a real windowed program.

Needs Debian's binutils-xtensa-lx106, and `pip install --no-deps capstone==6.0.0a11 esptool==5.7.0`.

    python crates/firmware/tests/oracles.py target/debug/hadal
"""

import base64
import importlib
import importlib.metadata
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

capstone = importlib.import_module("capstone")

BASE = 0x100000
WIDE_WORDS = 150_000
# The two tools model cores that spend the encodings of const16 on other instructions, and that have no halt.
NO_ORACLE = {"const16", "halt"}
SPECIAL_REGISTER = {"rsr", "wsr", "xsr"}


def encodings() -> list[bytes]:
    """Every 16-bit word, and 24-bit ones with many zero fields, which is where the rare instructions are."""
    rng = random.Random(4)
    wide = {
        rng.getrandbits(24) & ~8 & sum(15 << at for at in range(0, 24, 4) if rng.random() < 0.7)
        for _ in range(WIDE_WORDS)
    }
    wide |= set(range(0, 0x8000, 0x10))
    narrow = [word for word in range(1 << 16) if 8 <= word & 15 <= 13]
    return [word.to_bytes(3, "little") for word in sorted(wide)] + [word.to_bytes(2, "little") for word in narrow]


def normal(text: str) -> list[str | int]:
    """The mnemonic and operands, whatever the base in which numbers are written."""
    words = re.findall(r"[-\w][\w.]*", text.split("(")[0])
    if words[0].split(".")[0] in SPECIAL_REGISTER:
        return [words[0].split(".")[0], words[1]]
    return [int(word, 0) % (1 << 32) if re.match(r"-?\d", word) else word for word in words]


def by_hadal(hadal: str, image: Path, *flags: str) -> Any:
    return json.loads(subprocess.check_output([hadal, "firmware", "dis", image, "--json", *flags]))


def by_objdump(image: Path) -> dict[int, str]:
    command = ["xtensa-lx106-elf-objdump", "-D", "-z", "-b", "binary", "-m", "xtensa", f"--adjust-vma={BASE}"]
    listing = subprocess.check_output([*command, image], text=True)
    lines = re.findall(r"^ *([0-9a-f]+):\t[0-9a-f]+ *\t(.*)$", listing, re.MULTILINE)
    return {int(address, 16): text for address, text in lines if not text.startswith(("excw", ".byte"))}


def by_capstone(engine: Any, line: Any) -> str | None:
    for address, _, mnemonic, operands in engine.disasm_lite(bytes.fromhex(line["bytes"]), line["address"], 1):
        # It writes a target as a distance, and a call's is from the word that holds the call.
        origin = address & ~3 if mnemonic.startswith("call") else address
        absolute = re.sub(r"\. ([-+]\w+)", lambda found: hex(origin + int(found[1], 0)), operands)  # noqa: B023
        return f"{mnemonic} {absolute}"
    return None


def compare(lines: list[Any], objdump: dict[int, str]) -> Counter[str]:
    """Asks objdump about each instruction, and Capstone about those that the lx106 core lacks."""
    engine = capstone.Cs(capstone.CS_ARCH_XTENSA, capstone.CS_MODE_XTENSA_ESP32)
    tally: Counter[str] = Counter()
    for line in lines:
        own, mnemonic = normal(line["text"]), line["text"].split()[0]
        oracle, text = "objdump", objdump.get(line["address"])
        if text is None:
            oracle, text = "Capstone", by_capstone(engine, line)
        if mnemonic == "unknown":
            tally[f"unknown here, {'and to both' if text is None else f'known to {oracle}'}"] += 1
        elif text is None or mnemonic in NO_ORACLE:
            tally["no oracle"] += 1
        elif normal(text) == own:
            tally[f"agree with {oracle}"] += 1
        else:
            tally["DISAGREE"] += 1
            print(f"{line['address']:x} {line['bytes']}: `{line['text']}`, but {oracle} has `{text}`")
    return tally


def main(hadal: str) -> int:
    stub_file = "esptool/targets/stub_flasher/2/esp32.json"
    stub = json.loads(Path(str(importlib.metadata.distribution("esptool").locate_file(stub_file))).read_text())
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "image.bin")
        image.write_bytes(b"".join(encodings()))
        words = compare(by_hadal(hadal, image, "--sweep", f"--base={BASE}")["instructions"], by_objdump(image))
        image.write_bytes(base64.b64decode(stub["text"]))
        listing = by_hadal(hadal, image, f"--base={stub['text_start']}", f"--entry={stub['entry']}")
    program = compare(listing["instructions"], {})
    print(f"encodings: {dict(words)}\nESP32 flasher stub: {listing['coverage']}, {dict(program)}")
    return int(words["DISAGREE"] + program["DISAGREE"] + listing["coverage"]["overlaps"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
