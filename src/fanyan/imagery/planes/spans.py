"""Spans: the stretches of a row of pixels that are alike."""

import numpy as np


def find_spans(values: np.ndarray) -> np.ndarray:
    """The row, the first column and the length of each stretch of equal values: (3, spans)."""
    changes = np.empty(values.shape, bool)
    changes[:, :1] = True
    np.not_equal(values[:, 1:], values[:, :-1], out=changes[:, 1:])
    firsts = np.flatnonzero(changes)
    return np.array([*np.divmod(firsts, values.shape[1]), np.diff(firsts, append=values.size)])


def true_spans(mask: np.ndarray) -> np.ndarray:
    """Those of the spans of a mask in which it is true."""
    spans = find_spans(mask)
    return spans.compress(mask[spans[0], spans[1]], axis=1)
