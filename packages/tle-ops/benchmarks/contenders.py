"""What a case of the benchmark is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import torch


class Contender(NamedTuple):
    """Of several with one name, the fastest counts."""

    name: str
    #: Returns the call to time.
    prepare: Callable[[], Callable[[], Any]]
    #: Whether the call's result is right. A floor has none.
    check: Callable[[Any], object] | None
    #: Whether this is a call of `tle_ops` that the case is about.
    ours: bool = False


#: An input, and those who work on it.
Contest = tuple[torch.Tensor, list[Contender]]


class Case(NamedTuple):
    table: str
    label: str
    build: Callable[[], Contest]


def direct(function: Callable[..., Any], *arguments: object, **options: object) -> Callable[[], Any]:
    return lambda: partial(function, *arguments, **options)


def named(name: str, forms: Iterable[Callable[[], Any]], check: Callable[[Any], object]) -> list[Contender]:
    return [Contender(name, prepare, check) for prepare in forms]


def is_topk(x: torch.Tensor, k: int, sorted: bool, result: Any) -> bool:
    values, indices = result[0], result[1].long()
    if not ((indices >= 0) & (indices < x.shape[1])).all() or not indices.sort().values.diff().all():
        return False
    found = x.gather(1, indices)
    ordered = found if sorted else found.sort(descending=True).values
    return torch.equal(ordered, x.topk(k).values) and (values is None or torch.equal(values, found))


def random(rows: int, columns: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(rows, columns, dtype=dtype, device="cuda")


def case(table: str, build: Callable[..., Any], *arguments: object, label: str = "") -> Case:
    label = label or ", ".join(str(argument).removeprefix("torch.") for argument in arguments)
    return Case(table, label, partial(build, *arguments))
