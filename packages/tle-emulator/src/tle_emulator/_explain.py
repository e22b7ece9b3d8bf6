"""`tle explain`: runs a script, and reports what the compiler did to each kernel that it launched."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._report import Report
from ._session import Session

_FROM_THE_COMPILER = (
    *("buffers", "tiles", "tensor_memory", "barriers", "vectors", "block_loads", "warnings", "slow_paths"),
    *("partitions", "signals", "named_barriers", "pipes", "engines", "mesh_barriers"),
)


def explain(script: Path, arguments: list[str], target: str) -> tuple[list[dict[str, Any]], str, bool]:
    """Return the report, its text, and whether the script succeeded. What it prints goes to stderr."""
    if not script.is_file():
        raise SystemExit(f"tle: there is no script {script}")
    try:
        session = Session(target)
    except ValueError as error:
        raise SystemExit(f"tle: {error}") from None
    sys.argv, succeeded = [str(script), *arguments], True
    sys.path.insert(0, str(script.resolve().parent))
    try:
        # Not at the top, so that a mistyped command fails without loading torch.
        from ._triton import driving

        with driving(session), contextlib.redirect_stdout(sys.stderr):
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        succeeded = stop.code in (None, 0)
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
    except Exception:  # The kernels that ran before are still worth explaining.
        traceback.print_exc()
        succeeded = False
    kernels = [_describe(metadata, report) for metadata, report in session.kernels.values()]
    text = "\n".join(line for kernel in kernels for line in _lines(kernel))
    return kernels, text or "the script launched no kernel", succeeded


def _describe(metadata: Any, report: Report) -> dict[str, Any]:
    return {
        "name": metadata.name,
        "num_warps": metadata.num_warps,
        "shared_bytes": metadata.shared,
        "cluster": getattr(metadata, "num_ctas", 1),
        "cooperative": bool(getattr(metadata, "launch_cooperative_grid", False)),
        **{key: getattr(metadata, f"tle_{key}", []) for key in _FROM_THE_COMPILER},
        "lines": [line._asdict() for line in report.lines],
    }


def _lines(kernel: dict[str, Any]) -> Iterator[str]:
    yield f"{kernel['name']}: {kernel['num_warps']} warps, {kernel['shared_bytes']} bytes of shared memory"
    rows = {
        "launch": ("{how}", _launch(kernel)),
        "buffer": ("{name}: {size} bytes at offset {offset}, {location}", kernel["buffers"]),
        "tile": ("{name}: {size} bytes, {location}", kernel["tiles"]),
        "remote": ("{name}: peers reach it", [entry for entry in kernel["buffers"] if entry.get("remote")]),
        "rounded": (
            "{name}: {rounding}; nv_mma_shared_layout=False keeps the shape, {location}",
            [entry for entry in (*kernel["buffers"], *kernel["tiles"]) if entry.get("rounding")],
        ),
        "swizzle": (
            "{name}: panels of {rows} rows by {bytes} bytes",
            [
                {"name": entry["name"], **entry["swizzle"]}
                for entry in kernel["buffers"]
                if entry.get("swizzle")
            ],
        ),
        "part": ("{name}: {warps} warps from warp {first_warp}{registers}, {location}", _partitions(kernel)),
        "pipe": ("{name}: {stages} of {fields}{readers}, {location}", _pipes(kernel)),
        "signal": (
            "{name}: {count} mbarriers of {arrivals} arrivals at offset {offset}, {location}",
            _signals(kernel),
        ),
        "named": (
            "{name}: hardware barrier {id} for {threads} threads, {location}",
            kernel["named_barriers"],
        ),
        "engine": ("{what}, {location}", [entry for entry in kernel["engines"] if not entry["declined"]]),
        "plain": (
            "no {what}: {declined}, {location}",
            [entry for entry in kernel["engines"] if entry["declined"]],
        ),
        "slow": ("{what}: {why}; {advice}, {location}", kernel["slow_paths"]),
        "warning": ("{file}:{line}: {message}", kernel["warnings"]),
        "tmem": ("{buffers}: {columns} columns, {location}", kernel["tensor_memory"]),
        "barrier": ("between {after} and {before}", kernel["barriers"]),
        "mesh": ("barrier of {who}{why}, {location}", _mesh_barriers(kernel)),
        "vector": ("{access} of {bytes} bytes a thread at once, {location}", kernel["vectors"]),
        "load": ("{path} (deciding rules: {rules}), {location}", kernel["block_loads"]),
        "ran": (
            "{shared_requests} requests, {bank_conflicts} bank conflicts, {barriers} barriers, {file}:{line}",
            kernel["lines"],
        ),
    }
    for label, (template, entries) in rows.items():
        for entry in entries:
            lists = {key: ", ".join(map(str, v)) or "none" for key, v in entry.items() if isinstance(v, list)}
            yield f"  {label:8}{template.format(**entry | lists)}"


def _launch(kernel: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if kernel["cluster"] > 1:
        yield {"how": f"in clusters of {kernel['cluster']} programs"}
    if kernel["cooperative"]:
        yield {"how": "as a cooperative grid, whose programs are all resident at once"}


def _mesh_barriers(kernel: dict[str, Any]) -> list[dict[str, Any]]:
    reasons = {
        "entry": ", added so that the peers have started",
        "exit": ", added so that no peer ends early",
    }

    def who(barrier: dict[str, Any]) -> str:
        ranks = ", ".join(map(str, barrier["members"] or ()))
        return f"ranks {ranks}" if barrier["kind"] == "members" else f"the {barrier['kind']}"

    return [
        each | {"who": who(each), "why": reasons.get(each["reason"], "")} for each in kernel["mesh_barriers"]
    ]


def _partitions(kernel: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        partition
        | {
            "registers": f", {partition['registers']} registers a thread" if partition["registers"] else "",
            "location": region["location"],
        }
        for region in kernel["partitions"]
        for partition in region["partitions"]
    ]


def _signals(kernel: dict[str, Any]) -> list[dict[str, Any]]:
    """The arrays of mbarriers, but for those of pipes and those that are only used as named barriers."""
    named = [entry["location"] for entry in kernel["named_barriers"]]
    return [s for s in kernel["signals"] if s["pipe"] is None and named.count(s["location"]) < s["count"]]


def _pipes(kernel: dict[str, Any]) -> list[dict[str, Any]]:
    def field(name: str, buffers: list[int]) -> str:
        return f"{name} (in {' or '.join(kernel['buffers'][index]['name'] for index in buffers)})"

    return [
        pipe
        | {
            "stages": f"{pipe['capacity']}{' one-shot' if pipe['one_shot'] else ''} stages",
            "fields": [field(*each) for each in pipe["fields"].items()],
            "readers": f", read by {' and '.join(pipe['readers'])}" if any(pipe["readers"]) else "",
        }
        for pipe in kernel["pipes"]
    ]
