"""A mesh as a value, on the host and in kernels, and the records of shardings."""

import copy
import pickle

import numpy as np
import pytest
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.experimental.tle.language import distributed

from tle_testing.concurrency import mesh_of
from tle_testing.errors import refused
from tle_testing.source import kernel_from, module_from

# The class itself works on every target, also where `tle` does not offer it.
from triton_tle._semantic.device_mesh import device_mesh

MESH = device_mesh({"node": 2, "block": [("x", 3), ("y", 4)]})
IDS = np.arange(24).reshape(2, 3, 4)


def test_members():
    assert (MESH.shape, MESH.ndim, MESH.size, MESH.dim_names) == ((2, 3, 4), 3, 24, ("node", "x", "y"))
    assert MESH.physical_ids == tuple(range(24))
    assert device_mesh({"node": np.int64(2), "block": [["x", tl.constexpr(3)], ("y", np.uint8(4))]}) == MESH
    turned = MESH[1].reshape([4, tl.constexpr(3)])
    assert (turned.shape, turned.dim_names, turned.physical_ids) == ((4, 3), ("x", "y"), tuple(range(12, 24)))
    assert (MESH.flatten().dim_names, MESH.reshape(6, 4).dim_names) == (("flat",), ("dim0", "dim1"))


def test_indices():
    at = np.s_
    for key, names in [
        (at[1], "x y"),
        (at[-1, :, np.int32(-2)], "x"),
        (at[..., 1], "node x"),
        (at[0, ..., ::-2], "x y"),
        (at[:, 1:99, 1::2], "node x y"),
        (at[1, 2, ..., 3], ""),
        (at[...], "node x y"),
    ]:
        part = MESH[key]
        assert (part.shape, part.physical_ids) == (IDS[key].shape, tuple(IDS[key].flat))
        assert part.dim_names == tuple(names.split())
        assert (part.launch_shape, part.launch_dim_names) == (MESH.shape, MESH.dim_names)
    assert MESH[tl.constexpr(1)][:: tl.constexpr(2)][1] == MESH[1, 2]


MISTAKES = {
    TypeError: "device_mesh([2]); device_mesh({'x': 2.0}); device_mesh({'x': True}); "
    "device_mesh({'b': [('x', '2')]}); MESH[True]; MESH[np.True_]; MESH[None]; MESH[[0, 1]]; MESH['x']; "
    "MESH[:1.0]; MESH[True:]; MESH.reshape(24.0); "
    "tle.sharding(None); tle.sharding(MESH, 'x'); tle.sharding(MESH, [1]); tle.sharding(MESH, partial=1); "
    "tle.make_sharded_tensor(0, MESH); tle.make_sharded_tensor(0, SPEC, 8); "
    "tle.make_sharded_tensor(0, SPEC, [8.0])",
    ValueError: "device_mesh({}); device_mesh({'': 2}); device_mesh({'b': []}); device_mesh({'x': 0}); "
    "device_mesh({'b': [('x', 2, 3)]}); device_mesh({'x': 2, 'b': [('x', 2)]}); device_mesh({'x': 1 << 30}); "
    "MESH[1:1]; MESH[::0]; MESH.reshape(5); MESH.reshape(); MESH.reshape(-1); "
    "tle.sharding(MESH, ['z']); tle.sharding(MESH, ['']); tle.sharding(MESH, ['x', tle.S('x')]); "
    "tle.sharding(MESH, ['x'], ['x']); tle.sharding(MESH, partial=['y', 'y']); "
    "tle.make_sharded_tensor(0, SPEC, [8, 8]); tle.make_sharded_tensor(0, SPEC, [0])",
    IndexError: "MESH[2]; MESH[0, -4]; MESH[0, 0, 0, 0]; MESH[..., 0, ...]; MESH[0, 0, 0][0]",
    AttributeError: "MESH.shape = (24,); MESH.other = 1; del MESH._facts; SPEC.split = ()",
    NotImplementedError: "tle.reshard(None, SPEC); tle.distributed_dot(None, None)",
}


@pytest.mark.parametrize("error", MISTAKES)
def test_mistakes(error):
    for statement in MISTAKES[error].split("; "):
        with pytest.raises(error):
            exec(statement, globals() | {"SPEC": tle.sharding(MESH, ["x"])})
            pytest.fail(f"{statement} raised nothing")


