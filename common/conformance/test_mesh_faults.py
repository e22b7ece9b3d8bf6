"""What meshes refuse, and what the interpreter must get right although it learns of a cluster late."""

import signal
import threading

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.concurrency import check_refusal, mesh_of, only_interpreted
from tle_testing.errors import refused
from tle_testing.source import module_from
from triton_tle._semantic import meshes
from triton_tle._triton import targets
from triton_tle.plugin import backend_for

MESHES = """
from triton_tle._semantic.device_mesh import device_mesh  # Even where `tle` lacks it.

PAIR = tl.constexpr(device_mesh({"cluster_x": 2}))
FOUR = tl.constexpr(device_mesh({"cluster_x": 4}))
NINE = tl.constexpr(device_mesh({"cluster_x": 9}))
SQUARE = tl.constexpr(device_mesh({"cluster_x": 2, "cluster_y": 2}))
BLOCKS = tl.constexpr(device_mesh({"block_x": 132}))
SECOND_ROW, CORNER = tl.constexpr(SQUARE.value[1]), tl.constexpr(SQUARE.value[1, 1])
FLAT = tl.constexpr(SQUARE.value[:1].flatten())
DEVICES = tl.constexpr(device_mesh({"device": 2, "cluster_x": 2}))
"""
BUFFER = "b = tle.gpu.alloc([4], tl.int32, init_value=0)\nown = tle.gpu.local_ptr(b)\n"

#: The last line of each is the one at fault.
ERRORS = {
    "tle.shard_id(n, 0)": (TypeError, "mesh must be a tle.device_mesh"),
    "tle.shard_id(PAIR, 'row')": (ValueError, "the mesh has no axis 'row'"),
    "tle.shard_id(PAIR, n)": (TypeError, "axis must be a name or a compile-time index"),
    "tle.shard_id(PAIR, -2)": (IndexError, "the mesh has 1 axes, got axis -2"),
    "tle.distributed_barrier(2)": (TypeError, "mesh must be a tle.device_mesh"),
    "tle.distributed_barrier(DEVICES)": (ValueError, "cannot join parts of a mesh of 4 members"),
    "x = n\ntle.distributed_barrier(DEVICES)": (NotImplementedError, "whose cluster has 2"),
    "tle.distributed_barrier(CORNER)": (NotImplementedError, "must keep one or more axes"),
    "tle.distributed_barrier(FLAT)": (NotImplementedError, "do not reshape it"),
    "tle.select(y, 9, 2, mesh=2)": (TypeError, "mesh must be a tle.device_mesh"),
    "tle.select(y, 9, 2, mesh=BLOCKS)": (ValueError, "mesh must be a whole cluster"),
    "tle.remote(b, 0, scope=2)": (TypeError, "scope must be a tle.device_mesh"),
    "tle.remote(b, 1.0, PAIR)": (TypeError, "shard_id must be an int, an int32 scalar"),
    "tle.remote(b, n.to(tl.int64), PAIR)": (TypeError, "shard_id must be an int, an int32 scalar"),
    "tle.remote(b, tl.arange(0, 2), PAIR)": (ValueError, "reach one peer at a time"),
    "tle.remote(b, -1, PAIR)": (ValueError, "from 0 on, got -1"),
    "tle.remote(b, (n,), PAIR)": (TypeError, "coordinates must be compile-time integers"),
    "tle.remote(b, (1,))": (ValueError, "need their mesh"),
    "tle.remote(b, (1,), SQUARE)": (ValueError, "outside a mesh of shape [2, 2]"),
    "tle.remote(b, (2,), PAIR)": (ValueError, "outside a mesh of shape [2]"),
    "tle.remote(b, (1,), SECOND_ROW)": (ValueError, "but rank 3 of its cluster"),
    "tle.remote(y, 1, PAIR)": (ValueError, "remote needs a buffer or pointers"),
    "tle.remote(n, 1, PAIR)": (TypeError, "remote needs a buffer or pointers"),
    "tle.remote(tle.remote(own, 1, PAIR), 1)": (ValueError, "remote already"),
    "tle.remote(tle.remote(b, 1, PAIR), 0)": (ValueError, "cannot be applied twice"),
    "tle.shard_id(FOUR, 0)\ntle.shard_id(SQUARE, 0)": (ValueError, "one shape of cluster: [4] at"),
    "tle.shard_id(NINE, 0)": (ValueError, "asks for a cluster of 9 programs"),
    "tle.shard_id(BLOCKS, 0)": (ValueError, "asks for a cluster of 132 programs"),
    "tle.shard_id(PAIR, 0)\ntle.distributed_barrier(BLOCKS)": (ValueError, "in a clustered kernel"),
    "tle.remote(b, 1).store(n)": (ValueError, "nothing gives this kernel a cluster"),
    "tle.remote(b, 2, PAIR).store(n)": (ValueError, "from 0 to 1 in this cluster, got 2"),
}


