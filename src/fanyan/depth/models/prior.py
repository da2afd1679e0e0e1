"""The model of colour and depth that was learnt across sites, and is shipped with fanyan.

`benchmarks/depth_prior.py` rebuilds its weights, from ICESat-2 tracks and simulated waters.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load

from fanyan.arithmetic import formula
from fanyan.depth.inputs.pixels import FEATURE_CONSTANTS, Pixels, feature_bands
from fanyan.learn.models import Model
from fanyan.learn.network import Dense

WEIGHTS = Path(__file__).with_name("prior.safetensors")
COLOURS = ("blue", "green", "red", "nir")
DEEPEST_M = 40.0  # any deeper water was learnt as this deep: no bottom shows there
NOISE = np.float32(0.2)  # a judgement: detail up to 0.0016 of reflectance in dark water is noise
_DARK_SOFT = 0.02  # reflectance: the dark level is taken as linear below it, and logarithmic above
_ROWS_AT_ONCE = 2048  # so that the network's layers stay in the processor's cache
_Rows = tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Belief:
    """What colour alone says of some pixels. Each array has a value for each.

    Attributes
    ----------
    depth, lower, upper
        The median depth of the water in metres, and its 5% and 95% quantiles. Where the bottom
        fades, colour gives only a least depth, and `upper` lies far off.
    hidden
        The probability that the bottom does not show.
    """

    depth: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    hidden: np.ndarray


class Prior(Model):
    """A small dense network, from a pixel's contrast and its scene's dark level to a `Belief`.

    The dark level tells it of the haze and of how turbid the water is. Its outputs are the median
    of the square root of depth, the logs of the distances from that to the two quantiles, and the
    log odds that the bottom is hidden. It does without a red band, less well.

    Attributes
    ----------
    margin_m_
        How far each quantile is moved outward, so that 90% of the depths lie between them at
        nine new sites in ten, as judged from sites that were left out of the network in turn.
    """

    stored = ("sizes_", "weights_", "margin_m_")
    constants = {"colours": COLOURS, "soft": [FEATURE_CONSTANTS["soft"], _DARK_SOFT]}
    sizes_: np.ndarray
    weights_: np.ndarray
    margin_m_: float

    @classmethod
    def shipped(cls) -> Self:
        """The model of this release. A run stores a copy, and so outlives it."""
        return cls.read(WEIGHTS)

    @classmethod
    def read(cls, path: Path | str) -> Self:
        """A model that `benchmarks/depth_prior.py` wrote."""
        return cls().restore(load(Path(path).read_bytes()))

    def predict(self, pixels: Pixels, chosen: np.ndarray | slice = slice(None)) -> Belief:
        """The belief about each pixel, or each that is `chosen`."""
        fine, wide, dark = seen(pixels)
        features = [denoised(a[chosen], b[chosen]) for a, b in zip(fine, wide, strict=True)]
        return self.evaluate(network_inputs(np.array(features), np.array(dark, float)[:, None]))

    def evaluate(self, inputs: np.ndarray) -> Belief:
        """The belief about each row that `network_inputs` gave."""
        network = Dense(self.sizes_.tolist())
        outputs = np.empty((self.sizes_[-1], len(inputs)), np.float32)
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            outputs[:, rows] = network.evaluate(self.weights_, inputs[rows]).T
        deepest = DEEPEST_M**0.5
        root = outputs[0].clip(0, deepest)
        below, above = np.exp(outputs[1:3].clip(max=deepest))
        lower = ((root - below).clip(min=0) ** 2 - self.margin_m_).clip(min=0)
        upper = (root + above).clip(max=deepest) ** 2 + self.margin_m_
        return Belief(root**2, lower, upper, 0.5 + 0.5 * np.tanh(outputs[3] / 2))


def seen(pixels: Pixels) -> tuple[_Rows, _Rows, tuple[float | None, ...]]:
    """For each of `COLOURS`, the fine feature, the widest one, and the dark level.

    A band that the scene lacks has no level, and green's features, which are then ignored.
    """
    bands = pixels.optics.bands
    read = [colour if colour in bands else "green" for colour in COLOURS]
    widest = dict(zip(feature_bands(bands), pixels.features, strict=True))
    levels = dict(zip(bands, pixels.optics.dark.tolist(), strict=True))
    fine = tuple(pixels.features[bands.index(colour)] for colour in read)
    return fine, tuple(widest[colour] for colour in read), tuple(map(levels.get, COLOURS))


@formula
def denoised(fine: Any, wide: Any) -> Any:
    """A feature with noise smoothed away and edges kept."""
    return fine - np.minimum(np.maximum(fine - wide, -NOISE), NOISE)


def network_inputs(features: np.ndarray, dark: np.ndarray) -> np.ndarray:
    """A row for each pixel: its features, its scene's dark level, and whether red is missing.

    Both arguments have a row for each of `COLOURS`. `dark` is NaN for a band that the scene lacks,
    and has one column, or one a pixel. As with the features, the near infrared is taken off
    its visible bands, and what remains is the colour of the air and of the deep water.
    """
    level = np.vstack([dark[:3] - dark[3], dark[3]])
    no_red = np.isnan(dark[2])
    inputs = np.empty((2 * len(COLOURS) + 1, features.shape[1]), np.float32)
    inputs[:4], inputs[4:8], inputs[8] = features, np.arcsinh(level / _DARK_SOFT), no_red
    np.copyto(inputs[2::4], 0, where=no_red)  # the feature of red, and its level
    return inputs.T
