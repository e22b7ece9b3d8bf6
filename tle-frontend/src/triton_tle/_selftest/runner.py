"""Runs checks in turn, and replaces the worker when one has hung it, crashed it or spoilt its GPU context."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from triton_tle._selftest.process import Worker

#: The check that tells whether the GPU works at all.
BASELINE = "host.plain_triton"
#: After this many hangs, the rest would only take long.
_MOST_HANGS = 3
#: Importing torch from a network drive is slow.
_START_SECONDS = 180


@dataclass
class Result:
    name: str
    status: Literal["passed", "skipped", "failed", "hung", "crashed", "not run"]
    #: What went wrong, why the check does not apply, or what it found.
    message: str = ""
    seconds: float = 0.0
    traceback: str = ""
    #: What compilers and the driver printed.
    output: str = ""

    @property
    def well(self) -> bool:
        return self.status in ("passed", "skipped")


class Runner:
    def __init__(self, scratch: Path, timeout: float) -> None:
        self._scratch, self._timeout = scratch, timeout
        self._worker: Worker | None = None

    def start(self) -> dict[str, Any]:
        """Return the worker's `machine` and its `checks`, or the `problem` that keeps it from running any."""
        self._worker = Worker(self._scratch)
        found = self._worker.answer(max(self._timeout, _START_SECONDS))
        if "status" in found:
            found["problem"] = f"loading torch and Triton {found['status']}: {found['message']}"
        return found

    def close(self) -> None:
        if self._worker:
            self._worker.stop()

    def run(self, names: Iterable[str]) -> Iterator[Result]:
        """Yield a result for each name."""
        hangs, obstacle = 0, ""
        for name in names:
            if not obstacle and not (self._worker and self._worker.alive):
                obstacle = self.start().get("problem", "")
            if obstacle:
                yield Result(name, "not run", obstacle)
                continue
            result = self._ask(name)
            yield result
            hangs += result.status == "hung"
            if name == BASELINE and not result.well:
                obstacle = "Triton cannot run a kernel here, even without TLE"
            elif hangs == _MOST_HANGS:
                obstacle = f"{hangs} checks have hung"
            # After a kernel's fault, a driver may fail every later call of the process.
            elif result.status == "failed" and not self._ask(BASELINE).well:
                self.close()

    def _ask(self, name: str) -> Result:
        assert self._worker
        start = time.monotonic()
        answer = self._worker.ask(name, self._timeout)
        return Result(name, seconds=round(time.monotonic() - start, 2), **answer)
