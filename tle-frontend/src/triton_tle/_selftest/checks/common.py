"""Inputs and comparisons. Both are made on the CPU, so no verdict rests on the vendor's torch kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import SkipTest

import torch
import triton
import triton.language as tl

from triton_tle.plugin import Backend, backend_for

#: What an output holds where the kernel has not written it.
UNWRITTEN = 99


def vendor() -> Backend:
    found = backend_for(triton.runtime.driver.active.get_current_target())
    assert found, "the worker runs no check without a vendor"
    return found


def integers(low: int, high: int, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    """Sums and products of small integers are exact in any order, so floats need no tolerance either."""
    return torch.randint(low, high, shape).to(dtype)


def shuffled(count: int) -> torch.Tensor:
    return torch.randperm(count).int()


def output(device: torch.device, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.full(shape, UNWRITTEN, dtype=dtype).to(device)


def expect(what: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
    actual, expected = actual.cpu(), expected.to(actual.dtype).expand(actual.shape)
    wrong = (actual != expected).nonzero()
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{what}: {len(wrong)} of {actual.numel()} values are wrong; the first, at {list(first)}, "
            f"is {actual[first].item()} and should be {expected[first].item()}"
        )


def expect_rows(actual: torch.Tensor, expected: dict[str, torch.Tensor]) -> None:
    for row, (what, values) in zip(actual.cpu(), expected.items(), strict=True):
        expect(what, row, values)


@contextmanager
def needing(feature: str, compile_plain: Callable[[], object]) -> Iterator[None]:
    """If the block fails, and Triton cannot compile a kernel that uses `feature` without TLE either, skip."""
    try:
        yield
    except AssertionError:  # A kernel that gave a result did compile.
        raise
    except Exception:
        try:
            compile_plain()
        except Exception as error:
            reason = str(error.__cause__ or error).strip().rpartition("\n")[2]
            raise SkipTest(f"this Triton has no {feature} here, even without TLE: {reason}") from None
        raise


@triton.jit
def places(ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    """The offsets of a row-major matrix's elements."""
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def double(x: tl.tensor, y: tl.tensor) -> None:
    """A kernel without TLE."""
    i = tl.arange(0, 256)
    tl.store(y + i, tl.load(x + i) * 2)


def load_float64_kernel() -> None:
    """Some GPUs lack the type. Their compilers say so only when the kernel is loaded."""
    double.warmup(torch.float64, torch.float64, grid=(1,))[(1, 1, 1)]
