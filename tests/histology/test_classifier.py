import csv
import json
import shutil
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from wherenext import InputError
from wherenext.histology import Classifier, resume, train
from wherenext.histology.data.opening import open_tissue
from wherenext.histology.data.specimen import Specimen
from wherenext.histology.data.tissue import Picture
from wherenext.histology.prediction.marks import Album, Marks
from wherenext.histology.settings import TissueSettings


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_ask_and_tell_is_what_predict_does(run, stained):
    classifier, image = Classifier(run, doubt=0), Image.open(stained / "2.png")
    reading, shown = classifier.reading(*image.size), 0
    while (glimpse := reading.ask()) is not None:
        assert reading.ask() == glimpse
        reading.tell(np.asarray(image)[glimpse.y : glimpse.y + glimpse.height, glimpse.x : glimpse.x + glimpse.width])
        shown += glimpse.size[0] * glimpse.size[1]
    diagnosis = reading.result()
    assert diagnosis == classifier.predict(stained / "2.png") == classifier.predict(np.asarray(image))
    assert diagnosis.label == "malignant"
    assert diagnosis.pixels == pytest.approx(shown / (128 * 112))
    assert len(set(diagnosis.glimpses)) == len(diagnosis.attention) == 5


def test_a_reading_refuses_wrong_pixels_and_can_go_on(run):
    reading = Classifier(run).reading(128, 112)
    with pytest.raises(RuntimeError, match="overview"):
        reading.result()
    with pytest.raises(InputError, match=r"\(112, 128, 3\)"):
        reading.tell(np.zeros((128, 112, 3), np.uint8))
    reading.tell(Image.new("L", (128, 112), 90))
    assert sum(reading.result().probabilities.values()) == pytest.approx(1)


@given(st.floats(0.04, 1), st.integers(100, 300), st.integers(100, 300))
def test_any_budget_is_kept_and_spent_without_retraining(run, budget, width, height):
    pixels = np.random.default_rng(0).integers(200, size=(height, width, 3), dtype=np.uint8)
    diagnosis = Classifier(run, budget=budget, doubt=0, most_glimpses=12).predict(pixels)
    assert diagnosis.pixels <= budget + 1e-9
    assert len(diagnosis.glimpses) == 12 or diagnosis.pixels + 18**2 / (width * height) > budget
    assert all(0 <= g.x <= width - g.width and 0 <= g.y <= height - g.height for g in diagnosis.glimpses)


def test_the_encoder_sees_just_the_pixels_that_are_reported(stained):
    counted, module = [], torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU())
    module.register_forward_pre_hook(lambda _, inputs: counted.append(inputs[0][:, 0].numel()))
    run = train(stained, "run", encoder=module, preset="tiny")
    classifier = Classifier(run, encoder=module, doubt=0)
    counted.clear()
    assert classifier.predict(stained / "0.png").pixels == pytest.approx(sum(counted) / (128 * 112))

    counted.clear()
    train(stained, "again", encoder=module, preset="tiny", seed=0)
    assert len(counted) == 2  # only the trial of the encoder's shapes: the features were cached
    with pytest.raises(InputError, match="torch module"):
        Classifier(run)
    with pytest.raises(InputError, match="not the one"):
        Classifier(run, encoder=torch.nn.Sequential(module[0], torch.nn.Tanh()))
    resume(run, encoder=module, steps=25)
    assert json.loads((run / "config.json").read_text())["settings"]["steps"] == 25


def test_cached_and_fresh_readings_agree(wherenext, run):
    tested = wherenext.json("runs", "resume", run)["test"]
    rows = [row for row in table(run / "split.csv") if row["part"] == "test"]
    diagnoses = [Classifier(run).predict(row["path"]) for row in rows]
    assert tested["pixels"] == pytest.approx(np.mean([diagnosis.pixels for diagnosis in diagnoses]))
    truths = [diagnosis.probabilities[row["label"]] for diagnosis, row in zip(diagnoses, rows, strict=True)]
    assert tested["log_loss"] == pytest.approx(-np.log(truths).mean(), abs=1e-3)


def test_it_abstains_below_the_probability_asked_for(run, stained):
    sureness = max(Classifier(run, doubt=0).predict(stained / "0.png").probabilities.values())
    assert Classifier(run, doubt=0, abstain_below=sureness - 1e-6).predict(stained / "0.png").label == "benign"
    abstained = Classifier(run, doubt=1, abstain_below=1).predict(stained / "0.png")
    assert (abstained.label, abstained.best_guess, len(abstained.glimpses)) == (None, "benign", 5)
    with pytest.raises(InputError, match="glimpse is not a setting that this run can change"):
        Classifier(run, glimpse=32)


