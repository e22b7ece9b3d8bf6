"""A kernel compiled for the CPU, and its launch."""

import importlib
import sys
from collections.abc import Sequence

from . import _atomics, _faults, _runtime
from ._arguments import Arguments, Region, locate
from ._caches import caches_of
from ._llvm.jit import Code
from ._llvm.ordering import Ordering, has_fence
from ._llvm.translate import translate
from ._merges import mark_merged
from ._report import Report
from ._session import Session
from ._source import CELL_BYTES, Source
from ._targets import Target


class Kernel:
    def __init__(self, source: Source, target: Target) -> None:
        self.source = source
        instructions = importlib.import_module(f"._isa.{target.instruction_set}", __package__).INSTRUCTIONS
        translation = translate(source.ir, instructions, caches_of(target), source.library, source.accesses)
        self.sites = mark_merged(translation.sites, source.ttgir if source.buffers else "")
        self._parameters = translation.parameters
        self._code = Code(translation.ir)
        self._constants = [
            Region("a constant", *extent) for extent in self._code.constants(translation.constants)
        ]
        ordered = [{buffer.sync for buffer in source.buffers_at(site)} == {"auto"} for site in self.sites]
        self._native = _runtime.Kernel(
            self._code.entry,
            target.lanes,
            source.warps,
            source.shared_bytes,
            max((buffer.offset + buffer.size for buffer in source.buffers), default=0),
            translation.stack_bytes,
            [
                (
                    [[(b.offset, b.size) for b in own] for own in source.choices_at(site)],
                    site.from_tle,
                    family,
                )
                for site, family in zip(self.sites, _atomics.families(self.sites, ordered), strict=True)
            ],
        )
        self._native.partitions = source.warp_groups()
        self._native.signals = [(signal["offset"], CELL_BYTES * signal["count"]) for signal in source.signals]
        self._native.named_barriers = sum({1 << barrier["id"] for barrier in source.named_barriers})
        self._native.cluster_size, self._native.cooperative = source.cluster_size, source.cooperative
        self._native.mesh_cells = source.mesh_cells()
        self._native.has_mesh, self._native.companions = source.has_mesh, source.companions()
        self._native.has_fence = source.has_mesh and has_fence(source.ir)
        broadcasts = _atomics.broadcasts(self.sites)
        for number, site in enumerate(self.sites):
            if site.frames in broadcasts and not source.choices_at(site):
                self._native.allow_unwritten(number)
            if Ordering.ACQUIRES in site.ordering:
                self._native.acquire_at(number)
            if Ordering.RELEASES in site.ordering:
                self._native.release_at(number)
            if site.narrow:
                self._native.narrow(number)
            if meeting := source.meeting_at(site):
                self._native.meet(number, meeting)
            # Triton's pipeliner feeds wgmma from `cp.async` with no fence, and GPUs run that correctly.
            if site.engine == "TMA load" or (site.engine == "cp.async" and not site.from_tle):
                self._native.exempt_from_fence(number)
            if site.poll:
                self._native.watch(number, site.poll[0].likelihood)

    def launch(
        self,
        session: Session,
        grid: tuple[int, int, int],
        values: Sequence[tuple[str, object]],
        *reports: Report,
    ) -> None:
        arguments = Arguments(self._parameters, values, session.sanitize)
        regions = arguments.regions + self._constants
        fault, counts, steps = self._native.run(
            grid,
            arguments.packed,
            [(region.start, region.size) for region in regions],
            session.sanitize,
            session.timeout,
            locate,
            lambda text: sys.stdout.write(text.decode(errors="replace")),
        )
        with session.lock:
            session.steps += steps
            for site, *numbers in counts:
                position = self.sites[site].position
                for each in (session.report, *reports):
                    each._add(position.file, position.line, *numbers)
        if fault is not None:
            raise _faults.explain(fault, self.source, self.sites, regions, session)
