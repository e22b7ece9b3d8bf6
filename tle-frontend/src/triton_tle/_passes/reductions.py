"""Keeps reductions out of the layouts in which Triton gets them wrong.

Before 3.8, it shuffles as if the lanes along the axis were adjacent bits of a lane's number. They need not be
once a register tile is reshaped, since the lanes that held the other tiles lie between.
"""

from __future__ import annotations

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.module import Module, find
from triton_tle._ir.ops import tt
from triton_tle._ir.types import Encoding, Type, type_of
from triton_tle._passes.context import Context


def arrange_reductions(module: Module, context: Context) -> None:
    for op in find(module.root, tt.Reduce):
        kind = type_of(op.operands[0])
        if not _has_a_gap(module, kind.encoding, op.axis):
            continue
        build, scope = Builder(op), context.scopes.of(op)
        blocked = _blocked(kind, scope.lanes, scope.warps)
        sliced = str(Encoding("slice").where(dim=op.axis, parent=blocked))
        kinds = [type_of(result) for result in op.results]
        reduced = build.opaque(
            op.name,
            [build.in_layout(value, blocked) for value in op.operands],
            [each.encoded(sliced) if each.shape else each for each in kinds],
            op.property_text,
            [op.detach_region(0)],
        )
        pairs = zip(reduced.results, kinds, strict=True)
        replace(op, [build.in_layout(value, each.encoding) if each.shape else value for value, each in pairs])


def _has_a_gap(module: Module, encoding: str, axis: int) -> bool:
    layout = module.encoding(encoding)
    if layout.kind == "slice":
        return _has_a_gap(module, layout.fields["parent"], axis + (layout.integer("dim") <= axis))
    lanes = layout.bases("lane") if layout.kind == "linear" else []
    bits = [bit for bit, basis in enumerate(lanes) if basis[axis]]
    return bool(bits) and bits[-1] - bits[0] >= len(bits)


def _blocked(kind: Type, lanes: int, warps: int) -> str:
    """Row-major, with one element for each thread in turn."""
    shares: list[list[int]] = [[], []]
    left = list(kind.shape)
    for count, share in zip((lanes, warps), shares, strict=True):
        for dim in reversed(range(len(left))):
            share.insert(0, min(count, left[dim]) if dim else count)
            count, left[dim] = count // share[0], max(left[dim] // share[0], 1)
    order = list(reversed(range(len(left))))
    spread = {"threadsPerWarp": shares[0], "warpsPerCTA": shares[1]}
    return str(Encoding("blocked").where(sizePerThread=[1] * len(left), **spread, order=order))
