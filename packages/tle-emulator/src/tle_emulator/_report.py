"""Bank conflicts and barriers, per source line."""

from typing import NamedTuple


class Line(NamedTuple):
    file: str
    line: int
    shared_requests: int
    bank_conflicts: int
    barriers: int


class Report:
    """What the launches inside one `emulate` block did, summed over their programs."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, int], Line] = {}

    @property
    def lines(self) -> list[Line]:
        """The source lines that touched shared memory or passed a barrier, in order."""
        return sorted(self._lines.values())

    def _add(self, file: str, line: int, requests: int, conflicts: int, barriers: int) -> None:
        old = self._lines.get((file, line), Line(file, line, 0, 0, 0))
        self._lines[file, line] = Line(
            file,
            line,
            old.shared_requests + requests,
            old.bank_conflicts + conflicts,
            old.barriers + barriers,
        )

    def __str__(self) -> str:
        rows = [
            f"{row.shared_requests:15}  {row.bank_conflicts:14}  {row.barriers:8}  {row.file}:{row.line}"
            for row in self.lines
        ]
        return "\n".join(["shared requests  bank conflicts  barriers  line", *rows])
