"""What a bulletin says first: the latest date, its change, and how far to trust them."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fanyan.bloom.bulletins.mosaic import Mosaic
from fanyan.bloom.bulletins.table import INCONCLUSIVE, NO_WATER, WELL_SEEN
from fanyan.notes import Note, listed, warning

_MOST_NAMED = 5  # zones or scenes in one sentence
_UNMAPPED_SHARE = 0.05  # a judgement: less of a zone than this may stick out of the maps unremarked
_Row = dict[str, Any]


def verdict(areas: pd.DataFrame, mosaic: Mosaic) -> list[Note]:
    """The findings and the doubts, from the rows of `areas_table`."""
    is_whole = areas["zone"] == areas["zone"].iloc[-1]
    whole, zones = areas[is_whole], areas[~is_whole]
    latest = whole.to_dict("records")[-1]
    notes = [*_finding(latest), *_change(latest, len(whole))]
    notes += _other_bands(latest, mosaic)
    known = whole.dropna(subset="bloom_km2")
    if pd.isna(latest["bloom_km2"]) and len(known):
        notes += _finding(known.to_dict("records")[-1])
    notes += _zones(zones[zones["time"] == latest["time"]])
    if len(whole) > 1 and known["bloom_km2"].any():
        peak = known.loc[known["bloom_km2"].idxmax()]
        said = Note(
            "Of the {count:,} dates since {first}, {day} had the largest area seen: {area} km².",
            count=len(whole),
            first=whole["time"].iloc[0],
            area=area_text(peak["bloom_km2"]),
            day=peak["time"],
        )
        notes.append(said)
    return [*notes, *_doubts(mosaic)]


def area_text(km2: float, sign: str = "") -> str:
    """An area to three digits or decimals, and never read as zero. `sign` is "+" or "".

    >>> [area_text(km2) for km2 in (1234.5, 2.534, 0.0129, 0.00048, 0)]
    ['1,234', '2.53', '0.013', '0.0005', '0']
    """
    if not km2:
        return "0"
    first = -math.floor(math.log10(abs(km2)))  # the decimal place of its first digit
    decimals = max(min(first + 2, 3), first, 0)
    return f"{km2:{sign},.{decimals}f}"


def share_text(share: float) -> str:
    """A share in whole percent, which reads 0% only if it is nothing."""
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def _finding(row: _Row) -> list[Note]:
    day = row["time"]
    if row["status"] == NO_WATER:
        return [warning("the maps of {day} show no water.", day=day)]
    values = {"day": day, "seen": share_text(row["seen_share"])}
    if pd.isna(row["bloom_km2"]):
        return [
            warning("on {day}, {seen} of the water was seen: too little to say anything.", **values)
        ]
    values["water"] = area_text(row["water_seen_km2"])
    if row["bloom_km2"]:
        found = Note(
            "On {day}, blooms covered {area} km² (range {lower} to {upper}), which is {share} of "
            "the {water} km² of water seen.",
            area=area_text(row["bloom_km2"]),
            lower=area_text(row["bloom_km2_lower"]),
            upper=area_text(row["bloom_km2_upper"]),
            share=share_text(row["bloom_share"]),
            **values,
        )
    elif row["bloom_km2_upper"]:
        found = Note(
            "On {day}, no bloom was found in the {water} km² of water seen, though one is "
            "possible in {upper} km².",
            upper=area_text(row["bloom_km2_upper"]),
            **values,
        )
    else:
        found = Note("On {day}, no bloom was found in the {water} km² of water seen.", **values)
    notes = [found, *_kinds(row)]
    if row["seen_share"] < WELL_SEEN:
        return [
            *notes,
            warning("only {seen} of the water was seen. The rest may hold more.", **values),
        ]
    return [*notes, Note("That day's maps show {seen} of the water.", **values)]


def _kinds(row: _Row) -> Iterator[Note]:
    if row["bloom_km2"] and pd.notna(row["floating_km2"]):
        yield Note(
            "Of that, {floating} km² are floating algae, and {discoloured} km² discoloured water "
            "such as red tide.",
            floating=area_text(row["floating_km2"]),
            discoloured=area_text(row["discoloured_km2"]),
        )


def _other_bands(row: _Row, mosaic: Mosaic) -> Iterator[Note]:
    """What the change of the latest day may owe to another sensor."""
    if pd.isna(row["change_km2"]):
        return
    earlier = [*map(str, mosaic.days)].index(row["compared_with"])
    if mosaic.sees_more(-1, earlier) or mosaic.sees_more(earlier, -1):
        yield warning(
            "only some of the images of {day} and {earlier} have a red edge band, without which a "
            "dark red tide is missed. The range of the change allows for that.",
            day=row["time"],
            earlier=row["compared_with"],
        )


def _change(row: _Row, dates: int) -> list[Note]:
    if dates == 1 or pd.isna(row["bloom_km2"]):
        return []
    if pd.isna(row["change_km2"]):
        return [Note("The change is unknown: earlier dates showed too little of the same water.")]
    values = {
        "day": row["compared_with"],
        "share": share_text(row["compared_km2"] / row["water_km2"]),
        "size": area_text(abs(row["change_km2"])),
        "change": area_text(row["change_km2"], "+"),
    }
    said = {
        "larger": Note(
            "Since {day} the bloom has grown by {size} km², in the {share} of the water that was "
            "seen on both dates.",
            **values,
        ),
        "smaller": Note(
            "Since {day} the bloom has shrunk by {size} km², in the {share} of the water that was "
            "seen on both dates.",
            **values,
        ),
        "within range": Note(
            "Since {day} the area has changed by {change} km², in the {share} of the water that "
            "was seen on both dates. The two ranges overlap, so the change is not certain.",
            **values,
        ),
        "no bloom": Note(
            "On {day} there was no bloom either in the {share} of the water that was seen on both "
            "dates.",
            **values,
        ),
    }
    return [said[row["trend"]]]


def _zones(latest: pd.DataFrame) -> list[Note]:
    notes = []
    blooming = latest[latest["bloom_km2"] > 0].sort_values("bloom_km2", ascending=False)
    if len(blooming):
        parts = (
            Note("{zone} ({area} km²)", zone=row.zone, area=area_text(row.bloom_km2))
            for row in blooming.itertuples()
        )
        notes.append(Note("By zone: {zones}.", zones=listed(parts, _MOST_NAMED)))
    unseen = latest[latest["bloom_km2"].isna() & (latest["status"] != NO_WATER)]
    if len(unseen):
        names = listed(unseen["zone"], _MOST_NAMED)
        notes.append(
            warning("these zones were not seen, and may hold blooms: {names}.", names=names)
        )
    if len(doubted := latest[latest["status"].str.endswith(INCONCLUSIVE)]):
        names = listed(doubted["zone"], _MOST_NAMED)
        notes.append(warning("a bloom cannot be ruled out in these zones: {names}.", names=names))
    partly = latest[latest["bloom_km2"].notna() & (latest["seen_share"] < WELL_SEEN)]
    if len(partly):
        shares = (f"{row.zone} ({share_text(row.seen_share)})" for row in partly.itertuples())
        notes.append(
            Note("Only part of these zones was seen: {zones}.", zones=listed(shares, _MOST_NAMED))
        )
    outside = latest[latest["unmapped_km2"] > _UNMAPPED_SHARE * latest["water_km2"]]
    if len(outside):
        said = Note(
            "These zones reach beyond every map, and that part counts as water not seen: {names}.",
            names=listed(outside["zone"], _MOST_NAMED),
        )
        notes.append(said)
    return notes


def _doubts(mosaic: Mosaic) -> list[Note]:
    maps, notes = [scene for scenes in mosaic.scenes for scene in scenes], []
    if count := sum(not scene.validated for scene in maps):
        doubt = warning(
            "{count:,} of the {total:,} maps were not validated against labels of this water. "
            "Compare each with its image before publishing.",
            count=count,
            total=len(maps),
        )
        notes.append(doubt)
    if len(methods := sorted({scene.method for scene in maps})) > 1:
        doubt = warning(
            "the maps were made by different methods ({methods}), which alone can change an area.",
            methods=methods,
        )
        notes.append(doubt)
    if any(scene.lacks_red_edge for scene in mosaic.scenes[-1]):
        notes.append(Note("With no red edge band, a dark red tide may have been missed."))
    for scene in [scene for scene in mosaic.scenes[-1] if scene.warnings][:_MOST_NAMED]:
        notes.append(warning("{name}: {note}", name=scene.path.stem, note=scene.warnings))
    return notes
