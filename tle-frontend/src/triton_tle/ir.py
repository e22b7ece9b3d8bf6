"""What a vendor's passes and dialects are written with. Importing it loads xDSL."""

from triton_tle._host.rewriting import BARRIER, op_names, rewritten, run_passes, uses_tle
from triton_tle._ir import syntax
from triton_tle._ir.builder import Builder, replace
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
from triton_tle._passes.expand_tiles import extract_tile, insert_tile

__all__ = [
    "BARRIER",
    "Builder",
    "ExtractTileOp",
    "HostOp",
    "InsertTileOp",
    "Module",
    "TleOp",
    "Type",
    "ancestors",
    "constant",
    "extract_tile",
    "function_of",
    "host_op",
    "insert_tile",
    "locate",
    "location",
    "op_names",
    "position",
    "producer",
    "replace",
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
