"""Places in the user's source: the line that made a call, and the variable that takes its result."""

import itertools
import linecache
import os
import re
from types import FrameType, TracebackType
from typing import NamedTuple

PACKAGE = os.path.dirname(__file__) + os.sep

_TARGET = re.compile(r"\s*(?:\w+\.)*(\w+)(?:\[.*?\])*(?:\s*(?::[^=]+)?[-+*]?=(?!=)|\.append\()")
_TARGETS = re.compile(r"\s*(\w+(?:\s*,\s*\w+)+)\s*=(?!=)")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_RETURN = re.compile(r"\s*return\b")


class Line(NamedTuple):
    """A line of a kernel."""

    file: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def text(self) -> str:
        """Its source, or nothing if the file cannot be read."""
        return linecache.getline(self.file, self.number).strip()


def line_of(frame: FrameType) -> Line:
    return Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def user_frame(frame: FrameType) -> tuple[FrameType, str]:
    """The nearest caller outside this package, and the name of the function of ours that it called."""
    called = ""
    while frame.f_code.co_filename.startswith(PACKAGE) and frame.f_back:
        called, frame = frame.f_code.co_name, frame.f_back
    return frame, called


def users_frames(frames: TracebackType | None) -> TracebackType | None:
    """A traceback without this package's frames."""
    if frames is None:
        return None
    rest = users_frames(frames.tb_next)
    if frames.tb_frame.f_code.co_filename.startswith(PACKAGE):
        return rest
    return TracebackType(rest, frames.tb_frame, frames.tb_lasti, frames.tb_lineno)


def variable(frame: FrameType) -> str | None:
    """The variable that takes what a frame is calling. `None` says that it is returned, so that the caller decides."""
    text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    if _RETURN.match(text):
        return None
    if match := _TARGET.match(text):
        return match[1]
    if match := _TARGETS.match(text):
        # In `a, b = f(), g()`, the commas before the call say whose it is.
        column = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))[2] or 0
        before = text.encode()[match.end() : column].decode(errors="ignore")
        while (shorter := _BRACKETS.sub("", before)) != before:
            before = shorter
        names = re.findall(r"\w+", match[1])
        return str(names[min(before.partition("(")[0].count(","), len(names) - 1)])
    return "tile"
