"""What the environment and `install` say of how kernels are built."""

import os
import re
from typing import NamedTuple

from .._errors import InputError

TARGET_VARIABLE = "NEURON_PLATFORM_TARGET_OVERRIDE"
GENERATIONS = {"trn1": 2, "trn1n": 2, "inf2": 2, "gen2": 2, "trn2": 3, "trn2n": 3, "gen3": 3, "trn3": 4, "gen4": 4}
NEWEST = 6

_release = NEWEST


class Settings(NamedTuple):
    generation: int
    release: int  # the minor number of NKI's version
    spills: bool
    zeros: bool

    @property
    def target(self) -> str:
        return f"trn{self.generation - 1}"


def choose_version(version: str | None) -> None:
    global _release
    match = re.fullmatch(r"0\.([1-6])(\..*)?", f"0.{NEWEST}" if version is None else str(version))
    if not match:
        raise InputError(f"there is no NKI version {version!r} in Hadal; it has 0.1 to 0.{NEWEST}")
    _release = int(match[1])


def choose_target(name: str | None) -> None:
    if name is not None:
        os.environ[TARGET_VARIABLE] = name
    generation()


def version() -> str:
    return f"0.{_release}.0"


def generation() -> int:
    name = os.environ.get(TARGET_VARIABLE) or os.environ.get("NKI_NC_VERSION") or "trn3"
    found = GENERATIONS.get(name.strip().lower().partition(".")[0])
    if found is None:
        raise InputError(f"there is no target {name!r}; set {TARGET_VARIABLE} to trn1, inf2, trn2 or trn3")
    return found


def _choice(variable: str, default: str, other: str) -> str:
    given = os.environ.get(variable, "").strip().lower() or default
    if given not in (default, other):
        raise InputError(f"{variable} must be `{default}` or `{other}`, not {given!r}")
    return given


def current() -> Settings:
    spills, unwritten = _choice("HADAL_SPILLS", "warn", "error"), _choice("HADAL_UNWRITTEN", "garbage", "zeros")
    return Settings(generation(), _release, spills == "warn", unwritten == "zeros")
