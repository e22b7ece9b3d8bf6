"""These tests choose their own targets, but all of them need Triton's compiler."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))


def pytest_itemcollected(item):
    item.add_marker("compiler")
