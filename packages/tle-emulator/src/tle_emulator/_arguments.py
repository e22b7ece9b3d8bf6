"""Packs a launch's arguments, and keeps track of the global memory that they open up."""

import ctypes
import gc
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from . import _runtime
from ._errors import EmulatorError
from ._isa import tensor_map
from ._llvm.types import float_bits, is_float, is_pointer


class TensorMap(NamedTuple):
    """A descriptor for NVIDIA's tensor copies. Axes are outermost first, and strides are in bytes."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    element: int
    swizzle: int
    nan_fill: bool


class Region(NamedTuple):
    name: str
    start: int
    size: int


class Arguments:
    """One eight-byte slot a parameter. A pointer's top bits number its region, from one."""

    def __init__(self, types: Sequence[str], values: Sequence[tuple[str, Any]], sanitize: bool) -> None:
        if len(types) != len(values):
            raise EmulatorError(f"the lowered kernel takes {len(types)} arguments, but got {len(values)}")
        self.regions: list[Region] = []
        self._sanitize = sanitize
        self._owned: list[torch.Tensor] = []
        slots = [self._slot(kind, name, value) for kind, (name, value) in zip(types, values, strict=True)]
        self.packed = struct.pack(f"{len(slots)}Q", *(slot % 2**64 for slot in slots))

    def _slot(self, kind: str, name: str, value: Any) -> int:
        if is_float(kind):
            return float_bits(kind, float(value))
        if not is_pointer(kind):
            return operator.index(value)
        if isinstance(value, TensorMap):
            data = tensor_map.pack(self._pointer(name, value.base), *value[1:])
            self._owned.append(torch.empty(len(data), dtype=torch.uint8, device="cpu"))
            ctypes.memmove(self._owned[-1].data_ptr(), data, len(data))
            return self._pointer(f"the descriptor of {name}", self._owned[-1])
        return self._pointer(name, value)

    def _pointer(self, name: str, value: Any) -> int:
        if value is None or isinstance(value, int):
            return value or 0
        if not isinstance(value, torch.Tensor):
            return operator.index(value.data_ptr())
        if value.device.type != "cpu":
            raise EmulatorError(f"the emulator needs CPU tensors, but {name} is on {value.device}")
        if not self._sanitize:
            self.regions.append(Region(name, *_storage(value)))
            return value.data_ptr()
        last = sum((size - 1) * stride for size, stride in zip(value.shape, value.stride(), strict=True))
        size = (last + 1) * value.element_size() if value.numel() else 0
        self.regions.append(Region(name, value.data_ptr(), size))
        return value.data_ptr() | len(self.regions) << _runtime.TAG_SHIFT


def _storage(tensor: torch.Tensor) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def locate(address: int) -> tuple[int, int] | None:
    """Find the live tensor around an address that a kernel has read from a table of pointers."""
    for value in gc.get_objects():
        if (
            type(value) in (torch.Tensor, torch.nn.Parameter)
            and value.is_cpu
            and value.layout == torch.strided
        ):
            start, size = _storage(value)
            if start <= address < start + size:
                return start, size
    return None
