"""A Triton driver for a GPU that is not there: a launch compiles the kernel to the end and runs nothing."""

import contextlib

from triton.runtime import driver


class OfflineDriver:
    def __init__(self, target):
        self.target, self.utils, self.launched = target, self, []

    @contextlib.contextmanager
    def active(self):
        self.launched.clear()
        previous = driver._active
        driver.set_active(self)
        try:
            yield self
        finally:
            driver.set_active(previous)

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        # Triton keeps a kernel for each device, so each target needs a device of its own.
        return f"offline {self.target}"

    def get_current_stream(self, device):
        return 0

    def get_device_properties(self, device):
        return {"max_shared_mem": 1 << 30}

    def load_binary(self, name, binary, shared, device):
        assert binary
        return name, name, 0, 0, 1024

    def unload_module(self, module):
        pass

    def launcher_cls(self, source, metadata):
        return lambda *arguments: self.launched.append(metadata)
