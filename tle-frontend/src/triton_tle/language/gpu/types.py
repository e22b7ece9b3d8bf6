"""The types of `tle.gpu`."""

from triton_tle.language.gpu._barriers import PENDING, READY, barrier
from triton_tle.language.gpu._buffer import buffered_tensor, buffered_tensor_type
from triton_tle.language.gpu._encodings import (
    BlockEncoding,
    DotOperandEncoding,
    MmaEncoding,
    SlicedEncoding,
    distributed_encoding,
)
from triton_tle.language.gpu._layouts import (
    layout,
    nv_mma_shared_layout,
    scope,
    shared_layout,
    smem,
    swizzled_shared_layout,
    tensor_memory_layout,
    tmem,
)

__all__ = [
    "PENDING",
    "READY",
    "BlockEncoding",
    "DotOperandEncoding",
    "MmaEncoding",
    "SlicedEncoding",
    "barrier",
    "buffered_tensor",
    "buffered_tensor_type",
    "distributed_encoding",
    "layout",
    "nv_mma_shared_layout",
    "scope",
    "shared_layout",
    "smem",
    "swizzled_shared_layout",
    "tensor_memory_layout",
    "tmem",
]
