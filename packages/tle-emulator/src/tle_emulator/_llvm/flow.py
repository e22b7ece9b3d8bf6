"""The order in which diverged lanes must run a function's blocks in order to meet again."""

import re
from typing import NamedTuple

from .syntax import Function


class Flow(NamedTuple):
    order: list[str]  # reachable blocks, topologically, with each loop contiguous
    predecessors: dict[str, list[str]]  # one entry an edge
    loops: dict[str, set[str]]  # the blocks of each loop, by its header


def analyse(function: Function) -> Flow:
    successors = {
        label: re.findall(r"label %([\w.$-]+)", block[-1].operands)
        for label, block in function.blocks.items()
    }
    predecessors: dict[str, list[str]] = {label: [] for label in successors}
    for label, targets in successors.items():
        for target in targets:
            predecessors[target].append(label)

    rank = {label: index for index, label in enumerate(reversed(_postorder(successors)))}
    loops: dict[str, set[str]] = {}
    nesting: dict[str, list[int]] = {label: [] for label in rank}
    for header in rank:
        pending = [label for label in predecessors[header] if rank.get(label, -1) >= rank[header]]
        if not pending:
            continue
        body = loops[header] = {header}
        while pending:
            label = pending.pop()
            if label not in body and rank.get(label, -1) > rank[header]:
                body.add(label)
                pending += predecessors[label]
        for label in body:
            nesting[label].append(rank[header])
    return Flow(sorted(rank, key=lambda label: [*nesting[label], rank[label]]), predecessors, loops)


def _postorder(successors: dict[str, list[str]]) -> list[str]:
    entry = next(iter(successors))
    order, seen, stack = [], {entry}, [(entry, reversed(successors[entry]))]
    while stack:
        label, targets = stack[-1]
        target = next((target for target in targets if target not in seen), None)
        if target is None:
            order.append(label)
            stack.pop()
        else:
            seen.add(target)
            stack.append((target, reversed(successors[target])))
    return order
