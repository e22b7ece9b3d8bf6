"""These tests choose their own targets, but all of them need Triton's compiler."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """The repository's default target is the interpreter, under which every test here would be skipped."""
    paths = [Path(config.invocation_params.dir, name.partition("::")[0]).resolve() for name in config.args]
    if not config.getoption("--tle-target") and all(path.is_relative_to(HERE.parent) for path in paths):
        config.option.tle_target = ["emulate:nvidia"]


def pytest_itemcollected(item):
    item.add_marker("compiler")
