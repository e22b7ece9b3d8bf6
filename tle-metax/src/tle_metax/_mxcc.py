"""From MACA LLVM IR to a binary, with MetaX's SDK."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from triton import CompilationError

_NO_SDK = (
    "no MetaX binary was made, because MACA_PATH is not set. Set it to the MACA SDK, which holds "
    "mxgpu_llvm/bin/mxcc; the kernel's LLVM IR is complete without it."
)


def fatbin(ir: str, metadata: dict[str, Any]) -> bytes:
    """Without the SDK, the text of why there is none. The kernel's metadata then has it as `missing`."""
    if not os.environ.get("MACA_PATH"):
        metadata["missing"] = _NO_SDK
        return _NO_SDK.encode()
    root = Path(os.environ["MACA_PATH"])
    link, disassemble, mxcc = (root / "mxgpu_llvm/bin" / name for name in ("llvm-link", "llvm-dis", "mxcc"))
    kernel_library, math_library = root / "lib/maca_kernellib.bc", root / "lib/maca_mathlib.bc"
    if absent := [str(p) for p in (link, disassemble, mxcc, kernel_library, math_library) if not p.exists()]:
        advice = "Set it to a whole MACA SDK, or unset it to stop at the LLVM IR."
        raise CompilationError(None, None, f"MACA_PATH is {root}, but it lacks {', '.join(absent)}. {advice}")
    with tempfile.TemporaryDirectory() as folder:
        source, linked, binary = (Path(folder, f"kernel.{suffix}") for suffix in ("ll", "bc", "mcfatbin"))
        source.write_text(ir, encoding="utf-8")
        _run(link, source, kernel_library, math_library, "--only-needed", "-o", linked)
        _run(disassemble, linked, "-o", source)
        flags = ["-maca-link", "-mllvm", "-metaxgpu-disable-bsm-offset=1", "-input-is-device"]
        flags += ["--maca-path", str(root), "-mllvm", f"-inputFuncBC={kernel_library}"]
        _run(mxcc, "--fatbin", source, *flags, "-o", binary)
        return binary.read_bytes()


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise CompilationError(
            None, None, f"{command[0]} failed with status {done.returncode}:\n{done.stderr}"
        )
