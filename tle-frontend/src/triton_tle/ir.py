"""What a vendor's passes and dialects are written with. Importing it loads xDSL."""

from triton_tle._host.block_pointers import keeping_blocks, loads_blocks, restore_block_loads
from triton_tle._host.rewriting import BARRIER, op_names, rewritten, run_passes, uses_tle
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, detach, is_pure, replace
from triton_tle._ir.dialect import ExtractTileOp, InsertTileOp, TleOp, verify_tile
from triton_tle._ir.host import (
    HostOp,
    Module,
    Type,
    ancestors,
    constant,
    function_of,
    host_op,
    locate,
    location,
    producer,
    tensor,
    type_,
    type_of,
    walk,
)
from triton_tle._ir.source import position
from triton_tle._lowering.tiles import Tile, readers
from triton_tle._passes.expand_tiles import extract_tile, insert_tile

__all__ = [
    "BARRIER",
    "Builder",
    "ExtractTileOp",
    "HostOp",
    "InsertTileOp",
    "Module",
    "Tile",
    "TleOp",
    "Type",
    "ancestors",
    "constant",
    "detach",
    "extract_tile",
    "function_of",
    "host_op",
    "insert_tile",
    "is_pure",
    "keeping_blocks",
    "loads_blocks",
    "locate",
    "location",
    "op_names",
    "position",
    "producer",
    "readers",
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
