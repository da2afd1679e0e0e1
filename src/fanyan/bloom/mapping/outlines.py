"""Areas on the ellipsoid, and outlines that are whole across blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.windows import Window

import fanyan
from fanyan.bloom.mapping.spans import SPAN, joined, number_patches, patch_polygons
from fanyan.files.boxes import near_longitude
from fanyan.files.geopackage import Features
from fanyan.imagery.grids import Grid
from fanyan.imagery.planes.spans import true_spans

_KNOTS = 33  # places along each side at which the area is computed; it varies slowly between them
_BATCH = 500_000  # spans held before their outlines are handed on

Sink = Callable[[Features], None]


class PixelAreas:
    """The ground area of a pixel anywhere in a grid, in any CRS. It is NaN without one."""

    def __init__(self, grid: Grid) -> None:
        self.spacing = grid.height / (_KNOTS - 1), grid.width / (_KNOTS - 1)
        self.knots = np.full((_KNOTS, _KNOTS), np.nan)
        if grid.crs:
            rows, columns = np.indices(self.knots.shape).reshape(2, -1) * np.vstack(self.spacing)
            down = grid.geocentric(rows + 0.5, columns) - grid.geocentric(rows - 0.5, columns)
            across = grid.geocentric(rows, columns + 0.5) - grid.geocentric(rows, columns - 0.5)
            self.knots.flat[:] = np.linalg.norm(np.cross(down, across, axis=0), axis=0) / 1e6

    def km2(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The area of one pixel at each of these places, in pixel coordinates."""
        down, across = rows / self.spacing[0], columns / self.spacing[1]
        top, left = (each.astype(int).clip(0, _KNOTS - 2) for each in (down, across))
        upper, lower = (
            self.knots[row, left] * (left + 1 - across)
            + self.knots[row, left + 1] * (across - left)
            for row in (top, top + 1)
        )
        return upper + (down - top) * (lower - upper)


class Traced(NamedTuple):
    """The spans of the patches that lie `whole` in a block, and of those that its edge `cut`."""

    whole: np.ndarray
    cut: np.ndarray


def trace(probability: np.ndarray, mask: np.ndarray, window: Window) -> Traced:
    """A block's mask as spans in the scene, each with the `total` of its pixels' probability."""
    if not mask.any():
        return Traced(np.empty(0, SPAN), np.empty(0, SPAN))
    rows, starts, lengths = true_spans(mask)
    spans = np.empty(len(rows), SPAN)
    spans["row"], spans["start"] = rows + window.row_off, starts + window.col_off
    spans["stop"] = spans["start"] + lengths
    spans["total"] = np.add.reduceat(probability[mask], lengths.cumsum() - lengths, dtype=float)
    at_edge = (rows == 0) | (rows == window.height - 1)
    at_edge |= (starts == 0) | (starts + lengths == window.width)
    patches = number_patches(spans)
    cut = np.bincount(patches, at_edge)[patches] > 0
    return Traced(spans[~cut], spans[cut])


class Outlines:
    """Joins the patches of blocks, and hands them to `sink` in batches, the largest first.

    A batch is in the grid's CRS, with the columns `km2`, `pixels`, the mean `probability`, and the
    `longitude` and `latitude` of the centre of area. Then come the `shared` texts.
    """

    def __init__(self, grid: Grid, sink: Sink, shared: Mapping[str, str]) -> None:
        self.grid, self.sink, self.shared = grid, sink, shared
        self.areas = PixelAreas(grid)
        self.count = 0
        self._whole, self._cut = [np.empty(0, SPAN)], [np.empty(0, SPAN)]

    def add(self, traced: Traced) -> None:
        """Take a block's patches. Those that touch its edge wait for `close`."""
        self._cut.append(traced.cut)
        self._whole.append(traced.whole)
        if sum(map(len, self._whole)) > _BATCH:
            self._flush()

    def close(self) -> None:
        """Join the cut patches. The sink is called at least once, if only with no rows."""
        self._whole += self._cut
        self._flush()

    def _flush(self) -> None:
        spans, self._whole = joined(np.concatenate(self._whole)), []
        patches, lengths = number_patches(spans), spans["stop"] - spans["start"]
        pixels = np.bincount(patches, lengths)
        self.count += len(pixels)
        x = np.bincount(patches, lengths * (spans["start"] + lengths / 2)) / pixels
        y = np.bincount(patches, lengths * (spans["row"] + 0.5)) / pixels
        order = np.lexsort((x, y, -pixels))
        polygons = patch_polygons(spans, patches)
        placed = shapely.transform(polygons, lambda xy: np.c_[self.grid.places(xy[:, 1], xy[:, 0])])
        centres = self.grid.degrees(y, x) if self.grid.crs else np.full((2, len(x)), np.nan)
        fields = {
            "km2": (pixels * self.areas.km2(y, x)).round(8),
            "pixels": pixels.astype(int),
            "probability": (np.bincount(patches, spans["total"]) / pixels).round(3),
            "longitude": near_longitude(centres[0]).round(6),
            "latitude": centres[1].round(6),
        }
        fields = {name: values[order] for name, values in fields.items()}
        fields |= {name: np.full(len(order), text, object) for name, text in self.shared.items()}
        self.sink(Features(placed[order], fields, self.grid.crs))


def as_frame(batches: Sequence[Features]) -> "fanyan.hints.GeoDataFrame":
    """All that a sink was given, as one table."""
    import geopandas as gpd

    shapes, columns, systems = zip(*batches, strict=True)
    fields = {name: np.concatenate([part[name] for part in columns]) for name in columns[0]}
    frame = gpd.GeoDataFrame(fields, geometry=np.concatenate(shapes), crs=systems[0])
    return frame.astype({name: "str" for name in fields if fields[name].dtype == object})
