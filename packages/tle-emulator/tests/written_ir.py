"""Runs LLVM IR written for a test, for what Triton's own output never does."""

import re

import torch

from tle_emulator._kernel import Kernel
from tle_emulator._session import Session
from tle_emulator._source import Source

BARRIER = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)"


def ptx(text, *operands, result="void"):
    constraints = ",".join(["=r"] * (result != "void") + ["r"] * len(operands))
    return f'call {result} asm sideeffect "{text}", "{constraints}"({", ".join(operands)})'


def run(
    body,
    target="nvidia",
    warps=2,
    shared=1024,
    functions="",
    buffers=(),
    accesses=None,
    signals=(),
    cluster=1,
    programs=1,
    mesh=False,
    **settings,
):
    """Return the 32-bit `%out` of each thread, and the report. Line n of `body` is line n of "k.py".

    The body sees `%tid`, `%out`, and `%mine`, the thread's own word of shared memory. All the
    `programs` have the same `%out`.
    """
    session = Session(target, **settings)
    lines = [line.strip() for line in body.strip().splitlines()]
    located = [line if line.endswith(":") else f"  {line}, !dbg !{n + 1}" for n, line in enumerate(lines, 1)]
    thread_id = "nvvm.read.ptx.sreg.tid.x" if target.startswith("nvidia") else "amdgcn.workitem.id.x"
    ir = [
        "@global_smem = external addrspace(3) global [0 x i8], align 16",
        "define ptx_kernel void @k(ptr addrspace(1) %base) {",
        "entry:",
        f"  %tid = call i32 @llvm.{thread_id}()",
        "  %out = getelementptr i32, ptr addrspace(1) %base, i32 %tid",
        "  %mine = getelementptr i32, ptr addrspace(3) @global_smem, i32 %tid",
        *located,
        "  ret void",
        "}",
        re.sub(r"(?m)^ +(?=define|}|\w+:)", "", functions),
        '!0 = !DIFile(filename: "k.py", directory: "")',
        '!1 = distinct !DISubprogram(name: "k", file: !0)',
        *(f"!{n + 1} = !DILocation(line: {n}, column: 1, scope: !1)" for n in range(1, len(lines) + 1)),
    ]
    source = Source("k", "\n".join(ir), warps, shared, buffers, accesses or {}, "/triton/", signals=signals)
    source = source._replace(cluster_size=cluster, has_mesh=mesh)
    out = torch.zeros(warps * session.target.lanes, dtype=torch.int32)
    Kernel(source, session.target).launch(session, (programs, 1, 1), [("out", out)])
    return out.tolist(), session.report
