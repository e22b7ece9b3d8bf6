"""Base classes that let Triton pass TLE's objects to helpers and carry them through loops."""

from __future__ import annotations

import ast
import copy
import functools
from abc import ABC, abstractmethod
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.language import core

from triton_tle._host.builtins import DType, Tensor, unwrap


class Constant(core.base_value):
    """A compile-time object that a kernel may name, assign and pass on like a constexpr."""

    __triton_builtin__ = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, unwrap(value))

    @property
    def type(self) -> Any:
        return core.constexpr_type(self)

    def _flatten_ir(self, handles: list[Any]) -> None:
        pass

    def _set_name(self, builder: Any, name: str) -> None:
        pass


class ReferenceType(core.base_type, ABC):
    """The type of a `Reference`."""

    @property
    @abstractmethod
    def _pointer_type(self) -> DType: ...

    @abstractmethod
    def _at(self, pointer: Tensor) -> Reference: ...

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        out.append(self._pointer_type.to_ir(builder))

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Reference, int]:
        return self._at(tl.tensor(handles[cursor], self._pointer_type)), cursor + 1


class Reference(core.base_value):
    """An object whose only run-time part is one pointer."""

    _base: Tensor

    def _flatten_ir(self, handles: list[Any]) -> None:
        handles.append(self._base.handle)

    def _set_name(self, builder: Any, name: str) -> None:
        self._base._set_name(builder, name)


class Range(tl.range):
    """`tl.range` under another name. Triton's compiler only loops over the class itself."""

    __triton_builtin__ = True
    _stock = tl.range

    def __iter__(self) -> Any:
        """Only the interpreter iterates."""
        return iter(range(*unwrap([self.start, self.end, self.step])))


def install() -> None:
    stock_for = CodeGenerator.visit_For
    stock_verify = CodeGenerator._verify_loop_carried_variable

    @functools.wraps(stock_for)
    def visit_for(self: Any, node: Any) -> Any:
        if isinstance(node.iter, ast.Call):
            iterator = self.visit(node.iter.func)
            if isinstance(iterator, type) and issubclass(iterator, Range):
                node, call = copy.copy(node), copy.copy(node.iter)
                call.func = ast.copy_location(ast.Attribute(call.func, "_stock", ast.Load()), call.func)
                call.keywords = [keyword for keyword in call.keywords if keyword.arg != "reorder"]
                node.iter = call
        return stock_for(self, node)

    @functools.wraps(stock_verify)
    def verify(self: Any, name: str, loop_val: Any, live_val: Any) -> None:
        stock_verify(self, name, loop_val, live_val)
        # Triton compares the types of tensors only, and would read the new buffer with the old shape.
        if _holds_reference(loop_val) and loop_val.type != live_val.type:
            raise ValueError(
                f"{name} enters the loop as {live_val.type} but is assigned {loop_val.type}; "
                "a loop-carried buffer must keep its shape and dtype"
            )

    CodeGenerator.visit_For = visit_for
    CodeGenerator._verify_loop_carried_variable = verify


def _holds_reference(value: Any) -> bool:
    if isinstance(value, core.tuple):
        return any(map(_holds_reference, value))
    if getattr(value, "__triton_aggregate__", False):
        return any(map(_holds_reference, vars(value).values()))
    return isinstance(value, Reference)
