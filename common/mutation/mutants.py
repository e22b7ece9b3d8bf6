"""Runs a piece of code once for each barrier in its kernels, without that barrier."""

from __future__ import annotations

import functools
from collections.abc import Callable
from enum import IntEnum

from mutation.marks import Barrier, barriers, without
from tle_emulator import SanitizerError
from tle_emulator._session import Session
from tle_emulator._triton import driving


class Outcome(IntEnum):
    """In rising order of what it shows, so that the greatest speaks for a barrier that several tests use."""

    NEVER_REACHED = 0
    UNNOTICED = 1
    WRONG_BUT_UNFLAGGED = 2
    FLAGGED = 3


def mutate(target: str, run: Callable[[], object], outcomes: dict[Barrier, Outcome]) -> None:
    """Add to `outcomes` the barriers that `run` launches. Call this inside `marks.marking()`."""
    found: set[Barrier] = set()

    @functools.cache
    def note(ir: str) -> str:
        found.update(barriers(ir))
        return ir

    session = Session(target, transform=note)
    with driving(session):
        run()
    reached = {(line.file, line.line) for line in session.report.lines if line.barriers}
    for barrier in sorted(found):
        outcome = outcomes.setdefault(barrier, Outcome.NEVER_REACHED)
        if barrier.mark in reached and outcome != Outcome.FLAGGED:
            outcomes[barrier] = max(outcome, _try_without(target, run, barrier))


def _try_without(target: str, run: Callable[[], object], barrier: Barrier) -> Outcome:
    try:
        with driving(Session(target, transform=functools.cache(lambda ir: without(ir, barrier)))):
            run()
    except SanitizerError:
        return Outcome.FLAGGED
    except AssertionError:
        return Outcome.WRONG_BUT_UNFLAGGED
    return Outcome.UNNOTICED
