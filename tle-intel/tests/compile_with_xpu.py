"""Run with only PyPI's triton-xpu on the path: takes each file of IR through the stages after its own.

Arguments: the device's properties as JSON, a device library, an edit of the LLVM IR as a pattern and its
replacement, and the files. Results are put beside them.
"""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

from triton._C.libtriton import intel, ir, passes
from triton.backends.compiler import GPUTarget
from triton.backends.intel import compiler

# It builds a helper with SYCL's headers, only to learn the device's name.
compiler.compile_module_from_src = lambda *_: SimpleNamespace(parse_device_arch=lambda number: "")
# Later releases canonicalise before this pass, which removes the casts that TLE's lowering leaves.
rewrite_stack = intel.passes.ttgpuir.add_rewrite_stack_ptr
intel.passes.ttgpuir.add_rewrite_stack_ptr = lambda pm: (
    passes.common.add_canonicalizer(pm),
    rewrite_stack(pm),
)

properties, library, pattern, replacement, *files = sys.argv[1:]
backend = compiler.XPUBackend(GPUTarget("xpu", json.loads(properties), 32))
for path in map(Path, files):
    options = backend.parse_options(
        {"num_stages": 1, "threads_per_warp": 16, "extern_libs": {"tle": library}}
    )
    context, stages = ir.context(), {}
    backend.add_stages(stages, options)
    ir.load_dialects(context)
    backend.load_dialects(context)
    module = ir.parse_mlir_module(str(path), context)
    module.context = context
    for name in list(stages)[0 if path.suffix == ".ttir" else 2 :]:
        module = stages[name](module, {"num_warps": 4})
        if name == "llir":
            module = re.sub(pattern, replacement, module)
        path.with_suffix(f".{name}").write_bytes(module if name == "spv" else str(module).encode())
