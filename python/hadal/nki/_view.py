"""A walk over a storage, and how indexing narrows it."""

import math
from typing import Any, Self

from ._errors import fail
from ._layout import Shape, dense, extent, integer
from ._recorder import recorder
from ._register import VirtualRegister
from ._storage import SBUF, MemoryRegion, Storage
from ._types import INTEGERS, WIDTH

Recorded = tuple[int, str, int, int, tuple[tuple[int, int], ...], dict[str, Any] | None]


class DynamicSlice:
    """What `nl.ds` gives for a start that is known only on the chip."""

    def __init__(self, start: "VirtualRegister | View", size: int) -> None:
        self.start, self.size = start, size


class View:
    __slots__ = ("_storage", "dtype", "shape", "_steps", "_partition", "_start", "_dynamic")

    def __init__(
        self,
        storage: Storage,
        dtype: str,
        shape: Shape,
        steps: Shape,
        partition: int = 0,
        start: int = 0,
        dynamic: dict[str, Any] | None = None,
    ) -> None:
        self._storage = storage
        self.dtype = dtype
        """The type of its elements."""
        self.shape = shape
        """Its sizes. On chip, the first counts partitions."""
        # Steps are in elements, but for the first on chip, which is in partitions. `_start` is in bytes.
        self._steps, self._partition, self._start, self._dynamic = steps, partition, start, dynamic

    @classmethod
    def _whole(cls, storage: Storage) -> Self:
        shape = storage.shape
        if not storage.on_chip:
            return cls(storage, storage.dtype, shape, dense(shape))
        return cls(storage, storage.dtype, shape, (1, 1) if len(shape) == 2 else (1, *dense(shape[1:])))

    def _with(self, shape: Shape, steps: Shape) -> Self:
        if self._dynamic and "indirect" in self._dynamic:
            fail("a view from `.indirect` cannot be changed; shape the tile first")
        if len(shape) <= self._storage.on_chip:
            shape, steps = (*shape, 1), (*steps, 1)
        return type(self)(self._storage, self.dtype, shape, steps, self._partition, self._start, self._dynamic)

    def _record(self) -> Recorded:
        storage = self._storage
        if storage.closed:
            fail(f"`{storage.name}` belongs to another call of a kernel, or to the other core; make it in this one")
        if 0 in self.shape:
            fail(
                f"a slice of `{storage.name}` is empty, with the shape {self.shape}; skip the call when nothing is left"
            )
        storage.uses += 1
        dims = tuple(zip(self._steps, self.shape))  # noqa: B905  (a keyword would double the time)
        return storage.id, self.dtype, self._partition, self._start, dims, self._dynamic

    def _place(self) -> tuple[Storage, str, Shape, Shape, int, int, dict[str, Any] | None]:
        return self._storage, self.dtype, self.shape, self._steps, self._partition, self._start, self._dynamic

    @property
    def buffer(self) -> MemoryRegion:
        """The memory that it lies in."""
        return self._storage.buffer

    @property
    def name(self) -> str:
        """The name that it was made with, or else that of the variable that took it."""
        return self._storage.name

    @property
    def ndim(self) -> int:
        """The number of its dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return WIDTH[self.dtype]

    @property
    def strides(self) -> Shape:
        """Its steps in elements. On chip, a step to the next partition is the width of the whole tile."""
        if not self._storage.on_chip:
            return self._steps
        return (self._steps[0] * (self._storage.pitch // self.itemsize), *self._steps[1:])

    @property
    def offset(self) -> int:
        """Its first element, counted as `strides` are."""
        return (self._partition * self._storage.pitch + self._start) // self.itemsize

    def __repr__(self) -> str:
        return f"<{self.name}: {self.dtype} {self.shape} in {self.buffer.name}>"

    def _fixed(self) -> int:
        """How many leading dimensions must stay as they are: that of the partitions, or of a vector of indices."""
        return int(self._storage.on_chip or (self._dynamic is not None and "vector" in self._dynamic))

    def _overreach(self) -> str | None:
        """How it leaves its storage, if it does."""
        storage, width, fixed = self._storage, WIDTH[self.dtype], self._fixed()
        low, high = extent(self.shape[fixed:], self._steps[fixed:])
        first, last = self._start // width + low, self._start // width + high
        if first < 0 or (last + 1) * width > storage.pitch:
            where = f"each partition of `{storage.name}`" if storage.on_chip else f"`{storage.name}`"
            return f"elements {first} to {last}, but {where} has {storage.pitch // width}"
        last = self._partition + self._steps[0] * (self.shape[0] - 1)
        if storage.on_chip and not 0 <= self._partition <= last < storage.shape[0]:
            return f"partitions {self._partition} to {last}, but `{storage.name}` has {storage.shape[0]}"
        return None

    def _index_tile(self, index: object, role: str) -> Recorded:
        """Checks a tile of indices into this view."""
        if self._dynamic:
            fail("the view already has a dynamic index, and can have only one; fold the two into one index")
        if not isinstance(index, View) or index.buffer is not SBUF or index.dtype not in INTEGERS or index._dynamic:
            fail(f"{role} is {index!r}, but must be a tile of integers in SBUF")
        recorder().indexed.add(self._storage)
        return index._record()

    def _moved_by(self, index: object, dim: int) -> dict[str, Any]:
        """The dynamic part of a view that starts `index` steps further along a dimension."""
        if dim == 0 and self._storage.on_chip:
            fail("a dynamic index cannot choose a partition; index a free dimension")
        stride = self._steps[dim] * WIDTH[self.dtype]
        if isinstance(index, VirtualRegister) and not self._dynamic:
            return {"register": {"index": index._read(), "stride": stride}}
        recorded = self._index_tile(index, "a dynamic index")
        if isinstance(index, View) and index.size != 1:
            fail(
                f"a scalar index has one element, and this has {index.shape}; for one in each row, use `vector_offset`"
            )
        return {"scalar": {"index": recorded, "stride": stride}}

    def __getitem__(self, key: Any) -> Self:
        """A view, by integers, slices, `nl.ds`, `...` and `None`. An integer drops any dimension but the partitions."""
        items = key if type(key) is tuple else (key,)
        storage, old_shape, old_steps = self._storage, self.shape, self._steps
        on_chip, rank, dynamic = storage.on_chip, len(old_shape), self._dynamic
        shape: list[int] = []
        steps: list[int] = []
        partition, moved, dim = self._partition, 0, 0
        for item in items:
            if item is ...:
                end = dim + max(rank - sum(other is not None for other in items) + 1, 0)
                shape += old_shape[dim:end]
                steps += old_steps[dim:end]
                dim = end
                continue
            if item is None:
                if dim < self._fixed():
                    fail("the partitions must stay the first dimension; put `None` after them")
                shape.append(1)
                steps.append(1)
                continue
            if dim >= rank:
                fail(f"`{storage.name}` has the shape {old_shape}, so it takes at most {rank} indices")
            size, step = old_shape[dim], old_steps[dim]
            if type(item) is slice:
                first, end = item.start, item.stop
                if first is None and end is None and item.step is None:
                    first, count = 0, size
                elif type(first) is int and type(end) is int and item.step is None and 0 <= first < end <= size:
                    count = end - first
                else:
                    first, count, every = self._slice(item, dim)
                    shape.append(count)
                    steps.append(step * every)
                    count = 0
                if count:
                    shape.append(count)
                    steps.append(step)
            elif isinstance(item, VirtualRegister | View | DynamicSlice):
                if dynamic is not self._dynamic:
                    fail("a view can have only one dynamic index; fold the two into one")
                first, dynamic = 0, self._moved_by(item.start if isinstance(item, DynamicSlice) else item, dim)
                if isinstance(item, DynamicSlice):
                    shape.append(self._slice(slice(item.size), dim)[1])
                    steps.append(step)
            else:
                first = integer(item, "an index")
                if not -size <= first < size:
                    fail(f"the index {first} is outside dimension {dim} of `{storage.name}`, whose size is {size}")
                first %= size
                if on_chip and not dim:
                    shape.append(1)
                    steps.append(step)
            if on_chip and not dim:
                partition += first * step
            else:
                moved += first * step
            dim += 1
        shape += old_shape[dim:]
        steps += old_steps[dim:]
        if len(shape) <= on_chip:
            shape.append(1)
            steps.append(1)
        if self._dynamic:
            self._check_narrowing(items[0] if items else ..., tuple(shape))
        start = self._start + moved * WIDTH[self.dtype]
        return type(self)(storage, self.dtype, tuple(shape), tuple(steps), partition, start, dynamic)

    def _slice(self, item: slice, dim: int) -> tuple[int, int, int]:
        """The first element, the count and the step of a slice. Unlike Python's, it must lie within the dimension."""
        size = self.shape[dim]
        first, end, every = (
            None if part is None else integer(part, "a bound of a slice") for part in (item.start, item.stop, item.step)
        )
        if every == 0 or (every is not None and every < 0 and dim < self._fixed()):
            fail(f"the step of a slice cannot be {every} here; make it positive")
        taken = range(size)[first:end:every]
        text = f"{'' if first is None else first}:{'' if end is None else end}"
        slack = (every or 1) - 1 if (every or 1) > 0 else 0
        if (first is not None and not -size <= first <= size) or (end is not None and not -size <= end <= size + slack):
            fail(
                f"the slice {text} leaves dimension {dim} of `{self.name}`, whose size is {size}; "
                "shorten the last tile with min()"
            )
        return taken.start, len(taken), taken.step

    def _check_narrowing(self, first_item: object, shape: Shape) -> None:
        assert self._dynamic
        keeps_rows = first_item is ... or (isinstance(first_item, slice) and first_item == slice(None))
        if "indirect" in self._dynamic or (
            "vector" in self._dynamic and not (keeps_rows and shape[0] == self.shape[0])
        ):
            fail("the dimension that a tile of indices chooses cannot be indexed again; slice the indices instead")
