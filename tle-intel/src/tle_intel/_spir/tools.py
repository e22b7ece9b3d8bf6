"""From SPIR LLVM IR to SPIR-V, with LLVM 15 and Khronos' translator."""

from __future__ import annotations

import shutil
import subprocess
from functools import cache
from typing import Any

from triton import CompilationError

from tle_intel._spir.legalise import legalise

#: Each tool, and the Debian package that has it.
_PACKAGES = {"opt-15": "llvm-15", "llvm-spirv-15": "llvm-spirv-15"}
#: SPIR-V has vectors of few lengths, so these leave only the vectors that loads, stores and calls need.
_PASSES = "always-inline,function(scalarizer,instsimplify,adce),globaldce"
_EXTENSIONS = ("SPV_INTEL_vector_compute", "SPV_INTEL_arbitrary_precision_integers")


@cache
def missing() -> tuple[str, ...]:
    return tuple(package for tool, package in _PACKAGES.items() if shutil.which(tool) is None)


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
    command = ["opt-15", "-opaque-pointers", f"-passes={_PASSES}", "-scalarize-load-store=false", *flags]
    return _run(command, legalise(ir, shared_bytes).encode())


def spirv(ir: str, metadata: dict[str, Any]) -> bytes:
    """Without the tools, the text of why there is none. The kernel's metadata then has it as `missing`."""
    if missing():
        metadata["missing"] = f"no SPIR-V was made: install Debian's {' and '.join(missing())}"
        return str(metadata["missing"]).encode()
    extensions = ",".join(f"+{name}" for name in _EXTENSIONS)
    flags = [f"--spirv-ext={extensions}", "--spirv-allow-unknown-intrinsics=llvm.genx."]
    return _run(["llvm-spirv-15", *flags, "-", "-o", "-"], prepare(ir, metadata["shared"]))
