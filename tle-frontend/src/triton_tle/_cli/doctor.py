"""`tle doctor`: what is installed, what is wrong with it, and what to do."""

from __future__ import annotations

import importlib
import importlib.util
from argparse import Namespace
from collections.abc import Iterator
from typing import Literal, NamedTuple

from triton_tle import _vendors
from triton_tle._cli import plugins
from triton_tle._cli.report import Report


class Finding(NamedTuple):
    subject: str
    #: A note is something missing that only some uses need.
    status: Literal["ok", "note", "problem"]
    found: str
    advice: str = ""


def examine(arguments: Namespace) -> Report:
    findings = [*_host(), *_wheels()]
    lines = (f"{f.status:8}{f.subject}: {f.found}" + (f.advice and f"\n{'':10}{f.advice}") for f in findings)
    well = all(finding.status != "problem" for finding in findings)
    return Report([finding._asdict() for finding in findings], "\n".join(lines), well)


def _host() -> Iterator[Finding]:
    try:
        host = importlib.import_module("triton_tle._host.survey")
    except Exception as error:  # Whatever stops Triton from loading is what the user came to learn.
        yield Finding(
            "Triton", "problem", str(error), "Install Triton 3.6 to 3.9, or your vendor's build of one."
        )
        return
    yield Finding("Triton", "ok", host.release())
    if foreign := host.foreign_tle():
        advice = "Set TLE_OVERRIDE=1 to use ours under that name, or import triton_tle.language."
        yield Finding("triton.experimental.tle", "note", f"is the host's own, in {foreign}", advice)
    target = host.gpu()
    if isinstance(target, Exception):
        advice = (
            "Kernels run on the CPU with TRITON_INTERPRET=1, or with tle-emulator and TLE_EMULATE=VENDOR."
        )
        yield Finding("GPU", "note", f"none is usable ({target})", advice)
    elif _vendors.find(target):
        yield Finding("GPU", "ok", f"{target.backend}:{target.arch}")
    else:
        advice = "Install the tle-<vendor> wheel for this GPU."
        yield Finding("GPU", "problem", f"no vendor wheel supports {target.backend}:{target.arch}", advice)


def _wheels() -> Iterator[Finding]:
    if not _vendors.installed():
        yield Finding(
            "vendors", "problem", "none is installed", "Install the tle-<vendor> wheel for your GPU."
        )
    for name, vendor in _vendors.installed().items():
        row = plugins.describe(name)
        yield Finding(f"tle-{name}", "problem" if row["problem"] else "ok", plugins.summary(row))
        for tool in () if isinstance(vendor, Exception) else vendor.tools():
            status: Literal["ok", "note"] = "ok" if tool.path else "note"
            yield Finding(
                f"tle-{name}: {tool.name}", status, tool.path or "not found", "" if tool.path else tool.advice
            )
    if importlib.util.find_spec("tle_emulator") is None:
        yield Finding(
            "tle-emulator", "note", "not installed", "Install it for TLE_EMULATE and `tle explain`."
        )
