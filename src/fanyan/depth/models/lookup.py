"""The shipped model as a table for one scene, which is ten times as quick to read as to compute."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fanyan.arithmetic import ONE, ZERO, formula, pixel_loop
from fanyan.depth.inputs.pixels import Pixels
from fanyan.depth.models.prior import (
    DEEPEST_M,
    NOISE,
    Belief,
    Prior,
    denoised,
    network_inputs,
    seen,
)

ROOT_SHIFT_M = np.float32(0.5)  # a judgement: it keeps the slope of the root finite at the shore
# The first value, the step and the number of nodes of each axis, in the units of the features:
# green, blue less green, red and near infrared. They span all that `is_water` lets through.
_AXES = np.array([[-2.4, 0.2, 37], [-2.0, 0.125, 33], [-3.0, 0.3, 27], [-1.4, 0.7, 8]])
_STRIDES = tuple(int(_AXES[axis + 1 :, 2].prod()) for axis in range(len(_AXES)))
# On 24 real scenes, the table gave at most 0.58 where the network gave a half or less.
_SURELY_HIDDEN = 0.6
_TABLES_KEPT = 4
_CHUNK = 512  # pixels whose intermediate values stay in the processor's first cache
LOOKUP_CONSTANTS = {"shift_m": ROOT_SHIFT_M, "axes": _AXES, "noise": NOISE}


class Guess(NamedTuple):
    """What the shipped model says of some pixels.

    Attributes
    ----------
    root, upper_root
        The `root` of the median depth, and of its 95% quantile.
    hidden
        The probability that the bottom does not show.
    """

    root: np.ndarray
    upper_root: np.ndarray
    hidden: np.ndarray


@formula
def root(depth: Any) -> Any:
    """The square root of depth, in which errors are about equal at all depths."""
    return np.sqrt(depth + ROOT_SHIFT_M)


@formula
def from_root(roots: Any) -> Any:
    """The depth in metres that has this `root`."""
    return np.maximum(roots, ZERO) ** 2 - ROOT_SHIFT_M


def root_variance(pixels: Pixels, depth: np.ndarray) -> np.ndarray:
    """The variance that the soundings' own `doubt_m` adds to the `root` of each depth."""
    if pixels.doubt_m is None:
        return np.zeros(len(depth))
    return np.square(pixels.doubt_m / (2 * root(depth)))


def guess(prior: Prior, pixels: Pixels) -> Guess:
    """The belief of `prior` about each pixel, with noise smoothed away and edges kept."""
    fine, wide, dark = seen(pixels)
    table = _table(_ByWeights(prior), dark)
    result = np.empty((len(Guess._fields), len(pixels)), np.float32)
    _look_up(table, fine, wide, result)
    return Guess(*result)


def believe(prior: Prior, pixels: Pixels) -> Belief:
    """The network's own belief, which is sharper than the table's, unless the bottom is hidden.

    Most of a whole scene is deep water. The table tells that, and it is all taken as `DEEPEST_M`.
    """
    hidden = guess(prior, pixels).hidden
    asked = hidden <= _SURELY_HIDDEN
    if asked.all():
        return prior.predict(pixels)
    depth, lower, upper = np.full((3, len(pixels)), DEEPEST_M, np.float32)
    found = vars(prior.predict(pixels, asked)).values()
    depth[asked], lower[asked], upper[asked], hidden[asked] = found
    return Belief(depth, lower, upper, hidden)


class _ByWeights:
    """A prior as the key of a cache, so that the copies in a fit's folds share one table."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.key = prior, prior.weights_.tobytes()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByWeights) and self.key == other.key


@functools.lru_cache(_TABLES_KEPT)
def _table(model: _ByWeights, dark: tuple[float | None, ...]) -> np.ndarray:
    """The fields of `Guess` at every node, of shape (nodes, 3)."""
    axes = [(first + step * np.arange(count)).astype(np.float32) for first, step, count in _AXES]
    green, tint, red, nir = (plane.ravel() for plane in np.meshgrid(*axes, indexing="ij"))
    features = np.array([green + tint, green, red, nir])
    belief = model.prior.evaluate(network_inputs(features, np.array(dark, np.float32)[:, None]))
    return np.column_stack([root(belief.depth), root(belief.upper), belief.hidden])


@pixel_loop
def _look_up(
    table: np.ndarray,
    fine: tuple[np.ndarray, ...],
    wide: tuple[np.ndarray, ...],
    result: np.ndarray,
) -> None:
    """Linear interpolation within simplices, which reads 5 nodes of a cell's 16."""
    colours = np.empty((len(fine), _CHUNK), np.float32)
    nodes, weights = np.empty((5, _CHUNK), np.uint32), np.empty((5, _CHUNK), np.float32)
    for first in range(0, result.shape[1], _CHUNK):
        size = min(_CHUNK, result.shape[1] - first)
        for k in range(len(fine)):
            sharp, smooth = fine[k][first:], wide[k][first:]
            for n in range(size):
                colours[k, n] = denoised(sharp[n], smooth[n])
        for n in range(size):
            node, a = _along(0, colours[1, n], 0)
            node, b = _along(1, colours[0, n] - colours[1, n], node)
            node, c = _along(2, colours[2, n], node)
            node, d = _along(3, colours[3, n], node)
            (a, b), (c, d) = _in_order(a, b), _in_order(c, d)
            (a, c), (b, d) = _in_order(a, c), _in_order(b, d)
            b, c = _in_order(b, c)
            # From the cell's first node, a step along each axis in turn, the farthest first.
            nodes[0, n], weights[0, n] = node, ONE - a[0]
            nodes[1, n], weights[1, n] = node + a[1], a[0] - b[0]
            nodes[2, n], weights[2, n] = node + a[1] + b[1], b[0] - c[0]
            nodes[3, n], weights[3, n] = node + a[1] + b[1] + c[1], c[0] - d[0]
            nodes[4, n], weights[4, n] = node + a[1] + b[1] + c[1] + d[1], d[0]
        for n in range(size):
            middle = upper = hidden = ZERO
            for k in range(5):
                row, weight = nodes[k, n], weights[k, n]
                middle += weight * table[row, 0]
                upper += weight * table[row, 1]
                hidden += weight * table[row, 2]
            at = np.uint64(first + n)
            result[0, at], result[1, at], result[2, at] = middle, upper, hidden


_Step = tuple[Any, Any]  # along one axis: the share of the way to the next node, and its stride


@formula
def _along(axis: int, value: float, node: Any) -> tuple[Any, _Step]:
    """From a node, on along one axis to the last one before a value."""
    position = (value - np.float32(_AXES[axis, 0])) * np.float32(1 / _AXES[axis, 1])
    position = min(max(position, ZERO), np.float32(_AXES[axis, 2] - 1.001))
    steps, stride = np.int32(position), np.int32(_STRIDES[axis])
    return np.int32(node + steps * stride), (position - np.float32(steps), stride)


@formula
def _in_order(one: _Step, other: _Step) -> tuple[_Step, _Step]:
    return (one, other) if one[0] >= other[0] else (other, one)
