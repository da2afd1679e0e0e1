"""A bloom run in words and pictures."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from rasterio.windows import Window

from fanyan.bloom.bulletins.verdict import area_text
from fanyan.bloom.evidence import CONTROL, BloomEvidence
from fanyan.bloom.inputs.labels import BLOOM, UNLABELLED
from fanyan.bloom.inputs.scenes import BloomInputs
from fanyan.bloom.inputs.tiles import Tile
from fanyan.bloom.mapping.areas import status_in_words
from fanyan.bloom.mapping.mapper import BloomResult
from fanyan.bloom.mapping.quicklook import true_colour, without_haze
from fanyan.bloom.models.detector import THRESHOLD
from fanyan.bloom.models.methods import ABLATION, METHODS
from fanyan.bloom.models.segmenter import Segmenter
from fanyan.bloom.water.overview import TILE, inner
from fanyan.core.batches import Batch
from fanyan.core.evidence import Scores
from fanyan.notes import Note, tr, warning
from fanyan.report.figures import BLUE, GREY, ORANGE, bars, panels, style
from fanyan.report.maps import MapFigure
from fanyan.report.page import Page, against_control, fixed, percent

_MOST_MASKED = 0.1  # a judgement: the share of the labelled blooms that masks may hide unremarked
_WEAK_F1 = 0.5  # under this, misses and false alarms are over twice the hits
_SHOWN_MAPS, _SHOWN_NOTES = 10, 20
_TALLEST_PANEL_IN = 3.0
_FEWEST_PIXELS = 10  # in a point of the reliability diagram
_BACKGROUND, _FALSE_ALARM, _MISS, _HIT, _NO_LABEL = range(5)
_OUTCOME_COLOURS = "#14181c", "#35a7ff", ORANGE, "#ffffff", "#6b737b"


def make_page(
    inputs: BloomInputs, evidence: BloomEvidence, maps: Batch, richest: BloomResult
) -> Page:
    """The report of a run, whose images are mapped in `maps`. `richest` has the most bloom."""
    summary = [*_finding(richest, len(inputs.images)), *_verdict(evidence)]
    page = Page(Note("Blooms"), summary, simulated=inputs.simulated)
    _add_maps(page, maps, richest, evidence.sure)
    _add_comparison(page, evidence)
    _add_errors(page, inputs.tiles, evidence)
    for name in (evidence.method, *reversed(ABLATION)):
        if name in ABLATION and isinstance(network := evidence.detectors.get(name), Segmenter):
            page.section(Note("Feature maps"))
            caption = Note(
                "The first principal component of {name}'s features after its first convolution, "
                "half of its groups, and all of them.",
                name=name,
            )
            page.figure(_feature_maps(inputs.tiles, network), caption)
            break
    if inputs.notes:
        page.section(Note("The input"))
        page.items(inputs.notes[:_SHOWN_NOTES])
    return page


def _finding(richest: BloomResult, images: int) -> Iterator[Note]:
    """How much bloom the final model maps, if areas are known."""
    if np.isnan(richest.km2("bloom_km2")):
        return
    ends = {"area": "bloom_km2", "lower": "bloom_km2_lower", "upper": "bloom_km2_upper"}
    values = {end: area_text(richest.km2(column)) for end, column in ends.items()}
    values |= {"water": area_text(richest.km2("water_seen_km2")), "name": richest.scene.name}
    if images == 1:
        yield Note(
            "In {name}, blooms cover {area} km² (range {lower} to {upper}) of the {water} km² of "
            "water seen.",
            **values,
        )
    else:
        yield Note(
            "Of the {count:,} labelled images, {name} has the most bloom: {area} km² (range "
            "{lower} to {upper}) in the {water} km² of water seen.",
            count=images,
            **values,
        )


def _verdict(evidence: BloomEvidence) -> Iterator[Note]:
    """How far to trust the maps: in plain words first, and then by the usual scores."""
    scores = evidence.scores
    if scores["found_pixels"]:
        yield Note(
            "Tested on labels that it had not learned from, the model found {recall} of the "
            "labelled bloom, and {precision} of what it called bloom was labelled so.",
            **{name: percent(scores[name]) for name in ("precision", "recall")},
        )
    if not scores["f1"] > _WEAK_F1:
        yield warning(
            "the model's mistakes outweigh the bloom that it finds, so do not rely on its maps. "
            "Label every bloom in the images, or label clear water too, and fit again."
        )
    yield Note(
        "Held-out F1 of the {method} method: {f1:.3f} (precision {precision}, recall {recall}, IoU "
        "{iou:.3f}) on {count:,} labelled pixels, {bloom_pixels:,} of them bloom.",
        method=evidence.method,
        **scores | {name: percent(scores[name]) for name in ("precision", "recall")},
    )
    yield Note("Its Brier score is {brier:.2g}.", **scores)
    control = Note("a constant guess with no image")
    yield against_control(scores["brier"], evidence.control_brier, control)
    if evidence.folds["block_pixels"] is None:
        yield Note("The {count} folds are whole scenes.", **evidence.folds)
    else:
        yield warning(
            "blooms are labelled in fewer than three scenes, so the {count} folds are spatial "
            "blocks of {block_pixels} pixels. A new scene may score lower.",
            **evidence.folds,
        )
    if evidence.presumed_background:
        yield Note(
            "Water outside the drawn blooms was presumed clear, so a bloom that nobody drew counts "
            "as a false alarm. Patches that look like the drawn ones were left out of training."
        )
    if evidence.masked_blooms > _MOST_MASKED:
        yield warning(
            "{share:.0%} of the labelled blooms are masked as land or cloud, and count as missed. "
            "If it is land, outline the water with {--water}.",
            share=evidence.masked_blooms,
        )
    if evidence.agreement:
        yield Note(
            "The masks were merged by majority vote. Two people's blooms agree to an IoU of "
            "{iou:.2f} (kappa {kappa:.2f}).",
            **evidence.agreement,
        )


def _add_maps(page: Page, maps: Batch, richest: BloomResult, sure: float) -> None:
    table = maps.ledger.frame(list(maps.ledger.rows.values()))
    table = table.sort_values("bloom_km2", ascending=False, kind="stable")
    about = Note(
        "The final model's maps of the labelled images are in the run's maps folder. An area's "
        "range runs from the pixels above a probability of {sure:g} to those above {least:.2g}.",
        sure=sure,
        least=1 - sure,
    )
    page.section(Note("The maps"), about)
    caption = Note("{name}, which has the most bloom.", name=richest.scene.name)
    page.figure(_scene_map(richest), caption)
    headings = {"name": tr("Image"), "status": tr("Status"), "bloom_km2": tr("Bloom (km²)")}
    headings |= {"bloom_km2_lower": tr("From"), "bloom_km2_upper": tr("To")}
    headings["water_seen_km2"] = tr("Water seen (km²)")
    headings["water_hidden_km2"] = tr("Under cloud (km²)")
    table["status"] = [str(status_in_words(status)) for status in table["status"]]
    page.table(table[list(headings)].rename(columns=headings).head(_SHOWN_MAPS).to_dict("records"))
    if (others := len(table) - _SHOWN_MAPS) > 0:
        page.text(Note("The other {count:,} are in maps/summary.csv.", count=others))


def _add_comparison(page: Page, evidence: BloomEvidence) -> None:
    about = {name: method.about for name, method in METHODS.items()}
    about[CONTROL] = Note("No image: every pixel is called bloom")
    rows: dict[str, dict[str, object]] = {}
    for name, scores in _ranked(evidence):
        rows[name] = {tr("Method"): name, tr("What it is"): about[name], **_score_cells(scores)}
        rows[name][tr("Parameters")] = scores.get("parameters")
        rows[name][tr("Seconds")] = scores.get("seconds")
    same = Note("Every method has the same folds, labels and land and cloud masks.")
    page.section(Note("Comparison"), same)
    page.table(rows.values(), highlight=evidence.method)
    if set(ABLATION) <= set(rows):
        page.section(Note("Ablation"), Note("RTDNet's two additions to RCAN, apart and together."))
        page.table(rows[name] for name in ABLATION)


def _add_errors(page: Page, tiles: Sequence[Tile], evidence: BloomEvidence) -> None:
    hidden = Note(
        "Land and cloud masks hide {masked:.1%} of the labelled bloom pixels. The screen misses "
        "{missed:.2%} of the others, and passes {passed} of the labelled background on to the "
        "model.",
        masked=evidence.masked_blooms,
        missed=evidence.screen["missed"],
        passed=percent(evidence.screen["background_passed"]),
    )
    page.section(Note("Held-out errors"), hidden)
    rows = []
    for scene, scores in evidence.scenes.items():
        row = {tr("Scene"): scene, tr("Labelled pixels"): scores["count"]}
        row |= {tr("Bloom"): scores["bloom_pixels"], tr("Found"): scores["found_pixels"]}
        rows.append(row | _score_cells(scores))
    page.table(rows)
    labels = np.array([tile.labels for tile in tiles])
    wrong = np.isin(_outcomes(labels, evidence.estimates[evidence.method]), (_FALSE_ALARM, _MISS))
    richest = _around(tiles, tiles[(labels == BLOOM).sum(axis=(1, 2)).argmax()])
    worst = wrong.sum(axis=(1, 2)).argmax()
    caption = Note("Where most bloom is labelled, as mapped without those labels.")
    page.figure(_error_map(tiles, richest, evidence), caption)
    if worst not in richest and wrong.any():
        caption = Note("The same, where the {method} method errs most.", method=evidence.method)
        page.figure(_error_map(tiles, _around(tiles, tiles[worst]), evidence), caption)
    caption = Note("How often a probability comes true, and F1 by method.")
    page.figure(_reliability(evidence), caption)


def _ranked(evidence: BloomEvidence) -> list[tuple[str, Scores]]:
    return sorted(evidence.methods.items(), key=lambda item: -np.nan_to_num(item[1]["f1"]))


def _score_cells(scores: Scores) -> dict[str, str]:
    names = {tr("Precision"): "precision", tr("Recall"): "recall", tr("F1"): "f1", tr("IoU"): "iou"}
    return {heading: fixed(scores[name], ".3f") for heading, name in names.items()}


def _scene_map(result: BloomResult) -> Figure:
    image = true_colour(result.quicklook.values[:4])
    title = tr("Blooms")
    if result.scene.simulated:
        title = tr("{title} (simulated)", title=title)
    drawn = MapFigure(result.scene.grid, title=title, date=result.date, image=image)
    drawn.classes(*result.quicklook.classes())
    drawn.axes[0].set_title(tr("Map"), size=10)
    return drawn.figure


def _around(tiles: Sequence[Tile], centre: Tile) -> list[int]:
    """The numbers of a tile and of its labelled neighbours."""
    return [
        number
        for number, tile in enumerate(tiles)
        if (tile.scene, tile.image, tile.grid) == (centre.scene, centre.image, centre.grid)
        and max(abs(tile.row - centre.row), abs(tile.column - centre.column)) <= TILE
    ]


def _joined(tiles: Sequence[Tile], parts: Iterable[np.ndarray], fill: int) -> np.ndarray:
    """A part for each of some neighbouring tiles, laid side by side."""
    corners = np.array([(tile.row, tile.column) for tile in tiles])
    corners -= corners.min(axis=0)
    stack = np.array(list(parts))
    whole = np.full((*corners.max(axis=0) + TILE, *stack.shape[3:]), fill, stack.dtype)
    for (row, column), part in zip(corners, stack, strict=True):
        whole[row : row + TILE, column : column + TILE] = part
    return whole


def _tiles_figure(tiles: Sequence[Tile], titles: Sequence[str]) -> MapFigure:
    """The true colour of some neighbouring tiles, beside an empty panel for each title."""
    first = tiles[0]
    colours = (true_colour(without_haze(inner(t.view.excess), t.view.dark)) for t in tiles)
    image = _joined(tiles, colours, fill=255)
    top, left = min(tile.row for tile in tiles), min(tile.column for tile in tiles)
    drawn = MapFigure(
        first.grid.part(Window(left, top, image.shape[1], image.shape[0])),
        panels=len(titles),
        columns=2 if len(titles) in (1, 3) else 3,
        tallest_in=_TALLEST_PANEL_IN,
        title=first.image,
        date=first.date,
        image=image,
    )
    for axes, title in zip(drawn.axes, titles, strict=True):
        axes.set_title(title, size=10)
    return drawn


def _outcomes(labels: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """What became of each pixel, from `_BACKGROUND` to `_NO_LABEL`."""
    outcomes = np.uint8(_MISS) * (labels == BLOOM) + (probability > THRESHOLD)
    return np.where(labels == UNLABELLED, _NO_LABEL, outcomes)


@style()
def _error_map(tiles: Sequence[Tile], chosen: list[int], evidence: BloomEvidence) -> Figure:
    """Each method's held-out hits and errors in the `chosen` tiles, which are neighbours."""
    shown = [tiles[number] for number in chosen]
    labels = np.array([tile.labels for tile in shown])
    names = tr("Background"), tr("False alarm"), tr("Miss"), tr("Hit"), tr("Unlabelled")
    key = list(zip(names, _OUTCOME_COLOURS, strict=True))
    drawn = _tiles_figure(shown, list(evidence.estimates))
    for panel, estimate in enumerate(evidence.estimates.values()):
        outcomes = _joined(shown, _outcomes(labels, estimate[chosen]), _NO_LABEL)
        drawn.classes(outcomes, key, panel=panel)
    return drawn.figure


