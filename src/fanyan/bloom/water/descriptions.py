"""What the shipped network is told of a pixel.

A *description* is one row of numbers: the reflectance of its eight `spectra`, of the bluest pixel
nearby and of the scene's dark level; that of the `EXTRA_BANDS` in itself and in its water at three
distances, NaN where the scene lacks one; the water's noise; and whether it lies near land, and near
cloud.
"""

import numpy as np

from fanyan.arithmetic import ONE, log, pixel_loop
from fanyan.bloom.water.contrast import (
    BRIGHTEST,
    MEAN3,
    MEAN7,
    MEAN13,
    MIDDLE,
    NEAR,
    PIXEL,
    WIDE,
    fill_spectra,
    places,
)
from fanyan.bloom.water.masks import Flag
from fanyan.bloom.water.overview import CELL, View
from fanyan.compiling import compiled

# The columns of a description.
SPECTRA, RED_EDGE, SWIR = slice(0, 40), slice(40, 44), slice(44, 48)
NOISE, NEAR_LAND, NEAR_CLOUD = 48, 49, 50
COLUMNS = 51
BLUEST, DARK = 8, 9  # the spectra that follow the usual eight
EXTRA_SPECTRA = [PIXEL, NEAR, MIDDLE, WIDE]  # those that a description has of an extra band

_LINEAR_CONTRAST = 0.006  # of reflectance: features are linear up to here, where faint blooms lie
_BLUEST_REACH = 7  # pixels
_FIRST_EXTRA = RED_EDGE.start  # Numba cannot read a slice that is a global


def _contrasts() -> list[np.ndarray]:
    """From a description to differences: those in the four bands, and those with each extra one."""
    one = np.eye(10)
    compared = [*one[[PIXEL, MEAN7, WIDE]], one[PIXEL] - one[WIDE], one[NEAR] - one[MIDDLE]]
    compared += [
        one[MIDDLE] - one[WIDE],
        *one[[PIXEL, MEAN3, MEAN7, MEAN13, BRIGHTEST]] - one[NEAR],
    ]
    compared += [one[BLUEST] - one[NEAR], one[PIXEL] - one[DARK]]
    colours = [[1 / 3, 1 / 3, 1 / 3, 0], [-1, 1, 0, 0], [0, -1, 1, 0], [0, 0, -1, 1]]
    four = np.kron(compared, colours).T

    # An extra band is taken less the red, at the pixel, in its water, and between them.
    places = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [1, -1, 0, 0], [1, 0, 0, -1]])
    less_red = -np.kron(places @ one[EXTRA_SPECTRA], [0, 0, 1, 0]).T
    return [np.divide(m, _LINEAR_CONTRAST).astype(np.float32) for m in (four, less_red, places.T)]


CONTRASTS = _FOUR, _LESS_RED, _EXTRA = tuple(_contrasts())
FEATURES = _FOUR.shape[1] + 2 * (_EXTRA.shape[1] + 1) + 3  # how many `features` gives


def describe(view: View, where: np.ndarray) -> np.ndarray:
    """The description of each pixel of seen water in the mask `where`, which has no margin."""
    return describe_at(view, *places(where))


