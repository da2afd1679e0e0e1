"""The dialogs that follow from the declared options."""

import ast
import json
import re

from fanyan.tools.qgis.forms import forms

FORMS = {form["name"]: form for form in forms()}


def test_depth_fit_shows_the_usual_fields_and_folds_the_rest_away():
    fields = {field["name"]: field for field in FORMS["depth_fit"]["fields"]}
    shown = [name for name, field in fields.items() if not field["advanced"]]
    assert shown[:2] == ["IMAGES", "SOUNDINGS"]
    assert {"TARGET", "BANDS", "SCALE", "BBOX", "MAX_DEPTH", "OVERWRITE"} <= set(shown)
    assert not {"SEED", "SCHEDULER", "GAINS", "METHOD"} & set(shown)
    kinds = {"BBOX": "box", "CRS": "crs", "TIDE": "file", "SEED": "int", "MASK": "bool"}
    assert {name: fields[name]["kind"] for name in kinds} == kinds
    assert (fields["IMAGES"]["layers"], fields["DEEP_WATER"]["layers"]) == (["raster"], ["vector"])


def test_each_verb_has_its_kind_of_output():
    names = "depth_fit", "depth_predict", "depth_estimate", "gas_predict", "demo"
    suffixes = [list(FORMS[name]["out"]["suffixes"]) for name in names]
    assert suffixes == [[], [], [".tif"], [".csv", ".nc"], []]


def test_an_argument_keeps_its_name_unless_it_is_several_images():
    names = [FORMS[name]["fields"][1]["name"] for name in ("gas_predict", "bloom_predict")]
    assert names == ["SPECTRA", "IMAGES"]


def test_no_two_fields_share_a_name():
    for form in FORMS.values():
        names = [field["name"] for field in form["fields"]]
        names += ["LOAD", "OUT"]
        assert len(set(names)) == len(names)


def test_the_archive_has_each_language_and_every_message_that_its_code_asks_for(plugins):
    folder = plugins / "fanyan_qgis"
    english, chinese = (json.loads((folder / f"{c}.json").read_bytes()) for c in ("en", "zh"))
    assert re.search("[一-鿿]", chinese["messages"]["about"])
    assert [form["name"] for form in chinese["forms"]] == list(FORMS)
    for path in folder.glob("*.py"):
        code = path.read_text("utf-8")
        ast.parse(code, feature_version=(3, 8))
        assert not re.search(r"^(from|import) (fanyan|PyQt)", code, re.MULTILINE)
        assert set(re.findall(r"""\bsay\(["'](\w+)""", code)) <= set(english["messages"])
