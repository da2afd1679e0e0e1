"""A test set, several targets, choosing samples, other states and sites, and an image's pixels."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from sklearn.cross_decomposition import PLSRegression

from fanyan import FanyanError
from fanyan.files.marks import SIMULATED
from fanyan.soil import Preprocess, fit, predict, read_spectra, select
from fanyan.soil.models.blend import Blend
from fanyan.soil.models.regressor import Setup
from fanyan.soil.simulation import TARGET, soil_spectra, write_scene

NM = np.arange(400, 2451, 20.0)


def rmse(estimate, truth):
    return np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth)) ** 2))


def soils(count, seed, moisture=0.0):
    """The same soils for one seed, however moist."""
    random = np.random.default_rng(seed)
    organic = random.lognormal(3, 0.5, count)
    bands = pd.DataFrame(
        soil_spectra(NM, organic, random, moisture=moisture), columns=NM.astype(int)
    )
    names = [f"s{seed}x{number}" for number in range(count)]
    return pd.DataFrame({"sample": names, "SOM": organic, SIMULATED: "yes"}).join(bands)


@pytest.fixture(scope="module")
def dry_run():
    return fit(soils(70, 0), "SOM")


def test_a_test_set_is_scored_and_changes_no_model(dry_run):
    train, test = soils(70, 0), soils(30, 1)
    both = pd.concat([train.assign(set="建模集"), test.assign(set="验证集")])
    expected = predict(dry_run, test).estimate
    for run in (fit(train, "SOM", test=test), fit(both, "SOM", split="set")):
        assert run.metrics["test"]["rmse"] == pytest.approx(rmse(expected, test.SOM))
        assert run.metrics["rmse"] == pytest.approx(dry_run.metrics["rmse"])
        control = run.metrics["test_methods"]["mean"]["rmse"]
        assert control == pytest.approx(rmse(train.SOM.mean(), test.SOM))
        np.testing.assert_allclose(pd.read_csv(run.folder / "test.csv").estimate, expected)
        assert "On the test set of 30" in " ".join(run.summary) and "flatter" not in str(
            run.summary
        )


def test_a_split_that_is_unclear_or_that_cuts_profiles_is_told_of(table):
    table = table.head(60).assign(train=np.arange(60) % 4 > 0).astype({"train": int})
    with pytest.raises(FanyanError, match=r"holds 0, 1\. Say which marks the test set"):
        fit(table, "SOM", split="train")
    run = fit(table, "SOM", split="train=0", method="ridge")
    assert run.metrics["test"]["count"] == 15 and "scores flatter" in " ".join(run.summary)
    with pytest.raises(FanyanError, match="Only 0 samples of the test set"):
        fit(table, "SOM", test=table.drop(columns=TARGET))


def test_the_gan_is_traced_on_the_test_set_but_not_chosen_on_it(tiny_gan):
    train, test = soils(30, 0), soils(10, 1)
    runs = [
        fit(train, "SOM", method="gan-ridge", test=test.assign(SOM=y))
        for y in (test.SOM, 1 / test.SOM)
    ]
    first, second = (read_spectra(run.folder / "synthetic.csv") for run in runs)
    np.testing.assert_array_equal(first.reflectance, second.reflectance)
    assert first.simulated and first.reflectance.shape == (runs[0].model["learner.count_"], len(NM))
    assert "Mean RMSE" in runs[0].report.read_text("utf-8")


def test_several_targets_share_folds_and_one_rounded_sheet(command, tmp_path):
    table = soils(50, 0)
    table.insert(2, "N", (table.SOM / 200).mask(table.index % 5 == 0))
    table.to_csv(tmp_path / "a.csv", index=False)
    words = "--target", "SOM", "--target", "n", "--out", tmp_path / "run"
    assert command("soil", "fit", tmp_path / "a.csv", *words).status == 0
    rows = pd.read_csv(tmp_path / "run/validation.csv")
    assert rows.groupby("target").size().to_dict() == {"N": 40, "SOM": 50}
    assert (rows.groupby("sample").fold.nunique() == 1).all()
    sheet = pd.read_csv(tmp_path / "run/estimates.csv")
    assert list(sheet)[-5:] == ["SOM_flags", "N_estimate", "N_lower", "N_upper", "N_flags"]
    assert sheet.SOM_estimate.equals(sheet.SOM_estimate.round(1))
    assert rmse(sheet.N_estimate, table.SOM / 200) < 0.3 * table.N.std()
    for name in ("SOM", "N"):
        found = predict(tmp_path / "run", table)[f"{name}_estimate"]
        np.testing.assert_allclose(found, predict(fit(table, name), table).estimate)
    write_scene(tmp_path / "a.tif", 8)
    mapped = predict(tmp_path / "run", tmp_path / "a.tif")
    assert np.nanmedian(mapped.SOM_estimate / mapped.N_estimate) == pytest.approx(200, rel=0.1)


def test_a_lab_table_may_give_each_target_its_own_row():
    table = soils(20, 0)
    lab = pd.concat([table[["sample", "SOM"]], table[["sample"]].assign(N=table.SOM / 20)])
    run = fit(table.drop(columns="SOM"), ["SOM", "N"], lab=lab, method="ridge")
    scores = run.metrics["targets"]
    assert scores["N"]["rmse"] == pytest.approx(scores["SOM"]["rmse"] / 20)


def test_the_chosen_samples_span_the_kinds_and_skip_faulty_scans_and_repeats():
    table = pd.concat([soils(60, 0), soils(12, 1, moisture=1), soils(60, 0)], ignore_index=True)
    table.loc[[5, 77], 400:] = np.random.default_rng(0).uniform(0.2, 0.9, len(NM))
    chosen = select(table, 10)["sample"]
    assert chosen.is_unique and "s0x5" not in set(chosen)
    assert 1 <= chosen.str.startswith("s1").sum() <= 4
    assert select(table.drop(columns="SOM"), 4)["sample"].equals(chosen[:4])
    with pytest.raises(FanyanError, match=r"only 7[01] samples to choose from"):
        select(table, 73)


def test_extending_a_run_chooses_what_it_lacks(dry_run):
    table = pd.concat([soils(70, 0), soils(40, 2), soils(15, 1, moisture=1)])
    chosen = select(table, 4, base=dry_run)
    assert chosen["sample"].str.startswith("s1").sum() >= 3
    assert "70 spectra were passed over" in chosen.attrs["summary"]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_few_soils_scanned_moist_teach_the_default_to_ignore_moisture(dry_run, labelled):
    moist = soils(70, 0, moisture=0.5).head(15)
    run = fit(pd.concat([soils(70, 0), moist if labelled else moist.assign(SOM=np.nan)]), "SOM")
    assert "15 soils were scanned in several states" in " ".join(run.summary)
    dry, wet = soils(60, 1), soils(60, 1, moisture=0.5)
    usual = rmse(predict(dry_run, dry).estimate, dry.SOM)
    assert rmse(predict(dry_run, wet).estimate, wet.SOM) > 3 * usual
    assert rmse(predict(run, wet).estimate, wet.SOM) < 1.6 * usual
    assert rmse(predict(run, dry).estimate, dry.SOM) < 1.2 * usual


def test_plain_repeats_are_not_taken_for_states(arrays):
    nm, spectra, target, groups = arrays
    rows, random = np.arange(40).repeat(3), np.random.default_rng(0)
    scans = spectra[rows] * random.normal(1, 0.02, (120, 1)) + random.normal(0, 3e-4, spectra.shape)
    assert Blend(Setup(nm)).fit(scans, target[rows], groups[rows], rows).standardisation.soils_ == 0


def test_a_run_is_adapted_to_another_instrument_and_says_what_it_gained(dry_run, tmp_path):
    local = soils(72, 3)
    local.loc[:, 400:] *= 0.8 + 0.05 * np.sin(NM / 150)
    run = fit(local.head(12), "SOM", base=dry_run, test=local[12:], out=tmp_path / "a")
    errors = {name: each["rmse"] for name, each in run.metrics["test_methods"].items()}
    assert errors["default"] < min(0.7 * errors["unadapted"], errors["local"])
    for used, name in ((dry_run, "unadapted"), (tmp_path / "a", "default")):
        assert rmse(predict(used, local[12:]).estimate, local.SOM[12:]) == pytest.approx(
            errors[name]
        )
    assert "adapting took the RMSE from" in " ".join(run.summary)
    assert run.metrics["rmse"] == run.metrics["rmse_bound"] > errors["default"]
    assert f"should be {run.metrics['rmse']:.2g} or less" in " ".join(run.summary[:2])
    again = fit(local[12:24], "SOM", base=run)
    assert rmse(predict(again, local[24:]).estimate, local.SOM[24:]) < 0.7 * errors["unadapted"]
    assert "has seen s0x0" in " ".join(fit(soils(70, 0)[:10], "SOM", base=dry_run).summary)
    with pytest.raises(FanyanError, match="keeps its run's method"):
        fit(local, "SOM", base=dry_run, method="plsr")


def test_a_run_is_not_adapted_to_lab_values_in_another_unit():
    base = fit(soils(20, 0).rename(columns={"SOM": "有机质（g/kg）"}), "有机质", method="ridge")
    with pytest.raises(FanyanError, match=r"estimates 有机质.g/kg., and these .* 有机质.%"):
        fit(soils(12, 1).rename(columns={"SOM": "有机质（%）"}), "有机质", base=base)


def test_the_coefficients_and_vip_equal_those_from_scikit_learn():
    table, steps = soils(40, 0), "absorbance,msc,d1:60"
    run = fit(table, "SOM", method="plsr", preprocess=steps)
    found = pd.read_csv(run.folder / "pls.csv")
    features = Preprocess(steps, wavelength_nm=NM).fit_transform(table.loc[:, 400:].to_numpy())
    theirs = PLSRegression(found.components[0], scale=False).fit(features, table.SOM)
    np.testing.assert_allclose(found.coefficient, theirs.coef_[0], rtol=1e-4)
    explained = theirs.y_loadings_[0] ** 2 * (theirs.x_scores_**2).sum(axis=0)
    vip = np.sqrt(len(NM) * theirs.x_weights_**2 @ explained / explained.sum())
    np.testing.assert_allclose(found.vip, vip, rtol=1e-4)
    np.testing.assert_allclose(predict(run, table).estimate, theirs.predict(features), rtol=1e-5)
    assert run.metrics["methods"]["ridge"]["r2"] > 0.5
    with pytest.raises(FanyanError, match="'wavelet' is not known"):
        fit(table, "SOM", preprocess="wavelet")


def test_an_image_is_fitted_at_its_sampled_points_on_spatial_folds(tmp_path):
    truth = write_scene(tmp_path / "field.tif", 32)
    rows, columns = np.divmod(np.random.default_rng(0).permutation(32 * 32)[:70], 32)
    with rasterio.open(tmp_path / "field.tif") as file:
        x, y = file.xy(np.r_[rows, 99], np.r_[columns, 0])
    lab = pd.DataFrame({"x": x, "y": y, "SOM": np.nan_to_num([*truth[rows, columns], 20], nan=20)})
    run = fit(tmp_path / "field.tif", "SOM", lab=lab, crs="EPSG:32649")
    covered, summary = np.isnan(truth[rows, columns]).sum(), " ".join(run.summary)
    assert run.simulated and run.metrics["count"] == 70 - covered
    assert f"{covered} points of the table are on plants" in summary
    assert "1 points of the table are off" in summary and "folds are made of blocks" in summary
    mapped = predict(run, tmp_path / "field.tif")
    assert (
        np.sqrt(np.nanmean((mapped.estimate.to_numpy() - truth) ** 2)) < 1.3 * run.metrics["rmse"]
    )
    sheet = pd.read_csv(run.folder / "estimates.csv")
    np.testing.assert_allclose(
        sheet.estimate[:70], mapped.estimate.to_numpy()[rows, columns], atol=0.06
    )
    with pytest.raises(FanyanError, match="71 of 71 are off its data"):
        fit(tmp_path / "field.tif", "SOM", lab=lab, crs="EPSG:32650")
    with pytest.raises(FanyanError, match="For an image, give"):
        fit(tmp_path / "field.tif", "SOM")


def test_a_fit_warns_when_its_unlabelled_spectra_are_of_another_kind():
    table = pd.concat([soils(30, 0), soils(30, 1, moisture=1).assign(SOM=np.nan)])
    assert "many spectra are unlike" in " ".join(fit(table, "SOM", method="ridge").summary)
