"""What a vendor wheel implements.

A wheel names a `Backend` subclass in the `tle.backends` entry-point group. The frontend decides which
thread touches which address, and where barriers go; the vendor says how one thread does each thing.

Types are written as in MLIR: `"i1"`, `"i32"`, `"f16"`. Memory is moved as integers, and a
shared-memory address is an `i32`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

__all__ = ["Atomic", "Backend", "Emitter", "Limits", "Lowering", "Target", "Value"]

#: A scalar that one thread holds. Only an `Emitter` can look inside it.
Value: TypeAlias = Any


class Target(Protocol):
    """Triton's description of the GPU that a kernel is compiled for."""

    @property
    def backend(self) -> str: ...

    @property
    def arch(self) -> int | str: ...

    @property
    def warp_size(self) -> int: ...


@dataclass(frozen=True)
class Limits:
    """What one program may use on a target."""

    shared_bytes: int
    threads: int
    #: The widest single access to shared memory.
    vector_bytes: int


@dataclass(frozen=True)
class Atomic:
    """One read-modify-write of shared memory."""

    kind: Literal["add", "fadd", "and", "or", "xor", "max", "min", "umax", "umin", "xchg", "cas"]
    #: What the memory holds. Operands and result are integers of the same width, even for `fadd`.
    element: str
    ordering: Literal["relaxed", "acquire", "release", "acq_rel"]
    returns: bool


class Emitter(Protocol):
    """Appends per-thread operations at the place being lowered."""

    def type_of(self, value: Value) -> str: ...

    def constant(self, number: int, type: str = "i32") -> Value: ...

    def cast(self, value: Value, type: str) -> Value:
        """Keep the bits: reinterpret, zero-extend or truncate."""

    def regroup(self, values: Sequence[Value], type: str) -> list[Value]:
        """The same bytes, lowest first, as wider or narrower integers."""

    def call(self, symbol: str, arguments: Sequence[Value], result: str) -> Value:
        """Call a function of the device library."""

    def asm(
        self, text: str, constraints: str, arguments: Sequence[Value], results: Sequence[str] = ()
    ) -> list[Value]:
        """Inline assembly with side effects, in LLVM's syntax."""


class Lowering(ABC):
    """A target's instructions. A `mask` is an `i1`, or `None` for a thread that always takes part."""

    @abstractmethod
    def thread_id(self, emit: Emitter) -> Value:
        """The thread's `i32` index in its program."""

    @abstractmethod
    def load(
        self, emit: Emitter, address: Value, mask: Value | None, other: Sequence[Value], volatile: bool
    ) -> list[Value]:
        """Read as many adjacent elements as `other` has, which is the result when masked off.

        Their total size is a power of two within `Limits.vector_bytes`, and divides the address.
        """

    @abstractmethod
    def store(
        self, emit: Emitter, address: Value, mask: Value | None, values: Sequence[Value], volatile: bool
    ) -> None:
        """Write adjacent elements, sized and aligned as for `load`."""

    @abstractmethod
    def atomic(
        self, emit: Emitter, atomic: Atomic, address: Value, mask: Value | None, operands: Sequence[Value]
    ) -> Value | None:
        """Update one element and, if `atomic.returns`, give its old value (0 when masked off).

        `operands` is the value or, for `cas`, the expected value and then the new one.
        """

    @abstractmethod
    def shuffle(self, emit: Emitter, value: Value, lane: Value) -> Value:
        """The `value` of another lane of the warp."""

    @abstractmethod
    def scan_step(self, emit: Emitter, value: Value, distance: int, width: int, reverse: bool) -> Value:
        """Add to `value` that of the lane `distance` below, or above if `reverse`.

        The warp is cut into segments of `width` lanes. A lane whose partner lies outside its segment
        keeps its value. The type is `i32`, `i64`, `f16`, `f32` or `f64`.
        """

    def announce_arena(self, emit: Emitter, address: Value) -> None:  # noqa: B027
        """Mark, for tools that read the final code, where TLE's shared memory starts."""


class Backend(ABC):
    """A vendor's support for one target. Importing it should be quick: every compile asks for it."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @classmethod
    @abstractmethod
    def supports(cls, target: Target) -> bool: ...

    @property
    @abstractmethod
    def limits(self) -> Limits: ...

    @property
    @abstractmethod
    def device_library(self) -> Path:
        """An LLVM IR file, in LLVM 18 syntax, that defines what `Emitter.call` names."""

    @property
    @abstractmethod
    def lowering(self) -> Lowering: ...
