import pytest

_QUICK_BATCH = 40


def pytest_addoption(parser):
    parser.addoption("--fuzz-first", type=int, default=0, metavar="SEED", help="the first random program")
    parser.addoption("--fuzz-count", type=int, default=_QUICK_BATCH, metavar="N", help="how many to run")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        # The options exist only when this folder is named on the command line.
        first = metafunc.config.getoption("--fuzz-first", 0)
        count = metafunc.config.getoption("--fuzz-count", _QUICK_BATCH)
        metafunc.parametrize("seed", range(first, first + count))


@pytest.fixture(scope="session")
def reference():
    from fuzz.reference import Reference

    process = Reference()
    yield process
    process.close()
