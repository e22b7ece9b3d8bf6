"""A kernel that failed fails again at once, but only while the cause remains."""

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.code_generator import CodeGenerator

from tle_testing.errors import refused
from tle_testing.source import module_from

pytestmark = pytest.mark.compiler

MODULE = """
import types

settings = types.ModuleType("settings")
settings.SIZE, settings.TABLE, PLAIN = tl.constexpr(0), {{"size": 1 << 20}}, 4


@triton.constexpr_function
def looked_up():
    return settings.TABLE["size"]


@triton.jit
def four():
    return 4


@triton.jit
def indirect():
    return late()


@triton.jit
def kernel(y, N: tl.constexpr):
    tle.cumsum(tl.arange(0, 2))
    buffer = tle.gpu.alloc([{size}], tl.int32)
    tl.store(tle.gpu.local_ptr(buffer, (3,)), {value})
    tl.store(y, tl.load(tle.gpu.local_ptr(buffer, (3,))))
"""
CAUSES = {
    "a missing helper": ("4", "late()", lambda module, _: setattr(module, "late", module.four)),
    "a helper's missing helper": ("4", "indirect()", lambda module, _: setattr(module, "late", module.four)),
    "a module's constant": ("settings.SIZE", "4", lambda m, _: setattr(m.settings, "SIZE", tl.constexpr(4))),
    "too much memory": ("looked_up()", "4", lambda module, _: module.settings.TABLE.update(size=4)),
    "a variable": ("4", "PLAIN", lambda _, patch: patch.setenv("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", "1")),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_failure_lasts_as_long_as_its_cause(target, tmp_path, monkeypatch, cause):
    size, value, mend = CAUSES[cause]
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    module, y = module_from(MODULE.format(size=size, value=value), tmp_path / "kernel.py"), target.zeros(1)
    with pytest.raises((triton.CompilationError, triton.OutOfResources)) as first:
        module.kernel[(1,)](y, 1000.5)
    with monkeypatch.context() as patch, pytest.raises(first.type) as second:
        patch.delattr(CodeGenerator, "visit_FunctionDef")
        module.kernel[(1,)](y, float("1000.5"))
    assert str(second.value) == str(first.value)
    mend(module, monkeypatch)
    module.kernel[(1,)](y, 1000.5)
    target.expect(y, [4])


@pytest.mark.parametrize(
    "options, message", [({"num_warps": 64}, "threads"), ({"num_ctas": 2}, "num_ctas=1")]
)
def test_limits_hold_for_a_file_of_ir(target, tmp_path, options, message):
    kernel = module_from(MODULE.format(size=4, value=4), tmp_path / "kernel.py").kernel
    (file := tmp_path / "kernel.ttir").write_text(kernel.warmup(torch.int32, 1, grid=(1,)).asm["ttir"])
    with refused(message, kind=Exception):
        triton.compile(str(file), options=options)
