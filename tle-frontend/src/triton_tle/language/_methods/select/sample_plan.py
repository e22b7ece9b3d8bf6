"""The tuning rules of the sample: the smaller it is, the more candidates its threshold must let through."""

from __future__ import annotations

import math
from dataclasses import dataclass

from triton_tle._shapes import ceil_power

#: A piece is this many vectors, about what memory gives for one access.
_PIECE = 4
#: In a cluster, and for so large a k of up to so many times k elements, the candidates cost more than the
#: sample. That is then *fine*: its pieces are half as long, and neighbours are folded only if they must.
_FINE_K, _FINE_LENGTH = 2048, 32
#: Beyond this length, the pieces of a cluster are single vectors, or a smooth row would have too few.
_LONG_ROW = 1 << 18
#: A scattered access costs as much as a cache line. So beyond `_PIECES`, a row has one for so many bytes.
_PIECES = 256
_BYTES_PER_PIECE = 4096
#: A sample is large enough if it lets so many times k through, or so few in all.
_SURPLUS = 1.6
_FEW = 768
#: The margin on a sample's share of the k best: so many of its deviations, and so many more. One holds for
#: independent elements. The other counts whole pieces, as in a smooth row, whose strata vary less.
_INDEPENDENT = 3.3, 4.0
_SMOOTH = 1.0, 0.8
#: The second may raise the rank by this factor, before neighbours are folded instead.
_LEEWAY = 1.2
#: The maxima that each thread takes from the sample.
_COLUMNS = 4
_BINS = 512
#: About so many more candidates cost less than one more step towards the threshold.
_SLACK = 192
#: A list has room for a smooth row's candidates up to this many.
_SPARE_SLOTS = 3072
_CLUSTER_SPARE_SLOTS = 6144


@dataclass(frozen=True)
class Sample:
    """All sizes are powers of two."""

    pieces: int
    piece: int
    #: Its elements are folded to the maxima of so many `columns`, and those to `groups` for a first bound.
    columns: int
    groups: int
    #: How many adjacent elements share a column. With more, a piece of a smooth row counts less often.
    neighbours: int
    bins: int
    #: A threshold may let one in so many more of the sample through than it must.
    slack: int
    #: The factor of the root of the share, and the constant, in each of the two margins.
    independent: tuple[float, float]
    smooth: tuple[float, float]


def _with_margin(share: float, margin: tuple[float, float]) -> float:
    return share + margin[0] * math.sqrt(share) + margin[1]


def sample_size(length: int, k: int, vector: int, itemsize: int, threads: int, most: int) -> int:
    """`most` is what the registers hold."""
    size = threads * max(vector, 4)
    if length <= most and k <= threads:
        return max(ceil_power(length), size)
    pieces = max(_PIECES, length * itemsize // _BYTES_PER_PIECE)
    most = min(most, pieces * _PIECE * max(vector, 4), length)
    enough = max(_SURPLUS * k, _FEW)
    while 2 * size <= most and _with_margin(k * size / length, _INDEPENDENT) * length / size > enough:
        size *= 2
    return size


def plan_sample(
    length: int, k: int, size: int, vector: int, threads: int, clustered: bool
) -> tuple[Sample, float]:
    """Also return a number of candidates that it will seldom exceed."""
    fine = clustered or k >= max(_FINE_K, length // _FINE_LENGTH)
    vectors = 1 if clustered and length > _LONG_ROW else _PIECE // 2 if fine else _PIECE
    part, piece = min(size / length, 1), vectors * vector if vector > 1 else 1
    rank = min(_with_margin(k * part, _INDEPENDENT), k)
    pieces = _with_margin(k * part / piece, _SMOOTH)
    neighbours = max(vector // _COLUMNS, 1) if 8 * rank <= size and not fine else 1
    while part < 1 and neighbours < piece and piece // neighbours * pieces > _LEEWAY * rank:
        neighbours *= 2
    each = piece // neighbours
    smooth = (_SMOOTH[0] * each / math.sqrt(piece), _SMOOTH[1] * each) if part < 1 else (0, 0)
    rank = min(max(rank, each * pieces), k)
    groups = min(ceil_power(int(rank)), size // neighbours)
    columns = min(max(4 * groups, threads * vector // neighbours), size // neighbours)
    bins = max(threads, _BINS)
    slack = min(max(k // _SLACK, 3), 8)
    sample = Sample(size // piece, piece, columns, groups, neighbours, bins, slack, _INDEPENDENT, smooth)
    spare = _CLUSTER_SPARE_SLOTS if clustered else _SPARE_SLOTS
    return sample, max(rank + 2.5 * math.sqrt(rank), min(2 * neighbours * rank, spare * part)) / part
