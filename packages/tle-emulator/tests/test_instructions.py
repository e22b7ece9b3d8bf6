"""Instructions and control flow that stock Triton does not produce, but a lowering may."""

import pytest
import torch
from written_ir import BARRIER, ptx, run

from tle_emulator import UnsupportedError
from tle_emulator._llvm import syntax

RESULT = "store i32 %result, ptr addrspace(1) %out, align 4"
ACTIVE = "call i64 @llvm.amdgcn.ballot.i64(i1 true)"


def test_lanes_meet_again_after_a_branch_laid_out_backwards():
    out, _ = run(
        f"""%few = icmp ult i32 %tid, 5
        br i1 %few, label %side, label %join
        join:
        %before = phi i64 [ %inside, %side ], [ 0, %entry ]
        %after = {ACTIVE}
        %sum = add i64 %before, %after
        %result = trunc i64 %sum to i32
        {RESULT}
        ret void
        side:
        %inside = {ACTIVE}
        br label %join
        unused:""",
        "amd",
        warps=1,
    )
    assert out == [31 - 1] * 5 + [-1] * 59


def test_lanes_that_skip_a_branch_do_not_run_an_iteration_ahead():
    out, _ = run(
        f"""br label %loop
        loop:
        %i = phi i32 [ 0, %entry ], [ %next, %latch ]
        %turn = and i32 %tid, 3
        %now = icmp eq i32 %turn, %i
        br i1 %now, label %body, label %latch
        body:
        %mask = {ACTIVE}
        %result = trunc i64 %mask to i32
        {RESULT}
        br label %latch
        latch:
        %next = add i32 %i, 1
        %more = icmp ult i32 %next, 3
        br i1 %more, label %loop, label %exit
        exit:""",
        "amd",
        warps=1,
    )
    assert out == [0x11111111, 0x22222222, 0x44444444, 0] * 16


def test_two_calls_of_one_function_are_different_places():
    out, _ = run(
        f"""%few = icmp ult i32 %tid, 4
        br i1 %few, label %left, label %right
        left:
        %a = call i32 @active()
        br label %join
        right:
        %b = call i32 @active()
        br label %join
        join:
        %result = phi i32 [ %a, %left ], [ %b, %right ]
        {RESULT}""",
        "amd",
        warps=1,
        functions=f"""define internal i32 @active() {{
          %mask = {ACTIVE}
          %low = trunc i64 %mask to i32
          ret i32 %low
        }}""",
    )
    assert out == [15] * 4 + [-16] * 60


def bits(value, dtype):
    return int.from_bytes(torch.tensor([value], dtype=dtype).view(torch.uint8).numpy().tobytes(), "little")


@pytest.mark.parametrize(
    ("operation", "dtype", "start", "operands", "want"),
    [
        ("add.u32", torch.int32, 5, [3], 5 + 3 * 512),
        ("add.u64", torch.int64, -1, [2**32], 2**41 - 1),
        ("min.s32", torch.int32, 5, [-3], -3),
        ("min.u32", torch.int32, 5, [-3], 5),
        ("max.s64", torch.int64, -5, [2**40], 2**40),
        ("and.b32", torch.int32, 12, [10], 8),
        ("or.b64", torch.int64, 12, [10], 14),
        ("xor.b32", torch.int32, 12, [10], 12),
        ("exch.b32", torch.int32, 12, [10], 10),
        ("cas.b16", torch.int16, 12, [12, 7], 7),
        ("cas.b64", torch.int64, 12, [11, 7], 12),
        ("add.noftz.f16", torch.float16, 1, [0.5], 257),
        ("add.noftz.bf16", torch.bfloat16, 1, [1], 256),
        ("add.f32", torch.float32, 1, [0.25], 129),
        ("add.f64", torch.float64, 1, [0.25], 129),
    ],
)
def test_predicated_shared_atomics_in_32_warps(operation, dtype, start, operands, want):
    width = f"b{8 * dtype.itemsize}"
    setup = "".join(f"mov.{width} v{i}, {bits(value, dtype)};" for i, value in enumerate(operands))
    names = ", ".join(f"v{i}" for i in range(len(operands)))
    text = f"""{{ .reg .pred p; .reg .b32 odd; .reg .{width} old, v<2>; {setup}
        st.shared.{width} [$1], {bits(start, dtype)}; bar.sync 0;
        and.b32 odd, $2, 1; setp.ne.b32 p, odd, 0;
        @p atom.shared.relaxed.cta.{operation} old, [$1], {names}; bar.sync 0;
        ld.shared.{width} old, [$1]; setp.eq.{width} p, old, {bits(want, dtype)}; selp.b32 $0, 1, 0, p; }}"""
    call = ptx(text.replace("\n", r"\0A"), "ptr addrspace(3) @global_smem", "i32 %tid", result="i32")
    assert run(f"%result = {call}\n{RESULT}", warps=32)[0] == [1] * 1024


