"""`sample` and `mask_logits`, whose settings are each a number, or a tensor with one for each row."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, cast

import torch

from tle_ops import _arguments, _device, _library, _shortcuts
from tle_ops._constants import encode
from tle_ops._launch import Kind, Launch, kind_of
from tle_ops._sample.draws import GIVEN, draws, uniforms
from tle_ops._sample.kernels import mask_rows, sample_rows
from tle_ops._sample.plan import MAX_VOCABULARY, REGISTERS, plan_rows
from tle_ops._sizes import vector_of

_Each = torch.Tensor | None
_Names = tuple[str, ...]
_SAMPLING, _MASKING = ("temperature", "top_k", "top_p", "min_p"), ("top_k", "top_p")
_MOST = {"temperature": math.inf, "top_p": 1.0, "min_p": 1.0}


def sample(
    logits: torch.Tensor,
    *,
    temperature: float | torch.Tensor = 1.0,
    top_k: int | torch.Tensor = 0,
    top_p: float | torch.Tensor = 1.0,
    min_p: float | torch.Tensor = 0.0,
    generator: torch.Generator | None = None,
    uniform: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return an int64 token for each row, drawn by `temperature`, then `top_k`, `top_p` and `min_p`.

    A temperature of 0 gives the first largest logit's token, and a `top_k` of 0 or less keeps all.
    `uniform` has a number from 0 to below 1 for each row, which alone decides its draw. Otherwise `generator`
    gives them.
    """
    tensors, numbers = _split(temperature, top_k, top_p, min_p)
    key, shortcut = _shortcuts.find("sample", (logits, uniform, *tensors), (*numbers, generator is None))
    if shortcut:
        return cast(torch.Tensor, shortcut(logits, *tensors, uniform, generator=generator))
    _arguments.dense("sample", "logits", logits)
    numbers = _typed("sample", _SAMPLING, tensors, numbers)
    if uniform is not None:
        if generator is not None:
            raise RuntimeError("sample(): takes a generator or uniform, but got both")
        _arguments.dense("sample", "uniform", uniform)
    if _library.is_plain(logits, uniform, *tensors):
        return _sample(logits, uniform, *tensors, *numbers, generator=generator, key=key)
    if uniform is None:
        uniform = uniforms(logits.shape[:1], logits.device, generator)
    detached = (None if each is None else each.detach() for each in (logits, uniform, *tensors))
    return cast(torch.Tensor, _sample_operator(*detached, *numbers))


def mask_logits(
    logits: torch.Tensor, top_k: int | torch.Tensor = 0, top_p: float | torch.Tensor = 1.0
) -> torch.Tensor:
    """Return a copy of `logits` with -inf for each token that `top_k`, and then `top_p`, leaves out."""
    tensors, numbers = _split(top_k, top_p)
    key, shortcut = _shortcuts.find("mask_logits", (logits, *tensors), (*numbers,))
    if shortcut:
        return cast(torch.Tensor, shortcut(logits, *tensors))
    _arguments.dense("mask_logits", "logits", logits)
    numbers = _typed("mask_logits", _MASKING, tensors, numbers)
    if _library.is_plain(logits, *tensors):
        return _mask(logits, *tensors, *numbers, key=key)
    detached = (None if each is None else each.detach() for each in (logits, *tensors))
    masked: torch.Tensor = _mask_operator(*detached, *numbers)
    return torch.where(masked.isneginf(), masked, logits) if _library.is_differentiated(logits) else masked


def _split(*settings: Any) -> tuple[list[_Each], list[Any]]:
    """Each as a tensor and as a number, of which the second counts only without the first."""
    tensors: list[_Each] = [None] * len(settings)
    numbers = list(settings)
    for at, value in enumerate(settings):
        # Asking whether a number is a tensor takes far longer.
        if type(value) not in (int, float) and isinstance(value, torch.Tensor):
            tensors[at], numbers[at] = value, 1
    return tensors, numbers


def _typed(function: str, names: _Names, tensors: list[_Each], numbers: list[Any]) -> list[Any]:
    """Check the settings' types, and return the numbers as the kernel takes them."""
    for name, tensor in zip(names, tensors, strict=True):
        if tensor is not None:
            _arguments.dense(function, name, tensor)
    convert = (_arguments.integer if name == "top_k" else _arguments.real for name in names)
    return [each(function, name, value) for each, name, value in zip(convert, names, numbers, strict=True)]


def _check(function: str, logits: torch.Tensor, names: _Names, settings: Sequence[Any]) -> None:
    """`settings` are the tensors, and then the numbers."""
    shape, place = logits.shape, logits.device
    _arguments.matrix(function, "logits", shape, logits.dtype)
    if not 1 <= shape[1] <= MAX_VOCABULARY:
        raise RuntimeError(f"{function}(): a row must have 1 to {MAX_VOCABULARY} logits, got {shape[1]}")
    for name, each, number in zip(names, settings[: len(names)], settings[len(names) :], strict=True):
        if name == "top_k":
            if each is not None:
                _arguments.table(function, name, each, shape[:1], place)
        elif each is not None:
            _arguments.floats(function, name, each, shape[0], place)
        elif not 0 <= number <= _MOST[name] or number == math.inf:
            rule = "finite and not negative" if name == "temperature" else "from 0 to 1"
            raise RuntimeError(f"{function}(): {name} must be {rule}, got {number}")


