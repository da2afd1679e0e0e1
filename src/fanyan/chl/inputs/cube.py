"""A user's downloads, checked and put together as one cube of maps at regular steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from fanyan.chl.inputs import quantity
from fanyan.chl.inputs.layers import GEOTIFFS, Layers, read_layers
from fanyan.chl.inputs.series import Frame
from fanyan.chl.inputs.steps import MONTH_DAYS, STEPS, TimeStep, step_of_length, step_of_times
from fanyan.chl.options import HIGHEST_MG_M3, MapOptions, SeriesOptions
from fanyan.errors import FanyanError
from fanyan.files.marks import simulated_mark
from fanyan.files.netcdf import is_netcdf
from fanyan.files.sources import distinct_sources, files_in
from fanyan.files.tables import TABLES
from fanyan.notes import Note, as_lines, conflict, listed, tr
from fanyan.options import takes
from fanyan.progress import track

_FEWEST_DATES = 6  # a judgement: the spacing of fewer does not prove their step


@dataclass(frozen=True, eq=False)
class Cube(Frame):
    """Concentrations in mg m-3 over (step, latitude, longitude), with NaN for no data.

    Attributes
    ----------
    present
        Which steps some source had.
    notes, changes
        What was converted, assumed or dropped; and those on units and fill, which a summary tells.
    options_used
        Those of `variable` and `date_order` that can make a difference to its sources.
    """

    values: np.ndarray
    present: np.ndarray
    simulated: bool
    notes: list[Note]
    changes: list[Note]
    options_used: set[str]

    def unused(self, options: MapOptions) -> list[Note]:
        """A note on each option that was given, but has no bearing on these sources."""
        has_records = options.inputs().get("stations") is not None  # which have dates too
        names = {"variable"} if has_records else {"variable", "date_order"}
        return options.unused(*sorted(names - self.options_used))


@takes(SeriesOptions)
def open_series(options: SeriesOptions) -> xr.DataArray:
    """The series as `fit` reads it: mg m-3 over (time, lat, lon), dated by each step's first day.

    Absent steps are empty maps. If anything was converted, assumed or dropped, the attribute
    `summary` says so.

    Examples
    --------
    >>> import fanyan
    >>> daily, _ = fanyan.chl.simulate(years=1, shape=(8, 9), step="daily")
    >>> dict(open_series(daily, step="monthly", bbox=(121.19, 30.49, 121.4, 31)).sizes)
    {'time': 12, 'lat': 8, 'lon': 5}
    """
    cube = read_cube(options)
    attributes = {"units": quantity.UNIT, "step": cube.step.name} | simulated_mark(cube.simulated)
    if notes := cube.notes + cube.unused(options):
        attributes["summary"] = as_lines(notes)
    times = cube.date(np.arange(len(cube.values))).astype("datetime64[s]")
    coordinates = {"time": times, "lat": cube.grid.latitude, "lon": cube.grid.longitude}
    return xr.DataArray(cube.values, coordinates, name="chlor_a", attrs=attributes)


def find_sources(options: MapOptions) -> list[Path | xr.DataArray | xr.Dataset]:
    """Each source once, with a folder standing for the maps in it and in its subfolders."""
    sources = distinct_sources(options.series, _maps_in)
    if not sources:
        raise FanyanError("No series was given.")
    for source in sources:
        if not isinstance(source, Path | xr.DataArray | xr.Dataset):
            kind = type(source).__name__
            raise FanyanError("A series is a path or an xarray object, not {kind}.", kind=kind)
    return sources


def read_cube(options: SeriesOptions, expected: TimeStep | None = None) -> Cube:
    """Read the series. `expected` is a run's step, which a few dates alone could not tell."""
    sources, layers = find_sources(options), list[Layers]()
    for source in track(sources, tr("Reading maps")):
        layers.append(read_layers(source, options))
        _check_layers(layers[-1], layers[0])
        layers[0].window.check_size(len(sources))
    times, averaged = np.concatenate([layer.times for layer in layers]), options.step is not None
    step = _settle_step(layers, times, STEPS[options.step] if options.step else expected, averaged)
    numbers = step.number(times)
    _check_distinct(layers, times if averaged else numbers, step, numbers)
    first, window, simulated = int(numbers.min()), layers[0].window, layers[0].simulated
    window.check_size(count := int(numbers.max()) - first + 1)
    used = {name for layer in layers for name in layer.options_used}
    changes, notes = _unit_changes(layers, options.units), []
    if not (labelled := bool(options.units) or all(layer.unit for layer in layers)):
        notes = [Note("The maps state no unit. Their values fit mg m⁻³, and were taken as that.")]

    values = np.zeros((count, len(window.rows), len(window.columns)), np.float32)
    counts, dropped = np.zeros(values.shape, np.uint16), 0
    markers, marked = set[float](), 0
    while layers:
        layer = layers.pop(0)  # each is let go once it is in the cube
        maps, gaps = _concentrations(layer, options.units)
        markers, marked = markers | set(np.unique(gaps).tolist()), marked + len(gaps)
        for index, one in zip(step.number(layer.times) - first, maps, strict=True):
            valid = (one > 0) & (one <= HIGHEST_MG_M3)
            dropped += int(np.count_nonzero(np.isfinite(one) & ~valid))
            values[index] += np.where(valid, one, 0)
            counts[index] += valid
    with np.errstate(invalid="ignore"):
        values /= counts
    if not options.units:  # some things show only in many maps together
        quantity.check_maps(values, Note("the maps"), labelled=labelled, vouched=False)
    if marked:
        note = Note(
            "{count:,} values that were fill or outside the files' valid range were taken as "
            "gaps: {fills}.",
            count=marked,
            fills=listed(f"{marker:g}" for marker in sorted(markers)),
        )
        changes.append(note)
    present = np.isin(np.arange(count), numbers - first)
    cube = Cube(window, step, first, values, present, simulated, changes + notes, changes, used)
    cube.notes.extend(_gap_notes(cube, dropped, counts.max(axis=(1, 2)) > 0))
    return cube


