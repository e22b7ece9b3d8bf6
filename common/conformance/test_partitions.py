"""`warp_specialize`: the rest of the language works inside each partition, while the others run."""

import collections
import threading

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.concurrency import check_refusal, only_interpreted, only_with_partitions  # noqa: F401
from tle_testing.kernels import places
from tle_testing.source import module_from


@triton.jit
def idle():
    pass


@triton.jit
def backwards(values):
    """Through a buffer, so that it needs a barrier among the partition's warps."""
    buffer = tle.gpu.alloc([256], tl.int32, init_value=values)
    return tl.load(tle.gpu.local_ptr(buffer, (255 - tl.arange(0, 256),)))


@triton.jit
def everything(x, y, ROW: tl.constexpr):
    i = tl.arange(0, 256)
    values = backwards(tl.load(x + ROW * 256 + i))
    counts = tle.gpu.alloc([64], tl.int32, init_value=0)
    tl.atomic_add(tle.gpu.local_ptr(counts, (values % 64,)), 1)
    before, total = tle.cumsum(values)
    result = tle.insert_tile(before, counts.load() + tle.extract_tile(values, 3, [64]), 1)
    tl.store(y + ROW * 256 + i, result + total + tl.max(values))


def expected_of_everything(x):
    values = x.cpu().flip(1).long()
    result = values.cumsum(1) - values
    result[:, 64:128] = torch.stack([(row % 64).bincount(minlength=64) for row in values]) + values[:, 192:]
    return result + values.sum(1, keepdim=True) + values.amax(1, keepdim=True)


@pytest.mark.parametrize("num_warps, first, second", [(4, 8, 1), (8, 4, 2)])
def test_buffers_atomics_scans_reductions_and_tiles_in_partitions(target, num_warps, first, second):
    @triton.jit
    def kernel(x, y, FIRST: tl.constexpr, SECOND: tl.constexpr):
        x, y = x + tl.program_id(0) * 768, y + tl.program_id(0) * 768
        tle.gpu.warp_specialize(
            [(everything, (x, y, 0)), (everything, (x, y, 1)), (everything, (x, y, 2))],
            [FIRST, SECOND],
            [96, 96],
        )

    x, y = target.randint(0, 1000, 6, 256), target.zeros(6, 256)
    kernel[(2,)](x, y, first, second, num_warps=num_warps)
    target.expect(y, expected_of_everything(x))


@triton.jit(noinline=True)
def reverse_in_place(row):
    tl.store(row + tl.arange(0, 256), backwards(tl.load(row + tl.arange(0, 256))))


@triton.jit
def reverse_unless(rows, skipped):
    if tl.program_id(0) == skipped:
        return
    reverse_in_place(rows + tl.program_id(0) * 256)


def test_noinline_helpers_and_early_returns(target):
    @triton.jit
    def kernel(x, y):
        tle.gpu.warp_specialize([(reverse_unless, (x, 0)), (reverse_unless, (y, 1))], [2], [64])

    x, y = target.randperm(512).view(2, 256), target.randperm(512).view(2, 256)
    expected = torch.stack([x[0], x[1].flip(0), y[0].flip(0), y[1]])
    kernel[(2,)](x, y)
    target.expect(torch.cat([x, y]), expected)


@triton.jit
def scaled_and_summed(values, factor):
    return values * factor, tl.sum(values)


@triton.jit
def add_reversed(source, sums):
    sums.store(sums.load() + tl.load(tle.gpu.local_ptr(source, (127 - tl.arange(0, 128),))))


@triton.jit
def total_of(values):
    return tl.sum(values)


def test_entry_and_join_order_accesses_in_a_loop_and_twice_in_a_kernel(target):
    @triton.jit
    def kernel(x, y, n):
        i = tl.arange(0, 128)
        values, total = tl.load(x + i), 0
        source, sums = tle.gpu.alloc([128], tl.int32), tle.gpu.alloc([128], tl.int32, init_value=0)
        for _ in range(n):
            source.store(values)
            values, part = tle.gpu.warp_specialize(
                [(scaled_and_summed, (values, 2)), (add_reversed, (source, sums))], [1], [64]
            )
            total += part
        total += tle.gpu.warp_specialize([(total_of, (values,)), (add_reversed, (source, sums))], [4], [64])
        tl.store(y + i, sums.load() + values + total)

    x, y = target.randperm(128), target.zeros(128)
    kernel[(1,)](x, y, 3)
    target.expect(y, 11 * x.flip(0) + 8 * x + 15 * x.sum())


@triton.jit
def store_number(y, number):
    tl.store(y, number)


def test_a_layout_change_right_before_the_workers_take_their_arguments(target):
    """Both go through the same bytes of Triton's scratch memory."""

    @triton.jit
    def kernel(x, y, z):
        tl.store(y + places(32, 32), tl.load(x + places(32, 32)).T)
        tle.gpu.warp_specialize([(idle, ()), (store_number, (z, tl.load(x + 1)))], [1], [24])

    x, y, z = target.randperm(1024).view(32, 32), target.zeros(32, 32), target.zeros(1)
    kernel[(1,)](x, y, z)
    target.expect(y, x.T.contiguous())
    target.expect(z, x[0, 1:2])


