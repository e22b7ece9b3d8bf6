"""Ops inside a partition use its warps, its barrier and its captures.

The language has no partitions yet, so a pass of the test's moves a whole kernel into one.
"""

import pytest
import torch
import triton
import triton.language as tl
from xdsl.ir import Block, Region

import triton_tle.language as tle
from triton_tle import ir
from triton_tle._compile import pipeline

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]


def into_a_partition(module, context):
    """One as wide as the kernel, so that every layout stays valid. Its warps follow the kernel's own."""
    body = module.kernel.body()
    *ops, end = body.ops
    build, worker = ir.Builder(end), Block(arg_types=[argument.type for argument in body.args])
    for op in ops:
        worker.add_op(body.detach_op(op))
    for outside, inside in zip(body.args, worker.args, strict=True):
        outside.replace_all_uses_with(inside)

    def ending(block, name, operands=(), regions=()):
        block.add_op(body.detach_op(build.opaque(name, operands, [], regions=regions)))
        return Region(block)

    inner, outer = (body.args, ()) if context.triton.captures_on_partitions() else ((), body.args)
    workers = ending(Block(), "ttg.warp_specialize.partitions", inner, [ending(worker, "ttg.warp_return")])
    regions = [ending(Block(), "ttg.warp_yield"), workers]
    build.opaque(
        "ttg.warp_specialize", outer, [], f"partitionNumWarps = array<i32: {context.warps}>", regions
    )


def test_a_histogram_and_its_scan(target, monkeypatch, tmp_path):
    passes = pipeline.after_layouts()
    passes.insert(list(dict(passes)).index("tle-unpark") + 1, ("into-a-partition", into_a_partition))
    monkeypatch.setattr(pipeline, "after_layouts", lambda: passes)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    @triton.jit
    def kernel(keys, starts):
        counts = tle.gpu.alloc([256], tl.int32, init_value=0)
        tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(keys + tl.arange(0, 1024)),)), 1)
        # Only the partition's thread 0 may do this one.
        tl.atomic_add(tle.gpu.local_ptr(counts, (0,)), 1000)
        tl.store(starts + tl.arange(0, 256), tle.cumsum(counts.load())[0])

    keys = target.randint(0, 256, 1024)
    compiled = kernel[(1,)](keys, starts := target.zeros(256))
    assert compiled.metadata.num_warps == 8
    counts = torch.bincount(keys.cpu(), minlength=256)
    counts[0] += 1000
    target.expect(starts, counts.cumsum(0) - counts)
