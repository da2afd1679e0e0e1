"""The colour of the water around each cell, as medians over ever greater distances."""

import functools

import numpy as np

from fanyan.compiling import compiled

# Each level is the median of the one before: (step, window), so 48, 192 and 1,280 pixels wide.
LEVELS = ((2, 6), (4, 12), (4, 20))
_MISSING = np.finfo(np.float32).max  # stands for NaN in a sort, and comes last


def water_levels(cells: np.ndarray) -> list[np.ndarray]:
    """Ever wider medians. Where a level sees no water, the next one stands in."""
    levels = []
    for step, size in LEVELS:
        cells = _moving_median(cells, step, size)
        levels.append(cells)
    wider = np.nan_to_num(_median(cells.reshape(len(cells), -1)))[:, None, None]
    for level, (step, _) in zip(levels[::-1], LEVELS[::-1], strict=True):
        np.copyto(level, wider[:, : level.shape[1], : level.shape[2]], where=np.isnan(level))
        wider = level.repeat(step, 1).repeat(step, 2)
    return levels


def _moving_median(planes: np.ndarray, step: int, size: int) -> np.ndarray:
    reach = (size - step) // 2
    padding = [(reach, reach + -length % step) for length in planes.shape[1:]]
    padded = np.pad(planes.astype("f", copy=False), [(0, 0), *padding], constant_values=np.nan)
    medians = np.empty((len(planes), *(-(-length // step) for length in planes.shape[1:])), "f")
    np.fmin(padded, _MISSING, out=padded)
    _window_medians(padded, step, size, _sorting_network(size**2), medians)
    return np.where(medians < _MISSING, medians, np.nan)


@functools.cache
def _sorting_network(count: int) -> np.ndarray:
    """The pairs of places that, each put in order in turn, sort so many values.

    It is Batcher's merge exchange: algorithm 5.2.2M in Knuth's The Art of Computer Programming.
    """
    places, rounds = np.arange(count), []
    powers = 2 ** np.arange((count - 1).bit_length())[::-1]
    for power in powers:
        for distance, side in [(power, 0), *((q - power, power) for q in powers[powers > power])]:
            first = places[(places & power == side) & (places + distance < count)]
            rounds.append(np.column_stack([first, first + distance]))
    return np.concatenate(rounds)


@compiled()
def _window_medians(
    padded: np.ndarray, step: int, size: int, network: np.ndarray, medians: np.ndarray
) -> None:
    """Fill in the lower median of each window. A whole row of windows is sorted side by side.

    With `min` and `max`, or with `fastmath`, it compiles to masked stores and takes thrice as long.
    """
    planes, height, width = medians.shape
    values, known = np.empty((size * size, width), np.float32), np.empty(width, np.int32)
    for plane in range(planes):
        for top in range(height):
            known.fill(0)
            for place in range(size * size):
                row, taken = (
                    padded[plane, top * step + place // size, place % size :],
                    values[place],
                )
                for x in range(width):
                    taken[x] = row[np.uintp(x * step)]
                for x in range(width):
                    known[x] += taken[x] < _MISSING
            for pair in range(len(network)):
                low, high = values[network[pair, 0]], values[network[pair, 1]]
                for x in range(width):
                    low[x], high[x] = np.fmin(low[x], high[x]), np.fmax(low[x], high[x])
            for x in range(width):
                medians[plane, top, x] = values[max(known[x] - 1, 0) // 2, x]


def _median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, passing over NaN. Sorting is many times faster than `nanmedian`."""
    middle = (np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values), middle, axis=-1)[..., 0]
