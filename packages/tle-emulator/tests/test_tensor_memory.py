"""Blackwell's tensor memory: the rules that the sanitiser enforces, and the shapes that Gluon emits."""

import pytest
import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from written_ir import BARRIER, ptx, run

from tle_emulator import SanitizerError, emulate

SMEM = "ptr addrspace(3) @global_smem"
SYNC = "cta_group::1.sync.aligned"
later_gluon = pytest.mark.skipif(triton.__version__.startswith("3.5"), reason="Gluon's layouts differ there")


def by_first_warp(text, *operands):
    return ptx(f"{{ .reg .pred p; setp.lt.u32 p, %tid.x, 32; @p {text}; }}", *operands)


def alloc(columns):
    return by_first_warp(f"tcgen05.alloc.{SYNC}.shared::cta.b32 [$0], {columns}", SMEM)


def free(columns):
    return by_first_warp(f"tcgen05.dealloc.{SYNC}.b32 $0, {columns}", "i32 %start")


def store(address="%own"):
    return ptx("tcgen05.st.sync.aligned.32x32b.x1.b32 [$0], {$1};", f"i32 {address}", "i32 %tid")


def load(address="%own"):
    return ptx("tcgen05.ld.sync.aligned.32x32b.x1.b32 {$0}, [$1];", f"i32 {address}", result="i32")


RELINQUISH = by_first_warp(f"tcgen05.relinquish_alloc_permit.{SYNC}")
WAIT_LD, WAIT_ST = (f"call void @llvm.nvvm.tcgen05.wait.{name}()" for name in ("ld", "st"))
# Warps 0 to 3 and 4 to 7 share the lanes. `%own` is a column for each four, and `%other` that of the others.
START = [
    alloc(64),
    BARRIER,
    f"%start = load i32, {SMEM}, align 4",
    BARRIER,
    "%lane = and i32 %tid, 96",
    "%row = shl i32 %lane, 16",
    "%first = add i32 %start, %row",
    "%half = lshr i32 %tid, 7",
    "%own = add i32 %first, %half",
    "%other = xor i32 %own, 1",
    "%beyond = add i32 %own, 64",
    "%uneven = add i32 %first, %tid",
]
END = [BARRIER, free(64)]


def launch(lines, **settings):
    return run("\n".join([*START, *lines]), "nvidia:sm_100", warps=8, **settings)[0]


def test_warps_with_the_same_lanes_exchange_values():
    keep = "store i32 %got, ptr addrspace(1) %out, align 4"
    lines = [RELINQUISH, store(), WAIT_ST, BARRIER, f"%got = {load('%other')}", WAIT_LD, keep, *END]
    assert launch(lines) == [thread ^ 128 for thread in range(256)]


