"""Labelled tiles: how they are cut from a scene, and the folds that keep scenes or blocks whole."""

import copy
import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fanyan.bloom.inputs.labels import BACKGROUND, BLOOM, PRESUMED, UNLABELLED, MaskReader
from fanyan.bloom.water.overview import BLOCK, CELL, TILE, Overview, View, inner
from fanyan.imagery.grids import Grid, grown
from fanyan.imagery.scenes import day_of
from fanyan.learn.folds import grouped_folds

MAX_TILES = 6000  # about 0.7 GB
_BUSY_NIR_RANGE = 0.03  # a judgement: water whose NIR varies more than this has something on it
_FEWEST_SCENES = 3  # with blooms; fewer would leave a fold to learn from a single scene
_BLOCK_SIDES = (1024, 512, 256, 128, 64)  # pixels; the largest that gives enough blocks is used


@dataclass(frozen=True, eq=False)
class Tile:
    """64 x 64 pixels of an image, with their labels.

    Attributes
    ----------
    labels
        A code for each pixel: `UNLABELLED`, `BLOOM`, `BACKGROUND` or `PRESUMED`.
    scene
        The name of the acquisition, which several cropped images may share.
    image, row, column
        The name of its image, and its first pixel there.
    place
        Its centre in map coordinates, in units of pixels.
    grid, date
        Those of its image. The date is empty if it is unknown.
    weight
        How many tiles it stands for, where a large scene was sampled.
    """

    view: View
    labels: np.ndarray
    scene: str
    image: str
    row: int
    column: int
    place: tuple[float, float]
    grid: Grid
    date: str
    weight: float = 1.0

    @property
    def bloom(self) -> np.ndarray:
        """The bloom pixels that can be learned from: those that no mask hides."""
        return (self.labels == BLOOM) & self.view.seen

    @property
    def background(self) -> np.ndarray:
        """The same for the background, labelled or presumed."""
        return ((self.labels == BACKGROUND) | (self.labels == PRESUMED)) & self.view.seen


class Folds(NamedTuple):
    """A fold for each tile. `block_pixels` is None when the folds are made of whole scenes."""

    fold: np.ndarray
    block_pixels: int | None


def cut_tiles(
    overview: Overview, people: Sequence[MaskReader], *, scene: str, presume: bool, most: int
) -> tuple[list[Tile], np.ndarray]:
    """The labelled tiles of an overview's image, merged by vote, and the people's `pair_votes`.

    Parameters
    ----------
    people
        The labels of each person who drew the image.
    scene
        The name of the acquisition that the image is part of.
    presume
        Whether unlabelled water is background.
    most
        An image with more tiles is sampled in three strata, so that the rare ones are kept: tiles
        with blooms, with something else on the water, and calm ones.
    """
    image = overview.scene
    date = str(day_of(image) or "")
    strata: list[list[tuple[float, Tile]]] = [[], [], []]
    counts, votes, random = [0, 0, 0], np.zeros(3, int), np.random.default_rng(0)
    for window in image.grid.blocks(BLOCK):
        masks = np.stack([read(window) for read in people])
        if presume:
            masks[masks == UNLABELLED] = PRESUMED
        if not masks.any():
            continue
        votes += pair_votes(masks)
        view = overview.view(image.read(grown(window, CELL)), window)
        labels = np.zeros(view.seen.shape, np.uint8)
        labels[: window.height, : window.width] = majority(masks)
        labels[np.isnan(inner(view.excess)[0]) | ((labels == PRESUMED) & ~view.seen)] = UNLABELLED
        for (rows, columns), part in view.tiles():
            if not labels[rows, columns].any():
                continue
            row, column = window.row_off + rows.start, window.col_off + columns.start
            centre = image.grid.places(np.array(row + TILE / 2), np.array(column + TILE / 2))
            x, y = np.divide(centre, abs(image.grid.transform.determinant) ** 0.5)
            kept = copy.deepcopy(part)  # so that the block can be freed
            where = scene, image.name, row, column, (x, y), image.grid, date
            tile = Tile(kept, labels[rows, columns].copy(), *where)
            stratum = _stratum(tile)
            counts[stratum] += 1
            # Each stratum is a heap by a random rank, and the fullest one gives way.
            heapq.heappush(strata[stratum], (random.random(), tile))
            if sum(map(len, strata)) > max(most, len(strata)):
                heapq.heappop(max(strata, key=len))
    tiles: list[Tile] = []
    for heap, count in zip(strata, counts, strict=True):
        tiles += [replace(tile, weight=count / len(heap)) for _, tile in heap]
    return sorted(tiles, key=lambda tile: (tile.row, tile.column)), votes


def majority(masks: np.ndarray) -> np.ndarray:
    """Each pixel's majority among the people, on the first axis, who labelled it. Ties get none."""
    blooms, stated, presumed = ((masks == code).sum(0) for code in (BLOOM, BACKGROUND, PRESUMED))
    outcomes = [blooms > stated + presumed, blooms == stated + presumed, stated > 0]
    return np.select(outcomes, [BLOOM, UNLABELLED, BACKGROUND], PRESUMED)


def pair_votes(masks: np.ndarray) -> np.ndarray:
    """Over every pair of people: how many shared pixels neither, one or both called bloom."""
    counts = np.zeros(3, int)
    for first, second in itertools.combinations(masks, 2):
        shared = (first != UNLABELLED) & (second != UNLABELLED)
        votes = (first[shared] == BLOOM).astype(int) + (second[shared] == BLOOM)
        counts += np.bincount(votes, minlength=3)
    return counts


def make_folds(tiles: Sequence[Tile], *, count: int, seed: int) -> Folds:
    """`count` folds of whole scenes or, with blooms in too few, of the largest blocks that do.

    Groups with blooms are dealt first, so that every fold has some. With blooms in one tile only
    there is one fold.
    """
    has_bloom = np.array([tile.bloom.any() for tile in tiles])
    _, scenes = np.unique([tile.scene for tile in tiles], return_inverse=True)
    groups, side = scenes, None
    if len(set(scenes[has_bloom])) < _FEWEST_SCENES:
        places = np.array([tile.place for tile in tiles])
        for side in _BLOCK_SIDES:
            _, groups = np.unique(np.c_[scenes, places // side], axis=0, return_inverse=True)
            if len(set(groups[has_bloom])) >= 2 * count:
                break
    with_blooms = np.isin(groups, groups[has_bloom])
    count = min(count, len(set(groups[has_bloom])))
    fold = np.zeros(len(tiles), int)
    for part in (with_blooms, ~with_blooms):
        if part.any() and count:
            fold[part] = grouped_folds(groups[part], count=count, seed=seed)
    return Folds(fold, side)


def _stratum(tile: Tile) -> int:
    """0 with blooms, 1 with something else on the water, and 2 if calm."""
    if (tile.labels == BLOOM).any():
        return 0
    nir = inner(tile.view.excess)[3, tile.view.seen]
    return 1 if nir.size and np.ptp(nir) > _BUSY_NIR_RANGE else 2
