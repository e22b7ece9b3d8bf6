"""Which plugin a vendor uses: the one that the site installed, or else the wheel's own.

A site's plugin is `VENDOR.json`, its manifest, and a library named by its checksum. The library is written
first and never changes, so renaming the manifest into place installs both at once.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from triton_tle._packaging.manifest import LIBRARY, MANIFEST, Manifest, PluginError

_ESSENTIAL = "__tle_thread_id"


class Plugin(NamedTuple):
    library: Path
    #: `"site"`, `"wheel"`, or `"source"` for a vendor's package that was not built with a manifest.
    origin: str
    manifest: Manifest | None
    #: The functions that the wheel's own library has gained since a site's plugin was made.
    lacks: tuple[str, ...] = ()

    def why_unfit(self, calls: Mapping[str, str]) -> str | None:
        """For a kernel that calls these functions, each from the position that is given."""
        missing = [name for name in self.lacks if name in calls]
        if not missing or self.manifest is None:
            return None
        vendor, version = self.manifest.vendor, self.manifest.version
        return (
            f"{calls[missing[0]]}: this needs {', '.join(missing)}, which the installed {vendor} plugin "
            f"{version} lacks; install a newer plugin, or run `tle plugin remove {vendor}` to use the wheel's"
        )


def folder() -> Path:
    return Path(os.environ.get("TLE_PLUGIN_DIR") or Path(sys.prefix, "share", "tle", "plugins"))


def _library(manifest: Manifest) -> Path:
    return folder() / f"{manifest.vendor}-{manifest.files[LIBRARY]}.ll"


def active(vendor: str, embedded: Path) -> Plugin:
    """Checked against its manifest. `embedded` is the device library in the vendor's wheel."""
    installed, own = folder() / f"{vendor}.json", embedded.with_name(MANIFEST)
    source = installed if installed.exists() else own
    if not source.exists():
        return Plugin(embedded, "source", None)
    try:
        manifest = Manifest.parse(source.read_bytes())
        library = _library(manifest) if source is installed else embedded
        data = library.read_bytes()
        manifest.check(LIBRARY, data)
        lacks = _lacking(data, embedded) if source is installed else ()
    except (PluginError, OSError) as error:
        way_out = f"run `tle plugin remove {vendor}`" if source is installed else f"reinstall tle-{vendor}"
        raise PluginError(f"the {vendor} plugin of {source} is unusable: {error}; {way_out}") from None
    return Plugin(library, "site" if source is installed else "wheel", manifest, lacks)


def _lacking(library: bytes, embedded: Path) -> tuple[str, ...]:
    ours, theirs = (
        set(re.findall(rb"(?m)^define [^@\n]*@(__tle_\w+)", text))
        for text in (embedded.read_bytes(), library)
    )
    return tuple(sorted(name.decode() for name in ours - theirs))


def install(manifest: Manifest, files: dict[str, bytes], embedded: Path) -> None:
    if _ESSENTIAL in _lacking(files[LIBRARY], embedded):
        raise PluginError(f"it lacks {_ESSENTIAL}, without which no kernel compiles")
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
    installed = [path for path in folder().glob("*.json") if path.stem == vendor]
    for path in installed:
        path.unlink(missing_ok=True)
    return bool(installed)
