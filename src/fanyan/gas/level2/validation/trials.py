"""Fitting a bias correction against the ground, and scoring it on sites left out."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from fanyan.errors import FanyanError
from fanyan.files.boxes import near_longitude
from fanyan.gas.level2.correction import FORMAT, Correction, Term
from fanyan.gas.level2.inputs.layouts import FEATURES
from fanyan.gas.physics.atmosphere import TARGETS
from fanyan.learn.metrics import rms
from fanyan.notes import Level, Note, listed, warning

_FEWEST_SITES = 3  # one to score on, and two to choose the terms between
_LEAST_PRESENT = 0.95  # a judgement: the share of pairs that must have a feature
_RANGE = (0.005, 0.995)  # the quantiles within which a feature was seen; a judgement


class Trial(NamedTuple):
    """A gas's correction, and how it did.

    Attributes
    ----------
    held_out
        The `site` of each overpass, and its error `before` and `after` a correction whose terms
        were chosen and fitted without that site and its neighbours.
    """

    correction: Correction
    held_out: pd.DataFrame

    def scores(self) -> dict[str, float]:
        """The RMSE of overpass means, before and after."""
        errors = self.held_out[["before", "after"]]
        return {f"rmse_{when}": rms(e) for when, e in errors.items()}

    @property
    def helps(self) -> bool:
        """Whether it lowers the error of sites that it never saw."""
        return self.scores()["rmse_after"] < self.scores()["rmse_before"]

    def note(self, name: str) -> Note:
        """The verdict on the correction of this gas."""
        values = {"target": TARGETS[name], "terms": [t.feature for t in self.correction.terms]}
        if not self.helps:
            return warning(
                "no bias correction of {target.label} helps at sites left out (an overpass's RMSE "
                "goes from {rmse_before:.2f} to {rmse_after:.2f} {target.unit}), so none is kept.",
                **values,
                **self.scores(),
            )
        values["form"] = Note("a constant")
        if self.correction.terms:
            values["form"] = Note("a constant and terms in {terms}", **values)
        return Note(
            "A bias correction of {target.label} ({form}) lowers an overpass's RMSE at sites left "
            "out from {rmse_before:.2f} to {rmse_after:.2f} {target.unit}.",
            **values,
            **self.scores(),
        )


def fit_corrections(
    pairs: pd.DataFrame, reach_degrees: float
) -> tuple[dict[str, Trial], list[Note]]:
    """A trial for each gas that has enough sites, and the verdicts. Refuses if none has."""
    trials, notes = {}, []
    for name, target in TARGETS.items():
        rows = pairs.dropna(subset=[name, f"{name}_reference"])
        if rows.empty:
            continue
        _check_one_raw_product(rows, name)
        rows = rows.assign(
            error=rows[name] - rows[f"{name}_reference"],
            weight=1 / rows.groupby("overpass").overpass.transform("size"),
            fold=_folds(rows, reach_degrees),
        )
        if rows.fold.nunique() >= _FEWEST_SITES:
            trials[name] = _trial(rows)
            notes.append(trials[name].note(name))
            continue
        problem = warning(
            "A correction of {target.label} needs {fewest} sites that are over {reach:g} degrees "
            "apart, to be scored on sites left out. The pairs have {count}.",
            target=target,
            fewest=_FEWEST_SITES,
            reach=reach_degrees,
            count=rows.fold.nunique(),
        )
        notes.append(problem)
    if not trials:
        raise FanyanError(
            "{problem} Add sites, or leave out {--fit-correction}.",
            problem=notes[0].at(Level.INFORMATION),
        )
    return trials, notes


def write_corrections(trials: dict[str, Trial], path: Path, *, simulated: bool) -> None:
    """Store the corrections that help, with the scores of all."""
    stored = {
        "format": FORMAT,
        "simulated": simulated,
        "gases": {name: asdict(t.correction) for name, t in trials.items() if t.helps},
        "sites_left_out": {name: trial.scores() for name, trial in trials.items()},
    }
    path.write_text(json.dumps(stored, indent=1, ensure_ascii=False), encoding="utf-8")


def _check_one_raw_product(rows: pd.DataFrame, name: str) -> None:
    if f"{name}_correction" in rows and rows[f"{name}_correction"].notna().any():
        raise FanyanError("The soundings are corrected already. Fit on those that are not.")
    if len(products := sorted(set(rows["product"]) - {""})) > 1:
        raise FanyanError(
            "A correction suits one product, but these soundings are from {products}. Take them "
            "one at a time.",
            products=listed(products),
        )


def _folds(rows: pd.DataFrame, reach_degrees: float) -> pd.Series:
    """Sites within reach of one another see the same air and ground, and are left out together."""
    sites = rows.groupby("site")[["site_latitude", "site_longitude"]].median()
    north, east = sites.to_numpy().T
    apart = np.abs([north - north[:, None], near_longitude(east - east[:, None])]).max(0)
    folds = connected_components(apart <= reach_degrees, directed=False)[1]
    return rows.site.map(dict(zip(sites.index, folds, strict=True)))


def _trial(rows: pd.DataFrame) -> Trial:
    present = rows.reindex(columns=FEATURES).notna().mean() >= _LEAST_PRESENT
    features = [name for name in FEATURES if present[name]]
    rows = rows[["site", "product", "overpass", "error", "weight", "fold", *features]]
    after = rows.error.copy()
    for fold, held_out in rows.groupby("fold"):
        after[held_out.index] -= _fit(rows[rows.fold != fold], features).bias(held_out)
    errors = rows.assign(before=rows.error, after=after).groupby(["site", "overpass"])
    return Trial(_fit(rows, features), errors[["before", "after"]].mean().reset_index())


def _fit(rows: pd.DataFrame, features: list[str]) -> Correction:
    """Least squares in which each overpass weighs the same, on the features that carry over."""
    low, high = (rows[features].quantile(share) for share in _RANGE)
    features = [name for name in features if low[name] < high[name]]
    values = rows[features].clip(low[features], high[features], axis=1)
    mean, spread = values.mean(), values.std()
    table = np.c_[np.ones(len(rows)), ((values - mean) / spread).fillna(0), rows.error]
    table = table * np.sqrt(rows.weight.to_numpy())[:, None]
    # Each fold's sums of products are all that a fit or its squared error needs.
    sums = np.array([table[at].T @ table[at] for at in rows.groupby("fold").indices.values()])
    chosen = _choose(sums)
    offset, *slopes = _solve(sums.sum(0), chosen)
    terms = []
    for column, slope in zip(chosen[1:], slopes, strict=True):
        name = features[column - 1]
        terms.append(Term(name, slope / spread[name], mean[name], low[name], high[name]))
    return Correction(offset, terms, rows["product"].max())


def _choose(sums: np.ndarray) -> list[int]:
    """The constant, and then each column that lowers the error of the folds left out.

    The gain must exceed its own standard error over the folds, so that one site cannot carry it.
    """
    chosen, others = [0], list(range(1, sums.shape[1] - 1))
    while others:
        errors = _held_out_errors(sums, chosen)
        gains = np.array([errors - _held_out_errors(sums, [*chosen, other]) for other in others])
        assured = gains.mean(1) - gains.std(1, ddof=1) / np.sqrt(len(sums))
        if assured.max() <= 0:
            break
        chosen.append(others.pop(assured.argmax()))
    return chosen


def _held_out_errors(sums: np.ndarray, columns: list[int]) -> np.ndarray:
    """Each fold's sum of squared errors, under the fit to the others."""
    weights = np.zeros(sums.shape[:2])
    weights[:, columns], weights[:, -1] = _solve(sums.sum(0) - sums, columns), -1
    return np.einsum("fi,fij,fj->f", weights, sums, weights)


def _solve(sums: np.ndarray, columns: Sequence[int]) -> np.ndarray:
    normal = sums[..., columns, :]
    return (np.linalg.pinv(normal[..., columns], hermitian=True) @ normal[..., -1:])[..., 0]
