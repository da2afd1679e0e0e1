"""The accuracy tables of docs/bloom-methods.md.

Usage: python benchmarks/bloom_accuracy.py [pretrained] [labels] [simulated] [marida]

`pretrained` builds three copies of the shipped network, and takes about 35 minutes on one core. The
last two train every other network, and take about 10 each.
"""

import sys
import tempfile
import time
from collections import defaultdict
from itertools import compress, pairwise
from pathlib import Path

import bloom_prior
import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.features
import shapely
from bloom_waters import FAINT
from measure import DATA, print_table

import fanyan
from fanyan.bloom import job, simulation
from fanyan.bloom.evidence import histogram, scores
from fanyan.bloom.models import prior
from fanyan.bloom.models.default import PretrainedNetwork
from fanyan.bloom.models.methods import METHODS, fit_method
from fanyan.bloom.options import Fit, TrainingOptions
from fanyan.bloom.water.descriptions import describe
from fanyan.bloom.water.overview import GF1_PIXEL_M
from fanyan.learn.metrics import detection_scores

READING = {"bands": "blue,green,red,nir", "scale": 1e-4}
SARGASSUM = (2, 3)
LABELS = {"positive": SARGASSUM, "unlabelled": 0}
TRAINING, TESTING = range(100, 106), range(200, 212)  # seeds that no setting was chosen on


def marida_scenes():
    labels = sorted((DATA / "bloom/marida").glob("*/*_cl.tif"))
    images = [path.with_name(path.name.replace("_cl", "")) for path in labels]
    scenes = [path.parent.name for path in labels]
    return pd.DataFrame({"image": images, "labels": labels, "scene": scenes})


def simulated_scenes(folder, seeds):
    rows = [{"image": folder / f"{n}.tif", "labels": folder / f"{n}-labels.tif"} for n in seeds]
    for seed, row in zip(seeds, rows, strict=True):
        simulation.save(simulation.simulate(seed), **row)
    return pd.DataFrame(rows)


def four_scores(found):
    names = {"Precision": "precision", "Recall": "recall", "F1": "f1", "IoU": "iou"}
    return {heading: f"{found[key]:.3f}" for heading, key in names.items()}


def simulated(folder, methods=METHODS):
    """Every method, fitted on six scenes and scored on twelve others."""
    training, testing = (
        job.read(Fit(simulated_scenes(folder, seeds))).tiles for seeds in (TRAINING, TESTING)
    )
    alone = PretrainedNetwork(TrainingOptions())
    found = scores(histogram(testing, [alone.predict(tile.view) for tile in testing]))
    yield {"Method": "`detect`"} | four_scores(found) | {"Parameters": "", "CPU s": ""}
    for name in methods:
        start = time.process_time()
        model = fit_method(name, training, TrainingOptions())
        cost = {"Parameters": f"{model.parameters:,}", "CPU s": round(time.process_time() - start)}
        found = scores(histogram(testing, [model.predict(tile.view) for tile in testing]))
        yield {"Method": name} | four_scores(found) | cost


def marida(folder):
    """The paper's methods, with each of the three scenes that have Sargassum held out in turn."""
    rivals = [name for name in METHODS if name != "default"]  # which has seen these scenes
    options = {"method": rivals[0], "compare": rivals} | LABELS | READING
    run = fanyan.bloom.fit(marida_scenes(), out=folder / "marida", **options)
    print(*run.summary, run.metrics["screen"], run.metrics["masked_blooms"], sep="\n")
    for name, found in run.metrics["methods"].items():
        yield {"Method": name} | four_scores(found)


def mapped(table, mapper):
    """Each image's true classes, its map and its summary."""
    for image, labels in zip(table["image"], table["labels"], strict=True):
        result = mapper(image)
        with rasterio.open(labels) as file:
            yield file.read(1), result.map["bloom"].to_numpy(), result.summary


def simulated_scores(table, mapper):
    truth, bloom, rows = zip(*mapped(table, mapper), strict=True)
    truth, bloom, rows = np.array(truth), np.array(bloom), pd.DataFrame(rows)
    known = truth != simulation.HIDDEN
    km2 = ((truth == 1) & np.isfinite(bloom)).sum(axis=(1, 2)) * GF1_PIXEL_M**2 / 1e6
    held = (rows["bloom_km2_lower"] <= km2) & (km2 <= rows["bloom_km2_upper"])
    return four_scores(detection_scores(truth[known] == 1, bloom[known] == 1)) | {
        "Median area error": f"{np.median(np.abs(rows['bloom_km2'] / km2 - 1)):.0%}",
        "Range holds the area": f"{held.sum()} of {len(held)}",
    }


