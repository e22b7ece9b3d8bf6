"""Times the operators and their peers on a GPU, checks every result, and writes JSON, tables and a plot."""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import measure
import report
import torch
import triton
from cases import cases
from contenders import Case, Contender
from logits import gpt2_logits
from peers.build import Unavailable
from tqdm import tqdm

_ROUNDS = 10


class Crash(Exception):
    """A contender left the GPU unusable for this process. The arguments are its place and a note."""


def _pool(processes: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _is_ours(contender: Contender) -> bool:
    return contender.ours or contender.name == "TLE"


def warm(number: int, share: int, shares: int) -> None:
    """Fill the caches of compiled kernels, for a share of one case's contenders."""
    contenders = list(cases())[number].build()[1][share::shares]
    while contenders:  # None is kept, so that the input is freed.
        with contextlib.suppress(Exception):
            contenders.pop().prepare()()
    torch.cuda.empty_cache()


def compile_all(numbers: list[int], jobs: int) -> None:
    """What fails here fails again when it is timed, and is reported there."""
    with _pool(jobs) as pool:
        tasks = [pool.submit(warm, number, share, 3) for share in range(3) for number in numbers]
        for _ in tqdm(as_completed(tasks), "Compiling", len(tasks), mininterval=5):
            pass


def _entry(case: Case) -> dict[str, Any]:
    """`wrong` says whether one of the failures is ours."""
    notes: dict[str, Any] = {"missing": [], "failures": [], "wrong": False}
    return {"table": case.table, "case": case.label, "input_bytes": 0, "times": {}, **notes}


def run(number: int, crashes: dict[int, str]) -> dict[str, Any]:
    """Time a case, without the contenders at the places in `crashes`."""
    torch.manual_seed(0)
    case = list(cases())[number]
    x, contenders = case.build()
    calls, entry = [], _entry(case) | {"input_bytes": x.nbytes}
    for place, contender in enumerate(contenders):
        failure = crashes.get(place)
        try:
            if not failure:
                call = contender.prepare()
                result = call()
                if contender.check and not contender.check(result):
                    failure = "fails the check of its result"
                else:
                    calls.append((contender, call, measure.host_microseconds(call), []))
        except Unavailable as error:
            entry["missing"].append(f"{contender.name} {error}")
        except Exception as error:
            failure = f"raises {_describe(error)}"
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            raise Crash(place, f"crashes with {_describe(error)}") from None
        if failure:
            entry["failures"].append(f"{contender.name} {failure}")
            entry["wrong"] |= _is_ours(contender)
    for _ in range(_ROUNDS):
        for _, call, host, times in calls:
            times += measure.device_microseconds(call, host)
    fastest = entry["times"]
    for contender, call, host, times in calls:
        new = {"device_us": round(statistics.median(times), 2), "host_us": round(host, 1)}
        if contender.ours:
            new["workspace_bytes"] = measure.workspace_bytes(call)
        fastest[contender.name] = min(new, fastest.get(contender.name, new), key=lambda e: e["device_us"])
    return entry


def run_all(chosen: dict[int, Case]) -> Iterator[dict[str, Any]]:
    """In another process, which is replaced after a crash, since CUDA cannot recover from one."""
    pool = _pool(1)
    for number, case in chosen.items():
        entry: dict[str, Any] = {}
        crashes: dict[int, str] = {}
        while not entry:
            try:
                entry = pool.submit(run, number, crashes).result()
            except Exception as error:
                if isinstance(error, Crash) and error.args[0] not in crashes:
                    crashes[error.args[0]] = error.args[1]
                else:
                    entry = _entry(case) | {"failures": [_describe(error)], "wrong": True}
                if isinstance(error, RuntimeError | Crash):  # A dead process and a CUDA error are the first.
                    pool.shutdown()
                    pool = _pool(1)
        yield entry
    pool.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=report.TABLES, default=report.TABLES, help="tables to run, in order"
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="the folder for the results")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 16), help="compiling processes")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    if "logits" in options.only:
        with contextlib.suppress(ImportError, OSError):  # Its cases report that.
            gpt2_logits()
    known = list(enumerate(cases()))
    chosen = {number: case for table in options.only for number, case in known if case.table == table}
    if options.jobs > 1:
        compile_all(list(chosen), options.jobs)

    machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}"
    results: dict[str, Any] = {"machine": machine, "cases": []}
    options.out.mkdir(parents=True, exist_ok=True)
    for entry in run_all(chosen):
        results["cases"].append(entry)
        print(report.line(entry), flush=True)
        (options.out / "results.json").write_text(json.dumps(results, indent=1))
        (options.out / "tables.md").write_text(report.markdown(results))
    print(f"\n{report.markdown(results)}", flush=True)
    try:
        report.plot(results, options.out / "performance.svg")
    except ImportError as error:
        print(f"No plot: {error}")
    print(f"Wrote the results in {options.out}")
    if any(entry["wrong"] for entry in results["cases"]):
        raise SystemExit("some of TLE's results are wrong or missing")


if __name__ == "__main__":
    main()
