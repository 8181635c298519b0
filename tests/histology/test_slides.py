"""Slides as they come from scanners: their glass, ink, resolution and depth."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from wherenext import InputError
from wherenext.files.pictures import read_picture
from wherenext.histology import Classifier, train
from wherenext.histology.data.mask import Mask

SCANS = Path(__file__).parents[1] / "samples/scans"
PENS = [(20, 20, 20), (0, 0, 0), (30, 140, 70), (20, 40, 180), (210, 25, 25), (140, 200, 160)]


def section(glass=(242, 242, 242), side=576):
    """Glass, with tissue from 96 to 288 each way."""
    pixels = np.full((side, side, 3), glass, np.uint8)
    pixels[96:288, 96:288] = np.random.default_rng(0).normal((120, 80, 170), 20, (192, 192, 3)).clip(0, 255)
    return pixels


def on_tissue(diagnosis):
    return len(diagnosis.glimpses) > 20 and all(78 < g.x < 288 and 78 < g.y < 288 for g in diagnosis.glimpses)


def tagged(across, down=None):
    return {"resolution": (1e4 / across, 1e4 / (down or across)), "resolutionunit": "CENTIMETER", "metadata": None}


@pytest.fixture(scope="module")
def classifier(run):
    return Classifier(run, mpp=1, doubt=0, most_glimpses=24)


@given(st.integers(175, 245), st.integers(-10, 10), st.sampled_from(PENS))
def test_glass_of_any_shade_ink_dust_and_fill_are_not_tissue(grey, tint, pen):
    image = Image.fromarray(section((grey + tint, grey, grey - tint)))
    draw = ImageDraw.Draw(image)
    draw.arc((20, 20, 400, 400), 0, 360, pen, 22)
    draw.rectangle((505, 0, 576, 576), "black")
    draw.ellipse((430, 430, 460, 460), (110, 110, 112))
    mask = Mask.of(np.asarray(image.reduce(6)))
    assert mask.tissue[20:44, 20:44].all()
    assert mask.tissue.sum() == mask.tissue[15:49, 15:49].sum()


@pytest.mark.parametrize("glass", [(212, 210, 214), (225, 215, 195)])
def test_grey_glass_is_as_white_and_an_empty_slide_has_no_class(classifier, glass):
    assert on_tissue(classifier.predict(section(glass)))
    empty = np.random.default_rng(0).normal(glass, 3, (400, 400, 3)).astype(np.uint8)
    with pytest.raises(InputError, match="no tissue"):
        classifier.predict(empty)


def test_the_shade_of_a_slides_glass_is_no_evidence(run):
    grey, white = (Classifier(run, mpp=1).predict(SCANS / name) for name in ("grey.tif", "white.tif"))
    assert grey.probabilities == pytest.approx(white.probabilities, abs=0.01)
    assert (grey.reasons, grey.glimpses[0]) == (white.reasons, white.glimpses[0])
    assert np.array_equal(grey.mask.tissue, white.mask.tissue)
    with pytest.raises(InputError, match="no tissue"):
        Classifier(run).predict(SCANS / "grey-empty.tif")


@given(st.floats(0.3, 2.2), st.floats(0, 1))
def test_no_mix_of_haematoxylin_and_eosin_is_ink(haematoxylin, eosin):
    """The stains' optical densities are Ruifrok and Johnston's."""
    pixels = section()
    pixels[96:288, 96:288] = 242 * np.exp(-np.array([haematoxylin, eosin]) @ [(0.65, 0.7, 0.29), (0.07, 0.99, 0.11)])
    assert Mask.of(pixels[::6, ::6]).tissue[16:48, 16:48].all()


def test_a_green_stain_is_tissue_if_the_user_says_so(run):
    pixels = section()
    pixels[400:500, 400:500] = 30, 140, 120
    assert [Classifier(run, keep_ink=keep).predict(pixels).mask.tissue[75, 75] for keep in (0, 1)] == [False, True]


def test_the_resolution_is_read_wherever_it_is_kept(run):
    pixels = section().repeat(2, 0).repeat(2, 1)
    ome = {"PhysicalSizeX": 500, "PhysicalSizeY": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}
    files = {
        "tiled.tif": {"tile": (256, 256), **tagged(0.5)},
        "striped.tif": tagged(0.5),
        "tiled.ome.tif": {"tile": (256, 256), "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}},
        "striped.ome.tif": {"metadata": ome},
        "imagej.tif": {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}},
        "aperio.tif": {"description": "Aperio Image Library\n|AppMag = 20|MPP = 0.5", "metadata": None},
    }
    expected = Classifier(run, scanned_mpp=0.5, doubt=0, most_glimpses=4).predict(pixels).glimpses
    assert [glimpse.width for glimpse in expected] == [36] * 4
    for name, options in files.items():
        tifffile.imwrite(name, pixels, **options)
        assert Classifier(run, doubt=0, most_glimpses=4).predict(name).glimpses == expected, name


def test_an_ome_pyramid_is_read_as_a_plain_one_is(classifier):
    pixels = section().repeat(2, 0).repeat(2, 1)
    with tifffile.TiffWriter("one.ome.tif") as ome, tifffile.TiffWriter("plain.tif") as plain:
        ome.write(pixels, tile=(256, 256), subifds=1, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
        plain.write(pixels, tile=(256, 256), **tagged(0.5))
        for file in (ome, plain):
            file.write(pixels[::4, ::4], tile=(256, 256), subfiletype=1, metadata=None)
    assert classifier.predict("one.ome.tif") == classifier.predict("plain.tif")


def test_pixels_that_are_not_square_give_square_tissue(classifier):
    tifffile.imwrite("square.tif", section(), tile=(256, 256), **tagged(1))
    tifffile.imwrite("tall.tif", section().repeat(2, 0), tile=(256, 256), **tagged(1, 0.5))
    tall, square = classifier.predict("tall.tif"), classifier.predict("square.tif")
    assert {glimpse[2:] for glimpse in tall.glimpses} == {(18, 36, (18, 18))}
    assert np.array_equal(tall.heatmap.corners, square.heatmap.corners * (1, 2))
    assert (tall.pixels, tall.probabilities) == (square.pixels, pytest.approx(square.probabilities, abs=0.01))


@pytest.mark.parametrize(
    "options", [tagged(0.002), {"description": "Aperio Image Library\n|AppMag = 40|MPP = 1.0", "metadata": None}]
)
def test_an_implausible_resolution_is_refused_until_it_is_overridden(wherenext, run, options):
    tifffile.imwrite("odd.tif", section(), tile=(256, 256), **options)
    predict = "histology", "predict", run, "odd.tif", "--mpp=1", "--no-pictures"
    assert "implausible" in wherenext.refusal(*predict)
    assert wherenext.json(*predict, "--scanned-mpp=0.5", "--force")["results"][0]["glimpses"][0]["width"] == 36


def test_no_class_is_named_at_a_guessed_scale(run, stained, encoder):
    shutil.copytree(stained, "set")
    for path in Path("set").glob("*.png"):
        tifffile.imwrite(path.with_suffix(".tif"), np.asarray(Image.open(path)), **tagged(1))
    Path("set/manifest.csv").write_text((stained / "manifest.csv").read_text().replace(".png", ".tif"))
    scaled = train("set", encoder=encoder, preset="tiny")
    for trained, image, setting in ((run, "set/0.tif", "mpp"), (scaled, "set/0.png", "scanned_mpp")):
        guessed = Classifier(trained).predict(image)
        assert (guessed.label, guessed.reasons[0].split()[-1]) == (None, setting)
        assert Classifier(trained, **{setting: 1}).predict(image).label == "benign"
    Path("set/mixed.csv").write_text(Path("set/manifest.csv").read_text().replace("\n0.tif", "\n0.png"))
    with pytest.raises(InputError, match="1 of the images state no resolution"):
        train("set/mixed.csv", encoder=encoder)
    assert Classifier(train("set/mixed.csv", encoder=encoder, preset="tiny", mpp=1)).predict("set/1.png").label


def test_slides_are_found_by_their_content(wherenext, run):
    Path("scans").mkdir()
    tifffile.imwrite("scans/one.scan", section(), tile=(256, 256), **tagged(1))
    Path("scans/notes.txt").write_text("not a slide")
    result = wherenext.json("histology", "predict", run, "scans", "--mpp=1")
    assert ([Path(each["path"]).name for each in result["results"]], result["errors"]) == (["one.scan"], [])
    tissue, glass = (np.asarray(Image.open(result["results"][0]["mask"]))[-576:][at, at] for at in (200, 400))
    assert (tissue[1] > tissue[0], glass.tolist()) == (True, [242] * 3)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_colour_is_as_bright_as_it_was_taken(classifier, bits):
    deep = np.rint(section() * ((2**bits - 1) / 255)).astype(np.uint16)
    tifffile.imwrite("plain.tif", deep)
    tifffile.imwrite("packed.tif", deep, compression="zlib", byteorder=">")
    tifffile.imwrite("tiled.tif", deep, tile=(256, 256), **tagged(1))
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep), 1)
    chunks = b"IHDR" + struct.pack(">2I5B", 576, 576, 16, 2, 0, 0, 0), b"IDAT" + rows, b"IEND"
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path("deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    for name in ("plain.tif", "packed.tif", "deep.png"):
        assert np.array_equal(read_picture(Path(name)), section()), name
    assert on_tissue(classifier.predict("tiled.tif"))


def test_only_the_region_is_read(wherenext, run):
    def box(left, top, right, bottom):
        return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]

    def feature(kind, *rings):
        geometry = {"type": "Polygon", "coordinates": rings}
        return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind}}

    Image.fromarray(section()).save("one.png")
    features = [
        feature("annotation", box(90, 90, 198, 300), box(90, 180, 198, 234)),
        feature("cell", box(0, 0, 500, 500)),
    ]
    Path("one.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    predict = "histology", "predict", run, "one.png", "--set=doubt=0", "--no-pictures", "--region=."
    glimpses = wherenext.json(*predict)["results"][0]["glimpses"]
    assert len(glimpses) > 20
    assert all(glimpse["x"] < 198 and not 180 <= glimpse["y"] < 234 for glimpse in glimpses)
    for content, cause in ((json.dumps(feature("annotation", box(900, 0, 999, 9))), "no area"), ("[1]", "not GeoJSON")):
        Path("one.geojson").write_text(content)
        assert cause in wherenext.refusal(*predict)


def test_a_region_column_is_read_only_if_it_names_geojson(wherenext, run, stained):
    outline = {"type": "Polygon", "coordinates": [[[0, 0], [54, 0], [54, 112], [0, 112], [0, 0]]]}
    Path("left.geojson").write_text(json.dumps(outline))
    for regions, cut in ((["left breast", "axilla"], [False, False]), (["left.geojson", "NA"], [True, False])):
        Path("list.csv").write_text(f"path,region\n{stained}/0.png,{regions[0]}\n{stained}/1.png,{regions[1]}")
        found = wherenext.json("histology", "predict", run, "list.csv", "--set=doubt=0", "--no-pictures")["results"]
        assert [all(glimpse["x"] < 54 for glimpse in each["glimpses"]) for each in found] == cut


def test_cases_come_from_names_by_a_pattern_or_the_scores_are_marked(wherenext, stained, encoder):
    for index in range(24):
        Path("set", label := "ab"[index // 2 % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(stained / f"{index}.png", f"set/{label}/P{index // 2}_{index}.png")
    start = "histology", "train", "set", f"--encoder={encoder}", "--preset=tiny", "--steps=2"
    for name, flags, inflated in (("blind", [], True), ("cased", [r"--case-pattern=^(P\d+)_"], False)):
        assert wherenext.json(*start, *flags, f"--out={name}")["test"]["possibly_inflated"] == inflated
    rows = [line.split(",") for line in Path("cased/split.csv").read_text().splitlines()[1:]]
    assert len({(row[2], row[4]) for row in rows}) == 12
    tested = [row[0] for row in rows if row[4] == "test"]
    Path("new.csv").write_text("path,label\n" + "".join(f"{path},a\n" for path in tested))
    for name, inflated in (("blind", True), ("cased", False)):
        scores = wherenext.json("histology", "predict", name, "new.csv", "--no-pictures")["scores"]
        assert scores["possibly_inflated"] == inflated
    assert "a case of its own" in wherenext.warnings(*start, "--case-pattern=.*", "--set=test_share=0")
    assert "finds no case" in wherenext.refusal(*start, "--case-pattern=^P1_")
    assert "regular expression" in wherenext.refusal(*start, "--case-pattern=(")


@pytest.mark.parametrize("method", ["wherenext", "whole-image"])
def test_outlining_tissue_does_not_change_what_is_seen_of_it(run, stained, encoder, method):
    classifier = Classifier(run if method == "wherenext" else train(stained, method=method, encoder=encoder, steps=40))
    turns = np.linspace(0, 2 * np.pi, 40)
    ring = np.stack([64 + 45 * np.cos(turns), 56 + 45 * np.sin(turns)], axis=1)
    Path("round.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring.tolist()]}))
    for name, label in (("0.png", "benign"), ("2.png", "malignant")):
        plain, outlined = (classifier.predict(stained / name, region) for region in (None, "round.geojson"))
        assert (outlined.best_guess, outlined.probabilities) == (label, pytest.approx(plain.probabilities, abs=0.02))
        assert all(np.hypot(g.x + 9 - 64, g.y + 9 - 56) < 40 for g in outlined.glimpses)


def test_the_glass_around_a_section_is_no_evidence(run):
    classifier = Classifier(run, mpp=1, scanned_mpp=1)
    bare, mounted = (classifier.predict(pixels) for pixels in (section()[96:288, 96:288], section()))
    assert (mounted.best_guess, mounted.probabilities) == ("malignant", pytest.approx(bare.probabilities, abs=0.02))
    assert 94 <= mounted.heatmap.corners.min() < mounted.heatmap.corners.max() <= 288 - 16


def test_predict_spares_a_users_report_and_passes_over_its_own_pictures(wherenext, run, save_tissue):
    save_tissue(Path("set/one.png"))
    Path("set/out").mkdir()
    Path("set/out/report.html").write_text("mine")
    wherenext("histology", "predict", run, "set/one.png", "--out=set/out", "--force")
    assert Path("set/out/report.html").read_text() == "mine"
    assert len(wherenext.json("histology", "predict", run, "set", "--no-pictures")["results"]) == 1
