import re

from fuzz.launch import launch
from fuzz.pipes.program import generate
from tle_testing.concurrency import only_with_partitions  # noqa: F401

QUICK_BATCH = 8
FEATURES = (
    *(rf"warp_specialize.*\], \[{warps}\]" for warps in (1, 2, 4, 8)),
    r"\n {8}t\d+ = tle.gpu.warp_specialize",
    r"\n    t\d+ = partition",
    r"(helper\d+)\(x, out \+.*\n    \1\(",
    r"reader\('r\d', fields=",
    "one_shot=True",
    r"while not \w+.is_closed",
    "wait_drained",
    r"acquire\(\(turn",
    r"barrier_wait\(\w+\[1\]\)",
    "barrier=",
    r"copy\(w\d+, d\d+",
    r"tl.store\(p\d+, tl.load\(.*, ~m",
    "trans_a=True",
    r"wgmma_wait\(1, tle.gpu.wgmma",
    r"tl.dot\(w\d+.load",
    "tle.cumsum",
    "tl.atomic_add",
    "noinline",
)


def test_partitions_agree_with_their_serial_form(target, seed, reference, tmp_path):
    program = generate(seed)
    print(f"# seed {seed}, {program.warps} warps, {program.descriptors}\n{program.text}")
    expected = reference.results(generate(seed, serial=True), seed, tmp_path / "serial.py")
    target.expect(launch(program, seed, target.device, tmp_path / "concurrent.py"), expected)


def test_the_serial_form_has_nothing_concurrent():
    text = "\n".join(generate(seed, serial=True).text for seed in range(100))
    assert not re.search(r"warp_specialize|tle\.pipe|barrier_|barrier=|wgmma", text)


def test_the_programs_cover_partitions_pipes_and_barriers():
    text = "\n".join(generate(seed).text for seed in range(200))
    for feature in FEATURES:
        assert re.search(feature, text), feature
