"""What one program may use."""

from triton_tle.plugin import Limits

LIMITS = Limits(shared_bytes=64 * 1024, threads=1024, vector_bytes=16, tiles=True)
