"""The Triton backend for a target that no other supports, if a vendor's wheel has an offline host."""

from typing import Any

import triton.backends
from triton.backends.compiler import BaseBackend


class Offline(BaseBackend):
    hash = parse_options = add_stages = load_dialects = get_module_map = None

    def __new__(cls, target: Any) -> Any:
        from triton_tle._host.offline import start

        return start(target)

    @staticmethod
    def supports_target(target: Any) -> bool:
        others = (backend.compiler for backend in triton.backends.backends.values())
        if any(other.supports_target(target) for other in others if other is not Offline):
            return False
        from triton_tle._vendors import offline_host

        return offline_host(target) is not None
