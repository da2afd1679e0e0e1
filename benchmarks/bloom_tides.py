"""How `detect` does on dark red tides, simulated with other optics than it learned from.

Usage: python benchmarks/bloom_tides.py

The cells absorb with the spectrum that Bricaud et al. (1995) give for their densest water. They
scatter as in Morel and Maritorena (2001), carried far beyond the open sea's densities, which makes
for very dark water. The reflectance is Gordon et al.'s (1988). Each tide is a patch in nine scenes:
three waters under three skies.
"""

import itertools

import numpy as np
from bloom_prior import view_of
from measure import print_table

from fanyan.bloom.models.default import PretrainedNetwork
from fanyan.bloom.options import TrainingOptions

NM = np.array([490, 560, 665, 833, 705, 1610])[:, None, None]
WATER = np.reshape([0.015, 0.062, 0.43, 3.3, 0.70, 670], NM.shape)  # absorption, per metre
# The cells' absorption at Bricaud's greatest chlorophyll. It grows by the power that the red has.
CELLS, CHLOROPHYLL, POWER = np.reshape([0.215, 0.145, 0.25, 0, 0.05, 0], NM.shape), 25, 0.87
# The chlorophyll, the absorption of stain at 440 nm, and the backscatter of silt at 550 nm.
WATERS = {"clear": (0.5, 0.03, 0.002), "coastal": (3, 0.2, 0.02), "turbid": (3, 0.4, 0.1)}
SKIES = 0, 0.01 * (NM / 833) ** -1.0, 0.008 * (NM / 833) ** -4.0  # none, haze, and the air's own
SIZE, NOISE = 256, 0.001


def reflectance(chlorophyll, stain, silt):
    absorption = WATER + CELLS * (chlorophyll / CHLOROPHYLL) ** POWER
    absorption = absorption + stain * np.exp(-0.015 * (NM - 440))
    absorption = absorption + 3 * silt * np.exp(-0.011 * (NM - 440))
    ratio = 0.002 + 0.01 * (0.5 - 0.25 * np.log10(chlorophyll)).clip(0)
    backscatter = 0.00144 * (NM / 500) ** -4.32 + 0.416 * chlorophyll**0.766 * ratio
    backscatter = backscatter + silt * 550 / NM
    share = backscatter / (absorption + backscatter)
    return np.pi * 0.53 * (0.0949 + 0.0794 * share) * share


def probabilities(detector, bands, radius, chlorophyll=0, stain=0):
    """What is said of the pixels inside a patch with so much more chlorophyll, or stain."""
    distance = np.hypot(*(np.indices((SIZE, SIZE)) - SIZE / 2))
    patch, random = ((radius - distance) / 6 + 1).clip(0, 1), np.random.default_rng(0)
    for (cells, stained, silt), sky in itertools.product(WATERS.values(), SKIES):
        image = reflectance(cells + chlorophyll * patch, stained + stain * patch, silt) + sky
        image += random.normal(0, NOISE, image.shape)
        yield detector.predict(view_of(image[:bands].astype(np.float32)))[distance < radius]


def rows():
    detector = PretrainedNetwork(TrainingOptions())
    cases = {f"{value} mg/m³": {"chlorophyll": value} for value in (15, 60, 120, 400)}
    for name, case in (cases | {"Stain of 3 per metre": {"stain": 3}}).items():
        row = {"In the patch": name}
        for (size, radius), bands in itertools.product({"0.8 km": 40, "All": SIZE}.items(), (4, 6)):
            said = np.concatenate(list(probabilities(detector, bands, radius, **case)))
            row[f"{size}, {bands} bands"] = f"{np.mean(said > 0.5):.0%} ({np.mean(said > 0.1):.0%})"
        yield row


if __name__ == "__main__":
    print_table(rows())
