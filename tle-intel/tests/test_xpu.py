"""Intel's own Triton: a stand-in for its backend, and PyPI's older release for the IR that is handed over."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from intel_kernels import RELEASE, aligned, copy_block, matrix, multiply, paths, store_block
from intel_tools import disassemble, needs_tools
from stand_in import PVC, intel_triton
from triton.tools.tensor_descriptor import TensorDescriptor

import tle_intel
from tle_intel._lowering import SubGroups
from tle_intel._xpu import ANNOTATION
from tle_testing.errors import refused
from tle_testing.kernels import run_halves, run_offsets_of_keys, run_ring_beside_loads

XPU = os.environ.get("TLE_XPU_PATH")
needs_xpu = pytest.mark.skipif(not XPU, reason="needs TLE_XPU_PATH, a folder with PyPI's triton-xpu 3.3.0b1")
block_pointers = pytest.mark.skipif(RELEASE >= (3, 8), reason="this Triton hands over no block pointers")
KINDS = ["descriptor", pytest.param("pointer", marks=block_pointers)]

_BLOCK_LOAD = r"tt\.descriptor_load|tt\.load .* !tt\.ptr<tensor"


def block_loads(kernel):
    return len(re.findall(_BLOCK_LOAD, kernel.metadata.handed_over))


@pytest.mark.parametrize("kind", KINDS)
def test_the_host_is_given_a_block_load_only_under_the_guard(xe, kind):
    source, out = aligned(4096, torch.float16), torch.zeros(4, 32, dtype=torch.float16)
    legal = {"start": 0, "rows": 3, "columns": 40, "pitch": 48, "y": 1, "x": 16}
    changes = [{}, {"x": -2}, {"start": 8}, {"columns": 30}, {"pitch": 44}, {"x": 15}, {"rows": 0}]
    with intel_triton(forced_lanes=16, marks_block_loads=True):
        for change in changes:
            start, rows, columns, pitch, y, x = values = (legal | change).values()
            kernel = copy_block[(1,)](out, source, *values, 4, 32, kind, "nan", num_warps=1)
            padded = torch.full((8, 64), float("nan"), dtype=torch.float16)
            padded[:rows, 2 : 2 + columns] = source[start:][: 3 * pitch].view(3, pitch)[:rows, :columns]
            sign = -1 if change in changes[:2] else 1
            expected = sign * padded[y : y + 4, 2 + x : 34 + x]
            torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True, msg=str(change))
    assert paths(kernel) == [("guarded", "base alignment", "width", "height", "pitch", "x offset")]


@pytest.mark.parametrize("kind", KINDS)
def test_one_guard_stands_before_the_loop_of_a_matmul(xe, kind):
    with intel_triton(forced_lanes=16):
        for spare in (0, 2):
            a, b = matrix(9, 40, torch.float16, spare=spare), matrix(40, 36, torch.float16)
            got, expected, kernel = multiply(a, b, (8, 16, 16), kind, num_warps=4)
            assert torch.equal(got, expected)
    shape = re.findall(rf"scf\.if|scf\.for|else|tt\.dot|{_BLOCK_LOAD}|tt\.load", kernel.metadata.handed_over)
    shape = ["block" if re.match(_BLOCK_LOAD, word) else word for word in shape]
    assert " ".join(shape) == "scf.if scf.for block block tt.dot else scf.for tt.load tt.load tt.dot"


@triton.jit(do_not_specialize=["step"])
def drifting(out, a, b, step):
    left = tl.make_tensor_descriptor(a, [8, 64], [64, 1], [8, 16])
    right = tl.make_tensor_descriptor(b, [16, 32], [32, 1], [16, 16]).load([0, 0])
    total = tl.zeros((8, 16), tl.float32)
    for i in range(4):
        total += tl.dot(left.load([0, i * step]), right)
    store_block(out, total)


def test_a_guard_that_changes_stays_in_its_loop(xe):
    a, b, out = matrix(8, 64, torch.float16), matrix(16, 32, torch.float16), torch.zeros(8, 16)
    with intel_triton(forced_lanes=16, marks_block_loads=True):
        drifting[(1,)](out, a, b, 3)
    blocks = (a[:, 3 * i : 3 * i + 16].float() * (1 if i % 2 else -1) for i in range(4))
    assert torch.equal(out, sum(blocks) @ -b[:, :16].float())


@triton.jit
def narrow(out, source, blocks):
    mine = tl.make_tensor_descriptor(source, [4, 16], [16, 1], [4, 16])
    store_block(out, mine.load([0, 0]) + blocks.load([0, 0]))


@pytest.mark.parametrize(
    ("has_block_reads", "expected", "count"),
    [(True, [("ordinary", "width"), ("host", "origin")], 1), (False, None, 2)],
)
def test_what_is_kept_from_the_host_and_what_is_left_to_it(xe, has_block_reads, expected, count):
    source, out = matrix(4, 16, torch.float16), torch.zeros(4, 16, dtype=torch.float16)
    with intel_triton(forced_lanes=16, has_subgroup_2d_block_io=has_block_reads):
        kernel = narrow[(1,)](out, source, TensorDescriptor.from_tensor(source, [4, 16]), num_warps=1)
    assert torch.equal(out, 2 * source)
    assert block_loads(kernel) == count
    assert (paths(kernel) if hasattr(kernel.metadata, "tle_block_loads") else None) == expected


def test_a_kernel_with_tle_gets_sixteen_lanes(xe):
    with intel_triton():
        assert run_offsets_of_keys(16).metadata.warp_size == 16
    with intel_triton(forced_lanes=32), pytest.raises(triton.CompilationError, match="compiler chose 32"):
        run_offsets_of_keys(16)


def test_the_limit_on_threads_counts_sixteen_lanes(xe):
    @triton.jit
    def reverse(out):
        i = tl.arange(0, 1024)
        buffer = tle.gpu.alloc([1024], tl.int32, init_value=i)
        tl.store(out + i, tl.load(tle.gpu.local_ptr(buffer, (1023 - i,))))

    out = torch.zeros(1024, dtype=torch.int32)
    with intel_triton():
        assert reverse.warmup(out, grid=(1,), num_warps=64).metadata.warp_size == 16
        with pytest.raises(triton.OutOfResources, match="16 lanes here, so use num_warps=64"):
            reverse.warmup(out, grid=(1,), num_warps=128)


def test_an_offset_from_a_buffer_is_kept_from_the_pipeliner(xe, monkeypatch, tmp_path):
    with intel_triton(forced_lanes=16):
        assert run_ring_beside_loads(descriptor=True).metadata.num_stages == 1
        monkeypatch.setattr(tle_intel.Intel, "unpipelined", lambda *_: {})
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "broken"))
        with refused("Triton copied"):
            run_ring_beside_loads(descriptor=True)


def test_16_bit_atomics_are_loops(xe, monkeypatch, tmp_path):
    with intel_triton():
        run_halves(torch.float16)
        monkeypatch.setattr(SubGroups, "word_atomics", False)
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "broken"))
        with pytest.raises(RuntimeError, match="OpAtomic"):
            run_halves(torch.float16)


def compile_with_xpu(folder, **sources):
    """Each source is IR of the stage that its name ends in."""
    for name, text in sources.items():
        (folder / name.replace("_", ".")).write_text(text)
    script, library = (
        Path(__file__).with_name("compile_with_xpu.py"),
        Path(tle_intel.__file__).with_name("device.ll"),
    )
    command = [sys.executable, "-S", script, json.dumps(PVC), library, *ANNOTATION, *sorted(folder.iterdir())]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": XPU})
    assert done.returncode == 0, done.stderr


@triton.jit
def plain_matmul(out, a, b, k, WIDTH: tl.constexpr):
    left = tl.make_block_ptr(a, (32, WIDTH or k), (k, 1), (0, 0), (32, 16), (1, 0))
    right = tl.make_block_ptr(b, (k, WIDTH or k), (k, 1), (0, 0), (16, 32), (1, 0))
    total = tl.zeros((32, 32), tl.float32)
    for _ in range(0, k, 16):
        total += tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)))
        left, right = tl.advance(left, (0, 16)), tl.advance(right, (16, 0))
    store_block(out, total)


@needs_xpu
@block_pointers
def test_intels_compiler_makes_block_reads_of_what_it_is_handed(xe, tmp_path):
    """Left to itself, it also reads a matrix as a block whose rows have only 32 bytes."""

    def handed_over(width, **properties):
        with intel_triton(forced_lanes=16, stops_after_ttir=True, **properties):
            kernel = plain_matmul.warmup(torch.float32, torch.float16, torch.float16, 64, width, grid=(1,))
        return kernel.metadata.handed_over

    unchecked = handed_over(16, has_subgroup_2d_block_io=False)
    compile_with_xpu(
        tmp_path, guarded_ttir=handed_over(0), narrow_ttir=handed_over(16), unchecked_ttir=unchecked
    )
    for name, reads in {"guarded": True, "narrow": False, "unchecked": True}.items():
        llir = (tmp_path / f"{name}.llir").read_text()
        assert ("2d_block_read_16b" in llir, "2d_block_read_transform_16b" in llir) == (reads, reads), name
        assert "matrix_mad_k16" in llir
        assert (tmp_path / f"{name}.spv").read_bytes()[:4] == b"\x03\x02\x23\x07"


@needs_xpu
@needs_tools
@pytest.mark.skipif(RELEASE != (3, 6), reason="triton-xpu 3.3 cannot read this TTGIR")
@pytest.mark.parametrize("halves", [None, torch.float16, torch.bfloat16, torch.int16])
def test_intels_compiler_lowers_the_language(xe, tmp_path, halves):
    with intel_triton():
        ttgir = (run_halves(halves) if halves else run_offsets_of_keys(16)).asm["ttgir"]
    target = 'ttg.target = "xpu", triton_intel_gpu.target_arch = "spir64"'
    compile_with_xpu(tmp_path, language_ttgir=re.sub(r'ttg\.target = ".*?"', target, ttgir))
    assembly = disassemble((tmp_path / "language.spv").read_bytes(), tmp_path)
    for instruction in (
        r"load\.slm",
        r"store\.slm",
        r"atomic_icas\.slm" if halves else r"atomic_i(add|inc)\.slm",
    ):
        assert re.search(instruction, assembly), instruction
