"""How a Python function becomes a builtin of both Triton's compiler and its interpreter."""

from __future__ import annotations

import functools
import inspect
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import triton
import triton.language as tl
from triton.language import core

from triton_tle._interface import Target
from triton_tle._ir.attributes import MOST_ATTRIBUTE
from triton_tle._triton import RELEASE, markers

Tensor: TypeAlias = Any
DType: TypeAlias = Any
P = ParamSpec("P")
R = TypeVar("R")

#: In these types, the sign bit alone is a NaN.
_WITHOUT_NEGATIVE_ZERO = (tl.float8e4b8, tl.float8e5b16)


def unwrap(value: Any) -> Any:
    """The Python value behind constexprs, with every sequence as a tuple."""
    while isinstance(value, tl.constexpr):
        value = value.value
    if isinstance(value, (list, tuple, core.tuple)):
        return tuple(map(unwrap, value))
    return value


def constant(value: object) -> Any:
    """A Python value as a kernel expects to find it on an attribute."""
    return tl.constexpr(value)


def shape_tuple(sizes: Sequence[int]) -> Any:
    """A shape as a kernel expects to find it on a tensor."""
    return core.tuple([tl.constexpr(size) for size in unwrap(sizes)])


def _is_negative_zero(value: object) -> bool:
    return isinstance(value, float) and value == 0 and math.copysign(1, value) < 0


class _Bound:
    """`triton.language`, with the compiler's hidden argument filled in."""

    def __init__(self, semantic: Any) -> None:
        self._semantic = semantic

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(getattr(tl, name), _semantic=self._semantic)


class Kernel:
    """The kernel that a builtin was called from, whether it is being compiled or interpreted."""

    #: How many of TLE's builtins the interpreter is inside. Their pointer arithmetic is not the user's.
    depth = 0

    def __init__(self, semantic: Any, generator: Any = None) -> None:
        self._semantic = semantic
        self.generator = generator
        self.tl = _Bound(semantic)

    @property
    def interpreted(self) -> bool:
        return interprets(self._semantic.builder)

    @property
    def target(self) -> Target | None:
        """The GPU that it is compiled for. `None` in the interpreter."""
        return None if self.interpreted else markers.target(self._semantic.builder)

    def tensor(self, value: Any) -> Tensor:
        return self._semantic.to_tensor(value)

    def below(self, left: Any, right: Any) -> Tensor:
        return self._semantic.less_than(self.tensor(left), self.tensor(right))

    def equal(self, left: Tensor, right: Tensor) -> Tensor:
        return self._semantic.equal(left, right)

    def unequal(self, left: Tensor, right: Tensor) -> Tensor:
        return self._semantic.not_equal(left, right)

    def xor(self, left: Tensor, right: Tensor) -> Tensor:
        return self._semantic.xor_(left, right)

    def both(self, left: Tensor, right: Tensor) -> Tensor:
        return self._semantic.and_(left, right)

    def add(self, left: Any, right: Any) -> Tensor:
        """Wrapping addition: a masked-off lane may hold any index, even in debug mode."""
        return self._semantic.add(left, right, False)

    def multiply(self, left: Any, right: int) -> Tensor:
        return left if right == 1 else self._semantic.mul(left, right, False)

    def divide(self, left: Tensor, right: int) -> tuple[Tensor, Tensor]:
        """The quotient and the remainder, which are unsigned if `left` is."""
        divisor = self.tl.full([], right, left.dtype) if left.dtype.is_int_unsigned() else self.tensor(right)
        return self._semantic.floordiv(left, divisor), self._semantic.mod(left, divisor)

    def scaled_index(self, index: Any, last: int, stride: int) -> Tensor:
        """`index * stride`, with a note for the barrier pass that `index` is from 0 to `last`."""
        product = self._semantic.mul(self.tensor(index), stride, False)
        if not self.interpreted:
            product.handle.set_attr(MOST_ATTRIBUTE, self._semantic.builder.get_int32_attr(last * stride))
        return product

    def debug_assert(self, condition: Tensor, message: str) -> None:
        if not self.interpreted:
            self.tl.device_assert(condition, message)
        elif triton.knobs.runtime.debug and not condition:
            raise AssertionError(message)

    def load(self, pointer: Any, mask: Any, other: Any, **options: object) -> Tensor:
        """`tl.load`, whose block-pointer arguments left with block pointers in Triton 3.9."""
        load = functools.partial(self.tl.load, **{key: value for key, value in options.items() if value})
        if mask is None or other is None:
            return load(pointer, mask, other)
        element = self.tensor(pointer).dtype.element_ty
        # Triton's passes take a fill of -0.0 for zero. Before 3.9, its lowering also spreads the sign of a
        # constant of 8 or 16 bits over its neighbours in a vector. So these fills are added afterwards.
        narrow = RELEASE < (3, 9) and element in (tl.int8, tl.int16, tl.uint8, tl.uint16)
        if not narrow and not (_is_negative_zero(other) and element.is_floating()):
            return load(pointer, mask, self.literal(other, element))
        bits = element if narrow else tl.dtype(f"uint{element.primitive_bitwidth}")
        fill = self.tl.cast(
            self.tl.cast(self.tensor(self.literal(other, element)), element), bits, bitcast=True
        )
        loaded = self.tl.cast(load(pointer, mask, self.literal(0, element)), bits, bitcast=True)
        filled = self._semantic.or_(loaded, self.tl.where(mask, self.tl.full([], 0, bits), fill))
        return self.tl.cast(filled, element, bitcast=True)

    def literal(self, value: Any, dtype: DType) -> Any:
        """A Python number as Triton must be given it to store it as `dtype`. Anything else is unchanged.

        Triton would round a float64 to float32 on the way, mishandle an int for some float types, and before
        3.9 drop the sign of zero. Its interpreter would round a bfloat16 towards zero.
        """
        if not isinstance(value, (int, float)) or not dtype.is_floating():
            return value
        width = dtype.primitive_bitwidth
        if _is_negative_zero(value) and dtype not in _WITHOUT_NEGATIVE_ZERO:
            bits = 1 << width - 1
        elif dtype.is_bf16() and self.interpreted and abs(value) < 2.0**128 - 2.0**103:
            single = int.from_bytes(struct.pack("<f", value), "little")
            bits = (single + 0x7FFF + (single >> 16 & 1)) >> 16
        else:
            return self.tl.full([], value, dtype) if dtype.is_fp64() else float(value)
        return self.tl.cast(self.tl.full([], bits, tl.dtype(f"uint{width}")), dtype, bitcast=True)

    def option(self, name: str) -> Any:
        """One of the compile's options, or `None` if this backend has no such option."""
        return getattr(self._semantic.builder.options, name, None)

    def call(self, function: Any, *arguments: object) -> Any:
        """Compile a call of a @triton.jit function. What is no tensor is passed as a constexpr."""
        wrapped = [each if isinstance(each, tl.tensor) else tl.constexpr(each) for each in arguments]
        return self.generator.call_JitFunction(function, wrapped, {})

    def marker(
        self, op: str, operands: Sequence[Tensor], results: Sequence[DType], **properties: object
    ) -> list[Tensor]:
        """Leave an op of the `tle` dialect in the kernel's IR."""
        if self.generator is not None:
            markers.enable(self.generator)
        return markers.emit(self._semantic.builder, op, operands, results, properties)


