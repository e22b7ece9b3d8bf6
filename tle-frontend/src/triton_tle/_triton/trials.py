"""Runs of an interpreted kernel that can be taken back."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from triton.runtime import interpreter as stock

from triton_tle._triton.interpreter import Array, before_calls
from triton_tle._triton.pointers import LocalPointer

#: Where each method that writes has its pointers, its values and its mask among its arguments.
_WRITES = {
    "create_masked_store": (0, 1, 2),
    "create_atomic_cas": (0, 2, None),
    "create_atomic_rmw": (1, 2, 3),
}
_print = print
#: What the running trial has printed.
_held: io.StringIO | None = None


def _print_or_hold(*values: object, file: Any = None, **options: Any) -> None:
    _print(*values, file=_held if file is None else file, **options)


@contextlib.contextmanager
def catching_prints() -> Iterator[None]:
    """Around a launch that has trials. Replacing `sys.stdout` instead would silence a debugger too."""
    previous = builtins.print
    vars(builtins)["print"] = _print_or_hold
    try:
        yield
    finally:
        vars(builtins)["print"] = previous


class Trial:
    """Logs what global memory held before each write, and holds prints back."""

    def __init__(self) -> None:
        self._overwritten: list[tuple[Array, Array]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        global _held
        _held = printed = io.StringIO()
        try:
            with contextlib.ExitStack() as hooks:
                for method, places in _WRITES.items():
                    hooks.enter_context(before_calls(method, functools.partial(self._log, *places)))
                yield
        finally:
            _held = None
            _print(printed.getvalue(), end="")

    def undo(self) -> None:
        """Call it while the trial is `running`."""
        assert _held is not None
        _held.seek(0)
        _held.truncate()
        while self._overwritten:
            addresses, old = self._overwritten.pop()
            stock._interpreter.store(addresses, old, np.ones(addresses.shape, bool))

    def _log(self, pointer_at: int, value_at: int, mask_at: int | None, *args: Any) -> None:
        if isinstance(args[pointer_at].dtype.scalar, LocalPointer):
            return
        addresses, mask = np.broadcast_arrays(
            args[pointer_at].data, True if mask_at is None else args[mask_at].data
        )
        addresses = addresses[mask.astype(bool)]
        zeros = np.zeros(addresses.shape, f"u{args[value_at].data.itemsize}")
        old = stock._interpreter.load(addresses, np.ones(addresses.shape, bool), zeros, zeros.dtype)
        self._overwritten.append((addresses, old))
