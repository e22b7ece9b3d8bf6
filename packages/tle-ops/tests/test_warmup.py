"""After `warmup`, no call in its ranges compiles."""

import collections
import random

import pytest
import torch
import triton

import tle_ops
from tle_ops import _device, _launch, _warmup
from tle_ops._device import Device

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("one_target")]

HOPPER = Device(32, 132, 227 * 1024, cluster=16, limits_registers=True)
DECODE = {"rows": (1, 256), "columns": (1, 131_072)}


@pytest.mark.parametrize(
    ("name", "arguments", "most"),
    [
        ("select", {"k": 2048, "ends": torch.int32}, 10),
        ("topk", {"k": 50}, 15),
        ("cumsum", {"dim": -1}, 25),
        ("sample", {"top_k": torch.int32, "top_p": 0.9}, 20),
    ],
)
def test_a_decode_loop_needs_few_kernels_and_warmup_finds_them_all(
    device, monkeypatch, retune, name, arguments, most
):
    """As planned for a Hopper GPU. Nothing is compiled."""
    monkeypatch.setattr(_device, "_limits", lambda *_: HOPPER)
    monkeypatch.setattr(_warmup, "_compile", lambda launches: launches)
    operator, draw = getattr(tle_ops, name), random.Random(0)
    found = tle_ops.warmup(operator, torch.float32, **DECODE, **arguments)
    assert len(found) <= most
    for _ in range(200):
        sizes = {"rows": draw.randint(1, 256), "columns": draw.randint(1, 1 << draw.randint(6, 17))}
        assert tle_ops.warmup(operator, torch.float32, **sizes, **arguments).keys() <= found.keys()
    _device.describe.cache_clear()


def test_no_call_compiles_afterwards(device, monkeypatch):
    for kernel in (_warmup.topk.select_held, _warmup.route.route_tokens):
        monkeypatch.setattr(kernel, "device_caches", collections.defaultdict(kernel.create_binder))
    assert tle_ops.warmup(tle_ops.topk, [torch.float32], rows=(1, 4), columns=(1, 100), k=[3, 4]) == 2
    assert tle_ops.warmup(tle_ops.route, torch.float32, rows=(1, 99), columns=8, k=2, bias=torch.float32) >= 1
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **_: pytest.fail("it compiles"))
    for shape in (1, 4), (3, 77), (4, 96):
        x = torch.randn(shape, device=device)
        assert tle_ops.topk(x, 3).values.equal(x.topk(3).values)
    x = torch.randn(33, 8, device=device)
    assert tle_ops.route(x, 2, bias=x.new_zeros(8))[1].equal(x.topk(2).indices.int())


def test_bad_arguments(device):
    with pytest.raises(TypeError, match="operator must be one of"):
        tle_ops.warmup(torch.topk, torch.float32, columns=8, k=1)
    with pytest.raises(RuntimeError, match="columns must rise"):
        tle_ops.warmup(tle_ops.topk, torch.float32, columns=(9, 8), k=1)
    with pytest.raises(TypeError, match="k must be an integer"):
        tle_ops.warmup(tle_ops.select, torch.float32, columns=8, k=1.5)
    assert _launch.REHEARSAL.get() is None
