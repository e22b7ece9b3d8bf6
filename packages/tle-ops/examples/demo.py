"""Picks the 50 likeliest tokens from rows of logits, and checks them against torch.

It runs on the GPU, or on what `TLE_EMULATE` names. With neither, it emulates an installed vendor's GPU.
"""

from __future__ import annotations

import os
from importlib.metadata import entry_points

import torch
import triton

import tle_ops
from triton_tle.plugin import backend_for


def compare(device: torch.device, place: str) -> bool:
    logits = torch.randn(4, 32768, device=device)
    values, indices = tle_ops.topk(logits, 50)
    matches = (
        torch.equal(values, torch.topk(logits, 50).values)
        and torch.equal(values, logits.gather(-1, indices))
        and bool(indices.sort().values.diff().all())
    )
    print(f"Top 50 of {tuple(logits.shape)} logits, on {place}")
    print(f"Best tokens of the first row: {indices[0, :5].tolist()}")
    print("The result matches torch.topk." if matches else "The result DIFFERS from torch.topk.")
    return matches


def active_device() -> torch.device | None:
    """Where Triton launches, if an installed vendor serves that: a GPU, or the CPU under `TLE_EMULATE`."""
    try:
        driver = triton.runtime.driver.active
    except RuntimeError:  # There is no GPU.
        return None
    return driver.get_active_torch_device() if backend_for(driver.get_current_target()) else None


def main() -> bool:
    torch.manual_seed(0)
    device, asked = active_device(), os.environ.get("TLE_EMULATE")
    if device and device.type == "cpu":
        return compare(device, f"the CPU, emulating {asked}")
    if asked:
        raise SystemExit(f"TLE_EMULATE={asked} needs tle-emulator and that vendor's wheel; install them.")
    if device:
        return compare(device, torch.get_device_module(device).get_device_name(device))
    try:
        import tle_emulator
    except ImportError:
        raise SystemExit("There is no GPU that an installed vendor supports; install tle-emulator.") from None
    for vendor in sorted(entry_points(group="tle.backends").names):
        try:
            emulation = tle_emulator.emulate(vendor)
        except ValueError:  # The emulator does not know this vendor.
            continue
        with emulation:
            return compare(torch.device("cpu"), f"the CPU, emulating {vendor}")
    raise SystemExit("Install a vendor's wheel, such as tle-nvidia.")


if __name__ == "__main__":
    raise SystemExit(0 if main() else 1)
