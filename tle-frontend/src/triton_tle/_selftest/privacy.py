"""Keeps secrets, and the names of the user and the machine, out of a report that is meant to be published."""

from __future__ import annotations

import contextlib
import dataclasses
import getpass
import os
import platform
import re
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

_RELEVANT = re.compile(r"(TLE|TRITON|FLAGTREE|MLIR|LLVM)_\w+|\w+_VISIBLE_DEVICES")
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)?(_|$)|CREDENTIAL|AUTH", re.IGNORECASE)
#: A value is shown if it is a switch or a few small numbers, or if the variable names a target.
_HARMLESS = re.compile(r"\d{0,3}(,\d{1,3})*|true|false|on|off|yes|no", re.IGNORECASE | re.ASCII)
_TARGETS = ("TLE_EMULATE", "FLAGTREE_BACKEND", "TRITON_DEFAULT_BACKEND", "TRITON_OVERRIDE_ARCH")
#: Bug trackers limit a report's size, and a compiler may print a whole module.
_LONGEST = 6000


def variables() -> dict[str, str]:
    """The variables that bear on compilation. Of most, the report says only that they are set."""
    return {
        name: value
        if name in _TARGETS or (_HARMLESS.fullmatch(value) and not _SECRET.search(name))
        else "(set)"
        for name, value in sorted(os.environ.items())
        if _RELEVANT.fullmatch(name)
    }


class Redactor:
    def __init__(self, scratch: Path) -> None:
        folders = {
            os.path.expanduser("~"): "~",
            sys.prefix: "<python>",
            sysconfig.get_path("purelib"): "<site-packages>",
            str(scratch): "<scratch>",
        }
        secrets = (value for name, value in os.environ.items() if _SECRET.search(name) and len(value) >= 8)
        self._rules = [(re.escape(secret), "<secret>") for secret in secrets]
        self._rules.append((r"(?<=://)[^/\s@]+@", "<secret>@"))
        for folder in sorted(folders, key=len, reverse=True):
            if folder not in ("/", "/usr"):
                self._rules.append((rf"(?<![\w>]){re.escape(folder)}(?![\w.-])", folders[folder]))
        # A name may be a common word, so it is replaced only within a path, or before an `@`.
        with contextlib.suppress(KeyError, OSError):  # A container's user may have none.
            user = re.escape(getpass.getuser())
            within_folder = rf"(?<=[/_-]){user}(?![a-zA-Z0-9])(?=[\w.-]*/)"
            self._rules.append((rf"{within_folder}|(?<=/){user}\b|\b{user}(?=@)", "<user>"))
        if len(host := platform.node().partition(".")[0]) > 3:
            self._rules.append((rf"(?<=[/@]){re.escape(host)}\b[\w.-]*|\b{re.escape(host)}(?=:\d)", "<host>"))

    def __call__(self, value: object) -> object:
        """The same as JSON's types, with every text redacted and cut to size."""
        if dataclasses.is_dataclass(value):
            value = vars(value)
        if isinstance(value, Mapping):
            return {str(key): self(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if value is None or isinstance(value, int | float):
            return value
        text = str(value)
        for pattern, replacement in self._rules:
            text = re.sub(pattern, replacement, text)
        half, extra = _LONGEST // 2, len(text) - _LONGEST
        return f"{text[:half]}\n[{extra} characters left out]\n{text[-half:]}" if extra > 0 else text
