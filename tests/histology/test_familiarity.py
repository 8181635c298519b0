import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

from wherenext.histology import Classifier, train

SAMPLES = Path(__file__).parents[1] / "samples"


def strangers(stained):
    tissue, pen = Image.open(stained / "2.png"), Image.new("RGB", (200, 200), (240, 240, 240))
    marked = tissue.copy()
    for image in (pen, marked):
        ImageDraw.Draw(image).line((0, 0, 200, 200), (20, 130, 60), 25)
    coarse = Image.fromarray(np.asarray(tissue)[:16, :16].repeat(8, 0).repeat(8, 1) // 32 * 32)
    return {
        "colours": Image.fromarray(load_sample_image("flower.jpg")),
        "noise": Image.fromarray(np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)),
        "no tissue": pen,
        "no colour": tissue.convert("L"),
        "ink": marked,
        "focus": coarse.filter(ImageFilter.GaussianBlur(6)),
    }


@pytest.mark.parametrize("method", ["wherenext", "cnn"])
def test_what_cannot_be_judged_gets_no_class_and_a_reason(run, stained, save_tissue, method):
    classifier = Classifier(run if method == "wherenext" else train(stained, method=method, preset="tiny"))
    for reason, image in strangers(stained).items():
        diagnosis = classifier.predict(image)
        assert (diagnosis.label, diagnosis.unfamiliar) == (None, True)
        assert reason in " ".join(diagnosis.reasons)
    new = classifier.predict(save_tissue(Path("new.png"), (120, 80, 170)))
    assert (new.unfamiliar, new.reasons, new.cautions) == (False, (), ())


def textured(rng, side):
    """Its amplitude falls as 1 / frequency, as that of natural images does."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    texture = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(side, side))) / (frequency + 0.01))
    return (170, 110, 170) + 25 * texture[..., None] / texture.std()


def test_noise_of_any_strength_in_the_colour_of_tissue_gets_no_class(encoder):
    rng = np.random.default_rng(0)
    for number in range(12):
        (folder := Path("set", "ab"[number % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(textured(rng, 128).clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    classifier = Classifier(train("set", encoder=encoder, steps=2))
    images = textured(rng, 128), *(rng.normal((170, 110, 170), sd, (128, 128, 3)) for sd in (3, 10, 25))
    reasons = [classifier.predict(image.clip(0, 255).astype(np.uint8)).reasons for image in images]
    assert ["it looks like noise" in each for each in reasons] == [False, True, True, True]


@pytest.mark.parametrize("seed", range(3))
def test_blur_is_seen_under_noise_and_in_half_of_an_image(seed):
    sharp = textured(rng := np.random.default_rng(seed), 384)
    blurred, noise = gaussian_filter(sharp, (6, 6, 0)), rng.normal(0, 6, sharp.shape)
    classifier = Classifier(SAMPLES / "runs/histology", encoder=SAMPLES / "encoder", most_glimpses=0)
    images = sharp, sharp + noise, blurred + noise, np.hstack([sharp[:, :192], blurred[:, 192:]])
    reasons = [classifier.predict(image.clip(0, 255).astype(np.uint8)).reasons for image in images]
    assert reasons == [()] * 2 + [("it is out of focus",)] * 2


def test_ask_and_tell_abstains_too(run, stained):
    image = strangers(stained)["focus"]
    reading = Classifier(run).reading(*image.size)
    while (glimpse := reading.ask()) is not None:
        reading.tell(image.crop((glimpse.x, glimpse.y, glimpse.x + glimpse.width, glimpse.y + glimpse.height)))
    assert "it is out of focus" in reading.result().reasons


def test_a_look_at_the_focus_alone_leaves_the_belief_as_it_was(stained):
    """With this `doubt`, a stored run decides on the overview."""
    classifier = Classifier(SAMPLES / "runs/histology", encoder=SAMPLES / "encoder", doubt=1)
    for image, blurred in ((strangers(stained)["focus"], True), (Image.open(SAMPLES / "tissue/1.png"), False)):
        reading, shown = classifier.reading(*image.size), 0
        while (glimpse := reading.ask()) is not None:
            reading.tell(image.crop((glimpse.x, glimpse.y, glimpse.x + glimpse.width, glimpse.y + glimpse.height)))
            shown += glimpse.size[0] * glimpse.size[1]
        assert shown <= 0.15 * image.width * image.height
        assert (reading.result().unfamiliar, reading.result()) == (blurred, classifier.predict(image))


def test_every_output_says_why(wherenext, run, stained):
    strangers(stained)["focus"].save("soft.png")
    Path("list.csv").write_text(f"path,label\nsoft.png,malignant\n{stained}/0.png,benign\n")
    assert "unfamiliar: it is out of focus" in wherenext("histology", "predict", run, "list.csv")
    result = wherenext.json("histology", "predict", run, "list.csv", "--force")
    assert [(each["unfamiliar"], each["label"]) for each in result["results"]] == [(True, None), (False, "benign")]
    assert (result["scores"]["unfamiliar"], result["scores"]["answered"]) == (1, 0.5)
    with Path(result["csv"]).open() as file:
        assert [(row["prediction"], row["unfamiliar"]) for row in csv.DictReader(file)] == [
            ("", "True"),
            ("benign", "False"),
        ]
    assert json.loads(Path("predictions/glimpses/soft.geojson").read_text())["unfamiliar"]
    for name in ("predictions.csv", "glimpses.csv", "report.html", "glimpses/soft.geojson"):
        assert "out of focus" in Path("predictions", name).read_text()


def test_a_stored_run_has_the_checks_that_need_no_data_and_says_that_it_lacks_the_rest(stained):
    classifier = Classifier(SAMPLES / "runs/histology", encoder=SAMPLES / "encoder")
    assert all(classifier.predict(image).unfamiliar for why, image in strangers(stained).items() if why != "no colour")
    own = classifier.predict(SAMPLES / "tissue/0.png")
    assert own.label == "benign"
    assert "Train it again" in own.cautions[0]


def test_few_held_out_cases_vouch_for_little(run, stained):
    """Two validation cases allow (2 + 1) / (2 + 2)."""
    assert 0.6 < max(Classifier(run).predict(stained / "2.png").probabilities.values()) <= 0.75
