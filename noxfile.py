"""Every task of the repository. `ci/nox -l` lists them, and arguments after `--` go to pytest."""

import functools
import hashlib
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))
from ci import suites

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
nox.options.stop_on_first_error = True
nox.options.sessions = ["lint", "tests"]

TORCH = "torch==2.13.0"
#: The release of most vendors' Tritons, and the newest. `TLE_TRITON="3.7.1 3.8.0"` tests others.
TRITONS = os.environ.get("TLE_TRITON", "3.6.0 3.9.0").split()
SHARED = ["tle-frontend", "packages/tle-emulator", "packages/tle-ops"]
VENDORS = ["tle-nvidia", "tle-hcu", "tle-metax", "tle-intel"]
#: What the wheels require besides torch and Triton.
REQUIREMENTS = ["numpy", "xdsl==0.75.0; python_version >= '3.11'", "xdsl", "llvmlite", "rich"]
TEST_TOOLS = ["pytest", "pytest-xdist", "filecheck"]
LINT_TOOLS = ["ruff==0.17.8", "mypy==2.5.0", "import-linter", "nox"]
#: What the projects' editable builds require.
BUILD_TOOLS = ["hatchling", "editables", "scikit-build-core", "nanobind", "cmake", "ninja"]
#: With `TLE_HOST=1`, a vendor's session keeps the machine's torch and Triton, and tests only on its GPU.
ON_HOST = os.environ.get("TLE_HOST") == "1"
_WHEELS = Path(".nox/built")
_DEV = Path(".nox/dev")
#: The exit code of a pytest that selected nothing.
_NO_TESTS = 5


@functools.cache
def _fresh_wheel_folder() -> Path:
    shutil.rmtree(_WHEELS, ignore_errors=True)
    return _WHEELS


def _site(session: nox.Session) -> Path:
    return next(Path(session.virtualenv.location).glob("lib/python*/site-packages"))


def _library(session: nox.Session, name: str, *arguments: str) -> Path:
    """A folder of packages that all sessions share, installed once."""
    folder = Path(".nox/libraries", f"{name}-{_site(session).parent.name}").resolve()
    stamp = folder / "arguments"
    if not stamp.exists() or stamp.read_text() != repr(arguments):
        shutil.rmtree(folder, ignore_errors=True)
        session.install("--no-compile", "--target", str(folder), *arguments)
        stamp.write_text(repr(arguments))
    return folder


def _add_to_path(session: nox.Session, name: str, line: Path | str) -> None:
    """Python reads these files in the order of their names, so our Triton hides the one that torch pins."""
    (_site(session) / f"{name}.pth").write_text(f"{line}\n")


def _torch(session: nox.Session) -> Path:
    return _library(session, "torch", TORCH, *REQUIREMENTS)


def _triton(session: nox.Session, release: str) -> Path:
    return _library(session, f"triton-{release}", "--no-deps", f"triton=={release}")


def use_torch(session: nox.Session) -> None:
    _add_to_path(session, "1-torch", _torch(session))


def use_triton(session: nox.Session, release: str) -> None:
    _add_to_path(session, "0-triton", _triton(session, release))


def _use_host(session: nox.Session) -> None:
    """The packages of the Python that started `ci/nox`, which may be in a virtual environment itself."""
    code = "import site; print([site.getusersitepackages()] * site.ENABLE_USER_SITE + site.getsitepackages())"
    folders = subprocess.check_output([os.environ.get("PYTHON", "python3"), "-c", code], text=True).strip()
    _add_to_path(session, "1-host", f"import site; list(map(site.addsitedir, {folders}))")


def _use_requirements(session: nox.Session) -> None:
    # An earlier run may have had another `TLE_HOST`.
    for name in ("0-triton", "1-torch", "1-host"):
        (_site(session) / f"{name}.pth").unlink(missing_ok=True)
    if ON_HOST:
        _use_host(session)
        session.install(*REQUIREMENTS)
    else:
        use_torch(session)


