"""The `tle` command. Each subcommand gives a report: data for `--json`, its text, and whether all is well."""

from __future__ import annotations

import argparse
import json
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import TextIO

from triton_tle._cli import doctor, plugins, selftest
from triton_tle._cli.report import Report
from triton_tle._packaging.manifest import PluginError


def _explain(arguments: argparse.Namespace) -> Report:
    for entry in entry_points(group="tle.commands", name="explain"):
        return Report(*entry.load()(arguments.script, arguments.arguments, arguments.target))
    raise SystemExit("tle: explain runs the script on the CPU, so it needs tle-emulator; install that wheel")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tle", description="Triton Language Extensions")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    plugin = commands.add_parser("plugin", help="pin or replace a vendor's device library")
    actions = plugin.add_subparsers(required=True, metavar="ACTION")
    made = {}
    for group, name, run, summary in (
        (commands, "doctor", doctor.examine, "check Triton, the GPU, the vendors and their tools"),
        (commands, "selftest", selftest.run, "run kernels on the GPU or the emulator, and check them"),
        (commands, "explain", _explain, "show what the compiler did to each kernel that a script launches"),
        (actions, "list", plugins.list_, "show the plugin that each vendor uses"),
        (actions, "verify", plugins.verify, "check a tarball"),
        (actions, "install", plugins.install, "check a tarball, and use it in place of the wheel's plugin"),
        (actions, "remove", plugins.remove, "go back to the wheel's plugin"),
        (actions, "manifest", plugins.manifest, "print the name, version and digests of tarballs"),
    ):
        made[name] = group.add_parser(name, help=summary, description=summary)
        made[name].add_argument("--json", action="store_true", help="report as JSON")
        made[name].set_defaults(run=run)
    for name in ("verify", "install"):
        made[name].add_argument("tarball", type=Path)
        made[name].add_argument(
            "--sha256", help="the tarball's checksum (default: from SHA256SUMS beside it)"
        )
    selftest.add_arguments(made["selftest"])
    made["remove"].add_argument("vendor")
    made["manifest"].add_argument(
        "paths", type=Path, nargs="*", help="tarballs, or folders of them (default: dist)"
    )
    made["explain"].add_argument("script", type=Path)
    made["explain"].add_argument("--target", required=True, metavar="VENDOR[:ARCH]")
    made["explain"].add_argument(
        "--args", dest="arguments", nargs=argparse.REMAINDER, default=[], help="for the script"
    )
    return parser


def _write(stream: TextIO | None, text: str = "") -> None:
    """Write and flush. A reader that has gone, such as `head`, is no error."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except BrokenPipeError:
        # Python flushes again at exit, and would complain about what is still buffered.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def main() -> int:
    try:
        arguments = _parser().parse_args()
        report: Report = arguments.run(arguments)
        _write(sys.stdout, f"{json.dumps(report.data, indent=2) if arguments.json else report.text}\n")
    except (PluginError, OSError) as error:
        _write(sys.stderr, f"tle: {error}\n")
        return 1
    except SystemExit:  # argparse exits with its help still in the buffer.
        _write(sys.stdout)
        raise
    return 0 if report.well else 1
