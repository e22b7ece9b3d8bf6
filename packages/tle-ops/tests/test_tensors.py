"""Tensors that are not plain memory, in each tensor argument, against torch on the same tensors."""

import pytest
import torch
from torch import func
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.testing._internal.two_tensor import TwoTensor

import tle_ops

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("one_target", "one_rank")]


def arange(count, like):
    return torch.arange(count, device=like.device)


def rows(like):
    return arange(21, like).view(3, 7).float().sin()


def best_outside(excluded):
    return rows(excluded).masked_fill(excluded, -torch.inf).topk(3).values


def first(x, k):
    return x.sort(descending=True, stable=True).indices[:, :k]


def counts(ids):
    return (ids[:, None] == arange(12, ids)).sum(0)


#: For each argument: a value, our function of it, and torch's.
FLOATS = {
    "topk": (rows, lambda x: tle_ops.topk(x, 3).values, lambda x: x.topk(3).values),
    "cumsum": (rows, lambda x: tle_ops.cumsum(x, -1), lambda x: x.cumsum(-1)),
    "sharded_topk": (rows, lambda x: tle_ops.sharded_topk(x, 3).values, lambda x: x.topk(3).values),
}
ARGUMENTS = FLOATS | {
    "starts": (
        lambda like: arange(3, like),
        lambda starts: tle_ops.topk(rows(starts), 3, starts=starts, ends=arange(3, starts) + 7).values,
        lambda starts: best_outside(arange(7, starts) < starts[:, None]),
    ),
    "ends": (
        lambda like: arange(3, like),
        lambda ends: tle_ops.topk(rows(ends), 3, starts=-arange(3, ends), ends=ends).values,
        lambda ends: best_outside(arange(7, ends) >= ends[:, None]),
    ),
    "select": (rows, lambda x: tle_ops.select(x, 3), lambda x: first(x, 3).sort().values.int()),
    "sample": (
        rows,
        lambda x: tle_ops.sample(x, temperature=0, uniform=rows(x)[:, 0]),
        lambda x: first(x, 1)[:, 0],
    ),
    "route": (rows, lambda x: tle_ops.route(x, 2)[1], lambda x: first(x, 2).int()),
    "bincount": (lambda like: arange(12, like), lambda ids: tle_ops.bincount(ids, 12), counts),
    "topk_ids": (
        lambda like: arange(12, like),
        lambda ids: tle_ops.moe_align_block_size(ids, 4, 12, arange(12, ids))[2],
        lambda ids: ((counts(ids) + 3) // 4 * 4).sum(0, True).int(),
    ),
    "expert_map": (
        lambda like: arange(12, like),
        lambda owners: tle_ops.moe_align_block_size(arange(12, owners), 4, 12, owners)[1],
        lambda owners: owners.int(),
    ),
}


def argument(name, device):
    make, ours, theirs = ARGUMENTS[name]
    return make(torch.empty(0, device=device)), ours, theirs


def zeros(like):
    return torch._efficientzerotensor(like.shape, dtype=like.dtype, device=like.device)


def freed(x, view=torch.detach):
    x = view(torch.stack([x, x])[1])
    x.untyped_storage().resize_(0)
    return x


def fake(f, x):
    with FakeTensorMode() as mode:
        return f(mode.from_tensor(x)).shape


KINDS = {
    "zero": lambda f, x: f(zeros(x)),
    "negated": lambda f, x: f(torch._neg_view(-x)),
    "parameter": lambda f, x: f(torch.nn.Parameter(x, x.is_floating_point())),
    "subclass": lambda f, x: f(TwoTensor(x, x + 1)).b,
    "inference": lambda f, x: torch.inference_mode()(lambda: f(x.clone()))(),
    "meta": lambda f, x: f(x.to("meta")).shape,
    "fake": fake,
    "vmap": lambda f, x: func.vmap(f, 1)(torch.stack([x, x + 1], 1)),
    "functionalize": lambda f, x: func.functionalize(lambda x: f(x.clone().add_(1)))(x),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_kinds_of_tensor(device, name):
    x, ours, theirs = argument(name, device)
    torch.testing.assert_close(*({kind: run(f, x) for kind, run in KINDS.items()} for f in (ours, theirs)))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_freed_storage_is_refused(device, name):
    x, ours, _ = argument(name, device)
    for other in freed(x), freed(x, torch._neg_view):
        with pytest.raises(RuntimeError, match="was its storage freed"):
            ours(other)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_a_nested_tensor_is_refused(device):
    with pytest.raises(NotImplementedError, match="x must be dense, got a nested tensor"):
        tle_ops.cumsum(torch.nested.nested_tensor([torch.ones(2, device=device)]), 0)


def backward(f, x, gradient):
    x = x.clone().requires_grad_()
    y = f(x)
    return torch.autograd.grad(y, x, gradient(y.detach()))


def forward(f, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, 2 * x))).tangent


def loss(f):
    return lambda x: f(x).square().sum()


REVERSE = {
    "zero gradient": lambda f, x: backward(f, x, zeros),
    "negated gradient": lambda f, x: backward(f, x, torch._neg_view),
    "batched gradient": lambda f, x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "backward of vmap": lambda f, x: backward(func.vmap(f), x, torch.clone),
    "grad of grad": lambda f, x: func.grad(loss(func.grad(loss(f))))(x),
    "functional grad": lambda f, x: func.functionalize(func.grad(loss(f)))(x),
}
FORWARD = {"dual": forward, "jvp": lambda f, x: func.jvp(f, (x,), (x,))}


@pytest.mark.parametrize("name", FLOATS)
def test_derivatives(device, name):
    x, ours, theirs = argument(name, device)
    ways = REVERSE if name == "sharded_topk" else REVERSE | FORWARD
    torch.testing.assert_close(*({way: run(f, x) for way, run in ways.items()} for f in (ours, theirs)))


@pytest.mark.parametrize("name", ["topk", "cumsum"])
def test_a_freed_gradient_is_refused(device, name):
    x, ours, _ = argument(name, device)
    with pytest.raises(RuntimeError, match="was its storage freed"):
        backward(ours, x, freed)
