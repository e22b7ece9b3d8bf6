"""The sanitiser and the report on kernels that use TLE, through the NVIDIA lowering."""

import linecache
import re

import pytest
import torch
import triton
import triton.language as tl

from tle_emulator import SanitizerError, emulate
from tle_emulator._session import Session
from tle_emulator._triton import driving

pytest.importorskip("tle_nvidia")
tle = pytest.importorskip("triton.experimental.tle.language")


@triton.jit(do_not_specialize=["step"])
def faulty_kernel(y, flag, step, FAULT: tl.constexpr):
    i = tl.arange(0, 128)
    keys = tle.gpu.alloc([128], tl.int32, init_value=i, sync="manual")
    spare = tle.gpu.alloc([128], tl.int32, init_value=i)
    if FAULT != "race":
        tl.debug_barrier()
    if FAULT == "race" or FAULT == "none":
        value = tl.load(tle.gpu.local_ptr(keys, (127 - i,)))
    elif FAULT == "into the next buffer":
        value = tl.load(tle.gpu.local_ptr(keys, (i + step,)))
    elif FAULT == "into the last buffer":
        value = tl.load(tle.gpu.local_ptr(spare, (i - step,)))
    elif FAULT == "far away":
        value = tl.load(tle.gpu.local_ptr(keys, (i + step * 123456789,)))
    elif FAULT == "global":
        value = tl.load(flag + i)
    elif FAULT == "uninitialised":
        empty = tle.gpu.alloc([128], tl.int32)
        tl.store(tle.gpu.local_ptr(empty), i, i != 77)
        value = empty.load()
    elif FAULT == "misaligned":
        address = tle.gpu.local_ptr(keys, (0,)).to(tl.int64) + 2
        value = tl.load(address.to(tl.pointer_type(tl.int32, 3))) + i
    elif FAULT == "divergent":
        value = i
        if tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, False, 1) < 64:
            tl.debug_barrier()  # for half the threads
    else:
        value = i
        while tl.load(tle.gpu.local_ptr(keys, (0,)), volatile=True) == 0:
            pass
    tl.store(y + i, value + spare.load())


def run_faulty(fault):
    y = torch.zeros(128, dtype=torch.int32)
    faulty_kernel[(1,)](y, torch.zeros(1, dtype=torch.int32), 1, fault)
    return y


@pytest.mark.parametrize(
    ("fault", "kind", "detail", "line"),
    [
        ("race", "shared-memory race", r"thread \d+ .*buffer 'keys'.*thread \d+ ", "keys, (127 - i,)"),
        (
            "into the next buffer",
            "access out of bounds",
            "thread 127 .*byte 512 of buffer 'keys'",
            "(i + step,)",
        ),
        (
            "into the last buffer",
            "access out of bounds",
            "thread 0 .*byte -4 of buffer 'spare'",
            "(i - step,)",
        ),
        ("far away", "access out of bounds", "thread 0 .*buffer 'keys'", "123456789"),
        ("global", "access out of bounds", "thread 1 .*byte 4 of tensor 'flag'", "flag + i"),
        (
            "uninitialised",
            "read of uninitialised shared memory",
            "thread 77 .*buffer 'empty'",
            "empty.load()",
        ),
        ("misaligned", "misaligned access", "thread 0 .*byte 2 of buffer 'keys'", "address.to("),
        ("divergent", "divergent barrier", "thread 0 .*thread 64 ", "for half the threads"),
        ("wait", "deadlock", "thread 0 ", "while tl.load("),
    ],
    ids=lambda value: value[:20],
)
def test_each_report_names_its_line_buffer_and_threads(fault, kind, detail, line):
    with emulate("nvidia"):
        with pytest.raises(SanitizerError) as caught:
            run_faulty(fault)
        assert run_faulty("none").tolist() == [127] * 128
    assert caught.value.kind == kind
    assert re.search(detail, str(caught.value)), caught.value
    assert f"at {__file__}:" in str(caught.value) and line in str(caught.value)


@triton.jit
def two_atomics_kernel(y, SECOND: tl.constexpr, SYNC: tl.constexpr):
    i = tl.arange(0, 128)
    cells = tle.gpu.alloc([128], tl.int32, init_value=0, sync=SYNC)
    tl.debug_barrier()
    tl.atomic_add(tle.gpu.local_ptr(cells, (127 - i,)), 5)
    if SECOND == "add":
        tl.atomic_add(tle.gpu.local_ptr(cells, (i // 2,)), 3)
    elif SECOND == "max":
        tl.atomic_max(tle.gpu.local_ptr(cells, (i // 2,)), 3)
    else:
        tl.store(y + i, tl.atomic_add(tle.gpu.local_ptr(cells, (i // 2,)), 3))


def only_the_first_barrier(ir):
    head, first, rest = re.split(r"(?m)(^.* call .*barrier.*\n)", ir, maxsplit=1)
    return head + first + re.sub(r"(?m)^.* call .*barrier.*\n", "", rest)


@pytest.mark.parametrize("second", ["add", "max", "used"])
def test_atomics_race_only_where_tle_promises_their_order(second):
    y = torch.zeros(128, dtype=torch.int32)
    with emulate("nvidia"):
        two_atomics_kernel[(1,)](y, second, "auto")
        two_atomics_kernel[(1,)](y, second, "manual")
    with driving(Session("nvidia", transform=only_the_first_barrier)):
        if second == "add":
            two_atomics_kernel[(1,)](y, second, "auto")
        else:
            with pytest.raises(
                SanitizerError, match=r"^shared-memory race: .*atomically.*'cells'.*atomically"
            ):
                two_atomics_kernel[(1,)](y, second, "auto")


@triton.jit
def column_kernel(y, PITCH: tl.constexpr):
    i = tl.arange(0, 32)
    tile = tle.gpu.alloc([32 * PITCH], tl.int32)
    tl.store(tle.gpu.local_ptr(tile, (i * PITCH,)), i)
    tl.store(y + i, tl.load(tle.gpu.local_ptr(tile, (0,))) + i)


@pytest.mark.parametrize(("pitch", "conflicts"), [(32, 31), (33, 0)])
def test_the_report_counts_conflicts_and_barriers_per_line(pitch, conflicts):
    with emulate("nvidia") as report:
        column_kernel[(3,)](torch.zeros(32, dtype=torch.int32), pitch, num_warps=1)
    store, load = report.lines
    assert "i * PITCH" in linecache.getline(store.file, store.line) and load.line == store.line + 1
    assert (store.shared_requests, store.bank_conflicts, store.barriers) == (3, 3 * conflicts, 0)
    assert (load.shared_requests, load.bank_conflicts, load.barriers) == (3, 0, 3)


def test_tle_ops():
    topk = pytest.importorskip("tle_ops").topk
    x = torch.randn(3, 3000, generator=torch.Generator().manual_seed(0))
    with emulate("nvidia") as report:
        values, indices = topk(x, 20)
    assert torch.equal(values, x.topk(20).values) and torch.equal(indices, x.topk(20).indices)
    assert report.lines
