"""Views of buffers and pointers into them, in whichever program a buffer's rule allows."""

from __future__ import annotations

import math
from typing import NamedTuple

from fuzz.meshes import values
from fuzz.meshes.phases import Block, Sharing, Store
from fuzz.meshes.values import BYTES
from fuzz.scope import Shape, is_tensor_shape, row_major


class View(NamedTuple):
    text: str
    shape: Shape
    dtype: str
    contiguous: bool = True


class Place(NamedTuple):
    """Pointers that are valid under `mask`."""

    name: str
    shape: Shape
    dtype: str
    mask: str | None


def _rank(block: Block, store: Store) -> int | str | None:
    """The rank of a copy that the rule allows. `None` is the program's own, without `remote`."""
    rule, team = block.rules[store], block.team
    if rule.sharing is not Sharing.OWNED:
        neighbour = team.rank_at(f"{team.me} + {block.between(1, 3)}")
        anyone = team.rank_at(f"{values.scalar(block)} + 1")
        return block.pick(None, *(block.pick(*team.ranks) for _ in range(2)), neighbour, neighbour, anyone)
    if rule.shift == 0 and (not block.cluster or block.chance(0.7)):
        return None
    if block.only is not None:
        return team.ranks[(team.ranks.index(block.only) + rule.shift) % team.size]
    return team.rank_at(f"{team.me} + {rule.shift}")


def _remote(block: Block, text: str, rank: int | str | None) -> str:
    if rank is None:
        return text
    if isinstance(rank, int) and block.chance(0.4):
        coordinates = divmod(rank, block.cluster[-1])[-len(block.cluster) :]
        return f"tle.remote({text}, {coordinates}, scope=MESH)"
    return f"tle.remote({text}, {rank}{', scope=MESH' * block.chance(0.3)})"


def _position(block: Block, count: int) -> str:
    return block.pick(str(block.between(0, count - 1)), f"{values.scalar(block)} % {count}")


def _slot(block: Block, store: Store) -> str | None:
    if block.rules[store].sharing is Sharing.SPLIT:
        return block.team.me
    wanted = len(store.shape) > 2 or (len(store.shape) == 2 and block.chance(0.2))
    return _position(block, store.shape[0]) if wanted or not is_tensor_shape(store.shape) else None


def _alias(block: Block, of: View) -> View:
    """Half of an integer buffer's bytes, as integers that are no wider."""
    dtype = block.pick(*(name for name in BYTES if "int" in name and BYTES[name] <= BYTES[of.dtype]))
    count = math.prod(of.shape) // 2
    offset = block.pick(0, 1, count) * BYTES[dtype]
    text = f"tle.gpu.alloc([{count}], tl.{dtype}, alias={of.text}, alias_offset_bytes={offset})"
    return View(text, (count,), dtype)


def _subslice(block: Block, of: View) -> View:
    axis = block.between(0, len(of.shape) - 1)
    length = max(of.shape[axis] // 2, 1)
    start = block.pick(_position(block, of.shape[axis] - length + 1), str(of.shape[axis] - length))
    shape = (*of.shape[:axis], length, *of.shape[axis + 1 :])
    return View(f"{of.text}.subslice({start}, {length}, {axis})", shape, of.dtype, axis == 0)


def _view(block: Block, store: Store, rank: int | str | None) -> View:
    """`remote` comes before the other steps or after them."""
    # Atomics of different widths on the same bytes would not commute.
    may_alias = "int" in store.dtype and block.rules[store].sharing is not Sharing.COMBINED
    aliased = may_alias and block.chance(0.2)
    early = not aliased and block.chance(0.5)
    view = View(_remote(block, store.name, rank if early else None), store.shape, store.dtype)
    if slot := _slot(block, store):
        view = view._replace(text=f"{view.text}.slot({slot})", shape=view.shape[1:])
    if aliased:
        view = _alias(block, view)
    elif block.chance(0.25):
        view = _subslice(block, view)
    return view._replace(text=block.let("w", _remote(block, view.text, None if early else rank)))


def view_of(block: Block, store: Store) -> View:
    return _view(block, store, _rank(block, store))


def _offsets(block: Block, count: int, distinct: bool) -> tuple[str, Shape, str | None]:
    """Numbers below `count`, with their shape and the mask under which that holds."""
    shape = block.pick((count,), (), block.shape(), block.shape())
    if not shape:
        return _position(block, count), shape, None
    each, step = values.numbering(shape), block.pick(1, 4, 16)
    if not distinct and block.chance(0.5):
        return f"{values.word(block, shape)} % {count}", shape, None
    inside = f"({each} < {count})" if math.prod(shape) > count else None
    return block.pick(
        (each, shape, inside),
        (f"{each} + {step}", shape, f"({each} + {step} < {count})"),
        (f"{count - 1} - {each} % {count}", shape, inside),
        (f"({each} * {block.pick(1, 5)} + {values.scalar(block)} * {step}) % {count}", shape, inside),
    )


def _in_global(block: Block, store: Store, distinct: bool) -> tuple[str, Shape, str | None]:
    rank, count = _rank(block, store), math.prod(store.shape)
    start = f"{store.name} + ({'rank' if rank is None else rank}) * {count}"
    if slot := _slot(block, store):
        count //= store.shape[0]
        start += f" + {slot} * {count}"
    offsets, shape, mask = _offsets(block, count, distinct)
    return f"{start} + ({offsets})", shape, mask


def _pointers(block: Block, view: View, distinct: bool) -> tuple[str, Shape, str | None]:
    if block.chance(0.2):
        return f"tle.gpu.local_ptr({view.text})", view.shape, None
    offsets, shape, mask = _offsets(block, math.prod(view.shape), distinct)
    at = block.let("i", offsets)
    if view.contiguous and block.chance(0.6):
        return f"tle.gpu.local_ptr({view.text}, {[0] * len(view.shape)}) + {at}", shape, mask
    indices = [
        f"{at} // {step} % {size}" for step, size in zip(row_major(view.shape), view.shape, strict=True)
    ]
    return f"tle.gpu.local_ptr({view.text}, [{', '.join(indices)}])", shape, mask


def place_in(block: Block, store: Store, *, distinct: bool) -> Place:
    if store.in_global:
        dtype, (text, shape, mask) = store.dtype, _in_global(block, store, distinct)
    else:
        rank, through_pointers = _rank(block, store), block.chance(0.5)
        view = _view(block, store, None if through_pointers else rank)
        dtype, (text, shape, mask) = view.dtype, _pointers(block, view, distinct)
        if through_pointers and rank is not None:
            own, other = block.let("p", text), _rank(block, store)
            text = _remote(block, own, rank)
            if other is not None and block.chance(0.3):
                text = f"tl.where({values.mask(block, shape)}, {text}, {_remote(block, own, other)})"
    masks = [mask] * (mask is not None) + [values.mask(block, shape)] * block.chance(0.25)
    mask = block.let("m", " & ".join(map(str, masks))) if masks else None
    return Place(block.let("p", text), shape, dtype, mask)