def labels(folder):
    """The default, taught by different kinds of labels and scored against the whole truth."""
    training, testing = simulated_scenes(folder, TRAINING), simulated_scenes(folder, TESTING)

    def polygons(row, keep=slice(None)):
        with rasterio.open(row.labels) as file:
            bloom = file.read(1) == 1
            shapes = rasterio.features.shapes(bloom.view(np.uint8), bloom, transform=file.transform)
            drawn = sorted((shapely.geometry.shape(s) for s, _ in shapes), key=lambda s: s.area)
            return gpd.GeoDataFrame(geometry=drawn[keep], crs=file.crs)

    kinds = {
        "Dense masks": None,
        "Polygons around every bloom": polygons,
        "Polygons around every second bloom": lambda row: polygons(row, slice(None, None, 2)),
        "The outlines of `detect`, uncorrected": lambda row: (
            fanyan.bloom.detect(row.image).outlines
        ),
    }
    yield {"Labels": "None: `detect`"} | simulated_scores(testing, fanyan.bloom.detect)
    for number, (kind, draw) in enumerate(kinds.items()):
        table = training.copy()
        for row in training.itertuples() if draw else ():
            table.loc[row.Index, "labels"] = path = folder / f"{number}-{row.Index}.gpkg"
            draw(row).to_file(path)
        run = fanyan.bloom.fit(table)
        found = simulated_scores(testing, lambda image, run=run: fanyan.bloom.predict(run, image))
        yield {"Labels": kind} | found


def pretrained(folder):
    """`detect` and the default, from copies of the network that never saw the scenes of a fold."""
    patches = bloom_prior.read_patches()
    known = bloom_prior.examples(patches)
    inputs = job.read(Fit(marida_scenes(), **LABELS, **READING))
    counts, made, flagged, shipped = defaultdict(int), [], [], prior.WEIGHTS
    for fold in np.unique(inputs.folds.fold):
        testing = list(compress(inputs.tiles, inputs.folds.fold == fold))
        training = list(compress(inputs.tiles, inputs.folds.fold != fold))
        scenes = {tile.scene for tile in testing}
        prior.WEIGHTS = folder / f"{fold}.safetensors"
        names = [scene.encode() for scene in scenes]
        bloom_prior.save(*bloom_prior.fit(known.where(~np.isin(known.scene, names))), prior.WEIGHTS)
        few = [tile for tile in training if tile.bloom.any() and tile.background.any()][:3]
        models = {
            "`detect`": (detector := PretrainedNetwork(TrainingOptions())),
            "`default`, on three tiles": fit_method("default", few, TrainingOptions()),
            "`default`": fit_method("default", training, TrainingOptions()),
        }
        for name, model in models.items():
            counts[name] += histogram(testing, [model.predict(tile.view) for tile in testing])
        held_out = [patch for patch in patches if patch.scene in scenes]
        weedy = {tile.scene for tile in testing if tile.bloom.any()}
        for patch in held_out:
            if patch.scene not in weedy:
                flagged.append(detector.predict(bloom_prior.view_of(patch.reflectance)) > 0.5)
        made += over_real_water(detector, held_out, np.random.default_rng(1000 + fold))
    prior.WEIGHTS = shipped

    made = pd.concat(made)
    print(f"`detect` flags {np.mean(flagged):.3%} of the scenes with no labelled Sargassum.")
    print_table(by_kind(made))
    print_table(reliability(made, counts["`detect`"]))
    for name, found in counts.items():
        yield {"On MARIDA": name} | four_scores(scores(found))


def over_real_water(detector, patches, random):
    """Pixels at random from new simulated scenes, with what is true and what was said of each."""
    for _, kind, made in bloom_prior.simulated_scenes(patches, 300, random):
        for bands in (4, 6):
            view = bloom_prior.view_of(made.reflectance[:bands])
            drawn = view.seen & (made.classes >= 0) & (random.random(view.seen.shape) < 0.05)
            truth = np.where(made.classes == FAINT, prior.DISCOLOURED, made.classes)[drawn]
            kinds = detector.network.classes(describe(view, drawn))[:, 1:].argmax(axis=1) + 1
            said = {"probability": detector.predict(view)[drawn], "kind_said": kinds}
            yield pd.DataFrame({"kind": kind or "none", "bands": bands, "truth": truth} | said)


def by_kind(made):
    for (kind, bands), part in made.groupby(["kind", "bands"]):
        truth, found = part["truth"] > 0, part["probability"] > 0.5
        row = {"Simulated": kind, "Bands": bands, "Found": f"{found[truth].mean():.0%}"}
        row["Other water called bloom"] = f"{found[~truth].mean():.2%}"
        yield row | {
            "Right kind": f"{(part['kind_said'] == part['truth'])[truth & found].mean():.0%}"
        }


def reliability(made, counts):
    """How often a probability of `detect` comes true."""
    steps = np.linspace(0, 1, counts.shape[1])
    for low, high in pairwise([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.001]):
        part = made[made["probability"].between(low, high, "left")]
        others, blooms = counts[:, (low <= steps) & (steps < high)].sum(axis=1)
        yield {
            "Probability": f"{low:g} to {min(high, 1):g}",
            "Simulated": f"{(part['truth'] > 0).mean():.3f}",
            "MARIDA": f"{blooms / (blooms + others):.3f} of {blooms + others:,.0f}",
        }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pretrained, labels, simulated, marida)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(parts[name](Path(scratch)))
