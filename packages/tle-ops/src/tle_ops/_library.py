"""Registers operators as `torch.ops.tle_ops`, and lets plain eager calls go round torch's dispatcher."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from tle_ops import _arguments
from tle_ops._derivatives import autograd_kernel
from tle_ops._launch import REHEARSAL

GUARDS: Any = torch._C._dynamo.guards
_LIBRARY: Any = torch.library.Library("tle_ops", "DEF")  # type: ignore[no-untyped-call]


def register(
    schema: str,
    run: Callable[..., Any],
    outputs: Callable[..., Any],
    *tags: torch.Tag,
    derivatives: type[torch.autograd.Function] | None = None,
    batched: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """`outputs` checks the arguments and allocates the results, which is all that tracing needs.

    `batched` is the rule for `vmap`, which without one calls the operator for each element.
    """
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    operator: Callable[..., Any] = getattr(torch.ops.tle_ops, name).default
    torch.library.register_fake(f"tle_ops::{name}", outputs, lib=_LIBRARY)
    _LIBRARY.impl(name, _resolving_negation(name, operator), "Negative")
    if derivatives:
        _LIBRARY.impl(name, autograd_kernel(operator, derivatives), "Autograd")
    if batched:
        torch.library.register_vmap(f"tle_ops::{name}", batched, lib=_LIBRARY)
    return operator


def _resolving_negation(name: str, operator: Callable[..., Any]) -> Callable[..., Any]:
    """torch's own fallback for negated views copies them unchecked, and crashes on a freed storage."""

    def resolved(value: object) -> object:
        if not isinstance(value, torch.Tensor) or not value.is_neg():
            return value
        _arguments.stored_if_real(name, "a negated view", value)
        return value.resolve_neg()

    return lambda *arguments: operator(*map(resolved, arguments))


def batch_first(x: torch.Tensor, dim: int | None, size: int) -> torch.Tensor:
    """For `vmap` rules: `x` with the batch as its first dimension. `dim` is `None` if it has none."""
    return x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)


def is_plain(*tensors: torch.Tensor | None) -> bool:
    """Whether the dispatcher would do nothing but call the operator, at a cost above a small kernel's."""
    if torch.compiler.is_compiling() or not is_eager():
        return False
    for x in tensors:
        if x is not None and (
            type(x) is not torch.Tensor
            or x.requires_grad
            # True of meta, batched and functional tensors, and of any tensor under a dispatch mode.
            or torch._C._dispatch_isTensorSubclassLike(x)
            or x.is_neg()
            or x._is_zerotensor()
        ):
            return REHEARSAL.get() is not None
    return True


def is_eager() -> bool:
    """Outside `torch.compile`: whether no transform or trace is active."""
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return not (transformed or torch._C._is_tracing())


def allocator(shape: Sequence[int], dtype: torch.dtype, place: torch.device) -> Callable[[], torch.Tensor]:
    """Makes a plain call's results while `place` is selected. Inductor's way takes under half of the time."""
    if place.type != "cuda":
        return functools.partial(torch.empty, size=shape, dtype=dtype, device=place)
    strides = tuple(math.prod(max(size, 1) for size in shape[dim + 1 :]) for dim in range(len(shape)))
    return functools.partial(GUARDS._empty_strided_cuda, tuple(shape), strides, dtype)


def is_frozen(x: torch.Tensor) -> bool:
    """Whether torch forbids writing to it here."""
    return x.is_inference() and not torch.is_inference_mode_enabled()


def is_differentiated(x: torch.Tensor) -> bool:
    """Whether some derivative may be taken with respect to `x`."""
    if x.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def is_writable(out: torch.Tensor, *inputs: torch.Tensor | None) -> bool:
    """Whether a kernel that reads these plain `inputs` can write `out`, whose elements are all distinct."""
    if not is_plain(out) or is_frozen(out):
        return False
    return not any(x is not None and _arguments.overlap(out, x) for x in inputs)
