"""A cluster and a cooperative grid, through each of the ways in which a kernel gets launched."""

import logging
import re
import subprocess
import sys

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.concurrency import mesh_of
from tle_testing.source import module_from, run_python

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]

#: Four programs each give their row of `x` to the one before. `spare` is the grid's way between them.
KERNELS = """
MESH = tl.constexpr(tle.device_mesh({{"{axis}": 4}}))

@triton.jit
def rotate(x, spare, y, mesh: tl.constexpr):
    me, i = tl.program_id(0), tl.arange(0, 128)
    row = tl.load(x + me * 128 + i, mask=me < 4)
    if mesh.dim_names[0] == "cluster_x":
        own = tle.gpu.alloc([128], tl.int32, init_value=row)
        tle.distributed_barrier(mesh)
        row = tle.remote(own, (me + 1) % 4).load()
    else:
        tl.store(spare + me * 128 + i, row, mask=me < 4)
        tle.distributed_barrier(mesh)
        row = tl.load(spare + (me + 1) % 4 * 128 + i)
    tl.store(y + me * 128 + i, row, mask=me < 4)

@triton.jit
def rotate_in_global_mesh(x, spare, y):
    rotate(x, spare, y, MESH)

@triton.jit
def rotate_in_any_grid(x, spare, y, mesh: tl.constexpr, GRID: tl.constexpr):
    rotate(x, spare, y, mesh)

GRID = ({grid}, 1, 1)
"""
KINDS = {"cluster": {"axis": "cluster_x", "grid": 1}, "grid": {"axis": "block_x", "grid": 4}}


@pytest.fixture(params=KINDS)
def kind(request, target, device):
    mesh_of(target, **{KINDS[request.param]["axis"]: 4})
    return request.param


@pytest.fixture
def kernels(kind, tmp_path, monkeypatch):
    module = module_from(KERNELS.format(**KINDS[kind]), tmp_path / f"rotation_in_a_{kind}.py")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def rows(target):
    return target.randint(0, 999, 4, 128), target.zeros(4, 128), target.zeros(4, 128)


def test_autotune_skips_a_grid_that_cannot_be_resident(target, kind, kernels):
    grids = [1, 1] if kind == "cluster" else [100_000, 4]
    configs = [triton.Config({"GRID": grid}, num_warps=n) for grid, n in zip(grids, (2, 4), strict=True)]
    tuned = triton.autotune(configs, key=["mesh"])(kernels.rotate_in_any_grid)
    for mesh in (kernels.MESH.value, tle.device_mesh({KINDS[kind]["axis"]: 4})):
        x, spare, y = rows(target)
        tuned[lambda meta: (meta["GRID"],)](x, spare, y, mesh)
        target.expect(y, x.roll(-1, 0))
    assert len(tuned.cache) == 1 and tuned.best_config.kwargs["GRID"] == kernels.GRID[0]


def test_a_compiled_kernel_is_launched_again_as_libentry_does(target, kernels):
    compiled = kernels.rotate[kernels.GRID](*rows(target), kernels.MESH.value)
    x, spare, y = rows(target)
    compiled[kernels.GRID](x, spare, y, kernels.MESH.value)
    target.expect(y, x.roll(-1, 0))


@pytest.mark.gpu
def test_a_cuda_graph(target, kernels):
    (x, spare, y), graph = rows(target), torch.cuda.CUDAGraph()
    kernels.rotate[kernels.GRID](x, spare, y, kernels.MESH.value)
    with torch.cuda.graph(graph):
        kernels.rotate[kernels.GRID](x, spare, y, kernels.MESH.value)
    for _ in range(2):
        x.copy_(rows(target)[0])
        graph.replay()
        target.expect(y, x.roll(-1, 0))


def through_every_mesh(kernels, axis):
    """A function that rotates three times: with a mesh from outside, one of its own, and a global."""
    rotate, in_global_mesh, grid = kernels.rotate, kernels.rotate_in_global_mesh, kernels.GRID

    def function(x, mesh):
        spare, once, twice, thrice = (torch.empty_like(x) for _ in range(4))
        rotate[grid](x + 1, spare, once, mesh)
        rotate[grid](once, spare, twice, mesh=tle.device_mesh({"level": [(axis, mesh.size)]})[:])
        in_global_mesh[grid](twice, spare, thrice)
        return thrice * 2

    return function


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"backend": "aot_eager"}, id="dynamo"),
        pytest.param({}, id="inductor", marks=pytest.mark.gpu),
        pytest.param({"mode": "reduce-overhead"}, id="graphs", marks=pytest.mark.gpu),
    ],
)
def test_torch_compile(target, kind, kernels, options, monkeypatch):
    torch._dynamo.reset()
    if target.device == "cpu":
        # Dynamo knows Triton's kernels only if there is a GPU.
        monkeypatch.setattr(torch.utils._triton, "has_triton", lambda: True)
    compiled = torch.compile(through_every_mesh(kernels, KINDS[kind]["axis"]), fullgraph=True, **options)
    for _ in range(3):
        x = rows(target)[0]
        target.expect(compiled(x, kernels.MESH.value), (x + 1).roll(-3, 0) * 2)


