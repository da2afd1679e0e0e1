"""The default method: the shipped model's depth, corrected by the local soundings."""

from typing import Any, ClassVar, Self

import numpy as np

from fanyan.arithmetic import ONE, ZERO, formula, pixel_loop, single
from fanyan.depth.inputs.nearness import closeness, place_term
from fanyan.depth.models.extent import FAR_M, Assessed
from fanyan.depth.models.kriging import Basis, krige
from fanyan.depth.models.lookup import from_root, root, root_variance
from fanyan.depth.models.support import CARRIED
from fanyan.learn.models import Model

# All of these were chosen on surveys of the public sites of the guide, and of simulated coasts.
_GAIN_SPREAD = 0.3  # how far the gain on the shipped model's root is expected to lie from 1
# The root of depth is expected to rise by this much, give or take so much, with the root of the
# distance from shallows in km, where no bottom shows.
_SLOPE, _SLOPE_SPREAD = 0.75, 0.1
# The share of a hidden bottom's estimate past the deepest sounding that is dropped; and the first
# correction's share far from soundings, since two models err less than one.
_CAUTION, _LEAST_NEAR = single(0.4, 0.35)
_RIDGE = 0.3  # of the unexplained variance: with no place term, colour must explain more
_LEAST_STRETCH = 1.5  # the shipped model's upper bound is passed at one place in twenty
_SHORE_ROOT = np.float32(0.5)  # from this root on, the shipped model's errors grow in step with it
_LEAST_SPREAD = 1e-3  # keeps divisions finite
_NEAR, _FAR, _COLOUR = range(3)


class Guided(Model):
    """Three corrections to the shipped model's root of depth, each where its evidence holds.

    All are smooth functions of colour. The first is fitted together with a term for place, as a
    Gaussian process, and serves near the soundings. Place takes over part of what colour could
    have explained, so far from them the second serves, which was fitted without it. In its stead
    that has the distance from the shallows: where no bottom shows, water deepens away from them.
    The third has colour alone, for places of which nothing else is known.

    None is carried to colours that the soundings do not support. There the shipped model is only
    scaled, by a part of its mean error, so that its shoals stay shoals.

    Attributes
    ----------
    functions_
        Of colour, as weights on the `basis`, each scaled to its expected size.
    terms_, levels_, gains_
        For each correction, its weights on the basis, its constant and its gain on the prior.
    stretch_
        How many times the shipped model's room the soundings go past its depth. No estimate goes
        farther: where light comes back from the bottom, as at a beach's edge, it cannot be deep.
    ratio_
        How much deeper the soundings are than the shipped model, as a share of its root.
    trust
        The share of the whole correction that is applied.
    """

    _of_colour = ("basis", "functions_", "penalty_", "terms_", "levels_", "gains_")
    stored = (
        *_of_colour,
        "ratio_",
        "slope_",
        "stretch_",
        "deepest_root_",
        "places_m_",
        "range_m_",
        "weights_",
    )
    constants: ClassVar = {"caution": _CAUTION, "least_near": _LEAST_NEAR, "shore": _SHORE_ROOT}

    def __init__(self, seed: int) -> None:
        self.seed, self.basis, self.trust = seed, Basis(), 1.0

    def fit(self, pixels: Assessed, depth: np.ndarray) -> Self:
        """Learn the corrections. The time grows as the cube of the number of pixels."""
        target = root(depth)
        spread = max(float(target.std()), _LEAST_SPREAD)
        groups = self.basis.fit(pixels, self.seed).groups(pixels)
        designs = [self.basis.combine(pixels, group).T.astype(float) for group in groups]
        residual, prior = target - pixels.prior_root, pixels.prior_root.astype(float)
        known = _GAIN_SPREAD * (prior - prior.mean())[:, None] / spread
        scaled = (residual - residual.mean()) / spread
        stated = root_variance(pixels, depth) / spread**2
        process = krige(designs, pixels.places_m, scaled, self.seed, known, stated)
        self.places_m_, self.range_m_ = pixels.places_m, process.range_m
        self.weights_ = spread * process.place_weights
        self.functions_ = spread * np.hstack(list(map(np.multiply, groups, process.scales)))
        self.penalty_ = process.unexplained * spread**2
        self.terms_, self.levels_, self.gains_ = (
            np.zeros((len(self.functions_), 3)),
            *np.zeros((2, 3)),
        )
        level, *terms, gain = process.weights
        self.terms_[:, _NEAR], self.gains_[_NEAR] = self.functions_ @ terms, 1 + _GAIN_SPREAD * gain
        self.levels_[_NEAR] = spread * level + target.mean() - self.gains_[_NEAR] * prior.mean()
        return self.fit_colour(pixels, depth)

    def fit_colour(self, pixels: Assessed, depth: np.ndarray) -> Self:
        """Learn the two corrections that have no place term, which is quick: for a new date too."""
        # A restored model shares its arrays with its run, which may go on to other scenes.
        self.terms_, self.levels_, self.gains_ = map(
            np.copy, (self.terms_, self.levels_, self.gains_)
        )
        colours = self.basis.combine(pixels, self.functions_).T
        offshore = np.nan_to_num(_offshore(pixels.shoal_m, pixels.openness))
        sureness = self.penalty_ / (self.penalty_ + root_variance(pixels, depth))
        for which, slope, spread in ((_COLOUR, 0, 0), (_FAR, _SLOPE, _SLOPE_SPREAD)):
            design = np.c_[colours, _GAIN_SPREAD * pixels.prior_root, spread * offshore].astype(
                float
            )
            residual = root(depth) - pixels.prior_root - slope * offshore
            centred = design - np.average(design, axis=0, weights=sureness)
            gram = centred.T * sureness @ centred + _RIDGE * self.penalty_ * np.eye(len(design.T))
            weights = np.linalg.solve(gram, centred.T * sureness @ residual)
            self.terms_[:, which] = self.functions_ @ weights[:-2]
            self.gains_[which] = 1 + _GAIN_SPREAD * weights[-2]
            self.levels_[which] = np.average(residual - design @ weights, weights=sureness)
        past = (root(depth) - pixels.prior_root) / np.maximum(pixels.prior_room, _LEAST_SPREAD)
        self.stretch_ = max(float(past.max()), _LEAST_STRETCH)
        self.ratio_ = float(
            np.sum(root(depth) - pixels.prior_root) / _scale(pixels.prior_root).sum()
        )
        self.deepest_root_ = float(root(depth).max())
        self.slope_ = _SLOPE + _SLOPE_SPREAD * float(weights[-1])
        return self

    def predict(self, pixels: Assessed) -> np.ndarray:
        """The depth at each pixel."""
        unknown = np.isnan(pixels.shoal_m)
        if unknown.all():
            result = self._by_colour(pixels)
        else:
            result = self._by_place(pixels)
            if unknown.any():
                np.copyto(result, self._by_colour(pixels), where=unknown)
        known = pixels.prior_root, pixels.prior_room, pixels.support
        _restrain(result, known, single(CARRIED * self.ratio_, self.trust, self.stretch_))
        return result

    def _by_place(self, pixels: Assessed) -> np.ndarray:
        near, far = self._roots(pixels, [_NEAR, _FAR])
        _deepen(far, pixels.shoal_m, pixels.openness, single(self.slope_, self.deepest_root_))
        if pixels.optics.origin is not None:
            near += place_term(pixels, self.places_m_, self.weights_, self.range_m_)
            _blend(far, near, pixels.sounding_m, np.float32(min(self.range_m_, FAR_M)))
        return far

    def _by_colour(self, pixels: Assessed) -> np.ndarray:
        return self._roots(pixels, [_COLOUR])[0]

    def _roots(self, pixels: Assessed, corrections: list[int]) -> np.ndarray:
        """The shipped model's root after each of these corrections, less their terms of place."""
        roots = np.outer(self.gains_[corrections].astype(np.float32), pixels.prior_root)
        roots += self.levels_[corrections, None].astype(np.float32)
        return self.basis.combine(pixels, self.terms_[:, corrections], roots)


