"""The look of every figure, and the plots that several jobs draw."""

import functools
import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import Bbox

from fanyan.learn.metrics import regression_scores
from fanyan.notes import tr
from fanyan.report import HANZI

BLUE, ORANGE, GREEN, GREY = "#1f6a99", "#d9730d", "#2a9d6f", "#7b8691"
EMPTY = "#e4e7ea"  # of a map, where it has no value
# The common Chinese characters are in `HANZI`. The fonts that are installed supply rare ones.
_CHINESE_FONTS = ["Microsoft YaHei", "SimHei", "PingFang SC", "Hiragino Sans GB", "Heiti TC"]
_CHINESE_FONTS += ["Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei"]  # on Linux
_PRINT_DPI = 300  # what journals ask of pictures; lines and text stay vectors
_PAD_IN = 0.1  # around a saved figure, as in Matplotlib
_KEYS_IN_ROW = 6  # that fit the width of a page
_MOST_DOTS = 5000  # a judgement: more only slow a scatter plot down and hide each other


@contextmanager
def style() -> Iterator[None]:
    """Draw inside this block, or decorate the drawing function with ``@style()``.

    Dollar signs in users' labels stay text, so write units with Unicode: mg m⁻³.
    """
    settings: dict[Any, Any] = {
        "font.family": _fonts(),
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titley": 1.0,  # no ticks are on top, so the slow search for room above them is spared
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.useoffset": False,
        "figure.autolayout": False,
        "legend.frameon": False,
        "text.parse_math": False,
        "svg.hashsalt": "fanyan",  # the same figure gives the same bytes
    }
    with matplotlib.rc_context(settings):
        yield


def panels(
    columns: int = 1, rows: int = 1, *, height: float = 3.6, count: int | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure as wide as the page at most, and its axes row by row.

    `height` is in inches for each row. With `count`, there are just that many axes, in as many
    rows as they need.
    """
    count = count or columns * rows
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(min(9.0, 5.0 * columns), height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[number]) for number in range(count)]


def scatter(
    axes: Axes, truth: np.ndarray, estimate: np.ndarray, quantity: str, *, log: bool = False
) -> None:
    """Estimates against the truth, with the 1:1 line and the scores. `quantity` has its unit."""
    both = np.isfinite(truth) & np.isfinite(estimate)
    truth, estimate = truth[both], estimate[both]
    shown = slice(None, None, len(truth) // _MOST_DOTS + 1)
    faint = float(np.clip(12 / np.sqrt(len(truth[shown]) + 1), 0.15, 0.8))
    axes.plot(truth[shown], estimate[shown], "o", ms=3, mew=0, color=BLUE, alpha=faint)
    if log:
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    ends = (*axes.get_xlim(), *axes.get_ylim())
    span = min(ends), max(ends)
    axes.plot(span, span, color=GREY, lw=1)
    axes.set(xlim=span, ylim=span, box_aspect=1)
    axes.set_xlabel(tr("Measured {quantity}", quantity=quantity))
    axes.set_ylabel(tr("Estimated {quantity}", quantity=quantity))
    scores = regression_scores(truth, estimate)
    lines = {"count": "n = {:,}", "rmse": "RMSE {:.3g}", "r2": "R² {:.2f}"}
    text = "\n".join(lines[key].format(scores[key]) for key in lines if np.isfinite(scores[key]))
    axes.text(0.04, 0.96, text, transform=axes.transAxes, va="top")


def bars(axes: Axes, values: Mapping[str, float], label: str, *, highlight: str = "") -> None:
    """Named horizontal bars, from the top down. If one is to `highlight`, the others are grey."""
    colours = [BLUE if name == highlight or not highlight else GREY for name in values]
    axes.barh(range(len(values)), list(values.values()), color=colours, tick_label=list(values))
    axes.invert_yaxis()
    axes.set_xlabel(label)


def show_map(
    axes: Axes,
    values: np.ndarray,
    label: str | None,
    *,
    colours: str = "viridis",
    norm: Normalize | None = None,
    extent: tuple[float, float, float, float] | None = None,
) -> None:
    """A grid with its first row on top, and a colour bar. NaN lets what lies beneath show.

    `label` is for the bar, which None leaves out. `colours` names a colour map, and `extent` is the
    left, right, bottom and top of the grid in the axes' units.
    """
    image = axes.imshow(values, cmap=colours, norm=norm, extent=extent, interpolation="nearest")
    axes.set_facecolor(EMPTY)
    if label is not None:
        colour_bar(axes, image, label)


def colour_bar(axes: Axes, coloured: ScalarMappable, label: str) -> None:
    """A bar to the right of the axes, as tall as they are."""
    bar = axes.figure.colorbar(coloured, cax=axes.inset_axes((1.03, 0, 0.035, 1)), label=label)
    plain_ticks(bar.ax)


def plain_ticks(axes: Axes) -> None:
    """Label the y axis with ordinary numbers, also if it is logarithmic over less than a decade."""
    if axes.get_yscale() == "log":
        low, high = axes.get_ylim()
        steps = (1.0,) if high > 300 * low else (1.0, 2.0, 5.0)
        axes.yaxis.set_major_locator(LogLocator(subs=steps) if high > 5 * low else MaxNLocator(5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")


def colour_key(figure: Figure, colours: Mapping[str, str]) -> None:
    """A row or two below the figure, to say what each colour stands for, given by its label."""
    patches = [Patch(fc=colour, ec=GREY, label=label) for label, colour in colours.items()]
    rows = math.ceil(len(patches) / _KEYS_IN_ROW)
    figure.legend(handles=patches, loc="outside lower center", ncols=math.ceil(len(patches) / rows))


def svg(figure: Figure) -> bytes:
    """The figure as a vector drawing. Its letters are outlines, so it needs no font to be shown."""
    for axes in figure.axes:
        for line in axes.lines:
            line.set_rasterized(np.size(line.get_xdata()) > _MOST_DOTS)
    return _saved(figure, format="svg", dpi=_PRINT_DPI, metadata={"Date": None})


def png(figure: Figure, dpi: int = _PRINT_DPI) -> bytes:
    """The figure as a picture."""
    return _saved(figure, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})


def _saved(figure: Figure, **settings: Any) -> bytes:
    buffer = io.BytesIO()
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, bbox_inches=_laid_out(figure), **settings)
    return buffer.getvalue()


def _laid_out(figure: Figure) -> Bbox:
    """Fix the figure's layout and give its bounds, for which `savefig` would draw it twice."""
    FigureCanvasAgg(figure)  # whose one renderer measures each text once
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure.get_tightbbox().padded(_PAD_IN)


@functools.cache
def _fonts() -> list[str]:
    font_manager.fontManager.addfont(HANZI)
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", "Fanyan Hanzi", *(name for name in _CHINESE_FONTS if name in installed)]
