"""Latitude-longitude grids, and a series of maps on one, as the forecasters see it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fanyan.chl.inputs.steps import TimeStep
from fanyan.errors import FanyanError
from fanyan.files.boxes import Box, near_longitude
from fanyan.notes import Note, Text

Bbox = str | Sequence[float]
MAX_VALUES = 10**9  # steps x rows x columns: 4 GB
_LONE_CELL_DEG = 1 / 24  # 4 km, as in the agencies' level-3 maps
# Judgements: the coordinates that are still degrees, and the gap that shows a seam.
_MOST_LATITUDE_DEG, _MOST_LONGITUDE_DEG, _SEAM_RATIO = 90.5, 540, 1.5
_SAME_WITHIN_CELLS = 0.1  # a judgement: more than a file's rounding, and less than any shift
_GOLDEN_FRACTION = 0.6180339887498949  # its multiples fall in with no period


@dataclass(frozen=True, eq=False)
class LatLonGrid:
    """The centres of the rows and of the columns, in degrees."""

    latitude: np.ndarray
    longitude: np.ndarray

    @property
    def cell_deg(self) -> np.ndarray:
        """The height and the width of a cell."""
        return np.array([cell_size_deg(self.latitude), cell_size_deg(self.longitude)])

    def box(self, margin_cells: float) -> Box:
        """The box that reaches so far beyond the outer centres, which must rise."""
        up, across = self.cell_deg * margin_cells
        south, north = np.clip([self.latitude[0] - up, self.latitude[-1] + up], -90, 90)
        return Box(self.longitude[0] - across, south, self.longitude[-1] + across, north)

    def matches(self, other: "LatLonGrid") -> bool:
        """Whether the two agree to a tenth of a cell."""
        return all(
            len(a) == len(b)
            and all(abs(near_longitude(a - b)) <= cell_size_deg(a) * _SAME_WITHIN_CELLS)
            for a, b in ((self.latitude, other.latitude), (self.longitude, other.longitude))
        )

    @property
    def extent(self) -> Note:
        """Its size and extent, for a message."""
        north, east = self.latitude, self.longitude
        return Note(
            "{grid.latitude.size:,} x {grid.longitude.size:,} cells, latitudes {box.south:.3f} to "
            "{box.north:.3f} and longitudes {box.west:.3f} to {box.east:.3f}",
            grid=self,
            box=Box(min(east), min(north), max(east), max(north)),
        )

    def check_size(self, maps: int) -> None:
        """Refuse so many maps on this grid, if they are too much to hold."""
        if maps * self.latitude.size * self.longitude.size > MAX_VALUES:
            raise FanyanError(
                "{maps:,} maps of {grid} are over the limit of {most:,} values. Choose a region "
                "with {--bbox}.",
                maps=maps,
                grid=self.extent,
                most=MAX_VALUES,
            )


@dataclass(frozen=True, eq=False)
class GridWindow(LatLonGrid):
    """A grid from south to north and from west to east, with its positions in a file's own."""

    rows: np.ndarray
    columns: np.ndarray

    def read(self, block: Callable[[slice, slice], np.ndarray]) -> np.ndarray:
        """Gather the window from `block(rows, columns)`, asking for no more than it needs."""
        rows, parts = slice(self.rows.min(), self.rows.max() + 1), []
        for run in np.split(self.columns, np.flatnonzero(abs(np.diff(self.columns)) > 1) + 1):
            values = block(rows, slice(run.min(), run.max() + 1))
            parts.append(values[..., (self.rows - rows.start)[:, None], run - run.min()])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


@dataclass(frozen=True, eq=False)
class Frame:
    """The grid and the consecutive steps of some maps, of which `first` is the first's number.

    An `index` counts steps from the first, and may pass the last.
    """

    grid: LatLonGrid
    step: TimeStep
    first: int

    def season(self, index: np.ndarray | int) -> np.ndarray:
        """The season of each step."""
        return self.step.season(self.first + index)

    def seasons_ahead(self, origins: np.ndarray, leads: int) -> np.ndarray:
        """The season of each step that is forecast, of shape (origins, leads)."""
        return self.season(origins[:, None] + np.arange(1, leads + 1))

    def date(self, index: np.ndarray | int) -> np.ndarray:
        """The first day of each step."""
        return self.step.start(self.first + index)

    def label(self, index: int | np.integer) -> str:
        """A step as people write it."""
        return self.step.label(self.first + int(index))

    def span(self, start: int, end: int) -> Note | str:
        """The steps from one index to another, both included, as people write them."""
        first, last = self.label(start), self.label(end)
        return first if start == end else Note("{first} to {last}", first=first, last=last)


