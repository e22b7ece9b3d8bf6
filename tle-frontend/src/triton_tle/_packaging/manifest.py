"""What a plugin says of itself."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, fields
from typing import Any

from triton_tle._interface import INTERFACE

FORMAT = 1
MANIFEST, LIBRARY = "manifest.json", "device.ll"
_WORD = re.compile(r"[\w.+!-]{1,64}", re.ASCII)


class PluginError(Exception):
    """A plugin cannot be trusted or used. The message says why."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class Manifest:
    format: int
    vendor: str
    version: str
    interface: int
    targets: list[str]
    #: The SHA-256 of each file.
    files: dict[str, str]

    @staticmethod
    def parse(data: bytes) -> Manifest:
        try:
            found: Any = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise PluginError(f"its manifest is not JSON: {error}") from None
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            format_ = found.get("format") if isinstance(found, dict) else None
            raise PluginError(f"its manifest has format {format_!r}, and this tle-frontend reads {FORMAT}")
        manifest = Manifest(**{field.name: found.get(field.name) for field in fields(Manifest)})  # type: ignore[arg-type]
        manifest._check()
        return manifest

    def _check(self) -> None:
        rules = {
            "vendor": isinstance(self.vendor, str) and re.fullmatch(r"[a-z0-9_]{1,64}", self.vendor),
            "version": _is_word(self.version),
            "targets": isinstance(self.targets, list) and all(map(_is_word, self.targets)),
            "files": isinstance(self.files, dict)
            and LIBRARY in self.files
            and all(map(_is_word, self.files.values())),
        }
        for name, holds in rules.items():
            if not holds:
                raise PluginError(f"its manifest has no valid '{name}'")
        if self.interface != INTERFACE:
            raise PluginError(
                f"it needs plugin interface {self.interface!r}, and this tle-frontend has {INTERFACE}; "
                "install releases that belong together"
            )

    def check(self, name: str, data: bytes) -> None:
        if sha256(data) != self.files[name]:
            raise PluginError(f"{name} has SHA-256 {sha256(data)}, but its manifest says {self.files[name]}")


def _is_word(value: object) -> bool:
    return isinstance(value, str) and _WORD.fullmatch(value) is not None
