"""Intel's offline compiler and disassembler."""

import re
import shutil
import subprocess

import pytest

from tle_intel._spir.tools import PACKAGES

_TOOLS = {"ocloc": "intel-opencl-icd", "iga64": "libigc-tools", **PACKAGES}
_MISSING = [package for tool, package in _TOOLS.items() if shutil.which(tool) is None]

needs_tools = pytest.mark.skipif(bool(_MISSING), reason=f"needs Debian's {', '.join(_MISSING)}")


def disassemble(spirv, folder):
    """The kernel's assembly for Ponte Vecchio."""

    def run(command):
        done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (folder / "kernel.spv").write_bytes(spirv)
    run("ocloc compile -file kernel.spv -spirv_input -device pvc -output kernel -output_no_suffix")
    run("ocloc disasm -file kernel -device pvc -dump dump")
    heaps = folder.glob("dump/*_KernelHeap.dat")
    assembly = "".join(run(f"iga64 -d -p=xehpc -Xprint-ldst -Xprint-hex-floats dump/{h.name}") for h in heaps)
    assert "calla" not in assembly, "a function was left unresolved"
    return assembly


def block_reads(assembly):
    """For each, its data format (such as d16v), then the blocks, rows and width in word 7 of its payload."""
    words, found = {}, []
    for line in assembly.splitlines():
        if move := re.search(r"mov \(1\|M0\) +(r\d+)\.7<1>:(?:f|u?d) +(0x[0-9A-F]+|\d+):", line):
            words[move[1]] = int(move[2], 0)
        elif read := re.search(r"load_block2d\.ugm\.(\w+)\.a64.*\[(r\d+):", line):
            found.append((read[1], *(1 + (words[read[2]] >> shift & 255) for shift in (16, 8, 0))))
    return found
