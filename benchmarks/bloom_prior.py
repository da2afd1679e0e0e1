"""Rebuild the network that `bloom detect` uses and `bloom fit` starts from.

Usage: python benchmarks/bloom_prior.py

It learns from MARIDA's patches and from what `bloom_waters.py` lays over them, and from nothing
else. It takes about twenty minutes on one core, and writes the file that `prior.WEIGHTS` names.
"""

from typing import NamedTuple

import bloom_waters as waters
import numpy as np
import rasterio
import torch
from measure import DATA
from rasterio.crs import CRS
from rasterio.transform import from_origin
from safetensors.numpy import save_file
from scipy import optimize, special

from fanyan.bloom.models import prior
from fanyan.bloom.models.prior import DISCOLOURED, FLOATING, NETWORK, NO_BLOOM, Prior
from fanyan.bloom.options import SceneOptions
from fanyan.bloom.water.contrast import MIDDLE, WIDE
from fanyan.bloom.water.descriptions import RED_EDGE, SPECTRA, SWIR, describe, features
from fanyan.bloom.water.masks import Flag, dilate
from fanyan.bloom.water.overview import BANDS, CELL, EXTRA_BANDS, Overview, inner
from fanyan.imagery.grids import Grid, grown
from fanyan.imagery.scenes import Scene
from fanyan.learn.training import Step, cosine_rate, flat_weights, train

SARGASSUM, UNKNOWN = (2, 3), -1
# How many scenes of each setting are simulated. With fewer, a network learns the scenes by heart.
SCENES = {"sea": 36_000, "lake": 12_000, "fields": 1500, "reef": 7500, "estuary": 15_000}
SCENES |= {"wide": 10_000, "shelf": 9000}
BAND_COUNTS = dict.fromkeys(["lake", "shelf"], (4, 6, 6, 6))  # where none is given, 4 or 6
BAND_COUNTS |= dict.fromkeys(["reef", "estuary"], (4, 4, 6))
SIZE = 128  # pixels on a side of each
SURFACE_LIFT = 0.03  # of NIR over red
SKIES = 8  # under which each real patch is shown
BLOOM_SCENES = 0.5
# The most pixels that are drawn from a scene: anywhere, where it stands out, and in or by a bloom.
ANY, LIFTED, BLOOMS = 30, 35, 45
FRINGE = 4  # pixels around a bloom, which are drawn as often as those in it
REAL = 16  # times as many are drawn from a real patch
QUIET_WEIGHT = 3  # of a scene with no bloom, a judgement: blooms are rarer at sea than here
ROUNDS = (4, 0.008), (6, 0.006), (9, 0.003)  # the epochs and the learning rate of each
BATCH, DECAY = 1024, 0.04
FIRST_SHARE, EASY_SHARE, HARD_ERROR = 0.2, 0.1, 0.25
TEACHERS, LESSONS, LESSON_STEPS = 4, (10, 0.003), 1500  # the lessons are epochs and a learning rate
SOFTENING = 2  # divides the logits, so that what the teachers are sure of is learned too
STRAYING = -0.2, 0.5  # of the way to another example
OPTIONS = SceneOptions()
REHEARSED = 4000  # descriptions that are shipped for `fit`


class Patch(NamedTuple):
    """One of MARIDA's: its four bands, its labels, and each pixel's class as it is learned."""

    scene: str
    reflectance: np.ndarray
    labels: np.ndarray
    classes: np.ndarray
    open_water: bool


class Examples(NamedTuple):
    """Described pixels with their classes and weights, and the real scene that each lies over."""

    described: np.ndarray
    classes: np.ndarray
    weight: np.ndarray
    scene: np.ndarray

    def where(self, chosen):
        return Examples(*(each[chosen] for each in self))


class SmallOverview(Overview):
    """Of a scene that is one block. For thousands of these, threads would cost the most."""

    def _read_cells(self, block_size, scheduler):
        planes = self._block_means(self.scene.read(), self.scene.grid.whole)
        return planes, np.zeros(planes.shape[1:], np.uint8)


