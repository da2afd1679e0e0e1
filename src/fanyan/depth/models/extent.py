"""How far a depth model reaches: down to its limit, and out from its soundings."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fanyan.arithmetic import ONE, ZERO, formula, pixel_loop, single, sinh
from fanyan.depth.inputs.nearness import distance_m
from fanyan.depth.inputs.pixels import CLEAREST_M, Pixels
from fanyan.depth.models.kriging import Kriging
from fanyan.depth.models.lookup import LOOKUP_CONSTANTS, guess
from fanyan.depth.models.shoals import Shoals
from fanyan.depth.models.support import Support
from fanyan.errors import FanyanError
from fanyan.learn.domain import Domain
from fanyan.learn.models import Model

# All of these are judgements, tried on simulated coasts and on the public sites of the guide.
FEWEST = 10  # shallow samples that a fold must train on
FAR_M = 2000.0  # from a sounding, which then says nothing of its surroundings
_WELL_PAST = 1.5  # times the optical limit: a sounding this deep surely shows no bottom
_FEWEST_PAST, _SHARE_PAST = 5, 0.03  # of such soundings, for that limit to be believed
_FADING_POWER = 1.5  # of the curve along which green contrast falls to it
_MOST_TAUGHT = 2000  # samples for the mask, which needs fewer than the depths do
_MOST_LOG_RATIO = 0.7  # to the limit: depths under half or over twice of it teach the same
_CEILING_RATIO, _CEILING_MARGIN_M = 1.3, 0.5  # to the deepest sounding; the rest is extrapolation
_END_QUANTILES = 0.05, 0.95  # of the soundings' depths, where their survey ends
_DARK = 0.5  # the probability that no bottom shows, from which water counts as dark
_FEWEST_DARK, _DARK_QUANTILE = 5, 0.95  # dark soundings, and the share that the mask must take in
_HIDDEN_ROOM, _SHELF_ROOM = 0.03, 1.1  # added to their probability, and a factor on their distance
# Where the bottom is plain, the shipped model's upper bound lies within the first of these of its
# estimate, in the root of depth. From the second on, colour gives only a least depth.
_PLAIN_ROOT, _OPEN_ROOT = single(0.5, 1.5)
_DIM_QUANTILE, _DIM_ROOM = 0.95, 1.25  # of the soundings' dimness, and a factor on it
_LEAST_DIM = 0.3  # in the log of contrast: a bottom a quarter darker is nothing unusual
_HUES, _HUE_QUANTILE = 20, 0.95  # classes of hue, and the share of their soundings to go by
_HUE_NOISE = np.float32(0.25)  # in units of `SOFT`: less red than this may be noise
_LEAST_WEIGHT = 0.01  # of a sounding whose bottom is hidden, in the line of brightness
_PAST_LIMIT = 1.15  # an estimate this many times the limit is not just an error at the limit


@dataclass(frozen=True, eq=False)
class Assessed(Pixels):
    """Pixels with all that is known of them besides their colour.

    Attributes
    ----------
    prior_root, prior_room
        The root of the shipped model's depth, and how much more it thinks possible.
    openness
        From 0 where the bottom is plain, to 1 where colour gives only a least depth.
    shoal_m, sounding_m
        The distance from land or shallows, NaN if unknown; and from a sounding, up to `FAR_M`.
    novelty, support
        The distance from the soundings' colours, over 1 when it is unlike them; and from 0 to 1,
        how far the soundings speak for it.
    shaded, dark, deep
        It lies in a cloud's shadow; no bottom shows at all; and no depth can be given.
    """

    prior_root: np.ndarray
    prior_room: np.ndarray
    openness: np.ndarray
    shoal_m: np.ndarray
    sounding_m: np.ndarray
    novelty: np.ndarray
    support: np.ndarray
    shaded: np.ndarray
    dark: np.ndarray
    deep: np.ndarray


class Limits(Model):
    """The depths and the colours that were sounded.

    Attributes
    ----------
    limit_m_, ceiling_m_
        The deepest water that is mapped, and the deepest estimate that is no extrapolation.
    taught_
        Whether there were soundings past the limit, from which `teacher` has learned where it is.
    places_m_
        Of the soundings within the limit.
    """

    stored: ClassVar[tuple[str, ...]] = ("limit_m_", "ceiling_m_", "taught_", "places_m_", "domain")
    optional = ("teacher",)
    limit_m_: float
    ceiling_m_: float
    taught_: bool
    places_m_: np.ndarray

    def __init__(self, seed: int) -> None:
        self.teacher, self.domain = Kriging(seed=seed), Domain()

    def clip(self, depth: np.ndarray) -> np.ndarray:
        """Estimates, kept between the surface and the deepest that may be given."""
        return depth.clip(0, min(self.limit_m_, self.ceiling_m_))


class Extent(Limits):
    """Decides where a depth may be given, in the same way for every method.

    Water is too deep if soundings past the limit have taught that it is, or if it is dark: the
    shipped model sees no bottom in it. But a channel or a bed of kelp is dark too. So where dark
    water was sounded, all that is no darker and lies no farther from the shallows is mapped. The
    map's edge therefore follows the coast, and not the survey's lines.

    Attributes
    ----------
    depth_m_
        Below the datum, at each of `places_m_`.
    shallow_end_m_, deep_end_m_
        The depths of water at which the survey ends.
    darkest_, shelf_m_
        How surely hidden the bottom of sounded dark water is, and how far from shallows it lies.
    brightness_, dimmest_
        The line from the shipped model's root to the soundings' green, and how far below it they
        lie. That model goes by hue, so a pixel far below lies in a cloud's shadow or has a darker
        bottom than any that was sounded. The soundings would take it for deeper water.
    witnesses_m
        In another scene, the places of soundings that have calibrated the model for it.
    """

    stored = (
        "shoals",
        "support",
        "depth_m_",
        "shallow_end_m_",
        "deep_end_m_",
        "darkest_",
        "shelf_m_",
        "brightness_",
        "dimmest_",
        "deepest_by_hue_",
    )
    constants: ClassVar = LOOKUP_CONSTANTS | {"far_m": FAR_M, "open": [_PLAIN_ROOT, _OPEN_ROOT]}

    def __init__(self, shoals: Shoals, max_depth: float | None, seed: int) -> None:
        super().__init__(seed)
        self.shoals, self.max_depth = shoals, max_depth  # of water
        self.support, self.witnesses_m = Support(), np.empty((0, 2))

    def fit(self, pixels: Pixels, depth: np.ndarray) -> Self:
        """Learn from all the samples, also from those that are too deep to be mapped."""
        self.limit_m_ = self.max_depth or CLEAREST_M
        shallow = depth <= self.limit_m_
        if shallow.sum() < FEWEST:
            raise FanyanError(
                "Only {count} sounded pixels no deeper than {limit:g} m are left to train on, and "
                "{fewest} are needed. Add soundings, or raise {--max-depth}.",
                count=shallow.sum(),
                limit=self.limit_m_,
                fewest=FEWEST,
            )
        self.taught_ = not shallow.all()
        if self.taught_:
            rows = np.arange(0, len(depth), len(depth) // _MOST_TAUGHT + 1)
            beyond = np.log((depth[rows] + 1) / (self.limit_m_ + 1))
            self.teacher.fit(pixels[rows], beyond.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO))
        pixels, depth = pixels[shallow], depth[shallow]
        self._learn_depths(depth)
        self.places_m_, self.depth_m_ = pixels.places_m, depth - pixels.optics.tide_m
        self.learn_colours(pixels, depth)
        return self

    def learn_colours(self, pixels: Pixels, depth: np.ndarray) -> None:
        """Note what the soundings within the limit look like in their scene."""
        self.domain.fit(colour(pixels))
        prior, shoal_m = guess(self.shoals.prior, pixels), self.shoals.distance_m(pixels)
        self.support.fit(prior.root)
        hidden = prior.hidden
        dark = (hidden > _DARK) & np.isfinite(shoal_m)
        self.darkest_, self.shelf_m_ = _DARK, 0.0
        if dark.sum() >= _FEWEST_DARK:
            self.darkest_ = float(np.quantile(hidden[dark], _DARK_QUANTILE)) + _HIDDEN_ROOM
            self.shelf_m_ = float(np.quantile(shoal_m[dark], _DARK_QUANTILE)) * _SHELF_ROOM
        weights = 1 - _openness(_room(*prior)) + _LEAST_WEIGHT
        green = pixels.features[1].astype(float)
        design = np.c_[prior.root, np.ones(len(green))]
        self.brightness_ = np.linalg.lstsq(design * weights[:, None], green * weights)[0]
        dimmer = (design @ self.brightness_ - green) * weights
        self.dimmest_ = max(float(np.quantile(dimmer, _DIM_QUANTILE)) * _DIM_ROOM, _LEAST_DIM)
        hue, self.deepest_by_hue_ = _hue(pixels), np.full(_HUES, np.inf, np.float32)
        for least in range(1, _HUES):
            if np.count_nonzero(hue >= least) >= FEWEST:
                usual = np.quantile(depth[hue >= least], _HUE_QUANTILE, keepdims=True)
                self.deepest_by_hue_[least:] = _ceiling_m(usual)

    def vouch(self, pixels: Pixels, depth: np.ndarray) -> None:
        """Take these soundings as those that have tested the model, in another scene."""
        self.witnesses_m = pixels.places_m
        self._learn_depths(depth)

    def _learn_depths(self, depth: np.ndarray) -> None:
        self.ceiling_m_ = _ceiling_m(depth)
        self.shallow_end_m_, self.deep_end_m_ = np.quantile(depth, _END_QUANTILES).tolist()

    @property
    def ends_m(self) -> tuple[float, float]:
        """The survey's shallow end and its deep one."""
        return float(self.shallow_end_m_), float(self.deep_end_m_)

    def clip(self, depth: np.ndarray) -> np.ndarray:
        """Estimates, kept between the surface and the limit."""
        return depth.clip(0, self.limit_m_)

    def assess(self, pixels: Pixels) -> Assessed:
        """How each pixel compares with what was sounded."""
        prior, shoal_m = guess(self.shoals.prior, pixels), self.shoals.distance_m(pixels)
        vouched = (prior.hidden <= self.darkest_) & (shoal_m <= self.shelf_m_)
        dark = prior.hidden > _DARK
        deep = dark & ~vouched
        if self.taught_:
            deep |= self.teacher.predict(pixels) > 0
        novelty = novelty_of(pixels, self.domain)
        room, openness = np.empty((2, len(pixels)), np.float32)
        line = single(*self.brightness_, self.dimmest_)
        _compare(tuple(prior), pixels.features[1], line, room, openness, novelty)
        places_m = self.witnesses_m if pixels.optics.origin is None else self.places_m_
        sounding_m = distance_m(pixels, places_m, FAR_M)
        return Assessed(
            **vars(pixels),
            prior_root=prior.root,
            prior_room=room,
            openness=openness,
            shoal_m=shoal_m,
            sounding_m=sounding_m,
            novelty=novelty,
            support=self.support.share(prior.root, novelty, sounding_m),
            shaded=self.shoals.shade.covers(pixels),
            dark=dark,
            deep=deep,
        )

    def extrapolated(self, pixels: Pixels, depth: np.ndarray) -> np.ndarray:
        """Whether depths are well past those of all the soundings, or of those as red in hue.

        Shade dims all colours alike, whereas depth takes red first.
        """
        return depth > np.minimum(self.deepest_by_hue_, self.ceiling_m_).take(_hue(pixels))

    def within(self, estimate: np.ndarray) -> np.ndarray:
        """Whether each estimate is near enough to the limit to be given, as no more than that."""
        return estimate <= _PAST_LIMIT * self.limit_m_


