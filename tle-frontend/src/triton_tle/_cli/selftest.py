"""`tle selftest`: its arguments, its progress bar and its report."""

from __future__ import annotations

import contextlib
import platform
import re
import signal
import sys
import tempfile
import textwrap
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, cast

from triton_tle import _vendors
from triton_tle._cli import plugins
from triton_tle._cli.report import Report
from triton_tle._packaging.manifest import sha256
from triton_tle._selftest import privacy
from triton_tle._selftest.runner import BASELINE, Result, Runner

_PACKAGES = re.compile(r"tle[-_].*|.*triton.*|flagtree|torch|numpy|xdsl|llvmlite", re.IGNORECASE)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 1 <= float(text) <= 86400:
            return float(text)
    raise ArgumentTypeError(f"expected a number of seconds from 1 to 86400, got {text!r}")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "checks", nargs="*", metavar="CHECK", help="such as dots or atomics.float16 (default: all)"
    )
    parser.add_argument(
        "--timeout", type=_seconds, default=60.0, metavar="SECONDS", help="for each check (default: 60)"
    )


def run(arguments: Namespace) -> Report:
    start, found, results = time.monotonic(), dict[str, Any](), list[Result]()
    names: list[str] = []
    with (
        _interruptible(),
        tempfile.TemporaryDirectory(prefix="tle-selftest-", ignore_cleanup_errors=True) as scratch,
        contextlib.closing(Runner(Path(scratch), arguments.timeout)) as runner,
    ):
        try:
            with _progress() as show:
                found = runner.start()
                names = _choose(list(found["checks"]), arguments.checks) if "checks" in found else []
                show(names, results)
                for result in runner.run(names):
                    results.append(result)
                    show(names, results)
        except KeyboardInterrupt:  # What has run is still worth reporting.
            found["problem"] = "it was interrupted."
            results += [Result(name, "not run", "interrupted") for name in names[len(results) :]]
    well = "problem" not in found and all(result.well for result in results)
    report = {
        "passed": well,
        "problem": found.get("problem"),
        "counts": Counter(result.status for result in results),
        "seconds": round(time.monotonic() - start, 1),
        "machine": found.get("machine", {}),
        **_installation(),
        "output": found.get("output", ""),
        "checks": [vars(result) | {"summary": found["checks"][result.name]} for result in results],
    }
    data = cast(dict[str, Any], privacy.Redactor(Path(scratch))(report))
    return Report(data, "\n".join(_lines(data)), well)


def _choose(names: list[str], wanted: list[str]) -> list[str]:
    def matches(name: str, word: str) -> bool:
        return word in (name, name.partition(".")[0])

    for word in wanted:
        if not any(matches(name, word) for name in names):
            raise SystemExit(f"tle: there is no check or group {word!r}; the checks are {', '.join(names)}")
    return [name for name in names if not wanted or any(matches(name, word) for word in (BASELINE, *wanted))]


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Treat `kill` and a closed terminal as Ctrl-C. The worker has a session of its own, and gets neither."""
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[list[str], list[Result]], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda names, results: None
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, "{task.description}", console=console.Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("loading torch and Triton", total=None)

        def show(names: list[str], results: list[Result]) -> None:
            bad, current = sum(not result.well for result in results), names[len(results) :][:1]
            description = ", ".join([*current, *[f"{bad} failed"] * bool(bad)])
            bar.update(task, total=len(names), completed=len(results), description=description)

        yield show


def _plugin(vendor: str) -> dict[str, Any]:
    """With the checksum of the library that is linked, since one from a checkout has no manifest."""
    row = plugins.describe(vendor)
    with contextlib.suppress(KeyError, OSError):
        row["sha256"] = sha256(Path(row["library"]).read_bytes())
    return row


def _installation() -> dict[str, object]:
    versions: dict[str, str] = {}
    for package in distributions():
        if _PACKAGES.fullmatch(name := package.metadata["Name"] or ""):
            versions.setdefault(name, package.version)
    return {
        "python": platform.python_version(),
        "system": " ".join([platform.system(), platform.release(), platform.machine(), *platform.libc_ver()]),
        "packages": dict(sorted(versions.items())),
        "plugins": [_plugin(name) for name in _vendors.installed()],
        "tools": {tool.name: tool.path for vendor in _vendors.working() for tool in vendor.tools()},
        "variables": privacy.variables(),
    }


def _tail(text: str, count: int) -> str:
    return textwrap.indent("\n".join(text.strip().splitlines()[-count:]), " " * 10)


def _lines(report: dict[str, Any]) -> Iterator[str]:
    machine = report["machine"]
    if "vendor" in machine:
        yield "{device}, with tle-{vendor}, Triton {triton} and torch {torch}".format(**machine)
    for check in report["checks"]:
        row = "{status:8}{name:30}{seconds:5.1f} s".format(**check)
        if check["status"] in ("passed", "skipped", "not run"):
            yield f"{row}  {check['message']}".rstrip()
        else:
            yield f"{row}  {check['summary']}\n{_tail(check['message'], 8)}"
    if report["problem"]:
        yield f"The self-test did not finish: {report['problem']}"
        yield from [_tail(report["output"], 12)] * bool(report["output"].strip())
    if report["checks"]:
        counts = ", ".join(f"{count} {status}" for status, count in report["counts"].items())
        yield f"{counts}, in {report['seconds']:.0f} s"
    if report["counts"].keys() & {"failed", "hung", "crashed"}:
        yield "For a bug report, with the compilers' output: tle selftest --json > report.json"