def bytes_of(dtype: DType) -> int:
    return 8 if dtype.is_ptr() else max(int(dtype.primitive_bitwidth) // 8, 1)


def interpreter_is_on() -> bool:
    return bool(triton.knobs.runtime.interpret)


def interprets(builder: Any) -> bool:
    return hasattr(builder, "set_grid_idx")


def is_descriptor(value: object) -> bool:
    return isinstance(value, core.tensor_descriptor_base)


def _kernel(name: str, semantic: Any, generator: Any) -> Kernel:
    if generator is not None:
        if generator.is_gluon:
            raise ValueError(f"{name} belongs in a @triton.jit kernel, not a Gluon one")
        return Kernel(semantic, generator)
    if kernel := interpreted_kernel():
        return kernel
    raise ValueError(f"{name} can only be called inside a @triton.jit function")


def interpreted_kernel() -> Kernel | None:
    if tl.core.is_builtin(tl.load):  # The interpreter replaces the builtins while it runs a kernel.
        return None
    from triton.runtime.interpreter import interpreter_semantic

    return Kernel(interpreter_semantic)


def compile_time(function: Callable[P, R]) -> Callable[P, R]:
    """Let a kernel call `function`, which works on compile-time values alone."""
    vars(function)[core.TRITON_BUILTIN] = True
    return function


def builtin(function: Callable[Concatenate[Kernel, P], R]) -> Callable[P, R]:
    """Make a builtin of `function`, which gets the kernel first and its arguments unwrapped."""
    return _builtin(function, unwrap)


def forwarding_builtin(function: Callable[Concatenate[Kernel, P], R]) -> Callable[P, R]:
    """As `builtin`, for one that passes arguments on to a @triton.jit function, and so needs them wrapped."""
    return _builtin(function, lambda value: value)


def _builtin(function: Callable[Concatenate[Kernel, P], R], convert: Callable[[Any], Any]) -> Callable[P, R]:
    @functools.wraps(function)
    def wrapper(*args: object, _semantic: Any = None, _generator: Any = None, **kwargs: object) -> R:
        kernel = _kernel(function.__name__, _semantic, _generator)
        Kernel.depth += kernel.interpreted
        try:
            return function(kernel, *convert(args), **{key: convert(value) for key, value in kwargs.items()})
        finally:
            Kernel.depth -= kernel.interpreted

    parameters = list(inspect.signature(function).parameters.values())[1:]
    hidden = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in ("_semantic", "_generator")
    ]
    signature = inspect.Signature(sorted(parameters + hidden, key=lambda parameter: parameter.kind))
    vars(wrapper).update({"__signature__": signature, core.TRITON_BUILTIN: True})
    return wrapper
