"""The limits of partitions on NVIDIA GPUs. Left to Triton, a kernel beyond them would hang or abort."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton import OutOfResources

from tle_testing.errors import refused
from tle_testing.kernels import places
from tle_testing.source import module_from
from triton_tle import _vendors

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]

HELPERS = """
@triton.jit
def idle():
    pass

@triton.jit
def mark(y):
    tl.store(y, 1)

@triton.jit
def multiply(y, COLUMNS: tl.constexpr):
    a = tle.gpu.alloc([64, 16], tl.float16, init_value=1)
    b = tle.gpu.alloc([16, COLUMNS], tl.float16, init_value=1)
    acc = tle.gpu.wgmma(a, b)
    tl.store(y, tl.sum(tle.gpu.wgmma_wait(0, acc)).to(tl.int32))

@triton.jit
def total(acc):
    return tl.sum(acc + 1).to(tl.int32)

@triton.jit(noinline=True)
def total_apart(y, a, b):
    tl.store(y, tl.sum(tle.gpu.wgmma(a, b) * 2).to(tl.int32))

@triton.jit
def start(a, b):
    return tle.gpu.wgmma(a, b)

@triton.jit
def reads(y, buffer):
    tl.store(y + tl.arange(0, 64), buffer.load())

@triton.jit
def reads_apart(y, buffer):
    writes(buffer)

@triton.jit(noinline=True)
def writes(buffer):
    buffer.store(tl.arange(0, 64))

@triton.jit
def allocates(y):
    reads(y, tle.gpu.alloc([64], tl.int32, scope=tle.gpu.tmem, init_value=1))

@triton.jit
def frees(buffer):
    tle.gpu.dealloc(buffer)
