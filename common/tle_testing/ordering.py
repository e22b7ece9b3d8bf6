"""Data that is hard to sort, and what torch's stable sort makes of it."""

import math

import torch

_SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
DATA = ["normal", "any bits", "few values", "constant", "ascending", "mostly lowest", "close", "special"]


def _bits(x):
    return x.cpu().view(_SIGNED[x.itemsize])


def values_of(target, kind, shape, dtype):
    size, signed = math.prod(shape), _SIGNED[dtype.itemsize]
    bits = _bits(target.bits(size + 8, dtype=dtype))
    normal = target.randn(size).cpu()
    normal = _bits(normal.to(dtype) if dtype.is_floating_point else (normal * 40).long().to(signed))
    limits = torch.iinfo(signed)
    special = torch.tensor([limits.min, limits.max, 0, -1, 1, limits.min + 1], dtype=signed)
    lowest = special[:1] if dtype.is_signed else special[2:3]
    if dtype.is_floating_point:
        lowest, highest = (_bits(torch.tensor([sign * math.inf], dtype=dtype)) for sign in (-1, 1))
        special = torch.cat([special, lowest, highest])
    draws = target.randint(0, 1000, size).cpu().long()
    chosen = {
        "normal": normal,
        "any bits": bits[:size],
        "few values": bits[draws % 8],
        "constant": bits[0].repeat(size),
        "ascending": normal[sort_order(normal.view(dtype), 0, False)],
        "mostly lowest": torch.where(draws < 10, normal, lowest),
        "close": torch.where(draws < 30, bits[:size], (draws % 64 + 32).to(signed)),
        "special": special[draws % len(special)],
    }[kind]
    return chosen.clone().view(dtype).reshape(shape).to(target.device)


def sort_order(x, dim, descending):
    x = x.cpu()
    if not x.is_floating_point() and not x.dtype.is_signed:
        x = _bits(x) ^ torch.iinfo(_SIGNED[x.itemsize]).min
    return x.sort(dim=dim, descending=descending, stable=True).indices


def gathered(x, dim, indices):
    return _bits(x).gather(dim, indices).view(x.dtype)


def _last(dtype, largest):
    """The bits of the value that sorts last. For floats in rising order, that is the NaN after infinity."""
    if dtype.is_floating_point:
        return _bits(torch.tensor([-math.inf if largest else math.inf], dtype=dtype)).item() + (not largest)
    limits = torch.iinfo(dtype)
    return (limits.min if largest else limits.max) if dtype.is_signed else largest - 1


def best(x, k, room, dim, largest, mask, sorted):
    """The values and indices that `topk` gives."""
    mask = (torch.ones(x.shape, dtype=torch.bool) if mask is None else mask.cpu() != 0).movedim(dim, -1)
    x = x.cpu().movedim(dim, -1)
    shape = (*x.shape[:-1], room)
    values, indices = _bits(x).new_full(shape, _last(x.dtype, largest)), torch.full(shape, -1)
    count, length = math.prod(shape[:-1]), x.shape[-1]
    rows = zip(_bits(x).reshape(count, length), mask.reshape(count, length), strict=True)
    for number, (row, present) in enumerate(rows):
        order = sort_order(row.view(x.dtype), 0, largest)
        order = order[present[order]][: max(k, 0)]
        order = order if sorted else order.sort().values
        values.view(-1, room)[number, : len(order)] = row[order]
        indices.view(-1, room)[number, : len(order)] = order
    return values.movedim(-1, dim).contiguous().view(x.dtype), indices.movedim(-1, dim).contiguous()
