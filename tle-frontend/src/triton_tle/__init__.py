"""Triton Language Extensions for stock Triton.

Kernels import `triton_tle.language`, or the same module as `triton.experimental.tle.language`.
Vendors implement `triton_tle.plugin`. `import triton` loads this file, so it imports nothing.
"""
