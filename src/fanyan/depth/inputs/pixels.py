"""What the models see of a pixel: its contrast against the scene's darkest water.

Values are reflectance, and the first three bands are always blue, green and near infrared.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from rasterio.windows import Window

from fanyan.arithmetic import ONE, ZERO, arcsinh, formula, pixel_loop, single, sinh
from fanyan.errors import FanyanError
from fanyan.imagery.bands import BANDS
from fanyan.imagery.corrections.water import CELL, deep_water_within, find_water, is_water
from fanyan.imagery.planes.lattice import Positions
from fanyan.imagery.planes.spans import true_spans
from fanyan.imagery.scenes import Scene

REQUIRED = ("blue", "green", "nir")
VISIBLE = ("coastal", "blue", "green", "yellow", "red", "rededge")
_COLOURS = ("blue", "green", "red")
CLEAREST_M = 30.0  # about as deep as the bottom shows in the clearest sea
CLEAR_SIGNAL = 0.01  # deep water varies by up to this much reflectance across a scene

_FINE = single(1, 2, 1)  # the weights of smoothing, along a row or a column
_WIDE = single(1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1)
HALO = len(_WIDE) // 2  # pixels that smoothing needs around a block
SOFT = 0.008  # contrast is linear below this reflectance, where a logarithm would blow up noise
FEATURE_CONSTANTS = {"bands": [REQUIRED, VISIBLE], "smoothing": [_FINE, _WIDE], "soft": SOFT}

# The rest are judgements.
_DARKEST_SHARE = 0.1  # of water, for the dark level
_PATCHES, _MORE_PATCHES = 6, 24  # along each side of the scene
_FEWEST_CELLS, _AMPLE_CELLS = 10, 100  # of water


def depth_bands(scene: Scene) -> Scene:
    """The scene with its bands in one fixed order, so that the file's order cannot matter."""
    others = [name for name in BANDS if name in scene.bands and name not in REQUIRED]
    unnamed = [name for name in scene.bands if name not in BANDS]
    return scene.select([*REQUIRED, *others, *unnamed])


def feature_bands(bands: tuple[str, ...]) -> list[str]:
    """The band behind each feature: all at the fine scale, then the colours at the wide one."""
    return [*bands, *(name for name in bands if name in _COLOURS)]


def dark_level(scene: Scene) -> np.ndarray | None:
    """The reflectance in each band where no light comes back from the bottom; None if no water.

    It is the median within the scene's `deep_water` outline, or else of its darkest water.
    """
    if scene.deep_water is not None:
        return np.median(deep_water_within(scene, scene.deep_water), axis=1).astype(float)
    for count in (_PATCHES, _MORE_PATCHES):
        patches = scene.patches(count)
        water = find_water(patches[1], patches[2])
        if not water.any():
            continue
        shape = len(water), water.shape[1] // CELL, CELL, water.shape[2] // CELL, CELL
        whole = water.reshape(shape).all(axis=(2, 4))  # the cells that are water throughout
        if whole.sum() >= _AMPLE_CELLS or count == _MORE_PATCHES:
            cells = patches.reshape(-1, *shape).transpose(0, 1, 2, 4, 3, 5)[:, whole]
            spectra = cells.mean(axis=(2, 3)) if whole.sum() >= _FEWEST_CELLS else patches[:, water]
            brightness = spectra[1] - spectra[2]
            darkest = brightness <= np.quantile(brightness, _DARKEST_SHARE)
            return np.median(spectra[:, darkest], axis=1).astype(float)
    return None


