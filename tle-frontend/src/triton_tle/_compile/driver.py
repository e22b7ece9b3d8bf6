"""Puts TLE's passes around the stages of a Triton backend."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from triton_tle import _vendors
from triton_tle._compile import limits
from triton_tle._errors import KernelError, LimitError
from triton_tle._interface import Backend, Stage, Target
from triton_tle._ir.reasons import Reason
from triton_tle._packaging.manifest import PluginError
from triton_tle._triton import failures, markers, stages
from triton_tle._triton.offline import Host
from triton_tle._triton.stages import Metadata, Options, TritonModule

_TOO_LARGE = Reason("its stages do not fit in shared memory", "lower num_stages, or shrink the blocks")
_SPOILT = Reason("Triton's pipeliner moved a read of a buffer out of it", "please report the kernel")


def install() -> None:
    for name, backend in stages.backends().items():
        wrap_backend(name, backend)
    stages.show_warnings()


def wrap_backend(name: str, backend: type) -> None:
    def adapt(target: Target, found: dict[str, Stage], options: Options) -> None:
        if vendor := _vendors.find(target):
            vendor.adapt(found, options)
        _Compile(name, target, options).wrap(found)

    stages.wrap(backend, _vendors.fingerprint, adapt)


def start_offline(target: Target) -> Host:
    """The offline backend that a vendor's wheel has for `target`."""
    backend = cast(type[Host], _vendors.offline_host(target))
    wrap_backend(target.backend, backend)
    return backend(target)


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
    """One kernel's way through the stages. Without markers, each stage is exactly Triton's."""

    def __init__(self, backend_name: str, target: Target, options: Options) -> None:
        self.backend_name, self.target, self.options = backend_name, target, options
        self.attempt: failures.Attempt | None = None
        #: If loops that read buffers went to the pipeliner: runs the `ttgir` stage again without that.
        self.again: Callable[[Reason], TritonModule] | None = None

    def wrap(self, found: dict[str, Stage]) -> None:
        after_layouts = list(found)[list(found).index("ttgir") + 1]
        self.to_llvm = found[after_layouts]
        for name, step in (("ttir", self.unchanged), ("ttgir", self.lower), (after_layouts, self.link)):
            if name in found:
                found[name] = functools.partial(self.run, step, found[name])

    def run(
        self,
        step: Callable[[Stage, TritonModule, Metadata], object],
        stock: Stage,
        module: TritonModule,
        metadata: Metadata,
    ) -> object:
        if not markers.present(module):
            return stock(module, metadata)
        self.attempt = failures.attempt_of(module) or self.attempt
        try:
            # At each stage, since a kernel that is given as an IR file skips the earlier ones.
            limits.check_options(self.vendor, self.options)
            return step(stock, module, metadata)
        except (KernelError, LimitError) as error:
            if self.attempt:
                self.attempt.failed(error)
            raise

    @functools.cached_property
    def vendor(self) -> Backend:
        vendor = _vendors.find(self.target)
        if vendor is None:
            raise KernelError(_vendors.why_missing(self.target, self.backend_name))
        try:
            _vendors.plugin(type(vendor))
        except PluginError as error:
            raise KernelError(str(error)) from None
        return vendor

    def unchanged(self, stock: Stage, module: TritonModule, metadata: Metadata) -> object:
        return stock(module, metadata)

    def lower(self, stock: Stage, module: TritonModule, metadata: Metadata) -> object:
        try:
            return self._lower(stock, module, metadata, None)
        except KernelError:
            if self.again is None:
                raise
        return self.again(_SPOILT)

    def _lower(
        self, stock: Stage, module: TritonModule, metadata: Metadata, why_in_order: Reason | None
    ) -> TritonModule:
        # Imported late: a kernel that is cached, or has no TLE, never pays for xDSL.
        from triton_tle._compile import pipeline
        from triton_tle._passes.context import Context
        from triton_tle._passes.partitions.layouts import adopt_workers, worker_warps
        from triton_tle._triton.bridge import Bridge, given, printed, taken

        def again(reason: Reason) -> TritonModule:
            metadata.clear()
            metadata.update(first_metadata)
            return self._lower(stock, first_module, metadata, reason)

        first_module, first_metadata = module, dict(metadata)
        warps, lanes = self.options.num_warps, self.vendor.target.warp_size
        bridge = Bridge(module, self.target, warps, lanes, lambda probe: self.to_llvm(probe, dict(metadata)))
        context = Context(self.vendor, warps, bridge, metadata, getattr(self.options, "maxnreg", None))
        context.why_in_order = why_in_order
        with _collecting_once():
            pipeline.run_pipeline(pipeline.before_layouts(self.vendor), ours := taken(module), context)
            copies = {count: given(ours, module) for count in sorted({warps, *worker_warps(ours)})}
            del ours
        self.again = again if context.reading_loops else None
        if context.has_ordered_loops:
            stages.override(self.options, metadata, self.vendor.unpipelined(self.options))
        module = stock(copies.pop(warps), metadata)
        with _collecting_once():
            ours = taken(module)
            for count, copy in copies.items():
                adopt_workers(ours, count, printed(self._on_warps(count, stock, copy, metadata)))
            pipeline.run_pipeline(pipeline.after_layouts(), ours, context)
            module = given(ours, module)
            del ours
        if reason := _vendors.plugin(type(self.vendor)).why_unfit(context.calls):
            raise KernelError(reason)
        return module

    def _on_warps(self, count: int, stock: Stage, module: TritonModule, metadata: Metadata) -> TritonModule:
        """Run a stage as if the kernel were launched with `count` warps."""
        own, scratch = self.options.num_warps, dict(metadata)
        stages.override(self.options, scratch, {"num_warps": count})
        try:
            return stock(module, scratch)
        finally:
            stages.override(self.options, scratch, {"num_warps": own})

    def link(self, stock: Stage, module: TritonModule, metadata: Metadata) -> object:
        stages.link(self.options, "tle", _vendors.plugin(type(self.vendor)).library)
        result = stock(module, metadata)
        if self.again and metadata["shared"] > self.vendor.limits.shared_bytes:
            result = stock(self.again(_TOO_LARGE), metadata)
        limits.check_shared_memory(self.vendor, metadata)
        limits.check_columns(self.vendor, metadata)
        return result
