"""Finds a SHA-256 in what `sha256sum`, `openssl`, `certutil`, `Get-FileHash` or a web page gives."""

from __future__ import annotations

import re

from triton_tle._packaging.manifest import PluginError

SUMS = "SHA256SUMS"
#: 64 hex digits, or 32 pairs with separators, as `openssl dgst -c` and older `certutil` print them.
_DIGEST = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{64}|(?:[0-9a-f]{2}[ :]){31}[0-9a-f]{2})(?![0-9a-f])", re.I)
#: `certutil` and PowerShell's `Format-List` put a file's name and its digest on consecutive lines.
_BREAK_IN_ENTRY = re.compile(r"(?<=:)\n(?=[0-9a-f]{2})|\n(?=Path +: )", re.I)
#: What may stand next to a path in a line.
_DELIMITERS = r"""\s*()"'`,;=|"""
_ALGORITHMS = {32: "an MD5", 40: "a SHA-1", 56: "a SHA-224", 96: "a SHA-384", 128: "a SHA-512"}


def given(text: str, name: str) -> list[str]:
    """The digests that `--sha256` gives for the file `name`. A lone one counts whatever file it names."""
    found = _digests(text)
    if not found:
        raise PluginError(f"--sha256 {_form(text)}")
    return found if len(found) == 1 else listed(text, name, "--sha256")


def listed(text: str, name: str, source: str = SUMS) -> list[str]:
    """The digests in the lines about `name`. Lines that put a folder before it count if no others do."""
    path = re.compile(
        rf"(?<![^{_DELIMITERS}])(?:\./|([^{_DELIMITERS}]*[/\\]))?{re.escape(name)}(?![^{_DELIMITERS}:])"
    )
    lines = "\n".join(line.strip() for line in text.splitlines() if not line.startswith("#"))
    bare: list[str] = []
    in_folders: list[str] = []
    for entry in _BREAK_IN_ENTRY.sub(" ", lines).splitlines():
        if match := path.search(entry):
            (in_folders if match[1] else bare).append(path.sub(" ", entry))
    for entries in bare, in_folders:
        if found := _digests("\n".join(entries)):
            return found
    if entries := bare + in_folders:
        raise PluginError(f"its line in {source} {_form(entries[0])}")
    raise PluginError(
        f"{source} has no line 'HEX  {name}' in UTF-8 (Windows PowerShell's > writes UTF-16); "
        "add one, or pass --sha256 HEX"
    )


def _digests(text: str) -> list[str]:
    return [re.sub("[ :]", "", digest).lower() for digest in _DIGEST.findall(text)]


def _form(text: str) -> str:
    """Says what `text`, which holds no SHA-256 in hex, holds instead."""
    digits = max(map(len, re.findall("[0-9a-fA-F]+", text)), default=0)
    if digits in _ALGORITHMS:
        found = f"has {digits} hex digits, like {_ALGORITHMS[digits]}"
    elif digits >= 8:
        found = f"has {digits} hex digits"
    elif re.search(r"[\w+/-]{43}=", text):
        found = "seems to be in base64"
    else:
        found = "holds no checksum"
    return f"{found}; expected the 64 hex digits of a SHA-256, as sha256sum prints them"
