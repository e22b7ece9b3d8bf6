"""Shared-memory accesses as LLVM's own instructions. Shuffles and scans use the library's `bpermute`."""

from triton_tle.portable import PortableLowering


class Maca(PortableLowering):
    scope = "block"
