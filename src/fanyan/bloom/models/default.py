"""The shipped network as a detector: as it is for `detect`, and tuned to the labels for `fit`."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from fanyan.bloom.inputs.tiles import Tile
from fanyan.bloom.models import prior
from fanyan.bloom.models.detector import Detector, Selection, fit_screen, sample
from fanyan.bloom.models.prior import NETWORK, Prior
from fanyan.bloom.options import TrainingOptions
from fanyan.bloom.water.contrast import BRIGHTEST, MEAN7, MIDDLE, PIXEL, Screen, places
from fanyan.bloom.water.descriptions import (
    EXTRA_SPECTRA,
    RED_EDGE,
    SPECTRA,
    SWIR,
    describe,
    describe_at,
    features,
)
from fanyan.bloom.water.haze import may_be_tide
from fanyan.bloom.water.masks import is_mat
from fanyan.bloom.water.overview import View, inner

# These settings were developed on MARIDA's scenes and on simulated ones.
_EPOCHS = {"quick": 15, "paper": 100}
_LEARNING_RATE = 0.002  # of Adam
_STEPS, _BATCH = 40, 128  # an epoch's steps, and the labelled pixels of each class in one
_REHEARSED, _REHEARSAL_WEIGHT = 256, 2.0  # in a step, and what each counts beside a labelled pixel
_TRAINING_PIXELS = 60_000  # the most that are drawn of each class
_FEWEST_CLEAR_PIXELS = 200  # of any background, beside a tenth as many as pass the screens
_ODDS = (0.2, 2)  # bounds on the odds of a bloom, since sparse labels say little of its rarity
_MUDDY_SHARE = 0.005  # of the labelled blooms; fewer may be slips of the pen
_SURE_MAT = 0.95
_TINT_IS_BLOOM = 0.7  # likely, and never sure: mud, peat or a poor correction can tint a scene too
_GREY_IS_BLOOM = 0.15  # inside the range of the area, and never mapped
_FOUR_BAND_SHARE = 0.2  # of the labelled pixels, which are shown without their extra bands
_AT_ONCE = 16_384  # pixels, whose descriptions then stay in the processor's cache


class PretrainedNetwork(Detector):
    """The shipped network, on the pixels that may be bloom."""

    stored: ClassVar[tuple[str, ...]] = ("network",)
    parameters = Prior.parameters
    muddy_ = False

    def __init__(self, options: TrainingOptions) -> None:
        super().__init__(options)
        self.network = Prior.shipped()

    def probability(self, view: View) -> np.ndarray:
        """The network doubts a dense mat, which may be land. Not so where that is ruled out.

        It takes a thin tide that fills the scene for haze, so there a bloom stays possible.
        """
        probability = self._judged(view)
        if may_be_tide(view.dark):
            probability = probability.clip(_GREY_IS_BLOOM)
        if view.vouched is not None:
            mat = inner(view.vouched & is_mat(view.excess))
            probability[mat] = probability[mat].clip(_SURE_MAT)
        return probability

    def _judged(self, view: View) -> np.ndarray:
        """A bloom that fills a scene is its dark level too, so a tinted one is judged both ways."""
        probability = self._screened(view)
        if view.tint is None:
            return probability
        return np.maximum(probability, _TINT_IS_BLOOM * self._screened(view.with_tint()))

    def _screened(self, view: View) -> np.ndarray:
        rows, columns = places(self._candidates(view))
        probability = np.zeros(view.flags.shape, np.float32)
        for first in range(0, len(rows), _AT_ONCE):
            some = rows[first : first + _AT_ONCE], columns[first : first + _AT_ONCE]
            described = self._describe(view, *some)
            probability[some] = self.network.believed(described, muddy=self.muddy_)
        return inner(probability)

    def _candidates(self, view: View) -> np.ndarray:
        return self.network.candidates(view)

    def _describe(self, view: View, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return describe_at(view, rows, columns)


class TunedNetwork(PretrainedNetwork):
    """The shipped network, trained further on the labels.

    Meanwhile it rehearses what it said of the blooms and look-alikes that it first learned from.
    So it changes where the labels speak, and still knows a reef that none of them shows.

    Attributes
    ----------
    screen
        Also passes the colour of the labelled blooms, which may be one that the network never saw.
    unlearned_
        The columns of a description that no labelled pixel had, and that are therefore not used.
    muddy_
        Whether labelled blooms had the colour of mud.
    """

    stored = ("screen", "unlearned_")
    optional = ("muddy_",)

    def __init__(self, options: TrainingOptions) -> None:
        super().__init__(options)
        self.screen = Screen()

    def fit(self, tiles: Sequence[Tile]) -> Self:
        def draw(where: Selection, most: int) -> tuple[np.ndarray, float]:
            return sample(tiles, where, most, self.seed, describe)

        def stands_out(tile: Tile) -> np.ndarray:
            return tile.background & (prior.lifted(tile.view) | self.screen.passes(tile.view))

        self.screen = fit_screen(tiles)
        blooms, bloom_count = draw(lambda tile: tile.bloom, _TRAINING_PIXELS)
        others, other_count = draw(stands_out, _TRAINING_PIXELS)
        clear, _ = draw(lambda tile: tile.background, len(others) // 4 + _FEWEST_CLEAR_PIXELS)
        tinted, _ = sample(tiles, _tinted_background, len(clear), self.seed, _describe_with_tint)
        self.unlearned_ = np.isnan(blooms).all(axis=0)
        self.muddy_ = bool(prior.is_mud(blooms).mean() > _MUDDY_SHARE)
        odds = float(np.clip(bloom_count / max(other_count, 1), *_ODDS))
        background = np.concatenate([others, clear, tinted])
        self.network.weights_ = self._train(blooms, background, odds)
        return self

    def probability(self, view: View) -> np.ndarray:
        """The labels have said what a dense mat is in this water."""
        return self._judged(view)

    def _candidates(self, view: View) -> np.ndarray:
        return super()._candidates(view) | self.screen.passes(view)

    def _describe(self, view: View, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        described = describe_at(view, rows, columns)
        described[:, self.unlearned_] = np.nan
        return described

    def _train(self, blooms: np.ndarray, background: np.ndarray, odds: float) -> np.ndarray:
        """The network's new weights, from the descriptions of labelled pixels."""
        import torch
        from torch.nn import functional

        from fanyan.learn.training import Batch, Step, cosine_rate, flat_weights, train

        # A batch holds blooms, blooms inside wide patches, background, and what is rehearsed.
        contrast = self.screen.contrast(blooms[:, SPECTRA].reshape(-1, 10, 4))
        pools = blooms, blooms[contrast >= np.median(contrast)], background, prior.rehearsal()
        sizes = _BATCH, _BATCH // 8, _BATCH, _REHEARSED
        truth, weight = np.repeat([[1, 1, 0], [odds, odds / 2, 1]], sizes[:3], axis=1)

        def batches(random: np.random.Generator) -> Iterator[Batch]:
            parts = [random.choice(pool, _STEPS * n) for pool, n in zip(pools, sizes, strict=True)]
            _widen(parts[1], random)
            for labelled in parts[:3]:
                hidden = random.random((len(labelled), 1)) < _FOUR_BAND_SHARE
                labelled[:, RED_EDGE.start : SWIR.stop] += np.where(hidden, np.nan, 0)
            parts = [prior.in_another_light(part, random) for part in parts]
            said = self.network.classes(parts[3]).reshape(_STEPS, _REHEARSED, -1)
            inputs = [features(part).reshape(_STEPS, -1, NETWORK.sizes[0]) for part in parts]
            for values, earlier in zip(np.hstack(inputs), said, strict=True):
                yield values, truth, weight, earlier

        module = NETWORK.module(self.seed)
        torch.nn.utils.vector_to_parameters(
            torch.tensor(self.network.weights_), module.parameters()
        )

        def loss(*batch: torch.Tensor) -> torch.Tensor:
            values, truth, weight, earlier = batch
            labelled, rehearsed = module(values).split([len(truth), _REHEARSED])
            logits = labelled[:, prior.FLOATING :].logsumexp(1) - labelled[:, prior.NO_BLOOM]
            error = functional.binary_cross_entropy_with_logits(logits, truth, weight)
            return error + _REHEARSAL_WEIGHT * functional.cross_entropy(rehearsed, earlier)

        optimizer = torch.optim.Adam(module.parameters(), _LEARNING_RATE, foreach=True)
        steps, epochs = [Step(optimizer, loss, cosine_rate)], self.epochs or _EPOCHS[self.budget]
        train(module, steps, batches, epochs=epochs, device=self.device, seed=self.seed)
        return flat_weights(module)


def _tinted_background(tile: Tile) -> np.ndarray:
    """Where the labels say that a scene's tint is no bloom."""
    return tile.background & (tile.view.tint is not None)


def _describe_with_tint(view: View, where: np.ndarray) -> np.ndarray:
    return describe(view.with_tint(), where)


def _widen(blooms: np.ndarray, random: np.random.Generator) -> None:
    """Put bloom pixels deep inside a patch, so wide that the nearer water is bloom too."""
    reach = random.integers(MEAN7, MIDDLE + 1, (len(blooms), 1))
    inside = (np.arange(10) <= reach) | (np.arange(10) == BRIGHTEST)
    spectra = blooms[:, SPECTRA].reshape(-1, 10, 4)
    spectra = np.where(inside[..., None], spectra[:, PIXEL, None], spectra)
    blooms[:, SPECTRA] = spectra.reshape(len(blooms), -1)
    for band in (RED_EDGE, SWIR):
        itself = blooms[:, band.start, None]
        blooms[:, band] = np.where(inside[:, EXTRA_SPECTRA], itself, blooms[:, band])
