"""`estimate`: a depth map with no soundings, from the model that was learnt across sites."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace

import numpy as np
from rasterio.windows import Window

import fanyan
from fanyan.core.maps import MapResult
from fanyan.core.results import write_result
from fanyan.depth.inputs.adjacency import without_adjacency
from fanyan.depth.inputs.dates import combine, open_dates
from fanyan.depth.inputs.pixels import HALO, Block, Optics, Pixels, required_dark_level
from fanyan.depth.models.lookup import believe
from fanyan.depth.models.model import UNITS, Flag, map_bands
from fanyan.depth.models.plumes import FAINT, HIDDEN, Plumes
from fanyan.depth.models.prior import Belief, Prior
from fanyan.depth.models.shadows import Shadows, find_lighting, in_sunlight
from fanyan.depth.options import Estimate, EstimateFile
from fanyan.depth.prediction import STYLE, depth_tags
from fanyan.depth.tide.levels import WaterLevel, find_level, unused_times
from fanyan.imagery.maps import Map, map_blocks
from fanyan.imagery.scenes import Scene
from fanyan.learn.intervals import NORMAL_90
from fanyan.notes import Note, Summary, warning
from fanyan.options import takes

_LEARNT_M = 10.0  # the pixels that the model learnt from, and whose error its intervals hold


@dataclass(eq=False)
class Estimates(MapResult):
    """The depth map of one image, or of several dates of one place, from colour alone."""

    options: Estimate
    level: WaterLevel = field(init=False)

    def open(self) -> Scene:
        dates = open_dates(self.options.image, self.options)
        scene, self.level = combine(dates, [find_level(self.options, date, None) for date in dates])
        return scene

    def map(self) -> Map:
        scene, level, prior = self.scene, self.level, Prior.shipped()
        darkest = required_dark_level(scene)
        dark, overview, shade = find_lighting(scene, darkest, self.options.scheduler)
        scene = without_adjacency(scene, dark, overview)
        optics = Optics(scene.bands, dark, (0, 0), origin=None, tide_m=level.height_m)
        pixel_m = max(scene.grid.pixel_size_m) if scene.grid.crs else _LEARNT_M
        sample, water = _sample(scene, optics)
        belief = _with_relief(believe(prior, sample), water, pixel_m)
        plain = belief.hidden <= FAINT
        shadows = Shadows.find(overview, shade, sample.features[1, plain], belief.depth[plain])
        plumes = Plumes.find(overview, optics, prior)
        function = functools.partial(_map_block, prior, optics, shadows, plumes, pixel_m)
        self.notes = [
            warning(
                "This map is unchecked: it comes from colour alone, by a model that was learnt at "
                "other sites. Soundings would score it ({fanyan depth score}) and improve it "
                "({fanyan depth fit})."
            ),
            *(level.notes or [_time_note(scene)]),
            *_map_notes(belief, shadows, scene),
            *scene.notes,
            *unused_times(self.options, level),
        ]
        datum = "that of the tide" if level.notes else "the water's surface at the image's time"
        blocks = map_blocks(
            function, scene, halo=HALO + 1, scheduler=self.options.scheduler, last=True
        )
        tags = depth_tags(level.datum or datum, level.height_m)
        return Map(scene.grid, UNITS, blocks, tags, STYLE)


@takes(Estimate)
def estimate(options: Estimate) -> fanyan.hints.Dataset:
    """Map depth with no soundings, into memory. For a large image, use `estimate_file`.

    The map is unchecked, and is of the water at the image's time unless a tide is given. It is
    best in clear water, in an image that holds some deep water too. Murky water can look like a
    shoal, so its intervals reach far down. A list of images is several dates of one place, which
    are combined as `fit` does.

    Returns
    -------
    xarray.Dataset
        `depth`, `lower` and `upper` in metres, positive down, and `flags`. The attribute
        `summary` says how far the map can be trusted.

    Examples
    --------
    >>> from fanyan.depth.simulation import simulate_reef
    >>> list(estimate(simulate_reef(size=60).write_image("atoll.tif")))
    ['depth', 'lower', 'upper', 'flags']
    """
    return Estimates(options).load()


@takes(EstimateFile)
def estimate_file(options: EstimateFile) -> Summary:
    """Map an image of any size into a GeoTIFF with no soundings, as `estimate` does.

    Returns
    -------
    list of str
        How far the map can be trusted, a sentence an item.

    Examples
    --------
    >>> from fanyan.depth.simulation import simulate_reef
    >>> summary = estimate_file(simulate_reef(size=60).write_image("bank.tif"), "bank-depth.tif")
    >>> "This map is unchecked" in summary[0]
    True
    """
    return write_result(Estimates(options, cog=options.cog), options)


def _map_block(
    prior: Prior,
    optics: Optics,
    shadows: Shadows | None,
    plumes: Plumes | None,
    pixel_m: float,
    values: np.ndarray,
    inner: Window,
) -> np.ndarray:
    """The bands of `UNITS` for a block that was read with its halo and one more pixel."""
    window = Window(inner.col_off - 1, inner.row_off - 1, inner.width + 2, inner.height + 2)
    block = Block(values, window, optics)
    pixels = block.pixels(block.water)
    belief = _with_relief(believe(prior, pixels), block.water, pixel_m)
    if plumes:
        belief = plumes.doubt(belief, pixels)
    hidden, lower = belief.hidden > HIDDEN, belief.lower
    flags = np.uint8(Flag.UNVALIDATED) | np.uint8(Flag.FAINT_BOTTOM) * (belief.hidden > FAINT)
    if shadows:
        dim = shadows.near_cloud(pixels) & shadows.dim(pixels, belief)
        shaded = np.flatnonzero(~hidden & (shadows.cast.covers(pixels) | dim))
        flags[shaded] |= np.uint8(Flag.UNLIKE_TRAINING)
        lower[shaded] = np.minimum(lower[shaded], prior.predict(in_sunlight(pixels[shaded])).lower)
    flags[hidden] = Flag.TOO_DEEP
    reach = belief.depth - lower, belief.upper - belief.depth
    return map_bands(block, belief.depth, *reach, flags)[:, 1:-1, 1:-1]


def _with_relief(belief: Belief, water: np.ndarray, pixel_m: float) -> Belief:
    """Widen the intervals of coarse pixels by how much the depth varies among their neighbours.

    A pixel's colour is smoothed over those, so on a slope it is that of many depths.
    """
    if pixel_m <= _LEARNT_M:
        return belief
    from scipy.ndimage import uniform_filter

    sums = np.zeros((3, *water.shape))
    sums[:, water] = (belief.hidden <= HIDDEN) * belief.depth ** np.arange(3)[:, None]
    count, total, squares = uniform_filter(sums, (1,) * (water.ndim - 1) + (3, 3))[:, water]
    count = np.maximum(count, 1 / 9)
    variance = np.maximum(squares / count - (total / count) ** 2, 0)
    relief = NORMAL_90 * np.sqrt(variance * (1 - (_LEARNT_M / pixel_m) ** 2))
    lower = np.maximum(belief.depth - np.hypot(belief.depth - belief.lower, relief), 0)
    upper = belief.depth + np.hypot(belief.upper - belief.depth, relief)
    return replace(belief, lower=lower, upper=upper)


def _time_note(scene: Scene) -> Note:
    if scene.time is None:
        return Note("Depths are of the water at the image's time. {--tide} puts them on a datum.")
    return Note(
        "Depths are of the water at the image's time, {time:%F %R %Z}. {--tide} puts them on a "
        "datum.",
        time=scene.time,
    )


def _sample(scene: Scene, optics: Optics) -> tuple[Pixels, np.ndarray]:
    """The water in some patches of the scene, and where in them it lies."""
    patches = np.pad(scene.patches(), [(0, 0), (0, 0), (HALO, HALO), (HALO, HALO)], "edge")
    window = Window(0, 0, 0, 0)  # the model knows no places
    blocks = [Block(patch.copy(), window, optics) for patch in patches.swapaxes(0, 1)]
    pixels = Pixels.joined([block.pixels(block.water) for block in blocks])
    return pixels, np.stack([block.water for block in blocks])


def _map_notes(sample: Belief, shadows: Shadows | None, scene: Scene) -> list[Note]:
    """How much of the water gets a depth, and how sure that is."""
    mapped = sample.hidden <= HIDDEN
    faint = mapped & (sample.hidden > FAINT)
    all_shallow = Note(
        "An image that is shallow throughout gives this result too, since its darkest water is "
        "taken for deep. If this one is, widen it to take in some deep water."
    )
    if not mapped.any():
        unseen = warning("The bottom hardly shows anywhere: the water is too deep or too turbid.")
        return [unseen, all_shallow]
    notes = [
        Note(
            "About {share:.0%} of the water has a depth, and a typical 90% interval is "
            "{width:.1f} m wide. In the rest the bottom does not show.",
            share=mapped.mean(),
            width=np.median((sample.upper - sample.lower)[mapped]),
        )
    ]
    if faint.sum() > mapped.sum() / 2:
        notes.append(
            warning(
                "About {share:.0%} of the depths may be of turbid water and not of the bottom. "
                "They have flag {flag}, and the water there can be far deeper: see `upper`.",
                share=faint.sum() / mapped.sum(),
                flag=int(Flag.FAINT_BOTTOM),
            )
        )
        notes.append(all_shallow)
    if shadows:
        notes.append(
            Note(
                "The image has cloud, whose shadow looks like depth. Dim water near it has flag "
                "{flag}, and can be shallower: see `lower`.",
                flag=int(Flag.UNLIKE_TRAINING),
            )
        )
    if "red" not in scene.bands:
        notes.append(warning("{name} has no red band, so it is mapped less well.", name=scene.name))
    return notes
