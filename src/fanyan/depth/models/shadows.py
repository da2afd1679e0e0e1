"""Where a cloud's shadow may pass for depth: by the outline of its cloud, or by its dimness."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from rasterio.windows import Window

from fanyan.arithmetic import sinh
from fanyan.depth.inputs.overview import Overview
from fanyan.depth.inputs.pixels import SOFT, Pixels, dark_level
from fanyan.depth.models.prior import Belief
from fanyan.imagery.planes.lattice import between_cells, correlate, on_cells, over_window
from fanyan.imagery.scenes import Scene
from fanyan.learn.models import Model

# All of these are judgements.
_REACH_M = 3000.0  # of the shadow of a cloud 3 km up, with the sun 45 degrees high
_LEAST_CLOUD_M = 80.0  # across: surf and boats are white too, and narrower
_DIM = 0.3  # in the log of contrast: a bottom a quarter darker is nothing unusual
_SKY_SHARE = 0.3  # of the light, which is left in the deepest shadow
_FEWEST_PIXELS = 100  # whose bottom is plain, for the usual brightness to be known

# These are judgements too, tried on shadows that were planted in real and simulated scenes.
_FARTHEST_M = 5000.0  # of the shadow of a cumulus 3 km up, with the sun 30 degrees high
_STEP = 0.15  # in the log of contrast from cell to cell: a steeper edge counts no more
_USUAL_CELLS = 20  # the length of move whose score is left as it is
_LEAST_SCORE = 3.25  # in standard deviations of chance. Low, since every cloud casts a shadow.
# Clouds differ in height. So these multiples of the best move count, if they match half as well.
_HEIGHTS, _NEAR_BEST = np.geomspace(0.5, 2, 25), 0.5
_OWN_EDGE = 2  # cells around a cloud, in which its own edge brightens the water
_LEAST_VARIANCE = 1.0  # keeps a match of a few cells, or on flat water, from counting


@dataclass(frozen=True, eq=False)
class Shadows:
    """Finds pixels that are near a cloud, and dimmer than the scene's others of their depth.

    The shipped model goes mostly by hue, which shade leaves alone, but it takes a dim pixel for
    somewhat deeper. A dark bottom is dim too, so only a cloud nearby makes that a suspicion.

    Attributes
    ----------
    cast
        The shadows that have the outline of their clouds, however little they dim.
    cell, cloud_m
        The pixels along the side of a cell, and each cell's distance from a cloud.
    brightness
        The line from the root of the shipped model's depth to the usual green.
    """

    cast: "CastShadows"
    cell: int
    cloud_m: np.ndarray
    brightness: np.ndarray

    @classmethod
    def find(
        cls, overview: Overview, cast: "CastShadows", green: np.ndarray, depth: np.ndarray
    ) -> Self | None:
        """From the green feature and the depth of some plain bottoms. None if there is no cloud."""
        from scipy import ndimage

        across = np.ceil(_LEAST_CLOUD_M / overview.cell_m).astype(int)
        cloud = ndimage.minimum_filter(overview.cloud, across, mode="constant") > 1 / 2
        if not cloud.any() or len(depth) < _FEWEST_PIXELS:
            return None
        cloud_m = ndimage.distance_transform_edt(~cloud, sampling=overview.cell_m)
        line = np.linalg.lstsq(np.c_[np.sqrt(depth), np.ones(len(depth))], green)[0]
        return cls(cast, overview.cell, cloud_m.astype(np.float32), line)

    def near_cloud(self, pixels: Pixels) -> np.ndarray:
        """Which pixels a shadow can reach."""
        return between_cells(self.cloud_m, self.cell, pixels.places) < _REACH_M

    def dim(self, pixels: Pixels, belief: Belief) -> np.ndarray:
        """Which are much darker in green than is usual at the depth that they seem to have."""
        gain, level = self.brightness.tolist()
        return gain * np.sqrt(belief.depth) + level - pixels.features[1] > _DIM


def in_sunlight(pixels: Pixels) -> Pixels:
    """The pixels as they would look if they now lay in the deepest shadow, and it had passed."""
    return replace(pixels, features=np.arcsinh(sinh(pixels.features) / _SKY_SHARE))


class CastShadows(Model):
    """A coarse mask of the shadows. By colour alone, shaded sand is deeper or darker bottom."""

    stored = ("shaded_", "cell_")

    def fit(self, overview: Overview) -> Self:
        """Move all the clouds one way, to where the water darkens along their outlines.

        Few files give the sun's place. A dark bottom is dim too, but is no copy of a cloud.
        """
        self.shaded_, self.cell_ = np.empty((0, 0), bool), overview.cell
        water, cloud = overview.water > 1 / 2, overview.cloud > 1 / 2
        if cloud.any():
            from scipy import ndimage

            green = np.arcsinh(overview.colours[1] / np.maximum(overview.water, 1 / 2) / SOFT)
            reach = min(round(_FARTHEST_M / overview.cell_m.min()), max(water.shape))
            scores = _matches(np.where(water, green, np.nan), overview.cloud, reach)
            if scores.max() >= _LEAST_SCORE:
                cast = [ndimage.shift(cloud, move, order=0) for move in _moves(scores)]
                self.shaded_ = ndimage.maximum_filter(np.any(cast, axis=0), 3)
        return self

    def covers(self, pixels: Pixels) -> np.ndarray:
        """Which of these pixels are shaded. None is known to be past the edge of the scene."""
        if not self.shaded_.any():
            return np.zeros(len(pixels), bool)
        cells = pixels.rows // self.cell_ * self.shaded_.shape[1] + pixels.columns // self.cell_
        inside = on_cells(self.shaded_.shape, self.cell_, pixels.places)
        return inside & self.shaded_.take(cells, mode="clip")


class Lighting(NamedTuple):
    """A scene's `dark_level` in sunlight, its overview against that level, and its shadows."""

    dark: np.ndarray
    overview: Overview
    shade: CastShadows


