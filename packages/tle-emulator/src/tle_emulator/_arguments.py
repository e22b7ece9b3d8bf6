"""Packs a launch's arguments, and keeps track of the global memory that they open up."""

import ctypes
import gc
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from triton_tle.llvm import float_bits

from . import _runtime
from ._errors import EmulatorError
from ._isa import tensor_map
from ._llvm.types import is_float, is_pointer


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
    #: Why there is less memory than the tensor's shape says, if there is.
    shortfall: str = ""


class Arguments:
    """One eight-byte slot a parameter. A pointer's top bits number its region, from one."""

    def __init__(self, types: Sequence[str], values: Sequence[tuple[str, object]], sanitize: bool) -> None:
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
        region = _region(name, value)
        if not self._sanitize and not region.shortfall:
            self.regions.append(Region(name, *_storage(value)))
            return region.start
        self.regions.append(region)
        return region.start | len(self.regions) << _runtime.TAG_SHIFT


def _region(name: str, tensor: torch.Tensor) -> Region:
    """From the tensor's first element to its last, as far as there is memory.

    As on a GPU, a kernel may be given a tensor without memory as long as it does not touch it.
    """
    start, held = _storage(tensor)
    if not held and type(tensor).data_ptr is not torch.Tensor.data_ptr:
        start, held = locate(tensor.data_ptr()) or (0, 0)  # A wrapper that points at the tensor inside it.
    if not held:
        kinds = "its storage was freed, or it is a zero, fake, sparse or wrapper tensor"
        return Region(name, 0, 0, f"it has no storage: {kinds}" if tensor.numel() else "")
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    size = (last + 1) * tensor.element_size() if tensor.numel() else 0
    left = max(start + held - tensor.data_ptr(), 0)
    return Region(name, tensor.data_ptr(), min(size, left), "its storage was shrunk" if left < size else "")


def _storage(tensor: torch.Tensor) -> tuple[int, int]:
    """The start and size of the memory behind a tensor. Some tensors report a size but have none."""
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr() if storage.device.type == "cpu" else 0
    except RuntimeError:
        return 0, 0
    return start, storage.nbytes() if start else 0


def locate(address: int) -> tuple[int, int] | None:
    """Find the live tensor around an address that a kernel has read from a table of pointers."""
    for value in gc.get_objects():
        if type(value) in (torch.Tensor, torch.nn.Parameter):
            start, size = _storage(value)
            if start <= address < start + size:
                return start, size
    return None
