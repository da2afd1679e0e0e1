"""A first, coarse look at a whole scene: its haze, its land, and the colour of its water.

Blocks are then seen against this one overview, so no result depends on where a block ends.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from rasterio.windows import Window

from fanyan.bloom.inputs.labels import MaskReader, open_land, open_water
from fanyan.bloom.options import SceneOptions
from fanyan.bloom.water import masks
from fanyan.bloom.water.haze import BRIGHTEST_DARK_LEVEL, BRIGHTEST_DARK_SWIR, darkest_of, tint_of
from fanyan.bloom.water.land import Cells
from fanyan.bloom.water.levels import LEVELS, water_levels
from fanyan.bloom.water.masks import BUFFER_PIXELS, UNMAPPED, Flag, dilate, is_cloud
from fanyan.compiling import compiled
from fanyan.imagery.grids import grown
from fanyan.imagery.maps import map_blocks
from fanyan.imagery.opening import noting_unused, open_image
from fanyan.imagery.planes.lattice import over_window
from fanyan.imagery.scenes import Scene
from fanyan.notes import Note, tr

BANDS = ("blue", "green", "red", "nir")
EXTRA_BANDS = ("rededge", "swir1")  # used where a scene has them
USUALLY_WATER, ALWAYS_LAND = 1, 2  # what other dates may say of a pixel
CELL = 8  # pixels on a side of a cell of the overview, and the margin around a view
TILE = 64  # pixels on a side of the paper's patches; views are made of tiles fixed to the scene
BLOCK = 16 * TILE  # pixels on a side of what is read at once; with fewer, threads wait on the GIL
GF1_PIXEL_M = 16.0  # of GF-1's wide field of view cameras, which the paper uses
_CLOUD_REFLECTANCE = np.float32(0.6)  # any value that `is_cloud` takes for cloud would do


@dataclass(frozen=True, eq=False)
class View:
    """A part of a scene, with a margin of one cell on every side. Every detector takes one.

    Attributes
    ----------
    excess
        Blue, green, red and NIR reflectance above `dark`, of shape (4, rows, columns).
    flags
        The `Flag` bits of each pixel.
    water
        Of shape (3, 5, rows / 8, columns / 8): within three growing distances of each cell, the
        water's median excess in the four bands, and its noise. With `extra` there are two more
        planes, for its median reflectance in those bands.
    dark
        The reflectance of the scene's darkest water in each band.
    extra
        The reflectance in the two `EXTRA_BANDS`, NaN in one that is lacking. None with neither.
    vouched
        Where the user or other dates say that there is water, whatever it looks like.
    tint
        The part of `dark` that is too red to be haze, and may be a bloom that fills the scene.
    """

    excess: np.ndarray
    flags: np.ndarray
    water: np.ndarray
    dark: np.ndarray
    extra: np.ndarray | None = None
    vouched: np.ndarray | None = None
    tint: np.ndarray | None = None

    @cached_property
    def seen(self) -> np.ndarray:
        """Where water shows, without the margin."""
        return inner(self.flags) & UNMAPPED == 0

    def with_tint(self) -> Self:
        """The same reflectance, with any `tint` taken as the water's and not as the air's."""
        if self.tint is None:
            return self
        tint, water = self.tint[:, None, None], self.water.copy()
        water[:, :4] += tint
        dark = self.dark - self.tint
        return replace(self, excess=self.excess + tint, water=water, dark=dark, tint=None)

    def tiles(self) -> Iterator[tuple[tuple[slice, slice], Self]]:
        """Each tile's place inside the margin, and a view of it that shares this one's memory."""
        for top, left in np.ndindex(*(size // TILE for size in self.flags.shape)):
            pixels = [slice(n * TILE, (n + 1) * TILE + 2 * CELL) for n in (top, left)]
            cells = [slice(part.start // CELL, part.stop // CELL) for part in pixels]
            rows, columns = (slice(part.start, part.start + TILE) for part in pixels)
            parts = self.excess[:, *pixels], self.flags[*pixels], self.water[:, :, *cells]
            extra = None if self.extra is None else self.extra[:, *pixels]
            vouched = None if self.vouched is None else self.vouched[*pixels]
            yield (rows, columns), type(self)(*parts, self.dark, extra, vouched, self.tint)


class Overview:
    """What is known of a whole scene, on cells of 8 x 8 pixels and coarser.

    Making one reads the scene once, and holds five to seven numbers for every cell meanwhile.

    Parameters
    ----------
    scene
        With the four `BANDS`, in that order, and then any of the `EXTRA_BANDS`.
    options
        Their `water` or `land` replaces the land that would be found, and their `scheduler` does
        the work.
    block_size
        As for `map_blocks`.
    history
        Says which pixels other dates show to be `USUALLY_WATER` or `ALWAYS_LAND`.

    Attributes
    ----------
    dark
        The reflectance of the darkest water in each band.
    tint
        As in `View`: None for most scenes.
    guesses_land
        Whether only its brightness and shape tell the land from a mat of algae.
    zones
        For each cell: `Flag.LAND` well inland, `NEAR_LAND` along the shore, `NEAR_CLOUD`,
        `CLOUD` in its shadow, and `BLIND` where the land may as well be a mat of algae.
    levels
        The water's median excess and noise on three ever coarser grids, as in `View.water`.
    """

    def __init__(
        self,
        scene: Scene,
        options: SceneOptions,
        block_size: int = BLOCK,
        history: MaskReader | None = None,
    ) -> None:
        self.scene, self.history = scene, history
        self.water_mask = open_water(options.water, scene.grid)
        self.water_mask = self.water_mask or open_land(options.land, scene.grid)
        self.buffer = (
            0 if options.land is None else BUFFER_PIXELS
        )  # a coastline cuts through pixels
        planes, votes = self._read_cells(block_size, options.scheduler)
        known, excess = np.isfinite(planes[0]), planes[:4]
        self.dark = self._dark_level(np.array([darkest_of(band) for band in excess], np.float32))
        self.dark_swir = min(darkest_of(planes[6]), BRIGHTEST_DARK_SWIR) if len(planes) > 5 else 0
        excess -= self.dark[:, None, None]

        cells = Cells(excess, CELL * pixel_size_m(scene))
        swir = planes[6] if len(planes) > 5 else None
        land = ~known if self.water_mask else self._land(cells, swir, votes)
        self.tint = tint_of(self.dark, near_land=bool(land.any()))
        self.guesses_land = not (self.water_mask or history or "swir1" in scene.bands)
        shore, near_cloud = dilate(land, 1), dilate(cells.cloud, 1)
        self.zones = shore * np.uint8(Flag.NEAR_LAND) | near_cloud * np.uint8(Flag.NEAR_CLOUD)
        no_water = cells.cloud | ~known
        if self.water_mask is None:
            self.zones[~dilate(known & ~land, 1)] |= int(Flag.LAND)
            no_water |= shore
            self._mark_mats(cells, land, swir, votes)
        self.levels = water_levels(np.where(no_water, np.nan, planes))
        for plane, band in enumerate(EXTRA_BANDS, 5):
            if band not in scene.bands:
                for level in self.levels:
                    level[plane : plane + 1] = np.nan
        self._mark_shadows(cells, land)

    def view(self, reflectance: np.ndarray, window: Window) -> View:
        """The view of a block, filled up to whole tiles with no data.

        `window` starts on a tile's corner, and `reflectance` covers it with a margin of one cell.
        """
        with_margin = grown(window, CELL)
        reflectance = self._with_cloud(reflectance, with_margin)
        short = [(0, -size % TILE) for size in (window.height, window.width)]
        if np.any(short):
            reflectance = np.pad(reflectance, [(0, 0), *short], constant_values=np.nan)
        excess, extra = reflectance[:4] - self.dark[:, None, None], self._extra(reflectance)
        corner = with_margin.col_off // CELL, with_margin.row_off // CELL
        cells = Window(*corner, excess.shape[2] // CELL, excess.shape[1] // CELL)
        rows, columns = (np.arange(*ends) for ends in cells.toranges())
        zones = self.zones.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        water = np.stack([self._water_at(level, cells) for level in range(len(LEVELS))])
        votes = np.full(excess.shape[1:], USUALLY_WATER if self.water_mask else 0, np.uint8)
        if self.history:
            votes[: with_margin.height, : with_margin.width] = self.history(with_margin)
        mats = zones & int(Flag.BLIND)
        flags = self._flags(excess, extra, votes, to_pixels(zones ^ mats), with_margin)
        if mats.any():
            flags |= to_pixels(mats) * ((flags == int(Flag.LAND)) & masks.is_mat(excess))
        vouched = votes == USUALLY_WATER if self.water_mask or self.history else None
        return View(excess, flags, water, self.dark, extra, vouched, self.tint)

    def _dark_level(self, darkest: np.ndarray) -> np.ndarray:
        """The `darkest` reflectance, as far as clear sea can be so bright.

        What is left of a brighter veil stays white. Left in the NIR alone, it would be algae.
        """
        if tint_of(darkest, near_land=False) is None:
            darkest = darkest - max(darkest[3] - BRIGHTEST_DARK_LEVEL[3], 0)
        return np.minimum(darkest, BRIGHTEST_DARK_LEVEL, dtype="f")

    def _read_cells(self, block_size: int, scheduler: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The cells' `_block_means`, and what the `history` says at their centres."""
        scene = self.scene
        shape = -(-scene.grid.height // CELL), -(-scene.grid.width // CELL)
        planes = np.empty((5 if scene.bands == BANDS else 7, *shape), np.float32)
        votes = np.zeros(shape, np.uint8)
        label, means = tr("Surveying {name}", name=scene.name), self._block_means
        done = map_blocks(means, scene, block_size=block_size, scheduler=scheduler, label=label)
        for window, part in done:
            top, left = window.row_off // CELL, window.col_off // CELL
            place = np.s_[top : top + part.shape[1], left : left + part.shape[2]]
            planes[:, *place] = part
            if self.history:
                with_margin = self.history(grown(window, CELL))
                centres = with_margin[CELL + CELL // 2 :: CELL, CELL + CELL // 2 :: CELL]
                votes[place] = centres[: part.shape[1], : part.shape[2]]
        return planes, votes

    def _land(self, cells: Cells, swir: np.ndarray | None, votes: np.ndarray) -> np.ndarray:
        wet, dry = self._wet_and_dry(cells.excess, swir, votes)
        return cells.land(wet, dry & cells.known & ~cells.cloud)

    def _wet_and_dry(
        self, excess: np.ndarray, swir: np.ndarray | None, votes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the SWIR, or else other dates, show to be water, and to be land."""
        wet, dry = votes == USUALLY_WATER, votes == ALWAYS_LAND
        if swir is not None:
            soaked = masks.is_soaked(excess, swir - self.dark_swir)
            wet |= soaked
            dry &= ~(soaked & masks.is_mat(excess))  # whatever lay there on other dates
            dry |= masks.is_dry(excess, swir - self.dark_swir)
        return wet & ~dry, dry

    def _mark_mats(
        self, cells: Cells, land: np.ndarray, swir: np.ndarray | None, votes: np.ndarray
    ) -> None:
        if land.any():
            dry = self._wet_and_dry(cells.excess, swir, votes)[1]
            mats = cells.vivid_shores(land, dry) | cells.islands_of_plants(land, dry)
            self.zones[dilate(mats, 1)] |= int(Flag.BLIND)

    def _mark_shadows(self, cells: Cells, land: np.ndarray) -> None:
        cloud = masks.casts_shadow(cells.excess, land, cells.cell_m)
        if cloud.any():
            water = self._water_at(1, Window(0, 0, *cloud.shape[::-1]))[:4]
            clear = cells.known & ~cells.cloud
            dim = np.where(clear, masks.dimming(cells.excess, water, land & clear), np.nan)
            shadows = masks.find_shadows(dim, cloud, cells.cell_m) & ~land
            self.zones[shadows] |= int(Flag.CLOUD)
            self.zones[dilate(shadows, 1)] |= int(Flag.NEAR_CLOUD)

    def _water_at(self, level: int, cells: Window) -> np.ndarray:
        step = math.prod(step for step, _ in LEVELS[: level + 1])
        return over_window(self.levels[level], step, cells)

    def _with_cloud(self, reflectance: np.ndarray, window: Window) -> np.ndarray:
        """White where a quality band hid cloud. As no data, an overcast sea could read clear."""
        if self.scene.cloud is None:
            return reflectance
        return np.where(self.scene.cloud.read(window) == 1, _CLOUD_REFLECTANCE, reflectance)

    def _extra(self, reflectance: np.ndarray) -> np.ndarray | None:
        """The `View.extra` of the scene's bands."""
        if self.scene.bands == BANDS:
            return None
        bands = dict(zip(self.scene.bands, reflectance, strict=True))
        absent = np.full_like(reflectance[0], np.nan)
        return np.stack([bands.get(name, absent) for name in EXTRA_BANDS])

    def _block_means(self, reflectance: np.ndarray, window: Window) -> np.ndarray:
        """The `_cell_means` of a block within the user's water, then those of any extra bands."""
        reflectance = self._with_cloud(reflectance, window)
        if self.water_mask:
            reflectance[:, self.water_mask(window) != 1] = np.nan
        means = _cell_means(np.ascontiguousarray(reflectance))
        extra = self._extra(means[:-1])
        return means if extra is None else np.concatenate([means[:4], means[-1:], extra])

    def _flags(
        self,
        excess: np.ndarray,
        extra: np.ndarray | None,
        votes: np.ndarray,
        flags: np.ndarray,
        window: Window,
    ) -> np.ndarray:
        """Refine the cells' `flags` to single pixels, in place."""
        shore = flags & int(Flag.NEAR_LAND) > 0
        cloud, read = is_cloud(excess), np.s_[: window.height, : window.width]
        if self.water_mask:
            flags[read][dilate(self.water_mask(window) != 1, self.buffer)] = Flag.LAND
        elif shore.any() or extra is not None or self.history:
            wet, dry = self._wet_and_dry(excess, None if extra is None else extra[1], votes)
            # The SWIR shows which pixels are mixed with land, so it needs less of a buffer.
            buffer = 1 if "swir1" in self.scene.bands else BUFFER_PIXELS
            solid = shore & (masks.is_solid(excess) | cloud) & ~wet
            flags[dilate(solid | dry, buffer)] = Flag.LAND
        if cloud.any():
            flags[dilate(cloud, BUFFER_PIXELS)] |= int(Flag.CLOUD)
        flags[flags & int(Flag.LAND) > 0] = Flag.LAND
        flags[np.isnan(excess[0])] = Flag.NO_DATA
        return flags


def bloom_bands(scene: Scene) -> Scene:
    """The scene with the `BANDS` that every method works on, and any `EXTRA_BANDS` that it has."""
    bands = [*BANDS, *(name for name in EXTRA_BANDS if name in scene.bands)]
    return scene.select(bands, Note("A bloom map needs blue, green, red and near infrared."))


def open_bloom_bands(image: Any, options: SceneOptions) -> Scene:
    """Open an image that no run has a say in, and note the options that did nothing to it."""
    return noting_unused(bloom_bands(open_image(image, options)), options)


def pixel_size_m(scene: Scene) -> float:
    """The side of a pixel. An image that has no place is taken to be GF-1 WFV's."""
    return float(np.prod(scene.grid.pixel_size_m) ** 0.5) if scene.grid.crs else GF1_PIXEL_M


def inner(values: np.ndarray) -> np.ndarray:
    """A view's pixels, on the last two axes, without the margin."""
    return values[..., CELL:-CELL, CELL:-CELL]


def to_pixels(cells: np.ndarray) -> np.ndarray:
    """The values of cells, on the last two axes, repeated for each of their pixels."""
    return cells.repeat(CELL, -1).repeat(CELL, -2)


@compiled()
def _cell_means(bands: np.ndarray) -> np.ndarray:
    """Each band's mean, then the noise: the mean step in NIR less red from pixel to pixel."""
    count, height, width = bands.shape
    means = np.empty((count + 1, -(-height // CELL), -(-width // CELL)), np.float32)
    sums = np.empty((count + 2, means.shape[2] * CELL), np.float32)  # down each column of pixels
    steps, known, zero = sums[count], sums[count + 1], np.float32(0)
    for top in range(0, height, CELL):
        sums.fill(0)
        for row in range(top, min(top + CELL, height)):
            for band in range(count):
                values, total = bands[band, row], sums[band]
                for x in range(width):
                    total[x] += zero if np.isnan(values[x]) else values[x]
            red, nir = bands[2, row], bands[3, row]
            for x in range(width):
                known[x] += zero if np.isnan(nir[x]) else np.float32(1)
            for x in range(width - 1):
                step = abs((nir[x + 1] - red[x + 1]) - (nir[x] - red[x]))
                steps[x] += zero if np.isnan(step) else step
        for cell in range(means.shape[2]):
            left = np.uintp(cell * CELL)  # unsigned, so that no index is wrapped
            steps[cell * CELL + CELL - 1] = 0  # this one leads into the next cell
            pixels = zero
            for x in range(CELL):
                pixels += known[left + np.uintp(x)]
            for plane in range(count + 1):
                whole = zero
                for x in range(CELL):
                    whole += sums[plane, left + np.uintp(x)]
                means[plane, top // CELL, cell] = whole / pixels if pixels else np.nan
    return means
