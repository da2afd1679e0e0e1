"""Windows of a file that GDAL reads, on several threads at once and in any layout."""

import math
import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from fanyan.errors import FanyanError, explained
from fanyan.files.fill import HUGE
from fanyan.files.sources import name_path
from fanyan.files.writing import AnyPath
from fanyan.imagery.storage.aliases import in_ascii
from fanyan.imagery.storage.decoding import Decoded
from fanyan.notes import Note

_MOST_HANDLES = 4  # on one GeoTIFF. A judgement: decoding is at most half of the threads' work.
_LARGE_TILE_BYTES = 8 * 2**20  # an eighth of the cache, which up to eight threads share
_MASK = 0  # stands for a file's mask among the numbers of its bands, which start at 1
_opening = threading.Lock()  # the filters of warnings belong to all threads


def open_dataset(path: AnyPath) -> Any:
    """A rasterio dataset, or a clear error."""
    problem = Note("Could not open {path} as an image", path=os.fspath(path))
    with explained(problem, RasterioError):
        address, alias = in_ascii(os.fspath(path))
        dataset = open_quietly(address)
    dataset.fanyan_alias = alias  # so that it lasts as long
    return dataset


def open_quietly(path: AnyPath, mode: str = "r", **profile: object) -> Any:
    """As `rasterio.open`, with no warning about a picture that has no place."""
    with _opening, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(os.fspath(path), mode, **profile)


def damaged(path: AnyPath) -> Note:
    """What is said of a file whose pixels cannot be read."""
    name = name_path(path).name
    return Note("{name} is truncated or damaged. Copy or download it again", name=name)


def has_large_plain_tiles(dataset: Any) -> bool:
    """Whether it is an uncompressed TIFF whose tiles, with all bands, would crowd GDAL's cache.

    Each window of such a hyperspectral cube would have its whole tile sorted into bands anew.
    """
    is_plain_tiff = dataset.driver == "GTiff" and dataset.compression is None
    if not (is_plain_tiff and dataset.interleaving == Interleaving.pixel):
        return False
    values = math.prod(dataset.block_shapes[0]) * dataset.count
    return values * np.dtype(dataset.dtypes[0]).itemsize > _LARGE_TILE_BYTES


class FileReader:
    """A `Read` of a file's `bands`, which are numbered from 1. It opens the file on first use.

    Parameters
    ----------
    keeps
        Decode nothing twice. That is wasted on a reader that is used once.
    direct
        Read a window of an uncompressed TIFF without the rest of its rows. It is the slower way,
        unless the windows wander over the rows.
    """

    def __init__(
        self, path: AnyPath, bands: Sequence[int], keeps: bool = False, direct: bool = False
    ) -> None:
        self.path, self.bands, self.keeps, self.direct = path, bands, keeps, direct
        self._idle: list[Any] = []  # datasets
        self._layout: _Layout | None = None
        self._lock = threading.Lock()
        weakref.finalize(self, _close, self._idle, path)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return FileReader, (self.path, self.bands, self.keeps, self.direct)

    def __call__(self, window: Window, bands: Sequence[int]) -> np.ndarray:
        layout, numbers = self._described(), [self.bands[band] for band in bands]
        masked = layout.has_mask and layout.alpha not in numbers
        wanted = [_MASK, *numbers] if masked else numbers
        with np.errstate(over="ignore"):
            if layout.decoded:
                values = layout.decoded.read(self._stored, window, wanted, layout.together)
            else:
                values = self._stored(window, wanted).astype(np.float32, order="C", copy=False)
        if masked:
            mask, values = values[0], values[1:]
            np.copyto(values, np.nan, where=mask == 0)
        return without_nodata(values, layout.nodata, is_float=layout.dtype.kind == "f")

    def _described(self) -> "_Layout":
        with self._lock:
            if self._layout is None:
                with self._dataset() as dataset:
                    self._layout = _Layout(dataset, keeps=self.keeps, direct=self.direct)
            return self._layout

    def _stored(self, window: Window, numbers: Sequence[int]) -> np.ndarray:
        """Bands in the layout's type. Only the first may be the `_MASK`."""
        layout, bands = self._described(), [number for number in numbers if number != _MASK]
        out = None
        if self.direct and layout.together:  # spares GDAL a shuffle
            out = np.empty((window.height, window.width, len(bands)), layout.dtype)
            out = out.transpose(2, 0, 1)
        with layout.turns, self._dataset() as dataset:
            if layout.is_mixed:
                stored = np.stack([_band_as_float(dataset, band, window) for band in bands])
            else:
                stored = dataset.read(bands, window=window, out=out)
            if _MASK in numbers:
                mask = dataset.read_masks(bands[:1], window=window) > 0
                return np.concatenate([mask, stored])
        return stored

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        """A rasterio dataset that no other thread is using."""
        try:
            dataset = self._idle.pop()
        except IndexError:
            with rasterio.Env(GTIFF_DIRECT_IO=True) if self.direct else nullcontext():
                dataset = open_dataset(self.path)
        try:
            # Outside an environment, GDAL prints its remarks on a file's tags.
            with rasterio.Env(), explained(damaged(self.path), RasterioError):
                yield dataset
        finally:
            self._idle.append(dataset)


