"""What gets no class: `python benchmarks/histology_unfamiliar.py`.

A default run on the first official fold, less the images that share a case with its test side, which is then shown as
it is and spoilt. A second run is on the mosaics. With `--validation`, only the fold's training side is used, on which
the limits were chosen.
"""

import csv
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import HISTOLOGY, TUNING, print_markdown
from idc_mosaics import patches_by_case, write_mosaics
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageFilter
from sklearn.datasets import load_sample_images

from wherenext.files.errors import InputError
from wherenext.histology import Classifier, train

SIZE, COUNT = (700, 460), 30
PENS = [(15, 15, 15), (20, 130, 60), (20, 40, 170), (200, 25, 30), (0, 140, 150)]
VALIDATION = "--validation" in sys.argv
rng = np.random.default_rng(int(VALIDATION))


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
    """Of all colours, grey, and strong or faint about the mean colour of some tissue."""
    for image in like[:5]:
        shape, mean = (*SIZE[::-1], 3), np.mean(image, (0, 1))
        tinted = (rng.normal(mean, sd, shape) for sd in (5, 25))
        for pixels in (rng.integers(256, size=shape), rng.integers(256, size=shape[:2]), *tinted):
            yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def marked(images):
    for number, image in enumerate(images):
        stroke = (rng.random((4, 2)) * image.size).ravel().tolist()
        ImageDraw.Draw(image := image.copy()).line(stroke, PENS[number % len(PENS)], int(rng.integers(15, 40)))
        yield image


def trained(manifest):
    """A classifier, and the images that it was not trained on."""
    run = train(manifest, manifest.with_name("run"))
    with (run / "split.csv").open(encoding="utf-8-sig") as file:
        paths = [row["path"] for row in csv.DictReader(file) if row["part"] == "test"]
    return Classifier(run), [Image.open(path).convert("RGB") for path in paths]


def row(kind, classifier, images):
    outcomes, reasons = Counter(), Counter()
    for image in images:
        try:
            diagnosis = classifier.predict(image)
        except InputError as error:
            outcomes["refused"] += 1
            reasons[error.cause] += 1
        else:
            outcomes["unfamiliar" if diagnosis.unfamiliar else "classed"] += 1
            reasons.update(diagnosis.reasons)
    print(kind, dict(reasons), file=sys.stderr)
    return [kind, outcomes.total(), outcomes["unfamiliar"], outcomes["refused"], outcomes["classed"]]


def blurred(images):
    return (image.filter(ImageFilter.GaussianBlur(6)) for image in images[::2])


def rows(scratch):
    lines = [line.split("|") for line in (HISTOLOGY / "folds/dsfold1.txt").read_text().split()]
    parts = {Path(name).stem: part for name, *_, part in lines}
    files = sorted((HISTOLOGY / "breakhis").iterdir())
    listed = [f"{file},{parts[file.stem]}" for file in files if not VALIDATION or parts[file.stem] == "train"]
    (scratch / "list.csv").write_text("\n".join(["path,part", *listed]))
    classifier, held_out = trained(scratch / "list.csv")
    some = held_out[:: max(1, len(held_out) // COUNT)]
    yield row("Held-out cases", classifier, held_out)
    yield row("Blurred by a radius of 6", classifier, blurred(held_out))
    yield row("Photographs", classifier, photos())
    yield row("Noise", classifier, noise(some))
    yield row("Pen on glass", classifier, marked([Image.new("RGB", SIZE, (235, 235, 235))] * 10))
    yield row("Pen on tissue", classifier, marked(some))
    if not VALIDATION:
        write_mosaics(scratch / "mosaics", patches_by_case())
        classifier, held_out = trained(scratch / "mosaics/manifest.csv")
        yield row("Mosaics of held-out cases", classifier, held_out)
        yield row("Those, blurred", classifier, blurred(held_out))


with TemporaryDirectory() as folder:
    print_markdown(["Images", "Count", "Unfamiliar", "Refused", "Given a class"], list(rows(Path(folder))))
