"""Which tests each nox session runs, on which targets and releases of Triton."""

import enum
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace


class Tritons(enum.Flag):
    """Of the releases in `TLE_TRITON`. The first is that of most vendors, and gets the slow tests too."""

    FIRST = enum.auto()
    LATER = enum.auto()
    ALL = FIRST | LATER


@dataclass(frozen=True)
class Run:
    """One pytest process, since each takes seconds to start."""

    suite: str
    tritons: Tritons
    #: Without any, each test goes to its default target.
    targets: Sequence[str]
    paths: Sequence[str]
    #: An expression, as `pytest -m` takes it.
    markers: str = ""
    #: More paths: tests of what stock Triton makes for a vendor, which the vendor's own need not match.
    offline: Sequence[str] = ()
    #: As `--tle-share` takes it: this row's part of each file's cases, so that CI ends in time.
    share: str = ""

    def arguments(self) -> list[str]:
        targets = [f"--tle-target={target}" for target in self.targets]
        markers = [f"--tle-select={self.markers}"] if self.markers else []
        share = [f"--tle-share={self.share}"] if self.share and os.environ.get("TLE_ALL_CASES") != "1" else []
        return [*targets, *markers, *share, *self.paths, *self.offline]


FIRST, LATER, ALL = Tritons.FIRST, Tritons.LATER, Tritons.ALL

CONFORMANCE = "common/conformance"
HAZARDS = "common/conformance/test_hazards.py"
TILES = "common/conformance/test_tiles.py"
#: They are slow to compile, and alike on each of NVIDIA's generations.
NO_COLLECTIVES = "--ignore=common/conformance/test_collectives.py"
FUZZ = "common/fuzz"
MUTATION = "common/mutation"
FRONTEND = "tle-frontend/tests"
PASSES = "tle-frontend/tests/test_passes.py"
EMULATOR = "packages/tle-emulator/tests"
XE = "packages/tle-emulator/tests/test_xe.py"
OPS = "packages/tle-ops/tests"
NVIDIA = "tle-nvidia/tests"
PTX = "tle-nvidia/tests/test_ptx.py"
TENSOR_MEMORY = "tle-nvidia/tests/test_tensor_memory.py"
BY_GENERATION = [PTX, TENSOR_MEMORY, "tle-nvidia/tests/test_partitions.py"]
HCU = "tle-hcu/tests"
ASSEMBLY = "tle-hcu/tests/test_assembly.py"
METAX = "tle-metax/tests"
INTEL = "tle-intel/tests"

# The releases share out the emulator's models of GPUs. Intel's is checked in Intel's suite.
_LATER_MODELS = "model(gpu='nvidia:sm_100') or model(gpu='amd:gfx908')"
FIRST_SHARE = f"not ({_LATER_MODELS} or model(gpu='intel:pvc'))"
LATER_SHARE = f"not packaging and (not model or {_LATER_MODELS})"

#: Keep all of `quick` within 200 seconds of CPU time from a cold cache.
SAMPLE = [
    *(f"{CONFORMANCE}/test_{name}.py" for name in ("buffers", "copy", "hazards", "pointers", "tiles")),
    PASSES,
    f"{FRONTEND}/test_failures.py",
    f"{FRONTEND}/test_older_llvm.py",
    *(f"{EMULATOR}/test_{name}.py" for name in ("instructions", "sanitiser", "tle_kernels")),
    f"{OPS}/test_bincount.py",
    f"{OPS}/test_cumsum.py::test_rows",
    f"{OPS}/test_moe.py::test_sizes",
    f"{OPS}/test_topk.py::test_short_rows",
    PTX,
    ASSEMBLY,
    f"{METAX}/test_llvm_ir.py",
    f"{METAX}/test_mctle.py",
    f"{INTEL}/test_decisions.py",
]

TABLE = [
    Run("quick", ALL, ["interpreter"], [CONFORMANCE], "not compiler"),
    Run("quick", ALL, [], SAMPLE, "not gpu"),
    Run("quick", ALL, ["emulate:hcu", "emulate:metax", "emulate:intel"], [HAZARDS]),
    Run("shared", FIRST, ["interpreter"], [CONFORMANCE, TENSOR_MEMORY, OPS]),
    Run("shared", LATER, ["interpreter"], [CONFORMANCE, TENSOR_MEMORY]),
    Run("shared", FIRST, ["emulate:nvidia"], [FRONTEND, EMULATOR], FIRST_SHARE),
    Run("shared", LATER, ["emulate:nvidia"], [FRONTEND, EMULATOR], LATER_SHARE),
    Run("nvidia", FIRST, ["emulate:nvidia:sm_90", "nvidia"], [CONFORMANCE, MUTATION, NVIDIA, FUZZ, OPS]),
    Run("nvidia", LATER, ["emulate:nvidia:sm_90", "nvidia"], [CONFORMANCE, MUTATION, NVIDIA], share="4/4"),
    # The releases share out the other two generations, but for the tests whose code differs most on them.
    Run(
        "nvidia", FIRST, ["emulate:nvidia:sm_80"], [CONFORMANCE, NO_COLLECTIVES, *BY_GENERATION], share="1/4"
    ),
    Run("nvidia", FIRST, ["emulate:nvidia:sm_100"], BY_GENERATION),
    Run(
        "nvidia", LATER, ["emulate:nvidia:sm_100"], [CONFORMANCE, NO_COLLECTIVES, *BY_GENERATION], share="2/4"
    ),
    Run("nvidia", LATER, ["emulate:nvidia:sm_80"], BY_GENERATION),
    Run("nvidia", FIRST, ["emulate:portable"], [f"{CONFORMANCE}/test_portable.py"]),
    Run("nvidia", FIRST, ["portable"], [CONFORMANCE, OPS]),
    Run("hcu", FIRST, ["emulate:hcu:gfx942", "hcu"], [CONFORMANCE, FUZZ, OPS], offline=[HCU], share="1/4"),
    Run("hcu", LATER, ["emulate:hcu:gfx942", "hcu"], [HAZARDS, TILES], offline=[HCU]),
    Run("hcu", ALL, ["emulate:hcu:gfx90a", "emulate:hcu:gfx908"], [ASSEMBLY]),
    Run("metax", FIRST, ["emulate:metax", "metax"], [CONFORMANCE, FUZZ, OPS], offline=[METAX], share="2/4"),
    Run("metax", LATER, ["emulate:metax", "metax"], [HAZARDS, TILES], offline=[METAX]),
    Run(
        "intel", FIRST, ["emulate:intel", "intel"], [CONFORMANCE, FUZZ, OPS], offline=[INTEL, XE], share="3/4"
    ),
    Run("intel", LATER, ["emulate:intel", "intel"], [HAZARDS, TILES], offline=[INTEL]),
    Run("matrix", ALL, ["interpreter"], [CONFORMANCE]),
    Run("matrix", ALL, ["emulate:nvidia"], [CONFORMANCE, PASSES]),
    Run("matrix", ALL, ["emulate:hcu", "emulate:metax", "emulate:intel"], [HAZARDS]),
]


def runs(suite: str, triton: Tritons = FIRST, *, on_host: bool = False) -> Iterator[Run]:
    """A suite's rows for one release. On a vendor's machine, nothing is emulated or compiled offline."""
    for run in TABLE:
        if run.suite != suite or triton not in run.tritons:
            continue
        if not on_host:
            yield run
        elif targets := [target for target in run.targets if ":" not in target]:
            yield replace(run, targets=targets, offline=())