def launch(target, folder, body, grid=(1,), helpers=""):
    """Run a kernel of `y`, which points to 64 zeros, and `n`, which is 3. Return `y`."""
    indented = "\n".join(f"    {line}" for line in body.strip().splitlines())
    source = f"{MESHES}{helpers}\n@triton.jit\ndef kernel(y, n):\n{indented}"
    y = target.zeros(64)
    module_from(source, folder / "kernel.py").kernel[grid](y, 3)
    return y


@pytest.fixture
def clusters(target):
    mesh_of(target, cluster_x=2)


@pytest.fixture
def interpreted(target, clusters, monkeypatch):
    only_interpreted(target)
    monkeypatch.setattr("triton_tle._interpreter.scheduler._MOST_REPEATED_READS", 50)
    threads = threading.active_count()
    yield
    assert threading.active_count() == threads


@pytest.mark.parametrize("body", ERRORS)
def test_errors(target, clusters, tmp_path, body):
    kind, message = ERRORS[body]
    with refused(message, body.splitlines()[-1], kind):
        launch(target, tmp_path, BUFFER * ("remote" in body) + body)


def test_a_cluster_is_refused_after_a_grid_barrier_too(target, clusters, tmp_path):
    line = "tle.distributed_barrier(BLOCKS)"
    check_refusal(target, tmp_path, MESHES, f"{line}\ntle.shard_id(PAIR, 0)", "in a clustered kernel", line)


def test_num_ctas_is_refused(target, clusters, tmp_path):
    check_refusal(target, tmp_path, MESHES, "tle.shard_id(PAIR, 0)", "use num_ctas=1, not 2", num_ctas=2)


@pytest.mark.parametrize("line", ["tle.shard_id(PAIR, 0)", "tle.remote(b, 1)", "tle.distributed_barrier()"])
def test_a_target_without_meshes_says_so(target, tmp_path, line):
    if not meshes.why_absent(targets.active() if target.compiles else None):
        pytest.skip("this target has meshes")
    with refused("is unsupported", line, NotImplementedError):
        launch(target, tmp_path, BUFFER + line)


@pytest.mark.compiler
def test_a_gpu_without_clusters_says_so(target, tmp_path):
    mesh_of(target, block_x=2)
    if backend_for(targets.active()).limits.meshes.cluster_sizes:
        pytest.skip("this GPU has clusters")
    with refused("clusters need compute capability 9.0", "tle.shard_id(PAIR, 0)", RuntimeError):
        launch(target, tmp_path, "tl.store(y, tle.shard_id(PAIR, 0))")


