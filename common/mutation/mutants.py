"""Runs a piece of code once for each barrier, wait, arrival and fence in its kernels, without that one.

An atomic of a cluster's scope is not removed, but narrowed to its program.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from enum import IntEnum

from mutation.marks import Piece, pieces, replaced
from tle_emulator import DeviceAssertionError, SanitizerError
from tle_emulator._session import Session
from tle_emulator._triton import driving

_TRAP = "  call void @llvm.trap()\n"


class Outcome(IntEnum):
    """In rising order of what it shows, so that the greatest speaks for a piece that several tests use."""

    NEVER_REACHED = 0
    UNNOTICED = 1
    WRONG_BUT_UNFLAGGED = 2
    FLAGGED = 3


def mutate(target: str, run: Callable[[], object], outcomes: dict[Piece, Outcome]) -> None:
    """Add to `outcomes` the pieces that `run` launches. Call this inside `marks.marking()`."""
    found: set[Piece] = set()

    def note(ir: str) -> str:
        found.update(pieces(ir))
        return ir

    _run(target, run, note)
    for piece in sorted(found):
        if (outcome := outcomes.get(piece, Outcome.NEVER_REACHED)) != Outcome.FLAGGED:
            outcomes[piece] = max(outcome, _try_without(target, run, piece))


def _run(target: str, run: Callable[[], object], transform: Callable[[str], str]) -> None:
    with driving(Session(target, transform=functools.cache(transform))):
        run()


def _try_without(target: str, run: Callable[[], object], piece: Piece) -> Outcome:
    try:
        _run(target, run, lambda ir: replaced(ir, piece))
    except SanitizerError:
        return Outcome.FLAGGED
    except AssertionError:
        return Outcome.WRONG_BUT_UNFLAGGED
    try:
        _run(target, run, lambda ir: replaced(ir, piece, _TRAP))
    except DeviceAssertionError:
        return Outcome.UNNOTICED
    return Outcome.NEVER_REACHED
