"""What one program may use."""

from triton_tle.plugin import Limits

# The hardware has room for 1024 threads, but the runtime of MACA 3.7 launches 512 at most.
LIMITS = Limits(shared_bytes=64 * 1024, threads=1024, launch_threads=512, vector_bytes=16, tiles=True)
