"""Tests that run in QGIS's own Python, which has no pytest: python inside.py SCRATCH_FOLDER"""

import csv
import json
import os
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from osgeo import gdal
from qgis import core, gui, utils
from qgis.PyQt.QtCore import QEventLoop, QSize, QTimer
from qgis.PyQt.QtWidgets import QComboBox, QMainWindow

SCRATCH, STORED = Path(sys.argv[1]), Path(__file__).parents[2] / "stored"
IMAGE, SURVEY = str(STORED / "depth/input.tif"), str(STORED / "depth/survey.csv")
# Stands in for fanyan where only the words matter.
ECHO = "import json, sys; print(json.dumps(dict(note=json.dumps(sys.argv[1:]), level='warning')))"
WAITER = "import time\nwhile True: print('{}', flush=True); time.sleep(0.1)"

application = core.QgsApplication([], True, str(SCRATCH / "profile"))
application.initQgis()
sys.path += [str(Path(application.pkgDataPath(), "python/plugins")), os.environ["QGIS_PLUGINPATH"]]

utils.iface = mock.Mock()
utils.iface.mainWindow.return_value = QMainWindow()
utils.iface.mapCanvas.return_value = gui.QgsMapCanvas()
utils.iface.messageBar.return_value = gui.QgsMessageBar()
utils.iface.activeLayer.return_value = utils.iface.browserModel.return_value = None
utils.iface.layerTreeView.return_value = gui.QgsLayerTreeView()
tree = core.QgsLayerTreeModel(core.QgsProject.instance().layerTreeRoot())
utils.iface.layerTreeView().setModel(tree)

import fanyan_qgis  # noqa: E402 (these need the application)
import processing  # noqa: E402
from processing.core.ProcessingConfig import ProcessingConfig  # noqa: E402
from processing.gui.AlgorithmDialog import AlgorithmDialog  # noqa: E402
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog  # noqa: E402

ProcessingConfig.initialize()
plugin, project = fanyan_qgis.classFactory(utils.iface), core.QgsProject.instance()
plugin.initGui()


