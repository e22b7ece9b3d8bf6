"""Tunes several forms of one computation, checks each, and times the best of each in turns."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import sleep
from typing import Any

import torch
import triton
from triton.testing import do_bench

Run = Callable[[], object]
#: How often each form goes first. One sustained timing can be 10% off, as the card's clock moves.
LEADS = 3


class Contest:
    def __init__(self, output: torch.Tensor, expected: torch.Tensor, tolerance: float) -> None:
        self._output, self._expected, self._tolerance = output, expected, tolerance
        self.forms: dict[str, dict[str, Run]] = defaultdict(dict)
        self._warmups: list[Run] = []

    def launcher(self, kernel: Any, grid: tuple[int, ...], *arguments: object, **options: object) -> Run:
        self._warmups.append(functools.partial(kernel.warmup, *arguments, grid=grid, **options))
        return functools.partial(kernel[grid], *arguments, **options)

    def add(self, form: str, tuning: str, run: Run) -> None:
        self.forms[form][tuning] = run

    def check(self, run: Run) -> bool:
        """Whether it fits the GPU. A wrong result, in the output or returned, is an error."""
        self._output.fill_(torch.nan)
        try:
            result = run()
        except triton.OutOfResources:
            return False
        result = result if isinstance(result, torch.Tensor) else self._output
        error = float((result.float() - self._expected).norm() / self._expected.norm())
        if not error < self._tolerance:
            raise AssertionError(f"{run} is off by {error}")
        return True

    def _competes(self, form: str, tuning: str, run: Run) -> bool:
        """Triton miscompiles some plain forms, which are left out. A wrong one of TLE's is an error."""
        try:
            return self.check(run)
        except AssertionError:
            if form.startswith("TLE"):
                raise
        print(f"{form}, {tuning}: left out for its wrong result")
        return False

    def compile(self, pool: ThreadPoolExecutor) -> None:
        while self._warmups:
            pool.submit(self._warmups.pop())  # A failure shows again in `check`.

    def report(self, operations: float, peer: str = "plain", leads: int = LEADS) -> None:
        """The forms whose names start with "TLE" are compared with those that start with `peer`."""
        with ThreadPoolExecutor() as pool:
            self.compile(pool)
        best = {}
        for form, tunings in self.forms.items():
            times = {name: _rested(run) for name, run in tunings.items() if self._competes(form, name, run)}
            print(f"{form}:", "; ".join(f"{name} {time:.0f}" for name, time in times.items()))
            best[form] = min(times, key=times.__getitem__)
        for load, measure in {"rested": _rested, "sustained": _sustained}.items():
            # A GPU slows as it heats, so each form goes first as often as the others.
            rounds: dict[str, list[float]] = defaultdict(list)
            for turn in range(leads * len(best)):
                for form in (list(best) * 2)[turn % len(best) :][: len(best)]:
                    rounds[form].append(measure(self.forms[form][best[form]]))
            final = {form: statistics.median(rounds[form]) for form in best}
            print(f"{torch.cuda.get_device_name()}, {load}")
            for form, time in final.items():
                print(f"{form:24} {time:8.1f} us {operations / time / 1e6:6.0f} TFLOP/s  {best[form]}")
            best_of = {name: min(t for f, t in final.items() if f.startswith(name)) for name in (peer, "TLE")}
            print(f"TLE's speed is {best_of[peer] / best_of['TLE']:.3f} of the best {peer} form's")


def _rested(run: Run) -> float:
    """Too short a burst to reach the card's power limit."""
    sleep(0.1)
    return 1000 * float(do_bench(run, warmup=1, rep=6, return_mode="median"))


def _sustained(run: Run) -> float:
    return 1000 * float(do_bench(run, warmup=50, rep=50, return_mode="median"))
