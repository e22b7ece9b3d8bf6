"""A whole program from a seed: its mesh, its launch, and its first and last phases."""

from __future__ import annotations

import math
import random
from typing import NamedTuple

from fuzz.meshes import accesses, values
from fuzz.meshes.control import statements
from fuzz.meshes.phases import LOCAL, Block, Store, meet
from fuzz.meshes.teams import Team, divide
from fuzz.program import function
from fuzz.scope import Plan, Shape

_CLUSTERS = (
    *((size,) for size in (1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 16)),
    (2, 2),
    (2, 3),
    (3, 2),
    (4, 2),
    (4, 4),
)
#: Few enough programs to be resident on any GPU, the emulated one included.
_GRIDS = ((1,), (2,), (3,), (5,), (2, 2), (3, 2))
_SHAPES = ((4,), (32,), (128,), (256,), (512,), (1024,), (4, 8), (8, 32), (32, 16))
_MOST_PROGRAMS, _BUFFER_BYTES = 12, 24 * 1024


class Program(NamedTuple):
    """Its kernel takes the input, the results, zeroed words for exchanges, the number 3, and the meshes."""

    text: str
    #: The sizes of the mesh's axes, by their names.
    axes: dict[str, int]
    #: The indices that cut each sub-mesh from the mesh.
    keys: list[tuple[int | slice, ...]]
    grid: Shape
    warps: int
    #: How many words of results, and of exchanges, all its instances have.
    results: int
    exchanged: int


def generate(seed: int) -> Program:
    source = random.Random(seed)
    cluster = source.choice(_CLUSTERS) if source.random() < 0.8 else ()
    if cluster:
        axes = dict(zip(("cluster_x", "cluster_y"), cluster, strict=False))
        grid: Shape = (source.randint(1, min(max(_MOST_PROGRAMS // math.prod(cluster), 1), 3)),)
        rows, columns = (1, *cluster)[-2:]
    else:
        grid = source.choice(_GRIDS)
        axes, rows, columns = {"block_x": math.prod(grid)}, 1, math.prod(grid)
    size, warps = rows * columns, source.choice([1, 2, 4, 4, 4, 8])
    plan = Plan(source, source.sample(_SHAPES, 2), 0, _BUFFER_BYTES, statements_left=source.randint(6, 14))
    team = Team("MESH", range(rows), range(columns), columns)
    block = Block(plan, [], team=team, cluster=cluster, may_fork=warps >= 4 and source.random() < 0.5)
    if cluster and size > 1:
        block.divisions = [divide(block, team, len(cluster)) for _ in range(block.between(1, 2))]
    exchanged = _start(block)
    while plan.statements_left > 0:
        statements(block, 3)
    _finish(block)
    head = [
        "program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)",
        f"rank = {_rank(block)}",
        f"out += program * {block.results}",
        f"board += (program - rank) * {exchanged}",
    ]
    kernel = function("@triton.jit", block.signature("kernel", "x, out, board, three"), head + block.lines)
    programs = grid[0] * size if cluster else size
    text, keys = "\n\n\n".join([*plan.helpers, kernel]), [team.key for team in block.sub_meshes]
    return Program(text, axes, keys, grid, warps, programs * block.results, programs * exchanged)


def _rank(block: Block) -> str:
    if len(block.cluster) == 2:
        return f"tle.shard_id(MESH, 'cluster_x') * {block.cluster[1]} + tle.shard_id(MESH, -1)"
    return "tle.shard_id(MESH, 0)" if block.cluster else "program"


def _start(block: Block) -> int:
    """Make the first stores. Return how many words each program has in global memory."""
    for _ in range(block.between(1, 3) if block.cluster else 1):
        (accesses.allocate_for_a_peer if block.cluster and block.chance(0.25) else accesses.allocate)(block)
    if block.cluster and block.chance(0.75):
        return 0
    board = Store("board", (block.team.size, block.pick(32, 256)), "int32", in_global=True)
    block.rules[board] = LOCAL
    if not block.cluster:
        accesses.access(block, board)
    return math.prod(board.shape)


def _finish(block: Block) -> None:
    """Read what the phases have left. Some programs may be gone by then."""
    if block.chance(0.8):
        meet(block)
    if block.chance(0.3):
        block.nest(f"if {values.scalar(block)} % {block.pick(2, 3)} == 1:", ["return"])
    for store in block.rules:
        accesses.read(block, store)
    block.pick(accesses.forget, accesses.access)(block)
