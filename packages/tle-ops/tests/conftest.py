"""What the operators' tests share."""

import importlib

import pytest
import torch
import torch.distributed as dist


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_shortcuts():
    """Those of an earlier test would bypass what this one patches."""
    importlib.import_module("tle_ops._shortcuts").forget()


@pytest.fixture
def retune(monkeypatch):
    """Changes a module's tuning constants, so that small inputs take the paths of huge ones."""

    def forget():
        # Triton must not be imported before the target is chosen, which is after this file loads.
        for module in importlib.import_module("tle_ops._warmup")._PLANNERS:
            module.prepare.cache_clear()
        importlib.import_module("tle_ops._shortcuts").forget()

    def change(module, **constants):
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
        forget()

    yield change
    forget()


@pytest.fixture
def one_rank(monkeypatch):
    """A process group of this process alone, for `sharded_topk`."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.fixture
def one_target(request, device):
    """For what does not depend on the vendor: NVIDIA's targets stand for all."""
    if "nvidia" not in request.node.callspec.params["target"]:
        pytest.skip("runs on NVIDIA's targets only")
