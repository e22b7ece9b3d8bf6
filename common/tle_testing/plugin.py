"""A pytest plugin that runs each test which asks for `target` or `device` on every `--tle-target`."""

import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest

_DEFAULT = "emulate:nvidia"
#: These change a whole process, so only the command line can choose them.
_EXCLUSIVE = {"interpreter", "portable"}
_TARGET_HELP = f"""where kernels go; may be repeated. 'interpreter' (only on its own), a vendor's name for its
real GPU, 'emulate:VENDOR[:ARCH]', or 'compile:VENDOR:ARCH' to compile without running. The vendor 'portable'
is the portable lowering on an NVIDIA GPU. The default is the test's `target` marker, or else '{_DEFAULT}'"""
_SELECT_HELP = "run only the tests that match this expression of markers; -m and -k narrow it further"
_SHARE_HELP = """of each file's tests that suit every vendor, emulate only the Kth of every N cases,
and at least one. Several targets can so share out the cases"""
_MARKERS = [
    "compiler: needs Triton's compiler, not its interpreter",
    "gpu: needs a real GPU",
    "target(name): goes to this target by default, and skips on other vendors' targets",
    "model(gpu): checks the emulator's model of one GPU, without TLE",
    "packaging: checks installation and the `tle` command, for which one release of Triton is enough",
]


def pytest_addoption(parser):
    parser.addoption("--tle-target", action="append", metavar="TARGET", help=_TARGET_HELP)
    parser.addoption("--tle-select", metavar="MARKEXPR", help=_SELECT_HELP)
    parser.addoption("--tle-share", metavar="K/N", help=_SHARE_HELP)


def _given(config):
    return config.getoption("--tle-target") or []


def _vendor(name):
    """The vendor in a target's name. The interpreter counts as one."""
    return name.removeprefix("emulate:").removeprefix("compile:").partition(":")[0]


def _own_target(node):
    marker = node.get_closest_marker("target")
    return marker.args[0] if marker else None


def _default_target(node):
    own = _own_target(node)
    return own if own and _vendor(own) not in _EXCLUSIVE else _DEFAULT


def _install_portable(vendors):
    """Put the test-only vendor on the path, of this process and of those that tests start."""
    if "nvidia" in vendors:
        raise pytest.UsageError("'portable' takes the place of 'nvidia' for a whole process: run them apart")
    folder = str(Path(__file__).with_name("portable"))
    sys.path.insert(0, folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def pytest_configure(config):
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if ours := config.getoption("--tle-select"):
        users = config.option.markexpr
        config.option.markexpr = f"({ours}) and ({users})" if users else ours
    names = _given(config)
    if "interpreter" in names:
        if len(names) > 1:
            raise pytest.UsageError("Triton picks its interpreter for a whole process: run that target alone")
        os.environ["TRITON_INTERPRET"] = "1"
    vendors = set(map(_vendor, names))
    if "portable" in vendors:
        _install_portable(vendors)


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        names = _given(metafunc.config) or [_default_target(metafunc.definition)]
        metafunc.parametrize("target", names, indirect=True)


def pytest_collection_modifyitems(config, items):
    if not (share := config.getoption("--tle-share")):
        return
    turn, parts = map(int, share.split("/"))
    cases = defaultdict(list)
    for item in items:
        name = item.callspec.params.get("target", "") if hasattr(item, "callspec") else ""
        if name.startswith("emulate:") and not _own_target(item):
            cases[item.path, name].append(item)
    others = {
        item
        for group in cases.values()
        for index, item in enumerate(group)
        # The shift keeps a share from always meeting the same value of the last parameter.
        if (index + index // parts - turn) % min(parts, len(group))
    }
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]


def pytest_runtest_setup(item):
    own = _own_target(item)
    if "interpreter" in _given(item.config):
        if item.get_closest_marker("compiler"):
            pytest.skip(f"needs the compiler: pass --tle-target={own or _DEFAULT}")
    elif own and "target" in item.fixturenames and _vendor(item.callspec.params["target"]) != _vendor(own):
        pytest.skip(f"needs another target: pass --tle-target={own}")


@pytest.fixture
def target(request):
    from tle_testing import targets

    with targets.activate(request.param) as active:
        if request.node.get_closest_marker("gpu") and active.device == "cpu":
            pytest.skip("needs a real GPU: pass its vendor, as in --tle-target=nvidia")
        yield active


@pytest.fixture
def device(target):
    if not target.runs:
        pytest.skip("this target compiles kernels but cannot run them")
    return target.device