def _concentrations(layer: Layers, units: str | None) -> tuple[np.ndarray, np.ndarray]:
    """A source's maps in mg m-3, and the stored values that became gaps. `units` is the option."""
    stored, unit = layer.values, units or layer.unit
    gaps = np.isin(stored, quantity.fills(stored, any_level=True))
    maps = quantity.convert(np.where(gaps, np.nan, stored), unit, layer.name)
    quantity.check_maps(maps, layer.name, labelled=bool(unit), vouched=bool(units))
    outside = ((stored < layer.valid[0]) | (stored > layer.valid[1])) & ~gaps
    # Arithmetic leaves a file's range behind with its unit, and then most values are outside it.
    is_stale = 2 * outside.sum() > np.isfinite(maps).sum()
    if not (is_stale or (units and _meaning(units) != _meaning(layer.unit))):
        maps[outside], gaps = np.nan, gaps | outside
    return maps, stored[gaps]


def _meaning(unit: str) -> tuple[float | None, float | None]:
    base, plain = quantity.logarithm_base(unit)
    return base, quantity.unit_factor(plain or quantity.UNIT)


def _maps_in(folder: Path) -> list[Path]:
    """Its NetCDF files and GeoTIFFs or, failing those, its tables."""
    files = sorted(files_in(folder, subfolders=True))
    grids = [file for file in files if is_netcdf(file) or file.suffix.lower() in GEOTIFFS]
    tables = [file for file in files if file.suffix.lower() in set(TABLES) - {".txt"}]
    if not (grids or tables):
        raise FanyanError("{folder} holds no NetCDF, GeoTIFF or CSV files.", folder=folder)
    return grids or tables


