"""How TLE attaches to Triton, and what it must leave alone. Each test has a process of its own."""

import shutil
from pathlib import Path

import pytest

import tle_nvidia
import triton_tle
from tle_testing.source import run_python
from triton_tle import _vendors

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
        print(language is own, gpu is own.gpu, types is own.gpu.types)
    """
    assert python(program) == "True True True"


def test_names_that_libraries_probe_for_are_absent():
    import triton.experimental.tle.language as tle

    assert not any(hasattr(tle, name) for name in ("device_mesh", "raw"))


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
