"""Tile ops on their way through the `mctle` dialect."""

import re

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from xdsl.utils.exceptions import VerifyException

from tle_metax import _mctle
from triton_tle import ir
from triton_tle._ir.reader import read

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:metax")]


def test_dumps_show_the_ops_and_then_their_lowering(target, monkeypatch, capfd):
    @triton.jit
    def kernel(y, at):
        x = tl.reshape(tl.arange(0, 512), [8, 64])
        moved = tle.insert_tile(x, tle.extract_tile(x, at, [4, 32]), 0)
        tl.store(y + tl.arange(0, 512), tl.reshape(moved, [512]))

    monkeypatch.setenv("MLIR_ENABLE_DUMP", "1")
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    y, expected = target.zeros(8, 64), torch.arange(512).view(8, 64)
    kernel[(1,)](y, 3)
    expected[:4, :32] = expected[4:, 32:]
    target.expect(y, expected)
    parts = re.split(r"// -----// IR Dump (?:After|Before) (\S+)", capfd.readouterr().err)
    dumps = dict(zip(parts[1::2], parts[2::2], strict=True))
    tile_ops = {name: re.findall(r'"(\w+\.\w+_tile)"', dump) for name, dump in dumps.items()}
    assert tile_ops["tle-raise-accesses"] == ["tle.extract_tile", "tle.insert_tile"]
    assert tile_ops["tle-to-mctle"] == ["mctle.extract_tile", "mctle.insert_tile"]
    assert "tile_shape = [4, 32]" in dumps["tle-to-mctle"]
    assert tile_ops["mctle-lower"] == []


def test_the_builders_make_ops_that_verify():
    module = read('"f.f"() ({\n^bb0(%x: tensor<8x64xf32>, %at: i32):\n"f.end"() : () -> ()\n}) : () -> ()')
    (end,) = ir.walk(module.root)
    build, (x, at) = _mctle.Builder(end), end.parent.args
    tile = build.create_extract_tile(x, at, [4, 32])
    whole = build.create_insert_tile(x, tile, at)
    assert [ir.type_of(value).data for value in (tile, whole)] == ["tensor<4x32xf32>", "tensor<8x64xf32>"]
    tile.owner.verify()
    whole.owner.verify()
    with pytest.raises(VerifyException, match="must divide"):
        build.create_extract_tile(x, at, [3, 32]).owner.verify()
