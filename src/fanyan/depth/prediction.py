"""`predict`: a saved run applied to its own scene or to another."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypedDict, cast

import numpy as np

import fanyan
from fanyan.core.maps import MapResult
from fanyan.core.results import write_result
from fanyan.core.runs import Run, open_run
from fanyan.depth.inputs.pixels import HALO, Optics, dark_level
from fanyan.depth.models.extent import Extent
from fanyan.depth.models.format1 import Format1Model
from fanyan.depth.models.model import UNITS, DepthModel, Flag, Mapper
from fanyan.depth.models.shadows import find_lighting
from fanyan.depth.models.shoals import Shoals
from fanyan.depth.options import Predict, PredictFile, PredictFiles, Predicting, SoundingOptions
from fanyan.depth.revisit import carry
from fanyan.depth.tide.levels import TideRecord, level_for, unused_times
from fanyan.files.marks import simulated_mark
from fanyan.imagery import records
from fanyan.imagery.maps import Map, map_blocks
from fanyan.imagery.scenes import Scene
from fanyan.imagery.styles import VIRIDIS, Ramp
from fanyan.notes import Note, Summary, warning
from fanyan.options import takes

STYLE = Ramp(VIRIDIS[::-1], "m")


class Settings(TypedDict):
    """What a run keeps beside its model. These keys are part of the format of runs."""

    bands: Sequence[str]
    dark_level: list[float]
    pixel_size_m: tuple[float, float]
    max_depth: float | None
    sign: str
    notes: list[str]
    scene: records.Fingerprint
    preparation: list[records.Record]
    datum: str | None
    tide: TideRecord | None


@dataclass(eq=False)
class Depths(MapResult):
    """The depth map of one image."""

    run: Run
    image: object
    options: Predicting

    def open(self) -> Scene:
        return records.open_as_fitted(self.image, self.options, self.run.settings["preparation"])

    def map(self) -> Map:
        run, options, settings = self.run, self.options, cast(Settings, self.run.settings)
        run.check_input(self.scene.name, simulated=self.scene.simulated)
        self.scene.require_gains()
        scene = records.repeat(self.scene.select(settings["bands"]), settings["preparation"])
        as_fitted = records.as_recorded(scene, settings["preparation"][0])
        origin = records.recognise(as_fitted, settings["scene"])
        model = restore(run)
        dark, size_m, name = np.array(settings["dark_level"]), settings["pixel_size_m"], scene.name
        if origin is not None:
            scene = as_fitted.noting(*options.unused("deep_water"))
            verdict = list(_as_validated(run, model, scene, origin))
        else:
            model.validated = False
            if (scene_dark := dark_level(scene)) is not None:
                dark = scene_dark
            if isinstance(model, DepthModel):
                dark, _, model.extent.shoals.shade = find_lighting(scene, dark, options.scheduler)
            if scene.grid.crs:
                size_m = scene.grid.pixel_size_m
            unvalidated = warning(
                "{name} is not the scene that the run was fitted on, so its map is unvalidated. "
                "Give soundings of this scene with {--check} to score and recalibrate it.",
                name=name,
            )
            verdict = [unvalidated]
        level = level_for(run, options, scene, same_scene=origin is not None)
        optics = Optics(scene.bands, dark, size_m, origin, level.height_m)
        if origin is None and isinstance(model, DepthModel):
            verdict += carry(model, settings["scene"], settings["pixel_size_m"], scene, optics)
        if options.check is None:
            verdict += options.unused(*SoundingOptions.parameters)
        else:
            from fanyan.depth.checking import recalibrate  # loads pandas, which mapping does not

            verdict = recalibrate(model, options, scene, optics, run.seed)
        self.notes = [*verdict, *scene.notes, *level.notes, *unused_times(options, level)]
        return depth_map(model, scene, optics, level.datum, options.scheduler)


def _as_validated(run: Run, model: Mapper, scene: Scene, origin: tuple[int, int]) -> Iterator[Note]:
    """What the run claims of its own scene, and how much of this image that leaves out."""
    yield Note("{name} is the scene that the run was validated on.", name=scene.name)
    yield run.notes[0]
    if isinstance(model, DepthModel):
        outside = round(model.extent.shoals.share_outside(scene.grid, origin), 2)
        if outside:
            yield warning(
                "{share:.0%} of {name} lies past the fitted image, where those figures do not "
                "hold. Go by the flags and the intervals there.",
                share=outside,
                name=scene.name,
            )


@takes(Predict)
def predict(options: Predict) -> fanyan.hints.Dataset:
    """Map an image into memory. For a large one, use `predict_file`.

    The scene that the run was fitted on is recognised by its pixels, also when cropped. On any
    other, the model goes by colour alone and its map is flagged as unvalidated. The image takes
    the steps that the run's own took, with its haze and glint estimated anew. A run that was
    fitted with a tide table looks the tide up itself.

    Returns
    -------
    xarray.Dataset
        `depth`, `lower` and `upper` in metres, positive down, and `flags`. The attribute
        `summary` says how far the map can be trusted.

    Examples
    --------
    >>> from fanyan.depth.simulation import simulate_reef
    >>> reef = simulate_reef(size=60)
    >>> run = fanyan.depth.fit(reef.write_image("reef.tif"), reef.survey(), method="lyzenga")
    >>> list(predict(run, "reef.tif"))
    ['depth', 'lower', 'upper', 'flags']
    """
    return Depths(open_run(options.run, "depth"), options.image, options).load()


@takes(PredictFile)
def predict_file(options: PredictFile) -> Summary:
    """Map an image of any size into a GeoTIFF, as `predict` does.

    Returns
    -------
    list of str
        How far the map can be trusted, a sentence an item.

    Examples
    --------
    >>> from fanyan.depth.simulation import simulate_reef
    >>> reef = simulate_reef(size=60)
    >>> run = fanyan.depth.fit(reef.write_image("may.tif"), reef.survey(), method="lyzenga")
    >>> predict_file(run, "may.tif", "may-depth.tif")[0]
    'may.tif is the scene that the run was validated on.'
    """
    run = open_run(options.run, "depth")
    return write_result(Depths(run, options.image, options, cog=options.cog), options)


@takes(PredictFiles)
def predict_files(options: PredictFiles) -> fanyan.hints.DataFrame:
    """Map each image into the folder `out`, as `predict_file` does, and add to its summary.

    Returns
    -------
    pandas.DataFrame
        A row for each image. One that could not be mapped has the status "failed" and the reason
        in `warnings`, and does not stop the others.

    Examples
    --------
    >>> from fanyan.depth.simulation import simulate_reef
    >>> reef = simulate_reef(size=60)
    >>> run = fanyan.depth.fit(reef.write_image("june.tif"), reef.survey(), method="lyzenga")
    >>> predict_files(run, ["june.tif", "absent.tif"], "maps")["status"].tolist()
    ['mapped', 'failed']
    """
    from fanyan.core.batches import write_batch

    run = open_run(options.run, "depth")
    depths_of = functools.partial(Depths, run, options=options, cog=options.cog)
    return write_batch(depths_of, options.images, options, run)


def restore(run: Run) -> Mapper:
    """The model of a run. Those of format 1 have no map of shoals."""
    if not any(name.startswith("extent.shoals.") for name in run.model):
        return Format1Model(run.method, run.seed).restore(run.model)
    return DepthModel(run.method, Extent(Shoals(), None, run.seed), run.seed).restore(run.model)


def depth_map(
    model: Mapper, scene: Scene, optics: Optics, datum: str | None, scheduler: str | None
) -> Map:
    """The model's map of a scene, still to be computed. `datum` is only a name for its tags."""
    tags = depth_tags(datum or "that of the soundings", optics.tide_m)
    tags |= simulated_mark(scene.simulated)
    function = functools.partial(model.map, optics)
    blocks = map_blocks(function, scene, halo=HALO, scheduler=scheduler, last=True)
    return Map(scene.grid, UNITS, blocks, tags, STYLE)


def depth_tags(datum: str, tide_m: float) -> dict[str, str]:
    """What the file of any depth map says of its bands."""
    return {
        "positive": "down",
        "vertical_datum": datum,
        "tide_m": f"{tide_m:.3f}",
        "interval": "90%",
        "flags": Flag.legend(),
    }
