"""Buffers that move a slot at a time. Their copies and dots may overlap, which must never show."""

import random

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing.source import kernel_from


@triton.jit
def fetch(source, ring, step, ACROSS: tl.constexpr, DESCRIPTORS: tl.constexpr):
    """Block `step` of a matrix of [64, 512] if `ACROSS`, else of [512, 64]."""
    slot = ring.slot(step % ring.shape[0])
    row, column = (0, step * 64) if ACROSS else (step * 64, 0)
    if DESCRIPTORS:
        tle.gpu.copy(source, slot, [64, 64], [row, column])
    else:
        rows, columns = row + tl.arange(0, 64)[:, None], column + tl.arange(0, 64)[None, :]
        tle.gpu.copy(source + rows * (512 if ACROSS else 64) + columns, slot, [64, 64])


@triton.jit
def ring_matmul(a, b, c, steps, AHEAD: tl.constexpr, EARLY: tl.constexpr, DESCRIPTORS: tl.constexpr):
    left, right = tle.gpu.alloc([3, 64, 64], tl.float16), tle.gpu.alloc([3, 64, 64], tl.float16)
    for step in tl.static_range(AHEAD):
        fetch(a, left, step, True, DESCRIPTORS)
        fetch(b, right, step, False, DESCRIPTORS)
    sums = tl.zeros([64, 64], tl.float32)
    for step in range(steps):
        if EARLY and step + AHEAD < steps:
            fetch(a, left, step + AHEAD, True, DESCRIPTORS)
            fetch(b, right, step + AHEAD, False, DESCRIPTORS)
        sums = tl.dot(left.slot(step % 3).load(), right.slot(step % 3).load(), sums)
        if not EARLY and step + AHEAD < steps:
            fetch(a, left, step + AHEAD, True, DESCRIPTORS)
            fetch(b, right, step + AHEAD, False, DESCRIPTORS)
    tl.store(c + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], sums)


def run_ring(target, ahead, early, descriptors):
    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((64, 512), (512, 64)))
    c = target.zeros(64, 64, dtype=torch.float32)
    sources = [TensorDescriptor.from_tensor(x, [64, 64]) if descriptors else x for x in (a, b)]
    compiled = ring_matmul[(1,)](*sources, c, 8, ahead, early, descriptors)
    target.expect(c, a.float() @ b.float() + 0.0, 0)
    return compiled


# With 3 ahead, or 2 ahead and early, a copy goes into the slot of the dot just before it.
@pytest.mark.parametrize("ahead, early", [(2, False), (3, False), (2, True)])
@pytest.mark.parametrize("descriptors", [False, True])
def test_a_matmul_through_a_ring(target, ahead, early, descriptors):
    run_ring(target, ahead, early, descriptors)


def test_a_dot_sees_what_was_loaded_not_what_was_copied_since(target):
    @triton.jit
    def kernel(x, y):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        buffer = tle.gpu.alloc([64, 64], tl.float16)
        tle.gpu.copy(x + at, buffer, [64, 64])
        first = buffer.load()
        tle.gpu.copy(x + 4096 + at, buffer, [64, 64])
        tl.store(y + at, tl.dot(first, tl.trans(buffer.load())))

    x, y = target.randint(-3, 4, 2, 64, 64, dtype=torch.float16), target.zeros(64, 64, dtype=torch.float32)
    kernel[(1,)](x, y)
    target.expect(y, x[0].float() @ x[1].float().T, 0)


@pytest.mark.parametrize("staged", ["one factor", "both factors", "no factor"])
def test_a_loop_of_dots_is_done_with_its_factors_before_their_memory_is_reused(target, staged):
    @triton.jit
    def kernel(a, b, out, steps, STAGED: tl.constexpr):
        at = tl.arange(0, 128)[:, None] * 32 + tl.arange(0, 32)[None, :]
        square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        tile = tle.gpu.alloc([32, 32], tl.float16)
        tle.gpu.copy(b + square, tile, [32, 32])
        left = tl.load(a + at)
        right = tl.load(b + square) if STAGED == "no factor" else tile.load()
        if STAGED == "both factors":
            left = tle.gpu.alloc([128, 32], tl.float16, init_value=left).load()
        sums, total = tl.zeros([128, 32], tl.float32), tl.zeros([32, 32], tl.float32)
        for _ in range(steps):
            if STAGED == "no factor":
                total += tile.load()
            sums = tl.dot(left, right, sums)
        tl.store(out + at, sums)  # Triton changes their layout through memory that the factors have left.
        tl.store(out + 4096 + square, total)

    a, b = (target.randint(-3, 4, rows, 32, dtype=torch.float16) for rows in (128, 32))
    out = target.zeros(160, 32, dtype=torch.float32)
    # With a third step, the emulator finds a deadlock in Triton 3.6's own loop for sm_100.
    kernel[(1,)](a, b, out, 2, staged, num_warps=8)
    target.expect(out[:128], 2 * a.float() @ b.float() + 0.0, 0)
    target.expect(out[128:], 2 * (staged == "no factor") * b.float() + 0.0, 0)


