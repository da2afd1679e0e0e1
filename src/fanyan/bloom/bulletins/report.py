"""The bulletin's page, with its charts, its tables and a map for each date."""

from pathlib import Path
from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from fanyan.bloom.bulletins.mosaic import State
from fanyan.bloom.bulletins.table import WELL_SEEN
from fanyan.bloom.bulletins.tally import AS_DISCOLOURED, Tally
from fanyan.bloom.bulletins.verdict import area_text, share_text
from fanyan.bloom.mapping.areas import status_in_words
from fanyan.notes import Note, tr
from fanyan.progress import track
from fanyan.report.figures import BLUE, GREY, ORANGE, panels, png, style
from fanyan.report.maps import MapFigure
from fanyan.report.page import Page

# Judgements of what a reader can take in. The files hold the rest.
_MAPS_SHOWN, _ZONES_CHARTED, _MOST_ROWS = 8, 12, 200
_LAND, _WATER, _NOT_SEEN = "#ddd3bd", "#a9cfe5", "#8d949b"


def write_report(
    folder: Path, tally: Tally, areas: pd.DataFrame, verdict: list[Note], notes: list[Note]
) -> None:
    """Write ``report.html`` and ``maps/DATE.png``. The `notes` are on how the inputs were read."""
    mosaic = tally.mosaic
    title = tr("Bloom bulletin, {day}", day=mosaic.days[-1])
    opening = [*verdict, *(note for note in notes if note.important)]
    page = Page(title, opening, simulated=mosaic.scenes[0][0].simulated)
    whole, zones = areas.iloc[-len(mosaic.days) :], areas.iloc[: -len(mosaic.days)]
    (folder / "maps").mkdir()
    rows = whole.to_dict("records")

    page.section(tr("The latest date"))
    page.figure(_saved_map(folder, tally, len(rows) - 1), _map_caption(tally, rows[-1]))
    if len(zones):
        latest = areas[areas["time"] == rows[-1]["time"]].to_dict("records")
        latest[-1]["zone"] = tr("All water mapped")
        _add_table(page, latest, {"zone": tr("Zone")}, highlight=latest[-1]["zone"])
    _add_series(page, whole, zones)

    page.section(tr("How often"))
    caption = tr(
        "The share of dates with a bloom, among those on which each place was seen. "
        "frequency.tif also has the number of those dates."
    )
    page.figure(_frequency_map(tally), caption)
    if len(rows) > 1:
        page.section(tr("Earlier dates"), tr("The folder maps has every date's map, to print."))
    for number in track(range(len(rows) - 2, -1, -1), tr("Drawing maps")):
        figure = _saved_map(folder, tally, number)
        if len(rows) - number <= _MAPS_SHOWN:
            page.figure(figure, _map_caption(tally, rows[number]))
    _add_sources(page, tally)
    page.text(*(note for note in notes if not note.important))
    page.write(folder / "report.html")


def _add_series(page: Page, whole: pd.DataFrame, zones: pd.DataFrame) -> None:
    page.section(
        tr("By date"),
        tr("An area is that in the water seen, so cloud makes it smaller."),
        tr("A change counts only the water that was seen on both dates."),
    )
    caption = tr(
        "Bloom area with its range, and the share of the water that was seen. A hollow dot is a "
        "date with under two thirds seen, and a cross one with too little to give an area."
    )
    page.figure(_chart(whole), caption)
    _add_table(page, whole.to_dict("records"), {"time": tr("Date")})
    if zones.empty or len(whole) == 1:
        return
    page.section(tr("By zone"), tr("The table areas.csv has every zone on every date."))
    peaks = zones.groupby("zone", sort=False)["bloom_km2"].max().fillna(-1)
    charted = zones[zones["zone"].isin(peaks.nlargest(_ZONES_CHARTED).index)]
    caption = tr("Bloom area in each zone, drawn as above. Each has its own scale.")
    if len(peaks) > _ZONES_CHARTED:
        caption = tr(
            "The {count} zones with the largest blooms, each on its own scale.",
            count=_ZONES_CHARTED,
        )
    page.figure(_zone_charts(charted), caption)
    if len(zones) <= _MOST_ROWS:
        rows = zones.sort_values("time", kind="stable").to_dict("records")
        _add_table(page, rows, {"time": tr("Date"), "zone": tr("Zone")})


