"""`sort`, `topk`, `select`, `rank` and `histogram`: their checks, and their tensors as matrices of bits."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Protocol

import triton.language as tl

from triton_tle._errors import check
from triton_tle._order import Choice, Order, Pair, Source
from triton_tle._semantic import meshes
from triton_tle._semantic.checks import (
    broadcasts,
    check_flag,
    check_positive,
    check_scalar_index,
    describe,
    dimension,
    is_int,
    shape_of,
)
from triton_tle._semantic.scan import widened
from triton_tle._shapes import Shape, ceil_power
from triton_tle._triton.builtins import DType, Kernel, Tensor, bytes_of

#: The methods pack two places in a row into one 32-bit word.
LONGEST_ROW = 1 << 15
MOST_SELECTED = 1 << 14
MOST_BINS = 1 << 15
_LOCAL_SPACES = (3, 7)


class Methods(Protocol):
    """The compiler's or the interpreter's. All tensors are matrices, and each row is a problem."""

    def keys(self, bits: Tensor, order: Order) -> Tensor:
        """Of any shape: how far each value's key is below the best, as `order.distance`."""

    def places(self, bits: Tensor, order: Order) -> Tensor:
        """Each element's place in a stable sort."""

    def move(self, bits: Tensor, places: Tensor) -> Tensor: ...

    def topk(self, bits: Tensor, mask: Tensor | None, choice: Choice) -> Pair: ...

    def select(self, source: Source, choice: Choice) -> Pair: ...

    def rank(self, keys: Tensor, mask: Tensor, bins: int) -> Pair:
        """Of one row of int32 keys, which are below `bins` where `mask` is set."""

    def histogram(self, keys: Tensor, mask: Tensor, weights: Tensor | None, bins: int) -> Tensor:
        """Of such keys in any shape. Gives a vector."""


class _Rows:
    """Turns tensors of one shape into matrices whose rows ran along `dim`, and back."""

    def __init__(self, kernel: Kernel, what: str, x: object, dim: object) -> None:
        _check_numbers(what, x)
        self._kernel, self.shape = kernel, shape_of(x)
        dim = dimension("dim", dim, len(self.shape))
        self._axes = [*(axis for axis in range(len(self.shape)) if axis != dim), dim]
        self.length = self.shape[dim]
        check(
            self.length <= LONGEST_ROW,
            f"a row of {what} may have at most {LONGEST_ROW} elements, got {self.length}",
        )

    def of(self, x: Tensor) -> Tensor:
        rows = math.prod(self.shape) // self.length
        return _reshaped(self._kernel, self._permuted(x, self._axes), (rows, self.length))

    def back(self, matrix: Tensor) -> Tensor:
        shape = (*(self.shape[axis] for axis in self._axes[:-1]), shape_of(matrix)[1])
        inverse = [self._axes.index(axis) for axis in range(len(shape))]
        return self._permuted(_reshaped(self._kernel, matrix, shape), inverse)

    def _permuted(self, x: Tensor, axes: list[int]) -> Tensor:
        return x if axes == sorted(axes) else self._kernel.tl.permute(x, axes)


def _reshaped(kernel: Kernel, x: Tensor, shape: Shape) -> Tensor:
    return x if shape_of(x) == shape else kernel.tl.reshape(x, list(shape))


def _check_numbers(what: str, x: Any) -> None:
    check(shape_of(x), f"{what} must be a tensor of rank 1 or more, got {describe(x)}")
    check(not x.dtype.is_ptr(), f"{what} must hold integers or floats, got {describe(x)}; use offsets")


def _beside(kernel: Kernel, what: str, x: Any, shape: Shape) -> Tensor:
    """`x`, broadcast to the shape of the keys."""
    check(
        isinstance(x, (tl.tensor, int, float)) and broadcasts(shape_of(x), shape),
        f"{what} must broadcast to the shape {list(shape)}, got {describe(x)}",
    )
    x = kernel.tl.broadcast(kernel.tensor(x), kernel.tl.full(list(shape), 0, tl.int32))[0]
    _check_numbers(what, x)
    return x


def _mask(kernel: Kernel, mask: object, shape: Shape) -> Tensor:
    broadcast = _beside(kernel, "mask", mask, shape)
    check(broadcast.dtype.is_bool(), f"mask must be boolean, got {describe(mask)}; write mask != 0")
    return broadcast


