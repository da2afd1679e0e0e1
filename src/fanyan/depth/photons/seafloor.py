"""The seafloor under a track: a hidden Markov model of its depth and brightness, then a test.

Until the last step, depths are ranges below the mean surface, not corrected for refraction.
"""

import numpy as np
import pandas as pd
from scipy import ndimage, special

from fanyan.arithmetic import ONE, ZERO, exp, log, pixel_loop
from fanyan.depth.photons.surface import CHANCE, PULSE_M, STEP_M, Surface, running_sum

REFRACTION = 1.00029 / 1.34116  # air over seawater at 532 nm (Parrish and others, 2019)
_CELL_M = 0.15
_RANGES_M = np.arange(0.5, 400) * _CELL_M  # to 45 m of water: a judgement of the deepest floor
# A detector is dead for about 3 ns, or 0.45 m, and then fires again. Reflections in the receiver
# echo a return 2.3 and 4.2 m lower (Lu and others, 2021, doi:10.1029/2021EA001729). The shares of
# the surface's photons are judgements, meant as upper bounds until the detector saturates.
_AFTERPULSES = {0.45: 0.1, 0.9: 0.01, 2.3: 0.01, 4.2: 0.01}
_SATURATED = 4 * STEP_M / 0.7  # photons in a step: a weak beam has 4 detectors, and a shot 0.7 m
_SHALLOWEST_M = 0.45 + 3 * PULSE_M  # below the first afterpulse
_TROUGHS = 3  # standard deviations of the waves, above which no floor is sought
# The priors, which are judgements. A floor returns from a photon in four steps to several a shot.
# Its photons spread from little more than the pulse, on level sand, to a metre on coral or a slope.
_BRIGHTNESS = 0.25 * 2.5 ** np.arange(6)
_SPREADS_M = (0.15, 0.35, 0.8)
_LEAST_LOG = -30  # of a likelihood ratio: keeps every path possible, within the range of float32
_SLOPE = 0.02  # the scale of a Cauchy distribution: mostly gentle, and at times a wall
_APPEARS, _VANISHES, _CHANGES = STEP_M / 5000, STEP_M / 1000, STEP_M / 200  # chances in a step
_SURE = 0.9  # the probability that the floor is within `_NEAR_M` of a sounding
_NEAR_M = 1.0
_COLUMN_STEPS, _COLUMN_M = 10, 2.0  # how far along and down the water's own return is smoothed
_LOCAL_STEPS = 5
# The trace is slow, so it runs only near a hint of a floor: a box of steps and cells whose excess
# of photons has this log likelihood ratio. A trace needs about 14 to appear. All are judgements.
_HINT, _HINT_CELLS, _HINT_REACH_STEPS = 8.0, 4, 50
_HINT_BOXES = ((4, 2), (10, 2), (10, 6), (40, 2), (40, 6))  # steps, and groups of cells
_SCALE_ERROR = 0.01  # a judgement, for the refractive index, the slant and scattering forward


