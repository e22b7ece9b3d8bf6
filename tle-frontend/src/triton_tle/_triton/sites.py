"""The *site* that an interpreted kernel has reached: one op of the code that the compiler would generate.

The compiler inlines helpers and unrolls static loops, so a site is a chain of calls and the turns of those
loops. It is equal in all programs, and in every turn of a run-time loop.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from triton.runtime import interpreter as stock

from triton_tle._triton.interpreter import is_users_code


@dataclass
class _Strand:
    """A program or a partition."""

    origin: Hashable
    #: The turn of each `static_range` that it is in.
    turns: dict[object, int] = field(default_factory=dict)
    #: How often it has been at each place inside a comprehension.
    visits: Counter[Hashable] = field(default_factory=Counter)


_STRAND: ContextVar[_Strand] = ContextVar("strand")


def run_from(origin: Hashable, function: Callable[[], Any]) -> Any:
    """Call `function`. The sites inside it start at `origin`, whatever thread it runs on."""
    token = _STRAND.set(_Strand(origin))
    try:
        return function()
    finally:
        _STRAND.reset(token)


def here() -> Hashable:
    """Only inside `run_from`."""
    strand, calls = _STRAND.get(), []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code is not run_from.__code__:
        calls.append((frame.f_code.co_filename, *_call(frame.f_code, frame.f_lasti)))
        frame = frame.f_back
    site = strand.origin, tuple(calls), tuple(strand.turns.values())
    if any(in_comprehension for *_, in_comprehension in calls):
        strand.visits[site] += 1
    return site, strand.visits[site]


@functools.lru_cache(4096)
def _call(code: CodeType, offset: int) -> tuple[Hashable, bool]:
    """Where the call at `offset` is, and whether that is in one of the kernel's list comprehensions."""
    later = [each.opname for each in dis.get_instructions(code) if each.offset > offset]
    steps = itertools.pairwise(itertools.takewhile("FOR_ITER".__ne__, later))
    appends = any(first == "LIST_APPEND" and second.startswith("JUMP") for first, second in steps)
    place: Hashable = code.co_firstlineno, offset
    if sys.version_info >= (3, 11):  # A call's offset changes when Python specialises it.
        place = next(itertools.islice(code.co_positions(), offset // 2, None))
    return place, appends and is_users_code(code)


def _static_range(stock_range: Callable[..., Any], *args: object, **kwargs: object) -> Iterator[Any]:
    turns, loop = _STRAND.get(_Strand(None)).turns, object()
    try:
        for turn, value in enumerate(stock_range(*args, **kwargs)):
            turns[loop] = turn
            yield value
    finally:
        turns.pop(loop, None)


@contextlib.contextmanager
def counting_unrolled_loops() -> Iterator[None]:
    """Around a launch that asks for sites. Triton patches `static_range` again at each call of a helper."""
    stock_patch = stock._patch_lang_core

    def patch(language: Any, *scope: Any) -> None:
        stock_patch(language, *scope)
        set_attr = scope[0].set_attr if scope else setattr
        set_attr(language, "static_range", functools.partial(_static_range, language.static_range))

    stock._patch_lang_core = patch
    try:
        yield
    finally:
        stock._patch_lang_core = stock_patch
