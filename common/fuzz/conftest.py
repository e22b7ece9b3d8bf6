import pytest


def pytest_addoption(parser):
    parser.addoption("--fuzz-first", type=int, default=0, metavar="SEED", help="the first random program")
    parser.addoption("--fuzz-count", type=int, metavar="N", help="how many of each family to run")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        # The options exist only when this folder is named on the command line.
        first = metafunc.config.getoption("--fuzz-first", 0)
        count = metafunc.config.getoption("--fuzz-count", None)
        count = metafunc.module.QUICK_BATCH if count is None else count
        metafunc.parametrize("seed", range(first, first + count))


@pytest.fixture(scope="session")
def reference():
    from fuzz.reference import Reference

    process = Reference()
    yield process
    process.close()
