"""mbarriers, asynchronous copies and the proxy fence, in forms and mistakes that TLE's lowering never has."""

import re

import pytest
from written_ir import BARRIER, ptx, run

from tle_emulator import SanitizerError

RACE = "shared-memory race"
FIRST, SECOND = "[$0 + 8192]", "[$0 + 8200]"
FENCE, WARP_BARRIER = "fence.proxy.async.shared::cta;", "bar.warp.sync 0xffffffff;"
STORE = "st.shared.b32 [$1], $2;"
COPY = "cp.async.ca.shared.global [$1], [$3], 4;"
#: Reads the word of the same lane of warp 0 into `%out`.
FETCH = "and.b32 r, $2, 31; mad.lo.u32 r, r, 4, $0; ld.shared.b32 r, [r]; st.global.b32 [$3], r;"
#: Both factors lie in the first 256 bytes, unswizzled.
PRODUCT = (
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, 0x80000, 0x80000, 0, 1, 1, 0, 0; "
    "wgmma.commit_group.sync.aligned;"
)
PRODUCT_WAIT = "wgmma.wait_group.sync.aligned 0;"


def raises(kind, detail=""):
    return pytest.raises(SanitizerError, match=f"(?s)^{kind}: .*{detail}")


def arrive(barrier=FIRST, count=""):
    return f"{WARP_BARRIER} @leader mbarrier.arrive.shared.b64 _, {barrier}{count and f', {count}'};"


def wait(barrier=FIRST, parity=0):
    label = f"again{barrier[-3:-1]}{parity}"
    return f"{label}: mbarrier.test_wait.parity.shared.b64 done, {barrier}, {parity}; @!done bra {label};"


def launch(*roles, counts=(1, 1), target="nvidia:sm_90", ours=True):
    """Each warp runs its role: PTX on the start of shared memory, its thread's word, `%tid` and `%out`.

    Two mbarriers take `counts` arrivals, and with `ours` they pass for TLE's.
    """

    def block(text):
        head = ".reg .pred leader, done; .reg .b32 r, d<4>; and.b32 r, $2, 31; setp.eq.u32 leader, r, 0;"
        return ptx(f"{{ {head} {text} }}", "i32 %start", "i32 %word", "i32 %tid", "ptr addrspace(1) %out")

    setup = " ".join(
        f"@done mbarrier.init.shared.b64 {at}, {n};" for at, n in zip((FIRST, SECOND), counts, strict=True)
    )
    lines = [
        "%start = ptrtoint ptr addrspace(3) @global_smem to i32",
        "%word = ptrtoint ptr addrspace(3) %mine to i32",
        "%warp = lshr i32 %tid, 5",
        ptx("// tle.arena $0", "i32 %start"),
        block(f"setp.eq.u32 done, $2, 0; {setup} st.global.b32 [$3], $2;"),
        BARRIER,
    ]
    for warp, role in enumerate(roles):
        lines += [
            f"%is{warp} = icmp eq i32 %warp, {warp}",
            f"br i1 %is{warp}, label %role{warp}, label %next{warp}",
            f"role{warp}:",
            block(role),
            "ret void",
            f"next{warp}:",
        ]
    signals = [
        {
            "name": name,
            "offset": 8192 + 8 * i,
            "count": 1,
            "arrivals": counts[i],
            "role": "barrier",
            "pipe": None,
            "location": "k.py:5:1",
        }
        for i, name in enumerate(["first", "second"])
    ]
    return run("\n".join(lines), target, len(roles), 8208, signals=signals if ours else ())[0]


@pytest.mark.parametrize("gpu", ["nvidia:sm_80", "nvidia:sm_90"])
@pytest.mark.parametrize(
    ("send", "count"),
    [
        (f"{STORE} {arrive()}", 1),
        (f"{STORE} {WARP_BARRIER} mbarrier.arrive.shared.b64 _, {FIRST};", 32),
        (f"{COPY} cp.async.mbarrier.arrive.shared.b64 {FIRST}; {arrive()}", 1),
        (f"{COPY} cp.async.mbarrier.arrive.noinc.shared.b64 {FIRST};", 32),
    ],
)
def test_ways_to_send(gpu, send, count):
    assert launch(send, f"{wait()} {FETCH}", counts=(count, 1), target=gpu)[32:] == list(range(32))