"""


@pytest.fixture
def launch(target, tmp_path):
    """Run a kernel of `y`, which points to 64 zeros, and `n`, which is 3. Return `y`."""

    def run(body, **options):
        lines = "\n".join(f"    {line}" for line in body.strip().splitlines())
        module = module_from(f"{HELPERS}\n@triton.jit\ndef kernel(y, n):\n{lines}", tmp_path / "kernel.py")
        module.kernel[(1,)](y := target.zeros(64), 3, **options)
        return y

    return run


def limits():
    return _vendors.find(triton.runtime.driver.active.get_current_target()).limits


def workers(warps, registers):
    """Worker `i` sets `y[i]`."""
    pairs = "".join(f", (mark, (y + {index},))" for index in range(len(warps)))
    return f"tle.gpu.warp_specialize([(idle, ()){pairs}], {warps}, {registers})"


@pytest.mark.parametrize(
    "warps, registers, options",
    [([4, 4], [248, 240], {}), ([16], [256], {}), ([4], [128], {"maxnreg": 64})],
)
def test_an_impossible_register_budget(launch, warps, registers, options):
    if not limits().concurrency.registers:
        pytest.skip("this GPU's warps cannot trade registers")
    line = workers(warps, registers)
    with refused("ask for fewer registers or fewer warps", line, OutOfResources):
        launch(line, **options)


def test_a_product_whose_sums_do_not_fit_its_partitions_registers(launch):
    if not limits().concurrency.engines:
        pytest.skip("only Hopper's products cannot spill")
    with refused("this dot needs 144 registers", "acc = tle.gpu.wgmma(a, b)", OutOfResources):
        launch("tle.gpu.warp_specialize([(idle, ()), (multiply, (y, 256))], [4], [128])")


@pytest.mark.parametrize("own, warps", [(4, [32]), (32, [1]), (16, [16, 1])])
def test_too_many_warps(launch, own, warps):
    line = workers(warps, [24] * len(warps))
    with refused("these partitions take 36 warps", line, OutOfResources):
        launch(line, num_warps=own)


def test_too_many_workers(launch):
    """Triton adds two idle workers to these, to fill a group of warps."""
    line = workers([1] * 13, [24] * 13)
    with refused("too many workers", line):
        launch(line)


@pytest.mark.parametrize(
    "warps, registers",
    [([4, 4], [240, 240]), ([16, 8, 4], [56, 56, 56]), ([1] * 12 + [2, 2], [24] * 14)],
    ids=["registers", "warps", "workers"],
)
def test_a_kernel_at_the_limit_runs(target, launch, warps, registers):
    target.expect(launch(workers(warps, registers)), [1] * len(warps) + [0] * (64 - len(warps)))


NAMED = """
barriers = tle.gpu.alloc_barriers({count}, arrive_count=128)
for index in tl.static_range({count}):
    tle.gpu.barrier_wait(barriers[index])
{rest}
"""


@pytest.mark.parametrize("rest, most", [("mark(y)", 15), (workers([4], [24]), 13)], ids=["alone", "worker"])
def test_named_barriers_are_those_that_triton_leaves(target, launch, rest, most):
    target.expect(launch(NAMED.format(count=most, rest=rest))[:1], [1])
    with refused("too many named barriers", "tle.gpu.barrier_wait(barriers[index])"):
        launch(NAMED.format(count=most + 1, rest=rest))


def test_a_count_that_an_mbarrier_cannot_hold(launch):
    """The builtin allows it, but each of a partition's threads adds to the hardware's count."""
    line = "barrier = tle.gpu.alloc_barrier(arrive_count=1 << 19)"
    with refused("arrivals, got 524288", line):
        launch(f"{line}\ntle.gpu.barrier_arrive(barrier, phaseIdx=0)")


FACTORS = """
a = tle.gpu.alloc([64, 16], tl.float16, init_value=1)
b = tle.gpu.alloc([16, 16], tl.float16, init_value=1)
acc = tl.zeros([64, 16], tl.float32)
"""
IN_TOTAL = "return tl.sum(acc + 1)"
EARLY_USES = {
    "after a loop": (
        "for _ in range(n):\n    acc = tle.gpu.wgmma(a, b, acc)\ntl.store(y, total(acc))",
        IN_TOTAL,
    ),
    "in the next iteration": (
        "for _ in range(n):\n    acc = tle.gpu.wgmma(a, b, acc * 2)\n"
        "tl.store(y, total(tle.gpu.wgmma_wait(0, acc)))",
        "acc * 2",
    ),
    "in a while loop": (
        "while total(acc) < 9999:\n    acc = tle.gpu.wgmma_wait(1, tle.gpu.wgmma(a, b, acc))",
        IN_TOTAL,
    ),
    "waited for in one branch": (
        "acc = start(a, b)\nif n > 1:\n    acc = tle.gpu.wgmma_wait(0, acc)\ntl.store(y, total(acc))",
        IN_TOTAL,
    ),
    "from one helper in another": ("tl.store(y, total(start(a, b)))", IN_TOTAL),
    "in a helper that is not inlined": ("total_apart(y, a, b)", "tle.gpu.wgmma(a, b) * 2"),
    "in a worker": (
        "tle.gpu.warp_specialize([(idle, ()), (total_apart, (y, a, b))], [4], [80])",
        "tle.gpu.wgmma(a, b) * 2",
    ),
}


@pytest.mark.parametrize("case", EARLY_USES)
def test_a_product_used_before_its_wait(launch, case):
    body, line = EARLY_USES[case]
    with refused("first pass it through tle.gpu.wgmma_wait", line):
        launch(FACTORS + body)


def test_a_running_product_may_leave_a_helper_and_a_loop(target, launch):
    body = "acc = start(a, b)\nfor _ in range(n):\n    acc = tle.gpu.wgmma(a, b, acc)\n"
    y = launch(FACTORS + body + "tl.store(y, total(tle.gpu.wgmma_wait(0, acc)))")
    target.expect(y[:1], [64 * 16 * (4 * 16 + 1)])


@pytest.fixture
def tensor_memory(target):
    if limits().tensor_memory is None:
        pytest.skip("this GPU has no tensor memory")


@triton.jit
def send(x, writer, steps):
    for step in range(steps):
        writer.acquire(step).x.store(tl.load(x + step * 4096 + places(64, 64)))
        writer.commit(step)


@triton.jit
def accumulate(sums, reader, steps, SQUARED: tl.constexpr):
    for step in range(steps):
        x = reader.wait(step).slot.x.load()
        sums.store(sums.load() + (tl.dot(x, x) if SQUARED else x))
        reader.release(step)


@pytest.mark.target("emulate:nvidia:sm_100")
@pytest.mark.parametrize("squared", [False, True])
def test_the_default_partition_uses_tensor_memory(target, tensor_memory, squared):
    @triton.jit
    def kernel(x, y, steps, SQUARED: tl.constexpr):
        sums = tle.gpu.alloc([64, 64], tl.float32, scope=tle.gpu.tmem, init_value=1)
        pipe = tle.pipe(capacity=2, x=tle.gpu.alloc([2, 64, 64], tl.float16))
        tle.gpu.warp_specialize(
            [(accumulate, (sums, pipe.reader(), steps, SQUARED)), (send, (x, pipe.writer(), steps))],
            [2],
            [96],
        )
        tl.store(y + places(64, 64), sums.load())

    x, y = target.randint(-3, 4, 3, 64, 64, dtype=torch.float16), target.zeros(64, 64, dtype=torch.float32)
    kernel[(1,)](x, y, 3, squared)
    target.expect(y, 1 + (x.float() @ x.float() if squared else x.float()).sum(0), 0)


IN_A_WORKER, OUTSIDE = "a worker cannot use tensor memory", "outside the partitions"


@pytest.mark.target("emulate:nvidia:sm_100")
@pytest.mark.parametrize(
    "partitions, message, line",
    [
        ("(idle, ()), (reads, (y, buffer))", IN_A_WORKER, "buffer.load()"),
        ("(idle, ()), (reads_apart, (y, buffer))", IN_A_WORKER, "buffer.store("),
        ("(idle, ()), (allocates, (y,))", IN_A_WORKER, "scope=tle.gpu.tmem, init_value=1"),
        ("(allocates, (y,)), (idle, ())", OUTSIDE, "scope=tle.gpu.tmem, init_value=1"),
        ("(frees, (buffer,)), (idle, ())", OUTSIDE, "tle.gpu.dealloc(buffer)"),
    ],
)
def test_what_partitions_cannot_do_with_tensor_memory(launch, tensor_memory, partitions, message, line):
    with refused(message, line):
        launch(
            "buffer = tle.gpu.alloc([64], tl.int32, scope=tle.gpu.tmem, init_value=tl.arange(0, 64))\n"
            f"tle.gpu.warp_specialize([{partitions}], [4], [64])"
        )
