"""Turning emulation on for a block of code."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ._report import Report


class Session:
    """A target, its settings, and what its launches have done.

    `transform` receives a kernel's LLVM IR at each launch and returns the IR to run in its place.
    """

    def __init__(
        self,
        target: str,
        *,
        sanitize: bool = True,
        timeout: float = 60.0,
        transform: Callable[[str], str] | None = None,
    ) -> None:
        from ._targets import find_target

        if not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self.target = find_target(target)
        self.sanitize = sanitize
        self.timeout = timeout
        self.transform = transform
        self.report = Report()
        #: For each compiled kernel that ran, its metadata and its own report.
        self.kernels: dict[str, tuple[object, Report]] = {}
        self.steps = 0
        #: Held while a launch adds to the steps and reports, which several threads may share.
        self.lock = threading.Lock()

    @contextmanager
    def active(self) -> Iterator[Report]:
        from ._triton import driving

        with driving(self):
            yield self.report


def emulate(target: str, *, sanitize: bool = True, timeout: float = 60.0) -> AbstractContextManager[Report]:
    """Run the Triton launches inside a `with` block on an emulated GPU, with CPU tensors.

    `target` is a vendor with an optional architecture, such as "nvidia" or "amd:gfx90a". Without
    `sanitize`, only the checks that keep the process alive remain. A program that runs for more than
    `timeout` seconds is reported as a deadlock.

    Threads may each be in a block of their own. One that is in none shares that of the others.
    """
    return Session(target, sanitize=sanitize, timeout=timeout).active()
