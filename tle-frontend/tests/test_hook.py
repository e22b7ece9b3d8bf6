"""The start-up hook: where Triton skips our entry point, and where there is no Triton to attach to."""

import pytest
import triton

from tle_testing.source import run_python

pytestmark = pytest.mark.compiler

IN_TREE = {"TRITON_BACKENDS_IN_TREE": "1"}
DOCTOR = "import sys\nfrom triton_tle._cli import main\nsys.argv[1:] = ['doctor']\nprint(main())\n"
#: As after `pip install --target`, whose `.pth` files Python does not read.
UNHOOKED = "import sys\nsys.meta_path[:] = [f for f in sys.meta_path if '_triton_tle_hook' not in repr(f)]\n"
NO_TRITON = """
from importlib.machinery import PathFinder
stock = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "triton" else stock(name, *rest)
"""


@pytest.mark.parametrize(
    "first",
    [
        "",
        "import triton.language",
        "import triton_tle.language",
        "import importlib.util; assert importlib.util.find_spec('triton.experimental.tle')",
        UNHOOKED + "import triton_tle.language",
    ],
    ids=["nothing", "triton", "ours", "probe", "unhooked"],
)
def test_flagtrees_name_whatever_is_imported_first(tmp_path, first):
    program = f"{first}\nfrom triton.experimental.tle.language import gpu\nprint(gpu.__name__)"
    assert run_python(program, tmp_path, **IN_TREE) == "triton_tle.language.gpu"


def test_the_emulator_and_an_offline_target(tmp_path):
    program = """
        import torch, triton, triton.language as tl

        device = triton.runtime.driver.active.get_active_torch_device()
        import triton.experimental.tle.language as tle

        @triton.jit
        def kernel(x):
            tl.store(x + tl.arange(0, 4), tle.cumsum(tl.load(x + tl.arange(0, 4)))[0])

        x = torch.ones(4, device=device)
        print(kernel[(1,)](x).metadata.target.backend, x.tolist())
    """
    assert run_python(program, tmp_path, **IN_TREE, TLE_EMULATE="metax") == "maca [0.0, 1.0, 2.0, 3.0]"


def test_the_hook_loads_nothing_before_triton_and_leaves_no_trace_in_it(tmp_path):
    program = """
        import sys
        print(*(name for name in sys.modules if "triton" in name))
        import triton.backends as registry
        print(type(registry.__loader__).__name__, registry.__spec__.loader is registry.__loader__)
        print(*{name.split(".")[1] for name in sys.modules if name.startswith("triton_tle.")})
    """
    assert run_python(program, tmp_path, **IN_TREE) == "_triton_tle_hook\nSourceFileLoader True\n_attach"


def test_a_triton_that_is_too_old_or_broken_is_left_as_it_is(tmp_path):
    (tmp_path / "triton/backends").mkdir(parents=True)
    (tmp_path / "triton/__init__.py").write_text("from .backends import backends")
    (tmp_path / "triton/backends/__init__.py").write_text("backends = {}")
    assert run_python("import triton\nprint(triton.backends)", tmp_path, TLE_EMULATE="nvidia") == "{}"
    (tmp_path / "triton/backends/__init__.py").write_text("raise OSError('no libtriton')")
    assert run_python("import triton", tmp_path).endswith("\nOSError: no libtriton\n")


def test_without_triton(tmp_path):
    probe = "import importlib.util\nprint(importlib.util.find_spec('triton'))\n"
    report = run_python(NO_TRITON + probe + DOCTOR, tmp_path)
    assert report.startswith("None\nproblem Triton: is not installed") and report.endswith("1")
    assert "NVIDIA: triton" in report


@pytest.mark.parametrize(
    ("first", "variables", "advice"),
    [
        pytest.param(
            UNHOOKED,
            {},
            "Import triton_tle.language in its place",
            marks=pytest.mark.skipif(triton.__version__.startswith("3.5"), reason="it skips no entry point"),
        ),
        ("", {"TLE_EMULATE": "nonesuch"}, "Correct that variable"),
    ],
    ids=["unhooked", "unknown target"],
)
def test_the_doctor_names_the_real_cause(tmp_path, first, variables, advice):
    assert advice in run_python(first + DOCTOR, tmp_path, **IN_TREE, **variables)