def _add_sources(page: Page, tally: Tally) -> None:
    page.section(
        tr("The maps used"),
        tr("Where the scenes of a day overlap, a place counts once, from the first that saw it."),
        tr("A range runs from the pixels that are surely bloom to those that possibly are."),
        tr("It leaves out blooms that the method cannot see, and is no confidence interval."),
    )
    page.table(
        {
            tr("Date"): str(scene.day),
            tr("Scene"): scene.path.stem,
            tr("Pixel (m)"): float(np.mean(scene.grid.pixel_size_m)),
            tr("Method"): scene.method,
            tr("Validated"): tr("yes") if scene.validated else tr("no"),
            tr("Warnings"): scene.warnings or None,
        }
        for scenes in tally.mosaic.scenes
        for scene in scenes
    )


def _add_table(
    page: Page, rows: list[dict[str, Any]], headings: dict[str, str], highlight: str | None = None
) -> None:
    """Rows of the areas, which open with the columns in `headings`."""
    cells = ({text: row[name] for name, text in headings.items()} | _cells(row) for row in rows)
    page.table(cells, highlight=highlight)
    remarks = []
    if any(pd.notna(row["trend"]) for row in rows):
        remarks.append(tr("In brackets is the share of the water that was seen on both dates."))
    if any(row["trend"] == "within range" for row in rows):
        remarks.append(tr("* The ranges of the two dates overlap, so the change is not certain."))
    compared = {(row["time"], row["compared_with"]) for row in rows if pd.notna(row["trend"])}
    if len(compared) > len(dict(compared)):
        remarks.append(tr("The zones are compared with different dates, so changes do not add up."))
    page.text(*remarks)


def _cells(row: dict[str, Any]) -> dict[str, str | None]:
    """A row of the areas as the page shows it."""
    area = ends = seen = change = since = None
    if pd.notna(row["bloom_km2"]):
        area = area_text(row["bloom_km2"])
        ends = f"{area_text(row['bloom_km2_lower'])}–{area_text(row['bloom_km2_upper'])}"
    if pd.notna(row["seen_share"]):
        seen = share_text(row["seen_share"])
    if pd.notna(row["change_km2"]):
        change = area_text(row["change_km2"], "+")
        if row["trend"] == "within range":
            change += "*"
        share = share_text(row["compared_km2"] / row["water_km2"])
        since = f"{row['compared_with']} ({share})"
    return {
        tr("Status"): str(status_in_words(row["status"])),
        tr("Bloom (km²)"): area,
        tr("Range (km²)"): ends,
        tr("Seen"): seen,
        tr("Change (km²)"): change,
        tr("Since"): since,
    }


@style()
def _chart(rows: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.2, 3.8), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    _series(above, rows)
    above.set_ylabel(tr("Bloom (km²)"))
    below.vlines(pd.to_datetime(rows["time"]), 0, 100 * rows["seen_share"], color=BLUE, lw=3)
    below.set(ylim=(0, 100), yticks=(0, 50, 100), ylabel=tr("Seen (%)"))
    return figure


@style()
def _zone_charts(zones: pd.DataFrame) -> Figure:
    groups = zones.groupby("zone", sort=False)
    figure, axes = panels(min(len(groups), 2), count=len(groups), height=2.1)
    for panel, (name, rows) in zip(axes, groups, strict=True):
        _series(panel, rows, ticks=4)
        panel.set(title=name, ylabel=tr("Bloom (km²)"))
    return figure


def _series(axes: Axes, rows: pd.DataFrame, ticks: int = 6) -> None:
    """Areas by date. The line joins only neighbouring dates that were both well seen."""
    days, area = (
        matplotlib.dates.date2num(pd.to_datetime(rows["time"])),
        rows["bloom_km2"].to_numpy(),
    )
    well, unknown = (rows["seen_share"] >= WELL_SEEN).to_numpy(), np.isnan(area)
    axes.vlines(days, rows["bloom_km2_lower"], rows["bloom_km2_upper"], ORANGE, lw=4, alpha=0.3)
    axes.plot(days, np.where(well, area, np.nan), "o-", color=ORANGE, ms=4, lw=1, clip_on=False)
    axes.plot(
        days, np.where(well, np.nan, area), "o", color=ORANGE, mfc="white", ms=4, clip_on=False
    )
    # Crosses stand above the plot, where they cannot be read as an area of zero.
    top = axes.get_xaxis_transform()
    axes.plot(days[unknown], np.full(unknown.sum(), 0.96), "x", color=GREY, transform=top)
    margin = max(np.ptp(days) / 20, 1)
    axes.set_xlim(days[0] - margin, days[-1] + margin)
    axes.set_ylim(0, 1.15 * np.nanmax(rows["bloom_km2_upper"].to_numpy(), initial=0) or 1)
    marked = [days[-1]]  # the dates of images, as many as have room
    for day in days[-2::-1]:
        if marked[-1] - day >= np.ptp(days) / ticks:
            marked.append(day)
    axes.set_xticks(marked)
    axes.set_xticks(days, minor=True)
    axes.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%Y-%m-%d"))
    axes.tick_params("x", labelsize=8)


