"""Instruction sets. Each is a module whose `INSTRUCTIONS` maps names to the code that emulates them."""

import re
from collections.abc import Callable
from typing import Generic, TypeVar

from .._errors import UnsupportedError
from .._llvm.builder import Builder
from .._llvm.results import Asynchronous
from .._llvm.syntax import Call, Value

Handler = TypeVar("Handler", bound=Callable[..., object])
Intrinsic = Callable[[Builder, Call, re.Match[str]], Value | None]


class Table(Generic[Handler]):
    """Handlers, each for the names that match its pattern. Used as a decorator, it adds one."""

    def __init__(self, *parents: "Table[Handler]") -> None:
        self._rows: list[tuple[re.Pattern[str], Handler]] = [
            row for parent in parents for row in parent._rows
        ]

    def __call__(self, pattern: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self._rows.insert(0, (re.compile(pattern), handler))
            return handler

        return register

    def find(self, name: str) -> tuple[Handler, re.Match[str]]:
        for pattern, handler in self._rows:
            if match := pattern.fullmatch(name):
                return handler, match
        raise UnsupportedError(f"unknown instruction: {name}")


class InstructionSet:
    """`replacements` are applied to the IR's text, for types that the host lacks."""

    def __init__(
        self,
        intrinsics: Table[Intrinsic],
        assembly: Callable[[Builder, Call], Value | None],
        replacements: dict[str, str] | None = None,
        asynchronous: Asynchronous | None = None,
    ) -> None:
        self.asynchronous = asynchronous
        self.replacements = replacements or {}
        self._intrinsics = intrinsics
        self._assembly = assembly

    def emit(self, b: Builder, call: Call) -> Value | None:
        if call.assembly is None:
            handler, match = self._intrinsics.find(call.callee)
            return handler(b, call, match)
        if call.assembly[0].strip() == "// tle.arena $0":
            return b.runtime("void", "arena", b.cast(call.arguments[0], "i32"))
        return self._assembly(b, call)
