"""Corrects the barrier that Triton 3.8 puts before it frees tensor memory.

That barrier is `aligned`: every thread must reach the same instruction. But workers leave the kernel by
another exit than the default partition, and each exit has its own copy. Triton 3.9 drops the `aligned` too.
"""

from __future__ import annotations

import re
from typing import Any

from triton_tle.plugin import Stage

_ALIGNED = re.compile(
    r"(?<=@llvm\.nvvm\.barrier\.cta\.sync)\.aligned(?=\.all\(i32 0\).*\n.*tcgen05\.dealloc)"
)


def meeting_at_any_exit(stock: Stage) -> Stage:
    def to_llvm(module: Any, metadata: dict[str, Any]) -> Any:
        text = stock(module, metadata)
        # Only a kernel with workers has those exits, and it already declares the barrier without `aligned`.
        return _ALIGNED.sub("", text) if metadata.get("tle_partitions") else text

    return to_llvm
