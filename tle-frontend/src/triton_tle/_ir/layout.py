"""Which thread holds which element of a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Operation

from triton_tle._ir.scope import Scopes
from triton_tle._ir.types import Encoding, Type

Coordinates = tuple[int, ...]


def _mask(bits: Iterable[bool]) -> int:
    return sum(set_ << position for position, set_ in enumerate(bits))


def _blocked(shape: Coordinates, encoding: Encoding) -> list[list[list[int]]]:
    order = encoding.integers("order")
    sizes = [*shape, *[1] * (len(order) - len(shape))]
    covered = [1] * len(sizes)

    def bases(counts: Sequence[int]) -> Iterator[list[int]]:
        for dim in order:
            for _ in range(max(counts[dim], 1).bit_length() - 1):
                step = covered[dim] if covered[dim] < sizes[dim] else 0
                yield [step if other == dim else 0 for other in range(len(sizes))]
                covered[dim] *= 2

    registers, lanes, warps = (
        list(bases(encoding.integers(key))) for key in ("sizePerThread", "threadsPerWarp", "warpsPerCTA")
    )
    registers += bases([size // done for size, done in zip(sizes, covered, strict=True)])
    return [registers, lanes, warps]


def _linear(shape: Coordinates, encoding: Encoding) -> list[list[list[int]]]:
    """An encoding may be larger than its tensor. Threads past the end hold copies, and such registers go."""
    registers, lanes, warps = (encoding.bases(key) for key in ("register", "lane", "warp"))

    def is_past(basis: Sequence[int]) -> bool:
        sizes = [*shape, *[1] * (len(basis) - len(shape))]
        return any(basis) and all(at >= size for at, size in zip(basis, sizes, strict=True) if at)

    threads = ([[0] * len(each) if is_past(each) else list(each) for each in part] for part in (lanes, warps))
    return [[list(each) for each in registers if not is_past(each)], *threads]


@dataclass(frozen=True)
class Layout:
    """Triton's linear layout: each set bit of a register's, lane's or warp's number moves the element
    by one basis. A basis of zeros means that the bit does not matter, so the element is replicated.
    """

    shape: Coordinates
    registers: tuple[Coordinates, ...]
    lanes: tuple[Coordinates, ...]
    warps: tuple[Coordinates, ...]

    @staticmethod
    def scalar(lanes: int, warps: int) -> Layout:
        return Layout((), (), ((),) * (lanes.bit_length() - 1), ((),) * (warps.bit_length() - 1))

    @staticmethod
    def parse(shape: Coordinates, encoding: Encoding, repeats_registers: Callable[[], bool]) -> Layout:
        """From a blocked or linear encoding. Dimensions beyond `shape` must have size 1.

        `repeats_registers` is slow, and is asked only if a thread would hold an element twice.
        """
        bases = (_blocked if encoding.kind == "blocked" else _linear)(shape, encoding)
        registers, lanes, warps = (tuple(tuple(basis[: len(shape)]) for basis in part) for part in bases)
        distinct = tuple(filter(any, registers))
        return Layout(
            shape, registers if distinct != registers and repeats_registers() else distinct, lanes, warps
        )

    @property
    def encoding(self) -> str:
        register, lane, warp = (
            [list(basis) for basis in part] for part in (self.registers, self.lanes, self.warps)
        )
        return str(Encoding("linear").where(register=register, lane=lane, warp=warp, block=[]))

    @property
    def threads(self) -> tuple[Coordinates, ...]:
        """The bases of the bits of a thread's index in its scope."""
        return self.lanes + self.warps

    @property
    def lane_mask(self) -> int:
        return (1 << len(self.lanes)) - 1

    @cached_property
    def replica_threads(self) -> int:
        """The bits in which the indices of threads with the same elements differ."""
        return _mask(not any(basis) for basis in self.threads)

    @property
    def replicated_over_warps(self) -> bool:
        return self.replica_threads > self.lane_mask

    @cached_property
    def replica_registers(self) -> int:
        return _mask(not any(basis) for basis in self.registers)

    @property
    def register_count(self) -> int:
        return 1 << len(self.registers)

    @property
    def distinct_registers(self) -> list[int]:
        """The first register for each element that a thread holds."""
        return [number for number in range(self.register_count) if not number & self.replica_registers]

    @property
    def is_simple(self) -> bool:
        """Whether each bit of an element's coordinates is one bit of its register, lane or warp."""
        moves = [basis for basis in self.registers + self.threads if any(basis)]
        return len(set(moves)) == len(moves) and all(
            sum(c.bit_count() for c in basis) == 1 for basis in moves
        )

    def coordinates(self, register: int) -> Coordinates:
        """Of the element in this register of thread 0."""
        chosen = [basis for bit, basis in enumerate(self.registers) if register >> bit & 1]
        return tuple(sum(basis[dim] for basis in chosen) for dim in range(len(self.shape)))

    def offset(self, coordinates: Coordinates) -> int:
        """The element's number in row-major order."""
        number = 0
        for at, size in zip(coordinates, self.shape, strict=True):
            number = number * size + at
        return number

    def step(self, dim: int, distance: int) -> Coordinates:
        return tuple(distance if other == dim else 0 for other in range(len(self.shape)))

    def neighbours(self, dim: int, most: int) -> list[int]:
        """Register 0 and those with the next elements along `dim`: a power of two, up to `most`."""
        found = [0]
        while len(found) < most and (basis := self.step(dim, len(found))) in self.registers:
            found += [register | 1 << self.registers.index(basis) for register in found]
        return found

    def widest(self, vector: Sequence[int]) -> tuple[list[int], int]:
        """The longest `neighbours` that `vector` allows along any dimension, and that dimension."""
        choices = ((self.neighbours(dim, most), dim) for dim, most in enumerate(vector))
        return max(choices, key=lambda choice: len(choice[0]), default=([0], 0))

    def spans_warps(self, dim: int) -> bool:
        return any(basis[dim] for basis in self.warps)


@dataclass(frozen=True)
class Layouts:
    """Those of the values that `tle` ops take and give, once Triton has chosen them."""

    scopes: Scopes
    #: By the text of the type, with `i32` for its elements.
    tensors: Mapping[str, Layout]

    def of(self, op: Operation, kind: Type) -> Layout:
        """For a value of `op`. Every thread of its scope holds a scalar."""
        if kind.shape:
            return self.tensors[kind.of("i32").data]
        scope = self.scopes.of(op)
        return Layout.scalar(scope.lanes, scope.warps)
