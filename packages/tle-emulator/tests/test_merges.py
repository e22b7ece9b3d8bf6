"""Accesses that the compiler merges across the arms of a branch keep one arm's source position."""

import pytest
import torch
import triton
import triton.language as tl
from written_ir import BARRIER, run

from tle_emulator import SanitizerError, emulate
from tle_emulator._source import Buffer

tle = pytest.importorskip("triton_tle.language")


@pytest.fixture(params=["nvidia", "hcu", "metax", "intel"])
def vendor(request):
    pytest.importorskip(f"tle_{request.param}")
    with emulate(request.param):
        yield


@triton.jit(do_not_specialize=["arm", "shift"])
def either_kernel(out, arm, shift):
    i = tl.arange(0, 256)
    a, b = tle.gpu.alloc([256], tl.int32, init_value=0), tle.gpu.alloc([256], tl.int32, init_value=0)
    for step in range(arm, arm + 2):
        if step % 2 == 0:
            tl.store(tle.gpu.local_ptr(a, (255 - i + shift,)), i + step, mask=i % 8 != 7)
        else:
            tl.store(tle.gpu.local_ptr(b, (255 - i + shift,)), i + step, mask=i % 8 != 7)
    tl.store(out + i, a.load() - b.load())


@pytest.mark.usefixtures("vendor")
def test_a_merged_store_may_touch_either_buffer_but_not_both():
    out = torch.zeros(256, dtype=torch.int32)
    for arm in 0, 1:
        either_kernel[(1,)](out, arm, 0)
        assert out.tolist() == [0, *[2 * arm - 1] * 7] * 32
    with pytest.raises(SanitizerError, match=r"(?s)^access out of bounds.*local_ptr\(a, "):
        either_kernel[(1,)](out, 0, 1)


@triton.jit
def count_up(buffer, i):
    return tl.atomic_add(tle.gpu.local_ptr(buffer, (i // 2,)), 1)


@triton.jit
def count_again(buffer, i):
    return tl.atomic_add(tle.gpu.local_ptr(buffer, (i // 2,)), 1)


@triton.jit(do_not_specialize=["arm"])
def counting_kernel(out, arm):
    i = tl.arange(0, 512)
    a, b = tle.gpu.alloc([256], tl.int32, init_value=10), tle.gpu.alloc([256], tl.int32, init_value=20)
    count_again(b, 511 - i)
    tl.debug_barrier()
    if arm == 0:
        old = count_up(a, i)
    else:
        old = count_again(b, i)
    tl.store(out + i, old)


@pytest.mark.usefixtures("vendor")
@pytest.mark.parametrize(("arm", "olds"), [(0, [10, 11]), (1, [22, 23])])
def test_a_merged_atomic_whose_helper_is_also_called_elsewhere(arm, olds):
    out = torch.zeros(512, dtype=torch.int32)
    counting_kernel[(1,)](out, arm)
    assert out.view(-1, 2).sort().values.tolist() == [olds] * 256


@triton.jit(do_not_specialize=["arm"])
def returning_kernel(out, arm):
    i = tl.arange(0, 256)
    a, b = tle.gpu.alloc([256], tl.int32, init_value=10), tle.gpu.alloc([256], tl.int32, init_value=20)
    if arm == 0:
        tl.store(out + i, tl.load(tle.gpu.local_ptr(a, (255 - i,))))
        return
    tl.store(out, 0)  # A masked store starts a new block, which then matches the other arm's.
    tl.store(out + i, tl.load(tle.gpu.local_ptr(b, (255 - i,))))


@pytest.mark.usefixtures("vendor")
def test_loads_merged_across_an_early_return():
    out = torch.zeros(2, 256, dtype=torch.int32)
    for arm in 0, 1:
        returning_kernel[(1,)](out[arm], arm)
    assert out.tolist() == [[10] * 256, [20] * 256]


@triton.jit(do_not_specialize=["arm", "at"])
def apart_kernel(out, arm, at):
    i = tl.arange(0, 64)
    a, b = tle.gpu.alloc([64], tl.int32, init_value=0), tle.gpu.alloc([64], tl.int32, init_value=0)
    if arm == 0:
        tl.store(tle.gpu.local_ptr(a, (at,)), 1)
    else:
        tl.store(tle.gpu.local_ptr(b, (at,)), 1)
        tl.store(out + 64, 1)
    tl.store(out + i, a.load() + b.load())


@pytest.mark.usefixtures("vendor")
def test_arms_that_stay_apart_are_held_to_their_own_buffers():
    with pytest.raises(SanitizerError, match="byte 256 of buffer"):
        apart_kernel[(1,)](torch.zeros(65, dtype=torch.int32), 0, 64)


def test_the_parts_of_one_atomic_do_not_race_when_llvm_has_merged_one():
    """The second part keeps its line in a helper, but LLVM has merged the lines that call the helper."""
    body = f"""
        call i32 @llvm.annotation.i32.p0(i32 ptrtoint (ptr addrspace(3) @global_smem to i32), ptr null)
        store i32 0, ptr addrspace(3) %mine, align 4
        {BARRIER}
        call void @exchange(i32 %tid)
    """
    functions = """
        define void @exchange(i32 %new) {
          %a = atomicrmw xchg ptr addrspace(3) @global_smem, i32 %new monotonic, align 4, !dbg !90
          %b = atomicrmw xchg ptr addrspace(3) @global_smem, i32 %a monotonic, align 4, !dbg !91
          ret void
        }
!90 = !DILocation(line: 50, column: 1, scope: !1, inlinedAt: !2)
!91 = !DILocation(line: 50, column: 1, scope: !1, inlinedAt: !92)
!92 = !DILocation(line: LINE, column: 1, scope: !1)"""
    memory = {"buffers": [Buffer("cells", 0, 256, "k.py:1:1", "auto")], "accesses": {"k.py:50:1": [0]}}
    assert run(body, functions=functions.replace("LINE", "0"), **memory)[1].lines
    with pytest.raises(SanitizerError, match="race"):
        run(body, functions=functions.replace("LINE", "9"), **memory)
