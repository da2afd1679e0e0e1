"""From spectra and lab values to a validated run: the soil job's four steps for the fit driver."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fanyan.core.fitting import Report, fit_run
from fanyan.core.runs import Run, open_run
from fanyan.errors import FanyanError
from fanyan.files.marks import simulated_mark
from fanyan.files.tables import header_key, header_unit, write_table
from fanyan.notes import Note, conflict, listed, warning
from fanyan.options import takes
from fanyan.soil.evidence import RunEvidence, compare, finish, stack_targets
from fanyan.soil.inputs.bands import choose_bands
from fanyan.soil.inputs.samples import Samples, read_samples
from fanyan.soil.inputs.spectra import Spectra, is_image, read_spectra
from fanyan.soil.model import SoilModels, restore
from fanyan.soil.models.methods import CONTROL, METHODS, is_augmented, unaugmented
from fanyan.soil.models.regressor import Setup
from fanyan.soil.options import Fit
from fanyan.soil.paper import pls_table, synthetic_table
from fanyan.soil.prediction import decimals_for, estimates, rounded_estimates, sheet_notes
from fanyan.soil.report import report_page
from fanyan.soil.spectroscopy import Recipe
from fanyan.soil.wavelengths import is_mid_infrared, spans


@takes(Fit)
def fit(options: Fit) -> Run:
    """Fit and validate a model of each lab value, and estimate it for every spectrum given.

    The spectra are anything that `read_spectra` takes, or the pixels of an image under the points
    of `lab`. Rows with no lab value are unlabelled. Those with the same name, profile or core
    share a fold, with or without `group`. The run's ``estimates.csv`` has a row for each spectrum.

    Examples
    --------
    >>> from fanyan.soil import simulate
    >>> run = fit(simulate(15, step_nm=20), "SOM", method="plsr")
    >>> list(run.metrics["methods"])
    ['ridge', 'plsr', 'mean']
    """
    return fit_run("soil", options, read, validate, train, report)


def read(options: Fit) -> Samples:
    """Read the spectra, choose the model's bands, and find the lab values and the groups."""
    spectra, test, notes = _read_spectra(options)
    if options.base is None:
        whole = options.budget == "paper"
        grid, on_bands = choose_bands(spectra, options.wavelengths, options.like, whole=whole)
        samples = read_samples(spectra, grid, options, test)
    else:
        samples, on_bands = _to_adapt(open_run(options.base, "soil"), spectra, test, options), []
    Recipe(options.preprocess or "", samples.wavelength_nm)  # refuses a step that is not known
    notes = [*samples.notes, *notes]
    for each in samples.each():
        names = _methods(options, each)
        if options.method not in names:
            raise FanyanError(
                "{method} needs spectra with no {target}, and all have it. Use {--method={plain}}.",
                method=options.method,
                target=each.target_name,
                plain=unaugmented(options.method),
            )
        if set(options.rivals) - set(names):
            notes.append(
                conflict("No spectrum is unlabelled, so the pseudo- methods are left out.")
            )
    if options.preprocess and options.method in ("default", "tuned-pls", CONTROL):
        said = {"method": options.method}
        notes.append(conflict("{--preprocess} is for the paper's methods, not {method}.", **said))
    if not any(name.startswith("gan-") or name.endswith("bpnn") for name in names):
        notes += options.unused("device")
        if options.wavelengths is not None or samples.bases:  # else it sets the range of bands
            notes += options.unused("budget")
    return replace(samples, notes=notes, details=[*on_bands, *samples.details])


def validate(options: Fit, samples: Samples) -> RunEvidence:
    """Score the methods for each target on the same folds of whole groups."""
    parts = {
        each.target_name: compare(
            each, options.method, _methods(options, each), _setup(options, each)
        )
        for each in samples.each()
    }
    return RunEvidence.of(parts)


def train(options: Fit, samples: Samples, evidence: RunEvidence) -> SoilModels:
    """The method fitted on every sample, with intervals from its held-out errors."""
    models = {
        each.target_name: finish(each, evidence.parts[each.target_name], _setup(options, each))
        for each in samples.each()
    }
    return SoilModels(models)


