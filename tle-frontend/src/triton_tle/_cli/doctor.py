"""`tle doctor`: what is installed, what is wrong with it, and what to do."""

from __future__ import annotations

import importlib
import importlib.util
import os
from argparse import Namespace
from collections.abc import Iterator
from types import ModuleType
from typing import Literal, NamedTuple

from triton_tle import _vendors
from triton_tle._cli import plugins
from triton_tle._cli.report import Report
from triton_tle.plugin import Target

#: FlagGems chooses its `mm` by one `hasattr` in this module. Its other operators use meshes without asking.
_FLAG_GEMS_PROBE = "flag_gems.utils.triton_version_utils"


class Finding(NamedTuple):
    subject: str
    #: A note is something missing that only some uses need.
    status: Literal["ok", "note", "problem"]
    found: str
    advice: str = ""


def examine(arguments: Namespace) -> Report:
    try:
        survey = importlib.import_module("triton_tle._triton.survey")
    except Exception as error:  # Whatever stops Triton from loading is what the user came to learn.
        # The vendors' wheels may need Triton, and would be blamed for its fault.
        findings = [_unusable(error)]
    else:
        findings = [*_triton(survey), *_wheels(), *_probed_names()]
    lines = (f"{f.status:8}{f.subject}: {f.found}" + (f.advice and f"\n{'':10}{f.advice}") for f in findings)
    well = all(finding.status != "problem" for finding in findings)
    return Report([finding._asdict() for finding in findings], "\n".join(lines), well)


def _triton(survey: ModuleType) -> Iterator[Finding]:
    if len(owners := survey.owners()) > 1:
        advice = f"Run `pip uninstall {' '.join(owners)}`, and install again only the one that you want."
        yield Finding("Triton", "problem", f"{' and '.join(owners)} have overwritten each other", advice)
    else:
        yield Finding("Triton", "ok", survey.release())
    if not survey.attached():
        found = "is not ours: this Triton skips TLE's entry point, and Python has not run triton_tle.pth"
        advice = (
            "Import triton_tle.language in its place, before any kernel runs, or install tle-frontend "
            "into site-packages and not on PYTHONPATH."
        )
        yield Finding("triton.experimental.tle", "note", found, advice)
        importlib.import_module("triton_tle.language")
    elif foreign := survey.foreign_tle():
        advice = "Set TLE_OVERRIDE=1 to use ours under that name, or import triton_tle.language."
        yield Finding("triton.experimental.tle", "note", f"is this Triton's own, in {foreign}", advice)
    if os.environ.get("TLE_EMULATE") and not survey.emulating():
        yield Finding("TLE_EMULATE", "problem", "is set, but has no effect", "Install tle-emulator.")
    yield _gpu(survey.gpu(), survey.emulating())


def _unusable(error: Exception) -> Finding:
    if str(error).startswith("TLE_EMULATE"):
        return Finding("Triton", "problem", str(error), "Correct that variable, or unset it.")
    if importlib.util.find_spec("triton") is None:
        releases = "; ".join(vendor.host_release for vendor in _vendors.working() if vendor.host_release)
        advice = f"Install your GPU vendor's build of Triton, or FlagTree. {releases}"
        return Finding("Triton", "problem", "is not installed", advice.strip())
    advice = "Install a supported release of Triton again, or your vendor's build of one."
    return Finding("Triton", "problem", str(error), advice)


def _gpu(target: Target | Exception, emulating: bool) -> Finding:
    on_cpu = "Kernels run on the CPU with TRITON_INTERPRET=1, or with tle-emulator and TLE_EMULATE=VENDOR."
    if isinstance(target, Exception):
        if emulating:
            return Finding("GPU", "problem", f"cannot be emulated: {target}")
        return Finding("GPU", "note", f"none is usable ({target})", on_cpu)
    if _vendors.find(target):
        advice = "`tle selftest` checks it with kernels whose results are known."
        return Finding("GPU", "ok", f"{target.backend}:{target.arch}" + ", emulated" * emulating, advice)
    if reason := _vendors.why_unsupported(target):
        return Finding("GPU", "problem", reason, on_cpu)
    advice = "Install the tle-<vendor> wheel for this GPU."
    return Finding("GPU", "problem", f"no vendor wheel supports {target.backend}:{target.arch}", advice)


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


def _probed_names() -> Iterator[Finding]:
    has_flag_gems = importlib.util.find_spec("flag_gems") is not None
    if not has_flag_gems and not os.environ.get("TLE_HIDE"):
        return
    try:
        from triton_tle.language import _availability, _hiding
    except Exception as error:
        yield _unusable(error)
        return
    for entry in _hiding.entries():
        if mistake := _hiding.mistake(entry, _availability.PROBED):
            yield Finding("TLE_HIDE", "problem", mistake, "Correct that entry, or remove it.")
        else:
            yield Finding("TLE_HIDE", "ok", f"hides {entry.name} from {entry.module or 'all code'}")
    if has_flag_gems and not (
        _hiding.why_hidden("device_mesh", _FLAG_GEMS_PROBE) or _availability.why_no_meshes()
    ):
        setting = ",".join([*(entry.text for entry in _hiding.entries()), "device_mesh@flag_gems.utils"])
        yield Finding(
            "FlagGems",
            "note",
            "its float16 mm may be several times slower through the cluster kernel that device_mesh enables",
            f"Set TLE_HIDE={setting} to keep its usual mm. Its other operators still use meshes.",
        )
