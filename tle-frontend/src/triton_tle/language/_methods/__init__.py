"""How compiled kernels sort, select and count: Triton functions on buffers, atomics and scans.

Their tensors are matrices, and each row is a problem of its own.
"""
