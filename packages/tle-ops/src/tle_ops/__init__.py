"""Tuned PyTorch operators written in Triton Language Extensions."""

import triton_tle.language  # noqa: F401  # First, because it says what to do if Triton is missing or too old.
from tle_ops._bincount.api import bincount
from tle_ops._cumsum.api import cumsum
from tle_ops._moe.api import moe_align_block_size
from tle_ops._topk.api import topk
from tle_ops._topk.sharded import sharded_topk

__all__ = ["bincount", "cumsum", "moe_align_block_size", "sharded_topk", "topk"]
