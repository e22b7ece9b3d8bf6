"""Pipes hand the stages of buffers from a writer to readers, in one partition or across several."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing.concurrency import check_refusal, only_interpreted, only_with_partitions  # noqa: F401
from tle_testing.errors import refused
from tle_testing.kernels import places
from tle_testing.source import kernel_from


@triton.jit
def send_rows(writer, x, n):
    for step in range(n):
        slot = writer.acquire(step)
        row = tl.load(x + step * 128 + tl.arange(0, 128))
        slot.plain.store(row)
        slot.squared.store(row * row)
        writer.commit(step)
    writer.close(n)
    writer.acquire(n + writer.capacity)  # The closed step is released like any other.


@triton.jit
def fold_until_closed(reader, y, FIELD: tl.constexpr):
    sums, step = tl.zeros([128], tl.int32), 0
    result = reader.wait(step)
    while not result.is_closed:
        sums = sums * 2 + result.slot.fields[FIELD].load()
        reader.release(step)
        step += 1
        result = reader.wait(step)
    reader.release(step)
    tl.store(y + tl.arange(0, 128), sums)


def folded(rows):
    return sum(row * 2**age for age, row in enumerate(rows.flip(0)))


@pytest.mark.parametrize("capacity", [1, 3])
def test_readers_of_different_fields_run_until_the_close(target, capacity):
    @triton.jit
    def kernel(x, y, n, CAPACITY: tl.constexpr):
        plain, squared = tle.gpu.alloc([CAPACITY, 128], tl.int32), tle.gpu.alloc([CAPACITY, 128], tl.int32)
        pipe = tle.pipe(capacity=CAPACITY, name="rows", readers=("a", "b"), plain=plain, squared=squared)
        tle.gpu.warp_specialize(
            [
                (fold_until_closed, (pipe.reader("a"), y, "plain")),
                (fold_until_closed, (pipe.reader("b", fields=["squared"]), y + 128, "squared")),
                (send_rows, (pipe.writer(), x, n)),
            ],
            [2, 1],
            [64, 64],
        )

    x, y = target.randint(0, 100, 7, 128), target.zeros(2, 128)
    kernel[(1,)](x, y, 7, capacity)
    target.expect(y, torch.stack([folded(x), folded(x * x)]))


@tl.core._aggregate
class Ends:
    writer: tle.pipe_writer
    reader: tle.pipe_reader

    @triton.constexpr_function
    def __init__(self, writer, reader):
        self.writer, self.reader = writer, reader


@triton.jit
def put(writer, step, source):
    slot = writer.acquire(step)
    tle.gpu.copy(source + tl.arange(0, 128), slot.row, [128])
    writer.commit(step)


@pytest.mark.parametrize("first", [0, (1 << 32) + 2])
def test_a_pipe_without_partitions(target, first):
    """Both values of `first` are whole pairs of rounds, but the low 32 bits of the second are not."""

    @triton.jit
    def kernel(x, y, first, n):
        pipe = tle.pipe(capacity=3, scope="cta", name="ahead", row=tle.gpu.alloc([3, 128], tl.int32))
        ends = Ends(pipe.writer(), pipe.reader())
        tl.static_assert(ends.reader.capacity == 3 and ends.writer.pipe.name == "ahead")
        tl.static_assert(ends.reader.scope == "cta" and ends.writer.fields["row"].shape[1] == 128)
        sums = tl.zeros([128], tl.int32)
        for step in range(-2, n):
            if step + 2 < n:
                put(ends.writer, first + step + 2, x + (step + 2) * 128)
            if step >= 0:
                sums = sums * 2 + ends.reader.wait(step).slot.row.load()
                ends.reader.release(first + step)
        pipe.wait_drained()
        pipe.fields["row"].store(0)
        tl.store(y + tl.arange(0, 128), sums)

    x, y = target.randint(0, 100, 8, 128), target.zeros(128)
    kernel[(1,)](x, y, first, 8)
    target.expect(y, folded(x))


@triton.jit
def share(x, writer, signal):
    put(writer, 0, x)
    signal.wait(0)


@triton.jit
def overwrite(reader, signal):
    result = reader.wait(0)
    result.slot.row.store(result.slot.row.load() + 1 + result.is_closed.to(tl.int32))
    reader.release(0)
    signal.acquire(0)
    signal.commit(0)


@triton.jit
def share_and_read_back(x, y, writer, signal):
    share(x, writer, signal)
    tl.store(y + tl.arange(0, 128), writer.fields["row"].slot(0).load())


def test_a_reader_overwrites_a_one_shot_slot_and_says_so_through_a_pipe_without_fields(target):
    @triton.jit
    def kernel(x, y):
        once = tle.pipe(capacity=1, one_shot=True, row=tle.gpu.alloc([1, 128], tl.int32))
        done = tle.pipe(capacity=1, one_shot=True)
        tle.gpu.warp_specialize(
            [
                (share_and_read_back, (x, y, once.writer(), done.reader())),
                (overwrite, (once.reader(), done.writer())),
            ],
            [1],
            [64],
        )

    x, y = target.randperm(128), target.zeros(128)
    kernel[(1,)](x, y)
    target.expect(y, x + 1)


@triton.jit
def exchange(x, y, writer, reader, MINE: tl.constexpr):
    for step in range(MINE, 6, 2):
        put(writer, step, x + step * 128)
        tl.store(y + step * 128 + tl.arange(0, 128), reader.wait(step ^ 1).slot.row.load())
        reader.release(step ^ 1)


def test_two_pipes_share_a_buffer_and_one_starts_at_step_1(target):
    @triton.jit
    def kernel(x, y):
        rows = tle.gpu.alloc([2, 128], tl.int32)
        there, back = tle.pipe(capacity=2, row=rows), tle.pipe(capacity=2, row=rows)
        tle.gpu.warp_specialize(
            [
                (exchange, (x, y, there.writer(), back.reader(), 0)),
                (exchange, (x, y, back.writer(), there.reader(), 1)),
            ],
            [4],
            [64],
        )

    x, y = target.randint(0, 100, 3, 2, 128), target.zeros(3, 2, 128)
    kernel[(1,)](x, y)
    target.expect(y, x.flip(1))


@triton.jit
def send_then_reuse(x, pipe, finished):
    for step in range(2):
        put(pipe.writer(), step, x + step * 128)
        pipe.wait_drained()
        pipe.fields["row"].store(-1)
        pipe.wait_drained()
    tle.gpu.barrier_arrive(finished, phaseIdx=0)


@triton.jit
def read_then_see_reuse(y, reader):
    for step in range(2):
        row = reader.wait(step).slot.row.load()
        reader.release(step)
        reader.pipe.wait_drained()
        reader.pipe.wait_drained()
        tl.store(y + step * 128 + tl.arange(0, 128), row)


@triton.jit
def stand_by(y, pipe, finished):
    tle.gpu.barrier_wait(finished, 0)
    tl.store(y + tl.arange(0, 128), pipe.fields["row"].slot(1).load())


def test_wait_drained_gathers_the_partitions_that_use_the_pipe(target):
    @triton.jit
    def kernel(x, y):
        pipe, finished = tle.pipe(capacity=2, row=tle.gpu.alloc([2, 128], tl.int32)), tle.gpu.alloc_barrier()
        tle.gpu.warp_specialize(
            [
                (send_then_reuse, (x, pipe, finished)),
                (read_then_see_reuse, (y, pipe.reader())),
                (stand_by, (y + 256, pipe, finished)),
            ],
            [2, 1],
            [64, 64],
        )

    x, y = target.randint(0, 100, 2, 128), target.zeros(3, 128)
    kernel[(1,)](x, y)
    target.expect(y, torch.cat([x, torch.full_like(x[:1], -1)]))


@triton.jit
def half_of(slot, HALF: tl.constexpr):
    return tle.gpu.local_ptr(slot.b, (tl.arange(0, 64)[:, None], HALF * 64 + tl.arange(0, 64)[None, :]))


@triton.jit
def send_halves(b, left, right, n):
    for step in range(n):
        source = b + step * 8192 + tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 64)[None, :]
        tl.store(half_of(left.acquire(step), 0), tl.load(source))
        left.commit(step)
        tl.store(half_of(right.acquire(step), 1), tl.load(source + 64))
        right.commit(step)


@triton.jit
def multiply_half(a, c, reader, n, HALF: tl.constexpr):
    factor, sums = tl.load(a + places(64, 64)), tl.zeros([64, 64], tl.float32)
    for step in range(n):
        sums = tl.dot(factor, tl.load(half_of(reader.wait(step).slot, HALF)), sums)
        reader.release(step)
    tl.store(c + HALF * 4096 + places(64, 64), sums)


def test_column_halves_of_one_buffer_feed_dots_through_two_pipes(target):
    @triton.jit
    def kernel(a, b, c, n):
        both = tle.gpu.alloc([1, 64, 128], tl.float16)
        left, right = tle.pipe(capacity=1, b=both), tle.pipe(capacity=1, b=both)
        tle.gpu.warp_specialize(
            [
                (multiply_half, (a, c, left.reader(), n, 0)),
                (multiply_half, (a, c, right.reader(), n, 1)),
                (send_halves, (b, left.writer(), right.writer(), n)),
            ],
            [4, 4],
            [168, 96],
        )

    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((64, 64), (3, 64, 128)))
    c = target.zeros(2, 64, 64, dtype=torch.float32)
    kernel[(1,)](a, b, c, 3)
    target.expect(c, torch.stack((a.float() @ b.float().sum(0)).split(64, 1)), 0)


@triton.jit
def send_tile_and_scale(x, writer, n):
    for step in range(n):
        slot = writer.acquire(step)
        tle.gpu.copy(x, slot.tile, [16, 32], [step * 16, 0])
        slot.scale.store(tl.arange(0, 32) + step)
        writer.commit(step)


@triton.jit
def sum_scaled_tiles(reader, n):
    sums = tl.zeros([16, 32], tl.int32)
    for step in range(n):
        slot = reader.wait(step).slot
        sums += slot.tile.load() * slot.scale.load()[None, :]
        reader.release(step)
    return sums


def test_one_commit_covers_a_descriptor_copy_and_stores(target):
    @triton.jit
    def kernel(x, y, n):
        tile, scale = tle.gpu.alloc([2, 16, 32], tl.int32), tle.gpu.alloc([2, 32], tl.int32)
        pipe = tle.pipe(capacity=2, tile=tile, scale=scale)
        sums = tle.gpu.warp_specialize(
            [(sum_scaled_tiles, (pipe.reader(), n)), (send_tile_and_scale, (x, pipe.writer(), n))], [1], [40]
        )
        tl.store(y + places(16, 32), sums)

    x, y = target.randint(0, 100, 80, 32), target.zeros(16, 32)
    kernel[(1,)](TensorDescriptor.from_tensor(x, [16, 32]), y, 5)
    target.expect(y, sum(tile.cpu() * (torch.arange(32) + step) for step, tile in enumerate(x.split(16))))


PRELUDE = """
rows = tle.gpu.alloc([2, 64], tl.int32, init_value=0)
pipe = tle.pipe(capacity=2, name="numbers", x=rows)
named = tle.pipe(capacity=2, readers=["a", "b"], x=rows)
once = tle.pipe(capacity=2, one_shot=True, x=rows)
writer, reader = pipe.writer(), pipe.reader()
"""
ERRORS = {
    "tle.pipe(capacity=0)": "capacity must be a compile-time integer from 1",
    "tle.pipe(capacity=n, x=rows)": "capacity must be a compile-time integer",
    "tle.pipe(capacity=2, scope='cluster', x=rows)": 'scope must be "cta"',
    "tle.pipe(capacity=2, name=5, x=rows)": "name must be a string or None",
    "tle.pipe(capacity=2, one_shot=n > 0, x=rows)": "one_shot must be a compile-time bool",
    "tle.pipe(capacity=2, x=y)": "field x must be a buffer",
    "tle.pipe(capacity=3, x=rows)": "the capacity, 3, as its first size, got shape [2, 64]",
    "tle.pipe(capacity=64, x=rows.slot(0))": "rank 2 or more",
    "tle.pipe(capacity=2, _x=rows)": "a field's name must be an identifier",
    "tle.pipe(capacity=2, fields=rows)": "a field's name must be an identifier",
    "tle.pipe(capacity=2, type=rows)": "a field's name must be an identifier",
    "tle.pipe(capacity=2, readers=[], x=rows)": "readers must be a list of one or more names",
    "tle.pipe(capacity=2, readers='ab', x=rows)": "readers must be a list of one or more names",
    "tle.pipe(capacity=2, readers=['a', 'a'], x=rows)": "readers must not repeat a name",
    "tle.pipe(capacity=2, readers=['a b'], x=rows)": "a reader's name must be an identifier",
    "tle.pipe(capacity=2, readers=['readers'], x=rows)": "a reader's name must be an identifier",
    "pipe.reader('a')": "one reader has no name",
    "named.reader()": "one of the pipe's readers, ['a', 'b'], got None",
    "named.reader('c')": "one of the pipe's readers, ['a', 'b'], got 'c'",
    "pipe.reader(fields=[])": "fields must be a list of one or more names",
    "pipe.reader(fields=['x', 'x'])": "fields must not repeat a name",
    "pipe.reader(fields=['z'])": "among the pipe's fields, ['x']",
    "writer.acquire(-1)": "steps count from 0, got -1",
    "writer.commit(0.5)": "step must be an integer scalar",
    "reader.wait(tl.arange(0, 2))": "step must be an integer scalar",
    "once.writer().close(0)": "a one_shot pipe cannot be closed",
}


@pytest.mark.parametrize("line", ERRORS)
def test_bad_pipes(target, tmp_path, line):
    check_refusal(target, tmp_path, "", PRELUDE + line, ERRORS[line], line)


def test_a_slot_has_only_its_fields(target, tmp_path):
    with refused("this slot has the fields ['x'], not z", "writer.acquire(0).z", Exception):
        kernel_from(PRELUDE + "writer.acquire(0).z", "", tmp_path)[(1,)]()


HELPERS = """
@triton.jit
def commits(writer, step):
    writer.acquire(step)
    writer.commit(step)