def optical_limit(pixels: Pixels, depth: np.ndarray) -> float:
    """The depth past which the bottom adds nothing to the green light; at most `CLEAREST_M`.

    Green contrast falls with depth and then levels off, and the limit is where a curve of that
    shape, fitted to the soundings, turns flat. It counts only if soundings go on well past it.
    """
    # The candidates start just below the depth that leaves enough samples to train on.
    knees = np.geomspace(np.sort(depth)[:FEWEST][-1] + 0.1, 2 * CLEAREST_M, 100)
    curves = np.maximum(1 - depth / knees[:, None], 0) ** _FADING_POWER
    curves -= curves.mean(axis=1, keepdims=True)
    knee = knees[np.argmax(curves @ pixels.features[1] / (np.linalg.norm(curves, axis=1) + 1e-9))]
    if np.sum(depth > _WELL_PAST * knee) < max(_FEWEST_PAST, _SHARE_PAST * len(depth)):
        return CLEAREST_M
    return min(round(float(knee), 1), CLEAREST_M)


def _hue(pixels: Pixels) -> np.ndarray:
    """The ratio of red to green contrast, as one of `_HUES` classes; 0 with no red band."""
    classes = np.zeros(len(pixels), np.intp)
    if "red" in pixels.optics.bands:
        _classify(pixels.features[1], pixels.features[pixels.optics.bands.index("red")], classes)
    return classes


