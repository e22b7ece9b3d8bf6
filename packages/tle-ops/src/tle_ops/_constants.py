"""Passes a dataclass to a kernel as a compile-time constant.

Triton gives its compile hooks a kernel's arguments as JSON, and `JITFunction.preload` compiles from that.
A dataclass cannot be written as JSON, so it travels as a string that the kernel decodes. A named tuple
comes back without its names, so a kernel that takes one starts by restoring them: `rows = Rows(*rows)`.
"""

from __future__ import annotations

import dataclasses
import json
from typing import Any

import triton


def encode(constants: Any) -> str:
    return json.dumps(dataclasses.asdict(constants))


def decoder(kind: type) -> Any:
    """The inverse of `encode` for kernels to call. Fields are JSON's scalars, or again of this `kind`."""

    @triton.constexpr_function
    def decode(text: str) -> object:
        # A constexpr function may name classes but not plain functions, such as `json.loads`.
        return json.JSONDecoder(object_hook=lambda fields: kind(**fields)).decode(text)

    return decode
