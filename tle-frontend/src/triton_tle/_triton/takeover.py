"""Takes a launch over from Triton's interpreter, which would run each program to its end before the next."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Set
from typing import Any, NamedTuple

import triton
from triton.runtime import interpreter as stock

from triton_tle._errors import ResidencyError
from triton_tle._triton import sites, trials
from triton_tle._triton.interpreter import Index
from triton_tle._triton.mentions import Mentions, mentions


class Launch(NamedTuple):
    #: Runs the kernel once, as the current program.
    kernel: Callable[[], object]
    grid: Index
    num_ctas: int
    mentions: Mentions


def install(names: Set[str], run: Callable[[Launch], None]) -> None:
    """Give `run` each launch of a kernel that mentions one of `names`."""
    stock_launch = stock.GridExecutor.__call__

    @functools.wraps(stock_launch)
    def launch(self: Any, *args: object, **kwargs: Any) -> Any:
        found, given = mentions(self.fn, args, list(kwargs.values())), self.grid
        if names.isdisjoint(found.names):
            return stock_launch(self, *args, **kwargs)

        def run_all(arguments: dict[str, object]) -> tuple[int]:
            """Triton asks for the grid once the arguments are ready. It gets an empty one to loop over."""
            sizes = given(arguments) if callable(given) else given
            assert len(sizes) <= 3, "grid must have at most 3 dimensions"
            x, y, z, *_ = (*map(operator.index, sizes), 1, 1, 1)
            kernel = functools.partial(self.fn, **arguments)
            try:
                run(Launch(kernel, (x, y, z), kwargs.get("num_ctas") or 1, found))
            except Exception as error:
                if isinstance(error, ResidencyError) or triton.knobs.compilation.front_end_debugging:
                    raise
                raise stock.InterpreterError(repr(error)) from error
            return (0,)

        self.grid = run_all
        try:
            with trials.catching_prints(), sites.counting_unrolled_loops():
                return stock_launch(self, *args, **kwargs)
        finally:
            self.grid = given

    stock.GridExecutor.__call__ = launch
