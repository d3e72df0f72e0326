"""Turn the saved costs into Markdown."""

from benchmarks import report
from benchmarks.report import Ratio, Row

Lines = list[list[str]]


def markdown(costs: dict[str, list[Row]]) -> str:
    sections = ((*_SECTIONS[name], rows) for name, rows in costs.items())
    return "\n\n".join(
        f"### {title}\n\n{report.table(lines(rows)) if rows else 'Not measured.'}"
        for title, lines, rows in sections
    )


def _products(rows: list[Row]) -> Lines:
    lines = [["workload", "warm (ms)", "share", "in BLAS, LAPACK", "in compiled loops", "samples"]]
    for row in rows:
        counts = row["blas"] + row["xla"], row["blas"], row["xla"]
        shares = (f"{count / row['samples']:.0%}" if row["samples"] else "" for count in counts)
        lines.append([row["name"], _time(row), *shares, str(row["samples"])])
    return lines


def _scaling(rows: list[Row]) -> Lines:
    lines = [
        ["estimator", "X", "from", "warm (ms)", "ten times as many (ms)", "ratio", "in memory"]
    ]
    for row in rows:
        times = _time(row["once"]), _time(row["tenfold"]), _ratio(row["tenfold"], row["once"])
        lines.append([row["name"], row["shape"], row["axis"], *times, f"{row['memory']:.2f}×"])
    return lines


def _memory(rows: list[Row]) -> Lines:
    lines = [["estimator", "X", "X (MiB)", "peak beyond X and the imports, over X"]]
    for row in rows:
        peak = "" if row["peak_bytes"] is None else f"{row['peak_bytes'] / row['X_bytes']:.2f}×"
        size = f"{row['X_bytes'] / 2**20:.0f}"
        lines.append([row["name"], row["shape"], size, peak if _counts(row) else row["status"]])
    return lines


def _prediction(rows: list[Row]) -> Lines:
    lines = [["call", "X", "jaxreg (ms)", "scikit-learn (ms)", "time over scikit-learn's"]]
    for row in rows:
        times = _time(row["own"]), _time(row["peer"]), _ratio(row["own"], row["peer"])
        lines.append([row["name"], row["shape"], *times])
    return lines


def _entry_points(rows: list[Row]) -> Lines:
    shapes = " / ".join(shape for shape, _ in report.group(rows, "shape"))
    kinds = list(rows[0]["inputs"])
    lines = [[f"warm (ms) on {shapes}", *kinds]]
    for name, by_shape in report.group(rows, "name"):
        cells = (" / ".join(_time(row["inputs"][kind]) for row in by_shape) for kind in kinds)
        lines.append([f"`{name}`", *cells])
    return lines


def _counts(row: Row) -> bool:
    return row["status"] == "ok"


def _time(row: Row) -> str:
    if not _counts(row):
        return row["status"]
    milliseconds = 1000 * row["warm"]
    return f"{milliseconds:.0f}" if milliseconds >= 10 else f"{milliseconds:.2g}"


def _ratio(top: Row, bottom: Row) -> str:
    if not (_counts(top) and _counts(bottom)):
        return ""
    return str(Ratio(top["warm"] / bottom["warm"], is_lower_bound=False))


_SECTIONS = {
    "products": ("CPU time of `LassoCV` in matrix products and factorisations", _products),
    "scaling": ("Ten times the rows, targets or alphas", _scaling),
    "memory": ("Peak memory on tall data", _memory),
    "prediction": ("`predict` and `score`", _prediction),
    "entry-points": ("Entry points by kind of input", _entry_points),
}
