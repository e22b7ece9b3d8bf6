"""Kernels from text. Triton reads a kernel's source from its file, so each gets one."""

import importlib.util
import os
import subprocess
import sys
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


def run_python(program, folder, **variables):
    """Run a program with a cache of its own. Return its output or, if it fails, its errors."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(program), encoding="utf-8")
    os.utime(script, (0, 0))  # A binary records the time of its source.
    environment = os.environ | {"TRITON_CACHE_DIR": str(folder / "cache"), "TRITON_ALWAYS_COMPILE": "1"}
    done = subprocess.run(
        [sys.executable, script], env=environment | variables, capture_output=True, text=True
    )
    return done.stdout.strip() if done.returncode == 0 else done.stderr
