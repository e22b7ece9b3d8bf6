"""The driver and launcher: all that depends on Triton's release or on its private names."""

import functools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import torch
import triton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager

import triton_tle

from . import _blocks, _runtime
from ._arguments import TensorMap
from ._errors import EmulatorError, UnsupportedError
from ._kernel import Kernel
from ._report import Report
from ._session import Session
from ._source import Buffer, Source
from ._targets import MULTIPROCESSORS, TARGETS, THREADS_PER_MULTIPROCESSOR

# Triton keys its in-memory caches by device, so each target needs a number that no real GPU has.
_FIRST_DEVICE = 1000
_MAX_GRID = (2**31 - 1, 65535, 65535)
_CLUSTER_SIZES = (*range(1, 9), 16)
_TF32_ELEMENT = 11
_STOCK_BACKENDS = ("cuda", "hip")


class Launcher:
    def __init__(self, src: Any, metadata: Any) -> None:
        # TLE compiles for one program, and sets `num_ctas` afterwards to get a launch in clusters.
        self._cluster_size: int = getattr(metadata, "num_ctas", 1)
        if self._cluster_size != 1 and not getattr(metadata, "tle_mesh", None):
            raise UnsupportedError(
                f"only TLE's clusters are emulated: num_ctas must be 1, not {self._cluster_size}"
            )
        self._cooperative = bool(getattr(metadata, "launch_cooperative_grid", False))
        self._signature = dict(src.signature)
        self._metadata = metadata
        self._kernels: dict[str, Kernel] = {}
        self._session: Session = triton.runtime.driver.active.session
        # Triton hands a driver only the vendor's binary.
        files = get_cache_manager(metadata.hash).get_group(f"{src.name[:150]}.json") or {}
        stages = {Path(name).suffix: Path(path) for name, path in files.items()}
        if ".llir" not in stages:
            raise EmulatorError(
                f"Triton's cache has no LLVM IR for {src.name}; unset TRITON_STORE_BINARY_ONLY"
            )
        self._ir = stages[".llir"].read_text()
        self._ttgir = stages[".ttgir"].read_text() if ".ttgir" in stages else ""

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: object,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Callable[[object], None] | None,
        exit_hook: Callable[[object], None] | None,
        *values: object,
    ) -> None:
        session = getattr(triton.runtime.driver.active, "session", None)
        if session is None or session.target != self._session.target:
            name = self._session.target.name
            raise EmulatorError(
                f"{self._metadata.name} was loaded for the emulated {name}, which is not active"
            )
        grid = (int(x) * self._cluster_size, int(y), int(z))
        self._check_grid(grid)
        descriptors = iter(getattr(self._metadata, "tensordesc_meta", None) or ())
        arguments = list(_flatten(self._signature.items(), values, descriptors))
        arguments += [
            (f"the {kind} scratch", self._scratch(kind, math.prod(grid))) for kind in ("global", "profile")
        ]
        if enter_hook is not None:
            enter_hook(launch_metadata)
        _, report = session.kernels.setdefault(self._metadata.hash, (self._metadata, Report()))
        self._kernel(session).launch(session, grid, arguments, report)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _check_grid(self, grid: tuple[int, int, int]) -> None:
        """Refuse what a driver would, and in its words where callers look for those."""
        if not all(0 <= size <= limit for size, limit in zip(grid, _MAX_GRID, strict=True)):
            raise EmulatorError(f"the grid {grid} is not between (0, 0, 0) and {_MAX_GRID}")
        target = self._session.target
        lead = f"Triton Error [{target.backend.upper()}]"
        if self._cluster_size not in _CLUSTER_SIZES:
            raise EmulatorError(
                f"{lead}: cluster misconfiguration: a cluster has 1 to 8 programs or 16, "
                f"not {self._cluster_size}"
            )
        if self._cooperative:
            limit = target.resident_programs(self._metadata.num_warps, self._metadata.shared)
            if math.prod(grid) > limit:
                raise EmulatorError(
                    f"{lead}: too many blocks in cooperative launch: {math.prod(grid)}, where {limit} fit on "
                    f"the {MULTIPROCESSORS} emulated multiprocessors"
                )

    def _kernel(self, session: Session) -> Kernel:
        ir = session.transform(self._ir) if session.transform else self._ir
        kernel = self._kernels.get(ir)
        if kernel is None:
            metadata = self._metadata
            source = Source(
                metadata.name,
                ir,
                metadata.num_warps,
                metadata.shared,
                [
                    Buffer(**{key: buffer[key] for key in Buffer._fields if key in buffer})
                    for buffer in getattr(metadata, "tle_buffers", ())
                ],
                getattr(metadata, "tle_accesses", {}),
                library=(f"{Path(triton.__file__).parent}/", f"{Path(triton_tle.__file__).parent}/language/"),
                ttgir=self._ttgir,
                partitions=getattr(metadata, "tle_partitions", ()),
                signals=getattr(metadata, "tle_signals", ()),
                named_barriers=getattr(metadata, "tle_named_barriers", ()),
                pipes=getattr(metadata, "tle_pipes", ()),
                cluster_size=self._cluster_size,
                cooperative=self._cooperative,
                mesh_barriers=getattr(metadata, "tle_mesh_barriers", ()),
                has_mesh=bool(getattr(metadata, "tle_mesh", None)),
            )
            kernel = Kernel(source, session.target)
            self._kernels = {ir: kernel}
        return kernel

    def _scratch(self, kind: str, programs: int) -> object:
        size = programs * (getattr(self._metadata, f"{kind}_scratch_size", 0) or 0)
        if not size:
            return None
        allocator = _allocation._allocator if kind == "global" else _allocation._profile_allocator
        align = getattr(self._metadata, f"{kind}_scratch_align")
        # The allocator is asked as on a GPU, but the CPU tensors it returns are not aligned enough to use.
        allocator.get()(size, align, 0)
        memory = torch.zeros(size + align, dtype=torch.uint8, device="cpu")
        return memory[-memory.data_ptr() % align :][:size]


