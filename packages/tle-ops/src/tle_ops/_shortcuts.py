"""Lets an eager call skip the checks and the planning that one just like it has been through.

Those take longer than a small kernel runs. Their outcome depends only on a call's settings, and on all about
its tensors but their addresses and values. The guards of `torch.compile` compare most of that, in C++.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
import triton

from tle_ops import _device, _library
from tle_ops._launch import LARGE_STORAGE, REHEARSAL
from tle_ops._sizes import span

#: What calls are looked up by, and this one's tensors.
Key = tuple[tuple[Any, ...], list[torch.Tensor]] | None
_Call = TypeVar("_Call", bound=Callable[..., Any])

_KNOBS = triton.knobs.runtime
#: A setting of any other type might change while it stays the same object.
_CONSTANTS = frozenset((int, float, bool, str, type(None), torch.dtype))
#: The most keys, each of a few KiB, and the most calls for one, which may differ in strides, types or modes.
_KEYS, _CALLS = 4096, 8


class _Shortcut(NamedTuple):
    call: Callable[..., Any]
    place: torch.device
    #: Of the tensors' types, devices, shapes and strides, and of all that changes their dispatch.
    guards: Any
    #: For each tensor: whether it is aligned and its storage is large, an element's bytes, and all its bytes.
    storages: list[tuple[bool, bool, int, int]]


_shortcuts: dict[tuple[Any, ...], list[_Shortcut]] = {}
forget = _shortcuts.clear


def find(
    name: str, inputs: tuple[Any, ...], settings: tuple[Any, ...], out: tuple[Any, ...] = ()
) -> tuple[Key, Callable[..., Any] | None]:
    """What was kept for such a call, if anything, or else a key for `keep`. Nothing has been checked."""
    if torch.compiler.is_compiling() or type(inputs[0]) is not torch.Tensor or not _library.is_eager():
        return None, None
    tensors = [x for x in inputs + out if x is not None]
    try:
        # The types count, since 1, 1.0 and True are equal.
        types = tuple(map(type, inputs + settings + out))
        driver = _KNOBS.interpret or triton.runtime.driver.active
        known = _shortcuts.get(key := (settings, types, name, inputs[0].shape, driver), ())
    except (RuntimeError, TypeError):  # A nested tensor, a list or no GPU: the checks will name the cause.
        return None, None
    for call, place, guards, storages in known:
        if guards.check(*tensors) and _lie_alike(tensors, storages):
            fits = _device.is_selected(place) and (not out or _are_writable(out, tensors))
            return None, call if fits else None
    return (key, tensors), None


def _lie_alike(tensors: list[torch.Tensor], storages: list[tuple[bool, bool, int, int]]) -> bool:
    for x, (aligned, large, itemsize, needed) in zip(tensors, storages, strict=False):
        size = x.untyped_storage().nbytes()
        if (x.data_ptr() % 16 == 0) is not aligned or (size >= LARGE_STORAGE) is not large:
            return False
        if size < needed + x.storage_offset() * itemsize:
            return False
    return True


def _are_writable(out: tuple[torch.Tensor, ...], tensors: list[torch.Tensor]) -> bool:
    """Whether each is sure to be apart from the other `tensors`, which end with them.

    Whole storages are compared, which is quicker than `_arguments.overlap`. If they meet, the checks decide.
    """
    storages = [x.untyped_storage() for x in tensors]
    extents = [(start := storage.data_ptr(), start + storage.nbytes()) for storage in storages]
    for x in reversed(out):
        start, end = extents.pop()
        if _library.is_frozen(x) or any(first < end and start < last for first, last in extents):
            return False
    return True


def keep(key: Key, call: _Call) -> _Call:
    """Let `find` give `call` for others like this plain one. It must hold on to none of its tensors."""
    if key is None or REHEARSAL.get():
        return call
    known, tensors = key
    # The guards never pass a tensor that comes twice.
    if _CONSTANTS.issuperset(map(type, known[0])) and len(set(map(id, tensors))) == len(tensors):
        sizes, strides = [list(x.shape) for x in tensors], [list(x.stride()) for x in tensors]
        guards = _library.GUARDS.TensorGuards(
            *tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides
        )
        if len(_shortcuts) >= _KEYS:
            forget()
        shortcut = _Shortcut(call, tensors[0].device, guards, list(map(_storage_of, tensors)))
        _shortcuts[known] = [shortcut, *_shortcuts.get(known, ())][:_CALLS]
    return call


def _storage_of(x: torch.Tensor) -> tuple[bool, bool, int, int]:
    needed = span(x.shape, x.stride()) * x.itemsize if x.numel() else 0
    return x.data_ptr() % 16 == 0, x.untyped_storage().nbytes() >= LARGE_STORAGE, x.itemsize, needed
