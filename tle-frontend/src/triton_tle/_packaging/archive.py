"""Reads and checks a plugin's tarball. Nothing of it is ever unpacked under its own name."""

from __future__ import annotations

import gzip
import io
import tarfile
import zlib
from pathlib import Path
from typing import NamedTuple

from triton_tle._packaging import checksums
from triton_tle._packaging.manifest import MANIFEST, Manifest, PluginError, sha256

#: For the tarball, and for what it unpacks to. A real one has some tens of KiB.
MAX_BYTES = 16 << 20
_MAX_FILES = 64


class Archive(NamedTuple):
    manifest: Manifest
    files: dict[str, bytes]
    packed: bytes


def read(path: Path, checksum: str | None = None) -> Archive:
    """`checksum` is the tarball's SHA-256. Without it, the `SHA256SUMS` beside the tarball must have one."""
    try:
        packed = _limited(path)
        expected = checksums.given(checksum, path.name) if checksum else _listed(path)
        if sha256(packed) not in expected:
            raise PluginError(f"its SHA-256 is {sha256(packed)}, not {expected[0]}: {_why_different(packed)}")
        files = _unpack(packed)
        if MANIFEST not in files:
            raise PluginError(f"it has no {MANIFEST}, so it is no TLE plugin")
        manifest = Manifest.parse(files[MANIFEST])
        if odd := sorted(files.keys() ^ {MANIFEST, *manifest.files}):
            raise PluginError(f"its files and its manifest disagree about {odd}")
        for name in manifest.files:
            manifest.check(name, files[name])
    except PluginError as error:
        raise PluginError(f"{path}: {error}") from None
    return Archive(manifest, files, packed)


def _limited(path: Path) -> bytes:
    if not path.is_file():
        raise PluginError("there is no such file")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise PluginError(f"{path.name} is larger than the limit of {MAX_BYTES >> 20} MiB")
    return data


def _listed(path: Path) -> list[str]:
    sums = path.with_name(checksums.SUMS)
    if not sums.is_file():
        raise PluginError(f"there is no {sums.name} beside it; put one there, or pass --sha256")
    return checksums.listed(_limited(sums).decode("utf-8-sig", errors="replace"), path.name)


def _why_different(packed: bytes) -> str:
    """gzip has a CRC of its own, which tells a broken download from a checksum of something else."""
    try:
        _unpack(packed)
    except PluginError:
        return "it is damaged or incomplete"
    return "the archive is whole, but it is not the file that this checksum was made from"


def _unpack(packed: bytes) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise PluginError(f"it unpacks to more than the limit of {MAX_BYTES >> 20} MiB")
        with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
            for count, member in enumerate(tar):
                name = member.name.removeprefix("./")
                if count == _MAX_FILES or sum(map(len, files.values())) + member.size > MAX_BYTES:
                    raise PluginError(f"it holds more than {_MAX_FILES} files or {MAX_BYTES >> 20} MiB")
                if member.isdir() and name == ".":
                    continue
                if not member.isfile() or "/" in name or name in ("..", *files):
                    raise PluginError(f"{member.name!r} is not a plain file, once, at the top of the archive")
                files[name] = tar.extractfile(member).read()  # type: ignore[union-attr]
    except (tarfile.TarError, EOFError, OSError, zlib.error, RecursionError) as error:
        raise PluginError(f"it is not a whole .tar.gz archive: {error}") from None
    return files
