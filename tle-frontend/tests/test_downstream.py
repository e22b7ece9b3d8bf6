"""Beside a stand-in for FlagTree, and with vendors from outside the repository."""

import os
import re
import subprocess
import sys
import textwrap
from importlib.metadata import files, requires
from pathlib import Path

import pytest
import triton

from tle_testing.source import run_python

pytestmark = [pytest.mark.compiler, pytest.mark.packaging]

KERNEL = """
import torch, triton, triton.language as tl
import {module} as tle

@triton.jit
def kernel(y):
    i = tl.arange(0, 256)
    buffer = tle.gpu.alloc([256], tl.int32, init_value=i)
    tl.store(y + i, tle.cumsum(tl.load(tle.gpu.local_ptr(buffer, (255 - i,))))[0])

y, z = torch.zeros(256, dtype=torch.int32), torch.arange(256).flip(0)
kernel[(1,)](y)
print(y.tolist() == (z.cumsum(0) - z).tolist())
"""

#: A plain kernel comes first, so that it is FlagTree's compiler that imports `triton.experimental.tle`.
PLAIN = """
import torch, triton, triton.language as tl

@triton.jit
def plain(x):
    for i in range(tl.load(x)):
        tl.store(x + 1 + i, i + 1)

x = torch.tensor([2, 0, 0])
plain[(1,)](x)
assert x.tolist() == [2, 1, 2]
"""
LOOPS = """
@triton.jit
def loops(x):
    for i in tle.gpu.pipeline(2):
        for j in tle.range(2, reorder=True):
            tl.atomic_add(x, i + j)

loops[(1,)](x)
assert x[0] == 6
"""
WHOSE = "import triton.experimental.tle.language as tle\nprint(tle.__name__)"
THEIRS, OURS = "triton.experimental.tle.language", "triton_tle.language"
DOCTOR = "import sys\nfrom triton_tle._cli import main\nsys.argv[1:] = ['doctor']\nprint(main())"

#: What FlagTree's 3.6 line adds to each of Triton's files, as its source shows, in our own words.
ADDITIONS = {
    "_flagtree_backend.py": """
        from pathlib import Path

        named = Path(__file__).with_name("FLAGTREE_BACKEND")
        FLAGTREE_BACKEND = named.read_text().strip() if named.exists() else ""

        def get_active_backend_name():
            from triton.backends import backends

            if not FLAGTREE_BACKEND and not backends["nvidia"].driver.is_active():
                raise RuntimeError("expected exactly one active default backend")
            return FLAGTREE_BACKEND or "nvidia"
    """,
    # Each builtin, Triton's included, is held to the backend's list. Each loop reads three of TLE's classes.
    "compiler/code_generator.py": """
        def _require_tle_primitive(self, primitive):
            from triton._flagtree_backend import get_active_backend_name
            from triton.experimental.tle import primitive_name, require_tle

            try:
                name = primitive_name(primitive)
            except ValueError:
                return
            require_tle(get_active_backend_name(), name)

        def _call(self, node, fn, args, kws, stock=CodeGenerator.call_Function):
            if language.core.is_builtin(fn) or _is_triton_value(getattr(fn, "__self__", None)):
                self._require_tle_primitive(fn)
            return stock(self, node, fn, args, kws)

        def _loop(self, node, stock=CodeGenerator.visit_For):
            from ..experimental.tle import language as tle

            kinds = tle.gpu.pipeline, tle.range, getattr(getattr(tle, "dsa", None), "pipeline", None)
            if (kind := self.visit(node.iter.func)) in kinds:
                self._require_tle_primitive(kind)
            return stock(self, node)

        CodeGenerator._require_tle_primitive = _require_tle_primitive
        CodeGenerator.call_Function, CodeGenerator.visit_For = _call, _loop
    """,
    # For every kernel, and with no guard, the backend asks FlagTree's TLE for pending `raw` sources.
    "backends/nvidia/compiler.py": """
        def _make_llir(self, *arguments, stock=CUDABackend.make_llir):
            from triton.experimental.tle.raw.source_store import list_pending_sources

            assert not list_pending_sources()
            return stock(self, *arguments)

        CUDABackend.make_llir = _make_llir
    """,
    "experimental/tle/__init__.py": """
        from . import language, raw

        def primitive_name(primitive):
            if not primitive.__module__.startswith(f"{__name__}.language"):
                raise ValueError(primitive)
            return primitive.__name__

        def require_tle(backend, name):
            raise RuntimeError(f"{backend} does not support {name}")
    """,
    "experimental/tle/language/__init__.py": "from . import gpu, raw\nclass range: pass",
    "experimental/tle/language/gpu/__init__.py": "class pipeline: pass",
    "experimental/tle/language/raw/__init__.py": "",
    "experimental/tle/raw/__init__.py": "",
    "experimental/tle/raw/source_store.py": "list_pending_sources = dict",
}
#: A backend that is named, by the variable or else by the file, is the only entry point that is loaded.
DISCOVERY = """
import os
from triton._flagtree_backend import FLAGTREE_BACKEND
_only = os.environ.get("FLAGTREE_BACKEND") or FLAGTREE_BACKEND
"""
ENTRY_POINTS = 'for ep in entry_points().select(group="triton.backends"):\n'


