"""Bring passes that saw the water at different tides to one level."""

import itertools

import numpy as np
import pandas as pd
import pyproj
from scipy.spatial import KDTree

from fanyan.notes import Note, warning

# Standard deviations, all judgements: a tide that is not known, and what a tide model leaves; the
# mean surface of a pass; and the slope between two passes of the geoid, or of the sea above it.
_TIDE_M, _MODELLED_M, _SURFACE_M = 1.0, 0.15, 0.05
_SLOPES = {"above_geoid": 1e-5, "surface": 5e-5}
_FARTHEST_M = 10_000  # at which two surfaces are compared
_SITE_GAP_DEG = 0.2  # of latitude without a sounding, beyond which the tide is found afresh


def level_passes(soundings: pd.DataFrame) -> tuple[pd.DataFrame, list[Note]]:
    """Take each pass's `water_level` off its depths, and add its doubt to their uncertainty.

    That level is the modelled `tide`, if there is one, plus an offset that makes the surfaces of
    neighbouring passes agree.
    """
    latitude = soundings["latitude"].sort_values()
    site = (latitude.diff() > _SITE_GAP_DEG).cumsum().sort_index()
    passes = soundings.groupby([site, "overpass"])
    tide = soundings["tide"].fillna(passes["tide"].transform("median"))
    soundings = soundings.assign(tide=tide, water_level=tide.fillna(0))
    apart = False
    for _, rows in soundings.groupby(site):
        groups = [group for _, group in rows.groupby("overpass")]
        for group, offset, doubt in zip(groups, *_offsets(groups), strict=True):
            soundings.loc[group.index, "water_level"] += offset
            soundings.loc[group.index, "uncertainty"] = np.hypot(group["uncertainty"], doubt)
            apart |= doubt > _TIDE_M / 3
    soundings["depth"] -= soundings["water_level"]
    count = soundings["overpass"].nunique()
    if tide.notna().any():
        notes = [Note("Depths are below mean sea level, by the tide model in the files.")]
    elif count > 1:
        notes = [Note("Depths are below the mean water level of the {count} passes.", count=count)]
    else:
        notes = [Note("Depths are below the water at the time of the pass: no tide was taken off.")]
    if apart:
        notes.append(
            warning(
                "some passes could not be brought to the level of the others. Their uncertainty "
                "includes the tide."
            )
        )
    return soundings, notes


def _offsets(passes: list[pd.DataFrame]) -> tuple[np.ndarray, np.ndarray]:
    """Each pass's offset by weighted least squares, and its standard error about the datum."""
    modelled = np.array([rows["tide"].notna().any() for rows in passes])
    precision = np.diag(np.where(modelled, _MODELLED_M, _TIDE_M) ** -2.0)
    pull = np.zeros(len(passes))
    to_space = pyproj.Transformer.from_crs(4979, 4978, always_xy=True).transform
    places = [np.transpose(to_space(p["longitude"], p["latitude"], [0] * len(p))) for p in passes]
    trees = [KDTree(place) for place in places]
    levels = [rows[list(_SLOPES)].sub(rows["water_level"], axis=0).to_numpy() for rows in passes]
    for one, other in itertools.combinations(range(len(passes)), 2):
        distance, nearest = trees[other].query(places[one])
        close = distance <= min(np.quantile(distance, 1 / 4), _FARTHEST_M)
        differences = levels[one][close] - levels[other][nearest[close]]
        for difference, slope in zip(differences.T, _SLOPES.values(), strict=True):
            if np.isfinite(difference).any():
                weight = 1 / (_SURFACE_M**2 + (slope * np.median(distance[close])) ** 2)
                pair = np.zeros(len(passes))
                pair[[one, other]] = 1, -1
                precision += weight * np.outer(pair, pair)
                pull += weight * np.nanmedian(difference) * pair
                break
    covariance = np.linalg.inv(precision)
    about = np.eye(len(passes))
    if not modelled.any():  # the datum is then their own mean
        about -= 1 / len(passes)
    return covariance @ pull, np.sqrt(np.abs(np.diag(about @ covariance @ about)))
