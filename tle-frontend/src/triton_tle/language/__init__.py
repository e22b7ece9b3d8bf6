"""The TLE language. `docs/language.md` is its reference."""

from triton_tle import _setup
from triton_tle.language import gpu
from triton_tle.language._core import cumsum, exclusive_cumsum, extract_tile, insert_tile, load, range
from triton_tle.language._unsupported import distributed_barrier, remote, shard_id

__all__ = [
    "cumsum",
    "distributed_barrier",
    "exclusive_cumsum",
    "extract_tile",
    "gpu",
    "insert_tile",
    "load",
    "range",
    "remote",
    "shard_id",
]

_setup.install()
_setup.name_for_inductor(__name__, *(f"{__name__}.{name}" for name in ("gpu", "gpu.core", "gpu.types")))
