"""Times the operators and their peers on a GPU, checks every result, and writes JSON, tables and a plot."""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import measure
import report
import torch
import triton
from cases import cases
from contenders import Case
from logits import gpt2_logits
from peers.build import Unavailable
from tqdm import tqdm

_ROUNDS = 3


def warm(number: int, share: int, shares: int) -> None:
    """Fill the caches of compiled kernels, for a share of one case's contenders."""
    for contender in list(cases())[number].build()[1][share::shares]:
        with contextlib.suppress(Unavailable):
            contender.prepare()()
    torch.cuda.empty_cache()


def compile_all(numbers: list[int], jobs: int) -> None:
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        tasks = [pool.submit(warm, number, share, 3) for number in numbers for share in range(3)]
        for task in tqdm(as_completed(tasks), "Compiling", len(tasks)):
            task.result()


def run(case: Case) -> dict[str, Any]:
    torch.manual_seed(0)
    x, contenders = case.build()
    calls, missing = [], {}
    for contender in contenders:
        try:
            call = contender.prepare()
            result = call()
        except Unavailable as error:
            missing[contender.name] = str(error)
            continue
        if contender.check and not contender.check(result):
            if contender.ours or contender.name == "TLE":
                raise SystemExit(f"wrong result: {case.table}, {case.label}, {contender.name}")
            missing[contender.name] = "fails the check of its result"
            continue
        calls.append((contender, call, measure.host_microseconds(call), []))
    for _ in range(_ROUNDS):
        for _, call, host, times in calls:
            times += measure.device_microseconds(call, host)
    figures: dict[str, dict[str, float]] = {}
    for contender, call, host, times in calls:
        entry = {"device_us": round(statistics.median(times), 2), "host_us": round(host, 1)}
        if contender.ours:
            entry["workspace_bytes"] = measure.workspace_bytes(call)
        figures[contender.name] = min(entry, figures.get(contender.name, entry), key=lambda e: e["device_us"])
    return {
        "table": case.table,
        "case": case.label,
        "input_bytes": x.nbytes,
        "times": figures,
        "missing": missing,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=report.TABLES, default=report.TABLES, help="tables to run"
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="the folder for the results")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 16), help="compiling processes")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU")
    if "logits" in options.only:
        gpt2_logits()
    chosen = {number: case for number, case in enumerate(cases()) if case.table in options.only}
    if options.jobs > 1:
        compile_all(list(chosen), options.jobs)

    machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}"
    results: dict[str, Any] = {"machine": machine, "cases": []}
    options.out.mkdir(parents=True, exist_ok=True)
    for case in tqdm(chosen.values(), "Timing"):
        results["cases"].append(run(case))
        (options.out / "results.json").write_text(json.dumps(results, indent=1))
    print(report.markdown(results))
    report.plot(results, options.out / "performance.svg")
    print(f"Wrote results.json and performance.svg in {options.out}")


if __name__ == "__main__":
    main()
