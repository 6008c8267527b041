"""Copies of tiles that a kernel makes only so that their values can be shown."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from ._storage import Storage
from ._types import numpy_type


class Shown(NamedTuple):
    """`label` is `None` if it is not for printing. In a dynamic loop, `values` has a row for each of `rounds`."""

    label: str | None
    core: int
    values: Storage
    rounds: Storage | None

    def arrays(self, outputs: dict[str, NDArray[Any]]) -> tuple[list[NDArray[Any]], int]:
        """What the tile held each time, and how many more times there were than there was room for."""
        values = outputs[self.values.name].view(numpy_type(self.values.dtype))
        if self.rounds is None:
            return [values], 0
        count = int(outputs[self.rounds.name].item())
        return list(values[:count]), max(count - len(values), 0)

    def text(self, outputs: dict[str, NDArray[Any]], cores: int, rank: int | None) -> str:
        arrays, lost = self.arrays(outputs)
        where = [f"rank {rank}"] * (rank is not None) + [f"core {self.core}"] * (cores > 1)
        label = f"{self.label} ({', '.join(where)})" if where else self.label
        return "".join(f"{label}\n{array}\n" for array in arrays) + (
            f"{label} and {lost} more rounds\n" if lost else ""
        )
