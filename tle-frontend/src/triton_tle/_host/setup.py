"""Attaches TLE to the running Triton. A kernel that uses no TLE is compiled exactly as before."""

import triton

from triton_tle._host import pointers, stages, values


def install() -> None:
    pointers.install()
    values.install()
    stages.install()
    if triton.knobs.runtime.interpret:
        from triton_tle._host import interpreter

        interpreter.install()
