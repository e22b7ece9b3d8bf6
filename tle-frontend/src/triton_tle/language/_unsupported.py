"""Names that FlagGems resolves when it is imported, although only kernels that we cannot run call them."""

from __future__ import annotations

from typing import Any, NoReturn

from triton_tle._triton.builtins import Kernel, builtin


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"tle.{name} is unsupported: TLE has no device meshes or clusters. "
        "Exchange data between programs through global memory, in separate launches."
    )


@builtin
def distributed_barrier(kernel: Kernel, mesh: Any = None) -> NoReturn:
    """Unsupported."""
    _refuse("distributed_barrier")


@builtin
def shard_id(kernel: Kernel, mesh: Any, axis: Any) -> NoReturn:
    """Unsupported."""
    _refuse("shard_id")


@builtin
def remote(kernel: Kernel, tensor: Any, shard_id: Any, scope: Any = None) -> NoReturn:
    """Unsupported."""
    _refuse("remote")
