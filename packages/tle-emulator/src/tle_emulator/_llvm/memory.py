"""Loads, stores and atomics, all of which go through the runtime's checks."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from .._errors import UnsupportedError
from . import types
from .builder import Builder, Use
from .ordering import Ordering
from .syntax import Value


class Space(IntEnum):
    """What an instruction says of its address. As in `memory.h`."""

    #: The runtime tells by the number.
    GENERIC = 0
    SHARED = 1
    #: The shared memory of any program of the cluster.
    CLUSTER = 2


class Address(NamedTuple):
    number: Value  # an i64
    space: Space = Space.GENERIC

    @classmethod
    def of(cls, b: Builder, pointer: Value) -> "Address":
        return cls(b.cast(pointer, "i64"), Space.SHARED if types.is_shared(pointer.type) else Space.GENERIC)


def _size(kinds: Sequence[str]) -> int:
    if any(types.is_shared(types.shape(kind)[1]) for kind in kinds):
        raise UnsupportedError("the emulator does not model a shared pointer that is kept in memory")
    return sum(map(types.size, kinds))


def load(
    b: Builder, site: Value, at: Address, kinds: Sequence[str], align: int, use: Use = Use.READ
) -> list[Value]:
    if use == Use.ATOMIC_READ:
        b.ordering |= Ordering.ATOMIC
    return b.unspill(b.runtime("ptr", "load", site, *at, _size(kinds), align, use), kinds)


def store(
    b: Builder, site: Value, at: Address, values: Sequence[Value], align: int, use: Use = Use.WRITE
) -> None:
    b.runtime(
        "void", "store", site, *at, _size([value.type for value in values]), align, use, b.spill(values)
    )


def atomic(
    b: Builder,
    site: Value,
    at: Address,
    kinds: Sequence[str],
    change: Callable[[int, Value], Value],
    operation: str = "",
) -> list[Value]:
    """Replace each element by `change(index, old)`, and return the old ones. No thread runs in between.

    With the name of its `operation`, the sanitiser can check that TLE has ordered it with other atomics.
    """
    b.atomic = operation
    size = _size(kinds)
    old = load(b, site, at, kinds, size, Use.ATOMIC_READ)
    b.runtime("void", "update", site, *at, size, b.spill([change(i, value) for i, value in enumerate(old)]))
    return old


_INSTRUCTIONS = {"add", "sub", "and", "or", "xor", "fadd", "fsub"}
_INTRINSICS = {
    "max": "smax",
    "min": "smin",
    "umax": "umax",
    "umin": "umin",
    "fmax": "maxnum",
    "fmin": "minnum",
}


def combine(b: Builder, operation: str, old: Value, operand: Value) -> Value:
    """The new value of an `atomicrmw`."""
    if operation == "xchg":
        return operand
    if operation in _INSTRUCTIONS:
        return b.op(operation, old, operand)
    if operation in _INTRINSICS:
        return b.intrinsic(_INTRINSICS[operation], old, operand)
    if operation == "uinc_wrap":
        return b.select(b.compare("ult", old, operand), b.op("add", old, 1), 0)
    if operation == "udec_wrap":
        lower = b.op("sub", old, 1)
        return b.select(b.compare("ult", lower, operand), lower, operand)
    raise UnsupportedError(f"unknown instruction: atomic {operation}")
