"""Run and sanitise Triton's lowered GPU code on the CPU."""

# `import triton` loads this package, so what it imports here must stay trivial.
from ._emulate import emulate
from ._errors import DeviceAssertionError, EmulatorError, SanitizerError, UnsupportedError
from ._report import Report

__all__ = ["DeviceAssertionError", "EmulatorError", "Report", "SanitizerError", "UnsupportedError", "emulate"]
