"""A Triton backend that supports no target."""

from typing import NoReturn

from triton.backends.compiler import BaseBackend


class Inert(BaseBackend):
    @staticmethod
    def supports_target(target: object) -> bool:
        return False

    def _unreachable(self, *args: object) -> NoReturn:
        raise NotImplementedError("TLE compiles through the GPU's own Triton backend")

    hash = parse_options = add_stages = load_dialects = get_module_map = _unreachable
