"""Random matrices on both sides of each rule. The emulator faults on any read that is illegal."""

import random
from typing import NamedTuple

import pytest
import torch
from intel_kernels import aligned, block_pointers, copy_block, paths, tiles


class Case(NamedTuple):
    """In elements. `start` is the matrix's distance from a 64-byte boundary."""

    start: int
    rows: int
    columns: int
    pitch: int
    y: int
    x: int

    def broken_rules(self, size, block, checked):
        """Stated anew from the specification, and from how an unaligned base is moved back."""
        slack, width, pitch = self.start * size % 64, self.columns * size, self.pitch * size
        spans = zip((self.y, self.x), block, (self.rows, self.columns), strict=True)
        inside = [at >= 0 and at + length <= end for at, length, end in spans]
        holds = {
            "base alignment": slack == 0 or (slack % 4 == 0 and self.x >= 0),
            "width": 64 <= width <= 2**24 and width % 4 == 0,
            "height": 1 <= self.rows <= 2**24,
            "pitch": width + slack <= pitch <= 2**24 and pitch % 16 == 0,
            "x offset": self.x * size % 4 == 0,
            "boundary check": all(inside[dim] for dim in (0, 1) if dim not in checked),
        }
        return {rule for rule, held in holds.items() if not held}

    def expected(self, source, block, checked, padding):
        y, x = self.y + torch.arange(block[0])[:, None], self.x + torch.arange(block[1])[None, :]
        inside = torch.ones(block, dtype=torch.bool)
        for dim, index, end in ((0, y, self.rows), (1, x, self.columns)):
            if dim in checked:
                inside &= (index >= 0) & (index < end)
        values = source[torch.where(inside, self.start + y * self.pitch + x, 0)]
        return torch.where(inside, values, torch.tensor(padding).to(source.dtype))


_MARGIN = 1 << 15


def cases(size, block, seed):
    """Legal ones, and the same with one value pushed to or over a limit."""
    rng, word = random.Random(seed), 4 // size
    for _ in range(3):
        columns = (rng.randrange(64, 200, 4) + block[1] * size) // size
        pitch = (columns * size + rng.randrange(64, 128)) // 16 * 16 // size + 16 // size
        legal = Case(_MARGIN, block[0] + rng.randrange(8), columns, pitch, 0, rng.randrange(16) * word)
        yield legal
        edges = {
            "start": [_MARGIN + by for by in (1, 2, word, 16 // size, 60 // size)],
            "rows": [0, 1, block[0] - 1, 2**24, 2**24 + 1],
            "columns": [0, 60 // size, 64 // size, columns - 1, columns - 2, pitch, pitch + word],
            "pitch": [0, -pitch, pitch + 8 // size, pitch + 1, (columns * size - 4) // 16 * 16 // size],
            "y": [-block[0], -3, legal.rows - 1, legal.rows],
            "x": [-block[1], -word, -1, 1, 2, columns - word, columns],
        }
        changes = [{name: value} for name, values in edges.items() for value in values]
        yield from (legal._replace(**change) for change in changes)
        yield legal._replace(start=_MARGIN + word, x=-word)
        yield legal._replace(start=_MARGIN + word, columns=pitch)
        for _ in range(8):
            yield legal._replace(**rng.choice(changes) | rng.choice(changes))


def extremes(size):
    """Only the first row exists, or none is touched."""
    most, legal = 2**24 // size, Case(_MARGIN, 1, 256, 256, 0, 0)
    yield from (legal._replace(columns=most + by, pitch=most + by) for by in (0, 16))
    yield from (legal._replace(pitch=most + by) for by in (0, 16))
    yield legal._replace(pitch=2**31 - 16)
    for far in (2**31 - 4, -(2**31)):
        yield from (legal._replace(x=far), legal._replace(y=far), legal._replace(start=_MARGIN + 4, x=far))


def check(reads_blocks, dtype, block, kind, warps, padding="zero", checked=(0, 1)):
    size, source, turned = dtype.itemsize, aligned(2 * _MARGIN, dtype), kind == "turned"
    every_case = [*cases(size, block, seed=block[0]), *(extremes(size) if len(checked) == 2 else ())]
    check_dims = tuple(sorted(1 - dim if turned else dim for dim in checked))
    out = torch.zeros(block[::-1] if turned else block, dtype=dtype)

    def launch(case):
        return copy_block[(1,)](out, source, *case, *block, kind, padding, check_dims, num_warps=warps)

    for case in every_case:
        out.fill_(101)
        kernel = launch(case)
        expected = case.expected(source, block, checked, 0 if padding == "zero" else float("nan"))
        torch.testing.assert_close(
            out.T if turned else out, expected, rtol=0, atol=0, equal_nan=True, msg=str(case)
        )
    alone = set()
    for case, ran in zip(every_case, reads_blocks(launch, every_case), strict=True):
        broken = case.broken_rules(size, block, checked)
        assert ran == (not broken), (case, broken)
        alone |= broken if len(broken) == 1 else set()
    assert alone == set(paths(kernel)[0][1:]), "each rule of the guard must be seen to decide alone"
    return kernel


@pytest.mark.parametrize(
    ("dtype", "block", "warps", "padding", "reads"),
    [
        (torch.int8, (8, 64), 2, "zero", "1 x plain 8b 4r32x2c"),
        (torch.uint8, (32, 16), 1, "zero", "1 x vnni 8b 32r16x1c"),
        (torch.float16, (4, 64), 1, "nan", "2 x plain 16b 4r16x2c"),
        (torch.bfloat16, (16, 16), 16, "nan", "1 x plain 16b 2r16x1c"),
        (torch.float32, (8, 32), 2, "nan", "2 x plain 32b 4r16x1c"),
        (torch.int32, (64, 8), 1, "zero", "2 x plain 32b 32r8x1c"),
    ],
)
def test_descriptors(reads_blocks, dtype, block, warps, padding, reads):
    assert tiles(check(reads_blocks, dtype, block, "descriptor", warps, padding)) == [reads]


@block_pointers
@pytest.mark.parametrize(
    ("dtype", "block", "kind", "padding", "checked", "reads"),
    [
        (torch.float16, (8, 32), "pointer", "nan", (0, 1), "1 x plain 16b 4r16x2c"),
        (torch.float16, (8, 32), "pointer", "nan", (1,), "1 x plain 16b 4r16x2c"),
        (torch.int8, (4, 32), "pointer", "zero", (0,), "1 x plain 8b 2r32x1c"),
        (torch.float32, (16, 16), "turned", "nan", (0, 1), "1 x transposed 32b 16r8x1c"),
        (torch.float16, (32, 16), "turned", "zero", (0,), "1 x transposed 32b 16r8x1c"),
        (torch.int8, (16, 64), "turned", "zero", (0, 1), "1 x transposed 32b 16r8x1c"),
        (torch.float16, (8, 16), "turned", "zero", (0, 1), "1 x plain 16b 4r16x1c"),
    ],
)
def test_block_pointers(reads_blocks, dtype, block, kind, padding, checked, reads):
    assert tiles(check(reads_blocks, dtype, block, kind, 2, padding, checked)) == [reads]
