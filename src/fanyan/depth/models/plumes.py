"""Where silt or algae may pass for a shoal, judged by the water about a pixel.

One pixel of a river's plume can have just the colour of shallow sand. But some of the plume around
it is then plainly murky, which the shallows of a reef are not.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fanyan.arithmetic import sinh
from fanyan.depth.inputs.overview import Overview
from fanyan.depth.inputs.pixels import CLEAR_SIGNAL, SOFT, Optics, Pixels
from fanyan.depth.models.prior import COLOURS, DEEPEST_M, Belief, Prior, network_inputs
from fanyan.imagery.planes.lattice import between_cells

HIDDEN = 0.5  # water is left empty where the bottom is more likely hidden than not
FAINT = 0.05  # and flagged where a hidden bottom is likely enough to lie within the interval
_SCALE_M = 1000.0  # a judgement, of the distance over which water is alike


@dataclass(frozen=True, eq=False)
class Plumes:
    """For each `cell`, the mean chance of a `hidden` bottom in the tinted water about it."""

    cell: int
    hidden: np.ndarray

    @classmethod
    def find(cls, overview: Overview, optics: Optics, prior: Prior) -> Self | None:
        """None if the scene has no red band."""
        from scipy.ndimage import gaussian_filter

        if "red" not in optics.bands:
            return None
        tinted = (overview.water == 1) & _is_tinted(overview.colours[2])
        contrast = np.vstack([overview.colours[:, tinted], overview.nir[None, tinted]])
        dark = optics.dark[[optics.bands.index(colour) for colour in COLOURS], None]
        hidden = np.zeros(tinted.shape, np.float32)
        hidden[tinted] = prior.evaluate(network_inputs(np.arcsinh(contrast / SOFT), dark)).hidden
        total, weight = (
            gaussian_filter(plane, _SCALE_M / overview.cell_m, mode="constant")
            for plane in (hidden, tinted.astype(np.float32))
        )
        return cls(overview.cell, total / np.maximum(weight, np.finfo(np.float32).tiny))

    def doubt(self, belief: Belief, pixels: Pixels) -> Belief:
        """The belief about some pixels, where no tinted one is surer than those about it."""
        about = between_cells(self.hidden, self.cell, pixels.places)
        tinted = _is_tinted(SOFT * sinh(pixels.features[pixels.optics.bands.index("red")]))
        doubted = tinted & (belief.hidden <= FAINT) & (about > FAINT)
        hidden = np.where(doubted, np.minimum(about, HIDDEN), belief.hidden)
        return replace(belief, hidden=hidden, upper=np.where(doubted, DEEPEST_M, belief.upper))


def _is_tinted(red: np.ndarray) -> np.ndarray:
    """Whether a contrast without glint takes a bottom within a few metres, or silt, or algae."""
    return np.abs(red) > CLEAR_SIGNAL
