"""Soundings from a table, a vector file or a depth raster, placed on an image's grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import xarray as xr
from rasterio.windows import Window

from fanyan.depth.inputs.units import unit_sizes
from fanyan.depth.options import Direction, SoundingOptions
from fanyan.depth.photons.reading import holds_photons, is_cloud, is_photon_file
from fanyan.depth.photons.tracks import photon_points
from fanyan.errors import FanyanError
from fanyan.files.fill import without_fill
from fanyan.files.numbers import metres_per
from fanyan.files.points import Points, choose_crs, is_table, read_points
from fanyan.files.sources import as_list, name_path
from fanyan.files.tables import Table
from fanyan.files.writing import AnyPath
from fanyan.imagery.grids import Grid
from fanyan.imagery.rasters import is_raster, open_raster
from fanyan.imagery.scenes import Scene
from fanyan.notes import Note, sentences, tr

_DEPTH_ENGLISH = ("depth", "depths", "water depth", "dep", "sounding", "bathymetry")
_DEPTH = (*_DEPTH_ENGLISH, "水深", "深度", "水深值", "实测水深")
_HEIGHT = ("elevation", "elev", "height", "altitude", "高程", "海拔", "水底高程", "海底高程")
_UNCERTAINTY = ("uncertainty", "depth uncertainty", "不确定度", "水深不确定度")
_TRACK = ("track", "测线", "测线号")
_SUREST_M = 0.01  # a judgement: no sounding is better, and a weight must be finite
_DEEPEST_M = 11_000  # no sea is deeper, so a larger value is fill
_MOSTLY = 0.9  # a judgement: row numbers may start again, as for each line of a survey
_MOST_CELLS, _BLOCK_CELLS = 4_000_000, 256  # of a raster: kept in memory, and across one read


@dataclass(frozen=True, eq=False)
class Soundings:
    """One median value in metres for each sounded pixel, row by row, with the file's own sign.

    Attributes
    ----------
    heights
        Whether the file calls them heights, so that positive values are not depths.
    positive
        Which way the user says that they point.
    lines
        The value in metres of each row of a table, under the row's number, and its `pixel` as a
        place in `values`. None for a raster, and for photons.
    uncertainty_m, tracks
        Each pixel's standard error and the number of its track, if the table has such columns.
    """

    name: str
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    heights: bool
    positive: Direction | None
    notes: list[Note]
    lines: pd.DataFrame | None
    uncertainty_m: np.ndarray | None = None
    tracks: np.ndarray | None = None


def split_photons(image: Any, soundings: Any) -> tuple[Any, Any]:
    """The images and the soundings, when granules that stand among the images join the last one.

    That is how a command line reads ``reef.tif ATL03_*.h5``.
    """
    if not (isinstance(image, list | tuple) and is_photon_file(soundings)):
        return image, soundings
    granules = [source for source in image if is_photon_file(source)]
    if not 0 < len(granules) < len(image):
        return image, soundings
    return [source for source in image if not is_photon_file(source)], [*granules, soundings]


def read_soundings(source: Any, scene: Scene, options: SoundingOptions) -> Soundings:
    """Read soundings and find their pixels, or say why none has one.

    `source` is the path of a table, a vector file or a depth raster, or its pandas or xarray form.
    Photons of ICESat-2 are searched for the seafloor first, and may be a list of files.
    """
    return read_onto(source, scene.grid, scene.name, options)


def read_onto(source: Any, grid: Grid, grid_name: str, options: SoundingOptions) -> Soundings:
    """As `read_soundings`, for the grid of any raster."""
    if grid.crs is None:
        raise FanyanError(
            "{name} has no coordinate system, so soundings cannot be placed on it. Georeference "
            "it first.",
            name=grid_name,
        )
    are_photons = isinstance(source, list | tuple) or is_photon_file(source)
    if are_photons or isinstance(source, pd.DataFrame | xr.DataArray):
        is_grid = isinstance(source, xr.DataArray)
    else:
        is_grid = not is_table(source) and is_raster(source)
    if is_grid:
        points = _grid_points(source, grid, options.crs)
        points.notes.extend(options.unused("xy", "target"))
        column, kind = points.table.cells.columns[0], Note("cells")
    else:
        likely_crs = grid.crs.to_string()[:40]  # a code, or the start of a long definition
        if are_photons:
            points = photon_points(as_list(source), grid)
            points.notes.extend(options.unused("crs", "xy"))
        else:
            points = read_points(source, crs=options.crs, xy=options.xy, likely_crs=likely_crs)
            if are_photons := options.target is None and _are_photons(points):
                points = photon_points([source], grid)
        column = _depth_column(points, options.target)
        kind = Note("values of {column}", column=column)
    table, name = points.table, points.table.name
    values, notes = _metres(table, column)
    known = np.isfinite(values) & np.isfinite(points.x) & np.isfinite(points.y)
    rows, columns = grid.pixels(*points.to_crs(grid.crs))
    usable = known & (rows >= 0)
    if not known.any():
        raise FanyanError(
            "{name} has no row with both a place and a value in {column}.", name=name, column=column
        )
    if not usable.any():
        raise FanyanError(_no_overlap(points, grid, grid_name))
    by_pixel = pd.Series(values[usable]).groupby((rows * grid.width + columns)[usable])
    medians, lines, uncertainty_m, tracks = by_pixel.median(), None, None, None
    if not is_grid:
        cells = {"value": values[usable], "pixel": by_pixel.ngroup().to_numpy()}
        lines = pd.DataFrame(cells, table.cells.index[usable])
        if (errors := _uncertainty(table, column, usable)) is not None:
            medians[:], uncertainty_m = _weighted(lines.assign(weight=errors**-2.0))
            notes.append(Note("Soundings count less where their stated uncertainty is larger."))
        if (numbers := _track_numbers(table)) is not None:
            tracks = pd.Series(numbers[usable]).groupby(cells["pixel"]).first().to_numpy()
    if are_photons:  # the rows of their soundings are in no file, so a fault is named by its place
        lines = None
    if count := np.sum(~known):
        notes.append(Note("{count:,} soundings had no place or no value.", count=count))
    if count := np.sum(known & ~usable):
        notes.append(Note("{count:,} soundings lie outside the image.", count=count))
    counts = {"count": len(values), "kind": kind, "name": name, "pixels": len(medians)}
    read = Note("Read {count:,} {kind} from {name}, which fall on {pixels:,} pixels.", **counts)
    rows, columns = np.divmod(medians.index.to_numpy(), grid.width)
    heights, notes = column in table.find(_HEIGHT), [read, *points.notes, *notes]
    values = medians.to_numpy()
    return Soundings(
        name, rows, columns, values, heights, options.positive, notes, lines, uncertainty_m, tracks
    )


def _are_photons(points: Points) -> bool:
    """Whether a table holds photons as they were recorded, in which the floor is yet to be found.

    Tools that have found it keep the photons' columns, and add a depth or a height.
    """
    table = points.table
    if table.find(_DEPTH):
        return False
    if not table.find(_HEIGHT):
        return holds_photons(table)
    heights = table.find(["height"])
    if not (heights and points.crs.is_geographic):
        return False
    return is_cloud(points.x, points.y, table.numbers(heights[0]))


def _uncertainty(table: Table, depth_column: str, usable: np.ndarray) -> np.ndarray | None:
    """That of the `usable` rows in metres. A row that states none is as unsure as any."""
    for column in table.find(_UNCERTAINTY):
        sizes = metres_per(column) or unit_sizes(table, depth_column)
        try:
            errors = (table.numbers(column) * sizes)[usable]
        except FanyanError:  # words, such as "low"
            continue
        if (stated := (errors > 0) & (errors < _DEEPEST_M)).any():
            return np.where(stated, errors, errors[stated].max()).clip(min=_SUREST_M)
    return None


def _weighted(lines: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's weighted median and its error, which is no smaller for having many soundings.

    Those on one pixel share most of their error: the waves, the tide and the bed's slope.
    """
    lines = lines.sort_values(["pixel", "value"], ignore_index=True)
    weights = lines.groupby("pixel")["weight"]
    share = (weights.cumsum() / weights.transform("sum")).round(9)
    low, high = (
        lines[past].groupby("pixel")["value"].first() for past in (share >= 0.5, share > 0.5)
    )
    return (low + high).to_numpy() / 2, weights.mean().to_numpy() ** -0.5


