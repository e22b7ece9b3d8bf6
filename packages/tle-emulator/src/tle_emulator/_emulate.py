"""Turning emulation on for a block of code."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ._report import Report
from ._session import Session


def emulate(target: str, *, sanitize: bool = True, timeout: float = 60.0) -> AbstractContextManager[Report]:
    """Run the Triton launches inside a `with` block on an emulated GPU, with CPU tensors.

    `target` is a vendor with an optional architecture, such as "nvidia" or "amd:gfx90a". Without
    `sanitize`, only the checks that keep the process alive remain. A program that runs for more than
    `timeout` seconds is reported as a deadlock.

    Threads may each be in a block of their own. One that is in none shares that of the others.
    """
    return _block(Session(target, sanitize=sanitize, timeout=timeout))


@contextmanager
def _block(session: Session) -> Iterator[Report]:
    from ._triton import driving  # It loads torch and llvmlite, which `import triton` must not.

    with driving(session):
        yield session.report
