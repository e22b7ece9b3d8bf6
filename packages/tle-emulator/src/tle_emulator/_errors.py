"""The errors that an emulated launch raises."""


class EmulatorError(RuntimeError):
    """A launch that the emulator could not carry out, and the base of its other errors."""


class UnsupportedError(EmulatorError):
    """The kernel uses an instruction or a feature that the emulator does not model."""


class DeviceAssertionError(EmulatorError):
    """A `tl.device_assert` failed, or the kernel trapped."""


class SanitizerError(EmulatorError):
    """The kernel did something whose outcome on a GPU is undefined.

    `kind` is "shared-memory race", "access out of bounds", "read of uninitialised shared memory",
    "misaligned access", "divergent barrier", "deadlock" or "spin on a cached load"; on NVIDIA, "wrong phase",
    "too many arrivals", "wrong byte count", "missing proxy fence" or "result used before its wait"; in a
    cluster, "access to a program that may not have started" or "access to a program that may have ended"; on
    Intel, "illegal operand"; and, where there is tensor memory, "read of uninitialised tensor memory",
    "tensor-memory leak", "tensor-memory misordering" or "tensor-memory misuse". The message starts with it.
    """

    @property
    def kind(self) -> str:
        return str(self).partition(":")[0]
