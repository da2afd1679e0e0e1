"""What a validation reports: bias, scatter, slope, station-to-station bias and drift."""

import numpy as np
import pandas as pd

from fanyan.files.boxes import near_longitude
from fanyan.gas.level2.trends import SHORTEST_MONTHS, Estimate, monthly_means
from fanyan.gas.physics.atmosphere import TARGETS
from fanyan.learn.metrics import rms
from fanyan.notes import Note, warning
from fanyan.report.page import against_control

ALL_SITES = "all sites"  # in the `site` column of the scores
FEWEST_OVERPASSES = 3  # for a slope, or for a site's bias to count; a judgement
_FEW_OVERPASSES = 10  # a judgement: the scatter of fewer is uncertain by over a quarter


def score_table(pairs: pd.DataFrame, overpasses: pd.DataFrame) -> pd.DataFrame:
    """A row for each gas, of all sites and then of each."""
    table = []
    for name, target in TARGETS.items():
        both = pairs.dropna(subset=[name, f"{name}_reference"])
        if both.empty:
            continue
        means = overpasses[overpasses.gas == name]
        for site, rows in [(ALL_SITES, both), *both.groupby("site")]:
            columns = [name + ending for ending in ("", "_reference", "_ground", "_control")]
            sounding, reference, ground, control = rows[columns].to_numpy().T
            row = {"gas": name, "unit": target.unit, "site": site}
            if rows is both:
                row |= {"latitude": np.nan, "longitude": np.nan}
            else:
                row["latitude"] = rows.site_latitude.median()
                row["longitude"] = near_longitude(rows.site_longitude.median())
            row["days"] = rows.time.dt.normalize().nunique()
            row |= _of_overpasses(means if rows is both else means[means.site == site])
            row |= target.scores(reference, sounding)
            row["sounding_scatter"] = pd.Series(sounding - reference).std()
            control_scores = target.scores(ground, control)
            table.append(row | {f"control_{key}": score for key, score in control_scores.items()})
    return pd.DataFrame(table).drop(columns="control_count")


def _of_overpasses(means: pd.DataFrame) -> dict[str, float]:
    sites = means.groupby("site").difference
    counted = sites.size() >= FEWEST_OVERPASSES
    row = {"sites": sites.ngroups, "overpasses": len(means), "scatter": means.difference.std()}
    estimates = {"overpass_bias": _bias(means), "slope": _slope(means), "drift": _drift(means)}
    for name, estimate in estimates.items():
        row |= {name: estimate.value, f"{name}_margin": estimate.margin}
    row["correlation"] = (
        means.satellite.corr(means.reference) if estimates["slope"].known else np.nan
    )
    row["station_to_station"] = sites.mean()[counted].std()
    # What the scatter of their few overpasses alone would make of sites with one and the same bias.
    by_chance = rms(sites.sem()[counted])
    return row | {"station_to_station_by_chance": by_chance if counted.sum() > 1 else np.nan}


def _bias(means: pd.DataFrame) -> Estimate:
    """The mean difference. A site's overpasses share its bias, which widens the interval."""
    alone = Estimate.mean_of(means.difference.to_numpy())
    totals = (means.difference - alone.value).groupby(means.site).sum()
    if (sites := len(totals)) == 1:
        return alone
    error = np.sqrt((totals**2).sum() * sites / (sites - 1)) / len(means)
    return max(alone, Estimate.of(alone.value, error, sites - 1))


def _slope(means: pd.DataFrame) -> Estimate:
    """By least squares, since the ground's error is much the smaller."""
    if len(means) < FEWEST_OVERPASSES or min(means[["reference", "satellite"]].nunique()) == 1:
        return Estimate()
    ground, satellite = (means[key] - means[key].mean() for key in ("reference", "satellite"))
    squares, freedom = ground @ ground, len(means) - 2
    slope = ground @ satellite / squares
    residuals = satellite - slope * ground
    return Estimate.of(slope, np.sqrt(residuals @ residuals / freedom / squares), freedom)


def _drift(means: pd.DataFrame) -> Estimate:
    """The growth of the difference. A site or a product that joins late is no drift."""
    month = means.time.to_numpy().astype("M8[M]").astype(int)
    place = means.groupby(["site", "product"]).ngroup().rename("place")
    groups = means.difference.groupby([place, pd.Series(month, means.index, name="month")])
    rows = groups.agg(value="mean", weight="size").reset_index().assign(area=1.0)
    return monthly_means(rows)[0].growth()


def verdict(scores: pd.DataFrame) -> list[Note]:
    """For each gas, what was found and how far it can be trusted."""
    notes, control = [], Note("a guess from date and latitude alone")
    for row in scores[scores.site == ALL_SITES].to_dict("records"):
        row["label"] = TARGETS[row["gas"]].label
        result = Note(
            "Single soundings of {label} have an MAE of {mae:.3g} {unit} and a bias of "
            "{bias:+.2f}, over {count:,} pairs on {days:,} days.",
            **row,
        )
        notes += [*_agreement(row), _evenness(row), _stability(row), result]
        notes.append(against_control(row["mae"], row["control_mae"], control, row["unit"]))
    return notes


def _agreement(row: dict) -> list[Note]:
    if row["overpasses"] == 1:
        once = Note(
            "{label} differs from the ground by {overpass_bias:+.2f} {unit} in a single overpass, "
            "which is too little to judge it by.",
            **row,
        )
        return [once]
    bias = Note(
        "{label} differs from the ground by {overpass_bias:+.2f} ± {overpass_bias_margin:.2f} "
        "{unit} on average (90% interval), and one overpass scatters by {scatter:.2f} {unit} about "
        "that. Overpasses: {overpasses:,}; sites: {sites:,}.",
        **row,
    )
    if row["overpasses"] < _FEW_OVERPASSES:
        return [
            bias,
            warning("{overpasses} overpasses are few, so these figures are rough.", **row),
        ]
    return [bias]


def _evenness(row: dict) -> Note:
    if np.isnan(row["station_to_station"]):
        return Note(
            "Whether the bias differs from place to place cannot be told: that needs two sites "
            "with {fewest} overpasses each.",
            fewest=FEWEST_OVERPASSES,
        )
    return Note(
        "The bias differs from station to station by {station_to_station:.2f} {unit}, where chance "
        "alone would give {station_to_station_by_chance:.2f}.",
        **row,
    )


def _stability(row: dict) -> Note:
    if np.isnan(row["drift"]):
        return Note(
            "The record is too short or too sparse to tell a drift: that needs {shortest} months, "
            "with the same seasons seen again.",
            shortest=SHORTEST_MONTHS,
        )
    if abs(row["drift"]) <= row["drift_margin"]:
        return Note("No drift shows: {drift:+.2f} ± {drift_margin:.2f} {unit} a year.", **row)
    return Note("A drift is likely: {drift:+.2f} ± {drift_margin:.2f} {unit} a year.", **row)