def find_lighting(scene: Scene, darkest: np.ndarray, scheduler: str | None = None) -> Lighting:
    """Find the shadows, and then the darkest water that is clear of them and of their clouds.

    `darkest` is the whole scene's `dark_level`. Against a shadow, open sea seems to show a bottom.
    """
    overview = Overview.read(scene, darkest, scheduler)
    shade = CastShadows().fit(overview)
    if shade.shaded_.any() and scene.deep_water is None:
        from scipy.ndimage import maximum_filter

        dim = shade.shaded_ | maximum_filter(overview.cloud > 0, 2 * _OWN_EDGE + 1)
        sunlit = replace(scene, source=_Without(scene, dim, overview.cell), corner=(0, 0))
        if (dark := dark_level(sunlit)) is not None:
            return Lighting(dark, Overview.read(scene, dark, scheduler), shade)
    return Lighting(darkest, overview, shade)


@dataclass(frozen=True, eq=False)
class _Without:
    """The source of a scene that has no data in some `cells`, each `cell` pixels wide."""

    scene: Scene
    cells: np.ndarray
    cell: int

    def __call__(self, window: Window, bands: Sequence[str]) -> np.ndarray:
        left_out = over_window(self.cells, self.cell, window) > 0
        return np.where(left_out, np.nan, self.scene.select(bands).read(window))


def _matches(green: np.ndarray, cloud: np.ndarray, reach: int) -> np.ndarray:
    """For each move of up to `reach` cells, how surely green falls where the moved cloud begins."""
    total = variance = np.zeros((2 * reach + 1, 2 * reach + 1))
    for axis in (0, 1):
        falls = np.tanh(np.nan_to_num(-np.diff(green, axis=axis)) / _STEP)
        edges = np.diff(cloud, axis=axis)
        total = total + correlate(falls, edges, (reach, reach))
        variance = variance + correlate(falls**2, edges**2, (reach, reach))
    scores = total / np.sqrt(variance + _LEAST_VARIANCE)
    own = slice(max(reach - _OWN_EDGE, 0), reach + _OWN_EDGE + 1)
    scores[own, own] = 0
    # Neighbouring cells are alike, so chance scatters the scores more widely than counting says.
    by_chance = scores[variance > _LEAST_VARIANCE]
    scores /= max(math.sqrt(np.sum(by_chance**2) / max(by_chance.size, 1)), 1)
    # Any length of move is as likely as another, but a long one has more directions to match in.
    lengths = np.hypot(*np.indices(scores.shape) - reach).clip(1)
    return np.sqrt((scores.clip(0) ** 2 - 2 * np.log(lengths / _USUAL_CELLS)).clip(0))


def _moves(scores: np.ndarray) -> np.ndarray:
    """The best move, in cells down and across, and those that other heights of cloud call for."""
    reach = len(scores) // 2
    best = np.subtract(np.unravel_index(scores.argmax(), scores.shape), reach)
    moves = np.unique(np.rint(_HEIGHTS[:, None] * best).astype(int).clip(-reach, reach), axis=0)
    return moves[scores[*(moves + reach).T] >= _NEAR_BEST * scores.max()]
