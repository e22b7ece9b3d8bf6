"""Dots of blocks: DPAS on registers that the reads filled, with nothing in shared memory."""

import pytest
import torch
import triton
import triton.language as tl
from intel_kernels import KINDS, matrix, multiply, paths, store_block, tiles
from triton.tools.tensor_descriptor import TensorDescriptor

_PLAIN, _TURNED = "plain 16b 16r16x2c", "transposed 32b 16r8x1c"


def assert_dpas(kernel):
    assert "matrix_mad" in kernel.asm["llir"]
    assert "tt.dot" not in kernel.asm["ttgir"]
    assert kernel.metadata.shared == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dtype", "block", "warps", "turn_a", "turn_b", "reads"),
    [
        (torch.float16, (32, 32, 32), 4, False, False, [f"1 x {_PLAIN}", "1 x vnni 16b 32r16x1c"]),
        (torch.bfloat16, (16, 32, 16), 1, False, True, ["1 x plain 16b 16r16x1c", f"2 x {_TURNED}"]),
        (torch.float16, (16, 16, 16), 8, True, False, [f"1 x {_TURNED}", "1 x vnni 16b 16r16x1c"]),
        (torch.int8, (16, 32, 32), 2, False, False, ["1 x plain 8b 16r32x1c", "1 x vnni 8b 32r16x1c"]),
        (torch.int8, (32, 32, 32), 2, True, True, [f"2 x {_TURNED}", f"1 x {_TURNED}"]),
    ],
)
def test_ragged_matmul(reads_blocks, kind, dtype, block, warps, turn_a, turn_b, reads):
    m, n, k = 68, 76, 84

    def launch(spare):
        a, b = matrix(m, k, dtype, turn_a, spare), matrix(k, n, dtype, turn_b, spare)
        got, expected, kernel = multiply(a, b, block, kind, num_warps=warps)
        assert torch.equal(got, expected)
        return kernel

    launch(spare=2)
    kernel = launch(spare=0)
    assert reads_blocks(launch, [0, 2]) == [True, False]
    assert tiles(kernel) == reads
    assert_dpas(kernel)


def test_sums_in_half_precision(xe):
    a, b = matrix(16, 32, torch.float16), matrix(32, 32, torch.float16)
    got, expected, kernel = multiply(a, b, (16, 16, 16), "descriptor", torch.float16, num_warps=2)
    assert torch.equal(got, expected)
    assert_dpas(kernel)


@pytest.mark.parametrize(("dtype", "block"), [(torch.float32, (16, 16, 16)), (torch.float16, (4, 16, 16))])
def test_other_dots_read_blocks_but_multiply_without_dpas(xe, dtype, block):
    got, expected, kernel = multiply(matrix(20, 32, dtype), matrix(32, 32, dtype), block, "descriptor")
    assert torch.equal(got, expected)
    assert [path[0] for path in paths(kernel)] == ["guarded", "guarded"]
    assert "matrix_mad" not in kernel.asm["llir"]


@triton.jit
def attention(queries, keys, values, out, length):
    q = queries.load([0, 0])
    best, weight = tl.full((32,), -1e9, tl.float32), tl.zeros((32,), tl.float32)
    total = tl.zeros((32, 32), tl.float32)
    for start in tl.range(0, length, 16, num_stages=3):
        scores = tl.dot(q, keys.load([start, 0]).T) / 8
        new_best = tl.maximum(best, tl.max(scores, 1))
        p, scale = tl.exp(scores - new_best[:, None]), tl.exp(best - new_best)
        best, weight = new_best, weight * scale + tl.sum(p, 1)
        total = tl.dot(p.to(tl.float16), values.load([start, 0]), total * scale[:, None])
    store_block(out, total / weight[:, None])


def test_attention_keeps_one_product_in_registers_for_the_next(xe):
    q, k, v = (matrix(rows, 32, torch.float16) for rows in (32, 48, 49))
    out = torch.zeros(32, 32)
    blocks = [TensorDescriptor.from_tensor(x, [rows, 32]) for x, rows in ((q, 32), (k, 16), (v, 16))]
    kernel = attention[(1,)](*blocks, out, 48)
    expected = torch.softmax(q.float() @ k.float().T / 8, 1) @ v[:48].float()
    torch.testing.assert_close(out, expected, rtol=2e-3, atol=2e-3)
    assert_dpas(kernel)


@triton.jit
def in_place(x, w, steps):
    left = tl.make_tensor_descriptor(x, [8, 32], [32, 1], [8, 32])
    right = tl.make_tensor_descriptor(w, [32, 32], [32, 1], [32, 32])
    for _ in range(steps):
        left.store([0, 0], tl.dot(left.load([0, 0]), right.load([0, 0])).to(tl.float16))


@triton.jit(noinline=True)
def one_step_out_of_line(x, w):
    in_place(x, w, 1)


@triton.jit
def in_place_by_calls(x, w, steps):
    for _ in range(steps):
        one_step_out_of_line(x, w)


@pytest.mark.parametrize("kernel", [in_place, in_place_by_calls])
def test_a_block_may_be_updated_in_place(xe, kernel):
    """Both sub-groups read all of `x`, and each writes half of it."""
    x, w = matrix(8, 32, torch.float16), matrix(32, 32, torch.float16).div(4).round()
    expected = x.double() @ w.double() @ w.double()
    assert_dpas(kernel[(1,)](x, w, 2, num_warps=2))
    assert torch.equal(x.double(), expected)


@triton.jit
def dequantised(a, b, bias, out):
    weights = b.load([0, 0]).to(tl.float16) * 0.5
    store_block(out, tl.dot(a.load([0, 0]), weights) + tl.load(bias + tl.arange(0, 32))[None, :])


def test_an_operand_may_be_converted_on_its_way(xe):
    a, b, bias = matrix(16, 32, torch.float16), matrix(32, 64, torch.int8), torch.arange(32.0)
    out = torch.zeros(16, 32)
    blocks = TensorDescriptor.from_tensor(a, [16, 32]), TensorDescriptor.from_tensor(b, [32, 32])
    kernel = dequantised[(1,)](*blocks, bias, out)
    assert torch.equal(out, a.float() @ b[:, :32].float() / 2 + bias)
    assert tiles(kernel)[0] == "1 x vnni 8b 32r16x1c"