@pixel_loop
def _deepen(
    far: np.ndarray, shoal_m: np.ndarray, openness: np.ndarray, fitted: tuple[float, float]
) -> None:
    """Add to the `far` roots the fall of a hidden bottom away from the shallows."""
    slope, deepest = fitted
    for n in range(len(far)):
        sloped = far[n] + slope * _offshore(shoal_m[n], openness[n])
        far[n] = sloped - _CAUTION * openness[n] * max(sloped - deepest, ZERO)


@pixel_loop
def _blend(far: np.ndarray, near: np.ndarray, sounding_m: np.ndarray, range_m: float) -> None:
    """Draw the `far` roots to the `near` ones, the more so the closer a sounding is."""
    for n in range(len(far)):
        away = (ONE - closeness(sounding_m[n], range_m) ** 3) ** 2
        far[n] = near[n] + (ONE - _LEAST_NEAR) * away * (far[n] - near[n])


@pixel_loop
def _restrain(
    roots: np.ndarray, known: tuple[np.ndarray, ...], fitted: tuple[float, float, float]
) -> None:
    """Turn corrected roots into depths, with no more of the correction than the evidence bears."""
    (prior, room, support), (ratio, trust, stretch) = known, fitted
    for n in range(len(roots)):
        carried = ratio * _scale(prior[n])
        change = carried + support[n] * (roots[n] - prior[n] - carried)
        roots[n] = from_root(prior[n] + min(trust * change, stretch * room[n]))


@formula
def _scale(prior_root: Any) -> Any:
    return prior_root - _SHORE_ROOT


@formula
def _offshore(shoal_m: Any, openness: Any) -> Any:
    """The root of the distance from shallows in km, as far as the bottom is hidden."""
    return np.sqrt(shoal_m / np.float32(1000)) * openness
