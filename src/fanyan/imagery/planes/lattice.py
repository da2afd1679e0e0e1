"""Smooth fields, which are worked out on a coarse lattice and then interpolated to pixels."""

import numpy as np
from rasterio.windows import Window

from fanyan.arithmetic import pixel_loop

Positions = tuple[np.ndarray, np.ndarray]  # rows and columns, in pixels


def interpolate(field: np.ndarray, nodes: Positions, places: Positions) -> np.ndarray:
    """A field at some whole `places`: bilinear between its `nodes`, and level past the last ones.

    Several fields may be stacked. It is quickest for places that run along rows.
    """
    result = np.empty((*field.shape[:-2], len(places[0])), np.float32)
    if not result.size:
        return result
    axes, parts = [], []
    for positions, pixels in zip(nodes, places, strict=True):
        first, last = int(pixels.min()), int(pixels.max())
        way = np.interp(np.arange(first, last + 1), positions, np.arange(len(positions)))
        before = way.astype(np.uint32)
        parts.append(np.minimum(np.arange(before[0], before[-1] + 2), len(positions) - 1))
        past = (way - before).astype(np.float32)
        axes.append((pixels.astype(np.int32, copy=False), first, before - before[0], past))
    reached = np.ascontiguousarray(field[..., parts[0][:, None], parts[1]], np.float32)
    for plane in np.ndindex(field.shape[:-2]):
        _interpolate(reached[plane], *axes, result[plane])
    return result


def between_cells(cells: np.ndarray, cell: int, places: Positions) -> np.ndarray:
    """Interpolate between the centres of square cells, each `cell` pixels wide."""
    down, across = ((np.arange(count) + 0.5) * cell - 0.5 for count in cells.shape[-2:])
    return interpolate(cells, (down, across), places)


def over_window(cells: np.ndarray, cell: int, window: Window) -> np.ndarray:
    """`between_cells` at every pixel of a window."""
    down, across = (np.arange(*ends, dtype=np.int32) for ends in window.toranges())
    places = np.repeat(down, len(across)), np.tile(across, len(down))
    return between_cells(cells, cell, places).reshape(*cells.shape[:-2], len(down), len(across))


def on_cells(shape: tuple[int, ...], cell: int, places: Positions) -> np.ndarray:
    """Which places lie on some one of these many cells down and across."""
    rows, columns = places
    return (rows >= 0) & (rows < shape[0] * cell) & (columns >= 0) & (columns < shape[1] * cell)


def correlate(field: np.ndarray, pattern: np.ndarray, reach: tuple[int, int]) -> np.ndarray:
    """The sum of the two's products for each move of the pattern, down and across.

    The moves start at minus `reach`, and go on until the pattern lies as far past the field's end.
    """
    from scipy import fft  # scipy.signal takes a second to import

    field = np.pad(field, [(cells, cells) for cells in reach])
    shape = [fft.next_fast_len(size, real=True) for size in field.shape]
    sums = fft.irfft2(fft.rfft2(field, shape) * fft.rfft2(pattern, shape).conj(), shape)
    height, width = np.subtract(field.shape, pattern.shape) + 1
    return sums[:height, :width]


# The places, the least of them, and from there on each pixel's node and its way on to the next.
_Axis = tuple[np.ndarray, int, np.ndarray, np.ndarray]


@pixel_loop
def _interpolate(field: np.ndarray, by_row: _Axis, by_column: _Axis, result: np.ndarray) -> None:
    (rows, top, above, down), (columns, left, before, across) = by_row, by_column
    line, row = np.empty(field.shape[1], np.float32), top - 1
    for n in range(len(result)):
        if rows[n] != row:
            row = rows[n]
            node, past = above[row - top], down[row - top]
            for k in range(len(line)):
                line[k] = field[node, k] + past * (field[node + 1, k] - field[node, k])
        column = np.uint32(columns[n] - left)
        k = before[column]
        result[n] = line[k] + across[column] * (line[np.uint32(k + 1)] - line[k])
