"""What a vendor's passes and dialects are written with. Importing it loads xDSL."""

from triton_tle._ir.builder import Builder, replace
from triton_tle._ir.dialect import ExtractTileOp, InsertTileOp, TleOp, verify_tile
from triton_tle._ir.host import Module, Type, tensor, type_of, walk
from triton_tle._passes.expand_tiles import extract_tile, insert_tile

__all__ = [
    "Builder",
    "ExtractTileOp",
    "InsertTileOp",
    "Module",
    "TleOp",
    "Type",
    "extract_tile",
    "insert_tile",
    "replace",
    "tensor",
    "type_of",
    "verify_tile",
    "walk",
]
