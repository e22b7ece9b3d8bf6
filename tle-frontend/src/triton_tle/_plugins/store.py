"""Which plugin a vendor uses: the one that the site installed, or else the wheel's own.

A site's plugin is `VENDOR.json`, its manifest, and a library named by its checksum. The library is written
first and never changes, so renaming the manifest into place installs both at once.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from triton_tle._plugins.manifest import LIBRARY, MANIFEST, Manifest, PluginError


class Plugin(NamedTuple):
    library: Path
    #: `"site"`, `"wheel"`, or `"source"` for a vendor's package that was not built with a manifest.
    origin: str
    manifest: Manifest | None


def folder() -> Path:
    return Path(os.environ.get("TLE_PLUGIN_DIR") or Path(sys.prefix, "share", "tle", "plugins"))


def _library(manifest: Manifest) -> Path:
    return folder() / f"{manifest.vendor}-{manifest.files[LIBRARY]}.ll"


def active(vendor: str, embedded: Path) -> Plugin:
    """Checked against its manifest. `embedded` is the device library in the vendor's wheel."""
    pinned, own = folder() / f"{vendor}.json", embedded.with_name(MANIFEST)
    source = pinned if pinned.exists() else own
    if not source.exists():
        return Plugin(embedded, "source", None)
    try:
        manifest = Manifest.parse(source.read_bytes())
        library = _library(manifest) if source is pinned else embedded
        data = library.read_bytes()
        manifest.check(LIBRARY, data)
        if source is pinned:
            _check_fit(data, embedded)
    except (PluginError, OSError) as error:
        way_out = f"run `tle plugin remove {vendor}`" if source is pinned else f"reinstall tle-{vendor}"
        raise PluginError(f"the {vendor} plugin of {source} is unusable: {error}; {way_out}") from None
    return Plugin(library, "site" if source is pinned else "wheel", manifest)


def _check_fit(library: bytes, embedded: Path) -> None:
    """The wheel's lowering may call whatever its own library defines."""
    ours, theirs = (
        set(re.findall(rb"(?m)^define [^@\n]*@(__tle_\w+)", text))
        for text in (embedded.read_bytes(), library)
    )
    if missing := sorted(name.decode() for name in ours - theirs):
        raise PluginError(f"it lacks {', '.join(missing)}, which the installed wheel calls")


def install(manifest: Manifest, files: dict[str, bytes], embedded: Path) -> None:
    _check_fit(files[LIBRARY], embedded)
    folder().mkdir(parents=True, exist_ok=True)
    _write(_library(manifest), files[LIBRARY])
    _write(folder() / f"{manifest.vendor}.json", files[MANIFEST])


def _write(path: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        with Path(scratch, path.name).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, path)


def remove(vendor: str) -> bool:
    """Return whether there was one. Its library stays, since a running process may still link it."""
    pinned = [path for path in folder().glob("*.json") if path.stem == vendor]
    for path in pinned:
        path.unlink(missing_ok=True)
    return bool(pinned)
