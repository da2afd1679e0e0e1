"""A forecast as a dataset, as tables and as files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from fanyan.chl.inputs.quantity import UNIT
from fanyan.chl.inputs.series import Series, cell_size_deg
from fanyan.chl.inputs.zones import Zones
from fanyan.chl.models.calibration import TERCILES
from fanyan.chl.models.past import replay
from fanyan.files.boxes import near_longitude
from fanyan.files.marks import Flags, simulated_mark
from fanyan.files.netcdf import ON_GRID, wgs_84, write_netcdf
from fanyan.files.tables import write_table
from fanyan.imagery.styles import Ramp
from fanyan.notes import Note, as_lines

STATIONS, ZONES, ZONE_SERIES = "-stations.csv", "-zones.csv", "-zone-series.csv"  # files' endings
_STYLE = Ramp(unit=UNIT, logarithmic=True)
_NEAREST_CELLS = 0.75  # a judgement: uneven rows lie nearer than this to even ones, absent ones not
NORTH = {"standard_name": "latitude", "units": "degrees_north"}
EAST = {"standard_name": "longitude", "units": "degrees_east"}
_CHLOROPHYLL = {"standard_name": "mass_concentration_of_chlorophyll_a_in_sea_water", "units": UNIT}
_VARIABLES = {
    "estimate": _CHLOROPHYLL | {"long_name": "median forecast of chlorophyll-a"},
    "lower": {"long_name": "lower end of the 90% interval", "units": UNIT},
    "upper": {"long_name": "upper end of the 90% interval", "units": UNIT},
    "normal": {"long_name": "geometric mean for the season, smoothed", "units": UNIT},
    "anomaly": {"long_name": "departure of the estimate from normal", "units": "percent"},
    "below_normal": {"long_name": "probability of the season's lowest third", "units": "1"},
    "near_normal": {"long_name": "probability of the season's middle third", "units": "1"},
    "above_normal": {"long_name": "probability of the season's highest third", "units": "1"},
    "flags": {"standard_name": "status_flag", "long_name": "reasons to doubt the forecast"},
}
_NEWER_COLUMNS = ("normal", "anomaly", *TERCILES)  # last, so that the others keep their places
_ORIGIN = {"standard_name": "forecast_reference_time", "long_name": "start of the last step used"}
_TARGET = {"standard_name": "time", "long_name": "start of the step that is forecast"}


class Flag(Flags):
    """The bits of `flags`: reasons to doubt a forecast.

    Examples
    --------
    >>> Flag(6).label
    'unseen_season not_seen_lately'
    """

    NO_FORECAST = 1  # land, or water that is hardly ever seen
    UNSEEN_SEASON = 2  # never observed in this season
    NOT_SEEN_LATELY = 4  # not observed in the three steps up to the origin
    CLIMATOLOGY_ONLY = 8  # anomalies had no skill at this lead
    IN_SAMPLE = 16  # the run was fitted on steps after this origin
    NEW_STATION = 32  # a station with too few values in the run's period to learn its bias
    NO_PIXEL = 64  # a station that the satellite does not see, forecast from the records alone


def variables(values: Mapping[str, np.ndarray], place: str, threshold: float | None) -> xr.Dataset:
    """Values over origins, leads and places, with their CF attributes.

    `place` is "station" or "zone", which then comes before each name, or "" for the grid.
    """
    prefix, dataset = f"{place}_" if place else "", xr.Dataset()
    dimensions = "origin", "lead", *([place] if place else ["lat", "lon"])
    described: dict[str, Mapping[str, object]] = dict(_VARIABLES)
    described["flags"] = {**described["flags"], **Flag.cf_attributes(np.uint8)}
    if threshold:
        about = f"probability of more than {threshold:g} {UNIT}"
        described["probability"] = {"long_name": about, "units": "1", "threshold": threshold}
    for name, array in values.items():
        dataset[prefix + name] = (
            dimensions,
            array,
            {**described[name], **({} if place else ON_GRID)},
        )
    others = [prefix + name for name in values if name != "estimate"]
    dataset[f"{prefix}estimate"].attrs["ancillary_variables"] = " ".join(others)
    return dataset


def time_coordinates(series: Series, origins: np.ndarray, leads: int) -> dict[str, xr.Variable]:
    """CF coordinates for the origins, and for the steps that are forecast from them."""
    targets = origins[:, None] + np.arange(1, leads + 1)
    return {
        "origin": xr.Variable("origin", series.date(origins).astype("M8[ns]"), _ORIGIN),
        "time": xr.Variable(("origin", "lead"), series.date(targets).astype("M8[ns]"), _TARGET),
    }


def grid_coordinates(series: Series, leads: int) -> dict[str, xr.Variable]:
    """CF coordinates for maps of the series' grid at so many leads."""
    lead = {"long_name": f"lead, in {series.step.noun}s after the origin", "units": "1"}
    return {
        "lead": xr.Variable("lead", np.arange(1, leads + 1, dtype=np.int32), lead),
        "lat": xr.Variable("lat", series.grid.latitude, NORTH | {"axis": "Y"}),
        "lon": xr.Variable("lon", series.grid.longitude, EAST | {"axis": "X"}),
        "crs": wgs_84(),
    }


