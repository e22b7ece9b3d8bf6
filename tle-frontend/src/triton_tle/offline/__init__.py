"""What a vendor's offline target is made of: stock Triton's AMD stages, and a rewriter of their LLVM IR."""

from triton_tle._triton.offline import Host
from triton_tle.offline._retarget import Call, Machine, Rule, retarget
from triton_tle.offline._rules import ARITHMETIC, printing

__all__ = ["ARITHMETIC", "Call", "Host", "Machine", "Rule", "printing", "retarget"]
