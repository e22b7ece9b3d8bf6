"""`tle selftest` when things go wrong. `common/conformance/test_selftest.py` runs it on each target."""

import getpass
import hashlib
import json
import os
import pty
import select
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from unittest import SkipTest

import pytest
import torch

import tle_metax
from tle_testing.command import TLE, selftest
from triton_tle._selftest import privacy
from triton_tle._selftest.checks.common import needing

pytestmark = [pytest.mark.compiler, pytest.mark.packaging]

#: Checks that do to the worker what a faulty kernel or compiler would.
FAULTS = """
import os, pathlib, subprocess, sys, time, torch, triton, triton.language as tl

def start_compiler():
    compiler = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
    note = pathlib.Path(__file__).with_name("starting")
    note.write_text(f"{os.getpid()} {compiler.pid}")
    note.rename(note.with_name("processes"))

@triton.jit
def forever(x):
    while tl.atomic_add(x, 1) != -1:
        tl.atomic_and(x, 255)

def hangs(device):
    start_compiler()
    forever[(1,)](torch.zeros(1, dtype=torch.int32), num_warps=1)

def aborts(device):
    print("LLVM ERROR: cannot select", file=sys.stderr)
    os.abort()

def poisons(device):
    def fail(*arguments, **options):
        raise RuntimeError("an illegal memory access was encountered")
    triton.JITFunction.run = fail
    fail()

def works(device):
    from triton_tle._selftest.checks.buffers import manual_sync
    manual_sync(device)

def tells(device):
    print(os.environ["MY_API_TOKEN"], os.path.expanduser("~/kernel.py"), "x" * 100_000)
    raise RuntimeError(f"cannot write /data/{os.environ['LOGNAME']}/cache")

CHECKS = [hangs, aborts, poisons, works, tells]
"""


@pytest.fixture
def wheel(tmp_path):
    """Installs a module of checks, as a wheel would, and gives the variables that make the command see it."""

    def install(text):
        (tmp_path / "extra.py").write_text(textwrap.dedent(text))
        info = tmp_path / "extra-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[tle.selftests]\nextra = extra:CHECKS\nlost = lost:CHECKS\n")
        (tmp_path / "scratch").mkdir()
        path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
        return {"PYTHONPATH": path, "TLE_EMULATE": "metax", "TMPDIR": str(tmp_path / "scratch")}

    return install


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition, seconds):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def assert_nothing_is_left(folder):
    wait_until(lambda: not any(map(is_running, (folder / "processes").read_text().split())), 5)
    assert not list((folder / "scratch").iterdir())


def test_a_broken_lowering_fails_its_checks_and_no_others(wheel):
    variables = wheel("""
        import dataclasses
        from triton_tle.portable import PortableLowering as Lowering

        scan, atomic = Lowering.scan, Lowering.atomic
        Lowering.scan = lambda self, emit, value, step, count, _: scan(self, emit, value, step, count, False)
        Lowering.atomic = lambda self, emit, one, *rest: atomic(
            self, emit, dataclasses.replace(one, kind=one.kind.replace("umax", "max")), *rest
        )
        CHECKS = []
    """)
    report, checks = selftest("registers.cumsum_axes", "atomics.int32", "buffers.ordering", **variables)
    assert report["counts"] == {"passed": 2, "failed": 2}
    assert checks["registers.cumsum_axes"]["message"].startswith("up: ")
    assert checks["atomics.int32"]["message"].startswith("what umax left: ")


