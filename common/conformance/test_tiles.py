"""Register tiles."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.errors import refused
from tle_testing.kernels import places


@triton.jit
def exchange(x, new, tile, y, row, column, FORM: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Take the tile at (1, 1), or at (row, column), out of a 32 x 64 matrix, and put `new` there."""
    source, fresh = tl.load(x + places(32, 64)), tl.load(new + places(ROWS, COLUMNS))
    if FORM == "static number":
        old = tle.extract_tile(source, 64 // COLUMNS + 1, [ROWS, COLUMNS])
        source = tle.insert_tile(source, fresh, 64 // COLUMNS + 1)
    elif FORM == "static coordinates":
        old = tle.extract_tile(source, index=[1, 1], tile_shape=(ROWS, COLUMNS))
        source = tle.insert_tile(source, tile=fresh, index=[1, 1])
    elif FORM == "run-time number":
        old = source.extract_tile(row * (64 // COLUMNS) + column, [ROWS, COLUMNS])
        source = source.insert_tile(fresh, row * (64 // COLUMNS) + column)
    elif FORM == "run-time coordinates":
        old = tle.extract_tile(source, [row, column], [ROWS, COLUMNS])
        source = tle.insert_tile(source, fresh, [row, column])
    else:
        old = tle.extract_tile(source, [1, column], [ROWS, COLUMNS])
        source = tle.insert_tile(source, fresh, [row, 1])
    tl.store(tile + places(ROWS, COLUMNS), old)
    tl.store(y + places(32, 64), source)


def run(target, form, shape, at, dtype=torch.float32):
    x, new = target.bits(32, 64, dtype=dtype), target.bits(*shape, dtype=dtype)
    tile, y = torch.empty_like(new), torch.empty_like(x)
    exchange[(1,)](x, new, tile, y, *at, form, *shape)
    return x, new, tile, y


def check(target, form, shape, at, dtype=torch.float32):
    x, new, tile, y = run(target, form, shape, at, dtype)
    window = tuple(slice(index * size, (index + 1) * size) for index, size in zip(at, shape, strict=True))
    target.expect(tile, x[window])
    x[window] = new
    target.expect(y, x)


@pytest.mark.parametrize("form", ["static number", "static coordinates", "mixed"])
@pytest.mark.parametrize("shape", [(16, 32), (4, 2)])
def test_static_indices(target, form, shape):
    check(target, form, shape, (1, 1))


@pytest.mark.parametrize("form", ["run-time number", "run-time coordinates"])
@pytest.mark.parametrize(
    ("shape", "at"), [((8, 16), (3, 2)), ((1, 64), (19, 0)), ((32, 1), (0, 37)), ((32, 64), (0, 0))]
)
def test_run_time_indices(target, form, shape, at):
    check(target, form, shape, at)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float16, torch.bfloat16, torch.float64])
def test_every_bit_survives(target, dtype):
    check(target, "run-time coordinates", (8, 16), (2, 3), dtype)


@pytest.mark.parametrize(
    ("form", "at"),
    [
        ("run-time number", (4, 0)),
        ("run-time number", (0, -2)),
        ("run-time coordinates", (0, 4)),
        ("run-time coordinates", (2, -2)),
        ("run-time coordinates", (1 << 32, 0)),
    ],
)
def test_a_run_time_index_outside_the_grid_touches_nothing(target, form, at):
    x, new, tile, y = run(target, form, (8, 16), at)
    target.expect(tile, torch.zeros_like(new))
    target.expect(y, x)


def test_a_run_time_index_outside_the_grid_asserts_in_debug_mode(target, device, monkeypatch):
    if device != "cpu":
        pytest.skip("a failed assertion would leave the GPU unusable for the tests that follow")

    @triton.jit
    def kernel(y, at):
        tl.store(y + tl.arange(0, 16), tle.extract_tile(tl.arange(0, 64), at, [16]))

    monkeypatch.setattr(triton.knobs.runtime, "debug", True)
    y = target.zeros(16)
    kernel[(1,)](y, 3)
    target.expect(y, torch.arange(48, 64))
    with refused("tile index is outside the grid of [4] tiles", kind=Exception):
        kernel[(1,)](y, 4)


def test_tiles_of_rank_three_in_a_loop(target):
    @triton.jit
    def kernel(x, y, count):
        source = tl.reshape(tl.load(x + tl.arange(0, 1024)), [4, 8, 32])
        result = tl.zeros([4, 8, 32], tl.int32)
        for number in range(count):
            result = tle.insert_tile(result, tle.extract_tile(source, number, [2, 4, 16]), 7 - number)
        tl.store(y + tl.arange(0, 1024), tl.reshape(result, [1024]))

    x, y = target.randperm(1024), target.zeros(1024)
    kernel[(1,)](x, y, 8)
    target.expect(y, x.view(2, 2, 2, 4, 2, 16).flip(0, 2, 4).flatten())


def test_a_tile_of_local_pointers(target):
    @triton.jit
    def kernel(y, half):
        buffer = tle.gpu.alloc([512], tl.int32, init_value=tl.arange(0, 512))
        tl.store(y + tl.arange(0, 256), tl.load(tle.extract_tile(tle.gpu.local_ptr(buffer), half - 2, [256])))

    y = target.zeros(256)
    kernel[(1,)](y, 3)
    target.expect(y, torch.arange(256, 512))


@pytest.mark.parametrize("num_warps", [2, 4])
def test_reductions_of_a_reshaped_tile(target, num_warps):
    """The lanes that held the other tiles now repeat this one, and lie between the lanes of a row."""

    @triton.jit
    def kernel(x, y, index):
        at = tl.arange(0, 16)[:, None] * 8 + tl.arange(0, 8)[None, :]
        tile, two = tle.extract_tile(tl.load(x + at), index, [8, 4]), tl.arange(0, 2)
        tl.store(y + two, tl.sum(tl.reshape(tile, [2, 16]), 1))
        tl.store(y + 2 + two, tl.argmax(tl.reshape(tile, [2, 16]), 1))
        tl.store(y + 4 + two, tl.sum(tl.sum(tl.reshape(tile, [2, 2, 8]), 0), 1))
        tl.store(y + 6, tl.sum(tl.reshape(tile, [32]), 0))

    x, y = target.randperm(128), target.zeros(7)
    kernel[(1,)](x, y, 2, num_warps=num_warps)
    rows = x.view(16, 8)[8:, :4].reshape(2, 16).cpu()
    expected = rows.sum(1), rows.argmax(1), rows.view(2, 2, 8).sum((0, 2)), rows.sum()[None]
    target.expect(y, torch.cat(expected))
