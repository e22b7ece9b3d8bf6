"""Xe's block read and DPAS, called from LLVM IR as the specifications describe them, and Triton's kernels."""

import importlib.util

import pytest
import torch
from plain_kernels import CASES, assert_close, run_case

from tle_emulator import SanitizerError, emulate
from tle_emulator._arguments import locate
from tle_emulator._kernel import Kernel
from tle_emulator._session import Session
from tle_emulator._source import Source

pytestmark = pytest.mark.model(gpu="intel:pvc")

LEGAL = {"base": "%address", "width": 64, "height": 40, "pitch": 128, "x": 0, "y": 0}
LEGAL |= {"bits": 16, "columns": 16, "rows": 2, "blocks": 1, "transposed": 0, "vnni": 0}
HALF_LEAVE = "%few = icmp ult i32 %lane, 8\n  br i1 %few, label %in, label %gone\ngone:\n  ret void\nin:"


def run(body, result, data, dtype):
    """Each lane's `%result`, as a row of `dtype`."""
    length, _, element = result[1:-1].split()
    size = int(length) * (32 if element == "float" else int(element[1:])) // 8
    ir = f"""define spir_kernel void @k(ptr addrspace(1) %data, ptr addrspace(1) %out) {{
entry:
  %wide = call i64 @_Z12get_local_idj(i32 0)
  %lane = trunc i64 %wide to i32
  %address = ptrtoint ptr addrspace(1) %data to i64
  {body}
  %mine = getelementptr {result}, ptr addrspace(1) %out, i32 %lane
  store {result} %result, ptr addrspace(1) %mine, align 1
  ret void
}}"""
    session, out = Session("intel"), torch.zeros(16, size, dtype=torch.uint8)
    kernel = Kernel(Source("k", ir, 1, 256, (), {}, "/triton/"), session.target)
    kernel.launch(session, (1, 1, 1), [("data", data), ("out", out)])
    return out.view(dtype)


