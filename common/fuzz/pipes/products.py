"""Dots and `wgmma`s whose factors are stages, or halves of stages."""

from __future__ import annotations

from typing import NamedTuple

from fuzz.pipes.partition import Partition
from fuzz.pipes.writes import half
from fuzz.program import block
from fuzz.scope import Buffer, Scope
from fuzz.values import bytes_of, condition, decode, encode, observe, result, word

#: The fewest rows of a `wgmma`, and of a dot.
_ROWS, _LEAST = 64, 16
#: The most sums for each warp.
_SUMS = 1024


class _Factor(NamedTuple):
    matrix: Buffer
    transposed: bool
    #: Whether it stays as it is until the end of the next step.
    lasts: bool
    in_registers: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape[:: -1 if self.transposed else 1]

    @property
    def tensor(self) -> str:
        text = self.matrix.name + ".load()" * (not self.in_registers) + ".T" * self.transposed
        return f"for_dot({text})" if self.matrix.dtype == "bfloat16" else text


def _cut(scope: Scope, factor: _Factor, axis: int, size: int, step: str) -> _Factor:
    while factor.shape[axis] > size:
        which = scope.pick("0", "1", "1", f"{step} % 2")
        factor = factor._replace(matrix=half(scope, factor.matrix, axis ^ factor.transposed, which))
    return factor


def _factors(part: Partition, scope: Scope, step: str) -> tuple[_Factor, _Factor]:
    stage = scope.pick(*part.factors)
    dtype, width = stage.dtype, bytes_of(stage.dtype)
    least = max(_LEAST, 32 // width)
    # Only 16-bit factors go to the tensor cores whichever way they lie.
    right = _Factor(stage, scope.chance(0.5 if width == 2 else 0.85), part.factors[stage])
    depth = min(max(right.shape[0] // scope.pick(1, 1, 2), least), 64)
    rows = scope.pick(_ROWS, _ROWS, _ROWS, 2 * _ROWS if part.warps > 2 else _LEAST, 2 * _LEAST)
    columns = max(min(right.shape[1] // scope.pick(1, 1, 2), part.warps * _SUMS // rows), _LEAST)
    right = _cut(scope, _cut(scope, right, 0, depth, step), 1, columns, step)
    others = [_Factor(other, way, lasts) for other, lasts in part.factors.items() for way in (False, True)]
    others = [other for other in others if other.shape[0] >= rows and other.shape[1] >= depth]
    if others and scope.chance(0.75):
        left = scope.pick(*others, *(other for other in others if not other.transposed))
        return _cut(scope, _cut(scope, left, 0, rows, step), 1, depth, step), right
    home = scope.pick(scope, part.scope)
    name = home.let("f", encode(word(home, (rows, depth)), dtype))
    return _Factor(Buffer(name, (rows, depth), dtype, manual=False), False, True, in_registers=True), right


def multiply(part: Partition, scope: Scope, step: str) -> None:
    left, right = _factors(part, scope, step)
    shape, dtype = (left.shape[0], right.shape[1]), "int32" if left.matrix.dtype == "int8" else "float32"
    explicit = shape[0] >= _ROWS and scope.chance(0.6)

    def start(sums: str) -> str:
        if part.serial or not explicit:
            return f"tl.dot({left.tensor}, {right.tensor}, {sums}, out_dtype=tl.{dtype})"
        flags = f"trans_a={left.transposed}, trans_b={right.transposed}"
        return f"tle.gpu.wgmma({left.matrix.name}, {right.matrix.name}, {sums}, {flags})"

    def wait(pendings: int, sums: str) -> str:
        return f"tle.gpu.wgmma_wait({pendings}, {sums})" if explicit and not part.serial else sums

    form = scope.pick("once", "chain", "pair", "carried", "carried", "carried")
    if form == "carried":
        sums = part.scope.let("t", f"tl.zeros({list(shape)}, tl.{dtype})")
        if left.lasts and right.lasts:
            scope.lines.append(f"{sums} = {wait(1, start(sums))}")
        elif scope.chance(0.3):
            scope.nest(f"if {condition(scope)}:", [f"{sums} = {wait(0, start(sums))}"])
        else:
            scope.lines.append(f"{sums} = {wait(0, start(scope.pick(sums, sums, f'3 - {sums}')))}")
        part.sums.append((wait(0, sums), Buffer(sums, shape, dtype, manual=False)))
        return
    sums = scope.let("t", start("None"))
    if form == "chain":
        sums = scope.let("t", start(sums))
    elif form == "pair":
        later = scope.let("t", start(f"tl.full({list(shape)}, 3, tl.{dtype})"))
        result(scope, wait(1, sums), shape, dtype)
        sums = later
    if scope.plan.statements_left > 0 and scope.chance(0.4):
        block(scope, 1)
    result(scope, wait(0, sums), shape, dtype)


def observe_sums(part: Partition) -> None:
    for text, sums in part.sums:
        observe(part.scope, decode(part.scope.let("t", text), sums.dtype), sums.shape)
    part.sums.clear()
