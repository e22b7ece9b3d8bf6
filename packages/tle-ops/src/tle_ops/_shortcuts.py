"""Lets an eager call skip the checks and the planning that one just like it has been through.

Those take longer than a small kernel runs. Their outcome depends only on a call's *key*: its settings, and
all about its tensors but their addresses and values.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch
import triton

from tle_ops import _device, _library

Key = tuple[Any, ...] | None
_Call = TypeVar("_Call", bound=Callable[..., Any])

_KNOBS = triton.knobs.runtime
#: A setting of any other type might change while it stays the same object.
_CONSTANTS = frozenset((int, float, bool, str, type(None), torch.dtype))
#: A key with its call takes a few KiB.
_MOST = 4096
_calls: dict[Key, Callable[..., Any]] = {}
forget = _calls.clear


def find(
    name: str, tensors: tuple[Any, ...], settings: tuple[Any, ...], out: tuple[Any, ...] = ()
) -> tuple[Key, Callable[..., Any] | None]:
    """The key of a plain call on the current device, and what was kept for it. Nothing has been checked."""
    if torch.compiler.is_compiling() or not _library.is_eager():
        return None, None
    # The types count, since 1, 1.0 and True are equal.
    key, storages = [name, tuple(map(type, settings)), settings, len(out)], []
    try:
        for x in tensors + out:
            if x is None:
                key.append(None)
            elif _library.is_plain_tensor(x):
                storages.append(storage := x.untyped_storage())
                place, size = x.device, storage.nbytes()
                key += x.dtype, place, x.shape, x.stride(), x.data_ptr() % 16, size, x.storage_offset()
            else:
                return None, None
        if not storages or not _device.is_selected(place) or (out and not _are_writable(out, storages)):
            return None, None
        known = *key, _KNOBS.interpret or triton.runtime.driver.active
        return known, _calls.get(known)
    except (
        RuntimeError,
        TypeError,
    ):  # Such as for a nested tensor, or a list. The checks will name the cause.
        return None, None


def _are_writable(out: tuple[Any, ...], storages: list[torch.UntypedStorage]) -> bool:
    """Whether each is sure to be apart from all other tensors. Their storages come last."""
    starts = [storage.data_ptr() for storage in storages]
    for each, start in zip(reversed(out), reversed(starts), strict=False):
        if each is None or starts.count(start) > 1 or _library.is_frozen(each):
            return False
    return True


def keep(key: Key, call: _Call) -> _Call:
    """From now on `find` gives `call` for this key. It must hold on to no tensor of the caller's."""
    if key is not None and _CONSTANTS.issuperset(key[1]):
        if len(_calls) >= _MOST:
            forget()
        _calls[key] = call
    return call
