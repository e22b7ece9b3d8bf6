"""`tle explain` and `tle doctor`, as commands."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.skipif(not importlib.util.find_spec("tle_nvidia"), reason="needs tle-nvidia"),
]

SCRIPT = """import sys, torch, triton, triton.language as tl, triton_tle.language as tle
@triton.jit
def transpose(y):
    i = tl.arange(0, 1024)
    square = tle.gpu.alloc([1024], tl.int32, init_value=i)
    tl.store(y + i, tl.load(tle.gpu.local_ptr(square, (i % 32 * 32 + i // 32,))))
@triton.jit
def blocks(x, y):
    block = tl.make_tensor_descriptor(x, [64, 64], [64, 1], [32, 32]).load([0, 0])
    tl.store(y + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :], tl.dot(block, block))
print("noise")
if sys.argv[1:] == ["exit"]:
    sys.exit("the script's own reason")
if sys.argv[1:] == ["blocks"]:
    blocks[(1,)](torch.zeros(64, 64).half(), torch.zeros(32, 32))
else:
    transpose[(1,)](torch.zeros(1024, dtype=torch.int32))
    assert not sys.argv[1:], "the script's own failure"
"""


@pytest.fixture
def tle(tmp_path):
    (tmp_path / "my script.py").write_text(SCRIPT)
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}

    def run(*arguments):
        command = [
            sys.executable,
            "-c",
            "from triton_tle._cli import main; raise SystemExit(main())",
            *arguments,
        ]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def line(position):
    return int(position.split(":")[-2])


def test_buffers_barriers_vectors_and_conflicts(tle):
    done = tle("explain", "my script.py", "--target", "nvidia", "--json")
    (kernel,) = json.loads(done.stdout)
    assert (done.returncode, kernel["name"]) == (0, "transpose") and "noise" in done.stderr
    assert [(b["name"], b["offset"], b["size"]) for b in kernel["buffers"]] == [("square", 0, 4096)]
    assert [(line(b["after"]), line(b["before"])) for b in kernel["barriers"]] == [(5, 6)]
    assert [(v["access"], v["bytes"]) for v in kernel["vectors"]] == [("store", 16), ("load", 4)]
    (slow,) = kernel["slow_paths"]
    assert line(slow["location"]) == 6 and "adjacent" in slow["why"] and "tl.multiple_of" in slow["advice"]
    assert [(row["line"], row["bank_conflicts"] > 0) for row in kernel["lines"]] == [(5, False), (6, True)]


def test_a_failing_script_still_has_its_kernels_explained(tle):
    done = tle("explain", "my script.py", "--target", "nvidia", "--args", "--fail")
    assert done.returncode == 1 and "the script's own failure" in done.stderr
    assert "  buffer  square: 4096 bytes at offset 0" in done.stdout and "  barrier between " in done.stdout


def test_a_script_that_exits_keeps_its_message(tle):
    done = tle("explain", "my script.py", "--target", "nvidia", "--args", "exit")
    assert done.returncode == 1 and "the script's own reason" in done.stderr


@pytest.mark.skipif(not importlib.util.find_spec("tle_intel"), reason="needs tle-intel")
def test_block_loads(tle):
    done = tle("explain", "my script.py", "--target", "intel", "--args", "blocks")
    assert "  load    guarded (deciding rules: pitch), my script.py:9" in done.stdout


def test_bad_arguments(tle):
    assert "there is no script other.py" in tle("explain", "other.py", "--target", "nvidia").stderr
    assert "cannot emulate 'acme'" in tle("explain", "my script.py", "--target", "acme").stderr


def test_doctor(tle):
    done = tle("doctor", "--json")
    findings = {finding["subject"]: finding for finding in json.loads(done.stdout)}
    assert done.returncode == 0 and findings["Triton"]["status"] == findings["tle-nvidia"]["status"] == "ok"
    assert "GPU" in findings and all(f["advice"] for f in findings.values() if f["status"] != "ok")


def test_rounding_and_its_warning(tle, tmp_path):
    rounded = SCRIPT.replace("[1024], tl.int32, init_value=i", "[32, 48], tl.int32, init_value=0")
    (tmp_path / "rounded.py").write_text(rounded.replace("(i % 32 * 32 + i // 32,))", "(0, 0)) + i"))
    text = tle("explain", "rounded.py", "--target", "nvidia").stdout
    assert "  rounded square: [32, 48] was rounded up to [32, 64]; nv_mma_shared_layout=False" in text
    assert "  warning rounded.py:6: this pointer arithmetic" in text


PIPED = """import torch, triton, triton.language as tl, triton_tle.language as tle
from triton.tools.tensor_descriptor import TensorDescriptor
@triton.jit
def load(x, writer, done):
    tle.gpu.copy(x, writer.acquire(0).tile, [64, 64], [0, 0])
    writer.commit(0)
    tle.gpu.barrier_wait(done)
@triton.jit
def square(reader, y, done):
    tile = reader.wait(0).slot.tile
    sums = tle.gpu.wgmma_wait(tle.gpu.wgmma(tile, tile))
    small = tle.gpu.alloc([64, 16], tl.float32, init_value=0)
    sums += tle.gpu.wgmma_wait(tle.gpu.wgmma(small, small, input_precision="ieee", trans_b=True))
    tl.store(y + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], sums)
    tle.gpu.barrier_arrive(done)
@triton.jit
def kernel(x, y):
    tiles = tle.gpu.alloc([2, 64, 64], tl.float16)
    pipe = tle.pipe(capacity=2, name="factors", readers=("main",), tile=tiles)
    done = tle.gpu.alloc_barrier(256)
    spare = tle.gpu.alloc_barriers(3, 2, tle.gpu.READY)
    tle.gpu.barrier_wait(spare, 0)
    reader, writer = pipe.reader("main"), pipe.writer()
    tle.gpu.warp_specialize([(square, (reader, y, done)), (load, (x, writer, done))], [4], [40])
kernel[(1,)](TensorDescriptor.from_tensor(torch.ones(64, 64).half(), [64, 64]), torch.zeros(64, 64))
"""


def test_partitions_pipes_barriers_and_engines(tle, tmp_path):
    (tmp_path / "piped.py").write_text(PIPED)
    done = tle("explain", "piped.py", "--target", "nvidia")
    assert done.returncode == 0, done.stderr
    assert "signal  done" not in done.stdout
    for row in [
        "swizzle tiles: panels of 64 rows by 128 bytes",
        "part    square: 4 warps from warp 0, ",
        "part    load: 4 warps from warp 4, 40 registers a thread, piped.py:24",
        "pipe    factors: 2 stages of tile (in tiles), read by main, piped.py:19",
        "signal  spare: 3 mbarriers of 2 arrivals",
        "named   done: hardware barrier 15 for 256 threads, piped.py:20",
        "engine  TMA load, piped.py:5",
        "engine  wgmma, piped.py:11",
        "plain   no wgmma: ",
    ]:
        assert f"\n  {row}" in done.stdout
