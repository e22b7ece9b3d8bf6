"""A partition that is being written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fuzz import accesses, buffers
from fuzz.program import HostDescriptor, block
from fuzz.scope import Buffer, Scope
from fuzz.values import BYTES


@dataclass
class Partition:
    number: int
    warps: int
    #: The function's own block. Lines that are added to it from within the loop come before the loop.
    scope: Scope
    serial: bool
    #: Those of the whole kernel, by their names.
    descriptors: dict[str, HostDescriptor]
    #: Buffers of its own, which it fills and reads in each step.
    private: list[Buffer] = field(default_factory=list)
    #: The stages that a dot may read now, each with whether it stays until the end of the next step.
    factors: dict[Buffer, bool] = field(default_factory=dict)
    #: The sums that the loop carries, each with the expression that gives it afterwards and its type.
    sums: list[tuple[str, Buffer]] = field(default_factory=list)


def is_matrix(field: Buffer) -> bool:
    """Dots read these, so nothing may make their numbers large."""
    return field.name.startswith("matrix")


@contextmanager
def only(scope: Scope, stage: Buffer) -> Iterator[None]:
    """Statements see this buffer alone, and no view of it or pointer into it outlives them."""
    kept = scope.buffers, scope.places
    scope.buffers, scope.places = [stage], []
    yield
    scope.buffers, scope.places = kept


def scribble(scope: Scope, stage: Buffer) -> None:
    """Use a stage that no other partition may touch now like any buffer."""
    statements = (accesses.store, accesses.update, accesses.atomic, accesses.whole, buffers.view)
    with only(scope, stage):
        # Some statements see a stage's alignment, which must not depend on the stage's number.
        if stage.contiguous and stage.elements * BYTES[stage.dtype] % 16 == 0 and scope.chance(0.4):
            block(scope, 2)
            return
        for _ in range(scope.between(1, 2)):
            scope.pick(*statements)(scope)
