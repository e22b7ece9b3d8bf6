import re
from functools import partial

import pytest

from fuzz.launch import launch
from fuzz.program import generate
from fuzz.values import SMALL_DTYPES
from tle_testing.twin import skipping_tritons_own_failures

QUICK_BATCH = 16


@pytest.mark.compiler
def test_lowered_code_agrees_with_the_interpreter(target, seed, reference, tmp_path):
    program = generate(seed, target.lanes)
    print(f"# seed {seed}, {program.warps} warps of {target.lanes} lanes\n{program.text}")
    expected = reference.results(program, seed, tmp_path / "interpreted.py")
    run = partial(launch, program, seed, target.device, tmp_path / "lowered.py")
    with skipping_tritons_own_failures(partial(run, warmup=True)):
        target.expect(run(), expected)


def test_a_seed_fixes_its_program():
    assert generate(7, 32) == generate(7, 32) != generate(8, 32)


def test_the_programs_cover_the_language():
    programs = [generate(seed, 32) for seed in range(200)]
    text = "\n".join(program.text for program in programs)
    atomics = [f"atomic_{kind}" for kind in ("add", "and", "or", "xor", "min", "max", "xchg", "cas")]
    calls = ["slot", "subslice", "reshape", "copy", "cumsum", "extract_tile", "insert_tile", "dot", *atomics]
    assert {"sort", "topk", "select", "rank", "histogram"} <= set(re.findall(r"tle\.(\w+)\(", text))
    assert set(calls) <= set(re.findall(r"\.(\w+)\(", text))
    for feature in ("noinline", "while ", "else:", "alias=", "pointer_type", '"manual"', "static_range"):
        assert feature in text
    for feature in (
        "make_tensor_descriptor",
        r"int64\) == p",
        r"w\d+ = b\d+ if",
        r"tl.load\(p\d+ if",
        "is_async",
    ):
        assert re.search(feature, text)
    assert all(re.search(rf"f\d+ = .*cumsum.*{dtype}", text) for dtype in SMALL_DTYPES)
    assert {program.warps for program in programs} == {1, 2, 4, 8, 16}
