"""FlagGems 5.0.2, unmodified. It falls back silently, so each test also checks which kernels ran."""

import contextlib
import importlib
import importlib.util

import pytest
import torch
import triton

pytestmark = [
    pytest.mark.compiler,
    pytest.mark.target("emulate:nvidia"),
    pytest.mark.skipif(not importlib.util.find_spec("flag_gems"), reason="needs flag-gems==5.0.2"),
]


class PosingAsCuda(torch.Tensor):
    is_cuda = True


@pytest.fixture
def gems(device, monkeypatch):
    """The package. Under the emulator, torch answers its questions about the GPU."""
    if device == "cpu":
        monkeypatch.setenv("GEMS_VENDOR", "nvidia")
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda *_: "emulated")
        monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    return importlib.import_module("flag_gems")


@pytest.fixture
def launched():
    names = []

    def record(metadata):
        names.append(metadata.get()["name"])

    triton.knobs.runtime.launch_enter_hook.add(record)
    yield names
    triton.knobs.runtime.launch_enter_hook.remove(record)


def on_gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    "rows, columns, k, dtype",
    [
        (2, 1000, 20, torch.float16),
        on_gpu(64, 8192, 128, torch.float16),
        on_gpu(512, 4096, 64, torch.bfloat16),
        on_gpu(128, 32768, 256, torch.float32),
    ],
)
def test_topk(target, gems, launched, rows, columns, k, dtype):
    x = target.randn(rows, columns, dtype=dtype)
    values, indices = gems.topk(x if x.is_cuda else x.as_subclass(PosingAsCuda), k)
    assert launched == ["topk_kernel_radix_tle"]
    target.expect(values, x.topk(k).values)
    target.expect(x.gather(1, indices), values)
    assert indices.sort().values.diff().all()


@pytest.mark.parametrize(
    "rows, columns, k", [(2, 5000, 300), on_gpu(64, 8192, 2048), on_gpu(64, 131072, 2048)]
)
def test_bucket_sort_topk(target, gems, launched, rows, columns, k):
    x = target.randn(rows, columns)
    starts, ends = target.randint(0, 999, rows), columns - target.randint(0, 999, rows)
    selector = importlib.import_module("flag_gems.fused.DSA.bin_topk")
    indices = selector.tle_bucket_sort_topk(x, starts, ends, k).long()
    assert launched == ["kernel_tle_bucket_sort_topk"]
    places = torch.arange(columns, device=x.device)
    inside = x.masked_fill((places < starts[:, None]) | (places >= ends[:, None]), -torch.inf)
    target.expect(x.gather(1, indices).sort(descending=True).values, inside.topk(k).values)
    assert indices.sort().values.diff().all()


@pytest.mark.parametrize(
    "tokens, experts, kernel",
    [
        on_gpu(256, 64, "cluster_fused"),
        on_gpu(4095, 512, "cluster_fused"),
        on_gpu(8192, 64, "atomic_fused_coop"),
        on_gpu(163840, 512, "atomic_fused_coop"),
    ],
)
def test_moe_align_block_size(target, gems, launched, tokens, experts, kernel):
    block, choices = 32, target.randint(0, experts, tokens, 8)
    align = importlib.import_module("flag_gems.fused.moe_align_block_size").moe_align_block_size
    order, owners, padded = align(choices, block, experts)
    assert set(launched) == {f"moe_align_block_size_tle_{kernel}"}
    order, owners = order[:padded], owners[: padded // block].repeat_interleave(block)
    real = order < choices.numel()
    target.expect(order[real].sort().values, torch.arange(choices.numel()))
    target.expect(choices.flatten()[order[real]], owners[real])
