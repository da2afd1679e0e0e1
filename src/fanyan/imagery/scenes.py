"""The scene: an image as named reflectance, which is read a window at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import Self

import numpy as np
from rasterio.windows import Window

import fanyan
from fanyan.errors import FanyanError
from fanyan.files.days import day_in_name, local_day
from fanyan.imagery.bands import lacking_bands, split_bands
from fanyan.imagery.grids import Grid
from fanyan.imagery.radiometry import Radiometry
from fanyan.imagery.rasters import small_cache
from fanyan.notes import Note, sentences
from fanyan.parallel import thread_count

# Takes a window and the names of bands, and gives their reflectance as (bands, rows, columns).
Source = Callable[[Window, Sequence[str]], np.ndarray]

_PATCH_PIXELS = 128  # along a side. A judgement: small enough to read 36 in a moment


@dataclass(frozen=True, eq=False)
class Scene:
    """An image as reflectance, read a window at a time. It can be pickled and shared by threads.

    `open_scene` makes one, and every function that takes an image takes it.

    Attributes
    ----------
    name
        That of its file or product, for messages.
    grid
        Its coordinate system, transform and size.
    bands
        The names of the bands that `read` gives, in order.
    source
        Gives the reflectance of the image as it was opened, for a window and names of bands.
    wavelengths_nm
        The central wavelength of each band for which it is known.
    time
        When it was taken, with its time zone, if the file or the user says.
    simulated
        Whether fanyan made it up.
    notes
        What was assumed, replaced or corrected on opening, for the user to read.
    radiometry
        Its sensor, level and angles, as far as they are known.
    files
        Those on disk that it is read from.
    paths, told
        What the user pointed at, and the options that told how to read it, by their names.
    timezone
        The user's, for times that come with the image and state none.
    deep_water
        The user's polygons around optically deep water.
    cloud
        One band, which is 1 where pixels are missing because a quality band calls them cloud.
    corner
        The row and column in `source` of the first pixel, for a scene that has been cropped.

    Examples
    --------
    >>> import fanyan, xarray as xr
    >>> image = xr.DataArray(np.full((3, 8, 8), 0.05), dims=("band", "y", "x"))
    >>> scene = fanyan.open_scene(image, bands="blue,green,nir")
    >>> scene
    <Scene the image: blue, green, nir; 8 x 8 pixels>
    >>> scene.select("nir").bands
    ('nir',)
    >>> scene.select(["green", "nir"]).read(Window(0, 0, 4, 2)).shape
    (2, 2, 4)
    """

    name: str
    grid: Grid
    bands: tuple[str, ...]
    source: Source
    wavelengths_nm: dict[str, float] = field(default_factory=dict)
    time: datetime | None = None
    simulated: bool = False
    notes: tuple[Note, ...] = ()
    radiometry: Radiometry = field(default_factory=Radiometry)
    files: tuple[Path, ...] = ()
    paths: tuple[Path, ...] = ()
    told: Mapping[str, str | float | Sequence[float]] = field(default_factory=dict)
    timezone: str | None = None
    deep_water: "fanyan.hints.Shapes | None" = None
    cloud: "Scene | None" = None
    corner: tuple[int, int] = (0, 0)

    def __repr__(self) -> str:
        size = f"{self.grid.width} x {self.grid.height} pixels"
        return f"<Scene {self.name}: {', '.join(self.bands)}; {size}>"

    def read(self, window: Window | None = None) -> np.ndarray:
        """Float32 of shape (bands, rows, columns), NaN in every band where any has no data.

        Parameters
        ----------
        window
            By default the whole scene. It may reach past the edges, where there is no data.
        """
        window = Window(*map(round, (window or self.grid.whole).flatten()))
        top, left = max(window.row_off, 0), max(window.col_off, 0)
        height = min(window.row_off + window.height, self.grid.height) - top
        width = min(window.col_off + window.width, self.grid.width) - left
        inside = self.corner[1] + left, self.corner[0] + top, width, height
        if (height, width) == (window.height, window.width):
            return self.source(Window(*inside), self.bands)
        values = np.full((len(self.bands), window.height, window.width), np.nan, np.float32)
        if height > 0 and width > 0:
            part = Window(left - window.col_off, top - window.row_off, width, height)
            values[:, *part.toslices()] = self.source(Window(*inside), self.bands)
        return values

    def select(self, bands: str | Sequence[str], need: Note | None = None) -> Self:
        """The scene with these bands only, in this order.

        Parameters
        ----------
        bands
            Their names, in a list or with commas. One that the scene lacks is an error.
        need
            A sentence to add to that error, which says what needs them.
        """
        bands = split_bands(bands)
        if missing := [name for name in bands if name not in self.bands]:
            problem = lacking_bands(self.name, missing, self.bands)
            raise FanyanError(sentences([problem, need]) if need else problem)
        return replace(self, bands=tuple(bands))

    def crop(self, window: Window) -> Self:
        """A part of the scene, with the corrections that were estimated for the whole.

        Parameters
        ----------
        window
            The rows and columns to keep, which lie within the scene.
        """
        corner = self.corner[0] + window.row_off, self.corner[1] + window.col_off
        cloud = self.cloud.crop(window) if self.cloud else None
        return replace(self, grid=self.grid.part(window), corner=corner, cloud=cloud)

    def noting(self, *notes: Note) -> Self:
        """The scene with more notes.

        Parameters
        ----------
        *notes
            They come after its own.
        """
        return replace(self, notes=(*self.notes, *notes))

    def require_gains(self) -> None:
        """Refuse counts that have no calibration, where true reflectance is needed."""
        if not self.radiometry.calibrated:
            raise FanyanError(
                "{scene.name} holds counts, and this needs reflectance. The gains of "
                "{scene.radiometry.sensor} for {scene.time:%Y} are unknown or disputed, and "
                "another year's can be 30% off. Take them from CRESDA's table, and give "
                "{--gains=BLUE,GREEN,RED,NIR}.",
                scene=self,
            )

    def patches(self, count: int = 6) -> np.ndarray:
        """A sample for scene-wide statistics, of shape (bands, patches, rows, columns).

        Parameters
        ----------
        count
            The most patches along a side. They are spread evenly, and tile all of a small scene.
        """

        def starts(length: int) -> list[int]:
            fitting = math.ceil(length / _PATCH_PIXELS)
            return sorted({int((n + 0.5) * fitting / count) * _PATCH_PIXELS for n in range(count)})

        rows, columns = starts(self.grid.height), starts(self.grid.width)
        windows = [Window(x, y, _PATCH_PIXELS, _PATCH_PIXELS) for y in rows for x in columns]
        with small_cache(), ThreadPoolExecutor(thread_count()) as pool:
            return np.stack(list(pool.map(self.read, windows)), axis=1)


def day_of(scene: Scene) -> date | None:
    """The local day of a scene's time, else the day in its name."""
    return local_day(scene.time, scene.grid.longitude) if scene.time else day_in_name(scene.name)
