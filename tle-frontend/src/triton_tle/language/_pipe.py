"""Pipes, which hand the stages of buffers from a writer to readers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from triton_tle._errors import check
from triton_tle._semantic import pipes
from triton_tle._semantic.checks import describe
from triton_tle._semantic.pipes import Facts
from triton_tle._semantic.views import View
from triton_tle._triton.builtins import Kernel, Tensor, builtin, constant, unwrap
from triton_tle._triton.bundles import Bundle
from triton_tle.language.gpu._buffer import buffered_tensor
from triton_tle.language.gpu._tensor_memory import addressed


class _Fields(dict[str, buffered_tensor]):
    """Buffers by name. In a kernel, the name in `fields["x"]` is a constexpr."""

    def __getitem__(self, name: str) -> buffered_tensor:
        return super().__getitem__(unwrap(name))


class pipe_slot(Bundle[None]):
    """One stage of a pipe. Each field's buffer for that stage is an attribute."""

    @property
    def fields(self) -> Mapping[str, buffered_tensor]:
        return _Fields(self._parts)

    def __getattr__(self, name: str) -> buffered_tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        check(
            name in self._parts, f"this slot has the fields {list(self._parts)}, not {name}", AttributeError
        )
        return self.fields[name]

    def __repr__(self) -> str:
        return f"pipe_slot<{', '.join(f'{name}: {field!r}' for name, field in self._parts.items())}>"


class pipe_wait_result(Bundle[None]):
    """What a reader's `wait` returns."""

    @property
    def slot(self) -> pipe_slot:
        """The step's stage. After a close it holds no data."""
        slot: pipe_slot = self._parts["slot"]
        return slot

    @property
    def is_closed(self) -> Tensor:
        """Whether the writer closed this step instead of committing it; known at run time."""
        return self._parts["is_closed"]

    def __repr__(self) -> str:
        return f"pipe_wait_result<{self.slot!r}>"


class _PipePart(Bundle[Facts]):
    """A pipe or one of its ends. Its parts are the fields, `_cells` and `_flags`."""

    @property
    def capacity(self) -> Any:
        return constant(self._facts.capacity)

    @property
    def scope(self) -> Any:
        return constant("cta")

    @property
    def name(self) -> Any:
        return constant(self._facts.name)

    @property
    def fields(self) -> Mapping[str, buffered_tensor]:
        return _Fields({name: part for name, part in self._parts.items() if not name.startswith("_")})

    @property
    def _pipe(self) -> pipes.Pipe:
        return pipes.Pipe(self._facts, self._parts["_cells"], self._parts["_flags"])

    @property
    def _views(self) -> dict[str, View]:
        return {name: field._view for name, field in self.fields.items()}

    def _slot(self, views: Mapping[str, View]) -> pipe_slot:
        return pipe_slot(None, {name: self.fields[name]._with(view) for name, view in views.items()})

    def __repr__(self) -> str:
        facts = self._facts
        reader = [f"reader {facts.end}"] if facts.readers and facts.end else []
        fields = [f"{name}: {field!r}" for name, field in self.fields.items()]
        known = [facts.title, *reader, f"capacity {facts.capacity}", *fields]
        return f"{type(self).__name__}<{', '.join(known)}>"


class pipe_value(_PipePart):
    """A pipe, made by `tle.pipe`."""

    @builtin
    def writer(kernel: Kernel, self: pipe_value) -> pipe_writer:
        """The end that fills the stages."""
        return pipe_writer(self._facts, self._parts)

    @builtin
    def reader(
        kernel: Kernel, self: pipe_value, name: str | None = None, fields: Sequence[str] | None = None
    ) -> pipe_reader:
        """The end of the reader `name`, which is needed if the pipe has `readers`. It sees only `fields`."""
        chosen = ("_cells", "_flags", *pipes.chosen_fields(tuple(self.fields), fields))
        return pipe_reader(pipes.reader(self._facts, name), {part: self._parts[part] for part in chosen})

    @builtin
    def wait_drained(kernel: Kernel, self: pipe_value) -> None:
        """Wait until every partition that uses the pipe has called this. Its buffers are then reusable."""
        pipes.wait_drained(kernel, self._pipe)


class _End(_PipePart):
    @property
    def pipe(self) -> pipe_value:
        """The pipe, with the fields that this end sees."""
        return pipe_value(replace(self._facts, end=""), self._parts)


class pipe_writer(_End):
    """The end of a pipe that fills its stages. It belongs to one partition."""

    @builtin
    def acquire(kernel: Kernel, self: pipe_writer, iter: Any) -> pipe_slot:
        """Wait until every reader has released the stage of step `iter`, and return that stage."""
        return self._slot(pipes.acquire(kernel, self._pipe, self._views, iter))

    @builtin
    def commit(kernel: Kernel, self: pipe_writer, iter: Any) -> None:
        """Hand the stage to the readers, who get it once the copies that are still in flight have landed."""
        pipes.commit(kernel, self._pipe, iter)

    @builtin
    def close(kernel: Kernel, self: pipe_writer, iter: Any) -> None:
        """Acquire step `iter`, and commit it without data. Its readers see `is_closed`."""
        pipes.close(kernel, self._pipe, iter)


class pipe_reader(_End):
    """An end of a pipe that empties its stages. It belongs to one partition."""

    @builtin
    def wait(kernel: Kernel, self: pipe_reader, iter: Any) -> pipe_wait_result:
        """Wait until the writer has committed or closed step `iter`."""
        views, closed = pipes.wait(kernel, self._pipe, self._views, iter)
        return pipe_wait_result(None, {"slot": self._slot(views), "is_closed": closed})

    @builtin
    def release(kernel: Kernel, self: pipe_reader, iter: Any) -> None:
        """Give the stage back to the writer. A closed step is released too."""
        pipes.release(kernel, self._pipe, iter)


def _view(name: str, field: Any) -> View:
    check(
        isinstance(field, buffered_tensor), f"field {name} must be a buffer from alloc, got {describe(field)}"
    )
    return addressed(field, "pipe")


@builtin
def pipe(
    kernel: Kernel,
    /,
    *,
    capacity: int,
    scope: str = "cta",
    name: str | None = None,
    readers: Sequence[str] | None = None,
    one_shot: bool = False,
    **fields: buffered_tensor,
) -> pipe_value:
    """Return a ring of `capacity` stages. Each of `fields` is a buffer with one slot for each stage.

    Step `i` uses stage `i % capacity`. `readers` names the readers if there are several, and each sees every
    step. With `one_shot`, each stage is committed once and never released. `name` appears in diagnostics.
    """
    views = {field: _view(field, buffer) for field, buffer in fields.items()}
    made = pipes.create(kernel, capacity, scope, name, readers, one_shot, views)
    return pipe_value(made.facts, {"_cells": made.cells, "_flags": made.flags, **fields})
