"""Any of the paper's networks as a detector: trained on patches, stored and run as ONNX."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
import scipy

from fanyan.bloom.inputs.tiles import Tile
from fanyan.bloom.models.detector import Detector, fit_screen, set_aside
from fanyan.bloom.options import TrainingOptions
from fanyan.bloom.water.contrast import Screen
from fanyan.bloom.water.overview import CELL, TILE, View, inner
from fanyan.learn import onnx

Network = Literal["RTDNet", "UNet", "DeepLab", "HRNet"]

_BLOOM_SHARE = 660 / 1050  # of the paper's patches
# Judgements, where the paper gives no figure:
_LINEAR_EXCESS = 0.02  # of reflectance; a network's input is logarithmic above it
_LEAST_REFLECTANCE = 0.001  # keeps NDVI finite over dark water
_LEAST_PATIENCE = 3  # epochs
_GPU_BATCH = 64  # tiles; on a CPU one at a time is fastest, since it fits the cache


class Schedule(NamedTuple):
    """How a network is trained. `patches` are drawn anew for each epoch."""

    epochs: int
    patches: int
    batch_size: int
    learning_rate: float
    annealed: bool


# The quick sizes and schedule are a judgement of what trains in a minute or so on one core. A size
# is a width, and a depth if the network has one to choose.
_SIZES: dict[str, dict[str, tuple[int, ...]]] = {
    "quick": {"RTDNet": (16, 2), "UNet": (12,), "DeepLab": (16,), "HRNet": (12, 1)},
    "paper": {"RTDNet": (64, 8), "UNet": (64,), "DeepLab": (64,), "HRNet": (32, 4)},
}
SCHEDULES = {
    "quick": Schedule(epochs=12, patches=128, batch_size=4, learning_rate=3e-3, annealed=True),
    "paper": Schedule(epochs=100, patches=1050, batch_size=2, learning_rate=1e-4, annealed=False),
}


class Segmenter(Detector):
    """A network that sees one tile and its margin at a time.

    Tiles are fixed to the scene, so attention over a whole window gives the same answer whatever
    the block. Tiles in which the screen passes nothing are clear water, and are not run.

    Parameters
    ----------
    network, switches
        The name of the torch module, and its keywords. Only `fit` loads torch. A U-Net
        with `attention` is RDU-Net, and so gets NDVI as a fifth input and a loss on the outlines.
    """

    stored = ("screen", "parameters_", "network_")
    constants = {"linear_excess": _LINEAR_EXCESS, "least_reflectance": _LEAST_REFLECTANCE}

    def __init__(self, network: Network, options: TrainingOptions, **switches: bool) -> None:
        super().__init__(options)
        given, usual = options.network_size(), _SIZES[options.budget][network]
        self.size = given[: len(usual)] + usual[len(given) :]
        self.network, self.switches, self.screen = network, switches, Screen()

    def fit(self, tiles: Sequence[Tile]) -> Self:
        """Train and export the network. The torch `module` is kept too, but is not stored."""
        import torch

        from fanyan.bloom.models import networks
        from fanyan.learn.training import Batch, Step, cosine_rate, outputs, seeded, train

        plan = SCHEDULES[self.budget]
        epochs = self.epochs or plan.epochs
        self.screen = fit_screen(tiles)
        tiles = [tile for tile in tiles if tile.bloom.any() or tile.background.any()]
        kept, aside = set_aside(tiles, 0, self.seed)
        with seeded(self.seed):
            module = getattr(networks, self.network)(*self.size, **self.switches)
        module.to(memory_format=torch.channels_last)

        def batches(random: np.random.Generator) -> Iterator[Batch]:
            chosen = _draw(kept, plan.patches, random)
            for start in range(0, len(chosen), plan.batch_size):
                part = chosen[start : start + plan.batch_size]
                yield _unstack([_random_patch(self._example(tile), random) for tile in part])

        def loss(bands: torch.Tensor, truth: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
            logits = module(bands).float()
            total = networks.cross_entropy(logits, truth, known)
            if self.switches.get("attention"):
                total = total + networks.boundary_loss(logits.sigmoid(), truth, known)
            return total

        stopping = _draw(aside, plan.patches // 2, np.random.default_rng(0))

        def error() -> float:
            bands, truth, known = _unstack([self._example(tile) for tile in stopping])
            logits = outputs(module, bands, size=4)
            return float(networks.cross_entropy(*map(torch.tensor, (logits, truth, known))))

        optimizer = torch.optim.Adam(module.parameters(), plan.learning_rate, foreach=True)
        train(
            module,
            [Step(optimizer, loss, cosine_rate if plan.annealed else lambda done: 1.0, clip=1.0)],
            batches,
            epochs=epochs,
            validate=error if stopping else None,
            warmup=epochs // 2 if plan.annealed else 0,
            patience=max(epochs // 5, _LEAST_PATIENCE),
            device=self.device,
            mixed_precision=True,
            seed=self.seed,
        )
        self.module = module
        self.parameters = self.parameters_ = sum(weights.numel() for weights in module.parameters())
        self.network_ = onnx.export(module, self.inputs(kept[0].view)[None])
        return self

    def probability(self, view: View) -> np.ndarray:
        passed = self.screen.passes(view)
        probability = np.zeros(passed.shape, np.float32)
        wanted = [(place, tile) for place, tile in view.tiles() if passed[place].any()]
        device = onnx.device_after_training(self.device)
        batch = 1 if onnx.provider(device).startswith("CPU") else _GPU_BATCH
        for start in range(0, len(wanted), batch):
            places, tiles = zip(*wanted[start : start + batch], strict=True)
            bands = np.stack([self.inputs(tile) for tile in tiles])
            logits = onnx.evaluate(self.network_, bands, device=device)[0]
            for place, values in zip(places, inner(logits[:, 0]), strict=True):
                probability[place] = scipy.special.expit(values)
        return probability

    def inputs(self, view: View) -> np.ndarray:
        """The network's input: the four bands, compressed so that land does not drown the water."""
        values = np.arcsinh(view.excess / _LINEAR_EXCESS)
        if self.switches.get("attention"):
            red, nir = (view.excess[2:] + view.dark[2:, None, None]).clip(_LEAST_REFLECTANCE)
            values = np.concatenate([values, [(nir - red) / (nir + red)]])
        return np.nan_to_num(values, copy=False)

    def feature_maps(self, view: View) -> list[np.ndarray]:
        """A freshly fitted RTDNet's features at three depths, each (channels, rows, columns)."""
        import torch

        features = self.module.features(torch.from_numpy(self.inputs(view)[None]))
        return [inner(features[n][0].detach().numpy()) for n in (0, len(features) // 2, -1)]

    def _example(self, tile: Tile) -> np.ndarray:
        """The input, then the truth, then where the truth is known, which is never the margin."""
        margin = (0, 0), (CELL, CELL), (CELL, CELL)
        labels = np.pad([tile.bloom, tile.bloom | tile.background], margin)
        return np.concatenate([self.inputs(tile.view), labels], dtype=np.float32)


def _draw(tiles: Sequence[Tile], count: int, random: np.random.Generator) -> list[Tile]:
    """Tiles at random, with the paper's share of those that hold blooms."""
    if not tiles:
        return []
    has_bloom = np.array([tile.bloom.any() for tile in tiles], int)
    odds = np.where(has_bloom, _BLOOM_SHARE, 1 - _BLOOM_SHARE) / np.bincount(has_bloom)[has_bloom]
    return [tiles[number] for number in random.choice(len(tiles), count, p=odds / odds.sum())]


def _random_patch(example: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """64 x 64 pixels from anywhere in a tile and its margin, flipped and turned at random."""
    top, left = random.integers(0, 2 * CELL + 1, 2)
    turns = int(random.integers(4))
    patch = np.rot90(example[:, top : top + TILE, left : left + TILE], turns, (1, 2))
    return patch[:, ::-1] if random.integers(2) else patch


def _unstack(examples: list[np.ndarray]) -> list[np.ndarray]:
    """A batch of examples as its inputs, its truth, and where the truth is known."""
    return np.split(np.stack(examples), [-2, -1], axis=1)
