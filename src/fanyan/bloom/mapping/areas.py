"""A scene's areas and status, from a tally of its pixels by certainty and by flags."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from fanyan.bloom.models.detector import THRESHOLD
from fanyan.bloom.options import LeastAreaOption
from fanyan.bloom.water.masks import LAND_OR_MAT, UNMAPPED, Flag
from fanyan.bloom.water.overview import GF1_PIXEL_M
from fanyan.core.results import Row
from fanyan.imagery.grids import Grid
from fanyan.imagery.planes.spans import find_spans
from fanyan.notes import Note, sentences, warning

_POSSIBLE, _LIKELY, _SURE = 1, 2, 3  # how certain a pixel's bloom is, above 0 for none
_FLAGS = np.arange(2 * max(Flag))  # every combination of them
TALLY_SHAPE = (2, _SURE + 1, len(_FLAGS))
# Judgements. A scene is cloudy or overcast when this much water is hidden for each part seen.
_CLOUDY, _OVERCAST = 0.5, 9
_UNFAMILIAR_SHARE = 0.5  # of the water seen, above which the whole scene is in doubt
_LEAST_PIXELS = 25  # of bloom, for that status, unless the user sets an area
SURE = "sure_probability"  # the tag of a map that says above what its bloom is certain
RED_EDGE = "red_edge"  # the tag that says whether its image had that band
KINDS = "kinds"  # and whether its flags tell floating algae from discoloured water
# The columns of summary.csv. An area that is unknown is NaN.
AREAS = "bloom_km2", "bloom_km2_lower", "bloom_km2_upper", "water_seen_km2", "water_hidden_km2"
DETAILS = "floating_km2", "discoloured_km2", "water_blind_km2"
_STATUS_WORDS = {
    word.template: word
    for word in (
        Note("bloom"),
        Note("doubtful"),
        Note("traces"),
        Note("clear"),
        Note("inconclusive"),
        Note("cloudy"),
        Note("overcast"),
        Note("partly seen"),
        Note("not seen"),
        Note("no water"),
    )
}


def certainty(probability: np.ndarray, sure: float) -> np.ndarray:
    """For each pixel, 0 for no bloom, and 1, 2 and 3 for a possible, a likely and a sure one."""
    levels = np.zeros(probability.shape, np.uint8)
    for least in (1 - sure, THRESHOLD, sure):
        levels += probability > least
    return levels


def tally(
    probability: np.ndarray, flags: np.ndarray, km2: Callable[..., np.ndarray], sure: float
) -> np.ndarray:
    """A block's pixels, then their km², by certainty and by flags. Blocks' tallies add up.

    `km2` gives a pixel's area at rows and columns of the block. Above the probability `sure`, a
    bloom is certain.
    """
    kinds = certainty(probability, sure) * np.uint16(len(_FLAGS)) + flags
    rows, starts, lengths = find_spans(kinds)
    weights = lengths, lengths * km2(rows + 0.5, starts + lengths / 2)
    sums = [np.bincount(kinds[rows, starts], each, (_SURE + 1) * len(_FLAGS)) for each in weights]
    return np.reshape(sums, TALLY_SHAPE)


def least_area_km2(options: LeastAreaOption, grid: Grid) -> float:
    """The user's least area. The default grows with coarse pixels, a few of which prove nothing."""
    if options.given("least_area"):
        return options.least_area
    return max(options.least_area, _LEAST_PIXELS * math.prod(grid.pixel_size_m) / 1e6)


def finding(bloom_km2: float, sure_km2: float, least_km2: float) -> str:
    """What an area of bloom amounts to, of which a part is sure: "" for none."""
    if sure_km2 >= least_km2:
        return "bloom"
    if bloom_km2 >= least_km2:
        return "doubtful"
    return "traces" if bloom_km2 > 0 else ""


def is_inconclusive(possible: float, seen: float) -> bool:
    """Whether so much of the water seen is possibly bloom that it cannot be called clear."""
    return possible > _CLOUDY * (seen - possible)


def shore_bloom_km2(total: np.ndarray) -> float:
    """The floating algae that lie against land, from a `tally`."""
    floating_ashore = _FLAGS & (Flag.NEAR_LAND | Flag.DISCOLOURED) == Flag.NEAR_LAND
    return float(total[1, _LIKELY:, floating_ashore].sum())


