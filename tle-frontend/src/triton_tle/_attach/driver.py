"""A Triton driver that is never active."""

from typing import NoReturn

from triton.backends.driver import DriverBase


class Inert(DriverBase):
    @classmethod
    def is_active(cls) -> bool:
        return False

    def _unreachable(self, *args: object) -> NoReturn:
        raise NotImplementedError("TLE launches through the GPU's own Triton driver")

    map_python_to_cpp_type = get_current_target = get_active_torch_device = get_benchmarker = _unreachable
