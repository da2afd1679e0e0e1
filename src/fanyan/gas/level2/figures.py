"""The maps, axes and cells that the reports of `grid` and of `validate` share."""

from typing import Any

import numpy as np
import pandas as pd
from affine import Affine
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from rasterio.crs import CRS

from fanyan.files.boxes import near_longitude
from fanyan.gas.level2.trends import Estimate
from fanyan.imagery.grids import Grid
from fanyan.notes import tr
from fanyan.report.coastlines import draw_coastlines
from fanyan.report.figures import EMPTY, colour_bar
from fanyan.report.maps import MapFigure
from fanyan.report.page import fixed

_TALLEST_IN = 2.9  # so that two maps fit on an A4 page
# Judgements: a map's margin as a share of its span, its least width over its height and the
# reverse, and the width in degrees beyond which it shows all longitudes.
_MARGIN, _NARROWEST, _FLATTEST, _WIDEST_DEGREES = 0.08, 0.75, 0.35, 270
# Dates in digits, since Matplotlib's months are English: for ticks of years, months and so on.
_DATES: dict[str, Any] = {
    "formats": ["%Y", "%Y-%m", "%m-%d", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%Y-%m", "%m-%d", "%m-%d", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "", "%Y", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%d"],
}
_POLAR_DEGREES = 75  # a judgement: no map widens further for the pole


def map_around(
    latitudes: np.ndarray, longitudes: np.ndarray, margin_degrees: float, title: str = ""
) -> MapFigure:
    """A map with coasts that shows these places, across the date line if that is the short way."""
    ordered = np.unique(longitudes % 360)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    width, height = 360 - gaps.max(), np.ptp(latitudes)
    east = float(near_longitude(ordered[gaps.argmax()] - width / 2))
    north = latitudes.min() + height / 2
    margin = max(margin_degrees, _MARGIN * min(max(width, height), 90))
    width, height = width + 2 * margin, height + 2 * margin
    shrink = np.cos(np.radians(min(abs(north), _POLAR_DEGREES)))  # of a degree of longitude
    width, height = (
        max(width, _NARROWEST * height / shrink),
        max(height, _FLATTEST * width * shrink),
    )
    if width > _WIDEST_DEGREES:
        east, width = 0, 360
    top, bottom = min(north + height / 2, 90), max(north - height / 2, -90)
    transform = Affine(width, 0, east - width / 2, 0, bottom - top, top)
    drawn = MapFigure(Grid(CRS.from_epsg(4326), transform, 1, 1), tallest_in=_TALLEST_IN)
    drawn.axes[0].set(title=title, facecolor=EMPTY)
    draw_coastlines(drawn)
    return drawn


def dots(
    drawn: MapFigure, rows: pd.DataFrame, label: str, scale: Normalize, *, size: float
) -> np.ndarray:
    """Draw each row's `value`, which may have either sign, and return where it went."""
    axes = drawn.axes[0]
    east = near_longitude(rows.longitude.to_numpy(), sum(axes.get_xlim()) / 2)
    rim = {"edgecolors": "k", "linewidths": 0.5 if len(rows) < 100 else 0, "rasterized": True}
    marks = axes.scatter(east, rows.latitude, size, rows.value, cmap="RdYlBu_r", norm=scale, **rim)  # type: ignore[arg-type]
    colour_bar(axes, marks, label)
    return np.c_[east, rows.latitude]


def dated(axes: Axes) -> None:
    """Label the horizontal axis with short dates."""
    locator = AutoDateLocator(minticks=2, maxticks=6)  # with fewer, some spans have no spacing
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, **_DATES))
    axes.tick_params("x", labelrotation=30)  # six dates do not fit side by side in a small panel


def span_of(first: object, last: object) -> str:
    """The dates of a map."""
    return str(first) if first == last else tr("{first} to {last}", first=first, last=last)


def with_margin(estimate: Estimate) -> str:
    """For a table: as in 2.40 ± 0.15, or a dash."""
    text = fixed(estimate.value, "z.2f")
    return f"{text} ± {estimate.margin:.2f}" if estimate.known else text
