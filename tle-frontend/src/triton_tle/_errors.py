"""Errors in kernels. Those of the passes extend Triton's, so that autotuners and libraries know them."""

from __future__ import annotations

from collections.abc import Iterable

from triton import CompilationError, OutOfResources

KEEP_SHAPE = "Pass nv_mma_shared_layout=False to alloc to keep the shape as written"


def check(condition: object, message: str, error: type[Exception] = ValueError) -> None:
    """For a builtin's arguments. Triton adds the user's line to what this raises."""
    if not condition:
        raise error(message)


class KernelError(CompilationError, ValueError):
    """The kernel breaks a rule of the language, or cannot be compiled here."""

    def __init__(self, message: str) -> None:
        super().__init__(None, None, message)
        self.message = message

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message,)


class MissingFeatureError(KernelError, RuntimeError):
    """The kernel needs hardware that the target lacks."""


class LimitError(OutOfResources):
    """The kernel needs more than the target has. `triton.autotune` skips such a configuration."""

    def __init__(self, required: int, limit: int, name: str, advice: str) -> None:
        super().__init__(required, limit, name)
        self.advice = advice

    def __str__(self) -> str:
        return f"out of resource: {self.name}. Required: {self.required}, limit: {self.limit}. {self.advice}"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.required, self.limit, self.name, self.advice)


class ResidencyError(LimitError, RuntimeError):
    """Programs that wait for each other do not fit on the GPU together. The driver gives no limit."""

    def __init__(self, required: int, name: str, advice: str) -> None:
        super().__init__(required, required - 1, name, advice)

    def __str__(self) -> str:
        return (
            f"out of resource: the GPU cannot run a {self.name} of {self.required} programs. {self.advice}."
        )

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.required, self.name, self.advice)


def rounding_advice(buffers: Iterable[tuple[str, str]]) -> str:
    """For a kernel that is out of shared memory, from each buffer's name and its rounding, if any."""
    rounded = [f"{name} {rounding}" for name, rounding in dict.fromkeys(buffers) if rounding]
    return f" {'; '.join(rounded)}. {KEEP_SHAPE}." if rounded else ""


def arithmetic_warning(rounding: str) -> str:
    return (
        f"this pointer arithmetic reaches a buffer whose shape {rounding}, so its rows lie further apart "
        f"than the kernel may expect. {KEEP_SHAPE}, or give local_ptr an index for each dimension."
    )