class _Layout:
    """How a file holds its pixels, and so how they are best read.

    Attributes
    ----------
    is_mixed, dtype, nodata
        Bands may differ in type or in nodata, as in a VRT of several files. They are then read one
        by one, as float32 with NaN.
    has_mask, alpha
        Whether a mask hides pixels, and any band that serves as one, unless it is read as data.
    together
        The bands that can only be decoded together.
    decoded
        What is kept of it, unless a window comes cheaply from the file itself.
    turns
        Limits the threads that read at once. Other formats than TIFF gain nothing from several.
    """

    def __init__(self, dataset: Any, *, keeps: bool, direct: bool) -> None:
        is_tiff, flags = dataset.driver == "GTiff", dataset.mask_flag_enums[0]
        self.is_mixed = len(set(dataset.dtypes)) > 1 or len(set(map(str, dataset.nodatavals))) > 1
        self.dtype = np.dtype("float32" if self.is_mixed else dataset.dtypes[0])
        self.nodata = None if self.is_mixed else dataset.nodata
        self.has_mask = MaskFlags.per_dataset in flags
        self.alpha = dataset.count if MaskFlags.alpha in flags else None
        by_pixel = is_tiff and dataset.interleaving == Interleaving.pixel
        self.together = dataset.indexes if by_pixel else ()
        is_plain_tiff = is_tiff and dataset.compression is None
        is_cheap = dataset.driver == "ENVI" or (
            is_plain_tiff and (direct or not _in_strips(dataset))
        )
        self.decoded = None
        if keeps and not is_cheap:
            self.decoded = Decoded(dataset, _block_shape(dataset), self.dtype)
        self.turns = threading.Semaphore(_MOST_HANDLES if is_tiff else 1)


def _in_strips(dataset: Any) -> bool:
    return bool(dataset.block_shapes[0][1] >= dataset.width)


def _block_shape(dataset: Any) -> tuple[int, int]:
    """The least that can be decoded. A VRT claims to have tiles, even over files in strips."""
    if dataset.driver == "VRT" and dataset.files:
        with suppress(FanyanError), open_dataset(dataset.files[-1]) as source:  # it may be raw
            if source.count and _in_strips(source):
                return source.block_shapes[0]
    return dataset.block_shapes[0]


def _band_as_float(dataset: Any, number: int, window: Window) -> np.ndarray:
    """One band, with NaN for its own nodata."""
    values = dataset.read(number, window=window).astype(np.float32)
    return without_nodata(values, dataset.nodatavals[number - 1], is_float=False)


def _close(datasets: list[Any], path: AnyPath) -> None:
    """Holding `path` till now keeps an archive unpacked: Windows cannot remove an open file."""
    while datasets:
        datasets.pop().close()


def without_nodata(values: np.ndarray, nodata: float | None, *, is_float: bool) -> np.ndarray:
    """Put NaN in float32 `values` for `nodata`, and for the untagged fill of a file of floats."""
    if not values.size:
        return values
    if nodata is not None and not math.isnan(nodata):
        with np.errstate(over="ignore"):
            marker = np.float32(nodata)
        if not (values.min() > marker or values.max() < marker):  # spares a clean block
            np.copyto(values, np.nan, where=values == marker)
    if is_float:
        least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if max(-least, most) >= HUGE:
            np.copyto(values, np.nan, where=np.abs(values) >= HUGE)
    return values
