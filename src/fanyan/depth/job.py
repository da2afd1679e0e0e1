"""`fit`: from an image and soundings to a validated run and its map."""

from dataclasses import dataclass, replace
from pathlib import Path

from fanyan.core.fitting import Inputs, Report, fit_run
from fanyan.core.runs import Run
from fanyan.depth.contours import contour_interval, write_contours
from fanyan.depth.evidence import DepthEvidence, gather, map_shares, tree_importance
from fanyan.depth.inputs.dates import combine, open_dates
from fanyan.depth.inputs.pixels import Optics, required_dark_level
from fanyan.depth.inputs.samples import Samples, take_samples
from fanyan.depth.inputs.soundings import read_soundings, split_photons
from fanyan.depth.models.extent import FEWEST
from fanyan.depth.models.model import DepthModel
from fanyan.depth.models.shadows import find_lighting
from fanyan.depth.models.shoals import Shoals
from fanyan.depth.options import Fit
from fanyan.depth.prediction import Settings, depth_map
from fanyan.depth.report import render
from fanyan.depth.tide.levels import WaterLevel, find_level, unused_times
from fanyan.imagery.maps import Preview
from fanyan.imagery.records import fingerprint, record
from fanyan.imagery.scenes import Scene
from fanyan.options import takes

_LEAST_LIMIT_M = 0.1  # keeps the depth limit positive at a tide that leaves it dry


@dataclass(frozen=True, eq=False)
class Survey(Inputs):
    """An image or several `dates` as one, its water's height, sounded pixels and shallows."""

    scene: Scene
    dates: list[Scene]
    level: WaterLevel
    samples: Samples
    shoals: Shoals


@takes(Fit)
def fit(options: Fit) -> Run:
    """Fit a depth model, validate it on spatial folds, and map the image.

    Every band of the image is used. Soundings deeper than the depth limit only teach where the
    water is too deep. `deep_water` also sets the dark-water level. `budget` and `device` make no
    difference, since the paper's own settings are quick.

    A list of images is several dates of one place, which are combined pixel by pixel. A list of
    files of one band each is one image, and a date may be such a list.

    Returns
    -------
    Run
        Its folder holds ``depth.tif``, ``contours.gpkg`` and ``report.html``.

    Examples
    --------
    >>> from fanyan.depth.simulation import simulate_reef
    >>> reef = simulate_reef(size=60)
    >>> run = fit(reef.write_image("reef.tif"), reef.survey(), method="lyzenga", max_depth=15)
    >>> run.evidence.headline < run.evidence.control_score
    True
    """
    return fit_run("depth", options, read, validate, train, report)


def read(options: Fit) -> Survey:
    """Open the image, find its tide and its dark water, and look up the sounded pixels."""
    image, survey = split_photons(options.image, options.soundings)
    dates = open_dates(image, options)
    scene, level = combine(dates, [find_level(options, date, options.datum) for date in dates])
    dark, _, shade = find_lighting(scene, required_dark_level(scene), options.scheduler)
    limit_m = None  # of water, whereas the option is on the datum
    if options.max_depth is not None:
        limit_m = max(options.max_depth + level.height_m, _LEAST_LIMIT_M)
    optics = Optics(scene.bands, dark, scene.grid.pixel_size_m, tide_m=level.height_m)
    soundings = read_soundings(survey, scene, options)
    samples = take_samples(
        soundings, scene, optics, limit_m, 2 * FEWEST, options.seed, options.datum
    )
    sources = {
        "image": scene.files[0] if len(scene.files) == 1 else scene.files or image,
        "soundings": survey,
        "deep_water": scene.deep_water,
        "tide": options.tide if level.series else None,
    }
    notes = [*scene.notes, *level.notes, *samples.notes, *unused_times(options, level)]
    notes += options.unused("budget", "device", "resume")  # there is no long training
    shoals = Shoals().fit(scene, optics, shade)
    return Survey(
        scene,
        dates,
        level,
        samples,
        shoals,
        sources=sources,
        simulated=scene.simulated,
        notes=notes,
    )


def validate(options: Fit, survey: Survey) -> DepthEvidence:
    """Score the method, its rivals and its control on held-out soundings."""
    return gather(options, survey.samples, survey.shoals, survey.scene.grid)


def train(options: Fit, survey: Survey, evidence: DepthEvidence) -> DepthModel:
    """The model of all the samples, which validation has already needed for its claim."""
    evidence.tree_importance = tree_importance(options, survey.samples.believed(), evidence.model)
    return evidence.model


def report(
    options: Fit, survey: Survey, evidence: DepthEvidence, model: DepthModel, folder: Path
) -> Report:
    """Map the image into the run's folder, and describe the run."""
    scene, level, pixels = survey.scene, survey.level, survey.samples.pixels
    depths = depth_map(model, scene, pixels.optics, level.datum, options.scheduler)
    preview = Preview(scene.grid, len(depths.units))
    depths = replace(depths, blocks=preview.watching(depths.blocks))
    depths.write(folder / "depth.tif", cog=options.cog)
    interval_m = contour_interval(preview.values[0])
    write_contours(folder / "depth.tif", folder / "contours.gpkg", interval_m)
    evidence.map = map_shares(preview.values[-1])
    settings = Settings(
        bands=scene.bands,
        dark_level=pixels.optics.dark.tolist(),
        pixel_size_m=pixels.optics.pixel_size_m,
        max_depth=options.max_depth,
        sign=survey.samples.sign.template,
        notes=[str(note) for note in survey.notes],
        scene=fingerprint(scene, list(zip(pixels.rows, pixels.columns, strict=True))),
        preparation=[record(date) for date in survey.dates],
        datum=level.datum,
        tide=level.record(scene),
    )
    page = render(scene, preview.values, evidence, survey.samples.sign, survey.notes)
    page.verdict = [*page.verdict, *level.notes]
    return Report(page, settings, level.arrays())
