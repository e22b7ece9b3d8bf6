import re

import pytest
import torch
import triton
import triton.language as tl
from plain_kernels import run_case
from written_ir import BARRIER, ptx, run

from tle_emulator import SanitizerError, emulate
from tle_emulator._session import Session
from tle_emulator._source import Buffer
from tle_emulator._triton import driving

VENDORS = pytest.mark.parametrize("gpu", ["nvidia", "amd"])
RACE, BOUNDS, UNINITIALISED = (
    "shared-memory race",
    "access out of bounds",
    "read of uninitialised shared memory",
)
STORE = "store i32 %tid, ptr addrspace(3) %mine, align 4"
WARP_BARRIER = "call void @llvm.nvvm.bar.warp.sync(i32 -1)"


def raises(kind, detail=""):
    return pytest.raises(SanitizerError, match=f"(?s)^{kind}: .*{detail}")


def load(distance):
    """Three lines, which read the word of the thread whose number differs by `distance`."""
    return f"""%other = xor i32 %tid, {distance}
        %theirs = getelementptr i32, ptr addrspace(3) @global_smem, i32 %other
        %seen = load i32, ptr addrspace(3) %theirs, align 4"""


def test_a_race_names_both_threads_and_lines():
    with raises(RACE, r"thread 1 \(warp 0\) reads.*thread 0 \(warp 0\) wrote.*k.py:5.*k.py:6") as error:
        run(f"{STORE}\n{BARRIER}\n{load(1)}\n{STORE}")
    assert error.value.kind == RACE


def test_a_read_that_runs_before_its_write_is_a_race_unless_a_barrier_divides_them():
    with raises(RACE, "writes.*which thread .* read"):
        run(f"{STORE}\n{load(32)}")
    with raises(UNINITIALISED):
        run(f"{load(32)}\n{BARRIER}\n{STORE}")


def test_what_junk_leads_to_is_not_blamed():
    with raises(UNINITIALISED, "k.py:3"):
        run(f"{load(0)}\n{ptx('st.shared.b32 [$0], 0;', 'i32 %seen')}")


def test_a_barrier_orders_accesses():
    out, _ = run(f"{STORE}\n{BARRIER}\n{load(33)}\nstore i32 %seen, ptr addrspace(1) %out, align 4")
    assert out == [i ^ 33 for i in range(64)]


def test_a_warp_barrier_orders_its_own_warp_only():
    run(f"{STORE}\n{BARRIER}\n{STORE}\n{WARP_BARRIER}\n{load(1)}")
    with raises(RACE):
        run(f"{STORE}\n{BARRIER}\n{STORE}\n{WARP_BARRIER}\n{load(32)}")


def test_only_equal_values_may_be_written_at_once():
    run("store i32 5, ptr addrspace(3) @global_smem, align 4")
    with raises(RACE):
        run("store i32 %tid, ptr addrspace(3) @global_smem, align 4")


def test_neighbouring_bytes_do_not_race():
    out, _ = run(f"""%p = getelementptr i8, ptr addrspace(3) @global_smem, i32 %tid
        %byte = trunc i32 %tid to i8
        store i8 %byte, ptr addrspace(3) %p, align 1
        {BARRIER}
        %word = load i32, ptr addrspace(3) @global_smem, align 4
        store i32 %word, ptr addrspace(1) %out, align 4""")
    assert set(out) == {0x03020100}


def test_a_writer_that_also_read_last_does_not_hide_other_readers():
    with raises(RACE, "thread 63 .*writes"):
        run(f"""{STORE}
            {BARRIER}
            %v = load i32, ptr addrspace(3) @global_smem, align 4
            %last = icmp eq i32 %tid, 63
            {ptx("@$0 st.shared.b32 [$1], 9;", "i1 %last", "ptr addrspace(3) @global_smem")}""")


def test_atomics_race_with_plain_accesses_but_not_with_each_other():
    add = "%old = atomicrmw add ptr addrspace(3) @global_smem, i32 1 monotonic, align 4"
    read = (
        "%v = load i32, ptr addrspace(3) @global_smem, align 4\nstore i32 %v, ptr addrspace(1) %out, align 4"
    )
    assert set(run(f"{STORE}\n{BARRIER}\n{add}\n{BARRIER}\n{read}")[0]) == {64}
    for body in (f"{STORE}\n{add}", f"{STORE}\n{BARRIER}\n{add}\n{read}"):
        with raises(RACE):
            run(body)


