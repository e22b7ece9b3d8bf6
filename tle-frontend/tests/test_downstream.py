"""Beside a stand-in for FlagTree, and with vendors from outside the repository."""

import re
import subprocess
import sys
from importlib.metadata import files
from pathlib import Path

import pytest
import triton

from tle_testing.source import run_python

pytestmark = pytest.mark.compiler

KERNEL = """
import torch, triton, triton.language as tl
import {module} as tle

@triton.jit
def kernel(y):
    i = tl.arange(0, 256)
    buffer = tle.gpu.alloc([256], tl.int32, init_value=i)
    tl.store(y + i, tle.cumsum(tl.load(tle.gpu.local_ptr(buffer, (255 - i,))))[0])

y, x = torch.zeros(256, dtype=torch.int32), torch.arange(256).flip(0)
kernel[(1,)](y)
print(y.tolist() == (x.cumsum(0) - x).tolist())
"""


@pytest.fixture
def flagtree(tmp_path):
    """Stock Triton, with a TLE where FlagTree has its own."""
    stock, copy = Path(triton.__file__).parent, tmp_path / "triton"
    language = copy / "experimental/tle/language"
    language.mkdir(parents=True)
    (language.parent / "__init__.py").touch()
    (language / "__init__.py").write_text("WHOSE = 'theirs'\n")
    for path in (*stock.iterdir(), *(stock / "experimental").iterdir()):
        if not (link := copy / path.relative_to(stock)).exists():
            link.symlink_to(path)
    return tmp_path


def test_no_file_of_ours_lies_in_tritons_folder():
    assert not [path for path in files("tle-frontend") if path.parts[0] == "triton"]


def test_flagtrees_own_tle_wins_by_default(flagtree):
    assert (
        run_python("import triton.experimental.tle.language as tle\nprint(tle.WHOSE)", flagtree) == "theirs"
    )
    doctor = "import sys\nfrom triton_tle._cli import main\nsys.argv[1:] = ['doctor']\nmain()"
    assert "Set TLE_OVERRIDE=1" in run_python(doctor, flagtree)


@pytest.mark.parametrize(
    "module, switch", [("triton.experimental.tle.language", "1"), ("triton_tle.language", "")]
)
def test_ours_by_the_switch_or_by_its_own_name(flagtree, module, switch):
    assert (
        run_python(KERNEL.format(module=module), flagtree, TLE_OVERRIDE=switch, TLE_EMULATE="nvidia")
        == "True"
    )


def test_the_manuals_fifth_vendor(tmp_path):
    page = (Path(__file__).parents[2] / "docs/adding-a-vendor.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"(?ms)^`([\w./]+)`[^\n]*:\n\n```\w+\n(.*?)```", page):
        (tmp_path / "project" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "project" / name).write_text(text)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([*install, tmp_path / "project"], check=True)
    gpu = """
from tle_emulator import _targets, _triton, emulate
_targets.TARGETS = _triton.TARGETS = (_targets.Target("acme", "hip", "gfx950", 64, 163840, "amdgcn"),)
running = emulate("acme")
running.__enter__()
"""
    program = gpu + KERNEL.format(module="triton_tle.language")
    assert "no installed vendor wheel supports hip:gfx950" in run_python(program, tmp_path)
    assert (
        run_python(f"import sys\nsys.path.append({str(tmp_path / 'site')!r})\n{program}", tmp_path) == "True"
    )


@pytest.mark.parametrize(
    "vendor, cause",
    [
        ("raise OSError('no driver')", "no driver"),
        ("class Vendor: interface = 2", "needs plugin interface 2"),
        ("class Vendor:\n interface = 1\n def supports(target): return 1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_broken_vendor_harms_no_other(tmp_path, vendor, cause):
    record = tmp_path / "tle_broken-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: tle-broken\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[tle.backends]\nbroken = tle_broken:Vendor\n")
    (tmp_path / "tle_broken.py").write_text(vendor)
    doctor = "import sys\nfrom triton_tle._cli import main\nsys.argv[1:] = ['doctor']\nprint(main())"
    output = run_python(KERNEL.format(module="triton_tle.language") + doctor, tmp_path, TLE_EMULATE="nvidia")
    assert output.startswith("True") and output.endswith("1")
    assert re.search(f"problem tle-broken: .*{cause}.*reinstall it", output)