def report(
    options: Fit, samples: Samples, evidence: RunEvidence, models: SoilModels, folder: Path
) -> Report:
    """Write ``estimates.csv`` and the other tables, and describe the run."""
    parts, grid = evidence.parts, samples.wavelength_nm
    decimals = {name: decimals_for(part.scores["rmse"]) for name, part in parts.items()}
    sheet = estimates(models, samples.spectra, samples.spectra.on(grid))
    write_table(rounded_estimates(sheet, models, decimals), folder / "estimates.csv")
    tables = {
        "test": {name: part.tested for name, part in parts.items()},
        "pls": {name: pls_table(part) for name, part in parts.items()},
        "synthetic": {name: synthetic_table(part, name, grid) for name, part in parts.items()},
    }
    for name, by_target in tables.items():
        if len(table := stack_targets(by_target)):
            marks = simulated_mark(samples.simulated or name == "synthetic")
            write_table(
                pd.concat([table, pd.DataFrame(marks, table.index)], axis=1), folder / f"{name}.csv"
            )
    settings: dict[str, object] = {"target": samples.target_name, "targets": list(parts)}
    settings |= {"wavelengths": spans(grid), "unit": "cm-1" if is_mid_infrared(grid) else "nm"}
    settings |= {"decimals": decimals}
    if options.base is not None:
        base = open_run(options.base, "soil")
        settings["base"] = base.settings | {"method": base.method}
    page = report_page(samples, evidence, models)
    page.verdict = [*page.verdict, *(note for note in sheet_notes(sheet, models) if note.important)]
    return Report(page, options.settings() | settings)


def _read_spectra(options: Fit) -> tuple[Spectra, Spectra | None, list[Note]]:
    """The spectra, those of the test set, and notes on options that they cannot use."""
    source: Any = options.spectra
    if not is_image(source):
        read = partial(read_spectra, quantity=options.quantity, scale=options.scale)
        spectra, test = read(source), None if options.test is None else read(options.test)
        return spectra, test, options.unused("offset", "crs", "xy")
    from fanyan.soil.inputs.images import open_cube, spectra_at

    if options.lab is None:
        raise FanyanError("For an image, give the samples' places and lab values with {--lab}.")
    options.check_for_image()
    cube = open_cube(source, options.scale, options.offset)
    test = None if options.test is None else spectra_at(cube, options.test, options)
    return spectra_at(cube, options.lab, options), test, []


def _to_adapt(base: Run, spectra: Spectra, test: Spectra | None, options: Fit) -> Samples:
    """The samples on the bands of a run, with that run's method for each of their targets."""
    base.check_input(spectra.name, simulated=spectra.simulated)
    models = restore(base)
    samples = read_samples(spectra, models.first.wavelength_nm_, options, test)
    by_key = {header_key(name): name for name in models.by_target}
    if len(by_key) == len(samples.targets) == 1:  # another lab may have another word for it
        by_key = {header_key(samples.target_name): next(iter(models.by_target))}
    if lacking := [name for name in samples.targets if header_key(name) not in by_key]:
        raise FanyanError(
            "The run of {--base} has no model of {lacking}, only of {known}.",
            lacking=lacking,
            known=list(models.by_target),
        )
    notes = [*samples.notes]
    if len(seen := samples.names[models.first.has_seen(samples.reflectance)]):
        said = {"names": listed(seen, 5)}
        notes.append(warning("the run of {--base} has seen {names}, so scores flatter.", **said))
    theirs = {name: by_key[header_key(name)] for name in samples.targets}
    for name, its in theirs.items():
        if len({header_unit(name), header_unit(its)} - {None}) > 1:
            raise FanyanError(
                "The run of {--base} estimates {its}, and these lab values are {name}. Give them "
                "in the run's unit, written as it is there.",
                its=its,
                name=name,
            )
    return replace(
        samples,
        bases={name: models.by_target[its].learner for name, its in theirs.items()},
        home_shares={name: _share_of_control(base, its) for name, its in theirs.items()},
        notes=notes,
        sources={**samples.sources, "base": base.folder},
    )


def _share_of_control(run: Run, target: str) -> float:
    """A run's held-out RMSE over its control's, which has no unit; at most 1."""
    scores = run.metrics.get("targets", {}).get(target, run.metrics)["methods"]
    rmse, control = scores[run.method]["rmse"], scores[CONTROL]["rmse"]
    return rmse / control if rmse < control else 1.0


def _setup(options: Fit, samples: Samples) -> Setup:
    setup = Setup.of(options, samples.wavelength_nm)
    return replace(
        setup, preprocess=options.preprocess or "", base=samples.bases.get(samples.target_name)
    )


def _methods(options: Fit, samples: Samples) -> list[str]:
    """Those asked for, what each must be held against, and the control; if they can be fitted."""
    names = {options.method, *options.rivals, "ridge", CONTROL}
    for name in list(filter(is_augmented, names)):
        names |= {unaugmented(name), f"pseudo-{unaugmented(name)}"}
    if not len(samples.unlabelled):
        names = {name for name in names if not name.startswith("pseudo-")}
    return [name for name in METHODS if name in names] + ["unadapted", "local"] * bool(
        samples.bases
    )
