"""What a kernel's instructions say about handing data from one program to another in global memory."""

import functools
import operator
import re
from collections.abc import Iterable
from enum import IntFlag

#: In PTX, as NVVM's intrinsic or as LLVM's instruction. Proxy fences and those of one program do not match.
_FENCE = re.compile(
    r"\bfence(\.(sc|acq_rel|acquire|release))?\.(cluster|gpu|sys)\b|\bmembar\.(gl|sys)\b"
    r'|^\s*fence (?!syncscope\("block"\))',
    re.MULTILINE,
)


class Ordering(IntFlag):
    NONE = 0
    ATOMIC = 1
    ACQUIRES = 2
    RELEASES = 4


_MARKS = {
    "acquire": Ordering.ACQUIRES,
    "release": Ordering.RELEASES,
    **dict.fromkeys(("acq_rel", "seq_cst"), Ordering.ACQUIRES | Ordering.RELEASES),
    # A load that passes the first-level cache may be a poll, and GPUs run many such hand-overs correctly.
    **dict.fromkeys(("volatile", "cg", "cv"), Ordering.ACQUIRES),
}


def ordering_of(marks: Iterable[str]) -> Ordering:
    """`marks` are the modifiers of a PTX instruction, or the words of an LLVM one."""
    return functools.reduce(operator.or_, (_MARKS[mark] for mark in marks if mark in _MARKS), Ordering.NONE)


def has_fence(ir: str) -> bool:
    """With a fence, any store may publish data, so the sanitiser cannot tell a hand-over from a race."""
    return _FENCE.search(ir) is not None
