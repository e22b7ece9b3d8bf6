"""Moves modules between Triton and text, and answers what differs between releases of its IR."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import triton
from triton._C.libtriton import ir

from triton_tle._errors import KernelError
from triton_tle._host import probes

#: MLIR prints the generic form of a module that fails to verify, which an attribute without a dialect
#: prefix makes it do. The reader drops this one.
_INVALID = "tle_generic"
_PLAIN = re.compile(r"tensor<\w+, #ttg\.(blocked|linear|generic_linear)<")
_MOST_SLICES = 16


class Bridge:
    #: Source files whose lines are Triton's, not the user's.
    library = os.path.dirname(triton.__file__) + os.sep

    def __init__(self, context: Any) -> None:
        self._context = context

    @property
    def dumps(self) -> bool:
        return os.environ.get("MLIR_ENABLE_DUMP", "0") not in ("", "0")

    def print(self, module: Any) -> str:
        """The generic form of `module`, which is unusable afterwards."""
        module.set_attr(_INVALID, ir.builder(self._context).get_unit_attr())
        text: str = module.str()
        body, _, tail = text.rpartition("\n}) {")
        return f"{body}\n}}) {{" + re.sub(f"{_INVALID}, |(, )?{_INVALID}", "", tail, count=1)

    def parse(self, text: str) -> Any:
        return probes.parse(text, self._context)

    def spell_out(
        self, preamble: Iterable[str], attributes: str, tensors: Mapping[str, Sequence[int]]
    ) -> list[str]:
        """For each tensor type and its shape, the same type with more dimensions, of size 1.

        Triton writes the layout of such a reshape as a blocked or a linear one, whatever it was.
        """
        arguments = ", ".join(f"%{index}: {type_}" for index, type_ in enumerate(tensors))
        function = f"tt.func @probe({arguments}) {{ tt.return }}"
        module = self.parse("\n".join([*preamble, f"module attributes {{{attributes}}} {{ {function} }}"]))
        probe, builder = module.get_function("probe"), ir.builder(self._context)
        builder.set_insertion_point_to_start(builder.new_block())
        return [_spelled(builder, probe.args(index), shape) for index, shape in enumerate(tensors.values())]


def _spelled(builder: Any, value: Any, shape: Sequence[int]) -> str:
    """Triton 3.9 answers for a slice with its parent, which may be any layout, so ask until it is plain."""
    for added in range(1, _MOST_SLICES):
        value = builder.create_reshape(value, [*shape, *[1] * added], False)
        if _PLAIN.match(str(value.get_type())):
            return str(value.get_type())
    raise KernelError(f"TLE cannot read the layout of {value.get_type()}; please report the kernel")