def test_lanes_meet_from_different_copies_of_a_warp_barrier():
    """LLVM makes such copies when it moves a branch on the lane out of a loop."""
    others = f"{STORE} {WARP_BARRIER} {WARP_BARRIER} {wait(SECOND)} bra end;"
    first = f"{STORE} {arrive()} {wait()} {WARP_BARRIER} mbarrier.arrive.shared.b64 _, {SECOND};"
    send = f"@leader bra first; {others} first: {first} end:"
    assert launch(send, f"{wait()} {FETCH}")[32:] == list(range(32))


def test_an_arrival_alone_does_not_cover_a_copy():
    with raises(RACE, r"may still be writing it: the cp.async of thread 0"):
        launch(f"{COPY} {arrive()}", f"{wait()} {FETCH}")


def test_an_mbarrier_covers_copies_that_another_already_tracks():
    track = "cp.async.mbarrier.arrive.shared.b64"
    send = f"{COPY} {track} {FIRST}; {arrive()} {track} {SECOND}; {arrive(SECOND)}"
    assert launch(send, f"{wait(SECOND)} {FETCH}")[32:] == list(range(32))


def test_a_copy_that_one_warp_has_waited_for_is_still_in_flight_for_another():
    def send(barrier):
        return f"{COPY} cp.async.mbarrier.arrive.shared.b64 {barrier}; {arrive(barrier)}"

    with raises(RACE, r"thread 96 .* may still be writing it"):
        launch(send(FIRST), wait(), send(SECOND), f"{wait(SECOND)} {FETCH}")


@pytest.mark.parametrize("lane", [0, 17])
def test_a_lane_that_writes_after_all_lanes_arrive_races(lane):
    late = f"setp.eq.u32 done, $2, {lane}; @done st.shared.b32 [$1], 99;"
    send = f"{STORE} {WARP_BARRIER} mbarrier.arrive.shared.b64 _, {FIRST}; {late}"
    with raises(RACE, rf"which thread {lane} \(warp 0\) wrote"):
        launch(send, f"{wait()} {FETCH}", counts=(32, 1), target="nvidia:sm_80")


def test_one_lane_that_reads_before_its_wait_races():
    with raises(RACE, r"thread 49 \(warp 1\) reads"):
        launch(f"{STORE} {arrive()}", f"setp.eq.u32 done, $2, 49; @done ld.shared.b32 r, [$0]; {wait()}")


def test_a_write_must_follow_every_one_of_many_readers():
    writer = f"{STORE} {arrive()} {wait(SECOND)} st.shared.b32 [$1], 99;"
    careful, careless = f"{wait()} {FETCH} {arrive(SECOND)}", f"{wait()} {arrive(SECOND)} {FETCH}"
    assert launch(writer, *[careful] * 4, counts=(1, 4))[32:] == list(range(32)) * 4
    with raises(RACE, r"which thread 32 \(warp 1\) read"):
        launch(writer, careless, *[careful] * 3, counts=(1, 4))


def test_a_waiter_that_could_be_overtaken():
    """The second completion is held back by one waiter only, whether the other runs before it or after."""
    roles = f"{arrive()} {wait(SECOND)} {arrive()}", f"{wait()} {arrive(SECOND)}", wait()
    with raises("wrong phase", "thread 64 .*could fall two completions behind at barrier 'first'"):
        launch(*roles)
    with raises("wrong phase", "thread 64 .*has completed 2 times.*fall two completions behind"):
        launch(f"{arrive()} {arrive()}", "", wait())
    assert launch(roles[0], roles[1], roles[1], counts=(1, 2)) == list(range(96))


