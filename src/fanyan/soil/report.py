"""The soil run's summary and report."""

from collections import Counter

import numpy as np
import pandas as pd
from matplotlib import colormaps

from fanyan.core.evidence import Scores
from fanyan.learn.metrics import rms
from fanyan.notes import Note, listed, sentences, tr, warning
from fanyan.report.figures import BLUE, GREY, ORANGE, panels, scatter, style
from fanyan.report.page import Page, against_control, percent
from fanyan.soil.evidence import Effect, RunEvidence, SoilEvidence
from fanyan.soil.inputs.samples import Samples
from fanyan.soil.model import SoilModel, SoilModels, flag_notes
from fanyan.soil.models.augmentation import Sweep
from fanyan.soil.models.blend import WEAK_R2, Blend
from fanyan.soil.models.methods import ADAPTATION, METHODS
from fanyan.soil.paper import add_pls, add_samples, add_test, axis_label, broken
from fanyan.soil.spectroscopy import Binning
from fanyan.soil.wavelengths import as_shown

_FAR_MISS = 3  # a judgement: a lab value this many times past its interval's reach is doubted
_COUNT_COLOURS = ("#9ecae1", "#5ba3cf", "#1f6a99", "#08306b")


@style()
def report_page(samples: Samples, evidence: RunEvidence, models: SoilModels) -> Page:
    """The report, whose verdict is the run's summary."""
    title = Note("{target} from soil spectra", target=list(samples.targets))
    parts = [
        (s, evidence.parts[s.target_name], models.by_target[s.target_name]) for s in samples.each()
    ]
    verdict = [note for part in parts for note in _verdict(*part)]
    page = Page(title, [*verdict, *samples.notes], simulated=samples.simulated)
    for part in parts:
        if len(parts) > 1:
            page.section(part[0].target_name)
        _add_target(page, *part)
    page.section(tr("Input"), tr("Only gross errors are left out; other outliers are named."))
    page.items(samples.details)
    return page


def _add_target(page: Page, samples: Samples, evidence: SoilEvidence, model: SoilModel) -> None:
    _add_held_out(page, evidence, samples.target_name)
    page.section(tr("Methods"))
    page.text(tr("All on the same folds. The time is to fit and predict one fold."))
    about = METHODS | ADAPTATION if samples.bases else METHODS
    rows = [
        _method_row(name, about[name].about, scores) for name, scores in evidence.methods.items()
    ]
    page.table(rows, highlight=evidence.method)
    if isinstance(model.learner, Blend):
        shares = {kind: percent(share) for kind, share in model.learner.shares().items()}
        blend = tr("The blend is {global} global, {kernel} kernel, {local} local.", **shares)
        page.text(blend, tr("It turns to the global model on weak data."))
    add_test(page, evidence, samples.target_name)
    if evidence.augmentation:
        _add_augmentation(page, evidence.augmentation)
    if evidence.sweeps:
        name = next(iter(evidence.sweeps))
        _add_synthetic(page, samples, name, evidence.sweeps[name][0])
        _add_sweeps(page, evidence.sweeps)
    _add_wavelengths(page, samples, evidence.importance)
    add_pls(page, evidence)
    add_samples(page, samples)