def describe_at(view: View, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As `describe`, for pixels given by their `places`."""
    described = np.empty((len(rows), COLUMNS), np.float32)
    fill_spectra(described, view, rows, columns)
    _fill_bluest(described, np.ascontiguousarray(view.excess), rows, columns)
    _add_water(
        described, np.ascontiguousarray(view.water), view.dark, rows // CELL, columns // CELL
    )
    if view.extra is not None:
        described[:, [RED_EDGE.start, SWIR.start]] = view.extra[:, rows, columns].T
    flags = view.flags[rows, columns]
    described[:, NEAR_LAND] = flags & int(Flag.NEAR_LAND) > 0
    described[:, NEAR_CLOUD] = flags & int(Flag.NEAR_CLOUD) > 0
    return described


def describe_water(view: View, step: int, *, corners: bool = False) -> np.ndarray:
    """The description of a pixel that is just like the nearest water, for squares of `step` cells.

    It is taken in the middle of each, or at their `corners`.
    """
    first = 0 if corners else 1 + step // 2
    taken = slice(first, -1, step)
    rows, columns = np.indices(view.water.shape[2:])[:, taken, taken]
    described = np.zeros((*rows.shape, COLUMNS), np.float32)
    water = view.water[[0, 0, 0, 0, 0, 1, 2, 0, 0], :4, taken, taken]  # all spectra but DARK
    described[..., : 4 * DARK] = water.reshape(-1, *rows.shape).transpose(1, 2, 0)
    table, levels = described.reshape(-1, COLUMNS), np.ascontiguousarray(view.water)
    _add_water(table, levels, view.dark, rows.ravel(), columns.ravel())
    return described


def features(described: np.ndarray) -> np.ndarray:
    """The network's inputs: linear in faint contrast, and logarithmic in strong.

    The descriptions are a table, or a stack of tables.
    """
    columns, end = described.mT, _FOUR.shape[1]
    reflectance = columns[..., SPECTRA, :]
    # With a row for each feature, NumPy's loops are long ones.
    values = np.zeros((*columns.shape[:-2], FEATURES, columns.shape[-1]), np.float32)
    np.matmul(_FOUR.T, reflectance, out=values[..., :end, :])
    if np.isfinite(described[..., [RED_EDGE.start, SWIR.start]]).any():
        less_red = _LESS_RED.T @ reflectance
        for band, start in ((RED_EDGE, end), (SWIR, end + len(_EXTRA.T) + 1)):
            stop, present = start + len(_EXTRA.T), np.isfinite(columns[..., band.start, None, :])
            contrasts = _EXTRA.T @ columns[..., band, :] + less_red
            np.copyto(values[..., start:stop, :], contrasts, where=present)
            values[..., stop, None, :] = present
    values[..., -3:, :] = columns[..., NOISE:, :]
    values[..., -3, :] *= 4 / _LINEAR_CONTRAST
    _soften(values.ravel())
    return values.mT


@pixel_loop
def _soften(values: np.ndarray) -> None:
    """Replace each by log(1 + |value|), with its sign. This takes a fifth of NumPy's time."""
    for place in range(len(values)):
        value = values[place]
        softened = np.copysign(log(ONE + abs(value)), value)
        values[place] = softened if np.isfinite(value) else np.float32(np.nan)


@compiled()
def _fill_bluest(
    described: np.ndarray, excess: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> None:
    """The bluest pixel near each, masked or not. Sand, surf and cloud raise the blue."""
    for pixel in range(len(rows)):
        row, column = rows[pixel], columns[pixel]
        peak, top, left = excess[0, row, column], row, column
        for y in range(row - _BLUEST_REACH, row + _BLUEST_REACH + 1, 2):
            for x in range(column - _BLUEST_REACH, column + _BLUEST_REACH + 1, 2):
                blue = excess[0, np.uintp(y), np.uintp(x)]
                if blue > peak:
                    peak, top, left = blue, y, x
        for band in range(4):
            described[pixel, 4 * BLUEST + band] = excess[band, top, left]


@compiled()
def _add_water(
    described: np.ndarray,
    water: np.ndarray,
    dark: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Turn the spectra from excess into reflectance, and fill in the noise and the extra bands.

    Those are the water's at these cells. The pixel itself gets the nearest water's.
    """
    for pixel in range(len(rows)):
        row, column = rows[pixel], columns[pixel]
        for band in range(4):
            for spectrum in range(DARK):
                described[pixel, 4 * spectrum + band] += dark[band]
            described[pixel, 4 * DARK + band] = dark[band]
        described[pixel, NOISE] = water[0, 4, row, column]
        for band in range(2):
            for place in range(4):
                value = np.float32(np.nan)
                if water.shape[1] > 5:
                    value = water[max(place - 1, 0), 5 + band, row, column]
                described[pixel, _FIRST_EXTRA + 4 * band + place] = value
