"""Annual or monthly maps, built up piece by piece."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fanyan.core.results import REPORT, Result, load_and_write
from fanyan.errors import FanyanError
from fanyan.files.boxes import Box
from fanyan.files.marks import simulated_mark
from fanyan.files.netcdf import ON_GRID, wgs_84, write_netcdf
from fanyan.files.tables import write_table
from fanyan.gas.level2.correction import Corrector
from fanyan.gas.level2.gridding.report import DrawnSoundings, maps_page
from fanyan.gas.level2.gridding.series import GasSeries, MonthlySums
from fanyan.gas.level2.inputs.products import (
    Tally,
    find_products,
    is_dataset,
    names_of,
    read_products,
    split_stations,
)
from fanyan.gas.options import Gridding
from fanyan.gas.physics.atmosphere import TARGETS
from fanyan.imagery.styles import Ramp
from fanyan.notes import Note, as_lines, listed, sentences, warning
from fanyan.options import takes

MAX_CELLS = 40_000_000  # over all periods; their sums then take 2 GB
_NUMPY_UNITS = {"year": "M8[Y]", "month": "M8[M]"}
_FEW_CELLS = 50  # a judgement: a map of fewer is coarse, if each has as many soundings to split
_WORLD = Box(-180, -90, 180, 90)


@takes(Gridding)
def grid(options: Gridding) -> xr.Dataset:
    """The mean, count and standard error of the good soundings in each cell and period.

    Beside them are each gas's monthly `_series`, `_growth_rate`, `_seasonal_cycle` and
    `_zonal_mean`, which compare like places and seasons. Memory follows the maps, not the
    soundings. The attribute `summary` counts what was left out, and the variable `partial` marks a
    period that the soundings do not span.

    Examples
    --------
    >>> import pandas as pd, fanyan
    >>> place = {"time": "2023-06-01T12:00Z", "latitude": 50.0, "longitude": 10.0}
    >>> maps = fanyan.gas.grid(pd.DataFrame(place | {"xco2": [420.0, 422.0]}), cell_degrees=90)
    >>> maps.xco2.sel(latitude=45, longitude=45).item()
    421.0
    """
    return load_and_write(_Maps(options), options)


@dataclass(eq=False)
class _Maps(Result[xr.Dataset]):
    options: Gridding
    series: list[GasSeries] = field(default_factory=list)
    sample: DrawnSoundings = field(default_factory=DrawnSoundings)
    suffixes = (".nc",)

    def companions(self) -> list[str]:
        return ["-series.csv", *REPORT]

    def files(self) -> Sequence[object]:
        return find_products(self.options.soundings)

    def load(self) -> xr.Dataset:
        options, corrector = self.options, Corrector.read(self.options.correction)
        box = _WORLD if options.bbox is None else Box.parse(options.bbox, in_degrees=True)
        sources, stations = split_stations(find_products(options.soundings))
        sums = _Sums(_NUMPY_UNITS[options.period], options.cell_degrees, box)
        monthly, tally, outside = MonthlySums(), Tally(), 0
        for piece in read_products(sources, tally, options.date_order):
            inside = box.holds(piece.rows.longitude, piece.rows.latitude)
            outside += int((~inside).sum())
            rows = corrector.apply(piece.rows[inside], piece.product, simulated=tally.simulated)
            sums.add(rows)
            monthly.add(rows, piece.product)
            self.sample.add(rows)
        counts = tally.notes()
        if outside:
            counts.append(Note("{count:,} good soundings lie outside {--bbox}.", count=outside))
        if stations:
            files = names_of(stations)
            counts.append(Note("Left out as ground stations: {files}.", files=files))
        if not sums.periods:
            why = sentences(note for note in counts if not note.important)
            raise FanyanError("No sounding is left to map. {why}", why=why)
        self.series = list(monthly.series())
        maps = sums.to_dataset()
        maps.update(xr.merge([each.to_dataset() for each in self.series], join="outer"))
        for each in self.series:
            if not each.region.growth().known:  # which would otherwise be the finding
                self.notes.append(_latest_map(maps, each.name, sums.unit))
            self.notes += each.notes()
        self.notes += [*sums.notes(), *corrector.notes(), *counts]
        if all(map(is_dataset, sources)):
            self.notes += options.unused("date_order")
        maps.attrs = {"summary": as_lines(self.notes)} | simulated_mark(tally.simulated)
        return maps

    def write(self, paths: Sequence[Path]) -> None:
        write_netcdf(self.loaded, paths[0], title="Gridded XCO2 and XCH4")
        for name in (each.name for each in self.series):
            Ramp(unit=TARGETS[name].unit).write_for(paths[0], name, self.loaded[name].to_numpy())
        periods = self.loaded.time.to_numpy().astype(_NUMPY_UNITS[self.options.period])
        page = maps_page(self.loaded, [*map(str, periods)], self.series, self.sample, self.notes)
        page.write(*paths[2:])
        table = pd.concat([each.table() for each in self.series]).round(3)
        write_table(table.assign(simulated=True) if page.simulated else table, paths[1])


def _latest_map(maps: xr.Dataset, name: str, unit: str) -> Note:
    """What the last map of a gas shows, and on how much each cell rests."""
    counts = maps[f"{name}_count"].to_numpy()
    last = np.flatnonzero(counts.any((1, 2)))[-1]
    seen = counts[last] > 0
    values = maps[name].to_numpy()[last][seen]
    return Note(
        "The map of {target.label} in {period} runs from {low:.1f} to {high:.1f} {target.unit}, "
        "with a median of {median:.1f}. Cells with soundings: {cells:,}, typically with "
        "{each:,.0f} each.",
        target=TARGETS[name],
        period=str(maps.time.to_numpy()[last].astype(unit)),
        low=values.min(),
        high=values.max(),
        median=np.median(values),
        cells=len(values),
        each=np.median(counts[last][seen]),
    )


class _Sums:
    """For each period, the count, sum and sum of squares of each gas in each cell."""

    def __init__(self, unit: str, cell_degrees: float, box: Box) -> None:
        self.unit, self.cell = unit, cell_degrees
        west = box.first_meridian
        self.latitudes = _edges(box.south, box.north, -90, cell_degrees)
        self.longitudes = _edges(west, west + box.width_deg, -180, cell_degrees)
        self.longitudes = self.longitudes[: round(360 / cell_degrees) + 1]
        self.shape = len(self.latitudes) - 1, len(self.longitudes) - 1
        self.periods: dict[np.datetime64, np.ndarray] = {}
        self.days: set[np.datetime64] = set()

    def add(self, rows: pd.DataFrame) -> None:
        """Count in some good soundings."""
        height, width = self.shape
        north = (rows.latitude.to_numpy() - self.latitudes[0]) // self.cell
        east = (rows.longitude.to_numpy() - self.longitudes[0]) % 360 // self.cell
        north, east = north.astype(int).clip(0, height - 1), east.astype(int).clip(0, width - 1)
        day_of_row, numbers = pd.factorize(rows.time.to_numpy().astype("M8[D]").astype(int))
        days = numbers.astype("M8[D]")
        self.days.update(days)
        periods, period_of_day = np.unique(days.astype(self.unit), return_inverse=True)
        # Departures from the prior keep the squares small.
        gases = np.stack([rows[name].to_numpy() - target.prior for name, target in TARGETS.items()])
        cells, period_of_row = north * width + east, period_of_day[day_of_row]
        for number, period in enumerate(periods):
            if period not in self.periods:
                if (len(self.periods) + 1) * height * width > MAX_CELLS:
                    raise FanyanError(
                        "The maps would have over {most:,} cells in all. Choose a larger {--cell}, "
                        "a smaller {--bbox}, or fewer periods.",
                        most=MAX_CELLS,
                    )
                self.periods[period] = np.zeros((len(TARGETS), 3, height * width))
            for sums, values in zip(self.periods[period], gases, strict=True):
                taken = (period_of_row == number) & ~np.isnan(values)
                for power in range(3):
                    np.add.at(sums[power], cells[taken], values[taken] ** power)

    def is_partial(self, period: np.datetime64) -> bool:
        """Whether a year lacks a month, or a month lacks its first, middle or last ten days."""
        days = pd.DatetimeIndex([day for day in self.days if day.astype(self.unit) == period])
        if self.unit == _NUMPY_UNITS["year"]:
            return days.month.nunique() < 12
        return np.minimum((days.day - 1) // 10, 2).nunique() < 3

    def notes(self) -> list[Note]:
        """What was mapped."""
        periods = sorted(self.periods)
        values = {"periods": listed(periods), "size": self.cell}
        notes = [Note("Mapped {periods} in cells of {size:g} degrees.", **values)]
        counts = sum(sums[:, 0].sum(0) for sums in self.periods.values())
        if (cells := np.count_nonzero(counts)) < _FEW_CELLS < np.sum(counts) / cells:
            advice = Note(
                "The soundings fill only {cells} of them. A smaller {--cell}, with {--bbox}, "
                "shows more.",
                cells=cells,
            )
            notes.append(advice)
        if partial := [period for period in periods if self.is_partial(period)]:
            bias = warning(
                "the soundings cover only part of {periods}, so those means have a seasonal bias.",
                periods=listed(partial),
            )
            notes.append(bias)
        return notes

    def to_dataset(self) -> xr.Dataset:
        """The maps, with CF attributes."""
        periods, axes = np.array(sorted(self.periods)), ("time", "latitude", "longitude")
        maps = _coordinates(periods, self.latitudes, self.longitudes)
        about = {"long_name": "whether the soundings span only part of the period"}
        meanings = {"flag_values": np.array([0, 1], "i1"), "flag_meanings": "whole partial"}
        maps["partial"] = "time", np.array([*map(self.is_partial, periods)], "i1"), about | meanings
        for gas, (name, target) in enumerate(TARGETS.items()):
            means, errors = np.empty((2, len(periods), *self.shape), "f4")
            counts = np.empty(means.shape, "i4")
            for at, period in enumerate(periods):
                count, total, squares = self.periods[period][gas].reshape(3, *self.shape)
                with np.errstate(invalid="ignore", divide="ignore"):
                    freedom = np.where(count > 1, count - 1, np.nan)
                    errors[at] = np.sqrt((squares - total**2 / count).clip(0) / freedom / count)
                    means[at], counts[at] = target.prior + total / count, count
            about = {"long_name": f"mean {target.label}", "units": target.unit} | ON_GRID
            maps[name] = axes, means, about | {"cell_methods": "time: latitude: longitude: mean"}
            maps[name].attrs["ancillary_variables"] = f"{name}_standard_error {name}_count"
            about["long_name"] = f"standard error of the mean {target.label}"
            maps[f"{name}_standard_error"] = axes, errors, about
            about = {"long_name": f"soundings of {target.label}", "units": "1"} | ON_GRID
            maps[f"{name}_count"] = axes, counts, about
        return maps


def _edges(low: float, high: float, origin: float, cell: float) -> np.ndarray:
    """Those of the world's cells that cover a span of degrees."""
    cell = 180 / round(180 / cell)
    first, last = np.round((np.array([low, high]) - origin) / cell, 6)
    return (origin + cell * np.arange(np.floor(first), np.ceil(last) + 1)).round(9)


def _coordinates(periods: np.ndarray, latitudes: np.ndarray, longitudes: np.ndarray) -> xr.Dataset:
    """A dataset of the periods and of the cells between these edges, with their bounds."""
    bounds = np.stack([periods, periods + 1], 1).astype("M8[s]")
    maps = xr.Dataset({"time_bounds": (("time", "bound"), bounds), "crs": wgs_84()})
    about = {"standard_name": "time", "axis": "T", "bounds": "time_bounds"}
    maps.coords["time"] = "time", bounds[:, 0], about
    for name, edges, units, axis in (
        ("latitude", latitudes, "degrees_north", "Y"),
        ("longitude", longitudes, "degrees_east", "X"),
    ):
        about = {"standard_name": name, "units": units, "axis": axis, "bounds": f"{name}_bounds"}
        maps.coords[name] = name, (edges[:-1] + edges[1:]) / 2, about
        maps[f"{name}_bounds"] = (name, "bound"), np.c_[edges[:-1], edges[1:]]
    return maps
