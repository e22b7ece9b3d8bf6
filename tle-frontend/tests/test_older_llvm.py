"""Newer spellings of LLVM IR, and what an older LLVM gets in their place."""

import pytest

from triton_tle.offline._older import older

SPELLINGS = {
    "fmul float %a, f0x3FB8AA3B": "fmul float %a, 0x3FF7154760000000",
    "fmul float %a, 3.000000e-01": "fmul float %a, 0x3FD3333340000000",
    "fadd half %a, 9.997550e-02": "fadd half %a, 0xH2E66",
    "store bfloat 1.000980e-01, ptr %p": "store bfloat 0xR3DCD, ptr %p",
    "store bfloat +nan(0x3F), ptr %p": "store bfloat 0xR7FFF, ptr %p",
    "fadd double -inf, +qnan": "fadd double 0xFFF0000000000000, 0x7FF8000000000000",
    "phi float [ -0.000000e+00, %1 ], [ +snan(0x1), %2 ]": (
        "phi float [ 0x8000000000000000, %1 ], [ 0x7FF0000020000000, %2 ]"
    ),
    "fadd float %1.5, 0x3FF0000000000000": "fadd float %1.5, 0x3FF0000000000000",
    "icmp samesign ult i32 %a, 3": "icmp ult i32 %a, 3",
    "getelementptr inbounds nuw i8, ptr %p, i64 4": "getelementptr inbounds i8, ptr %p, i64 4",
    "add nuw nsw i32 %a, 1": "add nuw nsw i32 %a, 1",
    "call range(i32 0, 9) i32 @f(ptr noundef captures(none) %p) #3": "call i32 @f(ptr %p)",
}


@pytest.mark.parametrize("new", SPELLINGS)
def test_spelling(new):
    assert older(new) == SPELLINGS[new]
