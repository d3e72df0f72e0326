"""Turn the saved results of a run into Markdown."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.roster import CONTENDERS

Row = dict[str, Any]

COLUMNS = (
    *("workload", "contender", "warm (s)", "first call (s)", "compile (s)", "peak (MiB)", "gap"),
    *("vs fastest peer", "vs scikit-learn", "notes"),
)
LEGEND = (
    "A ratio is the peer's warm time over jaxreg's, so one below 1 is a loss. "
    "≥ marks a lower bound: the peer was stopped at the time limit."
)


class Ratio(NamedTuple):
    value: float
    is_lower_bound: bool

    def __str__(self) -> str:
        digits = 0 if self.value >= 100 else 1 if self.value >= 10 else 2
        return f"{'≥ ' if self.is_lower_bound else ''}{self.value:.{digits}f}×"


def markdown(run: dict[str, Any]) -> str:
    tables = [f"## {suite}\n\n{_table(rows)}" for suite, rows in group(run["rows"], "suite")]
    return "\n\n".join([_heading(run), LEGEND, *tables])


def speedup(own: Row, peers: Iterable[Row]) -> Ratio | None:
    """Compare a time of jaxreg's, if it counts, with the fastest of `peers`."""
    times = [
        (peer["at_least"] or peer["warm"], peer["status"] != "ok")
        for peer in peers
        if peer["status"] == "ok" or peer["at_least"]
    ]
    if own["status"] != "ok" or not times:
        return None
    fastest, is_lower_bound = min(times)
    return Ratio(fastest / own["warm"], is_lower_bound)


def speedups(own: Row, entrants: list[Row]) -> tuple[Ratio | None, Ratio | None]:
    """Compare with the fastest peer among one workload's entrants, and with scikit-learn."""
    scikit_learn = (row for row in entrants if row["contender"] == "scikit-learn")
    return speedup(own, filter(is_peer, entrants)), speedup(own, scikit_learn)


def is_peer(row: Row) -> bool:
    return CONTENDERS[row["contender"]].is_peer


def slowdown(own: Row, rows: Iterable[Row]) -> Ratio | None:
    """Divide a time of jaxreg's by that of its baseline workload, which is among `rows`."""
    for row in rows:
        if row["workload"] == own["baseline"] and row["status"] == own["status"] == "ok":
            return Ratio(own["warm"] / row["warm"], is_lower_bound=False)
    return None


def outcome(row: Row) -> str:
    """Return the warm time, or the reason why none counts."""
    if row["at_least"]:
        return f"over the limit ({row['at_least']:g})"
    return seconds(row["warm"]) if row["status"] == "ok" else row["status"]


def _heading(run: dict[str, Any]) -> str:
    machine, rows = run["machine"], run["rows"]
    versions = machine["versions"] | {r["contender"]: r["version"] for r in rows if r["version"]}
    return "\n".join(
        [
            f"- Hardware: {machine['cpu']}, {machine['cores']} cores, "
            f"{machine['memory_bytes'] / 2**30:.0f} GiB; JAX device: {machine['device']}",
            "- Versions: " + ", ".join(f"{name} {number}" for name, number in versions.items()),
            "- BLAS: " + ", ".join(sorted({blas for row in rows for blas in row["blas"]})),
            f"- Time limit: {run['time_limit']:g} s for one fit, or a multiple for long workloads"
            + ("; shrunken inputs, whose times mean little" if run["small"] else ""),
        ]
    )


def _table(rows: list[Row]) -> str:
    lines = [COLUMNS]
    ratios_by_contender = defaultdict(list)
    for workload, entrants in group(rows, "workload"):
        for row in entrants:
            ratios = (None, None)
            if not is_peer(row):
                ratios = speedups(row, entrants)
                ratios_by_contender[row["contender"]].append(ratios)
            title = workload if row is entrants[0] else ""
            cells = [*_measurements(row), *(str(r or "") for r in ratios), _notes(row, rows)]
            lines.append([title, *cells])
    for contender, ratios in ratios_by_contender.items():
        means = [mean(column) for column in zip(*ratios, strict=True)]
        if any(means):
            lines.append(["**geometric mean**", contender, *[""] * 5, *means, ""])
    return table(lines)


def table(lines: Sequence[Sequence[str]]) -> str:
    """Lay out a heading and rows of cells, without the columns that are empty."""
    columns = [(head, "---", *cells) for head, *cells in zip(*lines, strict=True) if any(cells)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))


def _measurements(row: Row) -> list[str]:
    return [
        row["contender"],
        outcome(row),
        seconds(row["first"]),
        seconds(row["compile"]),
        "" if row["peak_bytes"] is None else f"{row['peak_bytes'] / 2**20:.0f}",
        "" if row["gap"] is None else f"{abs(row['gap']):.1e}",
    ]


def _notes(row: Row, rows: list[Row]) -> str:
    notes = [row["setting"]]
    if ratio := slowdown(row, rows):
        notes.append(f"{ratio} the time of {row['baseline']}")
    if row["cv_loss"] is not None:
        notes.append(f"CV loss {row['cv_loss']:.5g}")
    if row["path_gap"] is not None:
        notes.append(f"whole path {row['path_gap']:.1e}")
    if row["status"] == "ok" and not row["repeats"]:
        notes.append("one call")
    notes += [*row["warnings"][:1], *row["error"].splitlines()[-1:]]
    return "; ".join(" ".join(note.split())[:80].replace("|", "/") for note in notes if note)


def mean(ratios: tuple[Ratio | None, ...]) -> str:
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return ""
    value = Ratio(geometric_mean(r.value for r in known), any(r.is_lower_bound for r in known))
    return str(value) if len(known) == len(ratios) else f"{value} ({len(known)} of {len(ratios)})"


def seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def group(rows: list[Row], key: str) -> Iterable[tuple[str, list[Row]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups.items()
