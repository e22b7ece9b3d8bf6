"""What TLE adds to a cold compile, to a launch and to `import triton`.

Run it on an NVIDIA GPU. With `TLE_EMULATE=nvidia` it needs none, and leaves out the launches.
"""

import functools
import inspect
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend

import tle_ops

IMPORT = """
import importlib.metadata as metadata, os, sys, time
os.environ.pop("TLE_EMULATE", None)
stock = metadata.entry_points
def entry_points():
    shown = (e for e in stock(group="triton.backends") if sys.argv[1] == "with" or "tle" not in e.name)
    return metadata.EntryPoints(shown)
metadata.entry_points = entry_points
start = time.perf_counter()
import triton
assert ("triton_tle" in sys.modules) == (sys.argv[1] == "with")
print(time.perf_counter() - start)
"""


@triton.jit
def plain_reverse(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.arange(0, 1024)
    tl.store(y + i, tl.load(x + 1023 - i))


@triton.jit
def first(x: tl.tensor, y: tl.tensor) -> None:
    tl.store(y, tle.cumsum(tl.load(x + tl.arange(0, 32)))[1])


@triton.jit
def reverse(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.arange(0, 1024)
    buffer = tle.gpu.alloc([1024], tl.int32, init_value=tl.load(x + i))
    tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, (1023 - i,))))


@triton.jit
def scan(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.arange(0, 4096)
    tl.store(y + i, tle.cumsum(tl.load(x + i))[0])


@triton.jit
def histogram(x: tl.tensor, y: tl.tensor) -> None:
    counts = tle.gpu.alloc([256], tl.int32, init_value=0)
    for start in range(0, 4096, 1024):
        tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(x + start + tl.arange(0, 1024)) & 255,)), 1)
    tl.store(y + tl.arange(0, 256), counts.load())


def workloads(x: torch.Tensor, y: torch.Tensor) -> Iterator[Callable[[], object]]:
    for kernel in (reverse, scan, histogram):
        yield functools.partial(kernel[(1,)], x, y)
    for columns, k in ((256, 8), (8192, 128), (131072, 2048)):
        yield functools.partial(tle_ops.topk, torch.randn(2, columns, device=x.device), k)


def timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        start = time.perf_counter()
        result = function(*args)
        seconds.append(time.perf_counter() - start)
        return result

    return run


def time_stages(inside: list[float], outside: list[float]) -> None:
    """From outside, a stage includes TLE's passes. From inside, it is Triton's alone."""
    for name in ("make_ttir", "make_ttgir", "make_llir", "make_ptx", "make_cubin"):
        static = isinstance(inspect.getattr_static(CUDABackend, name), staticmethod)
        stage = timed(getattr(CUDABackend, name), inside)
        setattr(CUDABackend, name, staticmethod(stage) if static else stage)
    stock = CUDABackend.add_stages

    def add_stages(backend: Any, stages: dict[str, Any], *args: Any) -> None:
        stock(backend, stages, *args)
        stages.update({name: timed(stage, outside) for name, stage in stages.items()})

    CUDABackend.add_stages = add_stages


def compiles(x: torch.Tensor, y: torch.Tensor) -> None:
    inside: list[float] = []
    outside: list[float] = []
    ratios = []

    def report(*, src: Any, metadata: dict[str, Any], **_: object) -> None:
        host, total = sum(inside), sum(outside)
        del inside[:], outside[:]
        if "tle_buffers" in metadata:
            ratios.append(total / host)
            print(f"  {src.name:24} {host * 1e3:7.0f} ms {total * 1e3:7.0f} ms {total / host:6.2f}x")

    for kind, kernel in (("plain", plain_reverse), ("TLE", first)):
        start = time.perf_counter()
        kernel[(1,)](x, y)
        print(f"First {kind} kernel of a process: {time.perf_counter() - start:.2f} s")
    print("Cold compile: Triton's stages, the same with TLE's passes, ratio")
    time_stages(inside, outside)
    triton.knobs.compilation.listener = report
    for workload in workloads(x, y):
        workload()
    print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {max(ratios):.2f}x")


def launches(x: torch.Tensor, y: torch.Tensor) -> None:
    best = dict.fromkeys((plain_reverse, reverse), float("inf"))
    for _ in range(20):
        for kernel in best:
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(500):
                kernel[(1,)](x, y)
            best[kernel] = min(best[kernel], (time.perf_counter() - start) / 500)
    print(
        f"Host time of a launch: plain {best[plain_reverse] * 1e6:.2f} us, TLE {best[reverse] * 1e6:.2f} us"
    )


def imports() -> None:
    best = dict.fromkeys(("without", "with"), float("inf"))
    for _ in range(15):
        for arm in best:
            best[arm] = min(best[arm], float(subprocess.check_output([sys.executable, "-c", IMPORT, arm])))
    print(f"import triton: {best['without'] * 1e3:.1f} ms without TLE, {best['with'] * 1e3:.1f} ms with it")


def main() -> None:
    device = triton.runtime.driver.active.get_active_torch_device()
    x = torch.randint(0, 1000, (4096,), dtype=torch.int32, device=device)
    y = torch.empty_like(x)
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        compiles(x, y)
    if x.is_cuda:
        launches(x, y)
    imports()


if __name__ == "__main__":
    main()