def test_other_mbarriers_than_tles_may_be_polled_in_any_order():
    assert launch(f"{arrive()} {arrive()}", wait(parity=1), ours=False) == list(range(64))


def test_too_many_arrivals():
    with raises("too many arrivals", "thread 32 .*barrier 'first'.* has 2 of 3"):
        launch(arrive(count=2), arrive(count=2), counts=(3, 1))
    with raises("too many arrivals", r"thread 32 .*barrier 'first'.*all its arrivals \(1\)"):
        launch(arrive(), arrive())


def test_bytes_must_be_promised_before_an_arrival_of_their_phase():
    """Warp 1 runs second here, but on a GPU it may have ended the phase by then."""
    promise = f"@leader mbarrier.expect_tx.shared.b64 {FIRST}, 0;"
    assert launch(f"{promise} {arrive()}", arrive(), counts=(2, 1)) == list(range(64))
    with raises("wrong phase", "thread 0 .*may or may not count towards phase 0 of barrier 'first'"):
        launch(f"{arrive()} {promise}", arrive(), counts=(2, 1))


def test_bytes_that_never_land():
    with raises(
        "wrong byte count", "phase 0 of barrier 'first' .*expects 512 bytes and 0 have landed.*warp 1: waits"
    ):
        launch(f"@leader mbarrier.expect_tx.shared.b64 {FIRST}, 512; {arrive()}", wait())


def test_a_deadlock_says_where_each_warp_waits():
    with pytest.raises(SanitizerError, match=r"^deadlock") as caught:
        launch(wait(), "bar.sync 5, 64;", wait(SECOND), counts=(2, 1))
    assert re.findall(r"warp (\d): waits for (.*), at k.py:(\d+)", str(caught.value)) == [
        ("0", "phase 0 of barrier 'first', which has 0 of 2 arrivals", "10"),
        ("1", "hardware barrier 5, which has 32 of 64 threads", "16"),
        ("2", "phase 0 of barrier 'second', which has 0 of 1 arrivals", "22"),
    ]


def multiply(before, after, send=STORE, finish=PRODUCT_WAIT):
    """Warps 0 to 3 write the factors, and warps 4 to 7 multiply them."""
    writer = f"{send} {before} {arrive()}"
    return launch(*[writer] * 4, *[f"{wait()} {after} {PRODUCT} {finish}"] * 4, counts=(4, 1))


def test_a_proxy_fence_may_be_on_either_side_of_the_barrier():
    assert multiply(FENCE, "") == multiply("", FENCE) == list(range(256))


@pytest.mark.parametrize(
    "options",
    [
        {"before": "", "after": ""},
        {"before": "", "after": "", "send": f"{FENCE} {STORE}"},
        {"before": "fence.proxy.async.global;", "after": "fence.acq_rel.cta;"},
        # The copy has not ended by the time of the writer's fence.
        {
            "before": FENCE,
            "after": "",
            "send": rf"// tle\0A{COPY} cp.async.mbarrier.arrive.shared.b64 {FIRST};",
        },
    ],
)
def test_a_missing_proxy_fence(options):
    with raises("missing proxy fence", r"the wgmma of thread 128 \(warp 4\) reads byte 0 .*thread 0 .*wrote"):
        multiply(**options)


@pytest.mark.parametrize(
    "finish", ["{release} " + PRODUCT_WAIT, "{release}", "{release} {linger} " + PRODUCT_WAIT]
)
def test_a_wgmma_reads_until_its_wait(finish):
    """The refill comes after the wait, with no wait at all, and before the wait."""
    linger = "mov.b32 r, 0; more: add.u32 r, r, 1; setp.lt.u32 done, r, 999; @done bra more;"
    writer = f"{STORE} {FENCE} {arrive()} {wait(SECOND)} st.shared.b32 [$1], 0x3c00;"
    reader = f"{wait()} {PRODUCT} " + finish.format(release=arrive(SECOND), linger=linger)
    with raises(RACE, "the wgmma of thread"):
        launch(*[writer] * 4, *[reader] * 4, counts=(4, 4))
