"""The stored soil model: a method, with its intervals and its checks on new spectra."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from fanyan.core.migration import AS_HEADED
from fanyan.core.runs import Run
from fanyan.files.marks import Flags
from fanyan.learn.intervals import NORMAL_90, Intervals
from fanyan.learn.metrics import rms
from fanyan.learn.models import Model
from fanyan.notes import Note, warning
from fanyan.soil.checks import DOMAIN_STEP_NM, BareSoil, Residuals, SpectralDomain
from fanyan.soil.models.methods import methods_for
from fanyan.soil.models.regressor import Regressor, Setup, floored, in_parts
from fanyan.soil.spectroscopy import DARKEST, fingerprints
from fanyan.soil.wavelengths import as_even_axis, position, seen_through

BANDS = ("estimate", "lower", "upper", "flags")
_ONE_SIDED = 0.95  # the quantile at the upper end of a 90% interval
# The other numbers in this module are judgements.
_WIDENING = 3  # at the domain's edge an interval is about this many times as wide as at its centre
_GROUPS_PER_FREEDOM = 2  # errors have heavy tails, so a group is less than a degree of freedom
# An odd spectrum adds an error of as many standard deviations of the lab values, up to this.
_MOST_DOUBT = 3
# A spectrum this odd is a stranger, of which the model knows nothing. Its lab value may lie so many
# geometric means of the lab values' size and spread from theirs: one field's spread understates
# how soils differ, and their size overstates it for pH. Both were settled on the guide's libraries.
_STRANGER, _BETWEEN_SITES = 1.5, 1.5
_PROBES = 48  # training spectra that are kept, to try other bands and swapped windows on
_WINDOW_NM, _MOST_WINDOWS = 40.0, 60  # for the importance of wavelengths
_MANY_OUTSIDE = 0.25  # when a larger share is outside the domain, the user is warned


class Flag(Flags):
    """The bits of `flags`. A table has their names in lower case. Two of them have no estimate.

    Examples
    --------
    >>> Flag(3).label
    'outside_domain outside_range'
    """

    OUTSIDE_DOMAIN = 1  # the spectrum is unlike the training ones
    OUTSIDE_RANGE = 2  # the estimate is beyond every lab value
    COARSE_BANDS = 4  # resampling costs more than the model's own error
    NOT_SOIL = 8  # a pixel of plants, straw, water, snow, cloud or shadow
    NO_DATA = 16
    SATURATED = 32  # the file says that a detector was saturated
    UNLIKE_BATCH = 64  # the spectra as a whole are shifted from the training ones


class Bounds(Model):
    """90% intervals that widen with the estimate and with the distance from the training set.

    Errors are measured between square roots, unless the target can be negative. The widening stops
    at the domain's edge: no held-out error speaks for what lies beyond, and `SoilModel` doubts it.
    """

    stored = ("intervals", "rooted_")
    optional = ("farthest_",)  # runs of 0.1.0 widen without end

    def __init__(self) -> None:
        self.intervals, self.farthest_ = Intervals(), np.inf

    def fit(
        self, truth: np.ndarray, estimate: np.ndarray, distance: np.ndarray, groups: int
    ) -> Self:
        """Calibrate on estimates and distances that were found with their rows held out.

        Conformal intervals hold on average over runs, but a run of few `groups` can be lucky, and
        the rows of a group err together. So they widen as Student's t does over the normal.
        """
        self.rooted_, self.farthest_ = bool(truth.min() >= 0), 1.0
        errors = self._root(estimate) - self._root(truth)
        self.intervals.fit(errors, self._spread(distance))
        self.intervals.factor_ *= stdtrit(groups / _GROUPS_PER_FREEDOM, _ONE_SIDED) / NORMAL_90
        return self

    def around(self, estimate: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """The lower and upper ends, of shape (2, rows)."""
        half_width = self.intervals.half_width(self._spread(distance))
        ends = self._root(estimate) + np.array([-half_width, half_width])
        return ends.clip(0) ** 2 if self.rooted_ else ends

    def _spread(self, distance: np.ndarray) -> np.ndarray:
        return np.hypot(1, _WIDENING * np.minimum(distance, self.farthest_))

    def _root(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(values.clip(0)) if self.rooted_ else values


class SoilModel(Model):
    """All that `predict` needs. Its `bounds` are calibrated by cross-validation, apart from `fit`.

    Its methods take reflectance of shape (rows, bands), on the grid `wavelength_nm_`.
    """

    stored = ("learner", "wavelength_nm_", "domain", "bounds", "bare", "probes_", "range_")
    optional = ("residuals", "mean_", "spread_", "seen_")  # which runs of 0.1.0 lack
    constants = {"widening": _WIDENING, "domain_nm": DOMAIN_STEP_NM, "darkest": DARKEST}

    def __init__(self, learner: Regressor, wavelength_nm: np.ndarray) -> None:
        self.learner, self.wavelength_nm_ = learner, wavelength_nm
        self.domain, self.residuals = SpectralDomain(wavelength_nm), Residuals(wavelength_nm)
        self.bounds, self.bare = Bounds(), BareSoil()
        self.mean_, self.spread_, self.seen_ = np.nan, 0.0, np.empty(0)
        self.gap = 0.0  # the RMS gap from the fitted method, if `learner` is a quick copy of it

    def fit(self, reflectance: np.ndarray, target: np.ndarray, groups: np.ndarray) -> Self:
        """Learn the checks from the labelled rows that the learner has been fitted on."""
        self.domain.fit(reflectance, groups)
        usual = reflectance[~self.domain.odd_]
        self.residuals.fit(usual, groups[~self.domain.odd_])
        self.bare.fit(self.wavelength_nm_, usual)
        self.probes_ = usual[:: len(usual) // _PROBES + 1].astype(np.float32)
        self.range_, self.spread_ = np.array([target.min(), target.max()]), target.std()
        self.mean_, self.seen_ = target.mean(), fingerprints(reflectance)
        return self

    def has_seen(self, reflectance: np.ndarray) -> np.ndarray:
        """Which rows it was trained on."""
        return np.isin(fingerprints(reflectance), self.seen_)

    def shift(self, reflectance: np.ndarray) -> float:
        """How far the new rows of a batch lie from the training set; 0 if not clearly."""
        new = reflectance[np.isfinite(reflectance[:, 0]) & ~self.has_seen(reflectance)]
        return self.residuals.shift(new) if self.spread_ else 0.0

    def estimate(self, reflectance: np.ndarray) -> np.ndarray:
        """The method's estimates; never negative if no lab value was."""
        return floored(self.learner.predict(reflectance), self.range_)

    def predict(
        self, reflectance: np.ndarray, added_error: float = 0.0, shift: float = 0.0
    ) -> np.ndarray:
        """The estimate, lower end, upper end and flags of each row, of shape (4, rows).

        `added_error` is that of `resampling_error`, and `shift` that of the rows' whole batch. Both
        widen the intervals.
        """
        result = np.full((len(BANDS), len(reflectance)), np.nan)
        result[3] = Flag.NO_DATA
        if (present := np.isfinite(reflectance[:, 0])).any():
            work = partial(self.predict_part, added_error=added_error, shift=shift)
            result[:, present] = in_parts(work, reflectance[present])
        return result

    def predict_part(self, reflectance: np.ndarray, added_error: float, shift: float) -> np.ndarray:
        """As `predict`, on one thread and all at once, for rows that each have a spectrum."""
        part = np.asfortranarray(reflectance)  # band by band, as sparse products need
        estimate, distance = self.estimate(part), self.domain.distance(part)
        reach = abs(self.bounds.around(estimate, distance) - estimate)
        excess = self.residuals.excess(part) if self.spread_ else np.zeros(len(part))
        shifted = shift * ~self.has_seen(reflectance) if shift else np.zeros(len(part))
        doubt = self._doubt(estimate, np.max([excess, shifted, distance - 1], axis=0))
        below, above = np.hypot(reach, NORMAL_90 * np.sqrt(added_error**2 + self.gap**2 + doubt**2))
        flags = np.where((distance > 1) | (excess > 0), Flag.OUTSIDE_DOMAIN, 0)
        flags[shifted > 0] += Flag.UNLIKE_BATCH
        flags[(estimate < self.range_[0]) | (estimate > self.range_[1])] += Flag.OUTSIDE_RANGE
        flags[NORMAL_90 * added_error > reach.mean(axis=0)] += Flag.COARSE_BANDS
        return np.array([estimate, floored(estimate - below, self.range_), estimate + above, flags])

    def _doubt(self, estimate: np.ndarray, oddness: np.ndarray) -> np.ndarray:
        """The error that odd spectra add below and above their estimates, of shape (2, rows).

        A stranger's estimate can run off to any value, so its interval reaches back to the lab
        values, and as far around them as another site's may lie.
        """
        strangeness = np.minimum(oddness / _STRANGER, 1) ** 2
        between_sites = _BETWEEN_SITES * np.sqrt(np.fmax(self.mean_, 0) * self.spread_)
        around = np.maximum(
            self.spread_ * oddness.clip(0, _MOST_DOUBT), strangeness * between_sites
        )
        back = np.fmax([estimate - self.mean_, self.mean_ - estimate], 0)
        return np.hypot(around, strangeness * back)

    def resampling_error(self, source_nm: np.ndarray) -> float:
        """How far estimates move, as RMS, when training spectra are seen through coarser bands."""
        probes = self.probes_.astype(float)
        if (blurred := seen_through(source_nm, self.wavelength_nm_, probes)) is None:
            return 0.0
        return rms(self.estimate(blurred) - self.estimate(probes))

    def importance(self) -> dict[str, np.ndarray]:
        """Each window's `wavelength_nm` and `effect`: how far estimates move if it is swapped.

        Each spectrum takes another's slopes within the window. Swapping the values themselves
        would leave steps at the window's ends, which no soil has.
        """
        grid, logs = self.wavelength_nm_, np.log(self.probes_.astype(float).clip(DARKEST))
        at = position(grid)
        window = (at[1:] - at[0]) // max(_WINDOW_NM, np.ptp(at) / _MOST_WINDOWS)
        change = np.diff(np.roll(logs, len(logs) // 2, axis=0) - logs)
        before = self.estimate(np.exp(logs))
        centres, effects = [], []
        for number in np.unique(window):
            shift = np.pad((change * (window == number)).cumsum(axis=1), [(0, 0), (1, 0)])
            after = self.estimate(np.exp(logs + shift - shift.mean(axis=1, keepdims=True)))
            centres.append(grid[1:][window == number].mean())
            effects.append(rms(after - before))
        return {"wavelength_nm": np.array(centres), "effect": np.array(effects)}


class SoilModels(Model):
    """A run's model of each target, by name. The first is stored as a lone one is."""

    def __init__(self, by_target: dict[str, SoilModel]) -> None:
        self.by_target, self.first = by_target, next(iter(by_target.values()))

    def arrays(self) -> dict[str, np.ndarray]:
        parts = enumerate(self.by_target.values())
        return {
            _prefix(n) + key: value for n, part in parts for key, value in part.arrays().items()
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        for number, part in enumerate(self.by_target.values()):
            start = _prefix(number)
            part.restore(
                {k.removeprefix(start): v for k, v in arrays.items() if k.startswith(start)}
            )
        return self

    def columns(self, target: str) -> list[str]:
        """What the estimate, interval and flags of a target are called in a table or a map."""
        return [f"{target}_{band}" if len(self.by_target) > 1 else band for band in BANDS]


def _prefix(number: int) -> str:
    return f"target{number}." if number else ""


def restore(run: Run) -> SoilModels:
    """The models that a soil run stores."""
    grid, settings = run.model["wavelength_nm_"], run.settings

    def axis(given: Mapping[str, Any]) -> np.ndarray:
        return as_even_axis(grid) if given.get("unit") == AS_HEADED else grid

    def learner(method: str, given: Mapping[str, Any]) -> Regressor:
        setup = Setup(axis(given), given["budget"], preprocess=given.get("preprocess") or "")
        if base := given.get("base"):
            setup = replace(setup, base=learner(base["method"], base))
        return methods_for(setup)[method].build(setup)

    names = settings.get("targets", [settings["target"]])
    models = {name: SoilModel(learner(run.method, settings), axis(settings)) for name in names}
    return SoilModels(models).restore(run.model)


def flag_notes(counts: Counter[str], total: int, *, pixels: bool) -> list[Note]:
    """What is said of `total` spectra or pixels, given the count of each flag by its label."""
    done = total - counts["not_soil"] - counts["no_data"]
    of_map = Note("There are estimates for {done:,} of {total:,} pixels.", done=done, total=total)
    of_rows = Note("There are estimates for {done:,} of {total:,} spectra.", done=done, total=total)
    notes = [of_map if pixels else of_rows]
    if flagged := [f"{counts[flag.label]:,} {flag.label}" for flag in Flag if counts[flag.label]]:
        notes.append(Note("Flagged: {counts}.", counts=flagged))
    if max(counts["outside_domain"], counts["unlike_batch"]) > _MANY_OUTSIDE * done:
        unlike = warning(
            "many spectra are unlike the training ones, as with another instrument, moisture or "
            "soil. Their intervals are wider, and still may not hold. Get lab values for 10 to 20 "
            "of them, and adapt this run with {fanyan soil fit} and {--base}."
        )
        notes.append(unlike)
    if counts["coarse_bands"]:
        notes.append(warning("the bands are too coarse for this run. Fit on them, with {--like}."))
    return notes
