"""Regression kriging: a smooth function of colour, plus what nearby soundings add to it."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from fanyan.arithmetic import ONE, ZERO, pixel_loop, single
from fanyan.depth.inputs.nearness import closeness, place_term
from fanyan.depth.inputs.pixels import VISIBLE, Pixels, feature_bands
from fanyan.learn.models import Model, Scaler

# The basis and the prior were chosen on the public sites that the guide scores.
_CENTRES = 32
_WIDTH = 1.5  # of a bump, in units of the samples' spread
_MINOR_WEIGHT = 0.35  # in colour space, of the widely smoothed features and of far infrared
_PRIOR_COLOUR = [1, 0.1, 0.5]  # the likely variance of each of `Basis.groups`, the target's being 1
_PRIOR_PLACE, _PRIOR_NOISE = 0.25, 0.02
_PRIOR_RANGE = 4  # times the spread of the soundings' places
# The precision of the prior on each logarithmic parameter. The groups of colour can stand in for
# each other, so that without a firm prior a few soundings would tip the balance between them.
_PRIOR_WEIGHT, _COLOUR_WEIGHT = 1.5, 3.0
_PRIOR_BOUNDS = -5, 3  # how far such a parameter may move
# These trade accuracy for time.
_PART, _MOST_PARTS = 300, 4  # samples in each part of the composite likelihood; compact parts
_MOST_EVALUATIONS, _TOLERANCE = 30, 1e-4
_CHUNK = 512  # pixels whose intermediate values stay in the processor's first cache
_LEAST_SPREAD, _LEAST_EIGENVALUE = 1e-3, 1e-4  # keep divisions finite


class Basis(Model):
    """The features themselves, and a bump 1 / (1 + d²) around each of a few typical colours.

    The bumps are a low-rank form of a Gaussian process with a rational quadratic kernel. They
    take a few hundred operations a pixel, however many soundings there are.
    """

    stored = ("mean_", "spread_", "mixing_", "centres_")

    def fit(self, pixels: Pixels, seed: int) -> Self:
        """Find the scale of the pixels' colours, and the typical ones among them."""
        from scipy.cluster.vq import kmeans

        bands = pixels.optics.bands
        names, features = feature_bands(bands), pixels.features.T.astype(float)
        self.mean_ = features.mean(axis=0)
        self.spread_ = np.maximum(features.std(axis=0), _LEAST_SPREAD)
        # Green carries brightness. The other colours count as their ratio to it, on each scale.
        mixing = np.eye(len(names))
        for n, name in enumerate(names):
            if name in VISIBLE and name != "green":
                mixing[n, 1 if n < len(bands) else len(bands) + 1] = -1
        weight = np.full(len(names), _MINOR_WEIGHT)
        weight[np.flatnonzero(np.isin(bands, (*VISIBLE, "nir")))] = 1
        spread = np.maximum((features @ mixing.T).std(axis=0), _LEAST_SPREAD)
        self.mixing_ = mixing * (weight / spread / np.linalg.norm(weight) / _WIDTH)[:, None]
        colours = (features - self.mean_)[_shuffled(pixels.places_m, seed)] @ self.mixing_.T
        colours = colours[np.sort(np.unique(colours, axis=0, return_index=True)[1])]
        first = colours[:_CENTRES]
        self.centres_ = kmeans(colours, first, thresh=_TOLERANCE)[0]
        return self

    def groups(self, pixels: Pixels) -> list[np.ndarray]:
        """Three sets of functions, as weights on the features and bumps, each of unit variance.

        They are Lyzenga's linear model of the visible bands, a linear model of everything, and
        the bumps. Fitting decides how much of each the soundings support.
        """
        bands, count = pixels.optics.bands, len(self.mean_)
        everything = np.eye(count + len(self.centres_), count) / self.spread_
        visible = [n for n, name in enumerate(bands) if name in VISIBLE]
        gaps = ((self.centres_[:, None] - self.centres_) ** 2).sum(axis=2)
        values, vectors = np.linalg.eigh(1 / (1 + gaps))
        whitened = vectors / np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
        bumps = np.pad(whitened, [(count, 0), (0, 0)])
        return [everything[:, visible], everything / np.sqrt(count), bumps]

    def combine(
        self, pixels: Pixels, weights: np.ndarray, sums: np.ndarray | None = None
    ) -> np.ndarray:
        """A weighted sum of the features and bumps for each column of `weights`: (sums, pixels).

        They are added in place to any float32 `sums` that are given.
        """
        count = len(pixels.features)
        shapes = self.mean_.shape, self.mixing_.shape, self.centres_.shape
        if shapes != ((count,), (count, count), (len(weights) - count, count)):
            raise ValueError("the basis does not fit these bands")  # the loop checks no index
        # 1 + d² is the colour's own square, plus a line in the features for each centre.
        levels, slopes = 1 + np.sum(self.centres_**2, axis=1), -2 * self.centres_ @ self.mixing_
        filled = np.pad(weights, [(0, -len(weights) % count), (0, 0)])
        arrays = (np.array(a, "f", order="C") for a in (self.mixing_, levels, slopes, filled))
        if sums is None:
            sums = np.zeros((weights.shape[1], len(pixels)), np.float32)
        _combine(pixels.features, single(*self.mean_), *arrays, sums)
        return sums