@VENDORS
def test_an_atomic_that_is_masked_off_reads_nothing_uninitialised(gpu):
    @triton.jit
    def kernel(y):
        wanted = tl.program_id(0) == 1
        tl.store(y + 1 + tl.arange(0, 128), tl.where(wanted, tl.atomic_add(y, 1, wanted), 7))

    y = torch.zeros(129, dtype=torch.int32)
    with emulate(gpu):
        kernel[(1,)](y)
    assert y.tolist() == [0] + [7] * 128
    with raises(UNINITIALISED):
        run(f"%old = atomicrmw add ptr addrspace(1) %out, i32 1 monotonic, align 4\n{load(0)}", gpu)


def test_a_partly_written_word_is_uninitialised():
    with raises(UNINITIALISED, "byte 2 of shared memory"):
        run(f"store i16 1, ptr addrspace(3) %mine, align 2\n{load(0)}")


def test_shared_bounds_and_alignment():
    with raises(BOUNDS, r"thread 32 .*byte 128 of shared memory \(128 bytes\)"):
        run(STORE, shared=128)
    with raises(BOUNDS, "byte -4 "):
        run(ptx("st.shared.b32 [$0 + -4], 0;", "ptr addrspace(3) %mine"))
    with raises("misaligned access", "thread 1 .*aligned to 8 bytes"):
        run(ptx("st.shared.v2.b32 [$0], {0, 0};", "ptr addrspace(3) %mine"))


def in_arena(*lines, accesses):
    """Two buffers of 256 bytes, from byte 512 of shared memory; `%at` is the thread's word of the first."""
    head = [
        "%start = add i32 ptrtoint (ptr addrspace(3) @global_smem to i32), 512",
        ptx("// tle.arena $0", "i32 %start"),
        "%bytes = shl i32 %tid, 2",
        "%at = add i32 %start, %bytes",
    ]
    buffers = [Buffer("keys", 0, 256, "k.py:90:4"), Buffer("values", 256, 256, "k.py:91:4")]
    positions = {f"k.py:{len(head) + 1 + i}:1": indices for i, indices in enumerate(accesses)}
    return run("\n".join([*head, *lines]), buffers=buffers, accesses=positions)


@pytest.mark.parametrize(("offset", "byte"), [(4, 256), (-4, -4)])
def test_bounds_are_per_buffer(offset, byte):
    store = ptx(rf"// tle\0Ast.shared.b32 [$0 + {offset}], 0;", "i32 %at")
    with raises(BOUNDS, rf"byte {byte} of buffer 'keys' \(256 bytes, allocated at k.py:90:4\)"):
        in_arena(store, accesses=[[0]])


def test_plain_accesses_are_checked_per_buffer_inside_the_arena():
    lines = ["%p = inttoptr i32 %at to ptr addrspace(3)", "store i32 0, ptr addrspace(3) %p, align 4"]
    in_arena(*lines, STORE, accesses=[[], [0, 1], [0]])
    with raises(BOUNDS, "byte -256 of buffer 'values'"):
        in_arena(*lines, accesses=[[], [1]])


def test_races_and_uninitialised_reads_name_the_buffer():
    with raises(UNINITIALISED, "byte 0 of buffer 'values'"):
        in_arena("%v = " + ptx("ld.shared.b32 $0, [$1 + 256];", "i32 %at", result="i32"), accesses=[[0, 1]])
    with raises(RACE, "byte 0 of buffer 'keys'"):
        in_arena(ptx("st.shared.b32 [$0], $1;", "i32 %start", "i32 %tid"), accesses=[[0]])


@pytest.mark.parametrize("threads", [5, 32])
@pytest.mark.parametrize("otherwise", ["", BARRIER])
def test_a_divergent_barrier(threads, otherwise):
    with raises("divergent barrier", "waits elsewhere" if otherwise else "has exited"):
        run(f"""%some = icmp ult i32 %tid, {threads}
            br i1 %some, label %yes, label %no
            yes:
            {BARRIER}
            ret void
            no:
            {otherwise}""")


def test_a_shuffle_whose_members_wait_at_a_barrier():
    shuffle = "setp.lt.u32 p, $0, 5; @p shfl.sync.idx.b32 r, $0, 0, 31, -1;"
    with raises("divergent barrier", "thread 5"):
        run(ptx(f"{{ .reg .pred p; .reg .b32 r; {shuffle} }}", "i32 %tid") + f"\n{BARRIER}")


def test_barriers_that_cannot_fill_are_a_deadlock():
    with raises("deadlock", "barrier"):
        run(ptx("bar.sync 1, 96;"))
    start = ptx("@$0 mbarrier.init.shared.b64 [$1], 1;", "i1 %first", "ptr addrspace(3) @global_smem")
    wait = "{ .reg .pred p; wait: mbarrier.try_wait.parity.shared.b64 p, [$0], 0; @!p bra wait; }"
    with raises("deadlock", "k.py:4"):
        run(f"%first = icmp eq i32 %tid, 0\n{start}\n{BARRIER}\n{ptx(wait, 'ptr addrspace(3) @global_smem')}")


