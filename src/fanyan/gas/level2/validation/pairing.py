"""Soundings beside the ground measurements that were near them, singly and by overpass."""

import numpy as np
import pandas as pd

from fanyan.errors import FanyanError
from fanyan.files.boxes import near_longitude
from fanyan.gas.level2.inputs.kernels import through_kernels
from fanyan.gas.level2.inputs.products import Product, SoundingPiece, Tally, read_products
from fanyan.gas.level2.inputs.references import References
from fanyan.gas.options import Validate
from fanyan.gas.physics.atmosphere import TARGETS, background
from fanyan.notes import Note, sentences

# A judgement: longer than a satellite stares at a target, and shorter than an orbit.
_BETWEEN_OVERPASSES = pd.Timedelta(minutes=20)
_HALF_DAY_H = 12  # from noon, for a value that stands for its day
_VALUES = ("", "_reference", "_ground", "_control")  # the endings of each gas's columns


def pair(
    sources: list[Product], references: References, options: Validate, tally: Tally
) -> pd.DataFrame:
    """The table of pairs, numbered by `overpass`. Refuses soundings that meet no reference."""
    ground, parts, times = references.rows, [], []
    places = [ground.site, ground.latitude.round(1), ground.longitude.round(1)]
    sites = [site for _, site in ground.groupby([*places, ground.daily])]
    for piece in read_products(sources, tally, options.date_order):
        if len(piece.rows):
            times += [piece.rows.time.min(), piece.rows.time.max()]
        if near := [pairs for site in sites if len(pairs := _collocate(piece, site, options))]:
            parts.append(_smoothed(_nearest(pd.concat(near)), piece))
    if not parts:
        raise _no_pairs(options, tally, times, ground)
    pairs = pd.concat(parts, ignore_index=True)
    pairs = pairs.sort_values(["site", "product", "time"], ignore_index=True, kind="stable")
    is_first = ~(pairs.groupby(["site", "product"]).time.diff() < _BETWEEN_OVERPASSES)
    pairs["overpass"] = is_first.cumsum()
    time, latitude = pairs.time.to_numpy(), pairs.latitude.to_numpy()
    for name, target in TARGETS.items():
        pairs[f"{name}_control"] = background(target, time, latitude)
    return pairs


def overpass_means(pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each gas and overpass, with the means of its pairs."""
    tables = []
    for name in TARGETS:
        both = pairs.dropna(subset=[name, f"{name}_reference"])
        means = {end.strip("_") or "satellite": (name + end, "mean") for end in _VALUES}
        table = both.groupby(["site", "product", "overpass"], as_index=False).agg(
            time=("time", "mean"), soundings=(name, "size"), **means, spread=(name, "std")
        )
        table.insert(0, "gas", name)
        tables.append(table.assign(difference=table.satellite - table.reference))
    return pd.concat(tables, ignore_index=True)


def _collocate(piece: SoundingPiece, site: pd.DataFrame, options: Validate) -> pd.DataFrame:
    """The piece's soundings that are near one site, beside the mean of its measurements."""
    latitude, longitude = site.latitude.iloc[0], site.longitude.iloc[0]
    near = np.flatnonzero(np.abs(piece.rows.latitude.to_numpy() - latitude) <= options.degrees)
    east = near_longitude(piece.rows.longitude.to_numpy()[near], longitude) - longitude
    rows = piece.rows.iloc[near[np.abs(east) <= options.degrees]]
    if rows.empty:
        return rows
    hours = max(options.hours, _HALF_DAY_H) if site.daily.iloc[0] else options.hours
    reach, times = pd.Timedelta(hours=hours).round("ms"), site.time.to_numpy()
    first = np.searchsorted(times, (rows.time - reach).to_numpy())
    stop = np.searchsorted(times, (rows.time + reach).to_numpy(), "right")
    pairs, first, stop = rows[first < stop].copy(), first[first < stop], stop[first < stop]
    pairs.insert(0, "site", site.site.iloc[0])
    pairs["site_latitude"], pairs["site_longitude"] = latitude, longitude
    pairs["measurements"] = stop - first
    for name in TARGETS:
        total = np.r_[0, np.cumsum(site[name].fillna(0))]
        count = np.r_[0, np.cumsum(site[name].notna())]
        with np.errstate(invalid="ignore"):
            pairs[f"{name}_ground"] = (total[stop] - total[first]) / (count[stop] - count[first])
    middle = site.iloc[(first + stop) // 2]
    for key in ("site_hpa", *(f"{name}_prior" for name in TARGETS)):
        pairs[key] = middle[key].to_numpy() if key in middle else np.nan
    return pairs[_comparable(pairs).any(axis=1)]


def _comparable(pairs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({n: pairs[n].notna() & pairs[f"{n}_ground"].notna() for n in TARGETS})


def _nearest(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each gas of a sounding with only the nearest site that measured it."""
    east = near_longitude(pairs.longitude, pairs.site_longitude) - pairs.site_longitude
    east = east * np.cos(np.radians(pairs.site_latitude))
    distance = np.hypot(east, pairs.latitude - pairs.site_latitude).to_numpy()
    pairs = pairs.iloc[np.argsort(distance, kind="stable")].rename_axis("row").reset_index()
    for name, comparable in _comparable(pairs).items():
        is_farther = comparable & pairs.row.where(comparable).duplicated()
        pairs.loc[is_farther, f"{name}_ground"] = np.nan
    return pairs[_comparable(pairs).any(axis=1)].sort_values("row", kind="stable")


def _smoothed(pairs: pd.DataFrame, piece: SoundingPiece) -> pd.DataFrame:
    """The pairs with each gas's `_reference`: the ground's value, through any kernel."""
    rows, site_hpa = pairs.pop("row").to_numpy(), pairs.pop("site_hpa").to_numpy(float)
    pairs["product"], pairs["kernel"] = piece.product, False
    for name in TARGETS:
        ground, shapes = pairs[f"{name}_ground"].to_numpy(), pairs.pop(f"{name}_prior")
        smoothed = np.full(len(pairs), np.nan)
        if shapes.notna().any() and (kernels := piece.kernels(name, rows)):
            smoothed = through_kernels(kernels, ground, shapes, site_hpa)
        pairs[f"{name}_reference"] = np.where(np.isnan(smoothed), ground, smoothed)
        pairs["kernel"] |= np.isfinite(smoothed) & pairs[name].notna()
    return pairs


def _no_pairs(
    options: Validate, tally: Tally, times: list[pd.Timestamp], ground: pd.DataFrame
) -> FanyanError:
    problem = Note(
        "No sounding is within {reach.degrees:g} degrees and {reach.hours:g} h of a reference.",
        reach=options,
    )
    notes = [problem, *(note for note in tally.notes() if not note.important)]
    if times:
        days = [t.date() for t in (min(times), max(times), *ground.time.iloc[[0, -1]])]
        advice = Note(
            "The others are from {days[0]} to {days[1]}, and the references from {days[2]} to "
            "{days[3]}. Times with no zone are read as UTC, so give any other in the header, as in "
            "time (UTC+8). Or widen {--degrees} or {--hours}.",
            days=days,
        )
        notes.append(advice)
    return FanyanError(sentences(notes))
