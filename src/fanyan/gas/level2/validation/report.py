"""The report of `validate`, and the parts that the report of a fit shares."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from fanyan.gas.level2.figures import dated, dots, map_around, span_of, with_margin
from fanyan.gas.level2.trends import Estimate
from fanyan.gas.level2.validation.scores import ALL_SITES
from fanyan.gas.level2.validation.trials import Trial
from fanyan.gas.options import Validate
from fanyan.gas.physics.atmosphere import TARGETS, Target
from fanyan.learn.metrics import rms
from fanyan.notes import Note, tr
from fanyan.report.figures import BLUE, GREY, ORANGE, panels, scatter, style
from fanyan.report.maps import degrees_label
from fanyan.report.page import Page, fixed, percent

_MOST_DRAWN = 12  # sites; a judgement
_AROUND_DEGREES = 8  # the least that a map shows around its sites; a judgement


@style()
def validation_page(
    pairs: pd.DataFrame,
    overpasses: pd.DataFrame,
    scores: pd.DataFrame,
    trials: Mapping[str, Trial],
    notes: list[Note],
    reach: Validate,
    simulated: bool,
) -> Page:
    """The report of a validation, from the parts of a `Validation`."""
    page = Page(tr("Soundings against the ground"), notes, simulated=simulated)
    about = Note(
        "Each sounding is paired with the mean of the nearest site's measurements within "
        "{reach.degrees:g} degrees and {reach.hours:g} h. The soundings of one overpass share much "
        "of their error, so they are averaged first. ± gives a 90% interval, and a dash stands "
        "where the data cannot tell.",
        reach=reach,
    )
    page.text(about)
    truth, estimate = {}, {}
    for name, sites in scores.groupby("gas", sort=False):
        target, means = TARGETS[name], overpasses[overpasses.gas == name]
        rows = sites.to_dict("records")
        page.section(target.label)
        page.table([_overpass_cells(target, row) for row in rows], highlight=tr("all sites"))
        page.figure(_overview(means, target), tr("The mean of each overpass, at all sites."))
        span = span_of(means.time.min().date(), means.time.max().date())
        page.figure(_site_map(sites[1:], target, span), tr("Each site, and its bias."))
        if len(sites) > 2:
            busiest = sorted(sites[1:].nlargest(_MOST_DRAWN, "overpasses").site)
            caption = tr("Satellite less ground at the sites with the most overpasses.")
            page.figure(_differences(means, target, busiest), caption)
        control = Note("The control is the trend and season of clean air at a sounding's latitude.")
        page.section(tr("Single soundings of {gas}", gas=target.label), control)
        page.table([_sounding_cells(target, row) for row in rows], highlight=tr("all sites"))
        if name in trials:
            _show_correction(page, trials[name], name)
        truth[name], estimate[name] = pairs[f"{name}_reference"].to_numpy(), pairs[name].to_numpy()
    show_errors(page, truth, estimate)
    return page


def score_cells(target: Target, scores: Mapping[str, float]) -> dict[str, object]:
    """What `Target.scores` gave, under the headings of a report's table."""
    cells: dict[str, object] = {
        tr("Bias ({unit})", unit=target.unit): scores["bias"],
        tr("MAE ({unit})", unit=target.unit): scores["mae"],
        tr("RMSE ({unit})", unit=target.unit): scores["rmse"],
        "R²": fixed(scores["r2"], ".3f"),
    }
    for limit in target.tolerances:
        heading = tr("Within {limit:g} {unit}", limit=limit, unit=target.unit)
        cells[heading] = percent(scores[f"within_{limit:g}"])
    return cells


def show_errors(
    page: Page, truth: Mapping[str, np.ndarray], estimate: Mapping[str, np.ndarray]
) -> None:
    """Add a section with histograms of the absolute and percentage error of each gas in `truth`."""
    figure, axes = panels(2, len(truth), height=2.5)
    for name, absolute, relative in zip(truth, axes[::2], axes[1::2], strict=True):
        target, error = TARGETS[name], estimate[name] - truth[name]
        known = np.isfinite(error)
        absolute.hist(np.abs(error[known]), 40, color=BLUE)
        for limit in target.tolerances:
            absolute.axvline(limit, color=GREY, lw=1, ls="--")
        absolute.set_xlabel(tr("Absolute error of {gas}", gas=target.quantity))
        absolute.set_ylabel(tr("Soundings"))
        relative.hist(100 * (error / truth[name])[known], 40, color=BLUE)
        relative.set_xlabel(tr("Error of {gas} (%)", gas=target.label))
    page.section(tr("Errors"))
    page.figure(figure, tr("Dashed lines mark the paper's tolerances."))


def _site_cell(row: dict) -> dict[str, object]:
    return {tr("Site"): tr("all sites") if row["site"] == ALL_SITES else row["site"]}


