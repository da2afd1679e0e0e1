"""Several dates of one place, combined pixel by pixel into one scene.

Each date is first made to look like one of them, the reference. Haze adds a constant to a band, and
glint adds the near infrared's excess. A tide multiplies the bottom's light by a constant, since
light fades exponentially. So a band needs a level and a gain, which the water that both dates show
gives. Murkier water dims the deeper bottom more, which bends that line a little.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from rasterio.windows import Window, intersect

from fanyan.depth.inputs.pixels import CLEAR_SIGNAL, VISIBLE, dark_level, depth_bands
from fanyan.depth.inputs.screening import RED_NOISE
from fanyan.depth.tide.levels import WaterLevel
from fanyan.errors import FanyanError
from fanyan.imagery.corrections.water import is_water
from fanyan.imagery.grids import Grid
from fanyan.imagery.opening import open_image
from fanyan.imagery.options import ImageOptions
from fanyan.imagery.rasters import is_raster
from fanyan.imagery.regridding import fill_nearest, footprint
from fanyan.imagery.scenes import Scene
from fanyan.imagery.storage.reading import open_dataset
from fanyan.notes import Note, listed, warning

# Of pure water, per metre, in round figures. Light crosses a tide twice.
_ABSORPTION = dict(zip(VISIBLE, (0.007, 0.015, 0.062, 0.25, 0.43, 0.7), strict=True))
_MOST_HELD = 2**20  # pixels of all dates together, so that memory does not grow with their number
# The rest are judgements, tried on simulated reefs and on the pairs of dates of the guide.
_MOST_CUT_OFF = 0.1  # of a date, that may lie outside the first one unremarked
_FEWEST_SHARED = 100  # pixels, for a level or a gain
_DARK_SHARE = 0.2  # of the shared water, which gives the level
_LIT_CLASSES = 4  # of brightness, in which the dates are matched where the bottom shows
_GLINT_SCALE = 0.01  # a date with this much near infrared counts half: glint is not quite white
_ALIKE_SHARE = 0.25  # of the brightness: a date that differs by more, and by noise, does not count
_SHADOW_LOSS = 0.3, 0.8  # of green: a shadow takes the sun's light, and leaves the sky's


def open_dates(image: Any, options: ImageOptions) -> list[Scene]:
    """Open one image, or each of a list of dates. Files of one band each are one image."""
    is_dates = isinstance(image, list | tuple) and len(image) and not any(map(_is_band, image))
    images = image if is_dates else [image]
    options.check_several(len(images))
    dates = [depth_bands(open_image(each, options)) for each in images]
    for scene in dates:
        scene.require_gains()
    return dates


def _is_band(image: object) -> bool:
    if not (isinstance(image, str | os.PathLike) and is_raster(image)):
        return False
    with open_dataset(image) as dataset:
        return dataset.count == 1


def combine(dates: Sequence[Scene], levels: Sequence[WaterLevel]) -> tuple[Scene, WaterLevel]:
    """One scene on the first date's grid, and its water level, from the `levels` of the dates.

    The reference is among the dates that show most water. It has the highest tide, at which all
    that was ever wet is under water, or else the least haze.
    """
    if len(dates) == 1:
        return dates[0], levels[0]
    bands = tuple(name for name in dates[0].bands if all(name in date.bands for date in dates))
    notes = [
        Note("{name}: {note}", name=d.name, note=n).at(n.level) for d in dates for n in d.notes
    ]
    if lost := sorted({name for date in dates for name in date.bands} - set(bands)):
        notes.append(Note("Left out {bands}, which not every date has.", bands=lost))
    views, areas = {}, {}
    for number, date in enumerate(dates):
        scene = _on_grid(date.select(bands), dates[0])
        notes += _cut_off(date, dates[0])
        if (dark := dark_level(scene)) is None:
            notes.append(warning("{name} shows no water, and was left out.", name=date.name))
        else:
            views[number] = _Date(scene, dark, np.ones(len(bands)))
            areas[number] = np.count_nonzero(views[number].sample()[1])
    if not views:
        return dates[0], levels[0]
    tides_m = [level.height_m for level in levels]
    ample = [number for number in views if areas[number] >= max(areas.values()) / 2]
    chosen = max(ample, key=lambda number: (tides_m[number], -views[number].dark[1]))
    reference = views[chosen]
    for number in sorted(views.keys() - {chosen}):
        views[number], said = _matched(views[number], reference, tides_m[chosen] - tides_m[number])
        notes += said
    tide_notes = [note for level in levels for note in level.notes]
    said_of = {"count": len(views), "name": reference.scene.name}
    combined = replace(
        reference.scene,
        name=listed((date.name for date in dates), 2).text,
        source=_Composite(tuple(views.values()), reference.dark, bands),
        corner=(0, 0),
        simulated=any(date.simulated for date in dates),
        notes=(Note("Combined {count} dates, at the haze and tide of {name}.", **said_of), *notes),
        files=tuple(file for date in dates for file in date.files),
        paths=(),
        told={},
        cloud=None,
    )
    return combined, levels[chosen]._replace(notes=list(dict.fromkeys(tide_notes)))


@dataclass(frozen=True, eq=False)
class _Date:
    """A scene with its darkest water, and what matches its contrast to the reference's.

    That is a `gain` for each band, and then `shifts`: a row for each of some `greens`.
    """

    scene: Scene
    dark: np.ndarray
    gain: np.ndarray
    greens: np.ndarray = field(default_factory=lambda: np.empty(0))
    shifts: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    def contrast(self, reflectance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Matched contrast, with no glint in the visible bands, and where it is that of water."""
        values = reflectance - _column(self.dark)
        wet = is_water(values[1], values[2])
        values[_visible(self.scene.bands)] -= values[2]
        values *= _column(self.gain)
        if len(self.greens):
            green = values[1].copy()
            for band in _visible(self.scene.bands):
                values[band] += np.interp(green, self.greens, self.shifts[:, band])
        return values, wet

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The `contrast` at the same places on every date, of shape (bands, pixels)."""
        return self.contrast(self.scene.patches().reshape(len(self.dark), -1))


def _matched(date: _Date, reference: _Date, rise_m: float) -> tuple[_Date, list[Note]]:
    """The date as it would look under the reference's sky, and `rise_m` more water.

    Medians are taken, so that a plume or a shadow does not count. A band in which the two share
    no bright bottom gets the gain of clear water.
    """
    bands = date.scene.bands
    gain = np.exp([-2 * _ABSORPTION.get(name, 0) * rise_m for name in bands])
    (own, wet), (wanted, wet_too) = date.sample(), reference.sample()
    own, wanted = own[:, wet & wet_too], wanted[:, wet & wet_too]
    if own.shape[1] < _FEWEST_SHARED / _DARK_SHARE:
        note = warning(
            "{date.scene.name} shares too little clear water with {reference.scene.name} to be "
            "matched to it, so the two may differ along their seam.",
            date=date,
            reference=reference,
        )
        return replace(date, gain=gain), [note]
    brightness = own[1] + wanted[1]
    dark = brightness <= np.quantile(brightness, _DARK_SHARE)
    own_above, wanted_above = (v - np.median(v[:, dark], axis=1)[:, None] for v in (own, wanted))
    for band in _visible(bands):
        lit = np.minimum(own_above[band], wanted_above[band]) > CLEAR_SIGNAL
        if lit.sum() >= _FEWEST_SHARED:
            gain[band] = np.median(wanted_above[band, lit] / own_above[band, lit])
    # All bands share the classes, since depth lies in how their colours compare.
    # A bottom shows on both dates. A plume over deep water shows on one, and would fill a class.
    classes = [np.flatnonzero(dark)]
    lit = np.flatnonzero(np.minimum(own_above[1], wanted_above[1]) > CLEAR_SIGNAL)
    if len(lit) >= _LIT_CLASSES * _FEWEST_SHARED:
        classes += np.array_split(lit[np.argsort(brightness[lit])], _LIT_CLASSES)
    own = own * gain[:, None]
    greens = np.sort([np.median(own[1, members]) for members in classes])
    shifts = np.array([np.median((wanted - own)[:, members], axis=1) for members in classes])
    return replace(date, gain=gain, greens=greens, shifts=shifts), []


@dataclass(frozen=True, eq=False)
class _Composite:
    """A scene's `source`: the weighted mean of the dates that show water and agree."""

    dates: tuple[_Date, ...]
    dark: np.ndarray
    bands: tuple[str, ...]

    def __call__(self, window: Window, bands: Sequence[str]) -> np.ndarray:
        step = max(_MOST_HELD // (len(self.dates) * window.width), 1)
        top, bottom = window.row_off, window.row_off + window.height
        strips = [
            self._strip(Window(window.col_off, row, window.width, min(step, bottom - row)))
            for row in range(top, bottom, step)
        ]
        values = np.hstack(strips).reshape(-1, window.height, window.width)
        return values[[self.bands.index(name) for name in bands]]

    def _strip(self, window: Window) -> np.ndarray:
        """The reflectance of some rows, of shape (bands, pixels)."""
        shape = len(self.dates), window.height * window.width
        values, wet = np.empty((len(self.bands), *shape), np.float32), np.empty(shape, bool)
        dry = np.full((len(self.bands), shape[1]), np.nan, np.float32)
        for number, date in enumerate(self.dates):
            reflectance = date.scene.read(window).reshape(len(self.bands), -1)
            values[:, number], wet[number] = date.contrast(reflectance)
            plain = reflectance - _column(date.dark)
            np.copyto(dry, plain, where=np.isnan(dry[0]) | (plain[0] < dry[0]))  # land, not cloud
        values[:, ~wet] = 0
        red = values[self.bands.index("red")] if "red" in self.bands else None
        weights = wet * _agreement(values[1], red, wet) / (1 + (values[2] / _GLINT_SCALE) ** 2)
        weights /= _column(np.array([date.gain[1] for date in self.dates])) ** 2  # as its noise is
        total = weights.sum(axis=0)
        mean = np.einsum("bdp,dp->bp", values, weights / np.where(total > 0, total, 1))
        mean[_visible(self.bands)] += mean[2]
        return (np.where(total > 0, mean, dry) + _column(self.dark)).astype(np.float32)


def _agreement(green: np.ndarray, red: np.ndarray | None, wet: np.ndarray) -> np.ndarray:
    """From 0 to 1: how far each date agrees with the median one. All are (dates, pixels).

    Of two dates the darker is believed, since plumes, boats and thin cloud add light. But a shadow
    takes the same share of green and of red, and then the brighter is.
    """
    brightness = green if red is None else green + red
    order, count = np.argsort(np.where(wet, brightness, np.inf), axis=0), wet.sum(axis=0)
    pixels = np.arange(len(count))
    darker = order[np.maximum(count - 1, 0) // 2, pixels], pixels
    brighter = order[count // 2, pixels], pixels
    shadow = np.zeros(len(count), bool)
    if red is not None:
        lost = 1 - green[darker] / np.maximum(green[brighter], CLEAR_SIGNAL)
        in_step = red[darker] + RED_NOISE > (1 - lost) * red[brighter]
        shadow = (lost > _SHADOW_LOSS[0]) & (lost < _SHADOW_LOSS[1]) & in_step
        shadow |= (green[darker] < -RED_NOISE) & (red[brighter] < RED_NOISE)  # over deep water
    agreement = np.ones(green.shape, np.float32)
    for band in (green,) if red is None else (green, red):
        usual = np.where(shadow, band[brighter], band[darker])
        room = CLEAR_SIGNAL + _ALIKE_SHARE * np.maximum(np.minimum(usual, band), 0)
        np.minimum(agreement, 2 - 2 * np.abs(band - usual) / room, out=agreement)
    return agreement.clip(0)


def _on_grid(scene: Scene, first: Scene) -> Scene:
    """The scene on the grid of the first date, each pixel taken from the nearest."""
    if scene.grid == first.grid:
        return scene
    placed = scene.grid.crs and first.grid.crs
    if placed and intersect(footprint(first.grid, scene.grid), scene.grid.whole):
        source = _Regridded(scene, first.grid)
        return replace(scene, grid=first.grid, source=source, corner=(0, 0), cloud=None)
    raise FanyanError(
        "{name} does not overlap {first.name}. Give dates of one place, each with its coordinate "
        "system.",
        name=scene.name,
        first=first,
    )


def _cut_off(scene: Scene, first: Scene) -> Iterator[Note]:
    """A warning if much of a date is not mapped, as when neighbouring tiles are taken for dates."""
    if scene.grid == first.grid:
        return
    kept = footprint(first.grid, scene.grid).intersection(scene.grid.whole)
    share = 1 - kept.height * kept.width / (scene.grid.height * scene.grid.width)
    if share > _MOST_CUT_OFF:
        yield warning(
            "{share:.0%} of {name} lies outside {first}, and the map covers only the first image. "
            "Merge neighbouring tiles beforehand.",
            share=share,
            name=scene.name,
            first=first.name,
        )


@dataclass(frozen=True, eq=False)
class _Regridded:
    """A scene's `source` that reads another scene on `grid`."""

    scene: Scene
    grid: Grid

    def __call__(self, window: Window, bands: Sequence[str]) -> np.ndarray:
        values = np.full((len(bands), window.height, window.width), np.nan, np.float32)
        own = self.scene.select(bands)
        return fill_nearest(values, self.grid, window, own.grid, own.read)


def _visible(bands: Sequence[str]) -> list[int]:
    return [number for number, name in enumerate(bands) if name in VISIBLE]


def _column(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[:, None]
