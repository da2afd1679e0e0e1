"""The time series, growth rate, seasonal cycle and zonal means of the soundings of a region."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from fanyan.gas.level2.trends import MID_MONTHS, SHORTEST_MONTHS, Estimate, Monthly, monthly_means
from fanyan.gas.physics.atmosphere import TARGETS
from fanyan.notes import Note, listed, warning
from fanyan.report.maps import degrees_label

# Judgements: places so small that it matters little where in one a sounding falls, yet large
# enough to be seen again; and zones within which the seasons are much the same.
PLACE_DEGREES, ZONE_DEGREES = 2, 10
_ROWS, _COLUMNS = 180 // PLACE_DEGREES, 360 // PLACE_DEGREES
_ZONES = np.arange(-90, 90, ZONE_DEGREES) + ZONE_DEGREES / 2  # their middles
_LEAST_SCATTER = 0.001  # of the column; a judgement: no satellite is more precise
_MOST_LEFT_OUT = 0.25  # a judgement: a series that leaves out more of the data warns of it


@dataclass(frozen=True, eq=False)
class GasSeries:
    """One gas in time.

    Attributes
    ----------
    region
        The mean by area of the zones of the `core`, in the months when all of them were seen.
    zones
        Each zone's own, by the latitude of its middle.
    plain
        The mean of each month's soundings, which follows the sampling too.
    used
        The share of the places' monthly means that is behind `region`.
    """

    name: str
    region: Monthly
    zones: dict[float, Monthly]
    core: list[float]
    plain: pd.Series
    used: float
    products: list[str]

    @property
    def zonal(self) -> pd.DataFrame:
        """The zones' means, with a row for each month and a column for each zone."""
        means = {middle: pd.Series(zone.values, zone.months) for middle, zone in self.zones.items()}
        return pd.DataFrame(means)

    @property
    def latitudes(self) -> list[str]:
        """The stretches of latitude that the `core` covers."""
        breaks = np.flatnonzero(np.diff(self.core) > ZONE_DEGREES) + 1
        return [zone_name(list(run)) for run in np.split(np.array(self.core), breaks)]

    def notes(self) -> list[Note]:
        """Its growth and its seasonal cycle, or why they cannot be told."""
        growth, season, months = self.region.growth(), self.region.season(), self.plain.index
        values = {"target": TARGETS[self.name], "growth": growth, "shortest": SHORTEST_MONTHS}
        values |= {"months": np.ptp(months) + 1, "used": self.used}
        values |= {"first": month_name(self.region.months[0])}
        values |= {"last": month_name(self.region.months[-1])}
        if growth.known:
            found = Note(
                "{target.label} changed by {growth.value:+.2f} ± {growth.margin:.2f} {target.unit} "
                "a year (90% interval) from {first} to {last}, comparing like seasons at the "
                "places seen in {zones}.",
                zones=self.latitudes,
                **values,
            )
        elif np.ptp(months) + 1 < SHORTEST_MONTHS:
            found = Note(
                "The record of {target.label} is too short to tell a growth rate or a seasonal "
                "cycle: it spans {months} of the {shortest} months that they need.",
                **values,
            )
        else:
            found = Note(
                "The record of {target.label} is too sparse to tell a growth rate or a seasonal "
                "cycle: too few places were seen again in the same month of another year.",
                **values,
            )
        notes = [found]
        if season:
            cycle = season.at(MID_MONTHS)
            swing = Note(
                "Its seasonal cycle spans {size.value:.2f} ± {size.margin:.2f} {target.unit}, "
                "highest in month {high} and lowest in month {low}.",
                size=season.swing,
                high=cycle.argmax() + 1,
                low=cycle.argmin() + 1,
                **values,
            )
            notes.append(swing)
        elif growth.known:
            notes.append(Note("Its seasonal cycle cannot be told, since a season is never seen."))
        if len(months) > 1 and self.used < 1 - _MOST_LEFT_OUT:
            partial = warning(
                "the series of {target.label} rests on {used:.0%} of the data. The other places "
                "were not seen regularly enough to compare.",
                **values,
            )
            notes.append(partial)
        if len(self.products) > 1:
            mixed = warning(
                "the maps of {target.label} mix {products}, whose biases differ. The series "
                "allows for that.",
                products=listed(self.products),
                **values,
            )
            notes.append(mixed)
        return notes

    def table(self) -> pd.DataFrame:
        """A row for each month of the region, and then of each zone. A gap is an empty row."""
        parts = []
        for part, middles, monthly in [
            ("region", self.core, self.region),
            *(("zone", [middle], monthly) for middle, monthly in self.zones.items()),
        ]:
            row: dict[str, object] = {"gas": self.name, "unit": TARGETS[self.name].unit}
            row["part"], (row["south"], row["north"]) = part, edges(middles)
            seen = {"mean": monthly.values, "standard_error": monthly.standard_errors}
            months = np.arange(min(monthly.months, default=0), max(monthly.months, default=-1) + 1)
            columns = pd.DataFrame(seen, monthly.months).reindex(months).to_dict("list")
            parts.append(pd.DataFrame(row | {"month": [*map(month_name, months)]} | columns))
        return pd.concat(parts, ignore_index=True)

    def to_dataset(self) -> xr.Dataset:
        """Its arrays, with CF attributes. What cannot be told is NaN."""
        target, season = TARGETS[self.name], self.region.season()
        month = self.plain.index.to_numpy()
        series = pd.Series(self.region.values, self.region.months).reindex(month)
        growths = [self.zones[z].growth() if z in self.zones else Estimate() for z in _ZONES]
        cycle = season.at(MID_MONTHS) if season else np.full(12, np.nan)
        found = xr.Dataset()

        def add(key: str, axes: list[str], values: ArrayLike, words: str, per: str = "") -> None:
            about = {"long_name": f"{target.label}: {words}", "units": target.unit + per}
            found[f"{self.name}_{key}"] = axes, np.asarray(values), about

        add("series", ["month"], series, "monthly mean over a fixed set of places")
        add(
            "zonal_mean", ["month", "zone"], self.zonal.reindex(month, columns=_ZONES), "zonal mean"
        )
        add("seasonal_cycle", ["calendar_month"], cycle, "departure from the annual mean")
        for key, axes, (value, margin) in (
            ("growth_rate", [], self.region.growth()),
            ("zonal_growth_rate", ["zone"], np.transpose(growths)),
        ):
            add(key, axes, value, "growth rate", " year-1")
            add(f"{key}_margin", axes, margin, "half width of its 90% interval", " year-1")
        return found.assign_coords(
            month=("month", month.astype("M8[M]").astype("M8[s]"), {"long_name": "month"}),
            zone=("zone", _ZONES, {"long_name": "middle of the zone", "units": "degree"}),
            calendar_month=("calendar_month", np.arange(1, 13), {"long_name": "month of the year"}),
        )


