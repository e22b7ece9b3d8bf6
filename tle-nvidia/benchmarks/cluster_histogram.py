"""The tutorial's histogram in a cluster's shared memory, against global atomics and `tle_ops.bincount`."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl
from triton.testing import do_bench
from warp_specialised import tutorial

import tle_ops
import triton_tle.language as tle

LENGTHS = [1 << 20, 1 << 23, 1 << 26]
#: Programs in a cluster, and in all.
LAUNCHES = [(4, 64), (4, 128), (8, 64), (8, 120), (8, 240), (16, 112)]
TILE, WARPS = 4096, 32


@triton.jit
def global_atomics(keys: tl.tensor, counts: tl.tensor, length: tl.tensor, TILE: tl.constexpr) -> None:
    places = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.atomic_add(
        counts + tl.load(keys + places, mask=places < length), 1, mask=places < length, sem="relaxed"
    )


def keys_of(length: int, bins: int, skewed: bool) -> torch.Tensor:
    """Skewed keys fall off as a vocabulary's do, and the common ones lie scattered over the bins."""
    if not skewed:
        return torch.randint(bins, (length,), dtype=torch.int32, device="cuda")
    ranks = (bins ** torch.rand(length, device="cuda")).long().clamp(1, bins) - 1
    return torch.randperm(bins, device="cuda").int()[ranks]


def counting(bins: int, launch: Callable[..., object], keys: torch.Tensor, **options: object) -> torch.Tensor:
    counts = keys.new_zeros(bins)
    launch(keys, counts, len(keys), **options)
    return counts


def forms(ours: dict, keys: torch.Tensor) -> dict[str, dict[str, Callable[[], torch.Tensor]]]:
    bins, clustered = ours["BINS"], {}
    for size, programs in LAUNCHES:
        options = {
            "mesh": tle.device_mesh({"cluster_x": size}),
            "BINS": bins,
            "TILE": TILE,
            "num_warps": WARPS,
        }
        launch = ours["histogram"][(programs // size,)]
        clustered[f"{programs} programs in clusters of {size}"] = partial(
            counting, bins, launch, keys, **options
        )
    plain = {
        f"tiles of {tile}": partial(
            counting, bins, global_atomics[(triton.cdiv(len(keys), tile),)], keys, TILE=tile
        )
        for tile in (512, 2048)
    }
    return {
        "cluster": clustered,
        "global atomics": plain,
        "tle_ops.bincount": {"": partial(tle_ops.bincount, keys, bins)},
    }


if __name__ == "__main__":
    ours = tutorial("cluster_histogram")
    print(f"{torch.cuda.get_device_name()}, {ours['BINS']} bins, microseconds")
    for length, skewed in itertools.product(LENGTHS, (False, True)):
        keys = keys_of(length, ours["BINS"], skewed)
        expected = torch.bincount(keys, minlength=ours["BINS"])
        for form, tunings in forms(ours, keys).items():
            assert all(torch.equal(run().long(), expected) for run in tunings.values()), form
            times = {name: 1000 * do_bench(run, 2, 20, return_mode="median") for name, run in tunings.items()}
            best = min(times, key=times.__getitem__)
            print(f"{length:9} {'skewed' if skewed else 'uniform':8} {form:17} {times[best]:8.1f}  {best}")
