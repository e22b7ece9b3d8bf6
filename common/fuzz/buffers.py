"""Statements that make buffers, views of them and pointers into them."""

from __future__ import annotations

import math

from fuzz import values
from fuzz.scope import Buffer, Index, Place, Scope, Shape, is_tensor_shape, row_major
from fuzz.values import BYTES, encode, is_integer

_DTYPES = (*BYTES, *["int32"] * 6, "float32", "int64")


def synchronise(scope: Scope, buffer: Buffer) -> None:
    """Call before each access: the program orders those to a manual buffer itself."""
    if buffer.manual:
        scope.lines.append("tl.debug_barrier()")


def allocate(scope: Scope) -> None:
    plan, dtype = scope.plan, scope.pick(*_DTYPES)
    shape = scope.shape() or (1,)
    if scope.chance(0.2):
        shape = (scope.between(1, 2 * math.prod(shape)),)
    elif scope.chance(0.3):
        shape = (scope.between(2, 4), *shape)
    elif scope.chance(0.3):
        shape = (*shape[:-1], 2 * shape[-1])
    copies = scope.pick(1, 1, 2)
    if math.prod(shape) > plan.elements or copies * math.prod(shape) * BYTES[dtype] > plan.bytes_left:
        shape = (scope.pick(4, 16),)
    plan.bytes_left -= copies * math.prod(shape) * BYTES[dtype]
    names, manual = [scope.name("b") for _ in range(copies)], scope.chance(0.08)
    options = ["nv_mma_shared_layout=False"] * (scope.chance(0.5) or not is_tensor_shape(shape))
    options += ['sync="manual"'] * manual + ["alignment_bytes=128"] * scope.chance(0.1)
    for name, twin in zip(names, reversed(names), strict=True):
        buffer = Buffer(name, shape, dtype, manual, twin=twin if copies == 2 else None)
        filled = shape if is_tensor_shape(shape) else shape[1:]
        value = encode(values.word(scope, filled if scope.chance(0.8) else ()), dtype)
        call = ", ".join([str(list(shape)), f"tl.{dtype}", *options])
        synchronise(scope, buffer)
        if scope.chance(0.7):
            scope.lines.append(f"{name} = tle.gpu.alloc({call}, init_value={value})")
        else:
            scope.lines += [f"{name} = tle.gpu.alloc({call})", f"{name}.store({value})"]
        scope.buffers.append(buffer)


def any_buffer(scope: Scope) -> Buffer:
    if not scope.buffers:
        allocate(scope)
    return scope.pick(*scope.buffers, scope.buffers[-1])


