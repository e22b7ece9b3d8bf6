"""Other releases of LLVM, which stand for the vendors' compilers."""

import shutil
import subprocess

import pytest


def assert_parses(ir, release):
    """That LLVM's assembler reads and verifies `ir`."""
    tool = shutil.which(f"llvm-as-{release}")
    if tool is None:
        pytest.skip(
            f"needs llvm-as-{release}, from conda-forge's llvm-tools-{release} or Debian's llvm-{release}"
        )
    done = subprocess.run([tool, "--disable-output"], input=ir, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
