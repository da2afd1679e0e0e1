"""Simulated blooms and look-alikes, laid over real water, for `bloom_prior.py` to learn from.

A real patch is first explained as water under a white veil, by the absorption and backscatter of
Lee et al. (1998, 1999), Applied Optics 37: 6329 and 38: 3831. Plankton, silt, stain and a bottom
then change those, and the patch's own waves, haze and noise are laid back on top. The red edge and
the SWIR, which the patches lack, come from the same model.

Spectra are band means in the order blue, green, red, NIR, red edge, SWIR. Each says what it rests
on. The ranges that are drawn from are judgements, and are meant to be wide.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.special import expit

from fanyan.bloom.models.prior import DISCOLOURED, FLOATING


def spectrum(*values):
    return np.array(values, np.float32)[:, None, None]


NM = spectrum(490, 560, 665, 833, 705, 1610)
# Per metre. At the bands' centres Pope and Fry (1997) have 0.015, 0.062, 0.43 and, at the red edge,
# 0.70; Hale and Querry (1973) have 3.3 and 670. The backscatter is half Morel's (1974) scattering.
WATER_ABSORPTION = spectrum(0.02, 0.066, 0.41, 3.0, 0.72, 700)
WATER_BACKSCATTER = 0.00144 * (NM / 500) ** -4.32
# Per mg of chlorophyll, at 40 mg in a cubic metre. Gons et al. (2002) have 0.016 in the red.
# Bricaud et al. (1995) give 0.007, 0.006 and 0.009 in the visible, and these are up to three
# times that, for the detritus and stain that come with a bloom. The backscatter is a judgement.
# Morel and Maritorena's (2001) law for the open sea, carried to such densities, gives 2e-4 to 5e-4.
DINOFLAGELLATES = spectrum(0.021, 0.009, 0.013, 0, 0.0028, 0)
GREEN_PLANKTON = spectrum(0.018, 0.006, 0.015, 0, 0.003, 0)
DINOFLAGELLATE_BACKSCATTER, CYANOBACTERIA_BACKSCATTER = (1.5e-4, 2.5e-3), (1e-3, 5e-3)
PACKAGING = 0.88  # the power of chlorophyll that absorption grows as; Bricaud has 0.87 in the red
# Reflectance at full cover. These, the bottoms and the land are plausible values, not measurements.
MATS = {
    "Sargassum": spectrum(0.03, 0.065, 0.06, 0.27, 0.16, 0),
    "green tide": spectrum(0.04, 0.09, 0.045, 0.33, 0.15, 0),
    "scum": spectrum(0.04, 0.11, 0.045, 0.33, 0.19, 0),
}
# Van Mol et al. (2007) describe the steep rise from 520 to 580 nm. Its size here is a judgement.
NOCTILUCA = spectrum(0.026, 0.046, 0.092, 0.085, 0.11, 0.004)
# Sand, turf, coral, seagrass, mud and kelp.
BOTTOMS = [
    spectrum(0.39, 0.48, 0.48, 0.55, 0.53, 0.4),
    spectrum(0.15, 0.23, 0.20, 0.40, 0.30, 0.15),
    spectrum(0.05, 0.10, 0.075, 0.42, 0.22, 0.1),
    spectrum(0.04, 0.085, 0.04, 0.30, 0.13, 0.1),
    spectrum(0.08, 0.11, 0.12, 0.16, 0.14, 0.08),
    spectrum(0.025, 0.04, 0.035, 0.25, 0.11, 0.08),
]
PLANTS = [  # forest, mangrove, grass and marsh
    spectrum(0.025, 0.05, 0.03, 0.30, 0.09, 0.14),
    spectrum(0.02, 0.04, 0.022, 0.26, 0.075, 0.08),
    spectrum(0.05, 0.085, 0.075, 0.26, 0.13, 0.24),
    spectrum(0.03, 0.05, 0.045, 0.14, 0.07, 0.09),
]
GROUNDS = [  # sand, a town and dark rock
    spectrum(0.18, 0.24, 0.29, 0.35, 0.31, 0.4),
    spectrum(0.10, 0.12, 0.14, 0.21, 0.16, 0.24),
    spectrum(0.04, 0.05, 0.055, 0.09, 0.065, 0.11),
]
RAYLEIGH = spectrum(0.062, 0.036, 0.018, 0.0075, 0.014, 0.0005)  # the air's own, under a high sun
VEIL = spectrum(1.3, 1.15, 1.05, 1, 1.03, 0.7)  # haze and glint in the real patches, by their NIR

# What counts as a bloom.
LEAST_MAT_LIFT = 0.008  # of NIR over red: about 3% of a pixel under weed
LEAST_NOCTILUCA = 0.1  # of its full colour
LEAST_RED_TIDE, LEAST_GREEN_WATER = 40, 80  # mg of chlorophyll in a cubic metre
LEAST_RED_EDGE = 0.008  # what such water must reflect at 705 nm beyond the red, to be discoloured
FAINT = 3  # the class of a red tide that reflects less: only a red edge band can show it
KINDS = {"dinoflagellates": 0.26, "Noctiluca": 0.28, "green water": 0.08}
KINDS |= {"Sargassum": 0.16, "green tide": 0.12, "scum": 0.1}
FIELD_SIZE = 768


@dataclass(frozen=True)
class Made:
    """A scene's six bands, each pixel's class, and the colour of the water farther off."""

    reflectance: np.ndarray
    classes: np.ndarray
    far: np.ndarray


@cache
def field_of(scale):
    """Noise of unit spread, with detail at every scale below `scale` pixels."""
    shape = FIELD_SIZE, FIELD_SIZE
    waves = np.hypot(np.fft.fftfreq(FIELD_SIZE)[:, None], np.fft.rfftfreq(FIELD_SIZE)) * scale
    noise = np.random.default_rng(scale).standard_normal(shape)
    values = np.fft.irfft2(np.fft.rfft2(noise) * (1 + (3 * waves) ** 2) ** -1.35, shape)
    return ((values - values.mean()) / values.std()).astype(np.float32)


class Draws:
    """Random numbers, spectra and patterns for a square scene."""

    def __init__(self, random, size):
        self.random, self.size = random, size
        self.rows, self.columns = np.indices((size, size), np.float32) - size / 2

    def chance(self, share):
        return self.random.random() < share

    def between(self, low, high):
        return float(self.random.uniform(low, high))

    def ratio(self, low, high):
        """Evenly on a logarithmic scale."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def one_of(self, things):
        return things[self.random.integers(len(things))]

    def near(self, colour, spread, shared=0.0):
        """A spectrum whose bands scatter by `spread` each, and by `shared` together."""
        scatter = self.random.normal(0, spread, 6) + self.random.normal(0, shared)
        scatter[4] = (scatter[4] + 2 * scatter[2]) / 3  # the red edge keeps close to the red
        return colour * spectrum(*np.exp(scatter))

    def field(self, *scales, stretch=1):
        """A random field of one of these scales, which may be drawn out along one axis."""
        top = self.random.integers(FIELD_SIZE - stretch * self.size + 1)
        left = self.random.integers(FIELD_SIZE - self.size)
        part = field_of(self.one_of(scales))[top::stretch, left:][: self.size, : self.size]
        return np.rot90(part, self.random.integers(4)) * self.one_of((-1, 1))

    def across(self):
        """The distance from a line through the middle, in pixels."""
        angle = self.between(0, 2 * np.pi)
        return self.rows * float(np.cos(angle)) + self.columns * float(np.sin(angle))

    def streaks(self, widest=12):
        line = self.across() + self.between(5, 25) * self.field(80, 200)
        spacing = self.between(35, 150)
        line = (line + self.between(0, spacing)) % spacing - spacing / 2
        width = self.ratio(0.5, widest) * np.exp(0.4 * self.field(30))
        return np.exp(-((line / width) ** 2).clip(0, 30)) * expit(3 * self.field(30, 80) + 1)

    def pattern(self):
        """A share from 0 to about 1: streaks, rafts, patches, a front, or the whole scene."""
        shape = self.random.choice(5, p=[0.33, 0.14, 0.25, 0.16, 0.12])
        if shape == 0:
            share = self.streaks()
        elif shape == 1:
            share = expit((self.field(12, 30) - self.between(1.6, 2.6)) * self.ratio(3, 15))
        elif shape == 2:
            patches = self.field(30, 80, 200, stretch=self.one_of((1, 2, 3)))
            share = expit((patches - self.between(-1, 1.2)) * self.ratio(2, 25))
        elif shape == 3:
            front = self.across() + self.between(0, 15) * self.field(80) + self.between(-30, 60)
            share = expit(front / self.ratio(0.7, 15))
        else:
            share = np.ones_like(self.rows)
        return share * np.exp(self.between(0, 0.6) * self.field(5, 12, 30, 80))

    def apart(self, plane, most):
        """Something that moves, as six bands see it when they are taken a moment apart."""
        plane = np.asarray(plane, np.float32)
        slope = np.gradient(plane, axis=self.random.integers(2)) * self.between(-most, most)
        return (plane + slope * spectrum(-0.5, 0, 0.5, -0.25, 0.8, 0.9)).clip(0)


