"""Attaches TLE to the running Triton. Its passes leave a kernel that uses no TLE alone."""

import sys

from triton_tle._attach.register import register
from triton_tle._compile import driver
from triton_tle._triton import (
    builtins,
    constexprs,
    failures,
    handles,
    launches,
    mutations,
    pointers,
    statements,
    values,
)


def install() -> None:
    register()  # The start-up hook has not, if Python ignored its `.pth` file.
    pointers.install()
    values.install()
    constexprs.install()
    handles.install()
    statements.install()
    failures.install()
    launches.install()
    driver.install()
    mutations.install()  # Last of the wrappers of `make_ir`, since it asks who called.
    if builtins.interpreter_is_on():
        from triton_tle._interpreter import attach
        from triton_tle._triton import interpreter

        attach.install()
        interpreter.install()


def name_for_inductor(*modules: str) -> None:
    """`torch.compile` copies a kernel, with `from {__module__} import {__name__} as ...` for each global.

    A module's `__name__` is dotted, and Python's errors and imports need it to stay so. This `__module__`
    makes that line two statements, of which the second is a plain `import`.
    """
    for path in modules:
        parent, _, name = path.rpartition(".")
        vars(sys.modules[path])["__module__"] = f"{parent} import {name} as _;"
