"""The Triton backend for a target that no other supports, if a vendor's wheel has an offline backend."""

import importlib.util
from typing import Any

import triton.backends
from triton.backends.compiler import BaseBackend


class Offline(BaseBackend):
    hash = parse_options = add_stages = load_dialects = get_module_map = None

    def __new__(cls, target: Any) -> Any:
        from triton_tle._compile.driver import start_offline

        if importlib.util.find_spec("triton.backends.amd") is None:
            raise RuntimeError(
                f"this Triton has no backend for {target.backend}:{target.arch}, and lacks the AMD backend "
                "from which TLE would make one. Use the vendor's own Triton, or stock Triton from PyPI."
            )
        return start_offline(target)

    @staticmethod
    def supports_target(target: Any) -> bool:
        others = (backend.compiler for backend in triton.backends.backends.values())
        if any(other.supports_target(target) for other in others if other is not Offline):
            return False
        from triton_tle._vendors import offline_host

        return offline_host(target) is not None
