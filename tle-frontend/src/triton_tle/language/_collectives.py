"""Builtins in which all the threads of a program or a partition sort, select or count together."""

from __future__ import annotations

from triton_tle._semantic import collectives
from triton_tle._triton.builtins import Kernel, Tensor, builtin


def _methods(kernel: Kernel) -> collectives.Methods:
    if kernel.interpreted:
        from triton_tle._interpreter.collectives import Reference

        return Reference(kernel)
    # Imported late: a kernel that is cached never pays for parsing them.
    from triton_tle.language._methods.compiled import Compiled

    return Compiled(kernel)


@builtin
def sort(
    kernel: Kernel,
    keys: Tensor,
    values: Tensor | None = None,
    dim: int = -1,
    descending: bool = False,
    bits: int | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return `keys`, or `(keys, values)`, stably sorted by key along `dim`.

    NaN counts as greater than any number, and the two zeros as equal. With `bits`, only so many low bits of
    integer keys count.
    """
    return collectives.sort(kernel, _methods(kernel), keys, values, dim, descending, bits)


@builtin
def sort_key(kernel: Kernel, x: Tensor, descending: bool = False) -> Tensor:
    """Return unsigned integers of the width of `x`, which rise in the order of `sort`."""
    return collectives.sort_key(kernel, _methods(kernel), x, descending)


@builtin
def topk(
    kernel: Kernel,
    x: Tensor,
    k: int | Tensor,
    dim: int = -1,
    largest: bool = True,
    mask: Tensor | None = None,
    *,
    sorted: bool = True,
    max_k: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `(values, indices)` of the `k` largest or smallest along `dim`, with ties to the lower index.

    The results are as long as the next power of two of `k`, or of `max_k`, which a run-time `k` needs. Unused
    places have the index -1 and the value that sorts last. Without `sorted`, they come in order of index.
    """
    return collectives.topk(kernel, _methods(kernel), x, k, dim, largest, mask, sorted, max_k)


@builtin
def select(
    kernel: Kernel,
    pointer: Tensor,
    length: int | Tensor,
    k: int | Tensor,
    largest: bool = True,
    *,
    sorted: bool = True,
    max_k: int | None = None,
    stride: int | Tensor = 1,
    expected_length: int | None = None,
    skip_nan: bool = False,
    mesh: object = None,
) -> tuple[Tensor, Tensor]:
    """As `topk`, for the `length` elements of global memory from `pointer` on, `stride` elements apart.

    `expected_length` tunes it for a run-time `length` of about that much, and never changes the result.
    With `skip_nan`, a NaN counts as absent.
    With a `mesh`, the programs of its cluster share the row. The first gets the results, and the others none.
    """
    return collectives.select(
        kernel,
        _methods(kernel),
        pointer,
        length,
        k,
        largest,
        sorted,
        max_k,
        stride,
        expected_length,
        skip_nan,
        mesh,
    )


@builtin
def rank(kernel: Kernel, keys: Tensor, num_bins: int, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return `(places, counts)`: each element's place in a stable sort of a vector, and its `histogram`.

    An element that is masked off, or whose key is not from 0 to `num_bins - 1`, gets the place -1.
    """
    return collectives.rank(kernel, _methods(kernel), keys, num_bins, mask)


@builtin
def histogram(
    kernel: Kernel, keys: Tensor, num_bins: int, mask: Tensor | None = None, weights: Tensor | None = None
) -> Tensor:
    """Return how many `keys` there are of each value below `num_bins`, or the sums of their `weights`.

    The result is as long as the next power of two of `num_bins`. Other keys are ignored.
    """
    return collectives.histogram(kernel, _methods(kernel), keys, num_bins, mask, weights)
