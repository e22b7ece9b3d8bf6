"""What MetaX's and Intel's pipeliners do to a loop, for their stand-ins.

Both take the number of stages from the kernel's options and never from the loop. They start each load that
feeds a dot some iterations early, by copying it with all that it depends on, and ask no op whether it has
side effects.
"""

from triton_tle import ir

_TO_A_FACTOR = ("ttg.convert_layout", "ttg.local_alloc", "ttg.local_load")


def _feeds_a_dot(value):
    users = [use.operation for use in value.uses]
    if len(users) != 1:
        return False
    return users[0].name == "tt.dot" or (users[0].name in _TO_A_FACTOR and _feeds_a_dot(users[0].results[0]))


def _copy(build, value, body, copies):
    """`value` as another iteration computes it. `copies` starts with that iteration's counter."""
    if value not in copies and getattr(value.owner, "parent", None) is body:
        op = value.owner
        operands = [_copy(build, operand, body, copies) for operand in op.operands]
        new = build.host(op.name, operands, [result.type for result in op.results], op.property_text)
        new.attribute_text = op.attribute_text
        copies.update(zip(op.results, new.results, strict=True))
    return copies.get(value, value)


def _pipeline(loop, loads, ahead):
    body, (first, _, step) = loop.regions[0].block, loop.operands[:3]

    def early(build, counter, iterations):
        for _ in range(iterations):
            counter = build.arith("addi", counter, step)
        copies = {body.args[0]: counter}
        return [_copy(build, load.results[0], body, copies) for load in loads]

    prologue = [early(ir.Builder(loop), first, number) for number in range(ahead)]
    latest = early(ir.Builder(body.first_op), body.args[0], ahead)
    waiting = [[body.insert_arg(value.type, len(body.args)) for value in latest] for _ in range(ahead)]
    body.last_op.operands = [
        *body.last_op.operands,
        *(v for values in (*waiting[1:], latest) for v in values),
    ]
    for load, value in zip(loads, waiting[0], strict=True):
        ir.replace(load, [value])
    operands = [*loop.operands, *(value for values in prologue for value in values)]
    types = [value.type for value in operands[3:]]
    longer = ir.Builder(loop).host(loop.name, operands, types, loop.property_text, [loop.detach_region(0)])
    ir.replace(loop, longer.results)


def load_early(module, stages):
    """Rewrites a module of Triton's that has its layouts."""

    def rewrite(ours):
        for loop in (op for op in ir.walk(ours.root) if op.name == "scf.for"):
            loads = [
                op for op in loop.regions[0].block.ops if op.name == "tt.load" and _feeds_a_dot(op.results[0])
            ]
            if loads:
                _pipeline(loop, loads, stages - 1)

    return ir.rewritten(module, rewrite) if stages > 1 else module
