"""The paper's forecasters: networks on z-scored, linearly gap-filled concentrations."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

import numpy as np

from fanyan.chl.inputs.series import Series, evenly, steps_after
from fanyan.chl.models.past import Past, replay
from fanyan.core.options import Budget
from fanyan.learn import onnx
from fanyan.learn.models import Model
from fanyan.learn.onnx import device_after_training
from fanyan.notes import tr
from fanyan.options import Device

if TYPE_CHECKING:
    import torch

Kind = Literal["LSTM", "GRU", "CNN", "attention GRU"]
Optimizer = Literal["Adam", "SGD"]
REGIONS = 5  # along each side of the grid, as in the paper
_CHUNK_PIXELS = 4096  # forecast at once, which bounds the memory
# The paper gives none of these, so they are judgements.
WINDOW = 12  # steps that a network reads
_RATES, _LARGEST_GRADIENT = {"Adam": 2e-3, "SGD": 0.1}, 5.0
_BATCH_MAPS, _BATCH_PIXELS = 8, 32  # several maps, so that a batch mixes seasons
_STOPPING_PARTS = 7  # the last of so many parts of the steps decides when training stops
_FLOOR_QUANTILE = 0.001  # the least forecast, since a z-score can mean less than nothing
_ERROR_ORIGINS = 48  # from which the LSTM's errors are summed for the attention
# For each budget: hidden units, rows in an epoch, most epochs, and epochs to wait for a gain.
SIZES = {"quick": (32, 24_000, 30, 5), "paper": (64, 160_000, 100, 15)}


class Training(NamedTuple):
    """What every method is built from: the options of the same names."""

    leads: int
    budget: Budget = "quick"
    device: Device = "cpu"
    seed: int = 0


class NetworkForecaster(Model):
    """An LSTM, GRU or CNN, shared by all pixels, and stored as ONNX.

    It learns from observed values only, and stops early on the last seventh of its own steps.

    Attributes
    ----------
    mean_, spread_, floor_
        In mg m-3: what makes the z-scores, and the least that is forecast.
    curve_
        Each epoch's RMSE on the steps that decide when to stop, in mg m-3.
    """

    stored: ClassVar[tuple[str, ...]] = ("mean_", "spread_", "floor_", "curve_", "network_")
    constants = {"window": WINDOW, "regions": REGIONS}

    def __init__(self, kind: Kind, training: Training, optimizer: Optimizer = "Adam") -> None:
        self.kind, self.training, self.optimizer = kind, training, optimizer
        self.seconds = 0.0  # of training alone, since the first network also pays to load torch

    def fit(self, series: Series) -> Self:
        import torch

        from fanyan.learn.training import Step, outputs, seeded, train

        observed = 10 ** series.logs[np.isfinite(series.logs)]
        self.mean_, self.spread_ = float(observed.mean()), float(observed.std()) or 1.0
        self.floor_ = float(np.quantile(observed, _FLOOR_QUANTILE))
        width, rows, epochs, patience = SIZES[self.training.budget]
        *inputs, targets = self._examples(series, rows)
        stop = len(targets) - max(len(targets) // _STOPPING_PARTS, 1)
        with seeded(self.training.seed):
            module = self._module(width)

        def loss(*batch: torch.Tensor) -> torch.Tensor:
            seen = ~batch[-1].isnan()
            return ((module(*batch[:-1]) - batch[-1].nan_to_num()) ** 2 * seen).mean()

        def error() -> float:
            estimates = outputs(module, *(array[stop:] for array in inputs), size=4)
            return float(np.mean(np.nan_to_num(estimates - targets[stop:]) ** 2))

        def batches(random: np.random.Generator) -> Iterator[list[np.ndarray]]:
            order = random.permutation(targets.shape[1])
            for pixels in np.array_split(order, math.ceil(len(order) / _BATCH_PIXELS)):
                for maps in np.array_split(random.permutation(stop), math.ceil(stop / _BATCH_MAPS)):
                    at = np.ix_(maps, pixels)
                    yield [inputs[0][at], *(shared[maps] for shared in inputs[1:]), targets[at]]

        rate = _RATES[self.optimizer]
        optimizer = getattr(torch.optim, self.optimizer)(module.parameters(), rate)
        start = time.perf_counter()
        history = train(
            module,
            [Step(optimizer, loss, clip=_LARGEST_GRADIENT)],
            batches,
            epochs=epochs,
            validate=error,
            patience=patience,
            device=self.training.device,
            seed=self.training.seed,
            label=tr("Training the {network.kind} with {network.optimizer}", network=self),
        )
        self.seconds += time.perf_counter() - start
        self.curve_ = np.sqrt(history.validation) * self.spread_
        self.network_ = onnx.export(module, *(a[:1] for a in inputs), free=[(1,)] * len(inputs))
        return self

    def forecast(self, past: Past) -> np.ndarray:
        """Log10 forecasts from the origin, as (leads, pixels)."""
        window, water, pixels = self._window(past.logs), past.water, np.arange(past.logs.shape[1])
        shared = self._map_inputs(window, water)
        device = device_after_training(self.training.device)
        parts = []
        for part in np.array_split(pixels, math.ceil(len(pixels) / _CHUNK_PIXELS)):
            inputs = (array[None] for array in (self._pixel_input(window, water, part), *shared))
            parts.append(onnx.evaluate(self.network_, *inputs, device=device)[0][0])
        return np.log10((np.concatenate(parts).T * self.spread_ + self.mean_).clip(self.floor_))

    def _module(self, width: int) -> torch.nn.Module:
        from fanyan.chl.models.architectures import CNN, GRU, LSTM

        if self.kind == "CNN":
            return CNN(WINDOW, width, self.training.leads)
        return {"LSTM": LSTM, "GRU": GRU}[self.kind](width, self.training.leads)

    def _window(self, logs: np.ndarray) -> np.ndarray:
        """Filled z-scores of the last steps, as (pixels, steps)."""
        recent = fill_gaps(self._z_scores(logs[-2 * WINDOW :]))[-WINDOW:]
        return np.pad(recent, [(WINDOW - len(recent), 0), (0, 0)], "edge").T

    def _z_scores(self, logs: np.ndarray) -> np.ndarray:
        return (10**logs - self.mean_) / self.spread_

    def _pixel_input(self, window: np.ndarray, water: np.ndarray, at: np.ndarray) -> np.ndarray:
        """What the network reads for each of these pixels: its series, or its patch's."""
        if self.kind != "CNN":
            return window[at]
        return window[_patches(water.tobytes(), water.shape)[at]].transpose(0, 3, 1, 2)

    def _map_inputs(self, window: np.ndarray, water: np.ndarray) -> list[np.ndarray]:
        """Any inputs that are the same for every pixel of a map."""
        return []

    def _examples(self, series: Series, rows: int) -> list[np.ndarray]:
        """The inputs and then the targets, each with a first axis of origins."""
        origins = evenly(np.arange(WINDOW - 1, len(series) - 1), rows // _BATCH_PIXELS)
        pixels, leads = series.logs.shape[1], self.training.leads
        random, examples = np.random.default_rng(self.training.seed), []
        for origin in origins:
            at = random.permutation(pixels)[: rows // len(origins)]
            ahead = self._z_scores(steps_after(series.logs, origin, leads)[:, at])
            window = self._window(series.logs[: origin + 1])
            inputs = self._pixel_input(window, series.water, at)
            examples.append([inputs, *self._map_inputs(window, series.water), ahead.T])
        return [np.stack(arrays) for arrays in zip(*examples, strict=True)]


class AttentionForecaster(NetworkForecaster):
    """The paper's attention GRU. `errors_` is its heat map, south row first, NaN without water."""

    stored = ("errors_",)

    def __init__(self, training: Training) -> None:
        super().__init__("attention GRU", training)

    def fit(self, series: Series) -> Self:
        lstm = NetworkForecaster("LSTM", self.training).fit(series)
        errors = np.zeros(series.logs.shape[1])
        for past in replay(series, evenly(np.arange(WINDOW - 1, len(series) - 1), _ERROR_ORIGINS)):
            estimate, observed = lstm.forecast(past)[0], series.logs[past.origin + 1]
            errors += np.nan_to_num(abs(10**estimate - 10**observed))
        self.errors_, self.seconds = region_weights(errors, series.water), lstm.seconds
        return super().fit(series)

    def _module(self, width: int) -> torch.nn.Module:
        from fanyan.chl.models.architectures import AttentionGRU

        return AttentionGRU(self.errors_[np.isfinite(self.errors_)], width, self.training.leads)

    def _map_inputs(self, window: np.ndarray, water: np.ndarray) -> list[np.ndarray]:
        region = _regions(water)
        sizes = np.bincount(region)
        sums = np.stack([np.bincount(region, step) for step in window.T], axis=1)
        return [(sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)]


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """Interpolate each column linearly, and hold its end values. An empty one becomes 0."""
    steps, seen = np.arange(len(values), dtype=np.int16)[:, None], np.isfinite(values)
    before = np.maximum.accumulate(np.where(seen, steps, -1))
    after = np.minimum.accumulate(np.where(seen, steps, len(values))[::-1])[::-1]
    before = np.where(before < 0, after, before)
    after = np.where(after == len(values), before, after)
    low, high = (np.take_along_axis(values, end % len(values), 0) for end in (before, after))
    return np.nan_to_num(low + (high - low) * (steps - before) / (after - before).clip(1))


def region_weights(errors: np.ndarray, water: np.ndarray) -> np.ndarray:
    """The pixels' errors summed over 5 x 5 regions, and scaled so that they run from 0 to 1."""
    region = _regions(water)
    sums = np.bincount(region, errors, REGIONS**2)
    sums[np.bincount(region, minlength=REGIONS**2) == 0] = np.nan
    low, high = np.nanmin(sums), np.nanmax(sums)
    scaled = (sums - low) / (high - low) if high > low else np.where(np.isnan(sums), np.nan, 1)
    return scaled.reshape(REGIONS, REGIONS)


def _regions(water: np.ndarray) -> np.ndarray:
    """The region of each water pixel, numbered row by row."""
    rows, columns = np.nonzero(water)
    return rows * REGIONS // water.shape[0] * REGIONS + columns * REGIONS // water.shape[1]


@functools.lru_cache(maxsize=1)
def _patches(mask: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """The 5 x 5 pixels around each. Land and the outside take the nearest water."""
    from scipy import ndimage

    water = np.frombuffer(mask, bool).reshape(shape)
    nearest = ndimage.distance_transform_edt(~water, return_distances=False, return_indices=True)
    numbers = np.pad((water.cumsum().reshape(shape) - 1)[tuple(nearest)], 2, "edge")
    return np.lib.stride_tricks.sliding_window_view(numbers.astype(np.int32), (5, 5))[water]
