"""`NkiTensor`: the methods that make views, and Python's operators."""

import builtins
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self, cast

from ._errors import fail
from ._layout import Shape, dense, inferred, integer, pattern_of, restep, sizes
from ._recorder import recorder
from ._register import VirtualRegister
from ._types import WIDTH, nki_type
from ._view import Recorded, View

Axes = Sequence[str | Sequence[str]]


def _binary(function: str, reflected: bool = False) -> Any:
    def _operator(self: "NkiTensor", other: Any) -> Any:
        from . import language

        return getattr(language, function)(*((other, self) if reflected else (self, other)))

    return _operator


def _in_place(function: str) -> Any:
    def _operator(self: "NkiTensor", other: Any) -> "NkiTensor":
        from .language import _assign

        _assign.update(self, function, other)
        return self

    return _operator


class NkiTensor(View):
    """A tile in SBUF or PSUM, or a tensor in HBM. `nl.ndarray` makes one.

    Indexing it, and each of its methods, gives a view of the same memory and costs nothing on the chip. On chip the
    first dimension counts partitions, and no view can move, split or repeat it.
    """

    __slots__ = ()
    # NumPy's scalars then leave `scalar * tile` to the tile.
    __array_ufunc__ = None

    @property
    def base_tensor(self) -> Self:
        """Itself, so that it can stand where nki-library expects its own kind of view."""
        return self

    def _dim(self, dim: int, is_free: bool = False, extra: int = 0) -> int:
        rank = len(self.shape) + extra
        if not -rank <= integer(dim, "`dim`") < rank:
            fail(f"`{self.name}` has the shape {self.shape}, and so no dimension {dim}")
        if is_free and dim % rank < self._fixed():
            fail("the first dimension, that of the partitions, cannot change; name a later one")
        return dim % rank

    def _replaced(self, start: int, end: int, shape: Shape, steps: Shape) -> Self:
        return self._with(
            self.shape[:start] + shape + self.shape[end:], self._steps[:start] + steps + self._steps[end:]
        )

    def is_contiguous(self) -> bool:
        """Whether its elements lie one after another in C order; on chip, within each partition."""
        shape, steps = self.shape[self._storage.on_chip :], self._steps[self._storage.on_chip :]
        return all(size == 1 or a == b for size, a, b in zip(shape, steps, dense(shape), strict=True))

    def is_indirect(self) -> bool:
        """Whether data decides a part of its address."""
        return self._dynamic is not None

    def get_pattern(self) -> list[list[int]]:
        """Its `[step, count]` pairs, as `ap` takes them."""
        return [[step, count] for step, count in zip(self.strides, self.shape, strict=True)]

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> Self:
        """The elements `start:end:step` of one dimension."""
        return self[(*[builtins.slice(None)] * self._dim(dim), builtins.slice(start, end, step))]

    def select(self, dim: int, index: "int | NkiTensor | VirtualRegister") -> Self:
        """One element of a dimension, which is dropped. The index may be a register or a 1 × 1 tile."""
        return self[(*[builtins.slice(None)] * self._dim(dim), index)]

    def vector_select(self, dim: int, vector_offset: "NkiTensor") -> Self:
        """The rows of a tensor in HBM that a `(P, 1)` tile of indices names. `dim` must be 0."""
        rows = getattr(vector_offset, "shape", (1,))[0]
        return self.ap([[self._steps[0], rows], *self.get_pattern()[1:]], 0, None, vector_offset, dim)

    def permute(self, dims: Sequence[int]) -> Self:
        """Its dimensions in another order: the result's dimension `i` is `dims[i]`."""
        order = [self._dim(dim) for dim in dims]
        if sorted(order) != list(range(self.ndim)):
            fail(f"{tuple(dims)} must name each of the {self.ndim} dimensions once")
        if order[0] and self._fixed():
            fail("the partitions must stay the first dimension; to move them, use nisa.nc_transpose")
        return self._with(tuple(self.shape[dim] for dim in order), tuple(self._steps[dim] for dim in order))

    def broadcast(self, dim: int, size: int) -> Self:
        """A dimension of size 1, repeated `size` times."""
        dim = self._dim(dim, is_free=True)
        if self.shape[dim] != 1 or integer(size, "`size`") < 1:
            fail(f"dimension {dim} of {self.shape} cannot become {size}; only one of size 1 can be repeated")
        return self._replaced(dim, dim + 1, (int(size),), (0,))

    def expand_dim(self, dim: int) -> Self:
        """With a new dimension of size 1 at `dim`."""
        dim = self._dim(dim, is_free=True, extra=1)
        return self._replaced(dim, dim, (1,), (1,))

    expand_dims = expand_dim

    def squeeze_dim(self, dim: int) -> Self:
        """Without a dimension of size 1."""
        dim = self._dim(dim, is_free=True)
        if self.shape[dim] != 1:
            fail(f"dimension {dim} of {self.shape} cannot be dropped; only one of size 1 can")
        return self._replaced(dim, dim + 1, (), ())

    def reshape_dim(self, dim: int, shape: Sequence[int]) -> Self:
        """With one dimension split into `shape`, of whose sizes one may be -1."""
        dim = self._dim(dim, is_free=len(shape) != 1)
        parts = inferred(shape, self.shape[dim])
        return self._replaced(dim, dim + 1, parts, dense(parts, self._steps[dim]))

    def flatten_dims(self, start_dim: int, end_dim: int) -> Self:
        """With the dimensions from `start_dim` to `end_dim`, both included, merged into one."""
        start, end = self._dim(start_dim, is_free=start_dim != end_dim), self._dim(end_dim) + 1
        if end <= start:
            fail(f"`end_dim` is {end_dim}, but must not be before `start_dim`")
        merged = (math.prod(self.shape[start:end]),)
        return self._replaced(start, end, merged, restep(self.shape[start:end], self._steps[start:end], merged))

    def reshape(self, shape: Sequence[int] | int, *more: int) -> Self:
        """The same elements in another shape, with the same partitions. One size may be -1."""
        wanted, fixed = inferred((shape, *more) if more else shape, self.size), self._fixed()
        if wanted[:fixed] != self.shape[:fixed]:
            fail(
                f"{self.shape} cannot become {wanted}, since a view keeps its {self.shape[0]} partitions; "
                "reshape the tensor in HBM before loading it"
            )
        return self._with(wanted, self._steps[:fixed] + restep(self.shape[fixed:], self._steps[fixed:], wanted[fixed:]))

    def rearrange(self, src_pattern: Axes, dst_pattern: Axes, fixed_sizes: Mapping[str, int] | None = None) -> Self:
        """Splits, reorders and merges dimensions by name: `rearrange(("p", ("a", "b")), ("p", "b", "a"), {"a": 4})`."""
        sources, targets = (
            [(it,) if isinstance(it, str) else tuple(it) for it in p] for p in (src_pattern, dst_pattern)
        )
        names, wanted = ([name for group in groups for name in group] for groups in (sources, targets))
        if len(sources) != self.ndim or sorted(names) != sorted(set(wanted)) or len(names) != len(wanted):
            fail(f"both patterns must use the same names once each, and the first must describe {self.shape}")
        view = self
        for dim, group in reversed(list(enumerate(sources))):
            view = view.reshape_dim(dim, [(fixed_sizes or {}).get(name, -1) for name in group])
        view = view.permute([names.index(name) for name in wanted])
        for dim, group in enumerate(targets):
            view = view.flatten_dims(dim, dim + len(group) - 1)
        return view

    def view(self, dtype: Any) -> Self:
        """The same bytes as another type. If the widths differ, the last dimension must be dense, and is rescaled."""
        made = self._with(self.shape, self._steps)
        made.dtype = nki_type(dtype)
        old, new, on_chip = WIDTH[self.dtype], WIDTH[made.dtype], self._storage.on_chip
        if old != new:
            outer = list(zip(self.shape, self._steps, strict=True))[on_chip:-1]
            spans = [self._start, self.shape[-1] * old, *(step * old for size, step in outer if size > 1)]
            if (self._steps[-1] != 1 and self.shape[-1] > 1) or any(span % new for span in spans):
                fail(
                    f"to be seen as {made.dtype}, the last dimension must be dense and in whole elements of {new} bytes"
                )
            made.shape = (*self.shape[:-1], self.shape[-1] * old // new)
            made._steps = (*self._steps[:on_chip], *(step * old // new for _, step in outer), 1)
        return made

    reinterpret_cast = view

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: "NkiTensor | VirtualRegister | None" = None,
        vector_offset: "NkiTensor | None" = None,
        indirect_dim: int = 0,
        dtype: Any = None,
    ) -> Self:
        """A view by `[step, count]` pairs, outermost first, starting `offset` elements after this view's first.

        On chip the first pair is over partitions, and its step is the tile's width. With `dtype`, steps and offset are
        in elements of that type. `scalar_offset`, a register or a 1 × 1 tile, moves the view by that many steps of this
        view's dimension `indirect_dim`. `vector_offset`, a `(P, 1)` tile, gives each row of a tensor in HBM its own.
        """
        storage = self._storage
        dtype = self.dtype if dtype is None else nki_type(dtype)
        width = WIDTH[dtype]
        steps, shape = pattern_of(pattern)
        partition, moved = self._partition, 0 if offset is None else integer(offset, "`offset`") * width
        if storage.on_chip:
            # nki-library takes a view for a tile of its own, and so steps by the view's width.
            step, narrow = steps[0] * width, math.prod(self.shape[1:]) * WIDTH[self.dtype]
            pitch = narrow if step == narrow else storage.pitch
            if step % pitch and shape[0] > 1:
                fail(
                    f"on chip the first pair steps over partitions, so its step must be the width of `{self.name}`, "
                    f"{storage.pitch // width}, and not {steps[0]}"
                )
            down = moved // pitch if pitch != storage.pitch else (self._start + moved) // pitch
            partition, moved = partition + down, moved - down * pitch
            steps = (step // pitch if shape[0] > 1 else 1, *steps[1:])
            if len(shape) == 1:
                shape, steps = (*shape, 1), (*steps, 1)
        dynamic = self._dynamic
        if vector_offset is not None:
            if scalar_offset is not None:
                fail("give `scalar_offset` or `vector_offset`, not both; add the scalar to the vector first")
            if storage.on_chip or indirect_dim:
                fail("`vector_offset` chooses rows in HBM, with indirect_dim=0; in SBUF, use nisa.nc_n_gather")
            index = self._index_tile(vector_offset, "`vector_offset`")
            if vector_offset.size < shape[0]:
                fail(f"the pattern has {shape[0]} rows, but `vector_offset` has only {vector_offset.size} indices")
            dynamic = {"vector": {"index": index, "stride": self._steps[0] * WIDTH[self.dtype], "rows": self.shape[0]}}
        elif scalar_offset is not None:
            dynamic = self._moved_by(scalar_offset, self._dim(indirect_dim))
        if (self._start + moved) % width:
            fail(f"the view starts at byte {self._start + moved}, which is no multiple of the {width} bytes of {dtype}")
        made = type(self)(storage, dtype, shape, steps, partition, self._start + moved, dynamic)
        return cast(Self, _Overreaching(*made._place())) if made._overreach() else made

    def indirect(self, index: "NkiTensor", num_elem: int | None = None) -> "NkiTensor":
        """The `num_elem` elements of each partition that `index` picks, as an operand of a computation. Needs Trn3.

        Index `i` lies at `index[i % G, i // G]` of each group of `G` partitions: 32 for a matmul, and otherwise 16.
        """
        recorder().need(4)
        recorded = self._index_tile(index, "`index`")
        if not self._storage.on_chip or index.shape[0] != self.shape[0] or WIDTH[index.dtype] != 2:
            fail("it takes a tile on chip, and 16-bit indices with as many partitions as that")
        count = index.size if num_elem is None else integer(num_elem, "`num_elem`")
        if not 0 < count <= 32 * (index.size // index.shape[0]):
            fail(f"indices of the shape {index.shape} cannot pick {count} elements; pass a `num_elem` that they hold")
        dynamic = {"indirect": {"index": recorded, "count": count}}
        made = _Picked(self._storage, self.dtype, (self.shape[0], count), (1, 1), self._partition, self._start, dynamic)
        made._among = self
        return made

    def broadcast_to(self, shape: Sequence[int]) -> "NkiTensor":
        """A view of that shape, as in the older style. Repeating across partitions makes a new tile."""
        from .language._shapes import stretched

        return stretched(self, sizes(shape))

    def astype(self, dtype: Any) -> "NkiTensor":
        """`nl.copy` to another type, as in the older style."""
        from .language import copy

        return copy(self, dtype)

    def __setitem__(self, key: Any, value: "NkiTensor | float") -> None:
        """Copies a tile, or fills with a number."""
        from .language import _assign

        _assign.assign(self[key], value)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(self.shape[0]))

    def _unknown(self, *args: object, **kwargs: object) -> NoReturn:
        fail(
            f"the values of `{self.name}` are known only on the chip, so Python cannot use them; compute with `nisa` "
            "or `nl`, choose with nl.where, or show them with nl.device_print"
        )

    __index__ = __int__ = __float__ = __array__ = item = _unknown

    def __bool__(self) -> bool:
        # `if bias:` asks whether a tensor was given, while `if x[0, 0]:` and `if x > 0:` ask for data.
        if self._storage.is_test or (self.size == 1 and self.shape != self._storage.shape):
            self._unknown()
        return True

    def __eq__(self, other: object) -> Any:
        return _binary("equal")(self, other) if isinstance(other, int | float) else self is other

    def __ne__(self, other: object) -> Any:
        return _binary("not_equal")(self, other) if isinstance(other, int | float) else self is not other

    __hash__ = object.__hash__

    def __neg__(self) -> "NkiTensor":
        from .language import negative

        return negative(self)

    def __invert__(self) -> "NkiTensor":
        from .language import invert

        return invert(self)

    __add__, __radd__, __iadd__ = _binary("add"), _binary("add", True), _in_place("add")
    __sub__, __rsub__, __isub__ = _binary("subtract"), _binary("subtract", True), _in_place("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply"), _binary("multiply", True), _in_place("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide"), _binary("divide", True), _in_place("divide")
    __pow__, __mod__, __matmul__ = _binary("power"), _binary("mod"), _binary("matmul")
    __and__, __or__, __xor__ = _binary("bitwise_and"), _binary("bitwise_or"), _binary("bitwise_xor")
    __lshift__, __rshift__ = _binary("left_shift"), _binary("right_shift")
    __lt__, __le__, __gt__, __ge__ = map(_binary, ("less", "less_equal", "greater", "greater_equal"))


class _Overreaching(NkiTensor):
    """A view from `ap` that leaves its storage. Kernels make some and then skip them, so only using one is wrong."""

    __slots__ = ()

    def _record(self) -> Recorded:
        if how := self._overreach():
            fail(f"a pattern reaches {how}; lower its offset, a step or a count")
        return super()._record()


class _Picked(NkiTensor):
    """What `indirect` gives. Its shape counts the picked elements, while its record walks over all that can be."""

    __slots__ = ("_among",)
    _among: NkiTensor

    def _record(self) -> Recorded:
        return (*self._among._record()[:5], self._dynamic)