def reflect(absorption, backscatter, depth=None, bottom=None):
    """The reflectance of water, over a bottom if it has a depth."""
    total = absorption + backscatter
    ratio = backscatter / total
    below = (0.084 + 0.17 * ratio) * ratio
    if depth is not None:
        through = np.exp(-(2.3 * total * depth).clip(0, 30))
        below = below * (1 - through) + bottom / np.pi * through
    return np.pi * 0.5 * below / (1 - 1.5 * below)


def ratio_of(reflectance):
    """Backscatter over absorption: the inverse of `reflect` for deep water."""
    below = reflectance / (np.pi * 0.5 + 1.5 * reflectance)
    ratio = (np.sqrt(0.084**2 + 0.68 * below) - 0.084) / 0.34
    return ratio / (1 - ratio.clip(0, 0.9))


def explain(patch):
    """The absorption and backscatter of a real patch of four bands, and what they leave over."""
    smooth = ndimage.uniform_filter(patch, (0, 9, 9))
    loads = np.geomspace(0.001, 1.5, 40, dtype=np.float32)
    colours = reflect(WATER_ABSORPTION[:, 0], loads + WATER_BACKSCATTER[:, 0])
    rise = np.maximum.accumulate(colours[2] - VEIL[2, 0] * colours[3])
    load = np.interp(smooth[2] - VEIL[2] * smooth[3], rise, loads).astype(np.float32)
    backscatter = load + WATER_BACKSCATTER
    absorption = np.broadcast_to(WATER_ABSORPTION, backscatter.shape).copy()
    veil = (smooth[3] - reflect(absorption[3], backscatter[3])).clip(0)
    leaving = (smooth[:2] - VEIL[:2] * veil).clip(0.002)
    absorption[:2] = np.maximum(absorption[:2], backscatter[:2] / ratio_of(leaving))
    rest = patch - reflect(absorption, backscatter)[:4]
    red_edge = ndimage.uniform_filter(0.75 * rest[2] + 0.25 * rest[3], 2)  # its pixels are 20 m
    swir = ndimage.uniform_filter(rest[3], 2) * VEIL[5]
    return absorption, backscatter, np.concatenate([rest, [red_edge, swir]])


