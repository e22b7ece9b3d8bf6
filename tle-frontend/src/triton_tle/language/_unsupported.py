"""Names that FlagGems resolves when it is imported, although only kernels that we cannot run call them."""

from __future__ import annotations

from typing import NoReturn

from triton_tle._triton.builtins import Kernel, builtin


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"tle.{name} is unsupported: TLE has no device meshes or clusters. "
        "Exchange data between programs through global memory, in separate launches."
    )


@builtin
def distributed_barrier(kernel: Kernel, mesh: object = None) -> NoReturn:
    """Unsupported."""
    _refuse("distributed_barrier")


@builtin
def shard_id(kernel: Kernel, mesh: object, axis: object) -> NoReturn:
    """Unsupported."""
    _refuse("shard_id")


@builtin
def remote(kernel: Kernel, tensor: object, shard_id: object, scope: object = None) -> NoReturn:
    """Unsupported."""
    _refuse("remote")
