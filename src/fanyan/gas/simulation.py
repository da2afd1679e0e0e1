"""Simulated spectra with known XCO2 and XCH4."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import fanyan
from fanyan.core.results import Result, load_and_write
from fanyan.core.runs import Run
from fanyan.files.marks import SIMULATED
from fanyan.files.netcdf import write_netcdf
from fanyan.files.tables import write_table
from fanyan.gas.inputs.priors import read_priors
from fanyan.gas.inputs.spectra import cf_variable
from fanyan.gas.inputs.tabulation import tabulate
from fanyan.gas.options import Simulate
from fanyan.gas.physics.atmosphere import TARGETS, background
from fanyan.gas.physics.forward import tasks_of
from fanyan.gas.physics.optics import Optics
from fanyan.gas.physics.scenes import LOWEST_SUN, SoundingScene, measure, overpass, random_scene
from fanyan.gas.physics.transfer import RADIANCE_UNIT, Geometry
from fanyan.notes import Note, as_lines, tr
from fanyan.options import takes
from fanyan.parallel import run_tasks

# The demo's year: imaginary stations by latitude and longitude, and its other made-up numbers.
_STATIONS = {"North": (52, 5), "Coast": (30, 120), "South": (-34, 150)}
_OVERPASSES, _ELSEWHERE, _WORLD, _ALTITUDE_M = 25, 225, ((-55, -180), (65, 180)), 200
_DEPARTURES = 0.012  # of the gases from the background, which only a spectrum can find
_DEMO_SPECTRA = 600  # of which a sixth are held out


@takes(Simulate)
def simulate(options: Simulate) -> xr.Dataset:
    """Spectra with aerosol, instrument errors and noise, and all that `fit` needs to model them.

    XCO2 is even over 370-470 ppm and XCH4 over 1600-2200 ppb, whatever the date and place. The
    attribute `notes` says which windows were trimmed or left out. Without both `lines` and
    `solar`, a run fitted on the result refuses measured spectra. A `line_shape` replaces the
    instrument's ideal one, and `priors` the built-in climatology.

    Examples
    --------
    >>> import fanyan
    >>> fanyan.gas.simulate("gmi", count=3).radiance.sizes
    Frozen({'sounding': 3, 'channel': 926})
    """
    return load_and_write(_Spectra(options), options)


@dataclass(eq=False)
class _Spectra(Result[xr.Dataset]):
    options: Simulate
    suffixes = (".nc",)

    def load(self) -> xr.Dataset:
        options, random = self.options, np.random.default_rng(self.options.seed)
        priors = read_priors(options.priors) if options.priors else []
        optics = tabulate(options)
        scenes = [random_scene(random, priors) for _ in range(options.count)]
        columns = [random.uniform(*target.span, options.count) for target in TARGETS.values()]
        spectra = _observe(optics, scenes, np.transpose(columns), random, options.scheduler)
        self.notes += optics.notes
        if optics.lacks:
            refusal = Note(
                "A run fitted on this file will refuse measured spectra, since it was simulated "
                "without {option}.",
                option=optics.lacking_option,
            )
            self.notes.append(refusal)
        description, tables = optics.to_arrays()
        for name, table in tables.items():
            axes = [f"{name}_{axis}" for axis in range(table.ndim)]
            spectra[name] = cf_variable(axes, table, "table of the forward model", "1")
        return spectra.assign_attrs(optics=description, notes=as_lines(self.notes))

    def write(self, paths: Sequence[Path]) -> None:
        write_netcdf(self.loaded, paths[0], title=f"Simulated {self.loaded.instrument} spectra")


def _observe(
    optics: Optics,
    scenes: list[SoundingScene],
    columns: np.ndarray,
    random: np.random.Generator,
    scheduler: str | None = None,
) -> xr.Dataset:
    """What the instrument would measure, given XCO2 and XCH4 over (scene, gas)."""
    tasks = [
        ([scenes[row] for row in rows], columns[rows], random.spawn(1)[0])
        for rows in tasks_of(len(scenes))
    ]
    work, label = partial(measure, optics), tr("Simulating spectra")
    parts = run_tasks(work, tasks, label=label, on="processes", scheduler=scheduler)
    radiance, noise, scattering = map(np.concatenate, zip(*parts, strict=True))

    def profile(name: str) -> np.ndarray:
        """Over (scene, level). The frame pads those that have fewer levels with NaN."""
        return pd.DataFrame([getattr(s.weather, name) for s in scenes]).to_numpy(np.float32)

    each = partial(cf_variable, ["sounding"])
    by_level = partial(cf_variable, ["sounding", "level"])
    by_channel = partial(cf_variable, ["sounding", "channel"])
    surface_hpa = [scene.weather.surface_pressure for scene in scenes]
    variables = {
        "sounding_id": each(np.arange(1, len(scenes) + 1), "sounding number"),
        "time": each([s.time.astype("datetime64[s]") for s in scenes], "time"),
        "latitude": each([s.latitude for s in scenes], "latitude", "degrees_north"),
        "longitude": each([s.longitude for s in scenes], "longitude", "degrees_east"),
        "altitude": each([s.altitude_m for s in scenes], "altitude of the ground", "m"),
        "surface_pressure": each(surface_hpa, "surface pressure", "hPa"),
        "pressure": by_level(profile("pressure"), "air pressure", "hPa"),
        "temperature": by_level(profile("temperature"), "air temperature", "K"),
        "specific_humidity": by_level(profile("humidity"), "specific humidity", "kg kg-1"),
        "radiance": by_channel(radiance, "radiance", RADIANCE_UNIT),
        "noise": by_channel(noise, "standard error of the radiance", RADIANCE_UNIT),
        "scattering": each(scattering, "true scattering optical depth at 760 nm", "1"),
    }
    for name in Geometry._fields:
        angles = [getattr(scene.geometry, name) for scene in scenes]
        variables[name] = each(angles, f"{name.replace('_', ' ')} angle", "degree")
    for (name, target), column in zip(TARGETS.items(), columns.T, strict=True):
        variables[name] = each(column, f"true {target.label}", target.unit)
    channels = np.concatenate([window.channels for window in optics.windows])
    coordinates = {"wavenumber": cf_variable(["channel"], channels, "wavenumber", "cm-1")}
    return xr.Dataset(variables, coordinates, {"instrument": optics.instrument, SIMULATED: "yes"})


def demo(inputs: Path, out: Path) -> Run:
    """Fit on GMI spectra from the band model, then retrieve, validate and map a simulated year."""
    spectra = simulate("gmi", count=_DEMO_SPECTRA, out=inputs / "spectra.nc")
    run = fanyan.gas.fit(inputs / "spectra.nc", out=out)
    year, stations = _year(Optics.from_arrays(spectra.optics, spectra))
    write_netcdf(year, inputs / "year.nc", title="Simulated GMI spectra")
    write_table(stations, inputs / "stations.csv")
    soundings = fanyan.gas.predict(run, inputs / "year.nc")
    fanyan.gas.validate(soundings, inputs / "stations.csv", out=inputs / "validation")
    fanyan.gas.grid(soundings, cell_degrees=20, out=inputs / "maps.nc")
    return run


def _year(optics: Optics) -> tuple[xr.Dataset, pd.DataFrame]:
    """Spectra from around the world, and the true columns at three imaginary stations."""
    random, sites, scenes = np.random.default_rng(1), [], []
    for site in [*_STATIONS] * _OVERPASSES + [""] * _ELSEWHERE:
        latitude, longitude = _STATIONS[site] if site else random.uniform(*_WORLD)
        date = np.datetime64("2023-01-01") + random.integers(365)
        scene = overpass(latitude, longitude, date, _ALTITUDE_M, random)
        if scene.geometry.solar_zenith < LOWEST_SUN:
            sites.append(site)
            scenes.append(scene)
    truth = pd.DataFrame(map(vars, scenes))[["time", "latitude", "longitude"]]
    for name, target in TARGETS.items():
        clean = background(target, truth.time.to_numpy(), truth.latitude.to_numpy())
        truth[f"{name} ({target.unit})"] = clean * random.normal(1, _DEPARTURES, len(truth))
    year = _observe(optics, scenes, truth.iloc[:, -len(TARGETS) :].to_numpy(), random)
    stations = truth.assign(site=sites, simulated=True).query("site != ''")
    return year.drop_vars([*TARGETS, "scattering"]), stations
