"""Top-k of rows that are split over the ranks of a process group."""

from __future__ import annotations

import torch
import torch.distributed as dist
from torch._C import _functorch as functorch
from torch._compile import _disable_dynamo
from torch.autograd import forward_ad

from tle_ops import _arguments
from tle_ops._topk.api import topk
from tle_ops._topk.exchange import exchange


# `torch.compile` takes operators to be pure, so it could drop or move the collective on one rank only.
# Unlike `torch.compiler.disable`, this decorator does not import the compiler along with this module.
@_disable_dynamo
def sharded_topk(
    x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, group: dist.ProcessGroup | None = None
) -> torch.return_types.topk:
    """Return on every rank the same sorted top-k of the ranks' `x`, joined along `dim` in rank order.

    Shards may differ in length, and be shorter than `k`. If all together are, the last indices are -1.
    The gradient of a value flows to the rank that holds it.
    """
    _arguments.dense("sharded_topk", "x", x)
    _arguments.stored_if_real("sharded_topk", "x", x)
    layers = _layers(x)
    if _in_forward_mode(layers[-1]):
        raise NotImplementedError("sharded_topk(): has no forward-mode derivative; use reverse mode")
    k = _arguments.integer("sharded_topk", "k", k)
    dim = _arguments.dimension("sharded_topk", _arguments.integer("sharded_topk", "dim", dim), x.ndim)
    if k < 0 or not x.ndim:
        raise RuntimeError(f"sharded_topk(): needs a dimension and a k from 0 on, got {x.shape} and {k}")
    rows = x.movedim(dim, -1)
    length = rows.shape[-1]
    own = topk(rows.detach(), min(k, length), -1, largest)
    values, indices, lengths = exchange(own.values, own.indices, length, k, largest, group)
    if length and values.numel() and torch.is_grad_enabled() and any(layer.requires_grad for layer in layers):
        places = indices - lengths[: dist.get_rank(group)].sum()
        held = (places >= 0) & (places < length)
        values = torch.where(held, rows.gather(-1, places * held), values)
    return torch.return_types.topk((values.movedim(-1, dim), indices.movedim(-1, dim)))


def _layers(x: torch.Tensor) -> list[torch.Tensor]:
    """`x`, and what each `torch.func` transform has wrapped. A wrapper hides the derivatives inside it."""
    return [x, *(_layers(functorch.get_unwrapped(x)) if functorch.is_functorch_wrapped_tensor(x) else ())]


def _in_forward_mode(x: torch.Tensor) -> bool:
    """A tangent would reach only the rank that holds its value, though every rank needs it."""
    if any(level.key() == functorch.TransformType.Jvp for level in functorch.get_interpreter_stack() or ()):
        return True
    return forward_ad.unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]