def view(scope: Scope) -> None:
    of = any_buffer(scope)
    shape, dtype, contiguous = of.shape, of.dtype, of.contiguous
    kind = scope.pick("slot", "slot", "reshape", "alias", "subslice")
    if kind == "slot" and len(shape) > 1:
        text, shape = f"{of.name}.slot({values.position(scope, shape[0]).text})", shape[1:]
    elif kind == "reshape" and contiguous:
        columns = math.gcd(of.elements, scope.pick(2, 8, 32))
        shape = scope.pick((of.elements,), (of.elements // columns, columns))
        text = f"{of.name}.reshape({list(shape)})"
    elif kind == "alias" and contiguous and is_integer(dtype):
        size, width = of.elements * BYTES[dtype], BYTES[dtype]
        # A view's start is aligned to its own elements and no further.
        widest = 8 if of.name.startswith("b") else width
        dtype = scope.pick(*(name for name in BYTES if is_integer(name) and BYTES[name] <= min(widest, size)))
        room = size // BYTES[dtype]
        shape = (1 << scope.between(0, min(room, scope.plan.elements).bit_length() - 1),)
        offset = (scope.between(0, room - shape[0]) & ~scope.pick(0, 15)) * BYTES[dtype]
        columns = min(shape[0], scope.pick(4, 16, 32))
        shape = scope.pick(shape, (shape[0] // columns, columns))
        text = f"tle.gpu.alloc({list(shape)}, tl.{dtype}, alias={of.name}, alias_offset_bytes={offset})"
    else:
        axis = scope.between(0, len(shape) - 1)
        length = 1 << max(shape[axis].bit_length() - scope.pick(1, 2, 2, 3), 0)
        start = values.position(scope, shape[axis] - length + 1).text
        contiguous &= axis == 0
        text, shape = (
            f"{of.name}.subslice({start}, {length}, {axis})",
            (*shape[:axis], length, *shape[axis + 1 :]),
        )
    scope.buffers.append(Buffer(scope.let("w", text), shape, dtype, of.manual, contiguous))


def twin_of(scope: Scope, buffer: Buffer) -> str | None:
    return buffer.twin if any(other.name == buffer.twin for other in scope.buffers) else None


def swap(scope: Scope) -> None:
    for buffer in scope.buffers:
        if twin := twin_of(scope, buffer):
            scope.lines.append(f"{buffer.name}, {twin} = {twin}, {buffer.name}")
            return


def _by_dimension(scope: Scope, buffer: Buffer, shape: Shape) -> tuple[str, Index, list[str]]:
    """Each dimension of the buffer follows one axis of the tensor, or none."""
    spare: list[int | None] = [None] * max(len(buffer.shape) - len(shape), 0)
    axes = [*spare, *range(len(shape))]
    axes = [axes[at] for at in scope.shuffled(len(axes))] if scope.chance(0.4) else axes
    axes = axes[-len(buffer.shape) :]
    distinct = all(axis in axes for axis, size in enumerate(shape) if size > 1)
    names, masks = list[str](), list[str]()
    for axis, count in zip(axes, buffer.shape, strict=True):
        # Triton 3.6's interpreter reads past an atomic's mask that is broadcast from one element.
        if axis is None or shape[axis] == 1:
            names.append(values.position(scope, count).text)
            continue
        start = Index(values.along(shape, axis), 0, shape[axis] - 1)
        index, own = values.fit(scope, values.index(scope, shape, start), count)
        names, masks, distinct = [*names, index.text], masks + own, distinct and index.distinct
    terms = [f"{name} * {stride}" for name, stride in zip(names, row_major(buffer.shape), strict=True)]
    keys = Index(f"({' + '.join([*terms, 'tl.full([], 0, tl.int32)'])})", 0, buffer.elements - 1, distinct)
    return f"tle.gpu.local_ptr(BUFFER, [{', '.join(names)}]{f', {list(shape)}' * bool(shape)})", keys, masks


def _by_offset(scope: Scope, buffer: Buffer, shape: Shape, slack: int) -> tuple[str, Index, list[str]]:
    index, masks = values.fit(scope, values.index(scope, shape), buffer.elements - slack)
    at, width = index.text, BYTES[buffer.dtype]
    base = f"tle.gpu.local_ptr(BUFFER, {[0] * len(buffer.shape)})"
    typed = f"tl.pointer_type(tl.{buffer.dtype}, 3)"
    strides = row_major(buffer.shape)
    coordinates = [f"{at} // {stride} % {size}" for stride, size in zip(strides, buffer.shape, strict=True)]
    forms = [f"tle.gpu.local_ptr(BUFFER, [{', '.join(coordinates)}])"]
    if buffer.contiguous:
        narrow = f"{at}.to(tl.{scope.pick('int32', 'int32', 'int64')})"
        forms += [
            f"({base} + {narrow})",
            f"tle.gpu.local_ptr(BUFFER.reshape([{buffer.elements}]), [{narrow}])",
        ] * 2
    if buffer.contiguous and buffer.dtype != "int1":
        forms.append(f"({base}.to(tl.pointer_type(tl.int8, 3)) + {at} * {width}).to({typed})")
        forms.append(f"({base}.to(tl.int64) + {at} * {width}).to({typed})")
    return scope.pick(*forms), index, masks


def new_place(scope: Scope, buffer: Buffer, slack: int = 0) -> Place:
    """Pointers that stay valid when moved up by as many as `slack` elements."""
    shape = scope.shape()
    if not slack and is_tensor_shape(buffer.shape) and scope.chance(0.2):
        shape = buffer.shape
        text, keys, masks = "tle.gpu.local_ptr(BUFFER)", values.numbering(shape), list[str]()
    elif not slack and scope.chance(0.4):
        text, keys, masks = _by_dimension(scope, buffer, shape)
    else:
        text, keys, masks = _by_offset(scope, buffer, shape, slack)
    pointers = text.replace("BUFFER", buffer.name)
    if (twin := twin_of(scope, buffer)) and scope.chance(0.3):
        pointers = f"tl.where({values.mask(scope, shape)}, {pointers}, {text.replace('BUFFER', twin)})"
    if scope.chance(0.25):
        masks.append(values.mask(scope, shape))
    # The keys may read variables, which can change while the pointers are still in use.
    keys = keys._replace(text=keys.text if keys.distinct else scope.let("k", keys.text))
    mask = scope.let("m", " & ".join(masks)) if masks else None
    scope.places.append(Place(scope.let("p", pointers), shape, buffer, mask, keys))
    return scope.places[-1]


def any_place(scope: Scope) -> Place:
    if scope.places and scope.chance(0.35):
        return scope.pick(*scope.places)
    return new_place(scope, any_buffer(scope))


def dump(scope: Scope, buffer: Buffer) -> None:
    """Observe all of a buffer that was allocated, not viewed."""
    synchronise(scope, buffer)
    if is_tensor_shape(buffer.shape):
        shape, text = buffer.shape, f"{buffer.name}.load()"
    else:
        shape = (1 << (buffer.elements - 1).bit_length(),)
        each = values.numbering(shape).text
        pointers = f"tle.gpu.local_ptr({buffer.name}.reshape([{buffer.elements}]), [{each}])"
        text = (
            f"tl.load({pointers}, {each} < {buffer.elements}, {encode(values.word(scope, ()), buffer.dtype)})"
        )
    values.observe(scope, values.decode(scope.let("t", text), buffer.dtype), shape)


def retire(scope: Scope) -> None:
    """Forget every buffer, so that later ones can take over their memory."""
    for buffer in scope.buffers:
        if buffer.name.startswith("b") and scope.chance(0.8):
            dump(scope, buffer)
    scope.buffers.clear()
    scope.places.clear()