def _track_numbers(table: Table) -> np.ndarray | None:
    """A number for each row's track. Rows that name none make one more."""
    for column in table.find(_TRACK):
        names = table.cells[column]
        is_heading = pd.api.types.is_float_dtype(names) and (names.dropna() % 1).any()
        if names.notna().any() and not is_heading:
            return pd.factorize(names, use_na_sentinel=False)[0]
    return None


def _depth_column(points: Points, target: str | None) -> str:
    """The column that the user names, that has a usual name, or that is left with no header."""
    table = points.table
    if target is None and not table.headed and not table.find((*_DEPTH, *_HEIGHT)):
        target = _column_after_places(points)
    names: tuple[str, ...] = (*_DEPTH, *_HEIGHT, "z")
    others = table.cells.select_dtypes("number").columns.difference(["geometry_z"])
    if "geometry_z" in table.cells and others.empty and not table.find(names):
        names = ("geometry_z",)
    column = table.column(names, chosen=target, what=Note("the depth"), option=Note("{--target}"))
    if column in points.columns:
        raise FanyanError(
            "Column {column} of {table.name} is a coordinate, so it is not the depth. Check "
            "{--target} and {--xy}.",
            column=column,
            table=table,
        )
    return column


def _column_after_places(points: Points) -> str:
    """In a file with no header: the one after the coordinates, or else the only one that can be."""
    table, names = points.table, list(points.table.cells)
    following = names[max(map(names.index, points.columns)) + 1 :][:1]
    possible = [name for name in names if name not in points.columns and _measures(table, name)]
    if following and following[0] in possible:
        return following[0]
    if len(possible) == 1:
        return possible[0]
    raise FanyanError(
        "{table.name} has no header, and no depth follows its coordinates in columns {places}. "
        "Give the number of the depth column with {--target}.",
        table=table,
        places=points.columns,
    )