def _verdict(samples: Samples, evidence: SoilEvidence, model: SoilModel) -> list[Note]:
    """The verdict: the scores, how they were found, and what should be checked."""
    scores, rows = evidence.scores, evidence.scored
    claim = Note(
        "A model of {target} was built from lab values of {low:.3g} to {high:.3g}. For new samples "
        "like these, its typical error should be {bound:.2g} or less, in the same unit. That is an "
        "RMSE, and allows for luck in the {groups:,} samples or groups that were checked.",
        low=rows["truth"].min(),
        high=rows["truth"].max(),
        target=samples.target_name,
        bound=evidence.rmse_bound,
        groups=rows["group"].nunique(),
    )
    notes = [
        claim,
        Note(
            "{target} by the {method} method: held-out RMSE {rmse:.3g}, bias {bias:+.2g}, "
            "R² {r2:.2f}, RPD {rpd:.2f} and RPIQ {rpiq:.2f}, on {count:,} spectra.",
            target=samples.target_name,
            method=evidence.method,
            **scores,
        ),
        against_control(
            scores["rmse"], evidence.control_score, Note("guessing the mean lab value")
        ),
        Note(
            "The 90% intervals held {coverage:.0%} of the held-out values, and are "
            "typically {interval_width:.3g} wide.",
            **scores,
        ),
        *_test(samples, evidence),
        *_folds(rows["fold"].nunique(), rows["group"].nunique(), samples),
    ]
    if samples.bases:
        notes += _adaptation(evidence)
    if isinstance(model.learner, Blend) and (count := model.learner.standardisation.soils_):
        standardised = Note(
            "{count:,} soils were scanned in several states, as when moist or on another "
            "instrument. The model learnt from them to undo the difference.",
            count=count,
        )
        notes.append(standardised)
    if 0 < scores["r2"] < WEAK_R2:
        notes.append(warning("the spectra explain little, so estimates are only a rough guide."))
    for prefix in ("gan-", "pseudo-"):
        if effects := [each for each in evidence.augmentation if each.method.startswith(prefix)]:
            notes.append(_augmentation(effects, gan=prefix == "gan-"))
    if count := len(samples.unlabelled):
        notes.append(Note("{count:,} unlabelled spectra are in estimates.csv too.", count=count))
    notes += _gross_errors(evidence.held_out)
    if len(odd := rows["sample"][model.domain.odd_]):
        notes.append(warning("check these spectra, far from the rest: {odd}.", odd=listed(odd, 6)))
    reach = rows["upper"].where(rows["truth"] > rows["estimate"], rows["lower"]) - rows["estimate"]
    misses = abs(rows["truth"] - rows["estimate"]) / (abs(reach) + 1e-12)
    if len(worst := misses[misses > _FAR_MISS].sort_values(ascending=False).index):
        far = listed(rows["sample"][worst], 6)
        notes.append(warning("check these lab values, far from their estimates: {far}.", far=far))
    return notes


def _gross_errors(rows: pd.DataFrame) -> list[Note]:
    """Names them, and gives the score that counts them, lest leaving them out should flatter."""
    gross = rows[rows["gross_error"]]
    if gross.empty:
        return []
    each = [
        Note("{row.sample} ({row.truth:.4g}, estimated at {row.estimate:.3g})", row=row)
        for row in gross.itertuples()
    ]
    note = warning(
        "these lab values look like gross errors, and are neither trained on nor scored: {values}. "
        "Check them. If they are right, the RMSE is {rmse:.3g}.",
        values=listed(each, 6),
        rmse=rms(rows["estimate"] - rows["truth"]),
    )
    return [note]


def _test(samples: Samples, evidence: SoilEvidence) -> list[Note]:
    if evidence.test is None or evidence.test_methods is None:
        return []
    found = Note(
        "On the test set of {count:,} spectra: RMSE {rmse:.3g}, bias {bias:+.2g}, R² {r2:.2f} and "
        "RPD {rpd:.2f}, and the intervals held {coverage:.0%}.",
        **evidence.test,
    )
    control = evidence.test_methods[evidence.control]["rmse"]
    guess = Note("guessing the mean of the training samples")
    notes = [found, against_control(evidence.test["rmse"], control, guess)]
    flags = Counter(" ".join(evidence.tested["flags"]).split())
    notes += flag_notes(flags, len(evidence.tested), pixels=False)[1:]
    test = samples.test_rows
    if len(kin := test[np.isin(samples.groups[test], samples.groups[samples.labelled])]):
        flatters = warning(
            "{count:,} test spectra ({names}) are tied to training ones by {reason}. If they are "
            "the same soils or profiles, the test's scores flatter.",
            count=len(kin),
            names=listed(samples.names[kin], 3),
            reason=samples.grouped_by,
        )
        notes.append(flatters)
    return notes


def _adaptation(evidence: SoilEvidence) -> list[Note]:
    before, local = (evidence.methods[name]["rmse"] for name in ("unadapted", "local"))
    after = evidence.scores["rmse"]
    gain = Note(
        "On held-out local samples, adapting took the RMSE from {before:.3g} to {after:.3g}. A "
        "model of those samples alone has {local:.3g}.",
        before=before,
        after=after,
        local=local,
    )
    notes = [gain, Note("These scores speak only for the fields that the samples came from.")]
    if before <= after:
        notes.append(warning("adapting gained nothing, so keep the earlier run."))
    return notes


