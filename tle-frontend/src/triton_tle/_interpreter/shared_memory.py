"""Shared memory: host memory, with a check of every access.

An index outside its dimension is a fault only if it is accessed, which may be much later and under a mask.
So it leaves a *mark* in the pointer's top bits, which no host address uses, and the access looks for marks.
A pointer into a pipe's slot is marked too, with the number of a *loan* that ends at its commit or release.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from triton_tle._errors import arithmetic_warning
from triton_tle._interpreter import programs
from triton_tle._interpreter.storage import ADDRESS_BITS, Storage
from triton_tle._shapes import Shape
from triton_tle._triton import interpreter
from triton_tle._triton.builtins import DType, Tensor, bytes_of
from triton_tle._triton.interpreter import Array, array, tensor
from triton_tle._triton.pointers import LocalPointer, RemotePointer

_MARK_SHIFT = np.uint64(ADDRESS_BITS)
_ADDRESS = np.uint64((1 << ADDRESS_BITS) - 1)
#: Set in the mark of an index, which arithmetic may bring back inside, as in `local_ptr(row, (n,)) - 1`.
_OF_INDEX = 1 << 15
#: Set in the mark of a loan. The bits below count loans, and wrap around.
_OF_LOAN = 1 << 14


class _Stray(NamedTuple):
    """The latest pointers that were given one mark, with the index of each."""

    number: int
    addresses: Array
    indices: Array


def _unmarked(pointers: Array) -> Array:
    addresses: Array = pointers & _ADDRESS
    return addresses


def _with_mark(pointers: Array, mark: int, where: Array | bool = True) -> Array:
    """A stray pointer keeps its first mark."""
    marks = pointers >> _MARK_SHIFT
    free = (marks == 0) | (marks & np.uint64(_OF_LOAN) != 0)
    return np.where(where & free, _unmarked(pointers) | np.uint64(mark) << _MARK_SHIFT, pointers)


@dataclass
class _State:
    """Of one cluster."""

    storage: Storage = field(default_factory=Storage)
    #: The buffers that arithmetic is warned of, by their first address and their last.
    rounded: dict[tuple[int, int], str] = field(default_factory=dict)
    #: By the rule that they break.
    strays: dict[str, _Stray] = field(default_factory=dict)
    loans: int = 0
    #: What an access under a loan is told, once that has ended.
    ended: dict[int, str] = field(default_factory=dict)


def _state() -> _State:
    return programs.state(_State)


class SharedMemory:
    def __init__(self) -> None:
        interpreter.watch_local_accesses(self._check, _unmarked)
        interpreter.watch_arithmetic(self._added, _unmarked, self._warn)

    def alloc(self, dtype: DType, size: int, alignment: int) -> Tensor:
        address = _state().storage.alloc(size, alignment, bytes_of(dtype))
        return tensor(np.array(address, np.uint64), LocalPointer(dtype))

    def remote(self, pointers: Tensor, rank: int) -> Tensor:
        """They keep their marks."""
        moved = _state().storage.of_peer(array(pointers), rank)
        return tensor(
            moved if pointers.type.is_block() else moved.reshape(()), RemotePointer(pointers.dtype.element_ty)
        )

    def indexed(self, pointers: Tensor, indices: Sequence[Tensor], shape: Shape) -> Tensor:
        for dim, (index, size) in enumerate(zip(indices, shape, strict=True)):
            rule = f"an index of dimension {dim} of shape {list(shape)} must be from 0 to {size - 1}"
            pointers = self._marked(pointers, index, size - 1, rule, _OF_INDEX)
        return pointers

    def viewed(self, pointer: Tensor, start: Tensor, last: int) -> Tensor:
        return self._marked(
            pointer, start, last, f"the start of this slot or subslice must be from 0 to {last}", 0
        )

    def rounded(self, pointers: Tensor, rounding: str) -> Tensor:
        state = _state()
        addresses = state.storage.of_rank_0(_unmarked(array(pointers)))
        for buffer in state.storage.buffers:
            first, last = buffer.ctypes.data, buffer.ctypes.data + buffer.size - 1
            if ((addresses >= first) & (addresses <= last)).any():
                state.rounded[first, last] = rounding
        return pointers

    def new_loan(self) -> int:
        state = _state()
        state.loans += 1
        loan = _OF_LOAN | state.loans % _OF_LOAN
        state.ended.pop(loan, None)
        return loan

    def lent(self, pointer: Tensor, loan: int) -> Tensor:
        """`pointer`, which may be accessed until `loan` ends, as may those that are made from it."""
        return interpreter.like(pointer, _with_mark(array(pointer), loan))

    def end_loan(self, loan: int, fault: str) -> None:
        _state().ended[loan] = fault

    def _marked(self, pointers: Tensor, index: Tensor, last: int, rule: str, kind: int) -> Tensor:
        indices, addresses = array(index), array(pointers)
        outside = (indices < 0) | (indices > last)
        if not outside.any():
            return pointers
        state = _state()
        number = state.strays[rule].number if rule in state.strays else kind | len(state.strays) + 1
        marked = _with_mark(addresses, number, outside)
        state.strays[rule] = _Stray(
            number, state.storage.of_rank_0(marked), np.broadcast_to(indices, marked.shape)
        )
        return interpreter.like(pointers, marked)

    def _added(self, sums: Array, offsets: Array) -> Array:
        moved = (offsets != 0) & (sums >> _MARK_SHIFT >= _OF_INDEX)
        if _state().strays and moved.any():
            sums = np.where(moved, sums & _ADDRESS, sums)
        if offsets.any():
            self._warn(sums)
        return sums

    def _warn(self, pointers: Array) -> None:
        state = _state()
        for (first, last), rounding in state.rounded.items():
            addresses = state.storage.of_rank_0(_unmarked(pointers))
            if ((addresses >= first) & (addresses <= last)).any():
                interpreter.warn(arithmetic_warning(rounding))

    def _check(self, addresses: Array, width: int) -> None:
        state = _state()
        addresses = state.storage.of_rank_0(addresses)
        for rule, stray in state.strays.items():
            if (found := addresses[addresses >> _MARK_SHIFT == stray.number]).size:
                got = "".join(f", got {index}" for index in stray.indices[stray.addresses == found[0]][:1])
                raise ValueError(f"out of bounds: {rule}{got}; correct the index or mask the access")
        if state.loans:
            for mark in np.unique(addresses >> _MARK_SHIFT).tolist():
                if mark in state.ended:
                    raise ValueError(state.ended[mark])
            addresses = np.where(
                addresses >> _MARK_SHIFT & np.uint64(_OF_LOAN), _unmarked(addresses), addresses
            )
        if (addresses % width).any():
            raise ValueError(
                f"misaligned access: a local pointer to {width}-byte elements is not a multiple of {width}"
            )
        for buffer in reversed(state.storage.buffers):
            start = buffer.ctypes.data
            addresses = addresses[(addresses < start) | (addresses > start + buffer.size - width)]
            if not addresses.size:
                return
        if addresses.size:
            first = int(addresses.flat[0])
            offsets = [(first - buffer.ctypes.data, buffer.size) for buffer in state.storage.buffers]
            offset, size = min(offsets, key=lambda pair: abs(pair[0]), default=(first, 0))
            raise ValueError(
                f"out of bounds: a local pointer reaches byte {offset} of the nearest buffer, "
                f"which has {size} bytes; correct the index or mask the access"
            )


REFERENCE = SharedMemory()
