"""The 90% intervals of a depth map, which reach farther down than up where no bottom shows."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fanyan.arithmetic import ONE, exp, formula, log, pixel_loop, single
from fanyan.learn.intervals import Intervals
from fanyan.learn.metrics import mean
from fanyan.learn.models import Model

# What an error depends on, as the rows of an array. `remoteness` is the distance from a sounding
# that shapes the map, as a share of `FAR_M`. The bed may `rise` and `drop` so many metres unseen,
# and lie so many `above` and `below` all the depths that were sounded.
_OF_A_RUN = ["estimate", "novelty", "remoteness", "openness", "rise", "drop", "above", "below"]
# Then the metres of `doubt` outside the fitted image, and the `worth` of a check, from 0 to 1.
PREDICTORS = [*_OF_A_RUN, "doubt", "worth"]
# The power of depth, and the logs of the weights of novelty, of distance, and of distance where no
# bottom shows. The bounds are judgements: they make intervals widen with each, also where samples
# are too few to show it.
_FIRST_SHAPE = [1.0, 1.0, 1.5, 1.0]
_BOUNDS = [(0.8, 1.5), *np.log([(1.5, 10), (3, 300), (1, 1000)])]
Rows = np.ndarray | Sequence[np.ndarray]
_LEAST_ERROR_M = 0.01  # keeps the likelihood finite
# Over many surveys, a map's real error lay a factor of 1.5 either side of what its held-out errors
# gave. A claim is raised by this much, so that it errs on the safe side twice as often as not.
_CLAIM_MARGIN = 1.25


class Uncertainty(Model):
    """Intervals of two parts, which add as independent errors do.

    The first is what held-out errors show. It grows with depth, with unfamiliar colour and with
    distance from soundings; its shape is fitted by maximum likelihood, and its size is conformal.
    The second is what no survey can show of the water that it did not cross: see `unseen`.

    Attributes
    ----------
    checked_factor
        The size of the first part by check soundings. It takes over as far as they are of worth.
    """

    stored = ("shape_", "intervals")
    constants: ClassVar = {"predictors": _OF_A_RUN}

    def __init__(self) -> None:
        self.intervals, self.checked_factor = Intervals(), 0.0

    def fit(
        self, predictors: np.ndarray, errors: np.ndarray, far_errors: np.ndarray, wide: np.ndarray
    ) -> Self:
        """Fit to held-out errors, so that the intervals hold near soundings and in `wide` gaps.

        `far_errors` are those of the image alone, which is what is left far from all soundings.
        """
        from scipy.optimize import minimize

        far = predictors.copy()
        far[PREDICTORS.index("remoteness")] = 1
        both = np.hstack([predictors, far])
        sizes = np.abs(np.r_[errors, far_errors]) + _LEAST_ERROR_M

        def cost(shape: np.ndarray) -> float:  # of Laplace errors, whose scale drops out
            spread = spread_by(shape, *both[:4])
            return np.log(spread).mean() + np.log((sizes / spread).mean())

        self.shape_ = minimize(cost, _FIRST_SHAPE, bounds=_BOUNDS).x
        relative = errors / self.spread(predictors)
        sized = [Intervals().fit(relative[rows]) for rows in (~wide, wide) if rows.any()]
        self.intervals = max(sized, key=lambda intervals: intervals.factor_)
        return self

    def spread(self, predictors: np.ndarray) -> np.ndarray:
        """The size of each error of the first part, up to a common factor."""
        return spread_by(self.shape_, *predictors[:4])

    def resize(self, errors: np.ndarray, spread: np.ndarray) -> None:
        """Take in the held-out errors of check soundings."""
        self.checked_factor = Intervals().fit(errors, spread).factor_

    def reach(self, predictors: Rows) -> tuple[np.ndarray, np.ndarray]:
        """How far each interval reaches to the shallow side and to the deep side, in metres."""
        rows = tuple(np.require(row, np.float32, ["C", "W"]) for row in predictors)
        up, down = np.empty((2, len(rows[0])), np.float32)
        factors = single(self.intervals.factor_, self.checked_factor)
        _reach(rows, single(*_weights(self.shape_)), factors, up, down)
        return up, down


def claimed_rmse(
    reach: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    errors: np.ndarray,
    held_out: np.ndarray,
    on_map: np.ndarray,
) -> float:
    """The RMSE on a map, from held-out errors and the predictors of those and of the map.

    Soundings are no fair sample of a map, which may be deeper or farther from them. So their RMSE
    is scaled by how much wider the map's intervals are than theirs.
    """
    theirs, ours = (mean(np.add(*reach(predictors)) ** 2) for predictors in (held_out, on_map))
    return _CLAIM_MARGIN * math.sqrt(mean(errors**2) * ours / theirs)


def spread_by(shape: np.ndarray, *predictors: np.ndarray | float) -> np.ndarray:
    """`Uncertainty.spread` for any `shape`, from the first four of `PREDICTORS`."""
    return _spread(_weights(shape), *predictors)


def _weights(shape: np.ndarray) -> tuple[float, ...]:
    return float(shape[0]), *map(math.exp, shape[1:])


@formula
def _spread(
    weights: tuple[float, ...], depth: Any, novelty: Any, remoteness: Any, openness: Any
) -> Any:
    power, by_novelty, by_distance, by_openness = weights
    variance = ONE + by_novelty * novelty**2 + (by_distance + by_openness * openness) * remoteness
    return exp(power * log(ONE + depth)) * np.sqrt(variance)


@pixel_loop
def _reach(
    predictors: tuple[np.ndarray, ...],
    weights: tuple[float, ...],
    factors: tuple[float, float],
    up: np.ndarray,
    down: np.ndarray,
) -> None:
    depth, novelty, remoteness, openness, rise, drop, above, below, doubt, worth = predictors
    fitted, checked = factors
    for n in range(len(depth)):
        spread = _spread(weights, depth[n], novelty[n], remoteness[n], openness[n])
        square = (fitted * spread) ** 2 + doubt[n] ** 2
        square += np.float32(checked > 0) * worth[n] * ((checked * spread) ** 2 - square)
        up[n] = np.sqrt(square + rise[n] ** 2 + above[n] ** 2)
        down[n] = np.sqrt(square + drop[n] ** 2 + below[n] ** 2)
