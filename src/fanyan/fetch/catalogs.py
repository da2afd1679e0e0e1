"""Searching a STAC catalogue, and what its items say of their files."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import pystac
from pystac_client import Client
from pystac_client.errors import ClientTypeError
from pystac_client.stac_api_io import StacApiIO
from pystac_client.warnings import PystacClientWarning

from fanyan.errors import FanyanError, explained
from fanyan.fetch import web
from fanyan.files.boxes import Box
from fanyan.imagery import sensors
from fanyan.imagery.radiometry import Angles
from fanyan.notes import Note, listed
from fanyan.progress import tell

QUALITY = "quality"
_PAGE = 100  # items
_LONGEST_QUOTE = 200  # characters of an answer that is not understood
_TOKEN_MARGIN = timedelta(minutes=20)  # a token must outlast the download of one date


class Mission(NamedTuple):
    """A level 2 product: reflectance is count x `scale` + `offset`, and a count of 0 is no data.

    `assets` has, for each band, its keys at Earth Search, Planetary Computer and Copernicus.
    """

    platforms: str
    sensor: sensors.Sensor
    mask: sensors.Mask
    scale: float
    offset: float
    assets: Mapping[str, tuple[str, ...]]


SENTINEL_2 = Mission(
    r"sentinel-2[a-z]",
    sensors.SENTINEL_2,
    sensors.SENTINEL_2_MASK,
    *sensors.SENTINEL_2_COUNTS,
    {
        "coastal": ("coastal", "B01", "B01_20m"),
        "blue": ("blue", "B02", "B02_10m"),
        "green": ("green", "B03", "B03_10m"),
        "red": ("red", "B04", "B04_10m"),
        "rededge": ("rededge1", "B05", "B05_20m"),
        "nir": ("nir", "B08", "B08_10m"),
        "swir1": ("swir16", "B11", "B11_20m"),
        "swir2": ("swir22", "B12", "B12_20m"),
        QUALITY: ("scl", "SCL", "SCL_20m"),
    },
)
LANDSAT = Mission(
    r"landsat-[89]",
    sensors.LANDSAT,
    sensors.LANDSAT_MASKS[2],
    *sensors.LANDSAT_COUNTS[2],
    {band: (band,) for band in ("coastal", "blue", "green", "red")}
    | {"nir": ("nir08",), "swir1": ("swir16",), "swir2": ("swir22",), QUALITY: ("qa_pixel",)},
)
_NEEDED = {"blue", "green", "red", "nir", QUALITY}


class Item(NamedTuple):
    """One tile of one pass. `offset` is what the catalogue implies, which may be wrong."""

    name: str
    mission: Mission
    platform: str
    time: datetime
    baseline: float
    offset: float
    angles: Angles | None
    files: Mapping[str, str]


def read_item(record: Mapping[str, Any]) -> Item | None:
    """A STAC item, or None unless it is level 2 of Sentinel-2 or of Landsat 8 or 9."""
    stated, assets = record["properties"], record["assets"]
    platform = str(stated.get("platform")).lower().replace("_", "-")
    mission = next((m for m in (SENTINEL_2, LANDSAT) if re.fullmatch(m.platforms, platform)), None)
    if mission is None or str(stated.get("landsat:correction")).startswith("L1"):
        return None
    own = next((link["href"] for link in record.get("links", ()) if link["rel"] == "self"), "")
    files = {
        band: urljoin(own, assets[key]["href"])
        for band, keys in mission.assets.items()
        for key in keys
        if key in assets
    }
    if not files.keys() >= _NEEDED:
        return None
    baseline, offset = 0.0, mission.offset
    if mission is SENTINEL_2:
        # The offset in `raster:bands` is stated even where it has been taken out of the counts.
        baseline = float(stated.get("s2:processing_baseline", stated.get("processing:version", 4)))
        if baseline < 4 or stated.get("earthsearch:boa_offset_applied"):
            offset = 0.0
    time = datetime.fromisoformat(stated["datetime"] or stated["start_datetime"]).astimezone(UTC)
    return Item(record["id"], mission, platform, time, baseline, offset, _angles(stated), files)


def _angles(stated: Mapping[str, Any]) -> Angles | None:
    if "view:sun_elevation" in stated and "view:sun_azimuth" in stated:
        view = stated.get("view:incidence_angle", 0.0), stated.get("view:azimuth", 0.0)
        return Angles(90 - stated["view:sun_elevation"], stated["view:sun_azimuth"], *view)
    if "s2:mean_solar_zenith" in stated:
        return Angles(stated["s2:mean_solar_zenith"], stated["s2:mean_solar_azimuth"])
    return None


class _Patient(StacApiIO):
    """Sends pystac-client's requests the way that all of fanyan's go."""

    def request(
        self, href: str, method: str | None = None, headers: Any = None, parameters: Any = None
    ) -> str:
        sent: Any = {"json" if method == "POST" else "params": parameters}
        text = web.ask(href, method or "GET", headers=headers, **sent).decode()
        # pystac-client takes any other JSON, such as word of a quota, for the end of the pages.
        answer = json.loads(text)
        if not (isinstance(answer, dict) and answer.keys() & {"type", "features"}):
            raise ValueError(text[:_LONGEST_QUOTE])
        return text


@dataclass
class Catalog:
    """A STAC API at `url`."""

    url: str
    _tokens: dict[str, tuple[str, datetime]] = field(default_factory=dict)

    def search(self, collection: str, box: Box, first: date, last: date) -> list[Item]:
        """The usable items that touch a box, from every page of the answer."""
        host, records = web.host_of(self.url), dict[str, Any]()
        kinds = ValueError, KeyError, TypeError, pystac.STACTypeError, ClientTypeError
        with (
            explained("{host} does not answer as a STAC API does", *kinds, host=host),
            warnings.catch_warnings(action="ignore", category=PystacClientWarning),
        ):
            client = Client.open(self.url, stac_io=_Patient())
            if not client.conforms_to("ITEM_SEARCH"):
                raise FanyanError("The catalogue at {host} cannot be searched.", host=host)
            # Only what every server honours is asked: some drop `query` and `filter` silently.
            asked: Any = {"collections": [collection], "datetime": f"{first}/{last}"}
            methods = {link.extra_fields.get("method") for link in client.get_links("search")}
            asked["method"] = "POST" if "POST" in methods else "GET"
            for side in box.sides():
                found = client.search(bbox=list(side), limit=_PAGE, **asked)
                records |= {record["id"]: record for record in found.items_as_dicts()}
            items = list(filter(None, map(read_item, records.values())))
        if not records:
            raise FanyanError(
                "{host} has nothing in {collection} for this box from {first} to {last}. Check "
                "{--collection} and {--bbox}, which gives longitude first, or widen {--dates}.",
                host=host,
                collection=collection,
                first=first,
                last=last,
            )
        if not items:
            raise FanyanError(
                "Nothing found in {collection} is level 2 of Sentinel-2 or of Landsat 8 or 9, "
                "with a quality band. Choose another {--collection}.",
                collection=collection,
            )
        if unusable := sorted(records.keys() - {item.name for item in items}):
            left_out = Note(
                "Left out, as no level 2 product with the four bands and a quality band: {names}.",
                names=listed(unusable, 3),
            )
            tell([left_out])
        return items

    def signed(self, href: str) -> str:
        """A file's address, with the free token that Planetary Computer's storage asks for."""
        parts = urlsplit(href)
        if parts.scheme not in ("http", "https"):
            raise FanyanError(
                "This collection keeps its files at {place}, which needs an account. Try "
                "{--catalog=planetary-computer}.",
                place=f"{parts.scheme}://{parts.netloc}",
            )
        root, is_planetary, _ = self.url.partition("/api/stac/v1")
        account, is_azure, _ = parts.netloc.partition(".blob.core.windows.net")
        if parts.query or not (is_planetary and is_azure):
            return href
        url = f"{root}/api/sas/v1/token/{account}/{parts.path.split('/')[1]}"
        if url not in self._tokens or self._tokens[url][1] < datetime.now(UTC) + _TOKEN_MARGIN:
            with explained("{host} gave no token", ValueError, KeyError, host=web.host_of(url)):
                answer = json.loads(web.ask(url))
                self._tokens[url] = answer["token"], datetime.fromisoformat(answer["msft:expiry"])
        return f"{href}?{self._tokens[url][0]}"
