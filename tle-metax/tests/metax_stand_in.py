"""Stands in for MetaX's `maca` backend, which only its owners can install.

Its options, stages, pipeliner, conversion of bfloat16 and limit on threads are as FlagTree's
`third_party/metax` shows them. The rest is stock Triton's lowering, so that the emulator can run the result.
"""

import contextlib
import copy
import re
from unittest import mock

import triton
from triton.backends import Backend, backends

from tle_metax._offline import OfflineMaca
from tle_testing.pipeliner import load_early
from triton_tle._compile.driver import wrap_backend

_DEFAULTS = {"num_stages": 3, "pipeline": "basic", "pipeline_load_num": -1}
_MOST_THREADS = 512


class MACABackend(OfflineMaca):
    @staticmethod
    def supports_target(target):
        return target.backend == "maca"

    def hash(self):
        return "stand-in"

    def parse_options(self, options):
        parsed = super().parse_options(options)
        for name, default in _DEFAULTS.items():
            object.__setattr__(parsed, name, options.get(name, default))
        return parsed

    def add_stages(self, stages, options, language=None):
        super().add_stages(stages, options, language)
        to_llvm = stages["mlir"]

        def ttgir(module, metadata):
            unpipelined = copy.copy(options)
            object.__setattr__(unpipelined, "num_stages", 1)
            module = self.stock("ttgir", module, metadata, unpipelined)
            # Only `basic` is known to stop at one stage.
            stops = options.pipeline == "basic"
            return load_early(module, options.num_stages if stops else max(options.num_stages, 2))

        def mlir(module, metadata):
            # Its own ops on bfloat16 become ops on i16, and then no longer fit an LLVM op that has the type.
            if re.search(r"llvm\.\w+ .*\bbf16\b", module.str()):
                raise RuntimeError("LLVM Translation failed for operation: unrealized_conversion_cast")
            return to_llvm(module, metadata)

        stages.update(ttgir=ttgir, mlir=mlir)


wrap_backend("metax", MACABackend)


@contextlib.contextmanager
def metax_triton():
    """Inside an emulation of MetaX."""
    driver = triton.runtime.driver.active
    load = driver.utils.load_binary
    with (
        mock.patch.dict(backends, metax=Backend(MACABackend, None)),
        mock.patch.object(driver, "get_current_device", lambda: "MetaX's stand-in"),
        mock.patch.object(driver.utils, "load_binary", lambda *given: (*load(*given)[:4], _MOST_THREADS)),
    ):
        yield
