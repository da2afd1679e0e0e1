"""One pass over the blocks of all days, which gives every area, the frequency and the previews."""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window, intersect

from fanyan.bloom.bulletins.mosaic import Mosaic, State
from fanyan.bloom.bulletins.zones import Zones
from fanyan.bloom.mapping.outlines import PixelAreas
from fanyan.bloom.water.history import FEWEST_DATES
from fanyan.imagery.maps import Preview, thinned
from fanyan.imagery.rasters import small_cache
from fanyan.notes import tr
from fanyan.parallel import run_tasks

BLOCK = 512  # pixels along a side; a multiple of the eight that a byte holds
LOOK_BACK = 12  # a judgement: a date is compared with one of so many before it
AS_DISCOLOURED = 2  # is added to the state of such a bloom in a preview
FREQUENCY_UNITS = {"frequency": "1", "dates_seen": "1", "dates_with_bloom": "1"}
_RANGE = [(name, float) for name in ("bloom", "lower", "upper")]
_LEAST = {"bloom": State.BLOOM, "lower": State.SURE, "upper": State.POSSIBLE}
# A zone on one day, in km². What no map ever `covered` may be land or water, and `mats` is
# the part of `upper` that was taken for land.
_PARTS = "discoloured", "seen", "hidden", "water", "blank", "covered", "mats"
_DAY = np.dtype(_RANGE + [(name, float) for name in _PARTS])
# A zone on two days: the water seen on both, the bloom in it on each, and what is bloom on both.
_PAIR = np.dtype([("common", float), ("now", _RANGE), ("before", _RANGE), ("both", float)])
_Masks = dict[str, np.ndarray]  # by name, each of shape (days, bytes), with eight pixels to a byte


class _Block(NamedTuple):
    sums: dict[int, tuple[np.ndarray, np.ndarray]]  # those of days and of pairs, by zone
    frequency: np.ndarray
    states: list[np.ndarray]  # these three are thinned
    sources: list[np.ndarray]
    highest: np.ndarray


