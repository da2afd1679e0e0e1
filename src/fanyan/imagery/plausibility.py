"""Whether an image's values can be what it is said to hold: the one check that every job makes.

Water is the darkest thing in a scene, and nearly black in the near infrared under any usual sky. A
wrong scale or offset shows there, while the scene's median may be land, cloud or a bloom.

The limits are in reflectance. They are judgements, which `benchmarks/images.py` tries on real
scenes, as they are and with each fault planted.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fanyan.errors import FanyanError
from fanyan.imagery.bands import BANDS
from fanyan.imagery.corrections import water
from fanyan.imagery.sensors import LANDSAT_COUNTS, SENTINEL_2_COUNTS
from fanyan.notes import Note

COLOURS = ("blue", "green", "red", "nir")
_FEWEST_PIXELS, _FEWEST_LEVELS = 64, 8  # for a band to be seen to vary
_MOST_PIXELS = 20_000

_HIGH_QUANTILE = 0.98  # stands for a band's bright end, without its few glaring pixels
_HIGH_RANGE = 0.002, 2  # the bright end of the clearest sea, and of sunlit cloud
_LOW_QUANTILE = 0.02  # stands for its dark end, without a few shadows
_MOST_OVERSHOOT = 0.04  # how far below zero a correction leaves the darkest water, but in blue

# Calm, open water, in a scene that has been read rightly:
_WATER_NIR = -0.003, 0.06  # from black, to the haziest that the atmosphere's model takes
_MOST_RIPPLE = 0.008  # from pixel to pixel. Glint of 0.1 would ripple more.
_COLOUR_TO_SPREAD = 2  # its colour exceeds its unevenness this many times, and a veil's does not
_MUD_RED = 0.6  # mud's red is more than this share of the way from its near infrared to its peak
_BRIGHTEST_MUD = 0.25  # in the near infrared

_BLACK = 0.01  # a band this dark throughout leaves no light for those beyond it
_LEAF, _LEAF_TO_OTHERS, _SOME_LEAVES = 0.15, 2, 0.01  # leaves' near infrared, and share of cells
_LEAF_AS_GREEN = 3  # in place of that ratio, since water can be twice as bright in green
_CLEAR_STEP, _CLEAR_RATIO = 0.003, 1.2  # one band is clearly above another


class Calibration(NamedTuple):
    """A usual scale and offset, and the least that water's blue or green exceeds its NIR by."""

    about: Note
    scale: float
    offset: float
    least_colour: float


SENTINEL_2 = Calibration(Note("Sentinel-2 from baseline 04.00"), *SENTINEL_2_COUNTS, 0.003)
_USUAL = (
    SENTINEL_2,
    Calibration(Note("Landsat level 2"), *LANDSAT_COUNTS[2], 0.003),
    Calibration(Note("Landsat level 1, which needs its {--metadata}"), *LANDSAT_COUNTS[1], 0.03),
)