class Kriging(Model):
    """A Gaussian process whose covariance is a sum of colour, place and noise.

    The size of each term and the range of the place term are found by maximum likelihood. So
    where soundings are dense it leans on them, and where they are not, on the image. In another
    scene a second set of weights is used, which was fitted with no place term.

    Parameters
    ----------
    image
        If false the colour is left out, which is ordinary kriging.
    seed
        Picks the basis's first centres, and the samples on which the likelihood is taken.
    """

    stored = ("target", "places_m_", "range_m_", "weights_", "level_")
    optional = ("basis", "terms_")

    def __init__(self, *, image: bool = True, seed: int = 0) -> None:
        self.image, self.seed = image, seed
        self.basis, self.target = Basis(), Scaler()

    def fit(self, pixels: Pixels, target: np.ndarray, variance: np.ndarray | float = 0.0) -> Self:
        """Learn `target`, a value for each pixel, which has this known `variance` besides noise.

        The time grows as the cube of the number of pixels.
        """
        y = self.target.fit(target).transform(target)
        stated = np.broadcast_to(variance / self.target.spread_**2, y.shape)
        groups = self.basis.fit(pixels, self.seed).groups(pixels) if self.image else []
        designs = [self.basis.combine(pixels, group).T.astype(float) for group in groups]
        process = krige(designs, pixels.places_m, y, self.seed, np.empty((len(y), 0)), stated)
        self.places_m_, self.range_m_ = pixels.places_m, process.range_m
        self.weights_, design = process.place_weights, process.design
        penalty = process.unexplained * np.eye(design.shape[1])
        colour_only = np.linalg.solve(design.T @ design + penalty, design.T @ y)
        both = np.c_[process.weights, colour_only]  # for this scene, and for any other
        self.level_ = both[0]
        if self.image:
            self.terms_ = np.hstack(list(map(np.multiply, groups, process.scales))) @ both[1:]
        return self

    def predict(self, pixels: Pixels) -> np.ndarray:
        """The estimate at each pixel."""
        scene = int(pixels.optics.origin is None)  # the column of weights: this scene, or another
        total = place_term(pixels, self.places_m_, self.weights_, self.range_m_)
        total += np.float32(self.level_[scene])
        if self.image:
            total += self.basis.combine(pixels, self.terms_[:, [scene]])[0]
        return total * np.float32(self.target.spread_) + np.float32(self.target.mean_)


@dataclass(frozen=True, eq=False)
class Process:
    """A fitted Gaussian process.

    Attributes
    ----------
    scales
        The standard deviation that was found for each of the designs.
    design, weights
        A constant, those designs times their scales, and the known columns; and the weight of each.
    place_weights, range_m
        The place term, as `place_term` takes it.
    unexplained
        The variance of place and of noise together.
    """

    scales: np.ndarray
    design: np.ndarray
    weights: np.ndarray
    place_weights: np.ndarray
    range_m: float
    unexplained: float


def krige(
    designs: list[np.ndarray],
    places: np.ndarray,
    y: np.ndarray,
    seed: int,
    known: np.ndarray,
    stated: np.ndarray,
) -> Process:
    """Fit `y`, of about unit variance, as a sum of the designs' columns, of place and of noise.

    The size of each design is estimated. The weights of the `known` columns have unit variance.
    Each value has its own `stated` variance, on top of the noise that all share.
    """
    from scipy.linalg import blas, cho_factor, cho_solve
    from scipy.spatial.distance import cdist

    *sizes, spatial, noise, range_m = _maximum_likelihood(designs, places, y, seed, stated)
    scales = np.sqrt(sizes)
    design = np.hstack([np.ones((len(y), 1)), *map(np.multiply, designs, scales), known])
    _, by_place = _square_and_cube(cdist(places, places), range_m)
    # In place, and in the one triangle that is read.
    covariance = blas.dsyrk(1, design, spatial, by_place.T, overwrite_c=True)
    covariance[np.diag_indices(len(y))] += noise + stated
    solved = cho_solve(
        cho_factor(covariance, overwrite_a=True, check_finite=False), y, check_finite=False
    )
    return Process(scales, design, design.T @ solved, spatial * solved, range_m, spatial + noise)


