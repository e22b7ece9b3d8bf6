"""FlagTree's descriptions of which thread holds which element of a tensor, for `set_layout`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from triton_tle._errors import check
from triton_tle._semantic.checks import is_int
from triton_tle.language.gpu._layouts import layout

#: The version of NVIDIA's matrix instructions whose shape is M, N and K, whatever the tensor's rank.
_WARP_GROUP_MMA = 3


class distributed_encoding(layout):
    """The base of the layouts of register tensors."""

    @property
    def rank(self) -> int:
        raise NotImplementedError

    def _check_bases(self, bases: Sequence[Sequence[int]] | None) -> None:
        object.__setattr__(self, "cga_layout", bases or self._stored(()))
        check(
            all(len(basis) == self.rank for basis in bases or ()),
            f"each basis of cga_layout needs the layout's rank, {self.rank}, got {bases}",
        )


@dataclass(frozen=True)
class BlockEncoding(distributed_encoding):
    size_per_thread: Sequence[int]
    threads_per_warp: Sequence[int]
    warps_per_cta: Sequence[int]
    order: Sequence[int]
    cga_layout: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        ranks = list(map(len, (self.size_per_thread, self.threads_per_warp, self.warps_per_cta, self.order)))
        check(len(set(ranks)) == 1, f"the first four fields must have the same rank, got {ranks}")
        check(
            sorted(self.order) == list(range(self.rank)),
            f"order must be a permutation of 0 to {self.rank - 1}, got {list(self.order)}",
        )
        self._check_bases(self.cga_layout)

    @property
    def rank(self) -> int:
        return len(self.order)


@dataclass(frozen=True)
class MmaEncoding(distributed_encoding):
    version: Sequence[int]
    warps_per_cta: Sequence[int]
    instr_shape: Sequence[int]
    cga_layout: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check(len(self.version) == 2, f"version must be a major and a minor number, got {list(self.version)}")
        got = f"got {list(self.instr_shape)}"
        if self.version[0] == _WARP_GROUP_MMA:
            check(len(self.instr_shape) == 3, f"instr_shape needs three M/N/K dimensions in version 3, {got}")
        else:
            check(len(self.instr_shape) == self.rank, f"instr_shape's rank must match warps_per_cta, {got}")
        self._check_bases(self.cga_layout)

    @property
    def rank(self) -> int:
        return len(self.warps_per_cta)


def _check_parent(parent: object) -> None:
    check(isinstance(parent, distributed_encoding), f"parent must be a distributed_encoding, got {parent!r}")


@dataclass(frozen=True)
class DotOperandEncoding(distributed_encoding):
    operand_index: int
    parent: distributed_encoding
    k_width: int

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_parent(self.parent)
        check(self.operand_index in (0, 1), f"operand_index must be 0 or 1, got {self.operand_index!r}")
        check(is_int(self.k_width) and self.k_width > 0, f"k_width must be positive, got {self.k_width!r}")

    @property
    def rank(self) -> int:
        return self.parent.rank


@dataclass(frozen=True)
class SlicedEncoding(distributed_encoding):
    dim: int
    parent: distributed_encoding

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_parent(self.parent)
        check(
            is_int(self.dim) and 0 <= self.dim <= self.rank,
            f"dim {self.dim!r} is out of range for a parent of rank {self.parent.rank}",
        )

    @property
    def rank(self) -> int:
        return self.parent.rank - 1
