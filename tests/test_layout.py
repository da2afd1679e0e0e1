"""The shape of the source, which CONTRIBUTING.md describes."""

import graphlib
import itertools
from pathlib import Path

import grimp
import pytest

import fanyan

SOURCE = Path(fanyan.__file__).parent
# From the top down. Those on one line do not import each other.
LAYERS = [
    {"__main__"},
    {"cli"},
    {*fanyan.SERVICES},
    {"tools", *fanyan.JOBS},
    {"core"},
    {"report"},
    {"imagery", "learn", "verbs"},
    {"files", "parallel"},
    {"options"},
    {"progress", "errors", "arithmetic"},
    {"notes", "hints", "compiling", "wildcards"},
    {"languages"},
]


@pytest.fixture(scope="module")
def imports():
    """What each module imports, also inside functions and for type checkers only."""
    graph = grimp.build_graph("fanyan", cache_dir=None)
    return {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}


def test_imports_run_downward_and_no_job_imports_another(imports):
    depth = {part: number for number, layer in enumerate(LAYERS) for part in layer}
    upward = []
    for importer, imported in ((name, other) for name in imports for other in imports[name]):
        if "fanyan" not in (importer, imported):
            user, used = importer.split(".")[1], imported.split(".")[1]
            if user != used and depth[user] >= depth[used]:
                upward.append((importer, imported))
    assert upward == []


def test_there_is_no_circle_of_imports(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_a_folder_can_be_read_at_a_glance():
    modules = sorted(SOURCE.rglob("*.py"), key=lambda path: path.parent)
    counts = {f: len(list(files)) for f, files in itertools.groupby(modules, lambda p: p.parent)}
    assert {folder.name: count for folder, count in counts.items() if count > 16} == {}
    assert [path.name for path in modules if path.read_bytes().count(b"\n") > 500] == []


@pytest.mark.parametrize("job", fanyan.JOBS)
def test_every_job_opens_on_the_same_files(job):
    names = {path.stem for path in (SOURCE / job).iterdir()}
    assert {"options", "job", "prediction", "simulation"} <= names
