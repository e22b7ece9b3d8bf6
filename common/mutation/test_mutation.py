import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.concurrency import mesh_of
from tle_testing.kernels import places

pytestmark = pytest.mark.compiler


@pytest.fixture
def outcomes_of(target, request):
    mode, _, name = request.node.callspec.params["target"].partition(":")
    if mode != "emulate":
        pytest.skip("needs the emulator's sanitiser")
    from mutation.marks import marking
    from mutation.mutants import mutate

    def outcomes_of(run):
        outcomes = {}
        with marking():
            mutate(name, run, outcomes)
        return [(piece.kind, outcome.name) for piece, outcome in sorted(outcomes.items())]

    return outcomes_of


def test_each_of_our_barriers_is_needed_and_the_users_is_left_alone(target, outcomes_of):
    @triton.jit
    def kernel(y, steps):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=i)
        tl.debug_barrier()
        for _ in range(steps):
            buffer.store(tl.load(tle.gpu.local_ptr(buffer, (511 - i,))) + 1)
        tl.store(y + i, tle.cumsum(i)[0] + buffer.load())

    outcomes = outcomes_of(lambda: kernel[(1,)](target.zeros(512), 3))
    assert outcomes == [("internal", "FLAGGED"), ("ordering", "FLAGGED"), ("ordering", "FLAGGED")]


@pytest.mark.parametrize(("shift", "outcome"), [(0, "NEVER_REACHED"), (128, "FLAGGED"), (512, "UNNOTICED")])
def test_the_outcome_follows_the_input(target, outcomes_of, shift, outcome):
    @triton.jit
    def kernel(y, shift):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=i)
        if shift > 0:
            tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, ((i + shift) % 512,))))

    assert outcomes_of(lambda: kernel[(1,)](target.zeros(512), shift)) == [("ordering", outcome)]


@triton.jit
def send(x, writer, steps):
    for step in range(steps):
        writer.acquire(step).tile.store(tl.load(x + step * 1024 + places(64, 16)))
        writer.commit(step)


@triton.jit
def multiply(y, reader, steps):
    sums = tl.zeros([64, 64], tl.float32)
    for step in range(steps):
        tile = reader.wait(step).slot.tile
        sums = tle.gpu.wgmma_wait(tle.gpu.wgmma(tile, tile, sums, trans_b=True))
        reader.release(step)
    tl.store(y + places(64, 64), sums)


@pytest.mark.parametrize(("steps", "second_round"), [(3, "FLAGGED"), (2, "UNNOTICED")])
def test_a_pipe_needs_its_acquire_and_release_from_the_second_round_on(
    target, outcomes_of, steps, second_round
):
    if triton.runtime.driver.active.get_current_target().arch != 90:
        pytest.skip("only Hopper has wgmma and its fence")

    @triton.jit
    def kernel(x, y, steps):
        pipe = tle.pipe(capacity=2, tile=tle.gpu.alloc([2, 64, 16], tl.float16))
        tle.gpu.warp_specialize(
            [(multiply, (y, pipe.reader(), steps)), (send, (x, pipe.writer(), steps))], [4], [80]
        )

    x, y = target.randint(0, 9, 192, 16, dtype=torch.float16), target.zeros(64, 64, dtype=torch.float32)
    outcomes = [pair for pair in outcomes_of(lambda: kernel[(1,)](x, y, steps)) if pair[0] != "ordering"]
    always = [(kind, "FLAGGED") for kind in ("wait", "arrival", "dot-wait", "fence")]
    assert sorted(outcomes) == sorted([*always, ("wait", second_round), ("arrival", second_round)])


@pytest.mark.parametrize(
    ("size", "barrier"),
    [(2, ["cluster"]), (3, ["around", "own-arrival", "peer-arrival", "members-wait", "around"])],
)
def test_all_that_orders_a_cluster_is_needed(target, outcomes_of, size, barrier):
    @triton.jit
    def kernel(mesh: tl.constexpr, pair: tl.constexpr):
        rank, buffer = tle.shard_id(mesh, 0), tle.gpu.alloc([128], tl.int32)
        if rank < 2:
            tle.remote(buffer, 1 - rank).store(tl.arange(0, 128))
            tle.distributed_barrier(pair)
            tl.atomic_add(tle.gpu.local_ptr(tle.remote(buffer, 0)), 1)

    mesh = mesh_of(target, cluster_x=size)
    outcomes = outcomes_of(lambda: kernel[(1,)](mesh, mesh[:2]))
    assert outcomes == [(kind, "FLAGGED") for kind in sorted(["entry", *barrier, "atomic-scope", "exit"])]


def test_all_that_orders_a_grid_is_needed(target, outcomes_of):
    @triton.jit
    def kernel(x, y, mesh: tl.constexpr):
        me, i = tl.program_id(0), tl.arange(0, 128)
        tl.store(x + me * 128 + i, 1)
        tle.distributed_barrier(mesh)
        tl.store(y + me * 128 + i, tl.load(x + (1 - me) * 128 + i))

    mesh = mesh_of(target, block_x=2)
    outcomes = outcomes_of(lambda: kernel[(2,)](*target.zeros(2, 256), mesh))
    assert outcomes == [(kind, "FLAGGED") for kind in ("around", "around", "grid")]