def _to_bits(kernel: Kernel, x: Tensor) -> Tensor:
    return kernel.tl.cast(x, tl.dtype(f"int{8 * bytes_of(x.dtype)}"), bitcast=not x.dtype.is_bool())


def _from_bits(kernel: Kernel, bits: Tensor, dtype: DType) -> Tensor:
    return kernel.tl.cast(bits, dtype, bitcast=not dtype.is_bool())


def sort(
    kernel: Kernel, methods: Methods, keys: Any, values: Any, dim: object, descending: object, bits: Any
) -> Tensor | Pair:
    rows = _Rows(kernel, "keys", keys, dim)
    check_flag("descending", descending)
    if bits is not None:
        check(keys.dtype.is_int(), f"bits is for integer keys, got {describe(keys)}")
        check_positive(f"bits of {keys.dtype} keys", bits, keys.dtype.primitive_bitwidth)
    order = Order(keys.dtype.name, bool(descending), None if bits == keys.dtype.primitive_bitwidth else bits)
    tensors = [keys] if values is None else [keys, _beside(kernel, "values", values, rows.shape)]
    if rows.length > 1:
        matrices = [rows.of(_to_bits(kernel, x)) for x in tensors]
        places = methods.places(matrices[0], order)
        moved = (rows.back(methods.move(matrix, places)) for matrix in matrices)
        tensors = [_from_bits(kernel, new, old.dtype) for new, old in zip(moved, tensors, strict=True)]
    return tensors[0] if values is None else (tensors[0], tensors[1])


def sort_key(kernel: Kernel, methods: Methods, x: Any, descending: object) -> Tensor:
    check(
        isinstance(x, tl.tensor) and not x.dtype.is_ptr(),
        f"x must hold integers or floats, got {describe(x)}",
    )
    check_flag("descending", descending)
    order = Order(x.dtype.name, bool(descending))
    return kernel.tl.cast(methods.keys(_to_bits(kernel, x), order), tl.dtype(f"uint{order.width}"))


def _clamped(kernel: Kernel, number: Tensor, least: int, most: int | None, dtype: DType) -> Tensor:
    """An integer scalar of any type, as `dtype`. Without `most`, that type holds it."""
    wide = kernel.tl.cast(number, number.dtype if number.dtype.is_uint64() else tl.int64)
    wide = kernel.tl.where(kernel.below(wide, least), least, wide)
    if most is not None:
        wide = kernel.tl.where(kernel.below(wide, most), wide, most)
    return kernel.tl.cast(wide, dtype)


def _choice(
    kernel: Kernel, dtype: DType, k: Any, max_k: Any, largest: object, sorted: object, most: int
) -> Choice:
    check_flag("largest", largest)
    check_flag("sorted", sorted)
    if max_k is None:
        check(not isinstance(k, tl.tensor), f"k is {describe(k)}; make it a tl.constexpr, or give max_k too")
        check_positive("k", k, most)
    else:
        check_positive("max_k", max_k, most)
        check_scalar_index("k", k)
        check(not is_int(k) or 0 < k <= max_k, f"k must be from 1 to max_k, which is {max_k}, got {k}")
    count = _clamped(kernel, kernel.tensor(k), 1, max_k or k, tl.int32)
    return Choice(Order(dtype.name, bool(largest)), count, ceil_power(max_k or k), bool(sorted))


def _unless_none_wanted(kernel: Kernel, found: Pair, k: Any, order: Order) -> Pair:
    """The methods give one result at least, but a run-time `k` may be 0 or less."""
    if not isinstance(k, tl.tensor):
        return found
    wanted, worst = kernel.below(0, k), kernel.tl.full([], order.worst_bits, order.bits)
    return kernel.tl.where(wanted, found[0], worst), kernel.tl.where(wanted, found[1], -1)


def topk(
    kernel: Kernel,
    methods: Methods,
    x: Any,
    k: object,
    dim: object,
    largest: object,
    mask: object,
    sorted: object,
    max_k: object,
) -> Pair:
    rows = _Rows(kernel, "x", x, dim)
    choice = _choice(kernel, x.dtype, k, max_k, largest, sorted, LONGEST_ROW)
    mask = None if mask is None else rows.of(_mask(kernel, mask, rows.shape))
    found = methods.topk(rows.of(_to_bits(kernel, x)), mask, choice)
    bits, indices = map(rows.back, _unless_none_wanted(kernel, found, k, choice.order))
    return _from_bits(kernel, bits, x.dtype), indices


