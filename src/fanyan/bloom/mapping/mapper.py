"""One scene through a model, block by block, into a map, outlines, a picture and areas."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from rasterio.windows import Window

import fanyan
from fanyan.bloom.mapping.areas import (
    AREAS,
    DETAILS,
    KINDS,
    RED_EDGE,
    SURE,
    TALLY_SHAPE,
    in_words,
    is_inconclusive,
    least_area_km2,
    shore_bloom_km2,
    summarise,
    tally,
)
from fanyan.bloom.mapping.outlines import Outlines, PixelAreas, Sink, Traced, as_frame, trace
from fanyan.bloom.mapping.quicklook import Quicklook, without_haze
from fanyan.bloom.models.detector import THRESHOLD, BloomModel
from fanyan.bloom.options import DetectFiles, MapOptions, SceneOptions
from fanyan.bloom.water.haze import may_be_tide
from fanyan.bloom.water.history import History
from fanyan.bloom.water.indices import Index, indices_of
from fanyan.bloom.water.masks import Flag
from fanyan.bloom.water.overview import BLOCK, CELL, Overview, inner
from fanyan.core.maps import SceneResult
from fanyan.core.results import Row
from fanyan.files.geopackage import Features, new_layer
from fanyan.imagery.maps import Map, map_blocks, thinned
from fanyan.imagery.radiometry import TIME
from fanyan.imagery.scenes import Scene, day_of
from fanyan.imagery.styles import Bits, Lines, Ramp
from fanyan.notes import Note, tr, warning

_UNITS, _FLAG_UNITS = {"probability": "1", "bloom": "1"}, {"flags": "1"}
# Clear water has a colour, so that it differs from what was not seen.
_STYLE = Ramp(("#d6e6f2", "#fd8d3c", "#a50f15"), limits=(0, 1), outlines=Lines("#202020", True))


@dataclass(frozen=True, eq=False)
class Blooms:
    """One scene's result, as `predict` and `detect` give it.

    Parameters
    ----------
    map
        `probability` and `bloom`, both NaN on land, cloud and no data, any `indices`, and `flags`.
    outlines
        A polygon for each patch, with its `date`, `km2`, mean `probability` and centre.
    summary
        The scene's row of ``summary.csv``: its status, areas, notes and warnings.
    notes
        The notes and warnings, one by one.

    Examples
    --------
    >>> from fanyan.bloom.simulation import save, simulate
    >>> save(simulate(size=128, streaks=3), "sea.tif", "labels.tif")
    >>> list(fanyan.bloom.detect("sea.tif").map)
    ['probability', 'bloom', 'flags']
    """

    map: "fanyan.hints.Dataset"
    outlines: "fanyan.hints.GeoDataFrame"
    summary: "fanyan.hints.Series"
    notes: list[Note]


class _Block(NamedTuple):
    bands: np.ndarray
    tally: np.ndarray
    patches: Traced
    thumbnail: np.ndarray


@dataclass(eq=False)
class BloomResult(SceneResult[Blooms]):
    """The map of one scene, with its flags, its outlines, its quicklook and its areas.

    Parameters
    ----------
    opener
        Gives the scene, with its `bloom_bands`.
    history
        Gives what other dates say of the scene's land, if anything.
    """

    suffixes = (".tif",)
    columns = {"time": "str", "status": "str", **dict.fromkeys(AREAS, "float")}
    columns |= {"outlines": "Int64", "method": "str", "validated": "str"}
    columns |= dict.fromkeys(DETAILS, "float")

    model: BloomModel
    opener: Callable[[], Scene]
    options: SceneOptions
    block_size: int = BLOCK
    history: Callable[[Scene], History | None] = field(default=lambda scene: None)

    def open(self) -> Scene:
        return self.opener()

    def companions(self) -> Sequence[str]:
        return ".flags.tif", ".gpkg", ".png"

    def row(self) -> Row:
        return self._row

    def km2(self, column: str) -> float:
        """One of the row's `AREAS`, NaN if it is unknown."""
        return cast(float, self._row[column])

    def load(self) -> Blooms:
        import pandas as pd

        outlines: list[Features] = []
        raster = self._map(outlines.append).to_xarray()
        summary = pd.Series(self._row | self.note_cells())
        return Blooms(raster, as_frame(outlines), summary, self.notes)

    def write(self, paths: Sequence[Path]) -> None:
        raster, flags, vector, picture = paths
        cog = self.options.cog if isinstance(self.options, DetectFiles) else False
        with new_layer(vector, "blooms", "Polygon") as append:
            whole = self._map(append)
            mapped = replace(whole, units=self._units)
            flagged = replace(whole, units=_FLAG_UNITS, style=Bits(Flag))
            with (
                mapped.writing(raster, cog=cog) as map_file,
                flagged.writing(flags, cog=cog, dtype="uint8") as flags_file,
            ):
                for window, bands in whole.blocks:
                    map_file.write(bands[:-1], window=window)
                    flags_file.write(bands[-1:].astype(np.uint8), window=window)
        taken = f"{self.scene.time:%Y-%m-%d %H:%M}" if self.scene.time else self.date
        caption = [taken] if taken else []
        if self.scene.simulated:
            caption.append(tr("Simulated"))
        self.quicklook.write(picture, " | ".join([*caption, self.notes[0].text]))

    @property
    def date(self) -> str:
        """The local day of the scene's time, else the day in its name, else nothing."""
        return str(day_of(self.scene) or "")

    @cached_property
    def _indices(self) -> dict[str, Index]:
        names = self.options.index_names() if isinstance(self.options, MapOptions) else []
        return indices_of(self.scene, names)

    @property
    def _units(self) -> dict[str, str]:
        return _UNITS | dict.fromkeys(self._indices, "1")

    def _map(self, sink: Sink) -> Map:
        """The bands and the flags, still to be computed. `sink` gets the outlines, in parts."""
        tags = self.model.origin | {"flags": Flag.legend()} | self.marks()
        tags[SURE] = str(self.model.sure_)
        tags[RED_EDGE] = "yes" if "rededge" in self.scene.bands else "no"
        tags[KINDS] = "yes" if self.model.tells_kinds else "no"
        if self.scene.time:
            tags[TIME] = self.scene.time.isoformat()
        fields = {"date": self.date, "validated": tags["validated"]}
        outlines = Outlines(self.scene.grid, sink, fields)
        return Map(self.scene.grid, self._units | _FLAG_UNITS, self._blocks(outlines), tags, _STYLE)

    def _blocks(self, outlines: Outlines) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield the bands. After the last block, the row, the notes and the picture are ready."""
        scene, size, scheduler = self.scene, self.block_size, self.options.scheduler
        history, indices = self.history(scene), list(self._indices.values())
        overview = self.model.overview(scene, self.options, size, history)
        self.quicklook = Quicklook(scene.grid, kinds=self.model.tells_kinds)
        total = np.zeros(TALLY_SHAPE)
        work = partial(
            _map_block, self.model, overview, indices, outlines.areas, self.quicklook.step
        )
        label = tr("Mapping {name}", name=scene.name)
        done = map_blocks(
            work, scene, halo=CELL, block_size=size, scheduler=scheduler, label=label, last=True
        )
        for window, block in done:
            total += block.tally
            outlines.add(block.patches)
            self.quicklook.add(block.thumbnail, block.bands, window)
            yield window, block.bands
        outlines.close()

        areas, doubts = summarise(
            total,
            placed=bool(scene.grid.crs),
            least_km2=least_area_km2(self.options, scene.grid),
            kinds=self.model.tells_kinds,
        )
        time = scene.time.isoformat() if scene.time else self.date
        self._row: Row = {"time": time, **areas, "outlines": outlines.count, **self.model.origin}
        self.notes = [in_words(self._row), *scene.notes, *doubts, *self._limits(overview, total)]
        if history:
            self.notes.append(history.note)

    def _limits(self, overview: Overview, total: np.ndarray) -> Iterator[Note]:
        """What this image cannot settle, where that bears on the row. `total` is its tally."""
        status, scene = self._row["status"], self.scene
        unsure_km2 = self.km2("bloom_km2_upper") - self.km2("bloom_km2_lower")
        tinted = overview.tint is not None or may_be_tide(overview.dark)
        if tinted and is_inconclusive(unsure_km2, self.km2("water_seen_km2")):
            yield warning(
                "Even the darkest water has the colour of a bloom, which may fill the image. To be "
                "sure, map a wider image that holds some clear water."
            )
        least_km2 = least_area_km2(self.options, scene.grid)
        if overview.guesses_land and shore_bloom_km2(total) >= least_km2:
            yield warning(
                "Floating algae lie against the shore, and the densest may have been taken for "
                "land. Give a SWIR band, more dates, {--land} or {--water}."
            )
        if "rededge" not in scene.bands and status in ("clear", "traces"):
            yield Note("With no red edge band, a dark red tide may have been missed.")


def _map_block(
    model: BloomModel,
    overview: Overview,
    indices: Sequence[Index],
    pixel_areas: PixelAreas,
    step: int,
    reflectance: np.ndarray,
    window: Window,
) -> _Block:
    """One block, on any worker. `step` is that of the quicklook."""
    view = overview.view(reflectance, window)
    inside = np.s_[..., : window.height, : window.width]  # a view is filled up to whole tiles
    probability, seen = model.detector.predict(view), view.seen
    bloom, flags = probability > THRESHOLD, inner(view.flags)
    if seen.any():
        flags = flags | model.flags(view, bloom) * seen
    probability, seen, bloom, flags = (each[inside] for each in (probability, seen, bloom, flags))
    extra = [index(inner(reflectance)) for index in indices]
    bands = np.stack([probability, bloom, *extra, flags], dtype=np.float32)
    np.copyto(bands[:-1], np.nan, where=~seen)

    def km2(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return pixel_areas.km2(window.row_off + rows, window.col_off + columns)

    thumbnail = without_haze(thinned(inner(view.excess)[inside], window, step), view.dark)
    counted = tally(probability, flags, km2, model.sure_)
    return _Block(bands, counted, trace(probability, bloom, window), thumbnail)
