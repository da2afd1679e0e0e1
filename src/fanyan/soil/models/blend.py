"""The default method: global, kernel and local models on several views of a spectrum, blended."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fanyan.learn.metrics import rms
from fanyan.learn.models import Model
from fanyan.parallel import thread_count
from fanyan.soil.models.kernels import (
    KernelRidge,
    kernel_between,
    kernel_of,
    products_and_distances,
)
from fanyan.soil.models.linear import HIDDEN, LOCAL_SIZES, Ridge, local_pls
from fanyan.soil.models.regressor import ADDED, Setup
from fanyan.soil.models.standardisation import Standardisation
from fanyan.soil.models.views import MANY_BANDS, VIEWS, View, as_one_view
from fanyan.soil.spectroscopy import BIN_NM, Binning, Recipe

# The numbers below were settled on the libraries in the guide.
LANDMARKS = 1000  # the kernel models are exact up to this many rows
_REPLICATE_SHARE = 0.1  # scans of one sample lie within this share of the variance of all
_PLAIN = ("absorbance", "absorbance snv")  # whole curves, which keep the broad shapes
# Wide filters, which see through the noise of field scans.
_BROAD = ("absorbance d1:60", "absorbance snv d1:80", "absorbance d2:120")
# Each member's kind, and its weight before any data: the ridge on all views, a kernel on each
# view and on all, a local model on each view, a ridge on each plain curve, and the broad kernels.
_COUNTS = [1, len(VIEWS), 1, len(VIEWS), len(_PLAIN), len(_BROAD)]
_KINDS = np.repeat(["global", "kernel", "kernel", "local", "global", "kernel"], _COUNTS)
_PRIOR = np.repeat(np.array([0.15, 0.15, 0.3, 0.3, 0.15, 0.3]) / _COUNTS, _COUNTS)
_PRIOR_ROWS = 8  # the prior weights count as much as this many held-out rows
_LOCAL_R2 = 0.3, 0.6  # local models fit noise, so their prior grows as the others' R² crosses this
WEAK_R2 = 0.3  # below this the blend gives way to the simple model, and at 0 it is that model
_UNIT_SUM = 1e3  # the weight of the equation that makes the weights add up to 1
_DISTANCES_AT_ONCE, _ROWS_AT_ONCE = 2**16, 128  # for speed: the most, and the fewest
_LIBRARY = ("rooted_", "target_", "edges_", "library_", "landmarks_")  # the training rows, as kept


class PlainRidge(Ridge):
    """A ridge regression on one preprocessing, with every band left at its own scale."""

    constants = {"plain": _PLAIN}

    def __init__(self, steps: str, wavelength_nm: np.ndarray) -> None:
        super().__init__()
        self.recipe = Recipe(steps, wavelength_nm)

    def fit_held_out(
        self, binned: np.ndarray, target: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        values = self.recipe(binned)
        spread = np.sqrt(values.var(axis=0).sum()) + 1e-12
        held_out = super().fit_held_out(values / spread, target, groups)
        self.coefficients_ = self.coefficients_ / spread
        return held_out

    def predict(self, binned: np.ndarray) -> np.ndarray:
        return super().predict(self.recipe(binned))


class BroadKernel(Model):
    """A Gaussian process on a view of its own, which no other member shares."""

    stored = ("view", "kernel", "known_")
    constants = {"broad": _BROAD}

    def __init__(self, steps: str, wavelength_nm: np.ndarray) -> None:
        self.view, self.kernel = View(steps, wavelength_nm), KernelRidge()

    def fit_held_out(
        self,
        binned: np.ndarray,
        target: np.ndarray,
        groups: np.ndarray,
        landmarks: np.ndarray,
        asked: np.ndarray,
    ) -> np.ndarray:
        """As `KernelRidge.fit_held_out`."""
        scores = self.view.fit_transform(binned)
        self.known_ = scores[landmarks]
        return self.kernel.fit_held_out(scores, target, groups, landmarks, asked)

    def predict(self, binned: np.ndarray) -> np.ndarray:
        return self.kernel.predict(kernel_between(self.view.transform(binned), self.known_))


class Blend(Model):
    """A weighted mean of models of the target's square root.

    The members are a ridge regression on all views together (the simple, global model), a
    Gaussian process on all views and on each, a local PLS on each, two ridges on plain curves, and
    three Gaussian processes on broad slopes. Their weights come from estimates for groups left
    out, which need no refitting. Scans are first standardised, if some soils were scanned in
    several states.

    Parameters
    ----------
    rooting
        If false, the target is fitted as it is.
    """

    stored = ("views", "simple", "kernels", "weights_", "variance_", *_LIBRARY)
    optional = ("plain", "broad", "standardisation")  # which runs of 0.1.0 lack
    constants = {"views": VIEWS, "many_bands": MANY_BANDS, "local": LOCAL_SIZES, "bin_nm": BIN_NM}

    def __init__(self, setup: Setup, *, rooting: bool = True) -> None:
        self.seed, self.rooting = setup.seed, rooting
        self.binning = Binning(setup.wavelength_nm)
        self.views = [View(steps, self.binning.wavelength_nm) for steps in VIEWS]
        self.simple = Ridge()
        self.kernels = [KernelRidge() for _ in range(len(VIEWS) + 1)]
        self.plain = [PlainRidge(steps, self.binning.wavelength_nm) for steps in _PLAIN]
        self.broad = [BroadKernel(steps, self.binning.wavelength_nm) for steps in _BROAD]
        self.standardisation = Standardisation(self.binning.wavelength_nm)

    def fit(
        self,
        reflectance: np.ndarray,
        target: np.ndarray,
        groups: np.ndarray,
        soils: np.ndarray | None = None,
    ) -> Self:
        """`soils` numbers the scans of one soil alike. A row whose target is NaN is only a scan."""
        binned, known = self.binning(reflectance), np.isfinite(target)
        self.standardisation.fit(binned, np.arange(len(target)) if soils is None else soils)
        binned = self.standardisation.transform(binned[known])
        binned, target, groups = _merge_replicates(binned, target[known], groups[known])
        self.rooted_ = bool(self.rooting and target.min() >= 0)
        self.target_ = np.sqrt(target) if self.rooted_ else target

        order = np.random.default_rng(self.seed).permutation(len(target))
        self.landmarks_ = np.sort(order[:LANDMARKS])
        # The weights are learnt on real rows, each estimated without its group.
        rows = order[groups[order] != ADDED][:LANDMARKS]
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(thread_count()) as pool:
            scores = list(pool.map(lambda view: view.fit_transform(binned), self.views))
            members = list(pool.map(call, self._fits(binned, scores, groups, rows)))
        self.edges_ = np.cumsum([part.shape[1] for part in scores])[:-1]
        self.library_ = np.hstack(scores)
        errors = np.array(members) - self.target_[rows]
        self.weights_ = _stacked_weights(errors, self.target_[rows].var())
        self.variance_ = np.mean((self.weights_ @ errors) ** 2)
        return self

    def predict(self, reflectance: np.ndarray) -> np.ndarray:
        library = [np.ascontiguousarray(view) for view in np.hsplit(self.library_, self.edges_)]
        step = max(_DISTANCES_AT_ONCE // len(self.target_), _ROWS_AT_ONCE)
        parts = (reflectance[at : at + step] for at in range(0, len(reflectance), step))
        estimate = self.weights_ @ np.hstack([list(self._members(p, library)) for p in parts])
        # The mean of a square is the square of the mean, plus the variance.
        return np.maximum(estimate, 0) ** 2 + self.variance_ if self.rooted_ else estimate

    def shares(self) -> dict[str, float]:
        """The weight of each kind of member."""
        kinds = _KINDS[: len(self.weights_)]
        return {str(kind): self.weights_[kinds == kind].sum() for kind in np.unique(kinds)}

    def _fits(
        self, binned: np.ndarray, scores: list[np.ndarray], groups: np.ndarray, rows: np.ndarray
    ) -> Iterator[Callable[[], np.ndarray]]:
        """In the order of the weights, what fits each member and gives its held-out `rows`."""
        target, together = self.target_, as_one_view(scores)

        def ridge(model: Ridge, features: np.ndarray) -> np.ndarray:
            return model.fit_held_out(features, target, groups)[rows]

        yield partial(ridge, self.simple, together)
        for kernel, part in zip(self.kernels, [*scores, together], strict=True):
            yield partial(kernel.fit_held_out, part, target, groups, self.landmarks_, rows)
        for part in scores:
            yield partial(_held_out_locally, part, target, groups, rows)
        for plain in self.plain:
            yield partial(ridge, plain, binned)
        for broad in self.broad:
            yield partial(broad.fit_held_out, binned, target, groups, self.landmarks_, rows)

    def _members(self, reflectance: np.ndarray, library: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Each member's estimates, in the order of the weights."""
        binned = self.standardisation.transform(self.binning(reflectance))
        scores = [view.transform(binned) for view in self.views]
        yield self.simple.predict(as_one_view(scores))
        columns = self.landmarks_ if len(self.target_) > LANDMARKS else slice(None)
        local, together = [], np.zeros((2, len(binned), len(self.landmarks_)))
        for model, part, known in zip(self.kernels, scores, library, strict=False):
            products, distances = products_and_distances(part, known)
            local.append(local_pls(known, self.target_, part, distances))
            products, distances = products[:, columns], distances[:, columns]
            yield model.predict(kernel_of(products, distances))
            together[0] += products
            together[1] += distances
        yield self.kernels[-1].predict(kernel_of(*together / len(scores)))
        yield from local
        if len(self.weights_) == len(_KINDS):
            yield from (plain.predict(binned) for plain in self.plain)
            yield from (broad.predict(binned) for broad in self.broad)


