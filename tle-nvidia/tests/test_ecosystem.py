"""A user's TLE kernel among Triton's and torch's own tools."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.experimental.tle.language import gpu

from tle_testing.source import kernel_from, module_from

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]


@triton.jit
def sums_from_the_end(x, y, SPARE: tl.constexpr = 1):
    i = tl.arange(0, 512)
    buffer = gpu.alloc([SPARE, 512], tl.int32).slot(0)
    buffer.store(tl.load(x + i))
    tl.store(y + i, tle.cumsum(tl.load(tle.gpu.local_ptr(buffer, (511 - i,))))[0])


def through_kernel(x):
    y = torch.empty_like(x)
    sums_from_the_end[(1,)](x + 1, y, 1)
    return y * 2


def expected(x):
    return ((x + 1).flip(0).cumsum(0) - (x + 1).flip(0)) * 2


def test_autotune_skips_what_does_not_fit(target, device):
    configs = [
        triton.Config({"SPARE": spare}, num_warps=warps) for spare, warps in ((1024, 4), (1, 2), (2, 4))
    ]
    tuned = triton.autotune(configs, key=[])(sums_from_the_end)
    x, y = target.randperm(512), target.zeros(512)
    tuned[(1,)](x + 1, y)
    target.expect(y * 2, expected(x))
    assert tuned.best_config in configs[1:]


def test_inductors_copy_of_the_source_runs(target, device, tmp_path):
    from torch._inductor.codegen.wrapper import (
        user_defined_triton_kernel_transitive_closure_source_code as copy,
    )

    module = module_from(f"del tle\n@triton.jit\n{copy(sums_from_the_end)}", tmp_path / "copied.py")
    x, y = target.randperm(512), target.zeros(512)
    module.sums_from_the_end[(1,)](x + 1, y)
    target.expect(y * 2, expected(x))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile(target, mode):
    torch._dynamo.reset()
    compiled = torch.compile(through_kernel, fullgraph=True, mode=mode)
    for _ in range(3):
        x = target.randperm(512)
        target.expect(compiled(x), expected(x))


@pytest.mark.gpu
def test_a_cuda_graph(target):
    x, graph = target.zeros(512), torch.cuda.CUDAGraph()
    through_kernel(x)
    with torch.cuda.graph(graph):
        y = through_kernel(x)
    x.copy_(target.randperm(512))
    graph.replay()
    target.expect(y, expected(x))


def test_dumps(target, device, tmp_path, monkeypatch, capfd):
    variables = {"MLIR_ENABLE_DUMP": "1", "TRITON_KERNEL_DUMP": "1", "TRITON_ALWAYS_COMPILE": "1"}
    for name, value in (variables | {"TRITON_DUMP_DIR": str(tmp_path / "dump")}).items():
        monkeypatch.setenv(name, value)
    y = target.zeros(1)
    kernel_from("tl.store(y, tle.cumsum(tl.arange(0, 256))[1])", "y", tmp_path)[(1,)](y)
    target.expect(y, [255 * 128])
    dumped = capfd.readouterr().err
    assert "IR Dump After tle-raise" in dumped and '"tle.cumsum"' in dumped and "IR Dump Before" in dumped
    assert {".ttir", ".ttgir", ".llir", ".ptx"} <= {path.suffix for path in (tmp_path / "dump").glob("*/*")}
