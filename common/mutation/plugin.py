"""A pytest plugin that mutates the barriers of every test it runs, and fails if too few are flagged.

pytest common/conformance --tle-target=emulate:nvidia -p mutation.plugin
"""

from __future__ import annotations

import contextlib
import inspect

import pytest

from mutation.marks import INTERNAL, ORDERING, Barrier, marking
from mutation.mutants import Outcome, mutate

_REQUIRED = 0.95


def pytest_configure(config: pytest.Config) -> None:
    names = config.getoption("--tle-target") or []
    if len(names) != 1 or not names[0].startswith("emulate:"):
        raise pytest.UsageError("barrier mutation needs exactly one --tle-target=emulate:VENDOR[:ARCH]")
    if config.getoption("numprocesses", None):
        raise pytest.UsageError("barrier mutation counts in one process: leave out -n")

    stack = contextlib.ExitStack()
    stack.enter_context(marking())
    config.add_cleanup(stack.close)
    config.pluginmanager.register(_Mutation(names[0].removeprefix("emulate:")))


class _Mutation:
    def __init__(self, target: str) -> None:
        self._target = target
        self._outcomes: dict[Barrier, Outcome] = {}
        self._first_test: dict[Barrier, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if "target" not in pyfuncitem.funcargs:
            return None
        names = inspect.signature(pyfuncitem.obj).parameters
        arguments = {name: value for name, value in pyfuncitem.funcargs.items() if name in names}
        mutate(self._target, lambda: pyfuncitem.obj(**arguments), self._outcomes)
        self._first_test = dict.fromkeys(self._outcomes, pyfuncitem.name) | self._first_test
        return True

    def _score(self, kind: str) -> tuple[int, int]:
        outcomes = [outcome for barrier, outcome in self._outcomes.items() if barrier.kind == kind]
        return outcomes.count(Outcome.FLAGGED), len(outcomes)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        flagged, total = self._score(ORDERING)
        if not total or flagged < _REQUIRED * total:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("barrier mutation")
        for barrier, outcome in self._outcomes.items():
            if outcome != Outcome.FLAGGED:
                verdict, test = outcome.name.lower().replace("_", " "), self._first_test[barrier]
                terminalreporter.line(f"{verdict}: {barrier.kind} barrier at {barrier.position} in {test}")
        for kind, need in ((ORDERING, f", and {_REQUIRED:.0%} must be"), (INTERNAL, "")):
            flagged, total = self._score(kind)
            terminalreporter.line(
                f"{kind} barriers: {flagged} of {total} flagged ({flagged / (total or 1):.1%}{need})"
            )