#: Each has a grid, and the values that `y` must start with.
LATE = {
    "writes come first": (
        "tl.atomic_add(y, tl.num_programs(0))\nold = tl.load(y + 1)\ntl.atomic_cas(y + 1, old, old + 1)\n"
        "at = y + 2 + tl.program_id(0)\ntl.store(at, tl.load(at) + 1)\ntle.shard_id(PAIR, 0)",
        (2,),
        [16, 4, 1, 1, 1, 1, 0],
    ),
    "a later program asks": (
        "tl.atomic_add(y, 1)\nif tl.program_id(0) == 2:\n    tle.shard_id(PAIR, 0)",
        (3,),
        [6],
    ),
    "it fails without its cluster": (
        "for i in range(0, 4, tl.num_programs(0) // 4):\n    tl.atomic_add(y + tle.shard_id(FOUR, 0), 1)",
        (1,),
        [4, 4, 4, 4, 0],
    ),
    "peers come first": (
        "b = tle.gpu.alloc([1], tl.int32)\ntle.remote(b, tl.program_id(0) ^ 1).store(tl.program_id(0))\n"
        "tle.distributed_barrier()\ntl.store(y + b.load(), tl.program_id(0) + 5)\ntle.shard_id(PAIR, 0)",
        (1,),
        [6, 5, 0],
    ),
    "it polls before its grid barrier": (
        "tl.atomic_add(y, 1)\nwhile tl.atomic_add(y, 0) < tl.num_programs(0):\n    pass\n"
        "tl.store(y + 1 + tle.shard_id(BLOCKS, 0), 7)\ntle.distributed_barrier(BLOCKS)",
        (3,),
        [3, 7, 7, 7, 0],
    ),
    "it polls a peer": (
        "flag = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32, init_value=0), (0,))\n"
        "tle.distributed_barrier(PAIR)\n"
        "if tl.program_id(0) == 1:\n    tl.atomic_xchg(flag, 9)\n"
        "while tl.atomic_add(tle.remote(flag, 1), 0) == 0:\n    pass\ntl.atomic_add(y, 1)",
        (1,),
        [2],
    ),
    "unrolled allocations differ": (
        "first = tle.gpu.alloc([1], tl.int32)\nfor i in tl.static_range(2):\n"
        "    b = tle.gpu.alloc([1], tl.int32, init_value=i + 1)\n    if i == 0:\n        first = b\n"
        "both = [tle.gpu.alloc([1], tl.int32, init_value=i) for i in (10, 20)]\n"
        "tle.distributed_barrier(PAIR)\n"
        "tl.store(y + tl.arange(0, 1), tle.remote(first, 1).load() + tle.remote(both[0], 1).load())",
        (1,),
        [11],
    ),
    "an allocation in a loop stays": (
        "rank = tle.shard_id(PAIR, 0)\nfor i in range(n):\n    b = tle.gpu.alloc([1], tl.int32)\n"
        "    tle.remote(b, rank ^ 1).store(i + rank)\n    tle.distributed_barrier()\n"
        "    tl.atomic_add(y + rank + tl.arange(0, 1), b.load())\n    tle.distributed_barrier()",
        (1,),
        [6, 3],
    ),
}


@pytest.mark.parametrize("case", LATE)
def test_the_interpreter_finds_the_launch(target, interpreted, tmp_path, case):
    body, grid, expected = LATE[case]
    target.expect(launch(target, tmp_path, body, grid)[: len(expected)], expected)


@pytest.mark.parametrize("asks, programs", [(True, 4), (False, 2)])
def test_each_program_prints_once(target, interpreted, tmp_path, capsys, asks, programs):
    body = "print('plain')\ntl.static_print('static')\ntl.device_print('device', n)\ntl.atomic_add(y, 1)\n"
    y = launch(target, tmp_path, f"{body}if {asks}:\n    tle.shard_id(PAIR, 0)", (2,))
    printed = capsys.readouterr().out
    assert [y[0], *map(printed.count, ("plain", "static", "device"))] == [programs] * 4


def test_autotune_with_a_callable_grid_and_a_renamed_builtin(target, interpreted):
    coordinate, mesh = tle.shard_id, mesh_of(target, block_x=2)

    @triton.jit(noinline=True)
    def rank(mesh: tl.constexpr):
        return coordinate(mesh, 0)

    def time(run, quantiles):
        run()
        return [0, 0, 0]

    @triton.autotune([triton.Config({"N": n}) for n in (3, 2)], [], reset_to_zero=["y"], do_bench=time)
    @triton.jit
    def kernel(y, function: tl.constexpr, mesh: tl.constexpr, N: tl.constexpr):
        tl.atomic_add(y + function(mesh), tl.num_programs(0))

    kernel[lambda arguments: (arguments["N"],)](y := target.zeros(2), rank, mesh)
    target.expect(y, [18, 18])


PARTITIONS = """
FIRST_ROW = tl.constexpr(SQUARE.value[0])

@triton.jit
def late(y):
    tle.distributed_barrier(SECOND_ROW)
    tle.distributed_barrier(FIRST_ROW)
    tl.store(y + tl.program_id(0), 1)
    tle.distributed_barrier(SQUARE)

@triton.jit
def early(y):
    tle.distributed_barrier(SQUARE)
    tl.atomic_add(y + 4, tl.sum(tl.load(y + tl.arange(0, 4))))

@triton.jit
def waits():
    tle.distributed_barrier(PAIR)

@triton.jit
def leaves():
    if tl.program_id(0) == 0:
        tle.distributed_barrier(PAIR)
"""


def test_a_partition_that_is_held_up_still_takes_part(target, interpreted, tmp_path):
    """Nothing tells at first whether `late` will call the barrier in which `early` waits."""
    body = "tl.atomic_add(y + 5, 1)\ntle.gpu.warp_specialize([(early, (y,)), (late, (y,))], [1], [24])"
    target.expect(launch(target, tmp_path, body, helpers=PARTITIONS)[:6], [1, 1, 1, 1, 16, 4])