@triton.jit
def copy_kernel(x, out, offset):
    i = tl.arange(0, 128)
    tl.store(out + i, tl.load(x + offset + i))


@VENDORS
@pytest.mark.parametrize("offset", [-3, 3, 128, 2**28])
def test_global_bounds_are_per_tensor(gpu, offset):
    x, out = torch.zeros(2, 128)
    with emulate(gpu), raises(BOUNDS, r"tensor 'x' \(512 bytes\).*tl.load\(x \+ offset"):
        copy_kernel[(1,)](x, out, offset)


@triton.jit
def address_kernel(out, address):
    tl.store(out, tl.load(address.to(tl.pointer_type(tl.int32))))


@VENDORS
@pytest.mark.parametrize("sanitize", [True, False])
def test_wild_pointers_do_not_crash(gpu, sanitize):
    out = torch.zeros(4, dtype=torch.int32)
    with emulate(gpu, sanitize=sanitize):
        for address in (2**40, 2**62 + 16, -(2**40)):
            with raises(BOUNDS):
                address_kernel[(1,)](out, address)
        with raises("misaligned access", "byte 2 of tensor 'out'"):
            address_kernel[(1,)](out, out.data_ptr() + 2)


def test_without_the_sanitiser_a_race_runs():
    out, _ = run(f"{STORE}\n{load(1)}\nstore i32 %seen, ptr addrspace(1) %out, align 4", sanitize=False)
    assert out[1::2] == list(range(0, 64, 2))


@triton.jit
def wait_kernel(flag, step, goal, VOLATILE: tl.constexpr):
    tl.atomic_add(flag, step)
    if VOLATILE:
        while tl.load(flag, volatile=True) < goal:
            pass
    else:
        while tl.atomic_add(flag, 0) < goal:
            pass
    tl.store(flag + 1 + tl.program_id(0), 1)


# Triton 3.6 drops `volatile` for AMD, and the hoisted load is a true deadlock.
@pytest.mark.parametrize(("gpu", "volatile"), [("nvidia", True), ("nvidia", False), ("amd", False)])
def test_programs_wait_for_each_other_or_deadlock(gpu, volatile):
    with emulate(gpu):
        flag = torch.zeros(8, dtype=torch.int32)
        wait_kernel[(7,)](flag, 1, 7, volatile)
        assert flag.tolist() == [7] + [1] * 7
        with raises("deadlock", "no thread of any program.*while tl"):
            wait_kernel[(6,)](flag.zero_(), 1, 7, volatile)
        with raises("deadlock", "resident"):
            wait_kernel[(300,)](torch.zeros(301, dtype=torch.int32), 0, 300, volatile, num_warps=1)


@triton.jit
def count_kernel(out, step):
    total = tl.load(out)
    while total != 300_000:
        total += step
        tl.atomic_max(out + 1, 0)
    tl.store(out, total)


@VENDORS
def test_a_long_loop_ends_and_an_endless_one_times_out(gpu):
    out = torch.zeros(2, dtype=torch.int32)
    with emulate(gpu):
        count_kernel[(1,)](out, 30, num_warps=1)
    assert out[0] == 300_000
    with emulate(gpu, timeout=0.2), raises("deadlock", "still looping after 0.2 seconds"):
        count_kernel[(1,)](out.fill_(1), 30, num_warps=1)


def without(pattern):
    def transform(ir):
        shorter, count = re.subn(rf"(?m)^  (tail )?call void .*{pattern}.*\n", "", ir)
        assert count
        return shorter

    return transform


@pytest.mark.parametrize(
    ("gpu", "name", "removed"),
    [
        ("nvidia", "transpose-float16", "barrier"),
        ("amd", "transpose-float16", "barrier"),
        ("nvidia", "transpose-float32", "bar.warp.sync"),
        ("nvidia", "noinline_call", "barrier"),
        ("nvidia:sm_80", "matmul-float16", "cp.async.wait"),
        ("nvidia:sm_90", "matmul-float16", "cp.async.wait"),
        ("nvidia:sm_90", "host_descriptors", "mbarrier.try_wait"),
    ],
)
def test_stock_kernels_without_their_synchronisation(gpu, name, removed):
    with (
        driving(Session(gpu, transform=without(removed))),
        raises(f"({RACE}|{UNINITIALISED})", "plain_kernels.py"),
    ):
        run_case(name, "cpu")
