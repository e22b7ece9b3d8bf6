"""Shared local memory as LLVM's own instructions. Shuffles and scans use the library's sub-group shuffle."""

from triton_tle.portable import PortableLowering


class SubGroups(PortableLowering):
    scope = "workgroup"
    # Intel's compiler has no 16-bit atomics on most GPUs.
    word_atomics = True