def _check_layers(layer: Layers, first: Layers) -> None:
    if not layer.times.size:
        raise FanyanError("{name} has no maps.", name=layer.name)
    if np.isnat(layer.times).any():
        raise FanyanError("{name} has a map without a date.", name=layer.name)
    if not layer.window.matches(first.window):
        raise FanyanError(
            "The grids do not match: {first.name} has {first.window.extent}, but {layer.name} has "
            "{layer.window.extent}. Use one product, and {--bbox} for the part that all files "
            "share.",
            first=first,
            layer=layer,
        )
    if layer.simulated != first.simulated:
        raise FanyanError("Some of the maps are simulated and some are not. Give one kind only.")


def _settle_step(
    layers: list[Layers], times: np.ndarray, wanted: TimeStep | None, average: bool
) -> TimeStep:
    """The step that the files state, else the one that their dates are spaced by."""
    stated: dict[TimeStep | None, Note] = {}
    for layer in (layer for layer in layers if layer.length_days):
        step = step_of_length(layer.length_days, layer.times[0])
        stated.setdefault(step, Note("{layer.name} covers {layer.length_days:,} days", layer=layer))
        if layer.length_days > max(MONTH_DAYS) or not (step or average):
            raise FanyanError(
                "{layer.name} covers {layer.length_days:,} days. Give monthly, 8-day or daily "
                "maps, or average shorter ones with {--step}.",
                layer=layer,
            )
    if len(stated) > 1:
        each = listed(stated.values())
        raise FanyanError("The files have different steps: {each}. Give one kind only.", each=each)
    actual = next(iter(stated)) if stated else step_of_times(times)
    if (step := wanted or actual) is None:
        raise FanyanError(
            "The maps are not a month, 8 days or a day apart. Give {--step} monthly, 8-day or "
            "daily, and they are averaged to it."
        )
    is_sure = bool(stated) or len(times) >= _FEWEST_DATES
    if actual and is_sure and actual != step and not (average and actual.per_year > step.per_year):
        kinds = {"actual": actual.adjective, "wanted": step.adjective}
        raise FanyanError("The maps are {actual}, but {wanted} ones are needed.", **kinds)
    return step


def _check_distinct(
    layers: list[Layers], keys: np.ndarray, step: TimeStep, steps: np.ndarray
) -> None:
    """Refuse two maps with one key. `keys` and `steps` have an item for each map, in order."""
    owners, seen = [layer for layer in layers for _ in layer.times], dict[object, Layers]()
    for layer, key, number in zip(owners, keys, steps, strict=True):
        if key in seen:
            names = {"one": seen[key].name, "other": layer.name, "date": step.label(number)}
            problem = Note("{one} and {other} both have a map for {date}.", **names)
            if seen[key] is layer:
                problem = Note("{one} has two maps for {date}.", **names)
            raise FanyanError(
                "{problem} Keep one; of a near-real-time (NRT) file and a refined one, keep the "
                "refined.",
                problem=problem,
            )
        seen[key] = layer


def _unit_changes(layers: list[Layers], units: str | None) -> list[Note]:
    """What became of the units that the files state, given those of the option."""
    stated = sorted({layer.unit for layer in layers} - {""})
    others = [unit for unit in stated if _meaning(unit) != _meaning(units or "")]
    if units and others:
        return [conflict("{--units={new}} replaces the files' own {old}.", new=units, old=others)]
    return [Note("Converted from {unit} to mg m⁻³.", unit=unit) for unit in others]


def _gap_notes(cube: Cube, dropped: int, observed: np.ndarray) -> Iterator[Note]:
    """Of the values that were dropped, and the steps without a map or without a value."""
    if dropped:
        yield Note(
            "{count:,} values that were zero, negative or above {most:,} mg m⁻³ were taken as "
            "gaps.",
            count=dropped,
            most=HIGHEST_MG_M3,
        )
    if dates := [cube.label(index) for index in np.flatnonzero(~cube.present)]:
        steps = cube.step.count(len(dates))
        yield Note("{steps} absent: {dates}.", steps=steps, dates=listed(dates))
    if dates := [cube.label(index) for index in np.flatnonzero(cube.present & ~observed)]:
        steps = cube.step.count(len(dates))
        yield Note("{steps} empty: {dates}.", steps=steps, dates=listed(dates))
