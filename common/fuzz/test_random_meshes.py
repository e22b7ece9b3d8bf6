import math
import re

import torch

from fuzz.meshes import model
from fuzz.meshes.program import generate
from fuzz.meshes.values import INPUT_WORDS
from tle_testing.concurrency import mesh_of
from tle_testing.source import module_from

QUICK_BATCH = 4
FEATURES = (
    *(rf"alloc\(\[[\d, ]+\], tl.{dtype}" for dtype in ("int8", "int16", "int64", "float16", "float32")),
    *(rf"atomic_{kind}" for kind in ("add", "min", "max", "and", "or", "xor", "xchg", "cas")),
    r"remote\(b\d+, \d+\)",
    r"remote\(p\d+, \(rank",
    r"remote\(\w+, \(\d, \d\), scope",
    r"remote\(b\d+.*\)\.slot\(rank\)",
    r"remote\(b\d+.*\)\.subslice",
    r"remote\(tle.gpu.alloc\(.*alias=",
    r"tl.where\(.*remote.*remote",
    r"(w\d+) = tle.remote.*\n.*tl.dot\(\1",
    r"(w\d+) = tle.remote.*\n.*tl.dot\(.*, \1",
    r"tl.load\(p\d+, m",
    r"tle.cumsum",
    r"tl.sum",
    r"remote.*n\d+.*\n(.*\n){1,4} +(t\d+) = \2 \* 3",
    r"if rank == \d",
    r"\n +return\n",
    r"for .*\n( {8}.*\n)* {8}tle.distributed_barrier",
    r"noinline.*\n(.+\n)*.*distributed_barrier",
    r"noinline.*\n(.+\n)*.*tle.remote",
    r"board \+= .*\n.*alloc.*\n +tle.remote",
    r"alloc\(\[2048\]",
    r"distributed_barrier\(\)",
    r"\n {4}tle.distributed_barrier\(TEAM",
    r"\n {8}tle.distributed_barrier\(TEAM",
    r"\n {4}tle.gpu.warp_specialize",
    r"\n {8}tle.gpu.warp_specialize",
    r"= board \+ \(\(rank",
)


def test_meshes_agree_with_their_model(target, seed, tmp_path):
    program = generate(seed)
    mesh = mesh_of(target, **program.axes)
    print(f"# seed {seed}, {program._replace(text='')}\n{program.text}")
    x = torch.randint(1 << 16, (INPUT_WORDS,), generator=torch.Generator().manual_seed(seed)).int()
    # The results come first, and then the words through which the programs exchange data.
    expected = torch.zeros(program.results + program.exchanged + 1, dtype=torch.int32)
    expected[: program.results] = -1
    actual = expected.to(target.device, copy=True)
    model.run(program, x.numpy(), expected.numpy(), expected[program.results :].numpy(), 3)
    kernel = module_from(program.text, tmp_path / "kernel.py").kernel
    arguments = x.to(target.device), actual, actual[program.results :], 3
    kernel[program.grid](*arguments, mesh, *(mesh[key] for key in program.keys), num_warps=program.warps)
    target.expect(actual, expected)


def test_a_seed_fixes_its_program():
    assert generate(7) == generate(7) != generate(8)


def test_the_programs_cover_clusters_and_grids():
    programs = [generate(seed) for seed in range(200)]
    text = "\n\n".join(program.text for program in programs)
    for feature in FEATURES:
        assert re.search(feature, text), feature
    clustered = [program for program in programs if "cluster_x" in program.axes]
    assert {math.prod(program.axes.values()) for program in clustered} == {*range(1, 9), 16}
    assert {program.grid for program in clustered} == {(1,), (2,), (3,)}
    assert {program.warps for program in clustered} == {1, 2, 4, 8}
    cuts = [cut for program in clustered for key in program.keys for cut in key]
    assert {cut.step if isinstance(cut, slice) else None for cut in cuts} == {None, 1, 2}
    grids = [program for program in programs if program not in clustered]
    assert {len(program.grid) for program in grids} == {1, 2}
    assert any("warp_specialize" in program.text for program in grids)
