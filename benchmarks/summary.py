"""Condense saved runs into one line for each workload, and draw one suite's ratios.

python -m benchmarks.summary benchmark-results.json [--chart lasso docs/lasso.png]
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks import report
from benchmarks.report import Ratio, Row
from benchmarks.roster import CONTENDERS


def _races(rows: list[Row]) -> Iterator[tuple[str, dict[str, Row], Ratio | None, Ratio | None]]:
    """Yield each workload's rows by contender, and its ratios to the fastest and scikit-learn."""
    for workload, entrants in report.group(rows, "workload"):
        by_name = {row["contender"]: row for row in entrants}
        peers = [row for row in entrants if CONTENDERS[row["contender"]].is_peer]
        scikit_learn = [row for row in peers if row["contender"] == "scikit-learn"]
        own = by_name["jaxreg"]
        yield workload, by_name, report.speedup(own, peers), report.speedup(own, scikit_learn)


def _time(row: Row | None) -> str:
    if row is None:
        return ""
    return f"> {row['at_least']:g}" if row["at_least"] else report.outcome(row)


def table(rows: list[Row]) -> str:
    others = [name for name in dict.fromkeys(row["contender"] for row in rows) if name != "jaxreg"]
    head = ["workload", "jaxreg", "first call", "compiling", *others]
    lines = [[*head, "vs fastest", "vs scikit-learn"], ["---"] * (len(head) + 2)]
    races = list(_races(rows))
    for workload, by_name, *ratios in races:
        own = by_name["jaxreg"]
        times = [_time(own), report.seconds(own["first"]), report.seconds(own["compile"])]
        times += [_time(by_name.get(name)) for name in others]
        lines.append([workload, *times, *(str(ratio or "") for ratio in ratios)])
    means = (report.mean(tuple(race[column] for race in races)) for column in (2, 3))
    lines.append(["**geometric mean**", *[""] * (len(head) - 1), *means])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chart(rows: list[Row], path: str) -> None:
    from matplotlib.figure import Figure

    races = [(name, best, sk) for name, _, best, sk in _races(rows) if best and sk]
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
    rows = [row for run in options.runs for row in json.loads(run.read_text())["rows"]]
    for suite, suite_rows in report.group(rows, "suite"):
        print(f"### {suite}\n\n{table(suite_rows)}\n")
        if options.chart and options.chart[0] == suite:
            chart(suite_rows, options.chart[1])


if __name__ == "__main__":
    main()
