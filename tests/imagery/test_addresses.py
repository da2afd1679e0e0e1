"""An address that GDAL opens gives what its file gives, in every verb."""

import subprocess
import sys
import zipfile

import geopandas as gpd
import numpy as np
import pytest
import rasterio

import fanyan
from fanyan.bloom.simulation import save, simulate
from fanyan.depth.simulation import simulate_reef
from fanyan.soil.simulation import write_scene

# GDAL holds Python's lock while it opens a file, so the server has a process of its own.
SERVER = """
import http.server, pathlib, re

class Ranges(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = pathlib.Path(pathlib.PurePosixPath(self.path.partition("?")[0]).name)
        if not path.is_file():
            return self.send_error(404)
        data = path.read_bytes()
        wanted = [int(n) for n in re.findall(r"\\d+", self.headers["Range"] or "")]
        start, end = wanted or (0, len(data))
        part = data[start : end + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", len(part))
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)

    do_HEAD = do_GET

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, write_image):
    folder = tmp_path_factory.mktemp("served")
    save(simulate(size=192, streaks=4), folder / "sea.tif", folder / "labels.tif")
    reef = simulate_reef(size=60)
    reef.write_image(folder / "reef.tif")
    survey = reef.survey()
    survey.to_csv(folder / "survey.csv", index=False)
    points = gpd.points_from_xy(survey.iloc[:, 0], survey.iloc[:, 1], crs=4326)
    gpd.GeoDataFrame(survey.iloc[:, 2:], geometry=points).to_file(folder / "survey.geojson")
    write_scene(folder / "cube.tif", 16)
    with rasterio.open(folder / "reef.tif") as file:
        for name, plane in zip(file.descriptions, file.read(), strict=True):
            write_image(folder / f"{name}.tif", plane[None], scale=file.scales[0])
    files = list(folder.iterdir())
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        for path in files:
            archive.write(path, path.name)
    return folder


@pytest.fixture(params=["vsizip", "http"])
def address(request, folder, monkeypatch):
    """Gives the address of a file in `folder`."""
    if request.param == "vsizip":
        yield f"/vsizip/{folder.as_posix()}/all.zip/{{}}".format
        return
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], cwd=folder, **pipes) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}/a/{{}}?key=a/b.c".format
        server.terminate()


def test_prepare_takes_an_image_or_its_bands(address, folder, command, tmp_path):
    expected = fanyan.open_scene(folder / "reef.tif").select("blue,green,nir").read()
    bands = ",".join(address(f"{band}.tif") for band in ("blue", "green", "nir"))
    for image in (address("reef.tif"), bands):
        assert command("prepare", image, "--out", tmp_path / "a.tif", "--overwrite").status == 0
        values = fanyan.open_scene(tmp_path / "a.tif").select("blue,green,nir").read()
        assert np.allclose(values, expected, atol=1e-4, equal_nan=True)


def test_an_image_in_gdals_memory(folder):
    with rasterio.MemoryFile((folder / "reef.tif").read_bytes()) as file:
        values = fanyan.open_scene(file.name).read()
    assert np.array_equal(values, fanyan.open_scene(folder / "reef.tif").read(), equal_nan=True)


def test_depth(address, folder):
    run = fanyan.depth.fit(address("reef.tif"), address("survey.geojson"), method="lyzenga")
    assert "key=" not in (run.folder / "run.json").read_text("utf-8")
    theirs = fanyan.depth.predict(run, address("reef.tif"))
    assert theirs.equals(fanyan.depth.predict(run, folder / "reef.tif"))
    assert "is the scene that the run was validated on" in theirs.attrs["summary"]


def test_a_depth_raster_is_named_without_its_key(address):
    with pytest.raises(fanyan.FanyanError, match=r"^reef\.tif has 4 bands"):
        fanyan.depth.fit(address("reef.tif"), address("reef.tif"))


def test_bloom(address, folder, tmp_path):
    rows = fanyan.bloom.detect_files([address("sea.tif")], tmp_path / "a")
    expected = fanyan.bloom.detect_files([folder / "sea.tif"], tmp_path / "b")
    assert rows[["name", "bloom_km2"]].equals(expected[["name", "bloom_km2"]])
    scenes = tmp_path / "scenes.csv"
    scenes.write_text(f"image,labels\n{address('sea.tif')},{address('labels.tif')}\n", "utf-8")
    assert fanyan.bloom.fit(scenes, method="gf1-ri").metrics["f1"] > 0.3


def test_soil(address, folder):
    run = fanyan.soil.fit(fanyan.soil.simulate(step_nm=20)[:60], "SOM", method="ridge")
    theirs = fanyan.soil.predict(run, address("cube.tif"))
    assert theirs.equals(fanyan.soil.predict(run, folder / "cube.tif"))
