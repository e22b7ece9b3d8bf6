"""Turns the benchmark's results into tables and a plot."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Table(NamedTuple):
    title: str
    heading: str
    #: For each ratio, the contenders whose fastest time is divided by TLE's.
    ratios: dict[str, tuple[str, ...]]


def _each(*names: str) -> dict[str, tuple[str, ...]]:
    return {name: (name,) for name in names}


_SHAPE = "Rows, columns, k, dtype"
_SELECTORS = {"the better": ("SGLang", "DeepSelect")}
TABLES = {
    "select": Table("select", _SHAPE, _SELECTORS),
    "select.awkward": Table("select of awkward scores", f"{_SHAPE}, scores", _SELECTORS),
    "unsorted": Table(
        "Top-k, unsorted", _SHAPE, {"the fastest": ("torch", "FlashInfer", "CUB", "SGLang", "DeepSelect")}
    ),
    "tiny": Table("Top-k of tiny rows", _SHAPE, _each("Read")),
    "dim0": Table("Top-k along the first dimension", _SHAPE, _each("Read")),
    "sample": Table(
        "sample, with k 50 and p 0.9",
        "Rows of 151936, logits",
        {**_each("FlashInfer"), "the better": ("FlashInfer", "FlashInfer, fused")},
    ),
    "sample.top_p": Table("sample, with p 0.9 alone", "Rows of 151936, logits", _each("FlashInfer")),
    "route": Table("route", "Tokens, form", {"the better": ("SGLang", "Plain Triton")}),
    "sorted": Table("Top-k, sorted", _SHAPE, _each("torch", "FlagGems", "Plain Triton")),
    "awkward": Table("Top-k of awkward rows", _SHAPE, {}),
    "logits": Table("Top-k of GPT-2's logits", "Rows, columns, k", _each("torch", "FlashInfer")),
    "windows": Table("Top-k with starts and ends", "Rows, columns, k", _each("FlagGems")),
    "vector": Table("cumsum of a vector", "Length, dim, dtype", _each("CUB")),
    "rows": Table("cumsum of rows", "Shape, dim, dtype", _each("Copy")),
    "bincount": Table("bincount of 2^26 int32", "Bins", _each("Read")),
    "moe": Table(
        "moe_align_block_size", "Tokens", {"best of two": ("FlagGems", "SGLang"), **_each("TLE, stable")}
    ),
    "tle.sort": Table("tle.sort of float32 keys with values", "Rows, columns, keys", _each("CUB", "torch")),
    "tle.topk": Table("tle.topk of float32", "Rows, columns, k", _each("Plain Triton", "tle_ops")),
    "tle.histogram": Table("tle.histogram of each row", "Rows, columns, bins, dtype", _each("Plain Triton")),
    "tle.rank": Table("tle.rank of each row", "Rows, columns, bins", _each("torch")),
    "sampler": Table("A sampler on tle.select", "Rows, columns", _each("tle_ops")),
}


def _tables(results: dict[str, Any]) -> Iterator[tuple[Table, dict[str, dict[str, float]]]]:
    """Each table that has results, with the device times by case and contender."""
    for key, table in TABLES.items():
        cases = [case for case in results["cases"] if case["table"] == key]
        if cases:
            yield table, {c["case"]: {n: t["device_us"] for n, t in c["times"].items()} for c in cases}


def _names(cases: dict[str, dict[str, float]]) -> list[str]:
    return list(dict.fromkeys(name for times in cases.values() for name in times))


def _ratios(table: Table, times: dict[str, float]) -> dict[str, float]:
    if ("TLE" if table.ratios else "random") not in times:
        return {}
    if not table.ratios:
        return {"Slowest / random": max(times.values()) / times["random"]}
    rivals = {name: [times[n] for n in names if n in times] for name, names in table.ratios.items()}
    return {f"vs {name}": min(found) / times["TLE"] for name, found in rivals.items() if found}


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cells(figures: dict[str, float], names: list[str], digits: int) -> list[str]:
    return [f"{figures[name]:.{digits}f}" if name in figures else "" for name in names]


def _costs(results: dict[str, Any]) -> Iterator[str]:
    yield _row("Operator", "Host, µs", "torch's", "Most workspace, KiB", "Of that input")
    yield _row("---", *["---:"] * 4)
    for key, table in TABLES.items():
        cases = [case for case in results["cases"] if case["table"] == key]
        if cases := [case for case in cases if "workspace_bytes" in case["times"].get("TLE", ())]:
            hosts = [[c["times"][n]["host_us"] for c in cases if n in c["times"]] for n in ("TLE", "torch")]
            spans = [f"{min(times):.0f} to {max(times):.0f}" if times else "" for times in hosts]
            size, of = max((case["times"]["TLE"]["workspace_bytes"], case["input_bytes"]) for case in cases)
            yield _row(table.title, *spans, f"{size / 1024:.0f}", f"{size / of:.1%}")


def line(case: dict[str, Any]) -> str:
    """One case's device times, with host times in brackets."""
    times = {name: entry["device_us"] for name, entry in case["times"].items()}
    parts = [f"{name} {times[name]:.1f} ({entry['host_us']:.0f})" for name, entry in case["times"].items()]
    parts += [f"{name} {ratio:.2f}" for name, ratio in _ratios(TABLES[case["table"]], times).items()]
    return f"{case['table']} {case['case']}: {'; '.join(parts + case['failures'])}"


