"""`sample` and `mask_logits`, whose settings are each a number, or a tensor with one for each row."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from tle_ops import _arguments, _device, _library
from tle_ops._constants import encode
from tle_ops._launch import Kind, Launch, kind_of
from tle_ops._sample.kernels import mask_rows, sample_rows
from tle_ops._sample.plan import MAX_VOCABULARY, REGISTERS, plan_rows
from tle_ops._sizes import vector_of

_Each = torch.Tensor | None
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
    _arguments.dense("sample", "logits", logits)
    temperatures, temperature = _split("sample", "temperature", temperature)
    top_ks, top_k = _split("sample", "top_k", top_k)
    top_ps, top_p = _split("sample", "top_p", top_p)
    min_ps, min_p = _split("sample", "min_p", min_p)
    if uniform is None:
        options = {} if generator is None else {"generator": generator}
        uniform = torch.rand(logits.shape[:1], dtype=torch.float32, device=logits.device, **options)  # type: ignore[call-overload]
    elif generator is not None:
        raise RuntimeError("sample(): takes a generator or uniform, but got both")
    _arguments.dense("sample", "uniform", uniform)
    tensors = logits, uniform, temperatures, top_ks, top_ps, min_ps
    if _library.is_plain(*tensors):
        return _sample(*tensors, temperature, top_k, top_p, min_p)
    detached = (None if each is None else each.detach() for each in tensors)
    tokens: torch.Tensor = _sample_operator(*detached, temperature, top_k, top_p, min_p)
    return tokens


def mask_logits(
    logits: torch.Tensor, top_k: int | torch.Tensor = 0, top_p: float | torch.Tensor = 1.0
) -> torch.Tensor:
    """Return a copy of `logits` with -inf for each token that `top_k`, and then `top_p`, leaves out."""
    _arguments.dense("mask_logits", "logits", logits)
    top_ks, top_k = _split("mask_logits", "top_k", top_k)
    top_ps, top_p = _split("mask_logits", "top_p", top_p)
    if _library.is_plain(logits, top_ks, top_ps):
        return _mask(logits, top_ks, top_ps, top_k, top_p)
    masked: torch.Tensor = _mask_operator(
        logits.detach(), top_ks, None if top_ps is None else top_ps.detach(), top_k, top_p
    )
    return torch.where(masked.isneginf(), masked, logits) if _library.is_differentiated(logits) else masked


def _split(function: str, name: str, value: Any) -> tuple[_Each, Any]:
    """A setting as a tensor and a number, of which the second counts only without the first."""
    if type(value) is (int if name == "top_k" else float):  # Asking whether it is a tensor takes far longer.
        return None, value
    if isinstance(value, torch.Tensor):
        _arguments.dense(function, name, value)
        return value, 0 if name == "top_k" else 1.0
    return None, (_arguments.integer if name == "top_k" else _arguments.real)(function, name, value)


def _check(function: str, logits: torch.Tensor, tensors: dict[str, _Each], numbers: dict[str, float]) -> None:
    shape, place = logits.shape, logits.device
    _arguments.matrix(function, "logits", shape, logits.dtype)
    if not 1 <= shape[1] <= MAX_VOCABULARY:
        raise RuntimeError(f"{function}(): a row must have 1 to {MAX_VOCABULARY} logits, got {shape[1]}")
    for name, number in numbers.items():
        if not 0 <= number <= _MOST[name] or number == math.inf:
            rule = "finite and not negative" if name == "temperature" else "from 0 to 1"
            raise RuntimeError(f"{function}(): {name} must be {rule}, got {number}")
    for name, each in tensors.items():
        if each is None:
            continue
        if name == "top_k":
            _arguments.table(function, name, each, shape[:1], place)
        else:
            _arguments.floats(function, name, each, shape[0], place)


def _tokens(
    logits: torch.Tensor,
    uniform: torch.Tensor,
    temperatures: _Each,
    top_ks: _Each,
    top_ps: _Each,
    min_ps: _Each,
    temperature: float,
    top_k: int,
    top_p: float,
    min_p: float,
) -> torch.Tensor:
    tensors = {
        "temperature": temperatures,
        "top_k": top_ks,
        "top_p": top_ps,
        "min_p": min_ps,
        "uniform": uniform,
    }
    _check("sample", logits, tensors, {"temperature": temperature, "top_p": top_p, "min_p": min_p})
    return logits.new_empty(logits.shape[0], dtype=torch.int64)


def _sample(
    logits: torch.Tensor,
    uniform: torch.Tensor,
    temperatures: _Each,
    top_ks: _Each,
    top_ps: _Each,
    min_ps: _Each,
    temperature: float,
    top_k: int,
    top_p: float,
    min_p: float,
) -> torch.Tensor:
    tokens = _tokens(logits, uniform, temperatures, top_ks, top_ps, min_ps, temperature, top_k, top_p, min_p)
    if temperatures is None and temperature == 0:
        top_ks, top_k = None, 1
    tensors = {
        "temperature": temperatures,
        "top_k": top_ks,
        "top_p": top_ps,
        "min_p": min_ps,
        "uniform": uniform,
    }
    _launch("sample", logits, tensors, (tokens, temperature, top_p, min_p), top_k)
    return tokens


def _masked(logits: torch.Tensor, top_ks: _Each, top_ps: _Each, top_k: int, top_p: float) -> torch.Tensor:
    _check("mask_logits", logits, {"top_k": top_ks, "top_p": top_ps}, {"top_p": top_p})
    return logits.new_empty(size=logits.shape)


def _mask(logits: torch.Tensor, top_ks: _Each, top_ps: _Each, top_k: int, top_p: float) -> torch.Tensor:
    masked = _masked(logits, top_ks, top_ps, top_k, top_p)
    _launch("mask_logits", logits, {"top_k": top_ks, "top_p": top_ps}, (masked, top_p), top_k)
    return masked


def _launch(
    function: str, logits: torch.Tensor, tensors: dict[str, _Each], rest: tuple[Any, ...], top_k: int
) -> None:
    """`rest` is the result, and the settings that are floats."""
    _arguments.stored(function, "logits", logits)
    (rows, size), (pitch, stride) = logits.shape, logits.stride()
    if not rows:
        return
    if stride != 1:
        logits, pitch = logits.contiguous(), size
    each = [
        value if value is None else _arguments.packed(function, name, value)
        for name, value in tensors.items()
    ]
    common = None if tensors["top_k"] is not None else top_k if 0 < top_k < size else size
    with _device.selected(place := logits.device):
        kinds = kind_of(logits), *[value if value is None else kind_of(value) for value in each]
        prepare(_device.active_driver(place), place, function, kinds, rows, size, pitch, common)(
            logits, *each, *rest
        )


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