def _held_out_locally(
    scores: np.ndarray, target: np.ndarray, groups: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The local model's estimates for some rows, each from the rows of other groups."""
    estimates = []
    for some in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
        distances = products_and_distances(scores[some], scores)[1]
        distances[groups[some, None] == groups] = HIDDEN
        estimates.append(local_pls(scores, target, scores[some], distances))
    return np.concatenate(estimates)


def _stacked_weights(errors: np.ndarray, variance: float) -> np.ndarray:
    """The members' weights, by stacking their held-out errors under a prior."""
    from scipy.optimize import nnls

    def r2(weights: np.ndarray) -> float:
        return 1 - np.mean((weights @ errors / weights.sum()) ** 2) / (variance + 1e-200)

    local = _KINDS == "local"
    prior = np.where(local, np.interp(r2(_PRIOR * ~local), _LOCAL_R2, (1e-4, 1)), 1) * _PRIOR
    prior /= prior.sum()
    scale, pull = rms(prior @ errors) + 1e-12, np.sqrt(_PRIOR_ROWS / prior)
    system = np.vstack([errors.T / scale, np.diag(pull), np.full(len(prior), _UNIT_SUM)])
    wanted = np.concatenate([np.zeros(errors.shape[1]), pull * prior, [_UNIT_SUM]])
    weights = nnls(system, wanted)[0]
    weights /= weights.sum()
    trust = np.clip(r2(weights) / WEAK_R2, 0, 1)
    return trust * weights + (1 - trust) * np.eye(len(_PRIOR))[0]


def _merge_replicates(
    spectra: np.ndarray, target: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scans of one sample share its lab error, so they count once, as their mean."""
    table = pd.DataFrame(spectra)
    apart = ((table - table.groupby([groups, target]).transform("mean")) ** 2).sum(axis=1)
    # Two samples of a site can have one value by chance, but not also one spectrum.
    alone = (groups == ADDED) | (apart.to_numpy() > _REPLICATE_SHARE * spectra.var(axis=0).sum())
    means = table.groupby([groups, target, np.where(alone, table.index, -1)]).mean()
    groups, target = (means.index.get_level_values(level).to_numpy(copy=True) for level in (0, 1))
    return means.to_numpy(), target, groups