def _folds(count: int, groups: int, samples: Samples) -> list[Note]:
    said = {"folds": count, "groups": f"{groups:,}", "by": samples.grouped_by}
    if size_m := samples.block_m:
        return [
            Note("The {folds} folds are made of blocks {size:,.0f} m wide.", size=size_m, **said)
        ]
    if samples.grouped_by:
        return [Note("The {folds} folds of {groups} groups keep together rows with {by}.", **said)]
    random = Note("The {folds} folds of {groups} groups are random, as no sample repeats.", **said)
    return [random, Note("Name profiles or sites with {--group}.")]


def _augmentation(effects: list[Effect], *, gan: bool) -> Note:
    helped = [effect.method for effect in effects if effect.is_clear and effect.change < 0]
    changes = [Note("{effect.change:+.1%} for {effect.method}", effect=each) for each in effects]
    if gan:
        gain = Note("Adding the GAN's samples helped {methods}.", methods=helped)
        no_gain = Note("Adding the GAN's samples did not help.")
    else:
        gain = Note("Adding pseudo-labels helped {methods}.", methods=helped)
        no_gain = Note("Adding pseudo-labels did not help.")
    change = Note("The held-out RMSE changed by {changes}.", changes=changes)
    return sentences([gain if helped else no_gain, change])


def _method_row(name: str, about: Note, scores: Scores) -> dict[str, object]:
    row = {tr("Method"): name, tr("What it is"): about, "RMSE": scores["rmse"]}
    row |= {tr("Bias"): scores["bias"], "R²": scores["r2"], "RPD": scores["rpd"]}
    row |= {"RPIQ": scores["rpiq"], tr("Coverage"): percent(scores["coverage"])}
    return row | {tr("Seconds"): f"{scores['seconds']:.2f}"}


def _effect_row(effect: Effect) -> dict[str, str]:
    verdict = tr("helped") if effect.change < 0 else tr("hurt")
    return {
        tr("Method"): effect.method,
        tr("Against"): effect.against,
        tr("Change in RMSE"): f"{effect.change:+.1%}",
        tr("90% interval"): tr("{effect.low:+.1%} to {effect.high:+.1%}", effect=effect),
        tr("Verdict"): verdict if effect.is_clear else tr("made no clear difference"),
    }


def _add_augmentation(page: Page, effects: list[Effect]) -> None:
    explanation = tr(
        "Pseudo-labels and synthetic samples were made within each training fold. A change counts "
        "only if it is 2% or more and its 90% interval, from redrawing the held-out groups, leaves "
        "out zero."
    )
    page.section(tr("Did augmentation help?"), explanation)
    page.table(map(_effect_row, effects))


