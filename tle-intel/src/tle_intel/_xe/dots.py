"""`tl.dot` as DPAS, after Khronos' cl_intel_subgroup_matrix_multiply_accumulate."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tle_intel._limits import LANES
from tle_intel._xe.shares import COLUMNS, Share, split
from tle_intel._xe.threads import Thread, vector
from triton_tle import ir

#: The rows of one instruction. It has a column for each lane.
_ROWS = 8
#: The narrowest transposed read, in bits.
_TRANSPOSED_ROW = 256


class _Instruction(NamedTuple):
    symbol: str
    depth: int
    sums: str


_INSTRUCTIONS = {
    "f16": _Instruction("_Z38intel_sub_group_f16_f16_matrix_mad_k16Dv8_sDv8_iDv8_f", 16, "f32"),
    "bf16": _Instruction("_Z40intel_sub_group_bf16_bf16_matrix_mad_k16Dv8_sDv8_iDv8_f", 16, "f32"),
    "i8": _Instruction("_Z36intel_sub_group_i8_i8_matrix_mad_k32Dv8_sDv8_iS0_", 32, "i32"),
}


def is_dpas(op: Operation) -> bool:
    if op.name != "tt.dot":
        return False
    a, b, c = map(ir.type_of, op.operands)
    if len(c.shape) != 2 or a.element != b.element or a.element not in _INSTRUCTIONS:
        return False
    instruction = _INSTRUCTIONS[a.element]
    fits = c.shape[0] >= _ROWS and c.shape[1] >= LANES and a.shape[1] >= instruction.depth
    return fits and c.element in (instruction.sums, "f16")


class Plan(NamedTuple):
    a: Share
    b: Share
    c: Share


def plan(dot: Operation, groups: int, a_is_column_major: bool, rows_first: bool) -> Plan:
    """A sub-group holds a rectangle of the sums, and all of A's rows and B's columns that it needs."""
    a, b = ir.type_of(dot.operands[0]), ir.type_of(dot.operands[1])
    (m, k), n = a.shape, b.shape[1]
    least = _TRANSPOSED_ROW // a.bits if a_is_column_major else _ROWS
    (rows, columns), steps = split((m, n), (least, LANES), groups, rows_first)
    # A plain read gives a lane two adjacent bytes of a row. A transposed one cannot.
    run = 2 if a.bits == 8 and not a_is_column_major else 1
    return Plan(
        Share.of((rows, k), tuple((0, run * by) for _, by in COLUMNS), tuple((down, 0) for down, _ in steps)),
        Share.of((k, columns), COLUMNS, tuple((0, right) for _, right in steps)),
        Share.of((rows, columns), COLUMNS, steps),
    )


def _source(operand: SSAValue) -> SSAValue:
    """Without the change to the layout that Triton's own dot wants."""
    convert = ir.producer(operand, "ttg.convert_layout")
    return convert.operands[0] if convert else operand


def lower_dot(dot: Operation, plan: Plan) -> None:
    thread = Thread(dot)
    left, right, start = map(_source, dot.operands)
    factor, result = ir.type_of(left), ir.type_of(dot.results[0])
    symbol, depth, element = _INSTRUCTIONS[factor.element]
    if result.element != element:
        start = thread.value("arith.extf", [start], ir.type_of(start).of(element))
    a = thread.unpack(left, plan.a, f"i{factor.bits}")
    b = thread.unpack(right, plan.b, f"i{factor.bits}")
    c = thread.unpack(start, plan.c, element)

    # The order of the terms is free, so B's rows are taken in the order in which the lanes hold A's columns.
    held = [column for row, column in plan.a.elements if row == 0 and column < depth]
    terms = [lane * plan.a.lanes[0][1] + column for lane in range(LANES) for column in held]
    tops, lefts = range(0, plan.c.shape[0], _ROWS), range(0, plan.c.shape[1], LANES)
    steps = range(0, factor.shape[1], depth)
    rows = {
        (i, k): thread.join([a[i + row, k + at] for row in range(_ROWS) for at in held], vector(_ROWS, "i16"))
        for i, k in product(tops, steps)
    }
    columns = {
        (k, j): thread.join([b[k + term, j] for term in terms], vector(8, "i32"))
        for k, j in product(steps, lefts)
    }
    for i, j in product(tops, lefts):
        places = [(i + row, j) for row in range(_ROWS)]
        sums = thread.join([c[place] for place in places], vector(_ROWS, element))
        for k in steps:
            sums = thread.call(symbol, [rows[i, k], columns[k, j], sums], vector(_ROWS, element))
        c.update(zip(places, thread.parts(sums, _ROWS, element), strict=True))

    total = thread.pack(c, plan.c, result.shape)
    if result.element != element:
        total = thread.value("arith.truncf", [total], ir.type_of(total).of(result.element))
    ir.replace(dot, [thread.in_layout(total, result.encoding)])
