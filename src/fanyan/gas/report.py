"""The report of a fit."""

import json

import numpy as np
from matplotlib.figure import Figure

from fanyan.gas.evidence import CONTROL, GasEvidence, Simulations
from fanyan.gas.inputs.soundings import Soundings
from fanyan.gas.level2.validation.report import score_cells, show_errors
from fanyan.gas.models.convolution import Convolution, Search
from fanyan.gas.models.methods import METHODS, Learned
from fanyan.gas.models.outputs import Estimates
from fanyan.gas.physics.atmosphere import EDGES, TARGETS
from fanyan.gas.physics.optics import Optics
from fanyan.notes import Note, tr, warning
from fanyan.report.figures import BLUE, ORANGE, panels, scatter, style
from fanyan.report.page import Page, against_control, percent


@style()
def fit_page(inputs: Simulations, evidence: GasEvidence) -> Page:
    """The verdict, then the methods, the errors, the training of any network, and the input."""
    method, optics = evidence.method, inputs.optics
    title = tr("XCO2 and XCH4 from {optics.instrument}: {method}", optics=optics, method=method)
    page = Page(title, _verdict(evidence, optics), simulated=True)
    caption = tr("Retrieved against true values, on held-out spectra.")
    page.figure(_scatters(evidence, [method]), caption)
    _show_methods(page, evidence)

    estimates, tested = evidence.trials[method].estimate, evidence.trials[method].rows
    show_errors(page, dict(zip(optics.targets, inputs.truth[tested].T, strict=True)), estimates)
    if "pressure_weight" in estimates:
        caption = tr(
            "Column averaging kernels: the median, and the range of 90% of the soundings. At 1, a "
            "change in that layer is seen in full."
        )
        page.figure(_kernels(estimates, optics), caption)
    for name, trial in evidence.trials.items():
        model = trial.models[0]
        if isinstance(model, Learned) and isinstance(model.regression, Convolution | Search):
            _show_training(page, name, model.regression, optics)

    page.section(tr("Input"))
    page.figure(_spectrum(optics, inputs.soundings[tested]), tr("One of the simulated spectra."))
    notes = list(inputs.notes)
    for flag, count in evidence.flags.items():
        notes += [Note("Held-out soundings flagged {flag}: {count:,}.", count=count, flag=flag)]
    page.items(notes or [Note("Nothing was trimmed, dropped or flagged.")])
    return page


def _verdict(evidence: GasEvidence, optics: Optics) -> list[Note]:
    """The scores in plain words, with what they do and do not show."""
    notes = [_finding(evidence, optics, name) for name in optics.targets]
    control = Note("the first guess (the prior, with no spectrum)")
    for name, gas in optics.targets.items():
        scores, prior = evidence.targets[name][evidence.method], evidence.targets[name][CONTROL]
        result = Note(
            "{gas.label} has an RMSE of {rmse:.3g} {gas.unit} on {count:,} held-out simulated "
            "{instrument} spectra, and its 90% intervals hold {share}.",
            gas=gas,
            instrument=optics.instrument,
            share=percent(scores["coverage"]),
            **scores,
        )
        notes += [result, against_control(scores["rmse"], prior["rmse"], control, gas.unit)]
        if "posterior" in scores:
            error = Note("Its posterior error is {posterior:.3g} {gas.unit}.", gas=gas, **scores)
            notes.append(error)
    if "by_physics" in evidence.scores:
        left = Note(
            "The learned retrieval doubted {by_physics:.1%} of them, and left those to physics.",
            **evidence.scores,
        )
        notes.append(left)
    if optics.lacks:
        refusal = Note(
            "This run refuses measured spectra, since it was simulated without {option}.",
            option=optics.lacking_option,
        )
        return [*notes, refusal]
    if "posterior" not in evidence.scores:
        unchecked = warning(
            "this method is not checked against the spectrum, and its intervals hold only for "
            "simulations."
        )
        notes.append(unchecked)
    advice = Note(
        "Measured spectra are harder. Check them against TCCON with {fanyan gas validate}."
    )
    return [*notes, advice, *optics.blind_spots]


def _finding(evidence: GasEvidence, optics: Optics, name: str) -> Note:
    errors = evidence.held_out[name] - evidence.held_out[f"{name}_true"]
    return Note(
        "On simulated {optics.instrument} spectra, this run finds {gas.label} to within "
        "{error:.1f} {gas.unit} nine times in ten.",
        optics=optics,
        gas=optics.targets[name],
        error=errors.abs().quantile(0.9),
    )