def simulate(absorption, backscatter, rest, draw, kind=None, setting="sea"):
    """A scene made of what `explain` gave, with a bloom of one of the `KINDS`, or with none.

    A "lake" is rich in plankton even where it has no bloom, and is mostly ringed by land. A "reef"
    lies in the patch's own water, an "estuary" is full of eddies of silt, and a "shelf" is green.
    """
    lake, reef, estuary = (setting == name for name in ("lake", "reef", "estuary"))
    if setting == "shelf":
        absorption, backscatter = _shelf_water(absorption, backscatter, draw)
    absorption = absorption * draw.near(np.float32(1), 0.06)  # other sensors' bands
    far = reflect(_usual(absorption), _usual(backscatter))
    if draw.chance(0.4):
        far = reflect(
            WATER_ABSORPTION + _stain(draw) * draw.ratio(0.01, 0.5),
            WATER_BACKSCATTER + draw.ratio(0.001, 0.03),
        )
    elif draw.chance(0.3):  # a lagoon, or an estuary
        far = draw.one_of(
            [
                reflect(WATER_ABSORPTION * 1.5, WATER_BACKSCATTER, draw.ratio(1.5, 10), BOTTOMS[0]),
                reflect(WATER_ABSORPTION + 3 * _stain(draw), draw.ratio(0.05, 0.6)),
            ]
        )
    if estuary:
        eddies = draw.across() / draw.ratio(35, 200)
        eddies += draw.between(0.3, 1) * draw.field(30, 80, 200) + 0.2 * draw.field(12, 30)
        absorbed, scattered = _sediment(draw.ratio(0.015, 0.6) * np.exp(eddies), draw)
        absorption, backscatter = absorption + absorbed, backscatter + scattered
    elif not reef and (not lake or draw.chance(0.5)):
        absorption, backscatter = _other_water(absorption, backscatter, draw)
    classes, share = np.zeros(rest.shape[1:], int), draw.pattern()
    if kind == "Noctiluca" and draw.chance(
        0.8 if estuary else 0.4
    ):  # it floats, and so gathers along fronts
        share = draw.streaks(20) * np.exp(draw.between(0, 0.6) * draw.field(12, 30))
    coastal = draw.chance(0.5 if kind in (None, "green water", "scum") else 0.25)
    depth, bottom = _seabed(draw, reefs=0.15 if kind else 0.65) if coastal else (None, None)
    if coastal and (kind or draw.chance(0.2)):  # a steep shore; blooms are seldom over the flats
        depth = np.where(depth > 0, 6 * depth + 2, depth)

    if reef:
        depth, bottom = _reef_flat(draw) if draw.chance(0.6) else _seabed(draw, reefs=1)
        absorption = absorption + draw.ratio(0.02, 0.5) * _stain(draw) * np.exp(-depth / 10)
    elif lake:
        offshore = draw.field(200, 400) + draw.between(-0.3, 1.5)
        depth, bottom = np.where(offshore > 0, 2 + 20 * offshore, -1), BOTTOMS[4]
        absorption = absorption + draw.ratio(0.1, 2) * _stain(draw)
        absorption, backscatter = _enriched(absorption, backscatter, draw)
        if draw.chance(0.8):  # the rest are lagoons
            far = reflect(_usual(absorption), _usual(backscatter))

    if kind in ("dinoflagellates", "green water") or (kind == "scum" and draw.chance(0.8)):
        red = kind == "dinoflagellates"
        least = LEAST_RED_TIDE if red else LEAST_GREEN_WATER
        chlorophyll = least * draw.ratio(1.5, 20) * share
        if kind == "scum":
            chlorophyll = draw.ratio(15, 200) * (np.exp(0.3 * draw.field(80)) + share)
        absorbed, scattered = _plankton(chlorophyll, draw, red=red)
        absorption, backscatter = absorption + absorbed, backscatter + scattered
        red_edge = np.subtract(*reflect(absorption[[4, 2]], backscatter[[4, 2]]))
        classes[(chlorophyll > least) & red] = FAINT
        classes[(chlorophyll > least) & (red_edge > LEAST_RED_EDGE)] = DISCOLOURED
    image = reflect(absorption, backscatter, None if depth is None else depth.clip(0), bottom)
    if kind == "Noctiluca":
        cover, brightness = 1 - np.exp(-draw.ratio(0.2, 2.5) * share), draw.ratio(0.7, 1.6)
        colour = draw.near(NOCTILUCA, 0.13) * brightness
        colour[3] *= draw.between(0.7, 1.25)  # the deeper the cells, the less NIR
        image += cover * (colour - image)
        classes[cover * brightness > LEAST_NOCTILUCA] = DISCOLOURED
    elif kind in MATS:
        cover = 1 - np.exp(-draw.ratio(0.2 if lake else 0.06, 2.5) * share)
        if depth is None and draw.chance(0.2):  # dense rafts on the open sea
            rafts = (draw.field(12, 30, 80) - draw.between(1.2, 2.3)) * draw.ratio(4, 20)
            cover = expit(rafts) * draw.between(0.3, 0.8) * np.exp(0.12 * draw.field(5, 12))
        colour = draw.near(MATS[kind], 0.17, 0.15)
        colour[3] *= draw.between(0.6, 1.15)
        colour[5] = colour[3] * draw.between(0.02, 0.2 if kind == "scum" else 0.35)
        image += _coarser(cover) * (colour - image)
        classes[cover * (colour[3] - colour[2]) > LEAST_MAT_LIFT] = FLOATING
    elif kind is None and draw.chance(0.08):  # a layer of mud that thins out, and keeps its colour
        absorbed, scattered = _sediment(draw.ratio(0.5, 10), draw)
        mud = reflect(WATER_ABSORPTION + absorbed, scattered)
        image += (1 - np.exp(-draw.ratio(0.5, 4) * share)) * (mud - image)

    if depth is not None:
        image = _with_shore(image, depth, bottom, draw)
        classes[depth < 0] = 0
    ashore = draw.chance(0.5) if lake else depth is not None and depth.min() < 0
    sides = 2 if lake else 1  # of the water, on which there is land
    image += _glow(draw) * (sides if ashore else 0.6 * draw.chance(0.2))
    image, hidden = _with_cloud(image + _things_afloat(draw), draw)
    classes[hidden] = 0
    veil = _usual(rest)
    calm = draw.between(0.3, 1) if draw.chance(0.4) else 1
    image += veil + calm * (rest - veil)
    return under_another_sky(Made(image, classes, far + veil), veil, draw)


