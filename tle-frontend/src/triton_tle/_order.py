"""What is asked of a sort or a selection, for the compiler's methods and the interpreter's alike.

Values are ordered by integer *keys*: the value that comes first has the greater key. They move as *bits*,
signed integers of the same width, so that no zero's sign or NaN's payload is lost.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import triton.language as tl

from triton_tle._triton.builtins import DType, Tensor

Pair = tuple[Tensor, Tensor]

#: For each float type, the greatest magnitude that is no NaN, as bits.
_GREATEST = {
    "fp8e4nv": 0x7E,
    "fp8e4b8": 0x7F,
    "fp8e4b15": 0x7F,
    "fp8e5": 0x7C,
    "fp8e5b16": 0x7F,
    "fp16": 0x7C00,
    "bf16": 0x7F80,
    "fp32": 0x7F80_0000,
    "fp64": 0x7FF0_0000_0000_0000,
}
#: In these types the sign bit alone is the NaN.
_WITHOUT_NEGATIVE_ZERO = ("fp8e4b8", "fp8e5b16")
_WITHOUT_NAN = ("fp8e4b15",)


@dataclass(frozen=True)
class Order:
    """Both zeros have one key. So have all NaNs, which count as greater than any number."""

    dtype: str
    largest: bool
    #: If set, only so many low bits of an integer count, as an unsigned number.
    low_bits: int | None = None
    #: If set, a NaN is left out. Its key is then below the worst.
    skips_nan: bool = False

    @property
    def width(self) -> int:
        return max(int(tl.dtype(self.dtype).primitive_bitwidth), 8)

    @property
    def unsigned(self) -> bool:
        return bool(tl.dtype(self.dtype).is_int_unsigned())

    @property
    def greatest(self) -> int:
        """0 for integers."""
        return _GREATEST.get(self.dtype, 0)

    @property
    def has_nan(self) -> bool:
        return bool(self.greatest) and self.dtype not in _WITHOUT_NAN

    @property
    def nan_key(self) -> int:
        """Before it is inverted for an order that is not `largest`."""
        return -self.greatest - 1 if self.skips_nan and self.largest else self.greatest + 1

    @property
    def sign_is_nan(self) -> bool:
        return self.dtype in _WITHOUT_NEGATIVE_ZERO

    @property
    def sign(self) -> int:
        return -(1 << self.width - 1)

    @property
    def bits(self) -> DType:
        return tl.dtype(f"int{self.width}")

    @property
    def key(self) -> DType:
        return tl.dtype(f"int{max(self.width, 32)}")

    @property
    def distance(self) -> DType:
        """Holds the difference of any two keys."""
        return tl.dtype(f"uint{max(self.width, 32)}")

    @property
    def native(self) -> DType | None:
        """The float type in which the hardware's comparisons follow this order, if there is one."""
        if not (self.greatest and self.largest) or self.width == 8:
            return None
        return tl.float32 if self.dtype == "bf16" else tl.dtype(self.dtype)

    @property
    def worst_key(self) -> int:
        return self._limits[0]

    @property
    def best_key(self) -> int:
        return self._limits[1]

    @property
    def _limits(self) -> tuple[int, int]:
        if self.greatest:
            least, most = -self.greatest, self.greatest + (self.has_nan and not self.skips_nan)
        else:
            least, most = self.sign, self.sign + 1 if self.dtype == "int1" else ~self.sign
        return (least, most) if self.largest else (~most, ~least)

    @property
    def worst_bits(self) -> int:
        """Those of a value that comes last."""
        key = self.worst_key if self.largest else ~self.worst_key
        if self.greatest:
            return self.sign | -key if key < 0 else self.sign if key > ~self.sign else key
        return key ^ self.sign if self.unsigned else key


class Choice(NamedTuple):
    """Which elements `topk` and `select` give."""

    order: Order
    #: An int32 scalar from 1 to `room`, which is the length of the results.
    k: Tensor
    room: int
    sorted: bool


class Source(NamedTuple):
    """A row of bits in global memory. Its `length` is 0 or more, and has the type of its indices."""

    pointer: Tensor
    length: Tensor
    #: `None` if the elements are adjacent.
    stride: Tensor | None
    expected_length: int | None
    #: Those of the cluster that reads it, or 1.
    programs: int
