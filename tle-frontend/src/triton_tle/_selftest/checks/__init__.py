"""The checks, by name.

A check is a function of torch's device, whose docstring says what must hold. It raises if that does not,
raises `unittest.SkipTest` if it does not apply, and may return a line about what it found. A wheel adds a
sequence of them through the `tle.selftests` entry-point group.

To compile is what takes time, so a check packs several features into one kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points

import torch

from triton_tle._selftest.checks import (
    atomics,
    buffers,
    collectives,
    copies,
    dots,
    host,
    meshes,
    partitions,
    programs,
    registers,
)

Check = Callable[[torch.device], str | None]


def _unloadable(error: Exception) -> Check:
    def load(device: torch.device) -> None:
        """The wheel's checks can be imported."""
        raise error

    return load


@functools.cache
def catalogue() -> dict[str, Check]:
    groups: dict[str, Sequence[Check]] = {
        module.__name__.rpartition(".")[2]: module.CHECKS
        for module in (
            host,
            buffers,
            atomics,
            copies,
            registers,
            collectives,
            dots,
            partitions,
            meshes,
            programs,
        )
    }
    for entry in sorted(entry_points(group="tle.selftests"), key=lambda entry: entry.name):
        try:
            groups[entry.name] = list(entry.load())
        except Exception as error:  # A broken wheel must not stop the other checks.
            groups[entry.name] = [_unloadable(error)]
    return {f"{group}.{check.__name__}": check for group, checks in groups.items() for check in checks}
