"""Each verb's dialog as plain data, which `plugin` turns into QGIS's parameters."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fanyan.core.options import ALL
from fanyan.notes import tr
from fanyan.options import Parameter
from fanyan.tools.qgis.labels import group_title, label_of, title_of
from fanyan.verbs import Verb, all_verbs

# The layers that a parameter takes, by the names in its annotation.
_LAYERS = {
    "raster": {"Image", "DataArray", "Scene", "Records"},  # QGIS opens any NetCDF as a raster
    "vector": {"Table", "Shapes", "Records"},
}
_BY_METAVAR = {"W,S,E,N": "box", "CRS": "crs"}
_FOLDERS = ("DIR", "RUN")
_DECIMALS = {"FACTOR": 8, "REFLECTANCE": 4}  # Landsat's scale is 0.0000275
_USUAL_DECIMALS = 3
# QGIS 3.22 tells of an HTML output whenever one is declared.
_WITHOUT_REPORT = {
    "prepare",
    "fetch images",
    "fetch chl",
    "depth predict",
    "depth estimate",
    "bloom predict",
    "bloom detect",
    "chl predict",
    "gas simulate",
    "soil predict",
    "soil select",
}


def forms() -> Iterator[dict[str, Any]]:
    """Every verb but the one that writes the plugin, in the current language."""
    for job, verb in all_verbs():
        if verb.name == "qgis":
            continue
        parameters = [each for each in verb.options.parameters.values() if each.name != "out"]
        fields = [_field(job, verb, parameter) for parameter in parameters]
        fields.sort(key=_place)
        words = [*job.split(), verb.name]
        title = title_of(" ".join(words)) or _first_sentence(verb.about.text)
        yield {
            "name": "_".join(words),
            "words": words,
            "title": f"{title} ({' '.join(words)})",
            "group": job or "tools",
            "group_title": group_title(job),
            "help": _help(verb, words, fields),
            "fields": fields,
            "out": _out(verb),
            "report": " ".join(words) not in _WITHOUT_REPORT,
        }


def _field(job: str, verb: Verb, parameter: Parameter) -> dict[str, Any]:
    named = set(re.findall(r"\w+", parameter.annotation))
    label = label_of(job, verb.name, parameter.name) or _first_sentence(parameter.help.text)
    is_switch = parameter.types == (bool,)
    is_plain = not parameter.flag or parameter.required or parameter.common
    choices = parameter.choices
    if parameter.name == "compare":
        choices = ALL, *verb.options.parameters["method"].choices
    layers = [kind for kind, names in _LAYERS.items() if names & named]
    default = parameter.default
    return {
        "name": _name(parameter),
        "kind": "choice" if choices else _kind(parameter, named, layers),
        "label": f"{label} ({parameter.flag})" if parameter.flag and default is not True else label,
        "help": parameter.help.text,
        "flag": parameter.flag,
        "required": parameter.required,
        "advanced": not (is_plain or parameter.flag in verb.example.split()),
        "shared": not parameter.module.startswith(f"fanyan.{job or 'tools'}"),
        "default": default if is_switch or type(default) in (int, float, str) else None,
        "many": parameter.many,
        "choices": choices,
        "several": parameter.name == "compare",
        "limits": parameter.between or (parameter.above, None),
        "decimals": _DECIMALS.get(parameter.metavar, _USUAL_DECIMALS),
        "layers": layers,
        "folders": parameter.folders,
        "shapes": bool({"Shapes", "DataArray"} & named),  # else a vector layer goes as a table
    }


def _name(parameter: Parameter) -> str:
    """As on the command line, in capitals. An argument that takes several images says so."""
    if parameter.flag and parameter.default is not True:
        return parameter.flag.removeprefix("--").replace("-", "_").upper()
    return "IMAGES" if parameter.many and parameter.name == "image" else parameter.name.upper()


def _kind(parameter: Parameter, named: set[str], layers: list[str]) -> str:
    if parameter.reads:
        if layers and "float" not in named:  # a file's field takes a typed number too
            return "layer"
        return "folder" if parameter.folders or parameter.metavar in _FOLDERS else "file"
    kinds = set(parameter.types) - {type(None)}
    if kinds in ({bool}, {int}, {float}):
        return kinds.pop().__name__
    return _BY_METAVAR.get(parameter.metavar, "text")


def _place(field: dict[str, Any]) -> tuple[bool, ...]:
    """Arguments keep their order. Then come the verb's own options, and the switches last."""
    if not field["flag"]:
        return (False,)
    return True, not field["required"], field["kind"] == "bool", field["shared"]


def _out(verb: Verb) -> dict[str, Any]:
    """A folder, or a file with these suffixes. A verb that fills a folder can write one file."""
    example = verb.example.partition("--out ")[2].partition(" ")[0]
    suffixes = verb.suffixes or [suffix for suffix in [Path(example).suffix] if suffix]
    if verb.single and not verb.suffixes:
        suffixes = []
    label = tr("Output file") if suffixes else tr("Output folder")
    return {"label": f"{label} (--out)", "suffixes": suffixes, "or_folder": bool(verb.single)}


def _help(verb: Verb, words: list[str], fields: list[dict[str, Any]]) -> str:
    """The panel beside the dialog. QGIS makes a paragraph of each line."""
    lines = [html.escape(verb.about.text)]
    for field in sorted(fields, key=lambda field: field["advanced"]):
        label, text = html.escape(field["label"]), html.escape(field["help"])
        if not label.startswith(text[:-1]):  # else the label says it all
            lines.append(f"<b>{label}</b><br>{text}")
    example = html.escape(" ".join(["fanyan", *words, verb.example]))
    return "\n".join([*lines, f"<b>{tr('Example')}</b><br><code>{example}</code>"])


def _first_sentence(text: str) -> str:
    return re.split(r"\.(?: |$)|。", text)[0]
