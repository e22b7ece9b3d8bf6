"""The process that runs the checks. It tells the runner what it has found, and then answers each request."""

from __future__ import annotations

import faulthandler
import os
import resource
import sys
import traceback
import warnings
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any
from unittest import SkipTest

if TYPE_CHECKING:
    import torch

_NO_GPU = (
    "Triton finds no GPU ({}). With a card, install its driver and the vendor's torch and Triton, and "
    "see `tle doctor`. Without one, install tle-emulator and run `TLE_EMULATE={} tle selftest`."
)


class _Unusable(Exception):
    """No check can run. The message says what to do."""


def _survey(machine: dict[str, Any]) -> torch.device:
    """Describe the machine, as far as it works, and return torch's device."""
    try:
        import torch
        import triton

        from triton_tle import _vendors, language  # noqa: F401
    except Exception as error:
        raise _Unusable(f"torch, Triton or TLE cannot be imported ({error}); see `tle doctor`.") from None
    machine |= {"triton": triton.__version__, "torch": str(torch.__version__)}
    machine["torch built with"] = {
        name: value
        for name, value in vars(torch.version).items()
        if name[0] != "_" and isinstance(value, str)
    }
    if triton.knobs.runtime.interpret:
        raise _Unusable("Triton's interpreter compiles nothing, so unset TRITON_INTERPRET.")
    try:
        driver = triton.runtime.driver.active
        target, device = driver.get_current_target(), driver.get_active_torch_device()
    except Exception as error:
        raise _Unusable(_NO_GPU.format(error, next(iter(_vendors.installed()), "VENDOR"))) from None
    arch = target.arch
    if isinstance(arch, Mapping):
        arch = {key: value for key, value in arch.items() if "uuid" not in key}
    machine["target"] = {"backend": target.backend, "arch": arch, "warp_size": target.warp_size}
    machine["emulated"] = device.type == "cpu"
    if os.environ.get("TLE_EMULATE") and not machine["emulated"]:
        raise _Unusable("TLE_EMULATE is set, but Triton chose a GPU; install tle-emulator, or unset it.")
    machine["device"] = (
        f"emulated {os.environ.get('TLE_EMULATE')}"
        if machine["emulated"]
        else torch.get_device_module(device).get_device_name(device)
    )
    vendor = _vendors.find(target)
    if vendor is None:
        raise _Unusable(f"no installed vendor wheel supports {machine['device']}; see `tle doctor`.")
    machine["vendor"] = next(name for name, kind in _vendors.installed().items() if kind is type(vendor))
    machine["limits"] = vars(vendor.limits)
    return torch.device(device)


def _describe(error: BaseException) -> str:
    """Triton wraps an error once for each call that it was in, and only the innermost says what is wrong."""
    while error.__cause__:
        error = error.__cause__
    return str(error) if type(error) is AssertionError else f"{type(error).__name__}: {error}"


def _run(name: str, device: torch.device) -> dict[str, Any]:
    import torch

    from triton_tle._selftest.checks import catalogue

    torch.default_generator.manual_seed(0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default")
            note = catalogue()[name](device)
        # A kernel's fault is reported late, and must not be laid on the next check.
        torch.get_device_module(device).synchronize()
    except SkipTest as reason:
        return {"status": "skipped", "message": str(reason)}
    except Exception as error:
        return {"status": "failed", "message": _describe(error), "traceback": traceback.format_exc()}
    return {"status": "passed", "message": note or ""}


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    runner, machine = Connection(descriptor), dict[str, Any]()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    try:
        device = _survey(machine)
    except _Unusable as problem:
        runner.send({"machine": machine, "problem": str(problem)})
        return
    from triton_tle._selftest.checks import catalogue

    summaries = {name: (check.__doc__ or "").partition("\n")[0] for name, check in catalogue().items()}
    runner.send({"machine": machine, "checks": summaries})
    while True:
        try:
            name, seconds = runner.recv()
        except EOFError:
            return
        # This shows where a check is stuck, and ends the process even if the runner has been killed.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answer = _run(name, device)
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.flush()
        runner.send(answer)
