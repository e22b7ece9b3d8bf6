"""Hooks into Triton's interpreter: tensors as NumPy arrays, and accesses through local pointers."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import linecache
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime import interpreter as stock

from triton_tle._triton import RELEASE, handles
from triton_tle._triton.builtins import DType, Kernel, Tensor
from triton_tle._triton.pointers import LocalPointer
from triton_tle._triton.values import Reference

Array: TypeAlias = npt.NDArray[Any]
#: A place in a grid, or its size.
Index: TypeAlias = tuple[int, int, int]

_NOT_KERNELS = (str(Path(triton.__file__).parent) + os.sep, str(Path(__file__).parents[1]) + os.sep)
_DEFAULT_WARPS = 4
_launch_warps = _DEFAULT_WARPS


class Withheld(stock.TensorHandle):
    """A tensor's values, which nothing can read while there is a `refusal`."""

    def __init__(self, result: Array, dtype: DType, refusal: str | None) -> None:
        self.result, self.dtype, self.refusal = result, dtype, refusal
        self.attr: dict[str, object] = {}

    @property
    def data(self) -> Array:
        if self.refusal:
            raise ValueError(self.refusal)
        return self.result


def undefined(size: int, width: int) -> Array:
    """The `size` bytes of a new buffer, chosen so that a kernel which forgot to fill it fails its tests.

    As floats of 16 bits or more they are NaNs, and as integers far from zero. Elements of `width` bytes
    alternate in sign, so that neither a minimum nor a maximum hides them all.
    """
    pair = np.resize(np.array([0xF5, 0x7F], np.uint8), 2 * width)
    if width > 1:
        pair[-1] = 0xFF
    return np.resize(pair, size)


def program() -> Index:
    """The running program's ids. Each program of each launch has a tuple of its own."""
    index: Index = stock.interpreter_builder.grid_idx
    return index


def set_program(index: Index) -> None:
    stock.interpreter_builder.grid_idx = index


def grid() -> Index:
    sizes: Index = stock.interpreter_builder.grid_dim
    return sizes


def set_grid(sizes: Index) -> None:
    stock.interpreter_builder.set_grid_dim(*sizes)


def launch_warps() -> int:
    """The `num_warps` of the running launch."""
    return _launch_warps


def array(tensor: Tensor) -> Array:
    data: Array = tensor.handle.data
    return data


def numpy_type(dtype: DType) -> Any:
    """What holds a tensor of `dtype`: its bits, for a float that NumPy lacks."""
    return stock._get_np_dtype(dtype)


def tensor(data: Array, dtype: DType) -> Tensor:
    type_ = tl.block_type(dtype, list(data.shape)) if data.ndim else dtype
    return tl.tensor(stock.TensorHandle(np.ascontiguousarray(data), dtype), type_)


def like(model: Tensor, data: Array) -> Tensor:
    return tl.tensor(stock.TensorHandle(data, model.handle.dtype), model.type)


@contextlib.contextmanager
def before_calls(method: str, hook: Callable[..., None]) -> Iterator[None]:
    """For a while, call `hook` with the arguments of each call of one of the builder's methods."""
    builder = stock.interpreter_builder

    def hooked(*args: Any, **kwargs: Any) -> Any:
        hook(*args)
        return getattr(type(builder), method)(builder, *args, **kwargs)

    setattr(builder, method, hooked)
    try:
        yield
    finally:
        delattr(builder, method)


