"""Records of how a tensor is spread over a mesh. They are checked and kept, and move no data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from triton_tle._errors import check
from triton_tle._semantic.device_mesh import check_size, device_mesh
from triton_tle._shapes import Shape
from triton_tle._triton.builtins import compile_time

Axes = tuple[str, ...]


@dataclass(frozen=True)
class S:
    """A tensor's dimension is split along this axis of the mesh, or along these."""

    axis: str | Sequence[str]


@dataclass(frozen=True)
class P:
    """The programs along this axis of the mesh, or along these, each hold a partial sum."""

    axis: str | Sequence[str]


@dataclass(frozen=True)
class _Broadcast:
    def __repr__(self) -> str:
        return "B"


#: A tensor's dimension is whole in every program.
B = _Broadcast()


@dataclass(frozen=True)
class ShardingSpec:
    """What `sharding` returns. Each axis of the mesh is in one of the other three fields."""

    mesh: device_mesh
    #: For each dimension of the tensor, the axes that split it.
    split: tuple[Axes, ...]
    partial: Axes
    broadcast: Axes

    def axis_state(self, axis: str) -> Literal["S", "P", "B"]:
        if any(axis in axes for axes in self.split):
            return "S"
        return "P" if axis in self.partial else "B"


@dataclass(frozen=True)
class ShardedTensor:
    """What `make_sharded_tensor` returns."""

    handle: Any
    sharding: ShardingSpec
    shape: Shape | None = None


def _listed(what: str, items: Any) -> Sequence[Any]:
    check(isinstance(items, (list, tuple)), f"{what} must be a list, got {items!r}", TypeError)
    return tuple(items)


def _axes(what: str, item: Any) -> Axes:
    if item is None or isinstance(item, _Broadcast):
        return ()
    named = item.axis if isinstance(item, (S, P)) else item
    check(
        isinstance(named, (str, list, tuple)),
        f"each item of {what} must be an axis' name, a list of names, S, P or B, got {item!r}",
        TypeError,
    )
    axes = (named,) if isinstance(named, str) else tuple(named)
    check(
        all(isinstance(axis, str) and axis for axis in axes),
        f"the axes in {what} must be non-empty strings, got {item!r}",
    )
    return axes


def sharding(
    mesh: device_mesh, split: Sequence[Any] | None = None, partial: Sequence[Any] | S | P | None = None
) -> ShardingSpec:
    """`split` has an item for each dimension of a tensor. Axes in neither argument are broadcast."""
    check(isinstance(mesh, device_mesh), f"mesh must be a tle.device_mesh, got {mesh!r}", TypeError)
    dimensions = tuple(_axes("split", item) for item in _listed("split", () if split is None else split))
    items = [partial] if partial is None or isinstance(partial, (str, S, P)) else _listed("partial", partial)
    splitting = [axis for axes in dimensions for axis in axes]
    summing = [axis for item in items for axis in _axes("partial", item)]
    for axis in splitting + summing:
        check(axis in mesh.dim_names, f"unknown mesh axis {axis!r}; the mesh has {list(mesh.dim_names)}")
        check(axis not in splitting or axis not in summing, f"axis {axis!r} cannot be both split and partial")
        check((splitting + summing).count(axis) == 1, f"axis {axis!r} is named twice; axes must be unique")
    return ShardingSpec(
        mesh,
        dimensions,
        partial=tuple(axis for axis in mesh.dim_names if axis in summing),
        broadcast=tuple(axis for axis in mesh.dim_names if axis not in splitting + summing),
    )


def make_sharded_tensor(
    handle: Any, sharding: ShardingSpec, shape: Sequence[int] | None = None
) -> ShardedTensor:
    """Record that `handle`, which may be anything, stands for a tensor that is spread as `sharding` says."""
    check(
        isinstance(sharding, ShardingSpec),
        f"sharding must come from tle.sharding, got {sharding!r}",
        TypeError,
    )
    if shape is None:
        return ShardedTensor(handle, sharding)
    sizes = tuple(check_size("each size of shape", size) for size in _listed("shape", shape))
    check(
        len(sharding.split) in (0, len(sizes)),
        f"the sharding splits a tensor of rank {len(sharding.split)}, but shape is {list(sizes)}",
    )
    return ShardedTensor(handle, sharding, sizes)


@compile_time
def reshard(tensor: ShardedTensor, spec: ShardingSpec) -> NoReturn:
    """Not implemented, as in FlagTree."""
    raise NotImplementedError(
        "tle.reshard is not implemented: a sharding is only a record. "
        "Move the data yourself, with tle.remote and tle.distributed_barrier."
    )


@compile_time
def distributed_dot(a: Any, b: Any, c: Any = None) -> NoReturn:
    """Not implemented, as in FlagTree."""
    raise NotImplementedError(
        "tle.distributed_dot is not implemented. Load a peer's operand through tle.remote, and use tl.dot."
    )