def test_predict_writes_coordinates_that_agree_and_scores_a_cohort(wherenext, run, stained):
    result = wherenext.json("histology", "predict", run, stained, "--set", "doubt=0")
    assert (result["scores"]["positive"], result["scores"]["sensitivity"]) == ("malignant", 1)
    assert "learned from" in result["notices"][0]
    assert [row["prediction"] for row in table("predictions/predictions.csv")][:4] == ["benign"] * 2 + ["malignant"] * 2

    alone = Classifier(run, doubt=0).predict(stained / "3.png")
    rows = [row for row in table("predictions/glimpses.csv") if Path(row["path"]).name == "3.png"]
    assert [(int(row["x"]), int(row["y"])) for row in rows] == [glimpse[:2] for glimpse in alone.glimpses]
    features = json.loads(Path("predictions/glimpses/3.geojson").read_text())["features"]
    for feature, (x, y, width, height, _) in zip(features, alone.glimpses, strict=True):
        (ring,) = feature["geometry"]["coordinates"]
        assert (ring[0], ring[2], ring[4]) == ([x, y], [x + width, y + height], [x, y])
        assert feature["properties"]["objectType"] == "annotation"
    assert Image.open("predictions/glimpses/3.png").width > 128


def test_sensitivity_and_specificity_count_the_right_images(wherenext, run, stained):
    """Image 2 looks malignant and 0 benign, so these labels make 1 of 3 sick and 1 of 2 well images right."""
    cases = [(2, "Malignant"), (0, "malignant"), (1, "ductal_carcinoma"), (4, "benign"), (3, "benign"), (5, "A")]
    Path("list.csv").write_text("path,label\n" + "".join(f"{stained}/{n}.png,{label}\n" for n, label in cases))
    result = wherenext.json("histology", "predict", run, "list.csv", "--no-pictures")
    assert [result["scores"][key] for key in ("sensitivity", "specificity")] == pytest.approx([1 / 3, 1 / 2])
    assert result["scores"]["confusion"] == [[1, 1], [2, 1]]
    assert "no such class: A" in " ".join(result["notices"])
    assert result["scores"]["specificity_interval"][0] < 0.1