def view_of(reflectance, pixel_m=10):
    """Four or six bands as a detector sees them."""
    bands = (BANDS + EXTRA_BANDS)[: len(reflectance)]
    grid = Grid(
        CRS.from_epsg(32616), from_origin(5e5, 2e6, pixel_m, pixel_m), *reflectance.shape[1:]
    )
    scene = Scene("patch", grid, bands, lambda window, _: reflectance[:, *window.toslices()].copy())
    return SmallOverview(scene, OPTIONS).view(scene.read(grown(grid.whole, CELL)), grid.whole)


def read_patches():
    """What nobody labelled is taken as no bloom, unless it could be weed on the open sea."""
    patches = []
    for path in sorted((DATA / "bloom/marida").glob("*/*_cl.tif")):
        with rasterio.open(path) as marks, rasterio.open(str(path).replace("_cl", "")) as image:
            labels = marks.read(1)
            bands = image.read(masked=True).astype(np.float32).filled(np.nan) * np.float32(1e-4)
        view = view_of(bands)
        blue, _, red, nir = inner(view.excess - view.water[1, :4].repeat(CELL, 1).repeat(CELL, 2))
        land = inner(view.flags) & Flag.LAND > 0
        weedlike = (nir - red > 0.005) & (nir - red > blue / 2) & ~dilate(land, 40)
        weed = np.isin(labels, SARGASSUM)
        unsure = (dilate(weedlike, 1) | dilate(weed, FRINGE)) & (labels == 0)
        classes = np.select([weed, unsure], [FLOATING, UNKNOWN], NO_BLOOM)
        open_water = not land.any() and np.isfinite(bands).all()
        patches.append(Patch(path.parent.name, bands, labels, classes, open_water))
    return patches


def real_examples(patches, random):
    """The patches under other skies, with their labelled pixels drawn class by class."""
    draw = waters.Draws(random, patches[0].labels.shape[0])
    for patch in patches:
        bands = patch.reflectance[[0, 1, 2, 3, 2, 3]]  # the last two are dropped again
        veil = waters.VEIL * min(np.nanquantile(bands[3], 0.05), 0.02)
        made = waters.Made(bands, patch.classes, np.zeros_like(veil))
        for sky in range(SKIES):
            shown = waters.under_another_sky(made, veil, draw) if sky else made
            view = view_of(shown.reflectance[:4])
            chosen = _drawn(view, patch.classes, random, REAL)
            for label in np.unique(patch.labels)[1:]:
                most = REAL * BLOOMS if label in SARGASSUM else 2 * ANY
                chosen |= _some(view.seen & (patch.labels == label), most, random)
            classes = patch.classes[chosen]
            weight = np.where(classes == NO_BLOOM, QUIET_WEIGHT, 1)
            yield _examples(describe(view, chosen), classes, weight, patch.scene)


def simulated_scenes(patches, count, random, setting="sea"):
    """Each scene's patch, its kind of bloom if it has one, and what was made of them."""
    draw, patches = waters.Draws(random, SIZE), [patch for patch in patches if patch.open_water]
    for number, patch in enumerate(patches):
        parts = waters.explain(patch.reflectance)
        for _ in range(number, count, len(patches)):
            top, left = random.integers(len(patch.labels) - SIZE + 1, size=2)
            crop = np.s_[..., top : top + SIZE, left : left + SIZE]
            kind = random.choice(list(waters.KINDS), p=list(waters.KINDS.values()))
            kind = str(kind) if draw.chance(BLOOM_SCENES) else None
            if setting == "lake" and kind:
                kind = draw.one_of(["scum", "scum", "green water"])
            elif setting == "estuary":  # where China's red tides are commonest
                kind = draw.one_of([*["Noctiluca"] * 7, "dinoflagellates", None, None])
            elif setting == "shelf":
                kind = draw.one_of([*["dinoflagellates"] * 3, None])
            elif setting == "wide":
                kind = draw.one_of(["Noctiluca", "Sargassum", "green tide", *[None] * 5])
            elif setting in ("reef", "fields"):
                kind = None
            cropped = [part[crop] for part in parts]
            if setting == "fields":
                made = waters.simulate_fields(*cropped, draw)
            elif setting == "wide":
                made = waters.simulate_wide(*cropped, draw, kind)
            else:
                made = waters.simulate(*cropped, draw, kind, setting)
            made.classes[(made.classes == NO_BLOOM) & (patch.classes[crop] != NO_BLOOM)] = UNKNOWN
            yield patch, kind, made


