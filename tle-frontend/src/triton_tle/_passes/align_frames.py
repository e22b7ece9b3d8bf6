"""Aligns the scratch memory of a callee whose tensor cores or copy engine read swizzled buffers.

That hardware swizzles by address, so such a buffer must start at a multiple of up to 1024 bytes. Triton
aligns it within the callee's *frame*, but the frame itself only to 128, after whichever buffer of the caller
precedes it. So the callers' buffers are padded. Should a frame still be misaligned, an assertion fails.
"""

from __future__ import annotations

import math
import re
from typing import cast

from xdsl.ir import Operation

from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, detach
from triton_tle._ir.host import HostOp, Module, function_of, type_, type_of, walk

_ALIGNMENT = 1024
#: A swizzle repeats after this many rows.
_ROWS = 8
_DESCRIPTOR = re.compile(r"!ttg\.memdesc<((?:\d+x)+)(.+?), (.*)")
_CAST = "builtin.unrealized_conversion_cast"
_ANY_SLOT_COUNT = ("ttg.memdesc_index", "ttg.local_dealloc", _CAST)
_MESSAGE = "Triton misaligned the shared memory of this helper; let it be inlined, or move its dots out"


def align_frames(module: Module) -> None:
    ops = walk(module.root)
    callers = {function_of(op) for op in ops if op.name == "tt.call"}
    buffers = [cast(HostOp, op) for op in ops if op.name == "ttg.local_alloc"] if callers else []
    swizzled = {
        op: width
        for op in buffers
        if function_of(op) is not module.kernel and (width := _swizzle(module, op))
    }
    for op, width in swizzled.items():
        _assert_aligned(op, _ROWS * width)
    for op in buffers if swizzled else ():
        if function_of(op) in callers:
            _pad(op)


def _parts(buffer: HostOp) -> tuple[list[int], str, str]:
    """Its sizes, its element type, and the rest of its type from the encoding on."""
    sizes, element, rest = cast(
        re.Match[str], _DESCRIPTOR.fullmatch(type_of(buffer.results[0]).data)
    ).groups()
    return list(map(int, sizes[:-1].split("x"))), element, rest


def _swizzle(module: Module, buffer: HostOp) -> int:
    encoding = syntax.split(_parts(buffer)[2])[0]
    width = re.search(r"swizzlingByteWidth = (\d+)", module.aliases.get(encoding, encoding))
    return int(width[1]) if width else 0


def _pad(buffer: HostOp) -> None:
    """A ring, or the arena, gains slots until it ends at a multiple of the alignment."""
    properties = syntax.entries(buffer.property_text) | {"alignment": f"{_ALIGNMENT} : i32"}
    buffer.property_text = syntax.dictionary(properties)
    (slots, *sizes), element, rest = _parts(buffer)
    if buffer.operands or any(use.operation.name not in _ANY_SLOT_COUNT for use in buffer.results[0].uses):
        return
    slots += -slots % max(_ALIGNMENT // (math.prod(sizes) * type_(element).bytes), 1)
    padded = type_(f"!ttg.memdesc<{'x'.join(map(str, (slots, *sizes, element)))}, {rest}")
    buffer.results[0].replace_all_uses_with(
        Builder(buffer).value(buffer.name, [], padded, buffer.property_text)
    )
    detach(buffer)


def _assert_aligned(buffer: HostOp, alignment: int) -> None:
    build = Builder(cast(Operation, buffer.next_op))
    fields = type_(f"!llvm.struct<(ptr<3>{', i32' * len(_parts(buffer)[0])})>")
    opened = build.value(_CAST, buffer.results, fields)
    pointer = build.value("llvm.extractvalue", [opened], type_("!llvm.ptr<3>"), "position = array<i64: 0>")
    spare = build.arith("andi", build.value("llvm.ptrtoint", [pointer], type_("i32")), alignment - 1)
    build.host("tt.assert", [build.compare("eq", spare, 0)], [], f"message = {syntax.quote(_MESSAGE)}")