def build(folder, changes, without=()):
    """Links to stock Triton's files, but for those in `changes`. Returns the variables that select it."""
    stock, copy = Path(triton.__file__).parent, folder / "triton"
    for name, text in changes.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).write_text(text)
    for own in {parent for name in changes for parent in Path(name).parents}:
        for path in (stock / own).glob("*"):
            link = copy / own / path.name
            if not link.exists() and path.name not in ("__pycache__", *without):
                link.symlink_to(path)
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """FlagTree's default build; the same with a backend named; and a vendor's, which has no other backend."""
    stock = Path(triton.__file__).parent
    changes = {
        name: ((stock / name).read_text() if (stock / name).exists() else "") + textwrap.dedent(text)
        for name, text in ADDITIONS.items()
    }
    head, loop, tail = (stock / "backends/__init__.py").read_text().partition(ENTRY_POINTS)
    assert loop
    skip = "        if _only and ep.name != _only:\n            continue\n"
    changes["backends/__init__.py"] = DISCOVERY + head + loop + skip + tail
    default = build(tmp_path_factory.mktemp("default"), changes)
    vendor = build(tmp_path_factory.mktemp("vendor"), changes | {"FLAGTREE_BACKEND": "nvidia\n"}, ["amd"])
    return {
        "default": default,
        "variable": default | {"FLAGTREE_BACKEND": "nvidia"},
        "vendor": vendor,
        "in tree": vendor | {"TRITON_BACKENDS_IN_TREE": "1"},
    }


def test_no_file_of_ours_lies_in_tritons_folder():
    assert not [path for path in files("tle-frontend") if path.parts[0] == "triton"]


def test_no_wheel_of_ours_brings_a_triton_unless_asked():
    for project in ("frontend", "nvidia", "hcu", "metax", "intel", "ops", "emulator"):
        needed = [line for line in requires(f"tle-{project}") if "extra ==" not in line]
        assert not [line for line in needed if line.startswith("triton")], project
    assert any(re.match("triton.*extra == .triton", line) for line in requires("tle-nvidia"))


@pytest.mark.parametrize("kind", ["default", "variable", "vendor", "in tree"])
def test_flagtrees_own_tle_wins_unless_the_switch_is_set(builds, tmp_path, kind):
    assert run_python(WHOSE, tmp_path, **builds[kind]) == THEIRS
    assert run_python(WHOSE, tmp_path, **builds[kind], TLE_OVERRIDE="1") == OURS


@pytest.mark.parametrize(
    "kind, module, switch", [("default", THEIRS, "1"), ("vendor", THEIRS, "1"), ("in tree", OURS, "")]
)
def test_kernels_with_ours_and_without_any(builds, tmp_path, kind, module, switch):
    program = PLAIN + KERNEL.format(module=module) + LOOPS
    assert run_python(program, tmp_path, **builds[kind], TLE_OVERRIDE=switch, TLE_EMULATE="nvidia") == "True"


def test_the_switch_leaves_none_of_flagtrees_language(builds, tmp_path):
    error = run_python(f"import {THEIRS}.raw", tmp_path, **builds["vendor"], TLE_OVERRIDE="1")
    assert f"No module named '{THEIRS}.raw'" in error


def test_a_vendors_build_says_what_it_cannot_emulate(builds, tmp_path):
    program = f"""{PLAIN}
from tle_emulator import emulate
for gpu in ("hcu", "intel"):
    try:
        with emulate(gpu):
            plain[(1,)](x)
    except RuntimeError as error:
        print(error)
"""
    hcu, intel = run_python(program, tmp_path, **builds["vendor"], TLE_EMULATE="nvidia").splitlines()
    assert "no backend for hcu:gfx942" in hcu and "lacks the AMD backend" in intel
    assert "stock Triton from PyPI" in hcu and "stock Triton from PyPI" in intel


def test_the_doctors_advice_works(builds, tmp_path):
    assert "Set TLE_OVERRIDE=1" in run_python(DOCTOR, tmp_path, **builds["vendor"])
    report = run_python(DOCTOR, tmp_path, **builds["vendor"], TLE_OVERRIDE="1", TLE_EMULATE="nvidia")
    assert "TLE_OVERRIDE" not in report and "GPU: cuda:90, emulated" in report and report.endswith("0")
    assert "tle selftest" in report


def test_the_doctor_finds_stock_triton_written_over_flagtree(tmp_path):
    variables = build(tmp_path, {"FLAGTREE_BACKEND": ""})
    for name in ("flagtree", "triton"):
        (record := tmp_path / f"{name}-1.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (record / "RECORD").write_text("triton/__init__.py,,\n")
    report = run_python(DOCTOR, tmp_path, **variables)
    assert "pip uninstall flagtree triton" in report and report.endswith("1")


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
    assert "and this GPU is gfx950" in run_python(program, tmp_path)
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
    output = run_python(KERNEL.format(module=OURS) + DOCTOR, tmp_path, TLE_EMULATE="nvidia")
    assert output.startswith("True") and output.endswith("1")
    assert re.search(f"problem tle-broken: .*{cause}.*reinstall it", output)