@dataclass(frozen=True, eq=False)
class Series(Frame):
    """The maps that are forecast.

    Attributes
    ----------
    logs
        log10 of mg m-3, of shape (steps, pixels), with NaN where nothing was observed.
    water
        Which cells of the grid those pixels are, in row order.
    """

    logs: np.ndarray
    water: np.ndarray

    def __len__(self) -> int:
        return len(self.logs)

    @property
    def seasons(self) -> np.ndarray:
        """The season of every step."""
        return self.season(np.arange(len(self)))

    def head(self, steps: int) -> "Series":
        """The first steps alone."""
        return replace(self, logs=self.logs[:steps])

    def by_season(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each season, which steps are in it, and each pixel's mean then: 0 if never seen."""
        seasons = self.seasons
        for season in np.unique(seasons):
            logs = self.logs[seasons == season]
            yield seasons == season, np.nansum(logs, axis=0) / np.isfinite(logs).sum(axis=0).clip(1)

    def centres(self, pixels: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and the longitudes of these pixels."""
        rows, columns = np.nonzero(self.water)
        return self.grid.latitude[rows[pixels]], self.grid.longitude[columns[pixels]]

    def maps(self, values: np.ndarray) -> np.ndarray:
        """Values whose last axis is the pixels, laid out on the grid, with NaN elsewhere."""
        maps = np.full((*values.shape[:-1], *self.water.shape), np.nan, values.dtype)
        maps[..., self.water] = values
        return maps


def find_window(grid: LatLonGrid, bbox: Bbox | None, maps: int, name: Text) -> GridWindow:
    """The cells whose centres are in the box, or all, of the source called `name`.

    Latitudes may run either way, and longitudes from -180 to 180 or from 0 to 360. A window is
    refused if so many `maps` of it would be too large.
    """
    latitude, longitude = grid.latitude.astype(float), grid.longitude.astype(float)
    if not (latitude.size and longitude.size):
        raise FanyanError("{name} has an empty grid.", name=name)
    if not np.r_[abs(latitude) <= _MOST_LATITUDE_DEG, abs(longitude) <= _MOST_LONGITUDE_DEG].all():
        raise FanyanError(
            "The coordinates of {name} are not latitudes and longitudes in degrees.", name=name
        )
    rows, columns = np.argsort(latitude), np.argsort(longitude)
    gaps = np.diff(longitude[columns], append=longitude.min() + 360)
    if gaps.max() > _SEAM_RATIO * gaps[-1]:  # the region lies across the seam of the longitudes
        columns = np.roll(columns, -1 - gaps.argmax())
    if bbox is not None:
        box = Box.parse(bbox, in_degrees=True)
        rows = rows[(box.south <= latitude[rows]) & (latitude[rows] <= box.north)]
        eastward = (longitude - box.west) % 360
        columns = np.argsort(eastward)
        columns = columns[eastward[columns] <= box.width_deg]
    if not (rows.size and columns.size):
        raise FanyanError(
            "{name} covers {grid.extent}, which is outside the region wanted.", name=name, grid=grid
        )
    window = GridWindow(latitude[rows], np.unwrap(longitude[columns], period=360), rows, columns)
    window.check_size(maps)
    return window


def cell_size_deg(centres: np.ndarray) -> float:
    """The size of a cell in degrees, from the centres along one axis."""
    return float(np.median(abs(np.diff(centres)))) if len(centres) > 1 else _LONE_CELL_DEG


def steps_after(logs: np.ndarray, origin: int, count: int) -> np.ndarray:
    """So many rows of (steps, places) after the row `origin`, with NaN past the end."""
    steps = logs[origin + 1 : origin + 1 + count]
    return np.pad(steps, [(0, count - len(steps)), (0, 0)], constant_values=np.nan)


def evenly(items: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the items, in order, spread without falling in with any period."""
    if len(items) <= most:
        return items
    phase = np.arange(len(items))[::-1] * _GOLDEN_FRACTION % 1  # 0 for the last item
    return items[np.sort(np.argsort(phase)[:most])]
