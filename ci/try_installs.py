"""Installs each vendor's wheel in three ways, each in a new environment outside the checkout, and runs top-k.

The arguments are the folders of Triton and torch, which stand for those that the machine has already.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
TOP_K = """
import triton.experimental.tle.language
import torch, tle_ops
x = torch.randn(2, 500)
assert tle_ops.topk(x, 5).values.equal(x.topk(5).values)
"""


def try_install(vendor: str, requirement: str, folder: Path) -> None:
    def run(*command: str | Path, **variables: str) -> str:
        return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)

    def install(*names: str) -> set[str]:
        options = ["--quiet", "--find-links", str(DIST), "--report", "report.json"]
        run(folder / "bin/pip", "install", *options, *names)
        return {
            item["metadata"]["name"] for item in json.loads((folder / "report.json").read_bytes())["install"]
        }

    venv.create(folder, with_pip=True)
    (next(folder.glob("lib/python*/site-packages")) / "host.pth").write_text("\n".join(sys.argv[1:]))
    added = install(requirement)
    if added != {f"tle-{vendor}", "tle-frontend"}:
        raise SystemExit(f"{requirement} brought {sorted(added)}")
    (plugin,) = json.loads(run(folder / "bin/tle", "plugin", "list", "--json"))
    if (plugin["vendor"], plugin["origin"]) != (vendor, "wheel"):
        raise SystemExit(f"{requirement} gave the plugin {plugin}")
    run(folder / "bin/tle", "plugin", "install", next(DIST.glob(f"tle-{vendor}-plugin-*.tar.gz")))
    install("tle-ops", "tle-emulator")
    # With entry points skipped, TLE attaches only if the wheel has installed its start-up hook.
    settings = {"TLE_EMULATE": vendor, "TRITON_CACHE_DIR": str(folder / "cache")}
    for in_tree in ("0", "1"):
        run(folder / "bin/python", "-c", TOP_K, **settings, TRITON_BACKENDS_IN_TREE=in_tree)
    print(f"{requirement}: top-k matches torch", flush=True)


def main() -> None:
    for plugin in sorted(DIST.glob("tle-*-plugin-*.tar.gz")):
        vendor = plugin.name.split("-")[1]
        sdist = next(DIST.glob(f"tle_{vendor}-*.tar.gz"))
        for requirement in (f"tle-{vendor}", str(sdist), f"git+{ROOT.as_uri()}#subdirectory=tle-{vendor}"):
            with tempfile.TemporaryDirectory() as folder:
                try_install(vendor, requirement, Path(folder))


if __name__ == "__main__":
    main()