def _overpass_cells(target: Target, row: dict) -> dict[str, object]:
    def estimate(name: str) -> str:
        return with_margin(Estimate(row[name], row[f"{name}_margin"]))

    place = None
    if row["site"] != ALL_SITES:
        north, east = row["latitude"], row["longitude"]
        place = f"{degrees_label(north, 60, 'NS')} {degrees_label(east, 60, 'EW')}"
    return _site_cell(row) | {
        tr("Place"): place,
        tr("Overpasses"): row["overpasses"],
        tr("Bias ({unit})", unit=target.unit): estimate("overpass_bias"),
        tr("Scatter ({unit})", unit=target.unit): row["scatter"],
        tr("Slope"): estimate("slope"),
        "r": fixed(row["correlation"]),
        tr("Drift ({unit} a year)", unit=target.unit): estimate("drift"),
    }


def _sounding_cells(target: Target, row: dict) -> dict[str, object]:
    cells = _site_cell(row) | {tr("Pairs"): row["count"], tr("Days"): row["days"]}
    cells |= score_cells(target, row)
    cells[tr("Control's MAE")] = row["control_mae"]
    return cells | {tr("Control's RMSE"): row["control_rmse"]}


def _overview(means: pd.DataFrame, target: Target) -> Figure:
    figure, (against, series) = panels(2)
    scatter(against, means.reference.to_numpy(), means.satellite.to_numpy(), target.quantity)
    against.set(xlabel=tr("Ground {gas}", gas=target.quantity), ylabel=tr("Satellite"))
    series.plot(means.time, means.control, ".", ms=4, color=GREY, label=tr("Control"))
    series.plot(means.time, means.reference, ".", ms=5, color=ORANGE, label=tr("Ground"))
    series.plot(means.time, means.satellite, ".", ms=5, color=BLUE, label=tr("Satellite"))
    series.set_ylabel(target.quantity)
    dated(series)
    series.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def _site_map(sites: pd.DataFrame, target: Target, span: str) -> Figure:
    drawn = map_around(sites.latitude.to_numpy(), sites.longitude.to_numpy(), _AROUND_DEGREES, span)
    label, scale = tr("Bias ({unit})", unit=target.unit), CenteredNorm()
    places = dots(drawn, sites.assign(value=sites.overpass_bias), label, scale, size=55)
    for site, place in zip(sites.site, places, strict=True):
        drawn.axes[0].annotate(site, place, (5, 4), textcoords="offset points", size=7.5)
    return drawn.figure


def _differences(means: pd.DataFrame, target: Target, sites: list[str]) -> Figure:
    figure, axes = panels(3, count=len(sites), height=2.3)
    for panel, site in zip(axes, sites, strict=True):
        rows = means[means.site == site]
        if panel is not axes[0]:
            panel.sharex(axes[0])
            panel.sharey(axes[0])
        panel.axhline(0, color=GREY, lw=1)
        panel.axhline(rows.difference.mean(), color=BLUE, lw=1, ls="--")
        panel.plot(rows.time, rows.difference, ".", color=BLUE)
        panel.set(title=site, ylabel=target.unit)
        dated(panel)
    return figure


def _show_correction(page: Page, trial: Trial, name: str) -> None:
    target, correction = TARGETS[name], trial.correction
    page.section(tr("Bias correction of {gas}", gas=target.label), trial.note(name))
    if trial.helps:
        bias = tr("Bias ({unit})", unit=target.unit)
        rows = [{tr("Term"): tr("constant"), bias: f"{correction.offset:+.3g}"}]
        for term in correction.terms:
            cells = {tr("Term"): term.feature, bias: f"{term.slope:+.3g} × (x − {term.mean:.4g})"}
            rows.append(cells | {tr("Range of x"): f"{term.low:.4g} … {term.high:.4g}"})
        page.table(rows)
    sites = trial.held_out.groupby("site")
    figure, (biases, errors) = panels(2, height=1.3 + 0.25 * sites.ngroups)
    for when, label, colour in (("before", tr("Before"), GREY), ("after", tr("After"), BLUE)):
        rmse = sites[when].agg(rms)
        biases.plot(sites[when].mean(), rmse.index, "o", color=colour, label=label)
        errors.plot(rmse, rmse.index, "o", color=colour)
    biases.axvline(0, color=GREY, lw=1)
    _label(biases, tr("Bias ({unit})", unit=target.unit), sites.ngroups)
    _label(errors, tr("RMSE ({unit})", unit=target.unit), sites.ngroups)
    errors.set_xlim(0, 1.1 * errors.get_xlim()[1])
    figure.legend(ncols=2, loc="outside upper center")
    page.figure(figure, tr("Each site's overpasses, corrected by a fit that never saw that site."))


def _label(axes: Axes, quantity: str, sites: int) -> None:
    axes.set(xlabel=quantity, ylim=(sites - 0.5, -0.5))
    axes.grid(axis="y", lw=0.4)