def simulate_wide(absorption, backscatter, rest, draw, kind=None):
    """What spreads evenly over much or all of a scene: a bloom, glint, or a layer of mud."""
    image, classes = reflect(absorption, backscatter), np.zeros(rest.shape[1:], int)
    even = np.exp(draw.between(0, 0.2) * draw.field(12, 30, 80))
    if kind == "Noctiluca":
        image += draw.ratio(0.3, 0.8) * even * (draw.near(NOCTILUCA, 0.13, 0.15) - image)
        classes[:] = DISCOLOURED
    elif kind:
        colour = draw.near(MATS[kind], 0.17, 0.15)
        colour[5] = colour[3] * draw.between(0.02, 0.3)
        image += draw.ratio(0.1, 0.4) * even * (colour - image)
        classes[:] = FLOATING
    elif draw.chance(0.3):  # glint, which the air reddens
        image += draw.ratio(0.015, 0.09) * even * (NM.clip(0, 833) / 833) ** draw.between(0, 2)
    else:  # mud on top of clearer water thins out, and keeps its colour
        absorbed, scattered = _sediment(draw.ratio(1, 10), draw)
        edge = draw.across() + draw.between(0, 20) * draw.field(80, 200)
        share = (edge / draw.ratio(30, 400) + draw.between(0, 0.5)) * even
        image += share.clip(0, 1) * (reflect(WATER_ABSORPTION + absorbed, scattered) - image)
    veil = _usual(rest)
    far = np.quantile(image[:, ::16, ::16], 0.2, (1, 2), keepdims=True) + veil
    image += veil + draw.between(0, 1) * (rest - veil)
    return under_another_sky(Made(image, classes, far), veil, draw)


