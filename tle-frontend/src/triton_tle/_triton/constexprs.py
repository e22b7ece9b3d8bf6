"""Lets a kernel read and index a compile-time object, such as a mesh, as the host would."""

from __future__ import annotations

import functools
from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator
from triton.language import core

from triton_tle._triton.builtins import shape_tuple
from triton_tle._triton.values import Constant


class Record(Constant):
    """A `Constant` whose attributes are ints and flat tuples, and which may take any Python index."""

    # With this mark a kernel could read a plain global, but Triton's cache would not notice it change.
    __triton_builtin__ = False


def as_slice(value: Any) -> slice | None:
    """Triton's compiler has a class of its own for `a:b:c`."""
    return slice(value.start, value.stop, value.step) if isinstance(value, (slice, core.slice)) else None


def _look_inside_constexprs() -> None:
    stock_item = tl.constexpr.__getitem__

    @functools.wraps(stock_item)
    def item(self: Any, *keys: Any) -> Any:
        """Triton would put the indices in a tuple of its own, which cannot hold `...`."""
        return self.value.__getitem__(*keys) if isinstance(self.value, Record) else stock_item(self, *keys)

    def member(self: Any, name: str) -> Any:
        """For `MESH.size` of a global. Triton's hashing and its interpreter ask the constexpr itself."""
        value = vars(self).get("value")
        if isinstance(value, Record) and not name.startswith("_"):
            return getattr(value, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    tl.constexpr.__getitem__ = item
    if not hasattr(tl.constexpr, "__getattr__"):
        tl.constexpr.__getattr__ = member


def _wrap_attributes() -> None:
    """A kernel cannot slice a Python tuple, and in Triton 3.9 a helper cannot return a Python int."""
    stock_attribute = CodeGenerator.get_Attribute

    @functools.wraps(stock_attribute)
    def attribute(self: Any, owner: Any, name: str) -> Any:
        found = stock_attribute(self, owner, name)
        if not isinstance(owner.value if isinstance(owner, tl.constexpr) else owner, Record):
            return found
        if isinstance(found, tuple):
            return shape_tuple(found)
        return tl.constexpr(found) if isinstance(found, int) else found

    CodeGenerator.get_Attribute = attribute


def install() -> None:
    _look_inside_constexprs()
    if hasattr(CodeGenerator, "get_Attribute"):  # From Triton 3.6, as meshes are.
        _wrap_attributes()