@pixel_loop
def _classify(green: np.ndarray, red: np.ndarray, classes: np.ndarray) -> None:
    for n in range(len(classes)):
        ratio = (sinh(red[n]) - _HUE_NOISE) / (abs(sinh(green[n])) + _HUE_NOISE)
        classes[n] = np.int32(min(max(np.float32(_HUES) * ratio, ZERO), np.float32(_HUES - 1)))


@pixel_loop
def _compare(
    prior: tuple[np.ndarray, ...],
    green: np.ndarray,
    line: tuple[float, float, float],
    room: np.ndarray,
    openness: np.ndarray,
    novelty: np.ndarray,
) -> None:
    """Fill in the `room` and the `openness`, and raise the `novelty` of a bottom that is dim."""
    (roots, upper_roots, hidden), (gain, level, dimmest) = prior, line
    for n in range(len(roots)):
        room[n] = _room(roots[n], upper_roots[n], hidden[n])
        openness[n] = _openness(room[n])
        dimmer = (gain * roots[n] + level - green[n]) * (ONE - openness[n]) / dimmest
        novelty[n] = max(novelty[n], dimmer)


@formula
def _room(root: Any, upper_root: Any, hidden: Any) -> Any:
    return np.maximum(upper_root - root, hidden * (_OPEN_ROOT / np.float32(_DARK)))


