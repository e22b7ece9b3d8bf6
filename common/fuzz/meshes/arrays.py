"""Pointers, buffers and the part of `tl` that the programs use, in NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fuzz.meshes.values import BYTES


@dataclass
class Pointers:
    #: A row for each instance of the kernel, or a single row in global memory.
    memory: np.ndarray
    rows: Any
    offsets: Any

    def __add__(self, distance: Any) -> Pointers:
        return Pointers(self.memory, self.rows, self.offsets + distance)

    def select(self, mask: Any, values: Any) -> tuple[tuple[Any, Any], np.ndarray, np.ndarray]:
        """The index into `memory` of the elements under `mask`, the mask, and a copy of `values`."""
        rows, offsets, mask, values = np.broadcast_arrays(self.rows, self.offsets, mask, values)
        assert (offsets[mask] >= 0).all()
        return (rows[mask], offsets[mask]), mask, values.astype(self.memory.dtype)

    def load(self, mask: Any = True, other: Any = 0) -> np.ndarray:
        index, mask, values = self.select(mask, other)
        values[mask] = self.memory[index]
        return values

    def store(self, values: Any, mask: Any = True) -> None:
        index, mask, values = self.select(mask, values)
        self.memory[index] = values[mask]


class Buffer(Pointers):
    """The pointers to all its elements."""

    @staticmethod
    def aliasing(of: Buffer, offset_bytes: int, shape: list[int], dtype: type) -> Buffer:
        memory: np.ndarray = of.memory.view(dtype)
        start = (of.offsets.flat[0] * of.memory.itemsize + offset_bytes) // memory.itemsize
        return Buffer(memory, of.rows, start + np.arange(math.prod(shape)).reshape(shape))

    def slot(self, index: int) -> Buffer:
        return Buffer(self.memory, self.rows, self.offsets[index])

    def subslice(self, start: int, length: int, axis: int) -> Buffer:
        return Buffer(self.memory, self.rows, self.offsets.take(start + np.arange(length), axis))


def local_ptr(buffer: Buffer, indices: Sequence[Any] = ()) -> Pointers:
    return Pointers(buffer.memory, buffer.rows, buffer.offsets[tuple(indices)])


def cumsum(values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    return values.cumsum(axis) - values, values.sum(axis)


def _where(mask: Any, left: Any, right: Any) -> Any:
    if isinstance(left, Pointers):
        rows, offsets = np.where(mask, left.rows, right.rows), np.where(mask, left.offsets, right.offsets)
        return Pointers(left.memory, rows, offsets)
    return np.where(mask, left, right)


def _update(combine: np.ufunc, pointers: Pointers, values: Any, mask: Any = True, **_: str) -> np.ndarray:
    old = pointers.load(mask)
    index, mask, values = pointers.select(mask, values)
    combine.at(pointers.memory, index, values[mask])
    return old


def _exchange(pointers: Pointers, values: Any, mask: Any = True, **_: str) -> np.ndarray:
    old = pointers.load(mask)
    pointers.store(values, mask)
    return old


def _compare_and_swap(pointers: Pointers, guess: Any, values: Any, **_: str) -> np.ndarray:
    old = pointers.load()
    pointers.store(values, old == guess)
    return old


_COMBINATIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
LANGUAGE: dict[str, Any] = {
    **{name: getattr(np, name) for name in (*BYTES, "arange", "sum", "max")},
    **{f"atomic_{kind}": partial(_update, combine) for kind, combine in _COMBINATIONS.items()},
    "atomic_xchg": _exchange,
    "atomic_cas": _compare_and_swap,
    "cast": lambda values, dtype: np.asarray(values).astype(dtype),
    "constexpr": object,
    "debug_barrier": lambda: None,
    "dot": lambda left, right: left.astype(np.float32) @ right.astype(np.float32),
    "load": Pointers.load,
    "store": Pointers.store,
    "where": _where,
}