def simulate_fields(absorption, backscatter, rest, draw):
    """Flooded fields, ponds and marsh: plots of shallow water, in which soil and plants stand."""
    angle, length = draw.between(0, np.pi), draw.ratio(5, 25)
    along = draw.rows * np.cos(angle) + draw.columns * np.sin(angle)
    beside = (draw.rows * np.sin(angle) - draw.columns * np.cos(angle)) / draw.ratio(3, 16)
    along = along / length + np.sin(7 * np.floor(beside))  # each strip has its own boundaries
    plots = np.floor(along).astype(int) % 64, np.floor(beside).astype(int) % 64
    height, growth, silt = draw.random.standard_normal((3, 64, 64), np.float32)[:, *plots]

    absorbed, scattered = _sediment(draw.ratio(0.01, 1.5) * np.exp(0.4 * silt), draw)
    absorbed = absorbed + draw.ratio(0.2, 5) * _stain(draw)
    depth = draw.ratio(0.1, 2) * np.exp(-0.3 * height)
    image = reflect(absorption + absorbed, backscatter + scattered, depth, BOTTOMS[4])
    height = height * draw.between(0.6, 2) + draw.between(0.5, 2) * draw.field(80, 200)
    standing = expit(height + draw.between(-3.5, 1) + 0.3 * draw.field(2, 5))
    if draw.chance(0.6):  # dykes
        standing = np.maximum(standing, draw.between(0.1, 0.7) * (beside % 1 < 0.2))
    plants, ground = (draw.near(draw.one_of(kinds), 0.12, 0.2) for kinds in (PLANTS, GROUNDS))
    land = ground + expit(1.5 * growth + draw.between(-1, 2)) * (plants - ground)
    image += _coarser(ndimage.gaussian_filter(standing, 0.6)) * (land - image) + _glow(draw)
    veil = _usual(rest)
    far = _usual(image) + veil
    image += veil + draw.between(0, 0.5) * (rest - veil)
    return under_another_sky(Made(image, np.zeros(rest.shape[1:], int), far), veil, draw)


