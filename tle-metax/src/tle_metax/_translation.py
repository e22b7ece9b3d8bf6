"""What replaces each of AMD's intrinsics and library calls in MACA LLVM IR."""

from __future__ import annotations

from tle_metax import _lanes
from triton_tle.offline import ARITHMETIC, Call, Machine, Rule, printing

_LAYOUT = (
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-i64:64-v16:16-v24:32-v32:32-v48:64"
    "-v96:128-v192:256-v256:256-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7"
)
_ASSERT = "call void @llvm.mxc.assertfail(ptr $1, ptr $1, i64 0, ptr $1)"
_SCOPES = {"wavefront": "warp", "workgroup": "block", "agent": "device"}
_MATH = (
    "a?(?:cos|sin|tan)h?|atan2|ceil|copysign|erfc?|exp|exp2|expm1|fabs|floor|fma|fmod|hypot|ilogb|[jy][01]"
    "|ldexp|lgamma|log|log10|log1p|log2|nearbyint|nextafter|pow|rint|round|r?sqrt|trunc"
)
#: The masks of `llvm.is.fpclass`.
_CLASSES = {"isnan": 3, "isinf": 516, "isfinite": 504}


def _grid_size(call: Call) -> str:
    """The dispatch packet counts the grid in threads."""
    axis = int(call.arguments[0][1])
    return f"""$tpacket = call ptr addrspace(4) @llvm.mxc.dispatch.ptr()
        $tblock.at = getelementptr i8, ptr addrspace(4) $tpacket, i64 {4 + 2 * axis}
        $tgrid.at = getelementptr i8, ptr addrspace(4) $tpacket, i64 {12 + 4 * axis}
        $tblock.short = load i16, ptr addrspace(4) $tblock.at, align 2
        $tgrid = load i32, ptr addrspace(4) $tgrid.at, align 4
        $tblock = zext i16 $tblock.short to i32
        $tcount = udiv i32 $tgrid, $tblock
        $r = zext i32 $tcount to i64"""


def _typed(call: Call, count: int | None = None) -> str:
    return ", ".join(f"{type_} ${index}" for index, (type_, _) in enumerate(call.arguments[:count]))


def _math(call: Call) -> str:
    """MetaX's library has the names of C's."""
    name = (call.name[1] or call.name[2]) + "f" * (call.name[3] == "32")
    return f"$r = call $T @mc_math_func_{name}({_typed(call)})"


def _bfloat16_mma(call: Call) -> str:
    """MetaX's instruction is twice as deep. Zeros in the same places of both factors add nothing."""
    widened = (
        f"""$twide{side} = shufflevector <2 x i16> ${side}, <2 x i16> zeroinitializer, \
<4 x i32> <i32 0, i32 1, i32 2, i32 3>
        $thalves{side} = bitcast <4 x i16> $twide{side} to <4 x half>\n"""
        for side in range(2)
    )
    factors = "<4 x half> $thalves0, <4 x half> $thalves1"
    return "".join(widened) + f"$r = call $T @llvm.mxc.mma.f32.16x16x2bf16({factors}, $T $2)"


_RULES: dict[str, Rule] = {
    r"llvm\.amdgcn\.workitem\.id\.x": "$r = call i32 @llvm.mxc.thread.id.x()",
    r"llvm\.amdgcn\.workgroup\.id\.([xyz])": lambda call: (
        f"$r = call i32 @llvm.mxc.block.id.{call.name[1]}()"
    ),
    r"__ockl_get_num_groups": _grid_size,
    # AMD's lowering orders memory by waiting for counters, and MetaX's by fences.
    r"llvm\.amdgcn\.s\.barrier": """fence syncscope("block") release
        call void @llvm.mxc.barrier()
        fence syncscope("block") acquire""",
    r"llvm\.amdgcn\.wave\.barrier": """fence syncscope("warp") release
        call void @llvm.mxc.barrier.warp()
        fence syncscope("warp") acquire""",
    r"llvm\.amdgcn\.s\.waitcnt|asm s_waitcnt [\w() ]+": 'fence syncscope("block") acq_rel',
    r"asm s_trap 2": "call void @llvm.trap()",
    r"llvm\.amdgcn\.mfma\.(f32\.16x16x16f16|f32\.16x16x4f32|i32\.16x16x16i8)": lambda call: (
        f"$r = call $T @llvm.mxc.mma.{call.name[1]}({_typed(call, 3)})"
    ),
    r"llvm\.amdgcn\.mfma\.f32\.16x16x8bf16": _bfloat16_mma,
    r"llvm\.amdgcn\.rsq\.f32": "$r = call float @mc_math_func_rsqrtf(float $0)",
    rf"(?:__ocml_({_MATH})_|llvm\.(sin|cos|exp|log|pow)\.)f(32|64)": _math,
    r"__ockl_mul_hi_u32": "$r = call i32 @mc_math_func_umulhi(i32 $0, i32 $1)",
    r"__ockl_mul_hi_u64": "$r = call i64 @mc_math_func_umul64hi(i64 $0, i64 $1)",
    rf"__ocml_({'|'.join(_CLASSES)})_f(\d+)": lambda call: (
        f"""\
        $tis = call i1 @llvm.is.fpclass.f{call.name[2]}({_typed(call)}, i32 {_CLASSES[call.name[1]]})
        $r = zext i1 $tis to $T"""
    ),
}


def machine(threads: int) -> Machine:
    return Machine(
        name="MetaX",
        triple="mxc-metax-macahca",
        layout=_LAYOUT,
        convention="metaxgpu_kernel",
        kernel_attributes=(
            f'"target-cpu"="xcore1000" "target-features"="+xcore1000" "metaxgpu-max-block-size"="{threads}"'
        ),
        scopes=_SCOPES | {f"{name}-one-as": scope for name, scope in _SCOPES.items()},
        rules=_RULES | _lanes.RULES | ARITHMETIC | printing("llvm.mxc.vprintf", _ASSERT),
        own=r"llvm\.mxc\..*|mc_math_func_\w+",
    )
