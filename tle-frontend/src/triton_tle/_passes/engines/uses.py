"""Finds the dots and the descriptors' copies that an engine could do in place, or says why it cannot."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from triton_tle._analysis.flow import Flow, reach
from triton_tle._analysis.known_bits import Rectangle, rectangle
from triton_tle._analysis.slots import is_built_from_scalars
from triton_tle._analysis.stability import Stability, between
from triton_tle._ir.attributes import WORKER_ATTRIBUTE
from triton_tle._ir.effects import Effect
from triton_tle._ir.module import Module, constant, defining, function_of, loops_around, producer
from triton_tle._ir.ops import tt
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.shared import AccessOp, LoadOp, StoreOp
from triton_tle._ir.ops.signals import ArriveOp
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.swizzle import BANKS, PERIOD
from triton_tle._ir.types import type_of

#: What one instruction of a dot takes: rows, columns at least, and bytes of depth.
ROWS, LEAST_COLUMNS, DEPTH_BYTES = 64, 8, 32
_ELEMENTS = ("f16", "bf16", "f32", "f8E4M3FN", "f8E5M2", "i8")
#: `tt.dot`'s number for its precision "tf32".
_TF32 = 0
#: No side of a descriptor's box is longer.
_LONGEST_BOX = 256


class Declined(Exception):
    """The op stays as it is. The message, for `tle explain`, says why."""


@dataclass
class Use:
    """An access that an engine would take over."""

    access: AccessOp
    #: For a copy: the panels' width that Triton gives its descriptor.
    width: int | None = None
    #: For a factor: whether the rows run along the dimension that the dot sums over.
    along_depth: bool = False
    shape: Rectangle = field(init=False)

    def __post_init__(self) -> None:
        access, shape = self.access, rectangle(self.access)
        _require(constant(access.mask) and not access.volatile, "the access has a mask, or is volatile")
        _require(len(access.buffers) == 1, "its buffer is chosen at run time; choose a slot of one buffer")
        if shape is None or not is_built_from_scalars(access.address):
            raise Declined("the view is not a rectangle whose corner is known to be a multiple of its sizes")
        _require(shape.rows >= PERIOD, f"the view has fewer than {PERIOD} rows")
        _require(shape.pitch >= DEPTH_BYTES, f"the buffer's rows have fewer than {DEPTH_BYTES} bytes")
        self.shape = shape


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


def check_dot(dot: tt.Dot, warps: int, group_warps: int) -> None:
    left, right, sums = map(type_of, dot.operands)
    _require(warps % group_warps == 0, f"it needs a multiple of {group_warps} warps")
    _require(
        len(sums.shape) == 2 and sums.shape[0] >= ROWS and sums.shape[1] >= LEAST_COLUMNS,
        f"the result must be a matrix of {ROWS} rows and {LEAST_COLUMNS} columns or more",
    )
    depth = left.shape[1]
    _require(left.element in _ELEMENTS and right.element in _ELEMENTS, f"no instruction takes {left.element}")
    _require(depth * left.bytes >= DEPTH_BYTES, f"a row of the left factor has under {DEPTH_BYTES} bytes")
    if left.element == "f32":
        _require(dot.integers("inputPrecision") == [_TF32], 'the input_precision is not "tf32"')
    if left.element.startswith("f8") and sums.element == "f32":
        _require(dot.integers("maxNumImpreciseAcc")[0] > depth, "max_num_imprecise_acc asks for partial sums")


def loaded(value: SSAValue) -> tuple[LoadOp | None, bool]:
    """The load that gives a matrix, and whether that is transposed since."""
    transposed = False
    while op := defining(value, tt.Bitcast, tt.Transpose):
        transposed ^= op.integers("order") == [1, 0]
        value = op.operands[0]
    return defining(value, LoadOp), transposed


def factor(dot: tt.Dot, index: int, stability: Stability) -> Use:
    load, transposed = loaded(dot.operands[index])
    if load is None:
        raise Declined("the right factor is not read from a buffer")
    use = Use(load, along_depth=transposed == bool(index))
    _require(
        use.along_depth or load.data_type.bits == 16,
        "only 16-bit factors may have their rows across the summed dimension; store the transpose",
    )
    _require(stability.lasts(load, dot), "the buffer may change between the load and the dot")
    return use


def check_descriptor(descriptor: SSAValue, flow: Flow, module: Module) -> None:
    """Triton gives each `make_tensor_descriptor` one place in global memory, which TMA reads later."""
    for value in reach(descriptor, lambda value: flow.sources.get(value, ())):
        if maker := producer(value, "tt.make_tensor_descriptor"):
            home = function_of(maker)
            once = not loops_around(maker) and (
                home is module.kernel or home.get(WORKER_ATTRIBUTE) is not None
            )
            _require(once, "its descriptor may be made again during the copy; make it before the loop")


def _block(access: AccessOp, descriptor: SSAValue) -> Use:
    use, block = Use(access), type_of(descriptor).block
    _require(block.shape[-1] * block.bytes == use.shape.row_bytes, "the view and the block have other rows")
    _require(use.shape.row_bytes >= DEPTH_BYTES, f"the block's rows have fewer than {DEPTH_BYTES} bytes")
    _require(max(block.shape[:-1]) <= _LONGEST_BOX, f"the block has more than {_LONGEST_BOX} rows")
    use.width = min(use.shape.row_bytes, BANKS)
    return use


def _unshaped(value: SSAValue) -> SSAValue:
    while (op := defining(value, tt.Bitcast, tt.Reshape)) and op.get("allow_reorder") is None:
        value = op.operands[0]
    return value


def source_of(store: StoreOp) -> tt.DescriptorLoad | None:
    return defining(_unshaped(store.data[0]), tt.DescriptorLoad)


def is_current(load: Op, store: StoreOp) -> bool:
    """Whether global memory at `store` is as it was at `load`."""
    changes = Effect.WRITES_GLOBAL | Effect.SYNCHRONISES | Effect.UNKNOWN
    ops = between(load, store) if load.parent is store.parent else None
    return ops is not None and not any(op.effects & changes or isinstance(op, ArriveOp) for op in ops)


def inbound(store: StoreOp, load: tt.DescriptorLoad, stability: Stability) -> tuple[Use, ArriveOp]:
    """Also the arrival that the block's landing must hold up."""
    use = _block(store, load.operands[0])
    _require(is_current(load, store), "global memory may change between the load and the store")
    op = store.next_op
    while op is not None and not isinstance(op, TleOp):
        op = op.next_op
    arrival = op if isinstance(op, ArriveOp) and op.call == "copy" else stability.commit_of(store)
    if arrival is None:
        raise Declined("it has no barrier, and no commit follows it before the stage is used")
    return use, arrival


def target_of(store: tt.DescriptorStore) -> LoadOp | None:
    return defining(_unshaped(store.operands[1]), LoadOp)


def outbound(store: tt.DescriptorStore, load: LoadOp, stability: Stability) -> Use:
    use = _block(load, store.operands[0])
    _require(stability.lasts(load, store), "the buffer may change between the load and the store")
    return use