def _saved_map(folder: Path, tally: Tally, number: int) -> Figure:
    """Draw a day's map beside its image, and save it to print."""
    mosaic, states = tally.mosaic, tally.states[number]
    shown = np.where(states == State.NO_IMAGE, -1, tally.sources[number].astype(int))
    image, day = mosaic.picture(number, shown, tally.step), str(mosaic.days[number])
    drawn = MapFigure(mosaic.grid, title=_title(tally, tr("Blooms")), date=day, image=image)
    key = _bloom_key(kinds=mosaic.tells_kinds(number)) | {
        tr("Water"): (_WATER, [State.WATER, State.POSSIBLE]),
        tr("Not seen"): (_NOT_SEEN, [State.HIDDEN]),
        tr("Land"): (_LAND, [State.LAND]),
        tr("No image"): ("#ffffff", [State.NO_IMAGE]),
    }
    if (states == State.LAND_OR_MAT).any():
        key[tr("Land or a mat")] = "#8fbf3f", [State.LAND_OR_MAT]
    codes = np.zeros(len(State) + AS_DISCOLOURED, np.uint8)
    for code, (_, members) in enumerate(key.values()):
        codes[members] = code
    drawn.classes(codes[states], {label: colour for label, (colour, _) in key.items()})
    drawn.outlines(tally.zones.outlines())
    validated = all(scene.validated for scene in mosaic.scenes[number])
    drawn.axes[0].set_title(tr("Map") if validated else tr("Map, not validated"), size=10)
    (folder / "maps" / f"{day}.png").write_bytes(png(drawn.figure))
    return drawn.figure


def _bloom_key(*, kinds: bool) -> dict[str, tuple[str, list[int]]]:
    """The colour of each class of bloom on a map, and the states that it stands for."""
    sure, likely = ([state, state + AS_DISCOLOURED] for state in (State.SURE, State.BLOOM))
    if not kinds:
        return {tr("Bloom, sure"): ("#c2310a", sure), tr("Bloom, likely"): ("#f9a23c", likely)}
    return {
        tr("Discoloured, sure"): ("#b3122f", sure[1:]),
        tr("Discoloured, likely"): ("#f08a9b", likely[1:]),
        tr("Floating, sure"): ("#e07b00", sure[:1]),
        tr("Floating, likely"): ("#fdd257", likely[:1]),
    }


def _frequency_map(tally: Tally) -> Figure:
    days, frequency = tally.mosaic.days, tally.frequency
    period = tr("{first} to {last}", first=days[0], last=days[-1]) if days[1:] else str(days[0])
    drawn = MapFigure(tally.mosaic.grid, title=_title(tally, tr("Bloom frequency")), date=period)
    key = {tr("No bloom seen"): _WATER, tr("Never seen"): _NOT_SEEN, tr("Land"): _LAND}
    kinds = [frequency >= 0, frequency < 0, tally.states.any(axis=0)]
    drawn.classes(np.select(kinds, range(3), 3), key | {tr("No image"): "#ffffff"})
    percent = np.where(frequency > 0, 100 * frequency, np.nan)
    drawn.values(percent, tr("Dates with a bloom (%)"), colours="YlOrRd", norm=Normalize(0, 100))
    drawn.outlines(tally.zones.outlines())
    return drawn.figure


def _title(tally: Tally, title: str) -> str:
    """A map may be printed without its page, and must then say itself that it is simulated."""
    return tr("{title} (simulated)", title=title) if tally.mosaic.scenes[0][0].simulated else title


def _map_caption(tally: Tally, row: dict[str, Any]) -> str:
    if pd.isna(row["bloom_km2"]):
        return tr("{day}: too little water was seen to give an area.", day=row["time"])
    values = {"day": row["time"], "area": area_text(row["bloom_km2"])}
    values["seen"] = share_text(row["seen_share"])
    if tally.step == 1:
        return tr("{day}: {area} km² of bloom, with {seen} of the water seen.", **values)
    return tr(
        "{day}: {area} km² of bloom, with {seen} of the water seen. Thin streaks are drawn wider "
        "than they are.",
        **values,
    )
