"""A device mesh: named axes over the programs of a launch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from triton_tle._errors import check
from triton_tle._semantic.checks import is_int
from triton_tle._shapes import Shape

#: A mesh has at most this many members.
_MOST_MEMBERS = 1 << 20


class _Facts(NamedTuple):
    shape: Shape
    names: tuple[str, ...]
    ids: Sequence[int]
    launch_shape: Shape
    launch_names: tuple[str, ...]


def check_size(what: str, size: Any) -> int:
    check(is_int(size), f"{what} must be an int, got {size!r}", TypeError)
    check(size > 0, f"{what} must be 1 or more, got {size}")
    return int(size)


def _axes(topology: Any) -> Iterator[tuple[str, int]]:
    check(isinstance(topology, Mapping), f"topology must be a dict of levels, got {topology!r}", TypeError)
    check(topology, "topology must have one level or more")
    for level, axes in topology.items():
        check(isinstance(level, str) and level, f"a level's name must be a non-empty string, got {level!r}")
        check(
            is_int(axes) or isinstance(axes, (list, tuple)),
            f"level {level!r} must be a size or a list of (axis, size), got {axes!r}",
            TypeError,
        )
        pairs = [(level, axes)] if is_int(axes) else axes
        check(pairs, f"level {level!r} must have one axis or more")
        for pair in pairs:
            check(
                isinstance(pair, (list, tuple)) and len(pair) == 2 and isinstance(pair[0], str) and pair[0],
                f"each axis of level {level!r} must be a pair of a name and a size, got {pair!r}",
            )
            yield pair[0], check_size(f"the size of axis {pair[0]!r}", pair[1])


class device_mesh:
    """`topology` maps the name of each level to its size, or to a list of `(axis, size)`.

    A kernel takes a mesh as a `tl.constexpr`. Indexing gives a sub-mesh, which remembers the *launch mesh*
    that it was cut from.
    """

    __slots__ = ("_facts", "_hash", "_text")
    _facts: _Facts
    _hash: int
    _text: str

    def __init__(self, topology: Mapping[str, int | Sequence[tuple[str, int]]]) -> None:
        axes = list(_axes(topology))
        names, shape = zip(*axes, strict=True)
        check(len(set(names)) == len(names), f"the axes of a mesh must have distinct names, got {names}")
        size = math.prod(shape)
        check(size <= _MOST_MEMBERS, f"a mesh has {_MOST_MEMBERS} members at most, got {size}")
        self._define(_Facts(shape, names, range(size), shape, names), f"device_mesh({dict(axes)})")

    def _define(self, facts: _Facts, text: str) -> device_mesh:
        for name, value in (("_facts", facts), ("_hash", hash(facts)), ("_text", text)):
            object.__setattr__(self, name, value)
        return self

    def _derived(self, step: str, shape: Shape, names: Sequence[str], ids: Sequence[int]) -> device_mesh:
        whole = range(len(ids))
        ids = whole if tuple(ids) == tuple(whole) else tuple(ids)
        facts = self._facts._replace(shape=shape, names=tuple(names), ids=ids)
        return object.__new__(device_mesh)._define(facts, self._text + step)

    @property
    def shape(self) -> Shape:
        return self._facts.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dim_names(self) -> tuple[str, ...]:
        return self._facts.names

    @property
    def size(self) -> int:
        return len(self._facts.ids)

    @property
    def physical_ids(self) -> tuple[int, ...]:
        """Each member's row-major place in the launch mesh."""
        return tuple(self._facts.ids)

    @property
    def launch_shape(self) -> Shape:
        return self._facts.launch_shape

    @property
    def launch_dim_names(self) -> tuple[str, ...]:
        return self._facts.launch_names

    def flatten(self) -> device_mesh:
        return self.reshape(self.size)

    def reshape(self, *shape: int | Sequence[int]) -> device_mesh:
        """The same members. The axes keep their names if there are as many as before."""
        given = shape[0] if len(shape) == 1 and isinstance(shape[0], (list, tuple)) else shape
        sizes = tuple(check_size("a size of the new shape", size) for size in given)
        check(
            sizes and math.prod(sizes) == self.size,
            f"cannot reshape a mesh of {self.size} members to {list(sizes)}",
        )
        fresh = [f"dim{axis}" for axis in range(len(sizes))] if sizes[1:] else ["flat"]
        names = self.dim_names if len(sizes) == self.ndim else fresh
        return self._derived(f".reshape({list(sizes)})", sizes, names, self._facts.ids)

    def __getitem__(self, key: Any) -> device_mesh:
        items = key if isinstance(key, tuple) else (key,)
        for item in items:
            check(
                is_int(item) or isinstance(item, slice) or item is ...,
                f"a mesh takes ints, slices and ... as indices, got {item!r}",
                TypeError,
            )
        ids = np.asarray(self._facts.ids).reshape(self.shape)[items]
        check(ids.size, f"the indices {items} leave no member of a mesh of shape {list(self.shape)}")
        before = items.index(...) if ... in items else len(items)
        skipped = self.ndim - len(items) + 1
        dropped = {at if at < before else at + skipped - 1 for at, item in enumerate(items) if is_int(item)}
        names = [name for axis, name in enumerate(self.dim_names) if axis not in dropped]
        return self._derived(f"[{items}]", ids.shape, names, ids.ravel().tolist())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a device_mesh cannot be changed")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device_mesh) and self._facts == other._facts

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        """Triton's cache tells constexprs apart by this."""
        return self._text