def simulated_examples(patches, count, random, setting="sea"):
    for patch, kind, made in simulated_scenes(patches, count, random, setting):
        bands = random.choice(BAND_COUNTS.get(setting, [4, 6]))
        view = view_of(made.reflectance[:bands], random.choice([10, 10, 16, 30]))
        if setting == "wide" and random.random() < 0.5:  # as a tinted scene is judged again
            view = view.with_tint()
        chosen = _drawn(view, made.classes, random)
        described = describe(view, chosen)
        if random.random() < 0.5:  # as a part of a larger scene, whose wide water is another
            for level, share in ((WIDE, random.uniform(0.5, 1)), (MIDDLE, random.uniform(-1, 0.5))):
                columns = [
                    *range(4 * level, 4 * level + 4),
                    RED_EDGE.stop + level - 7,
                    SWIR.stop + level - 7,
                ]
                described[:, columns] += max(share, 0) * (made.far - described[:, columns])
            darkest = described[:, SPECTRA][:, -4:]
            darkest[:] = np.minimum(darkest, made.far[:4] - random.uniform(0, 0.003))
        for band in (RED_EDGE, SWIR):  # Landsat has only the one, and GF-6 only the other
            described[random.random(len(described)) < 0.2, band] = np.nan
        yield _examples(described, made.classes[chosen], 1 if kind else QUIET_WEIGHT, patch.scene)


def examples(patches):
    parts = list(real_examples(patches, np.random.default_rng(0)))
    for seed, (setting, count) in enumerate(SCENES.items(), 1):
        parts += simulated_examples(patches, count, np.random.default_rng(seed), setting)
    return joined(parts)


def joined(parts):
    """One set of examples. Plankton so dense that it lifts the NIR as a mat does is floating.

    With no red edge, a faint tide is just darker water, and to teach it would teach false alarms.
    """
    known = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    lift = known.described[:, 3] - known.described[:, 2]
    known.classes[(known.classes > NO_BLOOM) & (lift > SURFACE_LIFT)] = FLOATING
    faint = known.classes == waters.FAINT
    known.classes[faint] = DISCOLOURED * np.isfinite(known.described[faint, RED_EDGE.start])
    return known


def fit(known):
    """The network for these examples, and descriptions for `fit` to rehearse.

    Networks that agree on the examples differ on water that is unlike them, each with false alarms
    of its own. Their mean has few, so the one that is shipped learns to say what their mean says.
    """
    return distil(known, [teach(known, seed) for seed in range(TEACHERS)])


def teach(known, seed):
    """The weights of one network that learns from the examples' own classes.

    After a first look at some of them, it dwells on the hard ones. The easy ones that it still sees
    count for those that it does not, so that its probabilities stay true.
    """
    module, model, random = NETWORK.module(seed), Prior(), np.random.default_rng(seed)
    kept = np.full(len(known.classes), FIRST_SHARE)
    for epochs, rate in ROUNDS:
        rows = np.flatnonzero(random.random(len(kept)) < kept)
        weight = known.weight[rows] / kept[rows]
        _train(module, known.where(rows), weight / weight.mean(), epochs, rate)
        model.weights_ = flat_weights(module)
        errors = np.abs(_chances(model, known) - (known.classes > NO_BLOOM))
        kept = (EASY_SHARE + errors / HARD_ERROR).clip(0, 1)
    return model.weights_


