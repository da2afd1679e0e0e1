"""Results that are made of one scene, and the one that is a single GeoTIFF on its grid."""

import abc
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import fanyan
from fanyan.core.results import Loaded, Result
from fanyan.files.marks import simulated_mark
from fanyan.imagery.maps import Blocks, Map
from fanyan.imagery.scenes import Scene
from fanyan.notes import as_lines


class SceneResult(Result[Loaded]):
    """What is made of one scene. A subclass says how the scene is opened."""

    @abc.abstractmethod
    def open(self) -> Scene:
        """Open the input. It is done once, and kept as `scene`."""

    @cached_property
    def scene(self) -> Scene:
        return self.open()

    def files(self) -> Iterable[object]:
        return self.scene.files

    def marks(self) -> dict[str, str]:
        """The tags that every map of the scene carries: one of simulated data says so."""
        return simulated_mark(self.scene.simulated)


@dataclass(eq=False)
class MapResult(SceneResult["fanyan.hints.Dataset"]):
    """A map of one scene. A subclass says how the scene is opened, and what is made of it."""

    suffixes = (".tif", ".tiff")
    cog: bool = field(default=False, kw_only=True)

    @abc.abstractmethod
    def map(self) -> Map:
        """The map, still to be computed. What it adds to `notes` goes into the map's `summary`."""

    def load(self) -> "fanyan.hints.Dataset":
        return self._described().to_xarray()

    def write(self, paths: Sequence[Path]) -> None:
        self._described().write(paths[0], cog=self.cog)

    def _described(self) -> Map:
        plain = self.map()
        tags = {**plain.tags, "summary": self._summary(), **self.marks()}

        def blocks() -> Blocks:
            yield from plain.blocks
            tags["summary"] = self._summary()  # with the notes made during the mapping

        return replace(plain, blocks=blocks(), tags=tags)

    def _summary(self) -> str:
        return as_lines(self.notes)
