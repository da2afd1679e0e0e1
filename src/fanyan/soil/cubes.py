"""A run's estimates for the pixels of bare soil in a hyperspectral image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window
from scipy import sparse

import fanyan
from fanyan.core.maps import MapResult
from fanyan.core.runs import Run
from fanyan.files.tables import header_unit
from fanyan.imagery.maps import Map, map_blocks
from fanyan.imagery.scenes import Scene
from fanyan.imagery.styles import Ramp
from fanyan.learn.intervals import NORMAL_90
from fanyan.learn.metrics import regression_scores, rms
from fanyan.notes import Note
from fanyan.soil.inputs.images import SomeSoil, block_size, open_cube, some_soil, wavelengths_of
from fanyan.soil.model import BANDS, Flag, SoilModel, flag_notes, restore
from fanyan.soil.models.adaptation import Adapted
from fanyan.soil.models.blend import Blend
from fanyan.soil.models.regressor import in_parts
from fanyan.soil.models.student import Student
from fanyan.soil.options import Predicting
from fanyan.soil.wavelengths import check_covers, resampler

_COLOURS = "#fff3c4", "#e3a04f", "#9c551f", "#3d2110"  # darker for more, as with organic matter
_PIXELS_AT_ONCE = 2048  # to bound memory
# Judgements. A student needs so many sampled pixels, and an image of so many times more to repay
# its teaching. Its gap from its teacher may be this share of the teacher's own error.
_FEWEST_LESSONS, _LEAST_GAIN, _WIDEST_GAP = 1000, 4, 1 / 3
_EXAM_SIDE, _EXAM_EVERY = 16, 5  # it is examined on one in so many squares of this many pixels


@dataclass(eq=False)
class SoilMap(MapResult):
    """A run's estimates over one image."""

    run: Run
    image: fanyan.hints.Image
    options: Predicting

    def open(self) -> Scene:
        """The image's good bands, as reflectance."""
        return open_cube(self.image, self.options.scale, self.options.offset)

    def map(self) -> Map:
        scene, models = self.scene, restore(self.run)
        self.run.check_input(scene.name, simulated=scene.simulated)
        self.notes += scene.notes
        source_nm, grid = wavelengths_of(scene), models.first.wavelength_nm_
        check_covers(source_nm, grid, scene.name)
        soil = some_soil(scene, models.first.bare)
        matrix = resampler(source_nm, grid)
        soil = soil._replace(reflectance=soil.reflectance @ matrix)
        parts = []
        for target, model in models.by_target.items():
            quick = _quick_copy(model, soil)
            doubts = model.resampling_error(source_nm), model.shift(soil.reflectance)
            parts.append(_Mapper(model, quick, *doubts))
            if quick:
                copied = Note(
                    "For speed, a copy of the model of {target} was made for this image. It "
                    "differs from the model by about {gap:.2g}, which the intervals include.",
                    target=target,
                    gap=quick.gap,
                )
                self.notes.append(copied)
        work = partial(_estimate_block, parts, source_nm, matrix)
        size = block_size(scene)

        def blocks() -> Iterator[tuple[Window, np.ndarray]]:
            counts, scheduler = Counter[str](), self.options.scheduler
            done = map_blocks(work, scene, block_size=size, scheduler=scheduler, last=True)
            for window, values in done:
                counts.update(Flag.counts(np.bitwise_or.reduce(values[3::4].astype(int))))
                yield window, values
            self.notes += flag_notes(counts, scene.grid.height * scene.grid.width, pixels=True)

        units: dict[str, str] = {}
        for target in models.by_target:
            units |= zip(
                models.columns(target), [header_unit(target) or ""] * 3 + [""], strict=True
            )
        tags = {"interval": "90%", "flags": Flag.legend()}
        return Map(scene.grid, units, blocks(), tags, Ramp(_COLOURS, next(iter(units.values()))))


class _Mapper(NamedTuple):
    """A target's model and any quick copy of it, its resampling error, and the image's shift."""

    model: SoilModel
    quick: SoilModel | None
    added_error: float
    shift: float

    def predict(
        self, pixels: np.ndarray, chosen: np.ndarray, matrix: sparse.csr_array
    ) -> np.ndarray:
        """The four bands of the `chosen` columns of `pixels`, which `matrix` resamples.

        What the copy cannot estimate goes to the model afterwards, since each call of that is slow.
        """
        result = np.full((len(BANDS), len(chosen)), np.nan, np.float32)
        tries = [(self.quick, np.float32)] if self.quick else []
        for model, kind in [*tries, (self.model, np.float64)]:
            left, typed = np.flatnonzero(np.isnan(result[0])), matrix.astype(kind)
            for start in range(0, len(left), _PIXELS_AT_ONCE):
                some = left[start : start + _PIXELS_AT_ONCE]
                reflectance = pixels.take(chosen[some], axis=1).T @ typed
                result[:, some] = model.predict_part(reflectance, self.added_error, self.shift)
        return result


def _quick_copy(model: SoilModel, soil: SomeSoil) -> SoilModel | None:
    """The model with a `Student` for its method, if that is worth while and true to it.

    Their gap is measured on patches of the image that the student did not learn from. A run of
    0.1.0 is never copied, so its maps stay as they were.
    """
    count, slow = len(soil.places), isinstance(model.learner, Blend | Adapted)
    if not (slow and model.spread_ and _FEWEST_LESSONS <= count <= soil.total / _LEAST_GAIN):
        return None
    exam = soil.places // _EXAM_SIDE @ [1, 2] % _EXAM_EVERY == 0  # squares a knight's move apart
    lessons, estimate = soil.reflectance[~exam], in_parts(model.estimate, soil.reflectance)
    if not exam.any() or len(np.unique(estimate[~exam])) < _FEWEST_LESSONS / 2:
        return None
    quick = copy(model)
    quick.learner = Student(rooted=model.bounds.rooted_)
    quick.learner.fit(lessons, estimate[~exam], np.arange(len(lessons)))
    quick.gap = regression_scores(estimate[exam], quick.estimate(soil.reflectance[exam]))["rmse"]
    lower, upper = model.bounds.around(estimate, model.domain.distance(soil.reflectance))
    error = rms(upper - lower) / 2 / NORMAL_90
    return quick if quick.gap <= _WIDEST_GAP * error else None


def _estimate_block(
    parts: list[_Mapper],
    source_nm: np.ndarray,
    matrix: sparse.csr_array,
    block: np.ndarray,
    _: Window,
) -> np.ndarray:
    """Four bands for each target, from reflectance on `source_nm`. A cluster can pickle this."""
    pixels = block.reshape(len(block), -1)
    present = np.isfinite(pixels[0])
    result = np.full((len(parts), len(BANDS), len(present)), np.nan, np.float32)
    result[:, 3] = np.where(present, Flag.NOT_SOIL, Flag.NO_DATA)
    bare = np.flatnonzero(present & parts[0].model.bare.predict(source_nm, pixels.T))
    result[..., bare] = [part.predict(pixels, bare, matrix) for part in parts]
    return result.reshape(-1, *block.shape[1:])
