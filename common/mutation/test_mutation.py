import pytest
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

pytestmark = pytest.mark.compiler


@pytest.fixture
def outcomes_of(target, request):
    mode, _, name = request.node.callspec.params["target"].partition(":")
    if mode != "emulate":
        pytest.skip("needs the emulator's sanitiser")
    from mutation.marks import marking
    from mutation.mutants import mutate

    def outcomes_of(run):
        outcomes = {}
        with marking():
            mutate(name, run, outcomes)
        return [(barrier.kind, outcome.name) for barrier, outcome in sorted(outcomes.items())]

    return outcomes_of


def test_each_of_our_barriers_is_needed_and_the_users_is_left_alone(target, outcomes_of):
    @triton.jit
    def kernel(y, steps):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=i)
        tl.debug_barrier()
        for _ in range(steps):
            buffer.store(tl.load(tle.gpu.local_ptr(buffer, (511 - i,))) + 1)
        tl.store(y + i, tle.cumsum(i)[0] + buffer.load())

    outcomes = outcomes_of(lambda: kernel[(1,)](target.zeros(512), 3))
    assert outcomes == [("internal", "FLAGGED"), ("ordering", "FLAGGED"), ("ordering", "FLAGGED")]


@pytest.mark.parametrize(("shift", "outcome"), [(0, "NEVER_REACHED"), (128, "FLAGGED"), (512, "UNNOTICED")])
def test_the_outcome_follows_the_input(target, outcomes_of, shift, outcome):
    @triton.jit
    def kernel(y, shift):
        i = tl.arange(0, 512)
        buffer = tle.gpu.alloc([512], tl.int32, init_value=i)
        if shift > 0:
            tl.store(y + i, tl.load(tle.gpu.local_ptr(buffer, ((i + shift) % 512,))))

    assert outcomes_of(lambda: kernel[(1,)](target.zeros(512), shift)) == [("ordering", outcome)]
