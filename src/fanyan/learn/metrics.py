"""Scores of estimates against the truth. A score that is undefined is NaN."""

from __future__ import annotations

import numpy as np

import fanyan

_DEVIATION_PER_MEDIAN = 1.4826  # of normal errors: their standard deviation over their median size


def regression_scores(truth: np.ndarray, estimate: np.ndarray) -> dict[str, float]:
    """Count, RMSE, MAE, bias (estimate less truth), mean relative error and R2.

    Pairs in which either value is missing are left out.

    >>> regression_scores(np.array([1.0, 3.0]), np.array([2.0, 3.0]))["r2"]
    0.5
    """
    both = np.isfinite(truth) & np.isfinite(estimate)
    truth, error = truth[both].astype(float), (estimate - truth)[both].astype(float)
    return {
        "count": int(both.sum()),
        "rmse": mean(error**2) ** 0.5,
        "mae": mean(np.abs(error)),
        "bias": mean(error),
        "mre": mean(np.abs(error[truth != 0] / truth[truth != 0])),
        "r2": 1 - ratio(mean(error**2), mean((truth - mean(truth)) ** 2)),
    }


def detection_scores(
    truth: np.ndarray, detected: np.ndarray, counts: np.ndarray | None = None
) -> dict[str, float]:
    """Count, precision, recall, F1 and IoU of two boolean arrays, each pair taken `counts` times.

    >>> detection_scores(np.array([True, False]), np.array([True, True]), np.array([3, 1]))["iou"]
    0.75
    """
    counts = np.ones(truth.shape, int) if counts is None else counts
    hits, true, positive = (float((counts * a).sum()) for a in (truth & detected, truth, detected))
    return {
        "count": round(float(counts.sum())),
        "precision": ratio(hits, positive),
        "recall": ratio(hits, true),
        "f1": ratio(2 * hits, true + positive),
        "iou": ratio(hits, true + positive - hits),
    }


def coverage(truth: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    """The share of true values inside their intervals, among those that have one."""
    known = np.isfinite(truth) & ~np.isnan(lower) & ~np.isnan(upper)
    return mean(((lower <= truth) & (truth <= upper))[known])


def robust_spread(errors: np.ndarray) -> float:
    """The standard deviation about zero of normal errors, which a few wild ones do not move."""
    return _DEVIATION_PER_MEDIAN * float(np.median(np.abs(errors)))


def rms(values: np.ndarray | fanyan.hints.Series) -> float:
    """The root mean square. In a pandas Series, missing values are left out."""
    return float(np.sqrt(np.mean(values**2)))


def mean(values: np.ndarray) -> float:
    """The mean, or NaN of nothing."""
    return ratio(float(np.sum(values)), np.size(values))


def ratio(part: float, whole: float) -> float:
    """The quotient, or NaN when the whole is zero."""
    return part / whole if whole else np.nan
