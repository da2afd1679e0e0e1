"""NetCDF in and out, without the netCDF4 package, which fails in folders with Chinese names."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import fanyan
from fanyan.errors import FanyanError, explained
from fanyan.files.writing import AnyPath
from fanyan.notes import Note

SUFFIXES = (".nc", ".nc4", ".nc3", ".cdf", ".netcdf", ".h5", ".he5", ".hdf5")
ON_GRID = {"grid_mapping": "crs"}
# What the two readers raise on cut or scrambled bytes.
_DAMAGE = OSError, RuntimeError, ValueError, TypeError, LookupError, OverflowError, MemoryError
_TIME = {"units": "seconds since 1970-01-01", "calendar": "standard", "dtype": "float64"}
_ROUNDING = 1e-6  # relative: of a value at its limit, in float32
_WORTH_COMPRESSING = 1000  # values; a judgement: for fewer, the index of chunks outweighs the gain


def is_netcdf(path: AnyPath) -> bool:
    """Whether the name is that of a NetCDF or HDF5 file."""
    return Path(path).suffix.lower() in SUFFIXES


@contextmanager
def open_netcdf(
    path: AnyPath, *, group: str | None = None, decode_times: bool = True
) -> Iterator[xr.Dataset]:
    """Open a NetCDF-4, plain HDF5 or classic file lazily. Load what you need inside the block.

    `group` names a group within the file. Without `decode_times`, times stay as stored numbers.
    Damage that shows only when values are read is reported like damage found on opening.
    """
    path = Path(path)
    with explained("Could not read {path}", OSError, path=path), path.open("rb") as file:
        start = file.read(8)
    # Naming the reader's class spares xarray from importing every installed plugin.
    if start[:4] in (b"CDF\x01", b"CDF\x02"):
        opener = partial(xr.open_dataset, engine=xr.backends.ScipyBackendEntrypoint)
    elif start == b"\x89HDF\r\n\x1a\n":
        engine = xr.backends.H5netcdfBackendEntrypoint
        opener = partial(xr.open_dataset, engine=engine, phony_dims="access")
    else:
        raise FanyanError(_not_netcdf(path.name, start))
    damaged = Note("{name} is damaged or incomplete. Download or copy it again", name=path.name)
    with explained(damaged, *_DAMAGE, AttributeError, struct.error):
        dataset = opener(
            path, group=group, cache=False, decode_times=decode_times, decode_timedelta=False
        )
    with dataset, explained(damaged, OSError):
        yield dataset


def read_netcdf(path: AnyPath, *, group: str | None = None) -> xr.Dataset:
    """A whole file, in memory."""
    with open_netcdf(path, group=group) as dataset:
        return dataset.load()


def valid_range(array: xr.DataArray) -> tuple[float, float]:
    """The lowest and highest unpacked value that CF's attributes allow. xarray ignores them.

    Limits of packed data are in packed units, unless they are floats beside packed integers.
    """
    stated, packing = array.attrs, array.encoding
    ends = stated.get("valid_range", [stated.get("valid_min"), stated.get("valid_max")])
    if np.shape(ends) != (2,):
        return -np.inf, np.inf
    stored, limits = np.dtype(packing.get("dtype", array.dtype)), []
    for end, sign in zip(map(np.asarray, ends), (-1, 1), strict=True):
        scale, offset = packing.get("scale_factor", 1), packing.get("add_offset", 0)
        if end.dtype.kind == "f" and stored.kind != "f":
            scale, offset = 1, 0
        if end.dtype.kind == "i" and packing.get("_Unsigned") == "true":
            end = end.astype(f"u{stored.itemsize}")
        limit = float(end) if end.dtype.kind in "fiu" else sign * np.inf
        slack = 0.5 if end.dtype.kind in "iu" and stored.kind != "f" else _ROUNDING * abs(limit)
        limits.append(float((limit + sign * slack) * scale + offset))
    return min(limits), max(limits)


def wgs_84() -> xr.Variable:
    """The variable `crs`, which tells a GIS where those with the attributes `ON_GRID` lie."""
    from pyproj import CRS

    return xr.Variable((), np.int32(0), CRS(4326).to_cf() | {"long_name": "WGS 84"})


def write_netcdf(dataset: xr.Dataset, path: AnyPath, *, title: str, epoch: str = "") -> None:
    """Write compressed NetCDF-4 that follows CF 1.11, to a path from `new_file` or a draft run.

    The caller gives each variable its `long_name` or `standard_name`, and its `units`. The same
    data give the same file, since the history holds no date. With an `epoch`, times are stored as
    days since that date, which a GIS shows as they are.
    """
    source = f"fanyan {fanyan.__version__}"
    stated = {"title": title, "source": source, "history": f"Written by {source}"}
    unlimited = dataset.encoding.get("unlimited_dims")
    dataset = dataset.drop_encoding().copy()
    dataset.attrs = stated | dataset.attrs | {"Conventions": "CF-1.11"}
    bounds = {variable.attrs.get("bounds") for variable in dataset.variables.values()}
    for name, variable in dataset.variables.items():
        if np.issubdtype(variable.dtype, np.datetime64):
            variable.encoding |= _TIME | ({"units": f"days since {epoch}"} if epoch else {})
            if name not in bounds:
                variable.attrs = {"units_metadata": "leap_seconds: none"} | variable.attrs
        if name in dataset.coords or name in bounds:
            variable.encoding["_FillValue"] = None  # CF allows no missing coordinates
        elif variable.dtype.kind in "fiu" and variable.size > _WORTH_COMPRESSING:
            variable.encoding |= {"zlib": True, "complevel": 1, "shuffle": True}
    built = io.BytesIO()  # HDF5 crashes the process when a disk fills up under it
    dataset.to_netcdf(built, engine="h5netcdf", unlimited_dims=unlimited)
    Path(path).write_bytes(built.getbuffer())


def _not_netcdf(name: str, start: bytes) -> Note:
    """What a file is instead, as far as its first bytes show."""
    if start.lstrip().startswith(b"<"):
        return Note(
            "{name} is a web page, not NetCDF: the download probably needed a login. Download it "
            "again.",
            name=name,
        )
    if start.startswith((b"CDF\x05", b"\x0e\x03\x13\x01")):
        return Note(
            "{name} is CDF-5 or HDF4, which fanyan does not read. Convert it with `nccopy -k nc4`.",
            name=name,
        )
    if start.startswith((b"PK", b"\x1f\x8b", b"BZh")):
        return Note("{name} is a compressed archive. Unpack it first.", name=name)
    if start:
        return Note("{name} is not a NetCDF file.", name=name)
    return Note("{name} is empty. Download or copy it again.", name=name)
