"""Which partitions there are, and which channels run between them. Data flows towards higher numbers."""

from __future__ import annotations

from dataclasses import dataclass

from fuzz.pipes import copies
from fuzz.pipes.channels import Channel, Named, Phases, Pipe
from fuzz.scope import Buffer, Scope, Shape
from fuzz.values import BYTES, bytes_of

_LANES, _MOST_WORKER_WARPS = 32, 12
_MOST_STAGE_BYTES = 8192
_FACTORS = ("float16", "float16", "bfloat16", "float32", "int8", "float8e5")


@dataclass
class Budget:
    """What the channels of a whole kernel may still take."""

    ring_bytes: int
    #: Named barriers are few, so a kernel has one such channel at most.
    named: bool = True


def choose_warps(scope: Scope, own: int) -> tuple[list[int], int]:
    """The warps of each partition, and the number of the default one, which has the kernel's `own`."""
    workers = [scope.pick(1, 2, 4, 4, 4, 8) for _ in range(scope.pick(1, 1, 1, 2, 2, 3) * (own % 4 == 0))]
    while sum(workers) > _MOST_WORKER_WARPS:
        workers[workers.index(max(workers))] //= 2
    default = scope.between(0, len(workers))
    return [*workers[:default], own, *workers[default:]], default


def choose_factor(scope: Scope) -> str | None:
    """The dtype of the matrices that dots read, if there are any."""
    return scope.pick(*_FACTORS) if scope.chance(0.6) else None


def random_field(scope: Scope, factor: str | None, room: int) -> Buffer:
    room = min(room, _MOST_STAGE_BYTES)
    if factor and scope.chance(0.8):
        shapes: list[Shape] = [
            (rows, columns)
            for rows in (16, 32, 64, 64, 128)
            for columns in (16, 32, 64, 64, 128)
            if min(rows, columns) * bytes_of(factor) >= 32 and rows * columns * bytes_of(factor) <= room
        ]
        if shapes:
            return Buffer(scope.name("matrix"), scope.pick(*shapes), factor, manual=False)
    shape, dtype = scope.shape() or (1,), scope.pick(*BYTES, *["int32"] * 5, "float16")
    field = Buffer(scope.name("field"), shape, dtype, manual=False)
    return field if field.elements * BYTES[dtype] <= room else field._replace(shape=(16,))


class _Rings:
    """Makes fields. Some are halves of one wide ring, which two channels may then share."""

    def __init__(self, scope: Scope, factor: str | None, budget: Budget) -> None:
        self._scope, self._factor, self._budget = scope, factor, budget
        self.halves: dict[str, str] = {}
        #: By capacity, a field and the view of the half beside it.
        self.spare: dict[int, tuple[Buffer, str]] = {}

    def field(self, capacity: int) -> Buffer:
        scope = self._scope
        if capacity in self.spare and scope.chance(0.7):
            model, view = self.spare.pop(capacity)
            field = model._replace(name=scope.name(model.name.rstrip("0123456789")))
            self.halves[field.name] = view
            return field
        copies = scope.pick(1, 1, 1, 1, 1, 2)
        field = random_field(scope, self._factor, self._budget.ring_bytes // capacity // copies)
        self._budget.ring_bytes -= copies * capacity * field.elements * bytes_of(field.dtype)
        if copies == 1:
            return field
        shape = [capacity, *field.shape]
        axis = scope.pick(1, len(shape) - 1, len(shape) - 1)
        size, shape[axis] = shape[axis], 2 * shape[axis]
        ring = scope.let("ring", f"tle.gpu.alloc({shape}, tl.{field.dtype})")
        own, other = (f"{ring}.subslice({which * size}, {size}, {axis})" for which in scope.shuffled(2))
        field = field._replace(contiguous=False)
        self.halves[field.name], self.spare[capacity] = own, (field, other)
        return field


def _links(scope: Scope, count: int) -> list[tuple[int, list[int]]]:
    """Writers, each with its readers. Every partition but the first reads."""
    links: list[tuple[int, list[int]]] = []
    for reader in range(1, count):
        if links and scope.chance(0.4):
            scope.pick(*links)[1].append(reader)
        else:
            links.append((scope.between(0, reader - 1), [reader]))
    if count > 1 and scope.chance(0.4):
        writer = scope.between(0, count - 2)
        later = range(writer + 1, count)
        links.append((writer, [reader for reader in later if reader == count - 1 or scope.chance(0.5)]))
    for _ in range(scope.between(1, 2) if count == 1 else scope.chance(0.1)):
        writer = scope.between(0, count - 1)
        links.append((writer, [writer]))
    return links


def choose_channels(
    scope: Scope, warps: list[int], factor: str | None, budget: Budget, serial: bool
) -> list[Channel]:
    """The rings that several fields share are allocated in `scope`."""
    rings, links = _Rings(scope, factor, budget), _links(scope, len(warps))
    channels = []
    for writer, readers in links:
        kind: type[Channel] = scope.pick(Pipe, Pipe, Pipe, Phases)
        if budget.named and len(readers) == 1 and readers != [writer] and scope.chance(0.15):
            kind, budget.named = Named, False
        once = kind is not Named and len(links) > 1 and scope.chance(0.2)
        capacity = scope.pick(1, 2) if once or kind is Named else scope.pick(1, 2, 2, 3, 3, 4)
        if rings.spare and kind is not Named:
            capacity = scope.pick(*rings.spare)
        fields = [rings.field(capacity) for _ in range(scope.pick(1, 1, 2, 2, 3))]
        taken = {
            reader: [field for field in fields if len(readers) == 1 or scope.chance(0.7)] or fields[:1]
            for reader in readers
        }
        channel = (Channel if serial else kind)(
            scope.name("channel"),
            capacity,
            fields,
            writer,
            taken,
            threads=_LANES * sum(warps[number] for number in (writer, *readers)),
            halves=rings.halves,
            once=once,
            closes=kind is Pipe and not once and scope.chance(0.3),
            drains=kind is Pipe and scope.chance(0.25),
            counts_bytes=kind is Phases and copies.suits(fields[0]) and scope.chance(0.7),
        )
        channels.append(channel)
    return channels
