"""Training the paper's convolutional network, and the Bayesian search for its settings."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Literal, Self

import numpy as np

from fanyan.core.options import Device
from fanyan.files.checkpoints import next_checkpoint
from fanyan.files.writing import new_file
from fanyan.learn.models import Model, Scaler
from fanyan.learn.onnx import device_after_training, evaluate, export
from fanyan.notes import tr
from fanyan.progress import track


@dataclass(frozen=True)
class Hyperparameters:
    """How a network is built and trained. The defaults are the paper's Table 2."""

    learning_rate: float = 1e-5
    epochs: int = 800
    batch_size: int = 64
    kernels: int = 4
    kernel_size: int = 9
    layers: int = 3
    activation: Literal["ReLU", "Sigmoid"] = "ReLU"


# The paper's Table 1.
SEARCH_SPACE: dict[str, tuple] = {
    "learning_rate": (1e-5, 1e-4, 1e-3),
    "epochs": (200, 400, 600, 800, 1000),
    "batch_size": (16, 32, 64, 128),
    "kernels": (2, 4, 6),
    "kernel_size": (3, 5, 7, 9, 11),
    "layers": (3, 4, 5),
    "activation": ("ReLU", "Sigmoid"),
}
_ARCHITECTURE = "layers", "kernels", "kernel_size", "activation"  # what `SpectrumCNN` takes


class RangeScaler(Scaler):
    """Scales each column to -1..1 (the paper's equation 1)."""

    renamed = {"mean_": "middle_", "spread_": "half_"}

    def fit(self, values: np.ndarray) -> Self:
        self.mean_ = (values.max(0) + values.min(0)) / 2
        self.spread_ = np.where(np.ptp(values, 0) > 0, np.ptp(values, 0) / 2, 1)
        return self


@dataclass(eq=False)
class Convolution(Model):
    """A `SpectrumCNN`, trained with Adam on the mean absolute error, and stored as ONNX.

    Parameters
    ----------
    conditions
        How many of the last features are not part of the spectrum.

    Attributes
    ----------
    curves_
        R2 over (epoch, training or set aside, target).
    epoch_, score_
        The epoch that was kept, for its mean R2 on the rows set aside, and that R2.
    """

    conditions: int
    settings: Hyperparameters
    device: Device = "cpu"
    seed: int = 0
    stored = ("inputs", "targets", "curves_", "epoch_", "score_", "network_")

    def __post_init__(self) -> None:
        self.inputs, self.targets = RangeScaler(), RangeScaler()

    def fit(self, features: np.ndarray, target: np.ndarray, aside: np.ndarray) -> Self:
        """Train on (row, feature) and (row, target). `aside` marks the rows that pick the epoch."""
        import torch

        from fanyan.gas.models.network import SpectrumCNN
        from fanyan.learn.training import Step, minibatches, outputs, seeded, train

        x = self.inputs.fit(features[~aside]).transform(features).astype(np.float32)
        y = self.targets.fit(target[~aside]).transform(target).astype(np.float32)
        shape = {name: getattr(self.settings, name) for name in _ARCHITECTURE}
        with seeded(self.seed):
            module = SpectrumCNN(x.shape[1] - self.conditions, self.conditions, y.shape[1], **shape)
        # As a buffer the curves are saved with each checkpoint.
        curves = torch.full((self.settings.epochs, 2, y.shape[1]), np.nan)
        module.register_buffer("curves", curves)
        scored = np.flatnonzero(~aside)[: aside.sum()], np.flatnonzero(aside)
        latest: list[np.ndarray] = []

        def r2(rows: np.ndarray) -> np.ndarray:
            return 1 - np.mean((outputs(module, x[rows]) - y[rows]) ** 2, 0) / y[rows].var(0)

        def error() -> float:
            scores, curves = np.array(list(map(r2, scored))), module.get_buffer("curves")
            curves[curves[:, 0, 0].isnan().int().argmax()] = torch.as_tensor(scores)
            latest[:] = [curves.cpu().numpy().copy()]  # the buffer will go back to the best epoch
            return float(1 - scores[1].mean())

        optimizer = torch.optim.Adam(module.parameters(), self.settings.learning_rate, fused=True)
        history = train(
            module,
            [Step(optimizer, lambda x, y: torch.nn.functional.l1_loss(module(x), y), self._rate)],
            minibatches(x[~aside], y[~aside], size=self.settings.batch_size),
            epochs=self.settings.epochs,
            validate=error,
            device=self.device,
            seed=self.seed,
            label=tr("Training the CNN"),
        )
        self.curves_ = latest[0] if latest else module.get_buffer("curves").numpy()
        self.epoch_ = history.best_epoch + 1
        self.score_ = 1 - history.validation[history.best_epoch]
        self.network_ = export(module, x[:2])
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The targets, over (row, target)."""
        device = device_after_training(self.device)
        scaled = self.inputs.transform(features).astype(np.float32)
        outputs = evaluate(self.network_, scaled, device=device, threads=0)
        return self.targets.inverse_transform(outputs[0].astype(float))

    def _rate(self, done: float) -> float:
        """A rate above the paper's is brought down towards the end, or the loss never settles."""
        papers_share = Hyperparameters.learning_rate / self.settings.learning_rate
        return max(min(1, 2 * (1 - done)), papers_share)


@dataclass(eq=False)
class Search(Model):
    """Bayesian optimisation with a Gaussian process over `SEARCH_SPACE`.

    Parameters
    ----------
    best
        The network to start from, which the best one then replaces.
    trials, shorten
        How many networks are trained, and what divides the epochs of each.

    Attributes
    ----------
    tried_
        The settings and the R2 of each trial, as bytes of JSON.
    """

    best: Convolution
    trials: int
    shorten: int = 1
    stored = ("best", "tried_")

    def fit(self, features: np.ndarray, target: np.ndarray, aside: np.ndarray) -> Self:
        """As for `Convolution`. The rows set aside also pick the trial."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        at_random = max(self.trials // 3, 2)  # trials before the process has anything to go on
        sampler = optuna.samplers.GPSampler(seed=self.best.seed, n_startup_trials=at_random)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        # Positions in each list are searched, so that the process sees which values are neighbours.
        first, tried = asdict(self.best.settings), []
        study.enqueue_trial({name: SEARCH_SPACE[name].index(first[name]) for name in first})
        for number in track(range(self.trials), tr("Searching")):
            trial, chosen = study.ask(), {}
            for name, values in SEARCH_SPACE.items():
                chosen[name] = values[trial.suggest_int(name, 0, len(values) - 1)]
            chosen["epochs"] = max(chosen["epochs"] // self.shorten, 1)
            network = replace(self.best, settings=Hyperparameters(**chosen))
            _fit_or_resume(network, features, target, aside)
            study.tell(trial, max(network.score_, -1))
            if number == 0 or network.score_ > self.best.score_:
                self.best = network
            tried.append(chosen | {"r2": network.score_})
        self.tried_ = np.frombuffer(json.dumps(tried).encode(), np.uint8)
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        """What the best network gives."""
        return self.best.predict(features)


def _fit_or_resume(network: Convolution, *data: np.ndarray) -> None:
    """Train one network, or take it from the checkpoint of an interrupted search."""
    checkpoint = next_checkpoint(".npz")
    if checkpoint and checkpoint.exists():
        next_checkpoint(".pt")  # the one that its training took
        with np.load(checkpoint) as stored:
            network.restore(dict(stored))
        return
    network.fit(*data)
    if checkpoint:
        with new_file(checkpoint) as draft:
            np.savez(draft, allow_pickle=False, **network.arrays())
