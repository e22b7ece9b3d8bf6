"""The atomics that the SPIR-V translator lacks, on floats and on 16 bits, as loops round a word's swap."""

from __future__ import annotations

import re

_POINTER = r"(ptr addrspace\(\d\)) (.+?)"
_ORDERING = r"(monotonic|acquire|release|acq_rel|seq_cst)"
_UPDATE = re.compile(
    rf"(?m)= atomicrmw (?:volatile |elementwise )*(\w+) {_POINTER}, "
    rf"(i16|half|bfloat|float|double|<2 x (?:half|bfloat)>) (.*) {_ORDERING}, align \d+$"
)
_SWAP = re.compile(rf"(?m)= cmpxchg {_POINTER}, i16 (\S+), i16 (\S+) {_ORDERING} \w+, align \d+$")
_BITS = {"float": 32, "double": 64, "<2 x half>": 32, "<2 x bfloat>": 32}


def _change(operation: str, type_: str) -> str:
    """The instructions that make `%new` from `%old` and `%operand`. All have one type."""
    if operation == "xchg":
        return f"%new = bitcast {type_} %operand to {type_}"
    if operation == "cmpxchg":
        return "%same = icmp eq i16 %old, %expected\n%new = select i1 %same, i16 %operand, i16 %old"
    if operation in ("max", "min", "umax", "umin"):
        predicate = {"max": "sgt", "min": "slt", "umax": "ugt", "umin": "ult"}[operation]
        return f"%wins = icmp {predicate} i16 %old, %operand\n%new = select i1 %wins, i16 %old, i16 %operand"
    return f"%new = {operation} {type_} %old, %operand"


def _function(name: str, operation: str, pointer: str, type_: str, ordering: str) -> str:
    bits = _BITS.get(type_, 16)
    word, swaps = f"i{max(bits, 32)}", operation == "cmpxchg"
    resize = ("trunc", "zext") if bits == 16 else ("bitcast", "bitcast")
    result = "%pair = insertvalue { i16, i1 } undef, i16 %old, 0\n"
    result += "%both = insertvalue { i16, i1 } %pair, i1 %same, 1\nret { i16, i1 } %both"
    parameters = f"{pointer} %pointer, {'i16 %expected, ' * swaps}{type_} %operand"
    body = f"""%address = ptrtoint {pointer} %pointer to {word}
        %inside = and {word} %address, {2 if bits == 16 else 0}
        %back = sub {word} 0, %inside
        %aligned = getelementptr i8, {pointer} %pointer, {word} %back
        %shift = shl {word} %inside, 3
        %mask = shl {word} {65535 if bits == 16 else -1}, %shift
        %others = xor {word} %mask, -1
        br label %again
        again:
        %guess = phi {word} [ 0, %entry ], [ %found, %again ]
        %down = lshr {word} %guess, %shift
        %old.integer = {resize[0]} {word} %down to i{bits}
        %old = bitcast i{bits} %old.integer to {type_}
        {_change(operation, type_)}
        %new.integer = bitcast {type_} %new to i{bits}
        %wide = {resize[1]} i{bits} %new.integer to {word}
        %up = shl {word} %wide, %shift
        %rest = and {word} %guess, %others
        %wanted = or {word} %rest, %up
        %outcome = cmpxchg {pointer} %aligned, {word} %guess, {word} %wanted {ordering} monotonic
        %found = extractvalue {{ {word}, i1 }} %outcome, 0
        %done = icmp eq {word} %found, %guess
        br i1 %done, label %end, label %again
        end:
        {result if swaps else f"ret {type_} %old"}"""
    head = f"define internal {'{ i16, i1 }' if swaps else type_} {name}({parameters}) alwaysinline {{\nentry:"
    return "\n  ".join([head, *(line.strip() for line in body.splitlines())]) + "\n}"


def expand(ir: str) -> str:
    functions: dict[tuple[str, ...], str] = {}

    def function(*key: str) -> str:
        return functions.setdefault(key, f"@tle.atomic.{len(functions)}")

    def update(match: re.Match[str]) -> str:
        operation, pointer, address, type_, operand, ordering = match.groups()
        name = function(operation, pointer, type_, ordering)
        return f"= call {type_} {name}({pointer} {address}, {type_} {operand})"

    def swap(match: re.Match[str]) -> str:
        pointer, address, expected, operand, ordering = match.groups()
        name = function("cmpxchg", pointer, "i16", ordering)
        return f"= call {{ i16, i1 }} {name}({pointer} {address}, i16 {expected}, i16 {operand})"

    ir = _SWAP.sub(swap, _UPDATE.sub(update, ir))
    return "\n".join([ir, *(_function(name, *key) for key, name in functions.items())])
