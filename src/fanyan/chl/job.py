"""``fanyan chl fit``: from a series of maps to a validated run and its forecast."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from fanyan.chl.evidence import TRAINING_SHARE, Backtest, ChlEvidence, skill_maps, summarize
from fanyan.chl.inputs.cube import Cube, find_sources, read_cube
from fanyan.chl.inputs.series import Series
from fanyan.chl.inputs.stations import Stations, describe_unmatched, match_stations, read_records
from fanyan.chl.inputs.zones import Zones, place_zones
from fanyan.chl.model import ChlModel
from fanyan.chl.models.networks import Training
from fanyan.chl.options import Fit, NetworkName
from fanyan.chl.outlook import doubts, outlook
from fanyan.chl.output import annotated, table_endings, write_forecast
from fanyan.chl.report import make_page, trust, verdict
from fanyan.core.fitting import Inputs, Report, fit_run
from fanyan.core.runs import Run
from fanyan.errors import FanyanError
from fanyan.files.netcdf import write_netcdf
from fanyan.imagery.styles import Ramp
from fanyan.notes import Note, sentences
from fanyan.options import takes

# Judgements: a year to learn the seasons, more to learn from, and some to be scored on.
_FEWEST_YEARS, _FEWEST_MONTHS = 3, {"training": 14, "held_out": 3}
_SEEN_ONE_IN = 5  # a judgement: a pixel that is seen less often gets no forecast
_SKILL_STYLE = Ramp(("#b2182b", "#f7f7f7", "#2166ac"), limits=(-0.3, 0.3))  # as in the report


@dataclass(frozen=True, eq=False)
class ChlInputs(Inputs):
    """The series, any stations and zones on its pixels, and the notes on changes of unit."""

    series: Series
    stations: Stations | None
    zones: Zones
    changes: list[Note]


@takes(Fit)
def fit(options: Fit) -> Run:
    """Validate a forecaster on the last 30% of a series, fit it to all, and forecast.

    The series must cover three years, and may be xarray objects. The default method has no
    randomness and takes seconds: `budget`, `device`, `seed` and `resume` are for the networks.

    Returns
    -------
    Run
        Its folder holds ``forecast.nc``, ``skill.nc`` and ``report.html``.

    Examples
    --------
    >>> import fanyan
    >>> maps, buoys = fanyan.chl.simulate(years=5, shape=(8, 9))
    >>> run = fit(maps, stations=buoys, leads=1)
    >>> run.metrics["split"]["held_out"]
    ['2014-07', '2015-12']
    """
    return fit_run("chl", options, read, validate, train, report)


def read(options: Fit) -> ChlInputs:
    """Read the maps as a series of water pixels, and put any stations on those."""
    rows, stations, notes = None, None, options.unused("station_column")
    if options.stations is not None:  # first, since a mistake in them shows at once
        rows, notes = read_records(options)
    cube = read_cube(options)
    series, notes = _water_series(cube, options.leads), cube.notes + notes + cube.unused(options)
    if rows is not None:
        stations = match_stations(rows, series)
        if stations.places.empty:
            raise FanyanError(
                "No station matches the maps. {reasons} Check their dates and places; places may "
                "be in a second {--stations} file.",
                reasons=sentences(describe_unmatched(stations, most=8)),
            )
        notes += describe_unmatched(stations)
    if not {options.method, *options.rivals} & set(get_args(NetworkName)):
        notes += options.unused("budget", "device", "seed")
    zones = Zones(series)
    if options.zones is not None:
        zones, said = place_zones(options.zones, series)
        notes += said
    sources = {
        "series": find_sources(options),
        "stations": options.stations,
        "zones": options.zones,
    }
    return ChlInputs(
        series,
        stations,
        zones,
        cube.changes,
        sources=sources,
        simulated=cube.simulated,
        notes=notes,
    )


def validate(options: Fit, inputs: ChlInputs) -> ChlEvidence:
    """Score the method, its rivals and the controls from origins in the last 30% of the steps."""
    training = Training(options.leads, options.budget, options.device, options.seed)
    names = [options.method, *options.rivals]
    test = Backtest(inputs.series, inputs.stations, names, training, inputs.zones)
    return summarize(test, options.threshold)


def train(options: Fit, inputs: ChlInputs, evidence: ChlEvidence) -> ChlModel:
    """Fit the method to all steps, with intervals from its held-out errors."""
    test = evidence.backtest
    model = ChlModel(options.method, test.training, options.threshold)
    model.fit(inputs.series, inputs.stations, inputs.zones)
    model.calibrate(test.at_pixels.standardized_errors(), test.at_zones.standardized_errors())
    evidence.climatology_only_leads = (np.flatnonzero(~model.skilful()) + 1).tolist()
    return model


def report(
    options: Fit, inputs: ChlInputs, evidence: ChlEvidence, model: ChlModel, folder: Path
) -> Report:
    """Write the forecast from the last step and the maps of skill, and describe the run."""
    series, stations, skill = inputs.series, inputs.stations, skill_maps(evidence.backtest)
    forecast = model.issue(series, stations, inputs.zones, np.array([len(series) - 1]))
    ahead, trusted = list(outlook(forecast, series)), list(trust(evidence))
    summary = [*ahead, *trusted, *verdict(evidence), *doubts(forecast, series), *inputs.changes]
    forecast = annotated(forecast, summary, options.method, simulated=inputs.simulated)
    endings = table_endings(stations=bool(stations), zones=options.zones is not None)
    tables = {ending: folder / f"forecast{ending}" for ending in endings}
    write_forecast(forecast, series, inputs.zones, folder / "forecast.nc", tables)
    write_netcdf(skill, folder / "skill.nc", title="Held-out skill of the forecast")
    _SKILL_STYLE.write_for(folder / "skill.nc", "skill", skill["skill"].to_numpy())
    settings = options.settings() | {"step": series.step.name, "averaged": options.step is not None}
    settings["stations"] = stations.places.to_dict("list") if stations else None
    settings["zone_names"] = inputs.zones.names[1:]
    settings["trust"] = len(ahead), len(ahead) + len(trusted)
    settings["notes"] = [note.text for note in inputs.notes]
    return Report(make_page(evidence, forecast, summary, inputs), settings)


def _water_series(cube: Cube, leads: int) -> Series:
    """The pixels seen in a fifth of the steps or of the months, if the series is long enough."""
    step, count, span = cube.step, len(cube.values), cube.span(0, len(cube.values) - 1)
    if count < _FEWEST_YEARS * step.per_year:
        raise FanyanError(
            "The series is too short: {length} ({span}). Learning the seasons and validating a "
            "forecast take at least {needed}.",
            length=step.count(count),
            span=span,
            needed=step.count(_FEWEST_YEARS * step.per_year),
        )
    known, seen = int(TRAINING_SHARE * count), np.isfinite(cube.values)
    if leads > (most := min((count - known) // 2 + 1, step.per_year)):
        raise FanyanError(
            "{--leads={leads}} is too far ahead for this series. Give at most {most}.",
            leads=leads,
            most=most,
        )
    months, used = cube.date(np.arange(count)).astype("datetime64[M]"), seen.any(axis=(1, 2))
    early, late = len(set(months[:known][used[:known]])), len(set(months[known:][used[known:]]))
    if early < _FEWEST_MONTHS["training"] or late < _FEWEST_MONTHS["held_out"]:
        raise FanyanError(
            "The series is too short: of {span}, {early} months have data in the 70% to train "
            "on and {late} in the 30% to validate on. At least {training} and {held_out} are "
            "needed.",
            span=span,
            early=early,
            late=late,
            **_FEWEST_MONTHS,
        )
    by_month = np.logical_or.reduceat(seen, np.unique(months, return_index=True)[1])
    water = _SEEN_ONE_IN * seen.sum(axis=0) >= used.sum()
    water |= _SEEN_ONE_IN * by_month.sum(axis=0) >= by_month.any(axis=(1, 2)).sum()
    if not (seen[:known, water].any() and seen[known:, water].any()):
        raise FanyanError("No pixel was observed in a fifth of the steps, both early and late.")
    logs = np.ascontiguousarray(cube.values[:, water])
    return Series(cube.grid, step, cube.first, np.log10(logs, out=logs), water)
