"""Copies between a stage and global memory, through descriptors of the kernel's or the host's making."""

from __future__ import annotations

from fuzz import values
from fuzz.pipes.channels import MOST_STEPS
from fuzz.pipes.partition import Partition
from fuzz.program import HostDescriptor
from fuzz.scope import Buffer, Scope, Shape, row_major
from fuzz.values import SMALL_DTYPES, bytes_of

#: A descriptor's base, strides and last offset are multiples of this many bytes.
_ALIGNMENT = 16
_LONGEST_SIDE = 256


def input_start(dtype: str) -> int:
    """The word of the input at which values for a stage start."""
    return values.small_start(dtype) if dtype in SMALL_DTYPES else 0


def suits(stage: Buffer) -> bool:
    return (
        stage.dtype not in ("int1", "float64")
        and stage.shape[-1] * bytes_of(stage.dtype) >= _ALIGNMENT
        and max(stage.shape) <= _LONGEST_SIDE
    )


def _make(scope: Scope, base: str, shape: Shape, stage: Buffer) -> str:
    pointer = f"({base}).to(tl.pointer_type(tl.{stage.dtype}))"
    sizes = f"{list(shape)}, {list(row_major(shape))}, {list(stage.shape)}"
    return scope.let("d", f"tl.make_tensor_descriptor({pointer}, {sizes})")


def copy_in(part: Partition, scope: Scope, stage: Buffer, step: str, options: str = "") -> None:
    """The block moves with the step, and may hang over the tensor's edges."""
    unit, start = _ALIGNMENT // bytes_of(stage.dtype), input_start(stage.dtype)
    *rows, columns = stage.shape
    shape = (*(size + scope.pick(0, 1, 7) for size in rows), columns + unit * scope.pick(0, 1, 3))
    offsets = [scope.pick("0", step, f"{step} - 1") for _ in rows]
    offsets.append(f"{step} % {scope.pick(2, 3, MOST_STEPS)} * {unit}")
    maker = scope.pick("host", "host", "partition", "partition", "step")
    if maker == "host":
        name = scope.name("d")
        part.descriptors[name] = HostDescriptor(start, stage.dtype, shape, stage.shape)
    elif maker == "partition":
        name = _make(part.scope, f"x + {start}", shape, stage)
    else:
        name = _make(scope, f"x + {start} + {step} * 16", shape, stage)
    scope.lines.append(
        f"tle.gpu.copy({name}, {stage.name}, {list(stage.shape)}, [{', '.join(offsets)}]{options})"
    )


def copy_out(part: Partition, scope: Scope, stage: Buffer, step: str) -> None:
    words, (rows, *rest) = stage.elements * bytes_of(stage.dtype) // 4, stage.shape
    if scope.chance(0.8):
        name = _make(part.scope, part.scope.claim(MOST_STEPS * words), (MOST_STEPS * rows, *rest), stage)
        first = f"{step} * {rows}"
    else:
        name, first = _make(scope, scope.claim(words), stage.shape, stage), "0"
    scope.lines.append(
        f"tle.gpu.copy({stage.name}, {name}, {list(stage.shape)}, [{first}{', 0' * len(rest)}])"
    )