def select(
    kernel: Kernel,
    methods: Methods,
    pointer: Any,
    length: Any,
    k: object,
    largest: object,
    sorted: object,
    max_k: object,
    stride: Any,
    expected_length: Any,
    skip_nan: object,
    mesh: object,
) -> Pair:
    check(
        isinstance(pointer, tl.tensor) and pointer.dtype.is_ptr() and not shape_of(pointer),
        f"select needs one pointer, to the row's first element, got {describe(pointer)}",
    )
    dtype = pointer.dtype.element_ty
    check(
        pointer.dtype.address_space not in _LOCAL_SPACES,
        "select reads global memory, but got a pointer into a buffer; load the buffer and use tle.topk",
    )
    check(dtype.is_int() or dtype.is_floating(), f"select needs integers or floats, got {describe(pointer)}")
    check_scalar_index("length", length)
    check_scalar_index("stride", stride)
    if expected_length is not None:
        check_positive("expected_length", expected_length, 1 << 62)
    choice = _choice(kernel, dtype, k, max_k, largest, sorted, MOST_SELECTED)
    check_flag("skip_nan", skip_nan)
    if skip_nan and choice.order.has_nan:
        choice = choice._replace(order=replace(choice.order, skips_nan=True))
    count = kernel.tensor(length)
    source = Source(
        kernel.tl.cast(pointer, tl.pointer_type(choice.order.bits)),
        _clamped(kernel, count, 0, None, tl.int32 if _fits_int32(count.dtype) else tl.int64),
        None if is_int(stride) and stride == 1 else kernel.tl.cast(kernel.tensor(stride), tl.int64),
        max(length, 1) if is_int(length) else expected_length,
        1 if mesh is None else meshes.whole_cluster(kernel, "select with a mesh", mesh),
    )
    if source.programs > 1 and kernel.interpreted:
        meshes.barrier(kernel, None)  # So that it finds a program that never calls.
    found = _unless_none_wanted(kernel, methods.select(source, choice), k, choice.order)
    bits, indices = (_reshaped(kernel, each, (choice.room,)) for each in found)
    return _from_bits(kernel, bits, dtype), indices


def _fits_int32(dtype: DType) -> bool:
    return bool(dtype.primitive_bitwidth < 32 or dtype.is_int32())


def _binned(kernel: Kernel, keys: Any, bins: Any, mask: object) -> Pair:
    """The keys as int32, and which of them count."""
    _check_numbers("keys", keys)
    check(keys.dtype.is_int(), f"keys must hold integers, got {describe(keys)}; cast them to bins first")
    check_positive("num_bins", bins, MOST_BINS)
    # Negative keys become large ones.
    signed, unsigned = (tl.int64, tl.uint64) if bytes_of(keys.dtype) == 8 else (tl.int32, tl.uint32)
    inside = kernel.below(
        kernel.tl.cast(kernel.tl.cast(keys, signed), unsigned), kernel.tl.full([], bins, unsigned)
    )
    if mask is not None:
        inside = kernel.both(inside, _mask(kernel, mask, shape_of(keys)))
    return kernel.tl.cast(keys, tl.int32), inside


def rank(kernel: Kernel, methods: Methods, keys: Any, bins: Any, mask: object) -> Pair:
    numbers, inside = _binned(kernel, keys, bins, mask)
    check(len(shape_of(keys)) == 1, f"keys must be a vector, got {describe(keys)}; use tl.ravel")
    rows = _Rows(kernel, "keys", keys, 0)
    places, counts = methods.rank(rows.of(numbers), rows.of(inside), bins)
    return rows.back(places), _reshaped(kernel, counts, (ceil_power(bins),))


def histogram(kernel: Kernel, methods: Methods, keys: Any, bins: Any, mask: object, weights: Any) -> Tensor:
    numbers, inside = _binned(kernel, keys, bins, mask)
    if weights is not None:
        weights = _beside(kernel, "weights", weights, shape_of(keys))
        if weights.dtype.is_fp16() or weights.dtype.is_bool():
            weights = kernel.tl.cast(weights, tl.int32 if weights.dtype.is_bool() else tl.float32)
        weights = kernel.tl.cast(weights, widened(weights.dtype))
    return methods.histogram(numbers, inside, weights, bins)
