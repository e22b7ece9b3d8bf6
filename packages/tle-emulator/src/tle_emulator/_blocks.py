"""The `emulate` blocks that are open, and which of them a thread is in."""

import threading
from dataclasses import dataclass, field

from ._errors import EmulatorError
from ._session import Session


@dataclass(eq=False)
class Block:
    session: Session
    #: Triton's active driver within the block.
    driver: object
    thread: threading.Thread = field(default_factory=threading.current_thread)


def own(blocks: tuple[Block, ...]) -> Block | None:
    """The innermost block that this thread has entered. `blocks` are in the order of entry."""
    thread = threading.current_thread()
    return next((block for block in reversed(blocks) if block.thread is thread), None)


def inherited(blocks: tuple[Block, ...]) -> Block | None:
    """The block of a thread that has entered none, such as a pool's worker.

    Python does not record whom a thread works for, so all the threads that it might work for must agree.
    """
    innermost = {block.thread: block.session for block in blocks}.values()
    settings = {s.target.name + ("" if s.sanitize else " without the sanitiser") for s in innermost}
    if len(settings) > 1:
        raise EmulatorError(
            f"other threads emulate {' and '.join(sorted(settings))} at once, so it is unclear which "
            f"thread '{threading.current_thread().name}' should use; enter `emulate` in that thread too"
        )
    return blocks[-1] if blocks else None
