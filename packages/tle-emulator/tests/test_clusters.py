"""Clusters and cooperative grids: the PTX ISA's rules on written code, then the reports on TLE's kernels."""

import importlib.util
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from written_ir import BARRIER, ptx, run

import triton_tle.language as tle
from tle_emulator import DeviceAssertionError, SanitizerError, _explain, emulate

RACE, DIVERGENT = "shared-memory race", "divergent barrier"
NOT_STARTED = "access to a program that may not have started"
ENDED = "access to a program that may have ended"

ARRIVE, WAIT = "barrier.cluster.arrive.aligned;", "barrier.cluster.wait.aligned;"
MEET, MEET_RELAXED = ARRIVE + WAIT, "barrier.cluster.arrive.relaxed;" + WAIT
OWN_STORE, OWN_LOAD = "st.shared.b32 [$1], $2;", "ld.shared.b32 r, [$1]; st.global.b32 [$3], r;"
INIT = "@leader mbarrier.init.shared.b64 [$0 + 512], 1; @leader fence.mbarrier_init.release.cluster;"


def raises(kind, detail=""):
    return pytest.raises(SanitizerError, match=f"(?s)^{kind}: .*{detail}")


def at(rank, instruction):
    """`a` is the thread's own word in that program."""
    return f"mapa.shared::cluster.u32 a, $1, {rank}; {instruction}"


def load(rank):
    return at(rank, "ld.shared::cluster.b32 r, [a]; st.global.b32 [$3], r;")


def store(rank, value="$2"):
    return at(rank, f"st.shared::cluster.b32 [a], {value};")


def add(rank, scope="cluster"):
    return at(rank, f"red.relaxed.{scope}.shared::cluster.add.u32 [a], 1;")


def signal(rank, form=".release.cluster"):
    arrival = f"@leader mbarrier.arrive{form}.shared::cluster.b64 _, [a + 512];"
    return "bar.warp.sync 0xffffffff;" + at(rank, arrival)


def await_signal(form=".acquire.cluster"):
    return f"again: mbarrier.try_wait.parity{form}.shared.b64 done, [$0 + 512], 0; @!done bra again;"


def launch(*roles, clusters=2, warps=1, **settings):
    """The program of each rank runs its role: PTX on the start of shared memory, its word, `%tid` and `%out`.

    A `|` starts another `asm` statement. Without any, the role of rank n is at line 7 + 6n.
    """
    head = ".reg .pred leader, done; .reg .b32 r, a; setp.eq.u32 leader, $2, 0;"
    operands = "i32 %start", "i32 %word", "i32 %tid", "ptr addrspace(1) %out"
    lines = [
        "%start = ptrtoint ptr addrspace(3) @global_smem to i32",
        "%word = ptrtoint ptr addrspace(3) %mine to i32",
        "%rank = " + ptx("mov.u32 $0, %cluster_ctarank;", result="i32"),
    ]
    for rank, role in enumerate(roles):
        lines += [
            f"%is{rank} = icmp eq i32 %rank, {rank}",
            f"br i1 %is{rank}, label %role{rank}, label %next{rank}",
            f"role{rank}:",
            *(ptx(f"{{ {head} {part} }}", *operands) for part in role.split("|")),
            "ret void",
            f"next{rank}:",
        ]
    size = len(roles)
    return run("\n".join(lines), warps=warps, cluster=size, programs=clusters * size, **settings)[0]


