"""Arithmetic on shapes and steps."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from ._errors import KernelError, fail

Shape = tuple[int, ...]


def integer(value: Any, role: str) -> int:
    if type(value) is int:
        return value
    try:
        return operator.index(value)
    except TypeError:
        advice = (
            "; divide with // and not /" if isinstance(value, float) else " that is known while the kernel is built"
        )
        fail(f"{role} is {value!r}, but must be an integer{advice}")


def sizes(shape: Any) -> Shape:
    """A shape as the user wrote it, made a tuple of positive integers."""
    made = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    for size in made:
        if type(size) is not int or size < 1:
            made = tuple(integer(size, "a dimension") for size in made)
            if min(made) < 1:
                fail(f"the shape {made} is empty; every dimension must be at least 1")
            break
    return made


def inferred(shape: Any, total: int) -> Shape:
    """A shape of `total` elements, in which one size may be -1."""
    given = [integer(size, "a dimension") for size in (shape if isinstance(shape, tuple | list) else (shape,))]
    if given.count(-1) == 1 and 0 not in given:
        given[given.index(-1)] = total // -math.prod(given) or -1
    if math.prod(given) != total or min(given, default=1) < 1:
        fail(f"the shape {shape} does not hold {total} elements; the sizes must multiply to that")
    return tuple(given)


def dense(shape: Shape, step: int = 1) -> Shape:
    """The steps of C order."""
    steps = []
    for size in reversed(shape):
        steps.append(step)
        step *= size
    return tuple(reversed(steps))


def restep(shape: Shape, steps: Shape, wanted: Shape) -> Shape:
    """The steps with which `wanted` walks over the same elements in the same order."""
    runs: list[list[int]] = []
    for size, step in zip(shape, steps, strict=True):
        if runs and runs[-1][1] == step * size:
            runs[-1] = [runs[-1][0] * size, step]
        elif size > 1:
            runs.append([size, step])
    made = []
    left, step = 1, 1
    for size in reversed(wanted):
        if left == 1 and size > 1:
            left, step = runs.pop()
        if left % size:
            fail(f"a view of {shape} with steps {steps} cannot become {wanted} in place; copy it to a new tile first")
        made.append(step)
        left, step = left // size, step * size
    return tuple(reversed(made))


def extent(shape: Sequence[int], steps: Sequence[int]) -> tuple[int, int]:
    """The lowest and the highest element that a walk reaches, counted from its first."""
    low = high = 0
    for size, step in zip(shape, steps, strict=True):
        if step < 0:
            low += step * (size - 1)
        else:
            high += step * (size - 1)
    return low, high


def pattern_of(pattern: Any) -> tuple[Shape, Shape]:
    """The steps and the counts of a list of `[step, count]` pairs."""
    try:
        steps, counts = zip(*pattern, strict=True)
    except KernelError:
        raise
    except (TypeError, ValueError):
        fail(f"the pattern is {pattern!r}, but must be a list of [step, count] pairs, outermost first")
    return tuple([integer(step, "a step") for step in steps]), sizes(counts)
