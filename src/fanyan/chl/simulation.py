"""A simulated estuary, with seasons, a river plume, cloud gaps and buoys."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter

from fanyan.chl.inputs.quantity import UNIT
from fanyan.chl.inputs.steps import STEPS
from fanyan.chl.job import fit
from fanyan.chl.options import StepName
from fanyan.chl.output import EAST, NORTH
from fanyan.core.runs import Run
from fanyan.files.marks import SIMULATED
from fanyan.files.netcdf import write_netcdf
from fanyan.files.tables import write_table
from fanyan.learn.metrics import rms

# The estuary is invented, and so are all the numbers that shape it. They are measured nowhere.
SATELLITE_BIAS = 1.5  # in turbid water the satellite reads high
_SATELLITE_NOISE, _BUOY_NOISE = 0.06, 0.12  # standard deviations of log10
# Each buoy's place, as shares of the grid's height and width.
_BUOYS = {"河口 A": (0.5, 0.3), "Plume B": (0.42, 0.5), "Shelf C": (0.7, 0.8), "Bay D": (0.2, 0.36)}


def simulate(
    *,
    years: int = 12,
    shape: tuple[int, int] = (48, 56),
    step: StepName = "monthly",
    memory_months: float = 2.0,
    seed: int = 0,
) -> tuple[xr.DataArray, pd.DataFrame]:
    """Maps in mg m-3 from 2011 on, and a table of buoy samples, two to a step.

    Fog hides the north-east in every June.

    Parameters
    ----------
    years
        The length of the series.
    shape
        The rows and columns of the grid, whose cells are 1/24 degree.
    step
        The time between maps.
    memory_months
        How long the river's flow and the eddies last. At 0 nothing but the seasons can be forecast.
    seed
        The same seed gives the same estuary.

    Examples
    --------
    >>> maps, buoys = simulate(years=3, shape=(8, 9))
    >>> maps.shape, len(buoys)
    ((36, 8, 9), 288)
    """
    random, steps = np.random.default_rng(seed), STEPS[step]
    first, end = steps.number(np.array(["2011", str(2011 + years)], "datetime64[D]"))
    dates = pd.DatetimeIndex(steps.start(np.arange(first, end)))
    north, east = np.meshgrid(*(np.linspace(0, 1, size) for size in shape), indexing="ij")
    coast = 0.24 + 0.05 * np.sin(9 * north) - 0.3 * np.exp(-(((north - 0.5) / 0.07) ** 2))
    lasting = np.exp(-12 / steps.per_year / memory_months) if memory_months else 0.0

    def field(width: float) -> np.ndarray:
        """Smooth noise of unit size, whose features are this share of the grid wide."""
        noise = gaussian_filter(random.normal(size=shape), width * np.array(shape), mode="wrap")
        return noise / rms(noise)

    truth, seen = np.empty((2, len(dates), *shape), np.float32)
    flow, eddies = 0.0, field(0.07)
    for number, date in enumerate(dates):
        flow = lasting * flow + np.sqrt(1 - lasting**2) * random.normal()
        eddies = lasting * eddies + np.sqrt(1 - lasting**2) * field(0.07)
        summer = np.cos(2 * np.pi * (date.day_of_year - 190) / 365)
        spring = np.exp(-(((date.day_of_year - 105) / 35) ** 2))
        reach = 0.3 * np.exp(0.3 * summer + 0.25 * flow)
        bend = north - 0.5 - 0.35 * summer * (east - 0.2).clip(0)  # the monsoon turns the plume
        plume = np.exp(-(((east - 0.2).clip(0) / reach) ** 2) - (bend / (0.6 * reach)) ** 2)
        shelf = 0.5 * np.exp(-(east - coast).clip(0) / 0.2) + 0.35 * spring * east - 0.25
        truth[number] = shelf + 0.7 * plume + 0.12 * eddies
        cloud = (field(0.05) > 0.9 - 0.5 * summer) | (east <= coast)
        cloud |= (date.month == 6) & (north + east > 1.6)
        noise = random.normal(0, _SATELLITE_NOISE, shape)
        seen[number] = np.where(cloud, np.nan, truth[number] + noise)

    latitude, longitude = 30.5 + np.arange(shape[0]) / 24, 121.2 + np.arange(shape[1]) / 24
    samples = []
    for name, place in _BUOYS.items():
        row, column = (np.array(place) * shape).astype(int)
        for hour in (6, 18):
            logs = truth[:, row, column] + random.normal(0, _BUOY_NOISE, len(dates))
            columns = {"station": name, "time": dates + pd.Timedelta(hours=hour)}
            columns |= {"latitude": latitude[row].round(4), "longitude": longitude[column].round(4)}
            columns["chlorophyll (ug/L)"] = (10**logs / SATELLITE_BIAS).round(2)
            samples.append(pd.DataFrame(columns))
    coordinates = {
        "time": ("time", dates, {"standard_name": "time"}),
        "lat": ("lat", latitude, NORTH),
        "lon": ("lon", longitude, EAST),
    }
    attributes = {"long_name": "simulated chlorophyll-a", "units": UNIT, SIMULATED: "yes"}
    maps = xr.DataArray(10**seen, coordinates, tuple(coordinates), "chlor_a", attributes)
    return maps, pd.concat(samples).sort_values(["time", "station"], ignore_index=True)


def demo(inputs: Path, out: Path) -> Run:
    """Save a simulated series and its buoys in `inputs`, and fit a run to them in `out`."""
    maps, buoys = simulate()
    write_netcdf(maps.to_dataset(), inputs / "estuary.nc", title="A simulated estuary")
    write_table(buoys.assign(source="simulated"), inputs / "buoys.csv")
    return fit(inputs / "estuary.nc", stations=inputs / "buoys.csv", threshold=5, out=out)