def under_another_sky(made, veil, draw):
    """The scene as another correction of the air, or none, and another camera would give it.

    `veil` is the haze that it has now.
    """
    gain, path = draw.near(np.float32(1), 0.025, 0.1), np.zeros_like(NM)
    sky = draw.between(0, 1)
    if sky < 0.3:  # the top of the atmosphere
        path += draw.near(RAYLEIGH, 0.03) * draw.between(0.7, 1.6)
        gain *= spectrum(0.83, 0.85, 0.92, 0.93, 0.92, 0.97)
    elif sky < 0.65:  # the surface, and sometimes too much taken off
        path -= veil * draw.between(0.3, 1.05) + RAYLEIGH * draw.between(-0.08, 0.12)
        path[3] -= draw.ratio(0.002, 0.012) * draw.chance(0.08)  # as for glint that was not there
    if draw.chance(0.4):
        path += draw.ratio(0.003, 0.05) * (NM / 833) ** -draw.between(-0.1, 1.3)
    path += spectrum(*draw.random.normal(0, [0.002, 0.0015, 0.001, 0.0012, 0.001, 0.001]))
    image = made.reflectance * gain + path
    if draw.chance(0.15):
        image = ndimage.uniform_filter(image, (0, 2, 2))
    if draw.chance(0.4):
        image += draw.ratio(3e-4, 2e-3) * draw.random.standard_normal(image.shape, np.float32)
    if draw.chance(0.3):
        image = image.clip(1e-4)
    return Made(image.astype(np.float32), made.classes, (made.far * gain + path).ravel())


def _usual(planes):
    """The median of each band."""
    return np.median(planes[:, ::16, ::16], (1, 2), keepdims=True)


def _stain(draw):
    """The absorption of dissolved matter, for 1 per metre at 440 nm."""
    return np.exp(-draw.between(0.012, 0.02) * (NM - 440))


def _plankton(chlorophyll, draw, *, red):
    pigments = draw.near(DINOFLAGELLATES if red else GREEN_PLANKTON, 0.15, 0.15)
    pigments[:2] *= draw.ratio(0.3, 1.1) ** spectrum(1, 0.4)  # large cells shade their pigments
    scatter = draw.ratio(*DINOFLAGELLATE_BACKSCATTER if red else CYANOBACTERIA_BACKSCATTER)
    packaged = LEAST_RED_TIDE * (chlorophyll / LEAST_RED_TIDE) ** PACKAGING
    return pigments * packaged, scatter * (NM / 560) ** -draw.between(0, 1.2) * chlorophyll


def _sediment(load, draw):
    """The absorption and backscatter of silt, whose `load` is its backscatter at 560 nm.

    Silt absorbs at every wavelength, so in thick mud the visible bands rise no further.
    """
    mineral = np.exp(-draw.between(0.007, 0.014) * (NM - 440)) * draw.ratio(1, 6)
    return load * (mineral + draw.between(0.05, 1)), load * (NM / 560) ** -draw.between(0, 1)


def _other_water(absorption, backscatter, draw):
    """With sediment, stained river water, and plankton too thin to be a bloom."""
    load = 0
    if draw.chance(0.35):  # turbid all over, and more so to one side
        eddies = draw.across() / draw.ratio(35, 200) + draw.between(0.1, 0.8) * draw.field(
            30, 80, 200
        )
        load += draw.ratio(0.015, 1.5) * np.exp(eddies)
    if draw.chance(0.35):  # a plume
        load += draw.ratio(0.015, 15) * draw.pattern()
    absorbed, scattered = _sediment(load, draw)
    absorption, backscatter = absorption + absorbed, backscatter + scattered
    if draw.chance(0.25):
        absorption = absorption + draw.ratio(0.1, 5) * _stain(draw) * draw.pattern()
    if draw.chance(0.35):
        red = draw.chance(0.4)
        most = 0.7 * (LEAST_RED_TIDE if red else LEAST_GREEN_WATER)
        chlorophyll = (most * draw.ratio(0.06, 1) * draw.pattern()).clip(0, most)
        absorbed, scattered = _plankton(chlorophyll, draw, red=red)
        absorption, backscatter = absorption + absorbed, backscatter + scattered
    return absorption, backscatter


