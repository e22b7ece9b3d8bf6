"""Sends each block load down one of three paths: a block read, a guarded one, or ordinary loads."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, cast

from xdsl.ir import Operation, SSAValue

from tle_intel._blocks import rules
from tle_intel._blocks.fields import Fields, is_traceable, may_be_local
from tle_intel._blocks.leftovers import drop_unused_pointers
from tle_intel._blocks.loads import Load, is_block_load
from tle_intel._blocks.numbers import Condition, Number, constant, every
from tle_intel._blocks.remarks import KEY, Remark
from tle_intel._blocks.versions import widen_guards
from triton_tle import ir

_DO_NOT_CACHE = "7 : i32"


class Read(NamedTuple):
    load: Load
    access: rules.Access
    operands: rules.Operands
    column_major: bool
    #: The position of its remark.
    number: int


class Paths(Protocol):
    """How a backend gets each path. `None` stands for the load as the user wrote it."""

    #: Whether TLE lowers the read. If so, it can move the base and see into a function's descriptors.
    lowers: ClassVar[bool]

    def read(self, build: ir.Builder, read: Read) -> SSAValue | None: ...

    def ordinary(self, build: ir.Builder, load: Load) -> SSAValue | None: ...


def rewrite_loads(module: Any, metadata: dict[str, Any], paths: Paths) -> Any:
    """For a module that has not been through Triton's first stage."""
    remarks: list[Remark] = metadata.setdefault(KEY, [])
    if not ir.loads_blocks(module):
        return module
    ir.run_passes(module, "inline", "canonicalize", "symbol-dce")
    has_buffers = ir.uses_tle(module)
    module = ir.rewritten(module, lambda ours: _Rewriter(ours, paths, remarks, has_buffers).run())
    ir.run_passes(module, "canonicalize")
    return module


class _Rewriter:
    def __init__(self, module: ir.Module, paths: Paths, remarks: list[Remark], has_buffers: bool) -> None:
        self._module, self._paths, self._remarks, self._has_buffers = module, paths, remarks, has_buffers
        self._guards: list[Operation] = []

    def run(self) -> None:
        ir.restore_block_loads(self._module)
        fields = Fields()
        for op in filter(is_block_load, cast(list[ir.HostOp], ir.walk(self._module.root))):
            location = str(ir.position(self._module, op))
            remark = Remark(location=location, path="ordinary", rules=[], tiles="")
            self._rewrite(Load(op, fields), remark)
            self._remarks.append(remark)
        if not self._paths.lowers:
            widen_guards(self._module, self._guards)
        drop_unused_pointers(self._module)

    def _rewrite(self, load: Load, remark: Remark) -> None:
        # A descriptor of higher rank may be loaded as a 2-D block.
        flat = len(load.type.shape) == 2 and (not load.of_descriptor or len(load.op.operands) == 3)
        if not flat or not is_traceable(load.op.operands[0], arguments=self._paths.lowers):
            remark["rules"] = ["origin" if flat else "rank"]
            remark["path"] = "ordinary" if self._paths.lowers else "host"
            return
        build, paths = ir.Builder(load.op), self._paths
        read = self._refusal(load) or self._read(build, load)
        conditions = {read: False} if isinstance(read, str) else self._conditions(build, read)
        guard = every(build, *conditions.values())
        if guard is False:
            remark["rules"] = [next(name for name, holds in conditions.items() if holds is False)]
            _substitute(load, paths.ordinary(build, load))
        elif guard is True:
            remark["path"] = "block"
            _substitute(load, paths.read(build, cast(Read, read)))
        else:
            remark["path"] = "guarded"
            remark["rules"] = [name for name, holds in conditions.items() if holds is not True]
            sides = partial(paths.read, read=cast(Read, read)), partial(paths.ordinary, load=load)
            self._guards.append(_branch(load, guard, *sides))

    def _refusal(self, load: Load) -> str | None:
        if load.type.bits not in (8, 16, 32):
            return "element type"
        if load.op.get("isVolatile") == "true" or load.op.get("cache") == _DO_NOT_CACHE:
            return "volatile"
        if self._has_buffers and may_be_local(self._module, load.op.operands[0]):
            return "global memory"
        return None

    def _read(self, build: ir.Builder, load: Load) -> Read | str:
        """The read, or the rule that there can be none under. A descriptor is row-major by contract."""
        unit = [constant(load.field(f"stride{dim}")) == 1 for dim in (0, 1)]
        column_major = not load.of_descriptor and not unit[1]
        if column_major and not unit[0]:
            return "last stride"
        row, column = (1, 0) if column_major else (0, 1)
        block = load.type.shape[row], load.type.shape[column]
        if not rules.block_shapes(load.type.bits, block):
            return "tile size"

        def number(name: str) -> Number:
            return Number.of(build, load.field(name))

        access = rules.Access(
            address=number("base"),
            element_bytes=load.type.bytes,
            size=(number(f"size{row}"), number(f"size{column}")),
            stride=number(f"stride{row}"),
            offset=(number(f"offset{row}"), number(f"offset{column}")),
            block=block,
            checked=(row in load.checked, column in load.checked),
        )
        return Read(load, access, rules.operands(access), column_major, len(self._remarks))

    def _conditions(self, build: ir.Builder, read: Read) -> dict[str, Condition]:
        load, conditions = read.load, rules.conditions(read.access, moves_base=self._paths.lowers)
        if load.of_descriptor:
            conditions["last stride"] = Number.of(build, load.field("stride1")).equals(1)
            if load.type.element == "f32" and (rounds := load.flag("tf32")) is not False:
                conditions["tf32"] = rounds is not True and build.compare("eq", rounds, 0)
        return conditions


def _substitute(load: Load, value: SSAValue | None) -> None:
    if value is not None:
        ir.replace(load.op, [value])


def _branch(load: Load, guard: SSAValue, *sides: Callable[[ir.Builder], SSAValue | None]) -> Operation:
    branch = ir.Builder(load.op).branch(guard, [load.type])
    load.op.results[0].replace_all_uses_with(branch.results[0])
    for end, side in zip(map(branch.terminator, (0, 1)), sides, strict=True):
        build = ir.Builder(end, ir.location(load.op))
        value = side(build)
        if value is None:
            ir.detach(load.op)
            value = build.insert(load.op).results[0]
        end.operands = [value]
    if load.op.parent is branch.parent:
        ir.replace(load.op)
    return branch
