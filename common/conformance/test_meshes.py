"""Clusters and cooperative grids: a peer's buffers, and the barriers between programs."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_testing.concurrency import mesh_of
from tle_testing.errors import refused
from tle_testing.kernels import places


def from_next(x, size):
    """Each row of `x` is a program's. Give each that of the next one in its cluster."""
    return x.view(-1, size, *x.shape[1:]).roll(-1, 1).flatten(0, 1)


def test_the_grid_counts_clusters_and_shard_id_gives_coordinates(target):
    @triton.jit
    def kernel(y, mesh: tl.constexpr):
        y += (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * 3
        tl.store(y, tle.shard_id(mesh, "device"))
        tl.store(y + 1, tle.shard_id(mesh, 1))
        tl.store(y + 2, tle.shard_id(mesh, -1))

    y = target.zeros(2, 18, 3)
    kernel[(3, 2)](y, mesh_of(target, device=2, cluster_x=2, cluster_y=3))
    target.expect(y, [[[n // 6 % 2, n // 3 % 2, n % 3] for n in range(18)]] * 2)


@triton.jit
def pass_on(x, y, mesh: tl.constexpr, N: tl.constexpr):
    """It ends right after a remote load, so only the compiler keeps the peer running."""
    at = tl.program_id(0) * N + tl.arange(0, N)
    buffer = tle.gpu.alloc([N], x.dtype.element_ty, init_value=tl.load(x + at))
    tle.distributed_barrier(mesh)
    tl.store(y + at, tle.remote(buffer, (tle.shard_id(mesh, 0) + 1) % mesh.size).load())


@pytest.mark.parametrize(
    "size, dtype, n",
    [(2, torch.int8, 2048), (3, torch.float16, 16), (8, torch.float32, 512), (16, torch.int64, 256)],
)
def test_remote_loads(target, size, dtype, n):
    x = target.bits(2 * size, n, dtype=dtype)
    y = torch.zeros_like(x)
    compiled = pass_on[(2,)](x, y, mesh_of(target, cluster_x=size), n)
    target.expect(y, from_next(x, size))
    if target.compiles and n > 16:
        assert {row["bytes"] for row in compiled.metadata.tle_vectors if row["access"] == "remote load"} == {
            16
        }


def test_remote_stores_through_pointers_slots_and_helpers(target):
    @triton.jit
    def put(pointers, values):
        tl.store(pointers, values, mask=tl.arange(0, 256) < 200)

    @triton.jit
    def kernel(x, y, mesh: tl.constexpr):
        rank, i = tle.shard_id(mesh, 0), tl.arange(0, 256)
        gathered = tle.gpu.alloc([4, 256], tl.int32, init_value=-1)
        values = tl.load(x + tl.program_id(0) * 256 + i)
        tle.distributed_barrier()
        for peer in range(3):
            put(tle.remote(tle.gpu.local_ptr(gathered.slot(rank)), peer), values)
        there = tle.remote(gathered, (3,), scope=mesh).slot(rank)
        put(tle.remote(tle.gpu.local_ptr(there, (0,)), 0) + i, values)
        tle.distributed_barrier(mesh)
        tl.store(y + tl.program_id(0) * 1024 + places(4, 256), gathered.load())

    x, y = target.randint(0, 999, 2, 4, 256), target.zeros(2, 4, 4, 256)
    kernel[(2,)](x, y, mesh_of(target, cluster_x=4))
    x[..., 200:] = -1
    target.expect(y, x[:, None].expand_as(y))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float64, torch.float32, torch.float16])
def test_local_and_remote_atomics_meet(target, dtype):
    @triton.jit
    def kernel(keys, y, mesh: tl.constexpr):
        bins = tle.gpu.alloc([32], y.dtype.element_ty, init_value=0)
        mine = tl.load(keys + tl.program_id(0) * 128 + tl.arange(0, 128))
        tle.distributed_barrier(mesh)
        if tle.shard_id(mesh, 0) == 0:
            tl.atomic_add(tle.gpu.local_ptr(bins, (mine,)), 1)
        else:
            tl.atomic_add(tle.gpu.local_ptr(tle.remote(bins, 0), (mine,)), 1, sem="relaxed", scope="cta")
        tle.distributed_barrier(mesh)
        tl.store(y + tl.program_id(0) * 32 + tl.arange(0, 32), bins.load())

    keys, y = target.randint(0, 32, 4, 128), target.zeros(4, 32, dtype=dtype)
    kernel[(1,)](keys, y, mesh_of(target, cluster_x=4))
    target.expect(y[0], keys.flatten().cpu().bincount(minlength=32))
    assert not y[1:].any()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_no_kind_of_atomic_loses_an_update(target, dtype):
    """Every program's threads meet at two words of each row, and each brings a bit of its own."""

    @triton.jit
    def kernel(y, mesh: tl.constexpr):
        dtype: tl.constexpr = y.dtype.element_ty
        rank, i = tle.shard_id(mesh, 0), tl.arange(0, 16)
        rows = tle.gpu.alloc([8, 2], dtype, init_value=0)
        rows.slot(3).store(-1)
        at, number = tle.gpu.local_ptr(tle.remote(rows, 1), (0, i % 2)), rank * 8 + i // 2
        bit = tl.full([], 1, dtype) << (dtype.primitive_bitwidth - 32 + number)
        tle.distributed_barrier(mesh)
        tl.atomic_add(at, bit)
        tl.atomic_or(at + 2, bit)
        tl.atomic_xor(at + 4, bit)
        tl.atomic_and(at + 6, ~bit)
        tl.atomic_max(at + 8, 31 - number)
        tl.atomic_min(at + 10, number - 31)
        # The values that the exchanges take out, and the one that stays, are all those that went in.
        tl.atomic_add(at + 14, tl.atomic_xchg(at + 12, bit))
        tle.distributed_barrier(mesh)
        if rank == 1:
            tl.store(y + places(8, 2), rows.load())

    y, bits = target.zeros(8, 2, dtype=dtype), -(1 << 8 * dtype.itemsize - 32)
    kernel[(1,)](y, mesh_of(target, cluster_x=4))
    y[6] += y[7]
    target.expect(y[:7], [[value] * 2 for value in (bits, bits, bits, ~bits, 31, -31, bits)])


def test_remote_atomics_return_old_values_to_every_thread(target):
    @triton.jit
    def kernel(y, mesh: tl.constexpr):
        rank = tle.shard_id(mesh, 0)
        words = tle.gpu.alloc([3], tl.int32, init_value=0)
        there = tle.gpu.local_ptr(tle.remote(words, 1), (0,))
        tle.distributed_barrier(mesh)
        ticket = tl.atomic_add(there, 1)
        tl.atomic_max(there + 1, rank * 10)
        won = tl.atomic_cas(there + 2, 0, 1) == 0
        tle.distributed_barrier(mesh)
        tl.store(y + ticket * 128 + tl.arange(0, 128), tl.load(there + 1) + won)

    y = target.zeros(4, 128)
    kernel[(1,)](y, mesh_of(target, cluster_x=4))
    target.expect(y.sort(0).values, [[30] * 128] * 3 + [[31] * 128])


def test_a_peer_is_there_from_the_first_line_to_the_last(target):
    """Nothing but the compiler's own barriers keeps these programs together."""

    @triton.jit
    def kernel(y, mesh: tl.constexpr):
        rank, i = tle.shard_id(mesh, 0), tl.arange(0, 512)
        inbox = tle.gpu.alloc([512], tl.int32)
        tle.remote(inbox, (rank + 1) % 3).store(i + tl.program_id(0))
        tle.distributed_barrier(mesh)
        # This one starts after the program's own last access to the first, and must not take its bytes.
        later = tle.gpu.alloc([512], tl.int32, init_value=-i)
        if rank == 0:
            tl.store(y + tl.program_id(0) * 512 + i, tl.load(tle.gpu.local_ptr(later, (511 - i,))))
            return
        tl.store(y + tl.program_id(0) * 512 + i, tle.remote(inbox, 0).load())

    y, i = target.zeros(2, 3, 512), torch.arange(512)
    kernel[(2,)](y, mesh_of(target, cluster_x=3))
    target.expect(y, torch.stack([torch.stack([i - 511, i + last, i + last]) for last in (2, 5)]))


def test_remote_pointers_through_loops_choices_and_integers(target):
    @triton.jit(noinline=True)
    def fetch(pointer, mesh: tl.constexpr):
        tle.distributed_barrier(mesh)
        return tl.load(pointer)

    @triton.jit
    def kernel(x, y, n, mesh: tl.constexpr):
        rank, i = tle.shard_id(mesh, 0), tl.arange(0, 64)
        rows = tle.gpu.alloc([4, 64], tl.int32, init_value=tl.load(x + rank * 256 + places(4, 64)))
        own = tle.gpu.local_ptr(rows, (0, i))
        total = fetch(tle.remote(tle.gpu.local_ptr(rows, (0, 5)), 1 - rank), mesh) + 0 * i
        walking = tl.where(i % 2 == 0, tle.remote(own, 0), tle.remote(own, 1))
        for _ in range(n):
            total += tl.load(walking)
            walking += 64
        distance = tle.remote(own, 1).to(tl.int64) - own.to(tl.int64)
        total += tl.load((own.to(tl.int64) + distance + 768).to(tl.pointer_type(tl.int32, 7)))
        tl.store(y + rank * 64 + i, total)

    x, y = target.randint(0, 999, 2, 4, 64), target.zeros(2, 64)
    kernel[(1,)](x, y, 3, mesh_of(target, cluster_x=2))
    mixed = torch.where(torch.arange(64, device=x.device) % 2 == 0, x[0, :3], x[1, :3]).sum(0)
    target.expect(y, x[:, 0, 5:6].flip(0) + mixed + x[1, 3])


@pytest.mark.parametrize("num_warps", [4, 8])
def test_remote_factors_feed_dots(target, num_warps):
    @triton.jit
    def kernel(a, b, c, k, mesh: tl.constexpr):
        rank = tle.shard_id(mesh, 0)
        ring = tle.gpu.alloc([2, 64, 32], tl.float16)
        sums = tl.zeros([64, 64], tl.float32)
        for step in range(k):
            if rank == step % 2:
                tle.gpu.copy(a + step * 2048 + places(64, 32), ring.slot(step % 2), [64, 32])
            tle.distributed_barrier(mesh)
            right = tl.load(b + (rank * k + step) * 2048 + places(32, 64))
            sums = tl.dot(tle.remote(ring, step % 2).slot(step % 2).load(), right, sums)
        tl.store(c + rank * 4096 + places(64, 64), sums)

    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((5, 64, 32), (2, 5, 32, 64)))
    c = target.zeros(2, 64, 64, dtype=torch.float32)
    kernel[(1,)](a, b, c, 5, mesh_of(target, cluster_x=2), num_warps=num_warps)
    target.expect(c, (a.float() @ b.float()).sum(1), 0)


def test_a_short_loop_of_remote_loads(target):
    """The compiler starts the loads of all its turns at once, but for those that need an earlier turn."""

    @triton.jit
    def kernel(x, y, mesh: tl.constexpr):
        rank, i = tle.shard_id(mesh, 0), tl.arange(0, 128)
        own = tle.gpu.alloc([128], tl.int32, init_value=tl.load(x + rank * 128 + i))
        tle.distributed_barrier(mesh)
        total, chased = 0 * i, i
        for peer in range(3):
            there = tle.remote(own, peer)
            total = total * 3 + tl.load(x + there.load()) - tl.sum(there.load())
            chased = tl.load(tle.gpu.local_ptr(there, (chased,)))
        tl.store(y + rank * 128 + i, total * 128 + chased)

    x, y = target.randint(0, 128, 3, 128), target.zeros(3, 128)
    kernel[(1,)](x, y, mesh_of(target, cluster_x=3))
    total = sum((x[0][row] - row.sum()) * weight for row, weight in zip(x, (9, 3, 1), strict=True))
    target.expect(y, (total * 128 + x[2][x[1][x[0]]]).expand(3, -1))


def test_a_sub_mesh_joins_only_its_members(target):
    @triton.jit
    def turn(values, slot, peer, is_member, part: tl.constexpr):
        if is_member:
            slot.store(values)
        tle.distributed_barrier(part)
        if is_member:
            values = tle.remote(slot, peer).load() * 2
        return values

    @triton.jit
    def kernel(y, n, mesh: tl.constexpr, top: tl.constexpr, bottom: tl.constexpr):
        row, column = tle.shard_id(mesh, "cluster_x"), tle.shard_id(mesh, "cluster_y")
        ring, next_in_row = tle.gpu.alloc([2, 128], tl.int32), row * 3 + (column + 1) % 3
        values = tl.program_id(0) + tl.arange(0, 128)
        # The rows take different numbers of turns, and each passes the other's barriers.
        for step in range(n + row):
            values = turn(values, ring.slot(step % 2), next_in_row, row == 0, top)
            values = turn(values, ring.slot(step % 2), next_in_row, row == 1, bottom)
        tl.store(y + tl.program_id(0) * 128 + tl.arange(0, 128), values)

    mesh, y = mesh_of(target, cluster_x=2, cluster_y=3), target.zeros(2, 2, 3, 128)
    kernel[(2,)](y, 4, mesh, mesh[0], mesh[1, :])
    start = torch.arange(12).view(2, 2, 3, 1) + torch.arange(128)
    target.expect(y, torch.stack([start[:, r].roll(-4 - r, 1) << 4 + r for r in range(2)], 1))


@triton.jit
def trade(x, mine, theirs, mesh: tl.constexpr):
    """Put a row of `x` in `mine`, and replace it by a mix of this program's `theirs` and the next one's."""
    row = x + tl.program_id(0) * 256 + tl.arange(0, 256)
    mine.store(tl.load(row))
    tle.distributed_barrier(mesh)
    tl.store(row, theirs.load() + 2 * tle.remote(theirs, (tle.shard_id(mesh, 0) + 1) % mesh.size).load())


@triton.jit
def stay_out(z):
    tl.store(z + tl.program_id(0), 7)


def test_the_partitions_that_call_a_barrier_all_meet_in_it(target):
    @triton.jit
    def kernel(x, y, z, mesh: tl.constexpr):
        left, right = tle.gpu.alloc([256], tl.int32), tle.gpu.alloc([256], tl.int32)
        tle.gpu.warp_specialize(
            [(stay_out, (z,)), (trade, (x, left, right, mesh)), (trade, (y, right, left, mesh))],
            [1, 2],
            [40, 40],
        )
        taken = tle.remote(left, (tle.shard_id(mesh, 0) + 1) % mesh.size).load()
        tle.distributed_barrier(mesh)
        trade(x, left, left, mesh)
        row = y + tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(row, tl.load(row) - taken)

    def mixed(rows):
        return rows + 2 * from_next(rows, 3)

    mesh, (x, y), z = mesh_of(target, cluster_x=3), target.randint(0, 999, 2, 6, 256), target.zeros(6)
    expected = torch.cat([mixed(mixed(y)), mixed(x) - from_next(x, 3)])
    kernel[(2,)](x, y, z, mesh)
    target.expect(torch.cat([x, y]), expected)
    target.expect(z, [7] * 6)


def test_tma_and_wgmma_run_beside_a_peer(target):
    @triton.jit
    def fetch(factors, a, b, k):
        for step in range(k):
            slot = factors.acquire(step)
            tle.gpu.copy(a, slot.left, [64, 64], [tl.program_id(0) * 64, step * 64])
            tle.gpu.copy(b, slot.right, [64, 64], [step * 64, 0])
            factors.commit(step)

    @triton.jit
    def multiply(factors, c, k, mesh: tl.constexpr):
        product = tl.zeros([64, 64], tl.float32)
        for step in range(k):
            slot = factors.wait(step).slot
            product = tle.gpu.wgmma_wait(tle.gpu.wgmma(slot.left, slot.right, product))
            factors.release(step)
        sums = tle.gpu.alloc([64, 64], tl.float32)
        sums.store(product)
        tle.distributed_barrier(mesh)
        total = sums.load() + tle.remote(sums, tle.shard_id(mesh, 0) ^ 1).load()
        tl.store(c + tl.program_id(0) * 4096 + places(64, 64), total)

    @triton.jit
    def kernel(a, b, c, k, mesh: tl.constexpr):
        left, right = tle.gpu.alloc([1, 64, 64], tl.float16), tle.gpu.alloc([1, 64, 64], tl.float16)
        factors = tle.pipe(capacity=1, left=left, right=right)
        tle.gpu.warp_specialize(
            [(multiply, (factors.reader(), c, k, mesh)), (fetch, (factors.writer(), a, b, k))], [1], [40]
        )

    mesh, c = mesh_of(target, cluster_x=2), target.zeros(2, 2, 64, 64, dtype=torch.float32)
    a, b = (target.randint(-3, 4, *shape, dtype=torch.float16) for shape in ((256, 128), (128, 64)))
    kernel[(2,)](*(TensorDescriptor.from_tensor(factor, [64, 64]) for factor in (a, b)), c, 2, mesh)
    target.expect(c, (a.float() @ b.float()).view_as(c).sum(1, keepdim=True).expand_as(c), 0)


@triton.jit
def rotate(x, n, mesh: tl.constexpr):
    """Through global memory, with plain loads and stores."""
    me, count = (
        tl.program_id(1) * tl.num_programs(0) + tl.program_id(0),
        tl.num_programs(0) * tl.num_programs(1),
    )
    for _ in range(n):
        taken = tl.load(x + (me + 1) % count * 256 + tl.arange(0, 256))
        tle.distributed_barrier(mesh)
        tl.store(x + me * 256 + tl.arange(0, 256), taken + 1)
        tle.distributed_barrier(mesh)


@pytest.mark.parametrize("axis, grid, programs", [("block_x", (3, 2), 6), ("cluster_x", (1,), 4)])
def test_a_barrier_orders_global_memory(target, axis, grid, programs):
    x = target.randint(0, 999, programs, 256)
    expected = x.roll(-5, 0) + 5
    rotate[grid](x, 5, mesh_of(target, **{axis: 4}))
    target.expect(x, expected)


def test_a_grid_barrier_with_shard_id_partitions_and_descriptors(target):
    @triton.jit
    def row(x, ahead, mesh: tl.constexpr):
        return x + (tle.shard_id(mesh, "block_x") + ahead) % 5 * 512 + tl.arange(0, 512)

    @triton.jit
    def write(through, notes, y, mesh: tl.constexpr):
        me = tle.shard_id(mesh, "block_x")
        through.store([me * 16, 0], me + places(16, 32))
        tl.store(row(notes, 0, mesh), 10 * me + 10)
        tle.distributed_barrier(mesh)
        tl.store(row(y, 0, mesh), tl.load(row(notes + 2560, 1, mesh)))

    @triton.jit
    def read(x, notes, y, mesh: tl.constexpr):
        tl.store(row(notes + 2560, 0, mesh), -1 - tle.shard_id(mesh, "block_x"))
        tle.distributed_barrier(mesh)
        tl.store(row(y + 2560, 0, mesh), tl.load(row(x, 1, mesh)) + tl.load(row(notes, 1, mesh)))

    @triton.jit
    def kernel(through, x, notes, y, mesh: tl.constexpr):
        tle.gpu.warp_specialize([(write, (through, notes, y, mesh)), (read, (x, notes, y, mesh))], [2], [40])
        taken = tl.load(row(x, 1, mesh))
        tle.distributed_barrier(mesh)
        tl.store(row(x, 0, mesh), taken)

    mesh, x, (notes, y) = mesh_of(target, block_x=5), target.zeros(80, 32), target.zeros(2, 2, 5, 512)
    kernel[(5,)](TensorDescriptor.from_tensor(x, [16, 32]), x, notes, y, mesh)
    ahead, i = torch.arange(5).roll(-1)[:, None], torch.arange(512)
    target.expect(x.view(5, 512), ahead + i)
    target.expect(y, torch.stack([-1 - ahead + 0 * i, 11 * ahead + 10 + i]))


@pytest.mark.compiler
def test_a_grid_that_cannot_be_resident_is_refused(target, device):
    mesh, x = mesh_of(target, block_x=4), target.zeros(2, 256)
    for kind in (triton.OutOfResources, RuntimeError):
        with refused("cooperative grid of 100000 programs", kind=kind):
            rotate[(100_000,)](x, 5, mesh)
    rotate[(2,)](x, 5, mesh)
    target.expect(x, torch.full((2, 256), 5))