def table_endings(*, stations: bool, zones: bool) -> list[str]:
    """Those of the tables that are written beside a forecast."""
    return [STATIONS] * stations + [ZONES, ZONE_SERIES] * zones


def annotated(maps: xr.Dataset, notes: list[Note], method: str, *, simulated: bool) -> xr.Dataset:
    """A forecast with the attributes that say what made it, and how far to trust it."""
    marks = simulated_mark(simulated)
    return maps.assign_attrs(marks, summary=as_lines(notes), method=method)


def station_table(forecast: xr.Dataset) -> pd.DataFrame:
    """The station forecasts, a row for each station, origin and lead.

    Parameters
    ----------
    forecast
        What `predict` gave, or a run's ``forecast.nc``. Without stations, there are no rows.

    Examples
    --------
    >>> import fanyan
    >>> maps, buoys = fanyan.chl.simulate(years=5, shape=(8, 9))
    >>> run = fanyan.chl.fit(maps, stations=buoys, leads=1)
    >>> station_table(fanyan.chl.predict(run, maps))["station"].tolist()
    ['Bay D', 'Plume B', 'Shelf C', '河口 A']
    """
    first = ["station", "latitude", "longitude", "origin", "lead", "time"]
    if "station" not in forecast.dims:
        return pd.DataFrame(columns=[*first, *_VARIABLES])
    table = _table(forecast, "station", first)
    return table.assign(flags=Flag.labels(table["flags"].to_numpy()))


def zone_table(forecast: xr.Dataset) -> pd.DataFrame:
    """The outlook for each zone's geometric mean, a row for each zone, origin and lead.

    Parameters
    ----------
    forecast
        What `predict` gave, or a run's ``forecast.nc``. The first zone is the whole region.

    Examples
    --------
    >>> import fanyan
    >>> maps, _ = fanyan.chl.simulate(years=5, shape=(8, 9))
    >>> run = fanyan.chl.fit(maps, leads=1)
    >>> zone_table(fanyan.chl.predict(run, maps))["zone"].tolist()
    ['whole region']
    """
    return _table(forecast, "zone", ["zone", "origin", "lead", "time"])


def zone_series(series: Series, zones: Zones) -> pd.DataFrame:
    """Each zone's geometric mean at each step, its normal as of the last, and the share seen."""
    past, steps = next(replay(series, [len(series) - 1])), np.arange(len(series))
    observed, normal, seen = np.empty((3, len(series), len(zones.names)))
    for season in np.unique(seasons := series.season(steps)):
        rows, usual = seasons == season, past.seasonal_mean(season)[None]
        observed[rows], normal[rows] = zones.observed(series.logs[rows], usual), zones.mean(usual)
        seen[rows] = zones.mean(np.isfinite(series.logs[rows]))
    columns = {"observed": 10**observed, "normal": 10**normal}
    columns |= {"anomaly": percent_off(observed, normal), "share_seen": seen}
    index = pd.MultiIndex.from_product([zones.names, series.date(steps)], names=["zone", "time"])
    table = pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)
    return table.round(4).reset_index()


