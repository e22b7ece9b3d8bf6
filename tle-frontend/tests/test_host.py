"""How TLE attaches to Triton, and what it must leave alone. Each test has a process of its own."""

import shutil
from pathlib import Path

import pytest

import tle_nvidia
import triton_tle
from tle_testing.source import run_python
from triton_tle import _vendors
from triton_tle._cli import doctor
from triton_tle._triton import RELEASE

pytestmark = pytest.mark.compiler

COMPILE = """
import hashlib, sys
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

def compile(kernel, target=GPUTarget("cuda", 90, 32)):
    return triton.compile(triton.compiler.ASTSource(kernel, {"x": "*fp32"}), target)

@triton.jit
def plain(x):
    i = tl.arange(0, 64)
    p = x + i[:, None] * 64 + i[None, :]
    total = tl.zeros([64, 64], tl.float32)
    for _ in range(4):
        total += tl.dot(tl.load(p), tl.load(p.to(tl.pointer_type(tl.float32))))
    tl.store(p, tl.cumsum(total))

@triton.jit
def shared(x):
    tl.store(x, tle.cumsum(tl.load(x + tl.arange(0, 64)))[1])
"""
IMPORT = "import triton.experimental.tle.language as tle\n"


@pytest.fixture
def python(tmp_path):
    return lambda program: run_python(program, tmp_path)


def test_importing_triton_loads_no_more_than_the_entry_point(python):
    loaded = python(
        "import sys, triton; print(*(m for m in sys.modules if 'triton_tle' in m or 'xdsl' in m))"
    )
    assert {name.partition(".")[2].partition(".")[0] for name in loaded.split()} == {"", "_attach"}


def test_flagtrees_names_are_the_same_modules(python):
    program = """
        import triton.experimental.tle.language.gpu.types as types
        import triton.experimental.tle.language.gpu as gpu
        from triton.experimental.tle import language
        import triton_tle.language as own
        import triton.experimental.tle.language.distributed as distributed
        print(language is own, gpu is own.gpu, types is own.gpu.types, distributed is own.distributed)
    """
    assert python(program) == "True True True True"


def test_names_that_libraries_probe_for_are_absent():
    import triton.experimental.tle.language as tle

    assert not hasattr(tle, "raw")


def test_a_mistake_in_tle_hide_is_reported_and_breaks_no_import(python):
    program = f"""
        import os, sys, warnings
        sys.stderr, os.environ["TLE_HIDE"] = sys.stdout, "device_mess, pipe@, wgmma"
        os.environ["TRITON_INTERPRET"] = "1"
        import triton
        warnings.simplefilter("error")
        {IMPORT}
        print(hasattr(tle, "pipe"), hasattr(tle.gpu, "wgmma"), "torch" in sys.modules)
    """
    unknown, incomplete, found = python(program).splitlines()
    assert unknown.startswith("TLE_HIDE: 'device_mess' hides nothing") and "device_mesh, pipe" in unknown
    assert incomplete.startswith("TLE_HIDE: 'pipe@' hides nothing")
    assert found == f"{RELEASE >= (3, 6)} False False"


def test_the_doctor_tells_what_is_hidden_and_warns_of_flag_gems(tmp_path, monkeypatch):
    (tmp_path / "flag_gems.py").write_text("raise SystemExit('the doctor must not import it')")
    monkeypatch.syspath_prepend(tmp_path)

    def examine(setting):
        monkeypatch.setenv("TLE_HIDE", setting)
        return doctor.examine(None)[1]

    if RELEASE >= (3, 6):
        assert "Set TLE_HIDE=pipe,device_mesh@flag_gems.utils to" in examine("pipe")
    report = examine("pipe,device_mesh@flag_gems.utils,mesh")
    assert "hides pipe from all code" in report and "hides device_mesh from flag_gems.utils" in report
    assert "problem TLE_HIDE: 'mesh' hides nothing" in report and "float16 mm" not in report


def test_a_kernel_without_tle_compiles_to_the_same_binary(python):
    report = "print(hashlib.sha256(compile(plain).kernel).hexdigest(), 'xdsl' in sys.modules)"
    without = python(COMPILE + "#" + IMPORT[1:] + report)
    assert without.endswith(" False")
    assert python(COMPILE + IMPORT + report) == without


@pytest.mark.parametrize("release", ["3.4.0", "3.10.0"])
def test_an_unsupported_triton(python, release):
    error = python(f"import triton\ntriton.__version__ = '{release}'\n{IMPORT}")
    assert f"ImportError: TLE supports Triton 3.5 to 3.9, but found Triton {release}. Install" in error
    assert all(vendor.host_release in error for vendor in _vendors.working())
    assert "NVIDIA: triton 3.5.0" in error


def test_a_missing_vendor_wheel(python):
    hide = "import triton_tle._vendors as vendors\nvendors.entry_points = lambda group: []\n"
    error = python(COMPILE + hide + IMPORT + "compile(plain)\ncompile(shared)")
    assert "compile(shared)" in error
    assert "no installed vendor wheel supports cuda:90 (installed: none). Install the tle-<vendor>" in error


def test_a_gpu_that_is_too_old_is_told_so(python):
    error = python(COMPILE + IMPORT + 'compile(shared, GPUTarget("cuda", 75, 32))')
    assert "needs compute capability 8.0 or later, and this GPU has 7.5" in error and "Install" not in error


def test_the_cache_key_covers_our_code_and_the_device_library(python, tmp_path):
    for package in (triton_tle, tle_nvidia):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    (tmp_path / "tle_nvidia/manifest.json").unlink(missing_ok=True)
    # An editable install would win over the copies beside the script.
    prefer = "import sys\nsys.meta_path[:] = [f for f in sys.meta_path if 'editable' not in repr(f)]\n"
    program = prefer + COMPILE + IMPORT + "print(compile(shared).hash)"
    keys = [python(program)]
    assert python(program) == keys[0]
    for file in ("triton_tle/_passes/sync/barriers.py", "tle_nvidia/_lowering.py", "tle_nvidia/device.ll"):
        with (tmp_path / file).open("a") as text:
            text.write("\n")
        keys.append(python(program))
    assert len(set(keys)) == 4 and {len(key) for key in keys} == {64}


def test_a_missing_name_is_reported_in_its_module():
    with pytest.raises(ImportError, match=r"cannot import name 'nonesuch' from 'triton_tle\.language\.gpu'"):
        from triton.experimental.tle.language.gpu import nonesuch  # noqa: F401
