"""Shared local memory as LLVM's own instructions. Shuffles and scans use the library's sub-group shuffle."""

from triton_tle.portable import PortableLowering


class SubGroups(PortableLowering):
    scope = "workgroup"
