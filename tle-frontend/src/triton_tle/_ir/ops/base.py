"""What every op can be asked, and the base of those that are not ours."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, TypeVar, cast

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.irdl import traits_def

from triton_tle._ir import syntax
from triton_tle._ir.effects import Effect, Trait
from triton_tle._ir.regions import Edge, Regions


class _OpType(ABCMeta):
    """Passes match every op against classes. `ABCMeta`'s check, for virtual subclasses, is far slower."""

    __instancecheck__ = type.__instancecheck__


class Op(Operation, metaclass=_OpType):
    """A subclass declares these four facts. The passes ask for them, and keep no lists of names."""

    EFFECTS: ClassVar[Effect] = Effect.UNKNOWN
    TRAITS: ClassVar[Trait] = Trait.NONE
    #: The operands whose addresses or handles its results hold: moved, rearranged or retyped.
    FORWARDS: ClassVar[tuple[int, ...]] = ()
    REGIONS: ClassVar[Regions | None] = None

    @property
    def effects(self) -> Effect:
        return self.EFFECTS

    @property
    def is_pure(self) -> bool:
        return Trait.PURE in self.TRAITS

    @property
    def is_erasable(self) -> bool:
        """Whether it can go once its results are unused."""
        return self.is_pure or Trait.ERASABLE in self.TRAITS

    @property
    def orders_shared_memory(self) -> bool:
        """Whether it is a barrier after which each thread of its scope sees the others' shared writes."""
        return False

    def edges(self) -> Iterable[Edge]:
        """The ways in which it passes values to its regions, its successors and its results."""
        return ()

    def body(self, region: int = 0) -> Block:
        """The entry block of a region."""
        return cast(Block, self.regions[region].first_block)

    def terminator(self, region: int = 0) -> Op:
        return cast(Op, self.body(region).last_op)


class OpaqueOp(Op):
    """An op of Triton's or of a vendor's. Its properties and attributes stay text."""

    traits = traits_def()
    property_text = ""
    attribute_text = ""
    #: xDSL's own, which is unused: source locations stay text too.
    location = UnknownLoc()

    @classmethod
    def make(
        cls, operands: Sequence[SSAValue], types: Sequence[Attribute], regions: Iterable[Region] = ()
    ) -> OpaqueOp:
        """`create` in half the time, since what is empty keeps xDSL's defaults."""
        op = cls.__new__(cls)
        op.properties, op.attributes = {}, {}
        op.results = SSAValues([OpResult(kind, op, index) for index, kind in enumerate(types)])
        if operands:
            op.operands = operands
        for region in regions:
            op.add_region(region)
        return op

    def get(self, key: str) -> str | None:
        """A property or attribute, as text."""
        found = syntax.entries(self.property_text).get(key)
        return syntax.entries(self.attribute_text).get(key) if found is None else found

    def integers(self, key: str) -> list[int]:
        return syntax.integers(self.get(key) or "")

    def string(self, key: str) -> str:
        return syntax.unquote(self.get(key) or '""')

    def set_properties(self, items: Mapping[str, str]) -> None:
        self.property_text = syntax.dictionary({**syntax.entries(self.property_text), **items})

    def set_attributes(self, items: Mapping[str, str | None]) -> None:
        """`None` removes one."""
        merged = {**syntax.entries(self.attribute_text), **items}
        self.attribute_text = syntax.dictionary(
            {key: text for key, text in merged.items() if text is not None}
        )


View = TypeVar("View", bound=OpaqueOp)

_CLASSES: dict[str, type[OpaqueOp]] = {}


def view(kind: type[View]) -> type[View]:
    """Declare an op of Triton's by a class, which also names its operands and properties."""
    _CLASSES[kind.name] = kind
    return kind


def declare(
    names: str,
    effects: Effect = Effect.NONE,
    traits: Trait = Trait.NONE,
    forwards: tuple[int, ...] = (),
    regions: Regions | None = None,
) -> None:
    """Declare ops of Triton's that need no class.

    `dialect.*` stands for the other ops of a dialect, and `*.mnemonic` for that op in any other dialect.
    """
    for name in names.split():
        facts = {"EFFECTS": effects, "TRAITS": traits, "FORWARDS": forwards, "REGIONS": regions}
        _CLASSES[name] = type("OpaqueOp", (OpaqueOp,), {"name": name, **facts})


def opaque_op(name: str) -> type[OpaqueOp]:
    """The class of the ops with this name."""
    if name not in _CLASSES:
        dialect, _, mnemonic = name.partition(".")
        base = _CLASSES.get(f"{dialect}.*") or _CLASSES.get(f"*.{mnemonic.rpartition('.')[2]}", OpaqueOp)
        _CLASSES.setdefault(name, type("OpaqueOp", (base,), {"name": name}))
    return _CLASSES[name]
