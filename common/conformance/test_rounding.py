"""By default `[4, 48]` becomes `[4, 64]`. Whatever could be surprised by that says so."""

import linecache
import warnings

import pytest
import torch
import triton

from tle_testing.source import kernel_from, module_from

HELPER = "@triton.jit(noinline=True)\ndef after(pointer, n):\n    return pointer + n\n\n\n"
#: Each with the part of it that is the arithmetic.
ARITHMETIC = {
    "pointer = first + n": "first + n",
    "pointer = tle.gpu.local_ptr(rows.slot(1), (9,)) - n": "- n",
    "pointer = after(first, n)": "pointer + n",
    "pointer = first\n    for _ in range(n):\n        pointer += 1": "pointer += 1",
    "pointer = (first if n > 1 else tle.gpu.local_ptr(other, (0,))) + n": "+ n",
    "pointer = (first.to(tl.int64) + 4 * n).to(first.dtype)": "4 * n",
    "pointer = tle.gpu.local_ptr(tle.gpu.alloc([64], tl.int32, alias=rows), (0,)) + n": "+ n",
}


def warnings_of(target, folder, statement, shape="[4, 48]"):
    body = f"""@triton.jit
def kernel(y, n):
    rows, other = tle.gpu.alloc({shape}, tl.int32, init_value=7), tle.gpu.alloc([64], tl.int32, init_value=7)
    first = tle.gpu.local_ptr(rows, (0, 0))
    {statement}
    tl.store(y, tl.load(pointer))"""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        module_from(HELPER + body, folder / "kernel.py").kernel[(1,)](y := target.zeros(1), 3)
    target.expect(y, [7])
    return [warning for warning in seen if "nv_mma_shared_layout=False" in str(warning.message)]


@pytest.mark.parametrize("statement", ARITHMETIC)
def test_arithmetic_in_a_rounded_buffer_warns_at_its_line(target, tmp_path, monkeypatch, statement):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # A cached kernel names an earlier run's file.
    seen = warnings_of(target, tmp_path, statement)
    assert seen
    for warning in seen:
        assert "[4, 48] was rounded up to [4, 64]" in str(warning.message)
        assert ARITHMETIC[statement] in linecache.getline(warning.filename, warning.lineno)


@pytest.mark.parametrize(
    "shape, statement",
    [
        ("[4, 48]", "pointer = tle.gpu.local_ptr(rows.slot(n).subslice(n, 8), (n,))"),
        ("[4, 48]", "pointer = tle.gpu.local_ptr(other, (0,)) + n"),
        ("[4, 64]", "pointer = first + n"),
        ("[48, 4]", "pointer = first + n"),
    ],
)
def test_no_warning_where_rounding_moves_nothing(target, tmp_path, shape, statement):
    assert not warnings_of(target, tmp_path, statement, shape)


@pytest.mark.compiler
def test_a_kernel_from_the_cache_warns_too(target, tmp_path):
    assert all(warnings_of(target, tmp_path, "pointer = first + n") for _ in range(2))


def test_the_shape_can_be_kept(target, tmp_path):
    body = """
rows, f = tle.gpu.alloc([4, 48], tl.int32, nv_mma_shared_layout=False), tl.arange(0, 256)
tl.store(tle.gpu.local_ptr(rows, (0, 0)) + f, f, f < 192)
tl.store(y, tl.load(tle.gpu.local_ptr(rows, (1, 0))))"""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        kernel_from(body, "y", tmp_path)[(1,)](y := target.zeros(1))
    target.expect(y, torch.tensor([48]))


@pytest.mark.compiler
def test_running_out_of_memory_names_the_rounding(target, tmp_path):
    body = "rows = tle.gpu.alloc([144, 144], tl.int32)\ntl.atomic_add(tle.gpu.local_ptr(rows, (0, 0)), 1)"
    advice = r"rows \[144, 144\] was rounded up to \[256, 256\].*nv_mma_shared_layout=False"
    with pytest.raises(triton.OutOfResources, match=advice):
        kernel_from(body, "y", tmp_path)[(1,)](target.zeros(1))
