import io
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import rasterio

from fanyan import FanyanError
from fanyan.cli import display, main
from fanyan.notes import verbatim
from fanyan.progress import tell, track


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["--gain", 1, "--gain", 2, "--out", "run"],
            "--gain takes one value, but was given 1.0, 2",
        ),
        (["--compare", "qubic", "--out", "run"], "qubic is not known to --compare"),
        ([], "Missing option '--out'"),
    ],
)
def test_a_mistaken_command_is_refused(snow, stakes, command, words, message):
    outcome = command("snow", "fit", "stakes.csv", *words)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_an_option_of_batches_is_not_ignored_in_silence(snow, stakes, command):
    snow.fit(stakes, out="run")
    outcome = command("snow", "predict", "run", "stakes.csv", "--out", "a.csv", "--resume")
    assert "--resume has no effect here." in outcome.out


def test_piped_output_shows_a_long_step_while_it_runs(capsys, monkeypatch):
    monkeypatch.setattr(display, "_LINE_EVERY_S", 0.01)
    printed, deadline = "", time.monotonic() + 30
    with display.showing():
        for _ in track([1], "Training"):
            while "Training" not in printed and time.monotonic() < deadline:
                printed += capsys.readouterr().err
                time.sleep(0.01)
    assert "] Training 0/1" in printed


@pytest.fixture
def tables(snow, stakes):
    """A run, and tables in a folder whose name a shell would take for a pattern."""
    snow.fit(stakes, out="run")
    for name in ("数据[1]/b.csv", "数据[1]/a[2].csv", "数据[1]/~$b.csv", "数据1/a2.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("stakes.csv", name)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("数据[1]/*.csv", ["a[2]", "b"]),
        ("数据[1]/a[2].csv", ["a[2]"]),
        ("数据?/**/a?.csv", ["a2"]),
        ("~/数据1/*", ["a2"]),
    ],
)
def test_wildcards_need_no_shell(snow, tables, monkeypatch, tmp_path, pattern, names):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setattr(
        sys, "argv", ["fanyan", "snow", "predict", "run", pattern, "--out", "~/out"]
    )
    for name in ("gc", "_use_own_gis_data"):  # which would change this process
        monkeypatch.setattr(f"fanyan.cli.{name}", Mock())
    with pytest.raises(SystemExit, match="0"):
        main()
    assert list(pd.read_csv("out/summary.csv")["name"]) == names
    assert list(snow.predict_files("run", Path(pattern), "python")["name"]) == names


def test_a_pattern_for_one_file_must_match_one(snow, tables, command):
    assert command("snow", "predict", "r?n", "数据1/*.csv", "--out", "a.csv").status == 0
    with pytest.raises(FanyanError, match="matches 2 files, and only one is taken"):
        snow.fit("数据[1]/*.csv")
    outcome = command("snow", "fit", "none*.csv", "--out", "other")
    assert (outcome.status, "none*.csv" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("code_page", "language", "read_as", "texts"),
    [
        ("cp1252", "en", "cp1252", ["Usage", "English or ??", "?: 5 km², 2 µg, 6 cm-¹"]),
        ("cp1252", "zh", "utf-8", ["用法", "中文", "图: 5 km², 2 µg, 6 cm⁻¹"]),
        ("cp936", "en", "cp936", ["Usage", "中文", "图: 5 km2, 2 ug, 6 cm-1"]),
        ("cp936", "zh", "cp936", ["用法", "中文", "图: 5 km2, 2 ug, 6 cm-1"]),
    ],
)
def test_a_pipe_of_windows_takes_either_language(monkeypatch, code_page, language, read_as, texts):
    pipe = io.TextIOWrapper(io.BytesIO(), code_page, write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setenv("LANGUAGE", "en")  # put back afterwards
    with pytest.raises(SystemExit, match="0"):
        main(["--language", language, "--help"])
    with display.showing():
        tell([verbatim("图: 5 km², 2 µg, 6 cm⁻¹")])
    printed = pipe.buffer.getvalue().decode(read_as)
    assert [text for text in texts if text not in printed] == []


def test_the_proj_of_another_program_is_not_used(tmp_path, write_image):
    if not Path(rasterio.__file__).with_name("proj_data").is_dir():
        pytest.skip("this rasterio uses the system's PROJ")
    sqlite3.connect(tmp_path / "proj.db").execute("create table metadata (key, value)").close()
    image = write_image(tmp_path / "a.tif", np.full((4, 8, 8), 0.05, "float32"))
    words = ["prepare", image, "--bands", "blue,green,red,nir", "--out", tmp_path / "b.tif"]
    theirs = os.environ | {"PROJ_LIB": str(tmp_path)}
    done = subprocess.run([sys.executable, "-m", "fanyan", *words], env=theirs, capture_output=True)
    assert (done.returncode, done.stderr.count(b"PROJ")) == (0, 0)
    with rasterio.open(tmp_path / "b.tif") as file:
        assert file.crs.to_epsg() == 32649


_STOPPED_WHILE_WRITING = """
import signal, sys
from fanyan.cli import main
from fanyan.imagery.maps import Map

number, usual = signal.Signals[sys.argv.pop(1)], signal.Handlers[sys.argv.pop(1)]
signal.signal(number, usual)
write = Map.write
Map.write = lambda *given, **named: (write(*given, **named), signal.raise_signal(number))[0]
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process with no signal")
@pytest.mark.parametrize(
    ("name", "usual", "status", "left"),
    [("SIGTERM", "SIG_DFL", 143, []), ("SIGHUP", "SIG_IGN", 0, ["ready.qml", "ready.tif"])],
)
def test_a_stopped_command_leaves_no_draft_and_nohup_holds(
    tmp_path, write_image, name, usual, status, left
):
    image = write_image(tmp_path / "a.tif", np.full((1, 8, 8), 0.1, "float32"), ["green"])
    (folder := tmp_path / "out").mkdir()
    words = [name, usual, "prepare", image, "--out", folder / "ready.tif"]
    done = subprocess.run([sys.executable, "-c", _STOPPED_WHILE_WRITING, *words])
    assert (done.returncode, sorted(path.name for path in folder.iterdir())) == (status, left)
