from collections.abc import Callable, Sequence

SHARED_BASE: int
TAG_SHIFT: int
MAX_THREADS: int
ENGINE: int
NONE: int

class Fault:
    kind: str
    use: int
    other_use: int
    text: bytes
    site: int
    thread: int
    address: int
    size: int
    other_site: int
    other_thread: int
    other_address: int
    program: list[int]
    arena: int

class Kernel:
    def __init__(
        self,
        entry: int,
        lanes: int,
        warps: int,
        shared_bytes: int,
        arena_bytes: int,
        stack_bytes: int,
        sites: Sequence[tuple[Sequence[Sequence[tuple[int, int]]], bool, int]],
        /,
    ) -> None: ...
    def watch(self, site: int, likelihood: int, /) -> None: ...
    def run(
        self,
        grid: tuple[int, int, int],
        arguments: bytes,
        regions: Sequence[tuple[int, int]],
        sanitize: bool,
        timeout: float,
        locate: Callable[[int], tuple[int, int] | None],
        print: Callable[[bytes], object],
        /,
    ) -> tuple[Fault | None, list[tuple[int, int, int, int]], int]: ...