def summarise(
    total: np.ndarray, *, placed: bool, least_km2: float, kinds: bool
) -> tuple[Row, list[Note]]:
    """A scene's status, `AREAS` and `DETAILS`, and its warnings, from its blocks' summed `tally`.

    `placed` says whether it has a coordinate system, and `kinds` whether its flags tell details.
    Land that may be a mat of algae counts towards the upper end of the area.
    """
    pixels, km2 = total
    if not placed:
        km2 = pixels * GF1_PIXEL_M**2 / 1e6  # for the status alone
    visible, clouded = _FLAGS & UNMAPPED == 0, _FLAGS & UNMAPPED == Flag.CLOUD
    discoloured, unseeing = _FLAGS & Flag.DISCOLOURED > 0, visible & (_FLAGS & Flag.BLIND > 0)
    mats_km2 = km2[:, LAND_OR_MAT].sum()
    seen, hidden, blind = (pixels[:, part].sum() for part in (visible, clouded, unseeing))
    found = finding(km2[_LIKELY:].sum(), km2[_SURE].sum(), least_km2)
    possible = pixels[_POSSIBLE:].sum()
    status, doubts = [found] if found else [], []
    if hidden > _CLOUDY * seen:
        status.append("overcast" if hidden > _OVERCAST * seen else "cloudy")
        share = hidden / (hidden + seen)
        doubts.append(warning("Cloud hides {share:.0%} of the water.", share=share))
    elif found != "bloom" and hidden + blind > _CLOUDY * (seen - blind):
        status.append("inconclusive")
        doubt = warning(
            "A bloom would not have shown in {share:.0%} of the water, which is too shallow, "
            "muddy, rough, hazy or cloudy.",
            share=(hidden + blind) / (hidden + seen),
        )
        doubts.append(doubt)
    elif found in ("", "traces") and is_inconclusive(possible, seen):
        status.append("inconclusive")
        share = possible / seen
        doubts.append(warning("A bloom is possible in {share:.0%} of the water.", share=share))
    elif seen and km2[:, visible].sum() < least_km2:
        status.append("inconclusive")
        doubts.append(
            warning("Less water was seen than {--least-area={least:g}}.", least=least_km2)
        )
    if mats_km2 >= least_km2:
        doubt = warning(
            "{km2:,.2f} km² that were taken for land may be a mat of algae, and count only in the "
            "upper end of the area. More dates, {--land} or {--water} would settle it.",
            km2=mats_km2,
        )
        doubts.append(doubt)
        if seen and status in ([], ["traces"]):
            status.append("inconclusive")
    if not status:
        status.append("clear" if seen else "no water")
    if (unfamiliar := pixels[:, _FLAGS & Flag.UNFAMILIAR > 0].sum()) > _UNFAMILIAR_SHARE * seen:
        doubt = warning(
            "The scene is unlike the training data: {part:.0%} of its water has another colour, "
            "haze or noise. Check {--bands}, {--scale} and {--offset}, and the map.",
            part=unfamiliar / seen,
        )
        doubts.append(doubt)

    # Where no water was seen, the bloom's area is unknown, and not zero.
    sums = [km2[low:, visible].sum() if seen else np.nan for low in (_LIKELY, _SURE, _POSSIBLE)]
    sums[-1] += mats_km2
    sums += [km2[:, visible].sum(), km2[:, clouded].sum()]
    for part in (visible & ~discoloured, discoloured):
        sums.append(km2[_LIKELY:, part].sum() if seen and kinds else np.nan)
    sums.append(km2[:, unseeing].sum() if kinds else np.nan)
    if not placed:
        sums = [np.nan] * len(sums)
        doubts.append(warning("The image has no coordinate system, so areas are unknown."))
    areas = {name: round(float(area), 4) for name, area in zip(AREAS + DETAILS, sums, strict=True)}
    return {"status": ", ".join(status), **areas}, doubts


def status_in_words(status: str) -> Note:
    """The status of a scene or a zone for a reader. In a table it stays English."""
    return Note("{items}", items=[_STATUS_WORDS[word] for word in status.split(", ")])


def in_words(row: Row) -> Note:
    """A row of the summary as sentences: the status, with whichever areas are known."""
    row = row | {"status": status_in_words(cast(str, row["status"]))}
    bloom = Note(
        "{status}, {bloom_km2:,.3f} km² ({bloom_km2_lower:,.3f} to {bloom_km2_upper:,.3f}).", **row
    )
    known = {name for name in AREAS + DETAILS if not math.isnan(cast(float, row[name]))}
    said = [bloom if "bloom_km2" in known else Note("{status}.", **row)]
    if "floating_km2" in known and row["bloom_km2"]:
        kinds = Note(
            "Floating algae cover {floating_km2:,.3f} km², and discoloured water "
            "{discoloured_km2:,.3f}.",
            **row,
        )
        said.append(kinds)
    if "water_seen_km2" in known:
        water = {"seen": row["water_seen_km2"], "hidden": row["water_hidden_km2"]}
        said.append(Note("{seen:,.1f} km² of water seen, {hidden:,.1f} under cloud.", **water))
    return sentences(said if row["validated"] == "yes" else [*said, Note("Unvalidated.")])
