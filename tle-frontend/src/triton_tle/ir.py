"""What a vendor's passes and dialects are written with. Importing it loads xDSL.

A `HostOp` is any op that is not TLE's or the vendor's own `TleOp`. A `Tile` is a staged buffer.
"""

from triton_tle._analysis.axis_analysis import divisibility
from triton_tle._analysis.flow import feeding, incoming, reach
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, detach, replace
from triton_tle._ir.effects import Carrier, Effect
from triton_tle._ir.layout import Layout
from triton_tle._ir.module import (
    Module,
    ancestors,
    constant,
    function_of,
    holder,
    is_elementwise,
    is_pure,
    locate,
    location,
    loops_around,
    producer,
    walk,
)
from triton_tle._ir.ops.base import Op
from triton_tle._ir.ops.base import OpaqueOp as HostOp
from triton_tle._ir.ops.base import opaque_op as host_op
from triton_tle._ir.ops.registers import ExtractTileOp, InsertTileOp, verify_tile
from triton_tle._ir.ops.tle import TleOp
from triton_tle._ir.reasons import Reason
from triton_tle._ir.scope import Scope
from triton_tle._ir.source import position
from triton_tle._ir.staged_buffer import StagedBuffer as Tile
from triton_tle._ir.threads import ThreadBuilder
from triton_tle._ir.types import Encoding, MemDesc, Type, tensor, type_, type_of
from triton_tle._passes.carriers.park import carry
from triton_tle._passes.carriers.unpark import recover
from triton_tle._passes.raising.block_loads import restore_block_loads
from triton_tle._passes.raising.tiles import extract_tile, insert_tile
from triton_tle._passes.staging.descriptors import readers
from triton_tle._triton.block_pointers import keeping_blocks, loads_blocks
from triton_tle._triton.bridge import rewritten
from triton_tle._triton.rewriting import BARRIER, op_names, run_passes, uses_tle

__all__ = [
    "BARRIER",
    "Builder",
    "Carrier",
    "Effect",
    "Encoding",
    "ExtractTileOp",
    "HostOp",
    "InsertTileOp",
    "Layout",
    "MemDesc",
    "Module",
    "Op",
    "Reason",
    "Scope",
    "ThreadBuilder",
    "Tile",
    "TleOp",
    "Type",
    "ancestors",
    "carry",
    "constant",
    "detach",
    "divisibility",
    "extract_tile",
    "feeding",
    "function_of",
    "holder",
    "host_op",
    "incoming",
    "insert_tile",
    "is_elementwise",
    "is_pure",
    "keeping_blocks",
    "loads_blocks",
    "locate",
    "location",
    "loops_around",
    "op_names",
    "position",
    "producer",
    "reach",
    "readers",
    "recover",
    "replace",
    "restore_block_loads",
    "rewritten",
    "run_passes",
    "syntax",
    "tensor",
    "type_",
    "type_of",
    "uses_tle",
    "verify_tile",
    "walk",
]
