"""A run carried to another scene. On a new date of its own place, its soundings serve again."""

import copy

import numpy as np
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.windows import Window

from fanyan.depth.inputs.pixels import HALO, Block, Optics, Pixels
from fanyan.depth.models.extent import FEWEST
from fanyan.depth.models.guided import Guided
from fanyan.depth.models.model import DepthModel
from fanyan.imagery.grids import Grid, grown
from fanyan.imagery.records import Fingerprint
from fanyan.imagery.regridding import moved
from fanyan.imagery.scenes import Scene
from fanyan.learn.crossvalidation import cross_validate
from fanyan.learn.folds import region_folds, splits
from fanyan.learn.intervals import Intervals
from fanyan.learn.metrics import rms
from fanyan.notes import Note

# All of these are judgements.
_NEW_DATE_DOUBT = 0.5, 0.0  # what the intervals gain, since the bed may have moved: metres; a share
_NEW_PLACE_TRUST = 0.5  # the share of the local correction that is applied at another place
_FEWEST_AGAIN = 3 * FEWEST  # soundings that the new scene must show
_BLOCK_PIXELS = 256


def carry(
    model: DepthModel, seen: Fingerprint, size_m: tuple[float, float], scene: Scene, optics: Optics
) -> list[Note]:
    """Suit the model to a scene that it was not fitted on, in place, and say what was done.

    `seen` and `size_m` describe the fitted grid and its pixels.
    """
    extent = model.extent
    if seen["crs"] and scene.grid.crs and isinstance(model.method, Guided):
        fitted = Grid(CRS.from_wkt(seen["crs"]), Affine(*seen["transform"][:6]), 0, 0)
        rows, columns = moved(fitted, scene.grid, *(extent.places_m_ / size_m + 0.5).T)
        pixels, which = _sounded(scene, optics, rows, columns)
        depth = extent.depth_m_[which] + optics.tide_m
        if np.count_nonzero(depth > 0) >= _FEWEST_AGAIN:
            extent.shoals.move(scene.grid, fitted)
            return [_recalibrate(model, pixels[depth > 0], depth[depth > 0])]
    extent.shoals.forget()
    if isinstance(model.method, Guided):
        model.method.trust = _NEW_PLACE_TRUST
    return []


def _recalibrate(model: DepthModel, pixels: Pixels, depth: np.ndarray) -> Note:
    """Learn colour again from the run's soundings. Place is left out, so that change can show."""
    extent, method, uncertainty = model.extent, model.method, model.uncertainty
    extent.vouch(pixels, depth)
    extent.learn_colours(pixels, depth)
    held_out = cross_validate(
        lambda train: copy.copy(method).fit_colour(extent.assess(pixels[train]), depth[train]),
        lambda fitted, test: extent.clip(fitted.predict(extent.assess(pixels[test]))),
        splits(region_folds(pixels.places_m)),
    ).estimate
    method.fit_colour(extent.assess(pixels), depth)
    errors = held_out - depth
    uncertainty.intervals = Intervals().fit(errors, uncertainty.spread(model.estimate(pixels)[0]))
    model.doubt = _NEW_DATE_DOUBT
    return Note(
        "It shows {count:,} of the run's sounded pixels, from which its colours were learnt anew. "
        "Held out by regions, they have an RMSE of {rmse:.2f} m. The map is on their datum, and a "
        "change of the whole bed since the survey would not show.",
        count=len(depth),
        rmse=rms(errors),
    )


def _sounded(
    scene: Scene, optics: Optics, rows: np.ndarray, columns: np.ndarray
) -> tuple[Pixels, np.ndarray]:
    """The water pixels at these positions, and for each the number of a position in it."""
    height, width = scene.grid.height, scene.grid.width
    inside = np.flatnonzero((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))
    places = np.c_[rows[inside], columns[inside]].astype(int)
    corners = places // _BLOCK_PIXELS * _BLOCK_PIXELS
    parts, numbers = [], []
    for top, left in np.unique(corners, axis=0).tolist() or [(0, 0)]:
        window = Window(
            left, top, min(_BLOCK_PIXELS, width - left), min(_BLOCK_PIXELS, height - top)
        )
        block = Block(scene.read(grown(window, HALO)), window, optics)
        number, here = np.full(block.water.shape, -1), (corners == (top, left)).all(axis=1)
        number[*(places - corners)[here].T] = inside[here]
        chosen = block.water & (number >= 0)
        parts.append(Pixels.joined([block.pixels(chosen)]))
        numbers.append(number[chosen])
    return Pixels.joined(parts), np.concatenate(numbers)