class Tally:
    """The sums of a mosaic, which are complete once `blocks` has run out.

    Attributes
    ----------
    days
        Records of shape (zones, days). The last zone is all that the maps cover.
    pairs
        Records of shape (zones, days, `LOOK_BACK`), for each day with the one before it, the one
        before that, and so on.
    states, sources
        What `Mosaic.read` gave on each day, at every `step`-th pixel. A bloom between those shows,
        with `AS_DISCOLOURED` for its kind.
    frequency
        Likewise; NaN on land, and -1 on water that was never seen.
    """

    def __init__(self, mosaic: Mosaic, zones: Zones, block_size: int = BLOCK) -> None:
        self.mosaic, self.zones, self.block_size = mosaic, zones, block_size
        self.days = np.zeros((len(zones.names) + 1, len(mosaic.days)), _DAY)
        self.pairs = np.zeros((*self.days.shape, LOOK_BACK), _PAIR)
        preview = Preview(mosaic.grid, 1)
        self.step, self.frequency = preview.step, preview.values[0]
        self.states = np.zeros((len(mosaic.days), *self.frequency.shape), np.uint8)
        self.sources = np.zeros(self.states.shape, np.uint16)

    def blocks(self) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield the bands of the frequency map, and add up the rest."""
        # Blocks that hold whole cells of the preview can each fill theirs alone.
        unit = math.lcm(8, self.step)
        size = max(self.block_size // unit, 1) * unit
        windows = list(filter(self._matters, self.mosaic.grid.blocks(size)))
        work = partial(_block, self.mosaic, self.zones, PixelAreas(self.mosaic.grid), self.step)
        done = run_tasks(work, windows, label=tr("Measuring areas"))
        with small_cache(), closing(done):
            for window, block in zip(windows, done, strict=True):
                for zone, (days, pairs) in block.sums.items():
                    self.days[zone].view(float)[:] += days.view(float)
                    self.pairs[zone].view(float)[:] += pairs.view(float)
                top, left = window.row_off // self.step, window.col_off // self.step
                height, width = block.highest.shape
                place = np.s_[..., top : top + height, left : left + width]
                self.states[place], self.sources[place] = block.states, block.sources
                self.frequency[place] = block.highest
                yield window, block.frequency

    def _matters(self, window: Window) -> bool:
        has_map = any(intersect(window, other) for other in self.mosaic.windows.values())
        return has_map or len(self.zones.touching(window)) > 0


def _block(mosaic: Mosaic, zones: Zones, areas: PixelAreas, step: int, window: Window) -> _Block:
    """One block of every day, on any worker. A day is held as seven bits for each pixel.

    NumPy takes a `State` for 64 bits and would widen the bytes to compare them, hence the `int`.
    """
    shape, count = (window.height, window.width), len(mosaic.days)
    rows, columns = np.ogrid[: window.height, : window.width : 8]
    km2 = areas.km2(window.row_off + rows + 0.5, window.col_off + columns + 4).ravel()
    names = *_LEAST, "discoloured", "seen", "hidden", "mats"
    masks = {name: np.empty((count, len(km2)), np.uint8) for name in names}
    seen, blooms, land, hidden, mats = np.zeros((5, *shape), np.min_scalar_type(count))
    thumbnails, sources = [], []
    for day in range(count):
        states, discoloured, source = mosaic.read(day, window)
        today = {name: states >= int(least) for name, least in _LEAST.items()}
        today |= {"seen": states >= int(State.WATER), "hidden": states == int(State.HIDDEN)}
        today["mats"] = states == int(State.LAND_OR_MAT)
        today["discoloured"] = discoloured & today["bloom"]
        for name, mask in today.items():
            masks[name][day] = _packed(mask)
        seen += today["seen"]
        blooms += today["bloom"]
        hidden += today["hidden"]
        mats += today["mats"]
        land += today["mats"] | (states == int(State.LAND))
        highest = _highest(states + today["discoloured"] * np.uint8(AS_DISCOLOURED), step)
        thumbnails.append(np.where(highest >= State.BLOOM, highest, thinned(states, window, step)))
        sources.append(thinned(source, window, step).copy())

    # The dates vote on what is water. Cloud has no vote, but what it always hides may be water.
    covered = seen + land + hidden > 0
    # Nor has what may be a mat, where another date saw open water.
    usual = covered & ((seen >= land) | ((seen > 0) & (land == mats)))
    masks["water"] = masks["seen"] | _packed(usual)
    masks["hidden"] &= _packed(usual)
    # What may be a mat is land after all if it stays put, or if other dates are sure that it is.
    afloat = usual | ((land == mats) & (mats < FEWEST_DATES))
    masks["mats"] &= _packed(afloat)
    masks["upper"] |= masks["mats"]
    masks["covered"], masks["blank"] = _packed(covered)[None], _packed(~covered)[None]
    sums = {-1: _sums(masks, _packed(covered), km2)}
    for zone in zones.touching(window):
        sums[int(zone)] = _sums(masks, _packed(zones.mask(zone, window)), km2)

    with np.errstate(invalid="ignore"):
        frequency = np.stack(
            [np.divide(blooms, seen, dtype=np.float32), seen, blooms], dtype=np.float32
        )
    frequency[:, ~usual & (seen == 0)] = np.nan
    # A place that is mostly land may have been seen once, under a shadow. It is drawn as land.
    shown = np.where(usual, np.nan_to_num(frequency[0], nan=-1), np.nan)
    often = _highest(shown, step)
    shown = np.where(often > 0, often, thinned(shown, window, step))
    for thumbnail in thumbnails:  # water that was taken for land on one day was not seen then
        thumbnail[(thumbnail == State.LAND) & thinned(usual, window, step)] = State.HIDDEN
        thumbnail[(thumbnail == State.LAND_OR_MAT) & ~thinned(afloat, window, step)] = State.LAND
    return _Block(sums, frequency, thumbnails, sources, shown)


def _sums(masks: _Masks, zone: np.ndarray, km2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The records of one zone in one block, for each day and for each pair of days."""
    inside = np.flatnonzero(zone)
    zone, km2 = zone[inside], km2[inside]
    masks = {name: mask.take(inside, axis=1) & zone for name, mask in masks.items()}
    count = len(masks["seen"])
    days, pairs = np.zeros(count, _DAY), np.zeros((count, LOOK_BACK), _PAIR)
    for name, mask in masks.items():
        days[name] = _area(mask, km2)
    ever = masks["upper"].any(axis=0)  # most water never blooms, and need not be gone through
    few = {name: masks[name].compress(ever, axis=1) for name in (*_LEAST, "seen")}
    for back in range(1, min(LOOK_BACK + 1, count)):
        now, before, pair = np.s_[back:], np.s_[:-back], pairs[back:, back - 1]
        pair["common"] = _area(masks["seen"][now] & masks["seen"][before], km2)
        pair["both"] = _area(few["bloom"][now] & few["bloom"][before], km2[ever])
        for name in _LEAST:
            pair["now"][name] = _area(few[name][now] & few["seen"][before], km2[ever])
            pair["before"][name] = _area(few[name][before] & few["seen"][now], km2[ever])
    return days, pairs


def _packed(mask: np.ndarray) -> np.ndarray:
    return np.packbits(mask, axis=1).ravel()


def _area(packed: np.ndarray, km2: np.ndarray) -> np.ndarray:
    """The area of each day's mask, given that of a pixel in each byte."""
    return np.einsum("db,b->d", np.bitwise_count(packed), km2)


def _highest(values: np.ndarray, step: int) -> np.ndarray:
    """The highest value in each square of `step` pixels, whatever NaN it holds."""
    for _axis in range(2):
        highest = values[::step].copy()
        for shift in range(1, step):
            rows = values[shift::step]
            np.fmax(highest[: len(rows)], rows, out=highest[: len(rows)])
        values = highest.T
    return values