@style()
def _reliability(evidence: BloomEvidence) -> Figure:
    figure, (left, right) = panels(2, height=3.2)
    bins = [part for part in evidence.reliability if part["pixels"] >= _FEWEST_PIXELS]
    left.plot((0, 1), (0, 1), color=GREY, lw=1)
    left.plot([b["probability"] for b in bins], [b["bloom"] for b in bins], "o-", color=BLUE)
    left.set(xlabel=tr("Held-out probability"), ylabel=tr("Share that is labelled bloom"))
    f1 = {name: scores["f1"] for name, scores in _ranked(evidence)}
    bars(right, f1, tr("F1"), highlight=evidence.method)
    return figure


@style()
def _feature_maps(tiles: Sequence[Tile], network: Segmenter) -> Figure:
    """Of the tile with the most bloom, each signed so that the bloom is bright."""
    tile = max(tiles, key=lambda tile: tile.bloom.sum())
    drawn = _tiles_figure([tile], [tr("Shallow"), tr("Middle"), tr("Deep")])
    for panel, values in enumerate(network.feature_maps(tile.view)):
        table = values.reshape(len(values), -1)
        table = table - table.mean(axis=1, keepdims=True)
        first = np.linalg.svd(table, full_matrices=False).Vh[0].reshape(tile.labels.shape)
        signed = first if first[tile.bloom].mean() > 0 else -first
        drawn.values(signed, None, panel=panel, colours="magma")
    return drawn.figure