def _tokens(logits: torch.Tensor, uniform: _Each, *settings: Any) -> torch.Tensor:
    _check("sample", logits, _SAMPLING, settings)
    if uniform is not None:
        _arguments.floats("sample", "uniform", uniform, logits.shape[0], logits.device)
    return logits.new_empty(logits.shape[0], dtype=torch.int64)


def _sample(
    logits: torch.Tensor,
    uniform: _Each,
    *settings: Any,
    generator: torch.Generator | None = None,
    key: _shortcuts.Key = None,
) -> torch.Tensor:
    if not (tokens := _tokens(logits, uniform, *settings)).numel():
        return tokens
    temperatures, top_ks, top_ps, min_ps, temperature, top_k, top_p, min_p = settings
    rows, place, greedy = logits.shape[0], logits.device, temperatures is None and temperature == 0
    given = logits, temperatures, None if greedy else top_ks, top_ps, min_ps, uniform
    allocate = _library.allocator((rows,), torch.int64, place)

    def call(*inputs: Any, generator: torch.Generator | None) -> torch.Tensor:
        tokens = allocate()
        numbers = draws(rows, place, generator) if inputs[-1] is None else (inputs[-1], *GIVEN)
        launch(*inputs[:-1], *numbers, tokens, temperature, top_p, min_p)
        return tokens

    with _device.selected(place):
        launch, inputs = _plan("sample", (*_SAMPLING, "uniform"), given, 1 if greedy else top_k)
        same = all(map(operator.is_, inputs, given)) and given[2] is top_ks
        return _shortcuts.keep(key if same else None, call)(*inputs, generator=generator)


def _masked(logits: torch.Tensor, *settings: Any) -> torch.Tensor:
    _check("mask_logits", logits, _MASKING, settings)
    return logits.new_empty(size=logits.shape)


def _mask(logits: torch.Tensor, *settings: Any, key: _shortcuts.Key = None) -> torch.Tensor:
    _check("mask_logits", logits, _MASKING, settings)
    if not logits.numel():
        return logits.new_empty(size=logits.shape)
    given, (top_k, top_p) = (logits, *settings[:2]), settings[2:]
    allocate = _library.allocator(logits.shape, logits.dtype, logits.device)

    def call(logits: torch.Tensor, top_ks: _Each, top_ps: _Each) -> torch.Tensor:
        launch(logits, top_ks, top_ps, masked := allocate(), top_p)
        return masked

    with _device.selected(logits.device):
        launch, inputs = _plan("mask_logits", _MASKING, given, top_k)
        return _shortcuts.keep(key if all(map(operator.is_, inputs, given)) else None, call)(*inputs)


def _plan(function: str, names: _Names, given: Sequence[Any], top_k: int) -> tuple[Launch, list[Any]]:
    """`given` is the logits, and the tensors with these names. Also return them as the kernel reads them."""
    _arguments.stored(function, "logits", given[0])
    logits = given[0] if given[0].stride(1) == 1 else given[0].contiguous()
    each = {
        name: _arguments.packed(function, name, value) for name, value in zip(names, given[1:], strict=True)
    }
    (rows, size), place, inputs = logits.shape, logits.device, [logits, *each.values()]
    common = None if each["top_k"] is not None else top_k if 0 < top_k < size else size
    problem = function, tuple(map(kind_of, inputs)), rows, size, logits.stride(0), common
    return prepare(_device.active_driver(place), place, *problem), inputs


@functools.lru_cache(maxsize=1024)
def prepare(
    driver: Any,
    place: torch.device,
    function: str,
    kinds: tuple[Kind, ...],
    rows: int,
    size: int,
    pitch: int,
    top_k: int | None,
) -> Launch:
    device, itemsize, samples = _device.describe(driver, place), kinds[0].dtype.itemsize, function == "sample"
    vector = vector_of(itemsize)
    vector = vector if kinds[0].aligned and (size | pitch) % vector == 0 else 1
    plan, warps = plan_rows(
        rows, size, top_k, itemsize, vector, device if samples else device._replace(cluster=1)
    )
    kernel, options = (
        sample_rows if samples else mask_rows,
        {"maxnreg": REGISTERS} if device.limits_registers else {},
    )
    return Launch(kernel, rows, warps, top_k or 0, size, pitch, encode(plan), **options)


_sample_operator = _library.register(
    "sample(Tensor logits, Tensor uniform, Tensor? temperatures, Tensor? top_ks, Tensor? top_ps, "
    "Tensor? min_ps, float temperature, SymInt top_k, float top_p, float min_p) -> Tensor",
    _sample,
    _tokens,
)
_mask_operator = _library.register(
    "mask_logits(Tensor logits, Tensor? top_ks, Tensor? top_ps, SymInt top_k, float top_p) -> Tensor",
    _mask,
    _masked,
)
