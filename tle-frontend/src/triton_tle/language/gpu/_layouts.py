"""Where a buffer lives, and how it asks to be arranged there. No layout changes a kernel's results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from triton_tle._errors import check
from triton_tle._triton.builtins import DType, compile_time, unwrap
from triton_tle._triton.values import Constant

Layout = TypeVar("Layout", bound="shared_layout")


@dataclass(frozen=True, repr=False)
class scope(Constant):
    """A kind of memory: `smem` or `tmem`."""

    name: str

    def __repr__(self) -> str:
        return self.name


smem = scope("smem")
tmem = scope("tmem")


class layout(Constant):
    """The base of all layouts."""


class shared_layout(layout):
    """The base of the layouts of shared memory."""


def _last_first(rank: int) -> tuple[int, ...]:
    return tuple(reversed(range(rank)))


def _permuted(of: Layout, dims: Sequence[int], *fields: str) -> Layout:
    dims, rank = unwrap(dims), len(getattr(of, fields[0]))
    check(
        sorted(dims) == list(range(rank)), f"dims must be a permutation of 0 to {rank - 1}, got {list(dims)}"
    )
    return replace(of, **{name: [getattr(of, name)[dim] for dim in dims] for name in fields})


@dataclass(frozen=True)
class swizzled_shared_layout(shared_layout):
    vectorSize: int
    perPhase: int
    maxPhase: int
    order: Sequence[int]
    numCTAs: Sequence[int]
    numCTAsPerCGA: Sequence[int]
    numCTASplit: Sequence[int]
    numCTAOrder: Sequence[int]

    @classmethod
    @compile_time
    def make_default(cls, rank: int) -> swizzled_shared_layout:
        """Row-major, with no swizzle."""
        order = _last_first(unwrap(rank))
        ones = (1,) * len(order)
        return cls(1, 1, 1, order, ones, ones, ones, order)

    def make_permute(self, dims: Sequence[int]) -> swizzled_shared_layout:
        """The layout of a buffer whose dimensions are taken in the order `dims`."""
        return _permuted(self, dims, "order")


@dataclass(frozen=True)
class nv_mma_shared_layout(shared_layout):
    shape: Sequence[int]
    order: Sequence[int]
    elemType: DType
    numCTAsPerCGA: Sequence[int]
    numCTASplit: Sequence[int]
    numCTAOrder: Sequence[int]
    fp4Padded: bool
    swizzled: bool

    @classmethod
    @compile_time
    def make_default(cls, shape: Sequence[int], elemType: DType) -> nv_mma_shared_layout:
        """Swizzled for tensor cores."""
        order = _last_first(len(unwrap(shape)))
        ones = (1,) * len(order)
        return cls(shape, order, elemType, ones, ones, order, False, True)

    def make_permute(self, dims: Sequence[int]) -> nv_mma_shared_layout:
        """The layout of a buffer whose dimensions are taken in the order `dims`."""
        return _permuted(self, dims, "shape", "order", "numCTAsPerCGA", "numCTASplit", "numCTAOrder")


@dataclass(frozen=True)
class tensor_memory_layout(layout):
    blockM: int
    blockN: int
    colStride: int
    CTASplitM: int
    CTASplitN: int
    twoCTAs: bool = False

    @classmethod
    @compile_time
    def make_default(cls, shape: Sequence[int]) -> tensor_memory_layout:
        """One block for a whole matrix."""
        sizes = unwrap(shape)
        check(len(sizes) >= 2, f"shape must have a matrix's two sizes, got {list(sizes)}")
        return cls(sizes[0], sizes[1], 2, 1, 1)