@triton.jit
def first_thread(y):
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
    tl.store(y, thread)


@pytest.mark.compiler
def test_calls_whose_workers_differ_by_whole_groups_of_warps(target):
    """Idle warps pad the smaller call, and may come before its workers."""

    @triton.jit
    def kernel(y):
        tle.gpu.warp_specialize([(idle, ()), (first_thread, (y,))], [1], [24])
        tle.gpu.warp_specialize(
            [(idle, ()), (first_thread, (y + 1,)), (first_thread, (y + 2,))], [2, 8], [24, 24]
        )

    y = target.zeros(3)
    calls = kernel[(1,)](y).metadata.tle_partitions
    target.expect(y, [32 * worker["first_warp"] for call in calls for worker in call["partitions"][1:]])


Span = collections.namedtuple("Span", "start step")


@triton.jit
def fill(y, span, SIZE: tl.constexpr, DTYPE: tl.constexpr, NEGATED: tl.constexpr, MODE: tl.constexpr):
    tl.static_assert(MODE == "on")
    values = (span.start + tl.arange(0, SIZE) * span.step).to(DTYPE)
    tl.store(y + tl.arange(0, SIZE), -values if NEGATED else values)


def test_constants_and_tuples_as_arguments_and_a_partition_alone(target):
    @triton.jit
    def kernel(y, n):
        tle.gpu.warp_specialize([(fill, (y, Span(n, 1), 32, tl.int32, False, "on"))], [], [])
        tle.gpu.warp_specialize(
            [(idle, ()), (fill, (y + 32, Span(n, 9), 32, tl.int8, True, "on"))], [1], [24]
        )

    y, i = target.zeros(64), torch.arange(32)
    kernel[(1,)](y, 3)
    target.expect(y, torch.cat([3 + i, -(3 + 9 * i).to(torch.int8)]))


@triton.jit
def count_once(y):
    cells = tle.gpu.alloc([16], tl.int32, init_value=0)
    tl.atomic_add(tle.gpu.local_ptr(cells, (15,)), 1, sem="relaxed", scope="cta")
    tl.store(y + tl.arange(0, 16), cells.load())


def test_the_barriers_of_a_worker_leave_out_other_warps(target):
    """https://github.com/flagos-ai/FlagTree/issues/828"""

    @triton.jit
    def kernel(y):
        tle.gpu.warp_specialize([(idle, ()), (count_once, (y,))], [4], [64])

    y = target.zeros(16)
    kernel[(1,)](y)
    target.expect(y, [0] * 15 + [1])


@triton.jit
def take_turns(turn, y, FIRST: tl.constexpr, VOLATILE: tl.constexpr):
    for step in range(FIRST, 6, 2):
        while (tl.load(turn, volatile=True) if VOLATILE else tl.atomic_add(turn, 0)) != step:
            pass
        tl.store(y + step, tl.atomic_add(turn, 1) * 10 + FIRST)


@pytest.mark.parametrize("local, volatile", [(False, False), (True, False), (False, True)])
def test_partitions_can_poll_for_each_other(target, local, volatile):
    """https://github.com/flagos-ai/FlagTree/issues/1051"""

    @triton.jit
    def kernel(turn, y, LOCAL: tl.constexpr, VOLATILE: tl.constexpr):
        if LOCAL:
            turn = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,))
        tle.gpu.warp_specialize(
            [(take_turns, (turn, y, 1, VOLATILE)), (take_turns, (turn, y, 0, VOLATILE))], [2], [64]
        )

    y = target.zeros(6)
    kernel[(1,)](target.zeros(1), y, local, volatile)
    target.expect(y, [0, 11, 20, 31, 40, 51])


def test_torch_compiles_copy_of_a_kernel_finds_the_builtins(target, tmp_path):
    wrapper = pytest.importorskip("torch._inductor.codegen.wrapper")
    if not target.compiles:
        pytest.skip("torch.compile does not copy interpreted kernels")
    source = """
from triton.experimental.tle.language import pipe
from triton.experimental.tle.language.gpu import core, warp_specialize

@triton.jit
def send(writer):
    writer.acquire(0).x.store(tl.arange(0, 32))
    writer.commit(0)

@triton.jit
def receive(reader):
    return reader.wait(0).slot.x.load()

@triton.jit
def kernel(y):
    core.alloc_barrier(init=tle.gpu.READY)
    ring = pipe(capacity=1, one_shot=True, x=tle.gpu.alloc([1, 32], tl.int32))
    values = warp_specialize([(receive, (ring.reader(),)), (send, (ring.writer(),))], [1], [24])
    tl.store(y + tl.arange(0, 32), values)
"""
    kernel = module_from(source, tmp_path / "original.py").kernel
    copied = wrapper.user_defined_triton_kernel_transitive_closure_source_code(kernel)
    y = target.zeros(32)
    module_from(f"del tle\n@triton.jit\n{copied}", tmp_path / "copied.py").kernel[(1,)](y)
    target.expect(y, torch.arange(32))


