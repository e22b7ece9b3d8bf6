"""Triton wants a compiler from every entry point. The emulator uses the vendor's, so this one is idle."""

from triton.backends.compiler import BaseBackend


class NoCompiler(BaseBackend):
    hash = parse_options = add_stages = load_dialects = get_module_map = None

    @staticmethod
    def supports_target(target: object) -> bool:
        return False
