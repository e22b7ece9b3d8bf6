"""Waits for another program: by a load that may be cached, which is flagged, and by all other means."""

import contextlib
import re

import pytest
import torch
import triton
import triton.language as tl

import triton_tle.language as tle
from tle_emulator import SanitizerError, emulate
from tle_emulator._session import Session
from tle_emulator._triton import driving

KIND = "spin on a cached load"
PROGRAMS = 3


@triton.jit
def ptx(TEXT: tl.constexpr, pointer):
    return tl.inline_asm_elementwise(TEXT, "=r,l", [pointer], tl.int32, is_pure=False, pack=1)


@triton.jit
def look(flag, HOW: tl.constexpr):
    if HOW == "plain":
        seen = tl.load(flag)
    elif HOW == "volatile":
        seen = tl.load(flag, volatile=True)
    elif HOW[0] == ".":
        seen = tl.load(flag, cache_modifier=HOW)
    elif HOW == "atomic":
        seen = tl.atomic_add(flag, 0, sem="relaxed")
    elif HOW == "narrow atomic":
        seen = tl.atomic_add(flag, 0, sem="relaxed", scope="cta")
    else:
        seen = ptx(HOW, flag)
    return seen


@triton.jit
def relay(flags, other, step, HOW: tl.constexpr, FORM: tl.constexpr):
    """Each program waits for a neighbour's flag: the earlier one's if `step` is -1, else the later one's."""
    own = flags + 1 + tl.program_id(0)
    if FORM == "empty":
        seen = 0
        while seen == 0:
            seen = look(own + step, HOW)
        tl.store(other, seen)  # Triton deletes a loop that has neither an effect nor a result.
    elif FORM == "barrier":
        while look(own + step, HOW) == 0:
            tl.debug_barrier()
    elif FORM == "look first":
        seen = tl.atomic_add(own + step, 0, sem="relaxed")
        while seen == 0:
            tl.debug_barrier()
            seen = look(own + step, HOW)
    elif FORM == "counting":
        spins = 0
        while look(own + step, HOW) == 0:
            spins += 1
            tl.store(other, spins)
    elif FORM == "masked":
        # The form of `tle_ops.cumsum`, whose exit depends on the load through shuffles and shared memory.
        pointers, got, missing = own + step + tl.zeros([256], tl.int32), tl.zeros([256], tl.int32), 1
        while missing > 0:
            got = tl.load(pointers, got == 0, got, cache_modifier=HOW if HOW[0] == "." else "")
            missing = tl.sum((got == 0).to(tl.int32))
        tl.store(other, tl.max(got))
    elif FORM == "moving":
        distance = step
        while distance != 0:
            tl.debug_barrier()
            if look(own + distance, HOW) != 0:
                distance -= step
    else:
        while look(own + step, HOW) == 0:
            tl.atomic_add(other + tl.arange(0, 128), 0, sem="acq_rel", scope=FORM)
    tl.atomic_add(own, 1)


def run(gpu, how, form="barrier", step=-1, **settings):
    flags = torch.tensor([1, *[0] * PROGRAMS, 1], dtype=torch.int32)
    with driving(Session(gpu, **settings)):
        relay[(PROGRAMS,)](flags, torch.zeros(128, dtype=torch.int32), step, how, form, num_warps=2)
    assert flags.tolist() == [1] * (PROGRAMS + 2)


def flagged(expected=True, detail=""):
    if not expected:
        return contextlib.nullcontext()
    return pytest.raises(SanitizerError, match=f"(?s)^{KIND}: .*{detail}")


@pytest.mark.parametrize(
    ("gpu", "cached", "fresh"),
    [
        ("nvidia", ["plain", ".ca", "narrow atomic"], ["volatile", ".cg", "atomic"]),
        ("amd:gfx942", ["plain", ".cg"], [".cv", "atomic"]),
        ("amd:gfx90a", ["plain", "narrow atomic"], ["atomic"]),
        ("metax", ["volatile", ".cv"], ["atomic"]),
        ("intel", ["plain", "volatile", ".cg"], ["atomic"]),
    ],
)
def test_each_instruction_sets_loads(gpu, cached, fresh):
    for how in cached + fresh:
        with flagged(how in cached):
            run(gpu, how)


@pytest.mark.skipif(triton.__version__.startswith("3.5"), reason="it makes no buffer load of this one")
def test_an_amd_load_is_judged_as_it_was_compiled():
    """For gfx90a, Triton honours `.cv` in a global load and drops it from a buffer load."""
    for buffers in (False, True):
        with triton.knobs.amd.scope(), flagged(buffers, "before gfx942"):
            triton.knobs.amd.use_buffer_ops = buffers
            relay.device_caches.clear()
            run("amd:gfx90a", ".cv", "masked")


def test_on_intel_a_volatile_load_must_be_nontemporal_too():
    """That is what Intel's Triton makes of `.cv`."""

    def marked(mark):
        return lambda ir: re.sub(r"(= load volatile .*?align \d+)(, !nontemporal !\d+)?", rf"\1{mark}", ir)

    run("intel", ".cv", transform=marked(", !nontemporal !0"))
    with flagged():
        run("intel", ".cv", transform=marked(""))


