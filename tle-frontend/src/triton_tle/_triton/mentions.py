"""What an interpreted function may call, found without running it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction

from triton_tle._triton.interpreter import enclosed, is_users_code


class Mentions(NamedTuple):
    #: Every global and attribute in the user's functions, and the true name of each builtin among them.
    names: set[str]
    #: The objects that those functions can name, or were given.
    values: list[Any]


def mentions(*roots: object) -> Mentions:
    """Follows functions through globals, modules, constexprs, tuples and aggregates. It may find too much."""
    found, seen, pending = Mentions(set(), []), set(), list(roots)
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        found.values.append(value)
        if not inspect.isfunction(value):
            pending += _parts(value)
        elif is_users_code(value.__code__):
            names = list(dict.fromkeys(_names(value.__code__)))
            found.names.update(names)
            named = [value.__globals__[name] for name in names if name in value.__globals__]
            pending += _with_members([*named, *enclosed(value).values(), value.__defaults__], names)
        else:
            found.names.add(value.__name__)
    return found


def _names(code: Any) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _with_members(values: list[object], names: list[str]) -> list[object]:
    """Add what `names` mean in each module among the `values`, and in the modules that those lead to."""
    modules: list[object] = []
    for value in values:
        if inspect.ismodule(value) and value not in modules:
            modules.append(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
    return values


def _parts(value: Any) -> list[object]:
    if isinstance(value, InterpretedFunction):
        return [value.fn]
    if isinstance(value, tl.constexpr):
        return [value.value]
    if isinstance(value, (tuple, list, tl.core.tuple)):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args]
    if isinstance(value, staticmethod):
        return [value.__func__]
    if getattr(type(value), "__triton_aggregate__", False):
        return [type(value), *vars(value).values()]
    if inspect.isclass(value) and not str(value.__module__).startswith("triton_tle"):
        return [member for base in value.__mro__ for member in vars(base).values() if _is_jit(member)]
    return []


def _is_jit(member: object) -> bool:
    return isinstance(getattr(member, "__func__", member), InterpretedFunction)
