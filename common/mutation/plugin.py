"""A pytest plugin that mutates the synchronisation of every test it runs, and fails if too few are flagged.

pytest common/conformance --tle-target=emulate:nvidia -p mutation.plugin
"""

from __future__ import annotations

import contextlib
import inspect

import pytest

from mutation.marks import INTERNAL, ORDERING, SIGNALS, Piece, marking
from mutation.meshes import MESHES
from mutation.mutants import Outcome, mutate

_REQUIRED = 0.95
#: Each of these groups must reach that share by itself.
_HELD = {
    "ordering barriers": (ORDERING,),
    "waits, arrivals and fences": SIGNALS,
    "order between programs": MESHES,
}


def pytest_configure(config: pytest.Config) -> None:
    names = config.getoption("--tle-target") or []
    if len(names) != 1 or not names[0].startswith("emulate:"):
        raise pytest.UsageError("mutation needs exactly one --tle-target=emulate:VENDOR[:ARCH]")
    if config.getoption("numprocesses", None):
        raise pytest.UsageError("mutation counts in one process: leave out -n")

    stack = contextlib.ExitStack()
    stack.enter_context(marking())
    config.add_cleanup(stack.close)
    config.pluginmanager.register(_Mutation(names[0].removeprefix("emulate:")))


class _Mutation:
    def __init__(self, target: str) -> None:
        self._target = target
        self._outcomes: dict[Piece, Outcome] = {}
        self._first_test: dict[Piece, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if "target" not in pyfuncitem.funcargs:
            return None
        names = inspect.signature(pyfuncitem.obj).parameters
        arguments = {name: value for name, value in pyfuncitem.funcargs.items() if name in names}
        mutate(self._target, lambda: pyfuncitem.obj(**arguments), self._outcomes)
        self._first_test = dict.fromkeys(self._outcomes, pyfuncitem.name) | self._first_test
        return True

    def _score(self, kinds: tuple[str, ...]) -> tuple[int, int]:
        outcomes = [outcome for piece, outcome in self._outcomes.items() if piece.kind in kinds]
        return outcomes.count(Outcome.FLAGGED), len(outcomes)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        scores = [self._score(kinds) for kinds in _HELD.values()]
        if not any(total for _, total in scores) or any(
            flagged < _REQUIRED * total for flagged, total in scores
        ):
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("mutation")
        for piece, outcome in self._outcomes.items():
            if outcome != Outcome.FLAGGED:
                verdict, test = outcome.name.lower().replace("_", " "), self._first_test[piece]
                terminalreporter.line(f"{verdict}: {piece.kind} at {piece.position} in {test}")
        groups: dict[str, tuple[str, ...]] = {"internal barriers": (INTERNAL,)}
        for name, kinds in _HELD.items():
            groups |= {name: kinds} | {f"  {kind}": (kind,) for kind in kinds if len(kinds) > 1}
        for name, kinds in groups.items():
            flagged, total = self._score(kinds)
            need = f", and {_REQUIRED:.0%} must be" if name in _HELD else ""
            if total:
                terminalreporter.line(f"{name}: {flagged} of {total} flagged ({flagged / total:.1%}{need})")
