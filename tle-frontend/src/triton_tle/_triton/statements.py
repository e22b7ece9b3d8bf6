"""Teaches Triton's code generator TLE's loops, and buffers in loops and conditional expressions."""

from __future__ import annotations

import ast
import copy
import functools
from typing import Any

import triton.language as tl
from triton.compiler import code_generator
from triton.compiler.code_generator import CodeGenerator
from triton.language import core

from triton_tle._triton import markers
from triton_tle._triton.bundles import Bundle
from triton_tle._triton.values import Range, Reference

_BUFFER_RULE = "a loop-carried buffer must keep its shape and dtype"


def install() -> None:
    stock_for, stock_choice = CodeGenerator.visit_For, CodeGenerator.visit_IfExp
    stock_verify = CodeGenerator._verify_loop_carried_variable
    stock_operator = CodeGenerator._apply_binary_method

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
            rule = loop_val._loop_rule if isinstance(loop_val, Bundle) else _BUFFER_RULE
            raise ValueError(
                f"{name} enters the loop as {live_val.type} but is assigned {loop_val.type}; {rule}"
            )

    @functools.wraps(stock_choice)
    def visit_choice(self: Any, node: Any) -> Any:
        # There is no buffer to choose before the kernel's first `alloc`.
        if not markers.enabled(self.builder) and not _allocates(node):
            return stock_choice(self, node)
        condition = self.visit(node.test)
        if isinstance(condition, tl.tensor) and not condition.type.is_block():
            return _choose(self, condition, node)
        node = copy.copy(node)
        node.test = _Evaluated(condition)
        return stock_choice(self, node)

    @functools.wraps(stock_operator)
    def apply_operator(self: Any, *arguments: Any) -> Any:
        """Triton 3.5 would not give a buffer's comparison the means to build it."""
        name, left, right = arguments[-3:]
        if isinstance(left, Reference) and name in ("__eq__", "__ne__"):
            return getattr(left, name)(right, _semantic=self.semantic)
        return stock_operator(self, *arguments)

    CodeGenerator._apply_binary_method = apply_operator
    CodeGenerator.visit_For, CodeGenerator.visit_IfExp = visit_for, visit_choice
    CodeGenerator._verify_loop_carried_variable = verify
    CodeGenerator.visit__Evaluated = lambda self, node: node.result


class _Evaluated(ast.expr):
    """An expression whose code has been generated already."""

    def __init__(self, result: Any) -> None:
        self.result = result


def _allocates(node: ast.AST) -> bool:
    return any(getattr(part, "attr", getattr(part, "id", "")) == "alloc" for part in ast.walk(node))


def _choose(generator: Any, condition: Any, node: ast.IfExp) -> Any:
    """`a if condition else b` as an `scf.if`. Triton's own gives one tensor, and so no buffer or tuple."""
    builder, semantic = generator.builder, generator.semantic

    def at_run_time(value: Any) -> Any:
        if isinstance(value, core.tuple):
            return code_generator._apply_to_tuple_values(value, at_run_time)
        return value if _holds_reference(value) else semantic.to_tensor(value)

    condition = condition.to(tl.int1, _semantic=semantic)
    with code_generator.enter_sub_region(generator):
        place, arms = generator._get_insertion_point_and_loc(), []
        for expression in (node.body, node.orelse):
            builder.set_insertion_point_to_start(builder.create_block())
            arms.append((at_run_time(generator.visit(expression)), builder.get_insertion_block()))
        generator._set_insertion_point_and_loc(*place)
        type_, other = (value.type for value, _ in arms)
        if type_ != other:
            raise ValueError(
                f"with a run-time condition, both sides need one type, got {type_} and {other}; "
                "give them the same shape, dtype and strides, or use an if statement for each"
            )
        void = isinstance(type_, tl.dtype) and type_ == tl.void
        results: list[list[Any]] = [
            [] if void else code_generator.flatten_values_to_ir([value]) for value, _ in arms
        ]
        branch = builder.create_if_op([handle.get_type() for handle in results[0]], condition.handle, True)
        for (_, block), handles, into in zip(
            arms, results, (branch.get_then_block, branch.get_else_block), strict=True
        ):
            block.merge_block_before(into())
            if handles:
                builder.set_insertion_point_to_end(into())
                builder.create_yield_op(handles)
    return None if void else type_._unflatten_ir(list(map(branch.get_result, range(len(results[0])))), 0)[0]


def _holds_reference(value: Any) -> bool:
    if isinstance(value, core.tuple):
        return any(map(_holds_reference, value))
    if getattr(value, "__triton_aggregate__", False):
        return any(map(_holds_reference, vars(value).values()))
    return isinstance(value, (Reference, Bundle))
