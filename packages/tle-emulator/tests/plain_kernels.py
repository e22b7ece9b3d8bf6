"""Plain Triton kernels with their inputs and torch's answers.

A case takes a device and returns `(got, want)`. Inputs are drawn on the CPU from a fixed seed, so the
emulator and a real GPU see the same ones.
"""

import functools

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

CASES = {}


def case(*variants, tolerance=1e-5, only=("nvidia", "amd", "metax")):
    """Register a case once per variant, for the targets that start with one of `only`."""

    def register(function):
        for variant in variants or [None]:
            name = function.__name__ + (f"-{variant}".replace("torch.", "") if variant is not None else "")
            run = function if variant is None else functools.partial(function, variant=variant)
            CASES[name] = (run, tolerance, only)
        return function

    return register


def run_case(name, device):
    torch.manual_seed(0)
    got, want = CASES[name][0](device)
    return got.cpu(), want


def assert_close(got, want, tolerance):
    tolerance = tolerance if want.is_floating_point() else 0
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)


def draw(shape, dtype):
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(-100, 100, shape).to(dtype)


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n, other=1), i < n)


@case(torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int8, torch.int64)
def add(device, variant):
    x, y = draw((3008,), variant), draw((3008,), variant)
    out = torch.empty_like(x, device=device)
    add_kernel[(3,)](x.to(device), y.to(device), out, 3008, 1024)
    return out, x + y


@triton.jit
def softmax_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, other=-float("inf"))
    e = tl.exp(row - tl.max(row))
    tl.store(out + tl.program_id(0) * n + i, e / tl.sum(e), i < n)


@case(1, 16)
def softmax(device, variant):
    x = torch.randn(5, 781)
    out = torch.empty_like(x, device=device)
    softmax_kernel[(5,)](x.to(device), out, 781, 1024, num_warps=variant)
    return out, x.softmax(1)


@triton.jit
def layer_norm_kernel(x, out, n, BLOCK: tl.constexpr):
    x += tl.program_id(0) * n
    total = tl.zeros([BLOCK], tl.float32)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        v = tl.load(x + i, i < n, other=0).to(tl.float32)
        total += v
        squares += v * v
    mean = tl.sum(total) / n
    scale = tl.rsqrt(tl.sum(squares) / n - mean * mean + 1e-5)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(out + tl.program_id(0) * n + i, (tl.load(x + i, i < n) - mean) * scale, i < n)


@case(tolerance=2e-3)
def layer_norm(device):
    x = draw((4, 700), torch.float16)
    out = torch.empty_like(x, device=device)
    layer_norm_kernel[(4,)](x.to(device), out, 700, 256)
    return out, torch.nn.functional.layer_norm(x.float(), (700,)).half()


@triton.jit
def cumsum_kernel(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.cumsum(tl.load(x + i)))


@case(torch.int32, torch.int64, torch.float32, tolerance=1e-4)
def cumsum(device, variant):
    x = draw((3, 1024), variant)
    out = torch.empty_like(x, device=device)
    cumsum_kernel[(3,)](x.to(device), out, 1024)
    return out, x.cumsum(1).to(variant)


@triton.jit
def reduce_kernel(x, out, M: tl.constexpr, N: tl.constexpr):
    v = tl.load(x + tl.arange(0, M)[:, None] * N + tl.arange(0, N))
    tl.store(out + tl.arange(0, M), tl.argmax(v, 1))
    tl.store(out + M + tl.arange(0, N), tl.min(v, 0))
    tl.store(out + M + N, tl.sum(v))
    tl.store(out + M + N + 1, tl.max(v))


@case()
def reductions(device):
    x = draw((32, 64), torch.int32)
    out = torch.empty(98, dtype=torch.int32, device=device)
    reduce_kernel[(1,)](x.to(device), out, 32, 64)
    return out, torch.cat([x.argmax(1), x.amin(0), x.sum()[None], x.max()[None]]).int()


