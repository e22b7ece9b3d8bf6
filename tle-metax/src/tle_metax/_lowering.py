"""Shared-memory accesses as LLVM's own instructions. Shuffles and scans use the library's `bpermute`."""

from triton_tle.portable import PortableLowering


class Maca(PortableLowering):
    scope = "block"
    # Its Triton lowers bfloat16 to i16, and nothing shows that mxcc has 16-bit atomics in shared memory.
    word_atomics = True