def test_a_copy_does_not_see_later_writes_to_its_source(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 2048)
        buffer = tle.gpu.alloc([2048], tl.int32)
        tle.gpu.copy(x + i, buffer, [2048])
        tl.debug_barrier()
        tl.store(x + 2047 - i, -1)
        tl.store(y + i, buffer.load())

    x, y = target.randperm(2048), target.zeros(2048)
    before = x.clone()
    kernel[(1,)](x, y)
    target.expect(y, before)


def test_tiles_that_are_used_in_turn_fit_where_all_at_once_would_not(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 8192)
        for turn in tl.static_range(8):
            buffer = tle.gpu.alloc([8192], tl.int32)
            tle.gpu.copy(x + i, buffer, [8192])
            tl.store(y + turn * 8192 + i, buffer.load() + turn)

    x, y = target.randperm(8192), target.zeros(8, 8192)
    kernel[(1,)](x, y, num_warps=8)
    target.expect(y, x.cpu() + torch.arange(8)[:, None])


SLOTS, STEPS, BLOCKS = 3, 4, 6


def random_statement(choose):
    """A line of the kernel, and the same in torch. `s` counts the iterations of the loop."""
    ring, other = choose(["p", "q"]), choose(["p", "q"])
    slot, second = (f"({choose(['0', 's', '2 * s'])} + {choose(range(SLOTS))}) % {SLOTS}" for _ in range(2))
    block = f"(s + {choose(range(BLOCKS))}) % {BLOCKS}"
    here, there = f"{ring}.slot({slot})", f"{other}.slot({second})"
    mine, theirs, fill = f"{ring}[{slot}]", f"{other}[{second}]", choose([0, 2])
    return choose(
        [
            (f"tle.gpu.copy(x + {block} * 4096 + at, {here}, [64, 64])", f"{mine} = x[{block}]"),
            (f"tle.gpu.copy(blocks, {here}, [64, 64], [{block} * 64, 0])", f"{mine} = x[{block}]"),
            (
                f"tle.gpu.copy(x + {block} * 4096 + at, {here}, [64, 64], mask=rows < 9, other={fill})",
                f"{mine} = x[{block}]; {mine}[9:] = {fill}",
            ),
            (f"{here}.store(-{there}.load())", f"{mine} = -{theirs}"),
            (
                f"part = tl.dot({here}.load(), {there}.load()); "
                f"tle.gpu.copy(x + {block} * 4096 + at, {other}.slot({slot}), [64, 64]); sums -= part",
                f"sums -= {mine} @ {theirs}; {other}[{slot}] = x[{block}]",
            ),
            (f"sums += {here}.load()", f"sums += {mine}"),
            (f"sums = tl.dot({here}.load(), {there}.load(), sums)", f"sums += {mine} @ {theirs}"),
            (f"sums = tl.dot({here}.load(), {there}.load().T, sums)", f"sums += {mine} @ {theirs}.T"),
            (
                f"tle.gpu.copy({here}, out, [64, 64], [(LINE * {STEPS} + s) * 64, 0])",
                f"out[LINE, s] = {mine}",
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_traffic_through_two_rings(target, tmp_path, seed):
    generator, lines = random.Random(seed), 6
    kernel, model = [], []
    for line in range(lines):
        guard = generator.choice(["", "", "", "if s % 2 == 1: "])
        for program, text in zip((kernel, model), random_statement(generator.choice), strict=True):
            program.append(f"    {guard}{text.replace('LINE', str(line))}")
    body = f"""
rows = tl.arange(0, 64)[:, None]
at, sums = rows * 64 + tl.arange(0, 64)[None, :], tl.zeros([64, 64], tl.float32)
p, q = tle.gpu.alloc([{SLOTS}, 64, 64], tl.float16), tle.gpu.alloc([{SLOTS}, 64, 64], tl.float16)
for slot in tl.static_range({SLOTS}):
    tle.gpu.copy(x + slot * 4096 + at, p.slot(slot), [64, 64])
    tle.gpu.copy(blocks, q.slot(slot), [64, 64], [({SLOTS} + slot) * 64, 0])
for s in range(steps):
{chr(10).join(kernel)}
tl.store(y + at, sums)
"""
    x, y = (
        target.randint(-3, 4, BLOCKS, 64, 64, dtype=torch.float16),
        target.zeros(64, 64, dtype=torch.float32),
    )
    out = target.zeros(lines, STEPS, 64, 64, dtype=torch.float16)
    blocks, outs = (TensorDescriptor.from_tensor(whole.view(-1, 64), [64, 64]) for whole in (x, out))
    kernel_from(body, "x, blocks, out, y, steps", tmp_path)[(1,)](x, blocks, outs, y, STEPS)
    x = x.float().cpu()
    names = {"x": x, "p": x[:SLOTS].clone(), "q": x[SLOTS:].clone()}
    names |= {"sums": torch.zeros(64, 64), "out": torch.zeros(out.shape)}
    exec("\n".join([f"for s in range({STEPS}):", *model]), names)
    target.expect(y, names["sums"], 0)
    target.expect(out, names["out"], 0)
