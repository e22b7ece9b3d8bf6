from collections.abc import Callable, Sequence

SHARED_BASE: int
TAG_SHIFT: int
MAX_THREADS: int
NONE: int

class Phase:
    offset: int
    completions: int
    needed: int
    arrived: int
    promised_bytes: int
    landed_bytes: int

class Wait:
    program: int
    meets: bool
    thread: int
    site: int
    phase: Phase | None
    barrier: int
    needed_threads: int
    arrived_threads: int

class Event:
    deed: int
    site: int
    offset: int
    completions: int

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
    other_is_copy: bool
    events: list[Event]
    other_events: list[Event]
    origins: dict[int, int]
    phase: Phase | None
    waits: list[Wait]
    program: int
    owner: int
    other_program: int
    started: int
    grid: list[int]
    arena: int

class Kernel:
    signals: Sequence[tuple[int, int]]
    named_barriers: int
    partitions: Sequence[int]
    cluster_size: int
    cooperative: bool
    mesh_cells: tuple[int, int]
    has_mesh: bool
    has_fence: bool
    companions: Sequence[int]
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
    def exempt_from_fence(self, site: int, /) -> None: ...
    def narrow(self, site: int, /) -> None: ...
    def meet(self, site: int, meeting: int, /) -> None: ...
    def acquire_at(self, site: int, /) -> None: ...
    def release_at(self, site: int, /) -> None: ...
    def allow_unwritten(self, site: int, /) -> None: ...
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
