"""The base of the `tle` dialect's ops, and how one is declared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast, get_origin

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from triton_tle._ir.effects import Carrier, Effect, Trait
from triton_tle._ir.ops.base import Op
from triton_tle._ir.types import Type

T = TypeVar("T")
Kind = TypeVar("Kind", bound="TleOp")
Ints = tuple[int, ...]


def _attribute(value: object) -> Attribute:
    if isinstance(value, (list, tuple)):
        return ArrayAttr(map(_attribute, value))
    return StringAttr(value) if isinstance(value, str) else IntAttr(int(cast(int, value)))


def _value(attribute: Attribute) -> object:
    if isinstance(attribute, ArrayAttr):
        return tuple(map(_value, attribute.data))
    return cast(IntAttr | StringAttr, attribute).data


class Property(Generic[T]):
    """A property of an op, read and written as a Python value."""

    def __init__(self, kind: type, presence: Literal["required", "optional", "assigned"]) -> None:
        self._presence = presence
        attribute = (
            ArrayAttr[IntAttr] if get_origin(kind) is tuple else StringAttr if kind is str else IntAttr
        )
        self.definition = (prop_def if presence == "required" else opt_prop_def)(attribute)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, op: Operation, owner: type) -> T:
        attribute = op.properties.get(self._name)
        if attribute is None and self._presence != "optional":
            raise AttributeError(f"{op.name} has no {self._name} yet")
        return cast(T, None if attribute is None else _value(attribute))

    def __set__(self, op: Operation, value: T) -> None:
        op.properties[self._name] = _attribute(value)


def required(kind: type[T]) -> Property[T]:
    return Property(kind, "required")


def optional(kind: type[T]) -> Property[T | None]:
    return Property(kind, "optional")


def assigned(kind: type[T]) -> Property[T]:
    """One that a pass fills in. Reading it earlier is an error."""
    return Property(kind, "assigned")


class TleOp(Op, IRDLOperation):
    """An op of TLE's, or of a vendor's own dialect. Properties are integers, strings and arrays of them."""

    EFFECTS: ClassVar[Effect] = Effect.NONE
    TRAITS: ClassVar[Trait] = Trait.ANY_LAYOUT | Trait.NO_SCRATCH
    CARRIER: ClassVar[Carrier] = Carrier.ONCE

    @classmethod
    def make(
        cls: type[Kind], operands: Sequence[SSAValue], types: Sequence[Type], values: Mapping[str, object]
    ) -> Kind:
        properties = {key: _attribute(value) for key, value in values.items() if value is not None}
        return cls.create(operands=operands, result_types=types, properties=properties)

    def __getitem__(self, key: str) -> Any:
        """A property, or `None` if this op lacks it. A name that no op declares is a `KeyError`."""
        if key in self.properties:
            return _value(self.properties[key])
        if not _is_declared(key, TleOp):
            raise KeyError(f"{self.name} has no property {key!r}, and nor has any other op")
        return None

    def __setitem__(self, key: str, value: object) -> None:
        self.properties[key] = _attribute(value)

    def values(self) -> dict[str, Any]:
        return {key: _value(attribute) for key, attribute in self.properties.items()}

    def touched_buffers(self) -> Ints:
        """The buffers of the arena that it may access."""
        return ()

    def preferred_vector(self, vector_bytes: int) -> Ints | None:
        """How many neighbours along each dimension it would like a thread to hold, if it cares."""
        return None

    def reduced_axis(self) -> int | None:
        """If it has a second result: the axis of the first that the second lacks."""
        return None

    def result_attributes(self) -> str:
        """The attributes for whichever op of Triton's gives its result, in disguise or once lowered."""
        return ""


def _is_declared(key: str, kind: type[TleOp]) -> bool:
    return key in vars(kind) or any(_is_declared(key, other) for other in kind.__subclasses__())


class ConcurrentOp(TleOp):
    """An op of partitions, barriers, pipes or asynchronous dots. Only a kernel with one gets their passes."""


class ExchangingOp(TleOp):
    """An op whose warps may have to exchange values, depending on its layout."""

    #: If they do, the buffer that they use.
    scratch = optional(int)

    def touched_buffers(self) -> Ints:
        return super().touched_buffers() + (() if self.scratch is None else (self.scratch,))


#: The ops of the dialect, by name.
OPS: dict[str, type[TleOp]] = {}


def define(
    effects: Effect = Effect.NONE,
    carrier: Carrier = Carrier.ONCE,
    forwards: tuple[int, ...] = (),
    traits: Trait = TleOp.TRAITS,
) -> Callable[[type[Kind]], type[Kind]]:
    """Add the class below to the dialect. One class must have all its operands: xDSL puts a base's last."""

    def decorate(kind: type[Kind]) -> type[Kind]:
        members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
        properties = {name: member for name, member in members.items() if isinstance(member, Property)}
        # xDSL builds the verifier from its own definitions. Our accessors then take their place again.
        for name, member in properties.items():
            setattr(kind, name, member.definition)
        OPS[kind.name] = kind = irdl_op_definition(kind)
        for name, member in properties.items():
            setattr(kind, name, member)
        kind.EFFECTS, kind.CARRIER, kind.FORWARDS, kind.TRAITS = effects, carrier, forwards, traits
        return kind

    return decorate


def require(condition: object, rule: str) -> None:
    """For an op's `verify_`."""
    if not condition:
        raise VerifyException(rule)
