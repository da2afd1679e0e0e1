"""Which colours a set of soundings speaks for."""

from typing import ClassVar, Self

import numpy as np

from fanyan.arithmetic import ONE, ZERO, pixel_loop, single
from fanyan.learn.models import Model

# All of these were chosen on surveys of many shapes, at the public sites and on simulated coasts.
# The sounded range of the shipped model's root runs between these quantiles. The shallow end is
# drawn in farther, since a survey of deep water holds a few pixels that only look shallow.
_ENDS = 0.05, 0.99
# Support is a half this far past the shallow end, or past the deep end, or at this novelty.
_HALF = single(0.2, 0.35, 2.25)
HALF_SUPPORT = 0.5  # with less, a pixel is flagged
CARRIED = 0.6  # the share of the soundings' mean correction that holds where they give no support
_BESIDE_M = np.float32(100)  # within this distance of a sounding, colour matters less and less


class Support(Model):
    """From 1 for a pixel like the sounded ones, to 0 for one that they say nothing of.

    Colour can be new in two ways. It may lie outside the cloud of sounded colours. Or it may lie on
    that cloud's long axis, which is depth, where the soundings stop short of the shoals or of the
    deep: the shipped model sees that much sooner than a distance from the cloud does.
    """

    stored = ("ends_",)
    constants: ClassVar = {"half": _HALF, "beside_m": _BESIDE_M, "carried": CARRIED}

    def fit(self, prior_root: np.ndarray) -> Self:
        """Note the range of the shipped model's root at the soundings."""
        self.ends_ = np.quantile(prior_root, _ENDS)
        return self

    def share(
        self, prior_root: np.ndarray, novelty: np.ndarray, sounding_m: np.ndarray
    ) -> np.ndarray:
        """The support of each pixel. `sounding_m` is its distance from the nearest sounding."""
        result = np.empty(len(prior_root), np.float32)
        _share(prior_root, novelty, sounding_m, single(*self.ends_), result)
        return result


@pixel_loop
def _share(
    roots: np.ndarray,
    novelty: np.ndarray,
    sounding_m: np.ndarray,
    ends: tuple[float, float],
    result: np.ndarray,
) -> None:
    for n in range(len(roots)):
        past = max((ends[0] - roots[n]) / _HALF[0], (roots[n] - ends[1]) / _HALF[1], ZERO)
        square = past**2 + (novelty[n] / _HALF[2]) ** 2
        lacking = ONE - ONE / (ONE + square * square)
        result[n] = ONE - lacking * min(sounding_m[n] / _BESIDE_M, ONE)
