"""A row of logits, its tokens' weights, and the sets of its best tokens.

Tokens are ordered by logit, and equal ones by index. Weights become integers before they are added, so that
no sum depends on the order of its terms, and so on the threads that a launch happens to have.
"""

from __future__ import annotations

from typing import NamedTuple

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(1.4426950408889634)
_TINY = tl.constexpr(1e-37)
_GREATEST = tl.constexpr(3.4028234663852886e38)
#: The weight of the best token. The sums of 2^22 such weights fit 64 bits.
_UNIT = tl.constexpr(1 << 31)


class Row(NamedTuple):
    logits: tl.tensor
    size: tl.tensor
    #: Turns a difference of logits into one of binary logarithms. It is positive and finite.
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
    scale = _LOG2_E / tl.where(temperature > _TINY, tl.minimum(temperature, 1 / _TINY), _TINY)
    return Row(logits + offset // VECTOR * VECTOR, size // VECTOR * VECTOR, scale)


@triton.jit
def everything(row: Row) -> Best:
    return Best(tl.full([], float("-inf"), tl.float32), row.size)


@triton.jit
def load(row: Row, tokens: tl.tensor) -> tl.tensor:
    """With -inf past the row's end."""
    # Triton 3.6 garbles a negative constant `other` in vectors of 16 bits, so it must not see one.
    past = tl.where(row.size > 0, float("-inf"), 0.0).to(row.logits.dtype.element_ty)
    return tl.load(row.logits + tokens, mask=tokens < row.size, other=past)


@triton.jit
def without_nan(logits: tl.tensor) -> tl.tensor:
    return tl.where(logits > float("-inf"), logits, float("-inf"))


@triton.jit
def read(row: Row, tokens: tl.tensor) -> tl.tensor:
    """In float32, with -inf for a NaN too."""
    return without_nan(load(row, tokens).to(tl.float32))


@triton.jit
def holds(best: Best, logits: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    return (logits > best.logit) | ((logits == best.logit) & (tokens < best.end))


@triton.jit
def odds(row: Row, logits: tl.tensor, top: tl.tensor) -> tl.tensor:
    """The probability over that of the logit `top`, which is no less. It is 1 for inf, and 0 for -inf."""
    finite = tl.minimum(tl.maximum(top, -_GREATEST), _GREATEST)
    return tl.minimum(tl.exp2((logits - finite) * row.scale), 1.0)


@triton.jit
def weights_of(row: Row, logits: tl.tensor, top: tl.tensor) -> tl.tensor:
    return (odds(row, logits, top) * _UNIT).to(tl.uint32)


@triton.jit
def share_of(total: tl.tensor, fraction: tl.tensor) -> tl.tensor:
    """That part of an integer, rounded down. It is less than all, whatever the `fraction`."""
    inside = tl.where(fraction > 0, tl.minimum(fraction, 1 - 2.0**-24), 0.0)
    return tl.umulhi(total.to(tl.uint64), (inside * 2.0**63).to(tl.uint64) << 1).to(tl.int64)


@triton.jit
def within_top_p(ahead: tl.tensor, total: tl.tensor, top_p: tl.tensor) -> tl.tensor:
    """Top-p keeps the best token, and any other unless those ahead have that share of the weight already."""
    return ahead < tl.where(top_p >= 1, total + 1, tl.maximum(share_of(total, top_p), 1)).to(total.dtype)
