"""The form in which an op travels through Triton's passes, which accept only Triton's own ops.

Its *pin* is an impure call on scalars, so Triton leaves it where it is. The pin's symbol is the op's name,
and its library path is a `Record` of the op. Its *body* is an elementwise call on a splat of the pin, and
stands for its tensors. `triton_tle._passes.carriers` builds both and takes them apart. This file loads no
xDSL.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Record(NamedTuple):
    """What is needed to build an op again, besides its operands."""

    #: How many operands the pin takes, and how many more the body.
    scalars: int
    tensors: int
    has_result: bool
    #: Of its body. An op on scalars has none.
    shape: Sequence[int]
    properties: Mapping[str, object]
    #: If it has a second result: the axis of the first that the second lacks.
    reduced_axis: int | None = None

    def text(self) -> str:
        return json.dumps(self)

    @staticmethod
    def parse(text: str) -> Record:
        return Record(*json.loads(text))


def body_symbol(name: str) -> str:
    """For the op `name`. All ops of one dialect have the same."""
    return f"{name.partition('.')[0]}.body"
