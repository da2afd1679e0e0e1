"""Images with no metadata whose bands go by a sensor's numbers, as Earth Engine exports them."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from fanyan.imagery.options import ImageOptions, SensorName
from fanyan.imagery.products.product import Product
from fanyan.imagery.products.quality import read_one
from fanyan.imagery.rasters import Raster
from fanyan.imagery.scenes import Scene
from fanyan.imagery.sensors import (
    CZI,
    GAOFEN,
    LANDSAT,
    LANDSAT_COUNTS,
    SENTINEL_2,
    SENTINEL_2_COUNTS,
    Sensor,
)
from fanyan.notes import Note, conflict

EXPORTED: dict[SensorName, Sensor] = {
    "sentinel-2": SENTINEL_2,
    "landsat": LANDSAT,
    "gf-1": GAOFEN["GF1"]["WFV1"],  # each satellite's cameras have the same bands, but for GF-6's
    "gf-2": GAOFEN["GF2"]["PMS1"],
    "gf-6-pms": GAOFEN["GF6"]["PMS"],
    "gf-6-wfv": GAOFEN["GF6"]["WFV"],
    "czi": CZI,
}
# openEO and Earth Engine's harmonized collections take off Sentinel-2's offset. Earth Engine keeps
# the counts of Landsat's level 2, in bands such as SR_B2.
_HARMONIZED_COUNTS = SENTINEL_2_COUNTS[0], 0.0
_MOST_REFLECTANCE = 2  # a band that is typically above this holds counts


def band_numbered(label: str, sensor: Sensor) -> str:
    """The band that a label or a file's name gives by its number, as in B02. Empty if none."""
    numbers = re.findall(r"(?<![a-z\d])(?:b|band[-_ ]?|波段)0?(\d\d?)(?![a-z\d])", label.lower())
    return next((name for name, band in sensor.bands.items() if [band.key] == numbers[-1:]), "")


def with_sensor(product: Product, options: ImageOptions) -> Product:
    """The product with the names, wavelengths and scale that follow from `options.sensor`."""
    raster = product.raster
    if options.sensor is None:
        return product
    if product.metadata:
        note = conflict("{--sensor} has no effect: {name} has its metadata.", name=raster.name)
        return product.changed(raster, note)
    sensor, labels = EXPORTED[options.sensor], raster.descriptions
    names = tuple(band_numbered(label, sensor) or label for label in labels)
    # Exports of Sentinel-2 and Landsat hold any choice of bands, so their count settles nothing.
    if not any(labels) and len(labels) == len(sensor.bands) and sensor not in (SENTINEL_2, LANDSAT):
        names = tuple(sensor.bands)
    centres = [sensor.bands[n].wavelength_nm if n in sensor.bands else np.nan for n in names]
    named = replace(raster, descriptions=names, wavelengths_nm=np.array(centres))

    is_level_2 = any("SR_B" in text for text in (*labels, *(file.name for file in raster.files)))
    has_scale = sensor is SENTINEL_2 or (sensor is LANDSAT and is_level_2)
    if not has_scale or options.scale is not None or not _holds_counts(named):
        return product.changed(named)
    scale, offset = _HARMONIZED_COUNTS if sensor is SENTINEL_2 else LANDSAT_COUNTS[2]
    offset = offset if options.offset is None else options.offset
    note = Note(
        "Took the reflectance of {name} to be value x {scale:g} + {offset:g}, by {--sensor}.",
        name=raster.name,
        scale=scale,
        offset=offset,
    )
    scales, offsets = np.full(len(names), scale), np.full(len(names), offset)
    return product.changed(replace(named, scales=scales, offsets=offsets), note)


def _holds_counts(raster: Raster) -> bool:
    """Whether its values have yet to be scaled. An export may hold counts as floats."""
    if (raster.scales != 1).any() or not raster.is_float:
        return bool((raster.scales == 1).all())
    band = raster.descriptions.index("green") if "green" in raster.descriptions else 0
    values = Scene(raster.name, raster.grid, ("",), partial(read_one, raster.read, band)).patches()
    return bool((values > _MOST_REFLECTANCE).sum() > (values > 0).sum() / 2)
