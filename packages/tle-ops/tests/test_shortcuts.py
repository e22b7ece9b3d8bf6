"""A repeated call skips its checks, and must still notice whatever differs from the first."""

import gc
import weakref

import pytest
import torch

import tle_ops
from tle_ops import _arguments

pytestmark = pytest.mark.usefixtures("one_target")

CALLS = {
    "topk": lambda x: tle_ops.topk(x, 2).indices.equal(x.topk(2).indices),
    "select": lambda x: tle_ops.select(x, 1)[:, 0].long().equal(x.argmax(1)),
    "route": lambda x: tle_ops.route(x, 2)[1].long().equal(x.topk(2).indices),
    "sample": lambda x: tle_ops.sample(x, top_k=1).equal(x.argmax(1)),
    "mask_logits": lambda x: tle_ops.mask_logits(x, 1).isfinite().equal(x == x.amax(1, True)),
    "cumsum": lambda x: tle_ops.cumsum(x, 1).allclose(x.cumsum(1), atol=1e-5),
    "bincount": lambda x: tle_ops.bincount((x[0] > 0).int(), 2)[1] == (x[0] > 0).sum(),
    "weights": lambda x: tle_ops.bincount((x[0] > 0).int(), 2, x[1].abs()).sum().allclose(x[1].abs().sum()),
    "moe": lambda x: tle_ops.moe_align_block_size((x > 0).long() - 1, 1, 1)[2].item() == (x > 0).sum().item(),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_second_call_is_not_checked_again_and_keeps_no_input(device, monkeypatch, name):
    x = torch.randn(3, 16, device=device)
    assert CALLS[name](x)
    monkeypatch.setattr(_arguments, "dense", None)
    first, x = weakref.ref(x), torch.randn_like(x)
    assert CALLS[name](x)
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("name", ["topk", "route", "cumsum"])
def test_views_of_one_shape_are_told_apart(device, name):
    pool = torch.randn(200, device=device)
    for _ in range(2):
        for strides, start in ((16, 1), 0), ((16, 1), 1), ((32, 1), 0), ((32, 2), 0):
            assert CALLS[name](pool.as_strided((3, 16), strides, start))


def test_what_is_wrong_only_the_second_time_is_refused(device):
    x = torch.randn(3, 16, device=device)
    tle_ops.topk(x, 1)
    for k in True, 1.0, [1]:
        with pytest.raises(TypeError, match="k must be an integer"):
            tle_ops.topk(x, k)
    with pytest.raises(TypeError, match="out must be a pair"):
        tle_ops.topk(x, 1, out=())
    x.untyped_storage().resize_(16)
    with pytest.raises(RuntimeError, match="was its storage freed"):
        tle_ops.topk(x, 1)


def test_a_setting_that_changes_in_place_is_read_again(device):
    x, k = torch.randn(3, 16, device=device), torch.tensor(1)
    assert tle_ops.topk(x, k).values.shape == (3, 1)
    assert tle_ops.topk(x, k.add_(1)).values.shape == (3, 2)


def test_an_output_is_looked_at_every_time(device):
    pool, other = torch.ones(2, 64, device=device)[0], torch.empty(128, device=device)
    for version in 1, 2:
        tle_ops.cumsum(pool[:32], 0, out=other[16:48])
        assert other._version == version
    assert tle_ops.cumsum(pool[:32], 0, out=pool[16:48]).equal(other[16:48])
    with torch.inference_mode():
        frozen = torch.empty(128, device=device)[16:48]
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        tle_ops.cumsum(pool[:32], 0, out=frozen)


@pytest.mark.parametrize("repeated", [False, True])
def test_an_output_may_overlap_the_input_through_another_storage(device, repeated):
    size = 20_000
    pool = torch.ones(size + size // 2, device=device)
    x, out = torch.from_dlpack(pool[:size]), torch.from_dlpack(pool[-size:])
    if repeated:
        tle_ops.cumsum(x, 0, out=torch.empty_like(x))
    assert tle_ops.cumsum(x, 0, out=out).equal(torch.arange(1.0, size + 1, device=device))


def test_a_gradient_is_not_lost_to_an_earlier_plain_call(device):
    x = torch.randn(3, 16, device=device)
    tle_ops.cumsum(x, 1)
    assert tle_ops.cumsum(x.requires_grad_(), 1).grad_fn is not None
