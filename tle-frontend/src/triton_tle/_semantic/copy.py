"""`copy`: a whole buffer to or from global memory."""

from __future__ import annotations

from functools import reduce
from typing import Any

import triton.language as tl

from triton_tle._errors import check
from triton_tle._semantic import barriers, views
from triton_tle._semantic.checks import broadcasts, describe, is_index, shape_of, static_shape
from triton_tle._semantic.views import View
from triton_tle._shapes import Shape, ceil_power
from triton_tle._triton.builtins import Kernel, Tensor, is_descriptor, unwrap

_EVICTION_POLICIES = ("", "evict_first", "evict_last")


def copy(
    kernel: Kernel,
    view: View,
    far: Any,
    inbound: bool,
    shape: Any,
    offsets: Any,
    mask: Any,
    other: Any,
    eviction_policy: Any,
    barrier: tuple[barriers.Facts, Tensor] | None,
) -> None:
    static_shape("shape", shape)
    check(other is None or (inbound and mask is not None), "other needs a mask and a copy into the buffer")
    check(
        isinstance(eviction_policy, str) and eviction_policy in _EVICTION_POLICIES,
        f"eviction_policy must be one of {_EVICTION_POLICIES}, got {describe(eviction_policy)}",
    )
    if barrier:
        barriers.check_copy(barrier[0], view.geometry, far, inbound)
    if is_descriptor(far):
        check(mask is None, "a copy through a descriptor takes no mask: the descriptor's shape bounds it")
        _through_descriptor(kernel, view, far, inbound, offsets)
    else:
        _through_pointers(kernel, view, far, inbound, mask, other, eviction_policy)
    if barrier:
        barriers.arrive_after_copy(kernel, *barrier)


def _through_pointers(
    kernel: Kernel,
    view: View,
    pointers: object,
    inbound: bool,
    mask: object,
    other: object,
    eviction_policy: str,
) -> None:
    check(
        isinstance(pointers, tl.tensor) and pointers.dtype.is_ptr(),
        f"the other side of a copy must be a tensor of pointers or a descriptor, got {describe(pointers)}",
    )
    own, far = view.geometry.shape, shape_of(pointers)
    cover = tuple(map(ceil_power, own))
    # Pointers that repeat along each odd size broadcast to the buffer's own shape.
    repeats = broadcasts(far, own) and mask is None if inbound else broadcasts(own, far)
    if cover != own and not repeats:
        _through_covering_pointers(kernel, view, cover, pointers, inbound, mask, other, eviction_policy)
        return
    check(
        broadcasts(far, own) if inbound else broadcasts(own, far),
        f"copy moves the whole buffer, so it needs pointers of shape {list(own)}, "
        f"got {describe(pointers)}; take a slot or a subslice to move a part",
    )
    if inbound:
        if mask is not None:
            other = 0 if other is None else other
            pointers = (
                pointers if far == own else kernel.tl.broadcast(pointers, views.pointers(kernel, view))[0]
            )
        views.store(kernel, view, kernel.load(pointers, mask, other, eviction_policy=eviction_policy))
    else:
        kernel.tl.store(pointers, views.load(kernel, view), mask, eviction_policy=eviction_policy)


def _through_covering_pointers(
    kernel: Kernel,
    view: View,
    cover: Shape,
    pointers: Tensor,
    inbound: bool,
    mask: object,
    other: object,
    eviction_policy: str,
) -> None:
    """No tensor has the buffer's shape, so tensors of the shape `cover` move it, masked on both sides."""
    own, far = view.geometry.shape, shape_of(pointers)
    check(
        broadcasts(far, cover) if inbound else far == cover,
        f"copy moves the whole buffer, and for one of shape {list(own)} it needs pointers of the next powers "
        f"of two, {list(cover)}, got {describe(pointers)}; take a slot or a subslice to move a part",
    )
    check(
        mask is None or (isinstance(mask, (tl.tensor, bool)) and broadcasts(shape_of(mask), cover)),
        f"the mask of this copy must broadcast to {list(cover)}, got {describe(mask)}",
    )
    indices = views.all_indices(kernel, cover)
    bounds = (kernel.below(index, size) for index, size in zip(indices, own, strict=True) if size & size - 1)
    inside = reduce(kernel.both, bounds)
    wanted = inside if mask is None else kernel.both(inside, kernel.tensor(mask))
    local = views.pointers(kernel, view, indices)
    if inbound:
        pointers = kernel.tl.broadcast(pointers, local)[0]
        value = kernel.load(pointers, wanted, 0 if other is None else other, eviction_policy=eviction_policy)
        kernel.tl.store(local, value, inside)
    else:
        kernel.tl.store(pointers, kernel.tl.load(local, inside), wanted, eviction_policy=eviction_policy)


def _through_descriptor(kernel: Kernel, view: View, descriptor: Any, inbound: bool, offsets: Any) -> None:
    block, shape = list(unwrap(descriptor.block_shape)), list(view.geometry.shape)
    check(
        isinstance(offsets, tuple)
        and len(offsets) == len(block)
        and all(is_index(offset) and not shape_of(offset) for offset in offsets),
        f"offsets must be {len(block)} integer scalars, one for each dimension of the descriptor, "
        f"got {describe(offsets)}",
    )
    check(
        [size for size in block if size != 1] == [size for size in shape if size != 1],
        f"the descriptor moves blocks of shape {block}, but the buffer's shape is {shape}",
    )
    corner = [kernel.tl.cast(kernel.tensor(offset), tl.int32) for offset in offsets]
    if inbound:
        views.store(
            kernel, view, kernel.tl.reshape(kernel.tl.load_tensor_descriptor(descriptor, corner), shape)
        )
    else:
        value = kernel.tl.cast(views.load(kernel, view), descriptor.dtype)
        kernel.tl.store_tensor_descriptor(descriptor, corner, kernel.tl.reshape(value, block))