def is_wet(values: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """Which pixels of some reflectance are water, in a scene with this `dark_level`."""
    wet = np.empty(values.shape[1:], bool)
    _find_wet(values[1].ravel(), values[2].ravel(), single(*dark[1:3]), wet.ravel())
    return wet


formula(is_water)


@pixel_loop
def _find_wet(
    green: np.ndarray, nir: np.ndarray, dark: tuple[float, float], wet: np.ndarray
) -> None:
    for n in range(len(wet)):
        wet[n] = is_water(green[n] - dark[0], nir[n] - dark[1])


def colour_bands(bands: tuple[str, ...]) -> list[int]:
    """The places among the bands of blue, green and any red."""
    return [bands.index(name) for name in _COLOURS if name in bands]


def required_dark_level(scene: Scene) -> np.ndarray:
    """The `dark_level` of a scene that is of no use without water."""
    if (dark := dark_level(scene)) is None:
        raise FanyanError(
            "{name} shows no water: near infrared is nowhere darker than green. Check the order "
            "of {--bands}.",
            name=scene.name,
        )
    return dark


@dataclass(frozen=True, eq=False)
class Optics:
    """How to look at one scene.

    Attributes
    ----------
    bands
        The names of its bands, in the order that `depth_bands` gives.
    dark
        The reflectance of its darkest water in each band: haze, mean glint and the water itself.
    pixel_size_m
        Down and across.
    origin
        Its first row and column on the grid that the model was fitted on. None for another scene,
        where nothing that is tied to a place applies.
    tide_m
        How far its water stands above the datum. A model knows the depth of water, and only the
        soundings and the map are on the datum.
    """

    bands: tuple[str, ...]
    dark: np.ndarray
    pixel_size_m: tuple[float, float]
    origin: tuple[int, int] | None = (0, 0)
    tide_m: float = 0.0


@dataclass(frozen=True, eq=False)
class Pixels:
    """Some water pixels. In every array the last axis runs over them.

    Attributes
    ----------
    features
        The inverse hyperbolic sine of smoothed contrast, a row for each of `feature_bands`.
    rows, columns
        On the grid that the model was fitted on.
    reflectance, index
        Pixel n has ``reflectance[:, index[n]]``. Few methods ask, so it is not copied until then.
    doubt_m
        For sounded pixels, the error that each sounding has beyond that of the surest, as a
        standard deviation. None if the soundings state no uncertainty.
    """

    optics: Optics
    features: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    reflectance: np.ndarray
    index: np.ndarray
    doubt_m: np.ndarray | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        names = ("features", "rows", "columns", "index")
        parts = {name: np.ascontiguousarray(getattr(self, name)[..., chosen]) for name in names}
        if self.doubt_m is not None:
            parts["doubt_m"] = self.doubt_m[chosen]
        return replace(self, **parts)  # type: ignore[arg-type]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """All the pixels of the parts, holding on to nothing else."""
        names = ("features", "rows", "columns")
        arrays = {name: np.hstack([getattr(part, name) for part in parts]) for name in names}
        values = np.hstack([part.reflectance[:, part.index] for part in parts])
        return cls(parts[0].optics, **arrays, reflectance=values, index=np.arange(values.shape[1]))

    @property
    def signal(self) -> np.ndarray:
        """How much brighter than the darkest water each is, in blue or green, without glint."""
        fine, wide = self.features[:2], self.features[len(self.optics.bands) :][:2]
        return SOFT * sinh(np.minimum(fine.max(axis=0), wide.max(axis=0)))

    @property
    def places(self) -> Positions:
        """The rows and the columns."""
        return self.rows, self.columns

    @property
    def places_m(self) -> np.ndarray:
        """Metres down and across the grid, of shape (pixels, 2)."""
        return np.c_[self.rows, self.columns] * self.optics.pixel_size_m

    def contrast(self) -> np.ndarray:
        """Unsmoothed reflectance less the dark level, of shape (pixels, bands)."""
        return self.reflectance[:, self.index].T - self.optics.dark

    def with_origin(self, origin: tuple[int, int] | None) -> Self:
        """The same pixels as if of another scene (None), or as if theirs were the fitted one."""
        return replace(self, optics=replace(self.optics, origin=origin))

    def shuffled(self, band: str, seed: int) -> Self:
        """The same pixels with one band's values dealt out in a random order."""
        order = np.random.default_rng(seed).permutation(len(self))
        features, values = self.features.copy(), self.reflectance[:, self.index]
        of_band = np.array(feature_bands(self.optics.bands)) == band
        features[of_band] = features[of_band][:, order]
        number = self.optics.bands.index(band)
        values[number] = values[number, order]
        return replace(self, features=features, reflectance=values, index=np.arange(len(self)))


class Block:
    """A block of a scene, read with `HALO`, sorted into water and the rest.

    Smoothing takes in water only, so land and cloud do not bleed into it. Glint is nearly white
    and water is black in the near infrared, so that band is subtracted from the visible ones.

    Attributes
    ----------
    water, missing
        Which pixels are water, and which have no data. Of shape (rows, columns), without the halo.
    """

    def __init__(self, values: np.ndarray, window: Window, optics: Optics) -> None:
        self.values, self.window, self.optics = np.ascontiguousarray(values), window, optics
        self._dark = optics.dark.astype(np.float32)
        self._wet = is_wet(values, optics.dark)
        self.water = self._wet[HALO:-HALO, HALO:-HALO]
        self.missing = np.isnan(values[0, HALO:-HALO, HALO:-HALO])

    def pixels(self, chosen: np.ndarray) -> Pixels:
        """The pixels where `chosen` is true, row by row. All of them must be water."""
        bands, (top, left) = self.optics.bands, self.optics.origin or (0, 0)
        sources = np.array([bands.index(name) for name in feature_bands(bands)])
        glint = np.array([name in VISIBLE for name in bands], np.float32)
        spans = true_spans(chosen)
        features = np.empty((len(sources), spans[2].sum()), np.float32)
        _smooth_contrast(self.values, self._wet, self._dark, glint, sources, spans, features)
        rows, columns, index = places = np.empty((3, features.shape[1]), np.int32)
        corner = int(top + self.window.row_off), int(left + self.window.col_off)
        _number(spans, corner, self.values.shape[2], places)
        flat = self.values.reshape(len(bands), -1)
        return Pixels(self.optics, features, rows, columns, flat, index)


@pixel_loop
def _number(spans: np.ndarray, corner: tuple[int, int], width: int, places: np.ndarray) -> None:
    """The `rows`, `columns` and `index` of `Pixels`."""
    first = 0
    for span in range(spans.shape[1]):
        row, start, length = spans[0, span], spans[1, span], spans[2, span]
        rows, columns, index = places[0, first:], places[1, first:], places[2, first:]
        for n in range(length):
            rows[n], columns[n] = corner[0] + row, corner[1] + start + n
            index[n] = (row + HALO) * width + HALO + start + n
        first += length


@pixel_loop
def _smooth_contrast(
    values: np.ndarray,
    wet: np.ndarray,
    dark: np.ndarray,
    glint: np.ndarray,
    sources: np.ndarray,
    spans: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill in the `features` of the pixels in `spans`, from the bands in `sources`.

    It goes down the block with only the rows in reach at hand, which stay in the processor's cache.
    """
    bands, _, width = values.shape
    recent = np.empty((bands + 1, len(_WIDE), width), np.float32)  # contrasts, and then the water
    sums = np.empty((len(sources) + 2, width - 2 * HALO), np.float32)  # then each scale's weights
    line = np.empty(width, np.float32)
    first = taken = 0
    for span in range(spans.shape[1]):
        row, start, length = spans[0, span], spans[1, span], spans[2, span]
        if taken < row + len(_WIDE):  # the span is its row's first
            for new in range(max(taken, row), row + len(_WIDE)):
                slot = new % len(_WIDE)
                for n in range(width):
                    recent[bands, slot, n] = wet[new, n]
                for band in range(bands):
                    share, level, nir = glint[band], dark[band], dark[2]
                    for n in range(width):
                        contrast = values[band, new, n] - level - share * (values[2, new, n] - nir)
                        recent[band, slot, n] = contrast if wet[new, n] else ZERO
            taken = row + len(_WIDE)
            for k in range(len(sums)):
                plane = recent[sources[k] if k < len(sources) else bands]
                if k < bands or k == len(sources):
                    _blur(plane, row, _FINE, line, sums[k])
                else:
                    _blur(plane, row, _WIDE, line, sums[k])
            for k in range(len(sources), len(sums)):
                for n in range(width - 2 * HALO):
                    sums[k, n] = np.float32(1 / SOFT) / max(sums[k, n], ONE)
        for k in range(len(sources)):
            total, scale = sums[k, start:], sums[len(sources) + (k >= bands), start:]
            feature = features[k, first:]
            for n in range(length):
                feature[n] = arcsinh(total[n] * scale[n])
        first += length


@formula
def _blur(
    recent: np.ndarray, row: int, taps: tuple[float, ...], line: np.ndarray, out: np.ndarray
) -> None:
    """One `row` of a separable filter, without the halo. The `recent` rows take turns."""
    skip = HALO - len(taps) // 2
    for n in range(len(line)):
        total = ZERO
        for tap in range(len(taps)):
            total += taps[tap] * recent[(row + skip + tap) % len(_WIDE), n]
        line[n] = total
    for n in range(len(out)):
        total = ZERO
        for tap in range(len(taps)):
            total += taps[tap] * line[n + skip + tap]
        out[n] = total
