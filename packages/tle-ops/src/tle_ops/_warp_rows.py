"""Loads short rows so that each lies in one warp, whose reductions along it then need no barrier.

Triton would deal a matrix's row out to all the warps. So the rows are loaded in *lines*, each as much as a
warp takes at once: first every row's first line, then every row's second. Reshaping that moves no data.
"""

from __future__ import annotations

import triton
import triton.language as tl


@triton.jit
def lines_of(ROWS: tl.constexpr, SIZE: tl.constexpr, LINE: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The row and the column of each element to load."""
    lines = tl.arange(0, ROWS * SIZE // LINE)[:, None]
    if LINE == SIZE:
        return lines, tl.arange(0, SIZE)[None, :]
    else:
        return lines % ROWS, lines // ROWS * LINE + tl.arange(0, LINE)[None, :]


@triton.jit
def as_rows(lines: tl.tensor, ROWS: tl.constexpr) -> tl.tensor:
    if lines.shape[0] == ROWS:
        return lines
    else:
        by_row = tl.permute(tl.reshape(lines, lines.shape[0] // ROWS, ROWS, lines.shape[1]), (1, 0, 2))
        return tl.reshape(by_row, ROWS, lines.numel // ROWS)
