"""Tensor memory: when each buffer is allocated, in which columns, and how its elements are spread."""
