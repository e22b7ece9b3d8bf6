"""Pipes: rings of stages that one writer fills and every reader empties.

A pipe's cells are `capacity` barriers that say a stage is full, as many that say it is empty, and one for
`wait_drained`. Its flags say which stages were closed.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import cells, views
from triton_tle._semantic.alloc import MAX_BYTES
from triton_tle._semantic.checks import (
    check_flag,
    check_positive,
    check_release,
    check_scalar_index,
    describe,
    is_int,
)
from triton_tle._semantic.views import View
from triton_tle._triton.builtins import Kernel, Tensor

_RESERVED = ("fields", "readers")


@dataclass(frozen=True)
class Facts:
    """What is known at compile time of a pipe, or of one of its ends."""

    name: str | None
    capacity: int
    #: Empty if the pipe has one reader without a name.
    readers: tuple[str, ...]
    one_shot: bool
    #: The reader's name, or "reader" if it has none. Empty for the writer, and for the pipe itself.
    end: str = ""

    @property
    def title(self) -> str:
        return self.name or "pipe"


class Pipe(NamedTuple):
    facts: Facts
    cells: Tensor
    flags: Tensor


class _Step(NamedTuple):
    """Each is a Python int or an int32 scalar."""

    stage: Any
    round: Any


def _check_name(what: str, name: object, reserved: tuple[str, ...] = _RESERVED) -> None:
    check(
        isinstance(name, str) and name.isidentifier() and not name.startswith("_") and name not in reserved,
        f"{what} must be an identifier that has no leading underscore and is none of {list(reserved)}, "
        f"got {describe(name)}",
    )


def _check_names(what: str, names: Any) -> None:
    check(
        isinstance(names, tuple) and names and all(isinstance(name, str) for name in names),
        f"{what} must be a list of one or more names, got {describe(names)}",
    )
    check(len(set(names)) == len(names), f"{what} must not repeat a name, got {describe(names)}")


def create(
    kernel: Kernel,
    capacity: Any,
    scope: Any,
    name: Any,
    readers: Any,
    one_shot: Any,
    fields: Mapping[str, View],
) -> Pipe:
    check_release("pipe")
    check_positive("capacity", capacity, MAX_BYTES // 32)
    check(isinstance(scope, str) and scope == "cta", f'scope must be "cta", got {describe(scope)}')
    check(name is None or isinstance(name, str), f"name must be a string or None, got {describe(name)}")
    check_flag("one_shot", one_shot)
    if readers is not None:
        _check_names("readers", readers)
    for reader in readers or ():
        _check_name("a reader's name", reader)
    for field, view in fields.items():
        _check_name("a field's name", field, (*_RESERVED, "type"))  # Triton reads `slot.type`.
        shape = list(view.geometry.shape)
        check(
            len(shape) >= 2 and shape[0] == capacity,
            f"field {field} must have rank 2 or more and the capacity, {capacity}, as its first size, "
            f"got shape {shape}",
        )
    return _declare(kernel, Facts(name, capacity, readers or (), bool(one_shot)), fields)


def _declare(kernel: Kernel, facts: Facts, fields: Mapping[str, View]) -> Pipe:
    capacity = facts.capacity
    pipe = Pipe(facts, cells.alloc(kernel, 2 * capacity + 1), cells.alloc(kernel, capacity, tl.int32))
    bases = {name: view.base for name, view in fields.items()}
    cells.declare_pipe(
        kernel, pipe.cells, pipe.flags, bases, facts.title, capacity, facts.readers, facts.one_shot
    )
    cells.init(kernel, pipe.cells, capacity, 1, "full")
    if not facts.one_shot:
        cells.init(kernel, _empty(kernel, pipe, 0), capacity, len(facts.readers) or 1, "empty", ready=True)
    cells.init(kernel, _drained(kernel, pipe), 1, 0, "drained")
    return pipe


def reader(facts: Facts, name: Any) -> Facts:
    if not facts.readers:
        check(
            name is None,
            f"this pipe's one reader has no name, got {describe(name)}; "
            "call .reader(), or give the pipe readers",
        )
        return replace(facts, end="reader")
    check(
        isinstance(name, str) and name in facts.readers,
        f"the reader's name must be one of the pipe's readers, {list(facts.readers)}, got {describe(name)}",
    )
    return replace(facts, end=name)


def chosen_fields(available: tuple[str, ...], chosen: Any) -> tuple[str, ...]:
    if chosen is None:
        return available
    _check_names("fields", chosen)
    check(
        set(chosen) <= set(available),
        f"fields must be among the pipe's fields, {list(available)}, got {describe(chosen)}",
    )
    return tuple(chosen)


def _full(kernel: Kernel, pipe: Pipe, stage: Any) -> Tensor:
    return kernel.add(pipe.cells, stage)


def _empty(kernel: Kernel, pipe: Pipe, stage: Any) -> Tensor:
    return kernel.add(kernel.add(pipe.cells, pipe.facts.capacity), stage)


def _drained(kernel: Kernel, pipe: Pipe) -> Tensor:
    return kernel.add(pipe.cells, 2 * pipe.facts.capacity)


def _step(kernel: Kernel, pipe: Pipe, i: Any) -> _Step:
    capacity = pipe.facts.capacity
    check_scalar_index("a pipe's step", i)
    if is_int(i):
        check(i >= 0, f"a pipe's steps count from 0, got {i}")
        return _Step(i % capacity, i // capacity)
    if capacity == 1:
        return _Step(0, i)
    if i.dtype.int_bitwidth > 32:  # Only the round's parity matters, and this keeps it.
        i = kernel.divide(kernel.tl.cast(i, tl.uint64), 2 * capacity)[1]
    round_, stage = kernel.divide(kernel.tl.cast(i, tl.uint32), capacity)
    return _Step(kernel.tl.cast(stage, tl.int32), round_)


def _stage_views(kernel: Kernel, pipe: Pipe, fields: Mapping[str, View], stage: Any) -> dict[str, View]:
    found = {}
    for name, field in fields.items():
        view = views.slot(kernel, field, stage)
        found[name] = replace(view, base=cells.held(kernel, view.base, pipe.cells, stage, pipe.facts.end))
    return found


def _wait_until_empty(kernel: Kernel, pipe: Pipe, step: _Step, call: str) -> None:
    parity = cells.parity(kernel, step.round, flipped=True)
    cells.wait(kernel, _empty(kernel, pipe, step.stage), parity, call, end="")


def _publish(kernel: Kernel, pipe: Pipe, stage: Any, call: str) -> None:
    if not pipe.facts.one_shot:
        kernel.tl.store(kernel.add(pipe.flags, stage), int(call == "close"))
    cells.arrive(kernel, _full(kernel, pipe, stage), 1, call, end="")


def acquire(kernel: Kernel, pipe: Pipe, fields: Mapping[str, View], i: Any) -> dict[str, View]:
    step = _step(kernel, pipe, i)
    if not pipe.facts.one_shot:
        _wait_until_empty(kernel, pipe, step, "acquire")
    return _stage_views(kernel, pipe, fields, step.stage)


def commit(kernel: Kernel, pipe: Pipe, i: Any) -> None:
    _publish(kernel, pipe, _step(kernel, pipe, i).stage, "commit")


def close(kernel: Kernel, pipe: Pipe, i: Any) -> None:
    check(not pipe.facts.one_shot, "a one_shot pipe cannot be closed; drop the close, or one_shot")
    step = _step(kernel, pipe, i)
    _wait_until_empty(kernel, pipe, step, "close")
    _publish(kernel, pipe, step.stage, "close")


def wait(kernel: Kernel, pipe: Pipe, fields: Mapping[str, View], i: Any) -> tuple[dict[str, View], Tensor]:
    """The stage of each field, and whether the step was closed."""
    step, one_shot = _step(kernel, pipe, i), pipe.facts.one_shot
    parity = cells.parity(kernel, 0 if one_shot else step.round, flipped=False)
    cells.wait(kernel, _full(kernel, pipe, step.stage), parity, "wait", end=pipe.facts.end)
    if one_shot:
        closed = kernel.tensor(False)
    else:
        closed = kernel.unequal(kernel.tl.load(kernel.add(pipe.flags, step.stage)), kernel.tensor(0))
    return _stage_views(kernel, pipe, fields, step.stage), closed


def release(kernel: Kernel, pipe: Pipe, i: Any) -> None:
    stage = _step(kernel, pipe, i).stage
    if not pipe.facts.one_shot:
        cells.arrive(kernel, _empty(kernel, pipe, stage), 1, "release", end=pipe.facts.end)


def wait_drained(kernel: Kernel, pipe: Pipe) -> None:
    cells.meet(kernel, _drained(kernel, pipe))