DEADLOCKS = {
    "if tle.shard_id(FOUR, 0) != 2:\n    tle.distributed_barrier()": (
        "each of programs 0, 1, 3 waits at",
        "`tle.distributed_barrier()` for its whole cluster; program 2 has returned",
    ),
    "if tle.shard_id(SQUARE, 1) == 1:\n    tle.distributed_barrier(SECOND_ROW)": (
        "each of programs 0, 1, 2 has returned; program 3 waits at",
        "for ranks [2, 3] of its cluster",
    ),
    "if tl.program_id(0) > 0:\n    tle.distributed_barrier(BLOCKS)": (
        "program 0 has returned; each of programs 1, 2 waits at",
        "for the whole grid",
    ),
    "while tl.atomic_add(y, 0) < tle.shard_id(PAIR, 0):\n    pass\ntle.distributed_barrier()": (
        "program 0 waits at",
        "program 1 polls memory at",
    ),
    "tle.gpu.warp_specialize([(waits, ()), (leaves, ())], [1], [24])": (
        "the default partition (waits) of each of programs 0, 1 waits at",
        "worker 1 (leaves) of program 1 has returned",
    ),
}


@pytest.mark.parametrize("body", DEADLOCKS)
def test_a_deadlock_names_the_programs(target, interpreted, tmp_path, body):
    for part in DEADLOCKS[body]:
        with refused(part):
            launch(target, tmp_path, body, (3,), PARTITIONS)


FAULTS = {
    "tl.load(tle.remote(tle.gpu.local_ptr(b, (n + rank,)), 0))": "must be from 0 to 3, got 4",
    "tl.load(tle.remote(own, 0) + rank)": "reaches byte 16 of the nearest buffer",
    "tl.load((tle.remote(own, 1).to(tl.int64) + rank).to(tl.pointer_type(tl.int32, 7)))": "misaligned",
    "tle.remote(b, rank * n)": "from 0 to 1 in this cluster, got 3",
    "tle.remote(slot.data, 1 - rank).load()": "through a slot after its commit",
}


@pytest.mark.parametrize("line", FAULTS)
def test_a_fault_in_one_program_stops_all(target, interpreted, tmp_path, line):
    body = f"""{BUFFER}rank = tle.shard_id(PAIR, 0)
writer = tle.pipe(capacity=1, data=tle.gpu.alloc([1, 4], tl.int32)).writer()
slot = writer.acquire(0)
writer.commit(0)
{line}
tle.distributed_barrier()"""
    with refused(FAULTS[line], line):
        launch(target, tmp_path, body)


def test_a_peer_s_buffer_starts_undefined(target, interpreted, tmp_path):
    body = "tl.store(y + tl.arange(0, 4), tle.remote(tle.gpu.alloc([4], tl.int32), 1, PAIR).load())"
    assert (launch(target, tmp_path, body)[:4].abs() > 1000).all()


@pytest.mark.parametrize(
    "interrupt", ["signal.pthread_kill(main, signal.SIGINT)", "_thread.interrupt_main()"]
)
def test_an_interrupt_stops_a_program_that_never_gives_way(target, interpreted, tmp_path, interrupt):
    """The second wakes no thread, like a signal that comes just before the main thread waits."""
    helpers = "import _thread, signal, threading\nmain = threading.main_thread().ident\n"
    body = f"""
if tle.shard_id(FOUR, 0) == 2:
    {interrupt}
    while n > 0:
        n += 0
tle.distributed_barrier()"""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            launch(target, tmp_path, body, helpers=helpers)
    finally:
        signal.signal(signal.SIGINT, previous)
    target.expect(launch(target, tmp_path, "tl.atomic_add(y + tle.shard_id(PAIR, 0), 1)")[:3], [1, 1, 0])


def test_a_grid_barrier_joins_three_dimensions_up_to_a_limit(target, interpreted, tmp_path):
    body = "tl.atomic_add(y, 1)\ntle.distributed_barrier(BLOCKS)\ntl.atomic_add(y + 1, tl.load(y))"
    for kind in (triton.OutOfResources, RuntimeError):
        with pytest.raises(kind, match="cooperative grid of 100000 programs"):
            launch(target, tmp_path, body, (1000, 100))
    assert torch.equal(launch(target, tmp_path, body, (2, 3, 4))[:2], torch.tensor([24, 576]).int())