@formula
def _openness(room: Any) -> Any:
    return np.minimum(np.maximum((room - _PLAIN_ROOT) / (_OPEN_ROOT - _PLAIN_ROOT), ZERO), ONE)


def _ceiling_m(depth: np.ndarray) -> float:
    return _CEILING_RATIO * float(depth.max()) + _CEILING_MARGIN_M


def colour(pixels: Pixels) -> np.ndarray:
    """Blue, green, near infrared and the next band. Far infrared would only flag glint."""
    return pixels.features[: min(len(pixels.optics.bands), 4)].T


def novelty_of(pixels: Pixels, domain: Domain) -> np.ndarray:
    """The distance of each pixel's `colour` from a domain."""
    if domain.axes_.shape[0] != colour(pixels).shape[1]:
        raise ValueError("the domain does not fit these bands")  # the loop checks no index
    result, whitening = np.empty(len(pixels), np.float32), domain.whitening().astype(np.float32)
    _lengths(colour(pixels).T, single(*domain.scaler.mean_), whitening, result)
    return result


@pixel_loop
def _lengths(
    colours: np.ndarray, mean: tuple[float, ...], whitening: np.ndarray, result: np.ndarray
) -> None:
    for n in range(len(result)):
        square = ZERO
        for row in range(len(mean)):
            score = ZERO
            for k in range(len(mean)):
                score += whitening[row, k] * (colours[k, n] - mean[k])
            square += score * score
        result[n] = np.sqrt(square)