class MonthlySums:
    """For each gas, product and month: each place's count and sums of values, squares and dates."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str, int], np.ndarray]
        self._sums = defaultdict(lambda: np.zeros((4, _ROWS * _COLUMNS)))

    def add(self, rows: pd.DataFrame, product: str) -> None:
        """Count in some good soundings."""
        north = np.floor((rows.latitude.to_numpy() + 90) / PLACE_DEGREES).astype(int)
        east = np.floor((rows.longitude.to_numpy() + 180) / PLACE_DEGREES).astype(int)
        place, time = north.clip(0, _ROWS - 1) * _COLUMNS + east % _COLUMNS, rows.time.to_numpy()
        # The calendar is slow, so it is asked once for each day, and not for each sounding.
        day_of_row, days = pd.factorize(time.astype("M8[D]").astype(int))
        months = days.astype("M8[D]").astype("M8[M]")
        for month, at in pd.Series(place).groupby(months.astype(int)[day_of_row]).indices.items():
            start, end = np.array([month, month + 1], "M8[M]").astype(time.dtype)
            elapsed = (time[at] - start) / (end - start)
            for name in TARGETS:
                values = rows[name].to_numpy()[at]
                if (known := ~np.isnan(values)).any():
                    sums, values = self._sums[name, product, int(month)], values[known]
                    places, terms = place[at[known]], (None, values, values**2, elapsed[known])
                    for total, added in zip(sums, terms, strict=True):
                        total += np.bincount(places, added, len(total))

    def series(self) -> Iterator[GasSeries]:
        """Those of the gases that have soundings."""
        for name in TARGETS:
            keys = [key for key in self._sums if key[0] == name]
            if not keys:
                continue
            zones, areas, counts = {}, {}, {}
            for number, middle in enumerate(_ZONES):
                if len(rows := self._zone(keys, number)):
                    zones[middle], used = _zonal_means(rows)
                    areas[middle] = rows[used].groupby("cell").area.first().sum()
                    counts[middle] = rows[used].month.value_counts()
            core, region = _regional_means(zones, areas)
            totals = pd.DataFrame([self._sums[key].sum(1) for key in keys], [k[2] for k in keys])
            count, total, *_ = totals.groupby(level=0).sum().T.to_numpy()
            plain = pd.Series(total / count, sorted(set(totals.index)))
            behind = sum(counts[middle][region.months].sum() for middle in core)
            share = behind / sum(np.count_nonzero(self._sums[key][0]) for key in keys)
            products = sorted({product for _, product, _ in keys if product})
            yield GasSeries(name, region, zones, core, plain, share, products)

    def _zone(self, keys: list[tuple[str, str, int]], number: int) -> pd.DataFrame:
        """The monthly mean of each place in a zone. Each product's places are its own."""
        size = _COLUMNS * ZONE_DEGREES // PLACE_DEGREES
        sums = np.array([self._sums[key][:, number * size : (number + 1) * size] for key in keys])
        key, cell = np.nonzero(sums[:, 0])
        count, total, squares, elapsed = sums[key, :, cell].T
        _, products, months = map(np.array, zip(*keys, strict=True))
        latitude = ((number * size + cell) // _COLUMNS + 0.5) * PLACE_DEGREES - 90
        rows = {"cell": cell, "place": pd.factorize(products)[0][key] * size + cell}
        rows |= {"month": months[key], "elapsed": elapsed / count, "value": total / count}
        rows |= {"weight": _weights(count, total, squares), "area": np.cos(np.radians(latitude))}
        return pd.DataFrame(rows)


def _weights(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Of the places' monthly means, by their inverse variance.

    A judgement: soundings share an error as large as their own scatter, so many count as few. And
    a small scatter proves little, so it is taken as no less than the typical one.
    """
    variance = pd.Series((squares - total**2 / count) / np.where(count > 1, count - 1, np.nan))
    typical = np.fmax(variance.median(), (_LEAST_SCATTER * np.max(total / count, initial=0)) ** 2)
    return count / (count + 1) * typical / np.fmax(variance.to_numpy(), typical)


def _zonal_means(rows: pd.DataFrame) -> tuple[Monthly, np.ndarray]:
    """A zone's means. Once its cycle is known, each value is moved to the middle of its month."""
    monthly, used = monthly_means(rows)
    if season := monthly.season():
        month, elapsed = rows.month.to_numpy(), rows.elapsed.to_numpy()
        since_middle = season.at(month + elapsed) - season.at(month + 0.5)
        since_middle += monthly.growth().value * (elapsed - 0.5) / 12
        return monthly_means(rows.assign(value=rows.value - since_middle))
    return monthly, used


def _regional_means(
    zones: dict[float, Monthly], areas: dict[float, float]
) -> tuple[list[float], Monthly]:
    """The zones that are seen regularly, and their mean in the months that they all have.

    Nothing is filled in, so a zone that is dark in winter cannot come and go. Zones join, the most
    regular first, if that raises the area times the square of the number of months that remain.
    """
    order = sorted(zones, key=lambda middle: (-len(zones[middle].months), -areas[middle]))
    core, months = order[:1], zones[order[0]].months
    for middle in order[1:]:
        shared, area = (
            np.intersect1d(months, zones[middle].months),
            sum(map(areas.__getitem__, core)),
        )
        if (area + areas[middle]) * len(shared) ** 2 >= area * len(months) ** 2:
            core, months = [*core, middle], shared
    shares = np.array([areas[middle] for middle in core]) / sum(areas[middle] for middle in core)
    parts = [zones[middle].during(months) for middle in core]
    values = np.tensordot(shares, [part.values for part in parts], 1)
    covariance = np.tensordot(shares**2, [part.covariance for part in parts], 1)
    return sorted(core), Monthly(months, values, covariance)


def edges(middles: list[float]) -> tuple[float, float]:
    """The south and the north of some zones."""
    return min(middles) - ZONE_DEGREES / 2, max(middles) + ZONE_DEGREES / 2


def zone_name(middles: list[float]) -> str:
    """Of neighbouring zones, as in 30°N–50°N."""
    return "–".join(degrees_label(edge, 3600, "NS") for edge in edges(middles))


def month_name(month: int) -> str:
    """As in 2021-03."""
    return str(np.datetime64(int(month), "M"))