def markdown(results: dict[str, Any]) -> str:
    lines = [f"{results['machine']}. Times are in microseconds."]
    for table, cases in _tables(results):
        ratios = {label: _ratios(table, times) for label, times in cases.items()}
        names, columns = _names(cases), _names(ratios)
        lines += ["", f"### {table.title}", "", _row(table.heading, *names, *columns)]
        lines.append(_row("---", *["---:"] * len(names + columns)))
        lines += [_row(c, *_cells(cases[c], names, 1), *_cells(ratios[c], columns, 2)) for c in cases]
        means = {n: statistics.geometric_mean(r[n] for r in ratios.values() if n in r) for n in columns}
        lines.append(_row("**Geometric mean**", *[""] * len(names), *_cells(means, columns, 2)))
        least = {n: min(r[n] for r in ratios.values() if n in r) for n in columns}
        lines.append(_row("**Minimum**", *[""] * len(names), *_cells(least, columns, 2)))
    lines += ["", "### Host time and workspace", "", *_costs(results), ""]
    notes = (f"{case['table']}: {note}" for case in results["cases"] for note in case["missing"])
    lines += [f"Left out of {note}" for note in dict.fromkeys(notes)]
    lines += [
        f"Failed in {c['table']} {c['case']}: {note}" for c in results["cases"] for note in c["failures"]
    ]
    return "\n".join(lines)


def plot(results: dict[str, Any], path: Path) -> None:
    """For each case, each contender's time as a multiple of TLE's."""
    import matplotlib.pyplot as plt

    tables = [(table, cases) for table, cases in _tables(results) if table.ratios]
    if not tables:
        return
    plt.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    heights = [len(cases) + 1 for _, cases in tables]
    figure, panels = plt.subplots(
        len(tables), figsize=(8, 1.2 + sum(heights) / 5), sharex=True, height_ratios=heights, squeeze=False
    )
    figure.set_layout_engine("constrained")
    styles = {"torch": "C0o", "FlashInfer": "C1s", "CUB": "C2^", "SGLang": "C3D", "FlagGems": "C4v"}
    styles |= {
        "Plain Triton": "C5P",
        "DeepSelect": "C6*",
        "FlashInfer, fused": "C8h",
        "Read": "C7|",
        "Copy": "C7x",
    }
    marks = {}
    for (panel,), (table, cases) in zip(panels, tables, strict=True):
        for row, times in enumerate(cases.values()):
            for name in styles.keys() & times.keys() if "TLE" in times else ():
                (marks[name],) = panel.plot(times[name] / times["TLE"], row, styles[name], markersize=5)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(
            xscale="log", yticks=range(len(cases)), yticklabels=list(cases), ylim=(len(cases) - 0.3, -0.7)
        )
        panel.set_title(table.title, loc="left")
        panel.grid(alpha=0.2)
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32]
    panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    panel.set_xlabel(f"Time as a multiple of TLE's: right of the line, TLE is faster\n{results['machine']}")
    names = [name for name in styles if name in marks]
    figure.legend(
        [marks[name] for name in names], names, loc="outside upper center", ncols=5, columnspacing=1
    )
    figure.savefig(path)
