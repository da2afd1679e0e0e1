"""The network that fanyan ships: what a pixel's colour says, in itself and against its water.

``benchmarks/bloom_prior.py`` trains it on MARIDA, and on simulated blooms and look-alikes.
"""

import itertools
from pathlib import Path
from typing import Self

import numpy as np
from rasterio.windows import Window
from safetensors.numpy import load

from fanyan.bloom.water.contrast import NEAR, PIXEL, WIDE, stands_out
from fanyan.bloom.water.descriptions import (
    COLUMNS,
    CONTRASTS,
    FEATURES,
    RED_EDGE,
    SPECTRA,
    SWIR,
    describe_water,
    features,
)
from fanyan.bloom.water.masks import MUD_NIR_TO_RED
from fanyan.bloom.water.overview import CELL, View, inner, to_pixels
from fanyan.imagery.planes.lattice import over_window
from fanyan.learn.models import Model
from fanyan.learn.network import Dense

WEIGHTS = Path(__file__).with_name("prior.safetensors")
NO_BLOOM, FLOATING, DISCOLOURED = range(3)  # the network's outputs

# The pixels in one product of matrices, and the products at once that fit the processor's cache.
_CHUNK, _CHUNKS = 128, 8
# The screen. Floating algae lift the NIR over the red, and red tide lifts both over blue and green.
_LIFTS = np.array([[0, 0, -1, 1], [-0.5, -0.5, 0.5, 0.5]], np.float32)
_LEAST_LIFT, _NOISE_FACTOR = 0.003, 2.0  # half of the faintest bloom's, and a multiple of the noise
_SUSPECT_WATER = 0.05  # water that is this likely to be bloom as a whole is judged pixel by pixel
# Two plain blooms that clear water must be able to show: a fifth of the surface under weed, and
# half of it under Noctiluca. Each is a share, and a reflectance in the four and the extra bands.
_PLAIN_BLOOMS = (
    (0.2, np.array([0.035, 0.06, 0.05, 0.28, 0.15, 0.06])),
    (0.5, np.array([0.026, 0.046, 0.092, 0.085, 0.11, 0.005])),
)
_STREAK = np.array(
    [1, 1, 0.8, 0.5, 0, 0, 0, 1, 0, 0]
)  # how much of each spectrum such a bloom fills
# A bloom in mud is possible and never mapped. If the labels show such, it is mapped but never sure.
_MOST_IN_MUD = {False: 0.3, True: 0.7}
_MUD_GREEN, _MUD_GREEN_TO_BLUE, _MUD_RED_TO_GREEN = 0.08, 1.15, (1, 1.6)  # judgements, from MARIDA
# Silt saturates the green and the red above these reflectances, as in MARIDA's muddiest plume. No
# bloom's colour reaches them, so a tenth of cover takes at least `_LEAST_DARKENING` from their sum.
_SATURATED_SILT, _LEAST_DARKENING = np.array([0.10, 0.13], np.float32), 0.01
_GAIN_SPREAD, _BAND_GAIN_SPREAD = 0.1, 0.02  # of the logarithm of another calibration
_HAZE_SPREAD, _BAND_HAZE_SPREAD = 0.003, 0.001  # of reflectance
_SUSPECT_STEP, _BLIND_STEP = 2, 4  # cells from one test of the water to the next
_LEAST_CHANCE = 0.001  # keeps the log odds finite

NETWORK = Dense((FEATURES, 96, 48, 3))


