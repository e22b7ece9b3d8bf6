"""Times every operator of a FlagGems checkout that uses TLE, with TLE and without.

FlagGems chooses its kernels when it is imported, so each side has a process of its own.
"""

import argparse
import multiprocessing
import re
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy
import torch
import triton
from cases import CASES, Problem
from triton.testing import do_bench


@dataclass
class Timing:
    #: Microseconds for a call from Python, and for its replay from a CUDA graph, each with a cold cache.
    eager: float
    replayed: float
    #: The names of the launched kernels that TLE compiled.
    kernels: list[str]
    essence: numpy.ndarray
    tolerance: float


def _time(problem: Problem, ours: set[str]) -> Timing:
    problem.run()  # It compiles and tunes.
    launched: list[str] = []
    hooks = triton.knobs.runtime.launch_enter_hook
    hooks.add(record := lambda metadata: launched.append(metadata.get()["name"]))
    essence = problem.essence(problem.run()).double().cpu().numpy()
    hooks.remove(record)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        problem.run()
    eager, replayed = (1000 * do_bench(run, return_mode="median") for run in (problem.run, graph.replay))
    return Timing(eager, replayed, sorted(ours.intersection(launched)), essence, problem.tolerance)


def side(checkout: Path, names: list[str], with_tle: bool) -> dict[str, Timing | None]:
    sys.path.insert(0, str(checkout / "src"))
    if not with_tle:
        sys.modules["triton.experimental.tle"] = None  # type: ignore[assignment]  # Importing it now fails.
    ours: set[str] = set()

    def compiled(*, metadata: dict[str, str], **_: object) -> None:
        if any(key.startswith("tle") for key in metadata):
            ours.add(metadata["name"])

    triton.knobs.compilation.listener = compiled
    timings: dict[str, Timing | None] = dict.fromkeys(names)
    for name in names:
        torch.manual_seed(0)
        try:
            with torch.device("cuda"):
                problem = CASES[name]()
            timings[name] = _time(problem, ours)
        except Exception:
            traceback.print_exc()
    return timings


def fault(plain: Timing | None, ours: Timing | None) -> str | None:
    if plain is None or ours is None:
        return f"fails {'with' if ours is None else 'without'} TLE"
    if plain.kernels or not ours.kernels:
        return f"ran the TLE kernels {ours.kernels} with TLE, and {plain.kernels} without"
    if ours.essence.shape != plain.essence.shape:
        return "gives another shape"
    error = numpy.linalg.norm(ours.essence - plain.essence) / numpy.linalg.norm(plain.essence)
    return None if error <= ours.tolerance else f"differs by {error:.2g}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="the folder that holds FlagGems' src/")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to time")
    options = parser.parse_args()
    if not (options.checkout / "src/flag_gems").is_dir():
        parser.error(f"{options.checkout} has no src/flag_gems")
    names = [name for name in CASES if re.search(options.only, name)]
    sides = []
    for with_tle in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sides.append(process.submit(side, options.checkout, names, with_tle).result())
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, microseconds")
    print("| Case | Eager: without, with | Speed | Graph: without, with | Speed | TLE kernels |")
    print("|---" * 6 + "|")
    faults = 0
    for name in names:
        plain, ours = (timings[name] for timings in sides)
        cells = [name]
        if plain and ours:
            for before, after in ((plain.eager, ours.eager), (plain.replayed, ours.replayed)):
                cells += [f"{before:.1f}, {after:.1f}", f"{before / after:.2f}x"]
            cells.append(", ".join(ours.kernels))
        if problem := fault(plain, ours):
            faults += 1
            cells.append(f"**{problem}**")
        print("|", " | ".join(cells), "|")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
