"""What validation cannot show: how the bed may differ in water that the survey did not cross."""

import numpy as np

from fanyan.arithmetic import ONE, ZERO, pixel_loop, single
from fanyan.depth.inputs.pixels import CLEAREST_M
from fanyan.depth.models.extent import FAR_M, Assessed
from fanyan.depth.models.lookup import from_root, root

# All of these were chosen on surveys of many shapes, at the public sites and on simulated coasts,
# by the interval score of Gneiting and Raftery (2007) on what each survey left out.
# Where no bottom shows, errors outgrow those that validation finds past this distance from a
# sounding, or this fall of the bed.
FAINT_REACH_M, _FAINT_DROP_M = single(400, 4)
# At `FAR_M` such water may be deeper by this share of its estimate, with so many metres added.
_SHELF_SHARE, _SHELF_M = single(0.6, 2)
_LEAST_SLOPE_M = np.float32(100)  # the shortest way over which a slope is taken
_MOST_DROP_M = np.float32(30)
_AWAY_M = 200.0  # from a sounding, which then no longer bounds the bed
# Factors on the soundings' change to the shipped model's depth: for a colour that they do not
# support, for a deepening that is carried `FAR_M`, and for a shoaling.
_UNSUPPORTED, _DEEPENED, _SHOALED = single(1.5, 0.8, 1)
# The share of its depth by which water like the deepest soundings may be deeper still: away from
# them, and in a colour that they do not support.
_PAST_END, _PAST_END_UNSUPPORTED = single(0.25, 0.7)
# Where colour gives only a least depth, the bed may lie past the survey's deep end by this share of
# the room that the shipped model leaves. So many metres past either end make the bottom faint.
_UNSOUNDED_SHARE, FAINT_PAST_M = single(0.3, 2)
_LEAST_END_M = 0.01  # keeps divisions finite
_SHADE = 1.1  # how much a shadow can add to the root of depth


def unseen(
    pixels: Assessed, depth: np.ndarray, remoteness: np.ndarray, deep_end_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many metres the bed may rise and drop from `depth`, and whether its bottom is faint.

    There are four reasons, which add as independent errors do:

    - Hidden bottom may fall away from the soundings: slowly on a shelf, but dark water close to
      the shallows lies on a steep slope, which may well go on.
    - The soundings' correction may be theirs alone, and the shipped model right after all.
    - A survey ends at some depth, `deep_end_m`, and the water of that colour need not.
    - A cloud's shadow passes for more depth.
    """
    rise, drop = np.empty((2, len(depth)), np.float32)
    faint = np.empty(len(depth), bool)
    place = pixels.sounding_m, remoteness, pixels.shoal_m
    colour = pixels.prior_root, pixels.support, pixels.openness, pixels.dark
    _unseen(depth, place, colour, np.float32(deep_end_m), rise, drop, faint)
    shaded = np.flatnonzero(pixels.shaded)
    rise[shaded] = np.hypot(rise[shaded], depth[shaded] - from_root(root(depth[shaded]) - _SHADE))
    return rise, drop, faint


def unsounded(
    pixels: Assessed, depth: np.ndarray, shallow_end_m: float, deep_end_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """How many metres the bed may lie above and below all the depths that were sounded.

    Where the bottom hardly shows, the map stops at the survey's ends only because the survey does.
    Away from the soundings, water that is mapped near an end is bounded by the shipped model alone.
    """
    above, below = np.empty((2, len(depth)), np.float32)
    known = pixels.prior_root, pixels.prior_room, pixels.openness, pixels.sounding_m
    _unsounded(depth, known, single(shallow_end_m, deep_end_m), above, below)
    return above, below


@pixel_loop
def _unseen(
    depth: np.ndarray,
    place: tuple[np.ndarray, ...],
    colour: tuple[np.ndarray, ...],
    deep_end_m: float,
    rise: np.ndarray,
    drop: np.ndarray,
    faint: np.ndarray,
) -> None:
    (sounding_m, remoteness, shoal_m), (prior, support, openness, dark) = place, colour
    far_m = np.float32(FAR_M)
    for n in range(len(depth)):
        hidden_m = openness[n] * sounding_m[n]
        on_shelf = _SHELF_SHARE / far_m * hidden_m * (depth[n] + _SHELF_M)
        slope = depth[n] / (far_m if np.isnan(shoal_m[n]) else max(shoal_m[n], _LEAST_SLOPE_M))
        on_slope = min(np.float32(dark[n]) * sounding_m[n] * slope, _MOST_DROP_M)

        change = depth[n] - from_root(prior[n])
        away, lacking = min(remoteness[n] * np.float32(FAR_M / _AWAY_M), ONE), ONE - support[n]
        either_way = lacking * (_UNSUPPORTED * change) ** 2
        deepened = remoteness[n] * (_DEEPENED * max(change, ZERO)) ** 2
        shoaled = away * (_SHOALED * min(change, ZERO)) ** 2

        at_end_m = depth[n] * min(depth[n] / deep_end_m, ONE) ** 4
        past_end = at_end_m**2 * (away * _PAST_END**2 + lacking * _PAST_END_UNSUPPORTED**2)
        rise[n] = np.sqrt(either_way + deepened)
        drop[n] = np.sqrt(either_way + shoaled + past_end + max(on_shelf, on_slope) ** 2)
        faint[n] = (hidden_m > FAINT_REACH_M) | (on_slope > _FAINT_DROP_M)


@pixel_loop
def _unsounded(
    depth: np.ndarray,
    known: tuple[np.ndarray, ...],
    ends_m: tuple[float, float],
    above: np.ndarray,
    below: np.ndarray,
) -> None:
    (prior, room, openness, sounding_m), (shallow_m, deep_m) = known, ends_m
    least_m = np.float32(_LEAST_END_M)
    for n in range(len(depth)):
        unbounded = openness[n] * min(sounding_m[n] / FAINT_REACH_M, ONE)
        deepest = min(from_root(prior[n] + room[n]), np.float32(CLEAREST_M))
        higher = max(min(depth[n], shallow_m) - from_root(prior[n]), ZERO)
        lower = _UNSOUNDED_SHARE * max(deepest - max(depth[n], deep_m), ZERO)
        at_shallow_end = (shallow_m / max(depth[n], shallow_m, least_m)) ** 2
        at_deep_end = min(depth[n] / max(deep_m, least_m), ONE) ** 2
        above[n], below[n] = unbounded * at_shallow_end * higher, unbounded * at_deep_end * lower