class Prior(Model):
    """A small dense network, from a pixel's description to no bloom, floating or discoloured.

    Attributes
    ----------
    weights_
        Those of `NETWORK`, whose outputs are calibrated logits.
    """

    stored = ("weights_",)
    constants = {"sizes": NETWORK.sizes, "contrasts": CONTRASTS}
    parameters = sum((a + 1) * b for a, b in itertools.pairwise(NETWORK.sizes))
    weights_: np.ndarray

    @classmethod
    def shipped(cls) -> Self:
        """The model of this release. A run stores a copy, and so outlives it."""
        return cls().restore(load(WEIGHTS.read_bytes()))

    def classes(self, described: np.ndarray) -> np.ndarray:
        """The probabilities of the three classes, of shape (pixels, 3)."""
        if not len(described):
            return np.zeros((0, 3), np.float32)
        # Chunks of one size are rounded alike by BLAS, wherever a block puts a pixel in them.
        chunks = np.resize(described, (-(-len(described) // _CHUNK), _CHUNK, COLUMNS))
        stacks = np.split(chunks, range(_CHUNKS, len(chunks), _CHUNKS))
        logits = np.concatenate([NETWORK.evaluate(self.weights_, features(s)) for s in stacks])
        logits = np.ascontiguousarray(logits.reshape(-1, 3)[: len(described)].T)
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T

    def bloom(self, described: np.ndarray) -> np.ndarray:
        """The probability of a bloom of either kind."""
        return 1 - self.classes(described)[:, NO_BLOOM]

    def believed(self, described: np.ndarray, *, muddy: bool = False) -> np.ndarray:
        """As `bloom`, but doubted in mud: less so if labels have shown blooms that are `muddy`."""
        most = np.where(is_mud(described), _MOST_IN_MUD[muddy], 1)
        return np.minimum(self.bloom(described), most)

    def candidates(self, view: View) -> np.ndarray:
        """The pixels worth judging: they stand out, or their water as a whole may be bloom."""
        water = describe_water(view, _SUSPECT_STEP)
        suspect = self.bloom(water.reshape(-1, COLUMNS)).reshape(water.shape[:2]) > _SUSPECT_WATER
        return lifted(view, _to_cells(suspect, _SUSPECT_STEP))

    def blind(self, view: View) -> np.ndarray:
        """The pixels inside a view's margin in which a plain bloom, laid over them, is not found.

        The water is tried at the corners of squares, and the log odds are interpolated between.
        """
        water = describe_water(view, _BLIND_STEP, corners=True)
        trials = np.stack([_with_bloom(water, view.dark, *bloom) for bloom in _PLAIN_BLOOMS])
        found = self.believed(trials.reshape(-1, COLUMNS)).reshape(trials.shape[:3]).min(axis=0)
        if found.min() > 0.5:
            return np.zeros(view.seen.shape, bool)
        odds = (found + _LEAST_CHANCE) / (1 - found + _LEAST_CHANCE)
        side = _BLIND_STEP * CELL
        pixels = Window(side // 2, side // 2, *view.seen.shape[::-1])
        return over_window(np.log(odds, dtype=np.float32), side, pixels) < 0


def rehearsal() -> np.ndarray:
    """Descriptions of some pixels that the shipped model learned from, hard ones above all."""
    return load(WEIGHTS.read_bytes())["rehearsal"].astype(np.float32)


def lifted(view: View, everywhere: np.ndarray | bool = False) -> np.ndarray:
    """The pixels that depart from the nearest water as algae do, and the cells `everywhere`."""
    water = view.water[0, :, 1:-1, 1:-1]
    least = np.where(everywhere, -np.inf, np.maximum(_LEAST_LIFT, _NOISE_FACTOR * water[4]))
    passed = stands_out(view, _LIFTS, np.einsum("db,bij->dij", _LIFTS, water[:4]) + least)
    if view.extra is not None:
        red_edge = inner(view.extra[0] - view.excess[2])
        passed |= (red_edge > to_pixels(water[5] - water[2] + least)) & view.seen
    return passed


def in_another_light(described: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The same pixels, each under another calibration and another haze, for training."""
    gain, haze = random.standard_normal((2, len(described), 5), np.float32)
    gain = np.exp(_GAIN_SPREAD * gain[:, 4:] + _BAND_GAIN_SPREAD * gain[:, :4])
    haze = _HAZE_SPREAD * haze[:, 4:] + _BAND_HAZE_SPREAD * haze[:, :4]
    bands = [0, 1, 2, 3] * 10 + [2] * 4 + [3] * 4  # the extra bands go with their neighbours
    varied = described.astype(np.float32)
    varied[:, : SWIR.stop] = varied[:, : SWIR.stop] * gain.take(bands, 1) + haze.take(bands, 1)
    return varied


def is_mud(described: np.ndarray) -> np.ndarray:
    """Where more silt passes for a bloom, with a network that has not met this very plume.

    Both the pixel and its water have the colour of mud, or else it `is_thicker_mud`.
    """
    blue, green, red, nir = described[:, SPECTRA].reshape(-1, 10, 4)[:, [PIXEL, NEAR]].T
    yellow = (green > _MUD_GREEN) & (green > _MUD_GREEN_TO_BLUE * blue)
    brown = (red > _MUD_RED_TO_GREEN[0] * green) & (red < _MUD_RED_TO_GREEN[1] * green)
    no_algae = np.fmax(nir, described[:, RED_EDGE.start]) < MUD_NIR_TO_RED * red
    return (yellow & brown & no_algae).all(axis=0) | is_thicker_mud(described)


def is_thicker_mud(described: np.ndarray) -> np.ndarray:
    """The pixels in saturated mud that are no darker than the water at any distance.

    More silt lifts only the infrared there. A bloom does that too, but it also absorbs.
    """
    visible = described[:, SPECTRA].reshape(-1, 10, 4)[..., 1:3]
    mud = (visible[:, NEAR] - _SATURATED_SILT).min(axis=1) > 0
    brightness = visible[mud].sum(axis=2)
    water = brightness[:, NEAR : WIDE + 1].max(axis=1)
    mud[mud] = brightness[:, PIXEL] > water - _LEAST_DARKENING
    return mud


def _with_bloom(
    water: np.ndarray, dark: np.ndarray, share: float, colour: np.ndarray
) -> np.ndarray:
    """Descriptions of water, as if a streak of this colour covered a share of each pixel."""
    described = water.copy()
    excess = water[..., :4] - dark
    change = share * (colour[:4] - excess)
    described[..., SPECTRA] += np.tile(change, 10) * _STREAK.repeat(4)
    described[..., RED_EDGE.start] += share * (colour[4] - excess[..., 2])
    described[..., SWIR.start] += share * colour[5]
    return described


def _to_cells(values: np.ndarray, step: int) -> np.ndarray:
    return values.repeat(step, 0).repeat(step, 1)