def _shelf_water(absorption, backscatter, draw):
    """With the silt, stain and plankton that are usual off a coast, and at times a darker river."""
    absorbed, scattered = _sediment(
        draw.ratio(0.003, 0.1) * np.exp(0.3 * draw.field(80, 200)), draw
    )
    stain = draw.ratio(0.02, 0.4) + draw.chance(0.3) * draw.ratio(0.3, 8) * draw.pattern()
    pigments, cells = _plankton(draw.ratio(0.5, 10), draw, red=True)
    return absorption + absorbed + pigments + stain * _stain(draw), backscatter + scattered + cells


def _enriched(absorption, backscatter, draw):
    """With as much plankton and silt as water can hold before it counts as discoloured."""
    dark = draw.chance(0.35)  # with many cells that scatter little, and hardly any silt
    chlorophyll = draw.ratio(*(50, 200) if dark else (10, 120)) * np.exp(0.25 * draw.field(30, 80))
    absorbed, scattered = _plankton(chlorophyll, draw, red=dark or draw.chance(0.2))
    silt = draw.ratio(*(0.002, 0.03) if dark else (0.01, 0.4))
    absorbed, scattered = absorbed + silt * draw.ratio(1, 8) * _stain(draw), scattered + silt
    colour = reflect(absorption + absorbed, backscatter + scattered)
    share = (0.9 * LEAST_RED_EDGE / (colour[4] - colour[2]).clip(1e-4)).clip(0, 1)
    share = np.maximum(share, (0.9 * LEAST_RED_TIDE / chlorophyll).clip(0, 1))
    return absorption + share * absorbed, backscatter + share * scattered


def _seabed(draw, reefs):
    """The depth in metres, below zero on land, and the albedo: a coast, or reefs with islets."""
    is_reef = draw.chance(reefs)
    if not is_reef:
        offshore = (
            draw.across() + draw.between(0, 45) + draw.between(3, 20) * draw.field(30, 80)
        ) / 25
    else:
        offshore = draw.field(30, 80, 200, 400) + draw.between(-1.5, 1)
    flat = draw.ratio(0.3, 6) * np.exp(draw.between(0.2, 0.7) * draw.field(12, 30))
    depth = flat + draw.ratio(3, 60) * offshore.clip(0) ** 1.5
    crest = np.exp(-((offshore / draw.between(0.1, 0.4) + 1) ** 2).clip(0, 30)) * draw.chance(0.6)
    depth += is_reef * crest * (draw.ratio(0.1, 0.8) - flat)  # along the edge, under turf or coral
    if not is_reef or draw.chance(
        0.55
    ):  # what dries: the middle of the shallows, or cays anywhere on them
        inland = -offshore - draw.between(0, 1)
        if is_reef and draw.chance(0.6):
            inland = np.minimum(0.4 * (draw.field(30) - draw.between(0.8, 2)), -offshore - 0.1)
        shelf = -inland * draw.ratio(3, 40) * (1 + offshore.clip(0) * 20)
        depth = np.where(inland > 0, -1, np.minimum(depth, shelf + draw.ratio(0.1, 0.8)))
    first, second = (draw.near(draw.one_of(BOTTOMS), 0.1, 0.2) for _ in range(2))
    if draw.chance(0.4):
        first = draw.near(BOTTOMS[0], 0.06, 0.2)
    mixed = expit(draw.ratio(1, 5) * draw.field(5, 12, 30) + draw.between(-3, 3) * (offshore + 0.4))
    bottom = first + mixed * (second - first)
    bottom += is_reef * crest * (draw.near(draw.one_of(BOTTOMS[1:3]), 0.12, 0.2) - bottom)
    return depth, bottom * np.exp(0.12 * draw.field(2, 5))


def _reef_flat(draw):
    """The depth and albedo of wide, shallow sand, with beds of turf or coral that rise from it."""
    beds = draw.field(12, 30, 80, stretch=draw.one_of((1, 3))) + 0.6 * draw.field(2, 5)
    cover = expit(draw.ratio(1, 4) * beds + draw.between(-3, 1))
    depth = draw.ratio(0.5, 3) * np.exp(0.3 * draw.field(30, 80))
    depth *= 1 - draw.between(0, 0.7) * cover
    depth += draw.ratio(5, 60) * (draw.field(200, 400) + draw.between(-1.5, 0.3)).clip(0) ** 1.5
    sand = draw.near(BOTTOMS[0], 0.08, 0.25)
    return depth, sand + cover * (draw.near(draw.one_of(BOTTOMS[1:]), 0.12, 0.2) - sand)