@dataclass(frozen=True, eq=False)
class Sample:
    """Patches of an image's stored values, with NaN for no data, and how they are to be scaled."""

    name: str
    bands: tuple[str, ...]
    stored: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray

    def under(self, scale: float | np.ndarray, offset: float) -> Self:
        """The same values with another calibration."""
        ones = np.ones(len(self.bands))
        return replace(self, scales=ones * scale, offsets=ones * offset)

    @cached_property
    def pixels(self) -> np.ndarray:
        """The reflectance of its valid pixels, or of an even share, as (bands, pixels)."""
        values = self.stored.reshape(len(self.bands), -1)
        valid = np.flatnonzero(np.isfinite(values[0]))
        values = values[:, valid[:: len(valid) // _MOST_PIXELS + 1]]
        return values * self.scales[:, None] + self.offsets[:, None]

    @cached_property
    def colours(self) -> list[str]:
        """Those of the `COLOURS` that it has. None, unless water can be told by them."""
        colours = [band for band in COLOURS if band in self.bands]
        return colours if {"green", "nir"} <= set(colours) else []

    @cached_property
    def cells(self) -> np.ndarray:
        """The reflectance of its `colours`, as `water.as_cells` gives it."""
        rows = [self.bands.index(band) for band in self.colours]
        cells = water.as_cells(self.stored[rows])
        cells *= self.scales[rows, None, None].astype(np.float32)
        cells += self.offsets[rows, None, None].astype(np.float32)
        return cells

    @cached_property
    def wet(self) -> np.ndarray:
        """Those of its `cells` that are water."""
        return water.open_water(self.cells, self.colours)

    @cached_property
    def darkest_water(self) -> dict[str, float]:
        """By band. Empty if it shows none."""
        spectrum = water.darkest(self.wet, self.colours) if self.colours else None
        return {} if spectrum is None else dict(zip(self.colours, spectrum.tolist(), strict=True))

    @property
    def brightest(self) -> float:
        """The bright end of its brightest band."""
        return float(np.quantile(self.pixels, _HIGH_QUANTILE, axis=1).max())


def check_stated_scale(sample: Sample, *, is_float: bool) -> None:
    """Refuse values that have no scale, unless they can be reflectance as they are."""
    if sample.brightest > _HIGH_RANGE[1] or not is_float:
        raise FanyanError(
            "{sample.name} does not say how its values (up to {sample.brightest:.5g}) become "
            "reflectance. Give {--scale}, and {--offset} if there is one. Usual ones: "
            "{--scale=0.0001} (with {--offset=-0.1} for Sentinel-2 from baseline 04.00), or "
            "{--scale=0.0000275} {--offset=-0.2} for Landsat level 2. For a product's raw counts, "
            "give its {--metadata} instead.",
            sample=sample,
        )


def has_offset_off(sample: Sample) -> bool:
    """Whether Sentinel-2's offset is about to be taken off values that have lost it already."""
    if not np.allclose(sample.offsets, SENTINEL_2.offset):
        return False
    return _darkest(sample) < -_MOST_OVERSHOOT <= _darkest(sample.under(sample.scales, 0))


def check_range(sample: Sample) -> None:
    """Refuse reflectance that is too bright or too dim for any scene, or that is below zero."""
    darkest, high = _darkest(sample), sample.brightest
    if has_offset_off(sample):
        raise FanyanError(
            "The offset puts the darkest of {name} at a reflectance of {darkest:.3f}: it has been "
            "taken off these values already, as in Earth Search's files. Give {--offset=0}.",
            name=sample.name,
            darkest=darkest,
        )
    if not _HIGH_RANGE[0] <= high <= _HIGH_RANGE[1] or darkest < -_MOST_OVERSHOOT:
        raise FanyanError(
            "The scale and offset give {name} impossible reflectance: from {darkest:.3g} to "
            "{high:.3g}, where 0 to 1 is expected. Check {--scale} and {--offset}, or "
            "{--metadata}; reflectance is value x scale + offset. If Sentinel-2's offset was taken "
            "off twice, {--offset=0.1} puts it back.",
            name=sample.name,
            darkest=darkest,
            high=high,
        )


def check_not_lifted(sample: Sample) -> None:
    """Refuse a scene with nothing dark in it, which a usual calibration turns into calm water."""
    if not sample.colours or _darkest(sample) < _WATER_NIR[1]:
        return
    # Reflectance that was divided by 10,000 beforehand is as its counts were.
    counts = 1 / SENTINEL_2.scale if (sample.scales == 1).all() else 1
    for usual in _USUAL:
        scale = usual.scale * counts
        other = sample.under(scale, usual.offset)
        if not _shows_calm_water(other, usual.least_colour):
            continue
        nir = sample.bands.index("nir")
        stored = (other.darkest_water["nir"] - usual.offset) / scale
        now = stored * sample.scales[nir] + sample.offsets[nir]
        if now < _WATER_NIR[1] or (now < _BRIGHTEST_MUD and _is_mud(other.darkest_water)):
            continue
        way = Note("{--offset={offset:g}}", offset=usual.offset)
        if not math.isclose(scale, sample.scales[nir], rel_tol=1e-3):
            way = Note("{--scale={scale:g}} {offset}", scale=scale, offset=way)
        raise FanyanError(
            "The darkest water in {name} has a near infrared reflectance of {now:.2f}, where "
            "water is nearly black. Its values fit the scale and offset of {usual.about}: give "
            "{way}. If haze or cloud does make it that bright, give {--offset=0}.",
            name=sample.name,
            now=now,
            usual=usual,
            way=way,
        )


def check_bands_differ(name: str, bands: dict[str, np.ndarray], *, restacked: bool) -> None:
    """Refuse a band that is dead beside live ones, or a copy. `bands` holds their reflectance.

    Only an image that was `restacked` since its vendor delivered it can hold a copy.
    """
    bands = {band: bands[band] for band in BANDS if band in bands}
    known = {band: values[np.isfinite(values)] for band, values in bands.items()}
    live = [band for band, values in known.items() if len(np.unique(values)) >= _FEWEST_LEVELS]
    if not live or len(known[live[0]]) < _FEWEST_PIXELS:
        return
    shorter = np.ones(1)
    for band, values in known.items():
        if not values.size or np.ptp(values) == 0:
            # A product that is clipped at zero leaves clear water nothing in its longest bands.
            is_clipped = (
                values.size and max(abs(values[0]), np.quantile(shorter, _HIGH_QUANTILE)) < _BLACK
            )
            if not is_clipped:
                raise FanyanError(
                    "The {band} band of {name} is dead: it holds one value or none, where the "
                    "others vary. Make the file again, or leave that band out with {--bands}.",
                    band=band,
                    name=name,
                )
        shorter = values
    for first, second in itertools.combinations([band for band in live if band in COLOURS], 2):
        if restacked and np.array_equal(bands[first], bands[second], equal_nan=True):
            raise FanyanError(
                "The {first} and {second} bands of {name} are copies of one band. Stack the file "
                "again, or leave the copy out with {--bands}.",
                first=first,
                second=second,
                name=name,
            )


def check_band_order(sample: Sample) -> None:
    """Refuse names for the bands under which its leaves or its water have no natural colour."""
    if not sample.colours or not sample.cells.size:
        return
    means = dict(zip(sample.colours, sample.cells.mean(axis=2), strict=True))
    leafiest = max(means, key=lambda band: _leaves(sample, band).sum())
    if leafiest != "nir" and _leaves(sample, leafiest).mean() > _SOME_LEAVES:
        sign = Note("its vegetation is brightest in {band}", band=leafiest)
        raise _swapped(sample, leafiest, "nir", sign)
    if len(means) < len(COLOURS):
        return
    blue, green, red, nir = sample.darkest_water.values() or map(np.median, means.values())
    if _is_above(blue, green) and _is_above(red, green):
        raise _swapped(sample, "green", "red" if red > nir else "nir", Note("it is purple"))
    if not sample.darkest_water:
        return
    # Mud and peat are red too, but they rise most from blue to green.
    if _is_above(red, green) and red - green > green - blue > 0 and blue > nir:
        raise _swapped(sample, "blue", "red", Note("its darkest water is red, and not muddy"))
    # Only air turns leaves blue, and then it adds more than that to the blue of water.
    leaves = _leaves(sample, "nir")
    if leaves.mean() > _SOME_LEAVES and red > blue - _CLEAR_STEP:
        bluing = np.median(means["blue"][leaves] - means["red"][leaves])
        if bluing > max(blue / 2, 2 * _CLEAR_STEP):
            raise _swapped(sample, "blue", "red", Note("its land is bluer than its water"))


def _leaves(sample: Sample, band: str) -> np.ndarray:
    """Which of its cells would be vegetation, if `band` were the near infrared."""
    means, row = sample.cells.mean(axis=2), sample.colours.index(band)
    others = np.delete(means, row, axis=0).max(axis=0)
    ratio = _LEAF_AS_GREEN if band == "green" else _LEAF_TO_OTHERS
    return (means[row] > _LEAF) & (means[row] > ratio * others)


def _swapped(sample: Sample, first: str, second: str, sign: Note) -> FanyanError:
    return FanyanError(
        "The {first} and {second} bands of {name} look swapped: {sign}. {--bands} names the bands "
        "in the file's order. If that order is right, give the bands those names in the file, and "
        "leave the option out.",
        first=first,
        second=second,
        name=sample.name,
        sign=sign,
    )


def _darkest(sample: Sample) -> float:
    """The lowest reflectance of the darkest water, or else of the darkest land.

    Blue is passed over, since corrections overshoot there. Of bands with no names it is the median.
    """
    if sample.darkest_water:
        return min(value for band, value in sample.darkest_water.items() if band != "blue")
    lows = np.quantile(sample.pixels, _LOW_QUANTILE, axis=1)
    named = [low for band, low in zip(sample.bands, lows, strict=True) if band in COLOURS[1:]]
    return float(min(named) if named else np.median(lows))


def _shows_calm_water(sample: Sample, least_colour: float) -> bool:
    """Whether its darkest water is as dark, smooth and even as water under a usual sky."""
    dark = sample.darkest_water
    if not dark or not _WATER_NIR[0] <= dark["nir"] <= _WATER_NIR[1]:
        return False
    nir = sample.wet[sample.colours.index("nir")]
    means = nir.mean(axis=1)
    low, quartile = np.quantile(means, [_LOW_QUANTILE, 0.25])
    ripple = np.median(nir[means <= quartile].std(axis=1))
    colour = max(dark.get("blue", 0), dark["green"]) - dark["nir"]
    is_clear = colour > _COLOUR_TO_SPREAD * (quartile - low)
    is_clear |= _leaves(sample, "nir").mean() > _SOME_LEAVES  # which no overcast shows
    return bool(
        is_clear
        and colour > least_colour
        and ripple < _MOST_RIPPLE
        and _darkest(sample) > -_MOST_OVERSHOOT
    )


def _is_mud(spectrum: dict[str, float]) -> bool:
    peak, nir = max(spectrum.get("blue", 0), spectrum["green"]), spectrum["nir"]
    return spectrum.get("red", nir) - nir > _MUD_RED * (peak - nir) + _CLEAR_STEP


def _is_above(first: float, second: float) -> bool:
    return first > max(second + _CLEAR_STEP, second * _CLEAR_RATIO)
