"""The whole depth model, from a block of reflectance to a block of the map."""

import abc
import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from rasterio.windows import Window

from fanyan.arithmetic import ONE, ZERO, formula, pixel_loop, power_of_two, single
from fanyan.depth.inputs.pixels import FEATURE_CONSTANTS, Block, Optics, Pixels
from fanyan.depth.models.correction import Correction
from fanyan.depth.models.extent import FAR_M, Extent, Limits
from fanyan.depth.models.methods import WITH_CONTROL
from fanyan.depth.models.support import HALF_SUPPORT
from fanyan.depth.models.uncertainty import Rows, Uncertainty
from fanyan.depth.models.unseen import FAINT_PAST_M, unseen, unsounded
from fanyan.files.marks import Flags
from fanyan.imagery.planes.spans import true_spans
from fanyan.learn.metrics import mean
from fanyan.learn.models import Model

UNITS = {"depth": "m", "lower": "m", "upper": "m", "flags": "1"}
STEP_M = 1 / 32  # far finer than any error, and coarse enough to compress well
# The last digits of a wide interval are noise, and a quarter of the file. So a bound is rounded
# outward by up to this share of its reach, but by no more than so many metres.
_BOUND_SHARE, COARSEST_M = np.float32(1 / 16), 1 / 4
# A judgement. Where no sounding has tested the water and its bottom, the intervals gain so many
# metres plus such a share of the depth.
NEW_PLACE_DOUBT = 0.5, 0.3
_FAR_SHARE = 0.99  # distances stop at `FAR_M`, give or take their rounding


class Flag(Flags):
    """The bits of a depth map's `flags` band. Under the first three there is no depth.

    Examples
    --------
    >>> Flag(24).label
    'unlike_training faint_bottom'
    """

    NO_DATA = 1
    LAND_OR_CLOUD = 2
    TOO_DEEP = 4
    UNLIKE_TRAINING = 8
    FAINT_BOTTOM = 16
    UNVALIDATED = 32
    FAR_FROM_SOUNDINGS = 64


_TOO_DEEP = np.uint8(Flag.TOO_DEEP)


def unflagged_share(flags: np.ndarray) -> float:
    """Of the water that has a depth, by its flags."""
    return mean(flags[flags != Flag.TOO_DEEP] == 0)


