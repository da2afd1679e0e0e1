"""The rows of ``areas.csv``: each zone on each day, and its change since it was last seen."""

from typing import Any

import numpy as np
import pandas as pd

from fanyan.bloom.bulletins.tally import Tally
from fanyan.bloom.mapping.areas import finding, is_inconclusive
from fanyan.core.results import Row
from fanyan.files.marks import simulated_mark

NOT_SEEN, NO_WATER, PARTLY_SEEN = "not seen", "no water", "partly seen"
INCONCLUSIVE = "inconclusive"
# Judgements, the same as for a scene's "cloudy" and "overcast": a zone is only partly seen under
# the first share of its water, and under the second the lack of a bloom says nothing.
WELL_SEEN, BARELY_SEEN = 2 / 3, 0.1
_COMPARABLE = 0.5  # a judgement: the share of a day's water that an earlier day should have seen
_CHANGES = "change_km2", "change_km2_lower", "change_km2_upper", "new_km2", "gone_km2"
_DECIMALS = 6  # a square metre


def areas_table(tally: Tally, least_km2: float) -> pd.DataFrame:
    """A row for each zone and day, with those of all that the maps cover last."""
    mosaic, names, whole = tally.mosaic, tally.zones.names, "all"
    while whole in names:
        whole += " maps"
    beyond_km2, rows = [*tally.zones.beyond_km2, 0.0], []
    for zone, name in enumerate([*names, whole]):
        for number, scenes in enumerate(mosaic.scenes):
            row: Row = {"zone": name, "time": str(mosaic.days[number])}
            row |= _areas(tally.days[zone, number], beyond_km2[zone], least_km2)
            back, change = _change(tally, zone, number, row)
            row |= {"compared_with": str(mosaic.days[number - back]) if back else None, **change}
            validated = "yes" if all(scene.validated for scene in scenes) else "no"
            row |= {"validated": validated} | _kinds(tally, zone, number, row)
            rows.append(row | simulated_mark(scenes[0].simulated))
    table = pd.DataFrame(rows).astype({"compared_with": "str", "trend": "str"})
    return table.round(_DECIMALS).replace(-0.0, 0.0)


def _areas(sums: np.void, beyond_km2: float, least_km2: float) -> Row:
    """One zone on one day. What no map ever showed may be water, and counts as not seen."""
    unmapped = sums["blank"] + beyond_km2
    water, seen = sums["water"] + unmapped, sums["seen"]
    share = seen / water if water else np.nan
    known = bool(sums["bloom"] or share >= BARELY_SEEN)
    if not known:
        dry = sums["covered"] and not round(water + sums["mats"], _DECIMALS)
        status = NO_WATER if dry else NOT_SEEN
    elif sums["bloom"]:
        status = finding(sums["bloom"], sums["lower"], least_km2)
        status = status if share >= WELL_SEEN else f"{status}, {PARTLY_SEEN}"
    else:
        status = "clear" if share >= WELL_SEEN else PARTLY_SEEN
    in_doubt = sums["mats"] >= least_km2 or is_inconclusive(sums["upper"], seen)
    if in_doubt and status.split(", ")[0] in ("clear", "traces", PARTLY_SEEN):
        status = f"{status}, {INCONCLUSIVE}".removeprefix("clear, ")
    bloom, lower, upper = (sums[end] if known else np.nan for end in ("bloom", "lower", "upper"))
    return {
        "status": status,
        "bloom_km2": bloom,
        "bloom_km2_lower": lower,
        "bloom_km2_upper": upper,
        "bloom_share": bloom / seen if known else np.nan,
        "water_km2": water,
        "water_seen_km2": seen,
        "water_hidden_km2": sums["hidden"],
        "unmapped_km2": unmapped,
        "seen_share": np.nan if status == NO_WATER else share,
    }


def _kinds(tally: Tally, zone: int, number: int, row: dict[str, Any]) -> Row:
    """The two parts of the row's bloom, if its maps tell them apart."""
    known = tally.mosaic.tells_kinds(number) and pd.notna(row["bloom_km2"])
    discoloured = tally.days[zone, number]["discoloured"] if known else np.nan
    return {"floating_km2": row["bloom_km2"] - discoloured, "discoloured_km2": discoloured}


def _change(tally: Tally, zone: int, number: int, row: dict[str, Any]) -> tuple[int, Row]:
    """How many days back the zone is compared, or 0, and its change in the water seen on both.

    That day is the latest that saw enough of this day's water, or else the one that saw the most.
    Discoloured water that one day saw with a red edge may have been there, unseen, on the other.
    """
    pairs, discoloured = tally.pairs[zone, number], tally.days[zone]["discoloured"]
    common = pairs["common"]
    enough = common >= max(_COMPARABLE * row["water_seen_km2"], BARELY_SEEN * row["water_km2"])
    chosen = int(enough.argmax() if enough.any() else common.argmax())
    pair = pairs[chosen]
    now, before = pair["now"], pair["before"]
    has_bloom = now["bloom"] or before["bloom"]
    telling = pair["common"] >= BARELY_SEEN * row["water_km2"] or has_bloom
    if not (pair["common"] and telling and pd.notna(row["bloom_km2"])):
        return 0, dict.fromkeys(["compared_km2", *_CHANGES], np.nan) | {"trend": None}
    lower, upper = now["lower"] - before["upper"], now["upper"] - before["lower"]
    earlier = number - chosen - 1
    if tally.mosaic.sees_more(number, earlier):
        lower -= min(discoloured[number], now["lower"])
    if tally.mosaic.sees_more(earlier, number):
        upper += min(discoloured[earlier], before["lower"])
    new, gone = now["bloom"] - pair["both"], before["bloom"] - pair["both"]
    if round(lower, _DECIMALS) > 0:
        trend = "larger"
    elif round(upper, _DECIMALS) < 0:
        trend = "smaller"
    else:
        trend = "within range" if has_bloom or INCONCLUSIVE in row["status"] else "no bloom"
    cells = dict(zip(_CHANGES, (new - gone, lower, upper, new, gone), strict=True))
    return chosen + 1, {"compared_km2": pair["common"], **cells, "trend": trend}
