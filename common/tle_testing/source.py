"""Kernels from text. Triton reads a kernel's source from its file, so each gets one."""

import importlib.util
import textwrap

_HEADER = "import triton\nimport triton.experimental.tle.language as tle\nimport triton.language as tl\n"


def module_from(text, path):
    path.write_text(f"{_HEADER}\n\n{text}\n", encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def kernel_from(body, parameters, folder):
    text = f"@triton.jit\ndef kernel({parameters}):\n{textwrap.indent(body.strip(), '    ')}"
    return module_from(text, folder / "kernel.py").kernel
