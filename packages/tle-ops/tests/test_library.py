"""The operators as torch sees them: registration, gradients, compilation, graphs and memory."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import tle_ops

pytestmark = pytest.mark.usefixtures("one_target")


def arguments(name, device):
    x = torch.randn(3, 7, device=device, requires_grad=True)
    ids = torch.randperm(12, device=device).int()
    return {
        "topk": (x, 3),
        "cumsum": (x, 1, True),
        "bincount": (ids, 10),
        "moe_align_block_size": (ids.view(4, 3), 4, 12),
        "select": (x.detach(), 3),
        "mask_logits": (x.detach(), None, None, 3, 0.9),
        "sample": (x.detach(), x.detach()[:, 0].sigmoid(), None, None, None, None, 1.0, 3, 0.9, 0.0),
        "route": (x.detach(), 2),
    }[name]


@pytest.mark.parametrize(
    "name", ["topk", "cumsum", "bincount", "moe_align_block_size", "select", "mask_logits", "sample", "route"]
)
def test_opcheck(device, name):
    verdicts = torch.library.opcheck(getattr(torch.ops.tle_ops, name).default, arguments(name, device))
    assert set(verdicts.values()) == {"SUCCESS"}


def test_topk_gradient_skips_padding(device):
    x = torch.randn(3, 7, device=device, requires_grad=True)
    ends = torch.tensor([7, 2, 0], device=device)
    masked = x.masked_fill(torch.arange(7, device=device) >= ends[:, None], -torch.inf)
    weights = torch.randn(3, 3, device=device)
    (ours,) = torch.autograd.grad(tle_ops.topk(x, 3, ends=ends).values, x, weights)
    assert torch.equal(ours, *torch.autograd.grad(masked.topk(3).values, x, weights))


def test_cumsum_gradient(device):
    x, weights = torch.randn(3, 7, device=device, requires_grad=True), torch.randn(3, 7, device=device)
    (ours,) = torch.autograd.grad(tle_ops.cumsum(x, 1, exclusive=True), x, weights)
    torch.testing.assert_close(ours, *torch.autograd.grad(x.cumsum(1) - x, x, weights))


def test_forward_mode_is_refused_across_ranks(device):
    x = torch.randn(3, 7, device=device)
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(lambda x: tle_ops.sharded_topk(x, 1), (x,), (x,))


def route(logits):
    weights, ids = tle_ops.topk(logits, 3)
    _, owners, used = tle_ops.moe_align_block_size(ids, 4, 7)
    return tle_ops.cumsum(weights, 1), tle_ops.bincount(ids.flatten(), 7), owners, used


def test_compile_without_a_graph_break(device):
    """Inductor needs a C++ compiler and much time on a CPU, so there it is left out."""
    backend = "aot_eager" if device == "cpu" else "inductor"
    compiled = torch.compile(route, fullgraph=True, dynamic=True, backend=backend)
    for rows in (3, 5):
        x = torch.randn(rows, 7, device=device, requires_grad=True)
        results, expected = compiled(x), route(x)
        torch.testing.assert_close(results, expected)
        torch.testing.assert_close(*(torch.autograd.grad(r[0].sum(), x) for r in (results, expected)))


def serve(x, out):
    tle_ops.select(x, 3, out=out)
    tokens = tle_ops.sample(tle_ops.mask_logits(x, 3, 0.9), top_k=3, uniform=x[:, 0].sigmoid())
    return tokens, *tle_ops.route(x, 2), *tle_ops.topk(x, 3, out=(x.new_empty(len(x), 3), out.long()))


def test_a_server_compiles_without_a_graph_break(device):
    backend = "aot_eager" if device == "cpu" else "inductor"
    compiled = torch.compile(serve, fullgraph=True, dynamic=True, backend=backend)
    for rows in (3, 4):
        x, (first, second) = torch.randn(rows, 7, device=device), torch.zeros(2, rows, 3, device=device).int()
        torch.testing.assert_close((compiled(x, first), first), (serve(x, second), second))


def test_mask_logits_gradient(device):
    x = torch.randn(3, 7, device=device, requires_grad=True)
    (ours,) = torch.autograd.grad(tle_ops.mask_logits(x, 3, 0.9), x, torch.ones_like(x))
    assert ours.equal(tle_ops.mask_logits(x.detach(), 3, 0.9).isfinite().float())


def test_tracing_sees_the_operator(device):
    graph = make_fx(lambda x: tle_ops.topk(x, 3).values)(torch.randn(3, 7, device=device)).graph
    assert torch.ops.tle_ops.topk.default in [node.target for node in graph.nodes]


def test_meta_tensors(device):
    shapes = [tuple(result.shape) for result in route(torch.empty(5, 7, device="meta"))]
    assert shapes == [(5, 3), (7,), (9,), (1,)]


LARGE = {
    "topk": lambda x, ids: tle_ops.topk(x, 128),
    "topk of long rows": lambda x, ids: tle_ops.topk(x.view(2, -1), 2048),
    "topk of a large k": lambda x, ids: tle_ops.topk(x.view(16, -1), 30_000),
    "topk in windows": lambda x, ids: tle_ops.topk(x, 128, starts=ids[: len(x)]),
    "select": lambda x, ids: [tle_ops.select(x.view(4, -1), 2048)],
    "sample": lambda x, ids: [tle_ops.sample(x, top_k=1)],
    "mask_logits": lambda x, ids: [tle_ops.mask_logits(x, 0, 0.5)],
    "route": lambda x, ids: tle_ops.route(x.view(-1, 256), 8),
    "cumsum": lambda x, ids: [tle_ops.cumsum(x.flatten(), 0)],
    "bincount": lambda x, ids: [tle_ops.bincount(ids, 256)],
    "moe_align_block_size": lambda x, ids: tle_ops.moe_align_block_size(ids, 64, 256),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", LARGE)
def test_graph_capture(device, name):
    """Capture fails if the host waits for the device."""
    x, ids = torch.randn(512, 8192, device=device), torch.randint(0, 256, (1 << 20,), device=device)
    LARGE[name](x, ids)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = LARGE[name](x, ids)
    for _ in range(2):
        x.normal_(), ids.random_(0, 256)
        graph.replay()
        repeatable = 1 if "moe" in name else 0
        assert torch.equal(results[repeatable], LARGE[name](x, ids)[repeatable])


@pytest.mark.gpu
@pytest.mark.parametrize("name", LARGE)
def test_workspace(device, name):
    x, ids = torch.randn(512, 8192, device=device), torch.randint(0, 256, (1 << 20,), device=device)
    torch.cuda.reset_peak_memory_stats()
    results = LARGE[name](x, ids)
    memory = torch.cuda.memory_stats()
    extra = memory["requested_bytes.all.peak"] - memory["requested_bytes.all.current"]
    assert extra <= ids.nbytes // 10 + 2**20 + sum(result.nbytes for result in results)