def _add_held_out(page: Page, evidence: SoilEvidence, target: str) -> None:
    page.section(tr("Held-out estimates"))
    page.text(tr("Each comes from a model that never saw the sample's group."))
    figure, (left, right) = panels(2)
    rows = evidence.scored[["truth", "estimate", "lower", "upper"]].to_numpy()
    scatter(left, rows[:, 0], rows[:, 1], target)
    truth, estimate, lower, upper = rows[np.argsort(rows[:, 1])[:: len(rows) // 1000 + 1]].T
    rank, outside = np.arange(1, len(truth) + 1), (truth < lower) | (truth > upper)
    right.fill_between(rank, lower, upper, step="mid", color=BLUE, alpha=0.2, lw=0)
    right.plot(rank, estimate, color=BLUE, lw=1)
    right.scatter(rank, truth, s=7, lw=0, c=np.where(outside, ORANGE, "#333333"))
    right.set(xlabel=tr("Samples by estimate"), ylabel=target)
    caption = tr(
        "Left: estimates against lab values. Right: the 90% intervals in order of their estimate, "
        "each calibrated on the other folds; lab values outside them are orange."
    )
    page.figure(figure, caption)


def _add_wavelengths(page: Page, samples: Samples, importance: dict[str, np.ndarray]) -> None:
    page.section(tr("Wavelengths"))
    figure, (top, middle, bottom) = panels(1, 3, height=2.0)
    figure.set_figwidth(9)
    binning, values = Binning(samples.wavelength_nm), samples.target[samples.labelled]
    grid, spectra = binning.wavelength_nm, binning(samples.reflectance[samples.labelled])
    shown = np.argsort(values)[:: len(values) // 80 + 1]
    ranked = np.searchsorted(np.sort(values), values[shown]) / len(values)
    top.set_prop_cycle(color=colormaps["viridis"](ranked))
    top.plot(*broken(grid, spectra[shown]), lw=0.6)
    said = {"target": samples.target_name, "low": values.min(), "high": values.max()}
    top.set_title(tr("{target} from {low:.3g} (purple) to {high:.3g} (yellow)", **said))
    top.set_ylabel(tr("Reflectance"))
    centred, anomaly = spectra - spectra.mean(axis=0), values - values.mean()
    size = np.linalg.norm(centred, axis=0) * np.linalg.norm(anomaly) + 1e-12
    middle.plot(*broken(grid, (anomaly @ centred / size)[None]), color=BLUE)
    middle.axhline(0, color=GREY, lw=0.6)
    middle.set(ylabel=tr("Correlation"), xlim=top.get_xlim())
    centres = as_shown(np.r_[grid[0], importance["wavelength_nm"], grid[-1]])[:-1]
    bottom.bar(
        centres[1:], importance["effect"], 0.85 * np.median(abs(np.diff(centres))), color=BLUE
    )
    bottom.set(xlabel=axis_label(grid), ylabel=tr("Change in estimate"), xlim=top.get_xlim())
    caption = tr(
        "Top: the labelled spectra. Middle: each band's correlation with the lab value. Bottom: "
        "how far the estimates move when the slopes in a window are swapped between samples."
    )
    page.figure(figure, caption)


def _add_synthetic(page: Page, samples: Samples, name: str, sweep: Sweep) -> None:
    figure, (left, middle, right) = panels(3, height=3.0)
    real, values = samples.reflectance[samples.labelled], samples.target[samples.labelled]
    for axes, spectra, target, colour, label in (
        (left, real, values, BLUE, tr("Real")),
        (middle, sweep.reflectance, sweep.target, ORANGE, tr("Synthetic")),
    ):
        some = spectra[:: len(spectra) // 30 + 1]
        axes.plot(*broken(samples.wavelength_nm, some), color=colour, lw=0.5, alpha=0.7)
        axes.set(title=label, xlabel=axis_label(samples.wavelength_nm), ylabel=tr("Reflectance"))
        points = spectra[:1000].mean(axis=1), target[:1000]
        right.plot(*points, "o", ms=3, mew=0, color=colour, alpha=0.7, label=label)
    middle.set_ylim(left.get_ylim())
    right.set(xlabel=tr("Mean reflectance"), ylabel=samples.target_name)
    right.legend()
    caption = tr("Real samples, and the synthetic ones that {name} chose in one fold.", name=name)
    page.figure(figure, caption)


def _add_sweeps(page: Page, sweeps: dict[str, list[Sweep]]) -> None:
    figure, grid = panels(min(len(sweeps), 2), height=2.9, count=len(sweeps))
    for axes, (name, folds) in zip(grid, sweeps.items(), strict=True):
        errors = np.sqrt(np.mean([fold.errors**2 for fold in folds], axis=0))
        counts = np.mean([fold.counts for fold in folds], axis=0)
        for curve, count, colour in zip(errors.T, counts, _COUNT_COLOURS, strict=True):
            axes.plot(folds[0].epochs, curve, color=colour, label=f"{count:.0f}")
        plain = np.sqrt(np.mean([fold.plain_error**2 for fold in folds]))
        axes.axhline(plain, color=ORANGE, ls="--", label=tr("none"))
        axes.set(title=name, xlabel=tr("Epoch"), ylabel=tr("Inner RMSE"))
    handles = grid[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, title=tr("Synthetic samples"))
    caption = tr(
        "The error on real inner validation rows after each epoch past the warm-up, by the number "
        "of synthetic samples, over all folds. Each fold takes its own lowest point, which is "
        "partly luck; only the table above shows what that gains on new samples. The GAN methods "
        "share each fold's GAN, so its time counts in the first of them."
    )
    page.figure(figure, caption)