@triton.jit
def write_through_a_buffer(x, y):
    addresses = tle.gpu.alloc([4], tl.int64, init_value=(y + tl.arange(0, 4)).to(tl.int64))
    tl.store(addresses.load().to(y.dtype), tl.load(x))


def test_torch_sees_which_tensors_are_written(target, kind, kernels, caplog):
    from torch._higher_order_ops import triton_kernel_wrap as wrap

    def written(kernel, **arguments):
        if hasattr(wrap, "identify_mutated_tensors"):
            return set(wrap.identify_mutated_tensors(kernel, arguments, {}))
        return {
            write.name for write in wrap.identify_accessed_tensors(kernel, arguments, {}).read_writes.writes
        }

    x, spare, y = rows(target)
    found = written(kernels.rotate, x=x, spare=spare, y=y, mesh=kernels.MESH.value)
    assert found == ({"y"} if kind == "cluster" else {"spare", "y"})
    with caplog.at_level(logging.ERROR, wrap.log.name):
        assert "y" in written(write_through_a_buffer, x=x, y=y)


@pytest.mark.parametrize("kind", ["cluster"], indirect=True)
def test_inductors_copy_of_a_mesh_compiles_in_another_process(target, kind, kernels, tmp_path):
    from torch._inductor.codegen.wrapper import (
        user_defined_triton_kernel_transitive_closure_source_code as copy,
    )

    program = f"""
import triton
import triton.language as tl

@triton.jit
{copy(kernels.rotate_in_global_mesh)}

source = triton.compiler.ASTSource(rotate_in_global_mesh, dict.fromkeys(["x", "spare", "y"], "*i32"))
metadata = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32)).metadata
print(metadata.num_ctas)
"""
    assert run_python(program, tmp_path, TLE_HIDE="device_mesh") == "4"


#: Its launch lacks what the kernel needs, as that of AOTInductor's C++ would.
LOSSY = """
import torch

x, spare, y = (torch.ones(4, 128, dtype=torch.int32, device="cuda") for _ in range(3))
compiled = rotate.warmup(x, spare, y, MESH.value, grid=GRID)
print("compiled", flush=True)
warps, _, shared = compiled.packed_metadata
compiled.packed_metadata = (warps, 1, shared)
getattr(compiled.run, "_stock", compiled.run).launch_cooperative_grid = False
try:
    compiled[(4, 1, 1)](x, spare, y, MESH.value)
    torch.cuda.synchronize()
except RuntimeError as error:
    print("refused:", error, flush=True)
"""


@pytest.mark.gpu
def test_a_launch_that_loses_its_attribute_fails(target, kernels, tmp_path):
    """In a process of its own, because a trap leaves CUDA unusable."""
    (script := tmp_path / "lossy.py").write_text((tmp_path / f"{kernels.__name__}.py").read_text() + LOSSY)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=180)
    assert re.match("compiled\nrefused: .*(CUDA|cluster)", done.stdout), done


def test_a_remote_address_whose_constant_term_is_its_largest(target, device):
    """For rank 0, the other terms add up to a negative number, so ptxas must keep all together."""

    @triton.jit
    def kernel(x, y, mesh: tl.constexpr):
        rank, i = tle.shard_id(mesh, 0), tl.arange(0, 4096)
        own = tle.gpu.alloc([4096], tl.int32, init_value=tl.load(x + rank * 4096 + i))
        tle.distributed_barrier(mesh)
        tl.store(y + rank * 4096 + i, tl.load(tle.gpu.local_ptr(tle.remote(own, 1 - rank), (4095 - i,))))

    x, y = target.randint(0, 999, 8192), target.zeros(8192)
    kernel[(1,)](x, y, mesh_of(target, cluster_x=2), num_warps=32)
    target.expect(y, x.flip(0))
