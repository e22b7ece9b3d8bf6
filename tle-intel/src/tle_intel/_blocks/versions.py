"""Widens guards to take in the dots that their loads feed, and the loops in which they do not change.

Intel's compiler makes a block read only of a load that goes straight into a dot, and prefetches only such
loads. So the code from the load to the dot is copied: once for when all its guards hold, and once with
ordinary loads.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from tle_intel._blocks.numbers import every
from triton_tle import ir

#: What may run earlier than written, or where it would not have run.
_MOVABLE = frozenset(
    [
        *(f"arith.{name}" for name in ("addi", "subi", "muli", "andi", "ori", "xori", "cmpi", "select")),
        *(f"arith.{name}" for name in ("constant", "extsi", "extui", "trunci", "minsi", "maxsi")),
        *(f"tt.{name}" for name in ("addptr", "ptr_to_int", "get_program_id", "get_num_programs")),
        *("tt.make_tensor_ptr", "tt.make_tensor_descriptor", "tt.advance"),
    ]
)


def _within(ops: Iterable[Operation]) -> list[Operation]:
    return [inner for op in ops for inner in (op, *ir.walk(op))]


def _dots(guard: Operation) -> list[Operation]:
    def later(value: SSAValue) -> list[SSAValue]:
        users = (use.operation for use in value.uses)
        return [op.results[0] for op in users if ir.is_elementwise(op) or op.name == "tt.trans"]

    uses = (use for value in ir.reach(guard.results[0], later) for use in value.uses)
    return [use.operation for use in uses if use.operation.name == "tt.dot" and use.index < 2]


def _hoist(value: SSAValue, first: Operation, late: set[Operation]) -> bool:
    """Compute `value` before `first`, if that can be done. `late` holds the ops from there on."""
    op = ir.holder(value)
    if op not in late:
        return True
    if op is first or op.name not in _MOVABLE or not all(_hoist(each, first, late) for each in op.operands):
        return False
    ir.detach(op)
    cast(Block, first.parent).insert_op_before(op, first)
    late.remove(op)
    return True


def _following(op: Operation | None) -> list[Operation]:
    ops = []
    while op is not None:
        ops.append(op)
        op = op.next_op
    return ops


def _span(first: Operation, guards: Set[Operation]) -> list[Operation]:
    """The ops from `first` to the last that holds a dot of one of their guards."""
    ops, waiting = _following(first), set[Operation]()
    for count, op in enumerate(ops, 1):
        inside = _within([op])
        waiting.update(dot for guard in inside if guard in guards for dot in _dots(guard))
        waiting.difference_update(inside)
        if not waiting:
            return ops[:count]
    return [first]


def _settle(guard: Operation, holds: bool) -> None:
    guard.operands[0] = ir.Builder(guard).full(holds, ir.type_("i1"))


def _copy(op: Operation, values: dict[SSAValue, SSAValue]) -> Operation:
    copy = op.clone(values)
    for old, new in zip(_within([op]), _within([copy]), strict=True):
        vars(new).update(
            {key: vars(old)[key] for key in ("property_text", "attribute_text") if key in vars(old)}
        )
        ir.locate(new, ir.location(old))
    return copy


def _version(span: Sequence[Operation], shared: Sequence[Operation], guards: Set[Operation]) -> Block:
    """Returns the side on which the `shared` guards hold."""
    inside, build = set(_within(span)), ir.Builder(span[0])
    escaping = [
        use for op in span for result in op.results for use in result.uses if use.operation not in inside
    ]
    results = list(dict.fromkeys(use.operation.operands[use.index] for use in escaping))
    condition = cast(SSAValue, every(build, *(guard.operands[0] for guard in shared)))
    fast, slow, copies = Block(), Block(), dict[SSAValue, SSAValue]()
    branch = build.host(
        "scf.if", [condition], list(map(ir.type_of, results)), regions=[Region(fast), Region(slow)]
    )
    for use in escaping:
        use.operation.operands[use.index] = branch.results[results.index(use.operation.operands[use.index])]
    for op in span:
        slow.add_op(copy := _copy(op, copies))
        for old, new in zip(_within([op]), _within([copy]), strict=True):
            if old in guards:
                _settle(new, False)
        ir.detach(op)
        fast.add_op(op)
    fast.add_op(ir.host_op("scf.yield").create(operands=results))
    slow.add_op(ir.host_op("scf.yield").create(operands=[copies[result] for result in results]))
    for guard in shared:
        _settle(guard, True)
    return fast


def _widen(block: Block, guards: set[Operation]) -> None:
    for first in list(block.ops):
        if first.parent is not block:
            continue
        own = [op for op in _within([first]) if op in guards]
        late = set(_within(_following(first))) if own else set()
        if any(_hoist(guard.operands[0], first, late) for guard in own):
            span = _span(first, guards)
            inside = _within(span)
            shared = [op for op in inside if op in guards and _hoist(op.operands[0], first, late)]
            # Intel's compiler must find where a block pointer was made. Each buffer is allocated once.
            for op in span[1:]:
                if op.name in _MOVABLE:
                    _hoist(op.results[0], first, late)
            if not any("alloc" in (cast(ir.HostOp, op).get("callee") or "") for op in inside):
                fast = _version([op for op in span if op in late], shared, guards)
                guards.difference_update(shared)
                _widen(fast, guards)
                continue
        for inner in (inner for region in first.regions for inner in region.blocks if own):
            _widen(inner, guards)


def widen_guards(module: ir.Module, guards: Iterable[Operation]) -> None:
    """Each guard is an `scf.if` whose sides give the same block. Triton then folds those that are settled."""
    feeding = {guard for guard in guards if _dots(guard)}
    for function in module.functions.values():
        for block in function.regions[0].blocks:
            _widen(block, feeding)
