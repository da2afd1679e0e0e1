"""The light of bright shallows, which haze scatters into the view of the deeper water beside them.

Red light comes back from the bottom only in the first few metres. So a lagoon that is lit red by
its reef looks like a shoal: by a few thousandths of reflectance, 7 m passes for 3 m.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from fanyan.arithmetic import ONE, ZERO, pixel_loop, single
from fanyan.depth.inputs.overview import Overview
from fanyan.depth.inputs.pixels import CLEAR_SIGNAL, colour_bands, is_wet
from fanyan.imagery.planes.lattice import correlate, over_window
from fanyan.imagery.scenes import Scene
from fanyan.notes import Note

# In 6S (Vermote and others, 1997), 55% of what aerosol scatters into view comes from a distance
# that falls off exponentially on this scale. The rest comes from several kilometres, and is left.
_SCALE_M = 1000 / 2.83
_REACH_M = 4 * _SCALE_M
_MOST_SHARE = 0.15  # of a pixel's light: 55% of what haze of optical thickness 0.4 scatters forward
_OWN_DISTANCE = 0.284  # the harmonic mean distance from a square's centre, in units of its side
# The rest are judgements, tried on simulated reefs and coasts.
_DEEP_SHARE = 0.05  # of the cells: at least so many have no red light from their own bottom
_FEWEST_CELLS = 100  # near bright shallows
_MOST_FITTED, _SLOPES = 100_000, 16  # cells, and the slopes that are tried on them


def without_adjacency(scene: Scene, dark: np.ndarray, overview: Overview) -> Scene:
    """The scene less the light that its water has from the water around it.

    How much that is, the scene tells: its least red water has no red of its own, however near to
    the shallows it lies. Green stands in if there is no red. `dark` is its `dark_level`.
    """
    if scene.grid.crs is None:  # so no distance is known
        return scene
    kernel = _kernel(overview.cell_m)
    reach = len(kernel) // 2, len(kernel.T) // 2
    *totals, weight = (correlate(p, kernel, reach) for p in (*overview.colours, overview.water))
    around = np.array(totals) / np.maximum(weight, kernel.max())
    water = overview.water == 1
    if np.count_nonzero(around[-1][water] > CLEAR_SIGNAL) < _FEWEST_CELLS:
        return scene
    if not (share := _lowest_slope(around[-1][water], overview.colours[-1][water])):
        return scene
    note = Note(
        "Haze was taken to bring {share:.0%} of each pixel's light from the water around it. That "
        "was removed, since it makes a lagoon look shallow.",
        share=share,
    )
    source = _Sharpened(scene, dark, overview.cell, around, share)
    return replace(scene, source=source, corner=(0, 0)).noting(note)


def _lowest_slope(around: np.ndarray, own: np.ndarray) -> float:
    """That of the line under nearly all cells' `own` red, against the red `around` them.

    It is a quantile regression. Noise and an error of the dark level go into its intercept. A
    bottom that shows faintly makes it too steep, so it stops at the most that haze can bring.
    """
    step = len(own) // _MOST_FITTED + 1

    def loss(slope: float) -> float:
        residual = own[::step] - slope * around[::step]
        residual -= np.quantile(residual, _DEEP_SHARE)
        return float(np.mean(residual * (_DEEP_SHARE - (residual < 0))))

    return float(min(np.linspace(0, _MOST_SHARE, _SLOPES), key=loss))


def _kernel(cell_m: np.ndarray) -> np.ndarray:
    """The share of the scattered light that comes from each cell about a central one."""
    down, across = (np.arange(-(_REACH_M // m), _REACH_M // m + 1) * m for m in cell_m)
    distance_m = np.maximum(np.hypot(down[:, None], across), _OWN_DISTANCE * cell_m.mean())
    density = np.exp(-distance_m / _SCALE_M) / distance_m
    return (density / density.sum()).astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Sharpened:
    """The source of a scene whose water had this `share` of the contrast `around` it, by cell."""

    scene: Scene
    dark: np.ndarray
    cell: int
    around: np.ndarray
    share: float

    def __call__(self, window: Window, bands: Sequence[str]) -> np.ndarray:
        values = self.scene.read(window)
        result = values.take([self.scene.bands.index(name) for name in bands], axis=0)
        water, nir = is_wet(values, self.dark).ravel(), values[2].ravel()
        for band, around in zip(colour_bands(self.scene.bands), self.around, strict=True):
            if (name := self.scene.bands[band]) in bands:
                numbers = single(self.dark[band], self.dark[2], self.share)
                light = over_window(around, self.cell, window).ravel()
                _sharpen(result[bands.index(name)].ravel(), nir, water, light, numbers)
        return result


@pixel_loop
def _sharpen(
    colour: np.ndarray,
    nir: np.ndarray,
    water: np.ndarray,
    around: np.ndarray,
    numbers: tuple[float, float, float],
) -> None:
    dark, dark_nir, share = numbers
    for n in range(len(colour)):
        excess = colour[n] - dark - (nir[n] - dark_nir) - around[n]
        colour[n] += share / (ONE - share) * excess if water[n] else ZERO