@triton.jit
def drains(reader):
    reader.pipe.wait_drained()
"""
FAULTS = {
    "reader.wait(1)": "for the commit of stage 1 of pipe 'numbers'",
    "commits(writer, 0); commits(writer, 2)": "for the release of stage 0 of pipe 'numbers'",
    "commits(once.writer(), 1); commits(once.writer(), 3)": "a one_shot stage is committed once",
    "slot = writer.acquire(0); writer.commit(0); slot.x.store(1)": "through a slot after its commit",
    "commits(writer, 0); p = tle.gpu.local_ptr(reader.wait(0).slot.x); reader.release(0); tl.load(p + 0)": (
        "through a slot after its release"
    ),
    "tl.store(tle.gpu.local_ptr(writer.acquire(0).x, (n + 61,)), 1)": "must be from 0 to 63, got 64",
    "tle.gpu.warp_specialize([(commits, (writer, 0)), (commits, (writer, 1))], [1], [24])": (
        "is used by the default partition (commits) and by worker 1 (commits)"
    ),
    "tle.gpu.warp_specialize([(commits, (writer, 0)), (drains, (reader,))], [1], [24])": (
        "for every partition that uses pipe 'numbers'"
    ),
}


@pytest.mark.parametrize("line", FAULTS)
def test_faults_that_show_only_when_the_kernel_runs(target, tmp_path, line):
    only_interpreted(target)
    check_refusal(target, tmp_path, HELPERS, PRELUDE + line, FAULTS[line], line)
