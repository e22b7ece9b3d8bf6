"""Packs the plugin of each vendor wheel in a folder as a tarball, and writes the folder's SHA256SUMS.

The same wheel's plugin always gives the same bytes: no time, owner or compressor's choice enters them.
"""

import gzip
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path


def pack(files: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=0, mtime=0) as file:
        file.write(archive.getvalue())
    return packed.getvalue()


def main(folder: Path) -> None:
    for wheel in sorted(folder.glob("*.whl")):
        package = zipfile.Path(wheel, wheel.name.partition("-")[0] + "/")
        if (package / "manifest.json").exists():
            manifest = json.loads((package / "manifest.json").read_bytes())
            files = {name: (package / name).read_bytes() for name in ("manifest.json", *manifest["files"])}
            (folder / f"tle-{manifest['vendor']}-plugin-{manifest['version']}.tar.gz").write_bytes(
                pack(files)
            )
    released = sorted([*folder.glob("*.whl"), *folder.glob("*.tar.gz")])
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in released)
    (folder / "SHA256SUMS").write_text("".join(sums), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
