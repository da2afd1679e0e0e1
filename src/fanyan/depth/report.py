"""A depth run in words and pictures."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from fanyan.core.evidence import Scores
from fanyan.depth.contours import contour_interval
from fanyan.depth.evidence import CATZOC, SHOAL_M, DepthEvidence
from fanyan.depth.models.methods import CONTROL_IN_WORDS, WITH_CONTROL
from fanyan.depth.models.model import Flag
from fanyan.imagery.maps import Preview, map_blocks, thinned
from fanyan.imagery.scenes import Scene, day_of
from fanyan.notes import Note, sentences, tr, warning
from fanyan.report.figures import BLUE, ORANGE, bars, panels, scatter, style
from fanyan.report.maps import MapFigure
from fanyan.report.page import Page, against_control, fixed, percent

_MOST_DISTANCE_RATIO = 3  # a judgement: past it, the folds say little about the map
_WHITE, _BLACK = 0.2, 0.01  # the contrast that is drawn as white, and the grey of the darkest water
_CONTOURED_PIXELS = 200  # along a side
_LEFT_OUT = {"lines": Note("whole lines"), "regions": Note("whole regions")}


def render(
    scene: Scene, preview: np.ndarray, evidence: DepthEvidence, sign: Note, notes: Sequence[Note]
) -> Page:
    """The report. `sign` is how the soundings were taken, and `notes` are those of reading.

    `preview` holds the four bands of the map, at a size to draw.
    """
    verdict = [*_verdict(evidence), Note("The soundings were taken as {sign}.", sign=sign)]
    page = Page(tr("Depth of {name}", name=scene.name), verdict, simulated=scene.simulated)
    shares = tr(
        "{mapped:.0%} of the image has a depth, {too_deep:.0%} is too deep and "
        "{land_or_cloud:.0%} is land or cloud. {unlike_training:.0%} is flagged as unlike the "
        "sounded pixels, {faint_bottom:.0%} as showing too little bottom for its distance from "
        "the soundings, and {far_from_soundings:.0%} as far from all of them.",
        **evidence.map,
    )
    page.section(tr("The map"), shares)
    caption = tr(
        "Depth below the soundings' datum, with a contour every {step:g} m; half the width of its "
        "90% interval; and the flags, with the samples as dots.",
        step=2 * contour_interval(preview[0]),
    )
    page.figure(_maps(scene, preview, evidence), caption)
    _add_comparison(page, evidence)
    page.section(tr("Held-out errors"))
    page.figure(_errors(evidence), tr("Each sounding as estimated without its fold."))
    page.table(
        {tr("Depth (m)"): band, tr("Count"): scores["count"], **_cells(scores)}
        | {tr("Bias (m)"): scores["bias"], tr("Interval covers"): percent(scores["coverage"])}
        for band, scores in _by_depth(evidence).items()
    )
    if evidence.shoals["count"]:
        text = tr(
            "On {share:.0%} of the shoals even the shallow end of the interval was too deep.",
            share=evidence.shoals["lower_too_deep"],
        )
        page.text(text)
    page.section(tr("What the model uses"))
    caption = tr("Bands that say the same thing hide each other's importance.")
    page.figure(_importance(evidence), caption)
    page.section(tr("What was read and dropped"))
    page.items([tr("Bands: {bands}.", bands=scene.bands), *notes])
    return page


def _verdict(evidence: DepthEvidence) -> Iterator[Note]:
    """What a reader must know, the score first."""
    yield Note(
        "Depth was mapped in {mapped:.0%} of the fitted image. In the {share:.0%} of that which "
        "has no flag, expect a typical error of {rmse:.2f} m (RMSE). Elsewhere go by the "
        "intervals.",
        mapped=evidence.map["mapped"],
        **evidence.unflagged,
    )
    yield Note(
        "Held-out RMSE of the {method} method: {rmse:.2f} m on {count:,} sounded pixels "
        "(MAE {mae:.2f} m, R² {r2:.2f}).",
        method=evidence.method,
        **evidence.scores,
    )
    yield against_control(evidence.scores["rmse"], evidence.control_score, CONTROL_IN_WORDS, "m")
    if evidence.left_out:
        yield sentences(
            Note(
                "With {what} left out, the RMSE is {rmse:.2f} m on the {count:,} pixels that "
                "still got a depth.",
                what=_LEFT_OUT[name],
                **scores,
            )
            for name, scores in evidence.left_out.items()
        )
    yield Note(
        "The 90% intervals cover {evidence.coverage:.0%} of held-out soundings. A random split, "
        "which flatters, would give an RMSE of {evidence.random_split[rmse]:.2f} m.",
        evidence=evidence,
    )
    if count := evidence.with_suspects["count"] - evidence.scores["count"]:
        yield Note(
            "These scores leave out {left:,} pixels whose soundings are named below as wrong. "
            "With them the RMSE would be {rmse:.2f} m.",
            left=count,
            **evidence.with_suspects,
        )
    if evidence.folds["map_distance_m"] > _MOST_DISTANCE_RATIO * evidence.folds["test_distance_m"]:
        yield warning(
            "the soundings cover little of the map. A typical unflagged pixel is "
            "{map_distance_m:,.0f} m from one, but a held-out sounding only "
            "{test_distance_m:,.0f} m, so the error there is extrapolated.",
            **evidence.folds,
        )
    yield sentences(_limit(evidence))
    if evidence.shoals["count"]:
        yield Note(
            "Of shoals up to {depth} m (held-out pixels: {count:,}), {too_deep:.0%} were mapped "
            "more than 1 m + 2% too deep. The map is not for navigation.",
            depth=SHOAL_M,
            **evidence.shoals,
        )
    else:
        yield warning(
            "no held-out sounding is as shallow as {depth} m, so shoals are untested, and may be "
            "mapped metres too deep. The map is not for navigation.",
            depth=SHOAL_M,
        )


def _limit(evidence: DepthEvidence) -> Iterator[Note]:
    """Where the map ends, and how well held-out soundings were told to be within that."""
    mask = vars(evidence.mask)
    if evidence.mask.limit_from == "option":
        yield Note("Depths are mapped to {limit_m:g} m, as asked.", **mask)
    elif evidence.mask.deep_count:
        yield Note("Depths are mapped to {limit_m:g} m.", **mask)
    else:
        yield Note("The soundings end at {deepest_sounding_m:.1f} m.", **mask)
    if evidence.mask.deep_count:
        yield Note(
            "A depth was given to {shallow_mapped:.0%} of held-out soundings within it, and to "
            "{deep_mapped:.0%} of the {deep_count:,} beyond.",
            **mask,
        )
    else:
        yield Note("A depth was given to {shallow_mapped:.0%} of held-out soundings.", **mask)
    if evidence.mask.optical_limit_m is not None:
        yield Note(
            "The bottom fades from the image at about {optical_limit_m:g} m, and greater depths "
            "rest on the soundings and on the distance from the shallows.",
            **mask,
        )


def _add_comparison(page: Page, evidence: DepthEvidence) -> None:
    folds = tr(
        "The methods share their folds and their pixels. The folds are made of blocks of "
        "{block_size_m:,.0f} m, and a named track goes whole to the block of its middle. The "
        "median distance to a training sounding is {test_distance_m:,.0f} m for a held-out one "
        "and {map_distance_m:,.0f} m for an unflagged pixel.",
        **evidence.folds,
    )
    page.section(tr("Comparison"), folds)
    method = evidence.method
    rows = [(name, WITH_CONTROL[name].about, scores) for name, scores in evidence.methods.items()]
    rows.sort(key=lambda row: row[2]["rmse"])
    if method == "default":
        about = Note("The default without place, as far from all soundings")
        rows.append((tr("image only"), about, evidence.image_only))
    for kind, scores in evidence.left_out.items():
        about = Note("The {name} method with {what} left out", name=method, what=_LEFT_OUT[kind])
        rows.append((tr("wide gaps"), about, scores))
    about = Note("The {name} method; not a fair score", name=method)
    rows.append((tr("random split"), about, evidence.random_split))
    cells = (
        {tr("Method"): name, tr("What it is"): about, **_cells(scores)}
        | {"R²": fixed(scores["r2"]), tr("Seconds"): scores.get("seconds")}
        for name, about, scores in rows
    )
    page.table(cells, highlight=method)
    zones = "; ".join(f"{zone} {m:g} m + {share:.0%}" for zone, (m, share) in CATZOC.items())
    key = tr("The zones are the IHO's CATZOC depth tolerances: {zones} of the depth.", zones=zones)
    page.text(key)


def _cells(scores: Scores) -> dict[str, object]:
    errors = {tr("RMSE (m)"): scores["rmse"], tr("MAE (m)"): scores["mae"]}
    zones = {tr("Zone {zone}", zone=zone): percent(scores[f"within_{zone}"]) for zone in CATZOC}
    return {**errors, tr("MRE"): percent(scores["mre"]), **zones}


def _by_depth(evidence: DepthEvidence) -> dict[str, Scores]:
    return {band_label(band): scores for band, scores in evidence.by_depth_m.items()}


def band_label(band: str) -> str:
    """A band of depth in any language, with a dash that Excel does not take for a date's.

    >>> band_label("2-5"), band_label("over 30")
    ('2–5', '> 30')
    """
    return band.replace("over", ">").replace("-", "–")


@style()
def _maps(scene: Scene, preview: np.ndarray, evidence: DepthEvidence) -> Figure:
    depth, lower, upper, flags = preview
    date = str(day_of(scene) or tr("The image states no date"))
    drawn = MapFigure(scene.grid, panels=3, date=date, image=_true_colour(scene))
    key = {
        tr("No data"): "#ffffff",
        tr("Land or cloud"): "#d8ccb4",
        tr("Too deep"): "#c3cad3",
        tr("Unflagged"): "#4d9e8f",
        tr("Flagged"): "#f3c56b",
    }
    kinds = [flags == flag for flag in (Flag.NO_DATA, Flag.LAND_OR_CLOUD, Flag.TOO_DEEP, 0)]
    for panel, title in enumerate([tr("Depth"), tr("Uncertainty"), tr("Flags and samples")]):
        drawn.classes(np.select(kinds, range(len(kinds)), len(kinds)), key, panel=panel)
        drawn.axes[panel].set_title(title)
    layers = (
        (depth, tr("Depth (m)"), "viridis_r"),
        ((upper - lower) / 2, tr("Uncertainty (± m)"), "magma_r"),
    )
    for panel, (values, label, colours) in enumerate(layers):
        top = float(np.nanquantile(values, 0.995)) if np.isfinite(values).any() else 1
        least = np.nanmin(values, initial=0)  # a bank that dries is above the datum
        norm = PowerNorm(0.5, least, top)  # or a reef's flat would be of one colour
        drawn.values(values, label, panel=panel, colours=colours, norm=norm)
    _draw_contours(drawn, depth)
    x, y = drawn.grid.places(
        *np.add(scene.grid.pixels(*evidence.held_out[["x", "y"]].to_numpy().T), 0.5)
    )
    drawn.axes[2].plot(x, y, "o", ms=1.0 if len(x) > 500 else 1.8, mew=0, color="black")
    return drawn.figure


def _true_colour(scene: Scene) -> np.ndarray:
    """The image, stretched for its water. Green stands in for a missing red."""
    shown = scene.select([name for name in ("red", "green", "blue") if name in scene.bands])
    preview = Preview(scene.grid, len(shown.bands))
    for window, part in map_blocks(functools.partial(thinned, step=preview.step), shown):
        preview.keep(part, window)
    picture = np.moveaxis(preview.values[[0, -2, -1]], 0, -1)
    picture = np.nan_to_num(picture - np.nanquantile(picture, 0.01, axis=(0, 1)), nan=1)
    return (picture / _WHITE + _BLACK).clip(0, 1) ** 0.5


def _draw_contours(drawn: MapFigure, depth: np.ndarray) -> None:
    """At every second level of ``contours.gpkg``, on a map that is thinned for a small panel."""
    step = math.ceil(max(depth.shape) / _CONTOURED_PIXELS)
    coarse, interval_m = depth[::step, ::step], 2 * contour_interval(depth)
    if min(coarse.shape) > 1 and np.any(coarse > interval_m):
        pixels = step * drawn.grid.width / depth.shape[1]
        x, y = drawn.grid.places(*(np.indices(coarse.shape) * pixels + 0.5))
        levels = np.arange(interval_m, np.nanmax(coarse), interval_m)
        drawn.axes[0].contour(x, y, coarse, levels, colors="black", linewidths=0.3, alpha=0.6)


@style()
def _errors(evidence: DepthEvidence) -> Figure:
    figure, (left, right) = panels(2)
    depth, estimate = evidence.held_out.query("scored")[["depth", "estimate"]].to_numpy().T
    scatter(left, depth, estimate, tr("depth (m)"))
    bands = _by_depth(evidence)
    rmse, bias = ([scores[name] for scores in bands.values()] for name in ("rmse", "bias"))
    right.bar(list(bands), rmse, color=BLUE, label=tr("RMSE"))
    right.plot(list(bands), bias, "o-", color=ORANGE, label=tr("Bias (above 0 is too deep)"))
    right.axhline(0, color="black", lw=0.6)
    right.set(xlabel=tr("Measured depth (m)"), ylabel=tr("Error (m)"))
    right.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure


@style()
def _importance(evidence: DepthEvidence) -> Figure:
    charts = {tr("Rise in held-out RMSE when the band is shuffled (m)"): evidence.importance_m}
    if evidence.tree_importance:
        charts[tr("Share of the trees' gain")] = evidence.tree_importance
    figure, axes = panels(len(charts), height=2.6)
    for panel, (label, values) in zip(axes, charts.items(), strict=True):
        bars(panel, dict(sorted(values.items(), key=lambda item: -item[1])[:12]), label)
    return figure
