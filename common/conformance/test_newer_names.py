"""The spellings of FlagTree's later releases."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.kernels import places
from tle_testing.source import kernel_from

PRELUDE = """
at = tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :]
x, rows = tl.load(source + at), tle.gpu.alloc([8, 16], tl.int32, init_value=-1)
"""
#: What each leaves in `rows`, from the matrix `x`.
WRITES = {
    "rows.store(x * 0.5)": lambda x: x // 2,
    "rows.store(tl.sum(x, 1, keep_dims=True))": lambda x: x.sum(1, keepdim=True).expand(8, 16),
    "tle.gpu.copy(source + tl.arange(0, 16), rows, [8, 16])": lambda x: x[:1].expand(8, 16),
    "tle.gpu.copy(source, rows, [8, 16], mask=at < 1, other=-2)": lambda x: torch.where(x == 0, 0, -2),
    "tle.gpu.copy(source.to(tl.pointer_type(tl.int8)) + 4 * at, rows, [8, 16])": lambda x: x,
    "tle.gpu.copy(source + at, rows, [8, 16], is_async=True, eviction_policy='evict_first')\n"
    "tle.gpu.async_commit_group()\ntle.gpu.async_wait_group(0)": lambda x: x,
    "rows.store(x)\nrows.subslice([4, 8], [4, 8]).store(0)": lambda x: x * ((x < 64) | (x % 16 < 8)),
    "rows.store(rows.load(writable=False, target_shape=[8, 16]) + x)": lambda x: x - 1,
    "for i in tle.gpu.range(8, reorder=True):\n    rows.slot(stage=i).store(i)": lambda x: x // 16,
    "ring = tle.gpu.alloc([3, 2, 16], tl.int32, init_value=x.reshape(4, 2, 16))\n"
    "rows.store(x)\nrows.subslice(0, 2, 0).store(ring.slot(2).load())": lambda x: x[[4, 5, *range(2, 8)]],
    "whole: tl.constexpr = tle.gpu.BlockEncoding([1, 1], [2, 16], [4, 1], [1, 0])\n"
    "sums = tle.gpu.set_layout(tl.sum(x, 0), tle.gpu.SlicedEncoding(0, whole))\n"
    "rows.store(tle.gpu.core.set_layout(x, whole) + sums)": lambda x: x + x.sum(0),
    "rows.store(tle.extract_tile(x.reshape(128), 3, 16))": lambda x: x[3:4].expand(8, 16),
    "rows.store(rows.type.numel + rows.type.nbytes)": lambda x: torch.full_like(x, 640),
}


@pytest.mark.parametrize("statements", WRITES)
def test_a_write(target, tmp_path, statements):
    x, y = torch.arange(128, dtype=torch.int32).view(8, 16), target.zeros(8, 16)
    kernel = kernel_from(f"{PRELUDE}{statements}\ntl.store(y + at, rows.load())", "source, y", tmp_path)
    kernel[(1,)](x.to(target.device), y)
    target.expect(y, WRITES[statements](x))


def test_a_copy_casts_both_ways(target):
    @triton.jit
    def kernel(x, y):
        narrow = tle.gpu.alloc([8, 16], tl.float16)
        tle.gpu.copy(x + places(8, 16), narrow, [8, 16])
        tle.gpu.copy(narrow, y + places(8, 16), [8, 16])

    x, y = target.randn(8, 16), target.zeros(8, 16, dtype=torch.float64)
    kernel[(1,)](x, y)
    target.expect(y, x.half())


@pytest.mark.parametrize(
    "strides, row, column", [((1, 1), 5, 19), ((3, 4), 4, 2), ((6, 12), 1, 2), ((3, 4), 5, 0)]
)
def test_tiles_that_overlap(target, strides, row, column):
    @triton.jit
    def kernel(x, tile, whole, row, column, STRIDES: tl.constexpr):
        values = tl.load(x + places(16, 32))
        tl.store(tile + places(4, 8), tle.extract_tile(values, [row, column], [4, 8], strides=STRIDES))
        number = row * (24 // STRIDES[1] + 1) + column
        tl.store(whole + places(16, 32), tle.insert_tile(values, places(4, 8) * -1.0, number, STRIDES))

    x = target.randn(16, 32)
    tile, whole, expected = torch.ones_like(x[:4, :8]).contiguous(), torch.zeros_like(x), x.clone()
    kernel[(1,)](x, tile, whole, row, column, strides)
    window = expected[row * strides[0] :, column * strides[1] :][:4, :8]
    inside = window.shape == (4, 8)
    target.expect(tile, window if inside else torch.zeros(4, 8))
    if inside:
        window.copy_(torch.arange(32).view(4, 8) * -1.0)
    target.expect(whole, expected)


def test_layouts_on_the_host():
    plain = tle.gpu.swizzled_shared_layout.make_default(3)
    assert plain.order == (2, 1, 0) and plain.order == [2, 1, 0]
    assert plain.make_permute([1, 0, 2]).order == (1, 2, 0)
    turned = tle.gpu.nv_mma_shared_layout.make_default([16, 64], tl.float16).make_permute([1, 0])
    assert (turned.shape, turned.order) == ([64, 16], [0, 1])
    assert tle.gpu.tensor_memory_layout.make_default([128, 64]) == tle.gpu.tensor_memory_layout(
        128, 64, 2, 1, 1
    )
    operand = tle.gpu.DotOperandEncoding(0, tle.gpu.MmaEncoding([3, 0], [4, 1], [16, 8, 32]), 2)
    assert (operand.rank, operand.parent.cga_layout, len({operand, operand})) == (2, [], 1)
    with pytest.raises(ValueError, match="order must be a permutation"):
        tle.gpu.BlockEncoding([1, 1], [1, 32], [4, 1], [1, 1])


def test_libraries_can_ask_what_works():
    from triton.experimental.tle import get_supported_primitives, is_tle_supported, require_tle

    assert is_tle_supported(("load", "tle.gpu.core.alloc", tle.gpu.local_ptr, tle.gpu.buffered_tensor.slot))
    assert is_tle_supported(get_supported_primitives()) and "cumsum" in get_supported_primitives()
    assert not any(map(is_tle_supported, ["raw", tle.reshard, ["load", "nonesuch"]]))
    with pytest.raises(RuntimeError, match="'distributed_dot'"):
        require_tle(["cumsum", tle.distributed_dot])


def test_a_buffer_can_be_printed(target, capfd, tmp_path):
    @triton.jit
    def kernel():
        row = tle.gpu.alloc([3], tl.int32, init_value=41)
        tl.store(tle.gpu.local_ptr(row, (2,)), 97531)
        tl.static_print(row)
        tl.device_print("row", row)
        print("again", row.subslice(0, 2))

    if target.device != "cpu" or not target.runs:
        pytest.skip("a GPU prints when its driver chooses to")
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path)  # `static_print` prints only while compiling.
        kernel[(1,)](num_warps=1)
    lines = capfd.readouterr().out.splitlines()
    assert any("row [2:3]" in line and "97531" in line for line in lines)
    assert any("row [0:2]" in line and "41" in line for line in lines)
    assert "41" in "".join(lines).partition("again")[2]
    assert not target.compiles or "buffer<[3], int32>" in lines
