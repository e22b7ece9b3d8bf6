"""Statements that make, read and write stores, as far as their rules allow."""

from __future__ import annotations

import math

from fuzz.meshes import values
from fuzz.meshes.phases import LOCAL, Block, Rule, Sharing, Store, commutative_atomics
from fuzz.meshes.places import place_in, view_of
from fuzz.meshes.values import BYTES, encode, result, word
from fuzz.scope import is_tensor_shape

_DTYPES = (*BYTES, "int32", "int32", "float16")
_MATRICES = ((16, 16), (16, 32), (32, 32), (64, 16))
_ORDERINGS = ("", ', sem="relaxed"', ', sem="acquire"', ', sem="release"')
_MOST_BYTES, _BULK_WORDS = 8192, 2048


def _declare(block: Block) -> tuple[Store, str]:
    """A new buffer, and the arguments that allocate it."""
    dtype = block.pick(*_DTYPES)
    shape = block.pick(*_MATRICES) if dtype == "float16" else block.shape()
    slots = block.pick(1, 2, 3, block.team.size, block.team.size)
    if 1 < slots <= _MOST_BYTES // (math.prod(shape) * BYTES[dtype]):
        shape = (slots, *shape)
    block.plan.bytes_left -= math.prod(shape) * BYTES[dtype]
    plain = not is_tensor_shape(shape) or block.chance(0.5)
    return Store(
        block.name("b"), shape, dtype
    ), f"{list(shape)}, tl.{dtype}" + ", nv_mma_shared_layout=False" * plain


def _contents(block: Block, store: Store) -> str:
    tile = store.shape if len(store.shape) < 3 and is_tensor_shape(store.shape) else store.shape[1:]
    return encode(word(block, tile), store.dtype)


def allocate(block: Block) -> None:
    if block.plan.bytes_left > 0:
        store, arguments = _declare(block)
        block.lines.append(f"{store.name} = tle.gpu.alloc({arguments}, init_value={_contents(block, store)})")
        block.rules[store] = LOCAL


def allocate_for_a_peer(block: Block) -> None:
    """Another program fills it, with no barrier of the kernel's own before that."""
    store, arguments = _declare(block)
    shift = block.between(1, max(block.team.size - 1, 1)) % block.team.size
    peer = f"tle.remote({store.name}, {block.team.rank_at(f'rank + {shift}')})"
    block.lines += [f"{store.name} = tle.gpu.alloc({arguments})", f"{peer}.store({_contents(block, store)})"]
    block.rules[store] = Rule(Sharing.OWNED, shift)


def forget(block: Block) -> None:
    """Leave a buffer for good. A peer may still be at it, so `bulk` must not get its bytes."""
    if buffers := [store for store in block.rules if not store.in_global]:
        store = block.pick(*buffers)
        access(block, store)
        if len(block.rules) > 1:
            del block.rules[store]
        bulk(block)