def surface(dtype):
    """40 rows, 128 bytes apart."""
    numbers = torch.randint(1, 127, (40 * 128 // dtype.itemsize,), generator=torch.Generator().manual_seed(0))
    return numbers.to(dtype).view(40, -1)


def read(result="<2 x i16>", before="", data=None, **changes):
    given = LEGAL | changes
    data = surface({8: torch.int8, 16: torch.int16}.get(given["bits"], torch.int32)) if data is None else data
    base, *extents, x, y, bits, columns, rows, blocks, transposed, vnni = given.values()
    numbers = ", ".join(
        f"i32 {n}" for n in (*(extent - 1 for extent in extents), x, y, bits, columns, rows, blocks)
    )
    name = "llvm.genx.GenISA.LSC2DBlockRead.v" + result[1:-1].replace(" x ", "")
    call = f"%result = call {result} @{name}(i64 {base}, {numbers}, i1 {transposed}, i1 {vnni}, i32 0)"
    return run(f"{before}\n  {call}", result, data, data.dtype), data


@pytest.mark.parametrize(
    ("result", "tile", "of_lane"),
    [
        ("<4 x i16>", {"rows": 4}, lambda m, i: m[:4, i]),
        ("<4 x i16>", {"blocks": 2}, lambda m, i: torch.cat([m[:2, i], m[:2, 16 + i]])),
        ("<2 x i16>", {"bits": 8, "columns": 32}, lambda m, i: m[:2, 2 * i : 2 * i + 2].flatten()),
        ("<32 x i8>", {"bits": 8, "rows": 8, "blocks": 4}, lambda m, i: m[:8, i:64:16].T.flatten()),
        ("<2 x i32>", {"bits": 32, "columns": 8, "rows": 4}, lambda m, i: m[i // 8 : 4 : 2, i % 8]),
        ("<8 x i32>", {"rows": 16, "vnni": 1}, lambda m, i: m[:16, i]),
        (
            "<16 x i32>",
            {"bits": 8, "rows": 32, "blocks": 2, "vnni": 1},
            lambda m, i: m[:32, i:32:16].T.flatten(),
        ),
        ("<8 x i32>", {"bits": 32, "columns": 8, "rows": 16, "transposed": 1}, lambda m, i: m[i, :8]),
    ],
)
def test_each_lane_gets_its_part_of_the_tile(result, tile, of_lane):
    lanes, data = read(result, **tile)
    assert torch.equal(lanes, torch.stack([of_lane(data, lane) for lane in range(16)]))


@pytest.mark.parametrize(("x", "y"), [(-4, -1), (24, 39), (32, 0), (0, 40), (-16, 0)])
def test_what_lies_outside_the_surface_is_zero(x, y):
    lanes, data = read(x=x, y=y)
    padded = torch.nn.functional.pad(data[:, :32], (16, 16, 2, 2))
    assert torch.equal(lanes.T, padded[2 + y : 4 + y, 16 + x : 32 + x])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base": "%moved", "before": "%moved = add i64 %address, 32"}, "no remainder modulo 64, but has 32"),
        ({"base": "ptrtoint (ptr addrspace(3) @global_smem to i64)"}, "global memory"),
        ({"width": 60}, "64 to 2\\^24 bytes, but has 60"),
        ({"width": 2**24 + 16, "pitch": 2**24 + 16}, "64 to 2\\^24 bytes"),
        ({"width": 66}, "multiple of 4 bytes"),
        ({"height": 0}, "1 to 2\\^24 rows"),
        ({"height": 2**24 + 1}, "1 to 2\\^24 rows"),
        ({"pitch": 48}, "pitch from its width"),
        ({"pitch": 2**24 + 16}, "pitch from its width"),
        ({"pitch": 72}, "multiple of 16 bytes, but has 72"),
        ({"x": 1}, "4-byte boundary"),
        ({"bits": 8, "columns": 32, "x": 2}, "4-byte boundary"),
        ({"rows": 64}, "tile"),
        ({"rows": 3}, "tile"),
        ({"blocks": 4}, "tile"),
        ({"columns": 32}, "tile"),
        ({"bits": 64}, "tile"),
        ({"vnni": 1, "rows": 8}, "tile"),
        ({"vnni": 1, "bits": 32, "rows": 16}, "tile"),
        ({"transposed": 1, "rows": 16}, "tile"),
        ({"transposed": 1, "vnni": 1}, "at most one"),
        ({"rows": 4}, "result of the tile's size"),
        ({"y": "%lane"}, "same operands in every lane"),
        (
            {"before": HALF_LEAVE},
            "16 active lanes, but has 8",
        ),
    ],
)
def test_an_illegal_read_is_a_fault(changes, message):
    with pytest.raises(SanitizerError, match=f"illegal operand.*{message}") as caught:
        read(**changes)
    assert caught.value.kind == "illegal operand"


def test_another_launch_may_run_while_a_tensor_is_looked_for(monkeypatch):
    """The search is Python code, so any other Python thread can get its turn there."""

    def interrupted(address):
        read()
        return locate(address)

    monkeypatch.setattr("tle_emulator._kernel.locate", interrupted)
    elsewhere = -surface(torch.int16)
    lanes, _ = read(base=elsewhere.data_ptr())
    assert torch.equal(lanes.T, elsewhere[:2, :16])


def test_a_surface_that_is_larger_than_its_memory_is_out_of_bounds():
    with pytest.raises(SanitizerError, match="out of bounds"):
        read(height=2**24, pitch=2**24, y=2**23)


@pytest.mark.parametrize(
    ("name", "dtype", "sums"),
    [
        ("_Z38intel_sub_group_f16_f16_matrix_mad_k16Dv8_sDv8_iDv8_f", torch.float16, "float"),
        ("_Z40intel_sub_group_bf16_bf16_matrix_mad_k16Dv8_sDv8_iDv8_f", torch.bfloat16, "float"),
        ("_Z36intel_sub_group_i8_i8_matrix_mad_k32Dv8_sDv8_iS0_", torch.int8, "i32"),
    ],
)
def test_dpas(name, dtype, sums):
    """A lane holds 16 bits of each row of A, a column of B, and a column of the sums."""
    generator, k = torch.Generator().manual_seed(0), 32 // dtype.itemsize
    a, b, c = (torch.randint(-9, 9, shape, generator=generator) for shape in ((8, k), (k, 16), (8, 16)))
    wide = torch.float32 if sums == "float" else torch.int32
    parts = a.view(8, 16, -1).transpose(0, 1).to(dtype), b.T.to(dtype), c.T.to(wide)
    data = torch.cat([part.reshape(16, -1).contiguous().view(torch.uint8) for part in parts], 1)
    types = {"a": ("<8 x i16>", 0), "b": ("<8 x i32>", 16), "c": (f"<8 x {sums}>", 48)}
    loads = "".join(
        f"%{part}.at = getelementptr [80 x i8], ptr addrspace(1) %data, i32 %lane, i32 {offset}\n"
        f"  %{part} = load {type_}, ptr addrspace(1) %{part}.at, align 1\n  "
        for part, (type_, offset) in types.items()
    )
    call = f"%result = call <8 x {sums}> @{name}(<8 x i16> %a, <8 x i32> %b, <8 x {sums}> %c)"
    assert torch.equal(run(loads + call, f"<8 x {sums}>", data, wide).T, (a @ b + c).to(wide))


@pytest.mark.skipif(
    not importlib.util.find_spec("tle_intel"), reason="needs tle-intel, for its offline target"
)
@pytest.mark.parametrize(
    "name",
    [
        *("softmax-1", "reductions", "histogram", "lock", "math-float32", "convert-bfloat16"),
        *("constants-bfloat16", "integer_division", "noinline_call", "matmul_small-int8"),
    ],
)
def test_plain_kernels_match_torch(name):
    with emulate("intel"):
        assert_close(*run_case(name, "cpu"), CASES[name][1])