class Log(core.QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.warnings, self.errors, self.tasks = [], [], []

    def pushWarning(self, text):
        self.warnings.append(text)

    def reportError(self, text, fatalError=False):
        self.errors.append(text)

    def setProgressText(self, text):
        self.tasks.append(text)


def opened(name, kind=AlgorithmDialog):
    algorithm = application.processingRegistry().createAlgorithmById(f"fanyan:{name}")
    return kind(algorithm, parent=utils.iface.mainWindow())  # which keeps it alive


def instead(script):
    return mock.patch.dict(os.environ, FANYAN_COMMAND=f'"{sys.executable}" -c "{script}"')


def words(name, **values):
    log = Log()
    with instead(ECHO):
        processing.run(f"fanyan:{name}", {"OUT": "TEMPORARY_OUTPUT", **values}, feedback=log)
    return json.loads(log.warnings[0])[len(name.split("_")) :]


def refusal(name, log=None, **values):
    log = log or Log()
    algorithm = application.processingRegistry().createAlgorithmById(f"fanyan:{name}")
    algorithm.run({"OUT": "TEMPORARY_OUTPUT", **values}, core.QgsProcessingContext(), log)
    return "\n".join(log.errors)


def added(layer):
    assert layer.isValid()
    return project.addMapLayer(layer)


def points():
    layer = core.QgsVectorLayer(
        "Point?crs=EPSG:32649&field=水深:double&field=day:date", "测深", "memory"
    )
    for number in range(3):
        feature = core.QgsFeature(layer.fields())
        feature.setGeometry(core.QgsGeometry.fromWkt(f"POINT(500000 {number})"))
        feature["水深"] = number + 0.5
        layer.dataProvider().addFeature(feature)
    return added(layer)


def shown():
    return [(node.name(), node.isVisible()) for node in project.layerTreeRoot().findLayers()]


def colour_at(layer, x, y):
    settings = core.QgsMapSettings()
    settings.setLayers([layer])
    settings.setExtent(core.QgsRectangle(x - 0.01, y - 0.01, x + 0.01, y + 0.01))
    settings.setOutputSize(QSize(3, 3))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage().pixelColor(1, 1)


class Case(unittest.TestCase):
    def setUp(self):
        project.clear()
        self.folder = Path(tempfile.mkdtemp(prefix="数据 ", dir=SCRATCH))


class Dialogs(Case):
    def test_an_untouched_dialog_gives_no_option_and_so_does_a_batch(self):
        added(core.QgsRasterLayer(IMAGE)), points()
        for each in plugin.provider.algorithms():
            fields = each.form["fields"]
            needed = {
                f["name"]: "1,2,3,4 [EPSG:4326]" if f["kind"] == "box" else "7" for f in fields
            }
            needed = {f["name"]: needed[f["name"]] for f in fields if f["required"]}
            single = opened(each.name()).mainWidget()
            batch = opened(each.name(), BatchAlgorithmDialog).mainWidget()
            for wrappers in (single.wrappers.values(), filter(None, batch.wrappers[0])):
                with self.subTest(each.name()):
                    values = {w.parameterDefinition().name(): w.parameterValue() for w in wrappers}
                    given = words(each.name(), **{**values, **needed, "OUT": "TEMPORARY_OUTPUT"})
                    self.assertEqual(len(given), len(needed) + 1, given)

    def test_a_field_offers_the_open_layers_that_it_takes(self):
        added(core.QgsRasterLayer(IMAGE, "image")), points()
        added(core.QgsVectorLayer("None", "table", "memory"))
        for verb, name, expected in (
            ("depth_fit", "SOUNDINGS", {"image", "测深", "table"}),
            ("soil_fit", "LAB", {"测深", "table"}),
            ("depth_score", "MAP", {"image"}),
        ):
            widget = opened(verb).mainWidget().wrappers[name].wrappedWidget()
            combo = widget.findChild(QComboBox)
            names = {combo.itemText(row).partition(" [")[0] for row in range(combo.count())}
            self.assertEqual(names - {""}, expected)

    def test_values_survive_the_widgets(self):
        dialog, image = opened("depth_fit"), added(core.QgsRasterLayer(IMAGE))
        values = {"IMAGES": [image.id()], "SOUNDINGS": SURVEY, "SCALE": 0.0000275, "OFFSET": -0.2}
        values |= {"METHOD": "gbdt", "COMPARE": ["bp", "forest"], "MASK": False, "SEED": 3}
        dialog.setParameters({**values, "CRS": "EPSG:4547", "TIDE": "-1.5"})
        *given, _ = words("depth_fit", **dialog.createProcessingParameters())
        options = "--scale=2.75e-05 --offset=-0.2 --method=gbdt --compare=bp,forest --no-mask"
        options += " --seed=3 --crs=EPSG:4547 --tide=-1.5"
        self.assertEqual((given[:2], set(given[2:])), ([IMAGE, SURVEY], set(options.split())))

    def test_it_speaks_the_language_of_qgis(self):
        self.addCleanup(fanyan_qgis.content.language.cache_clear)
        for code, language in (("zh-Hans", "zh"), ("de", "en")):
            with mock.patch.object(core.QgsApplication, "translation", return_value=code):
                fanyan_qgis.content.language.cache_clear()
                self.assertEqual(fanyan_qgis.content.language(), language)


class Inputs(Case):
    def soundings(self, layer):
        return words("depth_fit", IMAGES=IMAGE, SOUNDINGS=layer)[1]

    def test_a_layer_of_a_geopackage_or_a_sheet_goes_as_its_file(self):
        for suffix, driver in (("gpkg", "GPKG"), ("xlsx", "XLSX")):
            path, options = (
                self.folder / f"a.{suffix}",
                core.QgsVectorFileWriter.SaveVectorOptions(),
            )
            options.driverName, options.layerName = driver, "六月"
            write = core.QgsVectorFileWriter.writeAsVectorFormatV3
            write(points(), str(path), project.transformContext(), options)
            layer = added(core.QgsVectorLayer(f"{path}|layername=六月", suffix))
            for value in (layer, layer.id(), suffix, layer.source()):
                self.assertEqual(self.soundings(value), f"{path}#六月")

    def test_a_memory_layer_goes_with_its_filter_and_the_crs_that_qgis_was_told(self):
        layer = points()
        layer.setSubsetString('"水深" > 1')
        layer.setCrs(core.QgsCoordinateReferenceSystem("EPSG:4547"))
        copy = core.QgsVectorLayer(self.soundings(layer))
        self.assertEqual([feature["水深"] for feature in copy.getFeatures()], [1.5, 2.5])
        self.assertEqual(copy.crs().authid(), "EPSG:4547")
        self.assertEqual(next(copy.getFeatures()).geometry().asWkt(), "Point (500000 1)")

    def test_a_csv_layer_goes_as_its_file_or_with_the_places_that_qgis_gave_it(self):
        path = self.folder / "浮标.csv"
        path.write_text("name,a,b\n甲,500000,0\n", "utf-8")
        plain, placed = (
            added(core.QgsVectorLayer(f"{path.as_uri()}?{query}", "a", "delimitedtext"))
            for query in ("geomType=none", "xField=a&yField=b&crs=EPSG:32649")
        )
        self.assertEqual(self.soundings(plain), str(path))
        self.assertEqual(core.QgsVectorLayer(self.soundings(placed)).crs().authid(), "EPSG:32649")
        table = words("chl_fit", SERIES="a.nc", STATIONS=[placed])[1].partition("=")[2]
        header, row = csv.reader(Path(table).read_text("utf-8-sig").splitlines())
        self.assertEqual((header, row[0]), (["name", "longitude", "latitude"], "甲"))
        self.assertAlmostEqual(float(row[1]), 111)

    def test_an_image_goes_with_the_crs_that_qgis_was_told(self):
        layer = added(core.QgsRasterLayer(IMAGE, "礁"))
        layer.setCrs(core.QgsCoordinateReferenceSystem("EPSG:4547"))
        out = self.folder / "a.tif"
        processing.run("fanyan:prepare", {"PRODUCT": [layer], "OUT": str(out)})
        self.assertEqual(core.QgsRasterLayer(str(out)).crs().authid(), "EPSG:4547")

    def test_a_netcdf_layer_names_its_variable_and_a_folder_may_stand_for_layers(self):
        given = words("chl_fit", SERIES=['NETCDF:"/a/b.nc":chl'])
        self.assertEqual(given[:2], ["/a/b.nc", "--variable=chl"])
        self.assertEqual(words("chl_fit", SERIES_FOLDER="/a")[0], "/a")
        self.assertIn("not both", refusal("chl_fit", SERIES="/a/b.nc", SERIES_FOLDER="/a"))
        self.assertIn("needs a value: Series of maps", refusal("chl_fit"))
        self.assertNotIn("Traceback", refusal("chl_fit"))

    def test_netcdf_that_qgis_has_opened_as_a_table_goes_as_its_own_file(self):
        path = STORED / "gas/input.nc"
        layer = core.QgsVectorLayer(str(path))
        self.assertTrue(layer.isValid())
        self.assertEqual(words("gas_grid", SOUNDINGS=[layer])[0], str(path))

    def test_a_box_in_any_crs_goes_in_degrees(self):
        degree = 111319.490793  # on the equator, in the metres of Web Mercator
        for box, expected in {
            f"{110 * degree},{111 * degree},0,{degree} [EPSG:3857]": [110, 0, 111, 1],
            f"{29 * degree},{31 * degree},0,{degree} [EPSG:3832]": [179, 0, -179, 1.007],
            "179,181,-17,-16 [EPSG:4326]": [179, -17, -179, -16],
            "-200,200,-99,99 [EPSG:4326]": [-180, -90, 180, 90],
        }.items():
            given = words("chl_fit", SERIES="a.nc", BBOX=box)[1].partition("=")[2]
            self.assertEqual([round(float(side), 3) for side in given.split(",")], expected)

    def test_a_temporary_output_suits_the_input(self):
        for spectra, name in ((SURVEY, "soil_predict.csv"), (IMAGE, "soil_predict")):
            self.assertEqual(Path(words("soil_predict", RUN="r", IMAGES=spectra)[-1]).name, name)


class Running(Case):
    def test_a_refusal_is_fanyans_own_message(self):
        said = refusal("prepare", PRODUCT=IMAGE, SCALE=-1)
        self.assertEqual(said, "--scale must be above 0, not -1.0.")

    def test_it_says_how_to_install_fanyan(self):
        ProcessingConfig.setSettingValue("FANYAN_COMMAND", str(self.folder / "fanyan"))
        self.addCleanup(ProcessingConfig.setSettingValue, "FANYAN_COMMAND", "")
        said = refusal("demo")
        self.assertIn(f"It tried: {self.folder}", said)
        self.assertIn("pip install", said)
        self.assertNotIn("Traceback", said)

    def test_a_command_that_is_too_long_is_not_taken_for_a_missing_program(self):
        with instead(ECHO):
            said = refusal("depth_estimate", IMAGES=[IMAGE], BANDS="x" * 2**21)
        self.assertIn("more inputs than the system takes", said)

    def test_a_layer_may_have_the_name_of_a_device_of_windows(self):
        layer = points()
        layer.setName("Aux")
        self.assertEqual(Path(words("depth_score", MAP=IMAGE, SOUNDINGS=layer)[1]).stem, "Aux_")

    def test_only_a_verb_with_a_report_has_an_html_output(self):
        names = "depth_fit", "depth_estimate"
        found = [plugin.provider.algorithm(name).hasHtmlOutputs() for name in names]
        self.assertEqual(found, [True, False])

    def test_cancelling_works_on_the_main_thread_as_in_a_batch(self):
        log = Log()
        QTimer.singleShot(500, log.cancel)
        with instead(WAITER):
            self.assertEqual(refusal("demo", log), "Cancelled.")

    def test_the_dialog_loads_a_run_with_its_styles_and_links_the_report(self):
        dialog, finished = opened("depth_fit"), QEventLoop()
        dialog.setParameters({"IMAGES": [IMAGE], "SOUNDINGS": SURVEY, "METHOD": "stumpf"})
        dialog.algorithmFinished.connect(finished.quit)
        dialog.runAlgorithm()
        finished.exec()
        self.assertEqual(shown(), [("contours", True), ("depth", True)])
        lines, depth = (node.layer() for node in project.layerTreeRoot().findLayers())
        self.assertTrue(lines.labelsEnabled() and lines.featureCount())
        stops = depth.renderer().shader().rasterShaderFunction().colorRampItemList()
        self.assertEqual((stops[0].color.name(), stops[-1].label[-2:]), ("#fde725", " m"))
        link = Path(dialog.results()["REPORT"]).as_uri()
        self.assertIn(link, utils.iface.messageBar().currentItem().text())

    def test_a_batch_loads_only_its_new_maps_and_hides_their_flags(self):
        values, log = {"RUN": str(STORED / "bloom/run"), "OUT": str(self.folder)}, Log()
        for name in ("old.tif", "old.qml"):
            (self.folder / name).touch()
        values["IMAGES"] = [str(STORED / "bloom/input.tif")]
        processing.runAndLoadResults("fanyan:bloom_predict", values, feedback=log)
        self.assertIn("Images", log.tasks)
        expected = [("input", True), ("summary", True), ("input", True), ("input.flags", False)]
        self.assertEqual(shown(), expected)

        # Opened by hand, a map and its outlines find their styles in the one file.
        bloom = core.QgsRasterLayer(str(self.folder / "input.tif"))
        outlines = core.QgsVectorLayer(str(self.folder / "input.gpkg"))
        self.assertEqual(outlines.renderer().symbol().symbolLayer(0).layerType(), "SimpleLine")
        file = gdal.Open(bloom.source())
        row, column = (int(each[0]) for each in (file.ReadAsArray()[0] == 0).nonzero())
        place = gdal.ApplyGeoTransform(file.GetGeoTransform(), column + 0.5, row + 0.5)
        self.assertEqual(colour_at(bloom, *place).name(), "#d6e6f2")

    def test_a_forecast_in_netcdf_is_loaded_with_its_stations(self):
        values = {"RUN": str(STORED / "chl/run"), "SERIES": [str(STORED / "chl/input.nc")]}
        processing.runAndLoadResults("fanyan:chl_predict", {**values, "OUT": "TEMPORARY_OUTPUT"})
        stations, forecast = (node.layer() for node in project.layerTreeRoot().findLayers())
        self.assertTrue(stations.isSpatial() and stations.featureCount())
        self.assertEqual(forecast.renderer().type(), "singlebandpseudocolor")

    def test_a_model_hands_one_verbs_output_to_the_next(self):
        model, source = (
            core.QgsProcessingModelAlgorithm(),
            core.QgsProcessingModelChildParameterSource,
        )
        steps = {
            "prepare": {"PRODUCT": source.fromStaticValue(IMAGE)},
            "depth_predict": {
                "RUN": source.fromStaticValue(str(STORED / "depth/run")),
                "IMAGES": source.fromChildOutput("prepare", "RASTER"),
            },
        }
        for name, sources in steps.items():
            step = core.QgsProcessingModelChildAlgorithm(f"fanyan:{name}")
            step.setChildId(name)
            for key, value in sources.items():
                step.addParameterSources(key, [value])
            model.addChildAlgorithm(step)
        made = processing.run(model, {})["CHILD_RESULTS"]["depth_predict"]["RASTER"]
        self.assertEqual(gdal.Open(made).GetMetadata()["positive"], "down")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]], exit=False, warnings="ignore")
    os._exit(0)  # QGIS may crash while Python takes its objects apart
