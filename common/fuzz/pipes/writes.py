"""The ways to fill a stage. Each writes every element."""

from __future__ import annotations

from fuzz import values
from fuzz.pipes import copies
from fuzz.pipes.partition import Partition
from fuzz.scope import Buffer, Scope, row_major
from fuzz.values import encode, word


def fill(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    ways = [_computed, _scattered]
    if stage.dtype != "int1":
        ways += [_loaded, _loaded, _copied, _under_masks]
    if copies.suits(stage):
        ways += [copies.copy_in] * 4
    if scope.depth < 3:
        ways += [_in_a_branch] + [_in_halves] * (stage.elements > 1)
    scope.pick(*ways)(part, scope, stage, step)


def half(scope: Scope, stage: Buffer, axis: int, which: str) -> Buffer:
    size = stage.shape[axis] // 2
    name = scope.let("w", f"{stage.name}.subslice({which} * {size}, {size}, {axis})")
    shape = (*stage.shape[:axis], size, *stage.shape[axis + 1 :])
    return stage._replace(name=name, shape=shape, contiguous=stage.contiguous and axis == 0)


def permuted(scope: Scope, stage: Buffer, step: str) -> str:
    """Pointers to every element, once each."""
    indices = []
    for axis, size in enumerate(stage.shape):
        each = values.along(stage.shape, axis)
        indices.append(scope.pick(each, f"{size - 1} - {each}", f"({each} + {step}) % {size}"))
    return f"tle.gpu.local_ptr({stage.name}, [{', '.join(indices)}], {list(stage.shape)})"


def _source(scope: Scope, stage: Buffer, step: str) -> str:
    """Pointers into the input, to a block or to rows that are picked at run time."""
    base = f"(x + {copies.input_start(stage.dtype)}).to(tl.pointer_type(tl.{stage.dtype}))"
    base += f" + {step} * {scope.pick(64, 64, 64, 16, 4, 1)}"
    if len(stage.shape) != 2 or scope.chance(0.7):
        return f"{base} + {values.numbering(stage.shape).text}"
    rows = f"(tl.load(x + {step} + tl.arange(0, {stage.shape[0]})) & {stage.shape[0] - 1})[:, None]"
    return f"{base} + {rows} * {row_major(stage.shape)[0]} + {values.along(stage.shape, 1)}"


def _mask(scope: Scope, stage: Buffer, step: str) -> str:
    """Mostly of whole rows or vectors, which a `cp.async` can skip."""
    rows = f"(({values.along(stage.shape, 0)} + {step}) % 3 != 0)"
    front = f"({values.numbering(stage.shape).text} < {step} * {scope.pick(16, 48)})"
    return scope.let("m", scope.pick(rows, rows, front, values.mask(scope, stage.shape)))


def _pointers(scope: Scope, stage: Buffer, step: str) -> str:
    return permuted(scope, stage, step) if scope.chance(0.25) else f"tle.gpu.local_ptr({stage.name})"


def _computed(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    value = f"({word(scope, stage.shape)} + {step})"
    scope.lines.append(f"{stage.name}.store({encode(value, stage.dtype)})")


def _scattered(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    value = f"({word(scope, stage.shape)} - {step})"
    scope.lines.append(f"tl.store({permuted(scope, stage, step)}, {encode(value, stage.dtype)})")


def _loaded(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    mask = f", {_mask(scope, stage, step)}, 0.0" if scope.chance(0.5) else ""
    scope.lines.append(
        f"tl.store({_pointers(scope, stage, step)}, tl.load({_source(scope, stage, step)}{mask}))"
    )


def _copied(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    mask = f", mask={_mask(scope, stage, step)}" if scope.chance(0.4) else ""
    scope.lines.append(
        f"tle.gpu.copy({_source(scope, stage, step)}, {stage.name}, {list(stage.shape)}{mask})"
    )


def _under_masks(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    """A masked store, beside another under the opposite mask or on top of a whole stage."""
    masks = [_mask(scope, stage, step)]
    pointers = scope.let("p", _pointers(scope, stage, step))
    if scope.chance(0.5):
        masks.append(f"~{masks[0]}")
    else:
        fill(part, scope, stage, step)
    for mask in masks:
        scope.lines.append(f"tl.store({pointers}, tl.load({_source(scope, stage, step)}, {mask}), {mask})")


def _in_halves(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    axis = scope.pick(*(axis for axis, size in enumerate(stage.shape) if size > 1))
    scope.depth += 1
    for which in scope.shuffled(2):
        fill(part, scope, half(scope, stage, axis, str(which)), step)
    scope.depth -= 1


def _in_a_branch(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    arms = {head: scope.inner() for head in (f"if {step} % 3 == {scope.pick(0, 1)}:", "else:")}
    for arm in arms.values():  # This may add lines to `scope`, which cannot stand between the arms.
        fill(part, arm, stage, step)
    for head, arm in arms.items():
        scope.nest(head, arm.lines)
