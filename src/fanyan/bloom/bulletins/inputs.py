"""The maps that `predict` and `detect` wrote, each with the day on which it was taken."""

from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import pandas as pd

from fanyan.bloom.mapping.areas import KINDS, RED_EDGE, SURE
from fanyan.bloom.models.detector import SURE_LEVELS
from fanyan.bloom.options import BulletinOptions
from fanyan.core.batches import FAILED, UNFINISHED
from fanyan.errors import FanyanError
from fanyan.files.boxes import near_longitude
from fanyan.files.dates import parse_times
from fanyan.files.days import day_in_name, local_day
from fanyan.files.marks import SIMULATED
from fanyan.files.sources import distinct_sources, files_in
from fanyan.files.tables import read_table
from fanyan.imagery.grids import Grid
from fanyan.imagery.radiometry import stated_time
from fanyan.imagery.rasters import Raster, open_raster
from fanyan.notes import Note, listed, warning
from fanyan.options import DateOrder

_FLAGS = ".flags.tif"
_Cells = dict[str, str]  # a row of summary.csv


@dataclass(frozen=True)
class SceneMap:
    """One scene's map on disk. It holds no file open, since a bulletin may have thousands.

    Attributes
    ----------
    sure
        The probability above which its bloom is certain.
    lacks_red_edge
        Whether it records that its image had no such band.
    tells_kinds
        Whether its flags tell floating algae from discoloured water.
    warnings
        What the folder's summary says against it.
    """

    path: Path
    grid: Grid
    day: date
    sure: float
    method: str
    validated: bool
    simulated: bool
    lacks_red_edge: bool
    tells_kinds: bool
    warnings: str

    @property
    def flags(self) -> Path:
        """The file of its flags."""
        return self.path.with_suffix(_FLAGS)


def find_maps(options: BulletinOptions) -> tuple[list[SceneMap], list[Note]]:
    """The maps among the folders and files that were given, by day, and what was left out."""
    paths = distinct_sources(options.maps, _in_folder)
    paths = [path for path in paths if not path.name.endswith(_FLAGS)]
    summaries = {folder: _summary(folder) for folder in {path.parent for path in paths}}
    rasters, others = dict[Path, Raster](), list[str]()
    for path in paths:
        if not path.exists():
            raise FanyanError("{path} does not exist.", path=path)
        raster = open_raster(path)
        if raster.descriptions[:2] == ("probability", "bloom"):
            rasters[path] = _checked(raster, path)
        else:
            others.append(path.name)
    rows = {path: summaries[path.parent].get(_key(path.stem), {}) for path in rasters}
    finished = [path for path in rasters if rows[path].get("status") != UNFINISHED]
    if not finished:
        raise FanyanError(
            "No bloom map was found. Give the folder that {fanyan bloom predict} or "
            "{fanyan bloom detect} wrote."
        )

    order, first = options.date_order, rasters[finished[0]].grid.longitude
    days = {path: _day(path, rasters[path], rows[path], first, order) for path in finished}
    if undated := [path.name for path, day in days.items() if day is None]:
        raise FanyanError(
            "These maps have no date: {names}. Type it in the column `time` of summary.csv, as "
            "2021-03-04, or put it in the names of their files.",
            names=listed(undated),
        )
    maps = [_described(path, rasters[path], rows[path], day) for path, day in days.items() if day]
    if len({each.simulated for each in maps}) > 1:
        raise FanyanError(
            "These maps are of simulated images, and the others of real ones: {names}. Keep them "
            "apart.",
            names=listed(each.path.name for each in maps if each.simulated),
        )
    notes = _left_out([row for summary in summaries.values() for row in summary.values()], others)
    if older := [p.name for p in finished if _lacks_range(rasters[p])]:
        said = Note(
            "These maps do not record their range, which was taken between the probabilities 0.1 "
            "and 0.9: {names}.",
            names=listed(older, 3),
        )
        notes.append(said)
    return sorted(maps, key=lambda each: (each.day, each.path.name, each.path)), notes


def _in_folder(folder: Path) -> list[Path]:
    """The GeoTIFFs in a folder, or the maps of its own scenes if it is a run."""
    folder = folder / "maps" if (folder / "run.json").exists() else folder
    return [path for path in files_in(folder) if path.suffix == ".tif"]


def _key(name: str) -> str:
    """A scene's name as it survives Excel, which saves 0422 as 422."""
    return name.lstrip("0") if name.isdecimal() else name


def _summary(folder: Path) -> dict[str, _Cells]:
    """The rows of a folder's summary by their `_key`, with whatever people have typed there."""
    if not (folder / "summary.csv").exists():
        return {}
    cells = read_table(folder / "summary.csv", text=lambda column: True).cells.fillna("")
    return {_key(row.get("name", "")): row for row in cells.to_dict("records")}


def _checked(raster: Raster, path: Path) -> Raster:
    if raster.grid.crs is None:
        raise FanyanError(
            "{path.name} has no coordinate system, so its areas are unknown. Map an image that "
            "has one.",
            path=path,
        )
    flags = path.with_suffix(_FLAGS)
    if not flags.exists() or open_raster(flags).grid != raster.grid:
        raise FanyanError(
            "{path.name} needs {flags.name} beside it, on the same grid, to tell cloud from land.",
            path=path,
            flags=flags,
        )
    return raster


def _day(
    path: Path, raster: Raster, row: _Cells, near: float, order: DateOrder | None
) -> date | None:
    """The day of the scene's own time, else that in the summary, else that in its name.

    Scenes either side of the date line keep the calendar of the longitude `near`.
    """
    time: datetime | None = stated_time(raster.tags)
    named = day_in_name(path.name)
    if time is None and row.get("time"):
        where = Note("The time of {name} in summary.csv", name=path.stem)
        try:
            time = parse_times(pd.Series([row["time"]]), order=order, where=where)[0]
        except FanyanError:
            if not named:  # else it settles a date that Excel has saved as 03/04/2021
                raise
    if time is None or pd.isna(time):
        return named
    return local_day(time, float(near_longitude(raster.grid.longitude, near)))


def _lacks_range(raster: Raster) -> bool:
    """Whether it is an older map by a run, which may have widened the usual range."""
    return SURE not in raster.tags and raster.tags.get("validated") == "yes"


def _described(path: Path, raster: Raster, row: _Cells, day: date) -> SceneMap:
    return SceneMap(
        path.absolute(),
        raster.grid,
        day,
        sure=float(raster.tags.get(SURE, SURE_LEVELS[0])),
        method=raster.tags.get("method", ""),
        validated=raster.tags.get("validated") == "yes",
        simulated=SIMULATED in raster.tags,
        lacks_red_edge=raster.tags.get(RED_EDGE) == "no",
        tells_kinds=raster.tags.get(KINDS) == "yes",
        warnings=row.get("warnings", ""),
    )


def _left_out(rows: list[_Cells], others: list[str]) -> list[Note]:
    notes = []
    if missing := [row.get("name") for row in rows if row.get("status") in (FAILED, UNFINISHED)]:
        names = listed(missing)
        notes.append(
            warning("these images were not mapped, and are missing: {names}.", names=names)
        )
    if others:
        notes.append(Note("Left out what is no bloom map: {names}.", names=listed(others, 3)))
    return notes
