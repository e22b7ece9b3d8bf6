"""Checks of arguments, which raise the kinds of error that torch does."""

from __future__ import annotations

import numbers
import operator
from typing import SupportsIndex

import torch

from tle_ops._sizes import span

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)


def dense(function: str, name: str, value: object) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{function}(): {name} must be a tensor, got {type(value).__name__}")
    if value.layout != torch.strided or value.is_nested:
        found = "a nested tensor" if value.is_nested else value.layout
        raise NotImplementedError(f"{function}(): {name} must be dense, got {found}")


def stored(function: str, name: str, value: torch.Tensor) -> None:
    """Sharding and offloading free a tensor's storage but keep its shape, which a kernel would trust."""
    size, itemsize = value.nbytes, value.itemsize
    if not size:
        return
    if not value.is_contiguous():
        size = span(value.shape, value.stride()) * itemsize
    size += int(value.storage_offset()) * itemsize
    if (held := value.untyped_storage().nbytes()) < size:
        raise RuntimeError(
            f"{function}(): {name} needs {size} bytes of storage, but has {held}; was its storage freed?"
        )


def stored_if_real(function: str, name: str, value: torch.Tensor) -> None:
    """`stored`, for a tensor that the dispatcher has not yet unwrapped."""
    if torch.compiler.is_compiling() or torch._C._dispatch_isTensorSubclassLike(value):
        return
    if not value._is_zerotensor():
        stored(function, name, value)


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


def floats(function: str, name: str, value: torch.Tensor, length: int, place: torch.device) -> None:
    if value.dtype not in FLOATS or value.shape != (length,) or value.device != place:
        raise RuntimeError(
            f"{function}(): {name} must hold floats, of shape ({length},), on {place}; "
            f"got {value.dtype}, of shape {tuple(value.shape)}, on {value.device}"
        )


def table(function: str, name: str, value: torch.Tensor, shape: tuple[int, ...], place: torch.device) -> None:
    """A tensor of indices that goes with the input."""
    if value.dtype not in (torch.int32, torch.int64) or value.shape != shape or value.device != place:
        raise RuntimeError(
            f"{function}(): {name} must be int32 or int64, of shape {shape}, on {place}; "
            f"got {value.dtype}, of shape {tuple(value.shape)}, on {value.device}"
        )


def output(
    function: str,
    name: str,
    value: torch.Tensor,
    shape: tuple[int, ...],
    dtype: torch.dtype,
    place: torch.device,
) -> None:
    """A tensor given as `out`. Unlike torch, an operator never resizes it."""
    dense(function, name, value)
    if value.dtype != dtype or value.shape != shape or value.device != place:
        raise RuntimeError(
            f"{function}(): {name} must be {dtype}, of shape {tuple(shape)}, on {place}; "
            f"got {value.dtype}, of shape {tuple(value.shape)}, on {value.device}"
        )


def overlap(left: torch.Tensor, right: torch.Tensor) -> bool:
    """Whether the bytes from the first element to the last of two plain tensors meet.

    Their storages do not tell: DLPack and NumPy can give each view of one buffer a storage of its own.
    """
    if not left.numel() * right.numel():
        return False
    ends = [each.data_ptr() + span(each.shape, each.stride()) * each.itemsize for each in (left, right)]
    return max(left.data_ptr(), right.data_ptr()) < min(ends)


def real(function: str, name: str, value: object) -> float:
    if type(value) is float or isinstance(value, torch.SymFloat):
        return value  # type: ignore[return-value]
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{function}(): {name} must be a number, got {type(value).__name__}")
    return float(value)


def matrix(function: str, name: str, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    """Scores or logits, with a row for each token."""
    if len(shape) != 2 or dtype not in FLOATS[:3]:
        raise RuntimeError(
            f"{function}(): {name} must be a matrix of float16, bfloat16 or float32, "
            f"got {len(shape)} dimensions of {dtype}"
        )
    if shape[0] >= 1 << 31 or shape[1] >= 1 << 31:
        raise RuntimeError(f"{function}(): each size of {name} must be below 2^31, got {tuple(shape)}")


def packed(function: str, name: str, value: torch.Tensor | None) -> torch.Tensor | None:
    """A small plain tensor, as kernels read it."""
    if value is None:
        return None
    stored(function, name, value)
    return value.contiguous()
