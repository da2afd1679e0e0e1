"""The report of `grid`: maps, the time series, the seasonal cycle and zonal means."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from fanyan.files.marks import SIMULATED
from fanyan.gas.level2.figures import dated, dots, map_around, span_of, with_margin
from fanyan.gas.level2.gridding.series import (
    PLACE_DEGREES,
    ZONE_DEGREES,
    GasSeries,
    edges,
    month_name,
    zone_name,
)
from fanyan.gas.level2.trends import Estimate, Season
from fanyan.gas.physics.atmosphere import TARGETS
from fanyan.notes import Note, tr
from fanyan.report.figures import BLUE, EMPTY, GREY, ORANGE, colour_bar, panels, style
from fanyan.report.maps import degrees_label
from fanyan.report.page import Page, fixed

_MOST_DRAWN, _MOST_DOTS = 12, 40_000  # periods, and soundings; judgements
_COLOURED = (0.02, 0.98)  # the quantiles that a colour scale spans
_LEAST_MARGIN_DEGREES = 0.25  # a judgement


class DrawnSoundings:
    """Every n-th sounding, with n doubled whenever they become too many to draw."""

    def __init__(self) -> None:
        self.rows, self._seen, self._step = pd.DataFrame(), 0, 1

    def add(self, rows: pd.DataFrame) -> None:
        """Take its share of some more."""
        numbers = pd.RangeIndex(self._seen, self._seen + len(rows))
        self._seen += len(rows)
        while self._seen > _MOST_DOTS * self._step:
            self._step *= 2
        rows = rows[["time", "latitude", "longitude", *TARGETS]].set_axis(numbers)
        kept = self.rows[self.rows.index % self._step == 0]
        self.rows = pd.concat([kept, rows.iloc[-numbers.start % self._step :: self._step]])


@style()
def maps_page(
    maps: xr.Dataset,
    periods: list[str],
    series: list[GasSeries],
    sample: DrawnSoundings,
    notes: list[Note],
) -> Page:
    """The report of what `grid` made, given the name of each period."""
    title = tr("{gases} in space and time", gases=[TARGETS[gas.name].label for gas in series])
    page = Page(title, notes, simulated=SIMULATED in maps.attrs)
    titles = []
    for period, partial in zip(periods, maps.partial, strict=True):
        titles.append(tr("{period} (part)", period=period) if partial else period)
    for gas in series:
        _show_maps(page, maps, gas.name, titles)
        if len(departures := _departures(gas, sample.rows)):
            caption = tr(
                "Up to {most:,} soundings, each less its month's zonal mean.",
                most=_MOST_DOTS,
            )
            page.figure(_soundings(departures, gas.name), caption)
        _show_series(page, gas)
        _show_zones(page, gas)
    return page


def _show_maps(page: Page, maps: xr.Dataset, name: str, titles: list[str]) -> None:
    target, counts = TARGETS[name], maps[f"{name}_count"].to_numpy()
    about = Note(
        "Each cell has the plain mean of its soundings, so one that was seen in only some seasons "
        "has their bias. Grey has no sounding. Up to {most} of the latest periods are drawn.",
        most=_MOST_DRAWN,
    )
    page.section(tr("Maps of {gas}", gas=target.label), about)
    shown = np.flatnonzero(counts.any((1, 2)))[-_MOST_DRAWN:]
    means, total = maps[name].to_numpy()[shown], counts[shown].sum(0)
    scale = Normalize(*np.nanquantile(means, _COLOURED))
    for at, values in zip(shown, means, strict=True):
        figure = _cells(maps, total > 0, values, target.quantity, scale, titles[at])
        caption = tr("{period}: {count:,} soundings.", period=titles[at], count=counts[at].sum())
        page.figure(figure, caption)
    scale = LogNorm(min(total[total > 0].min(), total.max() / 2), total.max())
    span = span_of(titles[shown[0]], titles[shown[-1]])
    figure = _cells(maps, total > 0, np.where(total, total, np.nan), tr("Soundings"), scale, span)
    page.figure(figure, tr("The soundings in each cell, over the periods that are drawn."))


def _cells(
    maps: xr.Dataset, seen: np.ndarray, values: np.ndarray, label: str, scale: Normalize, title: str
) -> Figure:
    """A map of the cells, around those that were ever `seen`."""
    rows, columns = np.flatnonzero(seen.any(1)), np.flatnonzero(seen.any(0))
    north, east = maps.latitude_bounds.to_numpy(), maps.longitude_bounds.to_numpy()
    drawn = map_around(north[rows].ravel(), east[columns].ravel(), _LEAST_MARGIN_DEGREES, title)
    axes, colours = drawn.axes[0], "magma_r" if isinstance(scale, LogNorm) else "viridis"
    for turn in (-360, 0, 360):  # the map may cross the date line
        extent = east[0, 0] + turn, east[-1, 1] + turn, north[0, 0], north[-1, 1]
        if extent[0] < axes.get_xlim()[1] and extent[1] > axes.get_xlim()[0]:
            look = {"origin": "lower", "interpolation": "nearest", "aspect": axes.get_aspect()}
            axes.imshow(values, colours, scale, extent=extent, **look)  # type: ignore[arg-type]
    colour_bar(axes, axes.images[0], label)
    return drawn.figure


def _departures(series: GasSeries, rows: pd.DataFrame) -> pd.DataFrame:
    """The soundings, with their `value` less the zonal mean at their place and month."""
    months, usual = rows.time.to_numpy().astype("M8[M]").astype(int), np.full(len(rows), np.nan)
    for month, means in series.zonal.iterrows():
        at = months == month
        usual[at] = np.interp(rows.latitude[at], means.dropna().index, means.dropna())
    return rows.assign(value=rows[series.name] - usual).dropna(subset="value")


def _soundings(rows: pd.DataFrame, name: str) -> Figure:
    span = span_of(rows.time.min().date(), rows.time.max().date())
    places = rows.latitude.to_numpy(), rows.longitude.to_numpy()
    drawn = map_around(*places, _LEAST_MARGIN_DEGREES, span)
    scale = CenteredNorm(halfrange=rows.value.abs().quantile(_COLOURED[1]) or 1)
    label = tr("Departure ({unit})", unit=TARGETS[name].unit)
    dots(drawn, rows, label, scale, size=float(np.clip(20_000 / len(rows), 3, 40)))
    return drawn.figure


def _show_series(page: Page, series: GasSeries) -> None:
    target, region = TARGETS[series.name], series.region
    if len(region.months) < 2:
        return
    about = Note(
        "The series is the mean by area of the places that the satellite saw in {zones}. Each "
        "place, of {size} degrees, is compared only with itself, so a change in where the "
        "satellite looked is no change in the air. The plain mean lacks that safeguard.",
        zones=series.latitudes,
        size=PLACE_DEGREES,
    )
    page.section(tr("{gas} in time", gas=target.label), about)
    figure, (axes,) = panels(1, height=3.2)
    figure.set_figwidth(8)
    plain = tr("Plain mean")
    axes.plot(_dates(series.plain.index + 0.5), series.plain, "x", ms=4, color=GREY, label=plain)
    months = np.arange(region.months[0], region.months[-1] + 1)
    values = pd.DataFrame(np.c_[region.values, region.standard_errors], region.months)
    (means, errors), label = values.reindex(months).to_numpy().T, tr("Like places")
    axes.errorbar(_dates(months + 0.5), means, errors, fmt="o-", ms=3, lw=1, c=BLUE, label=label)
    season, growth = region.season(), region.growth()
    if growth.known:
        level = season.level if season else region.detrended().mean()
        trend = level + growth.value * (months + 0.5) / 12
        axes.plot(_dates(months + 0.5), trend, color=ORANGE, label=tr("Trend"))
    axes.set_ylabel(target.quantity)
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    dated(axes)
    page.figure(figure, tr("Monthly means. Bars are standard errors, without shared biases."))
    if season:
        page.figure(
            _cycle(series, season), tr("The mean seasonal cycle, with the trend taken out.")
        )
    if growth.known and (years := region.annual_growth()):
        rise = tr("Rise over the same months a year before ({unit})", unit=target.unit)
        page.table({tr("Year"): str(year), rise: with_margin(by)} for year, by in years.items())


def _cycle(series: GasSeries, season: Season) -> Figure:
    figure, (axes,) = panels(1, height=3)
    region, year = series.region, np.linspace(0, 12, 100)
    axes.axhline(0, color=GREY, lw=1)
    departures = region.detrended() - season.level
    axes.plot(region.months % 12 + 1, departures, "o", ms=3, color=BLUE, label=tr("Each year"))
    axes.plot(year + 0.5, season.at(year), color=ORANGE, label=tr("Mean cycle"))
    axes.set(xticks=range(1, 13), xlabel=tr("Month"))
    axes.set_ylabel(tr("Departure ({unit})", unit=TARGETS[series.name].unit))
    axes.legend()
    return figure


def _show_zones(page: Page, series: GasSeries) -> None:
    target = TARGETS[series.name]
    about = Note(
        "Each zone's mean is over the places that the satellite saw in it, and not over all of it. "
        "Zones are compared within a month, since they are seen in different seasons."
    )
    page.section(tr("{gas} by latitude", gas=target.label), about)
    zonal = series.zonal
    months = np.arange(zonal.index.min(), zonal.index.max() + 2)
    latitudes = np.arange(edges([*zonal])[0], edges([*zonal])[1] + 1, ZONE_DEGREES)
    zonal = zonal.reindex(months[:-1], columns=latitudes[:-1] + ZONE_DEGREES / 2)
    figure, axes = panels(2 if len(zonal) > 1 else 1)
    latest = zonal.count(axis=1)[::-1].idxmax()
    axes[0].plot(zonal.loc[latest], zonal.columns, "o-", color=BLUE)
    axes[0].set(title=month_name(latest), xlabel=target.quantity)
    if len(zonal) > 1:
        mesh = axes[1].pcolormesh(_dates(months), latitudes, zonal.T, rasterized=True)
        axes[1].set_facecolor(EMPTY)
        colour_bar(axes[1], mesh, target.quantity)
        dated(axes[1])
    for panel in axes:
        panel.set(ylim=latitudes[[0, -1]], yticks=latitudes[:: len(latitudes) // 10 + 1])
        panel.yaxis.set_major_formatter(lambda north, _: degrees_label(north, 3600, "NS"))
    page.figure(figure, tr("Zonal means, from the latest month that has the most zones."))
    rows = []
    for middle, monthly in reversed(series.zones.items()):
        season = monthly.season()
        swing = with_margin(season.swing if season else Estimate())
        row = {tr("Zone"): zone_name([middle]), tr("Months"): len(monthly.months)}
        row[month_name(latest)] = fixed(zonal.loc[latest, middle], ".1f")
        row[tr("Growth ({unit} a year)", unit=target.unit)] = with_margin(monthly.growth())
        rows.append(row | {tr("Seasonal cycle ({unit})", unit=target.unit): swing})
    page.table(rows)


def _dates(months: ArrayLike) -> np.ndarray:
    """Months since 1970, with their fractions, as dates."""
    return (np.asarray(months) * 365.2425 / 12).astype(int).astype("M8[D]")
