"""The vocabulary in which every op, ours or Triton's or a vendor's, declares what it does."""

from __future__ import annotations

from enum import Enum, Flag, auto
from typing import Literal

#: What an atomic does to the element that it updates.
AtomicKind = Literal["add", "fadd", "and", "or", "xor", "max", "min", "umax", "umin", "xchg", "cas"]


class Effect(Flag):
    """What an op does besides giving results. The ops in its regions speak for themselves."""

    NONE = 0
    READS_GLOBAL = auto()
    #: Also an op that lets another program's writes be seen, such as an atomic load.
    WRITES_GLOBAL = auto()
    #: Local memory is a program's own: shared memory, tensor memory and the stack.
    READS_LOCAL = auto()
    WRITES_LOCAL = auto()
    #: A barrier.
    SYNCHRONISES = auto()
    #: It only starts the access. Another op waits for the end.
    ASYNCHRONOUS = auto()
    #: It reads shared-memory descriptors and has finished by their last use, so it may be given a slot of a
    #: staged buffer in place of a private copy.
    READS_IN_PLACE = auto()
    #: An op that nobody has declared. It may do anything, or nothing.
    UNKNOWN = auto()


WRITES = Effect.WRITES_GLOBAL | Effect.WRITES_LOCAL


class Trait(Flag):
    """What the passes may assume of an op, apart from its effects."""

    NONE = 0
    #: Triton may move it, or recompute it in another layout.
    PURE = auto()
    #: It is not pure, but can be erased if its results are unused.
    ERASABLE = auto()
    #: Each element of its result comes from the same element of its operands.
    ELEMENTWISE = auto()
    #: It only repeats or rearranges the elements of its one operand.
    SHAPING = auto()
    #: It is not pure, but takes its tensors in whatever layout they come.
    ANY_LAYOUT = auto()
    #: Triton lowers it without shared memory of its own.
    NO_SCRATCH = auto()
    #: A loop, branch, call or terminator: its operands reach other values along its `edges` alone.
    CONTROL = auto()
    #: It takes local pointers only to reach what they point to.
    DEREFERENCES = auto()
    #: Its tensors must have the layout of a dot's result.
    MATRIX = auto()


class Carrier(Enum):
    """How an op travels through Triton's passes. `triton_tle._passes.carriers` has each disguise."""

    #: It takes the layout of its neighbours, and runs exactly once.
    ONCE = auto()
    #: It takes the layout of its neighbours, and may run once for each layout that they want.
    REPEATABLE = auto()
    #: Triton takes its result for a global load, and prepares a dot on it accordingly.
    LOAD = auto()
    #: It consumes its last operand in whichever layout Triton leaves that.
    SINK = auto()
    #: Its result stays where it is. For an op that is lowered before Triton optimises layouts.
    FIXED = auto()
