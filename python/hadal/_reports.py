"""What a check and a profile give."""

import html
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Finding:
    """One bug. `details` is its entry in the JSON of `hadal check`."""

    kind: str
    message: str
    details: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text.rstrip()


@dataclass(frozen=True)
class Check:
    """A program's bugs, and notes on what was not looked for."""

    findings: list[Finding]
    notes: list[str]

    def __str__(self) -> str:
        return "\n\n".join([*(map(str, self.findings) if self.findings else ["no findings"]), *self.notes])


@dataclass(frozen=True)
class Advice:
    """One thing to change, what that alone would save, and the source lines and tensors that it concerns."""

    kind: str
    message: str
    saves_ns: int
    lines: list[str]
    tensors: list[str]


class Profile:
    """A program's predicted time. `report` is the JSON of `hadal profile`. A notebook shows its page."""

    def __init__(self, render: Callable[[str], tuple[str, str]]) -> None:
        self._render = render
        text, self._text = render("text")
        self.report: dict[str, Any] = json.loads(text)
        self.estimated_ns: int = self.report["estimated_ns"]
        self.measured_ns: int | None = self.report.get("measured_ns")
        self.advice = [Advice(**item) for item in self.report.get("advice", [])]

    def __str__(self) -> str:
        return self._text.rstrip()

    def __repr__(self) -> str:
        return f"<hadal.Profile: {self._text.splitlines()[0]}>"

    def html(self) -> str:
        """One self-contained page."""
        return self._render("html")[1]

    def perfetto(self) -> str:
        """A trace for Perfetto, as JSON."""
        return self._render("perfetto")[1]

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'
