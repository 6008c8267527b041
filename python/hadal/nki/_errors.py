"""Errors and warnings, each at a line of the kernel."""

import sys
import warnings
from typing import NoReturn

from .._errors import NotModelled, ProgramFault
from ._source import Line, line_of, user_frame


class KernelError(ProgramFault, AssertionError):
    """A kernel breaks a rule of NKI or of the chip. `nki.isa.NkiValidationError` is another name for it.

    `lines` holds the lines at fault, the chief one first.
    """

    def __init__(self, message: str, *lines: Line) -> None:
        super().__init__(message, *lines)
        self.message, self.lines = message, lines

    def __str__(self) -> str:
        if not self.lines:
            return self.message
        quoted = (f"\n    {line.number} | {line.text}" for line in self.lines if line.text)
        return f"{self.lines[0]}: {self.message}{''.join(quoted)}"


class Unsupported(KernelError, NotModelled):
    """A kernel uses a part of NKI that Hadal does not have."""


class KernelWarning(UserWarning):
    """A kernel runs, but would not be accepted by AWS's compiler or would not be reliable on the chip."""


class SpillWarning(KernelWarning):
    """A kernel's live tiles exceed SBUF, so that some of them move to HBM and back."""


class UnwrittenWarning(KernelWarning):
    """A result depends on memory that nothing wrote."""


def fail(message: str, kind: type[KernelError] = KernelError) -> NoReturn:
    """Raises an error at the user's line that is running, naming the function that it called."""
    frame, called = user_frame(sys._getframe(1))
    raise kind(f"{called}: {message}" if called[:1].isalpha() else message, line_of(frame))


def warn(message: str, line: Line, kind: type[KernelWarning] = KernelWarning) -> None:
    warnings.warn_explicit(message, kind, line.file, line.number)


class Refused:
    """Stands for a name that Hadal lacks, so that importing it works and using it says what to write instead."""

    def __init__(self, name: str, advice: str) -> None:
        self._message = f"Hadal does not have `{name}`; {advice}"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        fail(self._message, Unsupported)

    def __getitem__(self, key: object) -> NoReturn:
        fail(self._message, Unsupported)
