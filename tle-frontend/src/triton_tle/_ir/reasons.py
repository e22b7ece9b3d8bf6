"""Why part of a kernel takes a slow path."""

from typing import NamedTuple


class Reason(NamedTuple):
    """Two clauses, without capitals or full stops: what stands in the way, and what the user can do."""

    why: str
    advice: str
