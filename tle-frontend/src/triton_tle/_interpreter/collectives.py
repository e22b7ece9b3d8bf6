"""`sort`, `topk`, `select`, `rank` and `histogram`, by NumPy's stable sort."""

from __future__ import annotations

import numpy as np
import triton.language as tl

from triton_tle._order import Choice, Order, Pair, Source
from triton_tle._shapes import ceil_power
from triton_tle._triton.builtins import DType, Kernel, Tensor
from triton_tle._triton.interpreter import Array, array, numpy_type, tensor

#: How many elements `select` loads at a time.
_BLOCK = 1 << 16


def _is_nan(bits: Array, order: Order) -> Array:
    return np.asarray(bits == order.sign if order.sign_is_nan else bits & ~order.sign > order.greatest)


def _sequence(bits: Array, order: Order) -> Array:
    """Integers that rise in the order in which the values come."""
    rising = bits.view(f"u{bits.itemsize}") if order.unsigned else bits
    if order.low_bits is not None:
        rising = bits & ((1 << order.low_bits) - 1)
    elif order.greatest:
        magnitude = (bits & ~order.sign).astype(np.int64)
        rising = np.where(_is_nan(bits, order), order.greatest + 1, np.where(bits < 0, -magnitude, magnitude))
    return ~rising if order.largest else rising


def _best(bits: Array, mask: Array, choice: Choice, index: DType) -> Pair:
    values = np.full((len(bits), choice.room), choice.order.worst_bits, bits.dtype)
    indices, k = np.full(values.shape, -1, numpy_type(index)), array(choice.k).item()
    for row, present in enumerate(map(np.flatnonzero, mask)):
        best = present[np.argsort(_sequence(bits[row, present], choice.order), kind="stable")[:k]]
        best = best if choice.sorted else np.sort(best)
        values[row, : len(best)], indices[row, : len(best)] = bits[row, best], best
    return tensor(values, choice.order.bits), tensor(indices, index)


class Reference:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def keys(self, bits: Tensor, order: Order) -> Tensor:
        keys = _sequence(array(bits), order).astype(np.uint64)
        if order.unsigned:  # A flag has one bit.
            keys &= order.best_key - order.worst_key
        else:
            keys += np.uint64((order.best_key + 1) % (1 << 64))
        shape = [int(size) for size in bits.shape]
        return tensor(keys.astype(numpy_type(order.distance)).reshape(shape), order.distance)

    def places(self, bits: Tensor, order: Order) -> Tensor:
        sources = np.argsort(_sequence(array(bits), order), kind="stable")
        return tensor(np.argsort(sources).astype(np.int32), tl.int32)

    def move(self, bits: Tensor, places: Tensor) -> Tensor:
        return tensor(np.take_along_axis(array(bits), np.argsort(array(places)), 1), bits.dtype)

    def topk(self, bits: Tensor, mask: Tensor | None, choice: Choice) -> Pair:
        data = array(bits)
        return _best(data, np.ones(data.shape, bool) if mask is None else array(mask), choice, tl.int32)

    def select(self, source: Source, choice: Choice) -> Pair:
        kernel, length = self._kernel, array(source.length).item()
        if source.programs > 1:
            length *= array(kernel.tl.program_id(0)).item() % source.programs == 0
        stride = 1 if source.stride is None else array(source.stride).item()
        block, blocks = min(ceil_power(length), _BLOCK), []
        for first in range(0, max(length, 1), block):
            indices = np.arange(first, first + block, dtype=np.int64)
            pointers = kernel.add(source.pointer, tensor(indices * stride, tl.int64))
            blocks.append(array(kernel.tl.load(pointers, tensor(indices < length, tl.int1))))
        row = np.concatenate(blocks)[None, :length]
        present = ~_is_nan(row, choice.order) if choice.order.skips_nan else np.ones(row.shape, bool)
        return _best(row, present, choice, source.length.dtype)

    def rank(self, keys: Tensor, mask: Tensor, bins: int) -> Pair:
        present, places = np.flatnonzero(array(mask)), np.full(array(keys).shape, -1, np.int32)
        places[0, present[np.argsort(array(keys)[0, present], kind="stable")]] = np.arange(len(present))
        return tensor(places, tl.int32), self.histogram(keys, mask, None, bins)

    def histogram(self, keys: Tensor, mask: Tensor, weights: Tensor | None, bins: int) -> Tensor:
        dtype, counted = tl.int32 if weights is None else weights.dtype, array(mask).astype(bool)
        # A GPU adds floats in any order, so the closest reference is the exact sum, rounded once.
        sums = np.zeros(ceil_power(bins), np.float64 if dtype.is_floating() else numpy_type(dtype))
        with np.errstate(over="ignore", invalid="ignore"):
            np.add.at(sums, array(keys)[counted], 1 if weights is None else array(weights)[counted])
            return tensor(sums.astype(numpy_type(dtype)), dtype)
