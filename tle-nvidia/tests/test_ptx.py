"""The instructions that kernels get. The conformance suite checks what they compute."""

import re
from collections import Counter

import pytest
import torch
import triton

from tle_testing.source import kernel_from

pytestmark = [pytest.mark.compiler, pytest.mark.target("emulate:nvidia")]


@pytest.fixture
def build(target, tmp_path):
    def run(body, dtype=torch.int32, n=1024, **options):
        x, y = target.zeros(4096, dtype=dtype), target.zeros(4096, dtype=dtype)
        return kernel_from(body, "x, y, n", tmp_path).warmup(x, y, n, grid=(1,), **options)

    return run


def opcodes(kernel):
    """How often each instruction appears. A predicated one is counted under `@` as well."""
    found = re.findall(r"(?m)(?:^\s+|; )(@\S+ )?([a-z][\w.:]+)\s", kernel.asm["ptx"])
    return Counter([name for _, name in found] + [f"@{name}" for guard, name in found if guard])


def matching(kernel, pattern):
    return {name: count for name, count in opcodes(kernel).items() if re.match(pattern, name)}


def barriers(kernel):
    return sum(matching(kernel, r"bar(rier)?\.(cta\.)?sync").values())


ROTATE = """
i = tl.arange(0, 1024)
base = tle.gpu.local_ptr(tle.gpu.alloc([2048], x.dtype.element_ty), (0,))
tl.store(base + i + {start}, tl.load(x + i), {mask})
tl.store(y + i, tl.load(base + (i + 256) % 1024 + {start}, {mask}))
"""


@pytest.mark.parametrize("dtype, count", [(torch.float16, 1), (torch.int32, 2)])
@pytest.mark.parametrize("mask", ["None", "i < n"])
def test_aligned_accesses_move_sixteen_bytes(build, dtype, count, mask):
    kernel = build(ROTATE.format(start=0, mask=mask), dtype)
    assert matching(kernel, r"(ld|st)\.shared") == {"st.shared.v4.b32": count, "ld.shared.v4.b32": count}
    assert barriers(kernel) == 1


def test_a_mask_that_may_split_a_vector_keeps_the_vector_for_threads_that_it_does_not(build):
    found = matching(build(ROTATE.format(start=0, mask="i < n"), n=1001), r"@(ld|st)\.shared")
    assert found["@ld.shared.v4.b32"] == found["@st.shared.v4.b32"] == 2


def test_accesses_of_unproven_alignment_are_scalar(build):
    kernel = build(ROTATE.format(start="n", mask="None"), n=3)
    assert matching(kernel, r"(ld|st)\.shared") == {"st.shared.b32": 8, "ld.shared.b32": 8}


def test_atomics_are_native_and_need_no_barrier_between_them(build):
    body = """
counts = tle.gpu.alloc([128], tl.int32, init_value=0)
for step in tl.static_range(3):
    tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(x + 128 * step + tl.arange(0, 128)),)), 1)
tl.store(y + tl.arange(0, 128), counts.load())
"""
    kernel = build(body)
    assert matching(kernel, "red|atom") == {"red.relaxed.cta.shared.add.u32": 3}
    assert barriers(kernel) == 2


SCAN = """
i = tl.arange(0, {size})
exclusive, total = tle.cumsum(tl.load(x + i))
tl.store(y + i, exclusive * total)
"""


@pytest.mark.parametrize("size, warps", [(32, 1), (32, 4), (1024, 4), (4096, 4), (4096, 32)])
def test_an_integer_scan_adds_under_the_shuffles_predicate(build, size, warps):
    kernel = build(SCAN.format(size=size), num_warps=warps)
    found = opcodes(kernel)
    assert found["shfl.sync.up.b32"] == found["@add.s32"] >= 5
    assert barriers(kernel) <= (2 if size > 32 else 0)


@pytest.mark.parametrize(
    "dtype, add",
    [(torch.float16, "f16"), (torch.bfloat16, "f32"), (torch.float32, "f32"), (torch.float64, "f64")],
)
def test_a_float_scan_takes_a_typed_add(build, dtype, add):
    kernel = build(SCAN.format(size=1024), dtype)
    found = opcodes(kernel)
    assert found["shfl.sync.up.b32"] >= 5 and not found["@add.s32"]
    assert sum(matching(kernel, rf"add(\.rn)?\.{add}").values()) >= 5
    assert barriers(kernel) <= 2


def test_a_wide_integer_scan_takes_a_wide_add(build):
    found = opcodes(build(SCAN.format(size=1024), torch.int64))
    assert found["add.s64"] >= 5 and not found["@add.s32"]


TILES = """
whole = tl.load(x + tl.arange(0, 4096))
tile = tle.extract_tile(whole, {index}, [1024])
tl.store(y + tl.arange(0, 4096), tle.insert_tile(whole, tile + 1, 0))
"""


def test_a_static_tile_of_whole_registers_moves_no_data(build):
    kernel = build(TILES.format(index=2))
    assert kernel.metadata.shared == 0
    assert not matching(kernel, r"shfl|bar|\w+\.shared")


@pytest.mark.parametrize("debug", [False, True])
def test_a_run_time_tile_index_is_asserted_in_debug_mode_alone(build, debug):
    kernel = build(TILES.format(index="n"), debug=debug)
    assert ("tile index is outside the grid of [4] tiles" in kernel.asm["ttir"]) == debug
    assert ("__assertfail" in kernel.asm["ptx"]) == debug


def test_tritons_own_scratch_memory_counts_towards_the_limit(build):
    body = """
i = tl.arange(0, 64)
base = tle.gpu.local_ptr(tle.gpu.alloc([LIMIT - 16], tl.int8), (0,))
tl.store(base + i, 1)
p = i[:, None] * 64 + i[None, :]
tl.store(y + p, tl.trans(tl.load(x + p)) + tl.load(base + n))
"""
    limit = {80: 163, 90: 227, 100: 227}.get(triton.runtime.driver.active.get_current_target().arch)
    if limit is None:
        pytest.skip("knows the limits of sm_80, sm_90 and sm_100")
    with pytest.raises(triton.OutOfResources, match=r"Triton's own scratch memory \d+\. Shrink"):
        build(body.replace("LIMIT", str(limit * 1024)))


def test_select_reads_an_unaligned_row_in_vectors(build):
    body = "tl.store(y + tl.arange(0, 1), tle.select(x + n, n, 1, expected_length=256)[1])"
    assert "ld.global.v4" in build(body, n=1001, num_warps=1).asm["ptx"]
