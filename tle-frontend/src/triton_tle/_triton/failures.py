"""Remembers the kernels that failed to compile.

Libraries catch a failed compile, fall back, and try again on every call. Triton caches only successes, so
each of those calls would pay for a compile.
"""

from __future__ import annotations

import ast
import copy
import functools
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import triton
import triton.language as tl
from triton.compiler import ASTSource, CompilationError
from triton.runtime.jit import JITCallable

from triton_tle import _vendors
from triton_tle._triton import markers

_MISSING = object()
#: A kernel that depends on more objects than this is compiled again each time.
_MOST_INPUTS = 10_000


@dataclass
class _Failure:
    error: Exception
    cause: BaseException | None
    environment: dict[str, str]
    inputs: list[object]


_failures: dict[object, _Failure] = {}


class Attempt:
    """One compile. Triton fixes its key at the first launch, so that misses later changes to globals."""

    def __init__(self, source: Any, target: Any, options: Any) -> None:
        self._source, self._target, self._options = source, target, options

    @functools.cached_property
    def _key(self) -> object:
        return (
            self._source.hash(),
            repr(self._target),
            repr(self._options),
            _vendors.fingerprint(self._target),
        )

    def _inputs(self) -> list[object] | None:
        """Every object that the kernel's source can name."""
        found, seen = [self._source.fn, *self._source.constants.values()], set[int]()
        for value in found:  # The list grows as it is read.
            if id(value) not in seen:
                seen.add(id(value))
                found += _parts(value)
            if len(found) > _MOST_INPUTS:
                return None
        # The arguments themselves are new objects at each launch, and the key has their values.
        return found[1 + len(self._source.constants) :]

    def failed(self, error: Exception) -> None:
        replaces_ir = triton.knobs.compilation.override or getattr(self._options, "ir_override", None)
        if not replaces_ir and (inputs := self._inputs()) is not None:
            _failures[self._key] = _Failure(copy.copy(error), error.__cause__, dict(os.environ), inputs)

    def fail_again(self) -> None:
        """Raise the last attempt's error, unless something that may have caused it has changed."""
        failure = _failures.get(self._key) if _failures else None
        if failure is None:
            return
        inputs = self._inputs() or []
        same = len(inputs) == len(failure.inputs) and all(map(_same, inputs, failure.inputs))
        if same and failure.environment == dict(os.environ):
            raise copy.copy(failure.error) from failure.cause
        _failures.pop(self._key, None)


def _same(left: object, right: object) -> bool:
    return left is right or (
        type(left) is type(right) and type(left) in (int, str, tuple) and _equal(left, right)
    )


def _equal(left: Any, right: Any) -> bool:
    """A tuple's items are listed after it, and compared there."""
    return bool(len(left) == len(right) if isinstance(left, tuple) else operator.eq(left, right))


def _parts(value: Any) -> Iterator[object]:
    """What a kernel can read through `value`."""
    if isinstance(value, JITCallable):
        if not value.fn.__module__.startswith("triton."):
            yield value.src
            scope = value.get_capture_scope()
            yield from (_resolve(scope, path) for path in _dotted_names(value.src))
    elif isinstance(value, dict):
        yield from (part for item in value.items() for part in item)
    elif isinstance(value, (list, tuple, set)):
        yield from value
    elif not isinstance(value, (ModuleType, FunctionType, type, tl.dtype)):
        yield from getattr(value, "__dict__", {}).values()


def _resolve(scope: Any, path: tuple[str, ...]) -> object:
    """Follows attributes through modules and classes. `_parts` looks inside any other object."""
    value = scope.get(path[0], _MISSING)
    for name in path[1:]:
        holder = value.value if isinstance(value, tl.constexpr) else value
        if isinstance(holder, (ModuleType, type)):
            value = getattr(holder, name, _MISSING)
    return value


@functools.lru_cache(maxsize=256)
def _dotted_names(source: str) -> list[tuple[str, ...]]:
    def path(node: ast.AST) -> tuple[str, ...]:
        if isinstance(node, ast.Attribute) and (start := path(node.value)):
            return (*start, node.attr)
        return (node.id,) if isinstance(node, ast.Name) else ()

    return sorted(set(filter(None, map(path, ast.walk(ast.parse(source))))))


def attempt_of(module: Any) -> Attempt | None:
    """Set on the module that Triton's front end gives to the first stage."""
    return getattr(module, "tle_attempt", None)


def install() -> None:
    stock_make_ir = ASTSource.make_ir

    @functools.wraps(stock_make_ir)
    def make_ir(
        self: Any, target: Any, options: Any, codegen_fns: Any, *args: object, **kwargs: object
    ) -> Any:
        attempt = Attempt(self, target, options)
        attempt.fail_again()
        markers.begin(codegen_fns, target)
        try:
            module = stock_make_ir(self, target, options, codegen_fns, *args, **kwargs)
        except CompilationError as error:
            if markers.release(codegen_fns):
                attempt.failed(error)
            raise
        if markers.release(codegen_fns):
            module.tle_attempt = attempt
        return module

    ASTSource.make_ir = make_ir
