"""What libraries ask of `triton.experimental.tle` before they choose a kernel. No GPU is needed to answer."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from triton_tle import language
from triton_tle._semantic.device_mesh import device_mesh
from triton_tle._triton.callers import Caller, caller
from triton_tle.language import _availability, _pipe
from triton_tle.language.gpu import _concurrent

Primitive = str | Callable[..., object]


def _named(*groups: tuple[str, object, str]) -> dict[str, object]:
    return {prefix + name: getattr(owner, name) for prefix, owner, names in groups for name in names.split()}


_EVERYWHERE = _named(
    ("", language, "cumsum exclusive_cumsum extract_tile insert_tile load range"),
    ("", language, "histogram rank select sort topk"),
    ("", language, "make_sharded_tensor sharding"),
    ("gpu.", language.gpu, "alloc async_commit_group async_wait_group copy dealloc local_ptr"),
    ("gpu.", language.gpu, "memory_space pipeline range set_layout"),
    ("gpu.buffered_tensor.", language.gpu.buffered_tensor, "load reshape slot store subslice"),
)
_CONCURRENT = _named(
    ("", _pipe, "pipe"),
    ("gpu.", _concurrent, " ".join(_concurrent.BUILTINS)),
    ("pipe_value.", language.pipe_value, "reader wait_drained writer"),
    ("pipe_writer.", language.pipe_writer, "acquire close commit"),
    ("pipe_reader.", language.pipe_reader, "release wait"),
)
_MESHES = {"device_mesh": device_mesh} | _named(("", language, "distributed_barrier remote shard_id"))
_PRIMITIVES = _EVERYWHERE | _CONCURRENT | _MESHES
#: The modules that FlagTree's full names pass through.
_MODULES = re.compile(r"^(triton\.experimental\.|triton_)?(tle\.)?(language\.)?|\b(core|distributed|types)\.")


class TLEUnsupportedPrimitiveError(RuntimeError):
    """`require_tle` was given a primitive that kernels cannot use here."""


def primitive_name(primitive: Primitive) -> str:
    """The name of a builtin within `tle`, such as `"gpu.alloc"`, from the builtin or a longer name."""
    if isinstance(primitive, str):
        return _MODULES.sub("", primitive)
    if not callable(primitive):
        raise TypeError(f"a primitive is a builtin of tle or its name, got {primitive!r}")
    return next((name for name, known in _PRIMITIVES.items() if known is primitive), primitive.__qualname__)


def _works(name: str, asker: Caller) -> bool:
    if name in _EVERYWHERE:  # Only for the others is the driver started.
        return True
    if name not in _PRIMITIVES:
        return False
    if (probed := name.removeprefix("gpu.")) in _availability.PROBED:
        return not _availability.why_unavailable(probed, asker)
    return not (_availability.why_no_meshes() if name in _MESHES else _availability.why_absent())


def get_supported_primitives(backend_name: str | None = None) -> frozenset[str]:
    """The names of the builtins that work on the active GPU, whatever `backend_name` says."""
    asker = caller()
    return frozenset(name for name in _PRIMITIVES if _works(name, asker))


def _missing(primitives: Primitive | Iterable[Primitive], asker: Caller) -> list[str]:
    asked = [primitives] if isinstance(primitives, str) or callable(primitives) else primitives
    return sorted(name for name in set(map(primitive_name, asked)) if not _works(name, asker))


def is_tle_supported(primitives: Primitive | Iterable[Primitive]) -> bool:
    """Whether kernels can use all of them."""
    return not _missing(primitives, caller())


def require_tle(primitives: Primitive | Iterable[Primitive]) -> None:
    """Raise unless kernels can use all of them."""
    if missing := _missing(primitives, caller()):
        raise TLEUnsupportedPrimitiveError(
            f"this installation does not support TLE primitive(s) {', '.join(map(repr, missing))}"
        )