def test_vectors_memset_and_cmpxchg_through_an_integer_address():
    out, _ = run(
        f"""%bytes = shl i32 %tid, 4
        %number = add i32 %bytes, ptrtoint (ptr addrspace(3) @global_smem to i32)
        %p = inttoptr i32 %number to ptr addrspace(3)
        call void @llvm.memset.p3.i32(ptr addrspace(3) align 16 %p, i8 1, i32 16, i1 false)
        %pair = cmpxchg ptr addrspace(3) %p, i32 16843009, i32 %tid monotonic monotonic, align 4
        %generic = addrspacecast ptr addrspace(3) %p to ptr
        %v = load <4 x i32>, ptr %generic, align 16
        %result = call i32 @llvm.vector.reduce.xor.v4i32(<4 x i32> %v)
        {RESULT}"""
    )
    assert out == [0x01010101 ^ i for i in range(64)]


def test_division_that_would_signal_on_the_host():
    out, _ = run(f"%divisor = sub i32 %tid, 1\n%result = sdiv i32 -2147483648, %divisor\n{RESULT}")
    assert out[3] == -(2**30)


@pytest.mark.parametrize(
    ("stride", "kind", "conflicts"),
    [
        (1, "i32", 0),
        (0, "i32", 0),
        (2, "i32", 1),
        (32, "i32", 31),
        (33, "i32", 0),
        (4, "i128", 0),
        (8, "i128", 4),
    ],
)
def test_bank_conflicts_and_barriers_per_line(stride, kind, conflicts):
    _, report = run(
        f"""%word = mul i32 %tid, {stride}
        %p = getelementptr i32, ptr addrspace(3) @global_smem, i32 %word
        store {kind} 0, ptr addrspace(3) %p, align 4
        {BARRIER}""",
        shared=16384,
    )
    assert report.lines == [("k.py", 3, 2, 2 * conflicts, 0), ("k.py", 4, 0, 0, 1)]
    assert str(report).splitlines()[1].split() == ["2", str(2 * conflicts), "0", "k.py:3"]


@pytest.mark.parametrize(
    ("gpu", "line", "name"),
    [
        ("nvidia", ptx("tcgen05.fence::before_thread_sync;"), "tcgen05.fence::before_thread_sync"),
        ("nvidia", ptx("add.s32 $0;", "i32 %tid"), "add.s32"),
        ("nvidia", "call void @llvm.nvvm.pm.event.mask(i16 1)", "llvm.nvvm.pm.event.mask"),
        ("nvidia", "call void @llvm.amdgcn.s.barrier()", "llvm.amdgcn.s.barrier"),
        ("nvidia", "call void @exit(i32 1)", "exit"),
        ("nvidia", "%v = va_arg ptr null, i32", "va_arg"),
        ("amd", ptx("s_endpgm"), "s_endpgm"),
    ],
)
def test_an_unknown_instruction_is_named(gpu, line, name):
    with pytest.raises(UnsupportedError, match=rf"unknown instruction: {name}.*\n  at k.py:1"):
        run(line, gpu)


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("float f0x3FB8AA3B", "float 0x3FF7154760000000"),
        ("float -inf", "float 0xFFF0000000000000"),
        ("float +nan(0x3F0000)", "float 0x7FFFE00000000000"),
        ("double +qnan", "double 0x7FF8000000000000"),
        ("half 9.997550e-02", "half 0xH2E66"),
        ("<2 x bfloat> splat (bfloat 1.000980e-01)", "<2 x bfloat> splat (bfloat 0xR3DCD)"),
    ],
)
def test_new_float_literals_are_respelled(new, old):
    module = syntax.parse(f"define void @f() {{\n  %x = fneg {new}\n}}")
    assert module.functions["f"].blocks["0"][0].operands == old