def watch_memory(
    wanted: Callable[[], bool], read: Callable[[int, bool], None], wrote: Callable[[], None]
) -> None:
    """While `wanted`, report each access to any memory once it is done.

    `read` gets a hash of the addresses and the values found, and whether the access is atomic or volatile.
    """

    def watch(method: str, pointer_at: int) -> None:
        original = getattr(stock.InterpreterBuilder, method)

        @functools.wraps(original)
        def watched(builder: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(builder, *args, **kwargs)
            if wanted() and "store" in method:
                wrote()
            elif wanted():
                polls = "atomic" in method or bool(kwargs.get("is_volatile", args[-1]))
                read(hash((args[pointer_at].data.tobytes(), result.data.tobytes())), polls)
            return result

        setattr(stock.InterpreterBuilder, method, watched)

    watch("create_masked_load", 0)
    watch("create_masked_store", 0)
    watch("create_atomic_cas", 0)
    watch("create_atomic_rmw", 1)


def watch_local_accesses(check: Callable[[Array, int], None], unmarked: Callable[[Array], Array]) -> None:
    """Call `check(pointers, element_bytes)` with the active lanes before each local access.

    The access then goes to the addresses that `unmarked` makes of its pointers.
    """

    def watch(
        method: str, pointer_at: int, mask_at: int | None, run: Callable[..., Any] | None = None
    ) -> None:
        original = getattr(stock.InterpreterBuilder, method)

        @functools.wraps(original)
        def watched(builder: Any, *args: Any, **kwargs: Any) -> Any:
            pointer = args[pointer_at]
            if not isinstance(pointer.dtype.scalar, LocalPointer):
                return original(builder, *args, **kwargs)
            # Triton 3.6 reads past a mask that was broadcast from one element.
            args = tuple(_dense(arg) if isinstance(arg, stock.TensorHandle) else arg for arg in args)
            active = pointer.data if mask_at is None else pointer.data[args[mask_at].data.astype(bool)]
            check(active, max(pointer.get_element_ty().primitive_bitwidth // 8, 1))
            plain = stock.TensorHandle(unmarked(args[pointer_at].data), pointer.dtype)
            args = (*args[:pointer_at], plain, *args[pointer_at + 1 :])
            result = run(original, builder, *args) if run else original(builder, *args, **kwargs)
            return (
                result if result is None else stock.TensorHandle(result.data, pointer.dtype.scalar.element_ty)
            )

        setattr(stock.InterpreterBuilder, method, watched)

    watch("create_masked_load", 0, 1)
    watch("create_masked_store", 0, 2)
    watch("create_atomic_cas", 0, None)
    watch("create_atomic_rmw", 1, 3, _read_modify_write)
    stock_element = stock.TensorHandle.get_element_ty

    def element(handle: Any) -> DType:
        """Triton looks through every level of pointers, and would size a buffer of them by their target."""
        holds_pointers = (
            isinstance(handle.dtype.scalar, LocalPointer) and handle.dtype.scalar.element_ty.is_ptr()
        )
        return tl.uint64 if holds_pointers else stock_element(handle)

    stock.TensorHandle.get_element_ty = element


def watch_arithmetic(
    added: Callable[[Array, Array], Array],
    to_integers: Callable[[Array], Array],
    made: Callable[[Array], None],
) -> None:
    """Report what the kernel itself does to local pointers, and let the first two change the outcome.

    `added` gets the sums and the offsets, `to_integers` the pointers that are cast, and `made` those that
    come from integers.
    """
    builder = stock.InterpreterBuilder
    stock_add, stock_to, stock_from = (
        builder.create_addptr,
        builder.create_ptr_to_int,
        builder.create_int_to_ptr,
    )

    def is_users(handle: Any) -> bool:
        return isinstance(handle.dtype.scalar, LocalPointer) and not Kernel.depth

    def add(self: Any, pointer: Any, offset: Any) -> Any:
        result = stock_add(self, pointer, offset)
        return (
            stock.TensorHandle(added(result.data, offset.data), result.dtype) if is_users(pointer) else result
        )

    def to(self: Any, pointer: Any, dtype: DType) -> Any:
        if isinstance(pointer.dtype.scalar, LocalPointer):
            pointer = stock.TensorHandle(to_integers(pointer.data), pointer.dtype)
        return stock_to(self, pointer, dtype)

    def from_(self: Any, number: Any, dtype: DType) -> Any:
        result = stock_from(self, number, dtype)
        if is_users(result):
            made(result.data)
        return result

    builder.create_addptr, builder.create_ptr_to_int, builder.create_int_to_ptr = add, to, from_


def is_users_code(code: CodeType) -> bool:
    return not code.co_filename.startswith(_NOT_KERNELS)


def _kernel_frame() -> tuple[int, FrameType]:
    """The innermost frame that is neither Triton's nor TLE's, and its level. The caller's level is 1."""
    frames = enumerate((frame for frame, _ in traceback.walk_stack(sys._getframe(1))), 1)
    return next(found for found in frames if is_users_code(found[1].f_code))


def kernel_line(source: bool = True) -> str:
    """The file and the line that the kernel has reached, and with `source` that line's text."""
    frame = _kernel_frame()[1]
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, line).strip() if source else ""
    return f"{file}:{line} `{text}`" if text else f"{file}:{line}"


def warn(message: str) -> None:
    """At the kernel's line."""
    warnings.warn(message, stacklevel=_kernel_frame()[0])


def _dense(handle: Any) -> Any:
    return stock.TensorHandle(np.ascontiguousarray(handle.data), handle.dtype)


def _read_modify_write(
    original: Callable[..., Any], builder: Any, kind: Any, pointer: Any, value: Any, mask: Any, *order: Any
) -> Any:
    """Adds the float atomics that Triton compiles but does not interpret."""
    dtype = value.dtype.scalar
    if kind == ir.ATOMIC_OP.XCHG and dtype.is_floating():
        width = dtype.primitive_bitwidth
        bits = stock.TensorHandle(value.data.view(f"uint{width}"), tl.dtype(f"uint{width}"))
        old = original(builder, kind, pointer, bits, mask, *order).data.view(value.data.dtype)
    elif kind == ir.ATOMIC_OP.FADD and dtype.primitive_bitwidth == 16:
        old, active = np.zeros_like(value.data), np.ones(1, bool)
        for lane in zip(*np.nonzero(mask.data), strict=True):
            address = np.array([pointer.data[lane]])
            before = stock._interpreter.load(address, active, old.ravel()[:1], old.dtype)
            add = _add_bfloat16 if dtype.is_bf16() else np.add
            stock._interpreter.store(address, add(before, np.array([value.data[lane]])), active)
            old[lane] = before[0]
    else:
        return original(builder, kind, pointer, value, mask, *order)
    return stock.TensorHandle(old, dtype)


def _add_bfloat16(left: Array, right: Array) -> Array:
    left, right = ((side.astype(np.uint32) << 16).view(np.float32) for side in (left, right))
    bits = (left + right).view(np.uint32)
    rounded: Array = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return rounded.astype(np.uint16)


def _remember_launch_warps() -> None:
    """Triton's interpreter drops the options of a launch."""
    stock_launch = stock.GridExecutor.__call__

    @functools.wraps(stock_launch)
    def launch(self: Any, *args: object, **kwargs: Any) -> Any:
        global _launch_warps
        _launch_warps = kwargs.get("num_warps") or _DEFAULT_WARPS
        return stock_launch(self, *args, **kwargs)

    stock.GridExecutor.__call__ = launch


class _Globals:
    """A function's globals as attributes, which is how Triton patches and restores names."""

    def __init__(self, function: Any) -> None:
        self.__dict__ = function.__globals__


def _interpret_other_builtins() -> None:
    """Triton's interpreter runs only its own builtins, but FlagGems defines one on TLE's buffers."""
    stock_patch = stock._patch_lang

    def is_foreign(value: Any) -> bool:
        return (
            inspect.isfunction(value)
            and tl.core.is_builtin(value)
            and str(value.__module__).partition(".")[0] not in ("triton", "triton_tle")
            and "_semantic" in inspect.signature(value).parameters
        )

    @functools.wraps(stock_patch)
    def patch(function: Any) -> Any:
        scope = stock_patch(function)
        for name, value in list(function.__globals__.items()):
            if is_foreign(value):
                scopes = [] if scope is None else [scope]  # Triton 3.5 never undoes a patch.
                stock._patch_attr(_Globals(function), name, value, stock.interpreter_builder, *scopes)
        return scope

    stock._patch_lang = patch


def enclosed(function: Any) -> dict[str, object]:
    """The variables of enclosing functions that `function` uses."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            values[name] = cell.cell_contents
    return values


def _keep_closures() -> None:
    """The interpreter recompiles a function at its module's level, where a nested helper has no name."""
    stock_compile = stock.FunctionRewriter._compile_and_exec

    def compile_(self: Any, tree: ast.Module) -> Any:
        if not (values := enclosed(self.fn)):
            return stock_compile(self, tree)
        name = self.fn.__name__
        outer: Any = ast.parse(f"def {name}({', '.join(values)}): return {name}")
        outer.body[0].body[:0] = tree.body
        return stock_compile(self, outer)(**values)

    stock.FunctionRewriter._compile_and_exec = compile_


def install() -> None:
    """Mend faults of Triton's interpreter, and add what TLE needs of it."""
    _remember_launch_warps()
    _interpret_other_builtins()
    _keep_closures()
    handles.install(stock.InterpreterBuilder)
    # A loop's counter is an int here, as in `step % ring.shape[0]`.
    if not hasattr(tl.constexpr, "__rmod__"):
        tl.constexpr.__rmod__ = lambda self, other: tl.constexpr(other % self.value)
    stock_patch, stock_select = stock._patch_lang_tensor, stock.InterpreterBuilder.create_select

    def patch(tensor_class: type, *scope: Any) -> None:
        """Under NumPy 2.4, a run-time value cannot bound a loop. From 3.6, a scope undoes the patches."""
        stock_patch(tensor_class, *scope)
        set_attr = scope[0].set_attr if scope else setattr
        set_attr(tensor_class, "__index__", lambda self: int(self.handle.data.item()))

    def select(builder: Any, condition: Any, then: Any, otherwise: Any) -> Any:
        """A float's `atomic_min` chooses between signed and unsigned bits, which NumPy would widen."""
        if (then.data.dtype.kind, otherwise.data.dtype.kind) == ("i", "u"):
            otherwise = stock.TensorHandle(otherwise.data.astype(then.data.dtype), then.dtype)
        return stock_select(builder, condition, then, otherwise)

    stock_check = stock.ReduceScanOpInterface.check_tensor

    def check_tensor(self: Any, inputs: Any) -> None:
        """A buffer has no `handle`, and says so with what to write in its place."""
        for value in inputs:
            if isinstance(value, Reference):
                value.handle  # noqa: B018
        stock_check(self, inputs)

    stock.ReduceScanOpInterface.check_tensor = check_tensor
    if RELEASE < (3, 7):
        stock._patch_lang_tensor = patch
    if RELEASE < (3, 8):
        stock.InterpreterBuilder.create_select = select
