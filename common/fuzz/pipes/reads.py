"""The ways to read a stage. None changes it, so other readers may hold it too."""

from __future__ import annotations

from fuzz import accesses, buffers, values
from fuzz.pipes import copies
from fuzz.pipes.partition import Partition, only
from fuzz.pipes.writes import half, permuted
from fuzz.scope import Buffer, Scope
from fuzz.values import BYTES, decode, result


def read(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    if stage.shape[-1] > 1 and scope.chance(0.15):
        stage = half(scope, stage, len(stage.shape) - 1, scope.pick("0", "1", f"{step} % 2"))
    ways = [_whole, _permuted, _reduced, _scanned]
    ways += [_gathered] * 2 * (stage.dtype in BYTES) + [copies.copy_out] * 2 * copies.suits(stage)
    scope.pick(*ways)(part, scope, stage, step)


def _words(scope: Scope, stage: Buffer) -> str:
    return decode(scope.let("t", f"{stage.name}.load()"), stage.dtype)


def _whole(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    values.observe(scope, values.keep(scope, _words(scope, stage), stage.shape), stage.shape)


def _permuted(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    result(scope, f"tl.load({permuted(scope, stage, step)})", stage.shape, stage.dtype)


def _gathered(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    with only(scope, stage):
        if scope.chance(0.3):
            buffers.view(scope)
        accesses.load(scope)


def _reduced(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    # Triton's interpreter raises where a sum of int32 should wrap.
    text, axis = f"{_words(scope, stage)} & 65535", scope.between(0, len(stage.shape) - 1)
    if scope.chance(0.5):
        result(scope, f"tl.sum({text})", ())
    else:
        result(scope, f"tl.sum({text}, {axis})", stage.shape[:axis] + stage.shape[axis + 1 :])


def _scanned(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    arguments = f"{_words(scope, stage)}, {scope.between(0, len(stage.shape) - 1)}"
    result(scope, scope.pick(f"tle.cumsum({arguments})[0]", f"tl.cumsum({arguments})"), stage.shape)
