"""How far water lies from the shore and from plain shallows: a clue where no bottom shows."""

import functools
import math
from typing import ClassVar, Self

import numpy as np
from rasterio.windows import Window

from fanyan.depth.inputs.pixels import HALO, Block, Optics, Pixels
from fanyan.depth.models.lookup import guess, root
from fanyan.depth.models.prior import Prior
from fanyan.depth.models.shadows import CastShadows
from fanyan.imagery.grids import Grid
from fanyan.imagery.maps import map_blocks
from fanyan.imagery.planes.lattice import Positions, between_cells, on_cells
from fanyan.imagery.regridding import moved
from fanyan.imagery.scenes import Scene
from fanyan.learn.models import Model
from fanyan.notes import tr

# All of these are judgements.
_SHOAL_M = 3.0  # the bottom shows to about this depth even in turbid water
_FARTHEST_M = 3000.0  # past it, a shore says no more about the depth
_LEAST_CELL, _MOST_CELLS = 3, 512  # pixels along a cell's side, and cells along the scene's
_LEAST_SHARE = 0.3  # of a cell's pixels, so that a boat or a whitecap makes no shoal
_LAND_RATIO = 1.3  # of near infrared to green. Cloud is whiter.


class Shoals(Model):
    """A coarse map of the distance to land, or to water that the shipped model finds shallow.

    It comes from the image alone, so all folds share it.

    Attributes
    ----------
    prior
        The shipped model, of which a run keeps its own copy.
    shade
        The shadows of the clouds, which come from the image alone too.
    distance_m_, cell_
        The distance in each cell, and the pixels along a cell's side.
    """

    stored = ("prior", "shade", "distance_m_", "cell_")
    constants: ClassVar = {"shoal_m": _SHOAL_M, "farthest_m": _FARTHEST_M}

    def __init__(self) -> None:
        self.prior, self.shade = Prior(), CastShadows()

    def fit(self, scene: Scene, optics: Optics, shade: CastShadows) -> Self:
        """Read the scene once."""
        from scipy.ndimage import distance_transform_edt

        self.prior, self.shade = Prior.shipped(), shade
        self.cell_, shape = _cells(scene.grid)
        counts = np.zeros(shape)
        find = functools.partial(_shoal_cells, self.prior, optics, self.cell_, shape[1])
        for _, found in map_blocks(find, scene, halo=HALO, label=tr("Finding the shallows")):
            counts.flat[found[0]] += found[1]
        elsewhere = counts < _LEAST_SHARE * self.cell_**2
        distance = np.full(shape, _FARTHEST_M)
        if not elsewhere.all():
            sampling = np.multiply(optics.pixel_size_m, self.cell_)
            distance = distance_transform_edt(elsewhere, sampling=sampling)
        self.distance_m_ = np.minimum(distance, _FARTHEST_M).astype(np.float32)
        return self

    def move(self, grid: Grid, fitted: Grid) -> None:
        """Lay the map, which is on the grid that was `fitted`, on another scene's."""
        cell, shape = _cells(grid)
        rows, columns = moved(grid, fitted, *((np.indices(shape).reshape(2, -1) + 0.5) * cell))
        self.distance_m_, self.cell_ = self._at((rows, columns)).reshape(shape), cell

    def forget(self) -> None:
        """Know no distance anywhere, as in a scene of another place."""
        self.distance_m_ = np.empty((0, 0), np.float32)

    def share_outside(self, grid: Grid, origin: tuple[int, int]) -> float:
        """How much of a grid lies past the fitted one, on which it starts at `origin`."""
        size = np.array([grid.height, grid.width])
        ends = np.clip([origin, origin + size], 0, np.multiply(self.distance_m_.shape, self.cell_))
        return float(1 - np.prod((ends[1] - ends[0]) / size))

    def distance_m(self, pixels: Pixels) -> np.ndarray:
        """At each pixel; NaN outside the scene that was fitted."""
        return self._at(pixels.places)

    def _at(self, places: Positions) -> np.ndarray:
        known = on_cells(self.distance_m_.shape, self.cell_, places)
        if known.all():
            return between_cells(self.distance_m_, self.cell_, places)
        distance_m = np.full(len(known), np.nan, np.float32)
        if known.any():
            distance_m[known] = self._at((places[0][known], places[1][known]))
        return distance_m


def _cells(grid: Grid) -> tuple[int, tuple[int, int]]:
    """The pixels along a cell's side, and the cells down and across."""
    cell = max(math.ceil(max(grid.height, grid.width) / _MOST_CELLS), _LEAST_CELL)
    return cell, (math.ceil(grid.height / cell), math.ceil(grid.width / cell))


def _shoal_cells(
    prior: Prior, optics: Optics, cell: int, across: int, values: np.ndarray, window: Window
) -> tuple[np.ndarray, np.ndarray]:
    """The cells in which a block has land or shallows, and how many such pixels in each."""
    block = Block(values, window, optics)
    green, nir = values[1:3, HALO:-HALO, HALO:-HALO] - optics.dark[1:3, None, None]
    shoal = nir > _LAND_RATIO * green
    shoal[block.water] = guess(prior, block.pixels(block.water)).root < root(np.array(_SHOAL_M))
    rows, columns = shoal.nonzero()
    cells = (rows + window.row_off) // cell * across + (columns + window.col_off) // cell
    return np.unique(cells, return_counts=True)
