"""All the maps on one grid, on which each place has one value for each day."""

import enum
import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from affine import Affine
from rasterio.windows import Window, intersect

from fanyan.bloom.bulletins.inputs import SceneMap
from fanyan.bloom.mapping.areas import certainty
from fanyan.bloom.mapping.quicklook import Quicklook
from fanyan.bloom.water.masks import LAND_OR_MAT, Flag
from fanyan.errors import FanyanError
from fanyan.imagery.grids import Grid
from fanyan.imagery.rasters import MAX_PIXELS
from fanyan.imagery.regridding import (
    PIXEL_DECIMALS,
    fill_nearest,
    footprint,
    nearest,
    positions,
)
from fanyan.imagery.storage.reading import FileReader

_SAME_SIZE = 1.05  # pixels within this factor count as one size, as a sensor's do in two UTM zones
_DISCOLOURED = np.uint8(Flag.DISCOLOURED)  # a higher bit than any `State` has


class State(enum.IntEnum):
    """What a day's maps say of a place, from the least telling up. From `WATER` on it was seen."""

    NO_IMAGE = 0
    HIDDEN = 1
    LAND = 2
    LAND_OR_MAT = 3
    WATER = 4
    POSSIBLE = 5
    BLOOM = 6
    SURE = 7


class Mosaic:
    """The maps of each day, read onto the grid of the finest, grown until it holds them all.

    Where the scenes of a day overlap, a place is taken from the first that saw it, in the order of
    `scenes`. They are not blended: a mat that drifted between two passes would be counted twice.

    Attributes
    ----------
    days
        Those that have a map, in order.
    scenes
        The maps of each day, the finest first, then the validated, and then by name.
    """

    def __init__(self, maps: Sequence[SceneMap]) -> None:
        sizes = {each.path: math.prod(each.grid.pixel_size_m) ** 0.5 for each in maps}
        ranks = {
            path: int(math.log(s / min(sizes.values()), _SAME_SIZE)) for path, s in sizes.items()
        }
        finest = [each.grid for each in maps if ranks[each.path] == 0]
        commonest = Counter(map(_lattice, finest)).most_common(1)[0][0]
        base = next(grid for grid in finest if _lattice(grid) == commonest)
        self.grid = _holding(base, maps)
        self.days = sorted({each.day for each in maps})
        ordered = sorted(maps, key=lambda each: (each.day, ranks[each.path], not each.validated))
        self.scenes = [list(group) for _, group in itertools.groupby(ordered, lambda m: m.day)]
        self.windows = {each.path: footprint(each.grid, self.grid) for each in maps}

    def read(self, number: int, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A day's `State` of each pixel, whether it is discoloured, and which scene it is from."""
        states, marked = np.zeros((2, window.height, window.width), np.uint8)
        sources = np.zeros(states.shape, np.uint16)
        for rank, scene in enumerate(self.scenes[number]):
            if intersect(window, self.windows[scene.path]):
                offered = _resampled(scene, self.grid, window)
                taken = (states < int(State.WATER)) & (offered & ~_DISCOLOURED > states)
                np.copyto(marked, offered, where=taken)
                states = marked & ~_DISCOLOURED
                sources[taken] = rank
        return states, marked >= _DISCOLOURED, sources

    def tells_kinds(self, number: int) -> bool:
        """Whether all the maps of a day tell floating algae from discoloured water."""
        return all(scene.tells_kinds for scene in self.scenes[number])

    def sees_more(self, number: int, other: int) -> bool:
        """Whether a day has a red edge band, which shows dark red tides, where another may not."""
        has_it = not all(scene.lacks_red_edge for scene in self.scenes[number])
        return has_it and any(scene.lacks_red_edge for scene in self.scenes[other])

    def picture(self, number: int, shown: np.ndarray, step: int) -> np.ndarray | None:
        """A day's true colour as RGBA, from the quicklooks, or None if none is left.

        `shown` has the scene of every `step`-th pixel, as `read` numbers them, and -1 for none.
        """
        coarse = Grid(self.grid.crs, self.grid.transform * Affine.scale(step), *shown.shape)
        picture = np.zeros((*shown.shape, 4), np.uint8)
        for rank, scene in enumerate(self.scenes[number]):
            quicklook = Quicklook(scene.grid)
            image = quicklook.read(scene.path.with_suffix(".png"))
            if image is not None:
                taken = shown == rank
                rows, columns = (
                    nearest(coarse, coarse.whole, scene.grid)[:, taken] // quicklook.step
                )
                rows, columns = rows.clip(0, len(image) - 1), columns.clip(0, image.shape[1] - 1)
                picture[taken] = np.c_[image[rows, columns], np.full(len(rows), 255)]
        return picture if picture.any() else None


def _lattice(grid: Grid) -> tuple[object, ...]:
    """What the grids have in common whose pixels line up."""
    a, b, _, d, e, _ = grid.transform[:6]
    origin = np.round((~grid.transform)[2:6:3], PIXEL_DECIMALS) % 1
    return grid.crs, a, b, d, e, *origin.round(PIXEL_DECIMALS)


def _holding(base: Grid, maps: Sequence[SceneMap]) -> Grid:
    """The grid with the pixels of `base` that holds all the maps."""
    ranges = np.array([footprint(each.grid, base).toranges() for each in maps])
    (top, left), (bottom, right) = ranges[..., 0].min(axis=0), ranges[..., 1].max(axis=0)
    height, width = int(bottom - top), int(right - left)
    if height * width > MAX_PIXELS:
        farthest = maps[np.abs(ranges).max(axis=(1, 2)).argmax()]
        raise FanyanError(
            "{name} lies too far from the other maps: at the finest pixel, {size:.3g} m, they span "
            "over 10,000 megapixels. Make a bulletin for each region.",
            name=farthest.path.name,
            size=min(base.pixel_size_m),
        )
    return base.part(Window(int(left), int(top), width, height))


def _resampled(scene: SceneMap, grid: Grid, window: Window) -> np.ndarray:
    """A scene's states in a window of the common grid, each from the nearest pixel."""
    states, source = np.zeros((window.height, window.width), np.uint8), scene.grid
    if _lattice(source) == _lattice(grid):  # most maps, which need only be cut out
        x, y = grid.places(window.row_off, window.col_off)
        top, left = positions(x, y, grid.crs, source).round().astype(int).tolist()
        held = Window(left, top, window.width, window.height).intersection(source.whole)
        place = Window(held.col_off - left, held.row_off - top, held.width, held.height)
        states[place.toslices()] = _states(scene, held)
        return states
    return fill_nearest(states, grid, window, source, functools.partial(_states, scene))


def _states(scene: SceneMap, window: Window) -> np.ndarray:
    """The `State` of each pixel in a window of the scene's own grid, and any `_DISCOLOURED`."""
    probability = FileReader(scene.path, [1])(window, [0])[0]
    flags = FileReader(scene.flags, [1])(window, [0])[0].astype(np.uint8)
    states = certainty(probability, scene.sure) + np.uint8(State.WATER)
    blind = (flags & int(Flag.BLIND) > 0) & (states == int(State.WATER))
    states[np.isnan(probability) | blind] = State.HIDDEN
    states[flags & int(Flag.LAND) > 0] = State.LAND
    states[flags == LAND_OR_MAT] = State.LAND_OR_MAT
    states[flags & int(Flag.NO_DATA) > 0] = State.NO_IMAGE
    return states | flags & _DISCOLOURED