def distil(known, teachers):
    """One network with the teachers' mean logits, on the examples and on water unlike them."""
    module, model, random = NETWORK.module(0), Prior(), np.random.default_rng(0)
    model.weights_ = teachers[0]
    torch.nn.utils.vector_to_parameters(torch.tensor(teachers[0]), module.parameters())

    # Half of the examples are drawn evenly, and half where a network is least sure.
    chance = _chances(model, known)
    doubt = np.sqrt((chance * (1 - chance)).clip(0), dtype=float)
    odds = (doubt / doubt.sum() + 1 / len(doubt)) / 2

    def batches(random):
        for rows in random.choice(len(odds), (LESSON_STEPS, BATCH), p=odds):
            varied = _strayed(prior.in_another_light(known.described[rows], random), random)
            values = features(varied)
            yield values, np.mean([NETWORK.evaluate(each, values) for each in teachers], axis=0)

    def loss(values, logits):
        taught = (logits / SOFTENING).softmax(1)
        return torch.nn.functional.cross_entropy(module(values) / SOFTENING, taught)

    _optimise(module, loss, batches, *LESSONS)
    model.weights_ = flat_weights(module)
    calibrate(model, known)
    return model, known.described[random.choice(len(odds), REHEARSED, False, odds)]


def calibrate(model, known):
    """Shift the odds of a bloom until as many are expected as there are."""
    logits = special.logit(_chances(model, known))

    def surplus(shift):
        return np.average(
            special.expit(logits + shift) - (known.classes > NO_BLOOM), weights=known.weight
        )

    shift = optimize.brentq(surplus, -3, 3, xtol=1e-3)
    model.weights_[NO_BLOOM - NETWORK.sizes[-1]] -= shift  # the last weights are the biases


def _strayed(described, random):
    """Half of the descriptions, each moved some way towards another one or away from it."""
    step = random.uniform(*STRAYING, (len(described), 1)) * random.integers(
        2, size=(len(described), 1)
    )
    bands = described[:, : SWIR.stop]
    bands += step * np.nan_to_num(np.roll(bands, 1, axis=0) - bands)
    return described


def _chances(model, known):
    parts = np.array_split(known.described, 50)
    return np.concatenate([model.bloom(part.astype(np.float32)) for part in parts])


def save(model, rehearsal, path):
    save_file(model.arrays() | {"rehearsal": rehearsal.astype(np.float16)}, path)


def _train(module, known, weight, epochs, rate):
    def batches(random):
        order = random.permutation(len(weight))
        for rows in np.array_split(order, len(order) // BATCH):
            varied = prior.in_another_light(known.described[rows], random)
            yield features(varied), known.classes[rows], weight[rows]

    def loss(values, classes, weight):
        errors = torch.nn.functional.cross_entropy(module(values), classes, reduction="none")
        return (weight * errors).mean()

    _optimise(module, loss, batches, epochs, rate)


def _optimise(module, loss, batches, epochs, rate):
    torch.set_flush_denormal(True)
    optimizer = torch.optim.AdamW(module.parameters(), rate, weight_decay=DECAY, fused=True)
    train(module, [Step(optimizer, loss, cosine_rate)], batches, epochs=epochs)


def _some(mask, most, random):
    """At most so many pixels of a mask."""
    places, chosen = np.flatnonzero(mask), np.zeros(mask.shape, bool)
    chosen.flat[random.choice(places, min(most, len(places)), replace=False)] = True
    return chosen


def _drawn(view, classes, random, times=1):
    """Both sides of a bloom's edge are drawn alike, or the edge would be learned too far in."""
    known = view.seen & (classes != UNKNOWN)
    chosen = _some(known, times * ANY, random)
    chosen |= _some(known & prior.lifted(view), times * LIFTED, random)
    return chosen | _some(known & dilate(classes > NO_BLOOM, FRINGE), BLOOMS, random)


def _examples(described, classes, weight, scene):
    weight, scene = np.full(len(classes), weight, np.float32), np.full(len(classes), scene, "S20")
    return Examples(described.astype(np.float16), classes, weight, scene)


if __name__ == "__main__":
    save(*fit(examples(read_patches())), prior.WEIGHTS)
