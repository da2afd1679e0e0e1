"""A server on loopback that answers as the services of `fetch` do, with simulated data."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pandas as pd
import rasterio.warp
import shapely
import xarray as xr
from rasterio.io import MemoryFile
from rasterio.transform import from_origin

WATER = {"blue": 600, "green": 500, "red": 200, "nir": 100, "swir22": 50}  # counts


class Services(ThreadingHTTPServer):
    """`files` are served in ranges. `faults` lists, for a part of a path, the next answers."""

    request_queue_size = 128  # GDAL asks for many ranges at once, and one dropped waits a second

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.files, self.faults, self.items, self.asked, self.sent = {}, {}, [], [], 0
        self.add("2024-01-05")
        self.photons = sloping_floor()
        axes = {"time": pd.date_range("2020-01-01", periods=40, freq="MS")}
        axes |= {"latitude": np.arange(85.0, -90, -10), "longitude": np.arange(5.0, 360, 10)}
        values = np.random.default_rng(0).lognormal(size=(40, 18, 36)).astype("float32")
        self.series = xr.Dataset({"chlor_a": (list(axes), values, {"units": "mg m-3"})}, axes)

    def add(self, day, *, more=0, quality=6, left=0, size=320, bands=WATER, place=None, **stated):
        """A tile whose counts are those of `bands`, plus `more`, plus their pixel's column."""
        name, assets = f"tile{len(self.files)}", {}
        columns = np.broadcast_to(np.arange(left, left + size), (size, size))
        planes = {key: count + more + columns for key, count in bands.items()}
        planes["qa_pixel" if "nir08" in bands else "scl"] = np.broadcast_to(quality, (size, size))
        crs, x, y = place or ("EPSG:32649", 500_000 + 10 * left, 2e6)
        place = {"crs": crs, "transform": from_origin(x, y, 10, 10)}
        tiles = {"tiled": True, "blockxsize": 128, "blockysize": 128, "nodata": 0}
        for key, plane in planes.items():
            with MemoryFile() as memory:
                with memory.open("GTiff", size, size, 1, dtype="uint16", **place, **tiles) as file:
                    file.write(plane.astype("uint16"), 1)
                    box = rasterio.warp.transform_bounds(file.crs, "EPSG:4326", *file.bounds)
                self.files[f"/{name}/{key}.tif"] = memory.read()
            assets[key] = {"href": f"{self.url}/{name}/{key}.tif"}
        usual = {"datetime": f"{day}T03:10:00Z", "platform": "sentinel-2b"}
        item = {"type": "Feature", "stac_version": "1.0.0", "id": name, "links": [], "bbox": box}
        item |= {"collection": "sentinel-2-l2a", "geometry": shapely.box(*box).__geo_interface__}
        usual["s2:processing_baseline"] = "03.01"
        self.items.append(item | {"properties": usual | stated, "assets": assets})
        return self.items[-1]

    def answer(self, path, body):
        if path == "/stac":
            search = {"rel": "search", "href": f"{self.url}/search", "type": "application/geo+json"}
            root = {"type": "Catalog", "id": "a", "description": "a", "stac_version": "1.0.0"}
            conforms = [f"https://api.stacspec.org/v1.0.0/{c}" for c in ("core", "item-search")]
            return root | {"conformsTo": conforms, "links": [search | {"method": "POST"}]}
        if path == "/search":  # pages as Earth Search's, which links on even from the last
            start = body.get("next", 0)
            link = {"rel": "next", "href": f"{self.url}/search", "method": "POST"}
            links = [link | {"body": body | {"next": start + 2}}]
            items = [item for item in self.items if item["collection"] in body["collections"]]
            return {"features": items[start : start + 2], "links": links}
        if found := re.fullmatch(r"/erddap/griddap/esa-cci-chla-monthly-v6-0\.(\w+)\??(.*)", path):
            return self.griddap(*found.groups())
        if path == "/source/atl24x.arrow":
            first, last = (body["parms"][end].removesuffix("Z") for end in ("t0", "t1"))
            return self.photons[first:last].to_parquet()
        return self.files.get(path)

    def griddap(self, kind, query):
        name, array = next(iter(self.series.items()))
        if kind == "dds":
            shape = "".join(f"[{axis} = {size}]" for axis, size in array.sizes.items())
            return f"Dataset {{\n  GRID {{\n    ARRAY:\n      Float32 {name}{shape};\n".encode()
        if kind == "csvp":
            values = pd.Series(array[query].values, name=f"{query} (units)")
            return values.to_csv(index=False, date_format="%Y-%m-%dT%H:%M:%SZ").encode()
        spans = [slice(int(a), int(b) + 1) for a, b in re.findall(r"\[(\d+):1:(\d+)\]", query)]
        piece = self.series[[name]].isel(dict(zip(array.dims, spans, strict=True)))
        return bytes(piece.drop_encoding().to_netcdf(engine="scipy"))


def sloping_floor():
    """Passes in 2020 and 2021, over a floor that slopes from 2 to 7 m, as atl24x has them."""
    latitude, passes = np.linspace(18.07, 18.08, 400), []
    for year, longitude in ((2020, 111.012), (2021, 111.018)):
        times = pd.date_range(f"{year}-03-01", periods=400, freq="400us", unit="ns", name="time_ns")
        height = -2 - 500 * (latitude - 18.07)
        columns = {"lon_ph": longitude, "lat_ph": latitude, "ortho_h": height, "surface_h": 0.0}
        columns |= {"ellipse_h": height + 3, "class_ph": 40, "confidence": 0.9, "sigma_tvu": 0.2}
        passes.append(pd.DataFrame(columns | {"gt": 10, "spot": 1}, times))
    return pd.concat(passes)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.asked.append((path, body))
        waiting = [answers for part, answers in server.faults.items() if part in path and answers]
        status, content = waiting[0].pop(0) if waiting else (200, server.answer(path, body))
        if content is None:
            status, content = 404, b"Not found"
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        whole = len(content)
        span = status == 200 and re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if span else status)
        if span:
            content = content[int(span[1]) : int(span[2]) + 1]
            last = int(span[1]) + len(content) - 1
            self.send_header("Content-Range", f"bytes {span[1]}-{last}/{whole}")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            server.sent += len(content)
            self.wfile.write(content)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Services() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