def test_a_mesh_is_a_value_that_its_text_identifies():
    other = device_mesh({"node": 2, "x": 3, "z": 4})
    wide = device_mesh({"node": 3, "x": 3, "y": 4})
    meshes = [MESH, other, wide, MESH[::-1], MESH[:1], MESH[0], MESH[1], wide[0], wide[:2], MESH.flatten()]
    meshes += [other.flatten(), MESH.reshape(4, 3, 2), MESH[0, 0, 0], MESH[0, 0, :1], MESH[0, :1, 0]]
    assert len(set(meshes)) == len(set(map(repr, meshes))) == len(set(map(str, meshes))) == len(meshes)
    for mesh in meshes:
        for twin in (copy.copy(mesh), copy.deepcopy(mesh), pickle.loads(pickle.dumps(mesh)), mesh[...]):
            assert (twin, hash(twin), repr(twin)) == (mesh, hash(mesh), repr(mesh))
    assert MESH.flatten().reshape(2, 12)[1].physical_ids == MESH[1].physical_ids
    assert eval(repr(MESH)) == MESH != MESH.shape


def test_shardings_are_recorded():
    spec = tle.sharding(MESH, split=(tle.S(["y", "node"]), tle.B), partial=tle.P("x"))
    assert (spec.mesh, spec.split, spec.partial, spec.broadcast) == (MESH, (("y", "node"), ()), ("x",), ())
    assert copy.deepcopy(spec) in {distributed.sharding(MESH, [["y", "node"], None], ["x"])}
    assert list(map(tle.sharding(MESH, ["y"], "node").axis_state, MESH.dim_names)) == ["P", "B", "S"]
    tensor = tle.make_sharded_tensor("anything", spec, [8, 16])
    assert tensor == tle.ShardedTensor(handle="anything", sharding=spec, shape=(8, 16))
    assert tle.make_sharded_tensor(None, tle.sharding(MESH)).shape is None


@pytest.mark.parametrize("call", ["reshard", "distributed_dot"])
def test_what_is_not_implemented_says_so_in_a_kernel(target, tmp_path, call):
    with refused(f"tle.{call} is not implemented", f"tle.{call}(x, x)", NotImplementedError):
        kernel_from(f"tle.{call}(x, x)", "x", tmp_path)[(1,)](target.zeros(1))


READER = """
GLOBAL = tl.constexpr(tle.device_mesh({{"a": 2, "b": {0}}}))

@triton.jit
def last(part: tl.constexpr):
    return part.physical_ids[part.size - 1]

@triton.jit(noinline=True)
def put_first(y, part: tl.constexpr):
    tl.store(y, part.physical_ids[0])

@triton.jit
def kernel(y, mesh: tl.constexpr):
    sub: tl.constexpr = {1}[1]
    unannotated = {1}[0, :]
    tl.store(y, {1}.size * 10 + {1}.shape[:1][0])
    tl.store(y + 1, sub.physical_ids[0] * 10 + unannotated.ndim)
    tl.store(y + 2, last({1}[..., 1:-1]) * 10 + last({1}[0, ::-2]))
    tl.store(y + 3, tl.sum(tl.full({1}.flatten().shape, 1, tl.int32)))
    put_first(y + 4, sub)
    put_first(y + 5, {1}.reshape(4, {1}.size // 4)[-1])
    if {1}[1, :] == sub:
        put_first(y + 6, {1}[::-1, 1])
"""


@pytest.mark.parametrize("name", ["mesh", "GLOBAL"])
def test_a_kernel_reads_and_cuts_a_mesh(target, tmp_path, name):
    """The two kernels differ only in the mesh, so the cache must tell them apart by it."""
    mesh_of(target, a=1)
    for size, expected in ((4, [82, 41, 61, 8, 4, 6, 5]), (8, [162, 81, 141, 16, 8, 12, 9])):
        (folder := tmp_path / str(size)).mkdir()
        module, y = module_from(READER.format(size, name), folder / "reader.py"), target.zeros(7)
        module.kernel[(1,)](y, module.GLOBAL.value if name == "mesh" else None)
        target.expect(y, expected)


@triton.jit
def put(y, part: tl.constexpr):
    tl.store(y, part.physical_ids[0] + part.size * 10)


def test_partitions_take_sub_meshes(target):
    @triton.jit
    def kernel(y, mesh: tl.constexpr):
        tle.gpu.warp_specialize([(put, (y, mesh)), (put, (y + 1, mesh[1]))], [1], [40])

    y = target.zeros(2)
    kernel[(1,)](y, mesh_of(target, a=2, b=3))
    target.expect(y, [60, 33])
