"""`sort`, `topk`, `select`, `rank` and `histogram`, against torch's stable sort."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.collectives import check_select, check_sort, check_topk, put, select, tile
from tle_testing.concurrency import mesh_of
from tle_testing.ordering import DATA, best, sort_order, values_of


@pytest.mark.parametrize(
    "shape, dim, dtype, descending, warps, payload",
    [
        ((2048,), -1, torch.float32, False, 4, torch.int32),
        ((256,), 0, torch.float64, True, 1, torch.float16),
        ((8, 64), 1, torch.bfloat16, True, 4, torch.int64),
        ((4, 32, 2), 1, torch.int8, False, 2, torch.float64),
        ((2, 64), 0, torch.uint64, False, 4, torch.uint8),
        ((64, 1), 1, torch.float16, False, 4, torch.int32),
    ],
)
def test_sort(target, shape, dim, dtype, descending, warps, payload):
    for kind in DATA:
        check_sort(target, values_of(target, kind, shape, dtype), dim, descending, None, warps, payload)


@pytest.mark.parametrize("dtype, bits", [(torch.int32, 5), (torch.int64, 40), (torch.int16, 15)])
def test_sort_by_low_bits(target, dtype, bits):
    check_sort(target, target.bits(512, dtype=dtype), descending=bits == 40, bits=bits)


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_sort_of_every_8_bit_float(target, name):
    @triton.jit
    def kernel(x, y, DTYPE: tl.constexpr):
        keys = tl.load(x + tl.arange(0, 256)).to(DTYPE, bitcast=True)
        put(y, tle.sort(keys).to(tl.uint8, bitcast=True))

    dtype = {"float8_e5m2": tl.float8e5, "float8_e4m3fn": tl.float8e4nv}.get(name, tl.float8e5b16)
    x, y = target.randperm(256).to(torch.uint8), target.zeros(256, dtype=torch.uint8)
    try:
        kernel[(1,)](x, y, dtype)
    except triton.TritonError as error:
        if not re.search("not supported in this architecture|fail to convert", f"{error}{error.__cause__}"):
            raise
        pytest.skip("Triton does not have this type here")
    target.expect(y, x.cpu()[sort_order(x.cpu().view(getattr(torch, name)).float(), 0, False)])


def test_sort_of_flags(target):
    @triton.jit
    def kernel(x, y, z):
        i = tl.arange(0, 128)
        flags, moved = tle.sort(tl.load(x + i) > 0, i, descending=True)
        put(y, moved)
        put(z, tle.sort(-i, tl.load(x + i) > 0)[1].to(tl.int32) + 2 * flags.to(tl.int32))

    x, y, z = target.randint(0, 2, 128), target.zeros(128), target.zeros(128)
    kernel[(1,)](x, y, z)
    target.expect(y, sort_order(x, 0, True))
    target.expect(z, x.flip(0) + 2 * x.sort(descending=True).values)


@pytest.mark.parametrize(
    "shape, k, dim, dtype, largest, masked, sorted, warps",
    [
        ((4096,), 50, -1, torch.float32, True, False, True, 4),
        ((4, 256), 8, 1, torch.bfloat16, True, True, True, 2),
        ((1024,), 16, 0, torch.int64, False, True, False, 1),
        ((2, 512, 2), 20, 1, torch.float16, False, False, True, 4),
        ((256,), 100, 0, torch.uint8, True, True, False, 4),
        ((16, 8), 3, 0, torch.float64, True, True, True, 4),
        ((8, 128), 1, 1, torch.uint32, False, False, False, 4),
        ((256,), 8, 0, torch.float32, True, False, True, 1),
        ((8, 16), 3, 1, torch.int32, False, True, True, 1),
        ((2, 32), 64, 1, torch.int16, True, False, True, 1),
    ],
)
def test_topk(target, shape, k, dim, dtype, largest, masked, sorted, warps):
    for number, kind in enumerate(DATA):
        mask = (target.randint(0, (2, 100)[number % 2], *shape) == 0).int() if masked else None
        check_topk(target, values_of(target, kind, shape, dtype), k, dim, largest, mask, sorted, warps)


def test_topk_of_a_short_row_tells_nan_from_infinity(target):
    x = target.randn(64).bfloat16().float()
    x[3], x[9] = torch.inf, torch.nan
    check_topk(target, x, 4, warps=1)


@pytest.mark.parametrize("scale", [1.0, -1.0, 1e-39, 1e37])
@pytest.mark.parametrize("outlier", [-30.0, -1e9, -torch.inf, 3e38, torch.inf, -0.0])
def test_topk_of_short_rows_tells_neighbouring_floats_apart(target, scale, outlier):
    """A few of each row differ only in their last bits, which an outlier leaves no room for."""
    for near in (2, 5, 60):
        x = scale * (target.randn(4, 64) / 100 - 2)
        x[:, :near] = (
            (scale + target.zeros(4, near).float())
            .view(torch.int32)
            .add(target.randint(0, 4, 4, near))
            .view(torch.float32)
        )
        x[1:, -1], x[3, -2] = outlier, 0.0
        check_topk(target, x[:, target.randperm(64).long()], 4, warps=1)


@pytest.mark.parametrize("most, sorted", [(24, True), (24, False), (2, True)])
def test_topk_with_a_run_time_k(target, most, sorted):
    for k in (-3, 0, 1, 7, 24, 99):
        check_topk(target, target.randint(0, 300, 512), most, sorted=sorted, k=k, warps=1)


@pytest.mark.parametrize(
    "dtype, k, largest, sorted, expected, stride, index",
    [
        (torch.float32, 50, True, True, None, 1, torch.int32),
        (torch.bfloat16, 20, True, False, 4096, 1, torch.int64),
        (torch.int8, 5, False, True, 512, 1, torch.int32),
        (torch.float64, 1, False, True, 2048, 3, torch.int32),
    ],
)
def test_select(target, dtype, k, largest, sorted, expected, stride, index):
    """With the smaller of these expected lengths, the list of candidates fills up."""
    rows = [(0, 8192), (3, 9001), (1, 4096), (5, 0), (2, 1), (0, 33), (7, 700), (16, 5000)]
    for (start, length), kind in zip(rows, DATA, strict=True):
        x = values_of(target, kind, (start + length * stride,), dtype)
        check_select(target, x, start, k, largest, sorted, expected, stride, index)


def misleading_rows(target, length):
    """Rows whose best or worst values lie where a sample of 8 or 32 pieces looks, and smooth ones."""
    for count in (8, 32):
        fractions = [(n + n * 0x9E37_79B9 % 2**32 / 2**32) / count for n in range(count)]
        sampled = torch.isin(torch.arange(length) // 16, (torch.tensor(fractions) * (length // 16)).long())
        for shift in (10, -10):
            yield target.randn(length) + shift * sampled.to(target.device)
    walk = target.randn(length).cumsum(0)
    yield walk
    # The best lie on both sides of zero, and then far below a few others.
    yield walk - walk.quantile(0.999)
    yield walk + 1e30 * (target.randint(0, 500, length) == 0)


def test_select_of_rows_that_mislead_its_sample(target):
    for x in misleading_rows(target, 8192):
        check_select(target, x, 0, 600, True, False, 8192, 1)


@pytest.mark.parametrize(
    "programs, dtype, k, sorted", [(4, torch.float32, 600, False), (3, torch.bfloat16, 20, True)]
)
def test_select_by_a_cluster(target, programs, dtype, k, sorted):
    @triton.jit(do_not_specialize=["start", "length"])
    def kernel(x, start, length, values, indices, K: tl.constexpr, SORTED: tl.constexpr, mesh: tl.constexpr):
        found = tle.select(x + start, length, K, sorted=SORTED, expected_length=8192, mesh=mesh)
        put(values + tl.program_id(0) * found[0].numel, found[0])
        put(indices + tl.program_id(0) * found[1].numel, found[1])

    mesh, room = mesh_of(target, cluster_x=programs), triton.next_power_of_2(k)
    rows = [(0, x.to(dtype)) for x in misleading_rows(target, 8192)]
    for start, length, kind in zip(range(8), (9001, 3, 5000, 9000, 7000, 3000, 300, 7), DATA, strict=True):
        rows.append((start, values_of(target, kind, (length,), dtype)))
    for start, x in rows:
        values, indices = target.zeros(programs, room, dtype=dtype), target.zeros(programs, room)
        kernel[(1,)](x, start, len(x) - start, values, indices, k, sorted, mesh, num_warps=1)
        expected = best(x[start:], k, room, 0, True, None, sorted)
        target.expect(indices[0], expected[1])
        target.expect(values[0], expected[0])
        assert (indices[1:] == -1).all() and values[1:].isneginf().all()


@pytest.mark.parametrize(
    "dtype, descending",
    [(torch.bfloat16, True), (torch.float64, False), (torch.int8, True), (torch.uint32, True)],
)
def test_sort_key(target, dtype, descending):
    @triton.jit
    def kernel(x, keys, first, DESCENDING: tl.constexpr):
        put(keys, tle.sort_key(tl.load(x + tl.arange(0, 256)), DESCENDING))
        tl.store(first, tle.sort_key(tl.load(x), DESCENDING))

    for kind in ("any bits", "special"):
        x, unsigned = values_of(target, kind, (256,), dtype), getattr(torch, f"uint{8 * dtype.itemsize}")
        keys, first = target.zeros(256, dtype=unsigned), target.zeros(1, dtype=unsigned)
        kernel[(1,)](x, keys, first, descending)
        assert sort_order(keys, 0, False).equal(sort_order(x, 0, descending))
        target.expect(first, keys[:1])


@pytest.mark.parametrize("shape, warps", [((1024,), 4), ((1, 64), 8), ((8,), 2)])
def test_reductions_beside_a_collective(target, shape, warps):
    """In such a kernel, TLE lowers them itself. Small tensors have copies in several lanes and warps."""

    @triton.jit
    def kernel(x, y, SHAPE: tl.constexpr, SIZE: tl.constexpr):
        words = tile(x, SHAPE, SIZE)
        unsigned, at = tle.sort_key(words), y + tl.zeros([1], tl.int32)
        tl.store(at, tl.sum(words >> 12, len(SHAPE) - 1))
        tl.store(y + 1, tl.max(words))
        tl.store(y + 2, tl.min(words))
        tl.store(y + 3, tl.max(unsigned) ^ 0x8000_0000)
        tl.store(y + 4, tl.min(unsigned) ^ 0x8000_0000)

    x, y = target.bits(*shape, dtype=torch.int32), target.zeros(5)
    kernel[(1,)](x, y, shape, x.numel(), num_warps=warps)
    target.expect(y, torch.stack([(x >> 12).sum().int(), x.max(), x.min(), x.max(), x.min()]))


@pytest.mark.parametrize("dtype, largest", [(torch.float32, True), (torch.float16, False)])
def test_select_that_skips_nan(target, dtype, largest):
    @triton.jit(do_not_specialize=["length"])
    def kernel(x, length, indices, LARGEST: tl.constexpr):
        found = tle.select(x + 1, length, 40, LARGEST, sorted=LARGEST, expected_length=2048, skip_nan=True)
        put(indices, found[1])

    lengths, shares = (3001, 3001, 50, 3001, 20, 3001, 3001, 3001), (10, 999, 500, 990, 0, 500, 1000, 300)
    for length, share, kind in zip(lengths, shares, DATA, strict=True):
        x, indices = values_of(target, kind, (length + 1,), dtype), target.zeros(64)
        x[target.randint(0, 1000, length + 1) < share] = torch.nan
        kernel[(1,)](x, length, indices, largest, num_warps=1)
        target.expect(indices, best(x[1:], 40, 64, 0, largest, ~x[1:].isnan(), largest)[1])


def test_select_ignores_what_lies_beside_the_row(target):
    x = target.zeros(6000, dtype=torch.float32) + 99
    x[1:5999] = target.randn(5998)
    x[1], x[5998] = 7, 8
    values, indices = target.zeros(64, dtype=torch.float32), target.zeros(64)
    select[(1,)](x, 1, 5998, values, indices, 1, 50, True, True, None, num_warps=1)
    target.expect(indices, best(x[1:-1], 50, 64, 0, True, None, True)[1])
    select[(1,)](x, 1, -4, values, indices, 1, 50, True, True, None, num_warps=1)
    target.expect(indices, [-1] * 64)


@pytest.mark.parametrize(
    "size, bins, dtype, warps",
    [
        (1024, 100, torch.int32, 4),
        (256, 4, torch.int8, 1),
        (512, 1, torch.uint8, 4),
        (512, 2, torch.int64, 2),
        (32, 7, torch.int16, 4),
        (256, 3000, torch.int64, 2),
    ],
)
def test_rank(target, size, bins, dtype, warps):
    @triton.jit
    def kernel(x, masks, places, counts, SIZE: tl.constexpr, BINS: tl.constexpr):
        i = tl.arange(0, SIZE)
        found = tle.rank(tl.load(x + i), BINS, tl.load(masks + i) != 0)
        put(places, found[0])
        put(counts, found[1])

    room = triton.next_power_of_2(bins)
    for low, high in ((0, bins), (-2, bins + 2), (bins - 1, bins)):
        x, masks = target.randint(low, high, size, dtype=dtype), target.randint(0, 4, size)
        if dtype is torch.int64:
            x[::9] += 1 << 32
        kernel[(1,)](
            x, masks, places := target.zeros(size), counts := target.zeros(room), size, bins, num_warps=warps
        )
        counted = ((masks != 0) & (x >= 0) & (x.long() < bins)).cpu()
        expected = torch.full((size,), -1)
        expected[counted] = sort_order(x.cpu()[counted], 0, False).argsort()
        target.expect(places, expected)
        target.expect(counts, x.cpu()[counted].long().bincount(minlength=room))


@pytest.mark.parametrize(
    "shape, bins, weight, result",
    [
        ((2048,), 256, None, torch.int32),
        ((4, 8), 5, None, torch.int32),
        ((8, 64), 100, torch.float16, torch.float32),
        ((512,), 1, torch.int8, torch.int32),
        ((512,), 16, torch.float64, torch.float64),
    ],
)
def test_histogram(target, shape, bins, weight, result):
    @triton.jit
    def kernel(x, weights, y, SHAPE: tl.constexpr, SIZE: tl.constexpr, BINS: tl.constexpr):
        keys = tile(x, SHAPE, SIZE)
        put(y, tle.histogram(keys, BINS, keys != 3, None if weights is None else tile(weights, SHAPE, SIZE)))

    x, y = target.randint(-2, bins + 2, *shape), target.zeros(triton.next_power_of_2(bins), dtype=result)
    weights = target.randint(-99, 99, *shape, dtype=weight) if weight else None
    kernel[(1,)](x, weights, y, shape, x.numel(), bins)
    counted = (x >= 0) & (x < bins) & (x != 3)
    target.expect(y, x[counted].cpu().bincount(weights[counted].cpu().double() if weight else None, len(y)))


@triton.jit
def all_five(x, y):
    i = tl.arange(0, 256)
    keys = tl.load(x + i)
    put(y, tle.sort(keys) + 100 * tle.rank(keys, 16)[0] + 100_000 * tle.histogram(keys, 256))
    put(y + 256, tle.topk(keys, 16)[1] + 1000 * tle.select(x, 200, 16, False)[1])


def check_all_five(target, x, y):
    order, counts = sort_order(x, 0, False), x.cpu().bincount(minlength=256)
    target.expect(y[:256], x.cpu()[order] + 100 * order.argsort() + 100_000 * counts)
    target.expect(y[256:], sort_order(x, 0, True)[:16] + 1000 * sort_order(x[:200], 0, False)[:16])


def test_in_a_loop_and_in_debug_mode(target):
    @triton.jit
    def kernel(x, y, rows):
        for row in tl.range(rows, num_stages=2):
            all_five(x + row * 256, y + row * 272)

    x, y = target.randint(0, 16, 2, 256), target.zeros(2, 272)
    compiled = kernel[(1,)](x, y, 2, num_warps=2, debug=True)
    for row in range(2):
        check_all_five(target, x[row], y[row])
    assert not target.compiles or not compiled.metadata.tle_slow_paths


def test_in_partitions(target):
    if not hasattr(tle.gpu, "warp_specialize"):
        pytest.skip("this target has no partitions")

    @triton.jit
    def kernel(x, y):
        tle.gpu.warp_specialize([(all_five, (x, y)), (all_five, (x + 256, y + 272))], [2], [128])

    x, y = target.randint(0, 16, 2, 256), target.zeros(2, 272)
    kernel[(1,)](x, y)
    for row in range(2):
        check_all_five(target, x[row], y[row])
