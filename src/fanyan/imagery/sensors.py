"""The sensors that fanyan knows, as data. Adding one in a known format takes no logic.

Every `gas` was computed with 6SV 1.1 for 0.30 atm-cm of ozone and 2.9 g/cm2 of water vapour, with
the sun 35 degrees from the zenith: `benchmarks/products.py gases` prints them again.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fanyan.notes import Note


class Band(NamedTuple):
    """One band of a sensor.

    Attributes
    ----------
    key
        What the vendor's metadata calls it.
    gas
        The optical thickness of ozone, water vapour and the other absorbing gases.
    irradiance
        Of the sun at 1 AU, in W m-2 um-1, where the product gives radiance.
    gain, bias
        The maker's adjustment of radiance: gain x radiance + bias, in W m-2 sr-1 um-1.
    """

    key: str
    wavelength_nm: float
    gas: float
    irradiance: float = 0.0
    gain: float = 1.0
    bias: float = 0.0


class Sensor(NamedTuple):
    """A sensor's bands by fanyan's names, in the order of its products."""

    name: str
    bands: Mapping[str, Band]


class Mask(NamedTuple):
    """The values of a quality band that hide a pixel: whole classes, or sets of bits.

    Attributes
    ----------
    word
        A pattern for what its file is called, in lower case.
    layers
        If it comes as bands of yes and no: how many of the first stand for the bits from 1 up.
    """

    about: Note
    word: str
    classes: tuple[int, ...] = ()
    bits: tuple[int, ...] = ()
    layers: int = 0

    def hides(self, codes: np.ndarray) -> np.ndarray:
        """Which of these values of the quality band hide their pixel."""
        hidden = np.isin(codes, self.classes)
        for bits in self.bits:
            hidden |= codes & bits == bits
        return hidden


# Wavelengths: CENTRAL in Sentinel-2A's MTD_MSIL1C.xml of baseline 04.00. Those of 2B are within
# 1 nm, except in the short-wave infrared, where air hardly scatters.
SENTINEL_2 = Sensor(
    "Sentinel-2 MSI",
    {
        "coastal": Band("1", 442.7, 0.0009),
        "blue": Band("2", 492.7, 0.0077),
        "green": Band("3", 559.8, 0.0312),
        "red": Band("4", 664.6, 0.0226),
        "rededge": Band("5", 704.1, 0.0321),
        "nir": Band("8", 832.8, 0.0394),
        "swir1": Band("11", 1613.7, 0.0184),
        "swir2": Band("12", 2202.4, 0.0474),
    },
)
# The scale and offset from counts to reflectance, as the metadata state them from baseline 04.00.
SENTINEL_2_COUNTS = 1e-4, -0.1
# Scene_Classification_List in MTD_MSIL2A.xml: no data, defective, shadow, two of cloud, cirrus.
SENTINEL_2_MASK = Mask(Note("scene classification"), "scl", classes=(0, 1, 3, 8, 9, 10))
# Level 1C's MSK_CLASSI, from baseline 04.00. Its bands are opaque cloud, cirrus, and snow.
SENTINEL_2_CLOUDS = Mask(Note("cloud mask"), "msk_classi", bits=(1 << 1, 1 << 2), layers=2)

# Wavelengths: the means of NASA's response curves for OLI, as Py6S 1.9 holds them.
LANDSAT = Sensor(
    "Landsat 8-9 OLI",
    {
        "coastal": Band("1", 443, 0.0009),
        "blue": Band("2", 483, 0.0050),
        "green": Band("3", 561, 0.0331),
        "red": Band("4", 655, 0.0259),
        "nir": Band("5", 865, 0.0014),
        "swir1": Band("6", 1609, 0.0179),
        "swir2": Band("7", 2201, 0.0484),
    },
)
# The scale and offset from counts to reflectance at each level, as the MTL files state them.
LANDSAT_COUNTS = {1: (2e-5, -0.1), 2: (2.75e-5, -0.2)}
LANDSAT_MASKS = {
    # USGS's table for BQA, as in mapbox/rio-l8qa: fill, cloud, and sure shadow and cirrus.
    1: Mask(Note("QA band"), "bqa", bits=(1 << 0, 1 << 4, 3 << 7, 3 << 11)),
    # USGS's table for QA_PIXEL, as in Earth Engine's example Landsat8SurfaceReflectance.js:
    # fill, dilated cloud, cirrus, cloud and shadow.
    2: Mask(Note("QA band"), "qa[_ ]pixel", bits=(1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 4)),
}

# Wavelengths: the middles of the maker's ranges, which PCI's format reference lists.
_WORLDVIEW = {
    "coastal": ("C", 425, 0.0004),  # 400-450
    "blue": ("B", 480, 0.0050),  # 450-510
    "green": ("G", 545, 0.0250),  # 510-580
    "yellow": ("Y", 605, 0.0464),  # 585-625
    "red": ("R", 660, 0.0297),  # 630-690
    "rededge": ("RE", 725, 0.0715),  # 705-745
    "nir": ("N", 832.5, 0.0307),  # 770-895
    "nir2": ("N2", 950, 0.1396),  # 860-1040
}


def _sensor(name: str, common: Mapping[str, tuple[Any, ...]], *columns: Sequence[float]) -> Sensor:
    """A sensor with the bands of its family, and its own irradiance and so on for each."""
    rows = zip(common.items(), *columns, strict=True)
    return Sensor(name, {band: Band(*shared, *row) for (band, shared), *row in rows})


# Irradiance (Thuillier 2003): DigitalGlobe, "Absolute Radiometric Calibration: 2016v0", as both the
# Polar Geospatial Center's imagery_utils and the Disasters Charter's documentation give it.
_WORLDVIEW_2_SUN = (1773.81, 2007.27, 1829.62, 1701.85, 1538.85, 1346.09, 1053.21, 856.599)
_WORLDVIEW_3_SUN = (1757.89, 2004.61, 1830.18, 1712.07, 1535.33, 1348.08, 1055.94, 858.77)
# Gain and bias: Maxar's (Kuester), as ACOLITE's config/defaults/WorldView2.txt and 3.txt give them.
WORLDVIEW_EDITION = "2018v0"
WORLDVIEW = {
    "WV02": _sensor(
        "WorldView-2",
        _WORLDVIEW,
        _WORLDVIEW_2_SUN,
        (1.203, 1.002, 0.953, 0.946, 0.955, 0.980, 0.966, 1.010),
        (-11.839, -9.835, -7.218, -5.675, -5.046, -6.114, -5.096, -4.059),
    ),
    "WV03": _sensor(
        "WorldView-3",
        _WORLDVIEW,
        _WORLDVIEW_3_SUN,
        (0.938, 0.946, 0.958, 0.979, 0.969, 1.027, 0.977, 1.007),
        (-13.099, -9.409, -7.771, -5.489, -4.579, -5.552, -6.508, -3.699),
    ),
}
# The edition 2016v0, from the same files. fanyan 0.1 had it, and its runs still need it.
WORLDVIEW_2016 = {
    "WorldView-2": _sensor(
        "WorldView-2",
        _WORLDVIEW,
        _WORLDVIEW_2_SUN,
        (1.151, 0.988, 0.936, 0.949, 0.952, 0.974, 0.961, 1.002),
        (-7.478, -5.736, -3.546, -3.564, -2.512, -4.120, -3.300, -2.891),
    ),
    "WorldView-3": _sensor(
        "WorldView-3",
        _WORLDVIEW,
        _WORLDVIEW_3_SUN,
        (0.905, 0.940, 0.938, 0.962, 0.964, 1.000, 0.961, 0.978),
        (-8.604, -5.809, -4.996, -3.649, -3.021, -4.521, -5.522, -2.992),
    ),
}

# Wavelengths: the middles of GF-1's nominal ranges, as Ta111N/GF1-dataset lists them. GF-2 is taken
# to have the same: its irradiances are within 1% of those of GF-1's PMS.
_GAOFEN = {
    "blue": ("1", 485, 0.0059),  # 450-520
    "green": ("2", 555, 0.0297),  # 520-590
    "red": ("3", 660, 0.0297),  # 630-690
    "nir": ("4", 830, 0.0307),  # 770-890
}
# Wavelengths, here and for CZI: the means of the response curves in ACOLITE's data/RSR. The ranges
# are near those at half their height.
_GAOFEN_6_PMS = {
    "blue": ("1", 490.5, 0.0059),  # 450-520
    "green": ("2", 565.1, 0.0346),  # 520-600
    "red": ("3", 659.2, 0.0297),  # 630-690
    "nir": ("4", 820.2, 0.0307),  # 770-890
}
_GAOFEN_6_WFV = {
    "blue": ("1", 488.2, 0.0059),  # 450-520
    "green": ("2", 557.7, 0.0346),  # 520-600
    "red": ("3", 659.3, 0.0297),  # 630-690
    "nir": ("4", 826.1, 0.0307),  # 770-890
    "rededge": ("5", 700.5, 0.0673),  # 685-723
    "other1": ("6", 748.6, 0.0636),  # 731-773
    "coastal": ("7", 431.8, 0.0004),  # 405-455
    "yellow": ("8", 608.8, 0.0439),  # 591-630
}
# By satellite and camera. Irradiance: CRESDA's, as transcribed in stealthier-ai/fypy.
GAOFEN = {
    "GF1": {
        "WFV1": _sensor("GF-1 WFV1", _GAOFEN, (1968.63, 1849.19, 1571.46, 1079.00)),
        "WFV2": _sensor("GF-1 WFV2", _GAOFEN, (1955.11, 1847.22, 1569.45, 1087.87)),
        "WFV3": _sensor("GF-1 WFV3", _GAOFEN, (1956.62, 1840.46, 1541.45, 1084.06)),
        "WFV4": _sensor("GF-1 WFV4", _GAOFEN, (1968.08, 1841.53, 1540.80, 1069.60)),
        "PMS1": _sensor("GF-1 PMS1", _GAOFEN, (1945.29, 1854.10, 1542.90, 1080.77)),
        "PMS2": _sensor("GF-1 PMS2", _GAOFEN, (1945.63, 1853.83, 1543.90, 1081.89)),
    },
    "GF2": {
        "PMS1": _sensor("GF-2 PMS1", _GAOFEN, (1941.76, 1853.73, 1541.79, 1086.47)),
        "PMS2": _sensor("GF-2 PMS2", _GAOFEN, (1941.22, 1853.61, 1541.70, 1086.53)),
    },
    "GF6": {
        "PMS": _sensor("GF-6 PMS", _GAOFEN_6_PMS, (1945.50, 1832.38, 1558.18, 1090.77)),
        "WFV": _sensor(
            "GF-6 WFV",
            _GAOFEN_6_WFV,
            (1952.16, 1847.43, 1554.76, 1074.06, 1412.00, 1267.39, 1792.64, 1736.92),
        ),
    },
}

# Between HY-1C's and HY-1D's, which differ by 2 nm or less, and by 9 in the near infrared.
CZI = Sensor(
    "HY-1C/D CZI",
    {
        "blue": Band("1", 466, 0.0027),  # 430-494
        "green": Band("2", 560, 0.0297),  # 520-590
        "red": Band("3", 651, 0.0264),  # 614-686
        "nir": Band("4", 818, 0.0331),  # 766-886
    },
)

# By instrument. Wavelengths: the middles of Planet's ranges.
PLANETSCOPE = {
    "PS2": Sensor(
        "PlanetScope Dove",
        {
            "blue": Band("1", 485, 0.0059),  # 455-515
            "green": Band("2", 545, 0.0254),  # 500-590
            "red": Band("3", 630, 0.0365),  # 590-670
            "nir": Band("4", 820, 0.0454),  # 780-860
        },
    ),
    "PSB.SD": Sensor(
        "PlanetScope SuperDove",
        {
            "coastal": Band("1", 441.5, 0.0009),  # 431-452
            "blue": Band("2", 490, 0.0063),  # 465-515
            "other1": Band("3", 531, 0.0184),  # 513-549
            "green": Band("4", 565, 0.0336),  # 547-583
            "yellow": Band("5", 610, 0.0355),  # 600-620
            "red": Band("6", 665, 0.0207),  # 650-680
            "rededge": Band("7", 705, 0.0307),  # 697-713
            "nir": Band("8", 865, 0.0023),  # 845-885
        },
    ),
}
# The first bands of UDM2 are clear, snow, shadow, light haze, heavy haze and cloud.
PLANETSCOPE_MASK = Mask(Note("usable data mask"), "udm2", bits=(1 << 3, 1 << 5, 1 << 6), layers=6)

MASKS = (SENTINEL_2_MASK, SENTINEL_2_CLOUDS, *LANDSAT_MASKS.values(), PLANETSCOPE_MASK)
SENSORS = {
    sensor.name: sensor
    for family in (WORLDVIEW, *GAOFEN.values(), PLANETSCOPE)
    for sensor in family.values()
} | {sensor.name: sensor for sensor in (SENTINEL_2, LANDSAT, CZI)}
# How much of a real product the tests read. The other sensors have met only imitations.
MET: dict[str, Literal["metadata", "pixels"]] = {
    "Landsat 8-9 OLI": "pixels",
    "Sentinel-2 MSI": "metadata",
    "GF-1 PMS1": "metadata",
    "GF-1 WFV3": "metadata",
    "GF-2 PMS2": "metadata",
    "PlanetScope Dove": "metadata",
    "PlanetScope SuperDove": "metadata",
}