def test_odd_images_give_a_result_or_a_reason_and_the_rest_go_on(wherenext, run, stained):
    Path("odd/other").mkdir(parents=True)
    image = Image.open(stained / "0.png")
    grey = np.asarray(image.convert("L"))
    Image.fromarray(grey).save("odd/grey.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save("odd/deep.png")
    image.convert("RGBA").save("odd/alpha.png")
    image.save("odd/other/alpha.png")
    Image.new("RGB", (128, 112), "white").save("odd/white.png")
    Image.new("RGBA", (128, 112)).save("odd/clear.png")
    image.crop((0, 0, 12, 40)).save("odd/small.png")
    Path("odd/cut.png").write_bytes((stained / "0.png").read_bytes()[:5000])
    Path("odd/text.svs").write_text("not a slide")
    result = wherenext.json("histology", "predict", run, "odd", "gone.png")

    found = {Path(row["path"]).as_posix(): row["probabilities"]["benign"] for row in result["results"]}
    assert len(found) == 4
    assert found["odd/deep.png"] == pytest.approx(found["odd/grey.png"], abs=1e-4)
    assert found["odd/alpha.png"] == pytest.approx(found["odd/other/alpha.png"], abs=1e-4)
    assert len(list(Path("predictions/glimpses").glob("*.png"))) == 4
    reasons = {Path(row["path"]).stem: row["error"] for row in table("predictions/predictions.csv")}
    expected = {
        "white": "no tissue",
        "clear": "no tissue",
        "small": "smaller than",
        "cut": "cut short",
        "text": "OpenSlide",
    }
    assert all(cause in reasons[name] for name, cause in (expected | {"gone": "no such"}).items())
    assert "no tissue" in wherenext.refusal("histology", "predict", run, "odd/white.png")


def write_slide(path, colour, mpp=0.5, seed=0):
    """Glass, with tissue only from x = 1024 and y = 512. It has a second level, four times smaller."""
    pixels = np.full((1024, 1536, 3), 245, np.uint8)
    pixels[512:, 1024:] = (
        np.random.default_rng(seed).integers(-25, 25, (256, 256, 3)).repeat(2, 0).repeat(2, 1) + colour
    )
    tag = {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "CENTIMETER"} if mpp else {}
    with tifffile.TiffWriter(path) as file:
        file.write(pixels, tile=(256, 256), metadata=None, **tag)
        file.write(np.asarray(Image.fromarray(pixels).reduce(4)), tile=(256, 256), subfiletype=1, metadata=None)
    return path


def test_slides_train_from_their_labels_and_glass_is_skipped(encoder):
    for index in range(8):
        label, colour = [("pink", (220, 150, 190)), ("purple", (120, 80, 170))][index % 2]
        Path("slides", label).mkdir(parents=True, exist_ok=True)
        write_slide(Path("slides", label, f"{index}.tif"), colour, seed=index)
    with pytest.warns(UserWarning, match="leakage"):
        run = train("slides", encoder=encoder, steps=40, mpp=1.0, glimpse=32)
    diagnosis = Classifier(run, doubt=0).predict(write_slide("new.tiff", (120, 80, 170), seed=99))
    assert diagnosis.label == "purple"
    assert len(diagnosis.glimpses) > 20
    assert all(g.x >= 1024 - 32 and g.y >= 512 - 32 and g.width == 64 for g in diagnosis.glimpses)


def test_a_slide_with_no_resolution_says_how_to_give_one(wherenext, run):
    write_slide("bare.tif", (120, 80, 170), mpp=None)
    assert "untagged_mpp" in wherenext.refusal("histology", "predict", run, "bare.tif")
    told = Classifier(run, untagged_mpp=0.5).predict("bare.tif")
    assert told == Classifier(run).predict(write_slide("tagged.tif", (120, 80, 170)))


def test_a_real_slide_can_be_cropped_again_from_the_coordinates(run, shared):
    path = shared / "histology/CMU-1-Small-Region.svs"
    classifier, slide = Classifier(run, mpp=0.499, doubt=0, most_glimpses=6), openslide.OpenSlide(path)
    reading = classifier.reading(*slide.dimensions, mpp=0.499)
    while (glimpse := reading.ask()) is not None:
        reading.tell(slide.read_region(glimpse[:2], 0, glimpse[2:4]))
    from_file = classifier.predict(path)
    assert len(from_file.glimpses) == 6
    assert all(np.asarray(slide.read_region(g[:2], 0, g[2:4]))[..., :3].mean() < 235 for g in from_file.glimpses)
    with open_tissue(Specimen(path), TissueSettings(mpp=0.499)) as tissue:
        for glimpse in (*from_file.glimpses, *reading.result().glimpses):
            assert np.array_equal(tissue.read(glimpse), slide.read_region(glimpse[:2], 0, glimpse[2:4]).convert("RGB"))


def test_a_run_predicts_without_its_data(wherenext, stained, encoder):
    shutil.copytree(stained, "set")
    run = train("set", encoder=encoder, preset="tiny", balance="turns", stain=0.1, normalise="contrast")
    shutil.rmtree("set")
    assert wherenext.json("histology", "predict", run, stained / "0.png")["results"][0]["label"] == "benign"


def test_a_slide_with_damaged_tiles_is_skipped_by_its_own_name(wherenext, run, stained, encoder, shared):
    content = bytearray((shared / "histology/CMU-1-Small-Region.svs").read_bytes())
    content[300_000:900_000] = bytes(600_000)
    Path("holes.svs").write_bytes(content)
    result = wherenext.json("histology", "predict", run, stained / "0.png", "holes.svs", stained / "2.png")
    assert (len(result["results"]), [error["path"] for error in result["errors"]]) == (2, ["holes.svs"])


def test_a_second_cohort_replaces_the_first_and_nothing_else(wherenext, run, stained):
    wherenext("histology", "predict", run, stained)
    Path("predictions/glimpses/mine.geojson").write_text("{}")
    wherenext("histology", "predict", run, stained / "7.png", "--force")
    left = {path.name for path in Path("predictions").rglob("*.*")}
    assert left == {"predictions.csv", "glimpses.csv", "7.png", "7.geojson", "mine.geojson"}


def test_geojson_counts_from_the_scanned_areas_corner(run, stained):
    tissue, diagnosis = Picture(Image.open(stained / "0.png")), Classifier(run, doubt=0).predict(stained / "0.png")
    tissue.origin = 5, 7
    specimen = Specimen(stained / "0.png")
    picture = Album(Path("marks"), True).add(specimen, Marks.of(specimen, tissue, diagnosis))["picture"]
    corner = json.loads(picture.with_suffix(".geojson").read_text())["features"][0]["geometry"]["coordinates"][0][0]
    assert corner == [diagnosis.glimpses[0].x - 5, diagnosis.glimpses[0].y - 7]


def test_a_warm_start_may_not_have_learned_from_the_new_test_set(wherenext, run, stained, encoder):
    start = "histology", "train", stained, f"--encoder={encoder}", "--preset=tiny", f"--warm-start={run}"
    assert "has learned from" in wherenext.refusal(*start, "--set=test_share=0.5")
    assert wherenext.json(*start)["test"]["accuracy"] == 1


def test_the_test_score_is_of_the_sites_that_prediction_chooses_among(wherenext, stained, encoder):
    flags = f"--encoder={encoder}", "--preset=tiny", "--set=sites=2", "--set=doubt=0", "--out=run"
    tested = wherenext.json("histology", "train", stained, *flags)["test"]
    assert tested["pixels"] == pytest.approx(Classifier("run").predict(stained / "0.png").pixels)
