"""The scalars behind a block pointer or a tensor descriptor, made available where it is loaded.

The block itself is left alone. A field that changes on the way, as an offset does under `tl.advance`,
travels beside it through the same loops and branches.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from tle_intel._blocks.origins import origins
from triton_tle import ir

_ADVANCE, _POINTER, _DESCRIPTOR = "tt.advance", "tt.make_tensor_ptr", "tt.make_tensor_descriptor"
#: The operands of both ops that make a block. A descriptor has no offsets.
_OPERANDS = ("base", "size0", "size1", "stride0", "stride1", "offset0", "offset1")
_FLAGS = ("nan", "tf32")
#: What Triton replaces a function's descriptor by, when it turns it into pointers. Not all have `tf32`.
_EXPANDED = (*_OPERANDS[:5], *_FLAGS)
_ARGUMENT = "xe.argument"
PADS_WITH_NAN = "2 : i32"


def _is_argument(value: SSAValue) -> bool:
    """Whether it is a descriptor that a function receives, followed as always by its sizes."""
    function = ir.holder(value)
    if function.name != "tt.func" or value.owner is not function.body():
        return False
    after = function.body().args[cast(BlockArgument, value).index + 1 :][:1]
    return ir.type_of(value).is_tensor_descriptor and [ir.type_of(size).data for size in after] == ["i32"]


def is_traceable(block: SSAValue, arguments: bool) -> bool:
    """With `arguments`, descriptors that a function receives count."""
    return all(
        ir.producer(origin, _POINTER, _DESCRIPTOR) or (arguments and _is_argument(origin))
        for origin in origins(block, _ADVANCE)
    )


def may_be_local(module: ir.Module, block: SSAValue) -> bool:
    """Whether its base is anything but an argument of the kernel plus offsets."""
    makers = ((origin, ir.producer(origin, _POINTER, _DESCRIPTOR)) for origin in origins(block, _ADVANCE))
    bases = (made.operands[0] if made else origin for origin, made in makers)
    roots = (root for base in bases for root in origins(base, "tt.addptr", "tt.bitcast"))
    return any(root.owner is not module.kernel.body() for root in roots)


def _block_of(value: SSAValue) -> Block:
    return cast(Block, value.owner if isinstance(value, BlockArgument) else ir.holder(value).parent)


def _is_visible(origin: SSAValue, value: SSAValue) -> bool:
    """What a `while` makes in its condition reaches its body and results, but cannot be named there."""
    around = (ir.holder(value), *ir.ancestors(ir.holder(value)))
    return _block_of(origin) in (_block_of(value), *(op.parent for op in around))


class Fields:
    """Sizes, strides and offsets are `i64`, as in Triton's own pointer arithmetic."""

    def __init__(self) -> None:
        self._known: dict[tuple[SSAValue, str], SSAValue] = {}

    def get(self, block: SSAValue, name: str, element: str) -> SSAValue:
        if (block, name) not in self._known:
            first, *others = origins(block, *[_ADVANCE] * (not name.startswith("offset")))
            if first is not block and not others and _is_visible(first, block):
                self._known[block, name] = self.get(first, name, element)
            elif ir.holder(block).dialect_name() == "scf":
                self._thread(block, name, element)
            else:
                self._known[block, name] = self._compute(block, name, element)
        return self._known[block, name]

    def _compute(self, block: SSAValue, name: str, element: str) -> SSAValue:
        op, type_ = cast(ir.HostOp, ir.holder(block)), _type(name, element)
        if isinstance(block, BlockArgument):
            build = ir.Builder(cast(Operation, block.owner.first_op), ir.location(op))
            return build.extern(_ARGUMENT, [block.owner.args[block.index + 1]], type_, True, name)
        build = ir.Builder(op)
        if op.name == "arith.select":
            return build.select(
                op.operands[0], *(self.get(each, name, element) for each in ir.incoming(block))
            )
        if op.name == _ADVANCE:
            before = self.get(op.operands[0], name, element)
            if not name.startswith("offset"):
                return before
            return build.arith("addi", before, build.convert(op.operands[1 + int(name[-1])], "i64", True))
        if name in _FLAGS:
            return build.full(name == "nan" and op.get("padding") == PADS_WITH_NAN, type_)
        return build.convert(op.operands[_OPERANDS.index(name)], type_.element, signed=True)

    def _thread(self, block: SSAValue, name: str, element: str) -> None:
        """Give the loop or branch that yields `block` one more value."""
        op, type_, sources = ir.holder(block), _type(name, element), ir.incoming(block)
        index = cast(OpResult, block).index - (op.name == "scf.for" and isinstance(block, BlockArgument))
        if op.name == "scf.while" and block.owner is op.body():
            added = {block: _add_argument(op, 0, type_)}
        else:
            added = {op.results[index]: _add_result(op, type_)}
            if op.name != "scf.if":
                region = len(op.regions) - 1
                argument = op.body(region).args[index + (op.name == "scf.for")]
                added[argument] = _add_argument(op, region, type_)
        self._known |= {(old, name): new for old, new in added.items()}
        # Asking for the sources may lead back here, so the op must be whole before that.
        places = ir.feeding(added[block])
        for user, _ in places:
            user.operands = [*user.operands, added[block]]
        for (user, position), source in zip(places, sources, strict=True):
            user.operands[position] = self.get(source, name, element)


def _type(name: str, element: str) -> ir.Type:
    return ir.type_(f"!tt.ptr<{element}>" if name == "base" else "i1" if name in _FLAGS else "i64")


def _add_argument(op: ir.Op, region: int, type_: ir.Type) -> SSAValue:
    argument = op.body(region).insert_arg(type_, len(op.body(region).args))
    ir.locate(argument, ir.location(op.terminator(region)))
    return argument


def _add_result(op: Operation, type_: ir.Type) -> SSAValue:
    op.results = type(op.results)((*op.results, OpResult(type_, op, len(op.results))))
    return op.results[-1]


def resolve_arguments(module: ir.Module) -> None:
    """Once Triton has expanded the descriptors that functions receive, use the arguments it made."""
    for op in cast(list[ir.HostOp], ir.walk(module.root)):
        if op.name == "tt.extern_elementwise" and op.string("symbol") == _ARGUMENT:
            after = cast(BlockArgument, op.operands[0])
            before = after.owner.args[: after.index]
            start = max(index for index, each in enumerate(before) if ir.type_of(each).pointee)
            fields, type_ = dict(zip(_EXPANDED, before[start:], strict=False)), ir.type_of(op.results[0])
            field = fields.get(op.string("libpath")) or ir.Builder(op).full(0, type_)
            if ir.type_of(field) is not type_ or len(before) - start not in (6, 7):
                raise NotImplementedError(
                    "TLE does not know how this Triton passes a tensor descriptor: as "
                    f"{', '.join(ir.type_of(each).data for each in before[start:])}. "
                    "Make the descriptor where it is loaded, with tl.make_tensor_descriptor."
                )
            ir.replace(op, [field])