HELPERS = """
@triton.jit
def idle(x):
    pass

@triton.jit
def echo(x):
    return x

@triton.jit
def nests(x):
    tle.gpu.warp_specialize([(idle, (x,)), (idle, (x,))], [1], [24])

@triton.jit
def overruns(x):
    tle.gpu.alloc([4, 4], tl.int32).slot(4)

@triton.jit
def polls(x):
    while tl.atomic_add(x, 0) == 0:
        pass

@triton.jit
def reads(x):
    while tl.load(x) == 0:
        pass

@triton.jit
def waits(barriers):
    tle.gpu.barrier_wait(barriers[1], 0)
"""
PAIR = "[(idle, (n,)), (idle, (n,))]"
ERRORS = {
    "[], [], []": "one or more (function, arguments) pairs",
    "n, [], []": "one or more (function, arguments) pairs",
    "[idle], [], []": "must be a pair of a @triton.jit function and its arguments",
    "[(idle, (n,), 4)], [], []": "must be a pair",
    "[(n, (n,))], [], []": "must be a pair",
    "[(idle, n)], [], []": "arguments must be a tuple",
    f"{PAIR}, [], [24]": "worker_num_warps must be a list of 1 compile-time integers",
    f"{PAIR}, 4, [24]": "worker_num_warps must be a list of 1",
    f"{PAIR}, [n], [24]": "worker_num_warps must be a list of 1",
    f"{PAIR}, [4], [24, 24]": "worker_num_regs must be a list of 1",
    f"{PAIR}, [3], [24]": "a power of two, got 3 for idle",
    f"{PAIR}, [0], [24]": "a power of two, got 0",
    f"{PAIR}, [4], [16]": "a multiple of 8 from 24 to 256, got 16",
    f"{PAIR}, [4], [100]": "a multiple of 8 from 24 to 256, got 100",
    f"{PAIR}, [4], [264]": "a multiple of 8 from 24 to 256, got 264",
    "[(idle, (n,)), (idle, (tl.arange(0, 4),))], [1], [24]": "a worker takes no tensors",
    "[(idle, (n,)), (idle, ((n, y + tl.arange(0, 4)),))], [1], [24]": "a worker takes no tensors",
    "[(idle, (n,)), (echo, (n,))], [1], [24]": "the worker echo returns",
    "[(idle, (n,)), (nests, (n,))], [1], [24]": "cannot be called inside a partition",
    "[(nests, (n,)), (idle, (n,))], [1], [24]": "cannot be called inside a partition",
}


@pytest.mark.parametrize("arguments", ERRORS)
def test_bad_partitions(target, tmp_path, arguments):
    line = f"tle.gpu.warp_specialize({arguments})"
    check_refusal(target, tmp_path, HELPERS, f"nests(n)\n{line}", ERRORS[arguments], line)


def test_the_launch_has_whole_groups_of_warps(target, tmp_path):
    check_refusal(target, tmp_path, HELPERS, "nests(n)", "multiple of 4", num_warps=2)


@pytest.mark.parametrize("order", ["overruns polls waits", "waits overruns polls", "polls waits overruns"])
def test_an_error_in_one_partition_stops_all(target, tmp_path, order):
    pairs = ", ".join(f"({name}, ({'b' if name == 'waits' else 'y'},))" for name in order.split())
    body = f"b = tle.gpu.alloc_barriers(2)\ntle.gpu.warp_specialize([{pairs}], [1, 1], [24, 24])"
    threads = threading.active_count()
    check_refusal(target, tmp_path, HELPERS, body, "must be from 0 to 3", ".slot(4)")
    assert target.compiles or threading.active_count() == threads


@pytest.mark.parametrize(
    "poller, advice", [("polls", ""), ("reads", "Poll with an atomic or a volatile load")]
)
def test_a_deadlock_lists_every_partition(target, tmp_path, monkeypatch, poller, advice):
    only_interpreted(target)
    monkeypatch.setattr("triton_tle._interpreter.scheduler._MOST_REPEATED_READS", 50)
    body = f"""
barriers = tle.gpu.alloc_barriers(2)
tle.gpu.warp_specialize([(idle, (n,)), (waits, (barriers,)), ({poller}, (y,))], [1, 1], [24, 24])
"""
    threads = threading.active_count()
    report = str(check_refusal(target, tmp_path, HELPERS, body, "deadlock"))
    lines = (tmp_path / "kernel.py").read_text().splitlines()
    wait = "tle.gpu.barrier_wait(barriers[1], 0)"
    assert "the default partition (idle) has returned" in report
    assert f"kernel.py:{lines.index('    ' + wait) + 1} `{wait}` for a phase of barrier 1" in report
    assert f"worker 2 ({poller}) polls memory at" in report and advice in report
    assert threading.active_count() == threads
