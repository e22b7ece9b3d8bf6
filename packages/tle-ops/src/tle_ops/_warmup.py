"""Compiles ahead every kernel that an operator needs for ranges of sizes.

The operator is called on meta tensors of many sizes, while its launches only say what they would run.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import triton

from tle_ops import _device
from tle_ops._bincount import launch as bincount
from tle_ops._cumsum import launch as cumsum
from tle_ops._launch import REHEARSAL, kind_of
from tle_ops._moe import launch as moe
from tle_ops._route import api as route
from tle_ops._sample import api as sample
from tle_ops._select import api as select
from tle_ops._sizes import ceil_div
from tle_ops._topk import launch as topk

_OPERATORS = (
    "bincount",
    "cumsum",
    "mask_logits",
    "moe_align_block_size",
    "route",
    "sample",
    "select",
    "topk",
)
_PLANNERS = bincount, cumsum, moe, route, sample, select, topk
_MAX_SIZE = 1 << 31
#: Plans change with the rows at any number up to a few for each processor, and otherwise at powers of two.
_EVERY_ROW = 300
#: Around each of those, these sizes cover every alignment on either side.
_NEARBY = (-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16)

_Sizes = int | tuple[int, int]


def warmup(
    operator: Callable[..., Any],
    dtypes: torch.dtype | Sequence[torch.dtype],
    *,
    rows: _Sizes = 1,
    columns: _Sizes,
    **arguments: Any,
) -> int:
    """Compile all that `operator` needs for contiguous inputs on the current device. Return how many kernels.

    `rows` and `columns` are each a size, or the least and the greatest. `arguments` are the operator's
    others, by name. A dtype stands for a tensor of that dtype, and a list for each of its items in turn.
    """
    name = getattr(operator, "__name__", None)
    if name not in _OPERATORS or not operator.__module__.startswith("tle_ops."):
        raise TypeError(
            f"warmup(): operator must be one of tle_ops' {', '.join(_OPERATORS)}, got {operator!r}"
        )
    heights, widths = _probes("rows", rows, _EVERY_ROW), _probes("columns", columns, 0)
    choices = [value if isinstance(value, list) else [value] for value in arguments.values()]
    launches: dict[Hashable, Callable[[], Any]] = {}

    def note(kernel: Any, values: tuple[object, ...], options: dict[str, object]) -> None:
        key = kernel.__name__, *options.items(), *map(_specialisation, getattr(kernel, "params", ()), values)
        launches.setdefault(key, lambda: kernel.warmup(*values, grid=(1,), **options))

    # Plans for meta tensors hold only for the device that was current when they were made.
    for cache in _device.describe, *(module.prepare for module in _PLANNERS):
        cache.cache_clear()
    token = REHEARSAL.set(note)
    try:
        for dtype, *chosen in itertools.product(
            [dtypes] if isinstance(dtypes, torch.dtype) else dtypes, *choices
        ):
            for shape in itertools.product(heights, widths):
                _rehearse(operator, dtype, shape, dict(zip(arguments, chosen, strict=True)))
    finally:
        REHEARSAL.reset(token)
    return 0 if triton.knobs.runtime.interpret else _compile(launches)


def _probes(name: str, sizes: _Sizes, every: int) -> list[int]:
    pair = sizes if isinstance(sizes, (tuple, list)) else (sizes, sizes)
    if len(pair) != 2 or not all(type(size) is int for size in pair):
        raise TypeError(f"warmup(): {name} must be an integer or a pair of them, got {sizes!r}")
    least, most = pair
    if not 0 <= least <= most < _MAX_SIZE:
        raise RuntimeError(f"warmup(): {name} must rise from 0 on, to below 2^31, got {sizes!r}")
    marks = [least, most, *(factor << power for power in range(most.bit_length()) for factor in (1, 3))]
    near = {mark + step for mark in marks for step in _NEARBY} | set(range(every))
    return sorted(size for size in near if least <= size <= most)


def _rehearse(operator: Any, dtype: torch.dtype, shape: tuple[int, ...], arguments: dict[str, Any]) -> None:
    (rows, columns), name = shape, operator.__name__
    if (name == "topk" and arguments.get("k", 0) > columns) or rows % arguments.get("next_n", 1):
        return
    shapes = {
        "ends": (rows // arguments.get("next_n", 1),),
        "page_table": (rows, ceil_div(columns, arguments.get("page_size", 1))),
        "bias": (columns,),
        "weights": (columns,),
        "expert_map": (arguments.get("num_experts", 0),),
    }
    for key, value in arguments.items():
        if isinstance(value, torch.dtype) and key != "dtype":
            arguments[key] = torch.empty(shapes.get(key, (rows,)), dtype=value, device="meta")
    operator(torch.empty(shape[name == "bincount" :], dtype=dtype, device="meta"), **arguments)


def _specialisation(parameter: Any, value: object) -> Hashable:
    """What Triton may compile anew for. Telling too much apart would only cost a look into its cache."""
    if parameter.is_constexpr or value is None:
        return repr(value)
    if isinstance(value, torch.Tensor):
        return kind_of(value)
    if isinstance(value, tuple):
        return tuple(_specialisation(parameter, item) for item in value)
    if isinstance(value, int):
        return value < _MAX_SIZE, parameter.do_not_specialize or (value == 1, value % 16 == 0)
    return type(value).__name__


def _compile(launches: dict[Hashable, Callable[[], Any]]) -> int:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool, triton.AsyncCompileMode(pool):
        futures = [launch() for launch in launches.values()]
    kernels = {
        id(kernel): kernel
        for kernel in (each.result() if hasattr(each, "result") else each for each in futures)
    }
    for kernel in kernels.values():
        kernel[1, 1, 1]  # This loads it, and builds its launcher.
    return len(kernels)
