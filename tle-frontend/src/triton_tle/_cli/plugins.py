"""`tle plugin`."""

from __future__ import annotations

import hashlib
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from triton_tle import _vendors
from triton_tle._cli.report import Report
from triton_tle._packaging import archive, store
from triton_tle._packaging.manifest import LIBRARY, PluginError, sha256


def describe(vendor: str) -> dict[str, Any]:
    try:
        plugin = store.active(vendor, _vendors.embedded_library(vendor))
    except PluginError as error:
        return {"vendor": vendor, "problem": str(error)}
    known = asdict(plugin.manifest) if plugin.manifest else {"vendor": vendor}
    return known | {
        "origin": plugin.origin,
        "library": str(plugin.library),
        "lacks": list(plugin.lacks),
        "problem": None,
    }


def summary(row: dict[str, Any]) -> str:
    if row["problem"]:
        return str(row["problem"])
    if row["origin"] == "source":
        return f"{row['library']}, which has no manifest to be checked against"
    targets = " ".join(row["targets"])
    lacks = f"; kernels that need {', '.join(row['lacks'])} are refused" if row["lacks"] else ""
    return f"{row['version']} from the {row['origin']}, SHA-256 {row['files'][LIBRARY]}, for {targets}{lacks}"


def list_(arguments: Namespace) -> Report:
    rows = [describe(vendor) for vendor in _vendors.installed()]
    text = "\n".join(f"{row['vendor']}: {summary(row)}" for row in rows) or "no vendor wheel is installed"
    return Report(rows, text, not any(row["problem"] for row in rows))


def verify(arguments: Namespace) -> Report:
    found = archive.read(arguments.tarball, arguments.sha256).manifest
    return Report(
        asdict(found), f"{arguments.tarball} is a sound {found.vendor} plugin, version {found.version}"
    )


def install(arguments: Namespace) -> Report:
    found, files, _ = archive.read(arguments.tarball, arguments.sha256)
    try:
        store.install(found, files, _vendors.embedded_library(found.vendor))
    except PluginError as error:
        raise PluginError(f"{arguments.tarball}: {error}") from None
    except OSError as error:
        raise PluginError(f"{error}; set TLE_PLUGIN_DIR to a folder that you may write") from None
    return Report(
        describe(found.vendor), f"installed the {found.vendor} plugin {found.version} in {store.folder()}"
    )


def remove(arguments: Namespace) -> Report:
    removed = store.remove(arguments.vendor)
    text = f"{'removed the' if removed else 'there is no'} {arguments.vendor} plugin in {store.folder()}"
    return Report({"vendor": arguments.vendor, "removed": removed}, text)


def manifest(arguments: Namespace) -> Report:
    places = arguments.paths or [Path("dist")]
    paths = [
        p
        for place in places
        for p in (sorted(place.glob("tle-*-plugin-*.tar.gz")) if place.is_dir() else [place])
    ]
    if not paths:
        raise PluginError(f"there is no plugin tarball in {', '.join(map(str, places))}")
    rows = []
    for path in paths:
        found, files, packed = archive.read(path)
        # FlagTree checks the start of the MD5 of the library that it unpacks.
        md5 = hashlib.md5(files[LIBRARY], usedforsecurity=False).hexdigest()[:8]
        rows.append(
            {"name": path.name, "version": found.version, "sha256": sha256(packed), "md5_digest": md5}
        )
    return Report(rows, "\n".join("  ".join(row.values()) for row in rows))
