"""Races in global memory, which are checked in kernels with a mesh: first in written PTX, then in TLE."""

import contextlib
import importlib.util

import pytest
import torch
import triton
import triton.language as tl
from written_ir import ptx, run

import triton_tle.language as tle
from tle_emulator import SanitizerError, emulate


def race(detail="", expected=True, memory="global"):
    if not expected:
        return contextlib.nullcontext()
    return pytest.raises(SanitizerError, match=f"(?s)^{memory}-memory race: .*{detail}")


#: The data is the first word of the tensor, and flags follow it. The first warp's threads are the `leaders`.
STEPS = {
    "meet": "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;",
    "bar": "bar.sync 0;",
    "fence": "fence.acq_rel.gpu;",
    "load": "ld.global.b32 r, [$0];",
    **{f"store{n}": f"st.global.b32 [$0], {n};" for n in range(3)},
    **{f"byte{n}": f"st.global.b8 [$0 + {n}], 1;" for n in range(2)},
    "last-stores": "@!leaders st.global.b32 [$0], 1;",
    "add": "red.relaxed.gpu.global.add.u32 [$0], 1;",
    "release": "@leaders st.release.gpu.global.b32 [$0 + 4], 1;",
    "raise": "@leaders st.relaxed.gpu.global.b32 [$0 + 4], 1;",
    "pass-on": "@leaders st.release.gpu.global.b32 [$0 + 8], 1;",
}
#: These repeat until they load something other than zero.
POLLS = {
    "acquire": "ld.acquire.gpu.global.b32 $0, [$1 + 4];",
    "see": "ld.relaxed.gpu.global.b32 $0, [$1 + 4];",
    "volatile": "ld.volatile.global.b32 $0, [$1 + 4];",
    "take-over": "ld.acquire.gpu.global.b32 $0, [$1 + 8];",
}


def lines_of(step, name):
    if step in STEPS:
        head = ".reg .pred leaders; .reg .b32 r; setp.lt.u32 leaders, $1, 32;"
        return [ptx(f"{{ {head} {STEPS[step]} }}", "ptr addrspace(1) %base", "i32 %tid")]
    return [
        f"br label %{name}.poll",
        f"{name}.poll:",
        f"%{name}.flag = " + ptx(POLLS[step], "ptr addrspace(1) %base", result="i32"),
        f"%{name}.low = icmp eq i32 %{name}.flag, 0",
        f"br i1 %{name}.low, label %{name}.poll, label %{name}.end",
        f"{name}.end:",
    ]


def launch(*roles, mesh=True):
    """Each program runs the steps of its role, in clusters of two."""
    lines = ["%id = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()"]
    for n, role in enumerate(roles):
        lines += [f"%is{n} = icmp eq i32 %id, {n}", f"br i1 %is{n}, label %role{n}, label %next{n}"]
        steps = (line for step in role.split() for line in lines_of(step, f"role{n}"))
        lines += [f"role{n}:", *steps, "ret void", f"next{n}:"]
    run("\n".join(lines), cluster=2, programs=len(roles), mesh=mesh, timeout=2)


@pytest.mark.parametrize(
    ("racy", "mended"),
    [
        ("store1 | load", "store1 meet | meet load"),
        ("load | store1", "load | store0"),
        ("store1 | store2", "store1 load | store1 load"),
        ("byte0 | store2", "byte0 | byte1"),
        ("store0 | add", "add | add"),
        ("add | load", "add meet | meet load"),
        ("store1 bar raise | acquire load", "store1 bar release | acquire load"),
        ("store1 bar release | see load", "store1 bar release | volatile load"),
        ("store1 bar raise | see load", "store1 bar fence raise | see fence load"),
        ("last-stores release | acquire load", "last-stores bar release | acquire load"),
        # Both warps load the one word, and the first stands for them.
        ("load raise | acquire store1", "load release | acquire store1"),
        # The order passes through another cluster.
        (
            "store1 bar raise | take-over load | acquire pass-on |",
            "store1 bar release | take-over load | acquire pass-on |",
        ),
    ],
)
def test_a_race_and_its_nearest_correct_form(racy, mended):
    with race(r"of program \d .* byte 0 of tensor 'out' .* of program \d .*no distributed_barrier"):
        launch(*racy.split("|"))
    launch(*mended.split("|"))


def test_only_the_programs_of_one_cluster_with_a_mesh_are_compared():
    launch("store1", "load", mesh=False)
    launch("load store1 store2 load", "", "store1", "")


@triton.jit
def give(buffer, x, skip, mesh: tl.constexpr):
    buffer.store(tl.arange(0, 64))
    tl.store(x + tl.program_id(0) * 64 + tl.arange(0, 64), 1)
    if skip == 0:
        tle.distributed_barrier(mesh)


@triton.jit
def take(buffer, x, y, skip, source, mesh: tl.constexpr):
    """`source` is how many programs ahead it reads in global memory, or negative for the buffer."""
    i = tl.arange(0, 64)
    if skip == 0:
        tle.distributed_barrier(mesh)
    if source < 0:
        tl.store(y + tl.program_id(0) * 64 + i, buffer.load())
    else:
        tl.store(y + tl.program_id(0) * 64 + i, tl.load(x + (tl.program_id(0) + source) % 2 * 64 + i))


@triton.jit(do_not_specialize=["skip", "source"])
def hand_over(x, y, skip, source, mesh: tl.constexpr):
    buffer = tle.gpu.alloc([64], tl.int32)
    tle.gpu.warp_specialize(
        [(give, (buffer, x, skip, mesh)), (take, (buffer, x, y, skip, source, mesh))], [2], [40]
    )


@pytest.mark.skipif(not importlib.util.find_spec("tle_nvidia"), reason="needs tle-nvidia")
@pytest.mark.parametrize(
    ("source", "memory", "detail"),
    [
        (-1, "shared", "buffer 'buffer'"),
        (0, "global", r"'give'\) of program 1 writes .* 'x' .* 'take'\) of program 1 read, with no barrier"),
        (1, "global", r"of program 0 reads .* 'x' .* of program 1 wrote, with no distributed_barrier"),
    ],
)
def test_the_grids_barrier_orders_programs_and_partitions(source, memory, detail):
    with emulate("nvidia"):
        for skip in (0, 1):
            x, y = torch.zeros(2, 128, dtype=torch.int32)
            with race(detail, skip, memory):
                hand_over[(2,)](x, y, skip, source, tle.device_mesh({"block_x": 2}))
                assert y.tolist() == ([*range(64)] * 2 if source < 0 else [1] * 128)