@pytest.mark.parametrize(
    ("text", "cached"),
    [
        ("ld.global.cv.b32 $0, [$1];", False),
        ("ld.relaxed.gpu.global.b32 $0, [$1];", False),
        ("ld.acquire.sys.global.b32 $0, [$1];", False),
        ("ld.acquire.cta.global.b32 $0, [$1];", True),
        ("fence.acq_rel.gpu; ld.global.b32 $0, [$1];", False),
        ("membar.cta; ld.global.b32 $0, [$1];", True),
        ("membar.gl; ld.global.nc.b32 $0, [$1];", True),
    ],
)
def test_inline_ptx(text, cached):
    with flagged(cached):
        run("nvidia", text)


@pytest.mark.parametrize("gpu", ["nvidia", "intel"])
@pytest.mark.parametrize("form", ["empty", "look first", "counting", "masked"])
def test_any_form_of_wait_whether_or_not_it_has_to_wait(gpu, form):
    """Where LLVM sees the load, it moves it out of the empty loop, and forgets its line."""
    line = "while seen" if (gpu, form) == ("intel", "empty") else r"(seen|got) = tl.load\("
    # A loop that counts is not seen to wait, so no later program would start.
    for step in (-1,) if form == "counting" else (-1, 1):
        with flagged(detail=rf"\n  at [^\n]*\n    {line}"):
            run(gpu, "plain", form, step)
        if form != "masked":
            run(gpu, "atomic", form, step)


@pytest.mark.parametrize("gpu", ["nvidia", "intel"])
def test_a_wait_whose_address_moves_on_is_flagged_when_it_waits(gpu):
    with flagged():
        run(gpu, "plain", "moving", 1)
    run(gpu, "atomic", "moving", 1)


@pytest.mark.parametrize("gpu", ["nvidia", "amd"])
def test_an_acquire_in_the_loop_refreshes_the_cache_if_it_is_wide_enough(gpu):
    for step in (-1, 1):
        run(gpu, "plain", "gpu", step)
        with flagged():
            run(gpu, "plain", "cta", step)


def test_the_error_says_where_and_what_to_write():
    with flagged() as caught:
        run("nvidia", "plain", "masked")
    first, program, _, load, _, write = str(caught.value).splitlines()
    assert caught.value.kind == KIND and program == "  in program (1, 0, 0) of relay on nvidia:sm_90"
    assert "byte 4 of tensor 'flags'" in first and 'tl.atomic_add(pointer, 0, sem="relaxed")' in first
    assert "got = tl.load(" in load and "tl.atomic_add(own, 1)" in write
    run("nvidia", "plain", "masked", sanitize=False)


@triton.jit
def no_wait(data, flags, out, step, FORM: tl.constexpr):
    """Each program writes `data` for the next to read, in a loop that does not wait on that load."""
    own, turns = tl.program_id(0) + 1, 0
    if FORM == "goal":
        while tl.atomic_add(flags + own + step, 0, sem="relaxed") < tl.load(data + 8):
            turns = tl.load(data + 9)
    elif FORM == "unchanged":
        while tl.load(data + 8) == 0:
            tl.debug_barrier()
    else:
        while tl.atomic_add(flags + own + step, 0) == 0:
            pass
        theirs = data + own + step
        if FORM == "bound":
            while turns < tl.load(theirs):
                tl.debug_barrier()
                turns += 1
        elif FORM == "chase":
            turns = own + step
            while turns != 5:
                turns = tl.load(data + turns)
        elif FORM == "own writes":
            while tl.load(theirs) > 0:
                tl.debug_barrier()
                tl.store(theirs, 0)
                tl.debug_barrier()
        else:
            count = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,))
            while tl.load(count) < tl.load(theirs):
                tl.store(count, tl.load(count) + 1)
            turns = tl.load(count)
    tl.store(out + own, turns)
    tl.store(data + own, 5)
    tl.debug_barrier()
    tl.atomic_add(flags + own, 1)


@pytest.mark.parametrize("gpu", ["nvidia", "intel"])
@pytest.mark.parametrize(
    ("form", "turns"),
    [("goal", None), ("unchanged", 0), ("bound", 5), ("chase", 5), ("own writes", 0), ("shared", 5)],
)
def test_loops_that_end_by_other_means(gpu, form, turns):
    for step in (-1, 1):
        data = torch.tensor([5, 0, 0, 0, 5, 0, 0, 0, 1, 7], dtype=torch.int32)
        flags, out = torch.tensor([1, 0, 0, 0, 1], dtype=torch.int32), torch.full([5], -1, dtype=torch.int32)
        with emulate(gpu):
            no_wait[(PROGRAMS,)](data, flags, out, step, form, num_warps=2)
        waited = [7 * (step > 0)] * 2 + [0]
        assert out[1:4].tolist() == (waited if turns is None else [turns] * PROGRAMS)


def test_a_wait_that_nothing_ends_is_still_a_deadlock():
    flags = torch.zeros(5, dtype=torch.int32)
    with emulate("intel"), pytest.raises(SanitizerError, match=r"^deadlock"):
        relay[(PROGRAMS,)](flags, flags, -1, "plain", "empty", num_warps=2)
