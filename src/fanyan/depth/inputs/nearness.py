"""What the soundings near each pixel add to it, and how far the nearest one is."""

from typing import Any

import numpy as np

from fanyan.arithmetic import ONE, ZERO, formula, pixel_loop
from fanyan.depth.inputs.pixels import Pixels
from fanyan.imagery.planes.lattice import interpolate

_CROWDED = 16  # positions to a step, from which it does not pay to look for nodes that none needs
_NODES_PER_RANGE = 64  # a judgement: distances are then right to about a hundredth of the range


@formula
def closeness(distance: Any, range_m: Any) -> Any:
    """Its cube is Askey's covariance: near the exponential one, but zero past the range."""
    return np.maximum(ONE - distance / range_m, ZERO)


def place_term(
    pixels: Pixels, places_m: np.ndarray, weights: np.ndarray, range_m: float
) -> np.ndarray:
    """At each pixel, the sum of weight x `closeness`³ over some soundings; 0 in another scene.

    `places_m` are the soundings', of shape (soundings, 2), and each has one of the `weights`.
    """
    if pixels.optics.origin is None:
        return np.zeros(len(pixels), np.float32)
    return _on_lattice(pixels, places_m, weights, range_m)


def distance_m(pixels: Pixels, places_m: np.ndarray, range_m: float) -> np.ndarray:
    """From each pixel to the nearest of some places in its own scene, up to `range_m`."""
    return _on_lattice(pixels, places_m, None, range_m)


def _on_lattice(
    pixels: Pixels, places_m: np.ndarray, weights: np.ndarray | None, range_m: float
) -> np.ndarray:
    """The `place_term`, or with no weights the `distance_m`.

    It is worked out on a lattice that is fixed to the fitted grid and then interpolated, so a pixel
    gets the same value in any block, and a long range costs no more than a short one.
    """
    if not len(pixels):
        return np.empty(0, np.float32)
    size = pixels.optics.pixel_size_m
    step = max(int(range_m / max(size) / _NODES_PER_RANGE), 1)
    nodes = _nodes(pixels.rows, step), _nodes(pixels.columns, step)
    y, x = nodes[0] * size[0], nodes[1] * size[1]
    # The nodes in range of each sounding: its first row and column, and those after its last.
    ends = [
        np.searchsorted(axis, places_m[:, n] + reach)
        for reach in (-range_m, range_m)
        for n, axis in enumerate((y, x))
    ]
    near = (ends[0] < ends[2]) & (ends[1] < ends[3])
    if not near.any():
        return np.full(len(pixels), range_m if weights is None else 0, np.float32)
    field = np.full((len(y), len(x)), weights is None, np.float32)
    sources = np.column_stack(ends)[near], places_m[near] / range_m
    factors = np.array([] if weights is None else weights[near], np.float32)
    _splat(y / range_m, x / range_m, *sources, factors, field)
    return interpolate(np.sqrt(field) * range_m if weights is None else field, nodes, pixels.places)


def _nodes(positions: np.ndarray, step: int) -> np.ndarray:
    """The multiples of `step` about these positions. Scattered ones need only some of those."""
    before = np.arange(positions.min() // step, positions.max() // step + 1)
    if len(positions) < len(before) * _CROWDED:
        before = positions // step
    return np.union1d(before, before + 1) * step


@pixel_loop
def _splat(
    y: np.ndarray,
    x: np.ndarray,
    ends: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    field: np.ndarray,
) -> None:
    """Add the sources' terms to the field, or with no weights keep their least squared distance.

    All lengths are in units of the range.
    """
    squares = np.empty(len(x), np.float32)
    for source in range(len(sources)):
        left, count = ends[source, 1], ends[source, 3] - ends[source, 1]
        for n in range(count):
            squares[n] = (x[left + n] - sources[source, 1]) ** 2
        for row in range(ends[source, 0], ends[source, 2]):
            line, square = field[row, left:], np.float32((y[row] - sources[source, 0]) ** 2)
            if len(weights):
                weight = weights[source]
                for n in range(count):
                    line[n] += weight * closeness(np.sqrt(square + squares[n]), ONE) ** 3
            else:
                for n in range(count):
                    line[n] = min(line[n], square + squares[n])
