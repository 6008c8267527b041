"""The `hadal` command: the native one, and the commands that only the Python package has."""

import argparse
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from . import _hadal


def libnrt(arguments: list[str]) -> int:
    """Print the folder that holds Hadal's libnrt.so.1, for LD_LIBRARY_PATH"""
    argparse.ArgumentParser(prog="hadal libnrt", description=libnrt.__doc__).parse_args(arguments)
    folder = Path(__file__).resolve().parent / "lib"
    if not (folder / "libnrt.so.1").is_file():
        print("error: this build of the package has no libnrt.so.1, which is made only for Linux", file=sys.stderr)
        return 2
    print(folder)
    return 0


def nki(arguments: list[str]) -> int:
    """Run a Python script of NKI kernels, and check and profile each kernel that it calls"""
    from .nki import _command

    return _command.main(arguments)


# Each takes the words after its name and returns the exit status. `hadal --help` shows its docstring.
COMMANDS: dict[str, Callable[[list[str]], int]] = {"nki": nki, "libnrt": libnrt}


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["help"] and arguments[1:2] and arguments[1] in COMMANDS:
        arguments = [arguments[1], "--help"]
    if arguments and arguments[0] in COMMANDS:
        return COMMANDS[arguments[0]](arguments[1:])
    # Python's own handler would wait for the command to end.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _hadal.main(["hadal", *arguments], [(name, command.__doc__ or "") for name, command in COMMANDS.items()])


if __name__ == "__main__":
    sys.exit(main())
