"""Intel's real compiler. It builds illegal reads too, so the tests look at what it made."""

import re

import pytest
import torch
import triton
import triton.language as tl
from intel_kernels import block_pointers, matrix, multiply, paths, store_block
from intel_tools import block_reads, disassemble, needs_tools

from tle_intel._blocks import rules
from tle_intel._spir import tools
from tle_testing.kernels import run_offsets_of_keys

pytestmark = needs_tools


@pytest.mark.parametrize(
    ("dtype", "block", "warps", "turn_b", "reads", "factors"),
    [
        (torch.float16, (32, 32, 32), 4, False, [("d16", 2, 16, 16), ("d16v", 1, 32, 16)], "hf"),
        (torch.bfloat16, (16, 32, 16), 1, True, [("d16", 1, 16, 16), *[("d32t", 1, 16, 8)] * 2], "bf"),
        (torch.int8, (16, 32, 32), 2, False, [("d8", 1, 16, 32), ("d8v", 1, 32, 16)], "b"),
    ],
)
def test_matmul(xe, tmp_path, dtype, block, warps, turn_b, reads, factors):
    a, b = matrix(64, 64, dtype), matrix(64, 64, dtype, turn_b)
    got, expected, kernel = multiply(a, b, block, "descriptor", num_warps=warps)
    assert torch.equal(got, expected)
    assembly = disassemble(kernel.asm["spv"], tmp_path)
    assert block_reads(assembly) == reads
    assert set(re.findall(r"dpas\.8x8 \(16\|M0\) +\S+ +\S+ +r\d+:(\w+) +r[\d.]+:(\w+)", assembly)) == {
        (factors,) * 2
    }
    assert not re.search(r"(load|store)\.slm", assembly)


@triton.jit
def twin(out, a, WIDTH: tl.constexpr, PITCH: tl.constexpr, KIND: tl.constexpr):
    if KIND == "pointer":
        left = tl.load(tl.make_block_ptr(a, (16, WIDTH), (PITCH, 1), (0, 0), (16, 16), (1, 0)))
        right = tl.load(tl.make_block_ptr(a, (17, WIDTH), (PITCH, 1), (0, 0), (16, 16), (1, 0)))
    else:
        left = tl.make_tensor_descriptor(a, [16, WIDTH], [PITCH, 1], [16, 16]).load([0, 0])
        right = tl.make_tensor_descriptor(a, [17, WIDTH], [PITCH, 1], [16, 16]).load([0, 0])
    store_block(out, tl.dot(left, right))


@pytest.mark.parametrize(
    ("kind", "width", "spare", "path", "count"),
    [
        ("descriptor", 32, 8, "guarded", 2),
        ("descriptor", 24, 8, "ordinary", 0),
        pytest.param("pointer", 32, 4, "ordinary", 0, marks=block_pointers),
    ],
)
def test_narrow_rows_or_a_pitch_of_72_bytes_give_no_block_read(xe, tmp_path, kind, width, spare, path, count):
    a, out = matrix(17, 32, torch.float16, spare=spare)[:16], torch.zeros(16, 16)
    kernel = twin[(1,)](out, a, width, a.stride(0), kind, num_warps=1)
    assert torch.equal(out, a[:, :16].float() @ a[:, :16].float())
    assert [each[0] for each in paths(kernel)] == [path] * 2
    assembly = disassemble(kernel.asm["spv"], tmp_path)
    assert assembly.count("block2d") == count
    assert "dpas.8x8" in assembly


def test_every_block_shape_that_may_be_chosen_is_encoded_as_itself(tmp_path):
    every = sorted({tile for bits in (8, 16, 32) for tile in rules.block_shapes(bits, (32, 64))})
    body, declarations = [], set()
    for i, tile in enumerate(every):
        type_, name = (
            "<{} x i{}>".format(*tile.result),
            "@llvm.genx.GenISA.LSC2DBlockRead.v{}i{}".format(*tile.result),
        )
        modes = ", ".join(f"i1 {int(tile.mode == mode)}" for mode in ("transposed", "vnni"))
        numbers = ", ".join(f"i32 {number}" for number in (255, 63, 255, 0, i, *tile[1:]))
        declarations.add(f"declare {type_} {name}(i64, {'i32, ' * 9}i1, i1, i32)")
        body += [
            f"  %read{i} = call {type_} {name}(i64 %base, {numbers}, {modes}, i32 0)",
            f"  %last{i} = extractelement {type_} %read{i}, i32 {tile.result[0] - 1}",
            f"  store volatile i{tile.result[1]} %last{i}, ptr addrspace(1) %out, align 4",
        ]
    head = [
        'target triple = "spir64-unknown-unknown"',
        "define spir_kernel void @k(i64 %base, ptr addrspace(1) %out) {",
    ]
    spirv = tools.spirv("\n".join([*head, *body, "  ret void", "}", *declarations]), {"shared": 0})
    letters = {"plain": "", "vnni": "v", "transposed": "t"}
    expected = [(f"d{t.bits}{letters[t.mode]}", t.blocks, t.rows, t.width) for t in every]
    assert sorted(block_reads(disassemble(spirv, tmp_path))) == sorted(expected)


def test_buffers_are_shared_local_memory(xe, tmp_path):
    assembly = disassemble(run_offsets_of_keys(64).asm["spv"], tmp_path)
    for instruction in (r"load\.slm", r"store\.slm", r"atomic_i(add|inc)\.slm", "barrier"):
        assert re.search(instruction, assembly), instruction


def test_an_unresolved_call_would_be_noticed(tmp_path):
    ir = """target triple = "spir64-unknown-unknown"
declare spir_func void @_Z7missingv()
define spir_kernel void @k() {
  call spir_func void @_Z7missingv()
  ret void
}"""
    with pytest.raises(AssertionError, match="unresolved"):
        disassemble(tools.spirv(ir, {"shared": 0}), tmp_path)