def test_it_goes_on_after_a_hang_a_crash_and_a_poisoned_context(wheel, tmp_path):
    secrets = {"MY_API_TOKEN": "hunter2hunter2", "TRITON_REDIS_HOST": "db.internal", "LOGNAME": "jdoe"}
    places = {"HOME": str(tmp_path / "home"), "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    report, checks = selftest("extra", "lost", "--timeout=8", **wheel(FAULTS), **secrets, **places)
    statuses = [check["status"] for check in checks.values()]
    assert statuses == ["passed", "hung", "crashed", "failed", "passed", "failed", "failed"]
    assert "in hangs" in checks["extra.hangs"]["output"]
    assert "signal 6" in checks["extra.aborts"]["message"]
    assert "LLVM ERROR: cannot select" in checks["extra.aborts"]["output"]
    assert "No module named 'lost'" in checks["lost.load"]["message"]
    assert_nothing_is_left(tmp_path)
    assert not (tmp_path / "cache").exists()

    text = json.dumps(report)
    assert not any(private in text for private in [*secrets.values(), places["HOME"]]) and len(text) < 60_000
    assert checks["extra.tells"]["output"].startswith("<secret> ~/kernel.py xxx")
    assert report["variables"].items() >= {"TLE_EMULATE": "metax", "TRITON_REDIS_HOST": "(set)"}.items()
    assert report["machine"]["target"] == {"backend": "maca", "arch": 80, "warp_size": 64}
    assert report["machine"]["torch"] == torch.__version__ and "tle-frontend" in report["packages"]
    library = Path(tle_metax.__file__).with_name("device.ll").read_bytes()
    checksums = {plugin["vendor"]: plugin["sha256"] for plugin in report["plugins"]}
    assert checksums["metax"] == hashlib.sha256(library).hexdigest()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_on_a_terminal_it_shows_progress_and_stops_cleanly(wheel, tmp_path, number):
    screen, terminal = pty.openpty()
    shown = bytearray()

    def is_stuck():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return (tmp_path / "processes").exists() and b"extra.hangs" in shown

    with subprocess.Popen(
        [*TLE, "selftest", "extra.hangs"],
        env=os.environ | wheel(FAULTS) | {"TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            wait_until(is_stuck, 100)
        finally:
            command.send_signal(number)
        output = command.communicate(timeout=30)[0]
    os.close(screen)
    os.close(terminal)
    assert b"1/2" in shown
    assert command.returncode == 1 and "1 passed, 1 not run" in output and "interrupted" in output
    assert_nothing_is_left(tmp_path)


@pytest.mark.parametrize(
    "variables, advice",
    [
        ({"TLE_EMULATE": ""}, "install tle-emulator and run `TLE_EMULATE="),
        ({"TLE_EMULATE": "nvidia", "TRITON_INTERPRET": "1"}, "unset TRITON_INTERPRET"),
    ],
)
def test_without_a_place_to_run_it_says_what_to_do(variables, advice):
    if torch.cuda.is_available() or torch.xpu.is_available():
        pytest.skip("needs a machine without a GPU")
    report, checks = selftest(**variables)
    assert not report["passed"] and not checks and advice in report["problem"]


@pytest.mark.parametrize(
    "argument, complaint", [("dot", "no check or group 'dot'"), ("--timeout=nan", "a number of seconds")]
)
def test_a_wrong_argument(argument, complaint):
    done = subprocess.run(
        [*TLE, "selftest", argument],
        env=os.environ | {"TLE_EMULATE": "nvidia"},
        capture_output=True,
        text=True,
    )
    assert done.returncode and complaint in done.stderr and "Traceback" not in done.stderr


def test_a_check_is_skipped_only_if_plain_triton_fails_too():
    def refuse():
        raise RuntimeError("no such type")

    for error, plain, outcome in [
        (ValueError, refuse, SkipTest),
        (ValueError, lambda: None, ValueError),
        (AssertionError, refuse, AssertionError),
    ]:
        with pytest.raises(outcome), needing("float64", plain):
            raise error


@pytest.mark.parametrize(
    "text, redacted",
    [
        (
            "/scratch/root/a.py and /tmp/torchinductor_root/b",
            "/scratch/<user>/a.py and /tmp/torchinductor_<user>/b",
        ),
        ("root@node17.lab:22", "<user>@<host>:22"),
        ("redis://me:pw@cache/0", "redis://<secret>@cache/0"),
        ("the root cause is in /rooted/sqrt_root.py", "the root cause is in /rooted/sqrt_root.py"),
    ],
)
def test_names_are_redacted_but_not_words(monkeypatch, tmp_path, text, redacted):
    monkeypatch.setattr(getpass, "getuser", lambda: "root")
    monkeypatch.setattr(privacy.platform, "node", lambda: "node17.lab")
    monkeypatch.setenv("HOME", "/root")
    assert privacy.Redactor(tmp_path)({"output": [text]}) == {"output": [redacted]}


def test_the_demo_emulates_an_installed_vendor_or_the_one_asked_for():
    demo = Path(__file__).parents[2] / "packages/tle-ops/examples/demo.py"
    for asked in ["intel"] + [""] * (not torch.cuda.is_available()):
        variables = os.environ | {"TLE_EMULATE": asked}
        output = subprocess.check_output([sys.executable, demo], env=variables, text=True)
        assert f"emulating {asked or 'hcu'}" in output and "matches torch.topk" in output
