"""How a Python function becomes a builtin of both Triton's compiler and its interpreter."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import triton
import triton.language as tl
from triton.language import core

from triton_tle._host import RELEASE, markers

Tensor: TypeAlias = Any
DType: TypeAlias = Any
P = ParamSpec("P")
R = TypeVar("R")


def unwrap(value: Any) -> Any:
    """The Python value behind constexprs, with every sequence as a tuple."""
    while isinstance(value, tl.constexpr):
        value = value.value
    if isinstance(value, (list, tuple, core.tuple)):
        return tuple(map(unwrap, value))
    return value


def shape_tuple(sizes: Sequence[int]) -> Any:
    """A shape as a kernel expects to find it on a tensor."""
    return core.tuple([tl.constexpr(size) for size in unwrap(sizes)])


class _Bound:
    """`triton.language`, with the compiler's hidden argument filled in."""

    def __init__(self, semantic: Any) -> None:
        self._semantic = semantic

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(getattr(tl, name), _semantic=self._semantic)


class Kernel:
    """The kernel that a builtin was called from, whether it is being compiled or interpreted."""

    def __init__(self, semantic: Any, generator: Any) -> None:
        self._semantic = semantic
        self._generator = generator
        self.tl = _Bound(semantic)

    @property
    def interpreted(self) -> bool:
        return self._generator is None

    def tensor(self, value: Any) -> Tensor:
        return self._semantic.to_tensor(value)

    def below(self, left: Any, right: Any) -> Tensor:
        return self._semantic.less_than(self.tensor(left), self.tensor(right))

    def both(self, left: Tensor, right: Tensor) -> Tensor:
        return self._semantic.and_(left, right)

    def add(self, left: Any, right: Any) -> Tensor:
        """Wrapping addition: a masked-off lane may hold any index, even in debug mode."""
        return self.tl.add(left, right, sanitize_overflow=False)

    def multiply(self, left: Any, right: int) -> Tensor:
        return left if right == 1 else self.tl.mul(left, right, sanitize_overflow=False)

    def scaled_index(self, index: Any, last: int, stride: int) -> Tensor:
        """`index * stride`, with a note for the barrier pass that `index` is from 0 to `last`."""
        product = self.tl.mul(self.tensor(index), stride, sanitize_overflow=False)
        if not self.interpreted:
            product.handle.set_attr(
                markers.MOST_ATTRIBUTE, self._semantic.builder.get_int32_attr(last * stride)
            )
        return product

    def debug_assert(self, condition: Tensor, message: str) -> None:
        if not self.interpreted:
            self.tl.device_assert(condition, message)
        elif triton.knobs.runtime.debug and not condition:
            raise AssertionError(message)

    def load(self, pointer: Any, mask: Any, other: Any, **options: Any) -> Tensor:
        """`tl.load`, whose block-pointer arguments left with block pointers in Triton 3.9."""
        load = functools.partial(self.tl.load, **{key: value for key, value in options.items() if value})
        element = self.tensor(pointer).dtype.element_ty if other is not None else tl.void
        if RELEASE >= (3, 9) or mask is None or element not in (tl.int8, tl.int16, tl.uint8, tl.uint16):
            return load(pointer, mask, other)
        # Earlier releases spread the sign of a constant `other` over its neighbours in a vector.
        fill = self.tl.where(mask, self.tl.full([], 0, element), self.tl.cast(self.tensor(other), element))
        return self._semantic.or_(load(pointer, mask, 0), fill)

    def marker(
        self, op: str, operands: Sequence[Tensor], results: Sequence[DType], **properties: object
    ) -> list[Tensor]:
        """Leave an op of the `tle` dialect in the kernel's IR."""
        markers.enable(self._generator)
        return markers.emit(self._semantic.builder, op, operands, results, properties)


def is_descriptor(value: object) -> bool:
    return isinstance(value, core.tensor_descriptor_base)


def _kernel(name: str, semantic: Any, generator: Any) -> Kernel:
    if generator is not None:
        if generator.is_gluon:
            raise ValueError(f"{name} belongs in a @triton.jit kernel, not a Gluon one")
        return Kernel(semantic, generator)
    if tl.core.is_builtin(tl.load):  # The interpreter replaces the builtins while it runs a kernel.
        raise ValueError(f"{name} can only be called inside a @triton.jit function")
    from triton_tle._host import interpreter

    return Kernel(interpreter.semantic(), None)


def compile_time(function: Callable[P, R]) -> Callable[P, R]:
    """Let a kernel call `function`, which works on compile-time values alone."""
    vars(function)[core.TRITON_BUILTIN] = True
    return function


def builtin(function: Callable[Concatenate[Kernel, P], R]) -> Callable[P, R]:
    """Make a builtin of `function`, which gets the kernel first and its arguments unwrapped."""

    @functools.wraps(function)
    def wrapper(*args: Any, _semantic: Any = None, _generator: Any = None, **kwargs: Any) -> R:
        kernel = _kernel(function.__name__, _semantic, _generator)
        return function(kernel, *unwrap(args), **{key: unwrap(value) for key, value in kwargs.items()})

    parameters = list(inspect.signature(function).parameters.values())[1:]
    hidden = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in ("_semantic", "_generator")
    ]
    signature = inspect.Signature(parameters + hidden)
    vars(wrapper).update({"__signature__": signature, core.TRITON_BUILTIN: True})
    return wrapper
