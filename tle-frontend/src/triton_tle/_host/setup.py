"""Attaches TLE to the running Triton. Its passes leave a kernel that uses no TLE alone."""

import sys

import triton

from triton_tle._host import pointers, stages, values


def install() -> None:
    pointers.install()
    values.install()
    stages.install()
    if triton.knobs.runtime.interpret:
        from triton_tle._host import interpreter

        interpreter.install()


def name_for_inductor(*modules: str) -> None:
    """`torch.compile` copies a kernel's source, and imports its globals by `__module__` and `__name__`."""
    for path in modules:
        parent, _, name = path.rpartition(".")
        vars(sys.modules[path]).update(__module__=parent, __name__=name)
