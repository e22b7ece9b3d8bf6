"""Local pointers: indices, arithmetic, casts and masks."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.errors import refused


def test_rank_four_gather_with_mixed_indices(target):
    @triton.jit
    def kernel(x, rows, y, plane):
        buffer = tle.gpu.alloc([2, 4, 8, 16], tl.float32, nv_mma_shared_layout=False)
        buffer.store(tl.reshape(tl.load(x + tl.arange(0, 1024)), [2, 4, 8, 16]))
        row, column = tl.load(rows + tl.arange(0, 32))[:, None], tl.arange(0, 16)[None, :]
        picked = tl.load(tle.gpu.local_ptr(buffer, [1, plane, row, column.to(tl.int8)]))
        tl.store(y + tl.arange(0, 32)[:, None] * 16 + column, picked)

    x, rows = target.randn(2, 4, 8, 16), target.randint(0, 8, 32, dtype=torch.int64)
    y = target.zeros(32, 16, dtype=torch.float32)
    kernel[(1,)](x, rows, y, 3)
    target.expect(y, x[1, 3, rows])


def test_scatter(target):
    @triton.jit
    def kernel(x, places, y):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([32, 32], tl.float32)
        place = tl.load(places + i)
        tl.store(tle.gpu.local_ptr(buffer, (place // 32, place % 32)), tl.load(x + i))
        tl.store(y + i, buffer.reshape([1024]).load())

    x, places = target.randn(1024), target.randperm(1024)
    y = torch.empty_like(x)
    kernel[(1,)](x, places, y)
    target.expect(y, x[places.argsort()])


def test_shape_broadcasts_the_indices(target):
    @triton.jit
    def kernel(y):
        buffer = tle.gpu.alloc([8], tl.int32, init_value=tl.arange(0, 8) * 3)
        tl.store(y + tl.arange(0, 64), tl.load(tle.gpu.local_ptr(buffer, (5,), [64])))

    y = target.zeros(64)
    kernel[(1,)](y)
    target.expect(y, [15] * 64)


def test_a_scalar_steers_a_branch_that_updates_it(target):
    @triton.jit
    def kernel(y, steps):
        counter = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32), (0,))
        tl.store(counter, 0)
        taken = tl.zeros([512], tl.int32)
        for _ in range(steps):
            count = tl.load(counter)
            if count < 7:
                tl.store(counter, count + 1)
                taken += 1
        tl.store(y + tl.arange(0, 512), taken)

    y = target.zeros(512)
    kernel[(1,)](y, 20, num_warps=8)
    target.expect(y, [7] * 512)


def test_scalar_masked_load_with_a_run_time_other(target):
    @triton.jit
    def kernel(y, other):
        program = tl.program_id(0)
        buffer = tle.gpu.alloc([2], tl.int32, init_value=9)
        tl.store(y + program, tl.load(tle.gpu.local_ptr(buffer, (program * 99999,)), program == 0, other))

    y = target.zeros(2)
    kernel[(2,)](y, 42)
    target.expect(y, [9, 42])


def test_one_active_lane_among_many_that_share_an_address(target):
    @triton.jit
    def kernel(y, winner):
        i = tl.arange(0, 512)
        cell = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32), (0,))
        tl.store(cell + tl.zeros([512], tl.int32), i * 2, mask=i == winner)
        tl.store(y, tl.load(cell))

    y = target.zeros(1)
    kernel[(1,)](y, 333)
    target.expect(y, [666])


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32, torch.int64])
@pytest.mark.parametrize(("start", "count"), [(16, 1504), (16, 1501), (3, 1504)])
def test_masks_that_do_or_do_not_split_vectors(target, dtype, start, count):
    @triton.jit
    def kernel(x, y, start, count):
        i = tl.arange(0, 2048)
        buffer = tle.gpu.alloc([2048], x.dtype.element_ty, init_value=1)
        pointers = tle.gpu.local_ptr(buffer, (start,)) + i
        tl.store(pointers, tl.load(x + i), mask=i < count)
        tl.store(y + i, buffer.load())
        tl.store(y + 2048 + i, tl.load(pointers, mask=(i < count) & (i % 7 != 3), other=2))

    x, y = target.randint(3, 99, 2048, dtype=dtype), target.zeros(2, 2048, dtype=dtype)
    kernel[(1,)](x, y, start, count)
    i, stored = torch.arange(2048, device=x.device), torch.ones_like(x)
    stored[start : start + count] = x[:count]
    target.expect(y, torch.stack([stored, torch.where((i < count) & (i % 7 != 3), x, 2)]))


def test_pointers_advance_in_a_loop(target):
    @triton.jit
    def kernel(x, y, steps):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([2048], tl.float32, init_value=tl.load(x + tl.arange(0, 2048)))
        pointers, best = tle.gpu.local_ptr(buffer, (i,)), tl.full([512], -9.0, tl.float32)
        for _ in range(steps):
            best = tl.maximum(best, tl.load(pointers))
            pointers += 258
        tl.store(y + i, best)

    x, y = target.randn(2048), target.zeros(512, dtype=torch.float32)
    kernel[(1,)](x, y, 5)
    target.expect(y, x.unfold(0, 512, 258)[:5].amax(0))


def test_where_picks_between_buffers(target):
    @triton.jit
    def kernel(choice, y):
        i = tl.arange(0, 512)
        up, down = tle.gpu.alloc([512], tl.int32, init_value=i), tle.gpu.alloc([512], tl.int32, init_value=-i)
        pointers = tl.where(
            tl.load(choice + i) == 1, tle.gpu.local_ptr(up), tle.gpu.local_ptr(down, (511 - i,))
        )
        tl.store(pointers, tl.load(pointers) * 2)
        tl.store(y + i, up.load() + down.load())

    choice, y, i = target.randint(0, 2, 512), target.zeros(512), torch.arange(512)
    kernel[(1,)](choice, y)
    target.expect(y, i * choice.cpu() - i * (1 - choice.cpu().flip(0)))


@pytest.mark.parametrize("cast", ["shared", "default", "integer"])
def test_casts_reinterpret_the_same_bytes(target, cast):
    @triton.jit
    def kernel(x, y, CAST: tl.constexpr):
        i = tl.arange(0, 256)
        base = tle.gpu.local_ptr(
            tle.gpu.alloc([1024], tl.int8, init_value=tl.load(x + tl.arange(0, 1024))), (0,)
        )
        if CAST == "shared":
            words = base.to(tl.pointer_type(tl.uint32, 3)) + (255 - i)
        elif CAST == "default":
            words = (base + (255 - i) * 4).to(tl.pointer_type(tl.uint32))
        else:
            words = (base.to(tl.int64) + (255 - i) * 4).to(tl.pointer_type(tl.uint32, 3))
        tl.store(y + i, tl.load(words))

    x, y = target.bits(1024, dtype=torch.int8), target.zeros(256)
    kernel[(1,)](x, y, cast)
    target.expect(y, x.view(torch.int32).flip(0))


def test_a_buffer_of_global_pointers(target):
    @triton.jit
    def kernel(x, y):
        i = tl.arange(0, 128)
        table = tle.gpu.alloc([128], x.dtype, init_value=x + i)
        tl.store(y + i, tl.load(tl.load(tle.gpu.local_ptr(table, (127 - i,)))))

    x = target.randn(128)
    y = torch.empty_like(x)
    if triton.__version__.startswith("3.9"):
        with refused("no pointers to pointers", "table = tle.gpu.alloc"):
            kernel[(1,)](x, y)
    else:
        kernel[(1,)](x, y)
        target.expect(y, x.flip(0))


@triton.jit(noinline=True)
def total(base):
    return tl.sum(tl.load(base + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]))


def test_one_helper_serves_local_and_global_pointers(target):
    @triton.jit
    def kernel(x, y):
        buffer = tle.gpu.alloc([256], tl.int32, init_value=2)
        tl.store(y, total(tle.gpu.local_ptr(buffer, (0,))))
        tl.store(y + 1, total(x))

    x, y = target.randperm(256), target.zeros(2)
    kernel[(1,)](x, y)
    target.expect(y, [512, 255 * 128])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int8])
def test_dot_on_staged_tiles(target, dtype):
    @triton.jit
    def kernel(a, b, c, depth, SUM: tl.constexpr):
        rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        left = tle.gpu.alloc([2, 64, 64], a.dtype.element_ty)
        result = tle.gpu.alloc([64, 64], SUM)
        sums = tl.zeros([64, 64], SUM)
        for step in tle.gpu.pipeline(depth // 64, num_stages=3):
            tle.gpu.copy(a + rows * depth + step * 64 + columns, left.slot(step % 2), [64, 64])
            right = tl.load(b + (step * 64 + rows) * 64 + columns)
            sums = tl.dot(left.slot(step % 2).load(), right, sums, out_dtype=SUM)
        result.store(sums)
        tl.store(c + rows * 64 + columns, tl.load(tle.gpu.local_ptr(result, (columns, rows))))

    a, b = target.randint(-3, 4, 64, 192, dtype=dtype), target.randint(-3, 4, 192, 64, dtype=dtype)
    c = target.zeros(64, 64, dtype=torch.int32 if dtype is torch.int8 else torch.float32)
    kernel[(1,)](a, b, c, 192, tl.int32 if dtype is torch.int8 else tl.float32)
    target.expect(c, (a.cpu().double() @ b.cpu().double()).T, tolerance=0)


@pytest.mark.parametrize("source", ["load", "atomic"])
def test_a_local_access_feeds_the_address_of_a_dot_operand_in_a_loop(target, source):
    """Triton's pipeliner would fetch the operand early, or abort on finding that it cannot."""

    @triton.jit
    def kernel(a, order, c, steps, SOURCE: tl.constexpr):
        i = tl.arange(0, 64)
        rows = tle.gpu.alloc([64], tl.int32, init_value=tl.load(order + i))
        sums = tl.zeros([64, 64], tl.float32)
        for _ in tl.range(steps, num_stages=3):
            if SOURCE == "load":
                row = rows.load()
                rows.store(row + 64)
            else:
                row = tl.atomic_add(tle.gpu.local_ptr(rows), 64)
            tile = tl.load(a + row[:, None] * 64 + i[None, :])
            sums = tl.dot(tile, tl.trans(tile), sums)
        tl.store(c + i[:, None] * 64 + i[None, :], sums)

    a, order = target.randint(-3, 4, 4, 64, 64, dtype=torch.float16), target.randperm(64)
    c = target.zeros(64, 64, dtype=torch.float32)
    kernel[(1,)](a, order, c, 4, source)
    tiles = a[:, order].cpu().float()
    target.expect(c, (tiles @ tiles.mT).sum(0), tolerance=0)