def find_seafloor(along_m: np.ndarray, height_m: np.ndarray, surface: Surface) -> pd.DataFrame:
    """A row for each step at which the floor shows.

    It has `along_m`, the `depth` below the mean `surface`, its standard `uncertainty`, and the
    number of `photons` from the floor.
    """
    all_steps = (along_m // STEP_M).astype(int)
    all_ranges = surface.level_m[all_steps] - height_m
    below = (all_ranges > 0) & (all_ranges < _RANGES_M[-1])
    step, ranges = all_steps[below], all_ranges[below]
    counts = np.zeros((len(surface.level_m), len(_RANGES_M)))
    np.add.at(counts.ravel(), step * len(_RANGES_M) + (ranges // _CELL_M).astype(int), 1.0)
    echoes = _echoes(surface)
    expected = echoes + _water_column(counts, surface)
    clear = np.maximum(_SHALLOWEST_M, _TROUGHS * surface.waves_m)[:, None] < _RANGES_M
    chance, floor, variance = np.zeros((3, len(counts)))
    for part in _promising(counts, expected, clear & surface.is_water[:, None]):
        belief = _posterior(_evidence(counts[part], expected[part]), clear[part])
        chance[part], floor[part], variance[part] = _likeliest(belief)

    offsets = ranges - floor[step]
    on_floor = np.abs(offsets) < np.minimum(_NEAR_M, floor[step] / 3)
    photons = np.bincount(step, on_floor, len(floor))
    found = (chance >= _SURE) & (running_sum(photons, 1) > 0)
    stretch, _ = ndimage.label(chance > 1 / 2)
    found &= _stands_out(counts, echoes, floor, stretch * surface.is_water)
    struck = stretch * (found & (photons > 0))
    found &= np.isin(stretch, _submerged(all_steps, all_ranges, surface, struck))

    # A wave overhead lengthens the path through water, and the floor itself is rough.
    squares = np.bincount(step, on_floor * offsets**2, len(floor))
    rough = (running_sum(squares, 1) + PULSE_M**2) / (running_sum(photons, 1) + 1)
    variance = REFRACTION**2 * (variance + rough) + ((1 - REFRACTION) * surface.waves_m) ** 2
    depth = REFRACTION * floor
    columns = {
        "along_m": (np.arange(len(floor)) + 0.5) * STEP_M,
        "depth": depth,
        "uncertainty": np.sqrt(variance + (_SCALE_ERROR * depth) ** 2),
        "photons": photons.astype(int),
        "surface": surface.level_m,
    }
    return pd.DataFrame(columns)[found]


def _bell(offset_m: np.ndarray, spread_m: np.ndarray | float) -> np.ndarray:
    """The share of a normal layer's photons in a cell at this offset."""
    return np.exp(-0.5 * (offset_m / spread_m) ** 2) * _CELL_M / (spread_m * np.sqrt(2 * np.pi))


def _echoes(surface: Surface) -> np.ndarray:
    """The photons that the surface and its afterpulses put in each cell."""
    photons = np.maximum(surface.photons, running_sum(surface.photons, 2) / 5)[:, None]
    spreads, which = np.unique(surface.waves_m, return_inverse=True)
    waves = np.hypot(spreads, _CELL_M / 2)[:, None]
    afterpulses = sum(share * _bell(_RANGES_M - at, waves) for at, share in _AFTERPULSES.items())
    # A saturated detector counts too few of the surface's photons, but all of their echoes.
    saturation = 1 + (photons / _SATURATED) ** 2
    return photons * (_bell(_RANGES_M, waves)[which] + np.take(afterpulses, which, 0) * saturation)


def _water_column(counts: np.ndarray, surface: Surface) -> np.ndarray:
    """The photons in each cell from the water itself and from sunlight.

    A running median down the column keeps whatever fades with depth, and drops a thin layer.
    """
    reach = int(_COLUMN_M / _CELL_M)
    around = np.arange(0, len(counts), _LOCAL_STEPS) + np.c_[: 2 * _COLUMN_STEPS + 1]
    steps = np.pad(np.arange(len(counts)), _COLUMN_STEPS, "symmetric")[around]
    mean = ndimage.uniform_filter1d(sum(counts[rows] for rows in steps) / len(steps), 3)
    # SciPy's median is ten times as quick along one line as along each row.
    rows = np.pad(mean, [(0, 0), (reach, reach)], "edge")
    fading = ndimage.median_filter(rows.ravel(), 2 * reach + 1).reshape(rows.shape)[:, reach:-reach]
    fading = np.repeat(fading, _LOCAL_STEPS, axis=0)[: len(counts)]
    return np.maximum(fading, surface.sunlight[:, None] * _CELL_M)


def _promising(counts: np.ndarray, expected: np.ndarray, possible: np.ndarray) -> list[slice]:
    """The runs of steps near to more photons than expected. Land and deep water have few."""
    totals = _running_totals(counts, expected, possible)
    hints = np.zeros(len(counts), bool)
    for box in _HINT_BOXES:
        _mark_hints(totals, box, hints)
    runs, _ = ndimage.label(running_sum(hints, _HINT_REACH_STEPS))
    return [steps for (steps,) in ndimage.find_objects(runs)]


@pixel_loop
def _running_totals(counts: np.ndarray, expected: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """The photons that were seen and expected before each step and each group of cells."""
    totals = np.zeros((2, len(counts) + 1, counts.shape[1] // _HINT_CELLS + 1))
    for step in range(len(counts)):
        seen = usual = 0.0
        for group in range(1, totals.shape[2]):
            for cell in range((group - 1) * _HINT_CELLS, group * _HINT_CELLS):
                if possible[step, cell]:
                    seen, usual = seen + counts[step, cell], usual + expected[step, cell]
            totals[0, step + 1, group] = totals[0, step, group] + seen
            totals[1, step + 1, group] = totals[1, step, group] + usual
    return totals


@pixel_loop
def _mark_hints(totals: np.ndarray, box: tuple[int, int], hints: np.ndarray) -> None:
    """Mark the steps about which some box of this size holds a hint."""
    groups = totals.shape[2] - 1
    for step in range(len(hints)):
        before = totals[:, max(step - box[0] // 2, 0)]
        after = totals[:, min(step + box[0] // 2, len(hints))]
        for group in range(groups):
            top, end = max(group - box[1] // 2, 0), min(group + box[1] // 2, groups)
            seen = after[0, end] - after[0, top] - before[0, end] + before[0, top]
            usual = after[1, end] - after[1, top] - before[1, end] + before[1, top]
            usual += 1 / 2  # since at night it is known from hardly a photon
            excess = max(seen - usual, 0)
            # The first test is a quick bound on the second.
            if excess**2 > 2 * _HINT * usual and seen * np.log(seen / usual) - excess > _HINT:
                hints[step] = True


def _likeliest(belief: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each step, the chance of a floor near the likeliest range; and its mean and variance."""
    mode = ndimage.gaussian_filter1d(belief, 1, axis=1).argmax(axis=1)
    belief = belief * (np.abs(_RANGES_M - _RANGES_M[mode, None]) <= _NEAR_M)
    chance = belief.sum(axis=1)
    belief /= np.maximum(chance, CHANCE)[:, None]
    floor = belief @ _RANGES_M
    return chance, floor, np.maximum(belief @ _RANGES_M**2 - floor**2, 0)


def _evidence(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The log of the Poisson likelihood ratio of a floor to none, by step, brightness and range."""
    reach = int(3 * max(_SPREADS_M) / _CELL_M)
    offsets, spreads = np.arange(-reach, reach + 1), np.c_[list(_SPREADS_M)]
    shares = _bell(offsets * _CELL_M, spreads) * (np.abs(offsets) <= 3 * spreads / _CELL_M)
    photons = (shares[:, :, None] * _BRIGHTNESS).reshape(len(spreads), -1).astype(np.float32)
    evidence = np.empty((*counts.shape, len(_BRIGHTNESS)), np.float32)
    _weigh(counts, expected, photons, evidence.reshape(len(counts), -1))
    return evidence.swapaxes(1, 2) - (_BRIGHTNESS[:, None] + np.log(len(spreads))).astype(
        np.float32
    )


@pixel_loop
def _weigh(
    counts: np.ndarray, expected: np.ndarray, photons: np.ndarray, evidence: np.ndarray
) -> None:
    """The part of the `_evidence` that depends on the counts, summed over the spreads.

    `photons` has those that a floor of each spread adds to a cell. Its rows, like those of
    `evidence`, run through the ranges, and within each through the levels of brightness.
    """
    levels, least = len(_BRIGHTNESS), np.float32(_LEAST_LOG)
    margin = (photons.shape[1] - levels) // 2
    for step in range(len(counts)):
        totals = np.zeros((len(_SPREADS_M), evidence.shape[1] + 2 * margin), np.float32)
        for cell in range(counts.shape[1]):
            if counts[step, cell]:
                seen, scale = np.float32(counts[step, cell]), np.float32(1 / expected[step, cell])
                for spread in range(len(_SPREADS_M)):
                    total = totals[spread, cell * levels :]
                    for n in range(photons.shape[1]):
                        total[n] += seen * log(ONE + photons[spread, n] * scale)
        for n in range(evidence.shape[1]):
            most, summed, at = ZERO, ZERO, np.uint64(margin + n)
            for spread in range(len(_SPREADS_M)):
                most = max(most, totals[spread, at])
            for spread in range(len(_SPREADS_M)):
                summed += exp(max(totals[spread, at] - most, least))
            evidence[step, n] = most + log(summed)


def _posterior(evidence: np.ndarray, possible: np.ndarray) -> np.ndarray:
    """The probability of a floor at each step and range, by the forward-backward algorithm."""
    evidence = np.ascontiguousarray(np.where(possible[:, None], evidence, -np.inf))
    most = np.maximum(evidence.max(axis=(1, 2)), 0)
    floor = np.exp(np.maximum(evidence - most[:, None, None], _LEAST_LOG))
    no_floor = np.exp(np.maximum(-most, _LEAST_LOG))
    rise = (_RANGES_M - _RANGES_M[:, None]) / (_SLOPE * STEP_M)
    moves = 1 / (1 + rise**2)
    moves = (moves * (1 - _VANISHES) / moves.sum(axis=1).max()).astype(np.float32)
    levels = np.arange(len(_BRIGHTNESS))
    changes = _CHANGES ** np.abs(levels - levels[:, None])
    changes = (changes / changes.sum(axis=1).max()).astype(np.float32)

    # What the steps before each one say of it, and those after. The chain is the same in both
    # directions, and the two go together, since most of the time goes into reading `moves`.
    shown, hidden = (
        np.empty((len(floor), 2, *floor[0].shape), np.float32),
        np.empty((len(floor), 2)),
    )
    on, off = np.zeros_like(shown[0]), np.ones(2)
    for step in range(len(floor)):
        np.matmul(
            (changes @ on).reshape(-1, len(moves)), moves, shown[step].reshape(-1, len(moves))
        )
        _take_step(step, floor, no_floor, shown[step], hidden[step], on, off)
    ahead, ahead_off, behind, behind_off = (
        shown[:, 0],
        hidden[:, 0],
        shown[::-1, 1],
        hidden[::-1, 1],
    )
    prior_odds = _APPEARS / _VANISHES / floor[0].size  # both sweeps hold it, so divide once
    on = np.einsum("sbr,sbr,sbr->sr", ahead, behind, floor, dtype=float) / prior_odds
    return on / (on.sum(axis=1) + ahead_off * behind_off * no_floor)[:, None]


@pixel_loop
def _take_step(
    count: int,
    floor: np.ndarray,
    no_floor: np.ndarray,
    shown: np.ndarray,
    hidden: np.ndarray,
    on: np.ndarray,
    off: np.ndarray,
) -> None:
    """After `count` steps each way, finish the forecast of the next, and take in its evidence.

    `shown` and `hidden` are the chances of each floor and of none before it; `on` and `off` after.
    """
    for way, step in enumerate((count, len(floor) - 1 - count)):
        before, after, ratio = shown[way].ravel(), on[way].ravel(), floor[step].ravel()
        appears = np.float32(off[way] * _APPEARS / len(after))
        hidden[way] = off[way] * (1 - _APPEARS) + (1 - off[way]) * _VANISHES
        total = hidden[way] * no_floor[step]
        for n in range(len(after)):
            before[n] += appears
            total += before[n] * ratio[n]
        off[way] = hidden[way] * no_floor[step] / total
        for n in range(len(after)):
            after[n] = before[n] * ratio[n] * np.float32(1 / total)


def _stands_out(
    counts: np.ndarray, echoes: np.ndarray, floor_m: np.ndarray, stretch: np.ndarray
) -> np.ndarray:
    """Which steps lie on a layer that is denser than the water above and below, and than echoes.

    The tail of the surface and the water's own return only fade downward, so they never pass.
    Each numbered `stretch` is tested as a whole.
    """
    traced = stretch > 0
    floor = floor_m[traced, None]
    half = np.clip(floor / 6, _CELL_M, _NEAR_M / 2)
    gap = np.minimum(floor / 2.5, 2 * _NEAR_M)

    def layer(values: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
        inside = np.clip((half - np.abs(_RANGES_M - floor - shift)) / _CELL_M + 1 / 2, 0, 1)
        total = np.zeros(len(values))
        total[traced] = (values[traced] * inside).sum(axis=1)
        return total

    on, over, under = layer(counts, 0), layer(counts, -gap), layer(counts, gap)
    sums = [np.bincount(stretch, each) for each in (on, over, under, layer(echoes, 0))]
    inside, beside = sums[0], np.maximum(sums[1], sums[2])
    # The chances of so many, if photons fell evenly on two layers, or if all were echoes.
    if_even = special.betainc(inside + CHANCE, beside + 1, 1 / 2)
    if_echoes = np.where(inside >= 1, special.gammainc(np.floor(inside), sums[3]), 1)
    real = np.maximum(if_even, if_echoes) < CHANCE
    locally = running_sum(on, _LOCAL_STEPS) > running_sum(over, _LOCAL_STEPS)
    return traced & real[stretch] & locally


def _submerged(
    step: np.ndarray, ranges: np.ndarray, surface: Surface, stretch: np.ndarray
) -> np.ndarray:
    """The numbers of the stretches that have a surface right over them, and clear air over that.

    The trough of a swell has no surface over it, and a hollow in a wood has no clear air. Only
    the crests count, since bare ground that dips below a level leaves photons among the troughs.
    """
    crest = 2 * surface.waves_m[step]
    covered = np.bincount(stretch[step], (ranges > -crest) & (ranges < 0))
    in_air = np.bincount(stretch[step], (ranges < -crest) & (ranges > -4 * crest))
    share = 1 / 4  # of the two layers' height that is the crests'
    return np.flatnonzero(special.betainc(covered + CHANCE, in_air + 1, share) < CHANCE)
