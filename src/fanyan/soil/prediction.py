"""A run's estimates for new spectra or for an image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

import fanyan
from fanyan.core.batches import write_batch
from fanyan.core.evidence import Scores
from fanyan.core.migration import AS_HEADED
from fanyan.core.results import Result, write_result
from fanyan.core.runs import Run, open_run
from fanyan.errors import FanyanError
from fanyan.files.fill import without_fill
from fanyan.files.sources import as_list
from fanyan.files.tables import header_unit, write_table
from fanyan.learn.metrics import coverage, regression_scores
from fanyan.notes import Note, Summary, as_lines, warning
from fanyan.options import takes
from fanyan.soil.inputs.spectra import Source, Spectra, is_image, read_as_headed
from fanyan.soil.model import BANDS, Flag, SoilModels, flag_notes, restore
from fanyan.soil.options import Predict, PredictFile, PredictFiles, Predicting

_SIMILAR_GRIDS = 10  # a judgement: grids whose band counts agree to one part in this blur alike
# Judgements: intervals have failed if so few hold that even this coverage makes it so unlikely.
_FAIR_COVERAGE, _UNLIKELY = 0.8, 0.05


@takes(Predict)
def predict(options: Predict) -> pd.DataFrame | fanyan.hints.Dataset:
    """The estimate, its 90% interval and flags, for each spectrum or pixel.

    What `read_spectra` takes gives a data frame with a row for each spectrum. A hyperspectral
    image, as a path or an xarray object with a `wavelength` coordinate, gives a dataset that is
    NaN where there is no bare soil. Either has the notes on its input in ``attrs["summary"]``.
    A table's own lab values are scored in ``attrs["scores"]``, by target.

    Examples
    --------
    >>> table = fanyan.soil.simulate(step_nm=20)
    >>> run = fanyan.soil.fit(table[:60], "SOM", method="ridge")
    >>> list(predict(run, table[60:]))[-4:]
    ['estimate', 'lower', 'upper', 'flags']
    """
    return _result(open_run(options.run, "soil"), options.spectra, options).load()


@takes(PredictFile)
def predict_file(options: PredictFile) -> Summary:
    """As `predict`, into a CSV or, block by block, a GeoTIFF. Gives a summary.

    Examples
    --------
    >>> table = fanyan.soil.simulate(step_nm=20)
    >>> run = fanyan.soil.fit(table[:60], "SOM", method="ridge")
    >>> predict_file(run, table[:5], "estimates.csv")[1]
    'There are estimates for 5 of 5 spectra.'
    """
    return write_result(_result(open_run(options.run, "soil"), options.spectra, options), options)


@takes(PredictFiles)
def predict_files(options: PredictFiles) -> pd.DataFrame:
    """Map hyperspectral images into a folder, and give the rows of its ``summary.csv``.

    An image that fails does not stop the others: its row has the status "failed".

    Examples
    --------
    >>> from fanyan.soil.simulation import write_scene
    >>> truth = write_scene("field.tif", size=8)
    >>> run = fanyan.soil.fit(fanyan.soil.simulate(15, step_nm=20), "SOM", method="ridge")
    >>> predict_files(run, ["field.tif"], "maps")["status"].tolist()
    ['mapped']
    """
    run = open_run(options.run, "soil")
    if others := [source for source in as_list(options.images) if not is_image(source)]:
        raise FanyanError(
            "{source} is not an image. Give one table or one folder of spectra at a time, with "
            "a .csv file as {--out}.",
            source=others[0],
        )
    return write_batch(partial(_result, run, options=options), options.images, options, run)


@dataclass(eq=False)
class SoilTable(Result[pd.DataFrame]):
    """A run's estimates for a table, a file or a folder of spectra."""

    suffixes = (".csv",)
    run: Run
    source: Source
    options: Predicting

    @cached_property
    def spectra(self) -> Spectra:
        as_headed = self.run.settings.get("unit") == AS_HEADED
        headed = self.models.first.wavelength_nm_ if as_headed else None
        return read_as_headed(self.source, self.options, headed)

    @cached_property
    def models(self) -> SoilModels:
        return restore(self.run)

    def files(self) -> Iterable[object]:
        return self.spectra.files

    def load(self) -> pd.DataFrame:
        self.run.check_input(self.spectra.name, simulated=self.spectra.simulated)
        models = self.models
        reflectance = self.spectra.on(models.first.wavelength_nm_)
        table = estimates(models, self.spectra, reflectance)
        unused = self.options.unused(*sorted({"cog", "scheduler"} & set(self.options.parameters)))
        self.notes = [*self.spectra.notes, *unused, *sheet_notes(table, models)]
        table.attrs["scores"] = {}
        for target, model in models.by_target.items():
            if model.seen_.size:  # a run of 0.1.0 cannot tell which rows it was trained on
                new = table[models.columns(target)[:3]].to_numpy().T
                new = np.where(model.has_seen(reflectance), np.nan, new)
                table.attrs["scores"] |= self._scored(target, *new)
        table.attrs["summary"] = as_lines(self.notes)
        return table if isinstance(self.source, pd.DataFrame) else table.reset_index(drop=True)

    def write(self, paths: Sequence[Path]) -> None:
        write_table(
            rounded_estimates(self.load(), self.models, self.run.settings.get("decimals", {})),
            paths[0],
        )

    def _scored(
        self, target: str, estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> dict[str, Scores]:
        """The scores against the table's own lab values of a target, if it has any, with notes."""
        cells = self.spectra.attributes
        columns = [c for c in cells.find([target]) if header_unit(c) in (None, header_unit(target))]
        if len(columns) != 1:
            return {}
        try:
            truth, fill = without_fill(cells.numbers(columns[0]), f"{cells.name}, {columns[0]}")
        except FanyanError as problem:  # the estimates need no lab value
            self.notes.append(
                Note("{target} is not scored. {why}", target=target, why=problem.note)
            )
            return {}
        scores = regression_scores(truth, estimate) | {"coverage": coverage(truth, lower, upper)}
        if not (count := scores["count"]):
            return {}
        found = Note(
            "Against {count:,} lab values of {target} that the run has not seen: RMSE {rmse:.3g}, "
            "bias {bias:+.2g}, and the 90% intervals held {coverage:.0%}.",
            target=target,
            **scores,
        )
        self.notes += [*fill, found]
        if bdtr(round(scores["coverage"] * count), count, _FAIR_COVERAGE) < _UNLIKELY:
            failed = warning(
                "the run's intervals of {target} do not hold for these samples. Check the lab's "
                "unit, or adapt the run with {fanyan soil fit} and {--base}.",
                target=target,
            )
            self.notes.append(failed)
        return {target: scores}


def estimates(models: SoilModels, spectra: Spectra, reflectance: np.ndarray) -> pd.DataFrame:
    """Each row's attributes as they were given, then each target's estimate, interval and flags.

    `reflectance` is that of the spectra on the models' grid.
    """
    columns: dict[str, np.ndarray] = {}
    for target, model in models.by_target.items():
        results, shift = np.empty((len(BANDS), len(reflectance))), model.shift(reflectance)
        errors: dict[int, float] = {}  # grids that differ by a few empty cells share one
        for rows, bands in spectra.grids():
            if (kind := round(_SIMILAR_GRIDS * np.log(len(bands) + 1))) not in errors:
                errors[kind] = model.resampling_error(spectra.wavelength_nm[bands])
            results[:, rows] = model.predict(reflectance[rows], errors[kind], shift)
        results[3, list(spectra.saturated)] += Flag.SATURATED
        columns |= zip(models.columns(target), [*results[:3], Flag.labels(results[3])], strict=True)
    table = spectra.attributes.cells.rename(columns={name: f"input_{name}" for name in columns})
    return table.assign(**columns)


def sheet_notes(table: pd.DataFrame, models: SoilModels) -> list[Note]:
    """What is said of the flags in a table of `estimates`."""
    flags = table[[models.columns(target)[-1] for target in models.by_target]].to_numpy()
    counts = Counter(label for row in flags for label in set(" ".join(row).split()))
    return flag_notes(counts, len(table), pixels=False)


def decimals_for(rmse: float) -> int:
    """The decimals that show two digits of an error, and so all that an estimate has."""
    return max(1 - int(np.floor(np.log10(rmse + 1e-12))), 0)


def rounded_estimates(
    table: pd.DataFrame, models: SoilModels, decimals: Mapping[str, int]
) -> pd.DataFrame:
    """A table of `estimates` with each target's rounded to its `decimals`."""
    return table.round({c: n for target, n in decimals.items() for c in models.columns(target)[:3]})


def _result(run: Run, source: Any, options: Predicting) -> Result[Any]:
    """A map for an image, and else a table. An option that would change the values is refused."""
    if is_image(source):
        from fanyan.soil.cubes import SoilMap

        options.check_for_image()
        return SoilMap(run, source, options, cog=getattr(options, "cog", False))
    if options.offset is not None:
        raise FanyanError("{--offset} is for images only. Leave it out.")
    return SoilTable(run, source, options)
