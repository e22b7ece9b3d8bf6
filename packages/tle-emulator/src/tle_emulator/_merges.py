"""Finds the accesses that Triton may have merged, and left with the source position of only one.

Where the arms of a branch differ only in their operands, MLIR keeps one arm and selects the operands. So
`if c: store(a) else: store(b)` becomes one store at the first line, which may rightly touch `b`. LLVM's own
merges are honest: they give line or column 0, to which no buffer belongs.

The branches are read from the TritonGPU IR, where the accesses are still apart.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ._llvm.builder import Site
from ._llvm.debug import UNKNOWN, Position
from ._llvm.syntax import unescape


class _Arm(NamedTuple):
    """A block of an op. Ops and blocks are named by their first line in the IR."""

    op: int
    #: The block itself, and those of the same op that can run before it.
    path: frozenset[int]


_ACCESS = re.compile(
    r"((?:llvm\.(?:load|store|atomicrmw|cmpxchg|inline_asm|call)\b|tt\.extern_elementwise %).*) loc\((.*)\)$"
)
_LABEL = re.compile(r"\^\w+")
_ALIAS = re.compile(r"(?m)^(#loc\d*) = loc\((.*)\)$")
_PART = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)"(?::(\d+):(\d+))?')


def mark_merged(sites: Sequence[Site], ttgir: str) -> list[Site]:
    """`sites`, each with the positions of the accesses that it may stand for besides its own."""
    twins = _twins(ttgir)
    paths: dict[Position, set[int]] = defaultdict(set)
    for site in sites:
        if site.frames:
            paths[site.frames[0]].add(site.path)

    def kept_apart(site: Site, twin: Position) -> bool:
        """Whether the twin still has code of its own, on no path through `site`."""
        if twin in twins[twin]:  # A helper that several arms call: some copies may be gone, and others left.
            return False
        return bool(paths[twin]) and all(path & site.path not in (path, site.path) for path in paths[twin])

    def marked(site: Site) -> Site:
        others = twins.get(site.frames[0], set()) - {site.frames[0]} if site.frames else set()
        return site._replace(merged=tuple(sorted(twin for twin in others if not kept_apart(site, twin))))

    return list(map(marked, sites)) if twins else list(sites)


def _twins(ttgir: str) -> dict[Position, set[Position]]:
    """For each position, those that have the same instruction in another arm of some branch."""
    alike: dict[str, dict[Position, set[tuple[_Arm, ...]]]] = defaultdict(lambda: defaultdict(set))
    for instruction, position, arms in _accesses(ttgir):
        alike[instruction][position].add(arms)
    twins: dict[Position, set[Position]] = defaultdict(set)
    for places in alike.values():
        for first, second in itertools.combinations_with_replacement(places, 2):
            if any(itertools.starmap(_exclusive, itertools.product(places[first], places[second]))):
                twins[first].add(second)
                twins[second].add(first)
    return dict(twins)


def _exclusive(first: Sequence[_Arm], second: Sequence[_Arm]) -> bool:
    for a, b in zip(first, second, strict=False):
        if a != b:
            return a.op == b.op and not (a.path <= b.path or b.path <= a.path)
    return False


def _accesses(ttgir: str) -> Iterator[tuple[str, Position, tuple[_Arm, ...]]]:
    """Each access without its operands, its position, and the blocks around it, outermost first."""
    aliases = dict(_ALIAS.findall(ttgir))
    arms: list[_Arm] = []
    # An early `return` makes labelled blocks in place of an `scf.if`.
    leading_to: dict[tuple[int, str], frozenset[int]] = defaultdict(frozenset)
    for number, line in enumerate(map(str.strip, ttgir.splitlines())):
        if label := _LABEL.match(line):
            arms[-1] = _Arm(arms[-1].op, leading_to[arms[-1].op, label[0]] | {number})
        elif line.startswith("cf."):
            for target in _LABEL.findall(line):
                leading_to[arms[-1].op, target] |= arms[-1].path
        elif line == "} else {":
            arms[-1] = _Arm(arms[-1].op, frozenset({number}))
        elif match := _ACCESS.search(line):
            yield re.sub(r"%[\w.$#-]+", "", match[1]), _innermost(match[2], aliases), tuple(arms)
        else:
            if line.startswith("}"):
                arms.pop()
            if line.endswith("{"):
                arms.append(_Arm(number, frozenset({number})))


def _innermost(location: str, aliases: dict[str, str]) -> Position:
    for alias, file, line, column in _PART.findall(location):
        if line:
            return Position(unescape(file), int(line), int(column))
        if alias and (found := _innermost(aliases.get(alias, ""), aliases)) is not UNKNOWN:
            return found
    return UNKNOWN
