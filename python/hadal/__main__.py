"""The `hadal` command."""

import signal
import sys

from . import _hadal


def main() -> int:
    # Python's own handler would wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _hadal.main(["hadal", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