LANES = list(range(32))


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize(
    ("owner", "visitor", "kind", "detail"),
    [
        ("M s M", "M l M", RACE, "of program . .* in program ., .*with no distributed_barrier between"),
        ("s R M", "R l M", RACE, ""),
        ("s M o M", "M w M", RACE, ""),
        ("s M a M", "M n M", RACE, "the scope of one of the two atomics is only its own program"),
        ("s M c M", "M r M", RACE, "scope"),
        ("s M o M", "M r M", RACE, ""),
        ("A s W M", "M l M", RACE, ""),
        ("M M", "M l M", "read of uninitialised shared memory", "in program"),
        ("M M", "w M M", NOT_STARTED, "writes byte 0 "),
        ("M M", "A w W M", NOT_STARTED, ""),
        ("s M", "M l", ENDED, "reads byte"),
        ("M R", "M w R", ENDED, "which no barrier keeps from ending first"),
        ("s M A", "M l M", ENDED, ""),
        ("M M", "A A W M", "too many arrivals", "twice in one phase"),
        ("M M", "W M M", DIVERGENT, "waits in a barrier.cluster at k.py:7.*at k.py:13"),
        ("s M M", "M l M", None, LANES),
        ("R M o", "R w M", None, [7] * 32),
        ("s F R M", "R l M", None, LANES),
        ("s S R M", "R l M", None, LANES),
        ("s M a M o", "M r M", None, [n + 2 for n in LANES]),
        ("s M o M", "M l M", None, LANES),
        ("s A W M o", "A", None, LANES),
    ],
)
def test_two_programs_are_judged_alike_whichever_runs_first(flip, owner, visitor, kind, detail):
    steps = {
        **{"M": MEET, "R": MEET_RELAXED, "A": ARRIVE, "W": WAIT, "F": "fence.acq_rel.cluster;"},
        "S": "fence.release.sync_restrict::shared::cta.cluster;",
        # By the owner: a store, a load, and atomics of the cluster's scope and of its own.
        **{"s": OWN_STORE, "o": OWN_LOAD},
        **{
            "a": "red.relaxed.cluster.shared.add.u32 [$1], 1;",
            "c": "red.relaxed.cta.shared.add.u32 [$1], 1;",
        },
        # The same by the visitor.
        **{"w": store(flip, 7), "l": load(flip), "r": add(flip), "n": add(flip, "cta")},
    }
    roles = ["".join(steps[step] for step in role.split()) for role in (owner, visitor)][:: 1 - 2 * flip]
    if kind is None:
        assert launch(*roles) == detail
    else:
        with raises(kind, detail):
            launch(*roles)


def test_two_visitors_race_with_each_other():
    with raises(RACE, r"of program 2 reads .* in program 0, which .* of program 1 wrote.*k.py:19.*k.py:13"):
        launch(MEET * 2, MEET + store(0) + MEET, MEET + load(0) + MEET)
    assert launch(MEET * 3, MEET + store(0) + MEET * 2, MEET * 2 + load(0) + MEET) == LANES


def test_visitors_may_write_different_bytes_of_a_word():
    def half(offset):
        return MEET + at(0, f"st.shared::cluster.b16 [a + {offset}], {offset + 1};") + MEET

    assert launch(MEET * 2 + OWN_LOAD, half(0), half(2)) == [0x30001] * 32
    with raises("read of uninitialised shared memory"):
        launch(MEET * 2 + OWN_LOAD, half(0))


def test_a_local_address_is_also_one_in_the_cluster():
    assert launch(OWN_STORE + "ld.shared::cluster.b32 r, [$1]; st.global.b32 [$3], r;", "") == LANES


@pytest.mark.parametrize(("rank", "name"), [(2, "2"), (-1, "-1"), (1 << 24, "126 or more")])
def test_a_rank_outside_the_cluster_is_a_fault_only_if_it_is_accessed(rank, name):
    launch(at(rank, "setp.eq.u32 done, 0, 1; @done st.shared::cluster.b32 [a], 0;"), "")
    with raises("access out of bounds", f"rank {name}, but the last rank of the cluster is 1"):
        launch(store(rank), "", sanitize=False)


def test_a_peer_has_bounds_and_its_addresses_need_their_state_space():
    with raises("access out of bounds", r"byte -4 of shared memory \(1024 bytes\) in program 1"):
        launch(MEET + at(1, "st.shared::cluster.b32 [a + -4], 0;"), MEET)
    with raises("access out of bounds"):
        launch(MEET + at(1, "st.shared.b32 [a], 0;"), MEET)


