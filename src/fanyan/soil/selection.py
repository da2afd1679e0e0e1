"""Which samples to send to the lab."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fanyan.core.results import Result, load_and_write
from fanyan.core.runs import open_run
from fanyan.errors import FanyanError
from fanyan.files.tables import write_table
from fanyan.learn.folds import evenly_spaced
from fanyan.notes import Note, as_lines, listed, warning
from fanyan.options import takes
from fanyan.soil.checks import SpectralDomain
from fanyan.soil.inputs.bands import choose_bands
from fanyan.soil.inputs.names import name_column, texts
from fanyan.soil.inputs.samples import MIN_SAMPLES
from fanyan.soil.inputs.spectra import Spectra, read_spectra
from fanyan.soil.model import restore
from fanyan.soil.models.kernels import kernel_between
from fanyan.soil.models.views import VIEWS, View, as_one_view
from fanyan.soil.options import MOST_CHOSEN, Select
from fanyan.soil.spectroscopy import Binning

_NOISE = 0.1  # a judgement: what no spectrum explains, where the scores' variances add up to 1
_MOST_CANDIDATES = 2 * MOST_CHOSEN  # of more samples, an even share is considered


@takes(Select)
def select(options: Select) -> pd.DataFrame:
    """The names of the samples to analyse, most useful first. No lab value is looked at.

    Each in turn is the one that most lowers the uncertainty, over all the spectra, of a Gaussian
    process like the default method's. The notes are in ``attrs["summary"]``.

    Examples
    --------
    >>> from fanyan.soil import simulate
    >>> chosen = select(simulate(step_nm=20), 30)
    >>> chosen.shape, list(chosen)
    ((30, 1), ['sample'])
    """
    with threadpool_limits(1, "blas"):  # so that the number of cores cannot change the result
        return load_and_write(Selection(options), options)


@dataclass(eq=False)
class Selection(Result[pd.DataFrame]):
    """The chosen samples of a table, a file or a folder of spectra."""

    suffixes = (".csv",)
    options: Select

    @cached_property
    def spectra(self) -> Spectra:
        options = self.options
        return read_spectra(options.spectra, quantity=options.quantity, scale=options.scale)

    def files(self) -> Iterable[object]:
        return self.spectra.files

    def load(self) -> pd.DataFrame:
        spectra, count = self.spectra, self.options.count
        self.notes = [*spectra.notes]
        grid, reflectance, known, usable = self._spectra_and_known()
        names, binning = self._names(), Binning(grid)
        codes = names.groupby(list(names), sort=False).ngroup().to_numpy()[usable]
        soils = pd.DataFrame(binning(reflectance[usable])).groupby(codes).mean().to_numpy()
        rows = np.flatnonzero(usable)[np.unique(codes, return_index=True)[1]]
        if len(rows) >= MIN_SAMPLES:  # a faulty scan would seem the most informative of all
            odd = SpectralDomain(binning.wavelength_nm).fit(soils, rows).odd_
            if odd.any():
                far = listed(names.iloc[rows[odd], 0], 6)
                self.notes.append(warning("passed over, as far from the rest: {far}.", far=far))
            soils, rows = soils[~odd], rows[~odd]
        if count > len(rows):
            raise FanyanError(
                "{name} has only {total:,} samples to choose from. Lower {--count}.",
                name=spectra.name,
                total=len(rows),
            )
        some = evenly_spaced(np.arange(len(rows)), _MOST_CANDIDATES)
        both = np.vstack([soils[some], binning(known)])
        scores = [View(steps, binning.wavelength_nm).fit_transform(both) for steps in VIEWS]
        order = most_informative(as_one_view(scores), len(known), count)
        self.notes.append(
            Note("Chose {count:,} of {total:,} samples.", count=count, total=len(some))
        )
        if passed := int((~usable).sum()):
            left_out = Note(
                "{count:,} spectra were passed over as incomplete, saturated or already analysed.",
                count=passed,
            )
            self.notes.append(left_out)
        table = names.iloc[rows[some[order]]].reset_index(drop=True)
        table.attrs["summary"] = as_lines(self.notes)
        return table

    def write(self, paths: Sequence[Path]) -> None:
        write_table(self.loaded, paths[0])

    def _spectra_and_known(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The grid, the reflectance on it, that of a run's samples, and the rows to choose from."""
        options, spectra = self.options, self.spectra
        if options.base is None:
            grid = choose_bands(spectra, options.wavelengths)[0]
            reflectance = spectra.on(grid)
            known, seen = reflectance[:0], np.zeros(len(reflectance), bool)
        else:
            run = open_run(options.base, "soil")
            run.check_input(spectra.name, simulated=spectra.simulated)
            model = restore(run).first
            grid, self.notes = model.wavelength_nm_, self.notes + options.unused("wavelengths")
            reflectance = spectra.on(grid)
            seen = model.has_seen(reflectance)
            known = max(reflectance[seen][:MOST_CHOSEN], model.probes_, key=len)
        usable = np.isfinite(reflectance[:, 0]) & ~seen
        usable[list(spectra.saturated)] = False
        return grid, reflectance, known, usable

    def _names(self) -> pd.DataFrame:
        """What identifies each row: its name, with its file if names repeat; else its number."""
        table = self.spectra.attributes
        header = name_column(table, self.options.identifier)
        if header is None:
            return pd.DataFrame({"row": table.cells.index})
        rows = pd.Series([f"row {row}" for row in table.cells.index])
        names = texts(table, header).fillna(rows).to_frame(header)
        if header != "file" and "file" in table.cells and names.duplicated().any():
            names["file"] = texts(table, "file").fillna("")
        return names


def most_informative(scores: np.ndarray, known: int, count: int) -> np.ndarray:
    """The rows whose values most lower the summed variance, given the last `known`."""
    covariance, new = kernel_between(scores, scores) + 1, len(scores) - known
    given = covariance[new:, new:] + _NOISE * np.eye(known)
    across = covariance[new:, :new]
    covariance = covariance[:new, :new] - across.T @ np.linalg.solve(given, across)
    # Each choice takes an outer product off the covariance. They are kept apart from it, and only
    # what the gains need is brought up to date: its diagonal, and the squares of its rows.
    variances, squares = covariance.diagonal() + _NOISE, np.einsum("ij,ij->i", *[covariance] * 2)
    chosen, explained = list[int](), np.zeros((count, new))
    for step in range(count):
        gains, earlier = squares / variances, explained[:step]
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        part = (covariance[best] - earlier[:, best] @ earlier) / np.sqrt(variances[best])
        squares += part * (
            part * (part @ part) - 2 * (covariance @ part - earlier @ part @ earlier)
        )
        variances -= part**2
        explained[step] = part
    return np.array(chosen)
