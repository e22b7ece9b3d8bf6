"""The GPUs that can be emulated."""

from typing import NamedTuple

#: Few, because persistent kernels launch this many programs and emulated ones run in turn.
MULTIPROCESSORS = 4
THREADS_PER_MULTIPROCESSOR = 2048
_PROGRAMS_PER_MULTIPROCESSOR = 32
#: CUDA keeps this much shared memory for each program. A multiprocessor has that beyond a program's limit.
_RESERVED_BYTES = 1024


class Target(NamedTuple):
    name: str
    backend: str
    arch: int | str
    lanes: int
    shared_bytes: int
    instruction_set: str  # a module of `_isa`

    def resident_programs(self, warps: int, shared_bytes: int) -> int:
        """How many programs fit on the GPU at once, and so in a cooperative launch."""
        by_threads = THREADS_PER_MULTIPROCESSOR // (warps * self.lanes)
        by_memory = (self.shared_bytes + _RESERVED_BYTES) // (shared_bytes + _RESERVED_BYTES)
        return MULTIPROCESSORS * max(1, min(_PROGRAMS_PER_MULTIPROCESSOR, by_threads, by_memory))


# A vendor's first entry is its default.
TARGETS = (
    Target("nvidia:sm_90", "cuda", 90, 32, 227 * 1024, "sm90"),
    Target("nvidia:sm_80", "cuda", 80, 32, 163 * 1024, "sm80"),
    Target("nvidia:sm_100", "cuda", 100, 32, 227 * 1024, "sm100"),
    Target("hcu:gfx942", "hip", "gfx942", 64, 64 * 1024, "amdgcn"),
    Target("hcu:gfx90a", "hip", "gfx90a", 64, 64 * 1024, "amdgcn"),
    Target("hcu:gfx908", "hip", "gfx908", 64, 64 * 1024, "amdgcn"),
    Target("metax:xcore1000", "maca", 80, 64, 64 * 1024, "maca"),
    Target("amd:gfx942", "hip", "gfx942", 64, 64 * 1024, "amdgcn"),
    Target("amd:gfx90a", "hip", "gfx90a", 64, 64 * 1024, "amdgcn"),
    Target("amd:gfx908", "hip", "gfx908", 64, 64 * 1024, "amdgcn"),
    Target("intel:pvc", "xpu", "pvc", 16, 128 * 1024, "xe"),
)


def find_target(name: str) -> Target:
    for target in TARGETS:
        if name in (target.name, target.name.partition(":")[0]):
            return target
    known = ", ".join(target.name for target in TARGETS)
    raise ValueError(f"cannot emulate {name!r}: expected one of {known}, or a vendor alone")
