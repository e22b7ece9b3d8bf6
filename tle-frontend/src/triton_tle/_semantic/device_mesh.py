"""A device mesh: named axes over the programs of a launch."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from triton_tle._errors import check
from triton_tle._semantic.checks import describe, is_int
from triton_tle._shapes import Shape
from triton_tle._triton.builtins import compile_time, unwrap
from triton_tle._triton.callers import caller
from triton_tle._triton.constexprs import Record, as_slice

#: A mesh has at most this many members.
_MOST_MEMBERS = 1 << 20


class _Facts(NamedTuple):
    """All that tells one mesh from another."""

    shape: Shape
    names: tuple[str, ...]
    #: `None` for all members of the launch mesh, in order.
    ids: tuple[int, ...] | None
    launch_shape: Shape
    launch_names: tuple[str, ...]


def _plain(value: Any) -> Any:
    """Without its constexpr, and with a NumPy integer as an int."""
    value = unwrap(value)
    return int(value) if isinstance(value, np.integer) else value


def check_size(what: str, size: Any) -> int:
    size = _plain(size)
    check(is_int(size), f"{what} must be an int, got {describe(size)}", TypeError)
    check(size > 0, f"{what} must be 1 or more, got {size}")
    return int(size)


def _axes(topology: Any) -> Iterator[tuple[str, int]]:
    check(isinstance(topology, Mapping), f"topology must be a dict of levels, got {topology!r}", TypeError)
    check(topology, "topology must have one level or more")
    for level, given in topology.items():
        check(isinstance(level, str) and level, f"a level's name must be a non-empty string, got {level!r}")
        axes = _plain(given)
        check(
            is_int(axes) or isinstance(axes, tuple),
            f"level {level!r} must be a size or a list of (axis, size), got {given!r}",
            TypeError,
        )
        pairs = [(level, axes)] if is_int(axes) else axes
        check(pairs, f"level {level!r} must have one axis or more")
        for pair in pairs:
            check(
                isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) and pair[0],
                f"each axis of level {level!r} must be a pair of a name and a size, got {pair!r}",
            )
            yield str(pair[0]), check_size(f"the size of axis {pair[0]!r}", pair[1])


def _index(item: Any) -> Any:
    """One index as Python spells it, whether a kernel or the host wrote it."""
    if (cut := as_slice(unwrap(item))) is None:
        index = _plain(item)
        valid = is_int(index) or index is ...
    else:
        bounds = [_plain(bound) for bound in (cut.start, cut.stop, cut.step)]
        index, valid = slice(*bounds), all(bound is None or is_int(bound) for bound in bounds)
    check(valid, f"a mesh takes compile-time ints, slices of them and ..., got {describe(index)}", TypeError)
    return index


def _for_each_axis(key: Any, shape: Shape) -> tuple[int | slice, ...]:
    key = key if isinstance(key, list) else unwrap(key)  # A list is no index, and must not pass for a tuple.
    items = [_index(item) for item in (key if isinstance(key, tuple) else (key,))]
    check(items.count(...) <= 1, "the indices of a mesh may hold ... only once", IndexError)
    given = len(items) - items.count(...)
    check(given <= len(shape), f"the mesh has {len(shape)} axes, got {given} indices", IndexError)
    gap = items.index(...) if ... in items else len(items)
    items[gap : gap + 1] = [slice(None)] * (len(shape) - given)
    for item, size in zip(items, shape, strict=True):
        inside = not is_int(item) or -size <= item < size
        check(inside, f"index {item} is outside a mesh axis of size {size}", IndexError)
    return tuple(items)


class _Replaceable(type):
    """`torch.compile` may need a metaclass of its own, and Python cannot exchange `type` itself for one."""


class device_mesh(Record, metaclass=_Replaceable):
    """`topology` maps the name of each level to its size, or to a list of `(axis, size)`.

    A kernel takes a mesh as a `tl.constexpr`. Indexing gives a sub-mesh, which remembers the *launch mesh*
    that it was cut from.
    """

    # Attributes rather than properties, which Dynamo cannot read from a constant.
    shape: Shape
    ndim: int
    dim_names: tuple[str, ...]
    size: int
    #: Each member's row-major place in the launch mesh.
    physical_ids: tuple[int, ...]
    launch_shape: Shape
    launch_dim_names: tuple[str, ...]
    _facts: _Facts
    _hash: int

    def __init__(self, topology: Mapping[str, int | Sequence[tuple[str, int]]]) -> None:
        names, shape = zip(*_axes(topology), strict=True)
        check(len(set(names)) == len(names), f"the axes of a mesh must have distinct names, got {names}")
        size = math.prod(shape)
        check(size <= _MOST_MEMBERS, f"a mesh has {_MOST_MEMBERS} members at most, got {size}")
        self._define(_Facts(shape, names, None, shape, names))

    def _define(self, facts: _Facts) -> device_mesh:
        size = math.prod(facts.shape)
        self.__dict__.update(
            shape=facts.shape,
            ndim=len(facts.shape),
            dim_names=facts.names,
            size=size,
            physical_ids=facts.ids or tuple(range(size)),
            launch_shape=facts.launch_shape,
            launch_dim_names=facts.launch_names,
            _facts=facts,
            _hash=hash(facts),
        )
        return self

    @compile_time
    def flatten(self) -> device_mesh:
        return self.reshape(self.size)

    @compile_time
    def reshape(self, *shape: int | Sequence[int]) -> device_mesh:
        """The same members. The axes keep their names if there are as many as before."""
        given = unwrap(shape)
        given = given[0] if len(given) == 1 and isinstance(given[0], tuple) else given
        sizes = tuple(check_size("a size of the new shape", size) for size in given)
        check(
            sizes and math.prod(sizes) == self.size,
            f"cannot reshape a mesh of {self.size} members to {list(sizes)}",
        )
        fresh = tuple(f"dim{axis}" for axis in range(len(sizes))) if sizes[1:] else ("flat",)
        names = self.dim_names if len(sizes) == self.ndim else fresh
        return restore(*self._facts._replace(shape=sizes, names=names))

    def __getitem__(self, key: Any) -> device_mesh:
        items = _for_each_axis(key, self.shape)
        chosen = np.reshape(self.physical_ids, self.shape)[items]
        check(chosen.size, f"the indices {items} leave no member of a mesh of shape {list(self.shape)}")
        names = tuple(name for name, item in zip(self.dim_names, items, strict=True) if not is_int(item))
        ids = tuple(chosen.ravel().tolist())
        whole = ids == tuple(range(math.prod(self.launch_shape)))
        return restore(*self._facts._replace(shape=chosen.shape, names=names, ids=None if whole else ids))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a device_mesh cannot be changed")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a device_mesh cannot be changed")

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return type(other) is type(self) and self._facts == other._facts

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        """The hash stays behind, because that of a string differs between processes."""
        return restore, tuple(self._facts)

    def __str__(self) -> str:
        """Triton's caches tell constexprs apart by their text, so it holds every fact."""
        shape, names, ids, launch_shape, launch_names = self._facts
        launch = f"device_mesh({dict(zip(launch_names, launch_shape, strict=True))})"
        if (shape, names, ids) == (launch_shape, launch_names, None):
            return launch
        members = "all" if ids is None else f"members {ids}"
        return f"<{members} of {launch} as {dict(zip(names, shape, strict=True))}>"

    def __repr__(self) -> str:
        """Inductor pastes this into source code, which it runs in other modules and processes."""
        return self.__fx_repr__()[0] if caller().package == "torch" else str(self)

    def __fx_repr__(self) -> tuple[str, dict[str, type]]:
        """For torch: an expression for this mesh, and the names that it needs, which are none."""
        return f"__import__({__name__!r}, fromlist=['restore']).restore{tuple(self._facts)}", {}


@functools.lru_cache(1024)  # Inductor's launcher evaluates a mesh's expression at every launch.
def restore(*facts: Any) -> device_mesh:
    """The mesh with these `_Facts`."""
    return object.__new__(device_mesh)._define(_Facts(*facts))