def test_mbarriers_order_programs_transitively_but_only_at_the_scope_of_the_cluster():
    def chain(arrival=".release.cluster", wait=".acquire.cluster", init=INIT):
        start = init + MEET_RELAXED
        return launch(
            start + await_signal() + load(2) + MEET,
            start + await_signal(wait) + signal(0) + MEET,
            start + OWN_STORE + signal(1, arrival) + MEET,
        )

    assert chain() == LANES
    unfenced = INIT.partition(";")[0] + ";"
    for mistake in {"arrival": ""}, {"arrival": ".relaxed.cluster"}, {"wait": ""}, {"init": unfenced}:
        with raises(RACE):
            chain(**mistake)


def test_an_arrival_must_find_its_program_running():
    assert launch(INIT + MEET + await_signal(), MEET + signal(0, ".relaxed.cluster")) == [0] * 32
    with raises(ENDED):
        launch(INIT + MEET, MEET + signal(0))


def test_a_wgmma_needs_a_proxy_fence_after_a_peers_store():
    product = (
        ".reg .b32 d<4>; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, "
        "0x80000, 0x80000, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    )
    fence = "fence.proxy.async;"
    launch(MEET * 2 + fence + product, MEET + store(0) + MEET, warps=4)
    launch(MEET * 2 + product, MEET + store(0) + fence + MEET, warps=4)
    overwrite = "cp.async.ca.shared.global [$1], [$3], 4; cp.async.wait_all; bar.sync 0; |"
    launch(MEET * 2 + overwrite + product, MEET + store(0) + MEET, warps=4)
    with raises("missing proxy fence", "which .* of program 1 wrote"):
        launch(MEET * 2 + product, MEET + store(0) + MEET, warps=4)


def test_more_clusters_than_can_be_resident_wait_as_units():
    body = f"""
        %size = {ptx("mov.u32 $0, %cluster_nctarank;", result="i32")}
        {ptx(MEET)}
        %old = atomicrmw add ptr addrspace(1) %out, i32 %size monotonic, align 4
        {BARRIER}
        br label %poll
        poll:
        %seen = load volatile i32, ptr addrspace(1) %out, align 4
        %short = icmp ult i32 %seen, GOAL
        br i1 %short, label %poll, label %end
        end:
        {ptx(MEET)}
    """
    assert run(body.replace("GOAL", "4096"), warps=1, cluster=16, programs=272)[0] == [4352] * 32
    with raises("deadlock", "resident"):
        run(body.replace("GOAL", "4097"), warps=1, cluster=16, programs=272)


def test_a_kernel_traps_where_its_launch_is_not_cooperative():
    with pytest.raises(DeviceAssertionError, match=r"(?s)trapped.*k.py:7"):
        launch(
            "mov.u32 r, %envreg1; mov.u32 a, %envreg2; or.b32 r, r, a; setp.eq.u32 done, r, 0; @done trap;"
        )


needs_vendor = pytest.mark.skipif(not importlib.util.find_spec("tle_nvidia"), reason="needs tle-nvidia")


@triton.jit(do_not_specialize=["skippers", "shift"])
def exchange(y, skippers, shift, mesh: tl.constexpr, part: tl.constexpr, PARTITIONS: tl.constexpr):
    """`skippers` has a bit for each rank that leaves out the barrier."""
    rank, i = tle.shard_id(mesh, 0), tl.arange(0, 32)
    if PARTITIONS:
        tle.gpu.warp_specialize([(mark, (y,)), (mark, (y + 1,))], [1], [40])
    inbox = tle.gpu.alloc([32], tl.int32, init_value=i + 32 * tl.program_id(0))
    if skippers >> rank & 1 == 0:
        tle.distributed_barrier(part)
    if rank < 2 and shift >= 0:
        taken = tl.load(tle.gpu.local_ptr(tle.remote(inbox, 1 - rank), (i + shift,)))
        tl.store(y + 32 + tl.program_id(0) * 32 + i, taken)


@triton.jit
def mark(y):
    tl.store(y, 1)


@needs_vendor
@pytest.mark.parametrize("form", ["cluster", "sub-mesh", "partitions"])
def test_reports_name_the_users_lines_buffers_and_programs(form):
    y = torch.zeros(7, 32, dtype=torch.int32)
    with emulate("nvidia"):
        mesh = tle.device_mesh({"cluster_x": 3})

        def go(skippers=0, shift=0):
            return exchange[(2,)](
                y, skippers, shift, mesh, mesh[:2] if form == "sub-mesh" else mesh, form == "partitions"
            )

        compiled = go()
        assert y[[2, 1, 5, 4]].tolist() == torch.arange(192).view(6, 32)[[0, 1, 3, 4]].tolist()
        with raises(RACE, r"buffer 'inbox' .* in program 1, .*no distributed_barrier") as race:
            go(skippers=0b111)
        assert "taken = tl.load(" in str(race.value) and "inbox = tle.gpu.alloc(" in str(race.value)
        with raises(
            "access out of bounds",
            r"of program 0 reads 4 bytes at byte 128 of buffer 'inbox' .* in program 1",
        ):
            go(shift=1)
        waiting, returned = (
            ("program 0: waits", "programs 1, 2")
            if form == "sub-mesh"
            else ("programs 0, 2: wait", "program 1")
        )
        with raises(
            DIVERGENT, rf"{waiting} in a distributed_barrier at .*barrier\(part\)\n  {returned}: returned$"
        ):
            go(skippers=0b010, shift=-1)

    text = "\n".join(_explain._lines(_explain._describe(compiled.metadata, SimpleNamespace(lines=[]))))
    members = "ranks 0, 1" if form == "sub-mesh" else "the cluster"
    for part in (
        "clusters of 3 programs",
        "remote  inbox",
        f"barrier of {members}, /",
        "no peer ends early",
        "remote load",
    ):
        assert part in text


@triton.jit(do_not_specialize=["skipper"])
def count(x, skipper, mesh: tl.constexpr):
    if tl.program_id(0) == skipper:
        return
    tl.atomic_add(x, 1)
    tle.distributed_barrier(mesh)
    tl.store(x + 1 + tl.program_id(0), tl.load(x))


@needs_vendor
@pytest.mark.parametrize("axis", ["block_x", "cluster_x"])
def test_a_barrier_that_a_program_returns_before(axis):
    with emulate("nvidia:sm_80" if axis == "block_x" else "nvidia"):
        x, mesh = torch.zeros(5, dtype=torch.int32), tle.device_mesh({axis: 4})
        grid = (4,) if axis == "block_x" else (1,)
        count[grid](x, -1, mesh)
        assert x.tolist() == [4] * 5
        with raises(DIVERGENT, r"programs 0, 1, 3: wait in .*barrier\(mesh\)\n  program 2: returned$"):
            count[grid](x, 2, mesh)


@triton.jit
def wait_for_all(x):
    """It counts its turns, so it is never seen to wait. Only programs that run together get past."""
    tl.atomic_add(x, 1)
    turns = 0
    while tl.atomic_add(x, 0) < tl.num_programs(0):
        turns += 1
    tl.store(x + 1, turns)


def test_a_cooperative_grid_runs_together_or_is_refused():
    with emulate("nvidia", timeout=10):
        limits = triton.runtime.driver.active.utils.get_device_properties(0)
        fit = limits["multiprocessor_count"] * (limits["max_threads_per_sm"] // 1024)
        x = torch.zeros(2, dtype=torch.int32)
        with pytest.raises(
            RuntimeError, match=r"^Triton Error \[CUDA\]: too many blocks in cooperative launch"
        ):
            wait_for_all[(fit + 1,)](x, num_warps=32, launch_cooperative_grid=True)
        wait_for_all[(fit,)](x, num_warps=32, launch_cooperative_grid=True)
        assert x[0] == fit
