"""Gives a registered operator its derivatives in reverse and forward mode.

`torch.library.register_autograd` fails under `torch.func.grad` and silently drops tangents. So, like torch's
own operators, ours have a kernel at the dispatcher's Autograd key, which each transform runs at its level.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad


def _may_be_differentiated(x: torch.Tensor) -> bool:
    return (
        (x.requires_grad and torch.is_grad_enabled())
        or forward_ad._current_level >= 0
        # A graph that `torch.compile` traces enters forward mode without setting the level above.
        or torch._C._dispatch_isTensorSubclassLike(x)
    )


def autograd_kernel(operator: Any, function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function` has `setup_context`, `backward` and `jvp`, in the operator's first argument."""
    defaults = [argument.default_value for argument in operator._schema.arguments]

    def below_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def forward(*arguments: Any) -> Any:
        # `apply` turns both modes off, but an outer transform must still record this call at its own level.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return below_autograd(*arguments)

    # A `Function` would go through the transforms again, which the dispatcher has done.
    methods = {name: vars(function)[name] for name in ("setup_context", "backward", "jvp")}
    methods["forward"] = staticmethod(forward)
    recorded: Any = type(function.__name__, (torch.autograd.function._SingleLevelFunction,), methods)

    def kernel(x: torch.Tensor, *others: Any) -> Any:
        if not _may_be_differentiated(x):
            return below_autograd(x, *others)
        # The dispatcher leaves out trailing arguments that have their default.
        arguments = x, *others, *defaults[1 + len(others) :]
        with enable_single_level_autograd_function():
            return recorded.apply(*arguments)

    return kernel
