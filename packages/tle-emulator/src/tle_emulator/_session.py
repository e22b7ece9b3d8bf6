"""The state of one emulation. `_triton.driving` sends Triton's launches to it."""

import threading
from collections.abc import Callable

from ._report import Report
from ._targets import find_target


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
