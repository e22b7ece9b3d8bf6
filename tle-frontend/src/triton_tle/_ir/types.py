"""Views of Triton's types and encodings. What a view does not know stays text, and passes through."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import cast

from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from triton_tle._ir import syntax
from triton_tle._shapes import Shape

_SHAPED = re.compile(r"((?:\d+x)*)(.*)")
_WIDTH = re.compile(r"(?:i|b?f)(\d+)")


def _parameters(text: str, name: str) -> list[str]:
    """Those of `name<...>`. None for any other type."""
    return syntax.split(text[len(name) + 1 : -1]) if text.startswith(f"{name}<") else []


def _shape_and_element(text: str) -> tuple[Shape, str]:
    sizes, element = cast(re.Match[str], _SHAPED.fullmatch(text)).groups()
    return tuple(map(int, sizes.split("x")[:-1])), element


def _shaped(shape: Shape, element: str) -> str:
    return "x".join([*map(str, shape), element])


class Type(Data[str], TypeAttribute):
    """A scalar or a tensor, as Triton prints it. Make one with `type_`."""

    name = "triton.type"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_str_literal()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string_literal(self.data)

    @cached_property
    def _parts(self) -> tuple[Shape, str, str]:
        if parameters := _parameters(self.data, "tensor"):
            shape, element = _shape_and_element(parameters[0])
            if shape:
                return shape, element, "".join(parameters[1:2])
        return (), self.data, ""

    @cached_property
    def shape(self) -> Shape:
        return self._parts[0]

    @cached_property
    def element(self) -> str:
        return self._parts[1]

    @cached_property
    def encoding(self) -> str:
        """As written, which is often an alias such as `#blocked1`. `Module.encoding` looks inside."""
        return self._parts[2]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def pointee(self) -> Type | None:
        parameters = _parameters(self.element, "!tt.ptr")
        return type_(parameters[0]) if parameters else None

    @cached_property
    def bits(self) -> int:
        """Of one element; 0 for what is neither a number nor a pointer."""
        width = _WIDTH.match(self.element)
        return 64 if self.pointee else int(width[1]) if width else 0

    @property
    def bytes(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def is_integer(self) -> bool:
        return self.element[0] == "i"

    @property
    def is_block_pointer(self) -> bool:
        return self.pointee is not None and bool(self.pointee.shape)

    @property
    def is_tensor_descriptor(self) -> bool:
        return self.data.startswith("!tt.tensordesc<")

    @property
    def block(self) -> Type:
        """What a descriptor moves, with its encoding in shared memory. Triton 3.6 writes `tensor<>`."""
        inside = ", ".join(_parameters(self.data, "!tt.tensordesc"))
        inside = re.sub(r"x[su]i(?=\d)", "xi", inside, count=1)  # Only here do integers have signs.
        return type_(inside if inside.startswith("tensor<") else f"tensor<{inside}>")

    def of(self, element: str) -> Type:
        """The same shape and layout, with other elements."""
        return tensor(self.shape, element, self.encoding)

    def pointers(self) -> Type:
        """The same shape and layout, with pointers to these elements."""
        return self.of(f"!tt.ptr<{self.element}>")

    def encoded(self, encoding: str) -> Type:
        return tensor(self.shape, self.element, encoding)


@cache
def type_(text: str) -> Type:
    return Type(text)


@lru_cache(maxsize=4096)
def _tensor(shape: Shape, element: str, encoding: str) -> Type:
    return type_(f"tensor<{_shaped(shape, element)}{encoding and ', '}{encoding}>" if shape else element)


def tensor(shape: Shape, element: str, encoding: str = "") -> Type:
    """A scalar, if `shape` is empty."""
    return _tensor(tuple(shape), element, encoding)


def type_of(value: SSAValue) -> Type:
    return value.type  # type: ignore[return-value]  # Too hot for a call of `cast`.


def struct(elements: Iterable[str]) -> Type:
    return type_(f"!llvm.struct<({', '.join(elements)})>")


def vector(length: int, element: str) -> Type:
    return type_(f"vector<{length}x{element}>")


I32 = type_("i32")


@dataclass(frozen=True)
class Encoding:
    """A layout as Triton writes it: `#ttg.blocked<{order = [0], ...}>` has the kind `blocked`."""

    kind: str
    fields: Mapping[str, str] = field(default_factory=dict)
    dialect: str = "ttg"

    @staticmethod
    def parse(text: str) -> Encoding:
        """An alias has no dialect and no fields, and its name for a kind."""
        name, _, rest = text[1:].partition("<")
        dialect, _, kind = name.rpartition(".")
        body = rest[1:-2] if rest.startswith("{") and rest.endswith("}>") else ""
        return Encoding(kind, syntax.entries(body), dialect)

    @staticmethod
    def swizzled(rank: int, vector: int = 1, rows_a_phase: int = 1, phases: int = 1) -> Encoding:
        """Row-major shared memory. The defaults swizzle nothing."""
        order = list(reversed(range(rank)))
        return Encoding("swizzled_shared").where(
            vec=vector, perPhase=rows_a_phase, maxPhase=phases, order=order
        )

    def where(self, **fields: object) -> Encoding:
        """With these fields changed or added."""
        return replace(self, fields={**self.fields, **{key: str(value) for key, value in fields.items()}})

    def integer(self, key: str, default: int = 0) -> int:
        return int(self.fields.get(key, default))

    def integers(self, key: str) -> list[int]:
        return syntax.integers(self.fields.get(key, ""))

    def bases(self, key: str) -> list[list[int]]:
        """A field of a linear layout."""
        return cast(list[list[int]], json.loads(self.fields[key]))

    def ancestry(self) -> Iterator[Encoding]:
        """Itself, the encoding that it is a slice or a dot operand of, and so on."""
        yield self
        if "parent" in self.fields:
            yield from Encoding.parse(self.fields["parent"]).ancestry()

    def __str__(self) -> str:
        body = f"<{{{syntax.dictionary(dict(self.fields))}}}>" if self.fields else ""
        return f"#{self.dialect}{self.dialect and '.'}{self.kind}{body}"


@dataclass(frozen=True)
class MemDesc:
    """`!ttg.memdesc`, Triton's descriptor of a buffer that it allocates itself."""

    shape: Shape
    element: str
    encoding: str
    space: str = "#ttg.shared_memory"
    mutable: bool = True
    #: Whatever follows, such as the shape of the whole allocation.
    rest: tuple[str, ...] = ()

    @staticmethod
    def describes(value: SSAValue) -> bool:
        return type_of(value).data.startswith("!ttg.memdesc<")

    @staticmethod
    def of(value: SSAValue) -> MemDesc:
        shaped, encoding, space, *rest = _parameters(type_of(value).data, "!ttg.memdesc")
        others = tuple(part for part in rest if part != "mutable")
        return MemDesc(*_shape_and_element(shaped), encoding, space, "mutable" in rest, others)

    @property
    def type(self) -> Type:
        parts = [_shaped(self.shape, self.element), self.encoding, self.space, *["mutable"] * self.mutable]
        return type_(f"!ttg.memdesc<{', '.join([*parts, *self.rest])}>")
