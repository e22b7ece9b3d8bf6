"""Turns each fork, with its workers' calls and the code up to its join, into a `ttg.warp_specialize`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Block, Operation, Region, SSAValue

from triton_tle._ir import source
from triton_tle._ir.attributes import WORKER_ATTRIBUTE
from triton_tle._ir.builder import Builder, erase, replace
from triton_tle._ir.cloning import Cloner
from triton_tle._ir.module import Module, find, holder, locate, location, uses
from triton_tle._ir.ops import tt, ttg
from triton_tle._ir.ops.base import OpaqueOp
from triton_tle._ir.ops.partitions import BaseOp, ForkOp, JoinOp
from triton_tle._ir.ops.shared import AllocOp
from triton_tle._ir.types import type_of
from triton_tle._passes.context import Context
from triton_tle._passes.partitions.limits import Share, check_registers, idle_groups, shares

#: A worker computes an argument again if that takes no more ops than this in a row.
_DEEPEST = 4


def form_partitions(module: Module, context: Context) -> None:
    forks, functions = find(module.root, ForkOp), module.functions
    given = {fork: shares(fork, forks, context) for fork in forks}
    idle = {fork: idle_groups(fork, forks, context) for fork in forks}
    context.metadata["tle_partitions"] = [_describe(module, fork, given[fork]) for fork in forks]
    for fork in forks:
        check_registers(module, context, _form(module, context, fork, given[fork], idle[fork]), given[fork])
    for function in functions.values():
        if function.get(WORKER_ATTRIBUTE) is not None:
            erase(function)


def _describe(module: Module, fork: ForkOp, given: Sequence[Share]) -> dict[str, object]:
    named = zip(fork.names.split(","), given, strict=True)
    partitions = [{"name": name, **share._asdict()} for name, share in named]
    return {"location": str(source.position(module, fork)), "partitions": partitions}


def _form(
    module: Module, context: Context, fork: ForkOp, given: Sequence[Share], idle: Sequence[tuple[int, int]]
) -> ttg.WarpSpecialize:
    calls: list[tt.Call] = []
    earlier: Operation | None = fork
    while len(calls) < len(fork.warps):
        earlier = cast(Operation, earlier).prev_op
        if isinstance(earlier, tt.Call):
            calls.insert(0, earlier)
    captures = list(dict.fromkeys(v for call in calls for v in call.operands if not _is_cheap(v, _DEEPEST)))
    workers = [_worker(module.functions[call.callee], call, captures) for call in calls]
    workers += [_idle_worker(fork, captures) for _ in idle]
    warps, registers = zip(*zip(fork.warps, fork.registers, strict=True), *idle, strict=True)
    inside = context.triton.captures_on_partitions()
    holding = Block([ttg.Partitions.make(captures * inside, [], workers)])
    locate(holding.first_op, location(fork))

    default, end = _take_default(fork)
    results = [
        value for value in _defined(default) if not all(default.is_ancestor(op) for op, _ in uses(value))
    ]
    outer_uses = [[use for use in uses(value) if not default.is_ancestor(use[0])] for value in results]
    end.operands = results
    properties = f"partitionNumWarps = {_array(warps)}"
    if given[0].registers:
        properties += f", requestedRegisters = {_array(registers)}"
    types = list(map(type_of, results))
    if captures:  # Triton 3.6 stores them in scratch memory without waiting for its last users.
        context.scopes.kernel.barrier(Builder(fork))
    op = Builder(fork).opaque(
        ttg.WarpSpecialize.name, captures * (not inside), types, properties, [default, Region(holding)]
    )
    for result, takers in zip(op.results, outer_uses, strict=True):
        for user, index in takers:
            user.operands[index] = result
    for old in (fork, *calls):
        replace(old)
    return cast(ttg.WarpSpecialize, op)


def _array(numbers: Sequence[int]) -> str:
    return f"array<i32: {', '.join(map(str, numbers))}>"


def _defined(region: Region) -> list[SSAValue]:
    return [
        value
        for block in region.blocks
        for value in (*block.args, *(r for op in block.ops for r in op.results))
    ]


def _is_cheap(value: SSAValue, depth: int) -> bool:
    """Whether it is a constant, or an address in a buffer at a constant offset."""
    op = holder(value)
    if isinstance(op, AllocOp):
        return True
    return (
        op.is_pure
        and not op.regions
        and depth > 0
        and all(_is_cheap(each, depth - 1) for each in op.operands)
    )


def _worker(function: tt.Function, call: tt.Call, captures: Sequence[SSAValue]) -> Region:
    """The function's body, on the arguments that all workers share."""
    prologue, cloner = Block(arg_types=[value.type for value in captures]), Cloner()
    cloner.values.update(zip(captures, prologue.args, strict=True))

    def local(value: SSAValue) -> SSAValue:
        if value not in cloner.values:
            op = holder(value)
            for operand in op.operands:
                local(operand)
            if isinstance(op, AllocOp):
                prologue.add_op(base := BaseOp.make([], [type_of(value)], {"buffer": op.id}))
                locate(base, location(op))
                cloner.values[value] = base.pointer
            else:
                prologue.add_op(cloner.op(op))
        return cloner.values[value]

    body = Cloner().region(function.regions[0], list(map(local, call.operands)))
    first = body.detach_block(0)
    prologue.add_ops([first.detach_op(op) for op in list(first.ops)])
    body.insert_block(prologue, 0)
    for end in [block.last_op for block in body.blocks if isinstance(block.last_op, tt.Return)]:
        Builder(end).opaque(ttg.WarpReturn.name, [], [])
        erase(end)
    return body


def _idle_worker(fork: ForkOp, captures: Sequence[SSAValue]) -> Region:
    end = ttg.WarpReturn.make([], [], [])
    locate(end, location(fork))
    return Region(Block([end], arg_types=[value.type for value in captures]))


def _take_default(fork: ForkOp) -> tuple[Region, OpaqueOp]:
    """Move the code between the fork and its join into a region. Early returns spread that over blocks."""
    home, first = cast(Block, fork.parent), Block()
    first.add_ops([home.detach_op(op) for op in _after(fork)])

    def join_in(block: Block) -> JoinOp | None:
        return next((op for op in block.ops if isinstance(op, JoinOp)), None)

    blocks, pending = {first}, [first]
    while pending:
        if not join_in(block := pending.pop()):
            fresh = set(cast(Operation, block.last_op).successors) - blocks
            blocks |= fresh
            pending += fresh
    (join,) = filter(None, map(join_in, blocks))
    home.add_ops([cast(Block, join.parent).detach_op(op) for op in _after(join)])
    end = Builder(join).opaque(ttg.WarpYield.name, [], [])
    erase(join)
    around = cast(Region, home.parent)
    return Region(
        [first, *(around.detach_block(block) for block in list(around.blocks) if block in blocks)]
    ), end


def _after(op: Operation) -> list[Operation]:
    ops = list(cast(Block, op.parent).ops)
    return ops[ops.index(op) + 1 :]
