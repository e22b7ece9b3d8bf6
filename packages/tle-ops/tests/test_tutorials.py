"""Each tutorial checks its own result against torch."""

import runpy
from pathlib import Path

import pytest


@pytest.mark.usefixtures("one_target")
@pytest.mark.parametrize(
    "name", ["histogram", "topk", "tiles", "matmul", "attention", "cluster_histogram", "sampler"]
)
def test_tutorial(device, capsys, name):
    runpy.run_path(str(Path(__file__).parents[1] / "tutorials" / f"{name}.py"), run_name="__main__")
    assert "matches torch" in capsys.readouterr().out
