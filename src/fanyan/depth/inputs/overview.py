"""A coarse picture of a whole scene, for what a pixel owes to things far outside its block."""

import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from rasterio.windows import Window

from fanyan.arithmetic import ONE, ZERO, pixel_loop
from fanyan.depth.inputs.pixels import colour_bands, is_wet
from fanyan.imagery.maps import map_blocks
from fanyan.imagery.scenes import Scene
from fanyan.notes import tr

# All of these are judgements.
_CELL_M, _MOST_CELLS = 40, 1024  # the least side of a cell, and the most cells along the scene's
_CLOUD_BLUE = 0.1  # the least contrast of a cloud that is thick enough to cast a shadow
_WHITE = 0.85  # the least ratio of its blue to its green. A beach is yellower.


@dataclass(frozen=True, eq=False)
class Overview:
    """Means over square cells of `cell` pixels, which are `cell_m` down and across.

    Attributes
    ----------
    colours
        The contrast without glint, which is zero off the water: (colours, rows, columns).
    nir
        The water's contrast in the near infrared.
    water, cloud
        The share of each cell that is so.
    """

    cell: int
    cell_m: np.ndarray
    colours: np.ndarray
    nir: np.ndarray
    water: np.ndarray
    cloud: np.ndarray

    @classmethod
    def read(cls, scene: Scene, dark: np.ndarray, scheduler: str | None = None) -> Self:
        """Read the scene once. `dark` is its `dark_level`."""
        grid = scene.grid
        least = math.ceil(max(grid.height, grid.width) / _MOST_CELLS)
        cell = max(round(_CELL_M / max(grid.pixel_size_m)), least)
        colours = np.array(colour_bands(scene.bands))
        shape = len(colours) + 3, math.ceil(grid.height / cell), math.ceil(grid.width / cell)
        sums = np.zeros(shape, np.float32)
        add_up = functools.partial(_cell_sums, dark, colours, cell, scene.cloud)
        label = tr("Looking over the scene")
        for window, part in map_blocks(add_up, scene, scheduler=scheduler, label=label):
            top, left = window.row_off // cell, window.col_off // cell
            sums[:, top : top + part.shape[1], left : left + part.shape[2]] += part
        sums /= cell**2
        return cls(cell, np.multiply(grid.pixel_size_m, cell), sums[:-3], *sums[-3:])


def _cell_sums(
    dark: np.ndarray,
    colours: np.ndarray,
    cell: int,
    masked: Scene | None,
    values: np.ndarray,
    window: Window,
) -> np.ndarray:
    """The sums over each cell that a block reaches into. `masked` is the scene's `cloud`."""
    water, dark = is_wet(values, dark), dark.astype(np.float32)
    cloud = ~water & (values[0] - dark[0] > np.maximum(_CLOUD_BLUE, _WHITE * (values[1] - dark[1])))
    if masked:
        cloud |= masked.read(window)[0] == 1
    above, before = window.row_off % cell, window.col_off % cell
    shape = len(colours) + 3, math.ceil((above + window.height) / cell), window.width
    sums = np.zeros(shape, np.float32)
    rows = (above + np.arange(window.height)) // cell
    _add_rows(np.ascontiguousarray(values), dark, colours, water, cloud, rows, sums)
    return np.add.reduceat(sums, np.arange(-before, window.width, cell).clip(min=0), 2)


@pixel_loop
def _add_rows(
    values: np.ndarray,
    dark: np.ndarray,
    colours: np.ndarray,
    water: np.ndarray,
    cloud: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row of pixels to its one of the `rows` of cells, in the planes of an `Overview`."""
    count, width = len(colours), values.shape[2]
    for row in range(len(rows)):
        to = rows[row]
        for plane in range(count + 1):
            band, glint = (colours[plane], ONE) if plane < count else (2, ZERO)
            level, nir = dark[band], dark[2]
            for n in range(width):
                contrast = values[band, row, n] - level - glint * (values[2, row, n] - nir)
                sums[plane, to, n] += contrast if water[row, n] else ZERO
        for n in range(width):
            sums[count + 1, to, n] += np.float32(water[row, n])
            sums[count + 2, to, n] += np.float32(cloud[row, n])
