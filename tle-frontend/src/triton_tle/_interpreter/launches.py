"""How a launch's programs are grouped: alone, in clusters, or all together as a cooperative grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from triton_tle._errors import ResidencyError
from triton_tle._interpreter.programs import Cluster, Program
from triton_tle._shapes import Shape
from triton_tle._triton import interpreter
from triton_tle._triton.interpreter import Index

CLUSTER_SIZES = (*range(1, 9), 16)
#: Each takes a thread. A GPU holds 32 on each multiprocessor, which makes 4,224 on an H100.
MOST_COOPERATIVE_PROGRAMS = 8192


class Request(NamedTuple):
    """A call that asks for a cluster."""

    shape: Shape
    position: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Plan(NamedTuple):
    cluster: Request | None = None
    #: The position of the call that makes the grid cooperative, if one does.
    grid_barrier: str = ""

    @property
    def size(self) -> int:
        """A request for a size that no GPU has is refused when the kernel gets to it."""
        return self.cluster.size if self.cluster and self.cluster.size in CLUSTER_SIZES else 1


def groups(plan: Plan, grid: Index) -> Iterator[list[Program]]:
    """The programs that run together, in Triton's order. `grid` counts clusters."""
    size, places = plan.size, itertools.product(*map(range, grid))
    interpreter.set_grid((grid[0] * size, grid[1], grid[2]))
    if not plan.grid_barrier:
        for x, y, z in places:
            cluster = Cluster(size)
            yield [Program((x * size + rank, y, z), rank, cluster) for rank in range(size)]
    elif math.prod(grid) > MOST_COOPERATIVE_PROGRAMS:
        advice = f"Launch fewer programs: the interpreter runs {MOST_COOPERATIVE_PROGRAMS} at most"
        raise ResidencyError(math.prod(grid), "cooperative grid", advice)
    else:
        yield [Program((x, y, z)) for x, y, z in places]
