"""`warp_specialize`: functions that run at the same time, each on warps of its own."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from triton_tle._errors import check
from triton_tle._semantic.checks import check_release, describe, is_int, shape_of
from triton_tle._shapes import is_power_of_two
from triton_tle._triton import partitions
from triton_tle._triton.builtins import Kernel, unwrap
from triton_tle._triton.bundles import tensors_in

if TYPE_CHECKING:
    from triton_tle._interpreter.scheduler import Scheduler

#: What `setmaxnreg` accepts.
_REGISTERS = range(24, 257, 8)


class _Call(NamedTuple):
    function: Any
    arguments: Sequence[Any]

    @property
    def name(self) -> str:
        return str(self.function.fn.__name__)


def _scheduler() -> Scheduler:
    """Imported late, because that hooks into Triton's interpreter."""
    from triton_tle._interpreter.scheduler import SCHEDULER

    return SCHEDULER


def warp_specialize(kernel: Kernel, entries: Any, warps: Any, registers: Any) -> Any:
    check_release("warp_specialize")
    check(
        not (_scheduler().forked if kernel.interpreted else partitions.in_partition(kernel)),
        "warp_specialize cannot be called inside a partition; list all partitions in one call",
    )
    pairs = partitions.items(entries)
    check(
        pairs,
        "warp_specialize needs a list of one or more (function, arguments) pairs, "
        f"got {describe(unwrap(entries))}",
    )
    default, *workers = (_call(kernel, pair) for pair in pairs or ())
    warps = _per_worker("worker_num_warps", warps, len(workers))
    registers = _per_worker("worker_num_regs", registers, len(workers))
    for worker, count, budget in zip(workers, warps, registers, strict=True):
        _check_worker(worker, count, budget)
    if kernel.interpreted:
        return _interpret(default, workers, warps)
    fork = partitions.Fork(kernel)
    if not workers:
        return fork.call(*default)
    for index, (worker, count) in enumerate(zip(workers, warps, strict=True), 1):
        _check_no_result(worker, fork.call(worker.function, worker.arguments, index, count))
    names = ",".join(call.name for call in (default, *workers))
    kernel.marker("tle.fork", [], [], warps=warps, registers=registers, names=names)
    result = fork.call(*default)
    kernel.marker("tle.join", [], [])
    return result


def _interpret(default: _Call, workers: Sequence[_Call], warps: Sequence[int]) -> Any:
    from triton_tle._interpreter.scheduler import Partition

    def run(call: _Call) -> Any:
        result = call.function(*call.arguments)
        if call is not default:
            _check_no_result(call, result)
        return result

    own = _scheduler().current.warps
    check(
        own % 4 == 0 or not workers,
        f"a kernel with warp_specialize needs a num_warps that is a multiple of 4, got {own}",
    )
    return _scheduler().fork(
        [
            Partition(call.name, count, functools.partial(run, call), list(tensors_in(call.arguments)))
            for call, count in zip((default, *workers), (own, *warps), strict=True)
        ]
    )


def _call(kernel: Kernel, entry: Any) -> _Call:
    pair = partitions.items(entry) or []
    check(
        len(pair) == 2 and partitions.is_jit_function(unwrap(pair[0]), kernel),
        "each partition must be a pair of a @triton.jit function and its arguments, "
        f"got {describe(unwrap(entry))}",
    )
    arguments = partitions.items(pair[1])
    check(
        arguments is not None,
        f"a partition's arguments must be a tuple, got {describe(unwrap(pair[1]))}; "
        "write one argument as (x,)",
    )
    return _Call(unwrap(pair[0]), arguments or ())


def _per_worker(what: str, numbers: Any, workers: int) -> list[int]:
    numbers = unwrap(numbers)
    check(
        isinstance(numbers, tuple) and len(numbers) == workers and all(map(is_int, numbers)),
        f"{what} must be a list of {workers} compile-time integers, one for each partition after the first, "
        f"got {describe(numbers)}",
    )
    return list(numbers)


def _check_worker(worker: _Call, warps: int, registers: int) -> None:
    check(
        warps > 0 and is_power_of_two(warps),
        f"a worker's warps must be a power of two, got {warps} for {worker.name}",
    )
    check(
        registers in _REGISTERS,
        f"a worker's registers must be a multiple of {_REGISTERS.step} from {_REGISTERS[0]} to "
        f"{_REGISTERS[-1]}, got {registers} for {worker.name}",
    )
    for value in tensors_in(worker.arguments):
        check(
            not shape_of(value),
            f"a worker takes no tensors, because they live in other warps' registers, but {worker.name} got "
            f"{describe(value)}; compute it in the worker, or pass it in a buffer",
        )


def _check_no_result(worker: _Call, result: object) -> None:
    check(
        unwrap(result) is None,
        f"only the first partition can return a value, but the worker {worker.name} returns "
        f"{describe(unwrap(result))}; store it in a buffer",
    )
