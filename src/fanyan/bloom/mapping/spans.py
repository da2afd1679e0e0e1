"""The patches that a mask's spans make up, and their polygons.

Work on spans follows the length of the outlines, and not the number of pixels.
"""

import numpy as np
import shapely

from fanyan.compiling import compiled

# A span covers the columns from `start` up to `stop`. `total` is any sum over its pixels.
SPAN = np.dtype([("row", np.int64), ("start", np.int64), ("stop", np.int64), ("total", float)])


def joined(spans: np.ndarray) -> np.ndarray:
    """The spans in order, with those that meet end to end made one."""
    spans = spans[np.argsort(spans["row"] << 32 | spans["start"], kind="stable")]
    apart = np.ones(len(spans) + 1, bool)
    apart[1:-1] = (np.diff(spans["row"]) != 0) | (spans["start"][1:] != spans["stop"][:-1])
    whole = spans[apart[:-1]]
    whole["stop"] = spans["stop"][apart[1:]]
    whole["total"] = np.add.reduceat(spans["total"], np.flatnonzero(apart[:-1]))
    return whole


def number_patches(spans: np.ndarray) -> np.ndarray:
    """The patch of each of the `joined` spans, from 0. Pixels must share a side to be in one."""
    patches = np.arange(len(spans))
    _connect(spans["row"].copy(), spans["start"].copy(), spans["stop"].copy(), patches)
    return patches


def patch_polygons(spans: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """The outline of each patch, in columns and rows.

    A span has two sides: that at its start leads down, and that at its stop leads up. Along the
    line between two rows, the n-th side of a patch to arrive is followed by its n-th to leave.
    Where a patch touches itself at a corner, the start counts first, and no ring touches itself.
    """
    order = np.argsort(patches, kind="stable")
    spans, patch = spans[order], patches[order].repeat(2)
    x, rows = np.c_[spans["start"], spans["stop"]].ravel(), spans["row"].repeat(2)
    is_stop = np.arange(len(x)) % 2
    leaving, arriving = rows + is_stop, rows + 1 - is_stop

    def along_lines(y: np.ndarray) -> np.ndarray:
        line = patch * (rows.max(initial=0) + 2) + y
        return np.argsort((line * (x.max(initial=0) + 1) + x) * 2 + is_stop, kind="stable")

    following, walk, ring = np.full((3, len(x)), -1)
    following[along_lines(arriving)] = along_lines(leaving)
    _walk_rings(following, walk, ring)
    turns = walk[x[walk] != x[following[walk]]]
    corners = np.c_[x[turns], arriving[turns], x[following[turns]], arriving[turns]]
    firsts, rings = np.unique(ring[turns], return_inverse=True)
    outlines = shapely.linearrings(corners.reshape(-1, 2), indices=rings.repeat(2))
    return shapely.polygons(outlines, indices=patch[firsts])  # a patch's outer ring is its first


@compiled()
def _connect(rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, patches: np.ndarray) -> None:
    """Union-find: `patches` points each span to an earlier one of its patch, and then to that."""

    def root(span: int) -> int:
        while patches[span] != span:
            patches[span] = patches[patches[span]]
            span = patches[span]
        return span

    upper = lower = 0
    while lower < len(rows):
        gap = rows[lower] - rows[upper]
        if gap == 1 and starts[upper] < stops[lower] and starts[lower] < stops[upper]:
            one, other = root(upper), root(lower)
            patches[max(one, other)] = min(one, other)
        if gap > 1 or (gap == 1 and stops[upper] < stops[lower]):
            upper += 1
        else:
            lower += 1
    count = 0
    for span in range(len(rows)):
        if patches[span] == span:
            patches[span] = count
            count += 1
        else:
            patches[span] = patches[patches[span]]


@compiled()
def _walk_rings(following: np.ndarray, walk: np.ndarray, ring: np.ndarray) -> None:
    """List the sides in `walk`, ring after ring, and give each the first side of its `ring`."""
    steps = 0
    for first in range(len(following)):
        side = first
        while ring[side] < 0:
            walk[steps], ring[side] = side, first
            side = following[side]
            steps += 1