class Mapper(Model, abc.ABC):
    """A method, where it applies, and how sure it is. Its depths are those of the water.

    Attributes
    ----------
    validated
        Whether soundings of the scene being mapped have scored the model.
    coarsest_m
        The most by which a bound is rounded outward.
    """

    stored = ("method", "extent", "uncertainty")
    constants = FEATURE_CONSTANTS
    coarsest_m = COARSEST_M

    def __init__(self, method: Any, extent: Limits, uncertainty: Any) -> None:
        self.method, self.extent, self.uncertainty = method, extent, uncertainty
        self.validated = True

    @abc.abstractmethod
    def judge(self, pixels: Pixels) -> tuple[Rows, np.ndarray]:
        """The predictors of the uncertainty, of which the first is the depth, and the flags."""

    @abc.abstractmethod
    def correct(self, pixels: Pixels, truth: np.ndarray) -> tuple[float, float]:
        """Take in check soundings, once. Gives the gain and the shift that they call for."""

    def estimate(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        """As `judge`, with the predictors in one array."""
        predictors, flags = self.judge(pixels)
        return np.array(predictors), flags

    def map(self, optics: Optics, values: np.ndarray, window: Window) -> np.ndarray:
        """The bands of `UNITS` for a block that was read with its halo."""
        block = Block(values, window, optics)
        if not block.water.any():
            nothing = np.empty(0, np.uint8)
            return map_bands(block, nothing, nothing, nothing, nothing)
        predictors, flags = self.judge(block.pixels(block.water))
        up, down = self.uncertainty.reach(predictors)
        return map_bands(block, predictors[0], up, down, flags, self.coarsest_m)


def map_bands(
    block: Block,
    depth: np.ndarray,
    up: np.ndarray,
    down: np.ndarray,
    flags: np.ndarray,
    coarsest_m: float = COARSEST_M,
) -> np.ndarray:
    """The bands of `UNITS`, from the depth of a block's water and its interval's reach each way."""
    bands = np.empty((len(UNITS), *block.water.shape), np.float32)
    dry = ~block.water
    for band, value in zip(bands, (np.nan, np.nan, np.nan, Flag.LAND_OR_CLOUD), strict=True):
        band[dry] = value
    bands[3][block.missing] = Flag.NO_DATA
    lengths = tuple(part.astype(np.float32, copy=False) for part in (depth, up, down))
    tide_m, coarsest_m = single(block.optics.tide_m, coarsest_m)
    _lay_out(true_spans(block.water), lengths, flags, tide_m, coarsest_m, bands)
    return bands


@pixel_loop
def _lay_out(
    spans: np.ndarray,
    lengths: tuple[np.ndarray, ...],
    flags: np.ndarray,
    tide_m: float,
    coarsest_m: float,
    bands: np.ndarray,
) -> None:
    """Take off the tide, and round: the depth to the nearest step, and its bounds outward."""
    (water_m, up, down), step = lengths, np.float32(STEP_M)
    surface = np.floor(-tide_m / step) * step + ZERO  # not -0
    first = 0
    for span in range(spans.shape[1]):
        row, start, length = spans[0, span], spans[1, span], spans[2, span]
        for along in range(length):
            n, column = np.uint64(first + along), np.uint64(start + along)
            depth = np.rint((water_m[n] - tide_m) / step) * step
            bands[0, row, column] = depth = np.float32(np.nan) if flags[n] == _TOO_DEEP else depth
            bands[1, row, column] = np.maximum(ZERO - _bound(-depth, up[n], coarsest_m), surface)
            bands[2, row, column] = _bound(depth, down[n], coarsest_m)
            bands[3, row, column] = flags[n]
        first += length


@formula
def _bound(depth: Any, reach: float, coarsest_m: float) -> Any:
    step = power_of_two(min(max(_BOUND_SHARE * reach, np.float32(STEP_M)), coarsest_m))
    return np.ceil((depth + reach) / step) * step


class DepthModel(Mapper):
    """The model of a run. Its `extent` is fitted beforehand, being the same for every method.

    Attributes
    ----------
    doubt
        What the intervals gain outside the fitted image: metres, and a share of the depth.
    correction
        For one scene, from check soundings.
    """

    extent: Extent
    uncertainty: Uncertainty

    def __init__(self, method: str, extent: Extent, seed: int) -> None:
        super().__init__(WITH_CONTROL[method].build(seed), extent, Uncertainty())
        self.doubt = NEW_PLACE_DOUBT
        self.correction: Correction | None = None

    def fit(self, pixels: Pixels, depth: np.ndarray) -> Self:
        """Fit the method on the samples within the depth limit. `uncertainty` is set later."""
        shallow = depth <= self.extent.limit_m_
        self.method.fit(self.extent.assess(pixels[shallow]), depth[shallow])
        return self

    def predict(self, pixels: Pixels) -> np.ndarray:
        """The method's depth at each pixel, also where the map would give none."""
        return self.extent.clip(self.method.predict(self.extent.assess(pixels)))

    def correct(self, pixels: Pixels, truth: np.ndarray) -> tuple[float, float]:
        self.correction = Correction(self.extent.assess(pixels), self.predict(pixels), truth)
        if pixels.optics.origin is None:
            self.extent = copy.copy(self.extent)  # the copies in a check's folds share it
            self.extent.vouch(pixels, truth)
        return self.correction.gain, self.correction.shift_m

    def judge(self, pixels: Pixels) -> tuple[Rows, np.ndarray]:
        known, elsewhere = self.extent.assess(pixels), pixels.optics.origin is None
        raw = worth = np.zeros(len(pixels), np.float32)
        if not known.deep.all():  # as it is in most blocks of a whole scene
            raw = self.method.predict(known).astype(np.float32, copy=False)
        depth = unchecked = self.extent.clip(raw)
        unlike = (known.novelty > 1) | (known.support < HALF_SUPPORT) | known.shaded
        checked = self.correction.apply(known, depth) if self.correction else None
        if checked:
            depth, worth = self.extent.clip(checked.depth), checked.worth
            known = replace(known, support=np.maximum(known.support, checked.support))
            if elsewhere:
                unlike |= checked.support < HALF_SUPPORT
        # No sounding shapes the map in another scene, or past the edge of the fitted image.
        by_colour = np.ones(len(pixels), bool) if elsewhere else np.isnan(known.shoal_m)
        remoteness, doubt = np.empty((2, len(pixels)), np.float32)
        _away(depth, known.sounding_m, by_colour, single(*self.doubt), remoteness, doubt)
        rise, drop, faint = unseen(known, unchecked, remoteness, self.extent.deep_end_m_)
        above, below = unsounded(known, depth, *self.extent.ends_m)
        faint |= (above > FAINT_PAST_M) | (below > FAINT_PAST_M)
        if checked:
            rise, drop = np.hypot(rise, checked.rise), np.hypot(drop, checked.drop)

        far = known.sounding_m >= _FAR_SHARE * FAR_M
        if not elsewhere:
            far |= by_colour
        flags = faint * np.uint8(Flag.FAINT_BOTTOM) | far * np.uint8(Flag.FAR_FROM_SOUNDINGS)
        unlike |= self.extent.extrapolated(pixels, depth)
        flags |= unlike * np.uint8(Flag.UNLIKE_TRAINING)
        if not self.validated:
            flags |= np.uint8(Flag.UNVALIDATED)
        np.copyto(flags, _TOO_DEEP, where=known.deep | ~self.extent.within(raw))
        shown = depth, known.novelty, remoteness, known.openness
        return (*shown, rise, drop, above, below, doubt, worth), flags


@pixel_loop
def _away(
    depth: np.ndarray,
    sounding_m: np.ndarray,
    by_colour: np.ndarray,
    gained: tuple[float, float],
    remoteness: np.ndarray,
    doubt: np.ndarray,
) -> None:
    """Fill in those two of the `PREDICTORS`."""
    for n in range(len(depth)):
        remoteness[n] = ONE if by_colour[n] else sounding_m[n] / np.float32(FAR_M)
        doubt[n] = gained[0] + gained[1] * depth[n] if by_colour[n] else ZERO