FAULTS = {
    "leak": ([], "tensor-memory leak", "without freeing an allocation of 64 columns"),
    "late allocation": ([RELINQUISH, alloc(32)], "tensor-memory misordering", "permit was given up"),
    "growing allocation": ([alloc(128)], "tensor-memory misordering", "sizes must not grow"),
    "odd allocation": ([alloc(48)], "tensor-memory misuse", "not a power of two"),
    "small allocation": ([alloc(16)], "tensor-memory misuse", "from 32 to 512"),
    "too many columns": ([alloc(64)] * 8, "deadlock", "holds too many"),
    "double free": ([free(64), free(64)], "tensor-memory misuse", "no live allocation"),
    "partial free": ([free(32)], "tensor-memory misuse", "no live allocation"),
    "use after free": ([*END, BARRIER, store()], "access out of bounds", "not allocated"),
    "beyond the columns": ([store("%beyond")], "access out of bounds", "not allocated"),
    "another warp's lanes": ([store("%start")], "access out of bounds", "only the 32 lanes from"),
    "lanes that disagree": ([store("%uneven")], "tensor-memory misuse", "disagree"),
    "unwritten": ([load()], "read of uninitialised tensor memory", "nothing has written"),
    "no wait for a store": ([store(), load()], "tensor-memory misordering", "no tcgen05.wait::st"),
    "no wait for a load": (
        [store(), WAIT_ST, load(), store()],
        "tensor-memory misordering",
        "no tcgen05.wait::ld",
    ),
    "a wait after the barrier": (
        [store(), BARRIER, WAIT_ST, load("%other")],
        "tensor-memory misordering",
        "wrote, with no",
    ),
    "free while in use": (
        [store(), BARRIER, WAIT_ST, free(64)],
        "tensor-memory misordering",
        "frees lane",
    ),
    "part of a warp": (
        [by_first_warp(f"tcgen05.relinquish_alloc_permit.{SYNC}").replace("32;", "16;")],
        "divergent barrier",
        "thread 16",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_at_its_line(name):
    lines, kind, message = FAULTS[name]
    with pytest.raises(SanitizerError, match=message) as caught:
        launch(lines)
    assert caught.value.kind == kind
    assert f"\n  at k.py:{len(START) + len(lines) if lines else 1}" in str(caught.value)


def test_warps_with_the_same_lanes_need_a_barrier():
    with pytest.raises(SanitizerError, match=r"warp 4 writes .* warp 0 wrote, with no barrier"):
        launch([store("%first"), WAIT_ST, *END])


def test_a_leak_is_reported_without_the_sanitiser():
    with pytest.raises(SanitizerError, match="leak"):
        launch([store()], sanitize=False)


def layout(registers, lanes):
    return gl.DistributedLinearLayout(registers, lanes, [[32, 0], [64, 0]], [], [128, 16])


BY_ROWS = layout([[0, 1], [0, 2], [0, 4], [0, 8]], [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]])
SHAPES = {
    "16x64b": layout([[0, 2], [0, 4], [0, 8], [16, 0]], [[8, 0], [0, 1], [1, 0], [2, 0], [4, 0]]),
    "16x128b": layout([[8, 0], [0, 4], [0, 8], [16, 0]], [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]]),
    "16x256b": layout([[0, 1], [8, 0], [0, 8], [16, 0]], [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]]),
    "16x32bx2": layout([[0, 1], [0, 2], [0, 4], [16, 0]], [[1, 0], [2, 0], [4, 0], [8, 0], [0, 8]]),
}


@gluon.jit
def places(LAYOUT: gl.constexpr):
    rows, columns = gl.arange(0, 128, gl.SliceLayout(1, LAYOUT)), gl.arange(0, 16, gl.SliceLayout(0, LAYOUT))
    return rows[:, None] * 16 + columns[None, :]


@gluon.jit
def reread(x, y, WRITE: gl.constexpr, READ: gl.constexpr):
    memory = blackwell.allocate_tensor_memory(
        gl.float32, [128, 16], blackwell.TensorMemoryLayout([128, 16], col_stride=1)
    )
    memory.store(gl.load(x + places(WRITE)))
    gl.store(y + places(READ), memory.load(READ))


@later_gluon
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_finds_the_cells_that_triton_expects(shape):
    x, y = torch.randn(128, 16), torch.zeros(128, 16)
    with emulate("nvidia:sm_100"):
        kernel = reread[(1,)](x, y, BY_ROWS, SHAPES[shape])
    assert f"tcgen05.ld.sync.aligned.{shape}" in kernel.asm["ptx"]
    assert torch.equal(y, x)


@gluon.jit
def square(x, y, LAYOUT: gl.constexpr, WAIT: gl.constexpr):
    tile = gl.load(x + places(LAYOUT))
    shared: gl.constexpr = gl.NVMMASharedLayout(32, 16)
    a = gl.allocate_shared_memory(gl.float16, [128, 16], shared, tile)
    barrier = gl.allocate_shared_memory(gl.int64, [1], blackwell.mbarrier.MBarrierLayout())
    product = blackwell.allocate_tensor_memory(
        gl.float32, [128, 16], blackwell.TensorMemoryLayout([128, 16], col_stride=1)
    )
    blackwell.mbarrier.init(barrier, 1)
    blackwell.fence_async_shared()
    blackwell.tcgen05_mma(a, a.slice(0, 16), product, use_acc=False, mbarriers=[barrier])
    if WAIT:
        blackwell.mbarrier.wait(barrier, 0, deps=[a])
    gl.store(y + places(LAYOUT), product.load(LAYOUT))


@later_gluon
def test_a_product_must_be_waited_for():
    x, y = torch.randint(-4, 4, (128, 16)).half(), torch.zeros(128, 16)
    with emulate("nvidia:sm_100"):
        square[(1,)](x, y, BY_ROWS, True)
        assert torch.equal(y, x.float() @ x[:16].float())
        with pytest.raises(SanitizerError, match="a tensor core may still be using"):
            square[(1,)](x, y, BY_ROWS, False)
