"""Tells Dynamo, the tracer of `torch.compile`, that a mesh is a constant which a kernel may be given.

That happens when Dynamo is imported, so a program that never compiles finds torch untouched.
"""

from __future__ import annotations

import importlib
import logging
import sys
from typing import Any, cast

from triton_tle._semantic.device_mesh import device_mesh

_DYNAMO = "torch._dynamo"
_MEMBERS = [
    *(name for name in [*device_mesh.__annotations__, *vars(device_mesh)] if not name.startswith("_")),
    "__getitem__",
    "__eq__",
    "__ne__",
]


def _register_as_opaque() -> None:
    """From torch 2.11. A compiled function may then make meshes and sub-meshes too."""
    opaque = importlib.import_module("torch._library.opaque_object")
    members = dict.fromkeys(_MEMBERS, opaque.MemberType.USE_REAL)
    try:
        opaque.register_opaque_type(device_mesh, typ="value", members=members)
    except TypeError:  # torch 2.11 insists on its own metaclass.
        cast(Any, device_mesh).__class__ = importlib.import_module("torch._opaque_base").OpaqueBaseMeta
        opaque.register_opaque_type(device_mesh, typ="value", members=members)


def _register_as_constant() -> None:
    """For any other torch. The mesh must be made outside the compiled function."""
    importlib.import_module("torch.utils._pytree").register_constant(device_mesh)


def _register() -> None:
    for way in (_register_as_opaque, _register_as_constant):
        try:
            way()
            return
        except Exception as error:  # These are torch's private names, and must not break its import.
            logging.getLogger(__name__).debug("%s failed: %s", way.__name__, error)


class _Watcher:
    """An import hook that finds nothing. Python asks it for Dynamo after it has loaded torch itself."""

    _done = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == _DYNAMO and not self._done:
            self._done = True
            _register()


def install() -> None:
    if _DYNAMO in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Watcher())
