"""`sharded_topk` on three processes, with gloo on the loopback interface and emulated kernels."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.usefixtures("one_target")
def test_three_ranks(device):
    if device != "cpu":
        pytest.skip("runs under the emulator only")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    loopback = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    result = subprocess.run(
        [*torchrun, *loopback, Path(__file__).with_name("sharded_worker.py")],
        env={**os.environ, "TLE_EMULATE": "nvidia", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert all(f"rank {rank} agrees" in result.stdout for rank in range(3))
