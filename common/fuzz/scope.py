"""A block of a program that is being written, and the names that it can see."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

Shape = tuple[int, ...]
T = TypeVar("T")


class Word(NamedTuple):
    """A variable of int32, which may hold anything and may be assigned again."""

    name: str
    shape: Shape


class Index(NamedTuple):
    """An int32 expression that lies from `low` to `high`. If `distinct`, no two elements are equal."""

    text: str
    low: int
    high: int
    distinct: bool = True


class Buffer(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    manual: bool
    contiguous: bool = True
    #: Another buffer of the same type, which may take this one's place.
    twin: str | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class Place(NamedTuple):
    """Pointers that are valid under `mask`. Equal pointers have equal `keys`."""

    name: str
    shape: Shape
    buffer: Buffer
    mask: str | None
    keys: Index


@dataclass
class Plan:
    """What all the blocks of one program share."""

    random: random.Random
    shapes: list[Shape]
    #: The most elements in a tensor or a buffer.
    elements: int
    #: How many more bytes of buffers, and how many more statements, the program may have.
    bytes_left: int
    statements_left: int
    helpers: list[str] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=itertools.count)


@dataclass
class Scope:
    plan: Plan
    scalars: list[Index]
    words: list[Word] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    depth: int = 0
    #: The pointer to this block's results, and how many words it has claimed there.
    out: str = "out"
    results: int = 0

    def inner(self, out: str | None = None) -> Scope:
        """A nested block. With `out`, it numbers its results afresh from that pointer."""
        return replace(
            self,
            scalars=[*self.scalars],
            words=[*self.words],
            buffers=[*self.buffers],
            places=[*self.places],
            lines=[],
            depth=self.depth + 1,
            out=out or self.out,
            results=0 if out else self.results,
        )

    def nest(self, head: str, body: list[str]) -> None:
        self.lines += [head, *(f"    {line}" for line in body or ["pass"])]

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.plan.numbers)}"

    def let(self, prefix: str, text: str) -> str:
        name = self.name(prefix)
        self.lines.append(f"{name} = {text}")
        return name

    def claim(self, words: int) -> str:
        """A pointer to results that nothing else writes, so that global memory needs no ordering."""
        start = self.results
        self.results += words + -words % 4
        return f"{self.out} + {start}"

    def pick(self, *choices: T) -> T:
        return self.plan.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.plan.random.random() < probability

    def between(self, low: int, high: int) -> int:
        return self.plan.random.randint(low, high)

    def shuffled(self, count: int) -> list[int]:
        return self.plan.random.sample(range(count), count)

    def shape(self) -> Shape:
        return self.pick(*self.plan.shapes)


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_tensor_shape(shape: Shape) -> bool:
    return all(size & (size - 1) == 0 for size in shape)
