"""Registers operators as `torch.ops.tle_ops`, and lets plain eager calls go round torch's dispatcher."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_LIBRARY: Any = torch.library.Library("tle_ops", "DEF")  # type: ignore[no-untyped-call]


def register(
    schema: str, run: Callable[..., Any], outputs: Callable[..., Any], *tags: torch.Tag
) -> Callable[..., Any]:
    """`outputs` checks the arguments and allocates the results, which is all that tracing needs."""
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tle_ops::{name}", outputs, lib=_LIBRARY)
    operator: Callable[..., Any] = getattr(torch.ops.tle_ops, name).default
    return operator


def is_plain(*tensors: torch.Tensor | None) -> bool:
    """Whether the dispatcher would do nothing but call the operator, at a cost above a small kernel's."""
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
    ):
        return False
    for x in tensors:
        if x is not None and (type(x) is not torch.Tensor or x.requires_grad or x.is_meta or x.is_neg()):
            return False
    return True
