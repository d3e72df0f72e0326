"""Condense saved runs into one line for each workload, and draw one suite's ratios.

python -m benchmarks.summary benchmark-results.json [--chart lasso docs/lasso.png]
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import report
from benchmarks.costs import tables
from benchmarks.report import Ratio, Row
from benchmarks.roster import CONTENDERS


class Race(NamedTuple):
    """One workload's results."""

    name: str
    own: Row  # the first of jaxreg's
    others: dict[str, Row]
    vs_fastest: Ratio | None
    vs_scikit_learn: Ratio | None


def _races(rows: list[Row]) -> Iterator[Race]:
    for workload, entrants in report.group(rows, "workload"):
        if own := next((row for row in entrants if not report.is_peer(row)), None):
            others = {row["contender"]: row for row in entrants if row is not own}
            yield Race(workload, own, others, *report.speedups(own, entrants))


def _time(row: Row | None) -> str:
    if row is None:
        return ""
    return f"> {row['at_least']:g}" if row["at_least"] else report.outcome(row)


def _loss(row: Row | None) -> str:
    return f"{row['cv_loss']:.5g}" if row and row["cv_loss"] is not None else ""


def table(rows: list[Row]) -> str:
    races = list(_races(rows))
    names = list(dict.fromkeys(name for race in races for name in race.others))
    head = ["workload", "jaxreg", "first call", "compiling", *names]
    head += [f"CV loss, {name}" for name in ("jaxreg", *names)]
    lines = [[*head, "time over the plain call", "vs fastest", "vs scikit-learn"]]
    for name, own, by_name, *ratios in races:
        others = [by_name.get(other) for other in names]
        cells = [_time(own), report.seconds(own["first"]), report.seconds(own["compile"])]
        cells += [*map(_time, others), *map(_loss, [own, *others])]
        cells += [str(ratio or "") for ratio in (report.slowdown(own, rows), *ratios)]
        lines.append([name, *cells])
    means = [
        report.mean(tuple(race.vs_fastest for race in races)),
        report.mean(tuple(race.vs_scikit_learn for race in races)),
    ]
    if any(means) and len(races) > 1:
        lines.append(["**geometric mean**", *[""] * len(head), *means])
    if [name for name in names if CONTENDERS[name].is_peer] == ["scikit-learn"]:
        # The fastest peer is scikit-learn, so one ratio says it all.
        lines = [[*line[:-2], line[-1]] for line in lines]
    return report.table(lines)


def chart(rows: list[Row], path: str) -> None:
    from matplotlib.figure import Figure

    races = [(name, best, sk) for name, *_, best, sk in _races(rows) if best and sk]
    names, fastest, scikit_learn = zip(*sorted(races, key=lambda race: race[1]), strict=True)
    figure = Figure(figsize=(6.4, 1.2 + 0.22 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.plot([r.value for r in scikit_learn], names, "o", mfc="none", label="against scikit-learn")
    axes.plot([r.value for r in fastest], names, ".", label="against the fastest peer")
    axes.set(xscale="log", xlabel="times faster, warm (below 1 is a loss)")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.summary")
    parser.add_argument("runs", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--chart", nargs=2, metavar=("SUITE", "FILE"), help="needs matplotlib")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in options.runs]
    rows = [row for run in runs for row in run.get("rows", [])]
    for suite, suite_rows in report.group(rows, "suite"):
        print(f"### {suite}\n\n{table(suite_rows)}\n")
        if options.chart and options.chart[0] == suite:
            chart(suite_rows, options.chart[1])
    for run in runs:
        if "costs" in run:
            print(tables.markdown(run["costs"]))


if __name__ == "__main__":
    main()