@triton.jit
def histogram_kernel(x, out, N: tl.constexpr, BINS: tl.constexpr):
    tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(x + tl.arange(0, N)), BINS))


@case()
def histogram(device):
    x = torch.randint(0, 64, (1024,), dtype=torch.int32)
    out = torch.empty(64, dtype=torch.int32, device=device)
    histogram_kernel[(1,)](x.to(device), out, 1024, 64)
    return out, x.bincount(minlength=64).int()


@triton.jit
def scatter_kernel(x, index, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    j, v = tl.load(index + i, i < n), tl.load(x + i, i < n)
    tl.atomic_add(out + j, v, i < n)
    tl.atomic_add(out + 32 + tl.arange(0, BLOCK), v, i < n, sem="relaxed")


@case(torch.int32, torch.int64, torch.float32, torch.float16, torch.bfloat16, torch.float64)
def atomic_add(device, variant):
    x, index = torch.randint(-3, 4, (1008,)).to(variant), torch.randint(0, 32, (1008,))
    out = torch.zeros(32 + 512, dtype=variant, device=device)
    scatter_kernel[(2,)](x.to(device), index.to(device), out, 1008, 512)
    folded = torch.nn.functional.pad(x, (0, 16)).view(2, 512).sum(0).to(variant)
    return out, torch.cat([torch.zeros(32, dtype=variant).index_add(0, index, x), folded])


@triton.jit
def atomic_kinds_kernel(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    v = tl.load(x + tl.program_id(0) * N + i)
    tl.atomic_max(out + i, v)
    tl.atomic_min(out + N + i, v)
    tl.atomic_or(out + 2 * N + i, v)
    tl.atomic_xor(out + 3 * N + i, v)
    tl.atomic_and(out + 4 * N + i, v)


@case()
def atomic_kinds(device):
    x = draw((2, 64), torch.int32)
    out = torch.full((5, 64), 5, dtype=torch.int32, device=device)
    atomic_kinds_kernel[(2,)](x.to(device), out, 64)
    a, b = x
    return out, torch.stack([x.amax(0).clamp(min=5), x.amin(0).clamp(max=5), a | b | 5, a ^ b ^ 5, a & b & 5])


@triton.jit
def lock_kernel(x, out, lock, N: tl.constexpr):
    i = tl.arange(0, N)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + i, tl.load(out + i, volatile=True) + tl.load(x + tl.program_id(0) * N + i))
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@case()
def lock(device):
    x = draw((6, 256), torch.int32)
    out, held = (torch.zeros(n, dtype=torch.int32, device=device) for n in (256, 1))
    lock_kernel[(6,)](x.to(device), out, held, 256)
    return out, x.sum(0).int()


@triton.jit
def look_back_kernel(x, out, totals, N: tl.constexpr):
    p = tl.program_id(0)
    v = tl.load(x + p * N + tl.arange(0, N))
    before = 0
    if p > 0:
        while before == 0:
            before = tl.atomic_add(totals + p - 1, 0, sem="acquire")
    tl.atomic_xchg(totals + p, before + tl.sum(v), sem="release")
    tl.store(out + p * N + tl.arange(0, N), before + tl.cumsum(v))


@case()
def look_back(device):
    x = torch.randint(1, 9, (5 * 256,), dtype=torch.int32)
    out, totals = (torch.zeros(n, dtype=torch.int32, device=device) for n in (5 * 256, 5))
    look_back_kernel[(5,)](x.to(device), out, totals, 256)
    return out, x.cumsum(0).int()


@triton.jit
def sort_kernel(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.sort(tl.load(x + tl.arange(0, N))))


@case(tolerance=0)
def sort(device):
    x = torch.randn(256)
    out = torch.empty_like(x, device=device)
    sort_kernel[(1,)](x.to(device), out, 256)
    return out, x.sort().values


@triton.jit
def gather_kernel(x, index, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.gather(tl.load(x + i), tl.load(index + i), 0))


@case()
def gather(device):
    x, index = draw((512,), torch.int16), torch.randint(0, 512, (512,))
    out = torch.empty_like(x, device=device)
    gather_kernel[(1,)](x.to(device), index.to(device), out, 512)
    return out, x[index]


@triton.jit
def transpose_kernel(x, out, M: tl.constexpr, N: tl.constexpr):
    i, j = tl.arange(0, M), tl.arange(0, N)
    tl.store(out + j[:, None] * M + i, tl.load(x + i[:, None] * N + j).T)


@case(torch.int8, torch.float16, torch.float32, tolerance=0)
def transpose(device, variant):
    x = draw((32, 64), variant)
    out = torch.empty(64, 32, dtype=variant, device=device)
    transpose_kernel[(1,)](x.to(device), out, 32, 64, num_warps=1 if variant == torch.float32 else 4)
    return out, x.T


@triton.jit
def matmul_kernel(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, MODE: tl.constexpr):
    i = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    j = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros([BM, BN], c.dtype.element_ty)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(a + i * K + k[None, :], (i < M) & (k[None, :] < K), other=0.0)
        y = tl.load(b + k[:, None] * N + j, (j < N) & (k[:, None] < K), other=0.0)
        total = tl.dot(x, y, total, input_precision=MODE, out_dtype=total.dtype)
    tl.store(c + i * N + j, total, (i < M) & (j < N))


def multiply(device, dtype, result=torch.float32, block=64, mode=None):
    a, b = draw((80, 112), dtype), draw((112, 96), dtype)
    c = torch.empty(80, 96, dtype=result, device=device)
    grid = (triton.cdiv(80, block), triton.cdiv(96, block))
    matmul_kernel[grid](a.to(device), b.to(device), c, 80, 96, 112, block, block, 32, mode)
    return c, (a.double() @ b.double()).to(result)


@case(torch.float16, torch.bfloat16, torch.int8, tolerance=1e-4)
def matmul(device, variant):
    return multiply(device, variant, torch.float32 if variant.is_floating_point else torch.int32)


@case(torch.float16, torch.bfloat16, torch.int8, torch.float32, tolerance=1e-4)
def matmul_small(device, variant):
    return multiply(device, variant, torch.float32 if variant.is_floating_point else torch.int32, 16, "ieee")


@case(tolerance=1e-4)
def matmul_fp32(device):
    return multiply(device, torch.float32, mode="ieee")


@case(tolerance=1e-10, only=("nvidia", "amd:gfx90a", "amd:gfx942"))
def matmul_fp64(device):
    return multiply(device, torch.float64, torch.float64, 32)


@case(16, 64, tolerance=5e-2, only=("nvidia", "amd:gfx942"))
def matmul_tf32(device, variant):
    return multiply(device, torch.float32, block=variant, mode="tf32")


@case(16, 64, tolerance=5e-2, only=("nvidia",))
def matmul_into_fp16(device, variant):
    return multiply(device, torch.float16, torch.float16, variant)


@case(torch.float8_e4m3fn, torch.float8_e5m2, tolerance=2e-2, only=("nvidia:sm_90", "nvidia:sm_100"))
def matmul_fp8(device, variant):
    return multiply(device, variant)


@case(torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, tolerance=1e-4, only=("amd:gfx942",))
def matmul_fnuz(device, variant):
    return multiply(device, variant)


@triton.jit
def attention_kernel(q, k, v, out, n, D: tl.constexpr, BLOCK: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * D + tl.arange(0, D)
    query = tl.load(q + tl.program_id(0) * BLOCK * D + tile)
    peak = tl.full([BLOCK], -float("inf"), tl.float32)
    weight = tl.zeros([BLOCK], tl.float32)
    total = tl.zeros([BLOCK, D], tl.float32)
    for start in range(0, n, BLOCK):
        scores = tl.dot(query, tl.load(k + start * D + tile).T) * D**-0.5
        higher = tl.maximum(peak, tl.max(scores, 1))
        p, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        weight = weight * decay + tl.sum(p, 1)
        total = tl.dot(p.to(tl.float16), tl.load(v + start * D + tile), total * decay[:, None])
        peak = higher
    tl.store(out + tl.program_id(0) * BLOCK * D + tile, total / weight[:, None])


@case(tolerance=2e-3)
def attention(device):
    q, k, v = draw((3, 192, 64), torch.float16)
    out = torch.empty_like(q, device=device)
    attention_kernel[(3,)](q.to(device), k.to(device), v.to(device), out, 192, 64, 64)
    return out, (((q.float() @ k.float().T) / 8).softmax(1) @ v.float()).half()


@triton.jit
def descriptor_matmul_kernel(a, b, c, K, BLOCK: tl.constexpr):
    i, j = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for k in range(0, K, BLOCK):
        total = tl.dot(a.load([i, k]), b.load([k, j]), total)
    c.store([i, j], total)


@case(tolerance=1e-4)
def host_descriptors(device):
    a, b = draw((80, 296), torch.float16), draw((296, 96), torch.float16)
    c = torch.empty(80, 96, device=device)
    descriptors = [TensorDescriptor.from_tensor(t.to(device), [64, 64]) for t in (a, b, c)]
    descriptor_matmul_kernel[(2, 2)](*descriptors, 296, 64)
    return c, a.float() @ b.float()


@triton.jit
def turned_bytes_kernel(a, b, c):
    c.store([0, 0], tl.dot(a.load([0, 0]).T, b.load([0, 0]), out_dtype=tl.int32).to(tl.int8).T)


@case(tolerance=0, only=("nvidia:sm_100",))
def turned_bytes(device):
    """Blackwell transposes them with `ldmatrix` and `stmatrix`."""
    a, b, c = draw((64, 16), torch.int8), draw((64, 32), torch.int8), torch.empty(32, 16, dtype=torch.int8)
    turned_bytes_kernel[(1,)](*(TensorDescriptor.from_tensor(t, list(t.shape)) for t in (a, b, c)))
    return c, (b.int().T @ a.int()).to(torch.int8)


@triton.jit
def device_descriptor_kernel(x, out, M, N, BM: tl.constexpr, BN: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [M, N], [N, 1], [BM, BN])
    target = tl.make_tensor_descriptor(out, [M, N], [N, 1], [BM, BN])
    at = [tl.program_id(0) * BM, tl.program_id(1) * BN]
    target.store(at, source.load(at) + tl.arange(0, BN))
    tl.debug_barrier()
    tl.make_tensor_descriptor(out + M * N, [BM, N], [N, 1], [BM, BN]).atomic_add([0, at[1]], source.load(at))


@case(4, 8, 16, 64)
def device_descriptors(device, variant):
    triton.set_allocator(lambda size, align, stream: torch.empty(size, dtype=torch.int8, device=device))
    x = draw((20, 72), torch.int32)
    out = torch.zeros(28, 72, dtype=torch.int32, device=device)
    device_descriptor_kernel[(3, triton.cdiv(72, variant))](x.to(device), out, 20, 72, 8, variant)
    folded = torch.nn.functional.pad(x, (0, 0, 0, 4)).view(3, 8, 72).sum(0)
    return out, torch.cat([x + torch.arange(72) % variant, folded]).int()


@triton.jit
def math_kernel(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    v = tl.load(x + i)
    p = tl.abs(v) + 0.5
    values = (
        tl.sin(v), tl.cos(v), tl.exp(v), tl.exp2(v), tl.log(p), tl.log2(p), tl.sqrt(p), tl.rsqrt(p),
        tl.erf(v), tl.floor(v), tl.ceil(v), tl.sigmoid(v), tl.clamp(v, -1.0, 2.0), v % p,
        libdevice.tanh(v), libdevice.pow(p, v), libdevice.atan2(v, p), libdevice.log1p(p),
        libdevice.expm1(v), libdevice.asinh(v), libdevice.tan(p / 8), libdevice.lgamma(p),
        tl.sin(v * 1048576.0),
    )  # fmt: skip
    for k in tl.static_range(len(values)):
        tl.store(out + k * N + i, values[k])


@case(torch.float32, torch.float64)
def math(device, variant):
    v = draw((128,), variant)
    p = v.abs() + 0.5
    want = torch.stack([
        v.sin(), v.cos(), v.exp(), v.exp2(), p.log(), p.log2(), p.sqrt(), p.rsqrt(),
        v.erf(), v.floor(), v.ceil(), v.sigmoid(), v.clamp(-1, 2), v.fmod(p),
        v.tanh(), p.pow(v), v.atan2(p), p.log1p(),
        v.expm1(), v.asinh(), (p / 8).tan(), p.lgamma(),
        (v * 1048576).sin(),
    ])  # fmt: skip
    out = torch.empty_like(want, device=device)
    math_kernel[(1,)](v.to(device), out, 128)
    return out, want


@triton.jit
def convert_kernel(x, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(x + i).to(out.dtype.element_ty))


def round_trips(device, dtype):
    """Narrow to `dtype` and widen again, from each of the wider float types."""
    x = torch.randn(512) * 2.0 ** torch.randint(-11, 6, (512,))
    got, want = [], []
    for wide in (torch.float32, torch.float16, torch.bfloat16):
        narrow, back = (torch.empty(512, dtype=t, device=device) for t in (dtype, wide))
        convert_kernel[(1,)](x.to(wide).to(device), narrow, 512)
        convert_kernel[(1,)](narrow, back, 512)
        got.append(back.float())
        want.append(x.to(wide).to(dtype).to(wide).float())
    return torch.stack(got), torch.stack(want)


@case(torch.bfloat16, torch.int16, tolerance=0)
def convert(device, variant):
    return round_trips(device, variant)


@case(torch.float8_e4m3fn, torch.float8_e5m2, tolerance=0, only=("nvidia:sm_90", "nvidia:sm_100"))
def convert_fp8(device, variant):
    return round_trips(device, variant)


@case(torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, tolerance=0, only=("amd:gfx942",))
def convert_fnuz(device, variant):
    return round_trips(device, variant)


@triton.jit
def constants_kernel(x, out):
    i = tl.arange(0, 32)
    values: tl.constexpr = (0.1, -3.0e-6, 65504.0, float("inf"), -float("inf"), float("nan"), -0.0)
    for k in tl.static_range(len(values)):
        tl.store(out + k * 32 + i, tl.load(x + i) * tl.full([32], values[k], out.dtype.element_ty))


@case(torch.float16, torch.bfloat16, torch.float32, torch.float64, tolerance=0)
def constants(device, variant):
    values = [0.1, -3.0e-6, 65504.0, float("inf"), -float("inf"), float("nan"), -0.0]
    out = torch.empty(7, 32, dtype=variant, device=device)
    constants_kernel[(1,)](torch.ones(32, dtype=variant, device=device), out)
    return out, torch.tensor(values, dtype=variant)[:, None].expand(7, 32)


@triton.jit
def integer_kernel(x, y, out, N: tl.constexpr):
    i = tl.arange(0, N)
    a, b = tl.load(x + i, i < N - 3, other=0), tl.load(y + i, i < N - 3, other=0)
    tl.store(out + i, a // b, i < N - 3)
    tl.store(out + N + i, a % b, i < N - 3)
    tl.store(out + 2 * N + i, tl.umulhi(a.to(tl.uint32) << 20, b.to(tl.uint32) << 20), i < N - 3)


@case()
def integer_division(device):
    x, y = torch.randint(0, 2000, (125,), dtype=torch.int32), torch.randint(1, 99, (125,), dtype=torch.int32)
    out = torch.zeros(3, 128, dtype=torch.int32, device=device)
    integer_kernel[(1,)](x.to(device), y.to(device), out, 128)
    return out[:, :125], torch.stack([x // y, x % y, x * y << 8])


@triton.jit(noinline=True)
def row_total(x, N: tl.constexpr):
    return tl.sum(tl.load(x + tl.arange(0, N)))


@triton.jit
def call_kernel(x, out, rows, N: tl.constexpr):
    p = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    total = tl.num_programs(2)
    for row in range(rows):
        total += row_total(x + (p * rows + row) * N, N)
        tl.debug_barrier()
    tl.store(out + p, total)


@case()
def noinline_call(device):
    x = draw((12, 3 * 512), torch.int32)
    out = torch.empty(12, dtype=torch.int32, device=device)
    call_kernel[(2, 3, 2)](x.to(device), out, 3, 512)
    return out, x.sum(1).int() + 2


def signed(value):
    return (value + 2**31) % 2**32 - 2**31


def in_warp(x, function):
    return torch.cat([function(warp) for warp in x.view(-1, 32)])


def as_unsigned(x):
    return x % 2**32


# Each takes two integers. The scope and the predicate `p` are added around it.
PTX = {
    "shfl.sync.up.b32 $0|p, $1, 3, 0, -1; @p add.s32 $0, $0, $1;": lambda x, y: in_warp(
        x, lambda w: torch.cat([w[:3], w[3:] + w[:-3]])
    ),
    "shfl.sync.down.b32 $0|p, $1, 2, 0x181f, -1; @!p mov.b32 $0, 7;": lambda x, y: torch.where(
        torch.arange(len(x)) % 8 < 6, x.roll(-2), 7
    ),
    "shfl.sync.idx.b32 $0, $1, $2, 31, -1;": lambda x, y: (
        x.view(-1, 32).gather(1, y.view(-1, 32) % 32).flatten()
    ),
    "setp.lt.s32 p, $1, $2; vote.sync.ballot.b32 $0, p, -1;": lambda x, y: in_warp(
        (x < y).long(), lambda w: (w << torch.arange(32)).sum().expand(32)
    ),
    "redux.sync.min.u32 $0, $1, -1;": lambda x, y: in_warp(as_unsigned(x), lambda w: w.min().expand(32)),
    ".reg .b32 t; and.b32 t, $1, 3; match.any.sync.b32 t, t, -1; popc.b32 $0, t;": lambda x, y: in_warp(
        x % 4, lambda w: (w == w[:, None]).sum(1)
    ),
    ".reg .pred q; setp.lo.u32 p|q, $1, $2; not.pred q, q; and.pred p, p, q; selp.b32 $0, $1, $2, p;": (
        lambda x, y: torch.minimum(as_unsigned(x), as_unsigned(y))
    ),
    "mul.hi.s32 $0, $1, $2;": lambda x, y: x * y >> 32,
    ".reg .b32 t; add.cc.u32 t, $1, $2; addc.u32 $0, 0, 0;": lambda x, y: (
        as_unsigned(x) + as_unsigned(y) >> 32
    ),
    ".reg .b32 t; and.b32 t, $2, 63; shr.s32 $0, $1, t;": lambda x, y: x >> y % 64,
    "shf.l.wrap.b32 $0, $1, $2, 5;": lambda x, y: y << 5 | as_unsigned(x) >> 27,
    "bfe.s32 $0, $1, 4, 8;": lambda x, y: ((x >> 4) + 128) % 256 - 128,
    "lop3.b32 $0, $1, $2, 0xff00, 0xea;": lambda x, y: x & y | 0xFF00,
    "prmt.b32 $0, $1, $2, 0x7610;": lambda x, y: x & 0xFFFF | y & ~0xFFFF,
    ".reg .f32 f; cvt.rz.f32.s32 f, $1; cvt.rni.s32.f32 $0, f;": lambda x, y: torch.tensor(
        [v // abs(v) * (abs(v) >> (drop := max(v.bit_length() - 24, 0)) << drop) for v in x.tolist()]
    ),
    ".reg .b32 n; and.b32 n, $1, 7; mov.b32 $0, 0; again: add.s32 $0, $0, 3; sub.s32 n, n, 1; "
    "setp.ge.s32 p, n, 0; @p bra again;": lambda x, y: 3 * (x % 8 + 1),
}


@triton.jit
def ptx_kernel(x, y, out, PTX: tl.constexpr):
    i = tl.arange(0, 128)
    operands = [tl.load(x + i), tl.load(y + i)]
    tl.store(out + i, tl.inline_asm_elementwise(PTX, "=r,r,r", operands, tl.int32, False, 1))


@case(only=("nvidia",))
def inline_ptx(device):
    x, y = torch.randint(-(2**31), 2**31, (2, 128))
    out = torch.empty(len(PTX), 128, dtype=torch.int32, device=device)
    for text, row in zip(PTX, out, strict=True):
        ptx_kernel[(1,)](x.int().to(device), y.int().to(device), row, f"{{ .reg .pred p; {text} }}")
    return out, torch.stack([signed(function(x, y)) for function in PTX.values()]).int()


@triton.jit
def rounding_kernel(x, y, out):
    i = tl.arange(0, 128)
    a, b = tl.load(x + i), tl.load(y + i)
    tl.store(out + i, libdevice.add_rd(a, b))
    tl.store(out + 128 + i, libdevice.mul_ru(a, b))
    tl.store(out + 256 + i, libdevice.rint(a * 4))
    tl.store(out + 384 + i, libdevice.round(tl.floor(a * 8) / 2))


@case(tolerance=0, only=("nvidia",))
def rounding_modes(device):
    def directed(exact, sign):
        nearest = exact.float()
        return torch.where(
            sign * (exact - nearest) > 0, nearest.nextafter(torch.tensor(sign * torch.inf)), nearest
        )

    x, y = torch.randn(2, 128)
    out = torch.empty(4, 128, device=device)
    rounding_kernel[(1,)](x.to(device), y.to(device), out)
    halves = (x * 8).floor() / 2
    away = halves.sign() * (halves.abs() + 0.5).floor()
    return out, torch.stack(
        [directed(x.double() + y, -1), directed(x.double() * y, 1), (x * 4).round(), away]
    )


@triton.jit
def pointer_table_kernel(table, out, N: tl.constexpr):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.int32))
    tl.store(out + tl.program_id(0), tl.sum(tl.load(row + tl.arange(0, N))))


@case()
def pointer_table(device):
    rows = [draw((64,), torch.int32).to(device) for _ in range(2)]
    out = torch.empty(2, dtype=torch.int32, device=device)
    pointer_table_kernel[(2,)](torch.tensor([row.data_ptr() for row in rows], device=device), out, 64)
    return out, torch.stack(rows).sum(1).int().cpu()


@triton.jit
def through_fp8_kernel(x, out):
    i = tl.arange(0, 256)
    tl.store(
        out + i,
        tl.load(x + i).to(tl.float8e5).to(tl.bfloat16) + tl.load(x + i).to(tl.float8e4nv).to(tl.bfloat16),
    )


@case(tolerance=0, only=("amd:gfx90a",))
def bfloat16_through_software_fp8(device):
    x = torch.randn(256).bfloat16()
    out = torch.empty_like(x, device=device)
    through_fp8_kernel[(1,)](x.to(device), out, num_warps=1)
    return out, x.to(torch.float8_e5m2).bfloat16() + x.to(torch.float8_e4m3fn).bfloat16()
