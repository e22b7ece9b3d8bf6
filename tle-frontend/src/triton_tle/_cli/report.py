"""What a subcommand gives."""

from typing import NamedTuple


class Report(NamedTuple):
    data: object
    text: str
    well: bool = True
