"""What a ring may do and keep its asynchronous copies, and what is said when it loses them."""

import importlib
import re
import warnings
from pathlib import Path

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing.kernels import places
from tle_testing.source import kernel_from

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]


@triton.jit
def fetch(source, ring, step, n, HOW: tl.constexpr):
    slot = ring.slot(step % 3)
    if HOW == "descriptors":
        tle.gpu.copy(source, slot, slot.shape, [step * 64, 0])
    else:
        mask = tl.arange(0, slot.shape[1])[None, :] < n if HOW == "masked" else None
        tle.gpu.copy(source + step * slot.type.numel + places(64, slot.shape[1]), slot, slot.shape, mask=mask)


@triton.jit
def ring_product(a, b, y, steps, n, HOW: tl.constexpr, WIDTH: tl.constexpr, HALVES: tl.constexpr):
    """The first step finds zeros in its slots."""
    left = tle.gpu.alloc([3, 64, 64], tl.float16, init_value=0)
    right = tle.gpu.alloc([3, 64, WIDTH], tl.float16, init_value=0)
    sums = tl.zeros([64, WIDTH], tl.float32)
    for step in range(steps):
        if step + 1 < steps:
            fetch(a, left, step + 1, n, HOW)
            fetch(b, right, step + 1, n, HOW)
        p, q = left.slot(step % 3), right.slot(step % 3)
        if HALVES:
            sums = tl.dot(p.subslice(32, 32, 1).load(), q.subslice(0, 32, 0).load(), sums)
            sums = tl.dot(p.subslice(0, 32, 1).load(), q.subslice(32, 32, 0).load(), sums)
        else:
            sums = tl.dot(p.load(), q.load(), sums)
    tl.store(y + places(64, WIDTH), sums)


@pytest.mark.parametrize(
    "how, width, halves", [("masked", 128, False), ("masked", 32, True), ("descriptors", 64, True)]
)
def test_zeros_masks_and_halves(target, how, width, halves):
    a, b = (target.randint(-3, 4, 5, 64, columns, dtype=torch.float16) for columns in (64, width))
    y = target.zeros(64, width, dtype=torch.float32)
    tma = how == "descriptors"
    sources = [TensorDescriptor.from_tensor(x.flatten(0, 1), [64, 64]) if tma else x for x in (a, b)]
    compiled = ring_product[(1,)](*sources, y, 5, 29, how, width, halves)
    if not tma:
        a[..., 29:], b[..., 29:] = 0, 0
    target.expect(y, (a.roll(32 * halves, 2).float() @ b.float())[1:].sum(0), 0)
    engine = r"cp\.async\.bulk" if tma and compiled.metadata.target.arch >= 90 else r"cp\.async\.cg"
    assert re.search(engine, compiled.asm["ptx"]) and "ld.global" not in compiled.asm["ptx"]
    assert not compiled.metadata.tle_slow_paths


@pytest.mark.parametrize("shape, dtype", [((1, 2048), torch.int8), ((32, 16), torch.float32)])
def test_a_masked_copy_reads_nothing_past_the_end(target, shape, dtype):
    @triton.jit
    def kernel(x, y, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
        at = places(ROWS, COLUMNS) if ROWS > 1 else tl.arange(0, COLUMNS)
        buffer = tle.gpu.alloc(at.shape, x.dtype.element_ty)
        tle.gpu.copy(x + at, buffer, at.shape, mask=n > at)
        tl.store(y + at, buffer.load())

    x, y = target.randint(1, 99, 501, dtype=dtype), target.zeros(shape[0] * shape[1], dtype=dtype)
    compiled = kernel[(1,)](x, y, 501, *shape)
    target.expect(y, torch.nn.functional.pad(x, (0, len(y) - 501)))
    assert "cp.async.cg" in compiled.asm["ptx"]


@pytest.mark.parametrize(
    "asks, pointers, mask, read_mask, reason",
    [
        ("is_async", "x + 1 + i", None, None, "not provably adjacent and aligned"),
        ("num_stages", "x + i", "i % 3 < steps", None, "mask may change"),
        ("is_async", "x + i", None, "i < steps * 999", "buffer is not staged.*line 11 has a mask"),
        ("nothing", "x + 1 + i", None, None, "not provably adjacent and aligned"),
    ],
)
def test_only_a_kernel_that_asked_is_warned(target, tmp_path, asks, pointers, mask, read_mask, reason):
    body = f"""
i, buffer, total = tl.arange(0, 1024), tle.gpu.alloc([1024], tl.float16), tl.zeros([1024], tl.float16)
for step in tl.range(steps, num_stages={2 if asks == "num_stages" else None}):
    tle.gpu.copy({pointers}, buffer, [1024], mask={mask}, is_async={asks == "is_async"})
    total += tl.load(tle.gpu.local_ptr(buffer), {read_mask})
tl.store(y + i, total)
"""
    x, y = target.zeros(1025, dtype=torch.float16) + 1, target.zeros(1024, dtype=torch.float16)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        compiled = kernel_from(body, "x, y, steps", tmp_path)[(1,)](x, y, 3)
    target.expect(y, 3 * x[1:])
    note = compiled.metadata.tle_slow_paths[0]
    assert re.search(reason, f"{note['what']}: {note['why']}") and note["advice"]
    lines = [warning.lineno for warning in given if note["why"] in str(warning.message)]
    assert lines == ([] if asks == "nothing" else [10])


@pytest.fixture
def rings(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("rings")


@pytest.mark.parametrize("form", ["TLE, pointers", "TLE, descriptors"])
def test_the_benchmarks_attention_waits_once_an_iteration_for_its_dots(target, device, rings, form):
    contest = rings.attention(device, 1, 192, [(64, 64, 4, 2)])
    (run,) = contest.forms[form].values()
    assert contest.check(run)
    if (compiled := run()).metadata.target.arch == 90:
        # Each of the two loops has one, and one after it.
        assert compiled.asm["ttgir"].count("ttng.warp_group_dot_wait") == 4
        assert compiled.asm["ptx"].count("fence.proxy.async") <= 4
