"""`hadal nki`: runs a script, unedited, with Hadal as its `nki`."""

import argparse
import itertools
import os
import runpy
import sys
import tempfile
import traceback
from pathlib import Path

from .. import _hadal
from .._errors import InputError, NotModelled
from .._reports import Profile
from . import _launch, _settings
from ._install import install
from ._launch import KernelWorld


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hadal nki",
        usage="%(prog)s [OPTIONS] SCRIPT [[--] ARGUMENTS]",
        description="Run a Python script whose kernels import `nki` or `neuronxcc.nki`, on Hadal's model of the chip. "
        "Reports go to standard error, once for each kernel and set of shapes.",
        epilog="Words that are none of these options go to the script, and so does everything after `--`.",
        allow_abbrev=False,
    )
    parser.add_argument("script", type=Path, metavar="SCRIPT")
    parser.add_argument("--check", action="store_true", help="search each kernel thoroughly, for NaNs too")
    parser.add_argument("--profile", action="store_true", help="predict each kernel's time on the chip")
    parser.add_argument("--debug", action="store_true", help="open the debugger on each kernel")
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="write each kernel there as a NEFF and as assembly, with its inputs"
    )
    parser.add_argument(
        "--target", metavar="CHIP", help=f"trn1, trn2 or trn3 (default: ${_settings.TARGET_VARIABLE}, or trn3)"
    )
    parser.add_argument("--nki-version", metavar="VERSION", help="behave as this release of NKI (default: 0.6)")
    parser.add_argument("--no-spills", action="store_true", help="make it an error if the live tiles exceed SBUF")
    return parser


class _Reporter:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self.findings = 0

    def __call__(self, world: KernelWorld, unconfirmed: str | None) -> None:
        sys.stdout.flush()
        program, ranks = world.programs[0], len(world.programs)
        inputs = ", ".join(f"{name}: {spec.dtype}{list(spec.shape)}" for name, spec in program.inputs.items())
        reports = [f"== {program._name}({inputs})" + (f" on {ranks} ranks" if ranks > 1 else "")]
        if self._options.check:
            check = world.check()
            self.findings += len(check.findings)
            reports.append(f"{check}\n\nnote: {unconfirmed}" if unconfirmed else str(check))
        profile = world.profile() if self._options.profile else None
        if profile:
            reports.append(str(profile))
        if self._options.save:
            reports.append(f"saved in {_save(world, profile, self._options.save)}")
        print(*reports, sep="\n\n", end="\n\n", file=sys.stderr, flush=True)
        if self._options.debug:
            with tempfile.TemporaryDirectory() as folder:
                place = _own_folder(_save(world, None, Path(folder)), "{rank}", ranks)
                flags = ["--inputs", str(place)] * bool(program.inputs) + ["--ranks", str(ranks)] * (ranks > 1)
                _hadal.main(["hadal", "debug", str(place / "program.neff"), *flags], [])


def _own_folder(place: Path, rank: int | str, ranks: int) -> Path:
    return place / f"rank{rank}" if ranks > 1 else place


def _save(world: KernelWorld, profile: Profile | None, folder: Path) -> Path:
    """Writes a kernel's files to a new folder within that one."""
    stem = "".join(letter for letter in world.programs[0]._name if letter.isalnum() or letter == "_")
    try:
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        place = next(folder / name for name in names if not (folder / name).exists())
        place.mkdir(parents=True)
        for rank, program in enumerate(world.programs):
            own = _own_folder(place, rank, len(world.programs))
            own.mkdir(exist_ok=True)
            program.save(own / "program.neff")
            program.save(own / "program.hasm")
            program.save_inputs(own)
        if profile:
            (place / "profile.html").write_text(profile.html(), encoding="utf-8")
    except OSError as why:
        raise InputError(f"cannot save in {folder}: {why}") from None
    return place


def _show(error: BaseException, script: str) -> None:
    """Prints the traceback from the script's first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    sys.stdout.flush()
    traceback.print_exception(type(error), error, frames)


def main(arguments: list[str]) -> int:
    parser = _parser()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, others = parser.parse_known_args(arguments[:split])
    before = itertools.takewhile(lambda word: Path(word) != options.script, arguments)
    if unknown := [word for word in before if word in others and word.startswith("-")]:
        parser.error(f"there is no option {unknown[0]}; the script's own come after its name")
    if not options.script.is_file():
        parser.error(f"there is no file {options.script}")
    try:
        _settings.choose_target(options.target)
        install(options.nki_version)
    except InputError as why:
        parser.error(str(why))
    if options.no_spills:
        os.environ["HADAL_SPILLS"] = "error"
    reporter = _Reporter(options)
    if options.check or options.profile or options.debug or options.save:
        _launch.listeners.append(reporter)
    script = str(options.script)
    sys.argv = [script, *others, *arguments[split + 1 :]]
    sys.path.insert(0, str(options.script.resolve().parent))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as leaving:
        if leaving.code:
            raise
    except Exception as error:
        _show(error, script)
        if isinstance(error, NotModelled):
            return 3
        return 2 if isinstance(error, InputError) else 1
    return 1 if reporter.findings else 0
