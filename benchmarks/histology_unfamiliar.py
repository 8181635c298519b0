"""What gets no class: `python benchmarks/histology_unfamiliar.py`.

A default run on the first official fold, less the images that share a case with its test side, which is then shown as
it is and spoilt. With `--validation`, only the training side is used, on which the limits were chosen.
"""

import csv
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import HISTOLOGY, TUNING, print_markdown
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_sample_images

from wherenext.histology import Classifier, train

SIZE, COUNT = (700, 460), 30
PENS = [(15, 15, 15), (20, 130, 60), (20, 40, 170), (200, 25, 30), (0, 140, 150)]
rng = np.random.default_rng(int("--validation" in sys.argv))


def photos():
    """Three photographs, crops of them, and CIFAR-100 enlarged."""
    whole = [*map(Image.fromarray, load_sample_images().images), Image.open(get_sample_data("grace_hopper.jpg"))]
    yield from whole
    for photo in whole * 6:
        left, top = rng.integers(np.subtract(photo.size, (350, 230)))
        yield photo.crop((left, top, left + 350, top + 230)).resize(SIZE)
    for small in rng.permutation(np.load(TUNING / "cifar100.npz")["x_test"])[:COUNT]:
        yield Image.fromarray(small).resize(SIZE, Image.Resampling.BICUBIC)


def noise(like):
    """Of all colours, grey, and about the mean colour of some tissue."""
    for image in like[:5]:
        shape, mean = (*SIZE[::-1], 3), np.mean(image, (0, 1))
        for pixels in (rng.integers(256, size=shape), rng.integers(256, size=shape[:2]), rng.normal(mean, 25, shape)):
            yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def marked(images):
    for number, image in enumerate(images):
        stroke = (rng.random((4, 2)) * image.size).ravel().tolist()
        ImageDraw.Draw(image := image.copy()).line(stroke, PENS[number % len(PENS)], int(rng.integers(15, 40)))
        yield image


lines = [line.split("|") for line in (HISTOLOGY / "folds/dsfold1.txt").read_text().split()]
parts = {Path(name).stem: part for name, *_, part in lines}
files = sorted((HISTOLOGY / "breakhis").iterdir())
with TemporaryDirectory() as scratch:
    listed = [
        f"{file},{parts[file.stem]}" for file in files if "--validation" not in sys.argv or parts[file.stem] == "train"
    ]
    (manifest := Path(scratch, "list.csv")).write_text("\n".join(["path,part", *listed]))
    classifier = Classifier(run := train(manifest, Path(scratch, "run")))
    with (run / "split.csv").open(encoding="utf-8-sig") as file:
        held_out = [Image.open(row["path"]).convert("RGB") for row in csv.DictReader(file) if row["part"] == "test"]
some = held_out[:: max(1, len(held_out) // COUNT)]
kinds = {
    "Held-out cases": held_out,
    "Blurred by a radius of 6": (image.filter(ImageFilter.GaussianBlur(6)) for image in held_out[::2]),
    "Photographs": photos(),
    "Noise": noise(some),
    "Pen on glass": marked([Image.new("RGB", SIZE, (235, 235, 235))] * 10),
    "Pen on tissue": marked(some),
}
rows = []
for kind, images in kinds.items():
    diagnoses = list(map(classifier.predict, images))
    reasons = Counter(reason for each in diagnoses for reason in each.reasons)
    print(kind, dict(reasons), file=sys.stderr)
    rows.append([kind, len(diagnoses), f"{np.mean([each.unfamiliar for each in diagnoses]):.1%}"])
print_markdown(["Images", "Count", "Unfamiliar"], rows)
