"""The program that is running, and the state that it shares with its cluster."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeVar

from triton_tle._triton import interpreter
from triton_tle._triton.interpreter import Index

State = TypeVar("State")


@dataclass(eq=False)
class Cluster:
    """In a launch without clusters, each program has one of its own."""

    size: int = 1
    states: dict[type, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Program:
    index: Index
    rank: int = 0
    cluster: Cluster = field(default_factory=Cluster)


_running = Program((0, 0, 0))


def current() -> Program:
    global _running
    if _running.index is not interpreter.program():  # Triton's own loop has started the next one.
        _running = Program(interpreter.program())
    return _running


def switch_to(program: Program) -> None:
    global _running
    _running = program
    interpreter.set_program(program.index)


def state(kind: type[State]) -> State:
    """The running cluster's own instance of `kind`, which lives as long as the cluster."""
    states = current().cluster.states
    if kind not in states:
        states[kind] = kind()
    found: State = states[kind]
    return found
