"""Who is at risk at each row's time, and sums over those sets in O(rows) after one sort."""

import numpy as np

from jaxreg._runtime.arrays import Array, is_traced, namespace
from jaxreg._runtime.record import Record


def _from_zero(values: Array) -> Array:
    xp = namespace(values)
    return xp.concatenate([xp.zeros_like(values[..., :1]), values], axis=-1).cumsum(axis=-1)


def _running_sums(values: Array) -> list[Array]:
    """Return the sums of the first 0, 1, 2, ... values, and of what rounding took from them."""
    sums = _from_zero(values)
    return [sums, _from_zero(values - namespace(values).diff(sums))]


def _difference(sums: list[Array], stop: Array, others: list[Array], start: Array) -> Array:
    pairs = zip(sums, others, strict=True)
    rough, lost = (one.take(stop, axis=-1) - other.take(start, axis=-1) for one, other in pairs)
    return rough + lost


class RiskSets(Record):
    """Rows in places: by stratum, and then from the latest time to the earliest."""

    static_fields = ("has_ties", "is_nested")

    order: Array  # the row in each place
    place: Array  # of each row
    first: Array  # the places from `first` up to `last` have one time
    last: Array
    by_entry: Array | None  # the places by stratum, and then from the latest start to the earliest
    absent: Array  # how many of `by_entry` are in an earlier stratum, or have not yet started
    end: Array  # a row is at risk at the times of the places from `first` up to this
    has_ties: bool
    is_nested: bool  # whether each set holds all the later ones, so that no sum is a difference

    @classmethod
    def of(cls, start: Array | None, stop: Array, strata: Array | None) -> RiskSets:
        """`strata` numbers them from zero. A row is at risk after `start`, up to its `stop`."""
        xp, n_rows = namespace(start, stop, strata), len(stop)
        codes = xp.zeros(n_rows, int) if strata is None else strata
        entry = xp.full_like(stop, -np.inf) if start is None else start
        # Equal pairs of stratum and time get one key, in the order of the places.
        times, both = xp.concatenate([stop, entry]), xp.tile(codes, 2)
        ranked = xp.lexsort((-times, both))
        times, both = times[ranked], both[ranked]
        is_new = xp.pad((times[1:] != times[:-1]) | (both[1:] != both[:-1]), (1, 0))
        stops, starts = is_new.cumsum()[xp.argsort(ranked)].reshape(2, n_rows)
        order = xp.argsort(stops, stable=True)
        stops, starts = stops[order], starts[order]
        by_entry = xp.argsort(starts, stable=True)
        first, last = stops.searchsorted(stops), stops.searchsorted(stops, "right")
        return cls(
            *(order, xp.argsort(order), first, last, None if start is None else by_entry),
            absent=starts[by_entry].searchsorted(stops, "right"),
            end=stops.searchsorted(starts),
            has_ties=is_traced(stop, strata) or bool((last - first > 1).any()),
            is_nested=start is None and strata is None,
        )

    def at_risk(self, values: Array) -> Array:
        """Sum the values, which are in places, over each place's risk set."""
        if self.is_nested:
            running = values.cumsum(axis=-1)
            return running.take(self.last - 1, axis=-1) if self.has_ties else running
        others = sums = _running_sums(values)
        if self.by_entry is not None:
            others = _running_sums(values.take(self.by_entry, axis=-1))
        return _difference(sums, self.last, others, self.absent)

    def while_at_risk(self, values: Array) -> Array:
        """Sum the values over the places at whose times each row is at risk: the transpose."""
        values, n_rows = values[..., ::-1], len(self.order)
        if self.is_nested:
            return values.cumsum(axis=-1).take(n_rows - 1 - self.first, axis=-1)
        sums = _running_sums(values)
        return _difference(sums, n_rows - self.first, sums, n_rows - self.end)

    def tied(self, values: Array) -> Array:
        """Sum the values over each place's time."""
        if not self.has_ties:
            return values
        sums = _running_sums(values)
        return _difference(sums, self.last, sums, self.first)
