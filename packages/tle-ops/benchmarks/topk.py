"""Times `tle_ops.topk` against `torch.topk` on a GPU, and checks every result that it times."""

from __future__ import annotations

import argparse
import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
import triton

import tle_ops


class Case(NamedTuple):
    rows: int
    columns: int
    k: int
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.rows}, {self.columns}, {self.k}, {str(self.dtype).removeprefix('torch.')}"


CASES = (
    Case(64, 1024, 32, torch.float16),
    Case(64, 8192, 128, torch.float16),
    Case(128, 32768, 256, torch.float16),
    Case(4096, 4096, 64, torch.bfloat16),
    Case(1024, 32768, 256, torch.float32),
    Case(16384, 256, 8, torch.float32),
    Case(64, 131072, 2048, torch.float32),
    Case(1024, 131072, 2048, torch.float32),
    Case(256, 151936, 50, torch.float32),
    Case(1, 151936, 50, torch.float32),
    Case(1, 16777216, 1024, torch.float32),
)

#: Each turns random rows into the input to time.
INPUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "random": lambda x: x,
    "ascending": lambda x: x.sort().values,
    "constant": torch.ones_like,
    "masked": lambda x: x.masked_fill(torch.rand(x.shape, device=x.device) < 0.99, -math.inf),
}


def check(x: torch.Tensor, k: int, sorted: bool) -> None:
    values, indices = tle_ops.topk(x, k, sorted=sorted)
    ordered = values if sorted else values.sort(descending=True).values
    if not (
        torch.equal(ordered, torch.topk(x, k).values)
        and torch.equal(values, x.gather(-1, indices))
        and indices.sort().values.diff().all()
    ):
        raise SystemExit(f"wrong result for shape {tuple(x.shape)}, k={k}, sorted={sorted}")


def device_microseconds(calls: list[Callable[[], object]], rounds: int = 7) -> list[float]:
    """`do_bench` also counts any time that the GPU waits for a busy host, so the calls take turns."""
    times = [
        [1000 * triton.testing.do_bench(call, warmup=5, rep=20, return_mode="median") for call in calls]
        for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def host_microseconds(call: Callable[[], object], calls: int = 100) -> float:
    """The time that a call takes to queue its work."""
    torch.accelerator.synchronize()
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", choices=INPUTS, default="random", help="what the rows hold")
    prepare = INPUTS[parser.parse_args().input]
    if not torch.accelerator.is_available():
        raise SystemExit("this benchmark needs a GPU")
    device = torch.accelerator.current_accelerator()
    card = torch.get_device_module(device).get_device_name()
    print(f"{card}, torch {torch.__version__}, Triton {triton.__version__}; medians in microseconds\n")
    columns = [f"{name} {mode}" for mode in ("sorted", "unsorted") for name in ("torch", "TLE", "Ratio")]
    print_row("Rows, columns, k, dtype", *columns, "torch host", "TLE host")
    print_row(*["---"] * 9)

    torch.manual_seed(0)
    ratios: dict[bool, list[float]] = {True: [], False: []}
    for case in CASES:
        x = prepare(torch.randn(case.rows, case.columns, dtype=case.dtype, device=device))
        calls = [functools.partial(topk, x, case.k) for topk in (torch.topk, tle_ops.topk)]
        cells: list[object] = []
        for sorted in ratios:
            check(x, case.k, sorted)
            theirs, ours = device_microseconds([functools.partial(call, sorted=sorted) for call in calls])
            ratios[sorted].append(theirs / ours)
            cells += [theirs, ours, f"{theirs / ours:.2f}"]
        print_row(case, *cells, *map(host_microseconds, calls))
    means = [f"{statistics.geometric_mean(column):.2f}" for column in ratios.values()]
    print_row("Geometric mean", "", "", means[0], "", "", means[1], "", "")


if __name__ == "__main__":
    main()
