"""Starts a worker, waits for its answers, and ends it with all that it has started."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

#: The worker imports what this process would, whatever lies in the current folder.
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from triton_tle._selftest.worker import serve; serve(int(sys.argv[1]))"
)
#: The seconds that a worker gets to say where it is stuck, and to die.
_GRACE = 5


class Worker:
    def __init__(self, scratch: Path) -> None:
        """`scratch` starts empty and holds Triton's cache, so every kernel is really compiled."""
        variables = {
            "TRITON_CACHE_DIR": str(scratch / "cache"),
            "TRITON_ALWAYS_COMPILE": "1",  # A site's cache manager may look elsewhere.
            "TMPDIR": str(scratch),
        }
        self._connection, theirs = multiprocessing.Pipe()
        self._log, self._read = scratch / "output", 0
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.alive = True

    def ask(self, check: str, seconds: float) -> dict[str, Any]:
        with contextlib.suppress(OSError):  # `answer` finds that it has died.
            self._connection.send((check, seconds))
        return self.answer(seconds)

    def answer(self, seconds: float) -> dict[str, Any]:
        """The next message, with what the worker printed meanwhile. Without one, the worker is ended."""
        start, answer = time.monotonic(), None
        with contextlib.suppress(EOFError, OSError):
            answer = self._connection.recv() if self._connection.poll(seconds + _GRACE) else None
        if answer is None:
            # The worker's own clock may have started a moment before ours.
            late = time.monotonic() - start > seconds - 0.1
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0 if late else _GRACE)
            self.stop()
            answer = (
                {"status": "hung", "message": f"no result in {seconds:g} s"}
                if late
                else {"status": "crashed", "message": f"the process ended: {self._cause()}"}
            )
        with self._log.open("rb") as log:
            log.seek(self._read)
            printed, self._read = log.read(), log.tell()
        return {**answer, "output": printed.decode(errors="replace")}

    def _cause(self) -> str:
        status = self._process.returncode or 0
        return f"{signal.strsignal(-status)} (signal {-status})" if status < 0 else f"exit status {status}"

    def stop(self) -> None:
        """Kill its process group, which holds the compilers that it runs too."""
        if not self.alive:
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self.alive = False
        self._connection.close()
        # A process that is stuck in the GPU's driver may never die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE)
