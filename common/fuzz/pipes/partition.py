"""A partition that is being written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fuzz import accesses, buffers
from fuzz.program import HostDescriptor
from fuzz.scope import Buffer, Scope


@dataclass
class Partition:
    number: int
    warps: int
    #: The function's own block. Lines that are added to it from within the loop come before the loop.
    scope: Scope
    serial: bool
    #: Those of the whole kernel, by their names.
    descriptors: dict[str, HostDescriptor]
    #: The stages that a dot may read now, each with whether it stays until the end of the next step.
    factors: dict[Buffer, bool] = field(default_factory=dict)
    #: The sums that the loop carries, each with the expression that gives it afterwards and its type.
    sums: list[tuple[str, Buffer]] = field(default_factory=list)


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
        for _ in range(scope.between(1, 2)):
            scope.pick(*statements)(scope)