def install(session: nox.Session, projects: list[str], *tools: str) -> None:
    """Install the projects as wheels, each built once a run."""
    _use_requirements(session)
    _add_to_path(session, "2-tests", _library(session, "tests", *TEST_TOOLS))
    if tools:
        session.install(*tools)
    folders = [_fresh_wheel_folder() / _site(session).parent.name / project for project in projects]
    for project, folder in zip(projects, folders, strict=True):
        if not folder.exists():
            session.run("pip", "wheel", "--no-deps", "-w", str(folder), f"./{project}", silent=True)
    session.install("--no-deps", "--force-reinstall", *(str(next(f.glob("*.whl"))) for f in folders))
    session.env["TRITON_CACHE_DIR"] = str(Path(session.virtualenv.location, "triton-cache").resolve())


def _build_inputs(project: str) -> str:
    """A digest of what an editable install fixes: the build's files, the C++, and the modules' names."""
    patterns = ("pyproject.toml", "CMakeLists.txt", "src/*.pth", "runtime/**/*.cpp", "runtime/**/*.h")
    digest = hashlib.sha256(repr(sorted(Path(project, "src").resolve().rglob("*.py"))).encode())
    for path in sorted(path for pattern in patterns for path in Path(project).glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def install_editable(session: nox.Session, project: str) -> None:
    """Install the project unless it is up to date. CMake keeps its folder, and so compiles only changes."""
    folder = Path(session.virtualenv.location, "projects", Path(project).name).resolve()
    stamp, inputs = folder / "inputs", _build_inputs(project)
    if not stamp.exists() or stamp.read_text() != inputs:
        folder.mkdir(parents=True, exist_ok=True)
        build = {"SKBUILD_BUILD_DIR": str(folder / "build")}
        session.install("--no-deps", "--no-build-isolation", "--editable", project, env=build)
        stamp.write_text(inputs)


def install_flag_gems(session: nox.Session) -> None:
    session.install("pyyaml", "sqlalchemy", "packaging")
    session.install("--no-deps", "flag-gems==5.0.2")


def each_triton(session: nox.Session) -> Iterator[suites.Tritons]:
    """Switch to each release in turn."""
    for release in TRITONS[:1] if ON_HOST else TRITONS:
        if not ON_HOST:
            use_triton(session, release)
            session.log(f"Triton {release}")
        yield suites.Tritons.FIRST if release == TRITONS[0] else suites.Tritons.LATER


def pytest(session: nox.Session, runs: Iterable[suites.Run], python: str = "python") -> None:
    command = [python, "-m", "pytest", "-q", "-n", "auto", "--dist", "worksteal"]
    # The user's filter may leave nothing of a run. Without one, an empty run is a mistake in the table.
    codes = [0, _NO_TESTS] if session.posargs else [0]
    # The libraries are installed without bytecode. Unless Python may keep it, each process that the tests
    # start spends seconds compiling torch again.
    env = {"PYTHONDONTWRITEBYTECODE": None}
    for run in runs:
        session.run(*command, *run.arguments(), *session.posargs, env=env, success_codes=codes)


def run_suite(session: nox.Session) -> None:
    """Run the table's rows for this session, on each release of Triton."""
    for triton in each_triton(session):
        pytest(session, suites.runs(session.name, triton, on_host=ON_HOST))


@nox.session
def dev(session: nox.Session) -> None:
    """Make or update .nox/dev, an environment with every package editable, in which plain `pytest` works."""
    _use_requirements(session)
    if not ON_HOST:
        use_triton(session, TRITONS[0])
    session.install(*TEST_TOOLS, *LINT_TOOLS, *BUILD_TOOLS)
    for project in (*SHARED, *VENDORS):
        install_editable(session, project)
    session.log(f"To work in it, run: . {_DEV}/bin/activate")


@nox.session(venv_backend="none", requires=["dev"])
def quick(session: nox.Session) -> None:
    """Test a part of every package, in the environment of `dev`."""
    pytest(session, suites.runs("quick"), python=str(_DEV / "bin/python"))


@nox.session
def demo(session: nox.Session) -> None:
    """Run top-k and check it against torch: on the GPU if there is one, else on the CPU."""
    install(session, [*SHARED, "tle-nvidia"])
    use_triton(session, TRITONS[0])
    session.run("python", "packages/tle-ops/examples/demo.py")


@nox.session(venv_backend="none")
def tests(session: nox.Session) -> None:
    """Run every test."""
    for name in ("shared", *(vendor.removeprefix("tle-") for vendor in VENDORS)):
        session.notify(name, session.posargs)


@nox.session
def shared(session: nox.Session) -> None:
    """Test the frontend, the interpreter and the emulator."""
    install(session, [*SHARED, *VENDORS])
    run_suite(session)


@nox.session
def nvidia(session: nox.Session) -> None:
    """Test tle-nvidia: emulated as three GPUs, and on the GPU if there is one."""
    install(session, [*SHARED, "tle-nvidia"])
    install_flag_gems(session)
    run_suite(session)


@nox.session
def hcu(session: nox.Session) -> None:
    """Test tle-hcu: emulated as AMD's nearest GPUs, and on the card if there is one."""
    install(session, [*SHARED, "tle-hcu"])
    run_suite(session)


@nox.session
def metax(session: nox.Session) -> None:
    """Test tle-metax: its offline target emulated, and on the card if there is one."""
    install(session, [*SHARED, "tle-metax"])
    run_suite(session)


@nox.session
def intel(session: nox.Session) -> None:
    """Test tle-intel: emulated, with Intel's compilers, and on the card if there is one."""
    install(session, [*SHARED, "tle-intel"])
    if sys.version_info < (3, 13) and not ON_HOST:  # It has no wheels for later ones.
        xpu = _library(session, "triton-xpu", "--no-deps", "triton-xpu==3.3.0b1", "setuptools")
        session.env["TLE_XPU_PATH"] = str(xpu)
    # SPIR-V for every kernel would take half as long again. The wheel's own tests always make it.
    session.env["TLE_INTEL_SPIRV"] = os.environ.get("TLE_INTEL_SPIRV", "0")
    run_suite(session)


@nox.session
def bench(session: nox.Session) -> None:
    """Time the operators and their peers on an NVIDIA GPU, into build/bench/. Arguments go to run.py."""
    install(session, ["tle-frontend", "packages/tle-ops", "tle-nvidia"], "matplotlib", "tqdm", "transformers")
    install_flag_gems(session)
    next(each_triton(session))
    session.run("python", "packages/tle-ops/benchmarks/run.py", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the layering of imports."""
    use_torch(session)
    session.install(*LINT_TOOLS, "pytest")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    if shutil.which("actionlint"):
        session.run("actionlint", external=True)
    else:
        session.warn("The GitHub workflow was not checked: actionlint is not on the path.")
    sources = os.pathsep.join(f"{project}/src" for project in (*SHARED, *VENDORS))
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": sources})


@nox.session
def wheels(session: nox.Session) -> None:
    """Build every wheel, from its source distribution, and every plugin tarball into dist/."""
    session.install("build")
    for project in (*SHARED, *VENDORS):
        session.run("python", "-m", "build", "--outdir", "dist", project, silent=True)
    session.run("python", "ci/pack_plugins.py", "dist")


@nox.session
def installs(session: nox.Session) -> None:
    """After `wheels`: install each vendor's wheel, sdist and git URL in a new environment, and run top-k."""
    folders = (_triton(session, TRITONS[0]), _torch(session))
    session.run("python", "ci/try_installs.py", *map(str, folders))


@nox.session
@nox.parametrize(
    "python,triton",
    [
        *itertools.product(["3.10", "3.13"], ["3.5.1", "3.6.0", "3.7.1", "3.8.0"]),
        *itertools.product(["3.11", "3.13"], ["3.9.0"]),  # It has no wheel for Python 3.10.
    ],
)
def matrix(session: nox.Session, triton: str) -> None:
    """Run the conformance suite on every release of Triton, with the oldest and the newest Python."""
    install(session, [*SHARED, *VENDORS])
    use_triton(session, triton)
    pytest(session, suites.runs("matrix", on_host=ON_HOST))