def bulk(block: Block) -> None:
    """A large buffer with a short life, which takes any bytes that the compiler thinks are free."""
    count = block.pick(_BULK_WORDS // 4, _BULK_WORDS)
    name = block.let("b", f"tle.gpu.alloc([{count}], tl.int32, init_value={word(block, ())})")
    result(block, f"tl.load(tle.gpu.local_ptr({name}, [{word(block, (32,))} % {count}]))", (32,))


def _load(block: Block, store: Store) -> None:
    place = place_in(block, store, distinct=False)
    rest = f", {place.mask}, {encode(word(block, ()), place.dtype)}" if place.mask else ""
    name = result(block, f"tl.load({place.name}{rest})", place.shape, place.dtype)
    if place.shape and block.chance(0.35):
        axis = block.between(0, len(place.shape) - 1)
        if block.chance(0.5):
            result(block, f"tle.cumsum({name}, {axis})[0]", place.shape)
        else:
            shape = place.shape[:axis] + place.shape[axis + 1 :]
            result(block, f"tl.{block.pick('sum', 'max')}({name}, {axis})", shape)


def _load_view(block: Block, store: Store) -> None:
    view = view_of(block, store)
    if view.dtype == "float16" and len(view.shape) == 2 and min(view.shape) >= 16:
        (rows, columns), other = view.shape, block.pick(16, 32)
        if block.chance(0.5):
            factors = f"{view.text}.load(), {encode(word(block, (columns, other)), 'float16')}"
            result(block, f"tl.dot({factors})", (rows, other), "float32")
        else:
            factors = f"{encode(word(block, (2 * other, rows)), 'float16')}, {view.text}.load()"
            result(block, f"tl.dot({factors})", (2 * other, columns), "float32")
    else:
        result(block, f"{view.text}.load()", view.shape, view.dtype)


def _store(block: Block, store: Store) -> None:
    place = place_in(block, store, distinct=True)
    operands = [place.name, encode(word(block, place.shape), place.dtype), place.mask]
    block.lines.append(f"tl.store({', '.join(filter(None, operands))})")


def _store_view(block: Block, store: Store) -> None:
    view = view_of(block, store)
    block.lines.append(f"{view.text}.store({encode(word(block, view.shape), view.dtype)})")


def _atomic(block: Block, store: Store) -> None:
    rule = block.rules[store]
    returns = rule.is_exclusive and block.chance(0.7)
    place = place_in(block, store, distinct=returns)
    # Triton shares a masked global atomic's result through shared memory, which it may leave unwritten.
    returns = returns and not (store.in_global and place.mask)
    kinds = commutative_atomics(place.dtype)
    if returns and place.dtype in ("int32", "int64"):
        kinds += ["xchg"] + ["cas"] * (place.mask is None) * 2
    if not kinds:  # The place is in a narrow alias.
        return
    kind, value = rule.atomic or block.pick(*kinds), word(block, place.shape)
    # A sum of ones is the same in any order, even where it outgrows the format's precision.
    value = block.let(
        "t", encode(f"{value} % 2" if kind == "add" and "float" in place.dtype else value, place.dtype)
    )
    operands = [place.name, value, place.mask]
    if kind == "cas":
        guess = f"tl.where({values.mask(block, place.shape)}, tl.load({place.name}), {value})"
        operands.insert(1, block.let("t", guess))
        block.lines += ["tl.debug_barrier()"] * store.in_global
    # TLE widens the scope of an atomic on a buffer that peers reach.
    options = block.pick(*_ORDERINGS) + ', scope="cta"' * (not store.in_global and block.chance(0.3))
    call = f"tl.atomic_{kind}({', '.join(filter(None, operands))}{options})"
    if returns:
        result(
            block,
            f"tl.where({place.mask}, {call}, {value})" if place.mask else call,
            place.shape,
            place.dtype,
        )
    else:
        block.lines.append(call)


def read(block: Block, store: Store) -> None:
    """Unless its rule forbids that."""
    if block.rules[store].sharing is not Sharing.COMBINED:
        _order(block, store)
        (_load if store.in_global else _load_view)(block, store)


def _order(block: Block, store: Store) -> None:
    """The compiler orders a program's own accesses only in shared memory."""
    block.lines += ["tl.debug_barrier()"] * (store.in_global and block.rules[store].is_exclusive)


def access(block: Block, store: Store | None = None) -> None:
    if not block.rules:
        return bulk(block)
    store = store or block.pick(*block.rules)
    rule, in_shared = block.rules[store], not store.in_global
    statements = [_load, _load] + [_load_view] * in_shared * (3 if store.dtype == "float16" else 1)
    if rule.sharing is Sharing.COMBINED:
        statements = [_atomic]
    elif rule.is_exclusive:
        statements += (
            [_store] * 3 + [_store_view] * in_shared + [_atomic] * 2 * bool(commutative_atomics(store.dtype))
        )
    _order(block, store)
    return block.pick(*statements)(block, store)
