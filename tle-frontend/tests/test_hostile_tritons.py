"""A Triton's passes may do anything to the IR. Whatever would change a result must be refused."""

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.nvidia.compiler import CUDABackend

import triton_tle.language as tle
from tle_testing.errors import refused
from tle_testing.kernels import places
from tle_testing.source import run_python
from triton_tle import ir
from triton_tle._passes.carriers.check import symbol_of

pytestmark = pytest.mark.compiler


def launch(target):
    @triton.jit
    def kernel(x, n):
        i = tl.arange(0, 128)
        tile, cells = tle.gpu.alloc([128], tl.int32), tle.gpu.alloc([128], tl.int32, sync="manual")
        tle.gpu.copy(x + i, tile, [128])
        cells.store(i)
        tl.debug_barrier()
        for _ in range(n):
            tl.atomic_add(tle.gpu.local_ptr(cells, (127 - i,)), 1)
        tl.debug_barrier()
        if n > 1:
            tl.store(tle.gpu.local_ptr(cells, (0,)), 7)
        tl.debug_barrier()
        tl.store(x + i, tile.load() + cells.load())

    kernel[(1,)](x := target.zeros(128), 3)
    target.expect(x, [7, *range(4, 131)])


def find(ops, name, number=0):
    return [op for op in ops if name in (op.name, symbol_of(op))][number]


def move(op, before):
    for operand in op.operands:
        if isinstance(source := operand.owner, ir.HostOp) and source.parent is op.parent is not before.parent:
            move(source, before)
    ir.detach(op)
    ir.Builder(before, ir.location(op)).insert(op)


def copy(op):
    ir.Builder(op).host(op.name, op.operands, [result.type for result in op.results], op.property_text)


def drop(op):
    for user in {use.operation for result in op.results for use in result.uses}:
        drop(user)
    if op.parent:
        op.parent.erase_op(op)


#: The kernel's stores are those of the whole buffer and of one cell. Its assertions keep the copy to the
#: slot, the store of the whole buffer and the atomic alive.
CHANGES = {
    "a copied atomic": (lambda ops: copy(find(ops, "tle.atomic")), "copied", "atomic_add"),
    "a copied read of a slot": (lambda ops: copy(find(ops, "tle.read_slot")), "copied", "tile.load()"),
    "a copied write of a slot": (lambda ops: copy(find(ops, "tt.assert")), "copied", "gpu.copy"),
    "a dropped store, alone in its branch": (lambda ops: drop(find(ops, "tle.store", 1)), "dropped", ", 7)"),
    "a dropped write of a slot": (lambda ops: drop(find(ops, "tt.assert")), "dropped", "gpu.copy"),
    "a store without its values": (lambda ops: drop(find(ops, "tle.body", 1)), "dropped", "cells.store"),
    "a hoisted atomic": (
        lambda ops: move(find(ops, "tle.atomic"), find(ops, "scf.for")),
        "moved",
        "atomic_add",
    ),
    "a hoisted store": (lambda ops: move(find(ops, "tle.store", 1), find(ops, "scf.if")), "moved", ", 7)"),
    "a branch before its loop": (
        lambda ops: move(find(ops, "scf.for"), find(ops, "scf.if").next_op),
        "moved",
        "",
    ),
    "two reads in turn": (
        lambda ops: move(find(ops, "tle.load"), find(ops, "tle.read_slot")),
        "moved",
        ".load()",
    ),
    "a late write of a slot": (
        lambda ops: move(find(ops, "tt.assert"), find(ops, "scf.for")),
        "moved",
        "gpu.copy",
    ),
    "a dropped barrier": (lambda ops: drop(find(ops, ir.BARRIER[0], 2)), "moved", ""),
}


@pytest.fixture
def change(monkeypatch, tmp_path):
    def install(edit):
        stock = CUDABackend.make_ttgir

        def changed(*arguments):
            return ir.rewritten(stock(*arguments), lambda module: edit(ir.walk(module.root)))

        monkeypatch.setattr(CUDABackend, "make_ttgir", staticmethod(changed))
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    return install


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_refused(target, change, name):
    edit, how, line = CHANGES[name]
    change(edit)
    with refused(f"Triton {how} this shared-memory access", line):
        launch(target)


def test_an_honest_triton_is_accepted(target, change):
    change(lambda ops: None)
    launch(target)


def test_a_region_that_never_runs_may_go(target):
    @triton.jit
    def kernel(y):
        cells = tle.gpu.alloc([8, 8], tl.int32, init_value=0)
        for step in tl.range(2, loop_unroll_factor=2):
            if step == 1:
                cells.store(cells.load() + 5)
        tl.store(y + places(8, 8), cells.load())

    kernel[(1,)](y := target.zeros(8, 8))
    target.expect(y, torch.full([8, 8], 5))


@pytest.mark.parametrize("label", ["3.6.0", "3.9.0"])
def test_tritons_version_number_decides_nothing(tmp_path, label):
    program = f"""
        import torch, triton, triton.language as tl
        triton.__version__ = "{label}"
        import triton_tle.language as tle

        @triton.jit
        def kernel(x, y):
            at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            # Each thread holds the one column of these sums in several registers.
            sums = tl.sum(tl.dot(tl.load(x + at), tl.load(x + at)), 1, keep_dims=True)
            tl.store(y + at, tle.cumsum(sums, 0)[0] + tl.dot(tl.load(x + at), tl.load(x + at)))

        kernel[(1,)](torch.ones(16, 16).half(), y := torch.zeros(16, 16))
        from triton_tle._triton import probes
        print(y[:, 3].tolist() == [16 + 256 * row for row in range(16)], len(probes._repeats))
    """
    assert run_python(program, tmp_path, TLE_EMULATE="nvidia") == "True 1"
