"""The emulator, with checks on, against Triton's interpreter; then its scaling with the grid.

These are timings of the emulator on a CPU, in CPU time and without compilation. They say nothing about a
GPU. The script needs `tle-ops` for top-k, which it runs on NVIDIA's targets only.

    python benchmarks/speed.py [nvidia:sm_90 amd:gfx90a ...]
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

import tle_ops

ROWS, COLUMNS, SIDE, TILE, K = 512, 1024, 256, 64, 32
TOP_ROWS = 32  # The interpreter takes a tenth of a second for each.
TLE_VENDORS = ("nvidia",)


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    i = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + i)
    e = tl.exp(row - tl.max(row))
    tl.store(out + i, e / tl.sum(e))


@triton.jit
def cumsum(x: tl.tensor, y: tl.tensor, out: tl.tensor, N: tl.constexpr) -> None:
    i = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + i, tl.cumsum(tl.load(x + i)))


@triton.jit
def matmul(a: tl.tensor, b: tl.tensor, c: tl.tensor, N: tl.constexpr, TILE: tl.constexpr) -> None:
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros([TILE, TILE], tl.float32)
    for start in range(0, N, 32):
        k = start + tl.arange(0, 32)
        total = tl.dot(tl.load(a + i * N + k[None, :]), tl.load(b + k[:, None] * N + j), total)
    tl.store(c + i * N + j, total)


def measure(scale: int, with_tle: bool) -> dict[str, list[float]]:
    """The best seconds of each kernel, and how far its launches raised the peak memory, in MiB."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, y, out = torch.randn(3, scale * ROWS, COLUMNS)
    a, b = torch.randn(scale * SIDE, SIDE, dtype=torch.half), torch.randn(SIDE, SIDE, dtype=torch.half)
    c = torch.zeros(scale * SIDE, SIDE)
    launches: dict[str, Callable[[int], object]] = {
        "add": lambda n: add[(n * ROWS,)](x, y, out, COLUMNS),
        "softmax": lambda n: softmax[(n * ROWS,)](x, y, out, COLUMNS),
        "cumsum": lambda n: cumsum[(n * ROWS,)](x, y, out, COLUMNS),
        "matmul": lambda n: matmul[(n * SIDE // TILE, SIDE // TILE)](a, b, c, SIDE, TILE),
    }
    checks: dict[str, Callable[[], torch.Tensor]] = {
        "add": lambda: out[-8:] - x[-8:] - y[-8:],
        "softmax": lambda: out[-8:] - x[-8:].softmax(1),
        "cumsum": lambda: out[-8:] - x[-8:].cumsum(1),
        "matmul": lambda: c[-8:] - a[-8:].float() @ b.float(),
    }
    if with_tle:
        launches["top-k"] = lambda n: out[-n * TOP_ROWS :, :K].copy_(
            tle_ops.topk(x[-n * TOP_ROWS :], K).values
        )
        checks["top-k"] = lambda: out[-8:, :K] - x[-8:].topk(K).values
    results = {}
    for name, launch in launches.items():
        launch(1)
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak that compiling reached.
        before = peak_memory()
        seconds = min(timeit.repeat(lambda: launch(scale), timer=time.process_time, number=1, repeat=3))  # noqa: B023
        results[name] = [seconds, peak_memory() - before]
        assert checks[name]().abs().max() < 1e-3, name
    return results


def peak_memory() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def in_process(scale: int, **environment: str) -> Any:
    command = [sys.executable, __file__, "--measure", str(scale)]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def main(targets: list[str]) -> None:
    interpreter = in_process(1, TRITON_INTERPRET="1")
    for target in targets:
        small, large = (in_process(scale, TLE_EMULATE=target) for scale in (1, 10))
        print(f"\n{target:14}interpreter ms  emulator ms  speed-up  time at 10x grid  added MiB at 10x")
        ratios = []
        for name, (seconds, _) in small.items():
            ratios.append(interpreter[name][0] / seconds)
            print(
                f"{name:14}{1000 * interpreter[name][0]:14.0f}{1000 * seconds:13.1f}{ratios[-1]:9.1f}x"
                f"{large[name][0] / seconds:17.1f}x{large[name][1]:18.1f}"
            )
        print(f"{'geometric mean':41}{statistics.geometric_mean(ratios):9.1f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(
            json.dumps(
                measure(int(sys.argv[2]), os.environ.get("TLE_EMULATE", "nvidia").startswith(TLE_VENDORS))
            )
        )
    else:
        main(sys.argv[1:] or ["nvidia:sm_90", "nvidia:sm_80", "amd:gfx90a"])
