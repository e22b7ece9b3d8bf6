"""Tuned PyTorch operators written in Triton Language Extensions."""

from tle_ops._topk.api import topk

__all__ = ["topk"]
