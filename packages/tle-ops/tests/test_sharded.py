"""`sharded_topk` under `torchrun`, on the loopback interface. NCCL allows one rank for each GPU."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.usefixtures("one_target")
@pytest.mark.parametrize(("backend", "ranks"), [("gloo", 3), pytest.param("nccl", 1, marks=pytest.mark.gpu)])
def test_ranks_agree(device, backend, ranks):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    loopback = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    emulated = {"TLE_EMULATE": "nvidia"} if device == "cpu" else {}
    result = subprocess.run(
        [*torchrun, *loopback, Path(__file__).with_name("sharded_worker.py"), backend, device],
        env={**os.environ, **emulated, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert all(f"rank {rank} agrees" in result.stdout for rank in range(ranks))
