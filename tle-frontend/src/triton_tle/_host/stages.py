"""Puts TLE's passes around the stages of every Triton backend."""

from __future__ import annotations

import copy
import functools
import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import triton.backends
from triton.compiler import CompiledKernel

from triton_tle import _vendors
from triton_tle._errors import KernelError, LimitError, rounding_advice
from triton_tle._host import failures, markers, probes
from triton_tle._plugins.manifest import PluginError
from triton_tle.plugin import Backend, Stage

#: Where Python notes the warnings that it has shown, so that an autotuner's many compiles show each once.
_shown: dict[Any, Any] = {}


def install() -> None:
    for name, backend in triton.backends.backends.items():
        if name != "tle":
            wrap_backend(name, backend.compiler)
    stock_init = CompiledKernel.__init__

    @functools.wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        """The warnings are part of the metadata, so a kernel from Triton's cache gives them too."""
        stock_init(self, *args, **kwargs)
        for warning in getattr(self.metadata, "tle_warnings", ()):
            warnings.warn_explicit(
                warning["message"], UserWarning, warning["file"], warning["line"], registry=_shown
            )

    CompiledKernel.__init__ = init


def wrap_backend(name: str, backend: Any) -> None:
    if hasattr(backend.add_stages, "tle"):  # It inherits from a backend that is wrapped already.
        return
    stock_hash, stock_add_stages = backend.hash, backend.add_stages

    @functools.wraps(stock_hash)
    def hash_(self: Any) -> str:
        return f"{stock_hash(self)}-tle-{_vendors.fingerprint(self.target)}"

    @functools.wraps(stock_add_stages)
    def add_stages(self: Any, stages: dict[str, Stage], options: Any, *args: Any, **kwargs: Any) -> None:
        # The stages keep this copy, so the device library can still be added once TLE shows up.
        options = copy.copy(options)
        stock_add_stages(self, stages, options, *args, **kwargs)
        if vendor := _vendors.find(self.target):
            vendor.adapt(stages, options)
        _Compile(name, self.target, options).wrap(stages)

    vars(add_stages)["tle"] = True
    backend.hash, backend.add_stages = hash_, add_stages


@contextmanager
def _collecting_once() -> Iterator[None]:
    """IR that survives a collection makes Python scan the whole heap, which takes longer than our passes."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        gc.enable()


class _Compile:
    """One kernel's way through the stages. Without markers, each stage is exactly the host's."""

    def __init__(self, host_backend: str, target: Any, options: Any) -> None:
        self.host_backend, self.target, self.options = host_backend, target, options
        self.attempt: failures.Attempt | None = None

    def wrap(self, stages: dict[str, Stage]) -> None:
        after_layouts = list(stages)[list(stages).index("ttgir") + 1]
        self.to_llvm = stages[after_layouts]
        for name, step in (("ttir", self.unchanged), ("ttgir", self.lower), (after_layouts, self.link)):
            if name in stages:
                stages[name] = functools.partial(self.run, step, stages[name])

    def run(self, step: Callable[..., Any], stock: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        if not markers.present(module):
            return stock(module, metadata)
        self.attempt = failures.attempt_of(module) or self.attempt
        try:
            self.check()  # A kernel that is given as an IR file skips the earlier stages.
            return step(stock, module, metadata)
        except (KernelError, LimitError) as error:
            if self.attempt:
                self.attempt.failed(error)
            raise

    @functools.cached_property
    def vendor(self) -> Backend:
        vendor = _vendors.find(self.target)
        if vendor is None:
            raise KernelError(_vendors.why_missing(self.target, self.host_backend))
        try:
            _vendors.library(type(vendor))
        except PluginError as error:
            raise KernelError(str(error)) from None
        return vendor

    def check(self) -> None:
        limit, lanes = self.vendor.limits.threads, self.vendor.target.warp_size
        if self.options.num_warps * lanes > limit:
            advice = f"A warp has {lanes} lanes here, so use num_warps={limit // lanes} at most."
            raise LimitError(self.options.num_warps * lanes, limit, "threads", advice)
        if self.options.num_ctas != 1:
            raise KernelError(f"TLE does not support clusters: use num_ctas=1, not {self.options.num_ctas}")
        if reason := self.vendor.refusal(self.options):
            raise KernelError(reason)

    def unchanged(self, stock: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        return stock(module, metadata)

    def lower(self, stock: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        # Imported late: a kernel that is cached, or has no TLE, never pays for xDSL.
        from triton_tle import _pipeline
        from triton_tle._host.bridge import Bridge

        bridge = Bridge(module.context)
        context, lanes, warps = module.context, self.vendor.target.warp_size, self.options.num_warps

        def repeats_registers(attributes: str) -> bool:
            return probes.repeats_registers(
                self.target,
                context,
                attributes,
                lambda probe: self.to_llvm(probe, dict(metadata)),
                lanes,
                warps,
            )

        program = _pipeline.Program(self.vendor, warps, bridge, repeats_registers)
        with _collecting_once():
            module = bridge.parse(program.before_layouts(bridge.print(module), metadata))
        if program.pins_loops:
            for name, value in self.vendor.unpipelined(self.options).items():
                object.__setattr__(self.options, name, value)
                metadata[name] = value
        module = stock(module, metadata)
        with _collecting_once():
            return bridge.parse(program.after_layouts(bridge.print(module), metadata))

    def link(self, stock: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        libraries = (*(self.options.extern_libs or ()), ("tle", str(_vendors.library(type(self.vendor)))))
        object.__setattr__(self.options, "extern_libs", libraries)
        result = stock(module, metadata)
        total, limit = metadata["shared"], self.vendor.limits.shared_bytes
        if total > limit:
            ours = max((b["offset"] + b["size"] for b in metadata.get("tle_buffers", ())), default=0)
            ours += sum(tile["size"] for tile in metadata.get("tle_tiles", ()))
            advice = (
                f"TLE's buffers take {ours} bytes and Triton's own scratch memory {total - ours}. "
                "Shrink the buffers, the block sizes or num_stages."
            )
            buffers = (*metadata.get("tle_buffers", ()), *metadata.get("tle_tiles", ()))
            advice += rounding_advice((buffer["name"], buffer["rounding"]) for buffer in buffers)
            raise LimitError(total, limit, "shared memory", advice)
        self.check_columns(metadata)
        return result

    def check_columns(self, metadata: dict[str, Any]) -> None:
        """What the host's dots take of tensor memory is known only now."""
        blocks = metadata.get("tle_tensor_memory")
        memory, lowering = self.vendor.limits.tensor_memory, self.vendor.lowering.tensor_memory
        if blocks and memory and lowering and (total := lowering.host_columns(metadata)) > memory.columns:
            advice = (
                f"{blocks[0]['location']}: {blocks[0]['buffers'][0]} and TLE's other buffers take "
                f"{sum(block['columns'] for block in blocks)} columns, and tl.dot the rest; "
                "shrink the buffers or the dots, or free a buffer before the dots with tle.gpu.dealloc"
            )
            raise LimitError(total, memory.columns, "columns of tensor memory", advice)
