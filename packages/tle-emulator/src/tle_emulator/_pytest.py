"""The `--tle-emulate` option of pytest."""

from contextlib import ExitStack

import pytest

from ._emulate import emulate


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--tle-emulate",
        metavar="TARGET",
        help="run Triton kernels on an emulated GPU, such as nvidia or amd:gfx90a",
    )


# This early, because a conftest may ask Triton for its device as it is imported.
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    target = early_config.known_args_namespace.tle_emulate
    if target is None:
        return
    try:
        emulation = emulate(target)
    except ValueError as error:
        raise pytest.UsageError(f"--tle-emulate: {error}") from None
    stack = ExitStack()
    stack.enter_context(emulation)
    early_config.add_cleanup(stack.close)
