"""A pytest plugin that runs each test which asks for `target` or `device` on every `--tle-target`."""

import os
import sys
from pathlib import Path

import pytest

_HELP = """where kernels go; may be repeated. 'interpreter' (the default, and only on its own), a vendor's
name for its real GPU, 'emulate:VENDOR[:ARCH]', or 'compile:VENDOR:ARCH' to compile without running.
The vendor 'portable' is the portable lowering on an NVIDIA GPU"""


def pytest_addoption(parser):
    parser.addoption("--tle-target", action="append", metavar="TARGET", help=_HELP)


def _names(config):
    return config.getoption("--tle-target") or ["interpreter"]


def _install_portable(vendors):
    """Put the test-only vendor on the path, of this process and of those that tests start."""
    if "nvidia" in vendors:
        raise pytest.UsageError("'portable' takes the place of 'nvidia' for a whole process: run them apart")
    folder = str(Path(__file__).with_name("portable"))
    sys.path.insert(0, folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU")
    config.addinivalue_line("markers", "compiler: needs Triton's compiler, not its interpreter")
    if "interpreter" in _names(config):
        if len(_names(config)) > 1:
            raise pytest.UsageError("Triton picks its interpreter for a whole process: run that target alone")
        os.environ["TRITON_INTERPRET"] = "1"
    vendors = {part for name in _names(config) for part in name.split(":")}
    if "portable" in vendors:
        _install_portable(vendors)


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", _names(metafunc.config), indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("compiler") and "interpreter" in _names(item.config):
        pytest.skip("needs the compiler: pass another --tle-target")


@pytest.fixture
def target(request):
    from tle_testing import targets

    with targets.activate(request.param) as active:
        if request.node.get_closest_marker("gpu") and active.device == "cpu":
            pytest.skip("needs a real GPU")
        yield active


@pytest.fixture
def device(target):
    if not target.runs:
        pytest.skip("this target compiles kernels but cannot run them")
    return target.device
