"""Staged buffers: kept in Triton's own descriptors, so that copies and dots can use them directly."""
