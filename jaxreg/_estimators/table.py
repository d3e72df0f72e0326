"""Results that print as a table and convert to a data frame."""

from abc import ABC, abstractmethod
from typing import Any, Literal
lazy from html import escape

import numpy as np
lazy import narwhals as nw

# A longer table shows only its ends, so that it fits on a screen.
MAX_ROWS = 30
END_ROWS = 10


class Table(ABC):
    """A heading and named columns of equal length.

    A subclass that is a dataclass needs `repr=False`, to keep the table as its repr.
    """

    @abstractmethod
    def _heading(self) -> str:
        """Return the lines that stand above the table."""

    @abstractmethod
    def _columns(self) -> dict[str, np.ndarray]:
        """Return one-dimensional arrays by name."""

    def to_frame(self, backend: Literal["pandas", "polars"] = "pandas") -> Any:
        """Return the whole table as a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars"}, default="pandas"

        Returns
        -------
        DataFrame
        """
        if backend not in ("pandas", "polars"):
            raise ValueError(f"backend must be 'pandas' or 'polars'; got {backend!r}.")
        # polars would keep an array of objects opaque, where it reads a list of names as text.
        columns = {
            name: values.tolist() if values.dtype == object else values
            for name, values in self._arrays().items()
        }
        return nw.from_dict(columns, backend=backend).to_native()

    def __repr__(self) -> str:
        columns = []
        for cells, is_number in self._cells():
            width = max(map(len, cells))
            columns.append(
                [cell.rjust(width) if is_number else cell.ljust(width) for cell in cells]
            )
        rows = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
        return "\n".join([self._heading(), *rows, *self._footer()])

    def _repr_html_(self) -> str:
        header, *rows = zip(*(cells for cells, _ in self._cells()), strict=True)
        head = _html_row("th", header)
        body = "".join(_html_row("td", row) for row in rows)
        heading = "<br>".join(map(escape, self._heading().splitlines()))
        footer = "".join(f"<p>{line}</p>" for line in self._footer())
        return f"<p>{heading}</p><table><thead>{head}</thead><tbody>{body}</tbody></table>{footer}"

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(values) for name, values in self._columns().items()}

    def _cells(self) -> list[tuple[list[str], bool]]:
        """Return the text of each column under its name, and whether it holds numbers."""
        columns = []
        for name, values in self._arrays().items():
            if len(values) > MAX_ROWS:
                cells = [*map(_text, values[:END_ROWS]), "...", *map(_text, values[-END_ROWS:])]
            else:
                cells = list(map(_text, values))
            columns.append(([name, *cells], values.dtype.kind in "iuf"))
        return columns

    def _footer(self) -> list[str]:
        n_rows = max(map(len, self._columns().values()), default=0)
        return [f"[{n_rows} rows; to_frame() has them all]"] if n_rows > MAX_ROWS else []


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    # A line break in a name would break the table's rows.
    return " ".join(str(value).splitlines())


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