def _flatten(
    signature: Iterable[tuple[str, Any]], values: Sequence[Any], descriptors: Iterator[dict[str, Any]]
) -> Iterator[tuple[str, object]]:
    """Yield a name and a value for each parameter of the lowered kernel."""
    for (name, kind), value in zip(signature, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flatten([(f"{name}[{i}]", item) for i, item in enumerate(kind)], value, descriptors)
        elif kind.startswith("tensordesc"):
            yield from ((name, part) for part in _descriptor(value, next(descriptors, None)))
        elif kind != "constexpr":
            yield name, value.base if isinstance(value, triton.TensorWrapper) else value


def _descriptor(value: Any, layout: dict[str, Any] | None) -> list[object]:
    base = value.base.base if isinstance(value.base, triton.TensorWrapper) else value.base
    extents = [*value.shape, *value.strides]
    nan = value.padding == "nan"
    to_tf32 = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
    if layout is None:
        return [base, *extents, nan, *to_tf32, *extents]
    if layout["fp4_padded"] or layout.get("is_im2col"):
        raise UnsupportedError("padded fp4 and im2col tensor descriptors are not emulated")
    strides = [stride * layout["elem_size"] for stride in value.strides]
    element = _TF32_ELEMENT if any(to_tf32) else layout["elem_type"]
    return [
        TensorMap(base, value.shape, strides, layout["block_size"], element, layout["swizzle"], nan),
        *extents,
    ]


_LAUNCHERS: WeakKeyDictionary[Any, dict[str, Launcher]] = WeakKeyDictionary()


class _Event:
    """Lets `triton.testing.do_bench` run. It measures the emulator, not any GPU."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._time = 0.0

    def record(self) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "_Event") -> float:
        return 1000 * (end._time - self._time)


class Driver(DriverBase):
    def __init__(self, session: Session) -> None:
        self.session = session
        properties = {
            "max_shared_mem": session.target.shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": MULTIPROCESSORS,
            "warpSize": session.target.lanes,
            "max_threads_per_sm": THREADS_PER_MULTIPROCESSOR,
        }
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: dict(properties),
            # No module handle: Triton 3.9 would give it to whichever driver is active when the kernel dies.
            load_binary=lambda name, *_: (None, name, 32, 0, _runtime.MAX_THREADS),
            set_printf_fifo_size=lambda size: None,
        )

    def launcher_cls(self, src: Any, metadata: Any) -> Launcher:
        # Triton asks at every launch of a kernel that has no module handle.
        launchers = _LAUNCHERS.setdefault(src, {})
        if metadata.hash not in launchers:
            launchers[metadata.hash] = Launcher(src, metadata)
        return launchers[metadata.hash]

    @staticmethod
    def is_active() -> bool:
        return True

    def map_python_to_cpp_type(self, ty: str) -> str:
        raise UnsupportedError("an emulated kernel cannot be launched from C")

    def get_current_device(self) -> int:
        return _FIRST_DEVICE + TARGETS.index(self.session.target)

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return self._target

    @functools.cached_property
    def _target(self) -> GPUTarget:
        emulated = self.session.target
        target = GPUTarget(emulated.backend, emulated.arch, emulated.lanes)
        if not any(backend.compiler.supports_target(target) for backend in backends.values()):
            vendor = emulated.name.partition(":")[0]
            advice = (
                "Emulate with stock Triton from PyPI, in another environment."
                if emulated.backend in _STOCK_BACKENDS
                else f"Install tle-{vendor}, which makes one."
            )
            raise EmulatorError(
                "the emulator runs what Triton compiles, "
                f"and this Triton has no backend for {emulated.name}. {advice}"
            )
        return target

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_device_interface(self) -> SimpleNamespace:
        return SimpleNamespace(Event=_Event, synchronize=lambda: None, current_device=self.get_current_device)

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: None) -> None:
        return None

    def get_benchmarker(self) -> Callable[..., float | list[float]]:
        def count_steps(
            call: Callable[[], object], *, quantiles: Sequence[float] | None = None, **_: object
        ) -> float | list[float]:
            # The autotuner keeps this function, and may call it under a later session.
            session = triton.runtime.driver.active.session
            before = session.steps
            call()
            steps = float(session.steps - before)
            return [steps] * len(quantiles) if quantiles else steps

        return count_steps


class _DriverPerThread(type(triton.runtime.driver)):  # type: ignore[misc]
    """The class of `triton.runtime.driver` while blocks are open. Triton's own has one driver a process."""

    lock = threading.Lock()
    blocks: tuple[_blocks.Block, ...] = ()

    @property
    def _active(self) -> object:
        block = _block_of(self)
        return block.driver if block else self.__dict__["_active"]

    @_active.setter
    def _active(self, driver: object) -> None:
        if block := _block_of(self):
            block.driver = driver
        else:
            self.__dict__["_active"] = driver


def _block_of(config: Any) -> _blocks.Block | None:
    blocks = _DriverPerThread.blocks
    if block := _blocks.own(blocks):
        return block
    # The main thread is nobody's worker, so it keeps its GPU, or the target of `TLE_EMULATE`.
    if threading.current_thread() is threading.main_thread():
        with suppress(RuntimeError):
            if config.__dict__["_active"] or config.default:
                return None
    return _blocks.inherited(blocks)


@contextmanager
def driving(session: Session) -> Iterator[None]:
    """Run the launches inside a `with` block on the emulated GPU of `session`."""
    if triton.knobs.runtime.interpret:
        raise EmulatorError("the emulator runs compiled kernels, so TRITON_INTERPRET must not be set")
    block = _blocks.Block(session, Driver(session))
    with _DriverPerThread.lock:
        _DriverPerThread.blocks += (block,)
        triton.runtime.driver.__class__ = _DriverPerThread
    try:
        yield
    finally:
        with _DriverPerThread.lock:
            _DriverPerThread.blocks = tuple(other for other in _DriverPerThread.blocks if other is not block)
            if not _DriverPerThread.blocks:
                triton.runtime.driver.__class__ = _DriverPerThread.__base__
