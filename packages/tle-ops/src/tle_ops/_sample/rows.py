"""A row of logits, its tokens' weights, and the sets of its best tokens.

Tokens are ordered by logit, and equal ones by index. Weights become integers before they are added, so that
no sum depends on the order of its terms, and so on the threads that a launch happens to have.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(1.4426950408889634)
#: The weight of the best token. The sums of 2^22 such weights fit 64 bits.
UNIT = tl.constexpr(1 << 31)


class Row(NamedTuple):
    logits: tl.tensor
    size: tl.tensor
    #: Turns a difference of logits into one of binary logarithms. It is infinite for a temperature of 0.
    scale: tl.tensor


class Best(NamedTuple):
    """The tokens whose logits exceed `logit`, and those that equal it at an index before `end`."""

    logit: tl.tensor
    end: tl.tensor


@triton.jit
def setting(each: tl.tensor, common: tl.tensor, row: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """The row's own, unless `each` is `None`."""
    return tl.cast(common if each is None else tl.load(each + row), DTYPE)


@triton.jit
def row_at(
    logits: tl.tensor, offset: tl.tensor, size: tl.tensor, temperature: tl.tensor, VECTOR: tl.constexpr
) -> Row:
    """`offset` and `size` are multiples of `VECTOR`."""
    scale = tl.where(temperature > 0, _LOG2_E / temperature, float("inf"))
    return Row(logits + offset // VECTOR * VECTOR, size // VECTOR * VECTOR, scale)


@triton.jit
def everything(row: Row) -> Best:
    return Best(tl.full([], float("-inf"), tl.float32), row.size)


@triton.jit
def load(row: Row, tokens: tl.tensor) -> tl.tensor:
    return tl.load(row.logits + tokens, mask=tokens < row.size, other=0)


@triton.jit
def cleaned(row: Row, loaded: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    """In float32, with -inf for a NaN and past the row's end."""
    logits = loaded.to(tl.float32)
    return tl.where((logits > float("-inf")) & (tokens < row.size), logits, float("-inf"))


@triton.jit
def read(row: Row, tokens: tl.tensor) -> tl.tensor:
    return cleaned(row, load(row, tokens), tokens)


@triton.jit
def holds(best: Best, logits: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    return (logits > best.logit) | ((logits == best.logit) & (tokens < best.end))


@triton.jit
def odds(row: Row, logits: tl.tensor, top: tl.tensor) -> tl.tensor:
    """The probability over that of the logit `top`, which is no less. Even an infinite `top` has 1."""
    return tl.where(logits < top, tl.exp2((logits - top) * row.scale), 1.0)


@triton.jit
def weights_of(row: Row, logits: tl.tensor, top: tl.tensor) -> tl.tensor:
    return (odds(row, logits, top) * UNIT).to(tl.uint32)


@triton.jit
def share_of(total: tl.tensor, fraction: tl.tensor) -> tl.tensor:
    """That part of an integer, rounded down. It is less than all, whatever the `fraction`."""
    inside = tl.where(fraction > 0, tl.minimum(fraction, 1 - 2.0**-24), 0.0)
    return tl.umulhi(total.to(tl.uint64), (inside * 2.0**63).to(tl.uint64) << 1).to(tl.int64)


@triton.jit
def within_top_p(ahead: tl.tensor, total: tl.tensor, top_p: tl.tensor) -> tl.tensor:
    """Top-p keeps the best token, and any other unless those ahead have that share of the weight already."""
    return (ahead < tl.maximum(share_of(total, top_p), 1)) | (top_p >= 1)
