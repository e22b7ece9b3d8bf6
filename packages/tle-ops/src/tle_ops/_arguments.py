"""Checks of arguments, which raise the kinds of error that torch does."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import torch
from torch.autograd import forward_ad

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)


def dense(function: str, name: str, value: object) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{function}(): {name} must be a tensor, got {type(value).__name__}")
    if value.layout != torch.strided:
        raise NotImplementedError(f"{function}(): {name} must be dense, got {value.layout}")


def no_tangent(function: str, x: torch.Tensor) -> None:
    """`torch.library` has no forward mode, and would silently give a derivative of zero."""
    if torch.compiler.is_compiling():
        return
    if forward_ad.unpack_dual(x).tangent is not None:  # type: ignore[no-untyped-call]
        raise NotImplementedError(f"{function}(): has no forward-mode derivative; use reverse mode")


def integer(function: str, name: str, value: SupportsIndex) -> int:
    if type(value) is int or isinstance(value, torch.SymInt):
        return value  # type: ignore[return-value]
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{function}(): {name} must be an integer, got {type(value).__name__}")
    return operator.index(value)


def flag(function: str, name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{function}(): {name} must be a bool, got {type(value).__name__}")


def dimension(function: str, dim: int, rank: int) -> int:
    """`dim`, counted from the front. A 0-d tensor has one dimension here."""
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"{function}(): dim must be from {-rank} to {rank - 1}, got {dim}")
    return dim % rank


def table(function: str, name: str, value: torch.Tensor, shape: tuple[int, ...], place: torch.device) -> None:
    """A tensor of indices that goes with the input."""
    if value.dtype not in (torch.int32, torch.int64) or value.shape != shape or value.device != place:
        raise RuntimeError(
            f"{function}(): {name} must be int32 or int64, of shape {shape}, on {place}; "
            f"got {value.dtype}, of shape {tuple(value.shape)}, on {value.device}"
        )
