"""What a program must compute: its text runs with stand-ins for `tl` and `tle`, written in NumPy.

Each instance and each partition is a thread. One runs at a time, from one barrier to the next.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fuzz.meshes.arrays import LANGUAGE, Buffer, Pointers, cumsum, local_ptr
from fuzz.meshes.program import Program

_TIMEOUT_SECONDS = 60


class _Instance(NamedTuple):
    number: int
    #: The line of the `warp_specialize` that it is in, and how many of its partitions call a barrier.
    fork: int = 0
    parties: int = 1


def _calling_line() -> int:
    return sys._getframe(2).f_lineno


class _Launch:
    def __init__(self, program: Program) -> None:
        self._shape = tuple(program.axes.values())
        self._names = list(program.axes)
        self._size = math.prod(self._shape)
        clustered = "cluster_x" in program.axes
        self._grid = (program.grid[0] * self._size, 1) if clustered else (*program.grid, 1)[:2]
        #: A mesh is an array of ranks, so NumPy cuts the sub-meshes.
        self._mesh = np.arange(self._size).reshape(self._shape)
        self._turn, self._local = threading.Lock(), threading.local()
        self._barriers: dict[object, threading.Barrier] = {}
        self._buffers: dict[int, np.ndarray] = {}

    def run(self, program: Program, *arguments: object) -> None:
        tl = SimpleNamespace(
            **LANGUAGE,
            program_id=lambda axis: divmod(self._me.number, self._grid[0])[1 - axis],
            num_programs=lambda axis: self._grid[axis],
        )
        tle = SimpleNamespace(
            shard_id=self._shard_id,
            remote=self._remote,
            distributed_barrier=self._barrier,
            cumsum=cumsum,
            gpu=SimpleNamespace(alloc=self._alloc, local_ptr=local_ptr, warp_specialize=self._fork),
        )
        triton = SimpleNamespace(jit=lambda function=None, noinline=False: function or (lambda given: given))
        names: dict[str, Any] = {"tl": tl, "tle": tle, "triton": triton}
        exec(program.text, names)
        kernel = partial(names["kernel"], *arguments, self._mesh, *(self._mesh[key] for key in program.keys))
        self._together((_Instance(number), kernel) for number in range(math.prod(self._grid)))

    @property
    def _me(self) -> _Instance:
        instance: _Instance = self._local.instance
        return instance

    def _together(self, jobs: Iterable[tuple[_Instance, Callable[[], None]]]) -> None:
        def work(instance: _Instance, function: Callable[[], None]) -> None:
            self._local.instance = instance
            with self._turn:
                function()

        jobs = list(jobs)
        with ThreadPoolExecutor(len(jobs)) as pool:
            # A thread's own error comes first, before the timeouts of those that wait for it.
            for future in as_completed([pool.submit(work, *job) for job in jobs]):
                future.result()

    def _while_others_run(self, wait: Callable[[], object]) -> None:
        self._turn.release()
        try:
            wait()
        finally:
            self._turn.acquire()

    def _fork(self, calls: Sequence[tuple[Any, tuple[object, ...]]], *_: object) -> None:
        parties = sum("distributed_barrier" in function.__code__.co_names for function, _ in calls)
        instance = _Instance(self._me.number, _calling_line(), parties)
        jobs = [(instance, partial(function, *arguments)) for function, arguments in calls]
        self._while_others_run(partial(self._together, jobs))

    def _barrier(self, mesh: np.ndarray | None = None) -> None:
        cluster, rank = divmod(self._me.number, self._size)
        members = frozenset((self._mesh if mesh is None else mesh).flat)
        if rank in members:
            fresh = threading.Barrier(len(members) * self._me.parties, timeout=_TIMEOUT_SECONDS)
            self._while_others_run(self._barriers.setdefault((cluster, members, self._me.fork), fresh).wait)

    def _shard_id(self, mesh: np.ndarray, axis: int | str) -> int:
        coordinates = np.unravel_index(self._me.number % self._size, self._shape)
        return int(coordinates[self._names.index(axis) if isinstance(axis, str) else axis])

    def _alloc(self, shape: list[int], dtype: type, init_value: Any = None, **options: Any) -> Buffer:
        if "alias" in options:
            return Buffer.aliasing(options["alias"], options["alias_offset_bytes"], shape, dtype)
        # A line's buffer is one array, with a row for each instance.
        fresh = np.zeros((math.prod(self._grid), math.prod(shape)), dtype)
        memory = self._buffers.setdefault(_calling_line(), fresh)
        buffer = Buffer(memory, self._me.number, np.arange(math.prod(shape)).reshape(shape))
        if init_value is not None:
            buffer.store(init_value)
        return buffer

    def _remote(self, local: Pointers, rank: int | tuple[int, ...], scope: object = None) -> Pointers:
        number = self._mesh[rank] if isinstance(rank, tuple) else rank
        assert 0 <= number < self._size
        return type(local)(
            local.memory, self._me.number - self._me.number % self._size + number, local.offsets
        )


def run(program: Program, x: np.ndarray, out: np.ndarray, board: np.ndarray, three: int) -> None:
    _Launch(program).run(program, *(Pointers(each[None], 0, 0) for each in (x, out, board)), three)