@pixel_loop
def _square_and_cube(distance: np.ndarray, range_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Of the `closeness`, for a table of distances."""
    square, cube = np.empty_like(distance), np.empty_like(distance)
    for row in range(distance.shape[0]):
        for n in range(distance.shape[1]):
            near = closeness(distance[row, n], range_m)
            square[row, n], cube[row, n] = near**2, near**3
    return square, cube


def _shuffled(places_m: np.ndarray, seed: int) -> np.ndarray:
    """A random order that depends on each place alone: a sounding more or less moves no other."""
    keys = [
        hashlib.sha256(f"{seed} {y:.2f} {x:.2f}".encode()).digest() for y, x in places_m.tolist()
    ]
    return np.argsort(keys, kind="stable")


def _maximum_likelihood(
    designs: list[np.ndarray], places: np.ndarray, y: np.ndarray, seed: int, stated: np.ndarray
) -> np.ndarray:
    """The variance of each design, of place and of noise, and then the range.

    A full likelihood would take seconds. This one adds up a scattered part, which sees long
    distances, and a few compact parts, which see short ones.
    """
    from scipy.linalg import blas, lapack
    from scipy.optimize import minimize
    from scipy.spatial.distance import cdist

    scattered = _shuffled(places, seed)
    subsets = [scattered]
    if len(y) > 1.5 * _PART:  # with fewer, the parts would be nearly the same
        middles = places[scattered[: min(len(y) // _PART, _MOST_PARTS)]]
        subsets = [scattered[:_PART], *np.argsort(cdist(middles, places), kind="stable")[:, :_PART]]
    parts = []
    for rows in subsets:
        distance = cdist(places[rows], places[rows])
        terms = np.stack([*(x[rows] @ x[rows].T for x in designs), np.empty_like(distance)])
        parts.append((terms, distance, y[rows]))  # the last term is that of place, for each range
    extent = max(np.sqrt(places.var(axis=0).sum()), 1.0)
    variances = [*_PRIOR_COLOUR, _PRIOR_PLACE] if designs else [1]
    prior = np.log([*variances, _PRIOR_NOISE, _PRIOR_RANGE * extent])
    precision = np.full(len(prior), _PRIOR_WEIGHT)
    precision[: len(designs)] = _COLOUR_WEIGHT

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        *sizes, noise, range_m = np.exp(logs)
        total = precision @ (logs - prior) ** 2 / 2
        slope = precision * (logs - prior)
        for (terms, distance, values), rows in zip(parts, subsets, strict=True):
            square, terms[-1] = _square_and_cube(distance, range_m)
            covariance = np.tensordot(sizes, terms, 1)
            covariance += 1
            diagonal = np.diag_indices(len(values))
            covariance[diagonal] += noise + stated[rows]
            factor = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
            solved = lapack.dpotrs(factor, values, lower=True)[0]
            total += values @ solved / 2 + np.log(factor.diagonal()).sum()
            # The slope by each entry of the covariance. One triangle stands for both.
            inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            by_entry = blas.dsyr(-1, solved, lower=True, a=inverse, overwrite_a=True).T
            by_entry[diagonal] /= 2
            by_size = sizes * np.tensordot(terms, by_entry)
            by_range = 3 * (sizes[-1] * np.vdot(by_entry, square) - by_size[-1])
            slope += [*by_size, noise * by_entry.trace(), by_range]
        return total, slope

    bounds = prior[:, None] + _PRIOR_BOUNDS
    options = {"maxfun": _MOST_EVALUATIONS, "ftol": _TOLERANCE}
    return np.exp(minimize(cost, prior, jac=True, bounds=bounds, options=options).x)


@pixel_loop
def _combine(
    features: np.ndarray,
    mean: tuple[float, ...],
    mixing: np.ndarray,
    levels: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`Basis.combine`. The compiler knows the length of a tuple, and so unrolls the inner loops."""
    count = len(mean)
    terms = np.zeros((2, count, _CHUNK), np.float32)
    centred, bumps, square = terms[0], terms[1], np.empty(_CHUNK, np.float32)
    for first in range(0, features.shape[1], _CHUNK):
        size = min(_CHUNK, features.shape[1] - first)
        for k in range(count):
            for n in range(size):
                centred[k, n], square[n] = features[k, np.uint64(first + n)] - mean[k], ZERO
        for k in range(count):
            for n in range(size):
                colour = ZERO
                for j in range(count):
                    colour += mixing[k, j] * centred[j, n]
                square[n] += colour * colour
        # The terms are summed `count` at a time: first the features, and then the bumps.
        for done in range(0, len(weights), count):
            for k in range(max(done - count, 0), min(done, len(levels))):
                bump = bumps[k % count]
                for n in range(size):
                    total = square[n] + levels[k]
                    for j in range(count):
                        total += slopes[k, j] * centred[j, n]
                    bump[n] = ONE / total
            group = bumps if done else centred
            for which in range(len(sums)):
                line = sums[which, first:]
                for n in range(size):
                    total = line[n]
                    for j in range(count):
                        total += weights[done + j, which] * group[j, n]
                    line[n] = total
