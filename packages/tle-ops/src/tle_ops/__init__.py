"""Tuned PyTorch operators written in Triton Language Extensions."""

import triton_tle.language  # noqa: F401  # First, because it says what to do if Triton is missing or too old.
from tle_ops._bincount.api import bincount
from tle_ops._cumsum.api import cumsum
from tle_ops._moe.api import moe_align_block_size
from tle_ops._route.api import route
from tle_ops._sample.api import mask_logits, sample
from tle_ops._select.api import select
from tle_ops._topk.api import topk
from tle_ops._topk.sharded import sharded_topk
from tle_ops._warmup import warmup

__all__ = [
    "bincount",
    "cumsum",
    "mask_logits",
    "moe_align_block_size",
    "route",
    "sample",
    "select",
    "sharded_topk",
    "topk",
    "warmup",
]