def percent_off(logs: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """How far above normal, from two logarithms. It is rounded so that it compresses."""
    return np.round(800 * (10 ** (logs - normal) - 1)) / 8


def write_forecast(
    forecast: xr.Dataset, series: Series, zones: Zones, maps: Path, tables: Mapping[str, Path]
) -> None:
    """Write NetCDF or a GeoTIFF to `maps`, and the `tables` that are named by their endings."""
    if maps.suffix.lower() == ".nc":
        epoch = str(series.date(len(series) - 1))
        write_netcdf(forecast, maps, title="Chlorophyll-a forecast", epoch=epoch)
        _STYLE.write_for(maps, "estimate", forecast["estimate"].to_numpy())
    else:
        _write_geotiff(forecast, series, maps)
    makers = {STATIONS: station_table, ZONES: zone_table}
    for ending, path in tables.items():
        write_table(
            makers[ending](forecast) if ending in makers else zone_series(series, zones), path
        )


def _table(forecast: xr.Dataset, place: str, first: list[str]) -> pd.DataFrame:
    names = [name for name in forecast.data_vars if str(name).startswith(f"{place}_")]
    table = (
        forecast[names].drop_vars("crs", errors="ignore").to_dataframe([place, "origin", "lead"])
    )
    table = table.reset_index().drop(columns=place)
    table = table.rename(columns=lambda name: name.removeprefix(f"{place}_"))
    table = table.rename(columns={"name": place, "lat": "latitude", "lon": "longitude"})
    later = [name for name in table if name in _NEWER_COLUMNS]
    table = table[first + [name for name in table if name not in first + later] + later]
    return table.round(dict.fromkeys(table.select_dtypes("floating"), 4))


def _write_geotiff(forecast: xr.Dataset, series: Series, path: Path) -> None:
    """The latest forecast, with a band for each quantity and step: ``estimate 2022-08``."""
    from rasterio import CRS, Affine

    from fanyan.imagery.grids import Grid
    from fanyan.imagery.maps import Map

    names = [name for name in forecast.data_vars if "lat" in forecast[name].dims]
    (latitude, height), (longitude, width) = map(
        _even, (series.grid.latitude, series.grid.longitude)
    )
    latest = forecast[names].isel(origin=-1)
    latest = latest.reindex(lat=latitude[::-1], method="nearest", tolerance=_NEAREST_CELLS * height)
    latest = latest.reindex(lon=longitude, method="nearest", tolerance=_NEAREST_CELLS * width)
    dates = [series.label(len(series) + lead) for lead in range(forecast.sizes["lead"])]
    units = {f"{n} {date}": latest[n].attrs.get("units", "") for n in names for date in dates}
    west, north = near_longitude(longitude[0]) - width / 2, latitude[-1] + height / 2
    transform = Affine(width, 0, west, 0, -height, north)
    grid = Grid(CRS.from_epsg(4326), transform, len(latitude), len(longitude))
    values = np.concatenate([latest[name].to_numpy() for name in names], dtype=np.float32)
    Map(grid, units, [(grid.whole, values)], forecast.attrs, _STYLE).write(path, overwrite=True)


def _even(centres: np.ndarray) -> tuple[np.ndarray, float]:
    """Evenly spaced centres from the first of these to the last, and their spacing."""
    count = round(float(np.ptp(centres)) / cell_size_deg(centres)) + 1
    even = np.linspace(centres[0], centres[-1], count)
    return even, cell_size_deg(even)