def _with_shore(image, depth, bottom, draw):
    """With land where the depth is below zero, and surf in the shallows."""
    if draw.chance(0.35):
        surf = np.exp(-((depth - draw.between(0.3, 2)) ** 2).clip(0, 3) * 10) * draw.field(
            2, 5
        ).clip(0)
        image = image + draw.apart(surf * draw.ratio(0.02, 0.2), 0.8) * spectrum(
            1, 1, 1, 0.8, 0.95, 0.3
        )
    if depth.min() >= 0:
        return image
    plants, ground = (draw.near(draw.one_of(kinds), 0.12, 0.2) for kinds in (PLANTS, GROUNDS))
    bare = expit(3 * draw.field(5, 12) + draw.between(-6, 2))
    if draw.chance(0.6):  # a beach
        bare = np.maximum(bare, ~ndimage.binary_erosion(depth < 0, iterations=draw.one_of((1, 2))))
    land = (plants + bare * (ground - plants)) * np.exp(
        draw.between(0.05, 0.3) * draw.field(2, 5, 12)
    )
    cover = ndimage.gaussian_filter((depth < 0).astype(np.float32), draw.between(0.5, 1.1))
    return image + _coarser(cover) * (land - image)


def _coarser(cover):
    """A cover in each band, where the last two have pixels twice as wide."""
    blurred = (cover + ndimage.uniform_filter(cover, 3)) / 2
    return np.stack([cover] * 4 + [blurred] * 2)


def _glow(draw):
    """The land's infrared, which the air scatters over the water nearby."""
    colour = spectrum(0, 0.1, draw.between(0, 0.3), 1, 0.3, draw.between(0.2, 0.8))
    return draw.ratio(0.002, 0.02) * colour * np.exp(0.25 * draw.field(200))


def _things_afloat(draw):
    """Glint on waves, lines of foam and litter, and ships."""
    added = np.zeros((6, draw.size, draw.size), np.float32)
    if draw.chance(0.3):
        waves = np.exp(draw.between(0.3, 0.8) * draw.field(2, 5, 12, stretch=draw.one_of((1, 3))))
        added += draw.apart(waves, 1.5) * draw.ratio(0.001, 0.012) * draw.near(np.float32(1), 0.05)
    if draw.chance(0.15):
        colour = draw.near(spectrum(0.8, 0.85, 0.9, 0.9, 0.9, 0.5), 0.08)
        added += draw.streaks(2.5) * draw.ratio(0.005, 0.05) * colour
    if draw.chance(0.2):
        hulls = np.zeros_like(draw.rows)
        for row, column in draw.random.integers(draw.size, size=(6, 2)):
            hulls[
                row : row + draw.one_of((1, 2, 3)), column : column + draw.one_of((1, 2, 4, 12))
            ] = 1
        paint = spectrum(*np.sort(draw.random.uniform(0.25, 1, 3)), draw.between(0.7, 1.4), 1, 1.1)
        added += draw.apart(ndimage.gaussian_filter(hulls, 0.7), 1) * paint * draw.ratio(0.04, 0.4)
    return added


def _with_cloud(image, draw):
    """The image under cloud and shadow, whose own cloud may be outside it; and what is hidden."""
    if not draw.chance(0.25):
        return image, np.zeros(image.shape[1:], bool)
    shade = expit(draw.ratio(2, 10) * (draw.field(30, 80) - draw.between(0.3, 1.5)))
    image = image * (
        1 - shade * spectrum(0.55, 0.65, 0.72, 0.8, 0.75, 0.9) * draw.between(0.4, 1.1)
    )
    image -= shade * draw.between(0, 0.1) * RAYLEIGH
    thickness = (draw.field(12, 30, 80) - draw.between(0, 2)).clip(0) ** 1.5 * draw.ratio(0.05, 2)
    opacity = 1 - np.exp(-draw.apart(thickness, 3))
    colour = draw.near(spectrum(0.5, 0.5, 0.5, 0.53, 0.51, 0.4), 0.03)
    return image + opacity * (colour - image), opacity[1] > 0.3
