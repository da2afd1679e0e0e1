"""Land as what stays put: algae drift, where an islet or a marsh is there on every date."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np
from rasterio.windows import Window

from fanyan.bloom.water import masks
from fanyan.bloom.water.overview import ALWAYS_LAND, BLOCK, USUALLY_WATER
from fanyan.errors import FanyanError
from fanyan.imagery.corrections.water import may_be_water
from fanyan.imagery.grids import Grid
from fanyan.imagery.maps import map_blocks
from fanyan.imagery.scenes import Scene, day_of
from fanyan.notes import Note, tr

# Judgements:
FEWEST_DATES, _MOST_DATES = 3, 6  # on which a pixel is seen; each costs a reading of its scene
_SHORTEST_SPAN_DAYS = 14  # a calm spell can hold scum in one bay for some days
_LAND_NIR_OVER_GREEN = 0.02  # of reflectance; between this and water, a date has no vote


@dataclass(frozen=True, eq=False)
class History:
    """A `MaskReader` of the pixels that are `USUALLY_WATER` or `ALWAYS_LAND`.

    Attributes
    ----------
    bits
        The two masks, with eight columns in a byte.
    days
        Those that they rest on.
    """

    bits: np.ndarray
    days: Sequence[date]

    @property
    def note(self) -> Note:
        """What the user is told."""
        return Note(
            "What looked like land on {count} dates from {first} to {last} was masked as land.",
            count=len(self.days),
            first=str(self.days[0]),
            last=str(self.days[-1]),
        )

    def __call__(self, window: Window) -> np.ndarray:
        rows = np.arange(window.row_off, window.row_off + window.height)
        columns = np.arange(window.col_off, window.col_off + window.width)
        packed = self.bits.take(rows, 1, mode="clip").take(columns // 8, 2, mode="clip")
        water, land = packed >> (7 - columns % 8).astype(np.uint8) & 1
        return water * USUALLY_WATER + land * ALWAYS_LAND


class Dates:
    """The images of a batch, which `prepare` opens. Those on one grid share a `History`."""

    def __init__(
        self, images: Sequence[Any], prepare: Callable[[Any], Scene], scheduler: str | None
    ) -> None:
        self.images, self.prepare, self.scheduler = images, prepare, scheduler
        self._histories: dict[Grid, History | None] = {}

    def history(self, scene: Scene) -> History | None:
        """That of a scene's grid, if the batch has enough dates of it."""
        if len(self.images) < FEWEST_DATES or not day_of(scene):
            return None
        if scene.grid not in self._histories:
            self._histories[scene.grid] = self._read(scene.grid)
        return self._histories[scene.grid]

    @cached_property
    def _by_grid(self) -> dict[Grid, dict[date, Any]]:
        grids = defaultdict[Grid, dict[date, Any]](dict)
        for image in self.images:
            with suppress(FanyanError):  # the batch reports it, when its turn comes
                scene = self.prepare(image)
                if scene.grid.crs and (day := day_of(scene)):
                    grids[scene.grid][day] = image
        return grids

    def _read(self, grid: Grid) -> History | None:
        images = self._by_grid[grid]
        days = sorted(images)
        if len(days) < FEWEST_DATES or (days[-1] - days[0]).days < _SHORTEST_SPAN_DAYS:
            return None
        chosen = np.linspace(0, len(days) - 1, min(len(days), _MOST_DATES)).round().astype(int)
        days = [days[number] for number in chosen]
        first, *others = (self.prepare(images[day]) for day in days)
        bits = np.zeros((2, grid.height, -(-grid.width // 8)), np.uint8)
        work, label = partial(_block_history, first, others), tr("Comparing the dates")
        done = map_blocks(work, first, block_size=BLOCK, scheduler=self.scheduler, label=label)
        try:
            for window, part in done:
                left = window.col_off // 8
                bits[:, window.toslices()[0], left : left + part.shape[2]] = part
        except FanyanError:  # one damaged file must not fail the others
            return None
        return History(bits, days)


def _block_history(
    first: Scene, others: Sequence[Scene], reflectance: np.ndarray, window: Window
) -> np.ndarray:
    """A block of `History.bits`. `reflectance` is that of the `first` scene."""
    votes = [_votes(first, reflectance), *(_votes(each, each.read(window)) for each in others)]
    water, land, seen = np.sum(votes, axis=0)
    usually_water = (water >= land) & (water + land >= FEWEST_DATES)
    return np.packbits([usually_water, (land >= FEWEST_DATES) & (land == seen)], axis=2)


def _votes(scene: Scene, reflectance: np.ndarray) -> np.ndarray:
    """Where one date shows water, even under algae; something like land; and anything but cloud."""
    _, green, _, nir = four = reflectance[:4]
    water, land = may_be_water(green, nir), nir > green + _LAND_NIR_OVER_GREEN
    if "swir1" in scene.bands:
        algae = land & masks.is_soaked(four, reflectance[scene.bands.index("swir1")])
        water, land = water | algae, land & ~algae
    return np.stack([water, land, np.isfinite(nir)]) & ~masks.is_cloud(four)