def _show_methods(page: Page, evidence: GasEvidence) -> None:
    about = Note(
        "Each was fitted on the same {count:,} spectra, of which some were set aside to choose "
        "epochs and trials and to calibrate intervals. Flagged soundings are scored too.",
        count=evidence.trained_on,
    )
    page.section(tr("Methods"), about)
    for gas in evidence.targets:
        rows, target = [], TARGETS[gas]
        for name, scores in evidence.targets[gas].items():
            row = {target.label: name, **score_cells(target, scores)}
            if name == CONTROL:
                row[target.label] = tr("prior (control)")
            else:
                row[tr("90% intervals hold")] = percent(scores["coverage"])
                row[tr("Their width ({unit})", unit=target.unit)] = scores["width"]
            rows.append(row)
        page.table(rows, highlight=evidence.method)
    page.table(
        {
            tr("Method"): name,
            tr("What it is"): METHODS[name].about,
            tr("Seconds to fit and test"): evidence.methods[name]["seconds"],
            tr("Soundings a second"): evidence.methods[name]["per_second"],
        }
        for name in evidence.trials
    )
    if rivals := [name for name in evidence.trials if name != evidence.method]:
        page.figure(_scatters(evidence, rivals), tr("The other methods, on the same spectra."))


def _show_training(page: Page, name: str, network: Convolution | Search, optics: Optics) -> None:
    page.section(tr("Training of {method}", method=name))
    if isinstance(network, Search):
        trials, network = json.loads(network.tried_.tobytes()), network.best
        headings = [tr("Trial"), tr("Learning rate"), tr("Epochs"), tr("Batch size"), tr("Kernels")]
        headings += [tr("Kernel size"), tr("Layers"), tr("Activation"), "R²"]
        rows = []
        for number, trial in enumerate(trials, 1):
            rate, *others = trial.values()
            rows.append(dict(zip(headings, [number, f"{rate:g}", *others], strict=True)))
        page.table(rows, highlight=str(np.argmax([trial["r2"] for trial in trials]) + 1))
    page.figure(
        _curves(network, optics), tr("R² by epoch. Epoch {epoch} was kept.", epoch=network.epoch_)
    )


def _scatters(evidence: GasEvidence, methods: list[str]) -> Figure:
    columns, height = (len(evidence.targets), 3.9) if len(methods) == 1 else (4, 2.5)
    figure, axes = panels(columns, count=len(evidence.targets) * len(methods), height=height)
    for method in methods:
        for name in evidence.targets:
            target = TARGETS[name]
            panel, label = axes.pop(0), tr("True {gas}", gas=target.quantity)
            truth = evidence.held_out[f"{name}_true"].to_numpy()
            scatter(panel, truth, evidence.trials[method].estimate[name], target.quantity)
            panel.set(title=method, xlabel=label, ylabel=tr("Retrieved"))
    return figure


def _kernels(estimates: Estimates, optics: Optics) -> Figure:
    figure, axes = panels(len(optics.targets), height=2.8)
    for panel, (name, target) in zip(axes, optics.targets.items(), strict=True):
        kernels = estimates[f"{name}_averaging_kernel"]
        low, middle, high = np.nanquantile(kernels, (0.05, 0.5, 0.95), axis=0)
        panel.stairs(
            high, EDGES, baseline=low, orientation="horizontal", fill=True, color=BLUE, alpha=0.2
        )
        panel.stairs(middle, EDGES, baseline=None, orientation="horizontal", color=BLUE)
        panel.set(xlabel=tr("Kernel of {gas}", gas=target.label), xlim=(0, 1.4))
        panel.set(ylabel=tr("Pressure over surface pressure"), ylim=(1, 0))
    return figure


def _curves(network: Convolution, optics: Optics) -> Figure:
    figure, axes = panels(2, height=2.6)
    epochs = np.arange(1, len(network.curves_) + 1)
    for part, title in enumerate([tr("Training"), tr("Validation")]):
        for gas, (target, colour) in enumerate(
            zip(optics.targets.values(), (BLUE, ORANGE), strict=False)
        ):
            axes[part].plot(epochs, network.curves_[:, part, gas], color=colour, label=target.label)
        axes[part].set(title=title, xlabel=tr("Epoch"), ylabel="R²", ylim=(-0.05, 1.02))
    axes[0].legend()
    return figure


def _spectrum(optics: Optics, soundings: Soundings) -> Figure:
    figure, axes = panels(2, count=len(optics.windows), height=2.1)
    for number, (panel, window) in enumerate(zip(axes, optics.windows, strict=True)):
        panel.plot(soundings.channels[number], soundings.reflectance[number][0], color=BLUE, lw=0.6)
        panel.set_title(window.band.gas.upper())
        panel.set(xlabel=tr("Wavenumber (cm⁻¹)"), ylabel=tr("Reflectance"))
        panel.locator_params("x", nbins=5)  # or the O2 band's five digits run together
    return figure