def _measures(table: Table, column: str) -> bool:
    """Whether a column holds numbers other than those of the rows, or of the lines of a survey."""
    cells = table.cells[column].dropna()
    values = pd.to_numeric(cells.astype("str").str.replace(",", "."), "coerce").dropna()
    if len(values) <= len(cells) / 2:
        return False
    if len(values) < 2 or (values % 1).any():
        return True
    steps = np.diff(values)
    return max(np.mean(steps >= 0), np.mean(steps <= 0)) < _MOSTLY


def _metres(table: Table, column: str) -> tuple[np.ndarray, list[Note]]:
    """A column in metres, with NaN for fill."""
    sizes = unit_sizes(table, column)
    most = _DEEPEST_M / sizes.min(initial=np.inf)
    where = Note("{table.name}, column {column}", table=table, column=column)
    values, notes = without_fill(table.numbers(column), where, possible=(-most, most))
    for size in np.unique(sizes[sizes != 1]):
        said = {"name": column, "size": size}
        notes.append(Note("Converted {name} to metres, at {size:g} m to its unit.", **said))
    return values * sizes, notes


def _grid_points(source: AnyPath | xr.DataArray, image: Grid, crs: str | None) -> Points:
    """The centres of a depth raster's cells within the image; every n-th of a very fine one."""
    raster = open_raster(source)
    name = tr("the depth grid") if isinstance(source, xr.DataArray) else name_path(source).name
    # A second band is the uncertainty in a BAG file and in our own maps. More is an image.
    if len(raster.descriptions) > 2 and raster.descriptions[0] != "depth":
        raise FanyanError(
            "{name} has {count} bands, so it is not a depth raster. The image comes first and the "
            "soundings second.",
            name=name,
            count=len(raster.descriptions),
        )
    chosen, notes = choose_crs(name, raster.grid.crs, crs)
    to_raster = pyproj.Transformer.from_crs(image.crs, chosen, always_xy=True)
    window = raster.grid.covering(to_raster.transform_bounds(*image.bounds)) or raster.grid.whole
    step = int(np.sqrt(window.height * window.width / _MOST_CELLS)) + 1
    parts = []
    for block in raster.grid.part(window).blocks(_BLOCK_CELLS * step):
        top, left = window.row_off + block.row_off, window.col_off + block.col_off
        cells = raster.read(Window(left, top, block.width, block.height), [0])[0, ::step, ::step]
        rows, columns = np.nonzero(np.isfinite(cells))
        parts.append([top + rows * step + 0.5, left + columns * step + 0.5, cells[rows, columns]])
    rows, columns, values = np.hstack(parts)
    values = values * raster.scales[0] + raster.offsets[0]
    if count := np.count_nonzero(values == 0):
        notes.append(Note("Took {count:,} cells of exactly 0 to be fill.", count=count))
    x, y = raster.grid.places(rows[values != 0], columns[values != 0])
    column = f"value ({raster.unit})" if raster.unit else "value"
    return Points(Table(name, pd.DataFrame({column: values[values != 0]})), x, y, chosen, notes)


def _no_overlap(points: Points, grid: Grid, name: str) -> Note:
    """Where the soundings and the image each lie, and the likely cause."""
    to_points = pyproj.Transformer.from_crs(grid.crs, points.crs, always_xy=True)
    places = [points.x, points.y]
    problem = Note(
        "No sounding of {points.table.name} falls on {name}. In {points.crs.name} they span "
        "{span}, and the image {image_span}.",
        points=points,
        name=name,
        span=_span([*np.nanmin(places, axis=1), *np.nanmax(places, axis=1)]),
        image_span=_span(to_points.transform_bounds(*grid.bounds)),
    )
    swapped = replace(points, x=points.y, y=points.x)
    hint = Note("They would if x and y were swapped: name the columns, east first, with {--xy}.")
    if not points.table.headed and not _measures(points.table, points.columns[0]):
        hint = Note(
            "Column {column} only counts the rows: name the coordinates with {--xy=2,3}.",
            column=points.columns[0],
        )
    elif (grid.pixels(*swapped.to_crs(grid.crs))[0] < 0).all():
        hint = Note("Check {--crs}, and that this is the right image.")
    return sentences([problem, hint])


def _span(bounds: Sequence[float]) -> Note:
    return Note("x {box[0]:.8g} to {box[2]:.8g} and y {box[1]:.8g} to {box[3]:.8g}", box=bounds)
