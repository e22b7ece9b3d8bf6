"""From SPIR LLVM IR to SPIR-V, with LLVM 15 and Khronos' translator."""

from __future__ import annotations

import os
import shutil
import subprocess
from functools import cache
from typing import Any

from triton import CompilationError

from tle_intel._spir.legalise import legalise

#: Each tool, and the Debian package that has it.
PACKAGES = {"opt-15": "llvm-15", "llvm-spirv-15": "llvm-spirv-15"}
#: SPIR-V has vectors of few lengths, so these leave only the vectors that loads, stores and calls need.
_PASSES = "always-inline,function(scalarizer,instsimplify,adce),globaldce"
_EXTENSIONS = ("SPV_INTEL_vector_compute", "SPV_INTEL_arbitrary_precision_integers")


@cache
def _absent() -> list[str]:
    return [package for tool, package in PACKAGES.items() if shutil.which(tool) is None]


def missing() -> str:
    """Why no SPIR-V is made, if none is. The emulator needs none, and compiles sooner without."""
    if os.environ.get("TLE_INTEL_SPIRV") == "0":
        return "no SPIR-V was made, because TLE_INTEL_SPIRV is 0"
    return f"no SPIR-V was made: install Debian's {' and '.join(_absent())}" if _absent() else ""


def _run(command: list[str], data: bytes) -> bytes:
    done = subprocess.run(command, input=data, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").partition("PLEASE submit")[0].strip()[:2000]
        raise CompilationError(
            None,
            None,
            f"{command[0]} cannot make SPIR-V of this kernel; compile it with Intel's Triton\n{reason}",
        )
    return done.stdout


def prepare(ir: str, shared_bytes: int, *flags: str) -> bytes:
    """The bitcode that the translator gets."""
    # The translator crashes on some phis of pointers. Intel's compiler puts them back into registers.
    passes = _PASSES + ",function(reg2mem)" * ("phi ptr" in ir)
    return _run(
        ["opt-15", "-opaque-pointers", f"-passes={passes}", *flags], legalise(ir, shared_bytes).encode()
    )


def spirv(ir: str, metadata: dict[str, Any]) -> bytes:
    """Without the tools, the text of why there is none. The kernel's metadata then has it as `missing`."""
    if reason := missing():
        metadata["missing"] = reason
        return reason.encode()
    extensions = ",".join(f"+{name}" for name in _EXTENSIONS)
    flags = [f"--spirv-ext={extensions}", "--spirv-allow-unknown-intrinsics=llvm.genx."]
    return _run(["llvm-spirv-15", *flags, "-", "-o", "-"], prepare(ir, metadata["shared"]))
